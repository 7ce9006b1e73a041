"""Any Gymnasium id as a family, with no registering."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from hcga_envs.core.family import MuLike
from hcga_envs.core.tasks import read_params
from hcga_envs.external.factory_family import FactoryFamily, define_family

_FAMILY_OPTIONS = "horizon", "partition", "observe_task"
_REGISTERED_ONLY = {"configure", "return_range", "cost_range", "mentors", "named_mu"}


def gymnasium_family(env_id: str, mu: MuLike = None, **options: Any) -> FactoryFamily:
    """Make a Gymnasium id a family. μ, and options other than a family's, go to `gym.make`."""
    for name in options.keys() & _REGISTERED_ONLY:
        raise ValueError(f"{name}= is an argument of register_family: register {env_id} with it")
    own = {name: options[name] for name in _FAMILY_OPTIONS if name in options}
    fixed = {name: value for name, value in options.items() if name not in own}
    listed = mu.get("tasks") if isinstance(mu, Mapping) else mu
    if isinstance(listed, Sequence) and not isinstance(listed, str) and listed:
        names = list(read_params(listed[0]))
    else:
        names = list(mu) if isinstance(mu, Mapping) and listed is None else []
    definition = define_family(env_id, None if names in ([], ["seed"]) else dict.fromkeys(names))
    make_env = functools.partial(definition.make_env, **fixed)
    try:
        family = GymnasiumFamily.following(replace(definition, make_env=make_env))(mu, **own)
    except TypeError as error:
        if "keyword argument" not in str(error):
            raise
        raise ValueError(
            f"{env_id} cannot be made with {', '.join([*names, *fixed])} "
            f"({str(error).partition(' was raised')[0]}): to vary "
            "anything but its constructor's arguments, give register_family a configure="
        ) from None
    family.id, family.options = env_id, options
    return family


class GymnasiumFamily(FactoryFamily):
    """A Gymnasium env. Its tasks are reset seeds, or the constructor's arguments that μ names."""

    def _rebuilt(self, mu: MuLike, options: dict[str, Any]) -> Any:
        if isinstance(mu, Mapping) and "seed" in mu and len(mu) > 1:  # parameters replace seeds
            mu = {name: distribution for name, distribution in mu.items() if name != "seed"}
        return gymnasium_family(self.id, mu, **options)
