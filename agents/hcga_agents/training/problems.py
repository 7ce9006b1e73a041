"""What a learner is given: training tasks, and a prediction of the safety test."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from hcga_agents.certification.constraints import Constraint
from hcga_agents.certification.procedure import Procedure
from hcga_agents.certification.safety_test import SafetyTest
from hcga_agents.evaluation.config import EvalConfig
from hcga_agents.evaluation.samples import Samples
from hcga_agents.evaluation.setting import Setting
from hcga_agents.evaluation.split import TaskSplit
from hcga_agents.stats.draws import Draws
from hcga_agents.stats.power import PowerAnalysis
from hcga_agents.training.multipliers import LagrangeMultipliers
from hcga_envs import Family, Task
from hcga_envs.core.arrays import Floats

LIKELY = 1.0  # a candidate is predicted to pass once its margin is this many standard deviations
SURE = 2.5  # beyond this margin, more safety tasks are wasted


@dataclass(frozen=True)
class Candidate:
    """How a policy did on training tasks, and what that predicts for each constraint's test."""

    policy: Any
    samples: Samples
    draws: list[Draws]
    statistics: list[PowerAnalysis]
    margins: list[float]

    @property
    def likely(self) -> bool:
        return min(self.margins) >= LIKELY

    @property
    def returns(self) -> Floats:
        """Its mean return on each task."""
        return self.samples.mean_returns

    @property
    def rank(self) -> tuple[float, float]:
        """Best is the highest return among the likely to pass, and failing that the likeliest."""
        return min(*self.margins, LIKELY), float(self.returns.mean())


class Problem:
    """Find the policy with the highest return that is predicted to pass on `n_safety` tasks.

    It holds nothing from which a safety task could be drawn: `family` has μ uniform on `tasks`.
    """

    def __init__(self, procedure: Procedure, tasks: Sequence[Task], n_safety: int) -> None:
        split, setting = procedure.split, procedure.setting
        self.family: Family = split.family.over(tasks)
        self.tasks, self.n_safety, self.seed = tasks, n_safety, split.key("learner")
        self.gamma, self.mentor = setting.config.gamma, setting.config.mentor
        self._rehearsal = Procedure(
            Setting(dataclasses.replace(setting.config, family=self.family), setting.resources),
            TaskSplit(self.family, len(tasks), self.seed, "rehearsal"),
            procedure.test,
            baseline=procedure.baseline,
        )

    @classmethod
    def plain(cls, family: Family, n_tasks: int, seed: int) -> "Problem":
        """Maximise the return on as many tasks as `train_hcga` would draw, with no test."""
        split, config = TaskSplit(family, n_tasks, seed, "train"), EvalConfig(family)
        test = SafetyTest.of([Constraint(at_least=family.return_range[0])], config, 0.05)
        return cls(Procedure(Setting(config), split, test), split.open(0, n_tasks), n_tasks)

    def multipliers(self) -> LagrangeMultipliers:
        """Multipliers for the constraints, all 0 to begin with."""
        criteria, scale = self._rehearsal.test.criteria, self.family.return_scale
        return LagrangeMultipliers(criteria, len(self.tasks), scale)

    def candidate(self, policy: Any) -> Candidate:
        """Evaluate a policy on the training tasks, and predict its safety test."""
        adapted = self._rehearsal.setting.adapt(policy)
        rehearsal = self._rehearsal.suited_to(adapted)
        samples = rehearsal.measure(adapted, self.tasks, "training")
        return predict(rehearsal.test, adapted.source, samples, self.n_safety)


def predict(test: SafetyTest, policy: Any, samples: Samples, n_safety: int) -> Candidate:
    draws = test.draws(samples)
    statistics = [
        criterion.statistic(criterion.samples(own), n_safety, test.delta)
        for criterion, own in zip(test.criteria, draws, strict=True)
    ]
    margins = [each.margin(n_safety) for each in statistics]
    return Candidate(policy, samples, draws, statistics, margins)


@runtime_checkable
class Learner(Protocol):
    """A learner that serves the constraints. A plain function of the tasks also works."""

    def solve(self, problem: Problem) -> Any:
        """Return a policy."""
