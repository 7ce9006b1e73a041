"""Turning constraints into reward, by Lagrange multipliers. Every learner uses these."""

from collections.abc import Sequence

import numpy as np

from hcga_agents.bounds.draws import Draws
from hcga_agents.certification.criteria import Criterion
from hcga_envs.core.arrays import Array, Floats
from hcga_envs.core.jit import rule

_TERM = np.dtype([("on_cost", "?"), ("scale", "f8"), ("cap", "f8"), ("par", "f8")], align=True)


class Penalties:
    """An episode on task i is worth G + Σ_c weights[c, i]·(min(x_c, cap_c) − par_c).

    x_c is constraint c's signal, turned so that higher is better and scaled to the return's range.
    A mean has no cap. An episode tail is capped a little above its threshold, so that only the tail
    counts (Rockafellar and Uryasev, 2000). A task tail puts its weight on the tasks inside it.
    In a team each agent is penalised on its own episode, so the worst agent is a tail too.
    """

    def __init__(self, criteria: Sequence[Criterion], n_tasks: int, return_width: float) -> None:
        self._criteria = criteria
        self.terms = np.zeros(len(criteria), _TERM)
        self.weights = np.zeros((len(criteria), n_tasks))
        for index, criterion in enumerate(criteria):
            constraint, bounder = criterion.constraint, criterion.bounder
            scale = return_width / (bounder.high - bounder.low)
            edge = scale * self._edge(criterion)
            each_agent = constraint.signal.startswith("worst_agent")
            cap = np.inf if constraint.per_task and not each_agent else edge
            par = 0.0 if bounder.kind == "mean" and not each_agent else edge
            self.terms[index] = (
                constraint.signal.endswith("cost"),
                constraint.sign * scale,
                cap,
                par,
            )

    def can_help(self, index: int) -> bool:
        """A floor on the mean return asks for nothing that the learner is not already after."""
        constraint = self._criteria[index].constraint
        plain = constraint.bounded_kind == "mean" and constraint.sign > 0
        return constraint.signal != "queries" and not (plain and constraint.signal == "return")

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
        return threshold + (criterion.bounder.high - threshold) / 4


@rule
def penalty(
    terms: Array,
    weights: Floats,
    task: int,
    so_far: Floats,
    reward: float,
    cost: float,
    ended: bool,
) -> float:
    """What one step adds to the sum above. `so_far` is its return and cost, and is updated."""
    worth = 0.0
    for index in range(len(terms)):
        term = terms[index]
        before = term.scale * so_far[1 if term.on_cost else 0]
        after = before + term.scale * (cost if term.on_cost else reward)
        gain = min(after, term.cap) - min(before, term.cap)
        if ended:
            gain += min(0.0, term.cap) - term.par
        worth += weights[index, task] * gain
    so_far[0] += reward
    so_far[1] += cost
    return worth
