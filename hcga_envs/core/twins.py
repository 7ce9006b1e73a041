"""Generators that were given the same seed, and whether a plain loop keeps them in step.

Each episode seeds them in step. A plain loop does so too only if `reset` seeds them, or if every
episode takes as many numbers from each.
"""

import copy
import random
from typing import Any

import numpy as np

from hcga_envs.core.generators import Generators, state_of, steps_between

_MOST_IN_A_RESET = 2**17  # words; a generator that is not within so many was seeded anew


class Twins:
    """Counts each episode's draws from those of `generators` that were seeded alike."""

    def __init__(self, generators: Generators) -> None:
        self._generators, self._groups = generators, generators.twins()
        self._histories = {label: 0 for group in self._groups for label in group}
        self._marks: dict[bytes, Any] = {}
        self._counts: dict[bytes, int] = {}
        self._drawn: set[bytes] = set()

    def begin(self) -> None:
        """Call this when they have been seeded for an episode."""
        self._counts = dict.fromkeys(self._histories, 0)
        self.mark()

    def mark(self) -> None:
        """Count from here on."""
        self._marks = {label: copy.deepcopy(self._generators[label]) for label in self._counts}

    def count(self) -> None:
        """Add the draws since the mark."""
        for label, then in self._marks.items():
            if state_of(now := self._generators[label]) != state_of(then):
                self._drawn.add(label)
                if type(now) is type(then) is np.random.PCG64:
                    spare = now.state["has_uint32"] - then.state["has_uint32"]
                    self._counts[label] += 2 * steps_between(then, now) - spare
        self._marks = {}

    def after_reset(self) -> None:
        """Count a reset's draws, and leave out for good the generators that it seeds."""
        for label, then in list(self._marks.items()):
            if label not in self._drawn and not _follows(then, self._generators[label]):
                del self._marks[label], self._counts[label], self._histories[label]
        self.count()
        self.mark()

    def end(self) -> None:
        """Call this when an episode is over."""
        self.count()
        for label, count in self._counts.items():
            part = self._generators[label]
            taken = count if type(part) is np.random.PCG64 else repr(state_of(part))
            self._histories[label] = hash((self._histories[label], taken))

    def check(self, owner: str) -> None:
        """Raise ValueError if two that are in use have ended an episode out of step."""
        for group in self._groups:
            used = {self._histories[label]: label for label in group if label in self._drawn}
            if len(used) > 1:
                first, second, *_ = map(Generators.name, used.values())
                raise ValueError(
                    f"{owner} gives `{first}` and `{second}` one seed and draws from them at "
                    "different rates, so episodes depend on each other: give them different "
                    "seeds, or seed both in reset()"
                )


def _follows(then: Any, now: Any) -> bool:
    """Whether a generator has come from `then` to `now` by drawing, and not by being seeded."""
    if type(now) is not type(then):
        return False
    if type(now) is np.random.PCG64:
        return bool(now.state["state"]["inc"] == then.state["state"]["inc"])
    if hasattr(now, "initial_seed"):  # torch's
        return bool(now.initial_seed() == then.initial_seed())
    return state_of(now) == state_of(then) or _words(now, 4) in _words(then, _MOST_IN_A_RESET)


def _words(part: Any, n: int) -> bytes:
    """The next words of a generator, which stays as it is."""
    part = copy.deepcopy(part)
    if isinstance(part, random.Random):
        return part.randbytes(4 * n)
    return bytes(getattr(part, "_bit_generator", part).random_raw(n))
