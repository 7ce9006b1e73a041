"""When things go wrong: output folders lose nothing, and errors are a line or two."""

import copy
import html
import io
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from hcga_agents import Certificate
from hcga_agents.cli import main
from hcga_agents.io.output_folders import output_folder

TRAIN = "train hcga/Cliff-v0 --at-least 0.5 --n-tasks 100 --seed 0"
CLAIM = "--at-least 0 --n-tasks 5 --seed 0"
RESULTS = [
    "certificate.html",
    "certificate.json",
    "episodes.csv",
    "policy.png",
    "policy.safetensors",
]
WORLD = """
import os, gymnasium as gym, hcga_envs
class World(gym.Env):
    metadata = {{"render_modes": ["rgb_array"], "render_fps": 1}}
    observation_space = action_space = gym.spaces.Discrete(2)
    def __init__(self, render_mode=None): pass
    def reset(self, *, seed=None, options=None): return 0, {{}}
    def step(self, action): return 0, 1.0, True, False, {{}}
    def render(self): return {render}
gym.register("{name}Plain-v0", f"{{__name__}}:World")
hcga_envs.register_family("{name}-v0", "{name}Plain-v0", return_range=(0, 1))
"""


@pytest.fixture
def hcga(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("idle.py").write_text("go = lambda obs: 0\nsame = lambda env: env")

    def run(command):
        return main(shlex.split(command)), *capsys.readouterr()

    yield run
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


def apart(arguments, before="", **options):
    code = f"{before}\nfrom hcga_agents.cli import main\nraise SystemExit(main({arguments!r}))"
    return subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, **options)


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def printed_command(folder):
    page = Path(folder, "certificate.html").read_text()
    return html.unescape(re.search("<pre>hcga (.*)</pre>", page)[1])


@pytest.mark.parametrize("command", [TRAIN, f"certify idle:go hcga/Cliff-v0 {CLAIM}", "pessimist"])
def test_a_folder_in_use_or_unwritable_is_refused_before_the_work(hcga, command):
    with output_folder("run", []):
        status, out, err = hcga(f"{command} --out run")
    assert (status, out, "another run" in err) == (2, "", True)
    status, out, err = hcga(f"{command} --out idle.py/run")
    assert (status, out, "cannot write" in err) == (2, "", True)


@pytest.mark.parametrize("links", [0, 1, 2])
def test_a_kill_leaves_no_lone_policy_and_blocks_no_rerun(hcga, links):
    Path("run").mkdir()
    Path("run/notes.txt").write_text("mine")
    die = (
        "import os, pathlib; link, calls = pathlib.Path.hardlink_to, []\n"
        "pathlib.Path.hardlink_to = lambda *paths: "
        f"os._exit(9) if len(calls) == {links} else calls.append(link(*paths))"
    )
    assert apart(f"{TRAIN} --out run".split(), die).returncode == 9
    left = [name for name in names("run") if name in RESULTS]
    assert left == ["certificate.json", "policy.safetensors"][:links]
    assert hcga(f"{TRAIN} --out run")[0] == 0
    assert set(RESULTS) < set(names("run"))
    assert len(list(Path("run").glob("interrupted-*/certificate.json"))) == min(links, 1)
    assert Path("run/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("links", [True, False])
def test_a_file_that_appears_meanwhile_is_kept_and_so_is_ours(tmp_path, monkeypatch, links):
    if not links:
        monkeypatch.setattr(Path, "hardlink_to", lambda *paths: os.close(-1))
    with output_folder(tmp_path, "ab") as out:
        out.add({"a": lambda path: path.write_text("ours")})
        (tmp_path / "b").write_text("theirs")
        with pytest.raises(ValueError, match="files are in"):
            out.add({"b": lambda path: path.write_text("ours")})
    texts = [next(tmp_path.glob(name)).read_text() for name in ("a", "b", "unsaved-*/b")]
    assert texts == ["ours", "theirs", "ours"]


def test_trouble_in_drawing_loses_nothing(hcga, monkeypatch):
    for name in ("render", "png"):
        monkeypatch.setattr(f"hcga_agents.reports.pages.{name}", lambda *_, **__: 1 / 0)
    status, _, err = hcga(f"{TRAIN} --out run")
    assert (status, names("run")) == (0, ["certificate.json", "episodes.csv", "policy.safetensors"])
    assert "certificate.html was not written" in err


def test_a_renderer_that_aborts_costs_only_the_pictures(hcga):
    Path("doomed.py").write_text(WORLD.format(name="test/Doomed", render="os._exit(134)"))
    status, _, err = hcga(f"certify idle:go doomed:test/Doomed-v0 {CLAIM} --out run")
    assert (status, names("run"), "lacks pictures" in err) == (0, RESULTS[:3], True)


def test_mujoco_needs_no_display(hcga):
    Path("legs.py").write_text(
        "import hcga_envs, numpy\ngo = lambda obs: numpy.zeros(3, 'f4')\n"
        "hcga_envs.register_family('test/Legs-v0', 'Hopper-v5', return_range=(0, 99), horizon=3)"
    )
    bare = {k: v for k, v in os.environ.items() if "DISPLAY" not in k and k != "MUJOCO_GL"}
    done = apart(f"certify legs:go legs:test/Legs-v0 {CLAIM} --out run".split(), env=bare)
    assert (done.returncode, names("run")) == (0, RESULTS[:3])


def test_the_pages_command_replays_from_anywhere(hcga, tmp_path):
    picture = "gym.spaces.Box(0, 9, (4, 4, 3), 'u1').low"
    Path("drawn.py").write_text(WORLD.format(name="test/Drawn", render=picture))
    command = f"certify idle:go drawn:test/Drawn-v0 {CLAIM} --wrap idle:same --out 'my run'"
    assert hcga(command)[0] == 0
    assert "data:image/png" in Path("my run/certificate.html").read_text()
    done = apart(shlex.split(printed_command("my run")), cwd=tmp_path.parent)
    assert done.returncode == 0, done.stderr


def test_the_pages_command_names_files_and_how_to_read_them(hcga, monkeypatch):
    Path("log.csv").write_text("robot,return\n" + "".join(f"{i},1\n" for i in range(9)))
    hcga("certify --returns log.csv --draw-column robot --at-least 0.1 --out logged")
    hcga(f"{TRAIN} --out trained")
    hcga(f"certify trained hcga/Cliff-v0 {CLAIM} --out again")
    commands = [printed_command(folder) for folder in ("logged", "trained", "again")]
    monkeypatch.chdir("..")
    assert [hcga(command)[0] for command in commands] == [0, 0, 0]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def it(:", "SyntaxError"),
        ("{}['gain']", "KeyError: 'gain'"),
        ("import absent_module", "absent_module"),
        ("raise SystemExit(0)", "sys.exit(0)"),
        ("raise type('Odd', (Exception,), {'errors': 3})('odd')", "Odd: odd"),
        ("def it(given): import json; json.loads('{')", "Expecting"),
    ],
)
@pytest.mark.parametrize(
    "command",
    [
        f"certify faulty:it hcga/Cliff-v0 {CLAIM}",
        f"certify idle:go hcga/Cliff-v0 {CLAIM} --wrap faulty:it",
        f"{TRAIN} --learner faulty:it",
    ],
    ids=["policy", "wrap", "learner"],
)
def test_an_error_in_the_users_code_names_its_line(hcga, command, source, cause):
    Path("faulty.py").write_text(f"\n{source}\n")
    status, out, err = hcga(f"{command} --out run")
    assert (status, out, err.count("\n"), Path("run").exists()) == (2, "", 2, False)
    assert cause in err
    assert err.endswith("faulty.py, line 2\n")


def test_an_error_in_a_family_or_a_worker_names_its_line(hcga):
    Path("faulty.py").write_text("\n1 / 0")
    assert hcga("show faulty:me/World-v0")[2].endswith("faulty.py, line 2\n")
    Path("late.py").write_text("def go(obs):\n    1 / 0")
    done = apart(f"certify late:go hcga/Cliff-v0 {CLAIM} --jobs 2".split(), text=True)
    assert (done.returncode, "late.py, line 2" in done.stderr) == (2, True)


def places(data, path=()):
    """Yield the path to each field, with one item to stand for each list."""
    items = data.items() if isinstance(data, dict) else ()
    for key, value in items:
        yield (*path, key)
        first = value and isinstance(value, list)
        yield from places(value[0], (*path, key, 0)) if first else places(value, (*path, key))


def test_a_certificate_that_lacks_a_field_or_has_another_type(hcga):
    hcga(f"{TRAIN} --out run")
    path = Path("run/certificate.json")
    whole = json.loads(path.read_text())
    for *parents, key in places(whole):
        for remove in (True, False):
            data = part = copy.deepcopy(whole)
            for parent in parents:
                part = part[parent]
            if (value := part.pop(key)) is None and not remove:
                continue
            if not remove:
                part[key] = 1 if isinstance(value, str) else str(value)
            path.write_text(json.dumps(data))
            status, _, err = hcga("replay run")
            assert (status, err.count("\n")) == (2, 1), (parents, key, remove, err)


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_output_that_is_not_utf8(hcga, monkeypatch, encoding):
    def printed(command):
        stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", stream)
            assert hcga(command)[0] == 0
        return stream.buffer.getvalue()

    assert b"recorded mu of" in printed(f"{TRAIN} --out run")
    assert Certificate.from_json(printed(f"{TRAIN} --json")) == Certificate.load(
        "run/certificate.json"
    )
    for command in ("list", "show hcga/Cliff-v0", "replay run", "pessimist --lifetime 5"):
        assert printed(command)
        assert json.loads(printed(f"{command} --json"))
    assert printed("pessimist --help")
