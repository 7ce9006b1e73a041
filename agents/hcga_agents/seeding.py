"""Making other people's code repeatable."""

import contextlib
import copy
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed the global generators that foreign code samples from, and then put them back."""
    with contextlib.ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.random.fork_rng(range(torch.cuda.device_count())))
            torch.manual_seed(seed)
        yield


def reseeded_copy(agent: Any, seed: int) -> Any:
    """Deep-copy an agent, and seed its generators anew so that no two copies share their luck."""
    copied: dict[int, Any] = {}
    twin, seeds = copy.deepcopy(agent, copied), np.random.default_rng(seed)
    torch_generator = getattr(sys.modules.get("torch"), "Generator", ())
    for part in copied.values():
        if isinstance(part, np.random.BitGenerator):
            part.state = type(part)(int(seeds.integers(2**63))).state
        elif isinstance(part, np.random.RandomState | random.Random):
            part.seed(int(seeds.integers(2**32)))
        elif isinstance(part, torch_generator):
            part.manual_seed(int(seeds.integers(2**63)))
    return twin


@contextlib.contextmanager
def one_torch_thread() -> Iterator[None]:
    """Small networks run no faster on more, and their sums would depend on how many."""
    with contextlib.ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        yield
