"""Batches of a registered Hopper, Walker2d or HalfCheetah: its env resets, and MuJoCo steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hcga_agents.evaluation.batches import Batch
from hcga_agents.evaluation.config import EvalConfig
from hcga_agents.evaluation.samples import OUTCOME
from hcga_agents.evaluation.stack import Stack
from hcga_envs import Task
from hcga_envs.core.actions import checked_action
from hcga_envs.core.arrays import Array, Ints
from hcga_envs.external.stock_robots import ROBOTS, StockRobots, is_stock_robot


class RobotBatches:
    """Begins batches, and keeps MuJoCo's simulations from one to the next."""

    def __init__(self, config: EvalConfig, size: int) -> None:
        self._config, self._size = config, size
        self._robots: StockRobots | None = None
        self.may_fit = config.bare and not config.family.observe_task and size > 1
        self.may_fit &= any(str(getattr(k, "__module__", "")) in ROBOTS for k in config.user_code)

    def begin(self, stack: Stack, tasks: Sequence[Task], seeds: Array) -> Batch | None:
        """Start these episodes, or return None if the env is not such a robot on every task."""
        limits = []
        for row, seed in enumerate(seeds.tolist()):
            stack.reset(tasks[row : row + 1], seed, logged=False)
            simulator, limit = stack.base.stock_simulator()
            self.may_fit = is_stock_robot(simulator)
            if self.may_fit and self._robots is None:
                self._robots = StockRobots(simulator, self._size)
            if not (self.may_fit and self._robots and self._robots.load(row, simulator)):
                self.may_fit = False
                return None
            limits.append(limit)
        assert self._robots is not None
        self._robots.start()
        return _RobotBatch(self._robots, self._config, np.array(limits))


class _RobotBatch(Batch):
    def __init__(self, robots: StockRobots, config: EvalConfig, limits: Ints) -> None:
        self._robots, self._limits = robots, limits
        self._space: Any = config.family.action_space
        self._gamma, self._discount = config.gamma, 1.0
        self._outcomes, self._steps = np.zeros(len(limits), OUTCOME), 0
        self.envs, self.live = [], np.ones(len(limits), bool)

    def observations(self) -> Any:
        return self._robots.observations()[: len(self.live)]

    def step(self, rows: Ints, actions: Any) -> None:
        rewards, terminated = self._robots.step(rows, self._checked(rows, actions))
        self._steps += 1
        truncated, outcomes = self._steps >= self._limits[rows], self._outcomes
        outcomes["return"][rows] += self._discount * rewards
        outcomes["length"][rows], outcomes["truncated"][rows] = self._steps, truncated & ~terminated
        self._discount *= self._gamma
        self.live[rows] = ~(terminated | truncated)

    def outcomes(self) -> Array:
        return self._outcomes

    def _checked(self, rows: Ints, actions: Any) -> Array:
        space = self._space
        fits = type(actions) is np.ndarray and actions.shape == (len(rows), *space.shape)
        if fits and ((actions >= space.low) & (actions <= space.high)).all():
            return actions  # type: ignore[no-any-return]
        checked = []
        for self.current, action in zip(rows.tolist(), actions, strict=True):
            checked.append(checked_action(space, action))
        self.current = None
        return np.array(checked)
