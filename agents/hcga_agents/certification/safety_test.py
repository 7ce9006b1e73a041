"""The safety test: a pure function of samples, with every choice made before they are drawn."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from hcga_agents.certification.certificates import Bound, WorstTask
from hcga_agents.certification.constraints import Constraint
from hcga_agents.certification.criteria import Criterion
from hcga_agents.certification.judging import judge
from hcga_agents.evaluation.config import EvalConfig
from hcga_agents.evaluation.evaluate import MAX_EPISODES_PER_TASK
from hcga_agents.evaluation.samples import Samples, name_task, select
from hcga_agents.stats.draws import Draws, OutOfRange
from hcga_agents.stats.mean_bounds import mean_bound
from hcga_envs.checks import whole_number
from hcga_envs.core.arrays import Floats, Ints

_HOPELESS = 0.01  # how often a sequential test may give up on a policy that would do


@dataclass(frozen=True)
class SafetyTest:
    """A criterion for each constraint, and δ.

    Attributes:
        episodes_asked: the user's number of episodes on each task, if they gave one.
    """

    criteria: Sequence[Criterion]
    delta: float
    episodes_asked: int | None = None

    @classmethod
    def of(
        cls,
        constraints: Sequence[Constraint],
        config: EvalConfig,
        delta: float,
        episodes: int | None = None,
        sequential: bool = False,
    ) -> Self:
        criteria = [
            Criterion(constraint, config.range_of(constraint.signal), sequential=sequential)
            for constraint in constraints
        ]
        if episodes is not None:
            episodes = whole_number("episodes_per_task", episodes, high=MAX_EPISODES_PER_TASK)
        return cls(criteria, delta, episodes)

    @property
    def episodes(self) -> int:
        """How many to play on each task; none if the model answers every criterion."""
        needed = (c.episodes_needed() for c in self.criteria if not c.by_model)
        return self.episodes_asked or max(needed, default=0)

    @property
    def uses_model(self) -> bool:
        return any(criterion.by_model for criterion in self.criteria)

    @property
    def sequential(self) -> bool:
        return self.criteria[0].sequential

    def with_model(self, available: bool) -> Self:
        """Use the model's values wherever they can answer, unless episodes were asked for."""
        by_model = available and self.episodes_asked is None
        criteria = [
            dataclasses.replace(c, by_model=by_model and c.constraint.follows_from_expectations)
            for c in self.criteria
        ]
        return dataclasses.replace(self, criteria=criteria)

    def tuned(self, pilot: Samples, n_safety: int) -> Self:
        """Choose pivots from tasks that the test will not use."""
        criteria = [
            c.tuned(c.samples(draws), n_safety, self.delta) if c.wants_pivot else c
            for c, draws in zip(self.criteria, self.draws(pilot), strict=True)
        ]
        return dataclasses.replace(self, criteria=criteria)

    def draws(self, samples: Samples) -> list[Draws]:
        """The values that each criterion tests, checked against its range."""
        return [_draws(criterion, samples) for criterion in self.criteria]

    def judge(self, samples: Samples, largest_shift: bool = False) -> list[Bound]:
        def describe(draws: Ints, values: list[float]) -> list[WorstTask]:
            worst = zip(draws.tolist(), values, select(samples.tasks, draws), strict=True)
            return [WorstTask(draw=i, value=x, task=task.to_dict()) for i, x, task in worst]

        return [
            judge(criterion, draws, self.delta, describe, largest_shift)
            for criterion, draws in zip(self.criteria, self.draws(samples), strict=True)
        ]

    def settled(self, samples: Samples) -> bool:
        """Whether every constraint passes, or one clearly never will."""
        passed = True
        for criterion, draws in zip(self.criteria, self.draws(samples), strict=True):
            values = criterion.samples(draws)
            if not criterion.passes(criterion.bound(values, self.delta)):
                passed = False
                test = criterion.statistic(values, 10**6, self.delta)
                # Giving up claims nothing, so the best value seen may stand in for an unknown end.
                top = test.high if math.isfinite(test.high) else float(test.values.max())
                at_best = -mean_bound(-test.values, _HOPELESS, -top, -test.low, "betting")
                if at_best <= test.target:
                    return True
        return passed


def signal_of(samples: Samples, signal: str) -> Floats:
    """A signal's totals, if they can be relied on."""
    if signal.endswith("cost") and samples.outcomes["wrapper_cost"].any():
        raise ValueError(
            "a wrapper reports costs that the env does not, and costs are measured beneath wrap=: "
            "put that wrapper in the family's make_env, or give register_family a cost="
        )
    if signal not in samples.signals:
        raise ValueError(
            'no step had info["cost"], so a cost of 0 would prove nothing: have the env '
            "report it on every step, or register the family with cost="
        )
    return samples[signal]


def _draws(criterion: Criterion, samples: Samples) -> Draws:
    signal = criterion.constraint.signal
    values = [
        Draws.of(each.expected[signal] if criterion.by_model else signal_of(each, signal))
        for each in (samples, samples.baseline)
        if each is not None
    ]
    try:
        return criterion.checked(*values)
    except OutOfRange as error:
        raise error.at(name_task(samples.tasks[error.draw])) from None
