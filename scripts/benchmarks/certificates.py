"""Certifying a policy, and the bounds' growth with the sample."""

import time
from unittest import mock

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import hcga_envs
from benchmarks.harness import Contest
from benchmarks.mujoco_envs import REGISTERED
from hcga_agents import Constraint, certify, lower_bound
from hcga_agents.evaluation.evaluator import Evaluator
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


def audit_contest(name, policy, family):
    """Time `certify`, and the same run less the time inside its pilot and its audit."""
    audited = []

    def timed(method):
        def run(*arguments):
            start = time.perf_counter()
            method(*arguments)
            audited.append(time.perf_counter() - start)

        return run

    def work(whole):
        audited.clear()
        with mock.patch.multiple(
            Evaluator, _pilot=timed(Evaluator._pilot), _audit=timed(Evaluator._audit)
        ):
            start = time.perf_counter()
            certify(policy, family, Constraint(at_least=0), EPISODES, seed=0)
            return EPISODES, time.perf_counter() - start - (0 if whole else sum(audited))

    peers = {"without its pilot and audit": lambda: work(False)}
    return Contest(f"`certify`, {name}", lambda: work(True), peers, unit="episodes", rounds=3)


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
    yield Contest("`certify`, an SB3 policy", certifying, peers, unit="episodes", rounds=3)

    hopping = PPO("MlpPolicy", gym.make("Hopper-v5"), seed=0)
    yield audit_contest("SB3 on a registered Hopper", hopping, REGISTERED)
    yield audit_contest(
        "a function on a registered Hopper", lambda obs: np.tanh(obs[2:5]), REGISTERED
    )
    yield audit_contest("a function on CartPole", lambda obs: int(obs[2] + obs[3] > 0), family)
    yield audit_contest("a function on Cliff", lambda cell: 1, "hcga/Cliff-v0")

    for name, options in BOUNDS.items():
        small = {"100,000 samples": bounding(10**5, options)}
        yield Contest(
            f"`lower_bound`, {name}, 10⁶ samples",
            bounding(10**6, options),
            small,
            unit="n ln n",
            rounds=3,
        )
