"""Seeding the random generators that other people's code draws from."""

import ast
import contextlib
import ctypes
import hashlib
import itertools
import pickle
import random
import sys
import threading
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.random import bit_generator

from hcga_envs.core.reachable import Path, paths_from

_NUMPY_GLOBAL: Any = np.random.mtrand._rand
_PYTHON_GLOBAL: Any = vars(random)["_inst"]
UNSEEDED = 2**64  # the entropy of an `np_random` that was made here, and not by its env
_ANY_SEED = np.random.SeedSequence(UNSEEDED)
_LAZY = gym.Env, gym.Space
_MT_BYTES = 624 * 4 + 4  # the Mersenne Twister's words, and its place among them
_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_ONE_THREAD = threading.RLock()


class Generators:
    """Some generators, which are seeded, saved and restored together.

    Besides those of Python, NumPy and torch, a Gymnasium env or space counts as one, since it
    makes its `np_random` only when first asked.
    """

    def __init__(
        self, found: Iterable[tuple[Path, Any]] = (), *, with_globals: bool = False
    ) -> None:
        self._parts, self._with_globals = {_label(path): part for path, part in found}, with_globals
        self._twins: dict[bytes, bytes] = {}
        self._leads: dict[bytes, int] = {}  # how far a twin is ahead of the first of its kind

    @classmethod
    def held_by(cls, *objects: object, besides: "Generators | None" = None) -> "Generators":
        """The generators among these objects' own attributes, at any depth.

        Those that give the same numbers now will do so after seeding too, and as far apart.
        """
        taken = set(map(id, besides._parts.values())) if besides else ()
        held = cls(each for each in _among(paths_from(*objects)) if id(each[1]) not in taken)
        first: dict[Any, bytes] = {}
        for label, part in held._parts.items():  # seeded alike on purpose, as a shadow env is
            if (stream := _stream(part)) is not None:
                held._twins[label] = first.setdefault(stream, label)
                if first[stream] != label and type(held[label]) is np.random.PCG64:
                    held._leads[label] = steps_between(held[first[stream]], held[label])
        return held

    @classmethod
    def used_by(cls, *code: object) -> "Generators":
        """The global generators, and all that these functions, classes or objects refer to."""
        return cls(_among(paths_from(*code, code=True)), with_globals=True)

    def __len__(self) -> int:
        return len(self._all())

    def __getitem__(self, label: bytes) -> Any:
        return _generator_of(self._parts[label])

    @staticmethod
    def name(label: bytes) -> str:
        """The last attribute on the way to a generator, and any indices after it."""
        path = ast.literal_eval(label.decode()) if b"<" not in label else (0, label.decode())
        last = max((at for at, step in enumerate(path) if isinstance(step, str)), default=0)
        return ".".join(map(str, path[last:])) if last else "np_random"

    def twins(self) -> list[list[bytes]]:
        """The labels of those that were seeded alike, in groups."""
        groups: dict[bytes, list[bytes]] = {}
        for label, first in self._twins.items():
            groups.setdefault(first, []).append(label)
        return [group for group in groups.values() if len(group) > 1]

    @property
    def has_own(self) -> bool:
        """Whether any is neither global, nor an env's or a space's `np_random`."""
        return not all(isinstance(part, _LAZY) for part in self._parts.values())

    def states(self) -> dict[bytes, Any]:
        """Each one's state, under a name for the way to it."""
        parts = {label: _generator_of(part) for label, part in self._all().items()}
        return {label: part and state_of(part) for label, part in parts.items()}

    def without(self, labels: Collection[bytes]) -> "Generators":
        rest = Generators()
        rest._parts = {label: part for label, part in self._all().items() if label not in labels}
        rest._twins, rest._leads = self._twins, self._leads
        return rest

    def streams(self) -> tuple[Any, ...]:
        """Equal for two objects whose generators would give the same numbers."""
        return tuple(map(_stream, self._parts.values()))

    def seed(self, seed: int) -> None:
        """Give each generator a stream of its own, named by the way to it: the same in a worker."""
        for label, part in self._all().items():
            stream = self._twins.get(label, label)
            _seed(part, hashlib.blake2b(b"%d %s" % (seed, stream), digest_size=32).digest())
            if lead := self._leads.get(label):
                self[label].advance(lead)

    def state(self) -> list[Any]:
        """Return something that changes whenever any of them is drawn from or seeded."""
        return [state_of(part) for part in self._all().values()]

    def restore(self, state: list[Any]) -> None:
        for part, saved in zip(self._all().values(), state, strict=False):
            _restore(part, saved)

    @contextlib.contextmanager
    def preserved(self) -> Iterator[None]:
        """Put them back afterwards."""
        saved = [state_of(part, whole=True) for part in self._all().values()]
        try:
            yield
        finally:
            self.restore(saved)

    @contextlib.contextmanager
    def seeded(self, seed: int) -> Iterator[Callable[[], bool]]:
        """Seed them, and put them back afterwards. Yields a test of whether any has been used."""
        with self.preserved():
            self.seed(seed)
            start = self.state()
            yield lambda: self.state() != start

    def _all(self) -> dict[bytes, Any]:
        if not self._with_globals:
            return self._parts
        parts = {b"python": _PYTHON_GLOBAL, b"numpy": _NUMPY_GLOBAL, **self._parts}
        if torch := sys.modules.get("torch"):
            own = torch.default_generator, *torch.cuda.default_generators
            parts |= {b"torch %d" % index: part for index, part in enumerate(own)}
        return parts


def reseed(env: gym.Env[Any, Any], seed: int) -> None:
    """Seed an env's `np_random` in place."""
    _seed(
        env.np_random.bit_generator if env._np_random else env,
        hashlib.blake2b(b"%d" % seed, digest_size=32).digest(),
    )


def steps_between(behind: Any, ahead: Any) -> int:
    """How far one PCG64 has run past another on the same stream, modulo their period.

    >>> steps_between(np.random.PCG64(0), np.random.PCG64(0).advance(1000))
    1000
    """
    words, goal = behind.state["state"], ahead.state["state"]["state"]
    state, added, factor, steps = words["state"], words["inc"], _PCG_MULTIPLIER, 0
    for bit in range(128):  # 2**bit steps flip that bit of the state, and none below it
        if state == goal:
            break
        if (state ^ goal) >> bit & 1:
            state, steps = (state * factor + added) % 2**128, steps | 1 << bit
        added, factor = (factor + 1) * added % 2**128, factor * factor % 2**128
    return steps


GLOBALS = Generators(with_globals=True)


@contextlib.contextmanager
def sole_use_of_globals() -> Iterator[None]:
    """Keep our other threads off the global generators, and let those seed every new one.

    An unseeded `default_rng()` asks the operating system for entropy. Inside this, it asks
    Python's global generator, so that it can be repeated too.
    """
    module, owner = vars(bit_generator), threading.get_ident()

    def entropy(bits: int) -> Any:
        ours = threading.get_ident() == owner and not _is_copying()
        return random.getrandbits(bits) if ours else system(bits)

    with _ONE_THREAD:
        system, module["randbits"] = module["randbits"], entropy
        try:
            yield
        finally:
            module["randbits"] = system


def _is_copying() -> bool:
    """Copying a generator or batching a space asks for entropy that no draw then depends on."""
    frames = itertools.islice(traceback.walk_stack(sys._getframe(1)), 8)
    callers = {frame.f_globals.get("__name__") for frame, _ in frames}
    return bool(callers & {"numpy.random._pickle", "gymnasium.vector.utils.space_utils"})


def _among(objects: list[tuple[Path, Any]]) -> Iterator[tuple[Path, Any]]:
    torch = sys.modules.get("torch")
    kinds: Any = np.random.BitGenerator, np.random.RandomState, random.Random
    kinds += (torch.Generator,) if torch else ()
    lazy = [(path, each) for path, each in objects if _is_lazy(type(each))]
    known = [_PYTHON_GLOBAL, _NUMPY_GLOBAL, torch and torch.default_generator]
    seen = set(map(id, known + [_bits(each._np_random) for _, each in lazy]))
    for path, each in objects:
        part = _bits(each)
        if (
            issubclass(type(part), kinds)
            and type(part) is not random.SystemRandom
            and id(part) not in seen
        ):
            seen.add(id(part))
            yield path, part
    yield from lazy


def _label(path: Path) -> bytes:
    return repr(path).encode()


def _is_lazy(kind: type) -> bool:
    return issubclass(kind, _LAZY) and not issubclass(kind, gym.Wrapper)


def _bits(generator: Any) -> Any:
    return generator.bit_generator if type(generator) is np.random.Generator else generator


def _seed(part: Any, entropy: bytes) -> None:
    high, low = int.from_bytes(entropy[:16]), int.from_bytes(entropy[16:])
    if type(part) is np.random.PCG64:  # ten times as fast as building one to copy the state of
        words: Any = {"state": high, "inc": low | 1}
        part.state = {"bit_generator": "PCG64", "state": words, "has_uint32": 0, "uinteger": 0}
    elif isinstance(part, _LAZY):
        if part._np_random is None:
            part._np_random = np.random.Generator(np.random.PCG64(_ANY_SEED))
        _seed(_bits(part._np_random), entropy)  # in place: the env may hold it under another name
    elif isinstance(part, np.random.BitGenerator):
        part.state = type(part)(high).state
    elif isinstance(part, np.random.RandomState):
        part.seed(np.frombuffer(entropy, np.uint32))
    elif isinstance(part, random.Random):
        part.seed(high)
    else:
        part.manual_seed(high % 2**63)


def _generator_of(part: Any) -> Any:
    return _bits(part._np_random) if isinstance(part, _LAZY) else part


def _stream(part: Any) -> Any:
    """What two generators that were seeded alike share. A PCG64 keeps it however far it has run."""
    part = _generator_of(part)
    if type(part) is np.random.PCG64:
        return part.state["state"]["inc"]
    return part and repr(state_of(part))


def state_of(part: Any, whole: bool = False) -> Any:
    if isinstance(part, _LAZY):
        return part._np_random and (part._np_random, state_of(_bits(part._np_random)))
    if isinstance(part, random.Random):
        return part.getstate()
    if isinstance(part, np.random.BitGenerator):
        return pickle.dumps(part.state)
    if isinstance(part, np.random.RandomState):
        if whole or type(part._bit_generator) is not np.random.MT19937:
            return pickle.dumps(part.get_state(legacy=False))
        # Fifty times as fast, and all but a spare normal number that it may hold.
        return bytearray(ctypes.string_at(part._bit_generator.ctypes.state_address, _MT_BYTES))
    return part.get_state().numpy().tobytes()


def _restore(part: Any, state: Any) -> None:
    if isinstance(part, _LAZY):
        part._np_random = state and state[0]
        if state:
            _restore(_bits(state[0]), state[1])
    elif isinstance(part, random.Random):
        part.setstate(state)
    elif isinstance(part, np.random.BitGenerator):
        part.state = pickle.loads(state)
    elif isinstance(state, bytearray):
        part.seed(0)  # which drops the spare number
        ctypes.memmove(part._bit_generator.ctypes.state_address, bytes(state), _MT_BYTES)
    elif isinstance(part, np.random.RandomState):
        part.set_state(pickle.loads(state))
    else:
        part.set_state(sys.modules["torch"].from_numpy(np.frombuffer(state, np.uint8).copy()))
