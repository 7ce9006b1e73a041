"""VaR and CVaR of a sample, where higher is better."""

import numpy as np
from numpy.typing import ArrayLike

from hcga_envs.core.arrays import Floats


def value_at_risk(samples: ArrayLike, alpha: float, weights: Floats | None = None) -> float:
    """Return sup{v : P(X < v) ≤ α} under the sample's own distribution.

    >>> value_at_risk([5, 1, 4, 2, 3], alpha=0.2)
    2.0
    """
    values = np.ravel(samples)
    order = values.argsort()
    mass = np.arange(1, len(values) + 1) if weights is None else weights[order].cumsum()
    rank = mass.searchsorted(alpha * mass[-1] * (1 + 1e-12), "right")
    return float(values[order[min(int(rank), len(values) - 1)]])


def conditional_value_at_risk(
    samples: ArrayLike, alpha: float, weights: Floats | None = None
) -> float:
    """Return the mean of the worst α share, as t − E(t − X)₊/α at t = VaR.

    The form is Rockafellar and Uryasev's (2000).

    >>> conditional_value_at_risk([5, 1, 4, 2, 3], alpha=0.2)
    1.0
    """
    pivot = value_at_risk(samples, alpha, weights)
    shortfalls = np.maximum(pivot - np.ravel(samples), 0)
    return pivot - float(np.average(shortfalls, weights=weights)) / alpha
