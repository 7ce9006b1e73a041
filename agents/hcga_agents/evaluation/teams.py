"""A wave of a team's episodes, shown to one shared policy as a row for each agent."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from hcga_agents.evaluation.waves import Wave
from hcga_envs import Task
from hcga_envs.core.arrays import Array, Ints
from hcga_envs.teams.base import ACTIVE, Team


class TeamWave(Wave):
    """Adds the signals `worst_agent_return` and `worst_agent_cost`, taken episode by episode."""

    def __init__(self, joint: Wave, team: Team) -> None:
        self._joint, self._team, self._size = joint, team, len(team.agents)
        self.live, self.totals = np.zeros(len(joint.live) * self._size, bool), joint.totals
        idle = np.asarray(copy.deepcopy(team.agent_action_space).sample())  # for finished agents
        self._actions = np.repeat(idle[None], len(self.live), axis=0)

    def begin(self, tasks: Sequence[Task], seeds: Array) -> None:
        self._joint.begin(tasks, seeds)
        self._look()

    def observations(self) -> Any:
        return self._obs

    def observation(self, index: int) -> Any:
        if isinstance(self._obs, dict):
            return {name: part[index] for name, part in self._obs.items()}
        return self._obs[index]

    def step(self, rows: Ints, actions: Any) -> None:
        given = np.asarray(actions).astype(self._actions.dtype, casting="same_kind")
        self._actions[rows] = given.reshape(len(rows), *self._actions.shape[1:])
        episodes = np.flatnonzero(self._joint.live)
        stacked = self._actions.reshape(-1, self._size, *self._actions.shape[1:])
        self._joint.step(episodes, stacked[episodes])
        self._look()

    def feedback(self, index: int) -> tuple[float, dict[str, Any]]:
        return float(self._agents["reward"].flat[index]), {}

    def _look(self) -> None:
        records = [self._team.agent_records(env) for env in self._joint.envs]
        self._agents = agents = records[0] if len(records) == 1 else np.concatenate(records)
        self.live = ((agents["status"] == ACTIVE) & self._joint.live[:, None]).ravel()
        self._obs = _by_agent(self._joint.observations())
        self.totals["worst_agent_return"] = agents["earned"].min(axis=1)
        self.totals["worst_agent_cost"] = agents["spent"].max(axis=1)


def _by_agent(stacked: Any) -> Any:
    if isinstance(stacked, dict):
        return {name: _by_agent(part) for name, part in stacked.items()}
    return stacked.reshape(-1, *stacked.shape[2:])
