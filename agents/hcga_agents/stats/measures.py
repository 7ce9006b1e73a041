"""One entry to every bound: a measure, a method and some draws."""

import math
import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from hcga_agents.stats import tail_bounds
from hcga_agents.stats.draws import Draws
from hcga_agents.stats.mean_bounds import MEAN_BOUNDS, MeanBound, mean_bound
from hcga_envs.checks import fraction, interval, unknown

Kind = Literal["mean", "var", "cvar"]

# Each measure also takes the name of any mean bound.
_OWN_METHODS: dict[str, tuple[str, ...]] = {
    "mean": (),
    "var": ("order_statistic",),
    "cvar": ("pivot", "grid", "thomas"),
}


def register_bound(name: str, bound: MeanBound) -> None:
    """Add a mean bound, for use as `method=name` with the mean, VaR and CVaR.

    It lasts for this process. A certificate records only the name, so register the bound again
    before loading or replaying one, and in each worker of a study.

    Args:
        name: lower-case letters, digits and underscores, starting with a letter.
        bound: the function, and when it is valid.

    Raises:
        TypeError: if `bound` is not a `MeanBound`.
        ValueError: if the name is malformed or taken. No method can be replaced.

    Examples:
        >>> bound = MeanBound(
        ...     function=lambda samples, delta: samples.min() * delta ** (1 / len(samples)),
        ...     valid_at_every_n=True,
        ...     valid_at_any_stopping_time=False,
        ... )
        >>> register_bound("from_minimum", bound)
        >>> round(lower_bound([0.9] * 100, method="from_minimum"), 4)
        0.8734
    """
    if not isinstance(bound, MeanBound):
        raise TypeError(f"bound must be a MeanBound(function=…, …), got {bound!r:.60}")
    if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise ValueError(f"name a bound with lower-case letters, digits and _, got {name!r}")
    if name in MEAN_BOUNDS or any(name in own for own in _OWN_METHODS.values()):
        raise ValueError(f"the method {name!r} exists and cannot be replaced: choose another name")
    MEAN_BOUNDS[name] = bound


@dataclass(frozen=True)
class Bounder:
    """A way to bound one measure of values in [low, high].

    For VaR and CVaR, the name of a mean bound selects the one used inside. CVaR uses `pivot` if
    there is one, and otherwise the grid.
    """

    kind: Kind
    low: float
    high: float
    alpha: float = 1.0
    method: str | None = None
    pivot: float | None = None

    @property
    def inner(self) -> str:
        """The mean bound at the heart of the method."""
        if self.method == "thomas":
            return "hoeffding"
        if not any(self.method in own for own in _OWN_METHODS.values()):
            check_method(self.kind, self.method)  # a worker may lack a registered bound
        return self.method if self.method in MEAN_BOUNDS else "gaffke"

    def name(self, single: bool) -> str:
        """Name the method in full, for draws with a `single` value each or more."""
        if self.kind == "var" and single and self.inner == "gaffke":
            return "order_statistic"
        if self.kind != "cvar" or self.method == "thomas":
            return self.method or self.inner
        outer = "grid" if self.pivot is None else "pivot"
        return outer if self.inner == "gaffke" else f"{outer}, {self.inner}"

    def __call__(self, draws: Draws, delta: float) -> float:
        if self.method in ("thomas", "order_statistic") and not draws.single:
            raise ValueError(f"method {self.method!r} takes one episode a task: use the default")
        if self.kind == "mean":
            return mean_bound(draws.means(), delta, self.low, self.high, self.inner)
        if self.alpha <= 0:
            return self.low
        if self.kind == "var":
            return tail_bounds.var_bound(draws, delta, self.low, self.alpha, self.inner)
        if self.method == "thomas":
            return tail_bounds.thomas_bound(draws.values, delta, self.low, self.alpha)
        if self.pivot is None:
            return tail_bounds.grid_bound(draws, delta, self.low, self.high, self.alpha, self.inner)
        return tail_bounds.pivot_bound(draws, delta, self.low, self.alpha, self.inner, self.pivot)


def check_method(kind: str, method: str | None) -> None:
    methods = (*_OWN_METHODS[kind], *MEAN_BOUNDS)
    if method is not None and method not in methods:
        error = unknown(f"method for {kind}:", method, methods)
        raise ValueError(f"{error} (a bound of your own needs register_bound in this process)")


def lower_bound(
    samples: ArrayLike,
    delta: float = 0.05,
    value_range: tuple[float, float] = (0, 1),
    measure: Kind = "mean",
    alpha: float | None = None,
    method: str | None = None,
    pivot: float | None = None,
) -> float:
    """Bound a measure of independent samples from below, with probability at least 1 − δ.

    The result depends on neither the samples' order nor any seed.

    Args:
        samples: independent draws from one distribution, of shape (n,). Episodes that share a
            task are not independent: pass those to `certify_returns`.
        delta: δ, the largest chance that the bound is above the true value.
        value_range: what every possible sample is known to lie in. The high end may be
            infinite, and for "var" the low one too.
        measure: "mean", or "var" or "cvar" of the lowest `alpha` share.
        alpha: the tail's share, for "var" and "cvar" only.
        method: by default "gaffke", "order_statistic" and "grid". The published baselines are
            "hoeffding", "student_t" (approximate) and "thomas". "betting" allows optional stopping.
            `register_bound` adds more.
        pivot: for CVaR, a guess at the VaR that was made without these samples. It tightens the
            bound.

    Returns:
        The bound, in the samples' units. It is the low end of the range if they show nothing.

    Raises:
        ValueError: if a sample is NaN or outside the range, the measure or method is unknown, or
            `delta`, `alpha` or `pivot` is missing, out of range or does not suit the measure.

    Examples:
        >>> round(lower_bound([0.9] * 100), 4)
        0.8734
    """
    delta, (low, high) = (
        fraction("delta", delta),
        interval("value_range", value_range, finite=False),
    )
    if low == -math.inf and measure != "var":
        raise ValueError(f"a lower bound on the {measure} needs the low end of value_range")
    if high == math.inf and measure == "cvar" and pivot is None and method != "thomas":
        raise ValueError("the grid of pivots needs both ends of value_range: or pass pivot=")
    if measure not in _OWN_METHODS:
        raise unknown("measure", measure, _OWN_METHODS)
    check_method(measure, method)
    if (alpha is None) != (measure == "mean"):
        raise ValueError(f"var and cvar need alpha, and the mean takes none; got alpha={alpha}")
    if method == "pivot" and pivot is None:
        raise ValueError("method 'pivot' needs pivot=, chosen without these samples; or use 'grid'")
    if pivot is not None and not (measure == "cvar" and low <= pivot <= high):
        raise ValueError(f"pivot is for cvar, and lies in [{low:g}, {high:g}]; got {pivot}")
    if np.ndim(samples) != 1:
        raise ValueError(
            f"samples must be one-dimensional, got shape {np.shape(samples)}; "
            "for several episodes a task, use certify_returns"
        )
    level = 1.0 if alpha is None else fraction("alpha", alpha, one=measure == "cvar")
    draws = Draws.of(samples).within(low, high, "the value", "sample")
    return Bounder(measure, low, high, level, method, pivot)(draws, delta)
