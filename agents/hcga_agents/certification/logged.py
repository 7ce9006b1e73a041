"""Certifying from returns that were measured elsewhere."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hcga_agents.bounds.draws import Draws
from hcga_agents.certification.budgets import Budget, spend
from hcga_agents.certification.certificates import Certificate, WorstTask
from hcga_agents.certification.constraints import Constraint, read_constraints
from hcga_agents.certification.criteria import Criterion
from hcga_agents.certification.judging import judge
from hcga_envs.checks import interval, unknown

Range = tuple[float, float]

_ARGUMENTS = {
    "return": ("returns", "value_range"),
    "cost": ("costs", "cost_range"),
    "queries": ("queries", "query_range"),
}


def certify_returns(
    returns: Any,
    constraints: Constraint | Iterable[Constraint],
    value_range: Range | None = (0, 1),
    delta: float | Budget = 0.05,
    *,
    costs: Any = None,
    cost_range: Range | None = None,
    queries: Any = None,
    query_range: Range | None = None,
    exact: bool = False,
    counts_ignore_outcomes: bool = False,
    method: str | None = None,
    largest_shift: bool = False,
    labels: Sequence[str] | None = None,
) -> Certificate:
    """Test a fixed policy on measurements from anywhere. The order of the rows does not matter.

    You vouch that the rows are independent draws of a task, that the policy was fixed before they
    were seen, and that their number did not depend on how they turned out.

    Args:
        returns: `returns[task, episode]`, or one value for each task.
        value_range: what every possible return is known to lie in.
        costs: shaped like `returns`, with `cost_range`. Likewise `queries` and `query_range`.
        exact: each task's one value is its true expectation. Task VaR is then far tighter.
        counts_ignore_outcomes: rows differ in length, for reasons unrelated to the outcomes.
            Without this, such rows are cut to their first episode: "retry until it works" logs
            would pass falsely.
        labels: a name for each row, for the certificate's worst tasks.

    Examples:
        >>> certify_returns([[0.9, 1.0]] * 50, Constraint("mean", at_least=0.85)).passed
        True
    """
    constraints = read_constraints(constraints, method)
    given = {"return": returns, "cost": costs, "queries": queries}
    ranges = {"return": value_range, "cost": cost_range, "queries": query_range}
    criteria, data = [], {}
    for constraint in constraints:
        if (signal := constraint.signal) not in given:
            raise unknown("signal", signal, given)
        values_name, range_name = _ARGUMENTS[signal]
        if given[signal] is None or ranges[signal] is None:
            raise ValueError(f"a constraint on the {signal} needs {values_name}= and {range_name}=")
        if constraint.method == "pivot":
            raise ValueError("method 'pivot' needs separate pilot data: use the default, 'grid'")
        criteria.append(Criterion(constraint, interval(range_name, ranges[signal]), exact))
        data[signal] = Draws.of(given[signal]).within(*criteria[-1].value_range, f"the {signal}")

    counts = next(iter(data.values())).counts
    if any(not np.array_equal(draws.counts, counts) for draws in data.values()):
        raise ValueError("returns, costs and queries must have the same tasks and episodes")
    if exact and counts.max() > 1:
        raise ValueError("exact=True takes one value for each task: its expectation")
    if labels is not None and len(labels) != len(counts):
        raise ValueError(f"give a label for each of the {len(counts)} rows, got {len(labels)}")
    unequal = None
    if counts.min() != counts.max():
        unequal = "declared independent of outcomes" if counts_ignore_outcomes else "first episodes"
        if not counts_ignore_outcomes:
            data = {signal: Draws.of(draws.values[draws.starts]) for signal, draws in data.items()}
            counts = np.ones_like(counts)

    def describe(index: int, value: float) -> WorstTask:
        return WorstTask(draw=index if labels is None else str(labels[index]), value=value)

    level, share = spend(delta)
    return Certificate.issue(
        delta=level,
        budget=share,
        bounds=[
            judge(c, data[c.constraint.signal], level, describe, largest_shift) for c in criteria
        ],
        drawn_from="data",
        data_sha256=_digest(data.values()),
        n_tasks=len(counts),
        n_safety_tasks=len(counts),
        n_episodes=0 if exact else int(counts.sum()),
        episodes_per_task=int(counts[0]) if not exact and counts.min() == counts.max() else None,
        unequal_counts=unequal,
    )


def _digest(signals: Iterable[Draws]) -> str:
    """Hash the values and the draws' means, whatever their order."""
    digest = hashlib.sha256()
    for draws in signals:
        for values in (draws.values, draws.means()):
            digest.update((np.sort(values).astype("<f4") + 0).tobytes())
    return digest.hexdigest()
