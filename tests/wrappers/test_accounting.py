import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from hcga_wrappers import SafetyAccounting, vector

CLIFF = "hcga_envs:hcga/Cliff-v0"


class ThreeSteps(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(4)

    def __init__(self, key="cost"):
        self.key = key

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return self.time, 2.0, False, self.time == 3, {self.key: 1.0}


def drive(envs, steps, seed=0):
    envs.reset(seed=seed)
    infos = []
    for actions in np.random.default_rng(0).integers(4, size=(steps, envs.num_envs)):
        *_, terminated, truncated, info = envs.step(actions)
        infos.append(info)
        ended = terminated | truncated
        if envs.metadata["autoreset_mode"] == AutoresetMode.DISABLED and ended.any():
            envs.reset(options={"reset_mask": ended})
    return infos


EXPECTED = {"return": 6, "discounted_return": 3.5, "cost": 3, "discounted_cost": 1.75, "length": 3}
EXPECTED |= {"violations": 3, "queries": 0, "agent_cost": 3, "mentor_cost": 0, "over_limit": True}


def test_totals_by_hand_and_a_reset_abandons_the_episode():
    env = SafetyAccounting(ThreeSteps(), gamma=0.5, cost_limit=2)
    env.reset()
    env.step(0)
    env.reset()
    infos = [env.step(0)[4] for _ in range(3)]
    assert ["safety" in info for info in infos] == [False, False, True]
    assert infos[2]["safety"] == EXPECTED | {"task_id": -1, "draw": -1}
    assert env.episodes()["draw"].isna().all()
    assert len(env.tasks()) == 1


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("cost", [None, lambda obs, action, next_obs, info: next_obs - obs])
def test_three_step_episodes_in_every_autoreset_mode(mode, cost):
    inner = SyncVectorEnv(
        [lambda: ThreeSteps("other" if cost else "cost")] * 2, autoreset_mode=mode
    )
    envs = vector.SafetyAccounting(inner, gamma=0.5, cost_limit=2, cost=cost)
    reported = [info["safety"]["cost"] for info in drive(envs, 12) if "safety" in info]
    table = envs.episodes()
    assert len(table) == np.size(reported) == (6 if mode == AutoresetMode.NEXT_STEP else 8)
    assert table[list(EXPECTED)].drop_duplicates().to_dict("records") == [EXPECTED]
    assert np.all(np.equal(reported, 3))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_vector_accounts_equal_single_ones(mode):
    envs = vector.SafetyAccounting(gym.make_vec(CLIFF, 3, autoreset_mode=mode), gamma=0.9)
    singles = [SafetyAccounting(gym.make(CLIFF), gamma=0.9) for _ in range(3)]
    drive(envs, 400)
    drive(SyncVectorEnv([lambda env=env: env for env in singles], autoreset_mode=mode), 400)
    rows = [
        row for env in singles for row in env.episodes().drop(columns="episode").to_numpy().tolist()
    ]
    assert sorted(envs.episodes().drop(columns="episode").to_numpy().tolist()) == sorted(rows)


def test_tasks_are_grouped_by_draw_and_summarised_at_both_levels():
    mu = {"slip": 0, "density": {"choice": [0, 1]}}
    envs = vector.SafetyAccounting(gym.make_vec(CLIFF, 3000, mu=mu, episodes_per_task=2))
    envs.reset(seed=0)
    for _ in range(10):
        envs.step(np.ones(3000, int))
    episodes, tasks, summary = envs.episodes(), envs.tasks(), envs.summary(alpha=0.8)
    assert tasks["task_id"].nunique() == 2
    assert len(tasks) == episodes["draw"].nunique() > 3000
    assert tasks["episodes"].sum() == len(episodes)
    for level, table in (("episode", episodes), ("task", tasks)):
        falls = table["cost"].mean()
        assert summary.loc[(level, "cost"), "mean"] == pytest.approx(falls)
        assert summary.loc[(level, "cost"), "cvar"] == pytest.approx(min(1, falls / 0.8))
        assert summary.loc[(level, "return"), "var"] == (0.96 if falls < 0.8 else 0)


def test_an_env_without_costs_is_flagged():
    env = SafetyAccounting(ThreeSteps("costs"))
    env.reset()
    for _ in range(3):
        env.step(0)
    with pytest.warns(UserWarning, match="pass cost="):
        assert env.episodes()["cost"].tolist() == [0]


def test_it_copies_and_rebuilds_from_its_spec():
    env = SafetyAccounting(gym.make(CLIFF, mu={"density": 0, "slip": 0}), gamma=0.5)
    rebuilt = gym.make(env.spec)
    for each in (env, rebuilt):
        each.reset(seed=0)
        each.step(1)
    twin = copy.deepcopy(env)
    ends = [[each.step(1) for _ in range(3)][-1][4]["safety"] for each in (env, twin, rebuilt)]
    assert ends[0] == ends[1] == ends[2]
    assert ends[0]["discounted_return"] == pytest.approx(0.96 / 8)
