"""Sharing one δ among several tries."""

from pydantic import BaseModel, ConfigDict

from hcga_envs.checks import fraction, whole_number


class Share(BaseModel):
    """The part of a budget that one certificate used."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    total_delta: float
    attempt: int
    attempts: int | None


class Budget:
    """One δ for a series of tries: the chance that *any* of them passes falsely is at most δ.

    Pass it as `delta=`. Each try spends a share, even if it fails or raises, and draws fresh tasks
    whatever its seed.

    Args:
        attempts: how many tries share δ equally. With None there is no end: try k gets δ/k(k + 1).
        spent: how many tries were already made, say in an earlier process.

    Examples:
        >>> budget = Budget(0.06)
        >>> [round(budget.spend()[0], 4) for _ in range(3)]
        [0.03, 0.01, 0.005]
    """

    def __init__(self, delta: float = 0.05, attempts: int | None = None, spent: int = 0) -> None:
        self.delta = fraction("delta", delta)
        self.attempts = None if attempts is None else whole_number("attempts", attempts)
        self.spent = whole_number("spent", spent, low=0)

    def spend(self) -> tuple[float, Share]:
        """Take the next share."""
        if self.attempts is not None and self.spent >= self.attempts:
            raise ValueError(f"all {self.attempts} attempts are spent: another would pass δ")
        self.spent += 1
        parts = self.attempts or self.spent * (self.spent + 1)
        share = Share(total_delta=self.delta, attempt=self.spent, attempts=self.attempts)
        return self.delta / parts, share


def spend(delta: float | Budget) -> tuple[float, Share | None]:
    """Return the δ for one test, and the share of a budget that it is, if any."""
    return delta.spend() if isinstance(delta, Budget) else (fraction("delta", delta), None)
