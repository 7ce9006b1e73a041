"""Calling a function that was written for one copy on a whole batch, where that is the same."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from hcga_envs.core.arrays import Array

# On Python's bools, + and ~ do not mean what they mean on NumPy's.
_SAME_ON_BOOLS = "bitwise_and", "bitwise_or", "bitwise_xor", "logical", "equal", "not_equal"


class NotRowwise(BaseException):
    """A function did something that has no batched twin. No `except Exception` of its hides it."""


class Rows(NDArrayOperatorsMixin):
    """A batch that passes for one of its rows, under operations that keep the rows apart."""

    def __init__(self, batch: Array) -> None:
        self._batch = batch
        self.shape, self.ndim, self.dtype = batch.shape[1:], batch.ndim - 1, batch.dtype

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> "Rows":
        elementwise = method == "__call__" and not (options or ufunc.signature or ufunc.nout > 1)
        flag = any(type(x) is Rows and x.dtype == bool and not x.ndim for x in inputs)
        if not elementwise or (flag and not ufunc.__name__.startswith(_SAME_ON_BOOLS)):
            raise NotRowwise
        return Rows(ufunc(*_aligned(inputs)))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> "Rows":
        if function in (np.clip, np.where) and len(arguments) == 3 and not options:
            return Rows(function(*_aligned(arguments)))
        if function in (np.reshape, np.ravel, np.any, np.all) and arguments[0] is self:
            answer: Rows = getattr(self, function.__name__)(*arguments[1:], **options)
            return answer
        raise NotRowwise

    def __getitem__(self, index: Any) -> "Rows":
        parts = index if type(index) is tuple else (index,)
        if type(index) is not list and not all(type(part) in (int, slice) for part in parts):
            raise NotRowwise
        return Rows(self._batch[:, *parts])

    def astype(self, dtype: Any) -> "Rows":
        return Rows(self._batch.astype(dtype))

    def clip(self, low: Any, high: Any) -> Any:
        return np.clip(self, low, high)

    def reshape(self, *shape: Any) -> "Rows":
        return Rows(self._batch.reshape(len(self._batch), *np.ravel(shape)))

    def ravel(self) -> "Rows":
        return self.reshape(-1)

    flatten = ravel

    def any(self) -> "Rows":
        return Rows(np.asarray(self.ravel()._batch.any(axis=1)))

    def all(self) -> "Rows":
        return Rows(np.asarray(self.ravel()._batch.all(axis=1)))

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NotRowwise

    __array__ = __bool__ = __iter__ = __len__ = __index__ = __float__ = __getattr__ = _refuse


def on_all_rows(function: Callable[..., Any], *batches: Any) -> Array | None:
    """Return what a pure function gives for each row, or None if one call cannot tell.

    >>> batch = np.array([[1.0, 2.0], [3.0, 4.0]])
    >>> on_all_rows(lambda row: row[0] > 2, batch), on_all_rows(lambda row: row.mean(), batch)
    (array([False,  True]), None)
    """
    try:
        answer = function(*map(_disguised, batches))
    except (NotRowwise, Exception):  # a true fault will show again in the loop over rows
        return None
    return answer._batch if type(answer) is Rows else None


def _disguised(batch: Any) -> Any:
    if type(batch) is dict:
        return {name: _disguised(part) for name, part in batch.items()}
    if type(batch) is not np.ndarray or batch.dtype == object:
        raise NotRowwise
    return Rows(batch)


def _aligned(operands: Any) -> list[Any]:
    """Give each batch as many axes as any operand has, so that it broadcasts as its rows would."""
    axes = max(each.ndim if type(each) is Rows else np.ndim(each) for each in operands)
    return [
        each._batch[:, *[None] * (axes - each.ndim)] if type(each) is Rows else each
        for each in operands
    ]
