"""Playing episodes in one process: one at a time in the reference loop, or side by side."""

import contextlib
import functools
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hcga_agents.evaluation.batches import Batch, StackBatch
from hcga_agents.evaluation.config import EvalConfig
from hcga_agents.evaluation.native_batches import NativeBatch
from hcga_agents.evaluation.robot_batches import RobotBatches
from hcga_agents.evaluation.samples import OUTCOME, name_task
from hcga_agents.evaluation.stack import Stack
from hcga_agents.evaluation.teams import TeamPolicy
from hcga_envs import Task
from hcga_envs.checks import one_line
from hcga_envs.core.actions import snapshot
from hcga_envs.core.arrays import Array, Flags, Ints
from hcga_envs.core.generators import Generators, sole_use_of_globals
from hcga_envs.core.streams import digest
from hcga_wrappers.policies.protocol import Policy, row_of


class RolloutError(ValueError):
    """An episode crashed. Leaving it out would void the bound, so there is no certificate."""


@dataclass(kw_only=True)
class Trace:
    """What the audit needs to play an episode again.

    Attributes:
        task: a sequence of one task, which is far cheaper to pass around than a `Task`.
        batch_size: how many episodes were played beside each other.
        observations: what the policy saw, if the episode was chosen for recording beforehand.
        log: likewise, what the meter saw.
    """

    task: Sequence[Task]
    seed: int
    outcome: Any
    actions: Sequence[Any]
    batch_size: int = 1
    observations: list[Any] | None = None
    log: list[tuple[Any, ...]] | None = None


@dataclass
class Played:
    """Some episodes' outcomes, and the traces of those that were recorded or went worst."""

    outcomes: Array
    traces: list[Trace]
    seeds_each: bool = False


class Player:
    """Plays episodes, keeping its envs from one to the next. Close it afterwards.

    Attributes:
        shared: the generators that two episodes could both draw from.
        seeds_each: something does draw from them. So episodes run one at a time, and each seeds
            them. Until then they are only watched, which is cheaper.
    """

    def __init__(
        self, policy: Policy, config: EvalConfig, batch_size: int = 1, seeds_each: bool = False
    ) -> None:
        self.config, self.batch_size, self.seeds_each = config, batch_size, seeds_each
        self.audited = not (policy.trusted and config.trusted)
        self.shared = (
            Generators.used_by(policy.source, *config.user_code) if self.audited else Generators()
        )
        family = config.family
        family.check_current()
        self._team = TeamPolicy(policy, family.team) if family.team else None
        self.policy: Policy = self._team or policy
        self.stacks: list[Stack] = []
        self._robots = RobotBatches(config, batch_size)
        self._built_for: int | None = None  # a seed, if building the wrappers drew random numbers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        while self.stacks:
            self.stacks.pop().close()

    @contextlib.contextmanager
    def isolated(self, seed: int) -> Iterator[Any]:
        """Leave the user's generators as they were. Yields a test of whether any was used."""
        with sole_use_of_globals(), self.shared.seeded(seed) as used:
            yield used

    def play(self, tasks: Sequence[Task], seeds: Array, recorded: Flags) -> Played:
        """Play one episode on each task, and record the chosen ones in full."""
        if not self.audited:
            return self.side_by_side(tasks, seeds, recorded)
        with self.isolated(int(seeds[0])) as used:
            if not self.seeds_each:
                play = self.side_by_side if self.batch_size > 1 else self.one_by_one
                played = play(tasks, seeds, recorded)
                if not used():
                    return played
                # This is no retry: with or without it, the result is the reference loop's.
                self.seeds_each = True
                self.close()
            return self.one_by_one(tasks, seeds, recorded)

    def one_by_one(self, tasks: Sequence[Task], seeds: Array, recorded: Flags) -> Played:
        traces = [
            self._episode(tasks[row : row + 1], seed, chosen)
            for row, (seed, chosen) in enumerate(
                zip(seeds.tolist(), recorded.tolist(), strict=True)
            )
        ]
        outcomes = np.concatenate([trace.outcome for trace in traces])
        return Played(outcomes, [traces[row] for row in _kept(outcomes, recorded)], self.seeds_each)

    def side_by_side(self, tasks: Sequence[Task], seeds: Array, recorded: Flags) -> Played:
        policy, batch, step = self.policy, None, 0
        seen: dict[int, list[Any]] = {row: [] for row in np.flatnonzero(recorded).tolist()}
        history = _History(len(seeds))
        try:
            batch = self._batch(tasks, seeds, recorded)
            policy.reset(seeds)
            while len(rows := np.flatnonzero(batch.live)):
                observations = batch.observations()
                for row, own in seen.items():
                    if batch.live[row]:
                        own.append(snapshot(row_of(observations, row)))
                masks = batch.masks() if policy.takes_masks else None
                actions = policy.act_batch(observations, rows, masks)
                if self.audited or seen:
                    history.add(rows, actions)
                batch.step(rows, actions)
                step += 1
            outcomes = self.finish(batch.outcomes())
        except RolloutError:
            raise
        except Exception as error:
            if batch is not None and batch.current is not None:
                raise crash(error, step, name_task(tasks[batch.current])) from error
            raise crash(error, step, f"a batch that began with {name_task(tasks[0])}") from error
        if not (self.audited or seen):
            return Played(outcomes, [])
        outcomes["answers"] ^= history.checksums()
        traces = [
            Trace(
                task=tasks[row : row + 1],
                seed=int(seeds[row]),
                outcome=outcomes[row : row + 1],
                actions=history.of(row),
                batch_size=len(seeds),
                observations=seen.get(row),
                log=batch.log(row),
            )
            for row in _kept(outcomes, recorded)
        ]
        return Played(outcomes, traces)

    def begin(self, task: Sequence[Task], seed: int, logged: bool) -> tuple[Stack, Any]:
        """Start an episode of the reference loop. Return its stack and its first observation."""
        stack = self.stack_for(seed)
        if self._team:
            self._team.envs = [stack.base]
        if self.seeds_each:
            self._seed_shared(f"policy {seed}")
        self.policy.reset(np.array([seed], np.uint64))
        return stack, self.reset(stack, task, seed, logged)

    def stack_for(self, seed: int) -> Stack:
        if self._built_for not in (None, seed):
            self.close()
        if not self.stacks and self.seeds_each:
            with self.shared.seeded(digest(f"stack {seed}")) as used:
                self.stacks.append(Stack(self.config, self.shared))
                self._built_for = seed if used() else None
        elif not self.stacks:
            self.stacks.append(Stack(self.config, self.shared))
        return self.stacks[0]

    def reset(self, stack: Stack, task: Sequence[Task], seed: int, logged: bool) -> Any:
        if self.seeds_each:  # only now, since building or loading something may have seeded them
            self._seed_shared(f"episode {seed}")
        return stack.reset(task, seed, logged)

    @property
    def builds_anew(self) -> bool:
        """Whether the last episode needed an env or wrappers that were built for it."""
        return self._built_for is not None or any(each.base.built_anew for each in self.stacks)

    def finish(self, outcomes: Array) -> Array:
        return self._team.with_worst_agents(outcomes) if self._team else outcomes

    def _seed_shared(self, label: str) -> None:
        self.shared.seed(digest(label))

    def _episode(self, task: Sequence[Task], seed: int, recorded: bool) -> Trace:
        """The reference loop."""
        policy, actions, seen = self.policy, list[Any](), list[Any]()
        try:
            stack, obs = self.begin(task, seed, recorded)
            meter, act, step, learns = stack.meter, policy.act, stack.step, policy.learns
            masks = stack.masks if policy.takes_masks else None
            over = meter.ended
            while not over:
                if recorded:
                    seen.append(snapshot(obs))
                before, action = obs, act(obs, masks() if masks else None)
                kept = action if type(action) is int else snapshot(action)
                obs, reward, terminated, truncated, info = step(action)
                if learns:
                    tell(policy, before, kept, reward, obs, info)
                actions.append(kept)
                over = terminated or truncated or meter.ended
            outcome = self.finish(np.array([stack.outcome(_checksum(actions))], OUTCOME))
        except Exception as error:
            raise crash(error, len(actions), name_task(task[0])) from error
        return Trace(
            task=task,
            seed=seed,
            outcome=outcome,
            actions=actions,
            observations=seen if recorded else None,
            log=meter.log,
        )

    def _batch(self, tasks: Sequence[Task], seeds: Array, recorded: Flags) -> Batch:
        config = self.config
        batch: Batch
        if config.plays_natively(self.audited):
            batch = NativeBatch(config, tasks, seeds)
        elif robots := self._robot_batch(tasks, seeds):
            batch = robots
        else:
            observations = []
            for row, seed in enumerate(seeds.tolist()):
                try:
                    if row == len(self.stacks):
                        self.stacks.append(Stack(config, self.shared))
                    task = tasks[row : row + 1]
                    obs = self.stacks[row].reset(task, seed, bool(recorded[row]))
                    observations.append(snapshot(obs))
                except Exception as error:
                    raise crash(error, 0, name_task(tasks[row])) from error
            batch = StackBatch(self.stacks[: len(seeds)], observations)
        if self._team:
            self._team.envs = batch.envs
        return batch

    def _robot_batch(self, tasks: Sequence[Task], seeds: Array) -> Batch | None:
        if self._robots.may_fit and len(seeds) <= self.batch_size:
            self.stacks = self.stacks or [Stack(self.config, self.shared)]
            with contextlib.suppress(Exception):  # each env's own reset will then name its task
                return self._robots.begin(self.stacks[0], tasks, seeds)
        return None


class PilotPlayer(Player):
    """Seeds the shared generators for each episode, and finds out whether that is needed.

    Unlike a `Player` it never plays an episode twice, which would hide what changes only once.
    """

    def __init__(self, policy: Policy, config: EvalConfig) -> None:
        super().__init__(policy, config, seeds_each=True)
        self._seeded: list[Any] | None = None
        self._drew = False

    def one_by_one(self, tasks: Sequence[Task], seeds: Array, recorded: Flags) -> Played:
        played = super().one_by_one(tasks, seeds, recorded)
        self._seed_shared("")
        played.seeds_each = self._drew or self._built_for is not None
        return played

    def _seed_shared(self, label: str) -> None:
        self._drew |= self._seeded not in (None, self.shared.state())
        super()._seed_shared(label)
        self._seeded = self.shared.state()


class _History:
    """A batch's actions, step by step."""

    def __init__(self, n: int) -> None:
        self._steps: list[Array] = []
        self._lengths, self._everyone = np.zeros(n, np.int64), 0

    def add(self, rows: Ints, actions: Any) -> None:
        if not isinstance(actions, np.ndarray):
            each = (snapshot(row_of(actions, index)) for index in range(len(rows)))
            actions = np.fromiter(each, object, len(rows))
        if len(rows) == len(self._lengths):
            self._steps.append(actions.copy())
            self._everyone += 1
        else:
            self._steps.append(np.zeros((len(self._lengths), *actions.shape[1:]), actions.dtype))
            self._steps[-1][rows] = actions
            self._lengths[rows] += 1

    def of(self, row: int) -> Any:
        taken = [step[row] for step in self._steps[: self._everyone + self._lengths[row]]]
        return taken if self._has_objects else np.array(taken)

    def checksums(self) -> Array:
        lengths = (self._everyone + self._lengths).tolist()
        if self._has_objects or not self._steps:
            return np.array([_checksum(self.of(row)) for row in range(len(lengths))], np.uint32)
        table = np.array(self._steps, np.float32).swapaxes(0, 1).copy()
        return np.array(
            [zlib.crc32(own[:n]) for own, n in zip(table, lengths, strict=True)], np.uint32
        )

    @functools.cached_property
    def _has_objects(self) -> bool:
        return any(step.dtype.kind not in "biuf" for step in self._steps)


def tell(policy: Policy, before: Any, action: Any, reward: Any, after: Any, info: Any) -> None:
    """Give a learning agent the outcome of its step."""
    executed, queried = info.get("executed_action", action), info.get("queried", False)
    policy.observe(0, before, executed, float(reward), after, queried=queried)


def crash(error: Exception, step: int, where: str) -> RolloutError:
    return RolloutError(f"step {step} of {where} raised {type(error).__name__}: {one_line(error)}")


def extremes(outcomes: Array) -> list[int]:
    """The first episodes with the lowest return and with the highest cost."""
    return [int(outcomes["return"].argmin()), int(outcomes["cost"].argmax())]


def _checksum(actions: Any) -> int:
    try:
        numbers = np.asarray(actions, np.float32)
    except (TypeError, ValueError):  # Dict or Tuple actions, or a mixture of shapes
        numbers = np.concatenate([np.ravel(part) for part in _leaves(list(actions))])
    return zlib.crc32(numbers.astype(np.float32).tobytes())


def _kept(outcomes: Array, recorded: Flags) -> list[int]:
    return sorted({*np.flatnonzero(recorded).tolist(), *extremes(outcomes)})


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = [value[name] for name in sorted(value)]
    if isinstance(value, list | tuple):
        for part in value:
            yield from _leaves(part)
    else:
        yield np.frombuffer(value.encode(), np.uint8) if isinstance(value, str) else value
