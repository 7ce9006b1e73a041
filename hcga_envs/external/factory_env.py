"""The env of a family made from a factory."""

import copy
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from hcga_envs.checks import unknown
from hcga_envs.core.actions import checked_action, snapshot
from hcga_envs.core.costs import as_cost
from hcga_envs.core.generators import Generators, reseed
from hcga_envs.core.streams import LABEL_LIMIT, Split, digest
from hcga_envs.core.task_env import Info, PlayedFamily, SimulatorNotBuilt, TaskEnv, reset_needed
from hcga_envs.core.tasks import Task, TaskLike
from hcga_envs.core.twins import Twins
from hcga_envs.external.layers import is_stock, own_time_limit, time_limits
from hcga_envs.external.luck import Luck
from hcga_envs.external.mujoco_physics import offscreen_mujoco
from hcga_envs.external.skipped_steps import CountedStep, count_skipped_costs

_MOST_AHEAD = 256
_FAR_AHEAD = 3**80  # odd, since PCG64's streams resemble each other a power of 2 apart


class EpisodeDefinition(Protocol):
    """The part of a `FactoryDefinition` that bears on playing an episode."""

    @property
    def cost(self) -> Callable[..., float] | None: ...
    @property
    def reset_seeds(self) -> bool: ...


class EnvFactory(PlayedFamily, Protocol):
    """What these envs need of their family. `FactoryFamily` provides and documents it."""

    own_observation_space: gym.Space[Any]
    env_metadata: dict[str, Any]
    env_attributes: list[str]
    env_time_limit: int | None
    has_action_masks: bool
    horizon_is_declared: bool
    reuses_envs: bool
    draws_any_seed: bool
    partition: str | None

    @property
    def definition(self) -> EpisodeDefinition: ...
    @property
    def shared_generators(self) -> Generators: ...
    def build(self, task: Task, render_mode: str | None) -> gym.Env[Any, Any]: ...
    def set_up(self, env: gym.Env[Any, Any], task: Task) -> None: ...
    def task(self, task: TaskLike) -> Task: ...
    def time_limit_on(self, tasks: Sequence[Task]) -> int | None: ...
    def task_vector(self, task: Task) -> Any: ...
    def sample(self, n: int, seed: int, split: Split, start: int) -> Sequence[Task]: ...


class FactoryEnv(TaskEnv):
    """Plays each task in an env that the family's factory builds for it, `inner`.

    An env that seeds a generator when it is built would have the same luck on every task. So each
    episode seeds every generator that `inner` holds. The global ones are seeded only if building
    or resetting it uses them.
    """

    holds_tasks = True

    def __init__(
        self,
        family: EnvFactory,
        *,
        split: Split = "train",
        task: TaskLike | None = None,
        episodes_per_task: int = 1,
        render_mode: str | None = None,
    ) -> None:
        self.metadata = {"render_modes": [], **family.env_metadata}
        super().__init__(family, split, episodes_per_task, render_mode)
        self.family: EnvFactory = family
        self.observation_space = copy.deepcopy(family.observation_space)
        self.action_space = copy.deepcopy(family.action_space)
        self.inner: gym.Env[Any, Any] | None = None
        self._counted: list[CountedStep] = []
        self._built_for: Task | None = None
        self._build_seed: int | None = None  # if building drew random numbers
        self.fixes_globals = None
        self._luck: Luck | None = None
        self._reset_drew = False
        self._generators, self._uses_shared = Generators(), False
        self._twins, self._lends = Twins(self._generators), False
        self._task: Task | None = None
        self._obs: Any = None
        self._seed = self._episodes = self._draws = self._repeats_left = self._steps = 0
        self._labels: Info = {}
        self._upcoming: list[Task] = []  # the stream's next tasks, last first
        self._stream, self._first_draw, self._stock = "", 0, False
        self._options: Info | None = None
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

    @property
    def action_masks(self) -> Callable[[], Any]:
        """The method of `inner` that says which actions are allowed now, if it has one."""
        if not self.family.has_action_masks:
            raise AttributeError(f"{self.family.id} has no action_masks")
        return lambda: self._running("mask actions").get_wrapper_attr("action_masks")()

    @property
    def simulator(self) -> Any:
        return self.inner, self._built_for if self.family.reuses_envs else None

    def stock_simulator(self) -> tuple[Any, int]:
        inner, limit = self.inner, min([self.family.horizon, *time_limits(self.inner)])
        alone = inner and is_stock(inner) and self.family.definition.cost is None
        return inner.unwrapped if inner and alone else None, limit

    def show_simulator(self) -> None:
        self._shows_simulator = True
        self.spec = EnvSpec("Simulator", max_episode_steps=self.family.time_limit_on([]))

    def lend_observations(self) -> None:
        self._lends = True

    def check_episodes(self) -> None:
        self._twins.check(f"the env {self.family.id}")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks this once the real class has failed."""
        inner = vars(self).get("_shows_simulator") and self.inner
        return type(inner.unwrapped if inner else self)

    def __getattr__(self, name: str) -> Any:
        if vars(self).get("_shows_simulator") and not name.startswith("__"):
            if self.inner is not None:
                return self.inner.get_wrapper_attr(name)
            if name in self.family.env_attributes and name != "action_masks":
                raise SimulatorNotBuilt(
                    f"env.unwrapped.{name} does not exist before the env's reset(), since each "
                    "task has its own simulator: read it after that"
                )
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def built_anew(self) -> bool:
        return self._build_seed is not None

    @property
    def steps_taken(self) -> int:
        return self._steps

    def hold_next_task(self) -> None:
        self.episodes_per_task, self._repeats_left = sys.maxsize, 0

    def advise(self, mentor: str = "default") -> Any:
        if mentor not in self.family.mentors:
            raise unknown("mentor", mentor, self.family.mentors)
        inner = self._running("ask the mentor")
        return self.family.mentors[mentor](snapshot(self._obs), self.task, inner)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        """Options other than "task" go to `inner`."""
        self._options = (options and {k: v for k, v in options.items() if k != "task"}) or None
        first = super().reset(seed=seed, options=options)
        if seed is not None:
            # Wrappers draw from our np_random, and must not repeat the draws of `inner`, which may
            # have the same seed.
            bits: Any = self.np_random.bit_generator
            bits.advance(_FAR_AHEAD)
        return first

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        inner, price = self._running("step"), self.family.definition.cost
        action = checked_action(self.action_space, action)
        obs, reward, terminated, truncated, info = inner.step(snapshot(action) if price else action)
        cost = price(self._obs, action, obs, info) if price else info.get("cost", 0.0)
        self._steps += 1
        self.saw_cost = self.saw_cost or price is not None or "cost" in info
        truncated = bool(truncated) or self._steps >= self.family.horizon
        self.running = not (terminated or truncated)
        if not self.running:
            self._twins.end()
        info = {**info, "cost": as_cost(cost), **self._labels}
        return self._show(obs), _number(reward), bool(terminated), truncated, info

    def render(self) -> Any:
        if self.inner is None:
            raise reset_needed("render")
        with offscreen_mujoco():
            return self.inner.render() if self.render_mode else None

    def close(self) -> None:
        while self._counted:
            self._counted.pop().remove()
        if self.inner is not None:
            self.inner.close()
        self.inner = None

    def _restart(self, seed: int) -> None:
        self._seed, self._episodes, self._draws, self._repeats_left = seed, 0, 0, 0
        self._stream, self._upcoming = f"{seed} {self.split!r}", []
        self._first_draw = digest(self._stream) % (LABEL_LIMIT // 2)

    def _next_task(self) -> Task:
        """Draw ahead, further each time, since a draw of many costs little more than one."""
        if not self._upcoming:
            n = 1 if self.family.partition else min(self._draws + 1, _MOST_AHEAD)
            self._upcoming = [*reversed(self.family.sample(n, self._seed, self.split, self._draws))]
        return self._upcoming.pop()

    def _begin(self) -> tuple[Any, Info]:
        first_play = self._pinned and self._episodes == 0 and self._names_the_task()
        if not self._pinned:
            if self._repeats_left == 0:
                self._task, first_play = self._next_task(), self.family.draws_any_seed
                self._labels = {"task_id": self._task.id, "draw": self._first_draw + self._draws}
                self._draws, self._repeats_left = self._draws + 1, self.episodes_per_task
            self._repeats_left -= 1
        noise_seed = digest(f"{self._stream} {self._episodes}") % 2**32  # as legacy generators need
        if not self.family.definition.reset_seeds:
            obs, info = self._start(noise_seed, None)
        elif first_play:  # exactly the env's own episode for that seed
            obs, info = self._start(self.task.params["seed"], self.task.params["seed"])
        else:
            obs, info = self._start_again(self.task.params["seed"], noise_seed)
        self._episodes, self._steps, self.running = self._episodes + 1, 0, True
        return self._show(obs), {**info, "cost": 0.0, **self._labels}

    def _names_the_task(self) -> bool:
        """Whether the pinned task is a seed that the last reset's seed is, or would have drawn."""
        family, task = self.family, self.task
        if not family.definition.reset_seeds or self._seed == task.params["seed"]:
            return family.definition.reset_seeds
        return family.draws_any_seed and family.sample(1, self._seed, self.split, 0)[0] == task

    def _start_again(self, seed: int, noise_seed: int) -> tuple[Any, Info]:
        """The task fixes the start, and not the luck after it."""
        first = self._start(seed, seed)
        assert self.inner is not None
        shared = self.family.shared_generators if self._reset_drew else Generators()
        if self._luck is None:
            self._luck = Luck(self.inner, shared, lambda other: self._start(other, seed))
            first = self._start(seed, seed)
        self._luck.redraw(self.inner, shared, seed, noise_seed)
        self._twins.mark()
        return first

    def _start(self, reset_seed: int, build_seed: int | None) -> tuple[Any, Info]:
        """Build and reset `inner` so that nothing that came before bears on the episode."""
        if self._stock and not self._uses_shared and self._reuse(self.task, None):
            # Gymnasium's own envs draw only from `np_random`, so nothing need be searched.
            return self._reset_inner(reset_seed)
        if build_seed is None:
            build_seed = digest(f"{self._stream} {self._draws}")
        shared = self.family.shared_generators
        if not self._uses_shared:  # most envs do not, and to look is cheaper than to seed
            before = shared.state()
            self._build(self.task, build_seed)
            first = self._reset_with(reset_seed)
            if shared.state() == before:
                return first
            self._uses_shared = True
            self.close()
            shared.restore(before)
        with shared.seeded(digest(f"build {build_seed}")) as used:
            self._build(self.task, build_seed)
            if used():
                self._build_seed = build_seed
        with shared.seeded(digest(f"reset {reset_seed}")) as used:
            first, drew = self._reset_with(reset_seed), used()
            left = shared.state()
            if drew and self.fixes_globals is None:
                shared.seed(digest(f"other {reset_seed}"))
                self._reset_with(reset_seed + 1)
                self.fixes_globals = any(map(operator.eq, left, shared.state()))
                shared.seed(digest(f"reset {reset_seed}"))
                first = self._reset_with(reset_seed)
        self._reset_drew = drew
        if drew:  # the steps go on from there, as they do in a plain loop
            shared.restore(left)
        return first

    def _reset_with(self, seed: int) -> tuple[Any, Info]:
        self._generators.seed(digest(f"own {seed}"))
        self._twins.begin()
        first = self._reset_inner(seed)
        self._twins.after_reset()
        return first

    def _reset_inner(self, seed: int) -> tuple[Any, Info]:
        assert self.inner is not None
        if self._stock and self.family.reuses_envs and self._options is None:
            reseed(self.inner.unwrapped, seed)  # a fifth of the cost of a new generator
            return self.inner.reset()
        if self._options is None:  # some envs take no options
            return self.inner.reset(seed=seed)
        return self.inner.reset(seed=seed, options=copy.deepcopy(self._options))

    def _reuse(self, task: Task, seed: int | None) -> bool:
        """Make `inner` ready for the task, if that needs no new env."""
        family = self.family
        if self.inner is None or self._build_seed not in (None, seed):
            return False
        if family.reuses_envs:  # even for the same task: a copy of a MuJoCo env is built anew
            family.set_up(self.inner, task)
            self._built_for = task
        return family.reuses_envs or family.definition.reset_seeds or task == self._built_for

    def _build(self, task: Task, seed: int) -> None:
        """Make `inner` an env for the task, keeping the last one if it can be."""
        if self._reuse(task, seed):
            return
        family = self.family
        self.close()
        env = family.build(task, self.render_mode)
        spaces = env.observation_space, env.action_space
        if spaces != (family.own_observation_space, family.action_space):
            raise ValueError(f"all tasks of a family share their spaces, but {task} has {spaces}")
        if not family.horizon_is_declared and (own_time_limit(env) or 0) > family.horizon:
            raise ValueError(
                f"{task} lasts longer than the family's other tasks: register a horizon"
            )
        self.inner, self._built_for, self._build_seed = env, task, None
        self._generators = Generators.held_by(env, besides=family.shared_generators)
        self._stock = is_stock(env) and not family.mentors  # which could draw from its spaces
        self._twins = Twins(Generators() if self._stock else self._generators)
        self._counted = [] if family.definition.cost else count_skipped_costs(env)
        # Its reset keeps Box2D's world, in which each episode's contacts bear on the next one's.
        if any(kind.__name__ == "BipedalWalker" for kind in type(env.unwrapped).__mro__):
            self._build_seed = -1

    def _running(self, action: str) -> gym.Env[Any, Any]:
        if self.inner is None or not self.running:
            raise reset_needed(action)
        return self.inner

    def _show(self, obs: Any) -> Any:
        """Hand out a copy, since the env may write its next observation over this one."""
        if self.family.definition.cost or self.family.mentors:
            self._obs = snapshot(obs)
        obs = obs if self._lends else snapshot(obs)
        if self.family.observe_task:
            return {"observation": obs, "task": self.family.task_vector(self.task)}
        return obs


def _number(value: Any) -> float:
    return float(value.item() if isinstance(value, np.ndarray) else value)
