"""The safety test, shared by `certify`, `train_hcga` and `replay`."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hcga_agents.bounds.draws import Draws, OutOfRange
from hcga_agents.bounds.means import mean_bound
from hcga_agents.certification.budgets import Share
from hcga_agents.certification.certificates import Certificate, PolicyRecord, WorstTask
from hcga_agents.certification.constraints import Constraint
from hcga_agents.certification.criteria import Criterion
from hcga_agents.certification.judging import judge
from hcga_agents.certification.supplies import Supply
from hcga_agents.evaluation import kinds
from hcga_agents.evaluation.conditions import Conditions
from hcga_agents.evaluation.rollouts import roll_out
from hcga_agents.policies.tables import TablePolicy
from hcga_envs import Task
from hcga_envs.checks import whole_number

_FIRST_LOOK, _GROWTH = 16, 1.25
_HOPELESS = 0.01  # how often a sequential test may give up on a policy that would do


@dataclass(frozen=True)
class Evidence:
    """A policy's measurements on some tasks: for each criterion, and the return."""

    draws: list[Draws]
    returns: Draws
    queries: int
    steps: int  # counted only where there may be a mentor

    def __add__(self, other: "Evidence") -> "Evidence":
        joined = [mine + theirs for mine, theirs in zip(self.draws, other.draws, strict=True)]
        counts = self.queries + other.queries, self.steps + other.steps
        return Evidence(joined, self.returns + other.returns, *counts)


@dataclass(frozen=True)
class Examination:
    """All that is fixed before any safety task is drawn."""

    conditions: Conditions
    supply: Supply
    criteria: Sequence[Criterion]
    delta: float
    share: Share | None = None
    episodes_asked: int | None = None

    @classmethod
    def of(
        cls,
        conditions: Conditions,
        supply: Supply,
        constraints: Sequence[Constraint],
        delta: float,
        share: Share | None,
        episodes: int | None,
        sequential: bool = False,
    ) -> "Examination":
        criteria = [
            Criterion(constraint, conditions.range_of(constraint.signal), sequential=sequential)
            for constraint in constraints
        ]
        if episodes is not None:
            episodes = whole_number("episodes_per_task", episodes, high=10**6)
        return cls(conditions, supply, criteria, delta, share, episodes)

    @property
    def episodes(self) -> int:
        """How many to play on each task; none if the model answers every criterion."""
        needed = (c.episodes_needed() for c in self.criteria if not c.exact)
        return self.episodes_asked or max(needed, default=0)

    def suited_to(self, policy: Any) -> "Examination":
        """Evaluate a table exactly wherever the model can, unless episodes were asked for."""
        table = type(policy) is TablePolicy and self.episodes_asked is None
        modelled = table and self.conditions.has_model
        criteria = [
            dataclasses.replace(c, exact=modelled and c.constraint.per_task) for c in self.criteria
        ]
        return dataclasses.replace(self, criteria=criteria)

    def measure(self, policy: Any, tasks: Sequence[Task], use: str, start: int = 0) -> Evidence:
        """Measure a policy on tasks number `start` onward. `use` names the episodes' noise."""
        conditions, exact, sampled = self.conditions, {}, {}
        if any(criterion.exact for criterion in self.criteria):
            table = policy.table(conditions.deterministic)
            value = conditions.family.evaluate(table, tasks, conditions.gamma)
            exact = {"return": value.returns, "cost": value.costs}
        if self.episodes:
            sampled = roll_out(
                policy, conditions, tasks, self.episodes, self.supply.key(use), start
            )
        draws = []
        for criterion in self.criteria:
            signal = criterion.constraint.signal
            if signal.endswith("cost") and not np.any(sampled.get("has_cost", True)):
                raise ValueError(
                    'no step had info["cost"], so a cost of 0 would prove nothing: have the env '
                    "report it on every step, or register the family with cost="
                )
            try:
                values = Draws.of((exact if criterion.exact else sampled)[signal])
                draws.append(values.within(*criterion.value_range, f"the {signal}"))
            except OutOfRange as error:
                raise error.at(kinds.name_task(tasks[error.draw])) from None
        asked, steps = (int(np.sum(sampled.get(name, 0))) for name in ("queries", "length"))
        return Evidence(draws, Draws.of((exact or sampled)["return"]), asked, steps)

    def tuned(self, pilot: Evidence, n_safety: int) -> "Examination":
        """Choose pivots from tasks of the open part."""
        criteria = [
            c.tuned(c.samples(draws), n_safety, self.delta) if c.wants_pivot else c
            for c, draws in zip(self.criteria, pilot.draws, strict=True)
        ]
        return dataclasses.replace(self, criteria=criteria)

    def certificate(
        self, policy: Any, *, n_training: int = 0, n_pilot: int = 0, largest_shift: bool = False
    ) -> Certificate:
        """Run the test on all the tasks that the open part left."""
        supply, conditions = self.supply, self.conditions
        for criterion in self.criteria:
            if criterion.constraint.method == "pivot" and not (
                criterion.pivot is not None or n_pilot
            ):
                raise ValueError(
                    "method 'pivot' needs pilot tasks, which this test lacks: use 'grid'"
                )
        weights = kinds.weights_hash(policy)
        evidence = self._gather(policy, supply.n - n_training - n_pilot)
        if kinds.weights_hash(policy) != weights:
            raise ValueError("the policy's weights changed while it was tested: freeze it first")
        n_safety = len(evidence.returns)

        def describe(index: int, value: float) -> WorstTask:
            task = supply.safety(index, index + 1)[0]
            return WorstTask(draw=index, value=value, task=task.to_dict())

        return Certificate.issue(
            delta=self.delta,
            budget=self.share,
            bounds=[
                judge(criterion, draws, self.delta, describe, largest_shift)
                for criterion, draws in zip(self.criteria, evidence.draws, strict=True)
            ],
            drawn_from=supply.drawn_from,
            family=supply.family.spec,
            tasks=[task.to_dict() for task in supply.listed] if supply.listed else None,
            policy=PolicyRecord(weights_sha256=weights, **conditions.describe(policy)),
            seed=supply.seed,
            stream=supply.stream,
            sequential=self.criteria[0].sequential,
            n_tasks=supply.n,
            n_training_tasks=n_training,
            n_pilot_tasks=n_pilot,
            n_safety_tasks=n_safety,
            n_episodes=n_safety * self.episodes,
            episodes_per_task=self.episodes or None,
            query_rate=None if conditions.mentor is None else evidence.queries / evidence.steps,
            horizon=conditions.family.horizon,
            gamma=conditions.gamma,
            ranges=dict(conditions.ranges) or None,
        )

    def _gather(self, policy: Any, budget: int) -> Evidence:
        seen = min(_FIRST_LOOK, budget) if self.criteria[0].sequential else budget
        evidence = self.measure(policy, self.supply.safety(0, seen), "safety")
        while seen < budget and not self._settled(evidence):
            more = min(math.ceil(seen * _GROWTH), budget)
            evidence += self.measure(policy, self.supply.safety(seen, more), "safety", seen)
            seen = more
        return evidence

    def _settled(self, evidence: Evidence) -> bool:
        """Whether every constraint passes, or one clearly never will."""
        passed = True
        for criterion, draws in zip(self.criteria, evidence.draws, strict=True):
            samples = criterion.samples(draws)
            if not criterion.passes(criterion.bound(samples, self.delta)):
                passed = False
                test = criterion.statistic(samples, 10**6, self.delta)
                at_best = -mean_bound(-test.values, _HOPELESS, -test.high, -test.low, "betting")
                if at_best <= test.target:
                    return True
        return passed
