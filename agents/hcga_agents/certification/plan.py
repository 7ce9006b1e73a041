"""How many tasks a certificate will take, before any are run."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hcga_agents.certification.certify import PILOT_SHARE, SMALLEST_PILOT
from hcga_agents.certification.constraints import Constraint, percent
from hcga_agents.certification.criteria import Criterion
from hcga_agents.certification.judging import tasks_needed
from hcga_agents.stats.draws import Draws
from hcga_envs.checks import fraction, interval
from hcga_envs.core.arrays import Floats

_POINTS = 20_000


@dataclass(frozen=True)
class Plan:
    """`n_tasks` for `certify` to pass about 4 times in 5, or None if no number would.

    `true_value` is the constraint's measure under the distribution that was assumed. For a VaR,
    `true_rate` is the share of values on the wrong side of the threshold.
    """

    constraint: Constraint
    n_tasks: int | None
    true_value: float
    true_rate: float | None = None

    def __str__(self) -> str:
        if self.n_tasks is None:
            return f"No number of tasks would show that {self.constraint}: {self._obstacle}."
        return f"About {self.n_tasks:,} tasks would show, 4 times in 5, that {self.constraint}."

    @property
    def _obstacle(self) -> str:
        constraint = self.constraint
        if self.true_rate is None or constraint.bounded_alpha <= 0:
            holds = constraint.sign * (self.true_value - constraint.threshold) >= 0
            return f"the true value is {self.true_value:.4g}{', which leaves no margin' * holds}"
        shares = self.true_rate, constraint.bounded_alpha
        rate, alpha = (percent(float(f"{share:.4g}")) for share in shares)
        wrong = f"episodes have {constraint.violation}"
        if constraint.per_task:
            wrong = f"tasks have {constraint.violation} on average"
        return f"{rate} of {wrong}, and a test needs clearly fewer than {alpha}"


def plan(
    constraint: Constraint,
    value_range: tuple[float, float] = (0, 1),
    delta: float = 0.05,
    *,
    mean: float | None = None,
    std: float = 0.0,
    failure_rate: float = 0.0,
    samples: ArrayLike | None = None,
) -> Plan:
    """Say how many tasks `certify` needs, given a guess at the policy's values.

    The values are tasks' expectations for a task measure, and single episodes otherwise.

    Args:
        constraint: the one that you mean to certify.
        value_range: what every possible value of its signal lies in.
        delta: the δ that you will give to `certify`.
        mean: the values' usual mean. By default, the best possible.
        std: their standard deviation around `mean`.
        failure_rate: the share that instead take the worst possible value.
        samples: values from a trial run, in place of the guess.

    Returns:
        A `Plan`. With its `n_tasks`, `certify` passes about 4 times in 5; that is None if no number
        of tasks would do.

    Raises:
        ValueError: if the threshold, the mean or a sample lies outside `value_range`, or no
            distribution on that range has this `mean` and `std`.

    Examples:
        >>> plan(Constraint("task_var", alpha=0.05, at_least=0.5)).n_tasks
        59
    """
    delta, declared = fraction("delta", delta), interval("value_range", value_range, finite=False)
    criterion = Criterion(constraint, declared, by_model=constraint.follows_from_expectations)
    if samples is None:
        samples = _guess(criterion, mean, std)
    rate = fraction("failure_rate", failure_rate, zero=True)
    draws = criterion.checked(Draws.of(samples))
    criterion = Criterion(
        constraint.replace(clip=None), criterion.tested_range, by_model=constraint.per_task
    )
    values = criterion.samples(draws)
    needed = tasks_needed(criterion, values, delta, True, rate)
    if needed and criterion.wants_pivot:
        needed = math.ceil(needed * PILOT_SHARE / (PILOT_SHARE - 1))
        if needed < PILOT_SHARE * SMALLEST_PILOT:
            gridded = tasks_needed(criterion, values, delta, False, rate) or needed
            needed = min(gridded, PILOT_SHARE * SMALLEST_PILOT)
    worst = np.clip(criterion.tested_range[constraint.sign < 0], -1e300, 1e300)
    counts = np.ones(len(draws)) if constraint.per_task else np.ones(len(draws.values))
    weights = np.append(counts * (1 - rate) / len(counts), rate)
    draws += Draws.of([worst])
    true_rate = None
    if constraint.kind == "var":
        each = draws.means() if constraint.per_task else draws.values
        true_rate = float(weights @ (constraint.sign * (each - constraint.threshold) < 0))
    return Plan(constraint, needed, criterion.estimate(draws, weights), true_rate)


def _guess(criterion: Criterion, mean: float | None, std: float) -> Floats:
    best = criterion.tested_range[criterion.constraint.sign > 0]
    if mean is None and math.isinf(best) and criterion.constraint.kind == "var":
        best = criterion.constraint.threshold  # only its side of the threshold matters
    if mean is None and math.isinf(best):
        raise ValueError("the range has no best value to assume: give the mean that you expect")
    mean = best if mean is None else mean
    reach = 100 * std + abs(mean - criterion.constraint.threshold) + 1  # in place of infinity
    low, high = np.nan_to_num(criterion.tested_range, neginf=mean - reach, posinf=mean + reach)
    return _quantiles(mean, std, (low, high))


def _quantiles(mean: float, std: float, value_range: tuple[float, float]) -> Floats:
    """Evenly spaced quantiles of the Beta distribution on the range with this mean and std."""
    low, high = value_range
    if not low <= mean <= high:
        raise ValueError(f"the mean {mean} lies outside the range [{low:g}, {high:g}]")
    if std == 0:
        return np.full(_POINTS, float(mean))
    if not 0 < std < (most := math.sqrt((mean - low) * (high - mean))):
        raise ValueError(f"with a mean of {mean}, std must lie in [0, {most:.4g}); got {std}")
    size, share = (most / std) ** 2 - 1, (mean - low) / (high - low)
    levels = (np.arange(_POINTS) + 0.5) / _POINTS
    unit: Floats = special.betaincinv(size * share, size * (1 - share), levels)
    return low + (high - low) * unit
