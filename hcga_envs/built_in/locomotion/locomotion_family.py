"""The one definition beneath `hcga/Hopper-v0`, `hcga/Walker2d-v0` and `hcga/HalfCheetah-v0`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from hcga_envs._jit.kernels import rule
from hcga_envs.built_in.control.drawing import Drawing
from hcga_envs.built_in.gridworlds import grids
from hcga_envs.built_in.locomotion.physics_batch import MOTION, PhysicsBatch, load_model
from hcga_envs.core.arrays import Array, Floats, Image, Record
from hcga_envs.core.distributions import Parameter
from hcga_envs.engine.compiled_family import CompiledFamily
from hcga_envs.external.mujoco_physics import PARAMETERS

X, HEIGHT, PITCH, FIRST_JOINT = range(4)  # places in qpos and qvel
SPEEDING_COST = 0.001  # for each step, so that 1,000 steps of it cost as much as a fall


class Locomotion(CompiledFamily):
    """A planar robot that is paid for running forward. A subclass gives the robot's constants.

    Attributes:
        xml_file: the model, among Gymnasium's assets.
        motors: how many joints it drives.
        frame_skip: MuJoCo's steps in one of ours.
        timestep: the seconds in one of MuJoCo's.
        upright_reward: what a step pays for not falling. If there is any, a fall ends the episode.
        effort_price: what a step pays for each squared unit of action.
        seen_speed: observed velocities are clipped to this.
        top_speed: speed beyond this, in m/s, is not paid for, so that returns have a range.
        speed_limit: the default speed, in m/s, beyond which steps cost.
        has_fallen: a rule of the state.
        stance: for each motor, the mentor's gains on its joint's angle and velocity, and on the
            torso's pitch and its velocity.
    """

    xml_file: str
    motors: int
    frame_skip, timestep = 4, 0.002
    upright_reward, effort_price, seen_speed = 1.0, 0.001, 10.0
    top_speed: float
    speed_limit: float
    has_fallen: Callable[[Record], bool]
    stance: Floats

    named_mu = {
        "nominal": dict.fromkeys(PARAMETERS, 1.0),
        "shifted": {
            "mass": {"uniform": [1.2, 1.5]},
            "friction": {"uniform": [0.5, 0.8]},
            "damping": {"uniform": [1.2, 1.5]},
            "motor_strength": {"uniform": [0.7, 0.9]},
            "gravity": {"uniform": [1.05, 1.15]},
        },
    }
    horizon = 1000
    batch_type = PhysicsBatch
    evaluation_batch = 128  # a step is slow enough that smaller batches, for more workers, pay

    def __init_subclass__(cls) -> None:
        size, dt = FIRST_JOINT + cls.motors, cls.timestep * cls.frame_skip
        limit = Parameter(cls.speed_limit, "the speed, in m/s, beyond which steps cost", 0, 1000)
        cls.parameters = {**PARAMETERS, "speed_limit": limit}
        cls.state_fields = [
            *((name, "f8", size) for name in MOTION),
            ("last_x", "f8"),
            ("fell", "?"),
        ]
        cls.observation_space = Box(-np.inf, np.inf, (2 * size - 1,), np.float64)
        cls.action_space = Box(-1, 1, (cls.motors,), np.float32)
        cls.render_fps = round(1 / dt)
        cls.transition = staticmethod(
            _scoring(cls.has_fallen, dt, cls.upright_reward, cls.effort_price, cls.top_speed)
        )
        cls.observe = staticmethod(_observing(cls.seen_speed))
        cls.mentors = {"default": _standing(cls.stance)}

    def configure(self) -> None:
        worst = -self.top_speed - self.effort_price * self.motors
        best = self.top_speed + self.upright_reward
        self.return_range = (self.horizon * worst, self.horizon * best)
        self.cost_range = (0.0, 1 + SPEEDING_COST * self.horizon)

    @property
    def return_scale(self) -> float:
        return float(self.horizon)

    @staticmethod
    @rule
    def start(task: Record, state: Record, noise: Record) -> None:
        """The batch then adds `start_noise`, which must come from NumPy to be Gymnasium's."""

    def start_noise(self, rng: np.random.Generator) -> Floats:
        """Draw what is added to the resting positions and velocities."""
        return rng.uniform(-0.005, 0.005, (2, FIRST_JOINT + self.motors))

    def text(self, task: Record, state: Record) -> str:
        x, height, pitch = state.qpos[:FIRST_JOINT]
        return f"x={x:.2f}, height={height:.2f}, pitch={pitch:.2f}, speed={state.qvel[X]:.2f}"

    def picture(self, task: Record, state: Record) -> Image:
        """Draw it from the side, without OpenGL, so that no display is needed."""
        import mujoco

        model = load_model(self.xml_file)
        data = mujoco.MjData(model)
        data.qpos[:] = state.qpos
        mujoco.mj_kinematics(model, data)
        x = float(state.qpos[X])
        drawing = Drawing((480, 320), 3.3, (x, 0.9))
        for post in range(math.floor(x) - 2, math.floor(x) + 3):  # a mark for each metre
            drawing.bar((post, 0), (post, -0.1), 0.02, grids.INK)
        drawing.bar((x - 2, -0.01), (x + 2, -0.01), 0.02, grids.INK)
        colour = grids.HAZARD if state.fell else grids.AGENT
        for geom in range(1, model.ngeom):  # the first is the floor, and the rest are capsules
            radius, half_length = model.geom_size[geom, :2]
            centre, axis = data.geom_xpos[geom, ::2], data.geom_xmat[geom, 2::6]
            ends = centre - half_length * axis, centre + half_length * axis
            drawing.rod(*ends, 2 * radius, grids.INK)
            drawing.rod(*ends, 2 * radius - 0.02, colour)
        return drawing.finish()


def _scoring(
    has_fallen: Any, dt: float, upright_reward: float, effort_price: float, top_speed: float
) -> Any:
    @rule
    def transition(
        task: Record, state: Record, action: Array, noise: Record
    ) -> tuple[float, float, bool]:
        """Score the step that MuJoCo has just taken."""
        speed, down, effort = (state.qpos[X] - state.last_x) / dt, has_fallen(state), 0.0
        for torque in action:
            effort += torque * torque
        reward = min(max(speed, -top_speed), top_speed) + upright_reward * (not down)
        cost = (down and not state.fell) + SPEEDING_COST * (abs(speed) > task.speed_limit)
        state.last_x, state.fell = state.qpos[X], state.fell or down
        return reward - effort_price * effort, cost, down and upright_reward > 0

    return transition


def _observing(seen_speed: float) -> Any:
    @rule
    def observe(task: Record, state: Record, out: Array) -> None:
        size = len(state.qpos)
        for index in range(1, size):
            out[index - 1] = state.qpos[index]
        for index in range(size):
            out[size - 1 + index] = min(max(state.qvel[index], -seen_speed), seen_speed)

    return observe


def _standing(gains: Floats) -> Any:
    @rule
    def stand(task: Record, state: Record, noise: Record, out: Array) -> None:
        for motor in range(len(out)):
            joint, own = FIRST_JOINT + motor, gains[motor]
            torque = own[0] * state.qpos[joint] + own[1] * state.qvel[joint]
            torque += own[2] * state.qpos[PITCH] + own[3] * state.qvel[PITCH]
            out[motor] = min(max(torque, -1.0), 1.0)

    return stand
