"""Wrappers, mentors and lives on a compiled family's batch, against Gymnasium's own in a loop."""

import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers as w
from stable_baselines3 import PPO

import hcga_envs
from hcga_agents import evaluate
from hcga_agents.evaluation.config import EvalConfig
from hcga_agents.evaluation.setting import Setting
from hcga_wrappers import MentorQuery, OneLife
from hcga_wrappers.core.rowwise import on_all_rows


def normalised(env):
    env = w.NormalizeObservation(env)
    env.obs_rms.mean, env.obs_rms.var = env.obs_rms.mean + 0.3, env.obs_rms.var / 5
    env.update_running_mean = False
    return env


def cleanrl(env):
    env = normalised(w.ClipAction(w.RecordEpisodeStatistics(w.FlattenObservation(env))))
    env = w.TransformObservation(env, lambda obs: np.clip(obs, -1, 1), env.observation_space)
    return w.TransformReward(w.NormalizeReward(env), lambda reward: np.clip(reward, -10, 10))


def transformed(function):
    return lambda env: w.TransformObservation(env, function, env.observation_space)


def stacked(padding):
    return lambda env: w.FlattenObservation(w.FrameStackObservation(env, 3, padding_type=padding))


CASES = {
    "nothing": ("Pendulum", {"wrap": lambda env: env}),
    "frames": ("Pendulum", {"wrap": stacked("reset")}),
    "frames padded with zeros": ("CartPole", {"wrap": stacked("zero")}),
    "frames of cells": ("Cliff", {"wrap": lambda env: w.FrameStackObservation(env, 2)}),
    "one-hot": ("Cliff", {"wrap": lambda env: w.DtypeObservation(w.FlattenObservation(env), "f4")}),
    "CleanRL's": ("Hopper", {"wrap": cleanrl}),
    "rescaled": (
        "Pendulum",
        {
            "wrap": lambda e: w.RescaleObservation(
                w.RescaleAction(e, np.float32(0), np.float32(1)), np.float32(0), np.float32(1)
            )
        },
    ),
    "a function across the row": ("Pendulum", {"wrap": transformed(lambda obs: obs / obs.max())}),
    "a function of one entry": ("Pendulum", {"wrap": transformed(lambda obs: obs * obs[0])}),
    "a mentor": ("LavaGap", {"mentor": "default", "wrap": w.FlattenObservation}),
    "a continuous mentor": ("Pendulum", {"mentor": "default", "wrap": stacked("reset")}),
    "a network as mentor": ("CartPole", {"mentor": PPO}),
    "a life": ("Cliff", {"lifetime": 60, "gamma": 0.9}),
    "a life and a mentor": ("HiddenHazard", {"lifetime": 60, "mentor": "default"}),
}


class Reads:
    """A policy whose actions depend on every number that it is shown, and on their order."""

    def __init__(self, space):
        self.space = space

    def predict(self, batch):
        rows = np.reshape(batch, (len(batch), -1)).astype(float)
        waves = np.sin((rows * np.arange(1, rows.shape[1] + 1)).sum(axis=1) * 7)
        if isinstance(self.space, gym.spaces.Discrete):
            return (abs(waves) * 1000).astype(int) % self.space.n, None
        low, high = self.space.low.clip(-3), self.space.high.clip(max=3)
        return (low + (high - low) * abs(waves[:, None])).astype("f4"), None


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("trusted", [False, True])
def test_a_native_batch_gives_the_loops_episodes(case, trusted, monkeypatch):
    name, options = CASES[case]
    family = hcga_envs.family(
        f"hcga/{name}-v0", **({} if "lifetime" in options else {"horizon": 30})
    )
    if options.get("mentor") is PPO:
        options = {"mentor": PPO("MlpPolicy", family.make(), seed=0)}
    env = family.make()
    env = OneLife(env, options["lifetime"]) if "lifetime" in options else env
    env = MentorQuery(env, options["mentor"]) if "mentor" in options else env
    env = paying = w.RecordEpisodeStatistics(env, stats_key="beneath")
    env, policy = (top := options.get("wrap", gym.Wrapper)(env)), Reads(top.action_space)
    assert Setting(EvalConfig(family, **options)).config.trusted
    # Without an audit, nothing would notice a wrong batch and fall back on the loop.
    monkeypatch.setattr("hcga_wrappers.policies.predictors.PredictPolicy.trusted", trusted)
    samples = evaluate(policy, family, 20, 0, **options)
    gamma = options.get("gamma", 1)
    for task, row in zip(samples.tasks, samples.to_frame().to_dict("records"), strict=True):
        obs, _ = env.reset(seed=row["seed"], options={"task": task})
        totals, over = np.zeros(4), False
        while not over:
            paid = paying.episode_returns
            obs, _, terminated, truncated, info = env.step(policy.predict([obs])[0][0])
            reward, discount = paying.episode_returns - paid, gamma ** totals[3]
            totals += discount * reward, discount * info["cost"], info.get("queried", 0), 1
            over = terminated or truncated
        assert totals == pytest.approx([row[k] for k in ("return", "cost", "queries", "length")])


def patched(env):
    env = w.ClipAction(env)
    env.action = lambda action: action * 0
    return env


class Clip(w.ClipAction):
    pass


@pytest.mark.parametrize(
    "wrap",
    [
        patched,
        Clip,
        w.NormalizeObservation,
        lambda env: w.FrameStackObservation(env, random.choice([2, 2, 2, 3])),
        transformed(lambda obs: obs + np.random.normal()),  # noqa: NPY002
        transformed(lambda obs, seen=[]: seen.append(obs) or seen[0]),
    ],
)
def test_any_other_wrapper_is_audited(wrap):
    assert not Setting(EvalConfig(hcga_envs.family("hcga/Pendulum-v0"), wrap=wrap)).config.trusted


@pytest.mark.parametrize(
    ("function", "at_once"),
    [
        (lambda x: x[0] * np.arange(3), True),
        (lambda x: x[::-1] - x[1], True),
        (lambda x: np.where(x > 0, x[[2, 0, 1]], 0).reshape(3, 1), True),
        (lambda x: (abs(x) > 1).any() & (x[0] > 0), True),
        (lambda x: x - x.mean(), False),
        (lambda x: x @ x, False),
        (lambda x: x if x[0] > 0 else -x, False),
        (lambda x: (x[0] > 0) + (x[1] > 0), False),
        (lambda x: np.cumsum(x), False),
        (lambda x: x[:2] / len(x), False),
    ],
)
def test_a_function_runs_on_all_rows_only_if_that_is_the_same(function, at_once):
    batch = np.random.default_rng(0).normal(size=(3, 3))  # square, so that a wrong axis would fit
    answers = on_all_rows(function, batch)
    assert (answers is not None) == at_once
    assert answers is None or np.array_equal(answers, [function(row) for row in batch])
