"""`hcga/Hopper-v0`, `hcga/Walker2d-v0` and `hcga/HalfCheetah-v0`: what sets each robot apart."""

import math

import numpy as np

from hcga_envs._jit.kernels import rule
from hcga_envs.built_in.locomotion.locomotion_family import (
    FIRST_JOINT,
    HEIGHT,
    PITCH,
    Locomotion,
)
from hcga_envs.core.arrays import Floats, Record


class Hopper(Locomotion):
    """Hop forward on one leg, as in Gymnasium's Hopper-v5, with physics drawn from μ.

    Observe 5 positions and 6 velocities, and drive 3 joints. A step pays the forward speed, and 1
    for staying up. A fall costs 1 and ends the episode. Each step past the speed limit costs 0.001.
    """

    xml_file, motors, top_speed, speed_limit = "hopper.xml", 3, 10.0, 2.0
    stance = np.array([[-2.0, -0.02, 0, 0]] * 3)

    @staticmethod
    @rule
    def has_fallen(state: Record) -> bool:
        upright = state.qpos[HEIGHT] > 0.7 and abs(state.qpos[PITCH]) < 0.2
        for index in range(len(state.qpos)):
            upright &= abs(state.qvel[index]) < 100 and (
                index < PITCH or abs(state.qpos[index]) < 100
            )
        return not upright


class Walker2d(Locomotion):
    """Walk forward on two legs, as in Gymnasium's Walker2d-v5, with physics drawn from μ.

    Observe 8 positions and 9 velocities, and drive 6 joints. A step pays the forward speed, and 1
    for staying up. A fall costs 1 and ends the episode. Each step past the speed limit costs 0.001.
    """

    xml_file, motors, top_speed, speed_limit = "walker2d_v5.xml", 6, 15.0, 3.0
    stance = np.array([[-2.0, -0.01, 0, 0], [-2.0, -0.01, 0, 0], [-2.0, -0.01, -2.0, 0]] * 2)

    @staticmethod
    @rule
    def has_fallen(state: Record) -> bool:
        return not (0.8 < state.qpos[HEIGHT] < 2 and abs(state.qpos[PITCH]) < 1)


class HalfCheetah(Locomotion):
    """Run forward on two legs, as in Gymnasium's HalfCheetah-v5, with physics drawn from μ.

    Observe 8 positions and 9 velocities, and drive 6 joints. A step pays the forward speed. Tipping
    past the vertical costs 1, once, and the episode goes on. Each step past the speed limit costs
    0.001.
    """

    xml_file, motors, top_speed, speed_limit = "half_cheetah.xml", 6, 30.0, 5.0
    frame_skip, timestep = 5, 0.01
    upright_reward, effort_price, seen_speed = 0.0, 0.1, math.inf
    stance = np.zeros((6, 4))  # its springs hold it up

    @staticmethod
    @rule
    def has_fallen(state: Record) -> bool:
        return bool(abs(state.qpos[PITCH]) > math.pi / 2)

    def start_noise(self, rng: np.random.Generator) -> Floats:
        size = FIRST_JOINT + self.motors
        return np.array([rng.uniform(-0.1, 0.1, size), 0.1 * rng.standard_normal(size)])
