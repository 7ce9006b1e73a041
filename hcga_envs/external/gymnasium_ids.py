"""Building the envs that Gymnasium's registry names."""

import importlib
from collections.abc import Collection
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from hcga_envs.external.mujoco_physics import FIELDS, scale_physics


def find_id(name: str) -> str | None:
    """Import what registers an env, as `gym.make` does. Return its id, if it then exists."""
    module, _, env_id = name.rpartition(":")
    if module or env_id.startswith(("MiniGrid-", "BabyAI-")):
        importlib.import_module(module or "minigrid")
    return env_id if env_id in gym.registry else None


def make_by_id(name: str, /, **arguments: Any) -> gym.Env[Any, Any]:
    """Call `gym.make`. A MuJoCo env also takes the parameters of `scale_physics`."""
    factors = {key: arguments.pop(key) for key in physics_among(name, arguments)}
    env = gym.make(find_id(name) or name, disable_env_checker=True, **arguments)
    if factors:
        scale_physics(env, **factors)
    return env


def physics_among(name: str, parameters: Collection[str]) -> list[str]:
    """Those of the parameters that scale a MuJoCo env's physics, rather than go to its class."""
    if not (named := [key for key in parameters if key in FIELDS]) or not (env_id := find_id(name)):
        return []
    creator: Any = gym.spec(env_id).entry_point
    creator = load_env_creator(creator) if isinstance(creator, str) else creator
    kinds = getattr(creator, "__mro__", ())
    if not any(kind.__module__ == "gymnasium.envs.mujoco.mujoco_env" for kind in kinds):
        return []
    own = (getattr(vars(kind).get("__init__"), "__code__", None) for kind in kinds)
    taken = {key for code in own if code for key in code.co_varnames}
    return [key for key in named if key not in taken]
