"""μ as an independent law for each of a task's parameters, where it is that simple."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hcga_envs import Family
from hcga_envs.core import distributions as kinds
from hcga_envs.core.arrays import Array, Floats
from hcga_envs.core.regions import Region, as_column, meets, task_columns


@dataclass(frozen=True)
class Listed:
    values: Array
    weights: Floats

    @property
    def varies(self) -> bool:
        return bool(np.count_nonzero(self.weights) > 1)

    @property
    def mass(self) -> float:
        return float(self.weights.sum())

    def quantiles(self, levels: Floats) -> Array:
        possible = np.flatnonzero(self.weights)
        sums = self.weights[possible].cumsum()
        return np.asarray(self.values[possible[sums[:-1].searchsorted(levels * sums[-1], "right")]])

    def where(self, name: str, condition: Any) -> "Listed":
        return Listed(self.values, self.weights * meets(name, self.values, condition))


@dataclass(frozen=True)
class Ranged:
    """The part of a SciPy distribution between two levels of its distribution function."""

    law: Any
    whole: bool
    first: float = 0.0
    last: float = 1.0
    varies = True

    @property
    def mass(self) -> float:
        return self.last - self.first

    def quantiles(self, levels: Floats) -> Array:
        inside = self.first + self.mass * levels.clip(1e-9, 1 - 1e-9)
        return np.asarray(
            self.law.ppf(inside).clip(*self.law.support()), int if self.whole else float
        )

    def where(self, name: str, condition: Any) -> "Ranged":
        if type(condition) is list:
            raise ValueError(f"{name} is a number, so give it as (low, high)")
        low, high = condition
        return Ranged(
            self.law, self.whole, *self.law.cdf([np.ceil(low) - 1 if self.whole else low, high])
        )


Laws = dict[str, Listed | Ranged]


def laws_of(family: Family) -> Laws | None:
    """None if tasks are listed, partitioned or generated, or have parameters that are arrays."""
    simple = family.draws_parameters_directly
    if not simple or task_columns(family.sample(1, 0)).keys() != family.distributions.keys():
        return None
    return {name: _law(distribution) for name, distribution in family.distributions.items()}


def within(laws: Laws, region: Region) -> Laws:
    return laws | {name: laws[name].where(name, own) for name, own in region.conditions.items()}


def _law(distribution: kinds.Distribution) -> Listed | Ranged:
    from scipy import stats

    ends = distribution.extremes
    if not isinstance(distribution, kinds.Range) or ends[0] == ends[1]:
        values = as_column(list(ends[:1] if isinstance(distribution, kinds.Range) else ends))
        weights = kinds.probabilities(getattr(distribution, "weights", None), len(values))
        order = np.arange(len(values)) if values.dtype == object else values.argsort()
        return Listed(values[order], weights[order])
    low, high = ends
    if isinstance(distribution, kinds.TruncatedNormal):
        mean, std = distribution.mean, distribution.std
        return Ranged(stats.truncnorm((low - mean) / std, (high - mean) / std, mean, std), False)
    if isinstance(distribution, kinds.Integers):
        return Ranged(stats.randint(low, high + 1), True)
    logarithmic = isinstance(distribution, kinds.LogUniform)
    return Ranged(
        stats.loguniform(low, high) if logarithmic else stats.uniform(low, high - low), False
    )
