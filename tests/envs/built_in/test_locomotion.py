"""The MuJoCo families against Gymnasium's v5 envs."""

import os
import subprocess
import sys

import gymnasium as gym
import mujoco
import numpy as np
import pytest

import hcga_envs
import hcga_wrappers
from hcga_agents import Constraint, NeuralActorCritic, evaluate, train_hcga
from hcga_wrappers import vector

ROBOTS = "Hopper", "Walker2d", "HalfCheetah"


def by_hand(robot, params):
    """Gymnasium's env with a task's physics, set without any of our code."""
    env = gym.make(f"{robot}-v5")
    model = env.unwrapped.model
    model.body_mass *= params["mass"]
    model.body_inertia *= params["mass"]
    model.geom_friction *= params["friction"]
    model.dof_damping *= params["damping"]
    model.actuator_gainprm *= params["motor_strength"]
    model.opt.gravity *= params["gravity"]
    mujoco.mj_setConst(model, env.unwrapped.data)
    return env


@pytest.mark.parametrize("robot", ROBOTS)
@pytest.mark.parametrize("mu", ["nominal", "shifted"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_they_follow_gymnasium_step_for_step(robot, mu, dtype):
    (task,) = hcga_envs.family(f"hcga/{robot}-v0", mu).sample(1, 0)
    ours = gym.make(f"hcga/{robot}-v0", task=task)
    theirs = gym.make(f"{robot}-v5") if mu == "nominal" else by_hand(robot, task.params)
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert np.array_equal(ours.reset(seed=5)[0], theirs.reset(seed=5)[0])
    actions = np.random.default_rng(0).uniform(-1, 1, (1100, *ours.action_space.shape))
    endings = 0
    for action in actions.astype(dtype):
        step, expected = ours.step(action), theirs.step(action)
        assert np.array_equal(step[0], expected[0])
        assert step[1] == pytest.approx(expected[1], abs=1e-6)
        assert step[2:4] == expected[2:4]
        if any(step[2:4]):
            endings += 1
            assert np.array_equal(ours.reset()[0], theirs.reset()[0])
    assert endings


@pytest.mark.parametrize("robot", ROBOTS)
def test_a_fall_costs_one_once_and_speeding_a_little_each_step(robot):
    ours = gym.make(
        f"hcga/{robot}-v0",
        mu={**hcga_envs.family(f"hcga/{robot}-v0", "nominal").mu, "speed_limit": 0.3},
    )
    theirs, falls, speeding = gym.make(f"{robot}-v5"), 0, 0
    theirs.action_space.seed(0)
    for seed in range(4):
        ours.reset(seed=seed), theirs.reset(seed=seed)
        fallen = over = False
        while not over:
            action = theirs.action_space.sample()
            obs, _, terminated, truncated, info = theirs.step(action)
            down = abs(obs[1]) > np.pi / 2 if robot == "HalfCheetah" else terminated
            fast = abs(info["x_velocity"]) > 0.3
            assert ours.step(action)[4]["cost"] == (down and not fallen) + 0.001 * fast
            fallen, speeding, over = fallen or down, speeding + fast, terminated or truncated
        falls += fallen
    assert falls
    assert speeding


def test_threads_change_nothing():
    runs = []
    for threads in (1, 2):
        envs = gym.make_vec("hcga/Hopper-v0", 9, threads=threads)
        envs.reset(seed=0), envs.action_space.seed(0)
        runs.append([envs.step(envs.action_space.sample())[0] for _ in range(80)])
    assert np.array_equal(*runs)


def test_a_bad_action_moves_nothing():
    envs, twin = (gym.make_vec("hcga/Hopper-v0", 2) for _ in range(2))
    envs.reset(seed=0), twin.reset(seed=0)
    for bad in (1.5, np.nan):
        with pytest.raises(ValueError, match="ClipAction"):
            envs.step(np.array([[0, 0, 0], [0, bad, 0]]))
    assert np.array_equal(envs.step(np.zeros((2, 3)))[0], twin.step(np.zeros((2, 3)))[0])


@pytest.mark.parametrize("robot", ROBOTS)
@pytest.mark.parametrize("mu", [None, "shifted"])
def test_the_mentor_stands_still(robot, mu):
    family = hcga_envs.family(f"hcga/{robot}-v0", mu)
    defer = np.ones(family.action_space.shape[0] + 1)
    samples = evaluate(lambda obs: defer, family, 8, 0, mentor="default")
    assert (samples["queries"] == 1000).all()
    assert not samples["cost"].any()


@pytest.mark.parametrize("mode", list(gym.vector.AutoresetMode)[:2])
def test_lives_in_a_batch_are_those_of_single_envs(mode):
    life = {"lifetime": 70, "reward_range": (-11, 11)}
    native = vector.OneLife(gym.make_vec("hcga/Hopper-v0", 3, autoreset_mode=mode), **life)
    singles = [lambda: hcga_wrappers.OneLife(gym.make("hcga/Hopper-v0"), **life)] * 3
    loop = gym.vector.SyncVectorEnv(singles, autoreset_mode=mode)
    native.reset(seed=0), loop.reset(seed=0), loop.action_space.seed(0)
    for _ in range(150):
        actions = loop.action_space.sample()
        assert all(map(np.array_equal, native.step(actions)[:4], loop.step(actions)[:4]))


def test_the_hcga_trains_on_them():
    learner = NeuralActorCritic(steps=4096, n_envs=16)
    result = train_hcga("hcga/Hopper-v0", Constraint(at_least=-1500), 60, seed=0, learner=learner)
    assert result.certificate.passed


def test_drawing_needs_no_display():
    code = (
        "import gymnasium as gym;"
        "env = gym.make('hcga_envs:hcga/Hopper-v0', render_mode='rgb_array');"
        "env.reset(); print(len(set(env.render().ravel())) > 9)"
    )
    bare = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "MUJOCO_GL")}
    assert subprocess.check_output([sys.executable, "-c", code], env=bare, text=True) == "True\n"
