"""The box of a few conditions that best tells failing episodes from the rest."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import xlogy

from hcga_envs.core.arrays import Array, Flags, Floats
from hcga_envs.core.regions import MOST_CONDITIONS, Region, between, labels_in

_EDGES = 40  # tried on each parameter
_PRICE = 6.0  # in log likelihood, of each edge. Chance alone seldom pays it


def fit_region(columns: Mapping[str, Array], failed: Flags) -> Region | None:
    """Refit one parameter's condition at a time, while the likelihood of two rates rises."""
    conditions: dict[str, Any] = {}
    best = float(_likelihood(np.array(failed.sum()), np.array(len(failed)), failed)) + 1e-9
    while True:
        changes = []
        for name in conditions if len(conditions) >= MOST_CONDITIONS else columns:
            others = {other: own for other, own in conditions.items() if other != name}
            inside = Region(others).holds_in(columns) if others else np.ones_like(failed)
            options = list(_options(columns[name][inside], failed[inside]))
            if options:
                own, hits, sizes = zip(*options, strict=True)
                prices = _PRICE * (
                    sum(map(_edges, others.values())) + np.array([*map(_edges, own)])
                )
                scores = _likelihood(np.array(hits), np.array(sizes), failed) - prices
                changes.append((scores.max(), others | {name: own[scores.argmax()]}))
        score, changed = max(changes, key=lambda change: change[0], default=(best, conditions))
        if score <= best:
            needed = {name: own for name, own in conditions.items() if _edges(own)}
            return Region(needed) if needed else None
        best, conditions = score + 1e-9, changed


def _options(values: Array, failed: Flags) -> Iterator[tuple[Any, Any, Any]]:
    """Conditions on one parameter, each with the failures and the episodes that meet it."""
    if (labels := labels_in(values)) is not None:
        for label in labels:
            yield [label], failed[values == label].sum(), np.count_nonzero(values == label)
        return
    levels, which = np.unique(values.astype(float), return_inverse=True)
    hits, sizes = (np.append(0, np.bincount(which, each).cumsum()) for each in (failed, None))
    spread: Any = (
        np.quantile(which[failed], np.linspace(0, 1, _EDGES)).astype(int) if failed.any() else []
    )
    edges = sorted({0, len(levels), *spread, *np.add(spread, 1).astype(int)})
    whole = values.dtype.kind != "f"
    inner = [edge for edge in edges if 0 < edge < len(levels)]
    lows = {e: levels[e] if whole else between(levels[e - 1], levels[e]) for e in inner}
    highs = {e: levels[e - 1] if whole else between(levels[e], levels[e - 1]) for e in inner}
    for first, stop in itertools.combinations(edges, 2):
        condition = lows.get(first, -np.inf), highs.get(stop, np.inf)
        yield condition, hits[stop] - hits[first], sizes[stop] - sizes[first]


def _edges(condition: Any) -> int:
    return 1 if type(condition) is list else sum(abs(end) != np.inf for end in condition)


def _likelihood(hits: Array, sizes: Array, failed: Flags) -> Floats:
    """Of one rate inside and a lower one outside."""
    parts = (hits, sizes), (failed.sum() - hits, len(failed) - sizes)
    rates = [k / np.maximum(n, 1) for k, n in parts]
    total = sum(xlogy(k, p) + xlogy(n - k, 1 - p) for (k, n), p in zip(parts, rates, strict=True))
    return np.where(rates[0] >= rates[1], total, -np.inf)
