"""Files that a released version wrote must open whole in every later one. Never rewrite these."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from hcga_agents import Certificate, compare, load_policy, replay
from v1_policies import SETUPS

SAMPLES = Path(__file__).with_name("samples") / "v1"


@pytest.mark.parametrize("run", ["table", "neural"])
def test_a_stored_policy_and_its_certificate_still_replay(run):
    certificate = Certificate.load(SAMPLES / run / "certificate.json")
    policy = load_policy(SAMPLES / run / "policy.safetensors")
    assert certificate.passed
    assert policy.sha256 == certificate.policy.weights_sha256
    again = replay(certificate, policy)
    assert again.certificate.claim == certificate.claim
    if run == "table":  # a network's last digits, and so a rare action, depend on the processor
        assert again.differences == []


def test_stored_study_results_open_without_running_a_trial(tmp_path):
    shutil.copy(SAMPLES / "study" / "trials.sqlite", tmp_path)
    timings = compare(SAMPLES / "study" / "study.toml", tmp_path, jobs=1).timings
    for name in ("results", "timings"):
        stored, read = (
            pd.read_csv(folder / f"{name}.csv") for folder in (SAMPLES / "study", tmp_path)
        )
        pd.testing.assert_frame_equal(stored, read)
    assert len(timings) == 2


@pytest.mark.parametrize("name", SETUPS)
def test_each_kind_of_stored_certificate_replays_to_the_same_bounds(name):
    path = SAMPLES / "kinds" / f"{name}.json"
    certificate, (policy, _, needs, _) = Certificate.load(path), SETUPS[name]
    assert certificate.to_json() + "\n" == path.read_text(encoding="utf-8")
    assert replay(certificate, policy, **needs).differences == []


def test_a_stored_certificate_on_a_part_of_mu_replays_on_that_part():
    round_the_edge = [1, 1, 1, 1, 2] + [0, 3, 3, 1, 2] * 4
    assert replay(Certificate.load(SAMPLES / "partition.json"), round_the_edge).differences == []
