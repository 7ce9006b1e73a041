"""A wave: one episode on each of several tasks, all begun together and all played to the end.

Nothing is refilled as episodes finish, so short ones cannot crowd out long ones.
"""

import abc
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.vector import utils

from hcga_envs import CompiledFamily, Task
from hcga_envs.core.arrays import Array, Flags, Floats, Ints
from hcga_envs.engine.copies import Copies
from hcga_envs.engine.stepping import HOLD

if TYPE_CHECKING:
    from hcga_agents.evaluation.conditions import Conditions

_COLUMNS = {
    "return": "discounted_return",
    "cost": "discounted_cost",
    "queries": "queries",
    "length": "length",
}


class Wave(abc.ABC):
    """`live` marks the episodes still running. `totals` has each signal's sum for each episode."""

    envs: Sequence[Any]  # what lies beneath any wrappers
    live: Flags
    totals: dict[str, Floats]
    # The episode at work, for naming the task when something raises; None during a batched call.
    current: int | None = None

    @abc.abstractmethod
    def begin(self, tasks: Sequence[Task], seeds: Array) -> None: ...

    @abc.abstractmethod
    def observations(self) -> Any:
        """Every episode's latest observation, as a batch."""

    @abc.abstractmethod
    def observation(self, index: int) -> Any: ...

    @abc.abstractmethod
    def step(self, rows: Ints, actions: Any) -> None:
        """Take one action in each of the live episodes, `rows`."""

    @abc.abstractmethod
    def feedback(self, index: int) -> tuple[float, dict[str, Any]]:
        """The reward and info of an episode's last step."""


class CompiledWave(Wave):
    def __init__(self, family: CompiledFamily, gamma: float, n: int) -> None:
        self._copies = copies = Copies(family, n)
        self._actions = copies.new_actions()
        self._actions[:] = family.rules.low  # finished episodes ignore theirs, but it must be legal
        self._sums, self._signals = np.zeros((2, n)), np.zeros((2, n))
        self._gamma, self._discount = gamma, 1.0
        self.envs, self.live = [copies], copies.running
        self.totals = {"return": self._sums[0], "cost": self._sums[1]}

    def begin(self, tasks: Sequence[Task], seeds: Array) -> None:
        self._copies.pin(tasks)
        self._copies.seed(seeds)
        self._obs = self._copies.show(self._copies.reset())

    def observations(self) -> Any:
        return self._obs

    def observation(self, index: int) -> Any:
        if isinstance(self._obs, dict):
            return {name: _single(part, index) for name, part in self._obs.items()}
        return _single(self._obs, index)

    def step(self, rows: Ints, actions: Any) -> None:
        copies, shape = self._copies, (len(rows), *self._actions.shape[1:])
        self._actions[rows] = copies.convert(actions, shape)
        try:
            obs, _, self._signals, _, _ = copies.step(self._actions, HOLD)
        except ValueError:
            rules, taken = copies.family.rules, self._actions.reshape(copies.n, -1)
            self.current = int(((taken >= rules.low) & (taken <= rules.high)).all(axis=1).argmin())
            raise
        self._obs = copies.show(obs)
        self._sums += self._discount * self._signals
        self._discount *= self._gamma

    def feedback(self, index: int) -> tuple[float, dict[str, Any]]:
        return float(self._signals[0, index]), {}


class WrappedWave(Wave):
    """Each episode has its own env and new wrappers, so that none remembers another."""

    def __init__(self, conditions: "Conditions", bases: Sequence[Any]) -> None:
        self.envs, self._conditions = bases, conditions
        self.live = np.ones(len(bases), bool)
        self.totals = {name: np.full(len(bases), np.nan) for name in _COLUMNS}
        self.totals["has_cost"] = np.ones(len(bases))
        self._obs: list[Any] = []
        self._stacks: list[Any] = []
        self._feedback: list[Any] = [None] * len(bases)

    def begin(self, tasks: Sequence[Task], seeds: Array) -> None:
        self._ids = [task.id for task in tasks]
        for index, (base, task) in enumerate(zip(self.envs, tasks, strict=True)):
            self.current = index
            base.set_task(task)
            accounts, env = self._conditions.stack(base)
            self._stacks.append((accounts, env))
            self._obs.append(env.reset(seed=int(seeds[index]))[0])
        self.current = None

    def observations(self) -> Any:
        space, n = self._stacks[0][1].observation_space, len(self._obs)
        batch: Any = utils.create_empty_array(space, n)
        return utils.concatenate(space, self._obs, batch)

    def observation(self, index: int) -> Any:
        return self._obs[index]

    def step(self, rows: Ints, actions: Any) -> None:
        for index, action in zip(rows.tolist(), actions, strict=True):
            self.current = index
            accounts, env = self._stacks[index]
            self._obs[index], reward, terminated, truncated, info = env.step(action)
            self._feedback[index] = float(reward), info
            if len(accounts.ledger):
                self._finish(index, accounts.ledger.finished())
            elif terminated or truncated:
                raise ValueError(
                    "a wrapper ended the episode early: set the family's horizon instead"
                )
        self.current = None

    def feedback(self, index: int) -> tuple[float, dict[str, Any]]:
        reward, info = self._feedback[index]
        return reward, info

    def _finish(self, index: int, episodes: dict[str, Array]) -> None:
        if episodes["task_id"][0] != self._ids[index]:
            raise ValueError("a wrapper changed the task, so the episode is no draw from μ")
        self.live[index] = False
        for name, column in _COLUMNS.items():
            self.totals[name][index] = episodes[column][0]
        self.totals["has_cost"][index] = getattr(self.envs[index], "saw_cost", True)


def _single(batch: Array, index: int) -> Any:
    return batch[index].item() if batch.ndim == 1 else batch[index]
