"""Finding a cursor or a schedule that a seeded reset rewinds.

We seed every episode, so all would play its first entry, and replays would agree. The usual loop
seeds once and steps through the rest, so this plays that loop on a spare env.
"""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from hcga_agents.evaluation.audit import Mismatch
from hcga_agents.evaluation.fixed_draws import executed_actions
from hcga_agents.evaluation.player import Player, Trace
from hcga_agents.evaluation.stack import Meter, Stack
from hcga_envs.core.actions import snapshot
from hcga_envs.core.arrays import Floats
from hcga_envs.core.generators import Generators
from hcga_envs.core.reachable import Path, is_library, paths_from, state_by_path
from hcga_envs.external.factory_family import FactoryFamily
from hcga_wrappers.policies.protocol import row_of

_PLAYED = 3  # unseeded episodes that are played out; later ones are only begun
_AGES = (2, 3, 4, 10, 19, 30, 100, 300, 1000)
_WATCHED = (2, 3, *range(9, 101, 7))  # ages at which attributes are read
_TRIES = 4
_SAMPLES = (32, 64, 128, 256)  # of each age, for as long as they look unlike
_UNLIKE, _SURE = 0.1, 1e-8
_ROUNDING = 1e-6
_STOCK = ("minigrid.", "highway_env.")

# Called with the seed that the user's reset sees, and one for all that lies beneath it.
Reset = Callable[[int | None, int], Any]


def check_cursors(player: Player, trace: Trace, n_episodes: int) -> None:
    """Raise `Mismatch` if episodes depend on how many were played since the last seeded reset."""
    config, family = player.config, player.config.family
    ages = sorted({min(age, max(n_episodes, _PLAYED + 1)) for age in _AGES})
    player.close()  # some simulators allow only one env at a time
    if isinstance(family, FactoryFamily) and any(map(_is_users_env, family.user_code)):
        with player.isolated(0), family.build(trace.task[0]) as env:
            actions = executed_actions(trace, env)
            loop = _Loop(player, lambda: env, actions, lambda seed, _: env.reset(seed=seed)[0])
            loop.check(f"the env {family.id}", ages)
    if config.wrap is not None:
        with player.isolated(0), contextlib.closing(Stack(config, player.shared)) as stack:

            def reset(seed: int | None, luck: int) -> Any:
                if seed is not None:
                    return stack.reset(trace.task, seed, False)
                stack.meter.begin(None, luck, False)
                return stack.env.reset()[0]

            if any(_is_users_env(type(layer)) for layer in stack.chain):
                actions = [row_of(trace.actions, step) for step in range(len(trace.actions))]
                loop = _Loop(player, lambda: stack.env, actions, reset)
                loop.check(f"the wrapper {', '.join(stack.wrappers)}", ages)


def _is_users_env(kind: Any) -> bool:
    if not (isinstance(kind, type) and issubclass(kind, gym.Env)):
        return False
    return not (is_library(kind.__module__) or kind.__module__.startswith(_STOCK))


class _Loop:
    """Seeds an env once and then resets it without a seed, with the same actions each episode."""

    def __init__(
        self, player: Player, env: Callable[[], Any], actions: Sequence[Any], reset: Reset
    ) -> None:
        self._env, self._actions, self._reset, self._shared = env, actions, reset, player.shared
        self._steps = min(player.config.family.horizon, 100 + 4 * len(actions))
        self._age = 0

    def check(self, name: str, ages: list[int]) -> None:
        suspects, found = list[str](), None
        with contextlib.suppress(Exception):  # it may insist on a seed, or on finished episodes
            if suspects := self._suspects(ages[-1]):
                changed = sorted({x for seed in range(_TRIES) for x in self._changes(ages, seed)})
                # A pass or a failure can hide a change, so later ages are tried too.
                tried = [age for age in ages if age in changed or (changed and age > _PLAYED + 1)]
                found = next((age for age in tried if self._is_no_luck(age)), None)
        if found:
            raise Mismatch(
                f"{name} carries something from one episode to the next that a seeded reset "
                f"rewinds (see {', '.join(suspects):.80}). With the same random numbers, episodes "
                f"1 and {found} after a seeded one differ. Every episode of a test is seeded, so "
                "it would see only the first. Remedy: draw whatever varies, such as a day of "
                "recorded data, from self.np_random in reset(), or make it a parameter of μ"
            )

    def _suspects(self, oldest: int) -> list[str]:
        """Name the attributes that a seeded reset restores, and that unseeded ones carry on."""
        obs = self._begin(0, 0)
        seeded, later = state_by_path(self._env()), list[dict[Path, Any]]()
        for age in range(1, min(oldest, _WATCHED[-1]) + 1):
            if age <= _PLAYED:
                self._finish(obs)
            if age == 1 or age in _WATCHED:  # with the same luck, so that only the past differs
                obs = self._begin(None, 1)
                later.append(state_by_path(self._env()))
                Generators.held_by(self._env(), besides=self._shared).seed(2**17 + age)
            else:
                with contextlib.suppress(Exception):
                    self._reset(None, age)
        self._begin(0, 0)
        again = state_by_path(self._env())
        # What lies beneath wrappers is ours, and is seeded at every reset.
        ours = [way for way, each in paths_from(self._env(), code=True) if type(each) is Meter]
        paths = (
            path
            for path, value in seeded.items()
            if not any(path[: len(way)] == way for way in ours)
            if value is None  # an iterator, whose place is hidden
            or (again.get(path) == value and any(x.get(path) != later[0].get(path) for x in later))
        )
        names = (next((s for s in path[::-1] if isinstance(s, str)), "") for path in paths)
        return sorted(set(names), key=lambda name: (name.startswith("_"), name))

    def _changes(self, ages: list[int], seed: int) -> list[int]:
        """The ages at which an episode goes otherwise than the first would with the same luck."""
        lucks = [age * _TRIES + seed for age in ages]
        firsts = [self._after(seed, 1, luck) for luck in lucks]
        self._rewind(seed)
        return [
            age
            for age, luck, first in zip(ages, lucks, firsts, strict=True)
            if not np.allclose(first, self._at(age, luck), _ROUNDING, 0)
        ]

    def _is_no_luck(self, age: int) -> bool:
        """Whether their laws differ too. A cursor into what the seed drew or keyed is only luck."""
        first, later = list[Floats](), list[Floats]()
        for size in _SAMPLES:
            for seed in range(2 * len(first), 2 * size, 2):
                first.append(self._finish(self._begin(seed, seed)))
                later.append(self._after(seed + 1, age, seed + 1))
            if not _SURE < (chance := _chance_if_alike(first, later)) < _UNLIKE:
                break
        return chance <= _SURE

    def _after(self, seed: int, age: int, luck: int) -> Floats:
        self._rewind(seed)
        return self._at(age, luck)

    def _rewind(self, seed: int) -> None:
        self._finish(self._begin(seed, seed))

    def _at(self, age: int, luck: int) -> Floats:
        """Go on to the episode of that age, and play it with the generators seeded by `luck`."""
        while self._age < age - 1:
            self._age += 1
            obs = self._reset(None, self._age)
            if self._age <= _PLAYED:
                self._finish(obs)
        return self._finish(self._begin(None, 2**16 + luck))

    def _begin(self, seed: int | None, luck: int) -> Any:
        self._age = self._age + 1 if seed is None else 0
        self._shared.seed(luck)
        Generators.held_by(self._env(), besides=self._shared).seed(luck)
        return self._reset(seed, luck)

    def _finish(self, obs: Any) -> Floats:
        """Play on. Return the episode's return, cost and length, and a sum of what it showed."""
        env, totals = self._env(), np.array([0.0, 0.0, 0.0, _weigh(obs)])
        with contextlib.suppress(Exception):  # the actions may not fit this episode
            for action in itertools.islice(itertools.cycle(self._actions), self._steps):
                obs, reward, terminated, truncated, info = env.step(snapshot(action))
                totals += _weigh(reward), _weigh(info.get("cost", 0)), 1, _weigh(obs)
                if terminated or truncated:
                    break
        return totals


def _weigh(value: Any) -> float:
    """Sum the numbers in a value, with a weight for each place, so that their order counts."""
    if isinstance(value, dict | tuple):
        value = [*map(_weigh, value.values() if isinstance(value, dict) else value)]
    numbers = np.ravel(list(value.encode()) if isinstance(value, str) else value)
    if numbers.dtype.kind not in "biuf":
        return 0.0
    return float(np.sum(numbers / np.arange(1, numbers.size + 1), where=np.isfinite(numbers)))


def _chance_if_alike(first: list[Floats], second: list[Floats]) -> float:
    """The least p-value of rank tests on each total's level, and on its spread."""
    from scipy.stats import mannwhitneyu  # slow to import, and seldom needed

    totals = np.array(first + second, np.float32)  # so that rounding makes no difference
    totals = np.hstack([totals, abs(totals - np.median(totals, axis=0))])
    totals = totals[:, np.ptp(totals, axis=0) > 0]
    if not totals.size:
        return 1.0
    return float(mannwhitneyu(totals[: len(first)], totals[len(first) :]).pvalue.min())
