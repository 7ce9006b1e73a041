"""A digest of a function and all that it calls.

Numba's disk cache watches only the file of the function that it compiled. Naming each cache entry
by this digest makes it miss whenever a rule, a helper or a constant in any other file changes.
"""

import functools
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np

_LIBRARIES = {"numba", "numpy", *sys.stdlib_module_names}


def fingerprint(*values: object) -> str:
    digest = hashlib.blake2b(digest_size=10)
    for part in _parts(values, set()):
        digest.update(part + b"\0")
    return digest.hexdigest()


def _parts(value: object, seen: set[FunctionType]) -> Iterator[bytes]:
    value = getattr(value, "py_func", value)
    if isinstance(value, FunctionType):
        yield value.__qualname__.encode()
        if value not in seen and not _is_library(value.__module__):
            seen.add(value)
            yield _source(value.__code__.co_filename)
            yield from _parts((value.__code__, value.__defaults__, *_referenced(value)), seen)
    elif isinstance(value, CodeType):
        yield value.co_code
        yield from _parts((value.co_names, value.co_consts), seen)
    elif isinstance(value, tuple):
        for item in value:
            yield from _parts(item, seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, type) and hasattr(value, "__members__"):
        yield repr(value.__members__).encode()
    elif isinstance(value, int | float | str | np.generic | np.dtype):
        yield repr(value).encode()


def _referenced(function: FunctionType) -> Iterator[object]:
    """Yield the globals and closure variables that numba would freeze into the function."""
    names = list(_names(function.__code__))
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    for value in values:
        if not isinstance(value, ModuleType):
            yield value
        elif not _is_library(value.__name__):
            yield from (vars(value).get(name) for name in names)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_library(module: str | None) -> bool:
    return module != "__main__" and (module or "").partition(".")[0] in _LIBRARIES


@functools.cache
def _source(filename: str) -> bytes:
    path = Path(filename)
    return hashlib.blake2b(path.read_bytes()).digest() if path.is_file() else b""
