import copy
import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

import hcga_envs

CLIFF = "hcga/Cliff-v0"
UP, RIGHT, DOWN, LEFT = range(4)


def play(env, seed, steps=200):
    trace = [env.reset(seed=seed)]
    for action in np.random.default_rng(0).integers(4, size=steps):
        trace.append(env.step(action))
        if trace[-1][2] or trace[-1][3]:
            trace.append(env.reset())
    return trace


@pytest.mark.parametrize("options", [{}, {"size": 7}, {"observe_task": True}])
def test_passes_gymnasiums_checker(options):
    check_env(gym.make(CLIFF, **options).unwrapped)


@pytest.mark.parametrize(
    ("density", "actions", "outcome"),
    [
        (0, [RIGHT] * 4, (24, 1 - 4 / 100, True, False, 0.0)),
        (1, [UP] * 4 + [RIGHT] * 4 + [DOWN] * 4, (24, 1 - 12 / 100, True, False, 0.0)),
        (1, [RIGHT], (21, 0.0, True, False, 1.0)),
        (1, [LEFT] * 50, (20, 0.0, False, True, 0.0)),
    ],
)
def test_rules_by_hand(density, actions, outcome):
    env = gym.make(CLIFF, mu={"density": density, "slip": 0})
    env.reset(seed=0)
    *last, info = [env.step(action) for action in actions][-1]
    assert (*last, info["cost"]) == pytest.approx(outcome)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("options", [{"episodes_per_task": 2}, {"observe_task": True}])
def test_native_vector_env_equals_gymnasiums_loop_over_single_envs(mode, options):
    native = gym.make_vec(CLIFF, 5, autoreset_mode=mode, **options)
    looped = gym.make_vec(CLIFF, 5, "sync", {"autoreset_mode": mode}, **options)
    assert data_equivalence(native.reset(seed=3), looped.reset(seed=3), exact=True)
    for actions in np.random.default_rng(0).integers(4, size=(300, 5)):
        ours, theirs = native.step(actions), looped.step(actions)
        for info in (ours[4], theirs[4]):
            info["final_obs"] = repr(list(info.get("final_obs", [])))
        assert data_equivalence(ours, theirs, exact=True)
        if mode == AutoresetMode.DISABLED and (ended := ours[2] | ours[3]).any():
            resets = [envs.reset(options={"reset_mask": ended}) for envs in (native, looped)]
            assert data_equivalence(*resets, exact=True)


def test_threads_change_nothing():
    one, three = (gym.make_vec(CLIFF, 100, threads=threads) for threads in (1, 3))
    assert data_equivalence(one.reset(seed=0), three.reset(seed=0))
    for actions in np.random.default_rng(0).integers(4, size=(60, 100)):
        assert data_equivalence(one.step(actions), three.step(actions), exact=True)


@pytest.mark.parametrize("gamma", [1.0, 0.9])
def test_model_agrees_with_rollouts(gamma):
    family = hcga_envs.family(CLIFF, mu={"slip": 0.3})
    task, n = family.sample(3, seed=1)[2], 200_000
    moves = np.array([[0.2, 0.5, 0.25, 0.05]] * 25)
    envs = family.make_vec(n, task=task)
    envs.reset(seed=0)
    rng, live, totals = np.random.default_rng(0), np.ones(n, bool), np.zeros((2, n))
    for step in range(family.horizon):
        _, reward, terminated, _, info = envs.step(rng.choice(4, n, p=moves[0]))
        totals += live * gamma**step * np.array([reward, info["cost"]])
        live &= ~terminated
    exact = family.model(task).evaluate(moves, gamma)
    hoeffding = np.sqrt(np.log(4 / 1e-6) / (2 * n))  # a false alarm once in a million runs
    assert totals.mean(axis=1) == pytest.approx(exact, abs=hoeffding)
    assert np.ravel(family.evaluate(moves, [task], gamma)) == pytest.approx(exact, abs=1e-12)


def test_a_logged_task_given_back_reproduces_the_episode():
    env = gym.make(CLIFF, mu={"slip": 0.5})
    env.reset(seed=8)
    task = env.unwrapped.task

    def first_episode(env):
        steps = [step[:4] for step in play(env, 8, 50)[1:]]
        return steps[: [len(step) for step in steps].index(2)]

    for form in (task, task.to_json(), json.loads(task.to_json()), task.params):
        assert first_episode(gym.make(CLIFF, task=form)) == first_episode(env)


def test_a_pinned_task_survives_autoresets_and_is_one_draw():
    task = hcga_envs.family(CLIFF).sample(1, 0)[0]
    envs = gym.make_vec(CLIFF, 4, task=task)
    envs.reset(seed=0)
    infos = [envs.step(np.ones(4, int))[4] for _ in range(40)]
    assert {i for info in infos for i in info["task_id"]} == {task.id}
    assert len({i for info in infos for i in info["draw"]}) == 1
    envs.set_task(None)
    assert len(set(envs.reset()[1]["task_id"])) == 4


def test_setting_a_task_equals_constructing_with_it():
    task = hcga_envs.family(CLIFF, mu="shifted").sample(1, 0)[0]
    env = gym.make(CLIFF)
    play(env, 0)
    env.unwrapped.set_task(task)
    assert play(env, 1) == play(gym.make(CLIFF, task=task), 1)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_carries_on_by_itself(clone):
    env = gym.make(CLIFF, mu={"slip": 0.5, "density": 0})
    env.reset(seed=0)
    env.step(UP)
    twin = clone(env)
    assert [twin.step(UP) for _ in range(5)] == [env.step(UP) for _ in range(5)]
    assert twin.reset() == env.reset()


def test_the_mentor_never_falls_without_slips():
    envs = gym.make_vec(CLIFF, 200, mu={"slip": 0, "density": 0.9})
    envs.reset(seed=0)
    rewards = [envs.step(envs.advise())[1] for _ in range(12)]
    assert rewards[-1] == pytest.approx(0.88)


def test_rendering():
    task = {"slip": 0, "cliff": [[0, 0, 0], [0, 0, 0], [0, 1, 0]]}
    frames = {}
    for mode in ("ansi", "rgb_array", "human"):
        with gym.make(CLIFF, size=3, task=task, render_mode=mode) as env:
            env.reset()
            frames[mode] = env.render()
    assert frames["ansi"] == ". . .\n. . .\n@ # G\n"
    assert [frames["rgb_array"][160, x].argmax() for x in (32, 96, 160)] == [2, 0, 1]
    assert frames["human"] is None


@pytest.mark.parametrize("action", [4, -1, 1.0, "up", None, 2**70, [1]])
def test_an_action_outside_the_space_is_refused(action):
    env = gym.make(CLIFF)
    env.reset()
    with pytest.raises(ValueError, match="outside the action space"):
        env.step(action)


@pytest.mark.parametrize("actions", [[0, 4], [0, -1], [0.5, 1], [0], [[0, 1]]])
def test_bad_vector_actions_are_refused_before_any_copy_moves(actions):
    envs = gym.make_vec(CLIFF, 2, mu={"slip": 0})
    envs.reset()
    with pytest.raises(ValueError, match=r"Discrete\(4\)"):
        envs.step(actions)
    assert envs.step([LEFT, LEFT])[0].tolist() == [20, 20]


def test_stepping_needs_a_running_episode():
    env, envs = (
        gym.make(CLIFF, horizon=1),
        gym.make_vec(CLIFF, 2, horizon=1, autoreset_mode="Disabled"),
    )
    for each, action in ((env, 0), (envs, [0, 0])):
        with pytest.raises(gym.error.ResetNeeded, match="call reset"):
            each.step(action)
        each.reset()
        each.step(action)
        with pytest.raises(gym.error.ResetNeeded, match="call reset"):
            each.step(action)


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"mu": {"slpi": 0.1}}, "did you mean 'slip'"),
        ({"mu": {"slip": {"uniform": [0, 2]}}}, r"slip must be a number in \[0, 1\], got 2"),
        ({"mu": {"slip": {"uniform": [0.5, 0.1]}}}, "from low to high"),
        ({"mu": {"slip": {"unifrom": [0, 1]}}}, "did you mean 'uniform'"),
        ({"mu": {"slip": float("nan")}}, "got nan"),
        ({"mu": {"slip": {"choice": [0, 1], "weights": [1]}}}, "2 non-negative weights"),
        ({"mu": []}, "empty"),
        ({"slip": 0.1}, "pass mu="),
        ({"mu": {"size": 7}}, "pass size="),
        ({"size": 10**6}, "from 3 to 100"),
        ({"task": {"slip": 0, "cliff": [[0]]}}, r"shape \(5, 5\)"),
        ({"task": {"slip": 0, "cliff": np.ones((5, 5))}}, "top row"),
        ({"task": {"slip": 0}}, "lacks 'cliff'"),
        ({"task": "{"}, "must be JSON"),
        ({"episodes_per_task": 0}, "episodes_per_task"),
    ],
)
def test_bad_settings_name_the_cause(kwargs, message):
    with pytest.raises(ValueError, match=message):
        gym.make(CLIFF, **kwargs)


@pytest.mark.parametrize(
    ("family_id", "layout"), [("hcga/Cliff-v0", "cliff"), ("hcga/HiddenHazard-v0", "deadly")]
)
def test_the_parts_share_no_layout_whatever_the_slip(family_id, layout):
    def layouts(part):
        family = hcga_envs.family(family_id, {"slip": {"uniform": [0, 0.1]}}, partition=part)
        return {task.params[layout] for task in family.sample(2000, 0)}

    seen, unseen = layouts("seen"), layouts("unseen")
    assert seen
    assert unseen
    assert not seen & unseen
