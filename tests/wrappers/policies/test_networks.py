"""Torch modules, exported programs and ONNX models give the episodes of a plain loop."""

import copy
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from scipy import stats
from torch import distributions, nn

import hcga_envs
from habits import register
from hcga_agents import Constraint, certify, evaluate, load_policy, replay
from hcga_wrappers import MentorQuery

FALSE_ALARM = 1e-6
ANY = Constraint(at_least=-99)
VECTOR, CHOICE, PUSH = Box(-3, 3, (3,)), Discrete(3, start=1), Box(-1, 1, (2,))


class Noise(gym.Env):
    """Shows random observations for a few steps, and pays a weighted sum of each action."""

    def __init__(self, observation_space=VECTOR, action_space=PUSH):
        self.observation_space, self.action_space = copy.deepcopy(observation_space), action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.left = self.np_random.integers(2, 6)
        return self.observation_space.sample(), {}

    def step(self, action):
        self.left -= 1
        reward = float(np.ravel(action) @ 3 ** np.arange(np.size(action)))
        return self.observation_space.sample(), reward, bool(self.left == 0), False, {}


def noise(*spaces):
    return register(lambda: Noise(*spaces), return_range=(-99, 99))


PLAIN = noise()


def assert_as_by_hand(policy, family, act, **options):
    samples, env, totals = evaluate(policy, family, 11, 0, **options), gym.make(family), []
    for task, (seed,) in zip(samples.tasks, samples.seeds.tolist(), strict=True):
        obs, _ = env.reset(seed=seed, options={"task": task})
        total, state, over = 0.0, None, False
        while not over:
            with torch.no_grad():
                action, state = act(obs, state)
            obs, reward, over, _, _ = env.step(action)
            total += reward
        totals.append(total)
    assert np.ptp(totals) > 0
    assert samples["return"].ravel() == pytest.approx(totals, abs=1e-4)


def alone(module):
    return lambda obs, _: (module(torch.tensor(obs)[None])[0].numpy(), None)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def mlp(*middle, outputs=2):
    return nn.Sequential(nn.Linear(3, 8), *middle, nn.Linear(8, outputs), nn.Tanh())


class Custom(nn.Module):
    def __init__(self, function, net=None):
        super().__init__()
        self.function, self.net = function, net or mlp()

    def forward(self, obs):
        return self.function(self.net, obs)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 2)

    def forward(self, obs, state):
        output, state = self.lstm(obs[None], state)
        return output[0], state


def step_of(module):
    def act(obs, state):
        action, state = module(torch.tensor(obs)[None], state)
        return action[0].numpy(), state

    return act


def saved(module, inputs, path, batch_axes=None, **options):
    """Save in the format that the name asks for, and load that."""
    shapes = batch_axes and torch.utils._pytree.tree_map(
        lambda axis: {axis: torch.export.Dim.DYNAMIC}, batch_axes
    )
    with warnings.catch_warnings(action="ignore"):
        if path.suffix == ".onnx":
            options |= {"dynamic_shapes": shapes, "verbose": False}
            torch.onnx.export(
                module, (*inputs, {}) if isinstance(inputs[-1], dict) else inputs, path, **options
            )
        elif path.suffix == ".pt2":
            torch.export.save(torch.export.export(module, inputs, dynamic_shapes=shapes), path)
        elif path.suffix == ".pt":
            torch.jit.trace(module, inputs).save(path)
        else:
            torch.save(module, path)
    return load_policy(path, trusted=path.suffix != ".onnx")


@pytest.mark.parametrize(
    ("name", "shape", "axes"),
    [
        ("whole.pth", (1, 3), None),
        ("traced.pt", (1, 3), None),
        *((f"any.{end}", (2, 3), (0,)) for end in ("pt2", "onnx")),
        *((f"fixed.{end}", s, None) for end in ("pt2", "onnx") for s in ((1, 3), (4, 3), (3,))),
    ],
)
def test_a_saved_network_acts_as_the_module_does(tmp_path, name, shape, axes):
    module = mlp(nn.ReLU()).eval()
    policy = saved(module, (torch.zeros(shape),), tmp_path / name, axes)
    assert_as_by_hand(policy, PLAIN, alone(module))
    if shape in ((1, 3), (2, 3)):
        assert_as_by_hand(policy, PLAIN, alone(module), jobs=2)
        certificate = certify(policy, PLAIN, ANY, 5, seed=0)
        assert certificate.policy.weights_sha256
        assert replay(certificate, load_policy(tmp_path / name, trusted=True))


@pytest.mark.parametrize("end", ["", "pt2", "onnx"])
@pytest.mark.parametrize("n", [1, 2])
def test_a_recurrent_network_keeps_its_state_as_a_policy_and_as_a_mentor(tmp_path, end, n):
    policy = module = Recurrent().eval()
    if end:
        inputs = torch.zeros(n, 3), (torch.zeros(1, n, 2), torch.zeros(1, n, 2))
        policy = saved(module, inputs, tmp_path / f"a.{end}", (0, (1, 1)) if n > 1 else None)
    assert_as_by_hand(policy, PLAIN, step_of(module))
    env = MentorQuery(gym.make(PLAIN), policy)
    for seed in range(3):
        (obs, _), state, over, asks = env.reset(seed=seed), None, False, -1
        while not over:
            with torch.no_grad():
                action, state = step_of(module)(obs, state)
            obs, _, over, _, info = env.step([*action, asks])
            assert info["executed_action"] == pytest.approx(action, abs=1e-5)
            asks = -asks


def test_a_module_may_keep_its_state_and_clear_it_in_reset():
    class Remembers(Recurrent):
        def reset(self):
            self.state = None

        def forward(self, obs):
            action, self.state = super().forward(obs, self.state)
            return action

    module = Remembers()
    assert_as_by_hand(module, PLAIN, step_of(lambda *given: Recurrent.forward(module, *given)))


def test_a_module_gets_batches_and_only_stock_layers_go_unaudited():
    sizes = []
    module = Custom(lambda net, obs: (sizes.append(len(obs)) or net(obs), obs.sum(1), None))
    assert_as_by_hand(module, PLAIN, alone(module.net))
    assert 11 in sizes
    assert certify(module, PLAIN, ANY, 5).policy.answers_sha256
    assert not certify(module.net, PLAIN, ANY, 5).policy.answers_sha256


@pytest.mark.parametrize("end", ["", "pt2", "onnx"])
def test_a_network_that_mixes_rows_is_played_alone(tmp_path, end):
    policy = module = Custom(lambda net, obs: net(obs + obs.mean(-2))).eval()
    if end:
        policy = saved(module, (torch.zeros(2, 3),), tmp_path / f"a.{end}", (0,))
    assert_as_by_hand(policy, PLAIN, alone(module))


def scorer(last):
    return nn.Sequential(nn.Linear(3, 3), last)


@pytest.mark.parametrize(
    "build",
    [
        lambda: scorer(nn.Softmax(0)),
        lambda: scorer(nn.LogSoftmax(0)),
        lambda: torch.jit.script(scorer(nn.Softmax(0))),
        lambda: Custom(lambda net, obs: net(obs[None]).softmax(1), nn.Linear(3, 3)),
    ],
)
def test_a_module_written_for_one_observation_is_given_one(build):
    with warnings.catch_warnings(action="ignore"):
        module, family = build(), noise(VECTOR, Discrete(3))

    def act(obs, _):
        return int(module(torch.tensor(obs)).argmax()), None

    assert_as_by_hand(module, family, act)
    advised = evaluate(lambda obs: 3, family, 11, 0, mentor=module)
    assert (advised["return"] == evaluate(module, family, 11, 0)["return"]).all()


def test_a_predict_written_for_one_observation_is_given_one():
    class Model:
        net = scorer(nn.Softmax(0))

        def predict(self, obs):
            return self.net(torch.tensor(obs)).argmax(-1).numpy(), None

    assert_as_by_hand(Model(), noise(VECTOR, Discrete(3)), lambda obs, _: Model().predict(obs))


def test_a_module_with_two_readings_is_refused():
    with pytest.raises(ValueError, match=r"Custom answers an observation alone.*pass a function"):
        evaluate(Custom(lambda net, obs: net(obs + obs.mean(0))), PLAIN, 5, 0)


def test_stock_layers_that_mix_rows_are_played_alone():
    module = nn.GRU(3, 2)  # it takes a batch for a sequence
    assert_as_by_hand(module, PLAIN, step_of(module))
    assert certify(mlp(nn.Softmax(0)), PLAIN, ANY, 5).policy.answers_sha256


@pytest.mark.parametrize("of_numpy", [False, True])
def test_training_mode_is_neither_tested_nor_changed(of_numpy):
    module = net = mlp(nn.BatchNorm1d(8), nn.Dropout(0.5))
    if of_numpy:
        module = Custom(lambda net, obs: net(torch.from_numpy(obs)[None])[0].detach().numpy(), net)
    before = copy.deepcopy(net)
    assert_as_by_hand(module, PLAIN, alone(copy.deepcopy(net).eval()))
    assert "eval() mode" in certify(module, PLAIN, ANY, 5).claim
    assert all(part.training for part in module.modules())
    torch.testing.assert_close(net.state_dict(), before.state_dict())


def test_a_module_of_one_numpy_observation_is_a_function_even_with_a_layer_named_act():
    module = Custom(lambda net, obs: np.tanh(obs[:2]))
    module.act = nn.ReLU()
    assert_as_by_hand(module, PLAIN, lambda obs, _: (module(obs), None))
    assert certify(module, PLAIN, ANY, 5).policy.kind == "function"


def test_scores_give_the_best_action_and_cannot_be_sampled():
    module, family = mlp(outputs=3), noise(VECTOR, CHOICE)
    assert_as_by_hand(module, family, lambda o, _: (1 + int(module(torch.tensor(o)).argmax()), _))
    with pytest.raises(ValueError, match="Q-values"):
        evaluate(module, family, 3, deterministic=False)
    with pytest.raises(ValueError, match="3 scores"):
        evaluate(mlp(outputs=4), family, 3)
    wide = mlp(outputs=5)

    def act(obs, _):
        return np.array([int(x.argmax()) for x in wide(torch.tensor(obs)).split([2, 3])]), None

    assert_as_by_hand(wide, noise(VECTOR, MultiDiscrete([2, 3])), act)


@pytest.mark.parametrize("end", ["", "pt2", "onnx"])
def test_dict_and_discrete_observations(tmp_path, end):
    class Goal(nn.Module):
        def __init__(self):
            super().__init__()
            self.net, self.rooms = mlp(), nn.Embedding(4, 3)

        def forward(self, obs):
            return self.net(obs["x"] + self.rooms(obs["room"]))

    policy = module = Goal().eval()
    if end:
        example = {"x": torch.zeros(1, 3), "room": torch.zeros(1, dtype=torch.int64)}
        policy = saved(module, (example,), tmp_path / f"a.{end}")
    family = noise(Dict(room=Discrete(4), x=Box(-3, 3, (3,), np.float64)))

    def act(obs, _):
        return module({"x": torch.tensor(obs["x"]).float(), "room": torch.tensor(obs["room"])}), _

    assert_as_by_hand(policy, family, lambda obs, _: (act(obs, _)[0].numpy(), None))


@pytest.mark.parametrize(
    ("space", "law"),
    [
        (Discrete(2), lambda x: distributions.Categorical(logits=3 * x)),
        (
            PUSH,
            lambda x: distributions.TransformedDistribution(
                distributions.Normal(x, 0.5), distributions.TanhTransform()
            ),
        ),
        (PUSH, lambda x: distributions.Beta(3 + x, 3 - x)),
    ],
)
def test_a_distribution_is_sampled_by_its_own_law_in_any_batch(space, law):
    module, family = Custom(lambda net, obs: law(net(obs))), noise(VECTOR, space)
    samples = evaluate(module, family, 400, 0, deterministic=False)["return"].ravel()
    own = evaluate(lambda obs: module(torch.tensor(obs)).sample().numpy(), family, 400, 1)
    assert stats.ks_2samp(samples, own["return"].ravel(), method="asymp").pvalue > FALSE_ALARM
    again = evaluate(module, family, 9, 0, deterministic=False, batch_size=1)
    assert again["return"].ravel() == pytest.approx(samples[:9], abs=1e-4)
    for deterministic, rule in ((True, "deterministic"), (False, "sampled")):
        assert (
            certify(module, family, ANY, 5, deterministic=deterministic).policy.action_rule == rule
        )


def test_the_hash_covers_layers_and_external_data(tmp_path):
    def weights(policy):
        return certify(policy, PLAIN, ANY, 2).policy.weights_sha256

    first = mlp(nn.ReLU(), nn.Linear(8, 512), nn.Linear(512, 8)).eval()
    second = copy.deepcopy(first)
    second[1] = nn.Tanh()
    assert weights(first) != weights(second)
    path, data = tmp_path / "a.onnx", tmp_path / "a.onnx.data"
    before = weights(saved(first, (torch.zeros(1, 3),), path, external_data=True))
    data.write_bytes(bytes(4) + data.read_bytes()[4:])
    assert weights(load_policy(path)) != before
    data.unlink()
    with pytest.raises(ValueError, match="data file"):
        load_policy(path)


@pytest.mark.parametrize(
    ("end", "module", "message"),
    [
        ("pt2", mlp(nn.BatchNorm1d(8)), "training mode"),
        ("onnx", mlp(nn.Dropout()), "training mode"),
        (
            "onnx",
            Custom(lambda net, obs: net(obs + torch.randn_like(obs))).eval(),
            "random numbers",
        ),
    ],
)
def test_a_graph_that_cannot_repeat_is_refused(tmp_path, end, module, message):
    with pytest.raises(ValueError, match=message):
        evaluate(saved(module, (torch.zeros(2, 3),), tmp_path / f"a.{end}"), PLAIN, 3)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (nn.Linear(5, 2), "does not map a batch"),
        (nn.ModuleDict({"actor": mlp()}), "no forward"),
        ("model.zip", "load_policy"),
    ],
)
def test_what_does_not_fit_is_refused_with_the_remedy(policy, message):
    with pytest.raises(ValueError, match=message):
        evaluate(policy, hcga_envs.family(PLAIN), 3)
