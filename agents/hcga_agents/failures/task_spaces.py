"""μ's support as a cube, in which a search can move. Each axis is a parameter's quantile."""

import abc
import math
from collections.abc import Sequence

import numpy as np

from hcga_agents.evaluation.laws import Laws, laws_of, within
from hcga_agents.evaluation.samples import select
from hcga_agents.stats.rates import Rate
from hcga_envs import Family, Task
from hcga_envs.core.arrays import Array, Floats
from hcga_envs.core.regions import Region, task_columns
from hcga_envs.core.streams import Reserved

_POOL, _MOST_AXES, _POOL_NUMBERS = 50_000, 64, 2**22


class TaskSpace(abc.ABC):
    axes: int

    @abc.abstractmethod
    def nearest(self, points: Floats) -> tuple[Floats, Sequence[Task]]:
        """Find tasks of μ's support at or near these points, and where they are."""

    @abc.abstractmethod
    def typical(self, n: int, rng: np.random.Generator) -> Floats:
        """The points of `n` draws from μ."""

    @abc.abstractmethod
    def fresh(
        self, region: Region, n: int, rng: np.random.Generator, delta: float
    ) -> tuple[Sequence[Task], tuple[float, float]]:
        """Draw up to `n` new tasks from μ within the region, and bound its share of μ."""


def task_space(family: Family, seed: int) -> TaskSpace:
    laws = laws_of(family)
    return _Pool(family, seed) if laws is None else _Cube(family, laws)


class _Cube(TaskSpace):
    """Every point is a task, out to the very ends of each range."""

    def __init__(self, family: Family, laws: Laws) -> None:
        self._family, self._laws = family, laws
        self._varying = [name for name, law in laws.items() if law.varies]
        self.axes = len(self._varying)

    def nearest(self, points: Floats) -> tuple[Floats, Sequence[Task]]:
        return points, self._tasks(self._laws, points)

    def typical(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.random((n, self.axes))

    def fresh(
        self, region: Region, n: int, rng: np.random.Generator, delta: float
    ) -> tuple[Sequence[Task], tuple[float, float]]:
        laws = within(self._laws, region)
        share = math.prod(law.mass for law in laws.values())
        return self._tasks(laws, self.typical(n, rng)) if share > 0 else [], (share, share)

    def _tasks(self, laws: Laws, points: Floats) -> Sequence[Task]:
        levels = dict(zip(self._varying, points.T, strict=True))
        columns = [
            law.quantiles(levels.get(k, np.zeros(len(points)))).tolist() for k, law in laws.items()
        ]
        rows = zip(*columns, strict=True) if laws else [()] * len(points)
        return self._family.tasks([dict(zip(laws, row, strict=True)) for row in rows])


class _Pool(TaskSpace):
    """For layouts, lists and seeds, only what μ has drawn is known to be in its support."""

    def __init__(self, family: Family, seed: int) -> None:
        self._family, self._seed = family, seed
        width = len(task_columns(family.sample(1, 0)))
        self._size = min(_POOL, max(_POOL_NUMBERS // max(width, 1), 1000))
        if family.partition and not family.runs_compiled:  # each draw may build an env
            self._size = 1000
        self._tasks = family.sample(self._size, seed, Reserved("search"))
        columns = {} if family.own_seeds(self._tasks[:1]) else task_columns(self._tasks)
        ranks = [_ranks(values) for values in columns.values()]
        ranks = sorted((each for each in ranks if np.ptp(each)), key=lambda x: -x.var())[
            :_MOST_AXES
        ]
        self.axes = len(ranks)
        self._points = np.array(ranks, np.float32).reshape(self.axes, self._size).T
        self._unused = 0

    def nearest(self, points: Floats) -> tuple[Floats, Sequence[Task]]:
        if not self.axes:
            rows = np.arange(self._unused, self._unused + len(points)) % self._size
            self._unused += len(points)
            return points, select(self._tasks, rows)
        lengths = np.square(self._points).sum(axis=1)
        rows = np.array([(lengths - 2 * (self._points @ x)).argmin() for x in points.astype("f4")])
        return self._points[rows].astype(float), select(self._tasks, rows)

    def typical(self, n: int, rng: np.random.Generator) -> Floats:
        return self._points[rng.integers(self._size, size=n)].astype(float)

    def fresh(
        self, region: Region, n: int, rng: np.random.Generator, delta: float
    ) -> tuple[Sequence[Task], tuple[float, float]]:
        drawn = self._family.sample(4 * self._size, self._seed, Reserved("search, region"))
        rows = np.flatnonzero(region.contains(drawn))
        share = Rate.of(len(rows), len(drawn), delta)
        return select(drawn, rows[:n]), (share.at_least, share.at_most)


def _ranks(values: Array) -> Floats:
    """Spread a parameter's distinct values evenly from 0 to 1."""
    keys = np.array([*map(repr, values)]) if values.dtype == object else values
    ranks = np.unique(keys, return_inverse=True)[1]
    return np.asarray(ranks / max(ranks.max(), 1))
