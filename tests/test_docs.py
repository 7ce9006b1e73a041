"""Run each page's examples in order, in an empty folder, as a reader would."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'^```(python|toml|console)(?: title="(.*?)")?\n(.*?)^```', re.M | re.S)
PAGES = [
    page for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")) if BLOCK.search(page.read_text())
]


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    program, commands = "", []
    for language, title, code in BLOCK.findall(page.read_text()):
        if title:
            (tmp_path / title).write_text(code)
        elif language == "python":
            program += code
        elif language == "console":
            commands += [
                shlex.split(line[2:]) for line in code.splitlines() if line.startswith("$ hcga")
            ]
    (tmp_path / "example.py").write_text(program)
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in ([sys.executable, "example.py"], *commands):
        run = subprocess.run(
            command, cwd=tmp_path, env=os.environ | path, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stderr
        assert "trials failed" not in run.stdout
