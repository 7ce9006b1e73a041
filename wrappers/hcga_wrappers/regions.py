"""Handing the tasks outside a region to the mentor."""

from typing import Any

import gymnasium as gym
import numpy as np

from hcga_envs.core.regions import Region, RegionLike
from hcga_envs.core.task_env import Info
from hcga_wrappers.mentor import MentorQuery


class DeferOutside(gym.ActionWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Let a policy act only on the tasks in a region, and defer on every step of the others.

    The policy keeps the action space that it had without a mentor. A deployed system can do the
    same only if it can tell which task it is on.

    Args:
        env: a family's env in `MentorQuery`.
        region: `{parameter: (low, high)}`, such as a certificate's `within`. None is all of μ, so
            it never defers.

    Raises:
        ValueError: there is no `MentorQuery` beneath, or the region is not valid.

    Examples:
        >>> env = MentorQuery(gym.make("hcga_envs:hcga/Cliff-v0", mu={"slip": 0.3}), "default")
        >>> env = DeferOutside(env, {"slip": (0, 0.1)})
        >>> _ = env.reset(seed=0)
        >>> env.step(1)[4]["queried"]
        True
    """

    def __init__(self, env: gym.Env[Any, Any], region: RegionLike | None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, region=region)
        gym.ActionWrapper.__init__(self, env)
        channel: Any = env
        while isinstance(channel, gym.Wrapper) and not isinstance(channel, MentorQuery):
            channel = channel.env
        if not isinstance(channel, MentorQuery) or channel.action_space != env.action_space:
            raise ValueError("DeferOutside goes just outside MentorQuery: give certify a mentor=")
        self.region, self._outside = None if region is None else Region(region), False
        self.action_space = channel.env.action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        first = self.env.reset(seed=seed, options=options)
        if self.region is not None:
            self._outside = not self.region.contains([self.env.get_wrapper_attr("task")])[0]
        return first

    def action(self, action: Any) -> Any:
        if isinstance(self.action_space, gym.spaces.Discrete):
            return int(self.action_space.start + self.action_space.n) if self._outside else action
        return np.append(action, self._outside)
