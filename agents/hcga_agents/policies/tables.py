"""A policy that is a table."""

from collections.abc import Mapping
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from hcga_agents.policies.base import Policy, sample_rows
from hcga_envs.core.arrays import Array, Floats
from hcga_envs.core.tabular import policy_table


class TablePolicy(Policy):
    """Action probabilities for each discrete observation: `probabilities[observation, action]`.

    Examples:
        >>> TablePolicy([[0.1, 0.9], [0.6, 0.4]])(0)
        1
    """

    kind = "table"
    observation_shape = ()

    def __init__(self, probabilities: ArrayLike) -> None:
        self.probabilities: Floats = np.array(probabilities, dtype=float)
        if self.probabilities.ndim != 2:
            raise ValueError(
                f"expected [observation, action], got shape {self.probabilities.shape}"
            )
        policy_table(self.probabilities, *self.probabilities.shape)
        self.probabilities.flags.writeable = False
        self._greedy = self.probabilities.argmax(axis=1)

    def table(self, deterministic: bool = True) -> Floats:
        """The probabilities under one action rule."""
        if deterministic:
            return np.asarray(np.eye(self.probabilities.shape[1])[self._greedy], float)
        return self.probabilities

    def act(self, observations: Array, noise: Floats | None = None) -> Array:
        rows = len(self._greedy)
        known = observations.ndim == 1 and observations.dtype.kind in "iu"
        if not (known and observations.min() >= 0 and observations.max() < rows):
            raise ValueError(
                f"this table takes observations below {rows}, got {observations!r:.60}"
            )
        if noise is None:
            return np.asarray(self._greedy[observations])
        return sample_rows(self.probabilities[observations], noise[:, 0])

    @property
    def arrays(self) -> Mapping[str, Array]:
        return {"probabilities": self.probabilities}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["probabilities"])


def as_policy(policy: Any, action_space: gym.Space[Any]) -> Any:
    """Read a bare list or array, of actions or of probabilities, as a `TablePolicy`."""
    if not isinstance(policy, np.ndarray | list | tuple):
        return policy
    if not isinstance(action_space, gym.spaces.Discrete):
        raise ValueError(f"a table policy needs Discrete actions, got {action_space}")
    return TablePolicy(policy_table(policy, len(policy), int(action_space.n)))
