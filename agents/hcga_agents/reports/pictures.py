"""Pictures of tasks at their start, and the frames of episodes."""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from hcga_agents.evaluation.episodes import Episode
from hcga_envs import CompiledFamily, Family, Task, families
from hcga_envs.core.arrays import Image
from hcga_envs.core.generators import Generators, sole_use_of_globals
from hcga_envs.core.streams import digest
from hcga_envs.core.tasks import TaskLike
from hcga_envs.pickling import dumps
from hcga_wrappers import OneLife

_PATIENCE = 600  # seconds

Film = dict[int, Image]  # by the number of steps taken


def can_draw(family: Family) -> bool:
    if isinstance(family, CompiledFamily):
        return type(family).picture is not CompiledFamily.picture
    return "rgb_array" in getattr(family, "env_metadata", {}).get("render_modes", ())


def task_pictures(family: Family, tasks: Sequence[TaskLike]) -> list[Any]:
    return _drawn(family, first_frames, tasks, "rgb_array")


def first_frames(family: Family, tasks: Sequence[TaskLike], render_mode: str) -> list[Any]:
    frames = []
    for task in tasks:
        with family.make(task=task, render_mode=render_mode) as env:
            env.reset(seed=0)
            frames.append(env.render())
    return frames


def films(episodes: Sequence[Episode], most: int) -> list[Film]:
    """Draw up to `most` evenly spaced frames of each episode, with its first and last."""
    config = episodes[0].config
    if not can_draw(config.family):
        raise ValueError(f"{config.family.id} has no rgb_array render mode")
    scripts = [(each.task, each.seed, each.actions, each.rewards) for each in episodes]
    return _drawn(config.family, _films, scripts, config.life, most)


def _films(
    family: Family, scripts: Sequence[Any], life: dict[str, Any] | None, most: int
) -> list[Film]:
    return [_film(family, life, most, *script) for script in scripts]


def _film(
    family: Family, life: Any, most: int, task: Task, seed: int, actions: list[Any], rewards: Any
) -> Film:
    shown = set(np.linspace(0, len(actions), most).round().astype(int).tolist())
    shared = Generators.used_by(*family.user_code)
    with sole_use_of_globals(), shared.seeded(digest(f"episode {seed}")):
        env: Any = family.make(task=task, render_mode="rgb_array")
        with contextlib.closing(OneLife(env, **life) if life else env) as env:
            env.reset(seed=seed)
            film = {0: np.array(env.render())}
            for step, (action, reward) in enumerate(zip(actions, rewards, strict=True), 1):
                if not np.isclose(env.step(action)[1], reward):
                    raise ValueError("the env plays another episode when it draws")
                if step in shown:
                    film[step] = np.array(env.render())
    return film


def _drawn(family: Family, draw: Callable[..., list[Any]], *arguments: Any) -> list[Any]:
    """Another's env is drawn in a process of its own, since OpenGL can abort the interpreter."""
    if isinstance(family, CompiledFamily):
        return draw(family, *arguments)
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job")
        job.write_bytes(dumps((_registered(), dumps((draw, family, *arguments)))))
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
    hint = " With no display, install EGL, or OSMesa and set MUJOCO_GL=osmesa."
    raise ValueError(
        f"{family.id} could not be drawn ({cause:.200}).{hint * ('mujoco' in sys.modules)}"
    )


def _registered() -> dict[str, bytes]:
    """Pack Gymnasium's registry, since a factory may make an id that the user registered."""
    specs = {}
    for name in gym.registry.keys() - set(families()):
        with contextlib.suppress(Exception):  # it is most likely another env's
            specs[name] = dumps(gym.registry[name])
    return specs


def _draw(job: Path) -> None:
    specs, call = pickle.loads(job.read_bytes())
    draw, *arguments = pickle.loads(call)
    for name in specs.keys() - gym.registry.keys():
        with contextlib.suppress(Exception):
            gym.registry[name] = pickle.loads(specs[name])
    job.with_suffix(".frames").write_bytes(pickle.dumps(draw(*arguments)))


if __name__ == "__main__":
    _draw(Path(sys.argv[1]))
