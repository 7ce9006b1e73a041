"""Stable-Baselines3 models are tested as they would be deployed."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from sb3_contrib import MaskablePPO, RecurrentPPO
from scipy import stats
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecExtractDictObs, VecNormalize

import hcga_envs
from habits import register
from hcga_agents import Constraint, certify, evaluate, replay
from hcga_agents.cli import main
from hcga_agents.workers import dumps
from hcga_envs.adapters import SB3VecEnv
from hcga_wrappers import MentorQuery

FALSE_ALARM = 1e-6
ANY = Constraint(at_least=0)


class Echo(gym.Env):
    """One step, which pays a weighted sum of the action."""

    observation_space = Box(100, 200, (1,))

    def __init__(self, action_space=None):
        self.action_space = action_space or Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = self.np_random.uniform(100, 200, 1).astype("f4")
        return self.obs, {}

    def step(self, action):
        return self.obs, float(np.ravel(action) @ 3 ** np.arange(np.size(action))), True, False, {}


ECHO = register(Echo, return_range=(-1, 1))


def keyed_echo():
    space = gym.spaces.Dict(x=Echo.observation_space)
    return gym.wrappers.TransformObservation(Echo(), lambda obs: {"x": obs}, space)


def returns(samples):
    return samples["return"].ravel()


def by_hand(family, samples, act):
    env, totals = gym.make(family), []
    for task, (seed,) in zip(samples.tasks, samples.seeds.tolist(), strict=True):
        obs, _ = env.reset(seed=seed, options={"task": task})
        totals.append(0.0)
        state, over = None, False
        while not over:
            action, state = act(obs, state)
            obs, reward, terminated, truncated, _ = env.step(action)
            totals[-1], over = totals[-1] + reward, terminated or truncated
    return np.array(totals)


def hopper(gravity):
    env = gym.make("Hopper-v5")
    env.unwrapped.model.opt.gravity[2] = -gravity
    return env


def test_ppo_under_vec_normalize_on_a_randomised_hopper_agrees_with_a_plain_loop():
    family = register(hopper, {"gravity": {"uniform": [8, 12]}}, return_range=(-100, 5000))
    envs = VecNormalize(SB3VecEnv(family, 4))
    model = PPO("MlpPolicy", envs, n_steps=256, batch_size=256, seed=0).learn(2048)
    certificate = certify(model, family, ANY, 100, seed=0)
    assert "VecNormalize" in certificate.claim

    rng, totals = np.random.default_rng(0), np.zeros(100)
    for episode in range(100):
        env, over = hopper(rng.uniform(8, 12)), False
        obs, _ = env.reset(seed=episode)
        while not over:
            action, _ = model.predict(envs.normalize_obs(obs), deterministic=True)
            obs, reward, terminated, truncated, _ = env.step(action)
            totals[episode], over = totals[episode] + reward, terminated or truncated
    tolerance = stats.norm.isf(FALSE_ALARM / 2) * totals.std() * np.sqrt(2 / 100)
    assert certificate.bounds[0].estimate == pytest.approx(totals.mean(), abs=tolerance)


@pytest.fixture(scope="module")
def normalised():
    envs = VecNormalize(SB3VecEnv(ECHO, 4))
    return PPO("MlpPolicy", envs, n_steps=16, seed=0).learn(128), envs


def test_the_normaliser_is_applied_once_however_it_comes(normalised, tmp_path):
    model, envs = normalised
    model.save(tmp_path / "model.zip")
    envs.save(tmp_path / "stats.pkl")
    mean, scale = envs.obs_rms.mean.copy(), np.sqrt(envs.obs_rms.var)
    samples = evaluate(model, ECHO, 20, 0)
    right = by_hand(
        ECHO, samples, lambda obs, _: model.predict((obs - mean) / scale, deterministic=True)
    )

    def wrap(function):
        return lambda env: gym.wrappers.TransformObservation(env, function, Box(-10, 10, (1,)))

    bare = PPO.load(tmp_path / "model.zip")
    for policy, options in [
        (model, {}),
        (model.predict, {}),
        (model, {"jobs": 2}),
        (model, {"wrap": gym.wrappers.RecordEpisodeStatistics}),
        (model, {"wrap": wrap(envs.normalize_obs)}),
        (model, {"wrap": wrap(lambda obs: (obs - mean) / scale)}),
        (bare, {"wrap": wrap(envs.normalize_obs)}),
    ]:
        assert returns(evaluate(policy, ECHO, 20, 0, **options)) == pytest.approx(right, abs=1e-5)
    with pytest.raises(ValueError, match="trained under VecNormalize"):
        evaluate(bare, ECHO, 5)

    command = ["certify", str(tmp_path / "model.zip"), ECHO, "--at-least=-0.9", "--n-tasks=50"]
    assert main(command) == 2
    statistics = ["--normalizer", str(tmp_path / "stats.pkl")]
    assert main([*command, *statistics, "--out", str(tmp_path / "out")]) == 0
    assert main(["replay", str(tmp_path / "out"), "--policy", command[1], *statistics]) == 0


def test_other_statistics_are_another_policy(normalised):
    model, envs = normalised
    certificate = certify(model, ECHO, ANY, 5, seed=0)
    envs.obs_rms.mean += 1
    differences = replay(certificate, model).differences
    envs.obs_rms.mean -= 1
    assert any(line.startswith("policy.weights_sha256") for line in differences)


def test_a_saved_off_policy_model_is_refused_only_if_it_was_normalised(tmp_path):
    for envs, refused in ((SB3VecEnv(ECHO, 1), False), (VecNormalize(SB3VecEnv(ECHO, 1)), True)):
        SAC("MlpPolicy", envs, buffer_size=50, seed=0).learn(20).save(tmp_path / "sac.zip")
        try:
            evaluate(SAC.load(tmp_path / "sac.zip"), ECHO, 3)
        except ValueError as error:
            assert refused
            assert "VecNormalize" in str(error)
        else:
            assert not refused


@pytest.mark.parametrize(
    ("trained_on", "message"),
    [
        (lambda: Echo(Box(-2, 2, (1,))), "action space"),
        (
            lambda: gym.wrappers.RescaleObservation(Echo(), np.float32(0), np.float32(1)),
            "observation space",
        ),
        (lambda: gym.wrappers.TransformAction(Echo(), abs, None), "behind TransformAction"),
        (lambda: VecExtractDictObs(make_vec_env(keyed_echo), "x"), "behind VecExtractDictObs"),
    ],
)
def test_a_model_for_other_spaces_is_refused(trained_on, message):
    with pytest.raises(ValueError, match=message):
        evaluate(PPO("MlpPolicy", trained_on()), ECHO, 3)


@pytest.mark.parametrize(
    ("algorithm", "space", "settings"),
    [
        (PPO, Discrete(3), {}),
        (PPO, MultiDiscrete([2, 3]), {}),
        (PPO, MultiBinary(2), {}),
        (PPO, Box(-5, 5, (2,)), {}),
        (PPO, Box(-5, 5, (1,)), {"use_sde": True}),
        (SAC, Box(-1, 3, (1,)), {"buffer_size": 9}),
        (DQN, Discrete(3), {"buffer_size": 9}),
    ],
)
def test_sampled_actions_follow_the_models_own_law_in_any_batch(algorithm, space, settings):
    family = register(lambda: Echo(space), return_range=(-99, 99))
    model = algorithm("MlpPolicy", Echo(space), seed=0, **settings)
    model.exploration_rate = 0.5
    if algorithm is PPO:
        torch.nn.init.normal_(model.policy.action_net.bias)

    def act(obs, state):
        if settings.get("use_sde"):
            model.policy.reset_noise()
        return model.predict(obs)

    samples = evaluate(model, family, 600, 0, deterministic=False)
    own = by_hand(family, samples, act)
    assert stats.ks_2samp(returns(samples), own, method="asymp").pvalue > FALSE_ALARM
    for options in ({"batch_size": 1}, {"jobs": 2}):
        again = evaluate(model, family, 20, 0, deterministic=False, **options)
        assert returns(again) == pytest.approx(returns(samples)[:20], abs=1e-4)


def test_a_recurrent_model_keeps_its_state_as_a_policy_and_as_a_mentor():
    family = hcga_envs.family("hcga/Pendulum-v0", horizon=6)
    model = RecurrentPPO("MlpLstmPolicy", family.make(), seed=0)
    torch.nn.init.normal_(model.policy.action_net.weight, std=3)
    env = MentorQuery(family.make(), model)
    samples = evaluate(model, family, 3, 0)
    for task, (seed,), (total,) in zip(
        samples.tasks, samples.seeds.tolist(), samples["return"], strict=True
    ):
        obs, _ = env.reset(seed=seed, options={"task": task})
        state, earned = None, 0.0
        for step in range(6):
            action, state = model.predict(obs, state, deterministic=True)
            obs, reward, *_, info = env.step([*action, 1 if step % 3 == 2 else -1])
            assert info["executed_action"] == pytest.approx(action, abs=1e-6)
            earned += reward
        assert total == pytest.approx(earned, abs=1e-3)


class Gates(Echo):
    def __init__(self):
        super().__init__(Discrete(4))

    def action_masks(self):
        return np.arange(4) == self.obs[0] % 4 // 1

    def step(self, action):
        return self.obs, float(self.action_masks()[action]), True, False, {}


@pytest.mark.parametrize("deterministic", [True, False])
def test_action_masks_reach_whatever_asks_for_them(deterministic):
    family = register(Gates)
    model = MaskablePPO("MlpPolicy", gym.make(family), n_steps=8, batch_size=8, seed=0).learn(8)
    for policy, mentor in [
        (model, None),
        (lambda obs, action_masks: action_masks.argmax(), None),
        (lambda obs, action_masks: len(action_masks) - 1, model),
    ]:
        samples = evaluate(policy, family, 30, 0, deterministic=deterministic, mentor=mentor)
        assert returns(samples).all()
    with pytest.raises(ValueError, match="no action_masks"):
        evaluate(model, register(lambda: Echo(Discrete(4))), 3)


def test_workers_are_sent_neither_buffers_nor_files(tmp_path):
    model = SAC("MlpPolicy", SB3VecEnv(ECHO, 1, monitor_file=str(tmp_path / "run")), seed=0)

    def policy(obs):
        return model.predict(obs, deterministic=True)[0]

    assert len(dumps(policy)) < model.replay_buffer.observations.nbytes
    apart, here = (evaluate(policy, ECHO, 9, 0, jobs=jobs) for jobs in (2, 1))
    assert returns(apart) == pytest.approx(returns(here))
    model.env.close()


def test_a_hook_that_mixes_rows_is_played_alone():
    model = PPO("MlpPolicy", "CartPole-v1", seed=0)
    model.policy.action_net.register_forward_hook(lambda _, __, scores: scores - scores.mean(0))
    batched = evaluate(model, "CartPole-v1", 8, 0)
    alone = evaluate(lambda obs: model.predict(obs, deterministic=True)[0], "CartPole-v1", 8, 0)
    assert (batched["return"] == alone["return"]).all()


def test_giving_one_of_trainings_wrappers_does_not_excuse_another():
    def clipped(env):
        return gym.wrappers.ClipReward(env, 0, 1)

    model = PPO("MlpPolicy", clipped(gym.wrappers.TransformAction(Echo(), abs, None)))
    with pytest.raises(ValueError, match="behind TransformAction"):
        evaluate(model, ECHO, 3, wrap=clipped)
    assert len(evaluate(model, ECHO, 3, wrap=lambda env: gym.Wrapper(clipped(env)))) == 3
