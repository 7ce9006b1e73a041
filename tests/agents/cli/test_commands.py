import json
import sys

import gymnasium as gym
import numpy as np
import pytest

import hcga_envs
from hcga_agents import Certificate, Constraint, certify_returns
from hcga_agents.cli import main
from hcga_wrappers import SafetyAccounting

TRAIN = "train hcga/Cliff-v0 --measure mean --n-tasks 400 --delta 0.05 --seed 0"
ROUND = [1, 1, 1, 1, 2] + [0, 3, 3, 1, 2] * 4
RETURNS = np.random.default_rng(0).beta(9, 1, (40, 2)).round(4)
CLEAN = "draw,episode,return,cost\n" + "".join(
    f"{draw},{episode},{value},0.5\n" for (draw, episode), value in np.ndenumerate(RETURNS)
)
BOUND = certify_returns(RETURNS, Constraint(at_least=0.7)).bounds[0].value


@pytest.fixture
def hcga(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(command):
        status = main(command.split())
        return status, *capsys.readouterr()

    return run


def test_list_and_show(hcga):
    assert "hcga/Cliff-v0" in hcga("list")[1]
    assert "BROKEN" not in hcga("list")[1]
    shown = json.loads(hcga('show hcga/Cliff-v0 --option size=3 --mu {"slip":0.5} --json')[1])
    assert (shown["horizon"], shown["task"]["params"]["slip"]) == (30, 0.5)
    assert "@" in hcga("show hcga/Cliff-v0 --out cliff.png")[1]


def test_train_certify_and_replay(hcga, tmp_path):
    status, out, _ = hcga(f"{TRAIN} --at-least 0.8 --out run")
    assert (status, out.split(".")[0]) == (0, "Certified")
    files = sorted(path.name for path in (tmp_path / "run").iterdir())
    assert files == [
        "certificate.html",
        "certificate.json",
        "episodes.csv",
        "policy.png",
        "policy.safetensors",
    ]
    assert (tmp_path / "run/certificate.html").read_text().count("data:image/png") == 3 * 6
    assert hcga("replay run")[0] == 0
    assert hcga(f"{TRAIN} --at-least 0.8 --out run")[0] == 2

    also = "--also measure=mean,signal=cost,at_most=0.1"
    status, out, _ = hcga(f"certify run hcga/Cliff-v0 --at-least 0.8 {also} --json")
    assert (status, len(Certificate.from_json(out).bounds)) == (0, 2)

    path = tmp_path / "run/certificate.json"
    path.write_text(path.read_text().replace('"at_least": 0.8', '"at_least": 0.9'))
    status, out, _ = hcga("replay run")
    assert status == 3
    assert "passed: recorded True, replayed False" in out
    assert "checksum" in out


def test_no_solution_found(hcga, tmp_path):
    status, out, _ = hcga(f"{TRAIN} --at-least 0.95 --out run")
    assert (status, out.split(".")[0]) == (3, "No Solution Found")
    assert "shortfall" in out
    assert not list(tmp_path.glob("run/policy*"))


def test_a_function_from_the_current_folder(hcga, tmp_path):
    (tmp_path / "my_rules.py").write_text(f"go = lambda obs: {ROUND}[obs]\nbad = lambda obs: 1 / 0")
    assert hcga("certify my_rules:go hcga/Cliff-v0 --at-least 0.7 --out good")[0] == 0
    assert hcga("replay good --policy my_rules:go")[0] == 0
    status, _, err = hcga("certify my_rules:bad hcga/Cliff-v0 --at-least 0.7 --out bad")
    assert (status, (tmp_path / "bad").exists()) == (2, False)
    assert "of task" in err


@pytest.mark.parametrize("algorithm", ["PPO", "DQN"])
def test_an_sb3_zip(hcga, algorithm):
    import stable_baselines3

    model = getattr(stable_baselines3, algorithm)("MlpPolicy", gym.make("hcga/CartPole-v0"), seed=0)
    model.save("model.zip")
    command = "certify model.zip hcga/CartPole-v0 --at-least 5 --n-tasks 50 --sampled --out run"
    assert hcga(command)[0] == 0
    assert Certificate.load("run/certificate.json").policy.weights_sha256
    assert hcga("replay run --policy model.zip")[0] == 0


def test_plan(hcga):
    answer = json.loads(hcga("plan --at-least 0.95 --json")[1])
    assert answer["n_tasks"] == np.ceil(np.log(0.05) / np.log(0.95))
    assert "No number of tasks" in hcga("plan hcga/Cliff-v0 --at-least 0.8 --mean 0.7")[1]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train hcga/Clif-v0 --at-least 0.8", "did you mean 'hcga/Cliff-v0'"),
        ("train hcga/Cliff-v0", "--at-least"),
        ("train hcga/Cliff-v0 --at-least 0.8 --delta 2", "got 2"),
        ("train hcga/Cliff-v0 --at-least high", "high"),
        ("train hcga/Cliff-v0 --at-least 0.8 --mu {", "JSON"),
        ("train hcga/Cliff-v0 --at-least 0.8 --attempts 2 --attempt 3", "spent"),
        ("certify nothing.zip hcga/Cliff-v0 --at-least 0.8", "no file"),
        ("certify nowhere:go hcga/Cliff-v0 --at-least 0.8", "nowhere"),
        ("certify --returns absent.csv --at-least 0.8", "absent.csv"),
        ("replay absent.json", "absent.json"),
        ("compare hcga-varants", "did you mean 'hcga-variants'"),
        ("dance", "dance"),
    ],
)
def test_bad_input_is_one_line_and_status_2(hcga, command, cause):
    status, out, err = hcga(command)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


def certify_text(hcga, tmp_path, text, flags=""):
    (tmp_path / "log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return hcga(f"certify --returns log.csv --at-least 0.7 --json {flags}")


HEADER, *ROWS = CLEAN.splitlines(keepends=True)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "Returns,,,\n\n" + HEADER.title().replace(",", ", ") + ",,,\n".join(ROWS),
        HEADER + "".join(sorted(ROWS, key=lambda row: row.split(",")[2])),
        HEADER
        + "".join('"' + row.strip().replace(",", '","').replace(".", ",") + '"\n' for row in ROWS),
        CLEAN.replace("\n7,1,", "\n7.0,1,"),
    ],
    ids=["clean", "windows", "european", "tabs", "untidy", "sorted", "quoted commas", "7.0"],
)
def test_files_as_people_save_them_give_the_same_bound(hcga, tmp_path, text):
    status, out, _ = certify_text(hcga, tmp_path, text)
    assert (status, json.loads(out)["bounds"][0]["value"]) == (0, pytest.approx(BOUND, abs=1e-12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("return", "score"), "column named 'return'"),
        (CLEAN.replace("draw", "task_id"), "--draw-column"),
        (CLEAN + "40,0,nan,0\n", "line 82 has the return 'nan'"),
        (CLEAN + "40,0,,0\n", "line 82 has no return"),
        (CLEAN + "40,0,1.5,0\n", "line 82 has the return 1.5"),
        (CLEAN + "40,0,0,5,0\n", "decimal comma"),
        (CLEAN + "Average,0,0.9,0\n", "summary"),
        (CLEAN + "Mittelwert,0,0.9,0\n", "summary"),
        ("draw,return\nMean return,0.9\n1,1\n2,1\n", "line 2 looks like a summary"),
        ("draw,return\na,1\na Average,1\nb,1\nb Average,1\n", "line 3 looks like a summary"),
        ("draw,return,note\n1,0,95,\n", "decimal comma"),
        (CLEAN + ROWS[3], "repeats the draw and episode of line 5"),
        (CLEAN + "7.30062E+13,0,0.9,0\n", "rounded"),
        ("draw;return\n1;1,000\n2;0\n", "--decimal"),
        ("draw,return\n1,0\n1,1\n2,1\n", "unequal numbers"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_ambiguous_files_name_the_cause(hcga, tmp_path, text, cause):
    status, out, err = certify_text(hcga, tmp_path, text)
    assert (status, out) == (2, "")
    assert cause in err


def test_the_user_may_say_what_the_draws_are(hcga, tmp_path):
    renamed = CLEAN.replace("draw", "Robot")
    by_column = json.loads(certify_text(hcga, tmp_path, renamed, "--draw-column robot")[1])
    by_row = json.loads(certify_text(hcga, tmp_path, renamed, "--every-row-is-a-draw")[1])
    assert (by_column["n_tasks"], by_row["n_tasks"]) == (40, 80)
    assert certify_text(hcga, tmp_path, CLEAN, "--every-row-is-a-draw")[0] == 2


def test_what_accounting_writes_certifies_and_replays(hcga):
    env = SafetyAccounting(gym.make("hcga/Cliff-v0", episodes_per_task=2))
    for episode in range(201):
        obs, done = env.reset(seed=None if episode else 0)[0], False
        while not done:
            obs, _, terminated, truncated, _ = env.step(ROUND[obs])
            done = terminated or truncated
    env.episodes().to_csv("log.csv")
    command = "certify --returns log.csv --signal cost --at-most 0.2 --cost-range 0 1 --out run"
    assert hcga(command)[0] == 0
    certificate = Certificate.load("run/certificate.json")
    assert (certificate.n_tasks, certificate.unequal_counts) == (101, "first episodes")
    assert hcga("replay run --returns log.csv")[0] == 0


def test_a_log_of_an_env_without_costs_cannot_certify_a_cost(hcga):
    hcga_envs.register_family("test/Costless-v0", "CartPole-v1", return_range=(0, 500))
    env = SafetyAccounting(gym.make("test/Costless-v0", horizon=1))
    for _ in range(40):
        env.reset()
        env.step(0)
    with pytest.warns(UserWarning, match="every cost is 0"):
        env.episodes().to_csv("log.csv")
    status, _, err = hcga("certify --returns log.csv --signal cost --at-most 0.5 --cost-range 0 1")
    assert (status, "reported no cost" in err) == (2, True)
