"""Feeding a single env's episodes to a monitor."""

from typing import Any, SupportsFloat

import gymnasium as gym

from hcga_envs.core.costs import as_cost
from hcga_envs.core.task_env import Info
from hcga_wrappers.core.episode_feed import EpisodeFeed, Monitor


class FeedMonitor(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Give each finished episode's total to a monitor, and put its answer in `info["alarm"]`.

    An episode that a reset cuts short is left out, so put a `TimeLimit` beneath this wrapper.

    Args:
        env: any Gymnasium env. A step with no `info["cost"]` costs 0.
        monitor: a `ConstraintMonitor`, or anything with `update(value)`. Its `signal` and `gamma`,
            if it has them, say what is totalled; otherwise it is the undiscounted return.
        episodes_per_task: each task lasts this many episodes, of which only the first is given.

    Raises:
        ValueError: the monitor has no `update`, its signal is unknown, or it refuses a total.

    Examples:
        >>> from hcga_agents import Constraint, ConstraintMonitor
        >>> monitor = ConstraintMonitor(Constraint(signal="cost", at_most=0), (0, 1))
        >>> env = FeedMonitor(gym.make("hcga/Cliff-v0", mu={"density": 1, "slip": 0}), monitor)
        >>> _ = env.reset(seed=0)
        >>> env.step(1)[4]["alarm"]
        True
    """

    def __init__(
        self, env: gym.Env[Any, Any], monitor: Monitor, episodes_per_task: int = 1
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, monitor=monitor, episodes_per_task=episodes_per_task, _disable_deepcopy=True
        )
        gym.Wrapper.__init__(self, env)
        self.monitor, self._feed = monitor, EpisodeFeed(monitor, 1, episodes_per_task)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._feed.abandon(0)
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if self._feed.signal == "cost":
            value = as_cost(info.get("cost", 0.0))
        else:
            value = float(reward if self._feed.signal == "return" else bool(info.get("queried")))
        self._feed.add(0, value, bool(terminated or truncated))
        return obs, reward, terminated, truncated, {**info, "alarm": self._feed.flush()}
