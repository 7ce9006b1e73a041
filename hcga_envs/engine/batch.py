"""A batch of copies of a compiled family, without Gymnasium's conventions on top."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from hcga_envs._jit.kernels import Rules
from hcga_envs.checks import whole_number
from hcga_envs.core.actions import without_rounding
from hcga_envs.core.arrays import Array, Flags, Floats, Image, Ints, Record
from hcga_envs.core.cached import without_cached
from hcga_envs.core.streams import Split, salt
from hcga_envs.core.task_env import PlayedFamily, outside_space, reset_needed
from hcga_envs.core.tasks import TaskLike
from hcga_envs.engine import stepping
from hcga_envs.engine.noise import STREAM
from hcga_envs.engine.sampler import Sampler, Tasks

MAX_BATCH_BYTES = 2**33
NO_LIMIT = stepping.NO_LIMIT


class BatchFamily(PlayedFamily, Protocol):
    """What a batch needs of its family. `CompiledFamily` provides and documents these."""

    copy_type: np.dtype[Any]
    task_type: np.dtype[Any]
    own_observation_space: gym.Space[Any]
    render_fps: int
    batch_type: "type[EnvBatch]"

    @property
    def is_built_in(self) -> bool: ...
    @property
    def rules(self) -> Rules: ...
    @property
    def sampler(self) -> Sampler: ...
    def mentor_rules(self, mentor: str) -> Rules: ...
    def tasks(self, tasks: Sequence[TaskLike]) -> Tasks: ...
    def text(self, task: Record, state: Record) -> str: ...
    def picture(self, task: Record, state: Record) -> Image: ...


class EnvBatch:
    """`n` copies of an env in one structured array, `records`. Learners step these directly."""

    continuous_actions: np.dtype[Any] | None = None  # their type, if not the action space's

    def __init__(
        self,
        family: BatchFamily,
        n: int,
        split: Split = "train",
        episodes_per_task: int = 1,
        threads: int = 1,
        max_episode_steps: int = NO_LIMIT,
    ) -> None:
        self.family, self._salt = family, salt(split)
        self.n = whole_number("num_envs", n, high=MAX_BATCH_BYTES // family.copy_type.itemsize)
        self._threads = whole_number("threads", threads, high=1024)
        repeats = whole_number("episodes_per_task", episodes_per_task, high=2**31)
        cap = whole_number("max_episode_steps", max_episode_steps, high=NO_LIMIT)
        self._schedule = stepping.Schedule(family.horizon, repeats, cap)
        # Our own families write all of each observation. Anyone's might leave gaps.
        self._allocate = np.empty if family.is_built_in else np.zeros
        self._words = np.zeros((self.n, family.copy_type.itemsize // 8), np.int64)
        self.everyone = np.ones(self.n, bool)
        self._obs_shape = (self.n, *(family.own_observation_space.shape or ()))
        self._obs_type = family.own_observation_space.dtype
        self._action_shape = (self.n, *(family.action_space.shape or ()))
        self._action_type = np.dtype(np.int64)
        if isinstance(family.action_space, gym.spaces.Box):
            self._action_type = np.dtype(self.continuous_actions or family.action_space.dtype)

    def __getstate__(self) -> dict[str, Any]:
        return without_cached(self)

    @functools.cached_property
    def records(self) -> Array:
        return self._words.view(self.family.copy_type)[:, 0]

    @functools.cached_property
    def context(self) -> tuple[Any, ...]:
        """The leading arguments of the kernels that may start episodes."""
        return self.family.rules, self.records, self.family.sampler.source, self._schedule

    @property
    def running(self) -> Flags:
        return self.records["running"]

    @property
    def tasks(self) -> Tasks:
        if not (self.records["pinned"] | (self.records["episodes"] > 0)).all():
            raise reset_needed("name the task")
        return Tasks(self.family.task_type, self.records["task_words"].copy())

    def new_obs(self) -> Array:
        return self._allocate(self._obs_shape, self._obs_type)

    def new_actions(self) -> Array:
        return np.zeros(self._action_shape, self._action_type)

    def seed(self, seeds: Array, chosen: Flags | None = None) -> None:
        """Restart the chosen copies' streams from one 64-bit seed each."""
        seeds = np.broadcast_to(seeds, self.n).astype(np.uint64)
        stepping.seed_copies(self.records, seeds, self._salt, self._mask(chosen))

    def pin(self, tasks: Sequence[TaskLike] | None) -> None:
        """Pin one task for all copies or one for each; None returns them to μ."""
        records = self.records
        if tasks is not None:
            checked = self.family.tasks(tasks)
            if len(checked) not in (1, self.n):
                raise ValueError(f"give one task, or one for each of {self.n}; got {len(checked)}")
            records["task_words"] = checked.words
            records["task_id"] = records["draw"] = checked.ids
        records["pinned"], records["running"], records["repeats_left"] = tasks is not None, False, 0

    def hold(self) -> None:
        """Keep every copy on its task through resets, and lift the running episodes' limits."""
        self.records["repeats_left"] = self.records["limit"] = NO_LIMIT

    def release(self, chosen: Any = slice(None)) -> None:
        """Let the chosen copies' next resets draw new tasks."""
        self.records["repeats_left"][chosen] = 0

    def unreset(self, chosen: Flags) -> None:
        """Give back the noise of episodes just begun, which the caller will begin anew."""
        self.records["episodes"] -= chosen

    def reset(self, chosen: Flags | None = None) -> Array:
        """Start the chosen copies' next episodes, and return every copy's observation."""
        obs = self.new_obs()
        self._reset(self._mask(chosen), obs)
        return obs

    def step(self, actions: Any, mode: int) -> tuple[Array, Array, Floats, Flags, Ints]:
        """Step every copy. `stepping.step_copies` describes the five arrays returned."""
        n, given = self.n, actions
        actions = np.ascontiguousarray(actions)
        if actions.dtype != self._action_type or actions.shape != self._action_shape:
            actions = self.convert(actions, self._action_shape)
        obs = self._allocate(self._obs_shape, self._obs_type)
        final_obs = np.zeros_like(obs) if mode == stepping.SAME_STEP else obs
        signals, ends, labels = np.empty((2, n)), np.empty((2, n), bool), np.empty((2, n), np.int64)
        try:
            self._advance(mode, actions, obs, final_obs, signals, ends, labels, 0, n)
        except stepping.ActionOutsideSpace:
            actions = self._mended(actions, given)
            self._advance(mode, actions, obs, final_obs, signals, ends, labels, 0, n)
        return obs, final_obs, signals, ends, labels

    def bound_reset(self, obs: Array) -> Callable[[], Any]:
        """For a batch of one: the fastest call that resets it, into `obs`, and gives its labels."""
        return stepping.reset_copies.bind(*self.context, self.everyone, obs)

    def bound_step(self, actions: Array, obs: Array) -> Callable[[], Any]:
        """Likewise, one that takes `actions` and gives reward, cost, terminated and truncated."""
        return stepping.step_one.bind(self.family.rules, self.records, actions, obs)

    def convert(self, actions: Any, shape: tuple[int, ...]) -> Array:
        """Give actions the kernels' type, refusing other shapes and fractional indices."""
        given = np.asarray(actions)
        if given.shape != shape or not np.can_cast(given.dtype, self._action_type, "same_kind"):
            raise ValueError(
                f"expected actions from {self.family.action_space} with shape {shape}, "
                f"got {given.dtype} with shape {given.shape}: {actions!r:.80}"
            )
        return given.astype(self._action_type)

    def advise(self, mentor: str = "default", asked: Flags | None = None) -> Array:
        """Return a mentor's action for each copy that is asked, and zeros for the rest."""
        asked, actions = self._mask(asked), self.new_actions()
        if mentor not in self._advisers:
            fixed = self.family.mentor_rules(mentor), self.records, np.zeros(1, STREAM)
            entry = stepping.advise_copies.entry(*fixed, asked, actions)
            self._advisers[mentor] = functools.partial(entry, *fixed)
        if not self._advisers[mentor](asked, actions):
            raise reset_needed("ask the mentor")
        return actions

    def task_vectors(self) -> Array:
        """Each copy's task as the flat numbers that `observe_task` shows."""
        return structured_to_unstructured(self.records["task"], np.float32, copy=True)

    def show(self, obs: Array) -> Any:
        """Return a batch of observations in the family's observation space."""
        if self.family.observe_task:
            return {"observation": obs, "task": self.task_vectors()}
        return obs

    def render(self, index: int, mode: str) -> Any:
        # A copy, so that drawing cannot change the episode.
        copy = self._words[index].copy().view(self.family.copy_type).view(np.recarray)[0]
        if copy.episodes == 0:
            raise reset_needed("render")
        draw = self.family.text if mode == "ansi" else self.family.picture
        return draw(copy.task, copy.state)

    def _mended(self, actions: Array, given: Any) -> Array:
        """Forgive actions that pass a limit by rounding, and raise for any other."""
        rules, space = self.family.rules, self.family.action_space
        if isinstance(space, gym.spaces.Box):
            actions = without_rounding(space, actions)
        rows = actions.reshape(self.n, -1)
        if not (inside := ((rows >= rules.low) & (rows <= rules.high)).all(axis=1)).all():
            bad = int(inside.argmin())
            raise outside_space(np.asarray(given)[bad].tolist(), space, bad) from None
        return actions

    def _mask(self, chosen: Flags | None) -> Flags:
        if chosen is None:
            return self.everyone
        mask = np.array(chosen)
        if mask.shape != (self.n,) or mask.dtype != bool:
            raise ValueError(f"expected a mask of {self.n} booleans, got {chosen!r:.60}")
        return mask

    @functools.cached_property
    def _advisers(self) -> dict[str, Callable[..., bool]]:
        return {}

    @functools.cached_property
    def _reset(self) -> Callable[..., Any]:
        entry = stepping.reset_copies.entry(*self.context, self.everyone, self.new_obs())
        return functools.partial(entry, *self.context)

    @functools.cached_property
    def _advance(self) -> Callable[..., None]:
        step = self._step_kernel()
        return step if self._threads == 1 else functools.partial(_in_threads, step, self._threads)

    def _step_kernel(self) -> Callable[..., None]:
        obs, rows = self.new_obs(), (np.empty((2, self.n), kind) for kind in (float, bool, "i8"))
        example = 0, self.new_actions(), obs, obs, *rows, 0, 0
        return functools.partial(stepping.step_copies.entry(*self.context, *example), *self.context)


@functools.cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """One pool for each process: a forked child inherits the object but not its threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="hcga")


def _in_threads(step: Callable[..., None], threads: int, *args: Any) -> None:
    *shared, _, n = args
    spans = [(n * k // threads, n * (k + 1) // threads) for k in range(threads)]
    pool = _pool(os.getpid(), threads - 1)
    others = [pool.submit(step, *shared, *span) for span in spans[1:]]
    try:
        step(*shared, *spans[0])
    finally:
        for other in others:
            other.result()
