"""Agents: objects with memory, of which each episode has its own."""

import abc
import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.utils import EzPickle

from hcga_envs.core.actions import snapshot
from hcga_envs.core.arrays import Array, Ints
from hcga_envs.core.generators import Generators
from hcga_envs.core.reachable import reachable
from hcga_envs.engine.noise import subkey
from hcga_wrappers.policies import signatures
from hcga_wrappers.policies.first_use import check_nothing_is_kept, warm_up
from hcga_wrappers.policies.functions import with_action_rule
from hcga_wrappers.policies.protocol import Interface, Policy, name_of, row_of


class _Agents(Policy):
    """Calls each episode's agent, or its `act`, and then its `observe` if it has one."""

    kind = "factory"

    def __init__(self, source: Any, interface: Interface) -> None:
        self._source, self._deterministic = source, interface.deterministic
        self.takes_masks = interface.has_masks
        self._agents: list[Any] = []
        self._acts: list[Callable[..., Any]] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_agents": [], "_acts": [], "_only": None}

    @property
    def source(self) -> Any:
        return self._source

    def reset(self, seeds: Array) -> None:
        own = subkey(seeds, np.zeros(1, np.uint64)).tolist()
        self._agents = [self._agent(row, seed) for row, seed in enumerate(own)]
        self._acts = [self._act_of(agent) for agent in self._agents]
        self._masked = self.takes_masks and signatures.wants_masks(self._acts[0])
        self.learns = hasattr(self._agents[0], "observe")
        if self.learns and not signatures.takes_a_step(self._agents[0].observe):
            raise ValueError(
                "an agent's observe is called as observe(obs, action, reward, next_obs): if yours "
                "means something else, pass a function or an object that calls it and then acts"
            )
        self._asks_who = self.learns and signatures.accepts(self._agents[0].observe, "queried")

    def act(self, observation: Any, mask: Array | None = None, row: int = 0) -> Any:
        if self._masked:
            return self._acts[row](observation, action_masks=mask)
        return self._acts[row](observation)

    def act_batch(self, observations: Any, rows: Ints, masks: Array | None = None) -> Any:
        return [
            snapshot(
                self.act(row_of(observations, row), masks if masks is None else masks[row], row)
            )
            for row in rows.tolist()
        ]

    def observe(self, row: int, *step: Any, queried: bool) -> None:
        self._agents[row].observe(*step, **({"queried": queried} if self._asks_who else {}))

    def _act_of(self, agent: Any) -> Callable[..., Any]:
        return with_action_rule(agent.act if has_act(agent) else agent, self._deterministic)

    def _check_first_use(self, interface: Interface) -> None:
        check_nothing_is_kept(
            interface,
            lambda seed: self._agent(0, seed),
            lambda agent, obs: self._act_of(agent)(obs),
        )

    @abc.abstractmethod
    def _agent(self, row: int, seed: int) -> Any:
        """Return an agent that is ready for the episode in `row`."""


class FactoryPolicy(_Agents):
    """Calls `factory(seed=…)` for each episode, or `factory()` and then seeds what it gives."""

    def __init__(self, source: Any, interface: Interface) -> None:
        super().__init__(source, interface)
        self._seeds: dict[Any, int] = {}
        self._takes_seed = callable(source) and signatures.names(source, "seed")
        if not self._takes_seed:
            self._check_first_use(interface)

    def _agent(self, row: int, seed: int) -> Any:
        agent = self._source(seed=seed % 2**32) if self._takes_seed else self._source()
        if hasattr(agent, "predict") and (hasattr(agent, "as_policy") or not is_agent(agent)):
            raise ValueError("the factory gave an object with predict(): pass that itself")
        if not (callable(agent) or hasattr(agent, "act")):
            raise ValueError(f"a factory must give a function or an agent, got {agent!r:.60}")
        if not self._takes_seed:
            own = Generators.held_by(agent)
            if row == 0:
                self._seeds.clear()
            # A team's agents that the factory seeds alike act alike when deployed, and so here.
            own.seed(self._seeds.setdefault(own.streams(), seed))
        if signatures.has_reset(agent):
            agent.reset()
        return agent


class AgentPolicy(_Agents):
    """An object with `act` or `reset`, whose generators are seeded anew for each episode.

    One that has `reset` and does not learn is used again, as it would be in deployment. Any other
    has no way to forget, so each episode gets a deep copy. If it cannot be copied it is used again
    too, and the audit shows whether it remembers.
    """

    def __init__(self, source: Any, interface: Interface) -> None:
        super().__init__(source, interface)
        self._reused = hasattr(source, "reset") and not hasattr(source, "observe")
        try:
            if not self._reused:
                copy_of(source)
        except ValueError:
            self._reused = True
        if self._reused:
            self.kind = "agent"
            warm_up(source, interface, lambda obs: self._act_of(_reset(source))(obs))
        else:
            self._check_first_use(interface)

    def _agent(self, row: int, seed: int) -> Any:
        if row == 0:  # a team's other agents share it, as they would in a plain loop
            self._only = self._source if self._reused else copy_of(self._source)
            Generators.held_by(self._only).seed(seed)
            _reset(self._only)
        return self._only


def has_act(source: Any) -> bool:
    """Whether it has an `act` that chooses actions. Many a torch module's is its activation."""
    return hasattr(source, "act") and not (
        hasattr(source, "forward")
        and hasattr(source, "modules")
        and not inspect.ismethod(source.act)
    )


def is_agent(source: Any) -> bool:
    acts = has_act(source) or (callable(source) and hasattr(source, "reset"))
    return acts and not isinstance(source, type)


def copy_of(source: Any) -> Any:
    """Copy an object with memory, for an episode that runs beside or after another."""
    # Gymnasium copies many envs by building them again, which undoes a planner's changes.
    rebuilt = [part for part in reachable(source) if isinstance(part, EzPickle)]
    memo: dict[int, Any] = {id(part): object.__new__(type(part)) for part in rebuilt}
    try:
        for part in rebuilt:
            vars(memo[id(part)]).update(copy.deepcopy(vars(part), memo))
        return copy.deepcopy(source, memo)
    except Exception as error:
        raise ValueError(
            f"{name_of(source)} cannot be copied ({error}), and each episode needs its own memory: "
            "pass a factory that builds a new one"
        ) from error


def _reset(agent: Any) -> Any:
    if hasattr(agent, "reset"):
        agent.reset()
    return agent
