"""Choosing how many tasks to train on, by looking at training tasks only.

The training part only ever grows, and whether it does depends only on what it already holds, so the
tasks left over are still independent draws.
"""

import math
from collections.abc import Callable
from typing import Any

from hcga_agents.certification.examinations import Examination
from hcga_agents.training.problems import Forecast, Problem, predict
from hcga_envs.checks import fraction

_FIRST_SHARE, _LARGEST_SHARE = 0.25, 0.75
_SURE = 2.5  # a margin, in standard deviations, beyond which more safety tasks are wasted

Solve = Callable[[Problem], Any]


def training_size(n: int, train_fraction: float) -> int:
    """Round a share of n tasks so that neither part is empty."""
    return min(max(round(n * fraction("train_fraction", train_fraction)), 1), n - 1)


def train_on(examination: Examination, solve: Solve, size: int) -> Forecast:
    """Train on the first `size` tasks of the open part."""
    supply = examination.supply
    problem = Problem(examination, supply.open(0, size), supply.n - size)
    return problem.forecast(solve(problem))


def train_on_enough(examination: Examination, solve: Solve) -> Forecast:
    """Start from a quarter of the tasks, and add those that the safety test can spare."""
    n = examination.supply.n
    size = training_size(n, _FIRST_SHARE)
    forecast = train_on(examination, solve, size)
    while (larger := _next_size(forecast, size, n)) > size:
        # The candidate has not seen the new tasks, so they show whether it was overfitted.
        examination = examination.suited_to(forecast.policy)
        added = examination.supply.open(size, larger)
        unseen = examination.measure(forecast.policy, added, "validation", size)
        if min(predict(examination, forecast.policy, unseen, n - larger).margins) >= _SURE:
            return predict(examination, forecast.policy, forecast.evidence + unseen, n - larger)
        size, forecast = larger, train_on(examination, solve, larger)
    return forecast


def _next_size(forecast: Forecast, size: int, n: int) -> int:
    if any(each.values.mean() <= each.target for each in forecast.statistics):
        return max(size, n // 2)  # no test would pass this candidate; only more training can help
    for larger in (2 * size, math.ceil(1.5 * size)):
        spared = larger <= _LARGEST_SHARE * n
        if spared and all(each.margin(n - larger) >= _SURE for each in forecast.statistics):
            return larger
    return size
