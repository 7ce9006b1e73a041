"""A batch: one episode on each of several tasks, begun together and all played to the end.

Nothing is refilled as episodes finish, so short ones cannot crowd out long ones.
"""

import abc
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import utils

from hcga_agents.evaluation.samples import OUTCOME
from hcga_agents.evaluation.stack import Stack
from hcga_envs import Task
from hcga_envs.core.arrays import Array, Flags, Ints
from hcga_envs.core.task_env import OutsideSpace
from hcga_envs.engine.batch import BatchFamily
from hcga_envs.engine.stepping import HOLD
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


class CompiledBatch(Batch):
    def __init__(
        self, family: BatchFamily, gamma: float, tasks: Sequence[Task], seeds: Array
    ) -> None:
        self._batch = batch = family.batch_type(family, len(tasks))
        self._actions = batch.new_actions()
        self._actions[:] = family.rules.low  # finished episodes ignore theirs, but it must be legal
        self._sums, self._gamma, self._discount = np.zeros((2, len(tasks))), gamma, 1.0
        self.envs, self.live = [batch], batch.running
        batch.pin(tasks)
        batch.seed(seeds)
        self._obs = batch.show(batch.reset())

    def observations(self) -> Any:
        return self._obs

    def step(self, rows: Ints, actions: Any) -> None:
        batch = self._batch
        self._actions[rows] = batch.convert(actions, (len(rows), *self._actions.shape[1:]))
        try:
            obs, _, signals, _, _ = batch.step(self._actions, HOLD)
        except OutsideSpace as error:
            self.current = error.copy
            raise
        self._obs = batch.show(obs)
        self._sums += self._discount * signals
        self._discount *= self._gamma

    def outcomes(self) -> Array:
        outcomes = np.zeros(self._batch.n, OUTCOME)
        outcomes["return"], outcomes["cost"] = self._sums
        outcomes["length"], outcomes["reported_cost"] = self._batch.records["steps"], True
        return outcomes


class StackBatch(Batch):
    """Any envs, each with its own wrappers, that were reset and gave these observations."""

    def __init__(self, stacks: Sequence[Stack], observations: list[Any]) -> None:
        self._stacks, self._obs = stacks, observations
        self.envs = [stack.base for stack in stacks]
        self.live = np.array([not stack.meter.ended for stack in stacks])
        self._masks: list[Any] = [None] * len(stacks)

    def observations(self) -> Any:
        return _stacked(self._stacks[0].env.observation_space, self._obs)

    def masks(self) -> Array:
        for row, stack in enumerate(self._stacks):
            if self.live[row] or self._masks[row] is None:
                self._masks[row] = stack.masks()
        return np.array(self._masks)

    def step(self, rows: Ints, actions: Any) -> None:
        stacks, observations = self._stacks, self._obs
        for row, action in zip(rows.tolist(), rows_of(actions, len(rows)), strict=True):
            self.current, stack = row, stacks[row]
            observations[row], _, terminated, truncated, _ = stack.step_uncopied(action)
            if terminated or truncated or stack.meter.ended:
                self.live[row] = False
        self.current = None

    def outcomes(self) -> Array:
        return np.array([stack.outcome(0) for stack in self._stacks], OUTCOME)

    def log(self, row: int) -> list[tuple[Any, ...]] | None:
        return self._stacks[row].meter.log


def _stacked(space: gym.Space[Any], observations: list[Any]) -> Any:
    if space.shape is not None:  # as they are: a wrapper's space often has another shape or type
        return np.array(observations)
    blank: Any = utils.create_empty_array(space, len(observations))
    return utils.concatenate(space, observations, blank)
