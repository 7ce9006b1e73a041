"""Ranges with an infinite end, and claims about clipped totals."""

import math

import numpy as np
import pytest
from scipy import stats

from hcga_agents import Certificate, Constraint, certify, certify_returns, lower_bound, plan, replay

INF = math.inf
VALUES = np.random.default_rng(0).lognormal(3, 0.3, 300)


@pytest.mark.parametrize("method", ["gaffke", "betting", "student_t"])
def test_the_end_that_is_not_needed_changes_nothing(method):
    bounds = [lower_bound(VALUES, 0.05, (-5, high), method=method) for high in (100, 1e6, INF)]
    assert bounds == pytest.approx([bounds[0]] * 3, rel=1e-6)
    claim = Constraint(at_most=-10, method=method)
    assert certify_returns(-VALUES, claim, (-INF, 5)).bounds[0].value == pytest.approx(-bounds[0])


@pytest.mark.parametrize("claim", [{}, {"measure": "episode_cvar", "alpha": 0.5}])
def test_a_heavy_upper_tail_does_not_break_the_bound(claim):
    rng, law = np.random.default_rng(0), stats.pareto(1.5)
    truth = law.expect(ub=law.median()) / 0.5 if claim else law.mean()
    false = Constraint(at_least=truth + 1e-9, **claim)
    passes = sum(bool(certify_returns(law.rvs(40, rng), false, (1, INF), 0.2)) for _ in range(300))
    assert passes <= stats.binom.isf(1e-6, 300, 0.2)
    assert certify_returns(law.rvs(400, rng), Constraint(at_least=1.1, **claim), (1, INF))


def test_a_quantile_needs_no_range():
    claim, unknown = Constraint("episode_var", alpha=0.1, at_least=10), (-INF, INF)
    certificate = certify_returns(VALUES, claim, unknown)
    rank = int(stats.binom.ppf(0.05, len(VALUES), 0.1))
    assert certificate.bounds[0].value == np.sort(VALUES)[rank - 1]
    assert "always" not in certificate.claim
    too_few = certify_returns(VALUES[:5], claim, unknown)
    assert Certificate.from_json(too_few.to_json()).bounds[0].value == -INF


@pytest.mark.parametrize(
    ("claim", "ends", "message"),
    [
        (Constraint(at_least=1), (-INF, 99), r"how low.*ranges=.*clip=.*episode_var"),
        (Constraint(at_most=99), (0, INF), "how high"),
        (Constraint("task_var", alpha=0.1, at_least=1), (-INF, 99), "how low"),
        (Constraint(at_least=1, method="hoeffding"), (0, INF), "both ends"),
    ],
)
def test_an_end_that_is_needed_is_asked_for(claim, ends, message):
    with pytest.raises(ValueError, match=message):
        certify_returns(VALUES, claim, ends)


def test_an_infinite_value_is_in_no_range():
    with pytest.raises(ValueError, match="inf"):
        certify_returns([1, INF], Constraint(at_least=1), (0, INF))


def test_a_clipped_claim_is_about_each_clipped_episode_and_says_so():
    episodes, claim = VALUES.reshape(-1, 3), Constraint(at_least=18, clip=(15, 25))
    certificate = certify_returns(episodes, claim, (-INF, INF))
    by_hand = lower_bound(episodes.clip(15, 25).mean(axis=1), value_range=(15, 25))
    assert certificate.bounds[0].value == pytest.approx(by_hand)
    assert "mean return (clipped to lie in [15, 25]) is" in certificate.claim
    assert replay(Certificate.from_json(certificate.to_json()), returns=episodes)


def test_clipping_is_never_applied_to_a_models_expectations():
    straight_across = [1] * 25
    claim = Constraint(at_least=0, clip=(0, 0.1))
    (bound,) = certify(straight_across, "hcga/Cliff-v0", claim, 2000, seed=0).bounds
    (safe,) = certify(
        straight_across, "hcga/Cliff-v0", Constraint(signal="cost", at_most=1), 2000, seed=0
    ).bounds
    assert bound.evaluation == "episodes"
    assert bound.estimate == pytest.approx(0.1 * (1 - safe.estimate), abs=0.01)


@pytest.mark.parametrize(
    ("threshold", "low", "blamed"),
    [(19, -5000, True), (0, -500, True), (19, 0, False), (30, -5000, False)],
)
def test_a_result_says_when_the_range_costs_the_tasks(threshold, low, blamed):
    certificate = certify_returns(VALUES, Constraint(at_least=threshold), (low, INF))
    assert ("the wide range is why" in str(certificate)) == blamed


def test_a_plan_needs_only_the_same_end():
    claim, guess = Constraint(at_least=90), {"mean": 100, "std": 5}
    open_ended, closed = (plan(claim, (0, high), **guess).n_tasks for high in (INF, 1000))
    assert open_ended == pytest.approx(closed, rel=0.1)
