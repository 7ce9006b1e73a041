"""Stacking observations as Stable-Baselines3's VecFrameStack does: oldest first, after zeros."""

from typing import Any, Self

import numpy as np
from gymnasium import spaces


class FrameStack:
    """The last `n` observations of each episode in a batch.

    Attributes:
        space: that of a stack.
    """

    def __init__(self, n: int, space: Any, layouts: dict[Any, tuple[int, Any]]) -> None:
        self.n, self.space, self._layouts = n, space, layouts
        self._stacks: dict[Any, Any] = {}

    def __str__(self) -> str:
        return f"a stack of {self.n} frames"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stacks": {}}

    @classmethod
    def between(cls, given: Any, own: Any, n: int) -> Self | None:
        """The stack that makes a model's `own` space of the `given` one.

        There is none if the frames come already stacked. The shapes say along which axis it lies.
        """
        frames, wanted = _parts(given), _parts(own)
        boxes = all(isinstance(each, spaces.Box) for each in (*frames.values(), *wanted.values()))
        if n < 2 or not boxes or frames.keys() != wanted.keys():
            return None
        stacked: dict[Any, Any] = {}
        layouts = {}
        for name, frame in frames.items():
            for axis in range(len(frame.shape)):
                limits = frame.low.repeat(n, axis), frame.high.repeat(n, axis)
                stacked[name] = spaces.Box(*limits, dtype=frame.dtype)
                if fits_shape(wanted[name], stacked[name]):
                    layouts[name] = axis + 1, wanted[name].dtype
                    break
            else:
                return None
        return cls(n, stacked[None] if None in stacked else spaces.Dict(stacked), layouts)

    def clear(self) -> None:
        self._stacks = {}

    def push(self, observations: Any) -> Any:
        """Add a batch of observations, and return the batch of stacks."""
        for name, (axis, dtype) in self._layouts.items():
            frame = np.asarray(observations if name is None else observations[name], dtype)
            if name not in self._stacks:
                self._stacks[name] = np.zeros_like(frame).repeat(self.n, axis)
            _, kept = np.split(self._stacks[name], [frame.shape[axis]], axis)
            self._stacks[name] = np.concatenate([kept, frame], axis)
        return self._stacks[None] if None in self._stacks else dict(self._stacks)


def fits_shape(own: spaces.Box, given: spaces.Box) -> bool:
    """Whether the shapes agree, once SB3 has put an image's channels first."""
    turned = (*given.shape[-1:], *given.shape[:-1])
    return own.shape == given.shape or (given.dtype == np.uint8 and own.shape == turned)


def _parts(space: Any) -> dict[Any, Any]:
    return dict(space.items()) if isinstance(space, spaces.Dict) else {None: space}
