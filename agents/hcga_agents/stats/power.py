"""Predicting a test's outcome. Nothing here bears on whether a certificate is true."""

import bisect
import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from hcga_agents.stats.mean_bounds import expected_mean_bound
from hcga_envs.core.arrays import Floats

MAX_TASKS = 10**9
_LEVELS = (np.arange(40) + 0.5) / 40


@dataclass(frozen=True, eq=False)
class PowerAnalysis:
    """One number a draw, in [low, high]. The test passes if its mean's bound reaches `target`."""

    values: Floats
    low: float
    high: float
    target: float
    delta: float
    method: str
    failure_rate: float = 0.0  # of further draws at `low`, too rare to be among the values

    def margin(self, n: float, *, known: bool = False) -> float:
        """By how many standard deviations a test on `n` new draws is expected to pass.

        Unless the values are the `known` distribution, their own sampling error counts too.
        """
        if self.target <= self.low:
            return math.inf
        variance = float(self.values.var()) * (1 / n + (0 if known else 1 / len(self.values)))
        if not known:  # failures too rare to have been seen yet
            variance += (float(self.values.mean() - self.low) / len(self.values) / 4) ** 2
        bound = expected_mean_bound(self.values, n, self.delta, self.low, self.high, self.method)
        return (bound - self.target) / max(math.sqrt(variance), 1e-12)

    def tasks_needed(self, chance: float = 0.8) -> int | None:
        """The fewest draws like these that pass with the given chance; None if none do."""
        if self.target <= self.low:
            return 1
        top = float(self.values.max())
        worst = self.values == self.low
        if self.method == "gaffke" and top > self.low and (worst | (self.values == top)).all():
            rate = self.failure_rate + (1 - self.failure_rate) * float(worst.mean())
            return binomial_size(rate, (top - self.target) / (top - self.low), self.delta, chance)
        sizes = range(1, MAX_TASKS)
        index = bisect.bisect_left(sizes, True, key=lambda n: self._chance(n) >= chance)
        return sizes[index] if index < len(sizes) else None

    def _chance(self, n: int) -> float:
        """Of passing on `n` draws. A few rare failures are far from normal, so they are counted."""
        if not self.failure_rate:
            return float(special.ndtr(self.margin(n, known=True)))
        from scipy import stats

        counts, times = np.unique(
            stats.binom.ppf(_LEVELS, n, self.failure_rate), return_counts=True
        )
        spread = max(float(self.values.std()) / math.sqrt(n), 1e-12)
        test = self.values, n, self.delta, self.low, self.high, self.method
        bounds = np.array([expected_mean_bound(*test, failures=count / n) for count in counts])
        return float(np.average(special.ndtr((bounds - self.target) / spread), weights=times))


def binomial_size(rate: float, limit: float, delta: float, chance: float) -> int | None:
    """The fewest trials with which a failure `rate` is shown, that often, to be within `limit`.

    Power falls between the sizes at which one more failure is allowed, so only those are tried.

    >>> binomial_size(0, 0.05, 0.05, 0.8), binomial_size(1e-5, 1e-6, 0.05, 0.8)
    (59, None)
    """
    if rate >= limit:
        return None
    sizes = range(MAX_TASKS)

    def size(allowed: int) -> int:
        return bisect.bisect_left(
            sizes, True, allowed + 1, key=lambda n: _at_most(allowed, n, limit) <= delta
        )

    def enough(allowed: int) -> bool:
        return size(allowed) >= MAX_TASKS or _at_most(allowed, size(allowed), rate) >= chance

    beyond = next(2**power for power in itertools.count() if enough(2**power))
    needed = size(bisect.bisect_left(range(beyond), True, key=enough))
    return needed if needed < MAX_TASKS else None


def _at_most(failures: int, n: int, rate: float) -> float:
    return float(special.betaincc(failures + 1, n - failures, rate))
