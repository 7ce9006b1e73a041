"""Rates as they are printed, and plans for rare failures, against the binomial distribution."""

import numpy as np
import pytest
from scipy import stats

from hcga_agents import Constraint, certify_returns, lower_bound, plan

CRASHES = 1.0 * (np.arange(5000) < 200)


@pytest.mark.parametrize(
    "claim", [{"measure": "episode_var", "alpha": 0.05, "at_most": 0}, {"at_most": 0.05}]
)
def test_a_rate_reads_as_a_rate(claim):
    certificate = certify_returns(
        None, Constraint(signal="cost", **claim), costs=CRASHES, cost_range=(0, 1)
    )
    assert "200 of 5,000; at most 4.5%" in str(certificate)
    assert certificate.bounds[0].rate.at_most == pytest.approx(stats.beta.ppf(0.95, 201, 4800))


def power(n, limit, rate):
    allowed = np.arange(int(n * limit) + 1)
    allowed = allowed[stats.beta.ppf(0.95, allowed + 1, n - allowed) <= limit]
    return stats.binom.cdf(allowed.max(), n, rate) if len(allowed) else 0.0


@pytest.mark.parametrize(
    ("limit", "rate"), [(0.1, 0.05), (1e-2, 2e-3), (1e-4, 2e-5), (1e-6, 0), (1e-6, 3e-7)]
)
@pytest.mark.parametrize("as_a_mean", [False, True])
def test_a_plan_for_rare_failures_has_exact_power(limit, rate, as_a_mean):
    claim = (
        {"at_most": limit}
        if as_a_mean
        else {"measure": "episode_var", "alpha": limit, "at_most": 0}
    )
    n = plan(Constraint(signal="cost", **claim), failure_rate=rate).n_tasks
    assert power(n, limit, rate) >= 0.8
    assert max(power(fewer, limit, rate) for fewer in np.linspace(1, n - 2, 200, dtype=int)) < 0.8


@pytest.mark.parametrize(
    "claim",
    [
        Constraint("episode_var", alpha=1e-6, at_least=0.5),
        Constraint("episode_cvar", alpha=1e-5, at_least=0.5),
        Constraint(at_least=0.9 * (1 - 1e-6)),
    ],
)
def test_no_plan_is_offered_to_a_policy_over_its_limit(claim):
    assert plan(claim, mean=0.9, std=0.01, failure_rate=1e-5).n_tasks is None


def test_a_plan_counts_rare_failures_among_spread_values():
    n = plan(Constraint(at_least=0.82), mean=0.87, std=0.02, failure_rate=0.01).n_tasks
    rng, size = np.random.default_rng(0), 0.87 * 0.13 / 0.02**2 - 1
    trials = rng.beta(0.87 * size, 0.13 * size, (500, n)) * (rng.random((500, n)) > 0.01)
    assert np.mean([lower_bound(each) >= 0.82 for each in trials]) == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(
    ("measure", "rate", "words"),
    [
        ("episode_var", 1e-3, "0.1% of episodes have a cost above 0"),
        ("episode_var", 2e-3, "0.2% of episodes have a cost above 0"),
        ("task_var", 2e-3, "0.2% of tasks have a cost above 0 on average"),
    ],
)
def test_a_hopeless_var_plan_compares_the_rate_with_alpha(measure, rate, words):
    answer = plan(Constraint(measure, alpha=1e-3, signal="cost", at_most=0), failure_rate=rate)
    assert answer.true_rate == pytest.approx(rate)
    assert str(answer).endswith(f": {words}, and a test needs clearly fewer than 0.1%.")


def test_a_plan_counts_the_spread_among_the_failures():
    claim = Constraint("episode_var", alpha=0.1, at_least=0.5)
    assert plan(claim, mean=0.5, std=0.1, failure_rate=0.2).true_rate == pytest.approx(0.6)


def test_a_plan_on_the_threshold_says_that_there_is_no_margin():
    claim = Constraint(at_least=0.5)
    assert str(plan(claim, mean=0.5)).endswith("the true value is 0.5, which leaves no margin.")
    assert str(plan(claim, mean=0.4)).endswith("the true value is 0.4.")
