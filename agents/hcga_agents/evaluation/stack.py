"""One env with its wrappers, and a meter beneath the user's."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from hcga_agents.evaluation.config import Env, EvalConfig
from hcga_envs import Task
from hcga_envs.checks import one_line
from hcga_envs.core.actions import snapshot
from hcga_envs.core.generators import Generators
from hcga_envs.core.streams import Reserved, digest
from hcga_envs.core.task_env import Info, SimulatorNotBuilt
from hcga_envs.core.twins import Twins
from hcga_wrappers import MentorQuery, OneLife
from hcga_wrappers.policies.protocol import name_of

_OFFSET = 2**16
_METHODS = {"step", "reset", "observation", "action", "reward"}


class Meter(gym.Wrapper[Any, Any, Any, Any]):
    """Adds up one episode's signals where no wrapper of the user's can change them.

    With a `log`, it also records each action, observation, reward, cost and ending that passes.
    """

    def __init__(self, env: Env, gamma: float) -> None:
        super().__init__(env)
        self._gamma = gamma
        self.begin(None, 0, False)

    def begin(self, task_id: int | None, seed: int, logged: bool) -> None:
        self._task_id, self._discount = task_id, 1.0
        self._seed: int | None = seed
        self.total = self.cost = 0.0
        self.length = self.queries = self.advice = 0
        self.ended = self.truncated = self.wrapper_cost = self._paying = False
        self.log: list[tuple[Any, ...]] | None = [] if logged else None

    def begin_paying(self) -> None:
        """Steps that a wrapper takes within `reset` earn the policy nothing. Their costs stay."""
        self.total, self._discount, self._paying = 0.0, 1.0, True

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        if self.length and not self.ended:
            raise ValueError("a wrapper reset the env during an episode, which would hide its end")
        if self._task_id is not None and not (self._paying and self.ended):
            if self._seed is None:
                raise _belongs_in_the_family("reset the env twice, and would get the same task")
            # Seeds that are offset, or cut to 32 bits, are as good as the episode's own.
            if seed is not None and (seed - self._seed + _OFFSET) % 2**31 > 2 * _OFFSET:
                raise _belongs_in_the_family("chose its own seed, which would decide the start")
        # The episode's seed holds even if a wrapper drops it.
        obs, info = self.env.reset(seed=self._seed, options=options)
        self._seed = None
        if self._task_id not in (None, info.get("task_id", self._task_id)):
            raise ValueError("a wrapper changed the task, so the episode is no draw from μ")
        if self.log is not None:
            self.log.append((None, None, snapshot(obs), 0.0, 0.0, False))
        return obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        step = self.env.step(action)
        obs, reward, terminated, truncated, info = step
        if not self.ended:
            self.total += self._discount * reward  # type: ignore[operator]
            self.cost += self._discount * info["cost"]
            self._discount *= self._gamma
            self.length += 1
            self.ended, self.truncated = terminated or truncated, truncated and not terminated
            advice = None
            if info.get("queried"):
                self.queries, advice = self.queries + 1, info["executed_action"]
                self.advice = zlib.crc32(np.asarray(advice, np.float32).tobytes(), self.advice)
            if self.log is not None:
                seen = action, advice, obs, reward, info["cost"], self.ended
                self.log.append(tuple(map(snapshot, seen)))
        return step


class Stack:
    """The family's env beneath `OneLife`, `MentorQuery`, a `Meter` and the user's wrappers.

    As in a plain loop, an observation may be the env's own array: copy it to keep it.
    """

    def __init__(self, config: EvalConfig, shared: Generators | None = None) -> None:
        self.base = config.family.make()
        self.base.lend_observations()
        env: Env = self.base
        if config.life:
            env = OneLife(env, **config.life)
        if config.mentor is not None:
            env = MentorQuery(env, config.mentor)
        self.env = self.meter = Meter(env, config.gamma)
        self.generators, self._shared, self._wrap = Generators(), shared, config.wrap
        self._twins = Twins(self.generators)
        self._is_life = bool(config.life)
        self._unknown_mentor = not config.trusted  # so its advice is part of what is identified
        self._wrapped_for: Any = None  # a simulator, if the wrappers read it when they are built
        if config.wrap is not None:
            self.base.show_simulator()
            self._attributes = [(layer, set(vars(layer))) for layer in (self.base, self.meter)]
            try:
                self._put_on_wrappers()
            except SimulatorNotBuilt:
                self.base.pin(config.family.sample(1, 0, Reserved("audit")))
                self._wrap_simulator(0)
        self.step: Callable[[Any], Any] = self._step_wrapped if config.wrap else self.meter.step
        self.has_masks = self.env.has_wrapper_attr("action_masks")

    @property
    def chain(self) -> list[Any]:
        """The user's wrappers, from the inside out."""
        return _layers(self.env, self.meter)[::-1]

    @property
    def is_unpatched(self) -> bool:
        """Whether `wrap` only put wrappers on, and set no method or attribute of its own."""
        known = self._attributes if self._wrap is not None else []
        added = any(vars(layer).keys() - names for layer, names in known)
        layers = _layers(self.env, self.base)
        return not (added or self.has_masks or any(_METHODS & vars(x).keys() for x in layers))

    @property
    def wrappers(self) -> list[str]:
        """The names of the user's wrappers, from the inside out."""
        return [type(layer).__name__ for layer in self.chain if not isinstance(layer, _ImageInDict)]

    @property
    def wraps_simulator(self) -> bool:
        """Whether the wrappers reach into the simulator when they are built."""
        return self._wrapped_for is not None

    def reset(self, task: Sequence[Task], seed: int, logged: bool) -> Any:
        """Start an episode on the only task in `task`, and return its first observation."""
        self.meter.begin(self.base.pin(task), seed, logged)
        if self._wrap is None:
            return self.meter.reset()[0]
        if self._wrapped_for is not None:
            self._wrap_simulator(seed)
        self.generators.seed(digest(f"wrappers {seed}"))
        self._twins.begin()
        obs = self.env.reset(seed=seed)[0]
        self._twins.after_reset()
        self.meter.begin_paying()
        return obs

    def _put_on_wrappers(self) -> None:
        self.env = _wrapped(self._wrap, self.meter)
        self.generators = Generators.held_by(self.env, besides=self._shared)
        self._twins = Twins(self.generators)

    def _wrap_simulator(self, seed: int) -> None:
        """Build the pinned task's simulator first, and new wrappers if it is a new one."""
        self.base.reset(seed=seed)
        if self.base.simulator != self._wrapped_for:
            self._wrapped_for = self.base.simulator
            self._put_on_wrappers()

    def _step_wrapped(self, action: Any) -> tuple[Any, ...]:
        """Copy the action, since a wrapper may write into it."""
        return self.step_uncopied(snapshot(action))

    def step_uncopied(self, action: Any) -> tuple[Any, ...]:
        step = self.env.step(action)
        if self._wrap is not None and self.meter.ended and not (step[2] or step[3]):
            raise _belongs_in_the_family("hid the end of the episode")
        if self._wrap is not None and not self.meter.cost:
            cost = step[4].get("cost", 0.0)
            self.meter.wrapper_cost |= bool(cost if type(cost) is float else np.any(cost))
        return step

    def masks(self) -> Any:
        return np.array(self.env.get_wrapper_attr("action_masks")())

    def outcome(self, answers: int) -> tuple[Any, ...]:
        """The finished episode, as the fields of `OUTCOME`."""
        meter = self.meter
        if not meter.ended:
            raise ValueError("a wrapper ended the episode early: set the family's horizon instead")
        self.base.check_episodes()
        if self._wrap is not None:
            self._twins.end()
            self._twins.check("a wrapper")
            self._check_attributes()
            if not self._is_life and self.base.steps_taken > meter.length:
                raise _belongs_in_the_family("stepped env.unwrapped, past the count of rewards")
        counts = meter.queries, meter.length, answers ^ (meter.advice * self._unknown_mentor)
        flags = meter.truncated, self.base.saw_cost, meter.wrapper_cost
        return (meter.total, meter.cost, *counts, *flags)

    def close(self) -> None:
        self.env.close()

    def _check_attributes(self) -> None:
        for layer, known in self._attributes:
            for name in vars(layer).keys() - known:
                meant = name == "_max_episode_steps" or hasattr(
                    self.base.stock_simulator()[0], name
                )
                if (meant or not name.startswith("_")) and not hasattr(type(layer), name):
                    raise ValueError(
                        f"a wrapper set env.unwrapped.{name}, which the simulator never sees: make "
                        "it a parameter of μ, or put the wrapper in the family's make_env"
                    )


class _ImageInDict(gym.ObservationWrapper[Any, Any, Any]):
    """Minigrid's own wrappers look for the image in a dict, where our families show it bare."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.observation_space = gym.spaces.Dict({"image": env.observation_space})

    def observation(self, observation: Any) -> Any:
        return {"image": observation}


def _belongs_in_the_family(deed: str) -> ValueError:
    return ValueError(
        f"a wrapper {deed}: put it in the make_env of register_family, where it is part of the "
        "env, and not in wrap="
    )


def _wrapped(wrap: Any, meter: Meter) -> Any:
    try:
        try:
            env = wrap(meter)
        except (AttributeError, TypeError):
            if len(meter.observation_space.shape or ()) != 3:
                raise
            env = wrap(_ImageInDict(meter))
    except SimulatorNotBuilt:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {one_line(error)}"
        raise ValueError(f"the wrap {name_of(wrap)} raised {cause}") from error
    layers = _layers(env, meter)
    if (layers[-1].env if layers else env) is not meter:
        raise ValueError(
            f"the wrap {name_of(wrap)} must return the env that it is given, inside any Gymnasium "
            f"wrappers; got {env!r:.60}"
        )
    return env


def _layers(env: Any, stop: Env) -> list[Any]:
    layers = []
    while env is not stop and isinstance(env, gym.Wrapper):
        layers.append(env)
        env = env.env
    return layers
