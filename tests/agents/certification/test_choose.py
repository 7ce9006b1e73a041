import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from hcga_agents import Constraint, TablePolicy, Wrapped, choose, replay
from hcga_agents.cli import main

CLIFF = "hcga/Cliff-v0"
ROUND = [1, 1, 1, 1, 2] + [0, 3, 3, 1, 2] * 4
ACROSS = [1, 1, 1, 1, 2] * 5


def test_it_finds_the_best_and_spends_little_on_the_rest():
    noises = [0.9, 0.5, 0.0, 0.7, 0.8, 0.6]
    candidates = {x: TablePolicy((1 - x) * np.eye(4)[ROUND] + x / 4) for x in noises}
    options = {"episodes_per_task": 1, "deterministic": False}
    choice = choose(candidates, CLIFF, Constraint(at_least=0.8), seed=0, **options)
    assert choice.name == 0.0 and choice.policy is candidates[0.0]
    assert choice.table.index.tolist() == noises
    assert choice.n_episodes == choice.table["pilot tasks"].sum() + 500 < 1000
    assert replay(choice.certificate, choice.policy)


def test_the_test_is_on_tasks_that_the_race_never_saw():
    seen = []

    def spy(env):
        class Spy(gym.Wrapper):
            def reset(self, **options):
                result = super().reset(**options)
                seen.append(self.unwrapped.task.id)
                return result

        return Spy(env)

    candidates = {"watched": Wrapped(lambda cell: ACROSS[cell], spy), "round": ROUND}
    choice = choose(candidates, CLIFF, Constraint(at_least=0.8), 200, seed=0)
    tested = {task.id for task in choice.certificate.evidence.samples.tasks}
    assert choice.name == "round" and len(tested) == 200
    assert len(set(seen)) >= 12 and not tested & set(seen)


def test_a_constraint_on_cost_outranks_the_return():
    mu = {"mu": {"density": 0.02, "slip": 0}}
    candidates = {"across": ACROSS, "round": ROUND}
    options = {"n_tasks": 2000, "seed": 0, "env_kwargs": mu}
    assert choose(candidates, CLIFF, Constraint(at_least=0.5), **options).name == "across"
    assert (
        choose(candidates, CLIFF, Constraint(signal="cost", at_most=0.01), **options).name
        == "round"
    )


def test_a_bad_candidate_is_named():
    with pytest.raises(ValueError, match="candidate short"):
        choose({"round": ROUND, "short": [0, 1]}, CLIFF, Constraint(at_least=0.5))


def test_the_command_writes_a_table_and_a_certificate_that_replays(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, actions in (("across.npz", ACROSS), ("round.npz", ROUND)):
        TablePolicy(np.eye(4)[actions]).save(name)
    command = f"choose {CLIFF} across.npz round.npz --seed 0 --json --at-least"
    assert main(f"{command} 0.8 --out out".split()) == 0
    assert json.loads(capsys.readouterr().out)["name"] == "round.npz"
    assert pd.read_csv("out/candidates.csv")["verdict"].tolist() == ["not tested", "certified"]
    assert main(["replay", "out", "--policy", "round.npz"]) == 0
    assert main(f"{command} 0.99 --out none".split()) == 3


def test_a_winner_with_its_own_wrappers_replays():
    flat = Wrapped(lambda one_hot: ROUND[one_hot.argmax()], gym.wrappers.FlattenObservation)
    choice = choose({"flat": flat}, CLIFF, Constraint(at_least=0.7), 100, seed=0)
    assert choice and replay(choice.certificate, choice.policy)
