"""A constraint with every choice made that must not depend on the safety data."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from hcga_agents.certification.constraints import Constraint
from hcga_agents.stats import tail_bounds
from hcga_agents.stats.draws import Draws
from hcga_agents.stats.mean_bounds import MEAN_BOUNDS, MeanBound, check_one_end_suffices, mean_bound
from hcga_agents.stats.measures import Bounder
from hcga_agents.stats.power import PowerAnalysis
from hcga_agents.stats.ranges import end_needed
from hcga_envs.core.arrays import Floats
from hcga_wrappers.core.risk import conditional_value_at_risk, value_at_risk

TASK_LEVEL = 0.1  # η: how often one task's own lower bound may be wrong
_TIE = 1e-6  # a relative difference that single precision alone could make
_GRID_SHARE = 1 / 16  # a typical pivot's share of δ, for forecasts
_SHIFTS = {
    "likelihood_ratio": [float(f"{ratio:.3g}") for ratio in np.geomspace(1.02, 1000, 70)],
    "total_variation": [float(f"{eps:.2g}") for eps in np.geomspace(0.001, 0.9, 70)],
}


@dataclass(frozen=True)
class Criterion:
    """How one constraint is tested.

    Attributes:
        value_range: what the signal is declared to lie in, before any clipping.
        by_model: each draw's one value is its task's true expectation, not an episode.
        sequential: the number of draws depends on their values.
        pivot: for CVaR, t in the signal's own units.
    """

    constraint: Constraint
    value_range: tuple[float, float]
    by_model: bool = False
    sequential: bool = False
    pivot: float | None = None
    task_level: float = TASK_LEVEL

    def __post_init__(self) -> None:
        constraint, (low, high) = self.constraint, self.tested_range
        if not low <= constraint.threshold <= high:
            raise ValueError(
                f"the threshold {constraint.threshold:g} lies outside the range of the "
                f"{constraint.signal}, [{low:g}, {high:g}]: choose one inside it"
            )
        if self.by_model and not constraint.follows_from_expectations:
            needy = "clipping" if constraint.clip else constraint.measure
            raise ValueError(f"{needy} needs episodes; exact values cannot give it")
        if self.bounder.low == -math.inf and (constraint.kind != "var" or self.bounds_each_task):
            raise end_needed(constraint.signal, constraint.sign, constraint.paired)
        if self.bounder.high == math.inf and self.bounder.kind == "mean":
            check_one_end_suffices(self.bounder.inner)
        if self.sequential and not self.mean_bound.valid_at_any_stopping_time:
            raise ValueError(
                f"method {constraint.method!r} is not valid under optional stopping: "
                "sequential certification uses 'betting'"
            )

    @property
    def tested_range(self) -> tuple[float, float]:
        return self.constraint.range_tested(self.value_range)

    @property
    def working_range(self) -> tuple[float, float]:
        """A finite range, with higher better, for choices that no guarantee rests on."""
        (low, high), threshold = self._signed_range, self._threshold
        low = low if math.isfinite(low) else threshold - max(abs(threshold), 1)
        return low, high if math.isfinite(high) else threshold + 3 * ((threshold - low) or 1)

    @property
    def bounds_each_task(self) -> bool:
        """Noisy means would flatter task VaR, so each task gets a lower bound of its own."""
        return self.constraint.measure == "task_var" and not self.by_model

    @property
    def wants_pivot(self) -> bool:
        return self.bounder.kind == "cvar" and self.constraint.method not in ("grid", "thomas")

    @property
    def mean_bound(self) -> MeanBound:
        return MEAN_BOUNDS[self.bounder.inner]

    @functools.cached_property
    def bounder(self) -> Bounder:
        constraint, (low, high) = self.constraint, self._signed_range
        if constraint.bounded_kind == "cvar":  # which caps values, so any grid of pivots is valid
            high = self.working_range[1]
        alpha = constraint.bounded_alpha * (1 - self.task_level if self.bounds_each_task else 1)
        method = constraint.method or ("betting" if self.sequential else None)
        pivot = None if self.pivot is None else constraint.sign * self.pivot
        return Bounder(constraint.bounded_kind, low, high, alpha, method, pivot)

    def episodes_needed(self) -> int:
        """A default number of episodes on each task, from the constraint alone."""
        if self.by_model or not self.constraint.per_task or self.bounder.kind == "mean":
            return 1
        if not self.bounds_each_task:
            return 32
        # Enough to recognise, 99 times in 100, a pass-or-fail task halfway from threshold to top.
        low, high = self.working_range
        level = min((self._threshold - low) / (high - low), 0.999)
        good = (1 + level) / 2
        noise = -special.ndtri([self.task_level, 0.01]) @ np.sqrt(
            [p * (1 - p) for p in (level, good)]
        )
        return int(np.clip(math.ceil((noise / (good - level)) ** 2), 8, 1000))

    def checked(self, draws: Draws, baseline: Draws | None = None) -> Draws:
        """Hold measurements to the declared range. Then subtract and clip, if the claim does."""
        constraint = self.constraint
        values = draws.within(*self.value_range, f"the {constraint.signal}").values
        if baseline is not None:
            theirs = baseline.within(
                *self.value_range, f"the baseline's {constraint.signal}"
            ).values
            if constraint.measure == "win_rate":
                gains = constraint.signal_sign * (values - theirs)
                values = np.where(np.isclose(values, theirs, _TIE, 0), 0.5, gains > 0)
            else:
                values = values - theirs
        return Draws(values.clip(*constraint.clip) if constraint.clip else values, draws.counts)

    def samples(self, draws: Draws) -> Draws:
        """Turn `checked` measurements into what is bounded, with higher better."""
        values = Draws(self.constraint.sign * draws.values, draws.counts)
        if self.bounds_each_task:
            ends = self.bounder.low, self.bounder.high
            rows = (np.sort(row).tobytes() for row in values.rows())
            return Draws.of([_task_bound(row, self.task_level, *ends) for row in rows])
        return Draws.of(values.means()) if self.constraint.per_task else values

    def bound(self, samples: Draws, delta: float) -> float:
        """The confidence bound, in the signal's own units."""
        return self._report(self.bounder(samples, delta))

    def passes(self, bound: float) -> bool:
        return self.constraint.sign * bound >= self._threshold

    def estimate(self, draws: Draws, weights: Floats | None = None) -> float:
        """The measure's value on the sample itself. It promises nothing."""
        constraint, alpha = self.constraint, self.constraint.bounded_alpha
        values = constraint.sign * (draws.means() if constraint.per_task else draws.values)
        measure = value_at_risk if constraint.kind == "var" else conditional_value_at_risk
        return self._report(measure(values, alpha, weights) if alpha > 0 else self.bounder.low)

    def tuned(self, pilot: Draws, n: float, delta: float) -> "Criterion":
        """Choose the pivot from the `samples` of other draws, for a test on `n` new ones."""
        if not self.wants_pivot or self.bounder.alpha <= 0:
            return self
        return dataclasses.replace(self, pivot=self.constraint.sign * self._pivot(pilot, n, delta))

    def statistic(
        self, samples: Draws, n: float, delta: float, pilot: bool = True, failure_rate: float = 0.0
    ) -> PowerAnalysis:
        """The mean test that this criterion comes to on `n` draws, with or without a pilot."""
        bounder, target = self.bounder, self._threshold
        low, alpha = bounder.low, bounder.alpha
        test = functools.partial(
            PowerAnalysis, delta=delta, method=bounder.inner, failure_rate=failure_rate
        )
        if bounder.kind == "mean":
            return test(samples.means(), low, bounder.high, target)
        if bounder.kind == "var" or alpha <= 0:
            return test(samples.means(samples.values >= target), 0, 1, 1 - alpha)
        if bounder.method != "thomas" and not (pilot and self.wants_pivot):
            test = functools.partial(test, delta=delta * _GRID_SHARE)
        failures = np.full(
            min(round(len(samples) * failure_rate / (1.001 - failure_rate)), 10**5), low
        )
        pivot = self._pivot(samples + Draws.of(failures) if len(failures) else samples, n, delta)
        cvar = low + (target - low) / self._kept
        capped: Floats = samples.means(np.minimum(samples.values, pivot))
        return test(capped, low, pivot, pivot - alpha * (pivot - cvar))

    def largest_shifts(self, samples: Draws, delta: float) -> dict[str, float]:
        """Scan each kind of shift upward and stop at the first failure, which needs no more δ."""
        plain = self.constraint.replace(likelihood_ratio=1, total_variation=0)

        def withstood(name: str) -> Iterator[float]:
            for size in _SHIFTS[name]:
                shifted = dataclasses.replace(
                    self, constraint=plain.replace(**{name: size}), pivot=None
                )
                if not shifted.passes(shifted.bound(samples, delta)):
                    return
                yield size

        return {name: max(withstood(name), default=getattr(plain, name)) for name in _SHIFTS}

    @property
    def _signed_range(self) -> tuple[float, float]:
        low, high = sorted(self.constraint.sign * end for end in self.tested_range)
        return low, high

    @property
    def _threshold(self) -> float:
        return self.constraint.sign * self.constraint.threshold

    @property
    def _kept(self) -> float:
        """The part of a mean or CVaR that a total-variation shift cannot send to the bottom."""
        if self.constraint.kind == "var":
            return 1.0
        return max(1 - self.constraint.total_variation / (self.constraint.alpha or 1.0), 0.0)

    def _pivot(self, samples: Draws, n: float, delta: float) -> float:
        bounder = self.bounder
        pivot = tail_bounds.choose_pivot(
            samples, n, delta, bounder.low, bounder.alpha, bounder.inner
        )
        return max(pivot, self._threshold)  # a bound never passes its pivot

    def _report(self, value: float) -> float:
        if self._kept < 1:
            value = self.bounder.low + self._kept * (value - self.bounder.low)
        return self.constraint.sign * value + 0.0


@functools.lru_cache(4096)
def _task_bound(episodes: bytes, level: float, low: float, high: float) -> float:
    """Many tasks share their outcomes, and a sequential test looks at each task again."""
    return mean_bound(np.frombuffer(episodes), level, low, high, "gaffke")
