"""Playing a set number of episodes on every task."""

import contextlib
import random
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hcga_agents.evaluation import actors
from hcga_agents.evaluation.conditions import Conditions
from hcga_agents.evaluation.waves import CompiledWave, Wave, WrappedWave
from hcga_agents.policies.base import Policy
from hcga_agents.progress import track
from hcga_envs import CompiledFamily, Task
from hcga_envs.checks import one_line
from hcga_envs.core.arrays import Array, Floats, Ints
from hcga_envs.engine.noise import subkey
from hcga_envs.engine.sampler import Tasks

MAX_EPISODES = 10**8
_WAVES_A_JOB = 8


class RolloutError(ValueError):
    """An episode crashed. Leaving it out would void the bound, so there is no certificate."""


def roll_out(
    policy: Any,
    conditions: Conditions,
    tasks: Sequence[Task],
    episodes: int,
    key: int,
    start: int = 0,
) -> dict[str, Floats]:
    """Return each signal's totals as [task, episode].

    An episode's noise depends only on `key` and its number, counting from task number `start`.
    """
    total = len(tasks) * episodes
    if total > MAX_EPISODES:
        raise ValueError(f"{total:,} episodes pass the limit of {MAX_EPISODES:,}: ask for fewer")
    size = conditions.batch_for(policy) * (1 if conditions.jobs == 1 else _WAVES_A_JOB)

    def jobs() -> Iterator[tuple[Any, ...]]:
        for first in range(0, total, size):
            numbers = np.arange(first, min(first + size, total))
            seeds = subkey(
                np.array([key], np.uint64), np.uint64(numbers + start * episodes)
            ) >> np.uint64(1)
            yield policy, conditions, _select(tasks, numbers // episodes), seeds

    if conditions.jobs == 1:
        with _Player() as play:
            parts = list(track((play(*job) for job in jobs()), -(-total // size), "Testing"))
    else:
        import joblib

        parallel = joblib.Parallel(conditions.jobs, return_as="generator")
        results = parallel(joblib.delayed(_play_apart)(*job) for job in jobs())
        parts = list(track(results, -(-total // size), "Testing"))
    return {name: values.reshape(len(tasks), episodes) for name, values in _joined(parts).items()}


class _Player(contextlib.ExitStack):
    """Plays waves, keeping its envs from one to the next and closing them at the end."""

    def __init__(self) -> None:
        super().__init__()
        self._bases: list[Any] = []

    def __call__(
        self, policy: Any, conditions: Conditions, tasks: Sequence[Task], seeds: Array
    ) -> dict[str, Floats]:
        family = conditions.family
        wave: Wave
        if conditions.bare and isinstance(family, CompiledFamily):
            wave = CompiledWave(family, conditions.gamma, tasks, seeds)
        else:
            while len(self._bases) < len(tasks):
                self._bases.append(self.enter_context(family.make()))
            wave = WrappedWave(conditions, self._bases[: len(tasks)])
        actor = actors.actor_for(policy, wave, seeds, conditions.deterministic)
        uses_globals = not (conditions.deterministic or isinstance(policy, Policy))
        with _seeded_globals(int(seeds[0])) if uses_globals else contextlib.nullcontext():
            step = 0
            try:
                if isinstance(wave, WrappedWave):
                    wave.begin(tasks, seeds)
                while len(rows := np.flatnonzero(wave.live)):
                    actor.play(rows, step)
                    step += 1
            except Exception as error:
                task = actors.name_task(tasks[wave.current or int(wave.live.argmax())])
                where = task if wave.current is not None else f"a batch that began with {task}"
                cause = f"{type(error).__name__}: {one_line(error)}"
                raise RolloutError(f"step {step} of {where} raised {cause}") from error
            actor.check()
        return wave.totals


def _play_apart(
    policy: Any, conditions: Conditions, tasks: Sequence[Task], seeds: Array
) -> dict[str, Floats]:
    size = conditions.batch_for(policy)
    with _Player() as play:
        spans = (slice(first, first + size) for first in range(0, len(tasks), size))
        return _joined([play(policy, conditions, tasks[span], seeds[span]) for span in spans])


def _joined(parts: list[dict[str, Floats]]) -> dict[str, Floats]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _select(tasks: Sequence[Task], indices: Ints) -> Sequence[Task]:
    return tasks[indices] if isinstance(tasks, Tasks) else [tasks[i] for i in indices.tolist()]


@contextlib.contextmanager
def _seeded_globals(seed: int) -> Iterator[None]:
    """Seed the global generators that foreign policies sample from, and then put them back."""
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count())))
            torch.manual_seed(seed)
        yield
