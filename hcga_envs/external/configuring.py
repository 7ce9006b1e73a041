"""Finding out whether a user's `configure` sets a used env as it sets a new one."""

import copy
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import gymnasium as gym
from gymnasium.utils.env_checker import data_equivalence

from hcga_envs.core.reachable import names_in, reachable, state_digest
from hcga_envs.core.tasks import Task

Env = gym.Env[Any, Any]
Attributes = dict[tuple[int, str], int | None]  # a digest of each, by layer and name

_STEPS = 3


@dataclass(frozen=True)
class _Trial:
    """What `configure` changed, what a reset left of that, and how an episode began."""

    changed: set[tuple[int, str]]
    unread: set[str]  # new attributes that no code of the env's names
    configured: Attributes
    after_reset: Attributes
    steps: list[Any]

    def agrees(self, other: "_Trial", names: set[tuple[int, str]]) -> bool:
        same = all(self.after_reset.get(name) == other.after_reset.get(name) for name in names)
        return same and data_equivalence(self.steps, other.steps, exact=True)


def can_reuse(
    build: Callable[[], Env], configure: Callable[[Env, Task], None], tasks: Sequence[Task]
) -> bool:
    """Whether one env can serve all tasks. It cannot if, say, `configure` multiplies a mass.

    Raises:
        ValueError: what `configure` sets never reaches the simulator.
    """
    fresh = []
    for task in tasks:
        with build() as env:
            fresh.append(_try(env, configure, task))
    changed = {name for trial in fresh for name in trial.changed}
    varied = {name for name in changed if len({each.configured.get(name) for each in fresh}) > 1}
    names, alike = {name for _, name in varied}, all(x.agrees(fresh[0], set()) for x in fresh)
    if names and alike and names <= fresh[0].unread:
        raise ValueError(
            f"configure sets {min(names)}, which the env does not have and never reads, so all "
            "tasks are alike: check its spelling"
        )
    if varied and all(trial.agrees(fresh[0], changed) for trial in fresh):
        raise ValueError(
            f"the env's reset() undoes what configure sets ({min(varied)[1]}), so all tasks are "
            "alike: set what reset() reads, or pass the parameters to make_env instead"
        )
    with closing(build()) as env:
        order = [*range(len(tasks)), *reversed(range(len(tasks)))]
        return all(_try(env, configure, tasks[i]).agrees(fresh[i], changed) for i in order)


def _try(env: Env, configure: Callable[[Env, Task], None], task: Task) -> _Trial:
    before = _attributes(env)
    configure(env, task)
    configured = _attributes(env)
    for depth, name in configured.keys() - before.keys():
        if any(key[1] == name and key[0] > depth for key in before):
            raise ValueError(
                f"configure set env.{name} on a wrapper, where the env beneath never sees it: set "
                f"env.unwrapped.{name}, or call env.set_wrapper_attr"
            )
    steps, after_reset = [copy.deepcopy(env.reset(seed=0)[0])], _attributes(env)
    actions = copy.deepcopy(env.action_space)
    actions.seed(0)
    for _ in range(0 if env.has_wrapper_attr("action_masks") else _STEPS):
        steps.append(copy.deepcopy(env.step(actions.sample())[:4]))
        if any(steps[-1][2:]):
            break
    changed = {name for name, value in configured.items() if before.get(name, ...) != value}
    unread = {name for _, name in configured.keys() - before.keys()} - _words_in(env)
    return _Trial(changed, unread, configured, after_reset, steps)


def _words_in(env: Env) -> set[Any]:
    """The names and the texts in the methods of an env and its wrappers."""
    members = (
        each
        for layer in _layers(env)
        for kind in type(layer).__mro__
        for each in vars(kind).values()
    )
    functions = [each for each in reachable(*members, env, code=True) if type(each) is FunctionType]
    return {
        word for each in functions for word in (*names_in(each.__code__), *each.__code__.co_consts)
    }


def _attributes(env: Env) -> Attributes:
    return {
        (depth, name): _digest(value)
        for depth, layer in enumerate(_layers(env))
        for name, value in vars(layer).items()
        if not isinstance(value, gym.Env)
    }


def _digest(value: Any) -> int | None:
    # A change to friction, say, may not show in the first steps.
    if isinstance(value, getattr(sys.modules.get("mujoco"), "MjModel", ())):
        return zlib.crc32(pickle.dumps(value))
    return state_digest([value])


def _layers(env: Env) -> Iterator[Env]:
    yield env
    if isinstance(env, gym.Wrapper):
        yield from _layers(env.env)
