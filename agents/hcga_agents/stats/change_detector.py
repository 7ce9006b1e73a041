"""Detecting that a mean has risen above 0. docs/monitoring.md has the proof."""

import numpy as np

_BOLD_BETS = (0.99, 0.9, 0.75)  # these do best where the range is loose


class ChangeDetector:
    """A mixture of Shiryaev-Roberts sums: Rₙ(λ) = (Rₙ₋₁(λ) + 1)(1 + λzₙ), with R₀ = 0.

    If each z ≥ −1 has a mean of at most 0 given the past, the mean of R over the bets λ takes at
    least `level` updates on average to reach `level`. Saved states depend on the list of bets.

    >>> detector = ChangeDetector(2)
    >>> detector.update(1.0), detector.sums.tolist()
    (False, [1.99, 1.9, 1.75, 1.5])
    """

    def __init__(self, level: float) -> None:
        self.level = level
        # A bet under 1 / level would barely move before a false alarm is due.
        self.bets = np.array([*_BOLD_BETS, *0.5 ** np.arange(1, int(np.log2(level)) + 1)])
        self.sums = np.zeros_like(self.bets)

    @property
    def statistic(self) -> float:
        return float(self.sums.mean())

    def update(self, z: float) -> bool:
        """Take one value, which may be +inf, and say whether the level is reached."""
        # Lowering z is always valid. Past this cap it alarms anyway, and the sums stay finite.
        self.sums = (self.sums + 1) * (1 + self.bets * min(z, self.level * len(self.bets)))
        return self.statistic >= self.level
