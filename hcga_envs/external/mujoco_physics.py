"""Scaling the physics of anyone's MuJoCo env, and drawing it without a display."""

import contextlib
import operator
import os
import sys
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from hcga_envs.checks import unknown
from hcga_envs.core.distributions import Parameter

# Each parameter multiplies these fields of `mjModel`.
FIELDS = {
    "mass": ("body_mass", "body_inertia"),
    "friction": ("geom_friction", "pair_friction"),
    "damping": ("dof_damping",),
    # Unlike the gear, these leave a position servo's target where it is.
    "motor_strength": ("actuator_gainprm", "actuator_biasprm", "actuator_forcerange"),
    "gravity": ("opt.gravity",),
}
PARAMETERS = {
    "mass": Parameter({"uniform": [0.8, 1.2]}, "times each body's mass and inertia", 0.1, 10),
    "friction": Parameter({"uniform": [0.8, 1.2]}, "times each surface's friction", 0.01, 10),
    "damping": Parameter({"uniform": [0.8, 1.2]}, "times each joint's damping", 0, 10),
    "motor_strength": Parameter({"uniform": [0.9, 1.1]}, "times each motor's force", 0, 10),
    "gravity": Parameter({"uniform": [0.95, 1.05]}, "times the model's gravity", 0, 3),
}


def scale_physics(env: gym.Env[Any, Any], **factors: float) -> None:
    """Set a MuJoCo env's physics to multiples of those that it was built with. Then reset it.

    Give it to `register_family` as `configure`. For a Gymnasium id that is done for you.

    Args:
        env: any env whose `unwrapped` has MuJoCo's `model` and `data`.
        **factors: any of `mass`, `friction`, `damping`, `motor_strength` and `gravity`. Each
            replaces an earlier call's, and 1 is the model as it was.

    Raises:
        ValueError: the env is not MuJoCo's, or a factor is unknown or out of range.

    Examples:
        >>> env = gym.make("Hopper-v5")
        >>> scale_physics(env, gravity=0.5)
        >>> print(env.unwrapped.model.opt.gravity[2])
        -4.905
    """
    simulator: Any = env.unwrapped
    physics = vars(simulator).get("_scaled_physics")
    if physics is None or physics.model is not simulator.model:
        physics = vars(simulator)["_scaled_physics"] = _Physics(simulator)
    for name, factor in factors.items():
        check_factor(name, factor)
        for values, original in (
            physics.fields[name] if name in physics.fields else physics.find(name)
        ):
            np.multiply(original, factor, values)
    if "mass" in factors:  # no constant is derived from the other fields
        physics.set_constants(physics.model, simulator.data)


class _Physics:
    """A model's arrays for each parameter, and what they held before any was scaled."""

    def __init__(self, simulator: Any) -> None:
        import mujoco

        self.model, self.set_constants = getattr(simulator, "model", None), mujoco.mj_setConst
        if not isinstance(self.model, mujoco.MjModel):
            raise ValueError(f"scale_physics needs a MuJoCo env, and {simulator} has no MjModel")
        self.fields: dict[str, list[tuple[Any, Any]]] = {}
        self._originals: dict[str, list[Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"fields": {}}  # copies of them would be no part of the copied model

    def find(self, name: str) -> list[tuple[Any, Any]]:
        if name == "motor_strength":
            _check_motors(self.model)
        arrays = [operator.attrgetter(field)(self.model) for field in FIELDS[name]]
        originals = self._originals.setdefault(name, [each.copy() for each in arrays])
        self.fields[name] = [pair for pair in zip(arrays, originals, strict=True) if pair[1].any()]
        return self.fields[name]


def check_factor(name: str, factor: Any) -> None:
    if name not in PARAMETERS:
        raise unknown("physics parameter", name, PARAMETERS)
    limits: Any = PARAMETERS[name]
    if not (type(factor) is float and limits.low <= factor <= limits.high):
        limits.check(f"{name}, a multiple of the model's own,", factor)


@contextlib.contextmanager
def offscreen_mujoco() -> Iterator[None]:
    """With no display, Gymnasium's first choice of OpenGL fails, and can abort the interpreter."""
    chosen = {"DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"}
    with contextlib.ExitStack() as undo:
        if sys.platform == "linux" and not any(map(os.environ.get, chosen)):
            os.environ["MUJOCO_GL"] = "egl"
            undo.callback(os.environ.pop, "MUJOCO_GL")
        yield


def _check_motors(model: Any) -> None:
    import mujoco

    linear = int(mujoco.mjtGain.mjGAIN_FIXED), int(mujoco.mjtGain.mjGAIN_AFFINE)
    if not np.isin(model.actuator_gaintype, linear).all():
        raise ValueError("motor_strength cannot scale muscles or such: write your own configure=")
