"""Certificates within a region."""

import math

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import hcga_envs
from coverage_study import Lottery
from hcga_agents import Certificate, Constraint, certify, find_failures, replay
from hcga_wrappers import DeferOutside, MentorQuery

LOSE_OR_WIN = {"lose": 0, "win": 1}
EVEN = Lottery({**LOSE_OR_WIN, "odds": {"uniform": [0, 1]}})
BELL = stats.truncnorm(-2.5, 2.5, 0.5, 0.2)


@pytest.mark.parametrize(
    ("odds", "share", "mean"),
    [
        ({"uniform": [0, 1]}, 0.3, 0.75),
        ({"log_uniform": [0.1, 1]}, math.log(1.5, 10), 0.3 / math.log(1.5)),
        (
            {"truncated_normal": [0, 1], "mean": 0.5, "std": 0.2},
            BELL.cdf(0.9) - BELL.cdf(0.6),
            BELL.expect(lb=0.6, ub=0.9, conditional=True),
        ),
        ({"choice": [0.2, 0.6, 0.9, 1], "weights": [1, 1, 2, 4]}, 3 / 8, 0.8),
    ],
)
def test_the_test_draws_from_mu_conditioned_on_the_region(odds, share, mean):
    family = Lottery({**LOSE_OR_WIN, "odds": odds})
    certificate = certify(
        [0], family, Constraint(at_least=0.6), 2000, seed=0, within={"odds": (0.6, 0.9)}
    )
    assert certificate.episodes()["odds"].between(0.6, 0.9).all()
    assert (certificate.share_of_mu, certificate.share_is_exact) == (pytest.approx(share), True)
    assert certificate.bounds[0].estimate == pytest.approx(mean, abs=0.018)  # Hoeffding: 1e-6
    assert "in which odds is from 0.6 to 0.9" in certificate.claim
    assert replay(Certificate.from_json(certificate.to_json()), [0], family=family)


@pytest.mark.parametrize(
    "options", [{}, {"sequential": True}, {"independent": True}, {"independent": False}]
)
@pytest.mark.parametrize("within", ["auto", {"odds": (0.85, math.inf)}])
def test_a_policy_refused_on_all_of_mu_passes_within_a_region(options, within):
    options = options | ({"tasks": EVEN.sample(900, 0)} if "independent" in options else {})
    claim = Constraint("task_cvar", alpha=0.5, at_least=0.7)
    assert not certify([0], EVEN, claim, 900, seed=0, **options)
    certificate = certify([0], EVEN, claim, 900, seed=0, within=within, **options)
    ((name, (low, high)),) = certificate.within.items()
    assert (certificate.passed, name, high) == (True, "odds", None)
    assert low + (1 - low) / 4 >= 0.7
    assert certificate.share_of_mu == pytest.approx(1 - low, abs=0.09)
    family = hcga_envs.family(EVEN, certificate.family["mu"])
    assert replay(Certificate.from_json(certificate.to_json()), [0], family=family)


def test_no_region_is_proposed_where_all_of_mu_will_do():
    certificate = certify([0], EVEN, Constraint(at_least=0.3), seed=0, within="auto")
    assert (certificate.passed, certificate.within) == (True, None)
    env = DeferOutside(MentorQuery(gym.make("hcga/CartPole-v0"), "default"), certificate.within)
    env.reset(seed=0)
    assert not env.step(0)[4]["queried"]


LAKE = hcga_envs.family("FrozenLake-v1", {"is_slippery": {"choice": [True, False]}})
CROSSES = Constraint("episode_var", alpha=0.2, at_least=1)


def cross(cell):
    return {0: 1, 4: 1, 8: 2, 9: 1, 13: 2, 14: 2}.get(int(cell), 0)


@pytest.mark.parametrize("given", [False, np.False_, [False], (False, False), "auto"])
def test_a_boolean_reads_as_one(given):
    within = given if isinstance(given, str) else {"is_slippery": given}
    certificate = certify(cross, LAKE, CROSSES, 150, seed=0, within=within)
    assert "in which is_slippery is False (50% of them)" in certificate.claim
    assert certificate.passed
    assert replay(Certificate.from_json(certificate.to_json()), cross)


def test_failures_gather_at_a_boolean():
    assert "where is_slippery is True," in str(find_failures(cross, LAKE, CROSSES, 400, seed=0))


def test_a_region_of_layouts_has_an_estimated_share():
    clear = {f"cliff[4, {column}]": 0 for column in (1, 2, 3)}
    certificate = certify([1] * 25, "hcga/Cliff-v0", Constraint(at_least=0.8), seed=0, within=clear)
    assert (certificate.passed, certificate.share_is_exact) == (True, False)
    assert stats.binomtest(round(certificate.share_of_mu * 20_000), 20_000, 0.85**3).pvalue > 1e-6


@pytest.mark.parametrize(
    ("within", "message"),
    [
        ({"ods": (0, 1)}, "did you mean 'odds'"),
        ({"odds": (2, 3)}, "widen"),
        ({"odds": (1, 0)}, "low, high"),
        ("all", "a region is"),
    ],
)
def test_a_bad_region_names_the_cause(within, message):
    with pytest.raises(ValueError, match=message):
        certify([0], EVEN, Constraint(at_least=0), within=within)


@pytest.mark.parametrize("name", ["CartPole", "Pendulum"])
def test_the_mentor_takes_exactly_the_tasks_outside(name):
    env = DeferOutside(MentorQuery(gym.make(f"hcga/{name}-v0"), "default"), {"length": (0.55, 1)})
    queried, lengths = [], []
    for seed in range(20):
        env.reset(seed=seed)
        queried.append(env.step(env.action_space.sample())[4]["queried"])
        lengths.append(env.unwrapped.task.params["length"])
    assert queried == [not 0.55 <= length <= 1 for length in lengths]
    assert np.ptp(np.array(queried, int))
