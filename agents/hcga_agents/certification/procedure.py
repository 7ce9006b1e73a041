"""From a policy to its certificate, the same for `certify`, `train_hcga` and `replay`."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hcga_agents.certification.budgets import Share
from hcga_agents.certification.certificates import Certificate, PolicyRecord, Summary
from hcga_agents.certification.claims import issue_certificate
from hcga_agents.certification.evidence import Evidence
from hcga_agents.certification.safety_test import SafetyTest
from hcga_agents.evaluation.episodes import Episode
from hcga_agents.evaluation.evaluator import Evaluator
from hcga_agents.evaluation.pairs import Entrant, Evaluators, naming
from hcga_agents.evaluation.samples import Samples, select
from hcga_agents.evaluation.setting import Setting
from hcga_agents.evaluation.split import TaskSplit
from hcga_envs import Task
from hcga_wrappers.policies.protocol import Policy, name_of

_FIRST_LOOK, _GROWTH = 16, 1.25


@dataclass(frozen=True)
class Procedure:
    """All that is fixed before any safety task is drawn."""

    setting: Setting
    split: TaskSplit
    test: SafetyTest
    share: Share | None = None
    evaluator: type[Evaluator] = Evaluator
    baseline: Entrant | None = None

    def against(self, baseline: Any) -> Self:
        """Play every episode with a baseline too, unless that is None."""
        if baseline is None:
            return self
        with naming("the baseline"):
            return dataclasses.replace(self, baseline=Entrant.of(baseline, self.setting))

    def suited_to(self, policy: Policy) -> Self:
        """Evaluate a table exactly wherever the family's model can."""
        available = all(x.setting.has_exact_values(x.policy) for x in self._entrants(policy))
        return dataclasses.replace(self, test=self.test.with_model(available))

    def tuned(self, pilot: Samples, n_safety: int) -> Self:
        """A sequential test has no size to tune for, and stays as it is."""
        if self.test.sequential:
            return self
        return dataclasses.replace(self, test=self.test.tuned(pilot, n_safety))

    def measure(self, policy: Policy, tasks: Sequence[Task], use: str, start: int = 0) -> Samples:
        """Evaluate as the test would, on other tasks. `use` names the episodes' noise."""
        with self._open(policy, len(tasks)) as evaluator:
            return self._sample(evaluator, tasks, use, start)

    def certificate(
        self, policy: Policy, *, n_training: int = 0, n_pilot: int = 0, largest_shift: bool = False
    ) -> Certificate:
        """Run the test on all the tasks that training and the pilot left."""
        split, test, config = self.split, self.test, self.setting.config
        for criterion in test.criteria:
            if criterion.constraint.method == "pivot" and criterion.pivot is None and not n_pilot:
                raise ValueError(
                    "method 'pivot' needs pilot tasks, which this test lacks: use 'grid'"
                )
        entrants, n_safety = self._entrants(policy), split.n - n_training - n_pilot
        weights = [each.weights for each in entrants]
        with self._open(policy, n_safety) as evaluator:
            samples = self._gather(evaluator, n_safety)
        if [each.weights for each in entrants] != weights:
            raise ValueError("the policy's weights changed while it was tested: freeze it first")
        asked = None if config.mentor is None else samples["queries"].sum() / samples.lengths.sum()
        span, baseline = self._horizon(samples), None
        if self.baseline and evaluator.baseline and samples.baseline:
            baseline = _record(self.baseline, evaluator.baseline, samples.baseline)
        certificate = issue_certificate(
            [
                config.family,
                *config.user_code,
                *(x.policy for x in entrants),
                *(x.policy.source for x in entrants),
            ],
            delta=test.delta,
            budget=self.share,
            bounds=test.judge(samples, largest_shift),
            drawn_from=split.drawn_from,
            family=split.family.spec,
            tasks=[task.to_dict() for task in split.listed] if split.listed else None,
            policy=_record(entrants[0], evaluator.own, samples),
            baseline=baseline,
            seed=split.seed,
            stream=split.stream,
            safety_stream=split.safety_stream,
            sequential=test.sequential,
            n_tasks=split.n,
            n_training_tasks=n_training,
            n_pilot_tasks=n_pilot,
            n_safety_tasks=len(samples),
            n_episodes=samples.seeds.size,
            episodes_per_task=test.episodes or None,
            query_rate=asked,
            gamma=config.gamma,
            ranges=dict(config.ranges) or None,
            built_anew=evaluator.own.builds_anew,
            reproducible=config.reproducible,
            within=split.region.to_data() if split.region else None,
            share_of_mu=split.share[0] if split.region else None,
            share_is_exact=split.share[1] if split.region else None,
            **_summaries(samples, config.lifetime or span["horizon"]),
            **span,
        )
        marks = {"could_stop_early": True} if test.sequential else {}
        player = functools.partial(self.episode, policy, n_safety)
        certificate._evidence = Evidence(samples, split.family, player, marks)
        return certificate

    def episode(self, policy: Policy, n_safety: int, row: int) -> Episode:
        """Play one of the test's episodes again, in the batch that it was in."""
        each = max(self.test.episodes, 1)
        start, stop = next(look for look in self._looks(n_safety) if row < look[1] * each)
        with self._open(policy, n_safety) as evaluators:
            evaluator = evaluators.own
            first = row - (row - start * each) % evaluator.batch_size
            rows = np.arange(first, min(first + evaluator.batch_size, stop * each))
            draws = rows // each - first // each
            tasks = self.split.safety(first // each, int(rows[-1]) // each + 1)
            seeds = evaluator.seeds_for(tasks, each, self.split.key("safety"), first // each)
            return evaluator.record(select(tasks, draws), seeds[draws, rows % each], row - first)

    def _entrants(self, policy: Policy) -> list[Entrant]:
        return [Entrant(policy, self.setting), *([self.baseline] if self.baseline else [])]

    def _open(self, policy: Policy, n_tasks: int) -> Evaluators:
        size = n_tasks * self.test.episodes, self.split.pilot_tasks
        entrants = self._entrants(policy)
        return Evaluators(*(self.evaluator(x.policy, x.setting, *size) for x in entrants))

    def _sample(
        self, evaluator: Evaluators, tasks: Sequence[Task], use: str, start: int
    ) -> Samples:
        test = self.test
        return evaluator.sample(tasks, test.episodes, self.split.key(use), start, test.uses_model)

    def _gather(self, evaluator: Evaluators, n_safety: int) -> Samples:
        looks = self._looks(n_safety)
        samples = self._sample(evaluator, self.split.safety(*next(looks)), "safety", 0)
        for seen, more in looks:
            if self.test.settled(samples):
                break
            samples += self._sample(evaluator, self.split.safety(seen, more), "safety", seen)
        return samples

    def _looks(self, n_safety: int) -> Iterator[tuple[int, int]]:
        """The spans of tasks after each of which the test may stop."""
        seen, more = 0, _FIRST_LOOK if self.test.sequential else n_safety
        while seen < n_safety:
            yield seen, (seen := min(more, n_safety))
            more = math.ceil(seen * _GROWTH)

    def _horizon(self, samples: Samples) -> dict[str, Any]:
        """The horizon that was really played, which an env may cut short of the family's."""
        family = self.setting.config.family
        limit, longest = family.time_limit_on(samples.tasks), int(samples.lengths.max(initial=0))
        if self.setting.config.lifetime:
            return {"horizon": family.horizon}
        cut = samples.lengths[samples.outcomes["truncated"]]
        if len(cut) and cut.min() < (limit or family.horizon):
            return {"horizon": longest, "cut_short_at": int(cut.min())}
        if limit is None and not len(cut):
            return {"horizon": None}
        return {"horizon": max(limit or family.horizon, longest)}


def _record(entrant: Entrant, evaluator: Evaluator, samples: Samples) -> PolicyRecord:
    policy, setting, config = entrant.policy, entrant.setting, entrant.setting.config
    weights, mentor = entrant.weights
    by_answers = not (policy.trusted and (setting.mentor is None or mentor))
    return PolicyRecord(
        kind=policy.kind,
        name=policy.name,
        weights_sha256=weights,
        answers_sha256=samples.answers_sha256 if by_answers else None,
        action_rule=evaluator.action_rule,
        deterministic=config.deterministic,
        preprocessing=policy.preprocessing,
        wrap=name_of(config.wrap) if config.wrap else None,
        wrappers=setting.wrappers or None,
        mentor=None if config.mentor is None else name_of(config.mentor),
        mentor_sha256=mentor,
        lifetime=config.lifetime,
    )


def _summaries(samples: Samples, horizon: int | None) -> dict[str, Any]:
    played = bool(samples.seeds.size)
    names = (*samples.signals, "length")
    columns = {name: samples.outcomes[name] for name in names} if played else samples.expected
    measured = {
        name: Summary(mean=x.mean(), least=x.min(), most=x.max(), nonzero=int(np.count_nonzero(x)))
        for name, x in columns.items()
        if not np.isnan(x.min())
    }
    early = np.count_nonzero(columns["length"] < horizon) if played and horizon else None
    if samples.baseline:
        theirs = _summaries(samples.baseline, horizon)["measured"]
        measured |= {f"baseline_{name}": summary for name, summary in theirs.items()}
    return {"measured": measured, "ended_early": early}
