"""Run each page's examples in order, in an empty folder, as a reader would.

A block with a title is a file. A text block titled "Output" is what the page's Python has printed
since the last such block.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from hcga_agents import TablePolicy

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(
    r'^```(python|toml|console|text(?= title="Output"))(?: title="(.*?)")?\n(.*?)^```', re.M | re.S
)
PAGES = [
    page for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if BLOCK.search(page.read_text())
]
RUN = "$ hcga", "$ python test_", "$ pytest test_"
END_OF_OUTPUT = "<end of output>"


def unwrapped(text):
    """The page may break long lines."""
    return " ".join(text.split())


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    program, commands, shown = "", [], []
    for language, title, code in BLOCK.findall(page.read_text()):
        if language == "text":
            program += f"print({END_OF_OUTPUT!r})\n"
            shown.append(unwrapped(code))
        elif title:
            (tmp_path / title).write_text(code)
        elif language == "python":
            program += code
        elif language == "console":
            commands += [
                shlex.split(line[2:]) for line in code.splitlines() if line.startswith(RUN)
            ]
    (tmp_path / "example.py").write_text(program)
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = ""
    for command in ([sys.executable, "example.py"], *commands):
        run = subprocess.run(
            command, cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stderr
        assert "trials failed" not in run.stdout
        printed += run.stdout
    assert [unwrapped(part) for part in printed.split(END_OF_OUTPUT)[:-1]] == shown


def test_each_recipe_adds_one_file():
    recipes = re.split(r"^## ", (ROOT / "docs/extending.md").read_text(), flags=re.M)[1:]
    files = [re.findall(r'^```python title="', recipe, re.M) for recipe in recipes]
    assert [len(each) for each in files] == [1, 1, 1]


def test_rerunning_the_ci_gate_is_no_retry(tmp_path):
    source = BLOCK.search((ROOT / "docs/ci.md").read_text())[3]
    (gate := tmp_path / "test_safety.py").write_text(source)

    def verdict():
        with pytest.raises(AssertionError) as red:
            runpy.run_path(str(gate))["test_the_policy_is_certified"]()
        return str(red.value)

    verdicts = []
    for rightwards in (0.6, 0.7):  # two files, of the same greedy policy
        table = TablePolicy([[1 - rightwards, rightwards, 0, 0]] * 25)
        table.save(tmp_path / "policy" / "policy.safetensors")
        assert "a new try" in verdict()
        runpy.run_path(str(gate), run_name="__main__")
        verdicts.append(verdict())
        assert verdict() == verdicts[-1]
    assert verdicts[0] != verdicts[1]
