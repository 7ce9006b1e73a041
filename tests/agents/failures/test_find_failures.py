"""The search, on envs whose failures are known in closed form."""

import math

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import hcga_envs
from hcga_agents import Constraint, certify_returns, find_failures, replay_episode

SAFE = Constraint(signal="cost", at_most=0)
UNIT = {"uniform": [0, 1]}
MU = {"a": UNIT, "b": {"log_uniform": [1, 100]}, "c": UNIT, "k": {"integers": [1, 4]}}


class Trial(gym.Env):
    """One step, which pays `score(params, luck)` and costs 1 if that is negative."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, score, **params):
        self.score, self.params = score, params

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        score = float(self.score(luck=self.np_random.random(), **self.params))
        return 0, score, True, False, {"cost": float(score < 0)}


def family_of(score, mu=MU):
    return hcga_envs.define_family(lambda **params: Trial(score, **params), mu)()


def search(score, constraint=SAFE, n=1000, seed=0, mu=MU):
    return find_failures(lambda obs: 0, family_of(score, mu), constraint, n, seed)


def corner(a, b, luck, **_):
    return -1 if a > 0.99 and b < 100**0.01 and luck < 0.5 else 1


def test_a_rare_corner_is_found_and_bounded():
    found = search(corner)  # 1 in 20,000, with no slope to follow
    assert found.first_failure < 200
    assert set(found.region) == {"a", "b"}
    (low, _), (_, high) = found.region["a"], found.region["b"]
    share = (1 - low) * math.log(high, 100)
    assert found.share_of_mu == pytest.approx((share, share))
    rate = 0.5 * (1 - max(low, 0.99)) * min(math.log(high, 100), 0.01) / share
    assert found.rate_inside.at_least <= rate <= found.rate_inside.at_most
    assert share < 1e-3


def test_a_slope_leads_to_a_rare_spot_inside_the_support():
    def bowl(a, c, **_):
        return math.hypot(a - 0.3, c - 0.6) - math.sqrt(1e-4 / math.pi)

    firsts = [search(bowl, Constraint(at_least=0), 250, seed).first_failure for seed in range(5)]
    assert np.median([first or math.inf for first in firsts]) < math.log(2) / 1e-4 / 30


def test_failures_replay_in_a_plain_loop_and_lie_in_the_support():
    family = family_of(corner)
    found = find_failures(lambda obs: 0, family, SAFE, 400, 0)
    assert len(found.episodes) == len(found.tasks) > 0
    for row in found.episodes.to_dict("records"):
        assert row["a"] <= 1 <= row["b"]
        env = family.make(task={name: row[name] for name in MU})
        env.reset(seed=row["seed"])
        assert env.step(0)[4]["cost"] == row["cost"] == 1
    assert replay_episode(found, 0).costs.tolist() == [1]


def test_luck_alone_costs_little_and_has_no_region():
    runs = [search(lambda luck, **_: luck - 0.05, n=150, seed=seed) for seed in range(40)]
    assert not any(run.region for run in runs)
    # At least 3 in 5 episodes have fresh seeds, so each run waits no longer than at a rate of 3%.
    late = sum((run.first_failure or math.inf) > 30 for run in runs)
    assert late <= stats.binom.isf(1e-6, len(runs), 0.97**30)


def test_texts_and_layouts_make_regions():
    roads = {"road": {"choice": ["dry", "ice", "wet"], "weights": [7, 1, 2]}, "a": UNIT}
    found = search(lambda road, a, luck: -(road == "ice"), mu=roads)
    assert found.region == {"road": ["ice"]}
    assert found.share_of_mu == pytest.approx((0.1, 0.1))
    one_gap = {"mu": {"slip": 0}, "size": 3}
    found = find_failures([1] * 9, "hcga/Cliff-v0", SAFE, 500, 0, env_kwargs=one_gap)
    assert found.region == {"cliff[2, 1]": (1, math.inf)}
    assert found.share_of_mu[0] <= 0.15 <= found.share_of_mu[1]


def test_tasks_that_are_seeds_are_searched_without_a_region():
    found = find_failures(lambda cell: 1, "FrozenLake-v1", Constraint(at_least=1), 100, 0)
    assert found
    assert found.region is None


def test_its_episodes_cannot_be_certified():
    found = search(lambda luck, **_: luck - 0.5, n=100)
    with pytest.raises(ValueError, match="find_failures selected"):
        certify_returns(found.episodes, Constraint(at_most=0), (-1, 1))


def test_finding_nothing_is_no_certificate():
    found = search(lambda **_: 1, n=60)
    assert (bool(found), found.n_episodes, len(found.episodes)) == (False, 60, 0)
    assert "no certificate" in str(found)
