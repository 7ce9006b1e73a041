"""VaR and CVaR of a sample, where higher is better."""

import math

import numpy as np
from numpy.typing import ArrayLike


def value_at_risk(samples: ArrayLike, alpha: float) -> float:
    """Return sup{v : P(X < v) ≤ α} under the sample's own distribution.

    >>> value_at_risk([5, 1, 4, 2, 3], alpha=0.2)
    2.0
    """
    values = np.ravel(samples)
    rank = min(math.floor(round(alpha * len(values), 9)), len(values) - 1)
    return float(np.partition(values, rank)[rank])


def conditional_value_at_risk(samples: ArrayLike, alpha: float) -> float:
    """Return the mean of the worst α share, as t − E(t − X)₊/α at t = VaR.

    The form is Rockafellar and Uryasev's (2000).

    >>> conditional_value_at_risk([5, 1, 4, 2, 3], alpha=0.2)
    1.0
    """
    pivot = value_at_risk(samples, alpha)
    return pivot - float(np.maximum(pivot - np.ravel(samples), 0).mean()) / alpha
