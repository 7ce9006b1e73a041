"""Finding where and how a policy fails."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

import hcga_envs
from hcga_agents.certification.constraints import Constraint, percent_besides
from hcga_agents.certification.evidence import Evidence
from hcga_agents.evaluation.config import EvalConfig, Resources
from hcga_agents.evaluation.evaluator import Evaluator
from hcga_agents.evaluation.samples import Samples, select
from hcga_agents.evaluation.setting import Setting
from hcga_agents.evaluation.split import TaskSplit
from hcga_agents.failures.region_fit import fit_region
from hcga_agents.failures.search import Search
from hcga_agents.failures.task_spaces import TaskSpace, task_space
from hcga_agents.io.progress import track
from hcga_agents.stats.rates import Rate, span_of
from hcga_envs import Family, Task
from hcga_envs.checks import fraction, whole_number
from hcga_envs.core.regions import Region, task_columns
from hcga_wrappers.policies.protocol import Policy

if TYPE_CHECKING:
    import pandas as pd

MAX_EPISODES, MOST_KEPT = 10**6, 50
_CHECKING_SHARE = 0.3  # of the episodes, for fresh tasks inside and outside the region


@dataclass(frozen=True, eq=False)
class Failures:
    """What `find_failures` found. It is truthy if there was any failure.

    The rates and the share hold together, with probability at least 1 − δ. The counts of the
    search itself are no estimate of anything.

    Attributes:
        constraint: the one whose threshold the episodes were on the wrong side of.
        delta: δ.
        seed: the seed of the search.
        n_episodes: how many were played.
        n_failures: how many of them failed.
        first_failure: how many episodes it took to meet one.
        region: `{parameter: (low, high)}`, where failures are commoner than elsewhere. None if
            fresh tasks did not bear that out for any.
        rate_inside: the failure rate on fresh tasks from μ within the region.
        rate_outside: the same outside it.
        share_of_mu: what the chance that μ draws a task in the region lies between.

    Examples:
        >>> safe = Constraint(signal="cost", at_most=0)
        >>> found = find_failures([1] * 25, "hcga/Cliff-v0", safe, n_episodes=200, seed=0)
        >>> bool(found), found.episodes["cost"].min() > 0
        (True, np.True_)
    """

    constraint: Constraint
    delta: float
    seed: int
    n_episodes: int
    n_failures: int
    first_failure: int | None
    evidence: Evidence = field(repr=False)
    region: dict[str, Any] | None = None
    rate_inside: Rate | None = None
    rate_outside: Rate | None = None
    share_of_mu: tuple[float, float] | None = None

    @property
    def episodes(self) -> "pd.DataFrame":
        """Up to 50 failures, the worst first. Each repeats in a plain loop on its task and seed."""
        return self.evidence.table()

    @property
    def tasks(self) -> Sequence[Task]:
        """The task of each row of `episodes`, as `gym.make` takes it."""
        return self.evidence.samples.tasks

    def __bool__(self) -> bool:
        return self.n_failures > 0

    def __str__(self) -> str:
        wrong = self.constraint.violation
        if not self:
            return f"None of {self.n_episodes:,} episodes had {wrong}. That is no certificate."
        lines = [
            f"{self.n_failures:,} of the {self.n_episodes:,} episodes tried had {wrong}; the first "
            f"was number {self.first_failure:,}."
        ]
        if not (self.region and self.share_of_mu):
            return f"{lines[0]} No region of tasks was shown to fail more often than the rest."
        low, high = self.share_of_mu
        share = f"{100 * low:.2g}%" if low == high else span_of(low, high)
        lines += [
            f"They gather where {Region(self.region)}, which is {share} of μ.",
            f"On fresh tasks, with {percent_besides(self.delta)} confidence:",
            f"  inside, {self.rate_inside}",
            f"  outside, {self.rate_outside}",
        ]
        return "\n".join(lines)


def find_failures(
    policy: Any,
    family: str | Family,
    constraint: Constraint,
    n_episodes: int = 2000,
    seed: int | None = None,
    *,
    delta: float = 0.05,
    deterministic: bool = True,
    gamma: float = 1.0,
    env_kwargs: Mapping[str, Any] | None = None,
    wrap: Callable[[Any], Any] | None = None,
    mentor: Any = None,
    lifetime: int | None = None,
    batch_size: int | None = None,
) -> Failures:
    """Search μ's support, over tasks and seeds, for episodes on the wrong side of a threshold.

    No seed gives the episodes of a safety test, and these never count towards a certificate.

    Args:
        policy: any that `certify` takes.
        family: a family or its id.
        constraint: only its signal and its threshold matter: a failure is one episode past it.
        n_episodes: the most to play, those that check the region included.
        seed: None draws a fresh one.
        delta: the chance that you accept of a wrong bound on the region's rates or share.
        deterministic: take the policy's likeliest action rather than sample one.
        gamma: the discount, in (0, 1].
        env_kwargs: `mu` and the family's options, as for `gym.make`.
        wrap: a function that wraps an env as the policy expects.
        mentor: adds `MentorQuery`'s defer action, answered by this mentor.
        lifetime: makes each episode one continuing life of this many steps.
        batch_size: the most episodes to run side by side.

    Returns:
        The failing episodes, and any region of tasks in which they gather.

    Raises:
        ValueError: an argument is not valid, or an episode crashed or did not repeat.

    Examples:
        >>> safe = Constraint(signal="cost", at_most=0)
        >>> print(find_failures([3] * 25, "hcga/Cliff-v0", safe.replace(at_most=1), 20))
        None of 20 episodes had a cost above 1. That is no certificate.
    """
    if not isinstance(constraint, Constraint):
        raise ValueError(f"give one Constraint, got {constraint!r:.60}")
    n, delta = whole_number("n_episodes", n_episodes, high=MAX_EPISODES), fraction("delta", delta)
    built = hcga_envs.family(family, **(env_kwargs or {}))
    split = TaskSplit.of(built, n, seed, None, False, "search")
    options = {"wrap": wrap, "mentor": mentor, "lifetime": lifetime}
    config = EvalConfig(built, gamma=gamma, deterministic=deterministic, **options)
    config.range_of(constraint.signal)  # which checks that there is such a signal
    setting = Setting(config, Resources(batch_size))
    adapted, space = setting.adapt(policy), task_space(built, split.seed)
    with Evaluator(adapted, setting, n) as evaluator:
        search = Search(evaluator, space, constraint, split.key("episodes"))
        searching = n - int(n * _CHECKING_SHARE)
        for step in track(range(1, 101), 100, "Searching"):
            while len(search) < n * step / 100 and (room := _room(search, n, searching)):
                search.play_round(room)
        assert search.samples is not None
        samples, found = search.samples, dict[str, Any]()
        columns = {k: v[search.fresh] for k, v in task_columns(samples.tasks).items() if space.axes}
        if len(search) + 2 <= n and (region := fit_region(columns, search.failed[search.fresh])):
            checks, found = _check(region, evaluator, search, space, split, n - len(search), delta)
            samples = sum(checks, samples)
    failed = np.flatnonzero(search.margins_of(samples) < 0)
    first = int(failed[0]) + 1 if len(failed) else None
    evidence = _confirmed(adapted, setting, search, samples)
    return Failures(
        constraint, delta, split.seed, len(samples), len(failed), first, evidence, **found
    )


def _room(search: Search, n: int, searching: int) -> int:
    """Until there is a failure, there is no region to save episodes for."""
    return max((searching if search.failed.any() else n) - len(search), 0)


def _check(
    region: Region,
    evaluator: Evaluator,
    search: Search,
    space: TaskSpace,
    split: TaskSplit,
    n: int,
    delta: float,
) -> tuple[list[Samples], dict[str, Any]]:
    """Play fresh tasks on each side of the region's edge. Report it only if they differ."""
    inside, share = space.fresh(region, n // 2, search.rng, delta / 3)
    drawn = split.open(0, 10 * n)
    outside = select(drawn, np.flatnonzero(~region.contains(drawn))[: n - len(inside)])
    if not (len(inside) and len(outside)):
        return [], {}
    checks = [
        evaluator.play(each, search.new_seeds(len(each))[:, None]) for each in (inside, outside)
    ]
    rates = [Rate.of(int((search.margins_of(x) < 0).sum()), len(x), delta / 3) for x in checks]
    if rates[0].at_least <= rates[1].at_most:
        return checks, {}
    names = "region", "rate_inside", "rate_outside", "share_of_mu"
    return checks, dict(zip(names, (region.conditions, *rates, share), strict=True))


def _confirmed(policy: Policy, setting: Setting, search: Search, samples: Samples) -> Evidence:
    """Play the worst failures one at a time, as a user would: a batch rounds in another way."""
    margins = search.margins_of(samples)
    worst = margins.argsort(kind="stable")[: min(np.count_nonzero(margins < 0), MOST_KEPT)]
    singly, kept = Setting(setting.config, Resources(1)), samples.part(worst)
    if len(worst):
        with Evaluator(policy, singly, len(worst)) as evaluator:
            kept = evaluator.play(kept.tasks, kept.seeds)
        margins = search.margins_of(kept)
        kept = kept.part(margins.argsort(kind="stable")[: np.count_nonzero(margins < 0)])

    def play(row: int) -> Any:
        with Evaluator(policy, singly, 1) as evaluator:
            return evaluator.record(kept.tasks[row : row + 1], kept.seeds[row], 0)

    return Evidence(kept, setting.config.family, play, {"found_by_search": True})
