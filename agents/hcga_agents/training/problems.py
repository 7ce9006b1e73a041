"""What a learner is given: training tasks, and a forecast of the safety test."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from hcga_agents.certification.constraints import Constraint
from hcga_agents.certification.examinations import Evidence, Examination
from hcga_agents.certification.forecasts import Statistic
from hcga_agents.certification.supplies import Supply
from hcga_agents.evaluation.conditions import Conditions
from hcga_agents.training.penalties import Penalties
from hcga_envs import Family, Task

LIKELY = 1.0  # a candidate is predicted to pass once its margin is this many standard deviations
SURE = 2.5  # beyond this margin, more safety tasks are wasted


@dataclass(frozen=True)
class Forecast:
    """How a policy did on training tasks, and what that predicts for each constraint's test."""

    policy: Any
    evidence: Evidence
    statistics: list[Statistic]
    margins: list[float]

    @property
    def likely(self) -> bool:
        return min(self.margins) >= LIKELY

    @property
    def rank(self) -> tuple[float, float]:
        """Best is the highest return among the likely to pass, and failing that the likeliest."""
        return min(*self.margins, LIKELY), float(self.evidence.returns.values.mean())


class Problem:
    """Find the policy with the highest return that is predicted to pass on `n_safety` tasks.

    It holds nothing from which a safety task could be drawn: `family` has μ uniform on `tasks`.
    """

    def __init__(self, examination: Examination, tasks: Sequence[Task], n_safety: int) -> None:
        supply = examination.supply
        self.family: Family = supply.family.over(tasks)
        self.tasks, self.n_safety, self.seed = tasks, n_safety, supply.key("learner")
        self.gamma, self.mentor = examination.conditions.gamma, examination.conditions.mentor
        self._rehearsal = dataclasses.replace(
            examination,
            conditions=dataclasses.replace(examination.conditions, family=self.family),
            supply=Supply(self.family, len(tasks), self.seed, "rehearsal"),
        )

    @classmethod
    def plain(cls, family: Family, n_tasks: int, seed: int) -> "Problem":
        """Maximise the return on all the tasks that `train_hcga` would draw, with no test."""
        supply = Supply(family, n_tasks, seed, "train")
        anything = [Constraint(at_least=family.return_range[0])]
        examination = Examination.of(Conditions(family), supply, anything, 0.05, None, None)
        return cls(examination, supply.open(0, n_tasks), n_tasks)

    def penalties(self) -> Penalties:
        """Multipliers for the constraints, all 0 to begin with."""
        low, high = self.family.return_range
        return Penalties(self._rehearsal.criteria, len(self.tasks), high - low)

    def forecast(self, policy: Any) -> Forecast:
        rehearsal = self._rehearsal.suited_to(policy)
        evidence = rehearsal.measure(policy, self.tasks, "training")
        return predict(rehearsal, policy, evidence, self.n_safety)


def predict(examination: Examination, policy: Any, evidence: Evidence, n_safety: int) -> Forecast:
    statistics = [
        criterion.statistic(criterion.samples(draws), n_safety, examination.delta)
        for criterion, draws in zip(examination.criteria, evidence.draws, strict=True)
    ]
    return Forecast(policy, evidence, statistics, [each.margin(n_safety) for each in statistics])


@runtime_checkable
class Learner(Protocol):
    """A learner that serves the constraints. A plain function of the tasks also works."""

    def solve(self, problem: Problem) -> Any:
        """Return a policy."""
