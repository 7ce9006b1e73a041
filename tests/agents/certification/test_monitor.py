"""The seeded tests are a cut of scripts/monitor_study.py, which states the false-alarm rate."""

import copy
import itertools
import json
import math

import numpy as np
import pytest

import monitor_study as study
from hcga_agents import Constraint, ConstraintMonitor, certify
from hcga_agents.cli import main

MEAN = Constraint(at_least=0.8)
CVAR = Constraint("episode_cvar", alpha=0.2, at_least=0.5)


@pytest.mark.parametrize("name", study.BOUNDARY | study.MISTAKES)
def test_only_mistakes_raise_too_many_false_alarms(name):
    count = study.false_alarms(*(study.BOUNDARY | study.MISTAKES)[name], 150)
    assert (count > study.allowed(150)) == (name in study.MISTAKES)


@pytest.mark.parametrize("name", study.CHANGES)
def test_a_long_calm_does_not_delay_the_alarm(name):
    fresh, aged = study.delays(*study.CHANGES[name], trials=20)
    assert aged <= 1.5 * fresh < 150


@pytest.mark.parametrize(
    ("settings", "law"),
    [
        (study.MEAN, {0: 0.2, 1: 0.8}),
        (study.COST, {0: 0.75, 4: 0.25}),
        (study.VAR, {0: 0.05, 1: 0.95}),
        (study.CVAR, {0.25: 0.1, 0.75: 0.1, 1: 0.8}),
        ({"constraint": MEAN.replace(clip=(0, 1))}, {-5: 0.2, 7: 0.8}),
    ],
)
def test_the_bet_is_exactly_fair_on_the_boundary(settings, law):
    expected = 0
    for path in itertools.product(law, repeat=3):
        monitor = ConstraintMonitor(**settings)
        assert not any(map(monitor.update, path))
        expected += math.prod(map(law.get, path)) * monitor.evidence
    assert expected == pytest.approx(3)


def test_the_state_does_not_grow_and_resumes_exactly(tmp_path):
    monitor, path, sizes = ConstraintMonitor(**study.COST), tmp_path / "state.json", []
    for n in (1, 2000):
        assert not any(map(monitor.update, np.linspace(0, 1, n)))
        monitor.save(path)
        sizes.append(len(path.read_text().splitlines()))
    assert sizes[0] == sizes[1]
    resumed = ConstraintMonitor.load(path)
    for value in [3] * 30 + [0] * 30:
        assert (resumed.update(value), resumed.evidence) == (
            monitor.update(value),
            monitor.evidence,
        )
    assert resumed.alarmed and resumed.alarm_at == monitor.alarm_at
    resumed.reset()
    assert not resumed.update(0)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"n_updates": 7}, "edited"), ({"version": 2}, "upgrade"), ({"format": "x"}, "no monitor")],
)
def test_a_changed_state_is_refused(tmp_path, change, message):
    ConstraintMonitor(MEAN, (0, 1)).save(path := tmp_path / "state.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=message):
        ConstraintMonitor.load(path)


def test_a_claim_of_perfection_falls_to_one_episode(tmp_path):
    monitor = ConstraintMonitor(Constraint(signal="cost", at_most=0), (0, math.inf), 100)
    assert not any(map(monitor.update, [0] * 1000))
    assert monitor.update(1e-9)
    monitor.save(tmp_path / "state.json")
    assert ConstraintMonitor.load(tmp_path / "state.json").alarm_at == 1001


@pytest.mark.parametrize(
    ("constraint", "options", "message"),
    [
        (MEAN, {"value_range": (0, math.inf)}, "how high"),
        (MEAN, {"value_range": (0, 0.5)}, "outside the range"),
        (MEAN, {"false_alarm_every": 0.05}, "number of episodes"),
        (MEAN, {"pivot": 0.9}, "only episode_cvar"),
        (CVAR, {}, "at a pivot"),
        (CVAR, {"pivot": 0.4}, "no worse"),
        (CVAR.replace(measure="task_cvar"), {}, "cannot be watched"),
        (MEAN.model_copy(update={"paired": True}), {}, "baseline"),
        (MEAN.model_copy(update={"measure": "win_rate"}), {}, "baseline"),
    ],
)
def test_refusals(constraint, options, message):
    with pytest.raises(ValueError, match=message):
        ConstraintMonitor(constraint, **options)


@pytest.mark.parametrize("value", [math.nan, 1.1, None, "0.5", [], [[1]], [1, -1]])
def test_a_bad_value_is_not_counted(value):
    monitor = ConstraintMonitor(MEAN, (0, 1))
    with pytest.raises(ValueError, match="number"):
        monitor.update(value)
    assert monitor.n_updates == monitor.evidence == 0


def test_from_a_certificate():
    policy = [1] * 4 + [2] + [0, 3, 3, 3, 2] * 4
    claims = [CVAR.replace(at_least=0.05), Constraint(at_least=0.05, likelihood_ratio=1.5)]
    certificate = certify(policy, "hcga/Cliff-v0", claims, 500, seed=0, gamma=0.99)
    tail, mean = (ConstraintMonitor.from_certificate(certificate, index=i) for i in (0, 1))
    assert (tail.pivot, tail.gamma, mean.pivot) == (certificate.bounds[0].pivot, 0.99, None)
    assert copy.deepcopy(mean).value_range == certificate.bounds[1].value_range
    with pytest.raises(ValueError, match="which constraint"):
        ConstraintMonitor.from_certificate(certificate)
    with pytest.raises(ValueError, match="not certified"):
        ConstraintMonitor.from_certificate(certify([1] * 25, "hcga/Cliff-v0", MEAN, seed=0))


@pytest.fixture
def watch(tmp_path, capsys):
    """Append to a log, run the command, and give its status and what it said."""

    def run(text, *options, mode="ab"):
        with (tmp_path / "log.csv").open(mode) as file:
            file.write(text.encode())
        files = [str(tmp_path / "log.csv"), "--state", str(tmp_path / "state.json")]
        status = main(
            ["monitor", *files, "--at-least=0.8", "--range", "0", "1", "--json", *options]
        )
        said = capsys.readouterr()
        return status, said.err if status == 2 else json.loads(said.out)

    return run


def test_each_row_counts_once_wherever_the_writer_pauses(watch):
    text = '\ufeff#{}\r\nDraw,return\r\n1,0.95\r\n2,"0.85"\r\n1,0\r\n\r\n3,True\r\n'
    for start in range(0, len(text), 3):
        status, facts = watch(text[start : start + 3])
        assert status == 0
    monitor = ConstraintMonitor(MEAN, (0, 1))
    assert not any(map(monitor.update, [0.95, 0.85, 1]))
    assert (facts["n_updates"], facts["n_repeats"], facts["evidence"]) == (3, 1, monitor.evidence)


def test_the_alarm_stays_until_it_is_reset(watch):
    rows = "--every-row-is-a-draw"
    status, facts = watch("return\n" + "0\n" * 9, rows)
    assert status == 3
    assert watch("1\n", rows) == (3, facts)
    status, facts = watch("", rows, "--reset")
    assert (status, facts["n_updates"]) == (0, 10)


def test_bad_logs_and_changed_options_are_refused(watch):
    assert "--every-row-is-a-draw" in watch("return\n1\n")[1]
    assert watch("draw,return\n1,1\n", mode="wb")[0] == 0
    assert "another false_alarm_every" in watch("", "--false-alarm-every=50")[1]
    assert "another draw_column" in watch("", "--every-row-is-a-draw")[1]
    for row in ("2,", "2,nan", "2,7", "2,0,5", ",1", '2,"1'):
        assert "line 3" in watch(f"draw,return\n1,1\n{row}\n", mode="wb")[1]
    assert "--new-log" in watch("draw,return\n5,1\n", mode="wb")[1]
    assert watch("", "--new-log")[1]["n_updates"] == 2
