"""Totalling episodes, and passing them to a monitor in the order in which they began."""

from collections import deque
from dataclasses import dataclass
from typing import Any, Protocol

from hcga_envs.checks import fraction, unknown, whole_number

_SIGNALS = "return", "cost", "queries"


class Monitor(Protocol):
    def update(self, value: float, /) -> Any: ...


@dataclass
class _Episode:
    total: float = 0.0
    weight: float = 1.0
    finished: bool = False
    abandoned: bool = False


class EpisodeFeed:
    """Short episodes finish first. Only the order of their starts is blind to how they went."""

    def __init__(self, monitor: Monitor, n_copies: int, episodes_per_task: int) -> None:
        if not callable(getattr(monitor, "update", None)):
            raise ValueError(f"the monitor needs a method update(value), got {monitor!r:.60}")
        self.signal: str = getattr(monitor, "signal", "return")
        if self.signal not in _SIGNALS:
            raise unknown("signal", self.signal, _SIGNALS)
        gamma = fraction("gamma", getattr(monitor, "gamma", 1.0), zero=True, one=True)
        self._gamma = 1.0 if self.signal == "queries" else gamma
        self._stride = whole_number("episodes_per_task", episodes_per_task)
        self._monitor, self.alarm = monitor, bool(getattr(monitor, "alarmed", False))
        self._running: list[_Episode | None] = [None] * n_copies
        self._n_begun = [0] * n_copies
        self._queue: deque[_Episode] = deque()

    def abandon(self, copy: int) -> None:
        if episode := self._running[copy]:
            episode.abandoned, self._running[copy] = True, None

    def add(self, copy: int, value: float, ended: bool) -> None:
        episode = self._running[copy]
        if episode is None:
            episode = _Episode()
            if self._n_begun[copy] % self._stride == 0:
                self._queue.append(episode)
            self._n_begun[copy] += 1
        episode.total += episode.weight * value
        episode.weight *= self._gamma
        episode.finished, self._running[copy] = ended, None if ended else episode

    def flush(self) -> bool:
        """Pass on every episode that waits for no earlier one, and give the latest answer."""
        while self._queue and (self._queue[0].finished or self._queue[0].abandoned):
            if (episode := self._queue.popleft()).finished:
                self.alarm = bool(self._monitor.update(episode.total))
        return self.alarm
