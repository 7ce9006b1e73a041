"""Checks on what users pass in. Each error names the value and the remedy."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any


def whole_number(name: str, value: object, low: int = 1, high: int | None = None) -> int:
    """Return `value` as an int in [low, high], or raise."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        number = int(value)
        if low <= number and (high is None or number <= high):
            return number
    allowed = f"at least {low}" if high is None else f"from {low} to {high:,}"
    raise ValueError(f"{name} must be a whole number, {allowed}; got {value!r}")


def fraction(name: str, value: object, *, zero: bool = False, one: bool = False) -> float:
    """Return `value` as a float between 0 and 1; `zero` and `one` admit the ends."""
    if isinstance(value, numbers.Real):
        number = float(value)
        if 0 < number < 1 or (zero and number == 0) or (one and number == 1):
            return number
    interval = f"{'[' if zero else '('}0, 1{']' if one else ')'}"
    raise ValueError(f"{name} must lie in {interval}, got {value!r}")


def interval(name: str, value: Any, *, finite: bool = True) -> tuple[float, float]:
    """Return `value` as (low, high) with low < high."""
    try:
        low, high = map(float, value)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high or (finite and high - low == math.inf):
        form = "finite (low, high)" if finite else "(low, high)"
        raise ValueError(f"{name} must be {form} with low < high, got {value!r}")
    return low, high


def unknown(kind: str, name: object, known: Iterable[str], near: Iterable[str] = ()) -> ValueError:
    """Build the error for a name that is not among `known`, suggesting the nearest.

    >>> unknown("parameter", "slpi", ["slip", "density"])
    ValueError("unknown parameter 'slpi'; did you mean 'slip'? Choose from: slip, density")
    """
    names = list(known)
    nearest = difflib.get_close_matches(str(name), [*names, *near], n=1)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else "."
    return ValueError(f"unknown {kind} {name!r}{hint} Choose from: {', '.join(names) or 'none'}")


def one_line(error: BaseException) -> str:
    """Say what went wrong in one line, even for pydantic's many-line reports."""
    if type(error).__module__.partition(".")[0] != "pydantic_core" or not hasattr(error, "errors"):
        return " ".join(str(error).split()) or type(error).__name__
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    message = first["msg"].removeprefix("Value error, ")
    if first["type"] not in ("value_error", "missing", "json_invalid"):
        message += f" (got {first['input']!r:.60})"
    return f"{place}: {message}" if place else str(message)
