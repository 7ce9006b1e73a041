"""What makes episodes one life: a scale of rewards, a test of death, and a task that stays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hcga_envs.checks import fraction, interval
from hcga_envs.engine.batch import NO_LIMIT

FLOOR = 0.01

_ROUNDING = 1e-9

# Given an ending's reward and cost, as numbers or arrays, says whether it was death.
Fatal = Callable[[Any, Any], Any]


class RewardRescaler:
    """Maps rewards in `reward_range` onto [floor, 1], and death to 0. Takes numbers or arrays.

    >>> rescaler = RewardRescaler(floor=0.5, reward_range=(-1, 1))
    >>> rescaler.pay(0.0, died=False), rescaler.pay(0.0, died=True)
    (0.75, 0.0)
    """

    def __init__(
        self,
        floor: float = FLOOR,
        reward_range: tuple[float, float] | None = None,
        fatal: Fatal | None = None,
    ) -> None:
        self.floor = fraction("floor", floor)
        self.low, self.high = interval("reward_range", reward_range or (0, 1))
        self._fatal = fatal

    def is_death(self, reward: Any, cost: Any) -> Any:
        """Judge a termination. By default, one that costs or pays the least is death."""
        return self._fatal(reward, cost) if self._fatal else (cost > 0) | (reward <= self.low)

    def pay(self, reward: Any, died: Any) -> Any:
        share = (reward - self.low) / (self.high - self.low)
        if not (type(share) is float and 0 <= share <= 1):
            inside = np.asarray(died | (abs(share - 0.5) <= 0.5 + _ROUNDING))
            if not inside.all():
                raise ValueError(
                    f"a step paid {np.asarray(reward)[~inside].flat[0]}, outside reward_range="
                    f"({self.low:g}, {self.high:g}): pass the range of one step's reward, to "
                    'certify as ranges={"reward": (low, high)} or --reward-range'
                )
            share = np.clip(share, 0, 1)
        return (self.floor + (1 - self.floor) * share) * (1 - died)


def undecayed(reward: Any, decay: float, steps: Any) -> Any:
    """Undo what is left of a family's decay, so that reward does not depend on the clock."""
    return reward / (1 - decay * (steps / NO_LIMIT))
