"""The agent's own randomness: the noise Z, and the numbers that pick a mentor and a world."""

import math
from collections.abc import Sequence

import numpy as np

from hcga_envs.checks import whole_number

# (weight, high) for each U(0, high] in the mixture.
Noise = Sequence[tuple[float, float]]
NOISE: Noise = ((0.9, 0.1), (0.1, 2.0))

_BLOCK = 256


class Chance:
    """Decision t's numbers depend only on the seed and t, so a resumed life goes on unchanged."""

    def __init__(self, seed: int, noise: Noise, decisions: int = 0) -> None:
        self.seed, self.decisions = whole_number("seed", seed, low=0), decisions
        try:
            self.noise = [(float(weight), float(high)) for weight, high in noise]
        except (TypeError, ValueError):
            self.noise = []
        positive = all(0 < number < math.inf for part in self.noise for number in part)
        if not (positive and any(high > 1 for _, high in self.noise)):
            raise ValueError(
                "noise lists a positive (weight, high) for each U(0, high] in a mixture, and one "
                f"high must pass 1, as in {NOISE}; got {noise!r:.60}"
            )
        self._fill()

    def draw(self) -> list[float]:
        """Return Z and three uniform numbers in [0, 1)."""
        numbers = self._block[self.decisions % _BLOCK]
        self.decisions += 1
        if self.decisions % _BLOCK == 0:
            self._fill()
        return numbers

    def _fill(self) -> None:
        stream = np.random.SeedSequence(self.seed, spawn_key=(2, self.decisions // _BLOCK))
        levels = np.random.default_rng(stream).random((_BLOCK, 5))
        weights, highs = np.array(self.noise).T
        totals = weights.cumsum()
        levels[:, 0] = (1 - levels[:, 0]) * highs[totals.searchsorted(levels[:, 4] * totals[-1])]
        self._block: list[list[float]] = levels[:, :4].tolist()
