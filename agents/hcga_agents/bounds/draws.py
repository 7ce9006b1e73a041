"""Values grouped by the draw of a task, which is the only independent unit."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from hcga_envs.core.arrays import Floats, Ints

_ROUNDING = 1e-6  # of the range's width: enough for sums of float32 rewards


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
        if isinstance(rows, Set | str) or "return" in getattr(rows, "columns", ()):
            raise ValueError(
                f"expected values[task, episode], got a {type(rows).__name__}; from a table of "
                'episodes, take table.groupby("draw")["return"].agg(list)'
            )
        if np.ma.is_masked(rows):
            raise ValueError("some values are masked; dropping them would void the bound")
        try:
            table = np.asarray(rows, dtype=float)
        except (TypeError, ValueError):
            return cls._of_ragged(rows)
        if table.ndim not in (1, 2) or table.size == 0:
            raise ValueError(f"expected values[task] or values[task, episode], got {table.shape}")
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
        slack = _ROUNDING * (high - low)
        outside = ~((self.values >= low - slack) & (self.values <= high + slack))
        if outside.any():
            index = int(outside.argmax())
            draw = int(self.starts.searchsorted(index, "right")) - 1
            raise OutOfRange(draw, f"{name} {self.values[index]}", (low, high), f"{unit} {draw}")
        return Draws(np.clip(self.values, low, high), self.counts)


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
        return (
            f"{where} has {what}, which is not in the declared range [{low:g}, {high:g}]: declare "
            "a range that every episode obeys; dropping or clipping values would void the bound"
        )
