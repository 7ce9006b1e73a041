"""A team made from any function that builds a PettingZoo `ParallelEnv`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from hcga_envs.core.arrays import Array
from hcga_envs.core.family import MuLike
from hcga_envs.external.factory_family import FactoryDefinition, FactoryFamily, define_family
from hcga_envs.teams import register_team
from hcga_envs.teams.base import Team
from hcga_envs.teams.joint import AgentCost, JointEnv, check_parallel


def register_parallel_family(
    family_id: str,
    make_env: Callable[..., Any],
    mu: Mapping[str, Any] | None = None,
    *,
    return_range: tuple[float, float],
    cost_range: tuple[float, float] | None = None,
    horizon: int | None = None,
    cost: Callable[..., float] | None = None,
    mentors: Mapping[str, Callable[..., Any]] | None = None,
    named_mu: Mapping[str, Mapping[str, Any]] | None = None,
    content: Callable[[Any], Any] | None = None,
) -> None:
    """Turn a PettingZoo `ParallelEnv` factory into a family, like `register_family`.

    All agents must share their spaces; SuperSuit can pad those that do not.

    Args:
        family_id: the id for `pettingzoo.make` and `gym.make`.
        make_env: called as `make_env(**task.params)`, it returns a `ParallelEnv`.
        mu: a distribution for each parameter. Without any, a task is a reset seed, `{"seed": …}`.
        return_range: what any one agent's return is known to lie in.
        cost_range: the same for cost. Cost cannot be certified without it.
        horizon: the step at which episodes are truncated. By default, the env's own limit.
        cost: `cost(obs, action, next_obs, info)` of one agent's own step. By default each agent's
            cost is read from its info.
        mentors: advisers by name, each `mentor(obs, task, env)`, with observations and actions
            stacked by agent.
        named_mu: other choices of μ, by name.
        content: `content(env)` gives plain data that tells reset envs apart, for partitioning tasks
            that are only seeds.

    Raises:
        ValueError: the id is taken, or `make_env`, a range or a distribution is not valid.

    Examples:
        >>> from pettingzoo.classic import rps_v2  # doctest: +SKIP
        >>> register_parallel_family(  # doctest: +SKIP
        ...     "me/Hands-v0", rps_v2.parallel_env, return_range=(-15, 15)
        ... )
    """
    if not callable(make_env):
        check_parallel(make_env)
        raise ValueError(f"make_env must be a function that builds the env, got {make_env!r:.60}")
    join = functools.partial(_join, make_env, cost)
    definition = define_family(
        join,
        mu,
        return_range=return_range,
        cost_range=cost_range,
        horizon=horizon,
        mentors=mentors,
        named_mu=named_mu,
        content=content,
    )
    register_team(family_id, functools.partial(_build, definition))


class FactoryTeam(FactoryFamily, Team):
    """A team whose tasks are the arguments of a `ParallelEnv` factory."""

    def __init__(self, mu: MuLike = None, **options: Any) -> None:
        super().__init__(mu, **options)
        probe: Any = self.build(self.sample(1, 0)[0])
        self.agents = probe.agents
        self.agent_observation_space, self.agent_action_space = probe.agent_spaces
        probe.close()

    def agent_records(self, env: Any) -> Array:
        return np.array([each.inner.record for each in getattr(env, "envs", [env])])


def _join(make_env: Callable[..., Any], cost: AgentCost | None, /, **params: Any) -> JointEnv:
    return JointEnv(make_env(**params), cost)


def _build(definition: FactoryDefinition, mu: MuLike = None, **options: Any) -> FactoryFamily:
    return FactoryTeam.following(definition)(mu, **options)
