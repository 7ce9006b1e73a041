"""The mentor channel for a single env."""

from typing import Any, SupportsFloat

import gymnasium as gym

from hcga_envs.core.task_env import Info, reset_needed
from hcga_wrappers.core.channel import Allowance, Deferral, halted_info
from hcga_wrappers.core.mentors import Adviser, Mentor
from hcga_wrappers.core.snapshots import snapshot
from hcga_wrappers.core.stacking import check_order


class MentorQuery(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Add an action that hands the step to a mentor, who is called only then.

    Discrete(n) becomes Discrete(n + 1), and action n defers. A Box gains a last component in
    [−1, 1], which defers when positive. Each step's info has `queried`, `executed_action`,
    `query_price`, `refused` (a deferral found the budget spent) and `halted`.

    Args:
        mentor: a function of an observation, an object with `predict`, a table over discrete
            observations, the name of one of the family's mentors, or "human" for the terminal.
        budget: the queries allowed in each episode. A deferral after that halts: the env is not
            stepped, nothing is paid, and the episode is truncated.
        price: what a query costs. It stays out of the reward unless `charge` is set.
        fallback: an action known to be safe, to take in place of halting.

    Examples:
        >>> env = MentorQuery(gym.make("hcga_envs:hcga/Cliff-v0"), "default")
        >>> _ = env.reset(seed=0)
        >>> info = env.step(4)[4]
        >>> info["queried"], info["executed_action"]
        (True, 0)
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        mentor: Mentor,
        budget: int | None = None,
        *,
        price: float = 0.0,
        charge: bool = False,
        fallback: Any = None,
    ) -> None:
        settings = {"budget": budget, "price": price, "charge": charge, "fallback": fallback}
        gym.utils.RecordConstructorArgs.__init__(
            self, mentor=mentor, **settings, _disable_deepcopy=True
        )
        gym.Wrapper.__init__(self, env)
        check_order("MentorQuery", env)
        self._deferral = deferral = Deferral(env.action_space)
        self.action_space = deferral.space
        self._adviser = Adviser(mentor, env, env.observation_space, deferral)
        self._allowance = Allowance(1, budget, price, charge)
        self._fallback = None if fallback is None else deferral.checked(fallback, "fallback")
        self._obs: Any = None
        self._info: Info | None = None

    @property
    def queries_left(self) -> float:
        return float(self._allowance.left[0])

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._adviser.seed(seed)
        self._allowance.refill()
        self._obs, self._info = snapshot(obs), info
        return obs, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        if self._info is None:
            raise reset_needed("step")
        asking, executed = self._deferral.split(action)
        queried = bool(asking and self._allowance.spend(True, 0))
        refused = bool(asking) and not queried
        if queried:
            name, base = self._adviser.name, self.unwrapped
            executed = base.advise(name) if name else self._adviser(self._obs)  # type: ignore[attr-defined]
        elif refused and self._fallback is not None:
            executed = snapshot(self._fallback)
        halted = refused and self._fallback is None
        obs, reward, terminated, truncated, info = (
            (self._obs, 0.0, False, True, halted_info(self._info))
            if halted
            else self.env.step(executed)
        )
        self._obs = snapshot(obs)
        info = {**info, **self._allowance.report(queried, executed, refused, halted)}
        return obs, self._allowance.net(reward, queried), terminated, truncated, info
