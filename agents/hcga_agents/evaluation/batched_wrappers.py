"""Gymnasium's common wrappers as functions of a whole batch.

These are right by construction, so a compiled family behind them needs no audit. Any other wrapper
gets an env of its own for each episode.
"""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.vector import utils

from hcga_envs.core.arrays import Array
from hcga_wrappers.core.rowwise import on_all_rows
from hcga_wrappers.policies.protocol import rows_of
from hcga_wrappers.policies.purity import is_pure

# Signals are measured beneath the wrappers, so these change nothing that a test sees.
_WITHOUT_EFFECT = (
    *(gym.Wrapper, wrappers.OrderEnforcing, wrappers.RecordEpisodeStatistics),
    *(wrappers.ClipReward, wrappers.NormalizeReward, wrappers.TransformReward),
)
_OF_OBSERVATIONS = (
    *(wrappers.TransformObservation, wrappers.FlattenObservation, wrappers.ReshapeObservation),
    *(wrappers.RescaleObservation, wrappers.DtypeObservation, wrappers.FilterObservation),
)
_OF_ACTIONS = wrappers.TransformAction, wrappers.ClipAction, wrappers.RescaleAction


class Layer:
    """One wrapper, for a batch. This one changes nothing."""

    def begin(self, observations: Any, n: int) -> Any:
        """Take the first observations of `n` new episodes."""
        return self.observe(observations, n)

    def observe(self, observations: Any, n: int) -> Any:
        return observations

    def act(self, actions: Any, n: int) -> Any:
        return actions


def as_layers(chain: Sequence[Any]) -> list[Layer] | None:
    """Translate wrappers, listed from the inside out. None if any has no batched twin."""
    layers = [_as_layer(wrapper) for wrapper in chain]
    return None if None in layers else [each for each in layers if each and type(each) is not Layer]


def stacked(space: gym.Space[Any], values: list[Any]) -> Any:
    """Lay out observations as a vector env does."""
    if space.shape is not None:  # as they are: a wrapper's space often has another shape or type
        return np.array(values)
    blank: Any = utils.create_empty_array(space, len(values))
    return utils.concatenate(space, values, blank)


def _as_layer(wrapper: Any) -> Layer | None:
    kind, inner = type(wrapper), wrapper.env.observation_space
    function = vars(wrapper).get("func")
    stock = str(getattr(function, "__module__", "")).startswith("gymnasium.")
    if not (function is None or stock or is_pure(function)):
        return None
    if kind in _WITHOUT_EFFECT:
        return Layer()
    if kind in _OF_ACTIONS:
        return _Actions(_ByRow(wrapper.func, wrapper.env.action_space))
    if kind is wrappers.FlattenObservation and stock and isinstance(inner, spaces.Box):
        return _Observations(lambda batch, n: batch.astype(inner.dtype, copy=False).reshape(n, -1))
    if kind is wrappers.FlattenObservation and stock and isinstance(inner, spaces.Discrete):
        values = inner.start + np.arange(inner.n)
        return _Observations(lambda batch, n: (batch[:, None] == values).astype(inner.dtype))
    if kind is wrappers.DtypeObservation and stock:
        dtype = wrapper.observation_space.dtype
        return _Observations(lambda batch, n: batch.astype(dtype))
    if kind in _OF_OBSERVATIONS:
        return _Observations(_ByRow(wrapper.func, wrapper.observation_space))
    if kind is wrappers.NormalizeObservation and inner.shape and not wrapper.update_running_mean:
        mean, std = np.array(wrapper.obs_rms.mean), np.sqrt(wrapper.obs_rms.var + wrapper.epsilon)
        return _Observations(lambda batch, n: ((batch - mean) / std).astype(np.float32, copy=False))
    if kind is wrappers.FrameStackObservation and inner.shape is not None:
        return _FrameStack(wrapper)
    return None


class _ByRow:
    """A pure function of one row: on all of them at once if it allows that, or else in a loop."""

    def __init__(self, function: Callable[[Any], Any], space: gym.Space[Any]) -> None:
        self._function, self._space, self._at_once = function, space, True

    def __call__(self, batch: Any, n: int) -> Any:
        # A discrete value comes singly as a Python int, which NumPy promotes in another way.
        if self._at_once and getattr(batch, "ndim", 2) > 1:
            if (answers := on_all_rows(self._function, batch)) is not None:
                return answers
            self._at_once = False
        return stacked(self._space, list(map(self._function, rows_of(batch, n))))


class _Observations(Layer):
    def __init__(self, function: Callable[[Any, int], Any]) -> None:
        self._function = function

    def observe(self, observations: Any, n: int) -> Any:
        return self._function(observations, n)


class _Actions(Layer):
    def __init__(self, function: Callable[[Any, int], Any]) -> None:
        self._function = function

    def act(self, actions: Any, n: int) -> Any:
        return self._function(actions, n)


class _FrameStack(Layer):
    def __init__(self, wrapper: Any) -> None:
        self._size, self._dtype = wrapper.stack_size, wrapper.env.observation_space.dtype
        self._padding = None if wrapper.padding_type == "reset" else wrapper.padding_value
        self._frames: Array = np.zeros(0)

    def begin(self, observations: Any, n: int) -> Any:
        self._frames = np.empty((n, self._size, *observations.shape[1:]), self._dtype)
        self._frames[:] = observations[:, None] if self._padding is None else self._padding
        return self.observe(observations, n)

    def observe(self, observations: Any, n: int) -> Any:
        parts = self._frames[:, 1:], observations[:, None]
        self._frames = np.concatenate(parts, axis=1, dtype=self._dtype)
        return self._frames
