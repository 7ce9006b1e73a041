"""Looking through what a user's objects refer to, without running any of their code."""

import functools
import itertools
import sys
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

MAX_OBJECTS = 5000
_LONG = 16  # a longer list of numbers or of lists is data, and is not looked into
_SAMPLED = 4096  # entries of an array that count towards a digest

_SCALARS = (type(None), int, float, complex, str, bytes, np.generic)
_CONTAINERS = (dict, list, tuple, deque)
_LIBRARIES = {
    *("gymnasium", "hcga_agents", "hcga_envs", "hcga_wrappers", "jax", "numba", "numpy", "pandas"),
    *("mujoco", "pettingzoo", "sb3_contrib", "scipy", "stable_baselines3", "torch"),
    *sys.stdlib_module_names,
}
_cached: Any = functools.lru_cache(4096)

Path = tuple[Any, ...]  # a root's number, then attribute names, keys and indices
Parts = Iterable[tuple[Any, Any]]


def paths_from(*roots: object, code: bool = False) -> list[tuple[Path, Any]]:
    """List the objects that `roots` hold, and the way to each, nearest first, up to `MAX_OBJECTS`.

    This follows attributes, containers, closures and default arguments. With `code`, it also
    follows classes, and the globals that functions name, outside the common libraries.
    """
    found: list[tuple[Path, Any]] = [((), None)]
    seen = set()
    for path, holder in found:
        for name, part in _parts(holder, code) if path else enumerate(roots):
            if _is_object(type(part)) and id(part) not in seen:
                seen.add(id(part))
                found.append(((*path, name), part))
        if len(found) > MAX_OBJECTS:
            break
    return found[1:]


def reachable(*roots: object, code: bool = False) -> list[Any]:
    """The objects of `paths_from`."""
    return [part for _, part in paths_from(*roots, code=code)]


def state_digest(*roots: object) -> int | None:
    """Digest the numbers that `roots` hold. None if some are hidden, as an iterator's place is."""
    digest = 0
    for _, _, content in _contents(roots):
        if content is None:
            return None
        digest = zlib.crc32(content, digest)
    return digest


def state_by_path(*roots: object) -> dict[Path, bytes | None]:
    """What `state_digest` reads, under the way to each part. A hidden one is None."""
    return {(*path, name): content for path, name, content in _contents(roots)}


def _contents(roots: Iterable[object]) -> Iterator[tuple[Path, Any, bytes | None]]:
    tensor = getattr(sys.modules.get("torch"), "Tensor", ())
    for path, holder in paths_from(*roots, code=True):
        if isinstance(holder, Iterator):
            yield path, None, None
        if isinstance(holder, (*_CONTAINERS, set)):
            yield path, None, b"%d" % len(holder)
        parts = _items(holder) if isinstance(holder, _CONTAINERS) else _parts(holder, True)
        for name, part in parts:
            if isinstance(part, np.ndarray):
                content = part.flat[:: 1 + part.size // _SAMPLED].tobytes()
            elif isinstance(part, tensor):
                content = b"%d" % (0 if part.is_inference() else part._version)  # writes so far
            elif isinstance(part, _SCALARS):
                content = repr(part).encode()
            else:
                continue
            yield path, name, content


def is_users(thing: object) -> bool:
    """Whether an object's class is neither ours nor a common library's."""
    return not is_library(_module(type(thing)))


def is_library(module: object) -> bool:
    """Whether a module's name is that of Python's own, of ours or of a common library."""
    return module != "__main__" and str(module).partition(".")[0] in _LIBRARIES


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that some code names."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)


@_cached  # type: ignore[untyped-decorator]
def _is_object(kind: type) -> bool:
    data = (*_SCALARS, np.ndarray, np.dtype, ModuleType)
    # A logger leads to every other, and a family to its whole definition.
    closed = _module(kind) in ("logging", "hcga_envs.core.tasks") or hasattr(kind, "named_mu")
    # A model's training envs play no part in its acting, and workers are not sent them.
    closed |= hasattr(kind, "step_wait") and not hasattr(kind, "normalize_obs")
    return not (issubclass(kind, data) or closed)


def _module(kind: type) -> str:
    return str(getattr(kind, "__module__", "builtins"))  # SWIG's classes have none


def _parts(holder: Any, code: bool) -> Parts:
    kind = type(holder)
    if kind in _CONTAINERS:
        return _container_parts(holder)
    if kind is FunctionType:
        return _function_parts(holder, code)
    if kind in _WRAPPED:
        return ((name, getattr(holder, name)) for name in _WRAPPED[kind])
    if issubclass(kind, type):
        followed = code and not is_library(_module(holder))
        return (*sorted(vars(holder).items()), *enumerate(holder.__bases__)) if followed else ()
    parts = list(vars(holder).items()) if kind.__dictoffset__ else []
    if _module(kind).startswith("gymnasium.envs."):  # large tables, with nothing of a user's
        parts = [(name, part) for name, part in parts if type(part) not in _CONTAINERS]
    for slot in _slots(kind):
        try:  # noqa: SIM105, as contextlib.suppress is slow
            parts.append((slot.__name__, slot.__get__(holder)))
        except AttributeError:
            pass
    if issubclass(kind, _CONTAINERS):
        parts += _container_parts(holder)
    elif issubclass(kind, functools.partial):
        parts += ("func", holder.func), *enumerate(holder.args), *holder.keywords.items()
    return [*parts, ("__class__", kind)] if code else parts


_WRAPPED: dict[type, tuple[str, ...]] = {
    MethodType: ("__self__", "__func__"),
    BuiltinMethodType: ("__self__",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
}


def _container_parts(holder: Any) -> Parts:
    if len(holder) > _LONG:
        name, first = next(iter(_items(holder)))
        if type(name) is not str and (
            isinstance(first, _CONTAINERS) or not _is_object(type(first))
        ):
            return ()
    return _items(holder)


def _items(holder: Any) -> Parts:
    items = dict.items(holder) if isinstance(holder, dict) else enumerate(holder)
    return itertools.islice(items, MAX_OBJECTS)


def _function_parts(function: FunctionType, code: bool) -> Parts:
    parts: list[tuple[Any, Any]] = [*enumerate(function.__defaults__ or ())]
    parts += *(function.__kwdefaults__ or {}).items(), *vars(function).items()
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:  # noqa: SIM105
            parts.append((name, cell.cell_contents))
        except ValueError:  # not yet assigned
            pass
    if code and not is_library(function.__module__):
        names, own = dict.fromkeys(names_in(function.__code__)), function.__globals__
        parts += [(name, own[name]) for name in names if name in own]
        modules = set()
        for way, part in parts:  # grows, so that `package.module.name` is followed
            if type(part) is ModuleType and part not in modules and not is_library(part.__name__):
                modules.add(part)
                parts += [(f"{way}.{n}", vars(part)[n]) for n in names if n in vars(part)]
    return parts


@_cached  # type: ignore[untyped-decorator]
def _slots(kind: type) -> list[Any]:
    slotted = (vars(base) for base in kind.__mro__ if "__slots__" in vars(base))
    return [v for own in slotted for v in own.values() if type(v).__name__ == "member_descriptor"]
