"""The single and vector envs of a family made from a factory."""

import copy
import functools
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from hcga_envs.checks import unknown, whole_number
from hcga_envs.core.arrays import Flags
from hcga_envs.core.streams import LABEL_LIMIT, Split, digest
from hcga_envs.core.task_env import Info, TaskEnv, outside_space, reset_needed
from hcga_envs.core.tasks import Task, TaskLike
from hcga_envs.engine.vector import as_many, read_autoreset_mode

if TYPE_CHECKING:
    from hcga_envs.foreign.factories import FactoryFamily


class FactoryEnv(TaskEnv):
    """Plays each task in an env that the family's factory builds for it, `inner`."""

    def __init__(
        self,
        family: "FactoryFamily",
        *,
        split: Split = "train",
        task: TaskLike | None = None,
        episodes_per_task: int = 1,
        render_mode: str | None = None,
    ) -> None:
        self.metadata = {"render_modes": [], **family.env_metadata}
        super().__init__(family, split, episodes_per_task, render_mode)
        self.family: FactoryFamily = family
        self.observation_space = copy.deepcopy(family.observation_space)
        self.action_space = copy.deepcopy(family.action_space)
        self.inner: gym.Env[Any, Any] | None = None
        self._built_for: Task | None = None
        self._task: Task | None = None
        self._obs: Any = None
        self._seed = self._episodes = self._draws = self._repeats_left = self._steps = 0
        self._labels: Info = {}
        self.saw_cost = False
        self.set_task(task)

    @property
    def task(self) -> Task:
        if self._task is None:
            raise reset_needed("name the task")
        return self._task

    def set_task(self, task: TaskLike | None) -> None:
        if task is not None:
            self._task = self.family.task(task)
            self._labels = {"task_id": self._task.id, "draw": self._task.id}
        self._pinned, self.running, self._repeats_left = task is not None, False, 0

    def hold_next_task(self) -> None:
        """Draw a task at the next reset, and keep it through all that follow."""
        self.episodes_per_task, self._repeats_left = sys.maxsize, 0

    def advise(self, mentor: str = "default") -> Any:
        if mentor not in self.family.mentors:
            raise unknown("mentor", mentor, self.family.mentors)
        if not self.running:
            raise reset_needed("ask the mentor")
        return self.family.mentors[mentor](self._obs, self.task, self.inner)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if self.inner is None or not self.running:
            raise reset_needed("step")
        if not _holds(self.action_space, action):
            raise outside_space(action, self.action_space)
        obs, reward, terminated, truncated, info = self.inner.step(action)
        price = self.family.recipe.cost
        cost = price(self._obs, action, obs, info) if price else info.get("cost", 0.0)
        self._obs, self._steps = obs, self._steps + 1
        self.saw_cost = self.saw_cost or price is not None or "cost" in info
        truncated = bool(truncated) or self._steps >= self.family.horizon
        self.running = not (terminated or truncated)
        info = {**info, "cost": float(cost), **self._labels}
        return self._show(obs), float(reward), bool(terminated), truncated, info

    def render(self) -> Any:
        if self.inner is None:
            raise reset_needed("render")
        return self.inner.render() if self.render_mode else None

    def close(self) -> None:
        if self.inner is not None:
            self.inner.close()
        self.inner = None

    def _restart(self, seed: int) -> None:
        self._seed, self._episodes, self._draws, self._repeats_left = seed, 0, 0, 0

    def _begin(self) -> tuple[Any, Info]:
        stream = f"{self._seed} {self.split!r}"
        if not self._pinned:
            if self._repeats_left == 0:
                self._task = self.family.sample(1, self._seed, self.split, self._draws)[0]
                draw = digest(stream) % (LABEL_LIMIT // 2) + self._draws
                self._labels = {"task_id": self._task.id, "draw": draw}
                self._draws, self._repeats_left = self._draws + 1, self.episodes_per_task
            self._repeats_left -= 1
        noise_seed = digest(f"{stream} {self._episodes}") % 2**32  # as legacy generators need
        inner = self._env_for(self.task)
        if self.family.recipe.reset_seeds:
            self._obs, info = inner.reset(seed=self.task.params["seed"])
            inner.np_random = np.random.default_rng(noise_seed)
        else:
            self._obs, info = inner.reset(seed=noise_seed)
        self._episodes, self._steps, self.running = self._episodes + 1, 0, True
        return self._show(self._obs), {**info, "cost": 0.0, **self._labels}

    def _env_for(self, task: Task) -> gym.Env[Any, Any]:
        family = self.family
        if self.inner is not None and (family.recipe.reset_seeds or task == self._built_for):
            return self.inner
        self.close()
        env = family.build(task, self.render_mode)
        spaces = env.observation_space, env.action_space
        if spaces != (family.own_observation_space, family.action_space):
            raise ValueError(f"all tasks of a family share their spaces, but {task} has {spaces}")
        if not family.horizon_is_declared and (own_time_limit(env) or 0) > family.horizon:
            raise ValueError(
                f"{task} lasts longer than the family's other tasks: register a horizon"
            )
        self.inner, self._built_for = env, task
        return env

    def _show(self, obs: Any) -> Any:
        if self.family.observe_task:
            return {"observation": obs, "task": self.family.task_vector(self.task)}
        return obs


class FactoryVectorEnv(SyncVectorEnv):
    """Gymnasium's loop over single envs, with the task methods of a native vector env."""

    def __init__(
        self,
        family: "FactoryFamily",
        num_envs: int = 1,
        *,
        task: TaskLike | Sequence[TaskLike] | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threads: int = 1,
        **settings: Any,
    ) -> None:
        if threads != 1:
            raise ValueError(
                f"threads={threads!r} needs a compiled family: for {family.id}, pass "
                "vectorization_mode='async' to gym.make_vec"
            )
        builders = [functools.partial(family.make, **settings)] * whole_number("num_envs", num_envs)
        super().__init__(builders, autoreset_mode=read_autoreset_mode(autoreset_mode))
        self.family = family
        self.set_task(task)

    @property
    def saw_cost(self) -> bool:
        return any(self.get_attr("saw_cost"))

    @property
    def tasks(self) -> Sequence[Task]:
        return self.get_attr("task")

    def set_task(self, task: TaskLike | Sequence[TaskLike] | None) -> None:
        tasks: Sequence[Any] = [None] if task is None else as_many(task)
        if len(tasks) not in (1, self.num_envs):
            raise ValueError(f"give one task, or one for each of {self.num_envs}; got {len(tasks)}")
        for index, set_task in enumerate(env.get_wrapper_attr("set_task") for env in self.envs):
            set_task(tasks[index % len(tasks)])

    def advise(self, mentor: str = "default", asked: Flags | None = None) -> Any:
        actions = gym.vector.utils.create_empty_array(self.single_action_space, self.num_envs)
        for index in np.flatnonzero(self.get_attr("running") if asked is None else asked):
            actions[index] = self.envs[index].get_wrapper_attr("advise")(mentor)  # type: ignore[index]
        return actions

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        options = dict(options or {})
        if "task" in options:
            self.set_task(options.pop("task"))
        return super().reset(seed=seed, options=options)


def own_time_limit(env: gym.Env[Any, Any]) -> int | None:
    """The step limit that an env declares, in Gymnasium's way or in Minigrid's."""
    limit = env.spec.max_episode_steps if env.spec else None
    return limit or getattr(env.unwrapped, "max_steps", None)


def _holds(space: gym.Space[Any], action: Any) -> bool:
    if isinstance(space, gym.spaces.Box):  # `contains` would refuse float64 and lists
        values = np.asarray(action)
        inside = values.shape == space.shape and (values >= space.low) & (values <= space.high)
        return bool(np.all(inside))
    if isinstance(space, gym.spaces.Discrete) and isinstance(action, int | np.integer):
        return int(space.start) <= int(action) < int(space.start) + int(space.n)
    return space.contains(action)
