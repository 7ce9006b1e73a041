"""Lower bounds on the mean of independent samples in [0, 1], true with probability 1 − δ."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from hcga_agents.stats import dirichlet
from hcga_envs.core.arrays import Floats

# The shares of its wealth that each gambler stakes, and the wealth that each starts with.
_STAKES = np.array([0.999, 0.85, 0.6, 0.4, 0.25, 0.15, 0.08, 0.04, 0.02, 0.008, 0.003, 0.001])
_PURSES = np.array([8, 4, 4, 4, 3, 2, 2, 1, 1, 1, 1, 1]) / 32
_LARGEST_FORECAST = 20_000  # samples on which a registered bound is tried, to predict it


def gaffke(samples: Floats, delta: float) -> float:
    """The δ-quantile of Σ Dᵢxᵢ, with x₀ = 0 and (D₀ … Dₙ) ~ Dirichlet(1 … 1).

    Gaffke conjectured that it is valid. Vlassis and Thomas proved it, in a preprint
    (arXiv 2607.08415); the Lean formalisation of their proof is by Wang and Zhang.
    It is Clopper and Pearson's bound on 0/1 data, and x·δ^(1/n) on constant data.

    >>> round(gaffke(np.ones(59), delta=0.05), 4)
    0.9505
    """
    top = float(samples.max())
    if top == 0:
        return 0.0
    if ((samples == 0) | (samples == top)).all():
        hits = np.count_nonzero(samples)
        return top * float(special.betaincinv(hits, len(samples) - hits + 1, delta))
    return top * dirichlet.quantile(np.sort(np.append(samples / top, 0.0)), delta)


def betting(samples: Floats, delta: float) -> float:
    """The largest m for which betting against "the mean is m" multiplies wealth by 1/δ.

    The wealth is a fixed mixture of Π(1 + f·(xᵢ/m − 1)) over stakes f, so it is a martingale
    (Waudby-Smith and Ramdas, arXiv 2010.09686) and the bound holds at any stopping time. Unlike
    a stake tuned on the way, a mixture gives the same answer in any order.
    """
    values, counts = np.unique(samples, return_counts=True)
    stakes = _STAKES.reshape(1 if len(values) < 4096 else len(_STAKES), -1)  # to stay in the cache

    def log_surplus(log_m: float) -> float:
        gains = values * math.exp(-log_m) - 1
        growth = np.concatenate([np.log1p(some[:, None] * gains) @ counts for some in stakes])
        return float(np.logaddexp.reduce(growth + np.log(_PURSES))) + math.log(delta)

    floor = -40.0
    if log_surplus(floor) <= 0:
        return 0.0
    return math.exp(optimize.brentq(log_surplus, floor, math.log(samples.mean())) - 1e-11)


def hoeffding(samples: Floats, delta: float) -> float:
    """mean − √(ln(1/δ)/2n), from Hoeffding's inequality.

    >>> round(hoeffding(np.ones(200), delta=0.05), 3)
    0.913
    """
    return float(samples.mean()) - math.sqrt(-math.log(delta) / (2 * len(samples)))


def student_t(samples: Floats, delta: float) -> float:
    """mean − t₁₋δ,ₙ₋₁·s/√n. **Approximate**: on skewed data it misses far more often than δ."""
    n = len(samples)
    if n < 2:
        return 0.0
    return float(samples.mean() + special.stdtrit(n - 1, delta) * samples.std(ddof=1) / n**0.5)


@dataclass(frozen=True, kw_only=True)
class MeanBound:
    """A lower confidence bound on a mean, and when it can be relied on.

    Give it to `register_bound`. The flags are your word: nothing checks that they are true.

    Args:
        function: `function(samples, delta)` returns a number that is above the true mean with
            probability at most δ. The samples are independent, lie in [0, 1] and come sorted.
        valid_at_every_n: that is proven at every fixed sample size. If not, certificates are
            marked approximate.
        valid_at_any_stopping_time: it also holds if the samples decide when to stop. If not,
            `sequential=True` refuses it.
        monotone: raising a sample never lowers the bound. VaR is then found by bisection, which
            is faster than trying each value in turn.

    Raises:
        TypeError: if `function` is not callable, or a flag is not a bool.
        ValueError: if it is said to be valid at any stopping time but not at every n.

    Examples:
        >>> def from_minimum(samples, delta):
        ...     return samples.min() * delta ** (1 / len(samples))
        >>> bound = MeanBound(
        ...     function=from_minimum, valid_at_every_n=True, valid_at_any_stopping_time=False
        ... )
        >>> print(round(bound.function(np.ones(59), 0.05), 4))
        0.9505
    """

    function: Callable[[Floats, float], float]
    valid_at_every_n: bool
    valid_at_any_stopping_time: bool
    monotone: bool = False

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"function must take (samples, delta), got {self.function!r}")
        for flag in ("valid_at_every_n", "valid_at_any_stopping_time", "monotone"):
            if not isinstance(getattr(self, flag), bool):
                raise TypeError(f"{flag} must be True or False, got {getattr(self, flag)!r}")
        if self.valid_at_any_stopping_time and not self.valid_at_every_n:
            raise ValueError("a bound that is valid at any stopping time is valid at every n too")


MEAN_BOUNDS = {
    "gaffke": MeanBound(
        function=gaffke, valid_at_every_n=True, valid_at_any_stopping_time=False, monotone=True
    ),
    "betting": MeanBound(
        function=betting, valid_at_every_n=True, valid_at_any_stopping_time=True, monotone=True
    ),
    "hoeffding": MeanBound(
        function=hoeffding, valid_at_every_n=True, valid_at_any_stopping_time=False, monotone=True
    ),
    "student_t": MeanBound(
        function=student_t, valid_at_every_n=False, valid_at_any_stopping_time=False
    ),
}
# Scaling the samples scales these by as much, so the high end of the range plays no part.
_SCALE_FREE = "gaffke", "betting", "student_t"


def check_one_end_suffices(method: str) -> None:
    if method not in _SCALE_FREE:
        raise ValueError(f"method {method!r} needs both ends of the range: use the default")


def mean_bound(samples: Floats, delta: float, low: float, high: float, method: str) -> float:
    """Bound the mean of samples in [low, high]. The result is never below `low`."""
    if high == math.inf:
        check_one_end_suffices(method)
        high = float(samples.max())
    if high <= low:
        return low
    unit = np.sort(np.clip((samples - low) / (high - low), 0, 1))  # the clip is for rounding
    bound: object = MEAN_BOUNDS[method].function(unit, delta)
    if not isinstance(bound, numbers.Real) or not float(bound) < math.inf:  # NaN would pass a VaR
        raise ValueError(
            f"the bound {method!r} returned {bound!r:.60} for {len(unit)} samples: "
            "it must return a number, and 0 where it can show nothing"
        )
    return low + (high - low) * min(max(float(bound), 0.0), 1.0)


def expected_mean_bound(
    samples: Floats,
    n: float,
    delta: float,
    low: float,
    high: float,
    method: str,
    failures: float = 0.0,
) -> float:
    """Roughly what `mean_bound` would give on `n` samples like these. For planning only.

    A share `failures` of them lie at `low` instead.
    """
    mean, top = float(samples.mean()), float(samples.max())
    variance = failures * (1 - failures) * (mean - low) ** 2  # that the failures add
    mean -= failures * (mean - low)
    if method == "hoeffding":
        return mean - (high - low) * math.sqrt(-math.log(delta) / (2 * n))
    if method == "student_t":
        return mean + float(special.stdtrit(max(n - 1, 1), delta)) * math.sqrt(
            ((1 - failures) * samples.var() + variance) / n
        )
    if method not in ("gaffke", "betting"):
        # Try it on evenly spaced quantiles. Beyond that many, its width falls as 1/√n.
        size = min(max(round(n), 1), _LARGEST_FORECAST)
        typical = np.sort(samples)[((np.arange(size) + 0.5) * len(samples) / size).astype(int)]
        width = float(typical.mean()) - mean_bound(typical, delta, low, high, method)
        return mean - width * math.sqrt(size / max(n, 1))
    if top <= low or mean <= low:
        return low
    # The Beta distribution with the mean and variance of Gaffke's Σ Dᵢxᵢ.
    unit = (samples - low) / (top - low)
    first, second = (
        float(moment.mean()) * (1 - failures) * n / (n + 1) for moment in (unit, unit**2)
    )
    total = first * (1 - first) * (n + 2) / max(second - first**2, 1e-300) - 1
    level = delta / 6 if method == "betting" else delta
    return low + (top - low) * float(special.betaincinv(first * total, (1 - first) * total, level))
