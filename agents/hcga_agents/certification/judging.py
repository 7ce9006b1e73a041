"""From a criterion and safety data to the record of a bound."""

import math
from collections.abc import Callable

import numpy as np

from hcga_agents.certification.certificates import Bound, Count, WorstTask
from hcga_agents.certification.criteria import Criterion
from hcga_agents.stats.draws import Draws
from hcga_agents.stats.mean_bounds import expected_mean_bound, mean_bound
from hcga_envs.core.arrays import Ints

_WORST, _BINS = 5, 40


def judge(
    criterion: Criterion,
    draws: Draws,
    delta: float,
    describe: Callable[[Ints, list[float]], list[WorstTask]],
    largest_shift: bool = False,
) -> Bound:
    """Test one constraint. `describe(indices, values)` names the worst draws."""
    constraint, samples = criterion.constraint, criterion.samples(draws)
    value = criterion.bound(samples, delta)
    passed, means = criterion.passes(value), draws.means()
    worst = np.argsort(constraint.sign * means, kind="stable")[:_WORST]
    tested = means if constraint.per_task else draws.values
    marks = [
        x for x in (tested.min(), tested.max(), value, constraint.threshold) if math.isfinite(x)
    ]
    if max(marks) - min(marks) <= 1e-6:
        marks = [constraint.sign * end for end in criterion.working_range]
    counts, edges = np.histogram(tested, _BINS, (min(marks), max(marks)))
    return Bound(
        constraint=constraint,
        value=value,
        passed=passed,
        estimate=criterion.estimate(draws),
        value_range=criterion.value_range,
        method=criterion.bounder.name(samples.single),
        exact=criterion.mean_bound.valid_at_every_n,
        evaluation="model" if criterion.by_model else "episodes",
        pivot=criterion.pivot,
        task_level=criterion.task_level if criterion.bounds_each_task else None,
        tasks_needed=None if passed else _more_tasks(criterion, samples, delta),
        rate=_rate(criterion, draws, samples, value, delta),
        range_share=_range_share(criterion, samples, delta, passed),
        withstands=criterion.largest_shifts(samples, delta) if largest_shift and passed else None,
        worst_tasks=describe(worst, means[worst].tolist()),
        histogram=counts.tolist(),
        histogram_range=(edges[0], edges[-1]),
    )


def tasks_needed(
    criterion: Criterion, samples: Draws, delta: float, pilot: bool, failure_rate: float = 0.0
) -> int | None:
    """About how many draws pass 4 times in 5. The best pivot depends on the answer.

    They are like `samples`, but that a share `failure_rate` are as bad as can be.
    """
    needed: int | None = 10**6
    for _ in range(2 if criterion.bounder.kind == "cvar" else 1):
        if needed is not None:
            test = criterion.statistic(samples, needed, delta, pilot, failure_rate)
            needed = test.tasks_needed()
    return needed


def _more_tasks(criterion: Criterion, samples: Draws, delta: float) -> int | None:
    needed = tasks_needed(criterion, samples, delta, pilot=criterion.pivot is not None)
    return needed and max(needed, len(samples) + 1)


def _rate(
    criterion: Criterion, draws: Draws, samples: Draws, bound: float, delta: float
) -> Count | None:
    """A VaR is a claim about a rate, and so is a mean of 0s and 1s."""
    constraint, n = criterion.constraint, len(samples.values)
    if constraint.kind == "var":
        right = samples.values >= constraint.sign * constraint.threshold
        wrong = 1 - mean_bound(samples.means(right), delta, 0, 1, criterion.bounder.inner)
        what = f"episodes with {constraint.violation}"
        if constraint.per_task:
            what = f"tasks with {constraint.violation} on average"
        if criterion.bounds_each_task:
            what, wrong = f"{what}, for all that is shown", wrong / (1 - criterion.task_level)
        return Count(count=n - int(right.sum()), out_of=n, what=what, at_most=min(wrong, 1))
    plain = constraint.measure == "mean" and not (
        constraint.shifted or constraint.paired or criterion.by_model
    )
    if not (plain and criterion.tested_range == (0, 1) and not (draws.values % 1).any()):
        return None
    side = {"at_least" if constraint.sign > 0 else "at_most": bound}
    what = f"episodes with a {constraint.signal.replace('_', ' ')} of 1"
    return Count(count=int(draws.values.sum()), out_of=len(draws.values), what=what, **side)


def _range_share(criterion: Criterion, samples: Draws, delta: float, passed: bool) -> float | None:
    """How much of the bound's distance from the estimate is due to values below all those seen.

    That is worth saying only if it is most of it, and it lost the test or the range looks loose.
    """
    bounder, worst = criterion.bounder, float(samples.values.min())
    loose = worst - bounder.low > max(float(abs(samples.values).max()), 1)
    if bounder.kind == "var" or bounder.alpha <= 0 or (passed and not loose):
        return None
    test = criterion.statistic(samples, len(samples), delta, pilot=criterion.pivot is not None)
    mean = float(test.values.mean())
    declared, seen = (
        mean
        - expected_mean_bound(test.values, len(samples), test.delta, low, test.high, test.method)
        for low in (test.low, worst)
    )
    matters = mean > test.target and declared > 2 * seen
    return min(round(1 - max(seen, 0) / declared, 2), 0.99) if matters and declared > 0 else None
