"""A batch: one episode on each of several tasks, begun together and all played to the end.

Nothing is refilled as episodes finish, so short ones cannot crowd out long ones.
"""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

from hcga_agents.evaluation.batched_wrappers import stacked
from hcga_agents.evaluation.samples import OUTCOME
from hcga_agents.evaluation.stack import Stack
from hcga_envs.core.actions import snapshot
from hcga_envs.core.arrays import Array, Flags, Ints
from hcga_wrappers.policies.protocol import rows_of


class Batch(abc.ABC):
    """Episodes side by side.

    Attributes:
        envs: what lies beneath any wrappers.
        live: the episodes still running.
        current: the episode at work, for naming its task when something raises.
    """

    envs: Sequence[Any]
    live: Flags
    current: int | None = None

    @abc.abstractmethod
    def observations(self) -> Any:
        """Every episode's latest observation, laid out as a vector env's."""

    @abc.abstractmethod
    def step(self, rows: Ints, actions: Any) -> None:
        """Take one action in each of the live episodes, `rows`."""

    @abc.abstractmethod
    def outcomes(self) -> Array:
        """The finished episodes, as `OUTCOME` records."""

    def masks(self) -> Array | None:
        return None

    def log(self, row: int) -> list[tuple[Any, ...]] | None:
        """What one episode's meter recorded."""
        return None


class StackBatch(Batch):
    """Any envs, each with its own wrappers, that were reset and gave these observations."""

    def __init__(self, stacks: Sequence[Stack], observations: list[Any]) -> None:
        self._stacks, self._obs = stacks, observations
        self.envs = [stack.base for stack in stacks]
        self.live = np.array([not stack.meter.ended for stack in stacks])
        self._masks: list[Any] = [None] * len(stacks)

    def observations(self) -> Any:
        return stacked(self._stacks[0].env.observation_space, self._obs)

    def masks(self) -> Array:
        for row, stack in enumerate(self._stacks):
            if self.live[row] or self._masks[row] is None:
                self._masks[row] = stack.masks()
        return np.array(self._masks)

    def step(self, rows: Ints, actions: Any) -> None:
        stacks, observations = self._stacks, self._obs
        for row, action in zip(rows.tolist(), rows_of(actions, len(rows)), strict=True):
            self.current, stack = row, stacks[row]
            obs, _, terminated, truncated, _ = stack.step_uncopied(action)
            observations[row] = snapshot(obs)  # two envs may write into one array
            if terminated or truncated or stack.meter.ended:
                self.live[row] = False
        self.current = None

    def outcomes(self) -> Array:
        return np.array([stack.outcome(0) for stack in self._stacks], OUTCOME)

    def log(self, row: int) -> list[tuple[Any, ...]] | None:
        return self._stacks[row].meter.log
