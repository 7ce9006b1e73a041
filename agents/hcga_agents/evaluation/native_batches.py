"""Batches of a compiled family: one call steps them all, with a life, a mentor and wrappers too."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from hcga_agents.evaluation.batched_wrappers import stacked
from hcga_agents.evaluation.batches import Batch
from hcga_agents.evaluation.config import EvalConfig
from hcga_agents.evaluation.samples import OUTCOME
from hcga_envs import Task
from hcga_envs.core.arrays import Array, Floats, Ints
from hcga_envs.core.task_env import OutsideSpace
from hcga_envs.engine.stepping import HOLD
from hcga_wrappers.core.deferral import Deferral
from hcga_wrappers.vector import OneLife


class NativeBatch(Batch):
    """The episodes that a `Stack` would give, in the same order of layers."""

    def __init__(self, config: EvalConfig, tasks: Sequence[Task], seeds: Array) -> None:
        self._n = n = len(tasks)
        self._world = world = (_Lives if config.lifetime else _Episodes)(config, tasks, seeds)
        self._mentor = None if config.mentor is None else _Mentor(config, world, seeds)
        self._layers = [copy.copy(layer) for layer in config.layers or ()]
        self._action_space = config.family.action_space
        self._actions = world.batch.new_actions()
        self._actions[:] = world.batch.family.rules.low  # finished episodes' must be legal too
        self._sums, self._gamma, self._discount = np.zeros((2, n)), config.gamma, 1.0
        self.envs, self.live, self._obs = [world.batch], world.live, world.obs
        for layer in self._layers:
            self._obs = layer.begin(self._obs, n)

    def observations(self) -> Any:
        return self._obs

    def step(self, rows: Ints, actions: Any) -> None:
        world = self._world
        if self._layers and type(actions) is list:
            actions = stacked(self._action_space, actions)
        for layer in reversed(self._layers):
            actions = layer.act(actions, len(rows))
        if self._mentor:
            actions = self._mentor.answer(rows, actions)
        self._actions[rows if len(rows) < self._n else ...] = world.batch.convert(
            actions, (len(rows), *self._actions.shape[1:])
        )
        try:
            self._sums += self._discount * world.step(self._actions)
        except OutsideSpace as error:
            self.current = error.copy
            raise
        self._discount *= self._gamma
        self._obs = world.obs
        for layer in self._layers:
            self._obs = layer.observe(self._obs, self._n)

    def outcomes(self) -> Array:
        outcomes = np.zeros(self._n, OUTCOME)
        outcomes["return"], outcomes["cost"] = self._sums
        outcomes["length"], outcomes["reported_cost"] = self._world.lengths, True
        outcomes["queries"] = self._mentor.queries if self._mentor else 0
        return outcomes


class _Episodes:
    """`step` gives each copy's reward and cost, which are 0 once it has finished."""

    def __init__(self, config: EvalConfig, tasks: Sequence[Task], seeds: Array) -> None:
        family: Any = config.family
        self.batch = batch = family.batch_type(family, len(tasks))
        batch.pin(tasks)
        batch.seed(seeds)
        self.obs = batch.show(batch.reset())
        self.live, self.lengths = batch.running, batch.records["steps"]

    def step(self, actions: Array) -> Floats:
        obs, _, signals, _, _ = self.batch.step(actions, HOLD)
        self.obs = self.batch.show(obs)
        return signals  # type: ignore[no-any-return]


class _Lives(_Episodes):
    """The dead begin new lives, which are not counted."""

    def __init__(self, config: EvalConfig, tasks: Sequence[Task], seeds: Array) -> None:
        envs: Any = config.family.make_vec(len(tasks), task=tasks)
        self._envs, self.batch = OneLife(envs, **config.life or {}), envs.batch
        self.obs, _ = self._envs.reset(seed=seeds.tolist())
        self.live, self.lengths = np.ones(len(tasks), bool), np.zeros(len(tasks), np.int64)

    def step(self, actions: Array) -> Floats:
        self.obs, rewards, died, too_old, info = self._envs.step(actions)
        signals: Floats = np.array([rewards, info["cost"]]) * self.live
        self.lengths += self.live
        self.live &= ~(died | too_old)
        return signals


class _Mentor:
    """One of the family's, or a policy that is trusted to act in batches."""

    def __init__(self, config: EvalConfig, world: _Episodes, seeds: Array) -> None:
        self._name, self._policy, self._world = config.mentor, config.batched_mentor, world
        self._deferral = Deferral(config.family.action_space)
        self._asked, self.queries = np.zeros(len(seeds), bool), np.zeros(len(seeds), np.int64)
        self._must_watch = True  # only its first answer shows whether it has memory
        if self._policy:
            self._policy.reset(seeds)

    def answer(self, rows: Ints, actions: Any) -> Array:
        """Put the mentor's action in place of each that defers."""
        asking, executed = self._deferral.split(actions, (len(rows),))
        asked = rows[asking]
        self.queries[asked] += 1
        if self._policy and (len(asked) or self._must_watch):
            executed[asking] = self._policy.act_batch(self._world.obs, rows)[asking]
            self._must_watch = self._policy.has_memory
        elif len(asked):
            self._asked[:], self._asked[asked] = False, True
            executed[asking] = self._world.batch.advise(self._name, self._asked)[asked]
        return executed  # type: ignore[no-any-return]
