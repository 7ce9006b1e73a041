"""Proposing, from pilot tasks, the largest region on which a test is likely to pass.

Thin slices are peeled off μ one at a time, as in Friedman and Fisher's PRIM. Nothing here bears on
whether the certificate is true, since the test then draws fresh tasks.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hcga_agents.certification.safety_test import SafetyTest
from hcga_agents.evaluation.samples import Samples
from hcga_envs.core.arrays import Array, Flags
from hcga_envs.core.regions import MOST_CONDITIONS, Region, between, labels_in, task_columns

_SLICES = 0.02, 0.05, 0.1, 0.2, 0.35, 0.5
_FEWEST = 20  # pilot tasks left inside
_WHOLE_WILL_DO, _ENOUGH = 1.0, 2.0  # margins; peeling flatters the second
_SPARE = 2  # further pilot tasks cut off at each edge, since it hugs the last failure

Conditions = dict[str, Any]


def propose_region(test: SafetyTest, pilot: Samples, n_safety: int) -> Region | None:
    """None if all of μ is likely to pass, or if no part does better."""
    columns = task_columns(pilot.tasks)
    statistics = [
        criterion.statistic(criterion.samples(draws), n_safety, test.delta)
        for criterion, draws in zip(test.criteria, test.draws(pilot), strict=True)
    ]

    def margins(inside: Flags) -> list[float]:
        parts = (dataclasses.replace(each, values=each.values[inside]) for each in statistics)
        return [each.margin(n_safety) for each in parts]

    conditions: Conditions = {}
    inside = np.ones(len(pilot), bool)
    while min(now := margins(inside)) < (_ENOUGH if conditions else _WHOLE_WILL_DO):
        peels = []
        for each in (statistics[index].values for index in np.argsort(now)[:1]):
            for name, condition in _peels(columns, inside, conditions):
                kept = inside & Region({name: condition}).holds_in(columns)
                if _FEWEST <= kept.sum() < inside.sum():
                    # A z-score, so that a thick slice of bad tasks beats a thin one of bad luck.
                    cut = (inside.sum() - kept.sum()) / kept.sum()
                    peels.append(
                        (
                            (each[kept].mean() - each[inside].mean()) / cut**0.5,
                            name,
                            condition,
                            kept,
                        )
                    )
        best = max(peels, key=lambda peel: peel[0], default=None)
        if best is None or best[0] <= 1e-12:
            break
        _, name, conditions[name], inside = best
    if not conditions:
        return None
    return Region({k: _with_spare(columns[k][inside], own) for k, own in conditions.items()})


def _peels(
    columns: Mapping[str, Array], inside: Flags, so_far: Conditions
) -> Iterator[tuple[str, Any]]:
    for name in so_far if len(so_far) >= MOST_CONDITIONS else columns:
        values = columns[name][inside]
        if (labels := labels_in(values)) is not None:
            if len(labels) > 1:
                yield from ((name, [x for x in labels if x != out]) for out in labels)
            continue
        low, high = so_far.get(name, (-np.inf, np.inf))
        levels, counts = np.unique(values.astype(float), return_counts=True)
        for share in _SLICES if len(levels) > 1 else ():
            for flipped in (False, True):
                cut = (
                    (counts[::-1] if flipped else counts).cumsum().searchsorted(share * len(values))
                )
                if cut + 1 < len(levels):
                    yield name, (low, levels[-2 - cut]) if flipped else (levels[cut + 1], high)


def _with_spare(values: Array, condition: Any) -> Any:
    if type(condition) is list or values.dtype.kind != "f":
        return condition
    ordered, (low, high) = np.sort(values), condition
    return (
        between(*ordered[_SPARE - 1 : _SPARE + 1]) if np.isfinite(low) else low,
        between(*ordered[-_SPARE - 1 : -_SPARE + 1][::-1]) if np.isfinite(high) else high,
    )
