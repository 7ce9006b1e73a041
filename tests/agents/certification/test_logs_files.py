"""Logs load as other tools write them, or a refusal names the cause."""

import itertools
import json
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor, load_results
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

import hcga_envs
from hcga_agents import Constraint, certify_returns, evaluate, lower_bound, replay
from hcga_agents.certification.logs import csv_reader, files
from hcga_agents.cli import main
from hcga_envs.adapters import SB3VecEnv

MEAN, ROWS = Constraint(at_least=0.5), {"every_row_is_a_draw": True}
CHEAP = Constraint(signal="cost", at_most=0.9)
CART, STEPS = "hcga/CartPole-v0", (0, 500)
WINS = np.arange(40) % 10 > 0


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Scripted(gym.Env):
    """Succeeds in one step, or fails in `slow`, as its script says."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, script, slow=4):
        self.script, self.slow, self.left = iter(script), slow, None

    def reset(self, *, seed=None, options=None):
        self.left = None
        return 0, {}

    def step(self, action):
        if self.left is None:
            self.wins = next(self.script)
            self.left = 1 if self.wins else self.slow
        self.left -= 1
        return 0, float(self.wins), self.left == 0, False, {"cost": 0.0}


def run(envs, *stretches):
    for steps in stretches:
        envs.reset()
        for _ in range(steps):
            envs.step(np.zeros(envs.num_envs, int))
    envs.close()


def vec_monitor(scripts, steps, slow=4, **options):
    copies = [lambda script=script: Scripted(script, slow) for script in scripts]
    run(VecMonitor(DummyVecEnv(copies), "run", **options), steps)
    return "run.monitor.csv"


def bound(log, *range_, **options):
    return certify_returns(log, MEAN, *range_, **options).bounds[0].value


@pytest.mark.parametrize(
    "cells", [WINS, np.where(WINS, "TRUE", "FALSE"), np.where(WINS, "yes", " No"), 1 * WINS]
)
@pytest.mark.parametrize("name", ["Task Success", "done", "finished"])
def test_successes_load_under_any_name(name, cells):
    frame = pd.DataFrame({"trial": range(40), name: cells, "return": 7})
    frame.to_csv("log.csv", index=False)
    for log in (frame, "log.csv", Path("log.csv")):
        certificate = certify_returns(log, MEAN, return_column=name, **ROWS)
        assert certificate.bounds[0].value == pytest.approx(lower_bound(WINS))
        assert replay(certificate, returns="log.csv", return_column=name, **ROWS)


def test_the_command_names_each_signals_column(capsys):
    pd.DataFrame({"won": WINS, "crashed": ~WINS, "asks": 2}).to_csv("log.csv", sep=";")
    read = "--returns log.csv --every-row-is-a-draw --return-column won"
    read += " --cost-column crashed --query-column asks"
    claims = "--at-least 0.5 --also signal=cost,at_most=0.5 --also signal=queries,at_most=3"
    ranges = "--cost-range 0 1 --query-range 0 4"
    assert main(f"certify {read} {claims} {ranges} --out run --json".split()) == 0
    bounds = json.loads(capsys.readouterr().out)["bounds"]
    assert [each["estimate"] for each in bounds] == pytest.approx([0.9, 0.1, 2])
    assert main(f"replay run {read}".split()) == 0


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("trial,won\n1,1\n", {}, "among: trial, won.*--return-column"),
        ("won,Won\n1,1\n", {"return_column": "won"}, "two columns"),
        ("return\nTrue\nmaybe\n", {}, "line 3 has the return 'maybe'"),
        ("return;x\n0,5;1\n0.5;1\n", {}, "line 3 has the return '0.5'"),
        ('return,x\n1,"a\n1,b\n', {}, "quote"),
        ("return,found_by_search\n1,False\n", {}, "find_failures"),
        ("return\n1\n", {"num_envs": 2}, "monitor files"),
        ("return\n1\n", {"checkpoint": 2}, "evaluations.npz"),
    ],
)
def test_ambiguous_tables_name_the_cause(text, options, cause):
    Path("log.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        bound("log.csv", **ROWS, **options)


@pytest.mark.parametrize(
    ("row", "cause"), [("9,0,5,a", "more cells"), ("Mean,1,a", "summary"), ("9,,a", "no return")]
)
@pytest.mark.parametrize("at", range(8))
def test_a_bad_row_is_found_wherever_a_chunk_starts(monkeypatch, row, cause, at):
    monkeypatch.setattr(csv_reader, "_CHUNK_CELLS", 60)
    rows = [f"{n},1,a" for n in range(7)]
    Path("log.csv").write_text("\n".join(["trial,return,note", *rows[:at], row, *rows[at:]]))
    with pytest.raises(ValueError, match=f"line {at + 2} .*{cause}"):
        bound("log.csv", **ROWS)


def test_a_draw_is_one_draw_across_chunks(monkeypatch):
    monkeypatch.setattr(csv_reader, "_CHUNK_CELLS", 60)
    Path("log.csv").write_text("draw,return\n" + "7,1\n8,1\n" * 4 + "7.0,1\n8,1\n")
    assert certify_returns("log.csv", MEAN).n_tasks == 2


@pytest.mark.parametrize("draws", [("a", "A"), ("A", "a"), ("Ab", "aB")])
def test_two_spellings_of_a_draw_are_refused(draws):
    with pytest.raises(ValueError, match="spells draw"):
        bound(pd.DataFrame({"draw": draws, "return": 1}))


def test_columns_that_nothing_reads_take_little_memory(monkeypatch):
    monkeypatch.setattr(csv_reader, "_CHUNK_CELLS", 2**12)
    frame = pd.DataFrame(np.random.default_rng(0).random((4000, 60))).add_prefix("x")
    frame.assign(draw=range(4000), **{"return": 1}).to_csv("log.csv")
    bound(frame.iloc[:9].assign(**{"return": 1}), **ROWS)  # imports
    tracemalloc.start()
    bound("log.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Path("log.csv").stat().st_size


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS"])
def test_a_log_over_a_limit_is_refused(monkeypatch, limit):
    monkeypatch.setattr(files, limit, 9)
    Path("log.csv").write_text("return\n" + "1\n" * 10)
    with pytest.raises(ValueError, match="limit"):
        bound("log.csv", **ROWS)


def test_task_parameters_may_have_any_name():
    samples = evaluate(lambda obs: 0, CART, n_tasks=30, episodes_per_task=2, seed=0)
    frame = samples.to_frame()
    for name in ("model", "done", "finished", "episodes", "step", "r", "l", "t"):
        frame.insert(3, name, frame["draw"] % 2)
    frame.to_csv("episodes.csv", index=False)
    for log in (frame, "episodes.csv"):
        assert bound(log, STEPS) == pytest.approx(bound(samples["return"], STEPS))
    assert "'model' describes tasks" in certify_returns(frame, MEAN, STEPS).selection
    with pytest.raises(ValueError, match="more than one policy"):
        bound(samples.to_frame().assign(policy=frame["draw"] % 2), STEPS)


@pytest.mark.parametrize("repeats", [1, 3])
def test_our_monitor_gives_each_copys_first_draws(repeats):
    run(SB3VecEnv(CART, 4, monitor_file="run", episodes_per_task=repeats), 400)
    by_copy = load_results(".").sort_values("index").drop_duplicates("draw").groupby("copy")
    first = by_copy.head(by_copy.size().min())["r"].to_numpy()
    certificate = certify_returns("run.monitor.csv", MEAN, STEPS)
    assert certificate.bounds[0].value == pytest.approx(
        500 * lower_bound(first / 500, method="betting")
    )
    assert "given that the policy did not learn" in certificate.selection
    assert replay(certificate, returns=".")
    assert certify_returns(".", CHEAP, cost_range=(0, 500)).n_tasks == len(first)


def test_our_monitor_is_refused_after_a_reset_or_with_pinned_tasks_or_no_costs():
    run(SB3VecEnv(CART, 4, monitor_file="run"), 5, 100)
    with pytest.raises(ValueError, match="reset midway"):
        bound(".", STEPS)
    envs = SB3VecEnv(CART, 4, monitor_file="run")
    envs.env_method("set_task", hcga_envs.family(CART).sample(1, 0)[0])
    run(envs, 100)
    with pytest.raises(ValueError, match="pinned"):
        bound(".", STEPS)
    plain = gym.make_vec("CartPole-v1", 2, "sync", {"autoreset_mode": "SameStep"})
    run(SB3VecEnv(plain, monitor_file="run"), 100)
    with pytest.raises(ValueError, match="reported no cost"):
        certify_returns(".", CHEAP, cost_range=(0, 1), **ROWS)


def test_a_monitor_of_one_env_is_used_whole_and_a_folder_in_rounds():
    run(make_vec_env("CartPole-v1", 3, seed=0, monitor_dir="logs"), 300)
    counts = [len(pd.read_csv(f"logs/{n}.monitor.csv", skiprows=1)) for n in range(3)]
    assert certify_returns("logs/0.monitor.csv", MEAN, STEPS, **ROWS).n_tasks == counts[0]
    assert certify_returns("logs", MEAN, STEPS, **ROWS).n_tasks == 3 * min(counts)
    joined = certify_returns(load_results("logs"), MEAN, STEPS, num_envs=3, **ROWS)
    assert joined.n_tasks == sum(counts) + 2
    run(make_vec_env("MountainCar-v0", 1, start_index=9, monitor_dir="logs"), 1)
    with pytest.raises(ValueError, match="one env"):
        bound("logs", STEPS, **ROWS)


def test_an_empty_file_of_a_folder_counts_as_the_worst():
    copies = [
        lambda n=n: Monitor(Scripted(itertools.repeat(n > 0), 99), f"logs/{n}") for n in range(4)
    ]
    run(DummyVecEnv(copies), 20)
    assert certify_returns("logs", MEAN, num_envs=1, **ROWS).bounds[0].estimate == 0.75


def test_the_bound_of_a_vec_monitor_misses_at_most_delta():
    """Exact: every way that two copies' three steps can go. Taking it for one env misses more."""
    delta, scripts, outcomes = 0.3, list(itertools.product([0, 1], repeat=3)), {1: [], 2: []}
    for pair in itertools.product(scripts, repeat=2):
        if (log := vec_monitor(pair, 3)) and (pair[0][0] or pair[1][0]):
            values = pd.read_csv(log, skiprows=1)["r"].to_numpy()
            wins = sum(map(sum, pair))
            outcomes[1].append((wins, lower_bound(values, delta=delta)))
            outcomes[2].append((wins, bound(log, delta=delta, num_envs=2, **ROWS)))
    naive, ours = (
        max(
            sum(p**wins * (1 - p) ** (6 - wins) for wins, value in each if value > p)
            for p in np.linspace(0.01, 0.99, 99)
        )
        for each in outcomes.values()
    )
    assert 0 < ours <= delta < naive


def test_monitors_that_hide_something_are_refused():
    log = vec_monitor([itertools.repeat(1)] * 2, 20, info_keywords=("cost",))
    with pytest.raises(ValueError, match="--num-envs"):
        bound(log, **ROWS)
    with pytest.raises(ValueError, match="last step's info"):
        certify_returns(log, CHEAP, cost_range=(0, 1), num_envs=2, **ROWS)
    with pytest.raises(ValueError, match="not valid"):
        bound(log, method="gaffke", num_envs=2, **ROWS)
    Path(log).write_text(Path(log).read_text() + "1.0,1,0.0,0.0\n")
    with pytest.raises(ValueError, match="line 43 goes back in time"):
        bound(log, num_envs=2, **ROWS)
    log = vec_monitor([[0] * 50 + [1] * 150], 200, slow=1)
    with pytest.raises(ValueError, match="as it does in training"):
        bound(log, num_envs=1, **ROWS)
    assert bound(log, num_envs=1, one_policy=True, **ROWS) > 0.5


def test_checkpoints_are_not_pooled_and_share_delta():
    tests = EvalCallback(make_vec_env("CartPole-v1", 2), eval_freq=8, log_path=".", verbose=0)
    PPO("MlpPolicy", "CartPole-v1", n_steps=16, batch_size=16, seed=0).learn(16, tests)
    with pytest.raises(ValueError, match=r"--checkpoint.*8 16"):
        bound("evaluations.npz", STEPS, **ROWS)
    certificate = certify_returns("evaluations.npz", MEAN, STEPS, checkpoint=16, **ROWS)
    expected = bound(tests.evaluations_results[1], STEPS, delta=0.025)
    assert (certificate.delta, certificate.bounds[0].value) == (0.05, pytest.approx(expected))
    assert replay(certificate, returns="evaluations.npz", checkpoint=16, **ROWS)


def test_evaluations_give_successes_and_never_unpickle():
    arrays = {"timesteps": [5], "results": np.full((1, 40), 9.0)}
    np.savez("e.npz", **arrays, successes=[WINS])
    assert bound("e.npz", return_column="successes", **ROWS) == pytest.approx(lower_bound(WINS))
    for successes, cause in [([WINS[WINS]], "no column"), (np.array([{}]), "plain arrays")]:
        np.savez("e.npz", **arrays, successes=successes)
        with pytest.raises(ValueError, match=cause):
            bound("e.npz", return_column="successes", **ROWS)


def eval_info(**info):
    Path("eval_info.json").write_text(json.dumps(info))
    return "eval_info.json"


def tasks(*successes):
    metrics = [{"sum_rewards": s, "max_rewards": s, "successes": s} for s in successes]
    return [{"task_group": "suite", "task_id": n, "metrics": m} for n, m in enumerate(metrics)]


def test_lerobots_two_formats_agree():
    episodes = [{"sum_reward": 9, "success": won, "seed": None} for won in WINS.tolist()]
    for info in ({"per_episode": episodes}, {"per_task": tasks(WINS.tolist())}):
        value = bound(eval_info(**info), return_column="success", **ROWS)
        assert value == pytest.approx(lower_bound(WINS))
    for info, cause in [
        ({"aggregated": {}}, "per_episode or per_task"),
        ({"per_episode": [{"sum_reward": 1, "seed": 3}] * 2}, "share a seed"),
        ({"per_episode": [{"sum_reward": 1}, {"sum_reward": None}]}, "row 1 has the return nan"),
    ]:
        with pytest.raises(ValueError, match=cause):
            bound(eval_info(**info), **ROWS)


def test_a_suites_episodes_are_not_each_a_draw():
    log = eval_info(per_task=tasks(WINS.tolist(), [True] * 40))
    with pytest.raises(ValueError, match="share their seeds"):
        bound(log, **ROWS)
    assert bound(log, draw_column="episode_ix") == pytest.approx(lower_bound((WINS + 1) / 2))
    assert bound(log, draw_column="task") == pytest.approx(lower_bound([0.9, 1]))


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('return\n1\n""\n1\n', 3),
        ('return\n1\n1\n""\n', 4),
        ("return\n1\n\n1\n", 3),
        ("return\n\n1\n1\n", 2),
        ("return\n1\n" + "\n" * 9 + "1\n", 3),
        ("return,cost\n1,0\n,\n1,0\n", 3),
    ],
)
def test_an_episode_without_values_stops_the_run(monkeypatch, text, line):
    monkeypatch.setattr(csv_reader, "_CHUNK_CELLS", 1)
    Path("log.csv").write_text(text)
    with pytest.raises(ValueError, match=f"line {line} has no return"):
        certify_returns("log.csv", MEAN, value_range=(0, 1), **ROWS)


@pytest.mark.parametrize(
    "text", [b"return\n1\n0\n\n\n", b"return\r\r\n1\r\r\n0\r\r\n", b"return,x\n1,2\n\n0,2\n,\n"]
)
def test_blank_lines_that_are_no_episodes_are_skipped(text):
    Path("log.csv").write_bytes(text)
    Path("tidy.csv").write_text("return\n1\n0\n")
    found, tidy = (
        certify_returns(name, MEAN, value_range=(0, 1), **ROWS) for name in ("log.csv", "tidy.csv")
    )
    assert str(found).splitlines()[:2] == str(tidy).splitlines()[:2]
