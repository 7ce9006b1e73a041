"""A bound on a real mean that borrows strength from a simulator, however wrong that is.

With Y a real value and f the simulator's on the same task, E Y = E(Y − w·f) + w·E f for any fixed
w. This is prediction-powered inference. docs/real-system.md proves the bound.
"""

import numpy as np

from hcga_agents.stats.mean_bounds import mean_bound
from hcga_envs.core.arrays import Floats

# Each weight w, and its share of δ. Most goes to ignoring the simulator, in case it is useless.
WEIGHTS = {0.0: 0.6, 0.9: 0.4}
_POOL_SHARE = 0.05  # of a weight's δ: the pool is large, so its bound is tight anyway


def powered_bound(
    real: Floats,
    simulated: Floats,
    pool: Floats,
    delta: float,
    ends: tuple[float, float],
    method: str,
) -> tuple[float, float]:
    """Return the best of the weights' lower bounds, and its weight.

    Real values are at least `ends[0]`. The simulator's are clipped to `ends`, which are finite.
    """
    low, top = ends
    simulated, pool = simulated.clip(low, top), pool.clip(low, top)
    high, bounds = max(top, float(real.max())), []
    for weight, share in WEIGHTS.items():
        level = delta * share
        borrowed = 0.0
        if weight:
            borrowed = weight * mean_bound(pool, level * _POOL_SHARE, low, top, method)
            level *= 1 - _POOL_SHARE
        errors = real - weight * simulated, level, low - weight * top, high - weight * low
        bounds.append((max(mean_bound(*errors, method) + borrowed, low), weight))
    return max(bounds, key=lambda each: each[0])


def correlation(first: Floats, second: Floats) -> float | None:
    return float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else None
