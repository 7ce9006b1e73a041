"""Judging real trials with a simulator's help."""

import bisect
import math

from hcga_agents.certification.certificates import Bound, SimulatorsPart
from hcga_agents.certification.criteria import Criterion
from hcga_agents.stats.draws import Draws
from hcga_agents.stats.mean_bounds import check_one_end_suffices, expected_mean_bound
from hcga_agents.stats.prediction_powered import correlation, powered_bound
from hcga_envs.core.arrays import Floats

_MOST_SAVED = 10**7


def with_simulator(
    alone: Bound, criterion: Criterion, real: Draws, simulated: Draws, pool: Draws, delta: float
) -> Bound:
    """Redo the bound on `real` draws `alone`, with a simulator's values on them and on a pool."""
    constraint, method = criterion.constraint, criterion.bounder.inner
    if constraint.measure not in ("mean", "episode_var") or constraint.shifted:
        raise ValueError(
            "a simulator helps with a mean or an episode_var, under μ itself: test "
            f"'{constraint}' on the real trials alone"
        )
    is_rate, threshold = constraint.kind == "var", constraint.sign * constraint.threshold
    if not is_rate and math.isinf(criterion.bounder.high):
        check_one_end_suffices(method)

    def by_draw(draws: Draws) -> Floats:
        values = constraint.sign * (
            draws.values.clip(*constraint.clip) if constraint.clip else draws.values
        )
        return draws.means(values >= threshold if is_rate else values)

    ends = (0.0, 1.0) if is_rate else criterion.working_range
    truth, scores = by_draw(real), by_draw(simulated)
    others = by_draw(pool)
    lower, weight = powered_bound(truth, scores, others, delta, ends, method)
    estimate = truth.mean() + weight * (others.clip(*ends).mean() - scores.clip(*ends).mean())
    passed = lower >= (1 - (constraint.alpha or 0) if is_rate else threshold)
    value, rate = constraint.sign * lower + 0.0, alone.rate
    if is_rate:  # only the threshold itself was tested
        value = constraint.threshold if passed else criterion.tested_range[constraint.sign < 0]
    if rate:
        side = "at_most" if rate.at_most is not None else "at_least"
        rate = rate.model_copy(update={side: 1 - lower if is_rate else value})
    part = SimulatorsPart(
        correlation=correlation(truth, scores),
        weight=weight,
        n_pool=len(pool),
        trials_saved=_trials_alone(truth, estimate - lower, delta, ends, method) - len(truth),
    )
    changes = {
        "value": value,
        "passed": passed,
        "estimate": alone.estimate if is_rate else constraint.sign * float(estimate),
        "rate": rate,
        "simulator": part,
        "range_share": None,
    }
    needed = None if passed else alone.tasks_needed or (len(truth) + 1 if alone.passed else None)
    return alone.model_copy(
        update=changes | {"method": f"prediction-powered {method}", "tasks_needed": needed}
    )


def _trials_alone(
    real: Floats, gap: float, delta: float, ends: tuple[float, float], method: str
) -> int:
    """About how many real trials like these would leave as small a gap beneath their estimate.

    To compare the bounds themselves would count this sample's luck as the simulator's merit.
    """

    def enough(n: int) -> bool:
        return bool(real.mean() - expected_mean_bound(real, n, delta, *ends, method) <= gap)

    return 1 + bisect.bisect_left(range(1, _MOST_SAVED), True, key=enough)
