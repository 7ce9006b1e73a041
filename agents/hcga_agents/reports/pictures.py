"""Pictures of tasks at their start."""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym

from hcga_envs import CompiledFamily, Family, families
from hcga_envs.core.tasks import TaskLike
from hcga_envs.pickling import dumps

_PATIENCE = 120  # seconds


def can_draw(family: Family) -> bool:
    if isinstance(family, CompiledFamily):
        return type(family).picture is not CompiledFamily.picture
    return "rgb_array" in getattr(family, "env_metadata", {}).get("render_modes", ())


def task_pictures(family: Family, tasks: Sequence[TaskLike]) -> list[Any]:
    """Draw each task. Another's env is drawn in a process of its own.

    That is because OpenGL, with no display, can abort the interpreter rather than raise.
    """
    if isinstance(family, CompiledFamily):
        return first_frames(family, tasks, "rgb_array")
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job")
        job.write_bytes(dumps((family, tasks, _registered())))
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__, job],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_PATIENCE,
        )
        if (result := job.with_suffix(".frames")).exists():
            return list(pickle.loads(result.read_bytes()))
    cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
    hint = " With no display, install EGL, or OSMesa and set MUJOCO_GL=osmesa." * (
        "mujoco" in sys.modules
    )
    raise ValueError(f"{family.id} could not be drawn ({cause:.200}).{hint}")


def first_frames(family: Family, tasks: Sequence[TaskLike], render_mode: str) -> list[Any]:
    frames = []
    for task in tasks:
        with family.make(task=task, render_mode=render_mode) as env:
            env.reset(seed=0)
            frames.append(env.render())
    return frames


def _registered() -> dict[str, bytes]:
    """Pack Gymnasium's registry, since a factory may make an id that the user registered."""
    specs = {}
    for name in gym.registry.keys() - set(families()):
        with contextlib.suppress(Exception):  # it is most likely another env's
            specs[name] = dumps(gym.registry[name])
    return specs


def _draw(job: Path) -> None:
    family, tasks, specs = pickle.loads(job.read_bytes())
    for name in specs.keys() - gym.registry.keys():
        with contextlib.suppress(Exception):
            gym.registry[name] = pickle.loads(specs[name])
    frames = first_frames(family, tasks, "rgb_array")
    job.with_suffix(".frames").write_bytes(pickle.dumps(frames))


if __name__ == "__main__":
    _draw(Path(sys.argv[1]))
