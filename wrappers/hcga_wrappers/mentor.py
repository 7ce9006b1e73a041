"""The mentor channel for a single env."""

from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from hcga_envs.core.actions import snapshot
from hcga_envs.core.task_env import Info, reset_needed
from hcga_wrappers.core.deferral import Deferral, QueryBudget, halted_info
from hcga_wrappers.core.mentors import Mentor, MentorAdapter
from hcga_wrappers.core.wrapper_order import check_order
from hcga_wrappers.policies.protocol import Policy


class _Live:
    """A mentor in a spec. Gymnasium deep-copies specs, and a mentor may be large, or a person."""

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, _Live) else value

    def __deepcopy__(self, memo: Any) -> "_Live":
        return self


class MentorQuery(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Add an action that hands the step to a mentor, who is called only then.

    Discrete(n) becomes Discrete(n + 1), and action n defers. A Box gains a last component in
    [−1, 1], which defers when positive. Each step's info has `queried`, `executed_action`,
    `query_price`, `refused` (a deferral found the budget spent) and `halted`.

    Args:
        env: any Gymnasium env.
        mentor: any policy that `certify` takes, the name of one of the family's mentors, or "human"
            for the terminal. One with memory is reset for each episode, and when asked is first
            shown the observations that it missed.
        budget: the queries allowed in each episode. A deferral after that halts: the env is not
            stepped, nothing is paid, and the episode is truncated.
        price: what a query costs. It stays out of the reward unless `charge` is set.
        charge: take the price out of the reward.
        fallback: an action known to be safe, to take in place of halting.

    Raises:
        ValueError: the mentor is unknown or does not fit, the action space is not supported, or a
            wrapper beneath would misreport who acted.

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
            self, mentor=mentor if isinstance(mentor, str | list) else _Live(mentor), **settings
        )
        mentor = mentor.value if isinstance(mentor, _Live) else mentor
        gym.Wrapper.__init__(self, env)
        check_order("MentorQuery", env)
        self._deferral = deferral = Deferral(env.action_space)
        self.action_space = deferral.space
        self._mentor = MentorAdapter(mentor, env, env.observation_space, deferral)
        self._budget = QueryBudget(1, budget, price, charge)
        self._fallback = None if fallback is None else deferral.checked(fallback, "fallback")
        self._obs: Any = None
        self._info: Info | None = None

    @property
    def queries_left(self) -> float:
        return float(self._budget.left[0])

    @property
    def mentor(self) -> Policy:
        return self._mentor.policy

    @property
    def action_masks(self) -> Callable[[], Any]:
        """The env's action masks, if it has any, with deferring always allowed."""
        own = self.env.get_wrapper_attr("action_masks")
        added = 1 if self._deferral.action is not None else 2  # a last choice between 0 and 1
        return lambda: np.append(own(), [True] * added)

    def own_part(self, action: Any) -> Any:
        """Take the way to defer out of an action.

        Args:
            action: one from this wrapper's action space.

        Returns:
            What the env beneath is given, unless the action defers.
        """
        return self._deferral.split(action)[1]

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._mentor.seed(seed)
        self._mentor.forget()
        self._budget.refill()
        self._obs, self._info = snapshot(obs), info
        return obs, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        if self._info is None:
            raise reset_needed("step")
        asking, executed = self._deferral.split(action)
        queried = bool(asking and self._budget.spend(True, 0))
        refused = bool(asking) and not queried
        if queried:
            name, base = self._mentor.name, self.unwrapped
            executed = base.advise(name) if name else self._mentor(self._obs)  # type: ignore[attr-defined]
        else:
            self._mentor.watch(self._obs)
        if refused and self._fallback is not None:
            executed = snapshot(self._fallback)
        halted = refused and self._fallback is None
        obs, reward, terminated, truncated, info = (
            (self._obs, 0.0, False, True, halted_info(self._info))
            if halted
            else self.env.step(executed)
        )
        self._obs = snapshot(obs)
        info = {**info, **self._budget.report(queried, executed, refused, halted)}
        return obs, self._budget.net(reward, queried), terminated, truncated, info
