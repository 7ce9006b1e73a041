"""How Python functions become machine code: rules, sets of rules, and kernels.

A *rule* is a small function that is inlined wherever compiled code calls it. A *kernel* is a loop
that Python calls. A kernel may take a family's `Rules` as an argument and call `rules.transition`:
that is resolved while compiling, so it costs nothing and the result stays in the disk cache.
"""

import contextlib
import functools
from collections.abc import Callable, Hashable
from types import FunctionType
from typing import Any, TypeVar

import numba
import numpy as np
from numba import extending, types
from numba.core.typing import templates

from hcga_envs.core.fingerprints import fingerprint

_Function = TypeVar("_Function", bound=Callable[..., Any])
_digest = functools.lru_cache(1024)(fingerprint)  # walking a rule's code is slow
_MEMBERS: dict[str, dict[str, Any]] = {}


def rule(function: _Function) -> _Function:
    """Let compiled code call `function`, which also remains plain Python."""
    # Always inlined: numba's symbol names do not tell record layouts apart across processes.
    extending.register_jitable(forceinline=True, error_model="numpy", _nrt=True)(function)
    return function


class Rules:
    """Named rules and constants that a kernel is compiled for."""

    def __init__(self, **members: Any) -> None:
        self.members = members
        self.key = fingerprint(*((k, _digest(v) if callable(v) else v) for k, v in members.items()))
        _MEMBERS[self.key] = members

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["members"][name]
        except KeyError:
            raise AttributeError(name) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Rules, **self.members), ()


class Kernel:
    """A function compiled on first use for each set of argument types, and cached on disk."""

    def __init__(self, function: Callable[..., Any], *, allocates: bool = False) -> None:
        functools.update_wrapper(self, function)
        self._function: Any = function
        self._allocates = allocates
        self._entries: dict[Hashable, Callable[..., Any]] = {}

    def __call__(self, *args: Any) -> Any:
        try:
            return self.entry(*args)(*args)
        except SystemError as error:  # how numba reports Ctrl-C while it hands back an array
            raise (error.__cause__ or error) from None

    def bind(self, *args: Any) -> Callable[[], Any]:
        """Return the fastest way to call the kernel again and again on these same arguments."""
        return functools.partial(self.entry(*args), *args)

    def entry(self, *example: Any) -> Callable[..., Any]:
        """Return the machine code for arguments like `example`.

        It checks nothing, which saves a microsecond a call: pass only the same types, and arrays
        of the same dtype, rank and layout.
        """
        kinds = _kind(example)
        if kinds not in self._entries:
            self._entries[kinds] = self._compile(tuple(map(numba.typeof, example)))
        return self._entries[kinds]

    def _compile(self, signature: tuple[Any, ...]) -> Any:
        source = self._function
        digest = fingerprint(source, str(signature), numba.config.BOUNDSCHECK, Kernel._compile)
        # One cache file for each digest, so that processes never race over a shared index.
        twin = FunctionType(source.__code__, source.__globals__, closure=source.__closure__)
        twin.__qualname__ = f"{source.__name__}_{digest}"
        dispatcher = numba.njit(twin, nogil=True, error_model="numpy", _nrt=self._allocates)
        with contextlib.suppress(RuntimeError):  # no folder is writable: compile in each process
            dispatcher.enable_caching()
        _DISPATCHERS.append(dispatcher)
        return dispatcher.compile(signature)


_DISPATCHERS: list[Any] = []  # machine code lives only as long as its dispatcher


def kernel(function: Callable[..., Any]) -> Kernel:
    """Compile a loop that works in the arrays it is given. Rules that it calls may allocate."""
    return Kernel(function)


def allocating_kernel(function: Callable[..., Any]) -> Kernel:
    """Compile a loop that makes arrays of its own, at the price of counting references."""
    return Kernel(function, allocates=True)


def _kind(value: Any) -> Any:
    """Tell apart all that `numba.typeof` does, many times faster."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    if isinstance(value, tuple):
        return type(value), *map(_kind, value)
    if isinstance(value, np.void):
        return value.dtype
    return value.key if isinstance(value, Rules) else type(value)


class _RulesType(types.Dummy):  # type: ignore[misc]
    def __init__(self, digest: str) -> None:
        self.digest = digest
        super().__init__(f"Rules_{digest}")


class _RulesAttributes(templates.AttributeTemplate):  # type: ignore[misc]
    key = _RulesType

    def generic_resolve(self, rules: _RulesType, name: str) -> Any:
        return self.context.resolve_value_type(_MEMBERS[rules.digest][name])


def _lower_member(context: Any, builder: Any, rules: _RulesType, _: Any, name: str) -> Any:
    member = _MEMBERS[rules.digest][name]
    if callable(member):
        return context.get_dummy_value()
    return context.get_constant_generic(builder, numba.typeof(member), member)


extending.typeof_impl.register(Rules)(lambda rules, _: _RulesType(rules.key))
extending.register_model(_RulesType)(extending.models.OpaqueModel)
extending.unbox(_RulesType)(lambda _, __, c: extending.NativeValue(c.context.get_dummy_value()))
extending.infer_getattr(_RulesAttributes)
extending.lower_getattr_generic(_RulesType)(_lower_member)
