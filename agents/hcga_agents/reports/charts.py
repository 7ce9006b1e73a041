"""The charts on a certificate's page. Each is a summary, of the same size for any test."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from hcga_agents.certification.certificates import Bound
from hcga_agents.reports import pages
from hcga_envs.core.arrays import Array, Floats

_BARS, _INK = "#8fa6bf", pages.COLOURS[3]
_EXTREMES = 20  # dots always shown at each end, or rare failures would be missed
_GROUPS, _MOST_DOTS, _MOST_PARAMETERS, _ACROSS = 12, 400, 8, 4


def bound_chart(bound: Bound) -> bytes:
    constraint = bound.constraint
    edges = np.linspace(*bound.histogram_range, len(bound.histogram) + 1)
    signal = constraint.signal.replace("_", " ") + " minus the baseline's" * constraint.paired
    signal = "share of pairs won" if constraint.measure == "win_rate" else signal
    with pages.figure(8, 2.5) as drawing:
        axes = drawing.subplots()
        _bars(
            axes, np.array(bound.histogram), edges, "tasks" if constraint.per_task else "episodes"
        )
        marks = (
            ("required", constraint.threshold, "#000000", "--"),
            ("confidence bound", bound.value, pages.COLOURS[2 if bound.passed else 0], "-"),
            ("estimate", bound.estimate, _INK, ":"),
        )
        for name, value, colour, style in marks if constraint.kind != "var" else marks[:1]:
            if math.isfinite(value):
                axes.axvline(value, color=colour, linestyle=style, label=f"{name} {value:.4g}")
        axes.set(xlabel=f"{signal} on each task" if constraint.per_task else signal)
        drawing.legend(loc="outside upper center", ncols=3)
        return pages.svg(drawing)


def signal_charts(signals: Mapping[str, Array], unit: str) -> bytes:
    with pages.figure(8, 2.1 * math.ceil(len(signals) / 3)) as drawing:
        for axes, (name, values) in zip(
            _grid(drawing, len(signals), 3), signals.items(), strict=False
        ):
            low, high = float(values.min()), float(values.max())
            whole = high - low <= 30 and not (values % 1).any()
            bins = np.arange(low - 0.5, high + 1) if whole else np.linspace(low, high + 1e-9, 31)
            _bars(axes, *np.histogram(values, bins), unit)
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=whole, min_n_ticks=1))
            axes.set(xlabel="length, in steps" if name == "length" else name.replace("_", " "))
        return pages.svg(drawing)


def parameter_charts(columns: Mapping[str, Array], values: Floats, signal: str) -> bytes | None:
    """Plot a signal against the parameters that vary: of many, those that tell most about it."""
    groups = {name: _grouped(column) for name, column in columns.items()}
    groups = {name: group for name, group in groups.items() if len(group[1]) > 1}
    if not (groups and np.ptp(values)):
        return None
    means = {k: np.bincount(which, values) / np.bincount(which) for k, (which, _) in groups.items()}
    telling = sorted(groups, key=lambda name: -means[name][groups[name][0]].var())
    names = [name for name in groups if name in telling[:_MOST_PARAMETERS]]
    order = values.argsort(kind="stable")
    shown = np.union1d(np.arange(len(values))[:_MOST_DOTS], [order[:_EXTREMES], order[-_EXTREMES:]])
    across = min(len(names), 3 if len(names) in (5, 6) else _ACROSS)
    with pages.figure(8, 2 * math.ceil(len(names) / across) + 0.3) as drawing:
        for axes, name in zip(_grid(drawing, len(names), across, sharey=True), names, strict=False):
            which, places = groups[name]
            dots = columns[name] if columns[name].dtype != object else places[which]
            axes.plot(dots[shown], values[shown], ".", color=_BARS, markersize=3.5, alpha=0.7)
            axes.plot(places, means[name], "o-", color=_INK, markersize=3)
            axes.set(xlabel=name)
            if columns[name].dtype != object:
                axes.xaxis.set_major_locator(
                    MaxNLocator(4, integer=columns[name].dtype.kind != "f")
                )
        drawing.supylabel(signal.replace("_", " "), fontsize="medium")
        return pages.svg(drawing)


def _grouped(column: Array) -> tuple[Array, Array]:
    """Divide tasks by a parameter. Return each task's group, and where each group lies."""
    if column.dtype == object:
        places, which = np.unique([f"{each!s:.20}" for each in column], return_inverse=True)
        return which, places
    levels = np.unique(column)
    if len(levels) > _GROUPS:
        levels = np.unique(np.quantile(column, np.arange(_GROUPS) / _GROUPS, method="lower"))
    which = levels.searchsorted(column, "right") - 1
    return which, np.bincount(which, column) / np.bincount(which)


def _bars(axes: Any, counts: Array, edges: Floats, unit: str) -> None:
    """A few failures among thousands would not show on a linear scale."""
    axes.stairs(counts, edges, fill=True, color=_BARS)
    if counts.max() > 200 * counts[counts > 0].min():
        axes.set_yscale("log")
        axes.set_ylim(bottom=0.5)
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_minor_formatter("")
        unit += " (log scale)"
    axes.set(ylabel=unit)


def _grid(drawing: Any, count: int, across: int, **options: Any) -> list[Any]:
    across = min(across, count)
    cells = list(drawing.subplots(math.ceil(count / across), across, squeeze=False, **options).flat)
    for spare in cells[count:]:
        spare.remove()
    return cells[:count]
