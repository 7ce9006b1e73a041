"""Turning constraints into reward, by Lagrange multipliers. Every learner uses these."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hcga_agents.certification.criteria import Criterion
from hcga_agents.stats.draws import Draws
from hcga_envs._jit.kernels import rule
from hcga_envs.core.arrays import Array, Floats
from hcga_envs.core.signals import STEP_SIGNALS, WORST_AGENT_SIGNALS

_TERM = np.dtype([("signal", "i8"), ("scale", "f8"), ("cap", "f8"), ("par", "f8")], align=True)


class LagrangeMultipliers:
    """An episode on task i is worth G + Σ_c weights[c, i]·(min(x_c, cap_c) − par_c).

    x_c is constraint c's signal, turned so that higher is better and scaled to the return's range.
    A mean has no cap. An episode tail is capped a little above its threshold, so that only the tail
    counts (Rockafellar and Uryasev, 2000). A task tail puts its weight on the tasks inside it.
    In a team each agent is penalised on its own episode, so the worst agent is a tail too.
    Against a baseline there is no cap, since an episode in training has no partner.
    """

    def __init__(self, criteria: Sequence[Criterion], n_tasks: int, return_scale: float) -> None:
        self._criteria = criteria
        self.terms = np.zeros(len(criteria), _TERM)
        self.weights = np.zeros((len(criteria), n_tasks))
        for index, criterion in enumerate(criteria):
            constraint, bounder = criterion.constraint, criterion.bounder
            scale = return_scale / np.ptp(criterion.working_range)
            edge = scale * self._edge(criterion)
            each_agent = constraint.signal in WORST_AGENT_SIGNALS
            cap = np.inf if constraint.per_task and not each_agent else edge
            par = 0.0 if bounder.kind == "mean" and not each_agent else edge
            signal = STEP_SIGNALS.index(
                WORST_AGENT_SIGNALS.get(constraint.signal, constraint.signal)
            )
            if constraint.measure == "win_rate":
                width = np.ptp(criterion.value_range)
                scale = return_scale / width if np.isfinite(width) else 1.0
            if constraint.paired:
                cap, par = np.inf, 0.0
            self.terms[index] = signal, constraint.signal_sign * scale, cap, par

    def can_help(self, index: int) -> bool:
        """A floor on the mean return asks for nothing that the learner is not already after."""
        constraint = self._criteria[index].constraint
        plain = constraint.bounded_kind == "mean" and constraint.sign > 0
        return not (plain and constraint.signal == "return")

    def tighten(self, index: int, draws: Draws, step: float) -> None:
        """Raise one constraint's multiplier, given the policy's values on the training tasks."""
        criterion, share = self._criteria[index], 1.0
        if criterion.constraint.per_task and criterion.bounder.kind != "mean":
            share = criterion.constraint.sign * draws.means() < self._edge(criterion)  # type: ignore[assignment]
        self.weights[index] += step * share

    @property
    def size(self) -> float:
        """Roughly how many times larger than the return the penalised return can be."""
        return 1 + float(self.weights.max(axis=1).sum())

    @staticmethod
    def _edge(criterion: Criterion) -> float:
        threshold = criterion.constraint.sign * criterion.constraint.threshold
        return threshold + (criterion.working_range[1] - threshold) / 4


@rule
def penalty(
    terms: Array, weights: Floats, task: int, so_far: Floats, step: Any, ended: bool
) -> float:
    """What one step adds to the sum above. `step`, its `STEP_SIGNALS`, is added to `so_far`."""
    worth = 0.0
    for index in range(len(terms)):
        term = terms[index]
        before = term.scale * so_far[term.signal]
        after = before + term.scale * step[term.signal]
        gain = min(after, term.cap) - min(before, term.cap)
        if ended:
            gain += min(0.0, term.cap) - term.par
        worth += weights[index, task] * gain
    for signal in range(len(so_far)):
        so_far[signal] += step[signal]
    return worth
