"""Choosing how to play on pilot episodes, playing, and auditing what was played."""

import math
import pickle
from collections.abc import Iterator, Sequence
from typing import Self, get_args

import numpy as np

from hcga_agents.evaluation.audit import Auditor, Mismatch
from hcga_agents.evaluation.cursors import check_cursors
from hcga_agents.evaluation.episodes import Episode
from hcga_agents.evaluation.fixed_draws import check_fixed_draws
from hcga_agents.evaluation.player import PilotPlayer, Played, Player, Trace, extremes
from hcga_agents.evaluation.samples import OUTCOME, Samples, select
from hcga_agents.evaluation.setting import Setting
from hcga_agents.evaluation.shared_settings import builds_overwrite
from hcga_agents.io.progress import track
from hcga_agents.workers import count_workers, dumps, parallel_map
from hcga_envs import Task
from hcga_envs.checks import unknown
from hcga_envs.core.arrays import Array, Flags
from hcga_envs.core.generators import Generators
from hcga_envs.core.reachable import state_digest
from hcga_envs.core.streams import Reserved
from hcga_envs.engine.noise import subkey
from hcga_wrappers.policies.protocol import ActionRule, Policy

MAX_EPISODES = 10**8
_BATCH, _JOBS_A_WORKER = 64, 4
_PILOT = 4
# The audit's size. The second of each pair is for an object whose attributes outlast an episode.
_RECORDED_SHARE, _MOST_RECORDED = (1 / 64, 1 / 8), (64, 256)
_AGED_REPLAYS, _MOST_RESETS = (4, 1000), 10_000


class Evaluator:
    """Measures one policy. Use it as a context manager: leaving it runs the audit, which may raise.

    Args:
        n_episodes: the most that will be played, from which the audit's size follows.
        pilot_tasks: where the family's μ is not the one that the tasks come from, some that are.

    Attributes:
        action_rule: the policy's, or "own" if it was to be deterministic but draws random numbers.
        builds_anew: two builds of the env or its wrappers differ, so each episode has its own.
    """

    def __init__(
        self,
        policy: Policy,
        setting: Setting,
        n_episodes: int,
        pilot_tasks: Sequence[Task] | None = None,
    ) -> None:
        if n_episodes > MAX_EPISODES:
            raise ValueError(
                f"{n_episodes:,} episodes pass the limit of {MAX_EPISODES:,}: ask for fewer"
            )
        if policy.action_rule not in get_args(ActionRule):
            raise unknown("action_rule", policy.action_rule, get_args(ActionRule))
        self.policy, self.config, self._resources = policy, setting.config, setting.resources
        if not (self.config.reproducible or self._resources.here):
            raise ValueError("what cannot be reproduced runs in one process: leave out jobs")
        self._setting, self.action_rule = setting, policy.action_rule
        self._planned, self._played, self._pilot_tasks = n_episodes, 0, pilot_tasks
        self._audited = self.config.reproducible and not (policy.trusted and self.config.trusted)
        native = self.config.plays_natively(self._audited)
        usual = self.config.family.evaluation_batch if native else _BATCH
        self._batch_size = self._resources.batch_size or usual
        self._batched = policy.batched and setting.allows_batches
        self._seeds_each = not self.config.reproducible  # or else the pilot decides
        self._env_remembers = self._policy_remembers = self._drifts = False
        self.builds_anew = False
        self._recorded: list[Trace] = []
        self._worst: list[Trace] = []
        self._player: Player | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        if self._player:
            self._player.close()
        if failure is None and self._audited and self._played:
            self._audit()

    def sample(
        self, tasks: Sequence[Task], episodes: int, key: int, start: int = 0, exact: bool = False
    ) -> Samples:
        """Play `episodes` on each task. With `exact`, also compute a table's expected values.

        An episode's seed depends only on `key` and its number, counting from task number `start`,
        unless its task is a seed that is played once.
        """
        expected = {}
        if exact:
            table = self.policy.source.table(self.config.deterministic)
            value = self.config.family.evaluate(table, tasks, self.config.gamma)
            expected = {"return": value.returns, "cost": value.costs}
        seeds = self.seeds_for(tasks, episodes, key, start)
        outcomes = self._play(tasks, episodes, seeds.ravel()) if episodes else np.zeros(0, OUTCOME)
        return Samples(tasks, seeds, outcomes.reshape(seeds.shape), expected)

    def make_room(self) -> None:
        """Close a lone env before another evaluator plays: some simulators allow only one."""
        if self._player and not self._batched:
            self._player.close()
            self._player = None

    def seeds_for(self, tasks: Sequence[Task], episodes: int, key: int, start: int) -> Array:
        seeds = episode_seeds(key, start * episodes, len(tasks) * episodes)
        return self._own_seeds(tasks, seeds.reshape(len(tasks), episodes))

    def play(self, tasks: Sequence[Task], seeds: Array) -> Samples:
        """Play each task with the seeds in its row."""
        seeds = self._own_seeds(tasks, seeds)
        return Samples(
            tasks, seeds, self._play(tasks, seeds.shape[1], seeds.ravel()).reshape(seeds.shape)
        )

    @property
    def batch_size(self) -> int:
        return self._batch_size

    def record(self, tasks: Sequence[Task], seeds: Array, row: int) -> Episode:
        """Play a batch, with a task for each seed, to see one row with a batch's own rounding."""
        self._settle(tasks, int(seeds[0]))
        rows = np.arange(len(seeds)) if self._batched else np.array([row])
        size = self._batch_size if self._batched else 1
        with Player(self.policy, self.config, size, self._seeds_each) as player:
            played = player.play(select(tasks, rows), seeds[rows], rows == row)
            (trace,) = (each for each in played.traces if each.observations is not None)
            return Episode.of(trace, player)

    def _own_seeds(self, tasks: Sequence[Task], seeds: Array) -> Array:
        own = self.config.family.own_seeds(tasks) if seeds.shape[1] == 1 else None
        return np.array(own, np.uint64)[:, None] if own else seeds

    def _settle(self, tasks: Sequence[Task], key: int) -> None:
        """Decide whether these tasks can be played side by side."""
        if self._audited and not self._played:
            self._pilot(key)
        if self._batched and self._batch_size > 1 and builds_overwrite(self.config.family, tasks):
            self._batched = False
            if self._player:
                self._player.close()
            self._player = None

    def _play(self, tasks: Sequence[Task], episodes: int, seeds: Array) -> Array:
        self._settle(tasks, int(seeds[0]))
        recorded, size = self._choose(len(seeds)), self._batch_size if self._batched else _BATCH
        settings = self.policy, self.config, size if self._batched else 1, self._seeds_each
        if not self._resources.here:
            wanted = _JOBS_A_WORKER * count_workers(self._resources.jobs, self._resources.scheduler)
            size *= math.ceil(len(seeds) / size / wanted)
        parts = (
            (
                select(tasks, np.arange(span.start, span.stop) // episodes),
                seeds[span],
                recorded[span],
            )
            for span in _spans(len(seeds), size)
        )
        results: Iterator[Played]
        if self._resources.here:
            player = self._player = self._player or Player(*settings)
            results = (player.play(*part) for part in parts)
        else:
            payload = dumps(settings)
            calls = ((payload, *part) for part in parts)
            results = parallel_map(
                _play_job, calls, self._resources.jobs, self._resources.scheduler
            )
        outcomes = []
        for played in track(results, math.ceil(len(seeds) / size), "Testing"):
            outcomes.append(played.outcomes)
            self._keep(played)
        self._played += len(seeds)
        # NumPy joins records field by field, and bytes at once.
        return np.concatenate([part.view(np.uint8) for part in outcomes]).view(outcomes[0].dtype)

    def _choose(self, n: int) -> Flags:
        """Choose the episodes to record, evenly and before any is played."""
        recorded, level = np.zeros(n, bool), self._policy_remembers
        if self._audited:
            total = min(self._planned * _RECORDED_SHARE[level], _MOST_RECORDED[level])
            count = max(math.ceil(total * n / max(self._planned, n)), 1 if self._played else _PILOT)
            recorded[np.linspace(n - 1, 0, count).astype(int)] = True
        return recorded

    def _keep(self, played: Played) -> None:
        self._seeds_each |= played.seeds_each
        self._recorded += [trace for trace in played.traces if trace.observations is not None]
        if candidates := self._worst + played.traces:
            worst = extremes(np.concatenate([trace.outcome for trace in candidates]))
            self._worst = [candidates[index] for index in dict.fromkeys(worst)]

    def _pilot(self, key: int) -> None:
        """Settle on batches if they give the reference loop's episodes, and refuse early."""
        family = self.config.family
        tasks = self._pilot_tasks or family.sample(_PILOT, key, Reserved("audit"))
        tasks = select(tasks, np.arange(_PILOT) % len(tasks))
        seeds = episode_seeds(key, 0, _PILOT)
        # Batches are tried first only for a policy that a failed try cannot have changed.
        for batched in (True, False) if self.policy.trusted else (False, True):
            if not batched:
                self._rehearse(tasks[:2], seeds[:2], 1)
            elif self._batched and not self._seeds_each and self._batch_size > 1:
                try:
                    self._rehearse(tasks, seeds, _PILOT)
                    return
                except ValueError:
                    pass
        self._batched = False

    def _rehearse(
        self, tasks: Sequence[Task], seeds: Array, batch_size: int, again: bool = True
    ) -> None:
        parts = self.policy, self.config
        with Player(*parts, batch_size) if batch_size > 1 else PilotPlayer(*parts) as player:
            played = player.play(tasks, seeds, np.ones(len(seeds), bool))
            self._seeds_each = played.seeds_each
            found = Generators.used_by(self.policy.source, *self.config.user_code)
            if again and len(found) > len(player.shared):  # one was made on first use
                player.close()
                self._rehearse(tasks, seeds, batch_size, again=False)
                return
            if batch_size == 1 or played.seeds_each:
                player.close()  # some simulators allow only one env at a time
            bystander = [stack.env for stack in player.stacks[:1]]
            before = state_digest(*bystander)
            with Player(self.policy, self.config, 1, self._seeds_each) as reference:
                auditor = Auditor(reference, self.policy)
                for trace in played.traces[::-1]:
                    auditor.replay(trace)
                    if state_digest(*bystander) != before:
                        raise Mismatch("one env changes another")
                self.builds_anew = reference.builds_anew
                first = auditor.digests()
                auditor.replay(played.traces[0])
                # Attributes only say how hard to look. A counter or a log is harmless.
                self._env_remembers, self._policy_remembers = (
                    old is None or old != new
                    for old, new in zip(first, auditor.digests(), strict=True)
                )
                if not auditor.drifts:
                    check_fixed_draws(reference, played.traces[0])
                if batch_size == 1 or self.policy.trusted:  # once in a pilot is enough
                    check_cursors(reference, played.traces[0], self._planned)
        self._note(auditor)

    def _audit(self) -> None:
        """After the data, an audit may only refuse: to play again another way would be a retry."""
        with Player(self.policy, self.config, 1, self._seeds_each) as reference:
            auditor = Auditor(reference, self.policy, workers=not self._resources.here)
            for trace in self._recorded[::-1]:
                auditor.replay(trace)
            # What learns from its failures does not repeat them.
            for trace in self._worst:
                if trace.observations is None and not (auditor.drifts or self._drifts):
                    auditor.replay(trace)
            if not self.config.trusted:
                by_length = sorted(self._recorded, key=lambda trace: len(trace.actions))
                resets = min(self._played, _MOST_RESETS)
                auditor.age(
                    by_length[len(by_length) // 2], resets, _AGED_REPLAYS[self._env_remembers]
                )
        self._note(auditor)
        if self.action_rule == "sampled" and self.policy.rule_is_assumed and not self._seeds_each:
            self.action_rule = "deterministic"  # it was never asked to sample, and did not

    def _note(self, auditor: Auditor) -> None:
        self._drifts |= auditor.drifts
        drew = auditor.policy_draws or (self._seeds_each and self.config.trusted)
        if drew and self.action_rule == "deterministic":
            self.action_rule = "own"


def episode_seeds(key: int, first: int, count: int) -> Array:
    numbers = np.arange(first, first + count, dtype=np.uint64)
    return np.asarray(subkey(np.array([key], np.uint64), numbers) >> np.uint64(1))


def _spans(total: int, size: int) -> Iterator[slice]:
    return (slice(first, min(first + size, total)) for first in range(0, total, size))


def _play_job(payload: bytes, tasks: Sequence[Task], seeds: Array, recorded: Flags) -> Played:
    """Play in a worker, in the same batches as one process would."""
    with Player(*pickle.loads(payload)) as player:
        spans = _spans(len(seeds), player.batch_size if player.batch_size > 1 else _BATCH)
        parts = [player.play(tasks[span], seeds[span], recorded[span]) for span in spans]
    traces = [trace for part in parts for trace in part.traces]
    return Played(np.concatenate([part.outcomes for part in parts]), traces, player.seeds_each)
