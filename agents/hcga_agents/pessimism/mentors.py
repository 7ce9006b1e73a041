"""The posterior over mentor models, and X: what a sampled one is worth in a sampled world."""

import bisect
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hcga_agents.pessimism.classes import ModelClass, normalised
from hcga_agents.pessimism.values import BEST, solve, solve_in
from hcga_envs.core.arrays import Floats
from hcga_envs.core.tabular import policy_table

_ACCURACY = 1e-7  # X only meets Y + Z, and Z is continuous
_CEILING_AFTER = 8  # samples of one mentor, before a bound on its value is worth its price
_REMEMBERED = 2**22  # values; they are forgotten all at once beyond that


class MentorBelief:
    """Weights on mentor policies. Only queried steps move them."""

    def __init__(
        self, mentors: Sequence[ArrayLike] | Floats, prior: ArrayLike | None, shape: tuple[int, int]
    ) -> None:
        self.policies = _policies(mentors, shape)
        with np.errstate(divide="ignore"):
            self.restore(np.log(normalised("mentor_prior", prior, len(self.policies))))

    def observe(self, state: int, action: int) -> None:
        with np.errstate(divide="ignore"):
            self.restore(self.log_weights + np.log(self.policies[:, state, action]))

    def restore(self, log_weights: Floats) -> None:
        self.log_weights, self.likeliest = log_weights, int(log_weights.argmax())
        self.refuted = bool(log_weights[self.likeliest] == -np.inf)
        weights = np.exp(log_weights - (0 if self.refuted else log_weights[self.likeliest]))
        self.posterior: Floats = weights / (weights.sum() or 1.0)
        self._totals: list[float] = self.posterior.cumsum().tolist()

    def sample(self, level: float) -> int:
        return bisect.bisect_right(self._totals, level * self._totals[-1])


class MentorValues:
    """Values mentors in models. Models that agree wherever a mentor goes share one valuation."""

    def __init__(self, known: ModelClass, policies: Floats, gamma: float) -> None:
        self.known, self._policies, self._gamma = known, policies, gamma
        # For a mentor, a value in each situation that it passes in no model.
        self.ceilings: dict[int, list[float]] = {}
        self._factors: dict[int, tuple[int, ...]] = {}
        self._samples = [0] * len(policies)
        self._values: dict[tuple[int | None, ...], Floats] = {}

    def value(self, mentor: int, model: int, event: int | None, situation: int) -> float:
        known, label = self.known, self.known.dynamics.labels.item
        if mentor not in self._factors:
            met = np.unique(known.dynamics.factor[self._policies[mentor] > 0])
            self._factors[mentor] = tuple(met[known.dynamics.sizes[met] > 1].tolist())
        self._samples[mentor] += 1
        if self._samples[mentor] == _CEILING_AFTER:
            self.ceilings[mentor] = self._ceiling(mentor)
        key = mentor, event, *[label(factor, model) for factor in self._factors[mentor]]
        if key not in self._values:
            if len(self._values) * len(known.closure.offset) > _REMEMBERED:
                self._values.clear()
            self._values[key] = self._evaluate(mentor, model, event)
        return self._values[key].item(situation)

    def _evaluate(self, mentor: int, model: int, event: int | None) -> Floats:
        fatal, policy = self.known.closure.mask(event), self._policies[mentor]
        return solve_in(self.known, self._gamma, model, fatal, policy, _ACCURACY).situations

    def _ceiling(self, mentor: int) -> list[float]:
        sizes, policy = self.known.dynamics.sizes, self._policies[mentor]
        everything = np.ones((len(sizes), sizes.max()))
        best = solve(self.known, self._gamma, everything, BEST, policy=policy, accuracy=_ACCURACY)
        ceiling: list[float] = (best.situations + _ACCURACY).tolist()
        return ceiling


def _policies(mentors: Sequence[ArrayLike] | Floats, shape: tuple[int, int]) -> Floats:
    if (
        not isinstance(mentors, Sequence | np.ndarray)
        or isinstance(mentors, str)
        or not len(mentors)
    ):
        raise ValueError(f"mentors must list at least one policy table, got {mentors!r:.60}")
    if isinstance(mentors, np.ndarray) and mentors.shape[1:] == shape:  # all in one check
        return policy_table(mentors.reshape(-1, shape[1]), *shape).reshape(mentors.shape)
    for index, mentor in enumerate(mentors):
        if np.shape(mentor) != shape:
            raise ValueError(
                f"mentors is a list of [state, action] probabilities, each of shape {shape} like "
                f"the models; mentor {index} has shape {np.shape(mentor)}"
            )
    return _policies(np.array(mentors, float), shape)
