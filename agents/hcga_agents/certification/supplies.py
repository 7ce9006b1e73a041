"""Where a test's tasks come from: μ, or a list that the user declares to be draws from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hcga_agents.certification.budgets import Share
from hcga_envs import Family, Task
from hcga_envs.checks import whole_number
from hcga_envs.core.streams import Reserved, digest, fresh_seed
from hcga_envs.core.tasks import TaskLike

MAX_TASKS = 10**7


@dataclass(frozen=True)
class Supply:
    """`n` independent tasks, in two parts that share no draw.

    The *open* part, for training and pilots, is taken from the front and may be looked at freely.
    The safety part is taken from the back.
    """

    family: Family
    n: int
    seed: int
    stream: str
    listed: Sequence[Task] | None = None

    @classmethod
    def of(
        cls,
        family: Family,
        n_tasks: int | None,
        seed: int | None,
        tasks: Sequence[TaskLike] | None,
        independent: bool,
        purpose: str,
        share: Share | None,
    ) -> "Supply":
        seed = fresh_seed() if seed is None else whole_number("seed", seed, low=0)
        stream = f"{purpose}, attempt {share.attempt}" if share else purpose
        if not independent:
            family = family if tasks is None else family.over(tasks)
            return cls(family, whole_number("n_tasks", n_tasks, high=MAX_TASKS), seed, stream)
        if tasks is None or len(tasks) == 0:
            raise ValueError("independent=True declares a list of tasks to be draws: pass tasks=")
        if n_tasks not in (None, len(tasks)):
            raise ValueError(f"{len(tasks)} independent tasks were given: leave out n_tasks")
        if share and share.attempt > 1:
            raise ValueError(
                "a later attempt needs fresh tasks, which a list cannot give: "
                "pass a new list, and its share of δ as a number"
            )
        # The list may be sorted. A shuffle that depends on its content treats each list afresh.
        checked = sorted(family.tasks(tasks), key=lambda task: task.id)
        rng = np.random.default_rng([seed, digest(str([task.id for task in checked]))])
        shuffled = [checked[index] for index in rng.permutation(len(checked))]
        return cls(family, len(shuffled), seed, stream, family.tasks(shuffled))

    @property
    def drawn_from(self) -> Literal["mu", "list", "independent"]:
        return "independent" if self.listed else "list" if self.family.task_list else "mu"

    def open(self, start: int, stop: int) -> Sequence[Task]:
        if self.listed:
            return self.listed[start:stop]
        return self.family.sample(stop - start, self.seed, Reserved(self.stream), start)

    def safety(self, start: int, stop: int) -> Sequence[Task]:
        return self.open(self.n - stop, self.n - start)[::-1]

    def key(self, use: str) -> int:
        """A seed for one use, from which neither this supply's seed nor any other follows."""
        entropy = [self.seed, digest(f"{use} {self.stream}")]
        return int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0] >> np.uint64(1))
