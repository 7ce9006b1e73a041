"""The names of the signals: the totals of an episode that a constraint can be about."""

import math

# Those that add up step by step, in the order in which learners lay them out.
STEP_SIGNALS = ("return", "cost", "queries")
# Those that a team adds, each with the signal of which it is the worst agent's total.
WORST_AGENT_SIGNALS = {"worst_agent_return": "return", "worst_agent_cost": "cost"}
SIGNALS = (*STEP_SIGNALS, *WORST_AGENT_SIGNALS)

# What each signal's total is known to lie in, or None where that is not known.
SignalRanges = dict[str, tuple[float, float] | None]
UNBOUNDED = (-math.inf, math.inf)
