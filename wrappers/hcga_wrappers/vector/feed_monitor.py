"""Feeding a vector env's episodes to one monitor."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from hcga_envs.core.costs import keep_fractions, step_costs
from hcga_envs.core.task_env import Info
from hcga_wrappers.core.episode_feed import EpisodeFeed, Monitor
from hcga_wrappers.vector import infos


class FeedMonitor(VectorWrapper[Any, Any, Any]):
    """`hcga_wrappers.FeedMonitor` for a vector env, in any autoreset mode.

    Episodes reach the monitor in the order in which they began, so one that has finished waits for
    all that began before it. `info["alarm"]` is the same for every copy.

    Args:
        env: any Gymnasium vector env, whose copies draw their tasks independently.
        monitor: a `ConstraintMonitor`, or anything with `update(value)`.
        episodes_per_task: a copy keeps a task for this many episodes, and gives only the first.

    Raises:
        ValueError: the monitor has no `update`, its signal is unknown, or it refuses a total.

    Examples:
        >>> import gymnasium as gym
        >>> from hcga_agents import Constraint, ConstraintMonitor
        >>> monitor = ConstraintMonitor(Constraint(signal="cost", at_most=0), (0, 1))
        >>> lava = gym.make_vec("hcga/Cliff-v0", 2, mu={"density": 1, "slip": 0})
        >>> envs = FeedMonitor(lava, monitor)
        >>> _ = envs.reset(seed=0)
        >>> envs.step([1, 1])[4]["alarm"].tolist()
        [True, True]
    """

    def __init__(
        self, env: VectorEnv[Any, Any, Any], monitor: Monitor, episodes_per_task: int = 1
    ) -> None:
        super().__init__(env)
        self.monitor, self._feed = monitor, EpisodeFeed(monitor, env.num_envs, episodes_per_task)
        self._idles_after_end = infos.autoreset_mode(env) == AutoresetMode.NEXT_STEP
        self._idle = np.zeros(env.num_envs, bool)
        keep_fractions(env)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        chosen = np.array((options or {}).get("reset_mask", np.ones_like(self._idle)))
        result = self.env.reset(seed=seed, options=options)
        self._idle &= ~chosen
        for copy in np.flatnonzero(chosen).tolist():
            self._feed.abandon(copy)
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        obs, rewards, terminated, truncated, info = self.env.step(actions)
        n, ended = self.num_envs, np.logical_or(terminated, truncated)
        values: Any = rewards
        if self._feed.signal == "cost":
            values = step_costs(info, n)
        elif self._feed.signal == "queries":
            values = infos.step_values(info, "queried", np.zeros(n, bool))
        for copy in np.flatnonzero(~self._idle).tolist():
            self._feed.add(copy, float(values[copy]), bool(ended[copy]))
        self._idle = ended & self._idles_after_end
        info = {**info, "alarm": np.full(n, self._feed.flush()), "_alarm": np.ones(n, bool)}
        return obs, rewards, terminated, truncated, info
