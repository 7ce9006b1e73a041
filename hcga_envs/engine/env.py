"""A compiled family's `gym.Env`."""

import copy
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from hcga_envs.core.actions import checked_action
from hcga_envs.core.arrays import Array
from hcga_envs.core.cached import without_cached
from hcga_envs.core.streams import Split, seed_word
from hcga_envs.core.task_env import Info, TaskEnv, reset_needed
from hcga_envs.core.tasks import Task, TaskLike
from hcga_envs.core.window import Window
from hcga_envs.engine import stepping
from hcga_envs.engine.batch import BatchFamily

RENDER_MODES = ["ansi", "rgb_array", "human"]


class CompiledEnv(TaskEnv):
    """One copy of a compiled family."""

    holds_tasks = True

    def __init__(
        self,
        family: BatchFamily,
        *,
        split: Split = "train",
        task: TaskLike | None = None,
        episodes_per_task: int = 1,
        render_mode: str | None = None,
    ) -> None:
        self.metadata = {"render_modes": RENDER_MODES, "render_fps": family.render_fps}
        super().__init__(family, split, episodes_per_task, render_mode)
        # Spaces carry a generator, so envs must not share them.
        self.observation_space = copy.deepcopy(family.observation_space)
        self.action_space = copy.deepcopy(family.action_space)
        self.batch = family.batch_type(family, 1, split, episodes_per_task)
        self._obs, self._action = self.batch.new_obs(), self.batch.new_actions()
        self._discrete = isinstance(self.action_space, gym.spaces.Discrete)
        self._window = Window(family.id, family.render_fps) if render_mode == "human" else None
        self._task_id = self._draw = 0
        self._running = False
        if task is not None:
            self.set_task(task)

    def __getstate__(self) -> dict[str, Any]:
        return without_cached(self)

    @property
    def task(self) -> Task:
        return self.batch.tasks[0]

    @property
    def steps_taken(self) -> int:
        return int(self.batch.records["steps"][0])

    def set_task(self, task: TaskLike | None) -> None:
        self.batch.pin(None if task is None else [task])
        self._running = False

    def pin(self, tasks: Sequence[Task]) -> int:
        self.batch.pin(tasks)
        self._running = False
        return int(self.batch.records["task_id"][0])

    def hold_next_task(self) -> None:
        self.batch.release()

    def continue_life(self) -> None:
        self.batch.hold()

    def advise(self, mentor: str = "default") -> Any:
        action = self.batch.advise(mentor)[0]
        return int(action) if self._discrete else action.astype(self.action_space.dtype)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if not self._running:
            raise reset_needed("step")
        try:
            if self._discrete:
                self._action[0] = operator.index(action)
            elif type(action) is np.ndarray and self._fits(action):
                self._action[0] = action
            else:
                self._action[0] = self.batch.convert(action, self._action.shape[1:])
            reward, cost, terminated, truncated = self._step()
        except (stepping.ActionOutsideSpace, TypeError, OverflowError):
            self._action[0] = checked_action(self.action_space, action)  # or raise
            reward, cost, terminated, truncated = self._step()
        if terminated or truncated:
            self._running = False
        if self._window:
            self.render()
        info = {"cost": cost, "task_id": self._task_id, "draw": self._draw}
        return self._observation(), reward, terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        frame = self.batch.render(0, self.render_mode)
        return self._window.show(frame) if self._window else frame

    def close(self) -> None:
        if self._window:
            self._window.close()

    def _fits(self, action: Array) -> bool:
        space = self.action_space
        return action.dtype == space.dtype and action.shape == space.shape

    def _restart(self, seed: int) -> None:
        self.batch.seed(np.array([seed_word(seed)], np.uint64))

    def _begin(self) -> tuple[Any, Info]:
        self._task_id, self._draw = self._reset()
        self._running = True
        if self._window:
            self.render()
        return self._observation(), {"cost": 0.0, "task_id": self._task_id, "draw": self._draw}

    @functools.cached_property
    def _step(self) -> Callable[[], Any]:
        return self.batch.bound_step(self._action, self._obs)

    @functools.cached_property
    def _reset(self) -> Callable[[], Any]:
        return self.batch.bound_reset(self._obs)

    @functools.cached_property
    def _observation(self) -> Callable[[], Any]:
        read: Callable[[], Any] = self._obs.item if self._obs.ndim == 1 else self._obs[0].copy
        if self.family.observe_task:
            return lambda: {"observation": read(), "task": self.batch.task_vectors()[0]}
        return read
