import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hcga_agents import Constraint, TablePolicy, certify_returns, replay
from hcga_agents.cli import main

REAL = np.array([1.0] * 36 + [0.0] * 24)
POOL = np.array([1.0] * 6000 + [0.0] * 4000)


def test_a_perfect_simulator_gives_the_closed_form_and_saves_trials():
    claim = Constraint(at_least=0.5)
    certificate = certify_returns(REAL, claim, simulated=REAL, simulated_pool=POOL)
    (bound,) = certificate.bounds
    # Gaffke's bound is a quantile of a Dirichlet mean, here with its extra point at −0.9.
    weights = np.random.default_rng(0).dirichlet([36, 24, 1], 10**6)
    errors = np.quantile(weights @ [0.1, 0, -0.9], 0.05 * 0.4 * 0.95)
    pool = stats.beta.ppf(0.05 * 0.4 * 0.05, 6000, 4001)
    assert bound.value == pytest.approx(errors + 0.9 * pool, abs=1e-3)
    assert certificate and not certify_returns(REAL, claim)
    assert bound.simulator.correlation == pytest.approx(1) and bound.simulator.trials_saved > 0
    assert replay(certificate, returns=REAL, simulated=REAL, simulated_pool=POOL)
    assert not replay(certificate, returns=REAL, simulated=REAL, simulated_pool=POOL[1:])


def test_a_flattering_simulator_only_costs_its_share_of_delta():
    (bound,) = certify_returns(
        REAL, Constraint(at_least=0.6), simulated=[7.0] * 60, simulated_pool=[7.0] * 9000
    ).bounds
    assert bound.value == pytest.approx(stats.beta.ppf(0.05 * 0.6, 36, 25), abs=1e-4)
    assert not bound.passed and bound.simulator.trials_saved < 0


def test_a_failure_rate_is_the_mean_of_its_indicator():
    costs = {"costs": 5 * (1 - REAL), "simulated": 3 * (1 - REAL), "simulated_pool": 1 - POOL}
    rate = certify_returns(
        None, Constraint("episode_var", alpha=0.5, signal="cost", at_most=0), **costs
    )
    mean = certify_returns(REAL, Constraint(at_least=0.5), simulated=REAL, simulated_pool=POOL)
    assert rate and rate.bounds[0].rate.at_most == pytest.approx(1 - mean.bounds[0].value)


def test_real_trials_may_not_be_picked_from_the_simulated():
    simulated = pd.DataFrame({"draw": range(len(POOL)), "return": POOL})
    with pytest.raises(ValueError, match="first 60 draws"):
        certify_returns(simulated[100:160], Constraint(at_least=0.5), simulated=simulated)


def test_the_commands_draw_simulate_and_combine(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TablePolicy(np.eye(4)[[1, 1, 1, 1, 2] * 5]).save("policy.npz")
    simulate = "evaluate policy.npz hcga/Cliff-v0 --n-tasks 5000 --seed 0 --out simulated.csv"
    assert main(simulate.split()) == 0
    assert main(simulate.split()) == 2  # the tasks that were sent to hardware are kept
    pd.read_csv("simulated.csv")[["draw", "return"]][:80].to_csv("real.csv", index=False)
    data = "--returns real.csv --simulated simulated.csv"
    assert main(f"certify {data} --at-least 0.4 --out out".split()) == 0
    assert "correlation 1.00 and 4,920 further tasks" in capsys.readouterr().out
    assert main(f"replay out {data}".split()) == 0


def test_the_trials_saved_do_not_count_an_unlucky_sample():
    usual, unlucky = (
        certify_returns(REAL, Constraint(at_least=0.5), simulated=REAL, simulated_pool=pool)
        for pool in (POOL, POOL[:8000])
    )
    saved = [each.bounds[0].simulator.trials_saved for each in (usual, unlucky)]
    assert saved[1] == pytest.approx(saved[0], rel=0.1)


def test_the_two_tables_may_differ_in_order_and_layout():
    claim = Constraint(at_least=0.5)
    simulated = pd.DataFrame({"draw": range(10_060), "return": [*REAL, *POOL]})
    shuffled = simulated.sample(frac=1, random_state=0)
    options = {"return_column": "score", "every_row_is_a_draw": True, "simulated": shuffled}
    found = certify_returns(pd.DataFrame({"score": REAL}), claim, **options)
    plain = certify_returns(REAL, claim, simulated=REAL, simulated_pool=POOL)
    assert found.bounds[0].value == pytest.approx(plain.bounds[0].value)
