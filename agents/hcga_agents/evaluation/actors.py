"""Every kind of policy, acting in a wave of episodes with its memory cleared."""

import abc
import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from hcga_agents.evaluation.kinds import accepts, is_stateful, kind_of, takes_seed
from hcga_agents.evaluation.waves import Wave
from hcga_agents.seeding import reseeded_copy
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
            if space := not self.deterministic and getattr(self.policy, "action_space", None):
                space.seed(int(self.seeds[0]))  # ε-greedy policies draw from it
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
            if accepts(self.policy.predict, k)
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
        if is_stateful(agent) and self._build(0) is agent:
            raise ValueError("the factory gave the same agent twice: each episode needs a new one")

    def _build(self, seed: int) -> Any:
        if is_stateful(self.policy):
            agent = reseeded_copy(self.policy, seed)
            getattr(agent, "reset", lambda: None)()
            return agent
        agent = self.policy(seed=seed % 2**32) if takes_seed(self.policy) else self.policy()
        if hasattr(agent, "predict") and not is_stateful(agent):
            raise ValueError("the factory gave an object with predict(): pass that itself")
        return agent


def actor_for(policy: Any, wave: Wave, seeds: Array, deterministic: bool) -> Actor:
    actors: dict[str, Callable[..., Actor]] = {
        "predict": _Predictor,
        "function": _Function,
        "factory": _Fresh,
    }
    return actors.get(kind_of(policy), _Ours)(policy, wave, seeds, deterministic)


def _same(first: Any, second: Any) -> bool:
    return bool(np.allclose(first, second, rtol=1e-4, atol=1e-5))
