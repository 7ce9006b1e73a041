"""A compiled family's native `VectorEnv`."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from hcga_envs.checks import unknown
from hcga_envs.core.arrays import Array, Flags, Floats, Ints
from hcga_envs.core.cached import without_cached
from hcga_envs.core.streams import Split, fresh_seed, seed_word
from hcga_envs.core.task_env import Info, reset_needed
from hcga_envs.core.task_vector_env import TaskVectorEnv, as_many, read_autoreset_mode
from hcga_envs.core.tasks import Task, TaskLike
from hcga_envs.engine import stepping
from hcga_envs.engine.batch import BatchFamily

_MODES = {
    AutoresetMode.NEXT_STEP: stepping.NEXT_STEP,
    AutoresetMode.SAME_STEP: stepping.SAME_STEP,
    AutoresetMode.DISABLED: stepping.HOLD,
}
_RENDER_MODES = ["ansi", "rgb_array"]

Seeds = int | Sequence[int | None] | None


class CompiledVectorEnv(TaskVectorEnv):
    """Many copies of a compiled family, stepped in one call.

    Seeded with s, copy i equals a single env seeded s + i. `threads` splits each step over that
    many cores, with identical results; it pays from some ten thousand copies.
    `max_episode_steps` truncates as `TimeLimit` would around each copy.
    """

    holds_tasks = True

    def __init__(
        self,
        family: BatchFamily,
        num_envs: int = 1,
        *,
        split: Split = "train",
        task: TaskLike | Sequence[TaskLike] | None = None,
        episodes_per_task: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        threads: int = 1,
        max_episode_steps: int = stepping.NO_LIMIT,
    ) -> None:
        if render_mode is not None and render_mode not in _RENDER_MODES:
            raise unknown("render_mode", render_mode, _RENDER_MODES)
        self.batch = family.batch_type(
            family, num_envs, split, episodes_per_task, threads, max_episode_steps
        )
        self.family, self.num_envs, self.render_mode = family, self.batch.n, render_mode
        self.autoreset_mode = read_autoreset_mode(autoreset_mode)
        self.metadata = {
            "autoreset_mode": self.autoreset_mode,
            "render_modes": _RENDER_MODES,
            "render_fps": family.render_fps,
        }
        self.single_observation_space = copy.deepcopy(family.observation_space)
        self.single_action_space = copy.deepcopy(family.action_space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._mode = _MODES[self.autoreset_mode]
        self.batch.seed(_consecutive(fresh_seed(), self.num_envs))
        self.set_task(task)

    @property
    def tasks(self) -> Sequence[Task]:
        """The task of each copy."""
        return self.batch.tasks

    @property
    def has_dense_infos(self) -> bool:
        return type(self).step is CompiledVectorEnv.step

    def hold_tasks(self) -> None:
        self.batch.hold()

    def release_tasks(self, chosen: Flags) -> None:
        self.batch.release(chosen)

    def undo_reset(self, chosen: Flags) -> None:
        self.batch.unreset(chosen)

    def set_task(self, task: TaskLike | Sequence[TaskLike] | None) -> None:
        """Pin one task for all copies or one for each; None returns to μ. Reset before stepping."""
        self.batch.pin(None if task is None else as_many(task))
        self._ready = False

    def advise(self, mentor: str = "default", asked: Flags | None = None) -> Array:
        """Return a mentor's action for each copy that is asked (by default, each running one)."""
        actions = self.batch.advise(mentor, self.batch.running if asked is None else asked)
        return actions.astype(self.single_action_space.dtype)

    def reset(self, *, seed: Seeds = None, options: Info | None = None) -> tuple[Any, Info]:
        """Start episodes. Options: `reset_mask` chooses the copies, and `task` pins tasks."""
        options = options or {}
        if "task" in options:
            self.set_task(options["task"])
        chosen = np.asarray(options.get("reset_mask", self.batch.everyone))
        if not (self._ready or chosen.all()):
            raise reset_needed("reset only some copies")
        if isinstance(seed, Sequence | np.ndarray):
            if len(seed) != self.num_envs:
                raise ValueError(f"give one seed or {self.num_envs}, got {len(seed)}")
            words = np.array([seed_word(0 if each is None else each) for each in seed], np.uint64)
            self.batch.seed(words, chosen & [each is not None for each in seed])
        elif seed is not None:
            self.batch.seed(_consecutive(seed, self.num_envs), chosen)
            super().reset(seed=int(seed))
        obs = self.batch.show(self.batch.reset(chosen))
        self._ready = True
        labels = np.array([self.batch.records["task_id"], self.batch.records["draw"]])
        return obs, _info(np.zeros(self.num_envs), labels * chosen, chosen)

    def step(self, actions: Any) -> tuple[Any, Floats, Flags, Flags, Info]:
        batch, mode = self.batch, self._mode
        if not self._ready or (mode == stepping.HOLD and not batch.running.all()):
            raise reset_needed("step")
        shows_task = self.family.observe_task
        old_tasks = batch.task_vectors() if shows_task and mode == stepping.SAME_STEP else None
        obs, final_obs, signals, ends, labels = batch.step(actions, mode)
        terminated, truncated = ends[0], ends[1]
        info = _info(signals[1], labels, batch.everyone)
        if mode == stepping.SAME_STEP and b"\1" in (ended := terminated | truncated).tobytes():
            final = np.zeros(self.num_envs), np.zeros((2, self.num_envs), np.int64)
            self._split_endings(info["cost"], labels, ended, batch.records, *final)
            info["final_info"], info["_final_info"] = _info(*final, ended), ended
            info["final_obs"] = _final_observations(final_obs, old_tasks, ended)
            info["_final_obs"] = ended.copy()
        return batch.show(obs) if shows_task else obs, signals[0], terminated, truncated, info

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return tuple(self.batch.render(index, self.render_mode) for index in range(self.num_envs))

    def __getstate__(self) -> dict[str, Any]:
        return without_cached(self)

    @functools.cached_property
    def _split_endings(self) -> Callable[..., None]:
        step = np.zeros(self.num_envs), np.zeros((2, self.num_envs), np.int64)
        return stepping.split_endings.entry(*step, self.batch.everyone, self.batch.records, *step)


def _consecutive(seed: int, count: int) -> Array:
    if seed_word(seed) == seed < 2**63:
        return np.arange(count, dtype=np.uint64) + np.uint64(seed)
    return np.array([seed_word(int(seed) + index) for index in range(count)], np.uint64)


def _info(costs: Floats, labels: Ints, present: Flags) -> Info:
    return {
        "cost": costs,
        "_cost": present.copy(),
        "task_id": labels[0],
        "_task_id": present.copy(),
        "draw": labels[1],
        "_draw": present.copy(),
    }


def _final_observations(obs: Array, tasks: Array | None, ended: Flags) -> Array:
    """Gymnasium's form: an object array with None for the copies that go on."""
    final = np.empty(len(ended), object)  # all None
    if obs.ndim == 1 and tasks is None:
        final[ended] = obs[ended]
        return final
    rows = obs[ended].tolist() if obs.ndim == 1 else obs[ended]
    if tasks is not None:
        rows = [{"observation": o, "task": t} for o, t in zip(rows, tasks[ended], strict=True)]
    final[ended] = np.fromiter(rows, object, len(rows))
    return final
