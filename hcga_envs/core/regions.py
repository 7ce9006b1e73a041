"""A region: the tasks whose parameters meet some conditions."""

import math
import numbers
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from hcga_envs.checks import unknown
from hcga_envs.core.arrays import Array, Flags
from hcga_envs.core.tasks import Task

RegionLike = Mapping[str, Any]
MOST_CONDITIONS = 3  # in a region that we propose, so that a person can read it
_FAR: Any = -math.inf, math.inf


class Region:
    """For each of some parameters, (low, high) with both ends included, or a list of labels.

    A label is a text, True or False.

    >>> print(Region({"mass": (0.7, 1.1), "wind": (-math.inf, 3), "road": ["dry"]}))
    mass is from 0.7 to 1.1, wind is at most 3 and road is 'dry'
    """

    def __init__(self, conditions: RegionLike) -> None:
        if not (isinstance(conditions, Mapping) and conditions):
            raise ValueError(f"a region is {{parameter: (low, high)}}, got {conditions!r:.60}")
        self.conditions = {name: _read(name, given) for name, given in conditions.items()}

    def __str__(self) -> str:
        *others, last = (f"{name} is {_words(own)}" for name, own in self.conditions.items())
        return f"{', '.join(others)} and {last}" if others else last

    def contains(self, tasks: Sequence[Task]) -> Flags:
        return self.holds_in(task_columns(tasks))

    def holds_in(self, columns: Mapping[str, Array]) -> Flags:
        for name in self.conditions.keys() - columns.keys():
            raise unknown("task parameter in the region:", name, list(columns)[:30])
        each = [meets(name, columns[name], own) for name, own in self.conditions.items()]
        return np.asarray(np.all(each, axis=0))

    def to_data(self) -> dict[str, Any]:
        """As JSON can hold it: an infinite end is None."""
        return {
            name: own if type(own) is list else [x if math.isfinite(x) else None for x in own]
            for name, own in self.conditions.items()
        }


def meets(name: str, values: Array, condition: Any) -> Flags:
    if type(condition) is list:
        if values.dtype == bool:
            return np.where(values, True in condition, False in condition)
        return np.array([value in condition for value in values.tolist()], bool)
    if values.dtype == object:
        raise ValueError(f"{name} is not a number, so list the values of it that you mean")
    return np.asarray((condition[0] <= values) & (values <= condition[1]))


def labels_in(values: Array) -> list[str | bool] | None:
    """The labels that a condition on this column can list. None if it holds numbers."""
    if values.dtype not in (object, bool):
        return None
    return sorted({each for each in values.tolist() if isinstance(each, str | bool)}, key=str)


def between(outside: float, inside: float) -> float:
    """A number with few digits that has `inside` on its side and `outside` beyond it.

    >>> between(1.2345, 1.2871), between(1.2871, 1.2345)
    (1.26, 1.26)
    """
    low, high = sorted((float(outside), float(inside)))
    rounded = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 18))
    return next((each for each in rounded if low < each < high), float(inside))


def task_columns(tasks: Sequence[Task]) -> dict[str, Array]:
    """Each parameter's values. An array's entries are columns too, such as `cliff[1, 2]`."""
    if (records := getattr(tasks, "records", None)) is not None:  # a compiled family's
        whole = {name: records[name] for name in records.dtype.names if name != "_"}
    else:
        names = tasks[0].params if tasks else ()
        whole = {name: as_column([task.params[name] for task in tasks]) for name in names}
    return {
        f"{name}{list(index) if index else ''}": values[:, *index]
        for name, values in whole.items()
        for index in np.ndindex(values.shape[1:])
    }


def as_column(values: list[Any]) -> Array:
    """Numbers as numbers, and anything else as objects."""
    try:
        column = np.array(values)
        if column.dtype.kind in "biuf":
            return column
    except ValueError:  # of uneven shapes
        pass
    return np.fromiter(values, object, len(values))


def _read(name: str, given: Any) -> Any:
    listed = list(given) if isinstance(given, Collection) and not isinstance(given, str) else None
    labels = listed or [given]
    if all(isinstance(each, str | bool | np.bool_) for each in labels):
        return list(dict.fromkeys(str(x) if isinstance(x, str) else bool(x) for x in labels))
    if isinstance(given, numbers.Real):
        listed = [given, given]
    if listed and len(listed) == 2 and not isinstance(given, Mapping | set):
        low, high = (far if x is None else x for x, far in zip(listed, _FAR, strict=True))
        if isinstance(low, numbers.Real) and isinstance(high, numbers.Real) and low <= high:
            return float(low), float(high)
    raise ValueError(
        f"give {name} as (low, high), or as a list of texts or booleans; got {given!r:.60}"
    )


def _words(condition: Any) -> str:
    if type(condition) is list:
        return " or ".join(map(repr, condition))
    low, high = (f"{end:.10g}" for end in condition)
    if low == high:
        return low
    return (
        f"at most {high}"
        if low == "-inf"
        else f"at least {low}"
        if high == "inf"
        else f"from {low} to {high}"
    )
