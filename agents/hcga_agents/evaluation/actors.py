"""Every kind of policy, acting in a wave of episodes with its memory cleared."""

import abc
import copy
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from hcga_agents.evaluation.waves import Wave
from hcga_agents.policies.base import Policy, hash_arrays
from hcga_envs import Task
from hcga_envs.core.arrays import Array, Ints
from hcga_envs.engine.noise import subkey

_HIDDEN_STATE = (
    "the policy gave different actions for the same observations. If it samples, pass "
    "deterministic=False; if it has memory, pass a factory that builds a fresh one for each episode"
)


class Actor(abc.ABC):
    """Chooses the actions of one wave, whose episodes have these `seeds`."""

    def __init__(self, policy: Any, wave: Wave, seeds: Array, deterministic: bool) -> None:
        self.policy, self.wave, self.seeds, self.deterministic = policy, wave, seeds, deterministic

    @abc.abstractmethod
    def play(self, rows: Ints, step: int) -> None:
        """Step the live episodes, `rows`."""

    def check(self) -> None:  # noqa: B027
        """After the wave, look for signs that one episode could have affected another."""


class _Ours(Actor):
    def play(self, rows: Ints, step: int) -> None:
        noise, size = None, self.policy.noise_size
        if not self.deterministic:  # each episode has its own stream, whatever the batch
            counters = np.arange(step * size, (step + 1) * size, dtype=np.uint64)
            noise = ((subkey(self.seeds[rows, None], counters) >> np.uint64(12)) + 0.5) * 2.0**-52
        self.wave.step(rows, self.policy.act(self.wave.observations()[rows], noise))


class _Predictor(Actor):
    """Always sees the whole batch, since its memory may be laid out by row."""

    _state: Any = None

    def play(self, rows: Ints, step: int) -> None:
        observations = self.wave.observations()
        if step == 0:
            self._first = copy.deepcopy(observations)
        actions, self._state = self._predict(observations, self._state, step == 0)
        if step == 0:
            self._first_actions = actions.copy()
        self.wave.step(rows, actions[rows])

    def check(self) -> None:
        if self.deterministic and not _same(
            self._predict(self._first, None, True)[0], self._first_actions
        ):
            raise ValueError(_HIDDEN_STATE)

    def _predict(self, observations: Any, state: Any, starting: bool) -> tuple[Array, Any]:
        n = len(self.seeds)
        offered = {"state": state, "episode_start": np.full(n, starting)}
        offered["deterministic"] = self.deterministic
        actions, state = self.policy.predict(observations, **{k: offered[k] for k in self._takes})
        if np.shape(actions)[:1] != (n,):
            raise ValueError(f"predict got {n} observations, and gave shape {np.shape(actions)}")
        return np.asarray(actions), state

    @functools.cached_property
    def _takes(self) -> list[str]:
        return [
            k
            for k in ("state", "episode_start", "deterministic")
            if _accepts(self.policy.predict, k)
        ]


class _Function(Actor):
    def play(self, rows: Ints, step: int) -> None:
        wave, actions = self.wave, list[Any]()
        if step == 0:
            self._seen: list[tuple[Any, Any]] = []
        for wave.current in rows.tolist():
            observation = wave.observation(wave.current)
            keep = len(actions) < 4 and step & (step - 1) == 0  # a few, at steps 0, 1, 2, 4, …
            kept = copy.deepcopy(observation) if keep else None
            actions.append(self.policy(observation))
            if keep:
                self._seen.append((kept, copy.deepcopy(actions[-1])))
        wave.current = None
        wave.step(rows, actions)

    def check(self) -> None:
        if self.deterministic and not all(_same(self.policy(o), a) for o, a in self._seen[::-1]):
            raise ValueError(_HIDDEN_STATE)


class _Fresh(Actor):
    """A new function or learning agent for each episode."""

    def play(self, rows: Ints, step: int) -> None:
        wave = self.wave
        if step == 0:
            self._agents = [
                self._build(int(seed)) for seed in subkey(self.seeds, np.zeros(1, np.uint64))
            ]
        before, actions = [], []
        for wave.current in rows.tolist():
            agent = self._agents[wave.current]
            before.append(wave.observation(wave.current))
            actions.append(getattr(agent, "act", agent)(before[-1]))
        wave.current = None
        wave.step(rows, actions)
        for wave.current, observation, action in zip(rows.tolist(), before, actions, strict=True):
            if observe := getattr(self._agents[wave.current], "observe", None):
                reward, info = wave.feedback(wave.current)
                done = info.get("executed_action", action), reward, wave.observation(wave.current)
                observe(observation, *done, queried=info.get("queried", False))
        wave.current = None

    def check(self) -> None:
        agent = self._agents[0]
        if _is_stateful(agent) and self._build(0) is agent:
            raise ValueError("the factory gave the same agent twice: each episode needs a new one")

    def _build(self, seed: int) -> Any:
        if _is_stateful(self.policy):
            agent = copy.deepcopy(self.policy)
            getattr(agent, "reset", lambda: None)()
            return agent
        agent = self.policy(seed=seed % 2**32) if _takes_seed(self.policy) else self.policy()
        return agent.__call__ if isinstance(agent, Policy) else agent


def actor_for(policy: Any, wave: Wave, seeds: Array, deterministic: bool) -> Actor:
    actors: dict[str, Callable[..., Actor]] = {
        "predict": _Predictor,
        "function": _Function,
        "factory": _Fresh,
    }
    return actors.get(kind_of(policy), _Ours)(policy, wave, seeds, deterministic)


def kind_of(policy: Any) -> str:
    if isinstance(policy, Policy):
        return policy.kind
    if hasattr(policy, "predict") and not isinstance(policy, type):
        return "predict"
    if _is_stateful(policy) or isinstance(policy, type):
        return "factory"
    if not callable(policy):
        raise ValueError(
            f"{policy!r:.60} is no policy: give one of ours, a table, an object with predict(), "
            "a function of one observation, or a factory of agents"
        )
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    takes_observation = any(
        p.kind == p.VAR_POSITIONAL
        or (p.kind in positional and p.default is p.empty and n != "seed")
        for n, p in _parameters(policy).items()
    )
    return "function" if takes_observation else "factory"


def name_of(thing: Any) -> str:
    """Name a function or an object's class as `module:name`. A string names itself."""
    if isinstance(thing, str):
        return thing
    thing = getattr(thing, "func", thing) if isinstance(thing, functools.partial) else thing
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{getattr(named, '__module__', '')}:{named.__qualname__}"


def name_task(task: Task) -> str:
    return f"task {task.id} ({dict(task.params)!s:.120})"


def weights_hash(policy: Any) -> str | None:
    """Hash our policies' arrays, or the state of a torch module or of SB3's `model.policy`."""
    if isinstance(policy, Policy):
        return policy.sha256
    module = getattr(policy, "policy", policy)
    if "torch" in sys.modules and isinstance(module, sys.modules["torch"].nn.Module):
        state = module.state_dict().items()
        return hash_arrays({name: value.detach().cpu().double().numpy() for name, value in state})
    return None


def _is_stateful(policy: Any) -> bool:
    """An object that learns, or that asks to be reset, is copied afresh for each episode."""
    acts = hasattr(policy, "act") or (callable(policy) and hasattr(policy, "reset"))
    return acts and not isinstance(policy, type | Policy)


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:  # a built-in, such as a dict's `get`
        return {"args": inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)}


def _accepts(function: Callable[..., Any], name: str) -> bool:
    return any(n == name or p.kind == p.VAR_KEYWORD for n, p in _parameters(function).items())


def _takes_seed(factory: Callable[..., Any]) -> bool:
    return "seed" in _parameters(factory)


def _same(first: Any, second: Any) -> bool:
    return bool(np.allclose(first, second, rtol=1e-4, atol=1e-5))
