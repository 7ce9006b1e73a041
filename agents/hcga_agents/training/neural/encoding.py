"""Learning how to present observations to the network."""

from typing import Any

import numpy as np

from hcga_envs.core.arrays import Array

MAX_FEATURES = 20_000


class Encoder:
    """Holds the arrays that `policies.networks.features` reads, and keeps them up to date.

    Whole-number observations, such as Minigrid's, get a feature for each entry and each value seen
    in its channel. Others are standardised by their running mean and variance.
    """

    def __init__(self, observations: Array) -> None:
        self.arrays: dict[str, Array] = {"shape": np.array(observations.shape[1:], np.int64)}
        self._sums = np.zeros((3, observations[0].size))
        if observations.dtype.kind in "biu":
            self._list_categories(observations)
        self.update(observations)

    @property
    def categorical(self) -> bool:
        return "positions" in self.arrays

    def update(self, observations: Array) -> None:
        if self.categorical:
            return
        flat = observations.reshape(len(observations), -1)[::3].astype(float)
        self._sums[0] += len(flat)
        self._sums[1:] += flat.sum(axis=0), (flat * flat).sum(axis=0)
        mean, square = self._sums[1:] / self._sums[0]
        spread = np.sqrt(np.maximum(square - mean**2, 0))
        # A flag that is rarely set must not be blown up, nor a constant divided by 0.
        is_flag = (flat * (flat - 1) == 0).all(axis=0)
        self.arrays["mean"] = mean.astype(np.float32)
        self.arrays["scale"] = np.where(is_flag, 1, np.maximum(spread, 1e-3)).astype(np.float32)

    def _list_categories(self, observations: Array) -> None:
        flat = observations.reshape(len(observations), -1)
        channels = observations.shape[-1] if observations.ndim > 2 else flat.shape[1]
        levels = [np.unique(flat[:, channel::channels]) for channel in range(channels)]
        if observations.ndim == 1:  # a random policy need not have met every state
            levels = [np.arange(levels[0][0], levels[0][-1] + 1)]
        if sum(map(len, levels)) * flat.shape[1] / channels > MAX_FEATURES:
            return
        by_entry, columns = np.ascontiguousarray(flat.T), dict[Any, Any]()
        for position, values in enumerate(by_entry):
            for level in levels[position % channels]:
                matches = values == level
                # Minigrid's colours mostly repeat its objects. Keep one of each such pair.
                telling = np.packbits(matches).tobytes() if matches.any() else (position, level)
                if not matches.all() or not columns:
                    columns.setdefault(telling, (position, level))
        positions, kept = zip(*columns.values(), strict=True)
        self.arrays |= {"positions": np.array(positions), "levels": np.array(kept, flat.dtype)}
