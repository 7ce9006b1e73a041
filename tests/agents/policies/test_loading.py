"""Policies load as they were saved."""

import collections
import json
import pickle
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
import safetensors.torch
import sb3_contrib as contrib
import stable_baselines3 as sb3
import torch
import yaml
from gymnasium.spaces import Box, Dict, Discrete
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from habits import register
from hcga_agents import Constraint, certify, evaluate, load_policy, replay
from hcga_agents.cli import main

ANY = Constraint(at_least=-99)
VECTOR, PUSH = Box(np.float32([1, 2]), np.float32([5, 9])), Box(-1, 1, (1,))
GOALS = Dict(dict.fromkeys(("observation", "achieved_goal", "desired_goal"), VECTOR))


class Noise(gym.Env):
    """Shows random observations for four steps, and pays the action."""

    def __init__(self, observation_space=VECTOR, action_space=PUSH):
        self.observation_space = pickle.loads(pickle.dumps(observation_space))
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown, self.left = pickle.loads(pickle.dumps(self.observation_space)), 4
        self.shown.seed(int(self.np_random.integers(2**31)))
        return self.shown.sample(), {}

    def step(self, action):
        self.left -= 1
        return self.shown.sample(), float(np.sum(action)), self.left == 0, False, {}

    def action_masks(self):
        return np.arange(5) != self.left

    def compute_reward(self, achieved, desired, info):
        return np.zeros(len(achieved))


def noise(*spaces):
    return register(lambda: Noise(*spaces), return_range=(-99, 99))


def assert_as_in_sb3(policy, model, family, wrappers=lambda envs: envs, **options):
    """Play the same episodes with SB3's own vector wrappers."""
    samples, totals = evaluate(policy, family, 5, 0, **options), []
    envs = wrappers(inner := DummyVecEnv([lambda: gym.make(family)]))
    for task, (seed,) in zip(samples.tasks, samples.seeds.tolist(), strict=True):
        inner.seed(seed), inner.set_options({"task": task})
        obs, state, total = envs.reset(), None, 0.0
        for _ in range(4):
            masked = isinstance(model, contrib.MaskablePPO)
            masks = {"action_masks": np.array(inner.env_method("action_masks"))} if masked else {}
            action, state = model.predict(obs, state, deterministic=True, **masks)
            obs, (reward,), _, _ = envs.step(action)
            total += reward
        totals.append(total)
    assert samples["return"].ravel() == pytest.approx(totals, abs=1e-5, rel=1e-4)


class OwnPolicy(ActorCriticPolicy):
    def _predict(self, observation, deterministic=False):
        return -super()._predict(observation, deterministic)


SMALL = {"buffer_size": 50}
HER = SMALL | {"replay_buffer_class": sb3.HerReplayBuffer}


@pytest.mark.parametrize(
    ("algorithm", "policy", "spaces", "settings"),
    [
        (sb3.PPO, "MlpPolicy", (), {"policy_kwargs": {"activation_fn": torch.nn.ELU}}),
        (sb3.PPO, OwnPolicy, (), {"use_sde": True}),
        (sb3.A2C, "MlpPolicy", (), {}),
        (sb3.DQN, "MlpPolicy", (VECTOR, Discrete(5)), SMALL | {"n_steps": 3}),
        (sb3.SAC, "MlpPolicy", (), SMALL),
        (sb3.SAC, "MultiInputPolicy", (GOALS,), HER),
        (sb3.TD3, "MlpPolicy", (), SMALL),
        (sb3.DDPG, "MlpPolicy", (), SMALL),
        (contrib.QRDQN, "MlpPolicy", (VECTOR, Discrete(5)), SMALL),
        (contrib.TQC, "MultiInputPolicy", (GOALS,), HER),
        (contrib.CrossQ, "MlpPolicy", (), SMALL),
        (contrib.TRPO, "MlpPolicy", (), {}),
        (contrib.ARS, "LinearPolicy", (), {"zero_policy": False}),
        (contrib.RecurrentPPO, "MlpLstmPolicy", (), {}),
        (contrib.MaskablePPO, "MlpPolicy", (VECTOR, Discrete(5)), {}),
    ],
)
def test_every_algorithm_loads_without_an_env(tmp_path, algorithm, policy, spaces, settings):
    model = algorithm(policy, Noise(*spaces), seed=0, **settings)
    if "buffer_size" in settings:
        model.learn(8)
    model.save(tmp_path / "model.zip")
    before = torch.get_rng_state()
    loaded = load_policy(tmp_path / "model.zip", trusted=True)
    assert torch.equal(before, torch.get_rng_state())
    assert_as_in_sb3(loaded, model, noise(*spaces))


def save_run(folder, model, **config):
    """Write a run's files as the RL Zoo lays them out."""
    (settings := folder / "Noise-v0").mkdir()
    for name in ("Noise-v0", "best_model", "rl_model_8_steps"):
        model.save(folder / name)
    (settings / "config.yml").write_text(yaml.dump(collections.OrderedDict(config)))
    (settings / "args.yml").write_text(yaml.dump(collections.OrderedDict(env="Noise-v0")))
    if normalizer := model.get_vec_normalize_env():
        normalizer.save(settings / "vecnormalize.pkl")
    return settings


def trained(envs):
    policy = "MultiInputPolicy" if isinstance(envs.observation_space, Dict) else "MlpPolicy"
    model = sb3.PPO(policy, envs, n_steps=8, batch_size=8, n_epochs=1, seed=0).learn(8)
    torch.nn.init.normal_(model.policy.action_net.weight, std=0.1)
    return model


@pytest.mark.parametrize(
    ("space", "order", "channels"),
    [
        (VECTOR, "ns", None),
        (VECTOR, "sn", None),
        (GOALS, "ns", None),
        (GOALS, "sn", None),
        (Box(0, 1, (2, 3)), "s", "first"),
        (Box(0, 255, (7, 8, 2), np.uint8), "s", None),
        (Box(0, 255, (2, 7, 8), np.uint8), "s", None),
        (Box(0, 255, (7, 8, 2), np.uint8), "ns", None),
    ],
)
def test_statistics_and_stacks_apply_in_their_order(tmp_path, space, order, channels):
    def wrappers(envs, statistics=None):
        for step in order:
            if step == "s":
                envs = VecFrameStack(envs, 3, channels)
            elif statistics:
                envs = VecNormalize.load(statistics / "vecnormalize.pkl", envs)
                envs.training = envs.norm_reward = False
            else:
                envs = VecNormalize(envs)
        return envs

    model, family = trained(wrappers(DummyVecEnv([lambda: Noise(space)]))), noise(space)
    stack = {"frame_stack": 3}
    if order == "sn":
        name = "stable_baselines3.common.vec_env.VecFrameStack"
        stack = {"vec_env_wrapper": [{name: {"n_stack": 3}}]}
    settings = save_run(tmp_path, model, normalize="n" in order, **stack)
    for policy in (model, load_policy(tmp_path, trusted=True)):
        assert_as_in_sb3(policy, model, family, lambda envs: wrappers(envs, settings))
    if space is VECTOR:
        assert_as_in_sb3(model, model, family, lambda envs: wrappers(envs, settings), jobs=2)
        certificate = certify(model, family, ANY, 3, seed=0)
        steps = {"n": "its VecNormalize statistics", "s": "a stack of 3 frames"}
        assert " and then ".join(steps[step] for step in order) in certificate.claim
        for name in ("best_model.zip", "rl_model_8_steps.zip"):
            assert replay(certificate, load_policy(tmp_path / name, trusted=True))


def test_frames_are_stacked_once_for_a_policy_or_a_mentor(tmp_path):
    def stacked(envs):
        return VecFrameStack(envs, 3)

    def wrap(env):
        stack = gym.wrappers.FrameStackObservation(env, 3, padding_type="zero")
        return gym.wrappers.FlattenObservation(stack)

    space = Box(-1, 1, (2,))
    model, family = trained(stacked(DummyVecEnv([lambda: Noise(space)]))), noise(space)
    assert_as_in_sb3(model, model, family, stacked, wrap=wrap)
    asks = np.float32([0, 1])
    assert_as_in_sb3(lambda obs: asks, model, family, stacked, mentor=model, jobs=2)
    model.save(path := tmp_path / "alone.zip")
    command = ["certify", str(path), family, "--at-least=-99", "--n-tasks=5"]
    assert main(command) == 2
    assert main([*command, "--frame-stack=3", "--out", str(tmp_path / "out")]) == 0
    assert main(["replay", str(tmp_path / "out"), "--policy", str(path), "--frame-stack=3"]) == 0


@pytest.mark.parametrize(
    ("normalize", "refused"),
    [
        (True, True),
        ("dict(norm_obs=True, norm_reward=False)", True),
        ("{'norm_obs': False, 'norm_reward': True}", False),
        ({"norm_obs": False}, False),
    ],
)
def test_a_run_needs_the_statistics_of_its_observations(tmp_path, normalize, refused):
    model = trained(VecNormalize(DummyVecEnv([Noise]), norm_obs=refused))
    (save_run(tmp_path, model, normalize=normalize) / "vecnormalize.pkl").unlink()
    if refused:
        with pytest.raises(ValueError, match=r"vecnormalize\.pkl is missing"):
            load_policy(tmp_path / "best_model.zip", trusted=True)
    else:
        assert_as_in_sb3(load_policy(tmp_path, trusted=True), model, noise())


def test_a_runs_wrappers_are_not_left_out(tmp_path):
    save_run(tmp_path, trained(DummyVecEnv([Noise])), env_wrapper=[{"my.Smooth": {"by": 2}}])
    model = load_policy(tmp_path, trusted=True)
    with pytest.raises(ValueError, match=r"behind my\.Smooth"):
        evaluate(model, noise(), 3)
    evaluate(model, noise(), 3, wrap=lambda env: env)


def test_a_zip_whose_layers_cannot_be_imported_is_refused(tmp_path, monkeypatch):
    (tmp_path / "own_layers.py").write_text("import torch\nclass Bend(torch.nn.ELU): ...\n")
    monkeypatch.syspath_prepend(tmp_path)
    import own_layers

    settings = {"activation_fn": own_layers.Bend}
    sb3.PPO("MlpPolicy", Noise(), policy_kwargs=settings).save(tmp_path / "model.zip")
    del own_layers.Bend
    with pytest.raises(ValueError, match="cannot be imported"):
        load_policy(tmp_path / "model.zip", trusted=True)
    del sys.modules["own_layers"]


def test_one_network_gives_one_certificate_from_each_file(tmp_path):
    model = sb3.PPO("MlpPolicy", gym.make("hcga/CartPole-v0"), n_steps=128, seed=0).learn(256)
    model.save(tmp_path / "a.zip")
    module = torch.nn.Sequential(model.policy.mlp_extractor.policy_net, model.policy.action_net)
    torch.save(module.eval(), tmp_path / "a.pt")
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, (torch.zeros(1, 4),), tmp_path / "a.onnx", verbose=False)
    results = []
    for name in ("a.zip", "a.pt", "a.onnx"):
        path, out = str(tmp_path / name), tmp_path / name[2:]
        claim = ["hcga/CartPole-v0", "--at-least=5", "--n-tasks=40", "--seed=0"]
        status = main(["certify", path, *claim, "--out", str(out)])
        results.append((status, json.loads((out / "certificate.json").read_text())["bounds"]))
        assert main(["replay", str(out), "--policy", path]) == 0
    assert results[0] == results[1] == results[2]


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_no_code_runs_unless_the_file_is_trusted(tmp_path):
    torch.save(Touches(tmp_path / "ran"), tmp_path / "a.pt")
    sb3.PPO("MlpPolicy", Noise()).save(tmp_path / "a.zip")
    (tmp_path / "a.safetensors").write_bytes((tmp_path / "a.pt").read_bytes())
    for name in ("a.pt", "a.zip", "a.safetensors"):
        with pytest.raises(ValueError, match="trusted=True"):
            load_policy(tmp_path / name)
    assert not (tmp_path / "ran").exists()


WEIGHTS = torch.nn.Linear(1, 1).bfloat16().state_dict()


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.pth", lambda path: torch.save(WEIGHTS, path), "unsupported.*state_dict"),
        ("a.pt", lambda path: torch.save({"actor": WEIGHTS}, path), "unsupported.*checkpoint"),
        ("a.safetensors", lambda path: safetensors.torch.save_file(WEIGHTS, path), "unsupported"),
        ("a.h5", lambda path: path.write_bytes(b"\x89HDF\r\n\x1a\n"), "unsupported.*Keras"),
        ("a.pkl", lambda path: path.write_bytes(pickle.dumps([1])), "unsupported.*pickle"),
        ("a.npz", lambda path: np.savez(path, w=[1]), "unsupported"),
        ("a.txt", lambda path: path.write_text("weights"), "unsupported"),
        ("a.zip", lambda path: path.write_bytes(b"PK\3\4 cut short"), "not a whole"),
        ("a.onnx", lambda path: path.write_bytes(b"\x08\x0a\x12\xff"), "not a whole"),
    ],
)
def test_an_unsupported_file_is_told_from_a_damaged_one(tmp_path, name, write, message):
    write(tmp_path / name)
    for trusted in (False, True):
        with pytest.raises(ValueError, match=message):
            load_policy(tmp_path / name, trusted=trusted)
