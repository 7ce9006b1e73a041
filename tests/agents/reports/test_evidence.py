"""The table of episodes, playing one again, and the page."""

import hashlib
import html
import os
import pickle
import re
import shlex

import gymnasium as gym
import numpy as np
import pandas as pd
import PIL.Image
import pytest
from stable_baselines3 import PPO

import hcga_envs
from hcga_agents import (
    Certificate,
    Constraint,
    TablePolicy,
    certify,
    certify_returns,
    find_failures,
    replay_episode,
    write_report,
)
from hcga_agents.cli import main
from hcga_wrappers import MentorQuery

CLIFF, ANY = "hcga/Cliff-v0", Constraint(at_least=0)


def text_of(folder):
    page = (folder / "certificate.html").read_text(encoding="utf-8")
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("hcga/HalfCheetah-v0", {"env_kwargs": {"horizon": 150}}),  # which amplifies any rounding
        ("Hopper-v5", {"ranges": {"return": (-99, np.inf)}, "deterministic": False}),
        ("hcga/CartPole-v0", {"sequential": True, "episodes_per_task": 3, "gamma": 0.9}),
        ("hcga/Pendulum-v0", {"mentor": "default", "within": {"mass": (0.9, 1)}}),
    ],
)
def test_any_episode_plays_again_exactly(family, options):
    env = hcga_envs.family(family).make()
    if "mentor" in options:
        env = MentorQuery(env, "default")
    model = PPO("MlpPolicy", env, seed=0)
    model.policy.action_net.weight.data *= 100
    claim = Constraint(at_least=9.99 if "gamma" in options else -90)
    certificate = certify(model, family, claim, 70, seed=0, **options)
    table, loaded = certificate.episodes(), Certificate.from_json(certificate.to_json())
    for row in (0, len(table) - 1):
        for episode in (replay_episode(certificate, row), replay_episode(loaded, row, model)):
            plain = hcga_envs.family(family, **options.get("env_kwargs", {})).make(
                task=episode.task
            )
            plain.reset(seed=int(table["seed"][row]))
            rewards = np.array([plain.step(action)[1] for action in episode.actions])
            total = rewards @ options.get("gamma", 1) ** np.arange(len(rewards))
            assert total == pytest.approx(table["return"][row], rel=1e-12)
            assert rewards.tolist() == episode.rewards.tolist()


def test_a_policy_that_changed_is_not_passed_off_as_the_tested_one():
    moves = [1]
    certificate = certify(lambda cell: moves[0], CLIFF, ANY, 20, seed=0)
    moves[0] = 0
    with pytest.raises(ValueError, match="has changed since"):
        replay_episode(certificate, 0)
    assert pickle.loads(pickle.dumps(certificate)) == certificate


def test_an_episode_is_filmed(tmp_path):
    certificate = certify(lambda obs: 0, "hcga/CartPole-v0", ANY, 5, seed=0)
    episode = replay_episode(certificate, 2, video=tmp_path / "fall.png")
    env = gym.make("hcga/CartPole-v0", task=episode.task, render_mode="rgb_array")
    env.reset(seed=episode.seed)
    for action in episode.actions:
        env.step(action)
    with PIL.Image.open(tmp_path / "fall.png") as film:
        film.seek(film.n_frames - 1)
        assert np.array_equal(film.convert("RGB"), env.render())
    with pytest.raises(ValueError, match="already exists"):
        replay_episode(certificate, 2, video=tmp_path / "fall.png")


def test_the_page_of_a_pass_tells_of_the_falls(tmp_path):
    certificate = certify(
        lambda obs: np.ones(3), "hcga/Hopper-v0", Constraint(at_least=-900), 60, seed=0
    )
    write_report(certificate, tmp_path)
    text = text_of(tmp_path)
    assert "60 of 60 episodes had some" in str(certificate)
    for fact in (
        "Certified",
        "in 60 of 60 episodes. No requirement",
        "[-10003, 11000]",
        "mass evenly from 0.8 to 1.2",
        "mujoco 4",
    ):
        assert fact in text
    assert (tmp_path / "certificate.html").read_text(encoding="utf-8").count('alt="Step') == 18
    table = pd.read_csv(tmp_path / "episodes.csv")
    pd.testing.assert_frame_equal(table, certificate.episodes().infer_objects())
    again = certify_returns(tmp_path / "episodes.csv", Constraint(at_least=-900), (-10003, 11000))
    assert again.bounds[0].value == pytest.approx(certificate.bounds[0].value)


def test_the_pages_command_works_as_printed(tmp_path, capsys):
    policy = TablePolicy([[0, 1, 0, 0]] * 25)
    write_report(certify(policy, CLIFF, ANY, 30, seed=0, episodes_per_task=2), tmp_path, policy)
    text = text_of(tmp_path)
    assert hashlib.sha256((tmp_path / "policy.safetensors").read_bytes()).hexdigest() in text
    command = shlex.split(re.search(r"hcga (replay \S+)", text)[1])
    assert main(command) == 0
    assert main([*command, "--episode", "59", "--video", str(tmp_path / "a.gif")]) == 0
    length = pd.read_csv(tmp_path / "episodes.csv")["length"][59]
    assert capsys.readouterr().out.endswith(f"length {length}\n")


class Broken(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)
    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, name, render_mode=None):
        if render_mode:
            os.abort()

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, True, False, {}


def test_a_crash_in_drawing_loses_nothing_and_texts_stay_text(tmp_path, capsys):
    names = {"name": {"choice": ["=1+1", "<script>"]}}
    family = hcga_envs.define_family(Broken, names, return_range=(0, 1))()
    assert len(write_report(certify(lambda obs: 0, family, ANY, 9, seed=0), tmp_path)) == 3
    assert "could not be drawn" in capsys.readouterr().err
    assert "<script>" not in (tmp_path / "certificate.html").read_text(encoding="utf-8")
    assert set(pd.read_csv(tmp_path / "episodes.csv")["name"]) == {"'=1+1", "<script>"}


def test_a_sequential_tests_table_is_no_fixed_sample():
    table = certify([1] * 25, CLIFF, ANY, seed=0, sequential=True, episodes_per_task=1).episodes()
    with pytest.raises(ValueError, match="sequential test"):
        certify_returns(table, ANY)


def test_a_row_keeps_its_exact_seed():
    claim, poles = Constraint(at_least=190), "hcga/CartPole-v0"
    certificate = certify(lambda obs: 0, poles, claim, 5, seed=0, episodes_per_task=2)
    found = find_failures(lambda obs: 0, poles, claim, 10, seed=0)
    for source, table in ((certificate, certificate.episodes()), (found, found.episodes)):
        seeds = source.evidence.samples.seeds.ravel().tolist()
        assert max(seeds) > 2**53
        assert [int(table.iloc[row].seed) for row in range(len(table))] == seeds
        assert [int(row.seed) for _, row in table.iterrows()] == seeds
        assert table["seed"].dtype == np.int64  # objects would take six times the memory
