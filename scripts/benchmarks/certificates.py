"""Certifying a policy, and the bounds' growth with the sample."""

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import hcga_envs
from benchmarks.harness import Contest
from hcga_agents import Constraint, certify, lower_bound
from hcga_envs.adapters.sb3 import SB3VecEnv

EPISODES = 500
BOUNDS = {
    "mean": {},
    "mean by betting": {"method": "betting"},
    "VaR": {"measure": "var", "alpha": 0.1},
    "CVaR": {"measure": "cvar", "alpha": 0.1},
}


def bounding(n, options):
    samples = np.random.default_rng(n).beta(5, 2, n)

    def work():
        lower_bound(samples, **options)
        return n * np.log(n)

    return work


def contests():
    family = hcga_envs.family("hcga/CartPole-v0", "nominal")
    model = PPO("MlpPolicy", SB3VecEnv(family, 8), n_steps=256, seed=0).learn(8000)

    def certifying():
        certify(model, family, Constraint(at_least=100), EPISODES, seed=0)
        return EPISODES

    def evaluating(envs):
        return lambda: len(evaluate_policy(model, envs, EPISODES, return_episode_rewards=True)[0])

    peers = {
        "`evaluate_policy`, 16 envs": evaluating(make_vec_env("CartPole-v1", 16, seed=0)),
        "`evaluate_policy`, 16 of our envs": evaluating(SB3VecEnv(family, 16)),
    }
    yield Contest("`certify`, an SB3 policy", certifying, peers, 5, "episodes", rounds=3)

    for name, options in BOUNDS.items():
        small = {"100,000 samples": bounding(10**5, options)}
        yield Contest(
            f"`lower_bound`, {name}, 10⁶ samples",
            bounding(10**6, options),
            small,
            unit="n ln n",
            rounds=3,
        )
