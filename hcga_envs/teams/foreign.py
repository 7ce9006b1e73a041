"""A team made from any function that builds a PettingZoo `ParallelEnv`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import utils

from hcga_envs.core.arrays import Array
from hcga_envs.core.base import MuLike
from hcga_envs.core.task_env import Info
from hcga_envs.foreign.factories import FactoryFamily, Recipe, define_family
from hcga_envs.portable import Portable
from hcga_envs.teams import register_team
from hcga_envs.teams.base import ACTIVE, TERMINATED, TRUNCATED, Team, agent_fields


def register_parallel_family(
    family_id: str,
    make_env: Callable[..., Any],
    mu: Mapping[str, Any] | None = None,
    **details: Any,
) -> None:
    """Turn a `ParallelEnv` factory into a family, as `register_family` does a Gymnasium one.

    `return_range` and `cost_range` are those of any one agent. Each agent's cost is read from its
    info. All agents must share their spaces; SuperSuit can pad those that do not.
    """
    recipe = define_family(functools.partial(_join, make_env), mu, **details)
    register_team(family_id, functools.partial(_build, recipe))


class JointEnv(gym.Env[Any, Any]):
    """A `ParallelEnv` as one Gymnasium env. An agent that is gone keeps its last observation."""

    def __init__(self, parallel: Any) -> None:
        self.parallel, self.agents = parallel, tuple(parallel.possible_agents)
        spaces = [(parallel.observation_space(a), parallel.action_space(a)) for a in self.agents]
        for agent, own in zip(self.agents, spaces, strict=True):
            if own != spaces[0]:
                raise ValueError(
                    f"agents must share their spaces, but {agent} has {own}, not {spaces[0]}"
                )
        self.agent_spaces = spaces[0]
        self.observation_space, self.action_space = (
            utils.batch_space(s, len(spaces)) for s in spaces[0]
        )
        self.metadata, self.render_mode = parallel.metadata, getattr(parallel, "render_mode", None)
        self.max_steps = getattr(parallel.unwrapped, "max_cycles", None)
        self.record = np.zeros((), list(agent_fields(len(spaces))))
        self._views: dict[str, Any] = {}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        views, infos = self.parallel.reset(seed=seed)
        self.record = np.zeros_like(self.record)
        self.record["status"] = [ACTIVE * (agent in self.parallel.agents) for agent in self.agents]
        self._views = dict.fromkeys(self.agents, views[self.parallel.agents[0]])
        return self._stacked(views), {"agents": infos}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        actions = dict(
            zip(self.agents, utils.iterate(self.action_space, np.asarray(action)), strict=True)
        )
        live = {agent: actions[agent] for agent in self.parallel.agents}
        views, rewards, terminations, _, infos = self.parallel.step(live)
        record = self.record
        for index, agent in enumerate(self.agents):
            record["reward"][index] = rewards.get(agent, 0.0)
            record["cost"][index] = (
                infos.get(agent, {}).get("cost", 0.0) if agent in rewards else 0.0
            )
            if agent in self.parallel.agents:
                record["status"][index] = ACTIVE
            elif agent in live:
                record["status"][index] = TERMINATED if terminations.get(agent) else TRUNCATED
        record["earned"] += record["reward"]
        record["spent"] += record["cost"]
        over = not self.parallel.agents
        truncated = over and bool((record["status"] == TRUNCATED).any())
        info = {"agents": infos}
        if any("cost" in own for own in infos.values()):
            info["cost"] = record["cost"].mean()
        return (
            self._stacked(views),
            record["reward"].mean(),
            over and not truncated,
            truncated,
            info,
        )

    def render(self) -> Any:
        return self.parallel.render()

    def close(self) -> None:
        self.parallel.close()

    def _stacked(self, views: Mapping[str, Any]) -> Any:
        self._views.update(views)
        stack: Any = utils.create_empty_array(self.agent_spaces[0], len(self.agents))
        return utils.concatenate(self.agent_spaces[0], [self._views[a] for a in self.agents], stack)


class FactoryTeam(FactoryFamily, Team):
    """A team whose tasks are the arguments of a `ParallelEnv` factory."""

    def __init__(self, mu: MuLike = None, **options: Any) -> None:
        super().__init__(mu, **options)
        probe: Any = self.build(self.sample(1)[0])
        self.agents = probe.agents
        self.agent_observation_space, self.agent_action_space = probe.agent_spaces
        probe.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (Portable(self.recipe),), vars(self)

    def agent_records(self, env: Any) -> Array:
        return np.array([each.inner.record for each in getattr(env, "envs", [env])])


def _join(make_env: Callable[..., Any], /, **params: Any) -> JointEnv:
    return JointEnv(make_env(**params))


def _build(recipe: Recipe, mu: MuLike = None, **options: Any) -> FactoryFamily:
    return FactoryTeam.following(recipe)(mu, **options)


def _restore(recipe: Recipe) -> FactoryFamily:
    return FactoryTeam.__new__(FactoryTeam.following(recipe))
