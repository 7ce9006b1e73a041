"""Carrying on many episodes of Gymnasium's Hopper, Walker2d or HalfCheetah in one MuJoCo batch.

A third of those envs' time goes on scoring each step in Python. This scores all rows at once, by
each env's own settings and in its order of operations, so the numbers are the same.
"""

import copy
import importlib.util
import math
from typing import Any

import numpy as np

from hcga_envs.core.arrays import Array, Flags, Floats, Ints

_ANY = (-math.inf, math.inf)
# The limit to which each clips the velocities that it shows.
ROBOTS = {
    "gymnasium.envs.mujoco.hopper_v5": 10.0,
    "gymnasium.envs.mujoco.walker2d_v5": 10.0,
    "gymnasium.envs.mujoco.half_cheetah_v5": math.inf,
}
# The attributes that a step reads, with what stands in where a robot has none.
_SETTINGS: dict[str, Any] = {
    "dt": 0.0,
    "_forward_reward_weight": 0.0,
    "_ctrl_cost_weight": 0.0,
    "_healthy_reward": 0.0,
    "_terminate_when_unhealthy": False,
    "_healthy_z_range": _ANY,
    "_healthy_angle_range": _ANY,
    "_healthy_state_range": _ANY,
}
_ROW = np.dtype([(name, "f8", np.shape(usual)) for name, usual in _SETTINGS.items()])


def is_stock_robot(simulator: Any) -> bool:
    """Whether it is one of the three, with none of its methods replaced."""
    kind = type(simulator)
    if kind.__module__ not in ROBOTS or importlib.util.find_spec("mujoco.batch") is None:
        return False
    return not any(callable(value) for value in vars(simulator).values())


class StockRobots:
    """Up to `size` simulations like `simulator`. `load` each row, and then `start`."""

    def __init__(self, simulator: Any, size: int) -> None:
        from mujoco.batch import Batch

        self._form = _form(simulator)
        self._frame_skip, self._seen_speed = (
            simulator.frame_skip,
            ROBOTS[type(simulator).__module__],
        )
        self._first_seen = int(simulator._exclude_current_positions_from_observation)
        self._models = [copy.copy(simulator.model)] * size
        self._batch = batch = Batch(self._models[0], size, 1)
        self._qpos, self._qvel, self._controls = map(batch.bind, ("qpos", "qvel", "ctrl"))
        self._settings = np.zeros(size, _ROW)

    def load(self, row: int, simulator: Any) -> bool:
        """Take over an env's model, state and settings. False if it is not like the first."""
        import mujoco

        if not is_stock_robot(simulator) or _form(simulator) != self._form:
            return False
        model, whole = simulator.model, mujoco.mjtState.mjSTATE_INTEGRATION
        self._models[row] = copy.copy(model)
        mujoco.mj_getState(model, simulator.data, self._batch.state[row], whole)
        self._settings[row] = tuple(getattr(simulator, *each) for each in _SETTINGS.items())
        return True

    def start(self) -> None:
        self._batch.set_models(self._models)

    def observations(self) -> Floats:
        speeds = self._qvel.clip(-self._seen_speed, self._seen_speed)
        return np.concatenate([self._qpos[:, self._first_seen :], speeds], axis=1)

    def step(self, rows: Ints, actions: Array) -> tuple[Floats, Flags]:
        """Return the reward of each of `rows`, and whether it terminated."""
        self._controls[rows], before = actions, self._qpos[rows, 0]
        self._batch.step(rows, self._frame_skip)
        qpos, own = self._qpos[rows], self._settings[rows]
        healthy = _inside(qpos[:, 1:2], own["_healthy_z_range"])
        healthy &= _inside(qpos[:, 2:3], own["_healthy_angle_range"])
        healthy &= _inside(np.hstack([qpos[:, 2:], self._qvel[rows]]), own["_healthy_state_range"])
        forward = own["_forward_reward_weight"] * ((qpos[:, 0] - before) / own["dt"])
        effort = np.square(actions).sum(axis=1)
        price = own["_ctrl_cost_weight"].astype(np.result_type(effort, np.float32))
        rewards = forward + healthy * own["_healthy_reward"] - price * effort
        return rewards, ~healthy & (own["_terminate_when_unhealthy"] != 0)


def _form(simulator: Any) -> tuple[Any, ...]:
    return type(simulator), simulator.frame_skip, simulator.fullpath, simulator.model.nbuffer


def _inside(values: Floats, ends: Floats) -> Any:
    return ((ends[:, :1] < values) & (values < ends[:, 1:])).all(axis=1)
