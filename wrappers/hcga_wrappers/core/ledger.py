"""Running totals for many episodes at once, and a row for each that ends."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from hcga_envs.checks import fraction
from hcga_envs.core.arrays import Array, Flags, Floats, Ints
from hcga_envs.engine.copies import without_cached
from hcga_wrappers.core.tallies import (
    AMOUNTS,
    BASIC,
    COUNTS,
    FURTHER,
    LABELS,
    PACE,
    ROW,
    Page,
    finish_one,
    tally_all,
    tally_one,
)

UNLABELLED = -1

_PAGE = 4096


def read_labels(info: Mapping[str, Any]) -> list[int]:
    """Return an info's task id and draw, where they are whole numbers."""
    labels = (info.get(name) for name in LABELS)
    return [int(x) if isinstance(x, int | np.integer) else UNLABELLED for x in labels]


class Ledger:
    """Accounts for `n` episodes side by side. A finished one takes 40 or 80 bytes.

    With `idles_after_end`, the step that follows an episode's end is an autoreset and no step.
    """

    def __init__(
        self, n: int, gamma: float, cost_limit: float | None, idles_after_end: bool = False
    ) -> None:
        if cost_limit is not None and not np.isfinite(cost_limit):
            raise ValueError(f"cost_limit must be a finite number or None, got {cost_limit!r}")
        self.n, self.gamma, self.cost_limit = n, fraction("gamma", gamma, one=True), cost_limit
        self.names = (*AMOUNTS, *COUNTS, *LABELS, *["over_limit"] * (cost_limit is not None))
        self._idles_after_end = idles_after_end
        self._paces, self._totals = np.zeros(n, PACE), np.zeros(n, ROW)
        self._full_pages: list[tuple[Page, int]] = []
        self._room = _PAGE + 32 * n
        self._page, self._rows = self._new_page(), 0
        self.abandon()

    def __getstate__(self) -> dict[str, Any]:
        return without_cached(self)

    def __len__(self) -> int:
        """The number of finished episodes."""
        return self._rows + sum(rows for _, rows in self._full_pages)

    @property
    def idle(self) -> Flags:
        """The copies whose next step is an autoreset."""
        return self._paces["idle"]

    def abandon(self, chosen: Any = slice(None)) -> None:
        """Forget the chosen episodes in progress, as a reset does."""
        self._paces[chosen] = 1.0, 0, False, True

    def add(self, index: int, reward: float, cost: float, queried: bool) -> None:
        """Count one step of episode `index` < n. Its cost goes to whoever acted."""
        self.add_split(index, reward, 0.0 if queried else cost, cost if queried else 0.0, queried)

    @functools.cached_property
    def add_split(self) -> Callable[..., None]:
        """`add_split(index, reward, agent_cost, mentor_cost, queried)`, for when both acted."""
        fixed = self._paces, self._totals, self.gamma
        return functools.partial(tally_one.entry(*fixed, 0, 0.0, 0.0, 0.0, False), *fixed)

    def close(self, index: int, task_id: int, draw: int) -> dict[str, Any]:
        """End one episode, and return its row."""
        if self._rows == self._room:
            self._turn_page()
        self._finish(index, task_id, draw, self._page, self._rows)
        self._rows += 1
        row = dict(zip(self.names, self._totals.item(index), strict=False))
        if self.cost_limit is not None:
            row["over_limit"] = row["cost"] > self.cost_limit
        return row

    def add_all(
        self, rewards: Floats, costs: Floats, queried: Flags, ids: Ints, draws: Ints, ended: Flags
    ) -> "Report | None":
        """Count one step of every episode, and report those that ended, if any did.

        Each argument must be a contiguous vector of its type, as `vector` makes them.
        """
        if self._rows + self.n > self._room:
            self._turn_page()
        page, first = self._page, self._rows
        self._rows = self._add_all(rewards, costs, queried, ids, draws, ended, page, first)
        if self._rows == first:
            return None
        report = Report()
        report.source = self, page, first, ended.tobytes()
        return report

    def vector(self, values: Any, dtype: type) -> Array:
        array: Array = np.ascontiguousarray(values, dtype)
        if array.shape != self._paces.shape:
            raise ValueError(f"expected a value for each of {self.n} envs, got {values!r:.60}")
        return array

    def column(self, name: str, page: Page, rows: slice) -> Array:
        basic, further = page[0][rows], page[1][rows]
        if name == "over_limit":
            return np.asarray(basic["cost"] > self.cost_limit)
        if name == "agent_cost":
            return np.where(further["queries"], further[name], basic["cost"])
        if self.gamma == 1:
            name = name.removeprefix("discounted_")
        return (basic if name in (BASIC.names or ()) else further)[name].astype(ROW[name])

    def finished(self) -> dict[str, Array]:
        """The columns of all finished episodes, in the order they ended."""
        pages = [*self._full_pages, (self._page, self._rows)]
        return {
            name: np.concatenate([self.column(name, page, slice(rows)) for page, rows in pages])
            for name in self.names
        }

    def _new_page(self) -> Page:
        return np.zeros(self._room, BASIC), np.zeros(self._room, FURTHER)

    def _turn_page(self) -> None:
        self._full_pages.append((self._page, self._rows))
        self._page, self._rows = self._new_page(), 0

    @functools.cached_property
    def _finish(self) -> Callable[..., None]:
        fixed = self._paces, self._totals, self.gamma
        return functools.partial(finish_one.entry(*fixed, 0, 0, 0, self._page, 0), *fixed)

    @functools.cached_property
    def _add_all(self) -> Callable[..., int]:
        fixed = self._paces, self._totals, self.gamma, self._idles_after_end
        step = (np.zeros(self.n, kind) for kind in (float, float, bool, "i8", "i8", bool))
        return functools.partial(tally_all.entry(*fixed, *step, self._page, 0), *fixed)


class Report(Mapping[str, Array], dict[str, Array]):  # type: ignore[misc, metaclass]
    """A vector step's `info["safety"]`: a dict with an array for each total, 0 where none ended.

    An array is built when it is read. Building them all would cost more than the step itself.
    """

    __slots__ = ("source",)
    source: tuple[Ledger, Page, int, bytes]

    def __getitem__(self, name: str) -> Array:
        ledger, page, first, mask = self.source
        if name not in ledger.names:
            raise KeyError(name)
        ended = np.frombuffer(mask, bool)
        values = ledger.column(name, page, slice(first, first + np.count_nonzero(ended)))
        spread = np.zeros(ledger.n, values.dtype)
        spread[ended] = values
        return spread

    def __iter__(self) -> Iterator[str]:
        return iter(self.source[0].names)

    def __len__(self) -> int:
        return len(self.source[0].names)

    def copy(self) -> dict[str, Array]:
        return {name: self[name] for name in self}

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)

    def __repr__(self) -> str:
        return repr(self.copy())
