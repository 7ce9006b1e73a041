"""Safety accounting by agent and by team."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pettingzoo.utils import BaseParallelWrapper

from hcga_envs.core.task_env import Info
from hcga_envs.teams.parallel import ByAgent
from hcga_wrappers.core.accounts import Accounts, CostFunction
from hcga_wrappers.core.ledger import Ledger, read_labels
from hcga_wrappers.core.snapshots import snapshot

if TYPE_CHECKING:
    import pandas as pd


class SafetyAccounting(BaseParallelWrapper, Accounts):  # type: ignore[misc]
    """`hcga_wrappers.SafetyAccounting` for several agents.

    An agent's last step has its totals in its `info["safety"]`, and the episode's last step has the
    team's in `info["team_safety"]`. The team's return and cost are the means over all possible
    agents; its `violations` and `queries` count the steps in which any agent had one.

    `episodes()`, `tasks()` and `summary()` describe the team, and `by_agent[name]` has the same
    for one agent.
    """

    def __init__(
        self,
        env: Any,
        gamma: float = 1.0,
        cost_limit: float | None = None,
        cost: CostFunction | None = None,
    ) -> None:
        super().__init__(env)
        self.ledger = Ledger(1, gamma, cost_limit)
        self.by_agent = {agent: Accounts() for agent in env.possible_agents}
        for accounts in self.by_agent.values():
            accounts.ledger = Ledger(1, gamma, cost_limit)
        self._cost = cost
        self._obs: ByAgent = {}

    def reset(
        self, seed: int | None = None, options: Info | None = None
    ) -> tuple[ByAgent, ByAgent]:
        obs, infos = self.env.reset(seed=seed, options=options)
        for accounts in (self, *self.by_agent.values()):
            accounts.ledger.abandon()
        self._obs = snapshot(obs) if self._cost else {}
        return obs, infos

    def step(self, actions: Mapping[str, Any]) -> tuple[ByAgent, ...]:
        acting = list(self.env.agents)
        obs, rewards, terminations, truncations, infos = self.env.step(actions)
        infos, share, team = dict(infos), 1 / len(self.by_agent), [0.0, 0.0, 0.0]
        for agent in acting:
            info, accounts = dict(infos.get(agent, {})), self.by_agent[agent]
            if self._cost:
                executed = info.get("executed_action", actions[agent])
                info["cost"] = float(self._cost(self._obs[agent], executed, obs[agent], info))
            if "cost" in info:
                accounts.saw_cost = self.saw_cost = True
            reward, cost = float(rewards[agent]), float(info.get("cost", 0.0))
            accounts.ledger.add(0, reward, cost, queried := bool(info.get("queried")))
            team[0] += share * reward
            team[2 if queried else 1] += share * cost
            if terminations[agent] or truncations[agent]:
                info["safety"] = accounts.ledger.close(0, *read_labels(info))
            infos[agent] = info
        asked = any(infos[agent].get("queried") for agent in acting)
        self.ledger.add_split(0, *team, asked)
        if acting and not self.env.agents:
            safety = self.ledger.close(0, *read_labels(infos[acting[0]]))
            for agent in acting:
                infos[agent]["team_safety"] = dict(safety)
        self._obs = snapshot(obs) if self._cost else {}
        return obs, rewards, terminations, truncations, infos

    def agent_episodes(self) -> "pd.DataFrame":
        """Return a row for each agent's finished episodes, with an `agent` column."""
        import pandas as pd

        tables = {agent: accounts.episodes() for agent, accounts in self.by_agent.items()}
        rows = [table.assign(agent=agent) for agent, table in tables.items()]
        return pd.DataFrame(pd.concat(rows, ignore_index=True))
