"""Tasks as rows of 64-bit words: drawing them, listing them, and reading them as a sequence."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

import numpy as np

from hcga_envs._jit.kernels import Rules
from hcga_envs.checks import whole_number
from hcga_envs.core.arrays import Array, Floats, Ints
from hcga_envs.core.streams import Split, salt, seed_word
from hcga_envs.core.tasks import Task
from hcga_envs.engine import sampling
from hcga_envs.engine.layout import field_names
from hcga_envs.engine.noise import BRANCH

MAX_ENUMERATED = 2**24
MAX_SAMPLE_WORDS = 2**29  # 4 GiB
_CHUNK_WORDS = 2**19  # Python can hear Ctrl-C between chunks of this much work


class Sampler:
    """Draws from a `Source` and lists it."""

    def __init__(self, rules: Rules, copy_type: np.dtype[Any], source: sampling.Source) -> None:
        self.rules, self.copy_type, self.source = rules, copy_type, source
        self.width: int = copy_type["task_words"].shape[0]
        self._chunk = 1 + _CHUNK_WORDS // (self.width + len(source.distributions))

    def draw(self, n: int, seed: int, split: Split, start: int) -> Ints:
        n = whole_number("the number of tasks", n, 0, MAX_SAMPLE_WORDS // self.width)
        start = whole_number("start", start, 0, 2**48)
        words = np.empty((n, self.width), np.int64)
        stream = self.source, np.uint64(seed_word(seed)), salt(split)
        for first in range(0, n, self._chunk):
            rows = words[first : first + self._chunk]
            sampling.draw_tasks(self.rules, self._scratch(), *stream, start + first, rows)
        return words

    def paths(self) -> tuple[Ints, Floats]:
        """Return one path through μ's choices for each distinct task, and its probability."""
        ids, weights, done = np.zeros(1, np.int64), np.zeros(1), 0
        while done < len(ids):
            span = slice(done, done + self._chunk)
            count = sampling.list_paths(*self._listing(), done, ids[span], weights[span])
            done += len(ids[span])
            _check_listable(count)
            if count > len(ids):  # some paths are longer than those seen so far
                more = 0, int(count) - len(ids)
                ids, weights = np.pad(ids, more), np.pad(weights, more)
        possible = np.flatnonzero(weights)
        _, first, group = np.unique(ids[possible], return_index=True, return_inverse=True)
        order = np.argsort(first)
        totals = np.bincount(group, weights[possible])[order]
        return possible[first[order]], totals / totals.sum()

    def follow(self, paths: Ints) -> Ints:
        words = np.empty((len(paths), self.width), np.int64)
        sampling.follow_paths(*self._listing(), np.ascontiguousarray(paths), words)
        return words

    def _scratch(self) -> Array:
        return np.zeros(1, self.copy_type)

    def _listing(self) -> tuple[Any, ...]:
        return self.rules, self._scratch(), np.zeros(1, BRANCH), self.source


def _check_listable(paths: float) -> None:
    if paths == np.inf:
        raise ValueError("μ is not finite: give each continuous parameter a constant or choices")
    if paths > MAX_ENUMERATED:
        raise ValueError(
            f"μ has at least {paths:,.0f} combinations, past the limit of {MAX_ENUMERATED:,} "
            "that can be listed: narrow it, or sample from it"
        )


class Tasks(Sequence[Task]):
    """Tasks of a compiled family. Each `Task` is built when it is asked for.

    `rows` are the tasks' words or, with `expand`, shorter stand-ins for them. `maker` names the
    kind of family that vouches for them; any other checks them again.
    """

    def __init__(
        self,
        dtype: np.dtype[Any],
        rows: Ints,
        expand: Callable[[Ints], Ints] | None = None,
        maker: object = None,
    ) -> None:
        self.dtype, self._rows, self._expand, self.maker = dtype, rows, expand, maker

    @property
    def words(self) -> Ints:
        return self._expand(self._rows) if self._expand else self._rows

    @property
    def records(self) -> Array:
        """All the tasks as a read-only structured array: `tasks.records["slip"]`."""
        records = self.words.view(self.dtype)[:, 0]
        records.flags.writeable = False
        return records

    @property
    def ids(self) -> Ints:
        ids: Ints = sampling.content_ids(self.words, 0)
        return ids

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Task: ...
    @overload
    def __getitem__(self, index: slice | Array) -> "Tasks": ...
    def __getitem__(self, index: int | slice | Array) -> "Task | Tasks":
        if isinstance(index, slice | np.ndarray | list):
            # A copy, so that a part handed to a learner holds no reference to the rest.
            return Tasks(self.dtype, self._rows[index].copy(), self._expand, self.maker)
        return next(iter(self[np.array([operator.index(index)])]))

    def __iter__(self) -> Iterator[Task]:
        names = field_names(self.dtype)
        for first in range(0, len(self), 1024):
            part = self[first : first + 1024]
            for values, task_id in zip(part.records.tolist(), part.ids.tolist(), strict=True):
                yield Task(dict(zip(names, values, strict=False)), task_id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self)} tasks>"
