"""Playing a set number of episodes on every task."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hcga_agents.evaluation import actors, kinds
from hcga_agents.evaluation.conditions import Conditions
from hcga_agents.evaluation.teams import TeamWave
from hcga_agents.evaluation.waves import CompiledWave, Wave, WrappedWave
from hcga_agents.progress import track
from hcga_agents.seeding import seeded_globals
from hcga_agents.workers import run_apart
from hcga_envs import CompiledFamily, Task
from hcga_envs.checks import one_line
from hcga_envs.core.arrays import Array, Floats, Ints
from hcga_envs.engine.noise import subkey
from hcga_envs.engine.sampler import Tasks
from hcga_envs.teams.base import Team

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
    here = conditions.jobs == 1 and conditions.scheduler is None
    if not (here or conditions.can_share_out(policy)):
        raise ValueError(
            "each worker's copy of this sampling policy might repeat the same random numbers: "
            "leave out jobs and scheduler, or pass a factory that takes seed="
        )
    size = conditions.batch_for(policy) * (1 if here else _WAVES_A_JOB)

    def jobs() -> Iterator[tuple[Any, ...]]:
        for first in range(0, total, size):
            numbers = np.arange(first, min(first + size, total))
            seeds = subkey(
                np.array([key], np.uint64), np.uint64(numbers + start * episodes)
            ) >> np.uint64(1)
            yield policy, conditions, _select(tasks, numbers // episodes), seeds

    if here:
        with _Player() as play:
            parts = list(track((play(*job) for job in jobs()), -(-total // size), "Testing"))
    else:
        results = run_apart(_play_apart, jobs(), conditions.jobs, conditions.scheduler)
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
            wave = CompiledWave(family, conditions.gamma, len(tasks))
        else:
            while len(self._bases) < len(tasks):
                self._bases.append(self.enter_context(family.make()))
            wave = WrappedWave(conditions, self._bases[: len(tasks)])
        agent_seeds = seeds
        if isinstance(family, Team):
            wave = TeamWave(wave, family)
            agent_seeds = subkey(seeds[:, None], np.arange(len(family.agents), dtype=np.uint64))
        actor = actors.actor_for(policy, wave, agent_seeds.ravel(), conditions.deterministic)
        uses_globals = conditions.uses_globals(policy)
        with seeded_globals(int(seeds[0])) if uses_globals else contextlib.nullcontext():
            step = 0
            try:
                wave.begin(tasks, seeds)
                while len(rows := np.flatnonzero(wave.live)):
                    actor.play(rows, step)
                    step += 1
            except Exception as error:
                row = int(wave.live.argmax()) if wave.current is None else wave.current
                task = kinds.name_task(tasks[row * len(tasks) // len(wave.live)])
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
