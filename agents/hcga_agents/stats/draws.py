"""Values grouped by the draw of a task, which is the only independent unit."""

import math
import re
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from hcga_envs.core.arrays import Floats, Ints

_ROUNDING = 1e-6  # of the range's width: enough for sums of float32 rewards
_SURELY_A_COUNTER = 16  # rows in which a column rises by 1
_EPISODE = re.compile(
    r"((ep|episode|trial|rollout|repeat|rep|run|return|cost|r|e)[\s_-]*)?\d+", re.I
)
MERGED_TASKS = (
    "some tasks have more episodes than others; merging the draws of a task that came up twice "
    "can hide a common failure"
)


@dataclass(frozen=True, eq=False)
class Draws:
    """All values, draw after draw, and how many belong to each draw."""

    values: Floats
    counts: Ints

    @classmethod
    def of(cls, rows: Any) -> "Draws":
        """Read one value for each draw, a [draw, episode] matrix, ragged rows or a dict of them."""
        if isinstance(rows, Draws):
            return rows
        if isinstance(rows, Mapping):
            rows = list(rows.values())
        if isinstance(rows, Set | str):
            raise ValueError(f"expected values[task, episode], got a {type(rows).__name__}")
        if hasattr(rows, "iloc") or hasattr(rows, "columns"):
            _check_frame(rows)
        if np.ma.is_masked(rows):
            raise ValueError("some values are masked; dropping them would void the bound")
        try:
            table = np.asarray(rows, dtype=float)
        except (TypeError, ValueError):
            return cls._of_ragged(rows)
        if table.ndim not in (1, 2) or table.size == 0:
            raise ValueError(f"expected values[task] or values[task, episode], got {table.shape}")
        if table.ndim == 2 and table.shape[1] > 1 and len(table) >= _SURELY_A_COUNTER:
            _check_for_a_counter(table)
        return cls(table.ravel(), np.full(len(table), table.size // len(table)))

    @classmethod
    def _of_ragged(cls, rows: Any) -> "Draws":
        parts = []
        for index, row in enumerate(rows):
            try:
                parts.append(np.atleast_1d(np.asarray(row, dtype=float)))
            except (TypeError, ValueError):
                raise ValueError(f"row {index} is not numbers: {row!r:.60}") from None
            if parts[-1].ndim != 1 or len(parts[-1]) == 0:
                raise ValueError(f"row {index} must list one or more episodes, got {row!r:.60}")
        return cls(np.concatenate(parts), np.array([len(part) for part in parts]))

    def __len__(self) -> int:
        return len(self.counts)

    def __add__(self, other: "Draws") -> "Draws":
        return Draws(np.append(self.values, other.values), np.append(self.counts, other.counts))

    @property
    def single(self) -> bool:
        """Whether each draw has one value."""
        return len(self.values) == len(self.counts)

    @property
    def starts(self) -> Ints:
        return np.cumsum(self.counts) - self.counts

    def rows(self) -> list[Floats]:
        return np.split(self.values, self.starts[1:])

    def means(self, values: Any = None) -> Floats:
        """Reduce each draw to its mean: of its values, or of some function of them."""
        values = np.asarray(self.values if values is None else values, dtype=float)
        return values if self.single else np.add.reduceat(values, self.starts) / self.counts

    def within(self, low: float, high: float, name: str, unit: str = "row") -> "Draws":
        """Check the declared range. Only rounding is forgiven: clipping more would void a bound."""
        size = high - low if math.isfinite(high - low) else min(abs(low), abs(high)) + 1
        slack, values = _ROUNDING * size, self.values
        outside = ~((values >= low - slack) & (values <= high + slack) & np.isfinite(values))
        if outside.any():
            index = int(outside.argmax())
            draw = int(self.starts.searchsorted(index, "right")) - 1
            raise OutOfRange(draw, f"{name} {self.values[index]}", (low, high), f"{unit} {draw}")
        return Draws(np.clip(self.values, low, high), self.counts)


def _check_for_a_counter(table: Floats) -> None:
    """Rows of (episode, return) have the shape of two episodes a task."""
    rising = np.flatnonzero((np.diff(table[:_SURELY_A_COUNTER], axis=0) == 1).all(axis=0))
    if 0 < len(rising) < table.shape[1]:
        raise ValueError(
            f"column {rising[0]} counts the rows, so it is no episode of a task: leave it out"
        )


def _check_frame(rows: Any) -> None:
    """pandas' labels can show that a table or a column is not values[task, episode]."""
    marks = getattr(rows, "attrs", {})  # as SafetyAccounting left them
    if marks.get("unfair") or marks.get("dependent_rows") == len(rows) or _uneven_copies(rows):
        raise ValueError(
            "these values come from accounts whose episodes share draws or seeds, or were cut "
            "short, so they are no fair sample: give certify_returns the whole episodes() table"
        )
    columns = getattr(rows, "columns", ())
    names = [str(name[-1] if isinstance(name, tuple) else name) for name in columns]
    axis = str(getattr(columns, "names", [None])[-1])
    episodes = axis == "None" or _EPISODE.fullmatch(f"{axis}0")
    if len(names) > 1 and not (episodes and all(map(_EPISODE.fullmatch, names))):
        raise ValueError(
            f"the columns {', '.join(names):.60} do not look like episodes of a task: name the "
            "column of returns 'return', or pass frame.to_numpy() if each column is an episode"
        )
    if len({dtype.kind for dtype in rows.dtypes} if names else ()) > 1 and names[0] == "0":
        raise ValueError(
            "the columns differ in type, so they may be different quantities: name the column of "
            "returns 'return', or pass frame.to_numpy() if each column is an episode"
        )
    by_task = not names and getattr(getattr(rows, "index", None), "name", None) == "task_id"
    if by_task and len({np.size(row) for row in rows}) > 1:
        raise ValueError(f"the rows are grouped by task_id, and {MERGED_TASKS}: group by draw")


def _uneven_copies(rows: Any) -> bool:
    """Whether a column, grouped by our envs' draws, shows that some copies played more."""
    index = getattr(rows, "index", None)
    if index is None or index.name != "draw" or index.dtype.kind != "i" or not index.max() > 10**10:
        return False
    episodes = np.bincount(chains(index.to_numpy(np.int64)), [np.size(x) for x in rows.to_numpy()])
    return bool(episodes.min() != episodes.max())


def chains(draws: Ints) -> Ints:
    """Tell apart the copies or seeds behind `draw` labels: each counts from its own origin."""
    labels, which = np.unique(draws, return_inverse=True)
    return np.cumsum(np.diff(labels, prepend=labels[0]) > 1).astype(np.int64)[which]


class OutOfRange(ValueError):
    """A value is NaN or outside its declared range. `draw` says where."""

    def __init__(self, draw: int, what: str, bounds: tuple[float, float], where: str) -> None:
        super().__init__(draw, what, bounds, where)
        self.draw = draw

    def at(self, where: str) -> "OutOfRange":
        draw, what, bounds, _ = self.args
        return OutOfRange(draw, what, bounds, where)

    def __str__(self) -> str:
        _, what, (low, high), where = self.args
        if what.endswith(" nan"):
            return f"{where} has {what}, as a missing value or None would give: it must be a number"
        return (
            f"{where} has {what}, which is not in the declared range [{low:g}, {high:g}]: declare "
            "a range that every episode obeys; dropping or clipping values would void the bound"
        )
