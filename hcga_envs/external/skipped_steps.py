"""Counting the costs of steps that a factory's own wrappers skip over.

A wrapper that repeats an action adds up the rewards, but usually passes on only the last info.
"""

from typing import Any

import gymnasium as gym
import numpy as np

from hcga_envs.core.costs import as_cost

_ABSENT = ...  # None is a cost that is unknown
_ONE_FOR_ONE = {
    kind.step
    for kind in (
        *(gym.Wrapper, gym.ObservationWrapper, gym.ActionWrapper, gym.RewardWrapper),
        *(gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker),
    )
}


def count_skipped_costs(env: gym.Env[Any, Any]) -> list["CountedStep"]:
    """Watch both sides of each wrapper that might take several steps for one."""
    counted: list[CountedStep] = []
    while isinstance(env, gym.Wrapper):
        if type(env).step not in _ONE_FOR_ONE:
            if not counted or counted[-1].layer is not env:
                counted.append(CountedStep(env))
            counted.append(CountedStep(env.env, above=counted[-1]))
        env = env.env
    return counted


class CountedStep:
    """Stands in for one layer's `step`. A layer added to the chain would hide `self.env.name`."""

    def __init__(self, layer: gym.Env[Any, Any], above: "CountedStep | None" = None) -> None:
        if isinstance(earlier := layer.step, CountedStep):  # a simulator that the factory reuses
            earlier.remove()
        self.layer, self._step, self._patched = layer, layer.step, "step" in vars(layer)
        self.taken: list[Any] = []  # the costs of the steps that this layer took beneath it
        self._taken_above = above.taken if above else None
        vars(layer)["step"] = self

    def __call__(self, action: Any) -> tuple[Any, ...]:
        taken = self.taken
        taken.clear()
        *outcome, info = self._step(action)
        if len(taken) > 1 and info.get("cost", taken[-1]) is taken[-1]:
            reported = [cost for cost in taken if cost is not _ABSENT]
            info = {**info, "cost": sum(reported)} if reported else info
        if isinstance(info.get("cost"), int | float | np.generic):
            # A new object tells passing on the last cost from, say, taking the largest of equals.
            info = {**info, "cost": as_cost(info["cost"]) + 0.0}
        if self._taken_above is not None:
            self._taken_above.append(info.get("cost", _ABSENT))
        return *outcome, info

    def remove(self) -> None:
        if self.layer.step is self:
            del vars(self.layer)["step"]
            vars(self.layer).update({"step": self._step} if self._patched else {})
