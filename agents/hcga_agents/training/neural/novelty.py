"""A bonus for seldom-seen observations, for worlds that pay only at a distant goal."""

import numpy as np

from hcga_envs.core.arrays import Array, Floats

_BITS = 20


class Novelty:
    """Pays 1/√count for reaching an observation, counted by hash (Tang et al., 2017)."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self._multipliers = rng.integers(2**32, size=size, dtype=np.uint32) | np.uint32(1)
        self._counts = np.zeros(2**_BITS)

    def __call__(self, observations: Array) -> Floats:
        """Take whole-number observations as [time + 1, row, …], and return [time, row]."""
        flat = observations.reshape(*observations.shape[:2], -1).astype(np.uint32)
        hashes = (flat @ self._multipliers) >> np.uint32(32 - _BITS)
        np.add.at(self._counts, hashes[1:], 1)
        # Standing still finds nothing.
        bonus: Floats = (hashes[1:] != hashes[:-1]) / np.sqrt(self._counts[hashes[1:]])
        return bonus
