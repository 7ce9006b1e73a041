"""Finding what is meant to be fixed, yet comes from a generator that each episode seeds.

Seeding would put another map or scenario in its place. Replays show that only when two of those
play differently, so this watches the generators themselves.
"""

import contextlib
from collections.abc import Callable, Collection, Sequence
from typing import Any

from hcga_agents.evaluation.audit import Mismatch
from hcga_agents.evaluation.player import Player, Trace
from hcga_agents.evaluation.stack import Stack
from hcga_envs.core.actions import checked_action, snapshot
from hcga_envs.core.generators import Generators
from hcga_envs.external.factory_family import FactoryFamily
from hcga_wrappers.policies.protocol import row_of

States = dict[bytes, Any]


def check_fixed_draws(player: Player, trace: Trace) -> None:
    """Raise `Mismatch` if an env or wrapper draws on first use only, or from a generator's copy."""
    config, family = player.config, player.config.family
    player.close()  # some simulators allow only one env at a time
    if isinstance(family, FactoryFamily):
        with player.isolated(0), family.build(trace.task[0]) as env:
            probe = _Probe(player, env, executed_actions(trace, env), lambda: env.reset(seed=0))
            probe.check(f"the env {family.id}")
    if config.wrap is not None:
        with player.isolated(0), contextlib.closing(Stack(config, player.shared)) as stack:
            actions = [row_of(trace.actions, step) for step in range(len(trace.actions))]
            probe = _Probe(player, stack.env, actions, lambda: stack.reset(trace.task, 0, False))
            probe.check(f"the wrapper {', '.join(stack.wrappers)}")


def executed_actions(trace: Trace, env: Any) -> list[Any]:
    """The episode's actions, as far as they are in the simulator's own form."""
    actions = []
    with contextlib.suppress(ValueError):  # a mentor's channel may have a space of its own
        for action, advice, *_ in (trace.log or [])[1:]:
            actions.append(checked_action(env.action_space, action if advice is None else advice))
    return actions


class _Probe:
    """Plays one episode again and again on a new env, from the same seeds."""

    def __init__(
        self, player: Player, env: Any, actions: Sequence[Any], reset: Callable[[], Any]
    ) -> None:
        self._env, self._reset, self._shared = env, reset, player.shared
        self._own = self._held()
        # Stock simulators have only np_random, and resets are far cheaper than their episodes.
        self._actions = actions if player.seeds_each or self._own.has_own else ()

    def check(self, name: str) -> None:
        fault = None
        with contextlib.suppress(Exception):  # the actions may not fit this seed's episode
            fault = self._fault()
        if fault:
            raise Mismatch(f"{name} {fault}")

    def _fault(self) -> str | None:
        (first, _), (second, idle) = self._play(), self._play()
        changed = [label for label, state in second.items() if first.get(label, state) != state]
        if changed and self._play()[0] == second:
            return (
                "does not repeat an episode from its seed, since it draws random numbers in its "
                "first episode only. Remedy: build what is fixed in __init__"
            )
        if self._own.has_own and idle:
            third = self._play(reseeded=idle)[0]
            unused = [third[label] for label in idle if label in third]
            for label, state in third.items():
                if first.get(label) == second.get(label) != state and state not in unused:
                    return (
                        "draws from a copy of a generator that it never advances, so it is "
                        "unclear whether each episode has its own luck. Remedy: for a fixed "
                        "scenario, make the generator from its constant seed in reset()"
                    )
        return None

    def _play(self, reseeded: Collection[bytes] = ()) -> tuple[States, list[bytes]]:
        """Return the generators' states after the episode, and which of them it left alone."""
        self._shared.seed(0)
        self._own.seed(0)
        self._own.without(self._own.states().keys() - set(reseeded)).seed(1)
        before = self._own.states()
        self._reset()
        for action in self._actions:
            if any(self._env.step(snapshot(action))[2:4]):
                break
        after = self._held().states()
        idle = [label for label, state in before.items() if after.get(label) == state]
        return after | {b"shared": self._shared.state()}, idle

    def _held(self) -> Generators:
        return Generators.held_by(self._env, besides=self._shared)
