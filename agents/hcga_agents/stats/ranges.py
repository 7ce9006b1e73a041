"""Ranges with an infinite end: writing them down, and saying what to do without the needed one."""

import math
from typing import Annotated

from pydantic import Field, PlainSerializer

# JSON has no infinity, so it is written as text, which pydantic reads back.
Unbounded = Annotated[
    float,
    Field(allow_inf_nan=True),
    PlainSerializer(lambda x: x if math.isfinite(x) else str(x), when_used="json"),
]


def lying_in(low: float, high: float) -> str:
    """Put a range in words.

    >>> lying_in(0, 1), lying_in(-100, math.inf)
    ('in [0, 1]', 'at or above -100')
    """
    if math.isinf(low) == math.isinf(high):
        return f"in [{low:g}, {high:g}]"
    return f"at or above {low:g}" if math.isinf(high) else f"at or below {high:g}"


def end_needed(signal: str, sign: int, paired: bool = False) -> ValueError:
    """The error for a mean or a CVaR whose bad end is unknown. `sign` is 1 if that is the low."""
    if paired:
        return ValueError(
            f"a difference in {signal} needs both ends of its range. Declare them, or clip the "
            'difference with clip=(-M, M), or claim Constraint("win_rate", at_least=0.5)'
        )
    bad, ends = ("low", "(LOW, math.inf)") if sign > 0 else ("high", "(-math.inf, HIGH)")
    flag = {"return": "--range", "cost": "--cost-range"}.get(signal, "--query-range")
    return ValueError(
        f"this claim needs to know how {bad} the {signal} can be, since one episode too rare to be "
        "seen could outweigh all the rest, and no such range is declared. Choose one: "
        f"(1) declare an end that every episode obeys, with ranges={{{signal!r}: {ends}}} or "
        f"{flag}; (2) make the claim about the clipped {signal}, with Constraint(…, clip={ends}) "
        'or --clip; (3) claim a quantile, such as Constraint("episode_var", alpha=0.05, …), which '
        "needs no range"
    )
