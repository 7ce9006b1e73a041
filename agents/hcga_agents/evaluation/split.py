"""Where an evaluation's tasks come from: μ, or a list that is declared to be draws from it."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from hcga_agents.evaluation.laws import laws_of, within
from hcga_agents.evaluation.samples import joined, select
from hcga_envs import Family, Task
from hcga_envs.checks import whole_number
from hcga_envs.core.distributions import Integers, Range
from hcga_envs.core.regions import Region
from hcga_envs.core.streams import Reserved, digest, fresh_seed
from hcga_envs.core.tasks import TaskLike

MAX_TASKS = 10**7
_SHARE_DRAWS, _SMALLEST_SHARE = 20_000, 1e-3


@dataclass(frozen=True)
class TaskSplit:
    """`n` independent tasks, in two parts that share no draw.

    The *open* part, for training and pilots, is the front of `stream` and may be looked at freely.
    The safety part is its back or, if there is one, `safety_stream`. Training uses that, so that
    no other run with the same seed, whatever its size, has trained on the safety tasks.
    With a `region`, the safety tasks are the draws from `safety_stream` that fall in it.
    """

    family: Family
    n: int
    seed: int
    stream: str
    listed: Sequence[Task] | None = None
    safety_stream: str | None = None
    region: Region | None = None
    n_listed: int | None = None  # before a region thinned the list
    _inside: list[Sequence[Task]] = field(default_factory=list, init=False, compare=False)

    @classmethod
    def of(
        cls,
        family: Family,
        n_tasks: int | None,
        seed: int | None,
        tasks: Sequence[TaskLike] | None,
        independent: bool,
        purpose: str,
        attempt: int | None = None,
    ) -> "TaskSplit":
        seed = fresh_seed() if seed is None else whole_number("seed", seed, low=0)
        stream = f"{purpose}, attempt {attempt}" if attempt else purpose
        if not independent:
            family = family if tasks is None else family.over(tasks)
            return cls(family, whole_number("n_tasks", n_tasks, high=MAX_TASKS), seed, stream)
        if tasks is None or len(tasks) == 0:
            raise ValueError("independent=True declares a list of tasks to be draws: pass tasks=")
        if n_tasks not in (None, len(tasks)):
            raise ValueError(f"{len(tasks)} independent tasks were given: leave out n_tasks")
        if attempt and attempt > 1:
            raise ValueError(
                "a later attempt needs fresh tasks, which a list cannot give: "
                "pass a new list, and its share of δ as a number"
            )
        # The list may be sorted. A shuffle that depends on its content treats each list afresh.
        checked = sorted(family.tasks(tasks), key=lambda task: task.id)
        _check_repeats(family, checked)
        rng = np.random.default_rng([seed, digest(str([task.id for task in checked]))])
        shuffled = [checked[index] for index in rng.permutation(len(checked))]
        return cls(family, len(shuffled), seed, stream, family.tasks(shuffled))

    def for_training(self) -> "TaskSplit":
        return self if self.listed else replace(self, safety_stream=f"{self.stream}, safety")

    def within(self, region: Region, n_open: int = 0) -> "TaskSplit":
        """Condition on a region all tasks but the first `n_open`, which may have proposed it."""
        if not self.listed:
            split = replace(self, region=region, safety_stream=f"{self.stream}, within")
        else:
            kept = region.contains(self.listed) | (np.arange(self.n) < n_open)
            listed = select(self.listed, np.flatnonzero(kept))
            split = replace(self, region=region, listed=listed, n=len(listed), n_listed=self.n)
        if split.n <= n_open or split.share[0] < _SMALLEST_SHARE:
            raise ValueError(
                f"under {_SMALLEST_SHARE:.1%} of tasks lie where {region}: widen the region, or "
                "give such tasks a μ of their own"
            )
        return split

    @functools.cached_property
    def share(self) -> tuple[float, bool]:
        """The chance that a task lies in the region, and whether that is exact."""
        region, listed = self.region, self.family.task_list
        assert region is not None
        if self.listed:
            return float(region.contains(self.listed).sum()) / (self.n_listed or self.n), False
        if listed and not self.family.partition:
            return float(np.average(region.contains(listed.tasks), weights=listed.weights)), True
        if (laws := laws_of(self.family)) is not None:
            region.contains(self.family.sample(1, 0))  # which checks the names
            return math.prod(law.mass for law in within(laws, region).values()), True
        drawn = self.family.sample(_SHARE_DRAWS, self.seed, Reserved("share"))
        return float(region.contains(drawn).mean()), False

    @property
    def pilot_tasks(self) -> Sequence[Task] | None:
        """Tasks like the test's on which to try the env, where those of μ may not be."""
        return self.listed or (self.open_within(4) if self.region else None)

    def open_within(self, n: int) -> Sequence[Task]:
        """`n` tasks like the test's, which it will not use."""
        if self.region is None:
            return self.open(0, n)
        return replace(self, safety_stream=f"{self.stream}, open within").safety(0, n)

    @property
    def drawn_from(self) -> Literal["mu", "list", "independent"]:
        return "independent" if self.listed else "list" if self.family.task_list else "mu"

    def open(self, start: int, stop: int) -> Sequence[Task]:
        if self.listed:
            return self.listed[start:stop]
        return self.family.sample(stop - start, self.seed, Reserved(self.stream), start)

    def safety(self, start: int, stop: int) -> Sequence[Task]:
        if self.safety_stream and self.region:
            size = math.ceil(min(self.n, 10**4) / self.share[0] / 4) + 16
            while sum(map(len, self._inside)) < stop:
                first = len(self._inside) * size
                drawn = self.family.sample(size, self.seed, Reserved(self.safety_stream), first)
                self._inside.append(select(drawn, np.flatnonzero(self.region.contains(drawn))))
            return joined(*self._inside)[start:stop]
        if self.safety_stream:
            return self.family.sample(stop - start, self.seed, Reserved(self.safety_stream), start)
        return self.open(self.n - stop, self.n - start)[::-1]

    def key(self, use: str) -> int:
        """Derive an independent seed for `use`."""
        entropy = [self.seed, digest(f"{use} {self.stream}")]
        return int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0] >> np.uint64(1))


def _check_repeats(family: Family, by_id: Sequence[Task]) -> None:
    """A continuous μ never gives a task twice, so the repeat is a copy and no draw."""
    ranges = [each for each in family.distributions.values() if isinstance(each, Range)]
    if any(not isinstance(r, Integers) and r.extremes[0] < r.extremes[-1] for r in ranges):
        for task, following in itertools.pairwise(by_id):
            if task.id == following.id:
                raise ValueError(
                    f"the list has task {task.id} twice, which independent draws from a continuous "
                    "μ never do: draw each part with another seed, or give the μ they came from"
                )
