"""`certify` on a compiled family behind wrappers or with a mentor, against the bare test.

Pendulum's episodes always last 200 steps, so both sides play as many.
"""

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from stable_baselines3 import PPO

import hcga_envs
from benchmarks.breadth import CLIFF, LAYERS, stacked
from benchmarks.harness import Contest, vector_stepping
from hcga_agents import Constraint, certify
from hcga_wrappers import MentorQuery, vector

PENDULUM, EPISODES = "hcga/Pendulum-v0", 500


def normalised(env):
    env = wrappers.NormalizeObservation(env)
    env.update_running_mean = False
    return wrappers.TransformObservation(env, lambda x: np.clip(x, -10, 10), env.observation_space)


WRAPS = {
    "behind a frame stack": lambda env: wrappers.FrameStackObservation(env, 4),
    "behind normalisation": normalised,
    "behind `RescaleAction`": lambda env: wrappers.RescaleAction(
        env, np.float32(-1), np.float32(1)
    ),
}


def network(env):
    return PPO("MlpPolicy", env, seed=0)


def certifying(policy, family, **options):
    claim = Constraint(at_least=hcga_envs.family(family).return_range[0])
    return lambda: (
        certify(policy, family, claim, EPISODES, seed=0, episodes_per_task=1, **options).n_episodes
    )


def contests():
    bare = {"bare": certifying(network(gym.make(PENDULUM)), PENDULUM)}
    for name, wrap in WRAPS.items():
        ours = certifying(network(wrap(gym.make(PENDULUM))), PENDULUM, wrap=wrap)
        yield Contest(f"`certify`, SB3 {name}", ours, bare, unit="episodes")
    ours = certifying(
        network(MentorQuery(gym.make(PENDULUM), "default")), PENDULUM, mentor="default"
    )
    yield Contest("`certify`, SB3 with a mentor", ours, bare, unit="episodes")
    route = [1, 1, 1, 1, 2] + [0, 3, 3, 1, 2] * 4  # the mentor's, so that episodes are as long
    ours, bare = certifying([4] * 25, CLIFF, mentor="default"), {"bare": certifying(route, CLIFF)}
    yield Contest("`certify`, a table that always defers", ours, bare, unit="episodes")
    envs, bare = (gym.make_vec(CLIFF, 1000) for _ in range(2))
    ours = vector_stepping(stacked(vector, envs, LAYERS), 1000)
    yield Contest(
        "All four wrappers, batch 1,000", ours, {"the bare env": vector_stepping(bare, 1000)}
    )
