"""A count out of a total, with bounds on the chance behind it."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Self

from scipy import special


@dataclass(frozen=True)
class Rate:
    """How often something happened in independent trials, and what its chance lies between."""

    count: int
    out_of: int
    at_least: float
    at_most: float

    @classmethod
    def of(cls, count: int, out_of: int, delta: float) -> Self:
        """Clopper and Pearson's interval, which misses with probability at most δ.

        >>> print(Rate.of(200, 5000, 0.1))
        200 of 5,000; from 3.5% to 4.5%
        """
        low = special.betaincinv(count, out_of - count + 1, delta / 2) if count else 0.0
        high = (
            special.betaincinv(count + 1, out_of - count, 1 - delta / 2) if count < out_of else 1.0
        )
        return cls(count, out_of, float(low), float(high))

    def __str__(self) -> str:
        return f"{self.count:,} of {self.out_of:,}; {span_of(self.at_least, self.at_most)}"


def span_of(low: float, high: float) -> str:
    ends = percent_down(low), percent_up(high)
    return (
        f"at most {ends[1]}"
        if low == 0
        else f"at least {ends[0]}"
        if high == 1
        else "from {} to {}".format(*ends)
    )


def percent_up(share: float) -> str:
    """Two digits, rounded so that a bound stays true.

    >>> percent_up(0.04401), percent_up(1e-6), percent_down(0.9999)
    ('4.5%', '0.0001%', '99%')
    """
    return _percent(share, ROUND_CEILING)


def percent_down(share: float) -> str:
    return _percent(share, ROUND_FLOOR)


def _percent(share: float, rounding: str) -> str:
    return f"{Context(2, rounding).create_decimal(f'{100 * share:.10g}'):f}%"
