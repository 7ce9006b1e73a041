import itertools

import gymnasium as gym
import numpy as np
import pytest

import hcga_envs
from hcga_envs import ConformanceError, check_family

BUILT_IN = [name for name in hcga_envs.families() if name.startswith("hcga/")]


@pytest.mark.parametrize("family_id", BUILT_IN)
def test_every_built_in_family_conforms(family_id):
    check_family(family_id, steps=150)
    family = hcga_envs.family(family_id)
    assert "shifted" in family.named_mu
    assert "default" in family.mentors
    assert family.cost_range is not None


@pytest.mark.parametrize(
    "options",
    [{"observation": "full", "mu": "shifted"}, {"observation": "state"}, {"observe_task": True}],
)
def test_options_conform(options):
    check_family("hcga/LavaGap-v0", steps=60, **options)


class Counter(gym.Env):
    """Sound, unless it is given a fault."""

    observation_space, action_space = gym.spaces.Discrete(100), gym.spaces.Discrete(2)
    tally = itertools.count()

    def __init__(self, fault, pay):
        self.fault, self.pay, self.steps = fault, pay, 0

    def __getstate__(self):
        return {**vars(self), "steps": 0} if self.fault == "forgets" else vars(self)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        obs = {"unseeded": next(self.tally) % 97, "strays": 100}.get(self.fault, self.steps)
        reward = 1.0 if self.fault == "overpays" else self.pay / 7
        return np.int64(obs), reward, self.steps == 7, False, {}


hcga_envs.register_family(
    "test/Counter-v0", Counter, {"fault": None, "pay": {"uniform": [0, 1]}}, return_range=(0, 1)
)


def test_a_sound_foreign_family_conforms():
    check_family("test/Counter-v0", steps=30)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("unseeded", "replay: one seed gave two different runs"),
        ("overpays", "ranges: an episode's total of 7.0 is outside return_range"),
        ("strays", "ranges: .* is outside the observation space"),
        ("forgets", "copying: a copied env went its own way"),
    ],
)
def test_a_planted_fault_is_named(fault, message):
    with pytest.raises(ConformanceError, match=message):
        check_family("test/Counter-v0", steps=30, mu={"fault": fault})
