"""Comparisons with a baseline, against plain loops, the sign test and exact values."""

import shlex

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hcga_envs
from hcga_agents import (
    Certificate,
    Constraint,
    Wrapped,
    certify,
    certify_returns,
    replay,
    replay_episode,
    train_hcga,
    write_report,
)
from hcga_agents.cli import main

CLIFF = "hcga/Cliff-v0"
UP, RIGHT, DOWN, LEFT = range(4)
ROUND = [RIGHT] * 4 + [DOWN] + [UP, LEFT, LEFT, RIGHT, DOWN] * 4
ACROSS = ([RIGHT] * 4 + [DOWN]) * 5
BETTER = Constraint(at_least=0)


def lean(x):
    return int(x[2] + 0.3 * x[3] > 0)


def tilt(x):
    return int(x[2] > 0)


def plain_return(policy, seed):
    env = gym.make("CartPole-v1")
    observation, total, done = env.reset(seed=seed)[0], 0, False
    while not done:
        observation, reward, terminated, truncated, _ = env.step(policy(observation))
        total, done = total + reward, terminated or truncated
    return total


def test_both_play_the_plain_loops_episodes_on_the_same_seeds():
    options = {"baseline": tilt, "ranges": {"return": (0, 500)}}
    certificate = certify(lean, "CartPole-v1", BETTER, 12, seed=0, **options)
    table = certificate.episodes()
    assert table["return"].tolist() == [plain_return(lean, int(s)) for s in table["seed"]]
    assert table["baseline_return"].tolist() == [plain_return(tilt, int(s)) for s in table["seed"]]
    gain = (table["return"] - table["baseline_return"]).mean()
    assert certificate.bounds[0].estimate == pytest.approx(gain)
    assert "against the baseline tilt" in certificate.claim
    assert replay(certificate, lean, baseline=tilt)
    assert not replay(certificate, lean, baseline=lean)
    with pytest.raises(ValueError, match="needs its baseline"):
        replay(certificate, lean)
    again = replay_episode(Certificate.from_json(certificate.to_json()), 3, lean)
    assert again.rewards.sum() == table["return"][3]


def test_a_policy_shares_all_its_noise_with_itself():
    options = {"baseline": ACROSS, "episodes_per_task": 1, "env_kwargs": {"mu": {"slip": 0.4}}}
    certificate = certify(ACROSS, CLIFF, Constraint(at_least=-0.02), seed=0, **options)
    table = certificate.episodes()
    assert certificate and table["return"].equals(table["baseline_return"])
    assert table["return"].std() > 0.3


def test_tables_are_compared_exactly_on_return_and_cost():
    claims = BETTER, Constraint(signal="cost", at_most=0)
    certificate = certify(ROUND, CLIFF, claims, seed=0, baseline=ACROSS)
    tasks = certificate.evidence.samples.tasks
    new, old = (hcga_envs.family(CLIFF).evaluate(np.eye(4)[x], tasks) for x in (ROUND, ACROSS))
    assert certificate and certificate.n_episodes == 0
    gains = [(new.returns - old.returns).mean(), (new.costs - old.costs).mean()]
    assert [bound.estimate for bound in certificate.bounds] == pytest.approx(gains)
    assert not any(b.passed for b in certify(ACROSS, CLIFF, claims, seed=0, baseline=ROUND).bounds)


def test_a_baseline_may_have_its_own_wrappers():
    old = Wrapped(lambda one_hot: ACROSS[one_hot.argmax()], gym.wrappers.FlattenObservation)
    options = {"seed": 0, "episodes_per_task": 1}
    wrapped = certify(ROUND, CLIFF, BETTER, 100, baseline=old, **options)
    bare = certify(ROUND, CLIFF, BETTER, 100, baseline=ACROSS, **options)
    assert wrapped.bounds == bare.bounds
    assert "FlattenObservation" in wrapped.claim


@pytest.mark.parametrize(("wins", "losses"), [(4, 0), (5, 0), (9, 2), (9, 3), (30, 17), (30, 18)])
def test_on_successes_it_is_the_exact_sign_test(wins, losses):
    new, old = [1] * wins + [0] * losses + [1] * 7, [0] * wins + [1] * losses + [1] * 7
    p = stats.binomtest(wins, wins + losses, alternative="greater").pvalue
    assert certify_returns(new, BETTER, baseline=old).passed == (p < 0.05)


def test_a_win_rate_needs_no_range_and_a_lower_cost_wins():
    new, old = np.arange(60) * 1e3, np.arange(60) * 1e3 - 1
    old[0] = 1
    claim = Constraint("win_rate", at_least=0.9)
    (bound,) = certify_returns(new, claim, baseline=old).bounds
    assert bound.value == pytest.approx(stats.beta.ppf(0.05, 59, 2), abs=1e-4)
    costly = certify_returns(None, claim.replace(signal="cost"), costs=new, baseline=old)
    assert costly.bounds[0].estimate == pytest.approx(1 / 60)
    with pytest.raises(ValueError, match="needs baseline="):
        certify_returns(new, claim)


def test_a_sequential_comparison_stops_early():
    certificate = certify(ROUND, CLIFF, BETTER, 5000, seed=0, baseline=ACROSS, sequential=True)
    assert certificate and certificate.n_safety_tasks < 100
    assert replay(certificate, ROUND, baseline=ACROSS)


def test_logs_are_paired_by_draw_and_none_may_be_missing():
    rng = np.random.default_rng(0)
    old = pd.DataFrame({"draw": range(99), "return": rng.uniform(0, 0.8, 99)})
    new = old.assign(**{"return": old["return"] + 0.2})
    shuffled = certify_returns(new, BETTER, baseline=old.sample(frac=1, random_state=0))
    in_order = certify_returns(new["return"].tolist(), BETTER, baseline=old["return"].tolist())
    assert shuffled.bounds[0].value == pytest.approx(in_order.bounds[0].value)
    for pair in ((new, old[:-1]), (new[:-1], old)):
        with pytest.raises(ValueError, match="draw"):
            certify_returns(pair[0], BETTER, baseline=pair[1])


def test_training_returns_a_policy_only_if_it_improves():
    assert train_hcga(CLIFF, Constraint(at_least=0.1), seed=0, baseline=ACROSS)
    assert not train_hcga(CLIFF, Constraint(at_least=0.1), seed=0, baseline=ROUND)


def test_the_pages_command_replays_a_comparison_of_logs(tmp_path, capsys):
    for name, value in (("new", 0.9), ("old", 0.5)):
        pd.DataFrame({"score": [value] * 30}).to_csv(tmp_path / f"{name}.csv", index=False)
    options = {"return_column": "score", "every_row_is_a_draw": True, "sequential": True}
    certificate = certify_returns(
        tmp_path / "new.csv", BETTER, baseline=tmp_path / "old.csv", **options
    )
    write_report(certificate, tmp_path / "out")
    page = (tmp_path / "out/certificate.html").read_text()
    command = page[page.index("hcga replay") :].partition("<")[0]
    assert main(shlex.split(command)[1:]) == 0
    assert "The replay matches" in capsys.readouterr().out


@pytest.mark.parametrize("form", ["series by draw", "series", "table without draws"])
def test_sorting_two_pandas_logs_does_not_pair_their_ranks(form):
    values = np.random.default_rng(0).random((2, 200))
    tables = [pd.DataFrame({"draw": range(200), "return": x}).sort_values("return") for x in values]
    new, old = {
        "series by draw": [table.set_index("draw")["return"] for table in tables],
        "series": [table["return"] for table in tables],
        "table without draws": [table[["return"]] for table in tables],
    }[form]
    claim, rows = Constraint("win_rate", at_least=0.6), form.startswith("table")
    (bound,) = certify_returns(new, claim, baseline=old, every_row_is_a_draw=rows).bounds
    assert bound.estimate == pytest.approx((values[0] > values[1]).mean())


def test_a_bare_array_is_not_taken_for_the_baselines_costs():
    claim, costs = Constraint(signal="cost", at_most=0), {"costs": [0.3] * 99, "cost_range": (0, 1)}
    with pytest.raises(ValueError, match="say which signal"):
        certify_returns([0.6] * 99, claim, baseline=[0.5] * 99, **costs)
    old = {"return": [0.5] * 99, "cost": [0.1] * 99}
    (bound,) = certify_returns([0.6] * 99, claim, baseline=old, **costs).bounds
    assert bound.estimate == pytest.approx(0.2)


def test_rounding_wins_nothing():
    scores = np.array([0.1, 0.3, 0.6, 0.8] * 20)
    claim = Constraint("win_rate", at_least=0.6)
    assert certify_returns(scores.astype("f4"), claim, baseline=scores).bounds[0].estimate == 0.5
