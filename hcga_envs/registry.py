"""Families by id, for `hcga_envs.family` and for `gym.make`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from hcga_envs.checks import unknown

if TYPE_CHECKING:
    from hcga_envs.core.base import Family, MuLike

_ENV_SETTINGS = ("split", "task", "episodes_per_task", "render_mode")
_VECTOR_SETTINGS = (*_ENV_SETTINGS, "autoreset_mode", "threads")

# Something that builds a family from `mu` and options, or "module:name" of such a thing.
Definition = Callable[..., "Family"] | str
_DEFINITIONS: dict[str, Definition] = {}


def register(family_id: str, definition: Definition) -> None:
    """Make a family known to `hcga_envs.family`, `gym.make` and `gym.make_vec`."""
    if family_id in _DEFINITIONS or family_id in gym.registry:
        raise ValueError(f"the id {family_id!r} is already registered: choose another")
    # Our envs check order and actions themselves, faster than Gymnasium's wrappers do.
    gym.register(
        family_id,
        entry_point=f"{__name__}:make_env",
        vector_entry_point=f"{__name__}:make_vector_env",
        order_enforce=False,
        disable_env_checker=True,
        kwargs={"family_id": family_id},
    )
    _DEFINITIONS[family_id] = definition


def families() -> list[str]:
    """List the ids of all registered families."""
    return list(_DEFINITIONS)


def family(family_id: "str | Family", mu: "MuLike" = None, **options: Any) -> "Family":
    """Build a family by id, or change the μ and options of one already built.

    >>> family("hcga/Cliff-v0", mu={"slip": 0.1}, size=7).observation_space
    Discrete(49)
    """
    if not isinstance(family_id, str):
        if not hasattr(family_id, "sample"):
            raise ValueError(f"expected a family or its id, got {family_id!r:.60}")
        return family_id if mu is None and not options else family_id.replace(mu, **options)
    name = family_id.removeprefix("hcga_envs:")
    if name not in _DEFINITIONS:
        raise unknown("family", name, _DEFINITIONS)
    definition = _DEFINITIONS[name]
    build: Any = load_env_creator(definition) if isinstance(definition, str) else definition
    built: Family = build(mu, **options)
    built.id = name
    return built


def make_env(family_id: str, **kwargs: Any) -> gym.Env[Any, Any]:
    """The entry point of `gym.make`."""
    settings = {name: kwargs.pop(name) for name in _ENV_SETTINGS if name in kwargs}
    return family(family_id, **kwargs).make(**settings)


def make_vector_env(
    family_id: str, num_envs: int = 1, **kwargs: Any
) -> gym.vector.VectorEnv[Any, Any, Any]:
    """The entry point of `gym.make_vec`."""
    settings = {name: kwargs.pop(name) for name in _VECTOR_SETTINGS if name in kwargs}
    if "max_episode_steps" in kwargs:
        kwargs["horizon"] = kwargs.pop("max_episode_steps")
    return family(family_id, **kwargs).make_vec(num_envs, **settings)
