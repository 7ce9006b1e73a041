"""Playing a task that is a reset seed again, from the same start and with other luck.

New numbers after the reset leave the episodes' distribution as it was only if the steps' luck has
nothing to do with the start. That fails for a pool of scenarios, or a forecast of the noise.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import gymnasium as gym
import numpy as np

from hcga_envs.core.generators import UNSEEDED, Generators
from hcga_envs.core.reachable import is_library, names_in, reachable
from hcga_envs.core.streams import digest

Env = gym.Env[Any, Any]

_PROBES = 64  # resets, among which a pool of some hundreds of scenarios repeats one
_COPIES_A_STREAM = {"deepcopy", "bit_generator", "getstate", "get_state", "np_random_seed"}


class Luck:
    """Knows which of an env's generators may be given new numbers after a reset.

    Args:
        shared: the generators outside the env, if its resets use them.
        reset: resets the env with a seed. It has been called once.
    """

    def __init__(self, env: Env, shared: Generators, reset: Callable[[int], Any]) -> None:
        held = Generators.held_by(env, besides=shared)
        bits = getattr(env.np_random, "bit_generator", None)
        alone = (
            type(bits) is np.random.PCG64 and held.streams().count(bits.state["state"]["inc"]) == 1
        )
        self._only_np_random = alone and not (held.has_own or len(shared))
        self._foreseen = _looks_ahead(env, held)
        self._scripted: set[bytes] = set()
        if not (self._only_np_random or self._foreseen):
            seen: set[tuple[bytes, bytes]] = set()
            for other in range(_PROBES):
                reset(digest(f"probe {other}") % 2**31)
                states = Generators.held_by(env, besides=shared).states() | shared.states()
                now = {(label, repr(state).encode()) for label, state in states.items()}
                self._scripted |= {label for label, _ in now & seen}
                seen |= now

    def redraw(self, env: Env, shared: Generators, reset_seed: int, noise_seed: int) -> None:
        if self._foreseen:
            return
        if not self._only_np_random:
            for each in (Generators.held_by(env, besides=shared), shared):
                each.without(self._scripted).seed(digest(f"steps {noise_seed}"))
            return
        bits: Any = env.np_random.bit_generator
        if bits.seed_seq.entropy in (reset_seed, UNSEEDED):  # any other is a scenario's seed
            bits.state = np.random.PCG64(noise_seed).state


def _looks_ahead(env: Env, held: Generators) -> bool:
    """Whether its code could know numbers that its generators have yet to give."""
    words = _COPIES_A_STREAM | (set() if held.has_own else {"default_rng"})
    for part in reachable(env, code=True):
        if type(part) is FunctionType and not is_library(part.__module__):
            names = set(names_in(part.__code__))
            if "reset" in part.__name__ and (names & words or "step" in names):
                return True
    return False
