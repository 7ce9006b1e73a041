"""A Gaussian process that predicts how badly an episode will go, from its task and its seed."""

import itertools

import numpy as np
from scipy import linalg, spatial

from hcga_envs.core.arrays import Array, Floats

_REACHES = 0.25, 0.7  # of the smooth part, in each axis of the cube
_UNEXPLAINED = 0.003, 0.1, 1.0  # variances


class Surrogate:
    """A plane, a smooth bump and an effect of each seed, with the settings that fit best."""

    def __init__(self, points: Floats, seeds: Array, scores: Floats) -> None:
        self._points, self._seeds = points, seeds
        targets = (scores - scores.mean()) / scores.std()
        fits = []
        for self._settings in itertools.product(_REACHES, _UNEXPLAINED):
            kernel = self._kernel(points, seeds) + self._settings[1] / 4 * np.eye(len(points))
            root = linalg.cholesky(kernel, lower=True, check_finite=False)
            white = linalg.solve_triangular(root, targets, lower=True, check_finite=False)
            misfit = len(points) * np.log(white @ white) / 2 + np.log(root.diagonal()).sum()
            fits.append((misfit, self._settings, root, white))
        _, self._settings, self._root, self._white = min(fits, key=lambda fit: fit[0])

    def predict(self, points: Floats, seeds: Array) -> tuple[Floats, Floats]:
        """Return each episode's expected score, and its standard deviation."""
        across = self._kernel(points, seeds).T
        white = linalg.solve_triangular(self._root, across, lower=True, check_finite=False)
        prior = 2 + self._slope * np.square(points - 0.5).sum(axis=1) + self._settings[1]
        variance = (prior - np.square(white).sum(axis=0)).clip(0) * np.square(self._white).mean()
        return self._white @ white, np.sqrt(variance)

    @property
    def _slope(self) -> float:
        return 12 / max(self._points.shape[1], 1)

    def _kernel(self, points: Floats, seeds: Array) -> Floats:
        reach, luck = self._settings
        distances = spatial.distance.cdist(points, self._points, "sqeuclidean")
        smooth = np.exp(-distances / (reach**2 * self._points.shape[1]))
        plane = self._slope * (points - 0.5) @ (self._points - 0.5).T
        return np.asarray(1 + plane + smooth + luck * (seeds[:, None] == self._seeds))
