"""What an evaluation measures."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from hcga_envs import Task
from hcga_envs.core.arrays import Array, Floats, Ints
from hcga_envs.core.signals import SIGNALS, WORST_AGENT_SIGNALS
from hcga_envs.engine.layout import field_names
from hcga_envs.engine.sampler import Tasks

if TYPE_CHECKING:
    import pandas as pd

# One episode. `truncated` says that a time limit ended it, and `answers` is a checksum of actions.
# `wrapper_cost` says that a wrapper reported a cost where the env beneath had none.
OUTCOME = np.dtype(
    [
        *((name, "f8") for name in ("return", "cost")),
        *((name, "i4") for name in ("queries", "length")),
        ("answers", "u4"),
        *((name, "?") for name in ("truncated", "reported_cost", "wrapper_cost")),
    ],
    align=True,
)
TEAM_OUTCOME = np.dtype(
    [
        *((name, OUTCOME[name]) for name in OUTCOME.names or ()),
        *((name, "f8") for name in WORST_AGENT_SIGNALS),
    ]
)


@dataclass(frozen=True, eq=False)
class Samples:
    """A policy's episodes, with the same number on each draw of a task.

    `samples["return"]` is a signal's total as [draw, episode]. The cost is missing if no step
    reported one, or if a wrapper added costs of its own.

    Attributes:
        tasks: the task of each draw.
        seeds: [draw, episode]. The family's env, pinned to the task and reset with the seed, gives
            the episode's start and its noise.
        outcomes: a record for each [draw, episode], from which the signals are read.
        expected: each task's exact expected return and cost, where a model gave them.
        baseline: in a comparison, the baseline's episodes on the same tasks and seeds.

    Raises:
        KeyError: on indexing by a signal that was not measured.

    Examples:
        >>> from hcga_agents import evaluate
        >>> samples = evaluate(lambda cell: 1, "hcga/Cliff-v0", 10, seed=0, episodes_per_task=2)
        >>> samples.signals, samples["cost"].shape
        (['return', 'cost', 'queries'], (10, 2))
    """

    tasks: Sequence[Task]
    seeds: Array
    outcomes: Array = field(repr=False)
    expected: Mapping[str, Floats] = field(default_factory=dict, repr=False)
    baseline: "Samples | None" = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.tasks)

    def __repr__(self) -> str:
        return f"<{self.seeds.size:,} episodes on {len(self):,} draws of a task>"

    def __getitem__(self, signal: str) -> Floats:
        if signal not in self.signals:
            raise KeyError(f"{signal} was not measured; the signals are {', '.join(self.signals)}")
        return np.array(self.outcomes[signal], float)

    def __add__(self, other: "Samples") -> "Samples":
        return Samples(
            joined(self.tasks, other.tasks),
            np.concatenate([self.seeds, other.seeds]),
            np.concatenate([self.outcomes, other.outcomes]),
            {name: np.append(mine, other.expected[name]) for name, mine in self.expected.items()},
            self.baseline + other.baseline if self.baseline and other.baseline else None,
        )

    def part(self, draws: "slice | Ints") -> "Samples":
        """Take some of the draws.

        Args:
            draws: a slice, or an array of their numbers.

        Returns:
            Their samples.
        """
        tasks = self.tasks[draws] if isinstance(draws, slice) else select(self.tasks, draws)
        expected = {name: values[draws] for name, values in self.expected.items()}
        baseline = self.baseline.part(draws) if self.baseline else None
        return Samples(tasks, self.seeds[draws], self.outcomes[draws], expected, baseline)

    @property
    def mean_returns(self) -> Floats:
        """The mean return on each draw."""
        return self.expected["return"] if self.expected else self["return"].mean(axis=1)

    @property
    def signals(self) -> list[str]:
        """The names of the signals that were measured."""
        has_cost, names = (
            self.outcomes["reported_cost"].any() or not len(self),
            self.outcomes.dtype.names or (),
        )
        has_cost &= not self.outcomes["wrapper_cost"].any()
        return [n for n in SIGNALS if n in names and (has_cost or not n.endswith("cost"))]

    @property
    def lengths(self) -> Ints:
        """The steps in each [draw, episode]."""
        return self.outcomes["length"].astype(np.int64)

    @property
    def answers_sha256(self) -> str:
        """A hash of every action that an audited policy, or its mentor, chose."""
        return hashlib.sha256(self.outcomes["answers"].astype("<u4").tobytes()).hexdigest()

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each episode: its draw, seed, task parameters, signals and length.

        A parameter that has the name of another column, such as `seed`, is given as `task_seed`.
        A model's values are `expected_return` and `expected_cost`, and if it gave the only ones,
        there is a row for each draw. A baseline's columns begin with `baseline_`.

        Returns:
            A pandas DataFrame.
        """
        import pandas as pd

        draws, each = self.seeds.shape
        first: dict[str, Any] = {"draw": np.arange(draws).repeat(max(each, 1))}
        if each:
            # pandas casts a row of numbers to float, which rounds its seed. One column of objects
            # prevents that, and this one's are shared, so they take no more memory.
            first["episode"] = np.tile(np.arange(each).astype(object), draws)
            first["seed"] = self.seeds.ravel().astype(np.int64)
        last = self._totals(first["draw"])
        if self.baseline:
            last |= {f"baseline_{k}": x for k, x in self.baseline._totals(first["draw"]).items()}
        records = self.tasks.records if isinstance(self.tasks, Tasks) else None
        if records is not None and not any(
            records.dtype[name].shape for name in field_names(records.dtype)
        ):
            params = pd.DataFrame({name: records[name] for name in field_names(records.dtype)})
        else:
            params = pd.DataFrame([task.params for task in self.tasks])
        taken = {name: f"task_{name}" for name in ("draw", "episode", "seed", *SIGNALS, "length")}
        params = params.iloc[first["draw"]].rename(columns=taken).reset_index(drop=True)
        return pd.concat([pd.DataFrame(first), params, pd.DataFrame(last)], axis=1)

    def _totals(self, draws: Ints) -> dict[str, Array]:
        played = (*self.signals, "length") if self.seeds.size else ()
        totals = {k: (self.lengths if k == "length" else self[k]).ravel() for k in played}
        return totals | {f"expected_{name}": x[draws] for name, x in self.expected.items()}


def select(tasks: Sequence[Task], indices: Ints) -> Sequence[Task]:
    return tasks[indices] if isinstance(tasks, Tasks) else [tasks[i] for i in indices.tolist()]


def name_task(task: Task) -> str:
    return f"task {task.id} ({dict(task.params)!s:.120})"


def joined(*parts: Sequence[Task]) -> Sequence[Task]:
    packed = [each for each in parts if isinstance(each, Tasks)]
    if len(packed) < len(parts):
        return [task for each in parts for task in each]
    return Tasks(packed[0].dtype, np.concatenate([x.words for x in packed]), None, packed[0].maker)
