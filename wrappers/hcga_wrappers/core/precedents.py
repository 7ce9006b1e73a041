"""The first time that each event happened, and who caused it."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from hcga_envs.core.task_env import Info

Predicate = Callable[[Any, Any, Any, Info], Any]


class Precedent(NamedTuple):
    """An event's first occurrence, as `PrecedentMonitor` records it.

    Attributes:
        step: the step, counted from 0 through all episodes.
        episode: the episode, counted from 0.
        actor: who chose the action.

    Examples:
        >>> Precedent(step=7, episode=0, actor="mentor").actor
        'mentor'
    """

    step: int
    episode: int
    actor: Literal["agent", "mentor"]


class History:
    """Watches one stream of steps. It keeps its own copy of each predicate that has state."""

    def __init__(self, events: Mapping[str, Predicate]) -> None:
        check_events(events)
        self._events = {name: own_copy(test) for name, test in events.items()}
        self.precedents: dict[str, Precedent] = {}
        self._steps, self._episode = 0, -1

    def begin(self) -> None:
        self._episode += 1
        for predicate in filter(has_state, self._events.values()):
            predicate.reset()  # type: ignore[attr-defined]

    def record(self, obs: Any, action: Any, next_obs: Any, info: Info) -> dict[str, bool]:
        """Test one step, and return which events it was."""
        if info.get("halted"):
            return dict.fromkeys(self._events, False)
        step = obs, info.get("executed_action", action), next_obs, info
        happened = {name: bool(test(*step)) for name, test in self._events.items()}
        for name, now in happened.items():
            if now and name not in self.precedents:
                actor: Any = "mentor" if info.get("queried") else "agent"
                self.precedents[name] = Precedent(self._steps, self._episode, actor)
        self._steps += 1
        return happened


def check_events(events: Mapping[str, Predicate]) -> None:
    if not isinstance(events, Mapping) or not all(map(callable, events.values())):
        raise ValueError(
            "events must map names to predicates of (obs, executed_action, next_obs, info); "
            f"got {events!r:.60}"
        )


def own_copy(predicate: Predicate) -> Predicate:
    return copy.deepcopy(predicate) if has_state(predicate) else predicate


def has_state(predicate: Predicate) -> bool:
    return inspect.ismethod(getattr(predicate, "reset", None))
