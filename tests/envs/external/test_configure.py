"""Gymnasium ids as families, and envs that are configured in place."""

import copy
import json
import pickle

import gymnasium as gym
import mujoco
import numpy as np
import pytest

import hcga_envs
from hcga_agents import Certificate, Constraint, certify, evaluate, replay
from hcga_envs.external.stock_robots import StockRobots

GRAVITY = {"g": {"uniform": [2, 15]}}
FRICTION = {"k": {"uniform": [0.3, 2]}}


def episode(env, **reset):
    steps = [env.reset(**reset)[0]]
    steps += [env.step(np.full(env.action_space.shape, 0.5, "f4"))[0] for _ in range(12)]
    return np.array(steps)


def physics(env):
    return pickle.dumps(env.model) if hasattr(env, "model") else (env.g, env.max_speed)


def sets(env, g):
    env.unwrapped.g = g


def multiplies(env, g):
    env.unwrapped.g *= g / 10


def never_switches_back(env, g):
    if g > 9:
        env.unwrapped.max_speed = 1


def rubs(env, k):
    env.unwrapped.model.geom_friction[:] *= k


@pytest.mark.parametrize(
    ("env_id", "mu", "configure", "reused"),
    [
        ("Pendulum-v1", GRAVITY, sets, True),
        ("Pendulum-v1", GRAVITY, multiplies, False),
        ("Pendulum-v1", GRAVITY, never_switches_back, False),
        ("Hopper-v5", FRICTION, rubs, False),  # which shows only once the foot lands
        ("Hopper-v5", {"mass": FRICTION["k"]}, hcga_envs.scale_physics, True),
    ],
)
def test_a_configured_env_is_one_built_for_its_task(env_id, mu, configure, reused):
    family = hcga_envs.define_family(env_id, mu, configure=configure)()
    env, simulators = family.make(), []
    for seed, task in enumerate(family.sample(12, 0)):
        played = episode(env, seed=seed, options={"task": task})
        fresh = family.make(task=task)
        assert np.array_equal(played, episode(fresh, seed=seed))
        by_hand = gym.make(env_id)
        configure(by_hand, **task.params)
        assert physics(env.inner.unwrapped) == physics(by_hand.unwrapped)
        simulators.append(env.inner)
    assert (len(set(map(id, simulators))) == 1) == reused


def test_a_copy_of_a_mujoco_env_keeps_its_task():
    env = hcga_envs.family("Hopper-v5", {"gravity": 2.0}).make()
    played = episode(env, seed=0)
    for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        assert np.array_equal(episode(twin, seed=0), played)


@pytest.mark.parametrize(
    ("configure", "message"),
    [
        (lambda env, g: setattr(env, "g", g), "env.unwrapped.g"),
        (lambda env, g: setattr(env.unwrapped, "state", np.array([g, 0])), "undoes"),
        (lambda env, g: gym.wrappers.TimeLimit(env, int(g)), "in place"),
        (lambda env, g: setattr(env.unwrapped, "gravity", g), "spelling"),
    ],
)
def test_a_configure_that_does_not_reach_the_simulator_is_refused(configure, message):
    with pytest.raises(ValueError, match=message):
        hcga_envs.define_family("Pendulum-v1", GRAVITY, configure=configure)()


def test_wrappers_that_read_the_simulator_follow_its_configuration():
    def shows_gravity(env):
        g = env.unwrapped.g
        return gym.wrappers.TransformObservation(env, lambda obs: obs * 0 + g, None)

    family = hcga_envs.define_family("Pendulum-v1", GRAVITY, configure=sets, horizon=1)()
    seen = []
    samples = evaluate(
        lambda obs: seen.append(obs[0]) or np.zeros(1), family, 9, 0, wrap=shows_gravity
    )
    assert {np.float32(task.params["g"]) for task in samples.tasks} <= set(seen)


@pytest.mark.parametrize("env_id", ["Ant-v5", "InvertedPendulum-v5", "Pusher-v5"])
def test_the_physics_parameters_randomise_any_mujoco_env(env_id):
    mu = {"mass": 2.0, "friction": 0.5, "damping": 3.0, "motor_strength": 0.5, "gravity": 0.5}
    env = hcga_envs.family(env_id, mu).make()
    env.reset(seed=0), env.reset()
    ours, stock = env.inner.unwrapped, gym.make(env_id).unwrapped
    assert np.allclose(ours.model.body_subtreemass, 2 * stock.model.body_subtreemass)
    assert np.allclose(ours.model.geom_friction, stock.model.geom_friction / 2)
    assert np.allclose(ours.model.dof_damping, 3 * stock.model.dof_damping)
    assert np.allclose(ours.model.opt.gravity, stock.model.opt.gravity / 2)
    for each in (ours, stock):
        each.data.ctrl[:] = 0.3
        mujoco.mj_forward(each.model, each.data)
    assert np.allclose(ours.data.qfrc_actuator, stock.data.qfrc_actuator / 2)


def test_physics_and_constructor_arguments_mix():
    env = hcga_envs.family("Hopper-v5", {"gravity": 0.5, "healthy_reward": 7}).make()
    env.reset(seed=0)
    assert env.inner.unwrapped.model.opt.gravity[2] == -9.81 / 2
    assert env.step(np.zeros(3))[4]["reward_survive"] == 7


def test_gravity_in_metres_is_refused():
    with pytest.raises(ValueError, match="a multiple of the model's own"):
        hcga_envs.family("Hopper-v5", {"gravity": {"uniform": [9, 11]}})


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"is_slippery": False},
        {"mu": {"success_rate": {"uniform": [0.5, 1]}}, "map_name": "8x8"},
    ],
)
def test_a_certificate_on_a_gymnasium_id_replays_from_its_file(settings):
    claim, options = (
        Constraint(at_least=0),
        {"ranges": {"return": (0, np.inf)}, "env_kwargs": settings},
    )
    saved = certify(lambda cell: 1, "FrozenLake-v1", claim, 30, seed=0, **options).to_json()
    json.loads(saved, parse_constant=pytest.fail)
    assert replay(Certificate.from_json(saved), lambda cell: 1)


def test_a_gymnasium_id_takes_its_constructors_arguments():
    family = hcga_envs.family("Pendulum-v1").replace(GRAVITY, max_episode_steps=7)
    listed = pickle.loads(pickle.dumps(family.over(family.sample(3, 0))))
    env = listed.make()
    env.reset(seed=0)
    assert (env.inner.unwrapped.g, listed.horizon) == (env.task.params["g"], 7)
    hcga_envs.check_family("Pendulum-v1", mu=GRAVITY, steps=20)
    hcga_envs.check_family("FrozenLake-v1", steps=20)
    with pytest.raises(ValueError, match="configure="):
        hcga_envs.family("CartPole-v1", {"length": 1})
    with pytest.raises(ValueError, match="did you mean 'Hopper-v5'"):
        hcga_envs.family("Hoper-v5")


def stiffens(env, k):
    env.unwrapped.model.jnt_stiffness[3:] = 20 * k
    env.unwrapped._ctrl_cost_weight = k


def blinds(env, k):
    if k > 1.8:
        env.unwrapped._get_obs = lambda: np.zeros(11)


class Waves:
    def __init__(self, motors, dtype):
        self.motors, self.dtype = motors, dtype

    def predict(self, batch):
        return (np.sin(9 * batch[:, -self.motors :] + 1) / 3).astype(self.dtype), None


@pytest.mark.parametrize(
    ("env_id", "mu", "configure", "dtype"),
    [
        ("Hopper-v5", None, None, "f4"),
        ("Hopper-v5", {"healthy_reward": FRICTION["k"], "frame_skip": 3}, None, "f8"),
        ("Hopper-v5", {"terminate_when_unhealthy": {"choice": [True, False]}}, None, "f4"),
        ("Hopper-v5", FRICTION, blinds, "f4"),
        ("Walker2d-v5", FRICTION, stiffens, "f4"),
        ("HalfCheetah-v5", {"mass": FRICTION["k"]}, None, "f4"),
    ],
)
def test_robots_stepped_in_one_batch_are_gymnasiums_to_the_last_digit(
    env_id, mu, configure, dtype, monkeypatch
):
    loads, load = [], StockRobots.load
    monkeypatch.setattr(StockRobots, "load", lambda *given: loads.append(1) or load(*given))
    family = hcga_envs.define_family(env_id, mu, configure=configure, horizon=70)()
    policy = Waves(family.action_space.shape[0], dtype)
    batched, singly = (evaluate(policy, family, 20, 0, gamma=0.99, batch_size=n) for n in (8, 1))
    assert batched.outcomes.tolist() == singly.outcomes.tolist()
    assert (len(loads) >= 20) == (configure is not blinds)


def test_a_drawn_task_has_the_id_of_its_parameters():
    mu = {
        "b": {"uniform": [-1e-7, 1e-7]},
        "a": {"integers": [0, 9]},
        "c": {"uniform": [1e15, 1e17]},
    }
    for own in (mu, {**mu, "c": {"log_uniform": [1e-9, 1e9]}}):
        family = hcga_envs.define_family(lambda **_: gym.make("Pendulum-v1"), own)()
        assert all(task == family.task(task.to_json()) for task in family.sample(50, 0))
