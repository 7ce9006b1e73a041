"""Reading what another's env and its wrappers are."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

_STOCK = tuple(
    f"gymnasium.envs.{group}." for group in ("box2d", "classic_control", "mujoco", "toy_text")
)
_MADE_WITH = gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker


def own_time_limit(env: Any) -> int | None:
    """The step limit that an env declares, in Gymnasium's way or in Minigrid's."""
    spec, fallback = env.unwrapped.spec, getattr(env.unwrapped, "max_steps", None)
    limit = min(time_limits(env), default=None) or (spec and spec.max_episode_steps) or fallback
    return int(limit) if isinstance(limit, int | np.integer) else None


def time_limits(env: Any) -> Iterator[int]:
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):  # which has no spec if the env has none
            yield env._max_episode_steps
        env = env.env


def is_stock(env: Any) -> bool:
    """Whether it is one of Gymnasium's own, as `gym.make` gives it."""
    if "reset" in vars(env) or "step" in vars(env):
        return False
    if type(env) in _MADE_WITH:
        return is_stock(env.env)
    return type(env).__module__.startswith(_STOCK)
