"""What torch modules, exported programs and ONNX models share: batches, state and outputs."""

import abc
import copy
from typing import Any

import numpy as np
from gymnasium import spaces

from hcga_envs.checks import one_line
from hcga_envs.core.arrays import Array, Ints
from hcga_wrappers.policies.protocol import BatchedPolicy, Interface, batch_of, row_of

ZERO_STATE = "a recurrent state that starts at zero"
_PROBES = 64


class NetworkPolicy(BatchedPolicy):
    """A network from a batch of observations to actions, or to a score for each discrete action.

    It is given the rows of finished episodes too, since only it knows how its state is laid out.

    Attributes:
        fixed_batch: the only batch size that it takes. A larger batch is run in pieces.
    """

    fixed_batch: int | None = None
    has_memory = False

    def __init__(self, source: Any, interface: Interface) -> None:
        self._source, self._deterministic = source, interface.deterministic
        self._observation_space = interface.observation_space
        self._action_space = interface.action_space
        self.action_rule = "deterministic"
        self._states: dict[int, Any] = {}
        self._seeds, self._step = np.zeros(1, np.uint64), 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_states": {}}

    @property
    def source(self) -> Any:
        return self._source

    def reset(self, seeds: Array) -> None:
        self._states, self._seeds, self._step = {}, seeds, 0

    def act_batch(self, observations: Any, rows: Ints, masks: Array | None = None) -> Any:
        if self.fixed_batch is None:
            actions = row_of(self._piece(0, observations, masks, len(self._seeds)), rows)
        else:
            size, last = self.fixed_batch, len(self._seeds) - 1
            pieces = {}
            for piece in np.unique(rows // size).tolist():
                own = np.minimum(piece * size + np.arange(size), last)  # pads the last piece
                allowed = None if masks is None else masks[own]
                pieces[piece] = self._piece(piece, row_of(observations, own), allowed, size)
            actions = [row_of(pieces[row // size], row % size) for row in rows.tolist()]
            actions = actions if self._action_space.shape is None else np.array(actions)
        self._step += 1
        return actions

    @abc.abstractmethod
    def _forward(
        self, observations: Any, masks: Array | None, state: Any, n: int
    ) -> tuple[Any, Any]:
        """Return the output for `n` rows and the next state. An episode's first state is None."""

    def _try_out(self, interface: Interface) -> None:
        """Refuse a network that does not fit before any episode is played."""
        masks = np.ones((1, spaces.flatdim(self._action_space)), bool) if self.takes_masks else None
        observations = batch_of(example_of(interface))
        try:
            self.reset(np.zeros(1, np.uint64))
            self.act_batch(observations, np.zeros(1, np.int64), masks)
        except Exception as error:
            raise ValueError(
                f"{self.name} does not map a batch of observations from {self._observation_space} "
                f"to actions in {self._action_space}: {one_line(error)}. If it was trained behind "
                "wrappers, pass them as wrap="
            ) from error

    def _piece(self, piece: int, observations: Any, masks: Array | None, n: int) -> Any:
        output, self._states[piece] = self._forward(observations, masks, self._states.get(piece), n)
        return self._actions(output, self._action_space, n)

    def _actions(self, output: Any, space: Any, n: int) -> Any:
        if isinstance(space, spaces.Dict):
            return {name: self._actions(output[name], part, n) for name, part in space.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(self._actions(*each, n) for each in zip(output, space, strict=True))
        values = np.asarray(output)
        if n > 1 and values.shape[:1] != (n,):
            raise ValueError(f"it got {n} observations, and gave shape {values.shape}")
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            whole = values.dtype.kind in "biu"
            values = values.astype(np.int64) if whole else self._best(values.reshape(n, -1), space)
        if _squeezed(values.shape) != _squeezed((n, *space.shape)):
            raise ValueError(f"it gave shape {values.shape}, and not {(n, *space.shape)}")
        return values.reshape(n, *space.shape)

    def _best(self, scores: Array, space: Any) -> Array:
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        if scores.shape[1] != sizes.sum():
            raise ValueError(
                f"it gave {scores.shape[1]} floats a row, where whole numbers or "
                f"{sizes.sum()} scores were expected"
            )
        if not self._deterministic:
            raise ValueError(
                "its scores could be logits, probabilities or Q-values, so they cannot be sampled: "
                "test its likeliest actions, or have a torch module return a Categorical"
            )
        if np.isnan(scores).any():  # which argmax would take for the best
            raise ValueError("it gave a score of NaN")
        best = [part.argmax(axis=1) for part in np.split(scores, sizes.cumsum()[:-1], axis=1)]
        return np.asarray(np.stack(best, axis=1).reshape(-1, *space.shape) + space.start)


def example_of(interface: Interface) -> Any:
    """An observation to try a network on."""
    if interface.example:
        return copy.deepcopy(interface.example()[1])
    space = copy.deepcopy(interface.observation_space)
    space.seed(0)
    return space.sample()


def probes_of(interface: Interface) -> list[Any]:
    """Observations on which to compare two ways of calling a policy."""
    space = copy.deepcopy(interface.observation_space)
    space.seed(0)
    return [example_of(interface), *(space.sample() for _ in range(_PROBES))]


def check_masks(name: str, interface: Interface) -> None:
    if not interface.has_masks:
        raise ValueError(
            f"{name} acts under action masks, but the env has no action_masks(): "
            "add it with wrap=, as in training"
        )


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
