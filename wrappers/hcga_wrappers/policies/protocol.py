"""What evaluation and the mentor channel ask of any policy."""

import abc
import functools
import hashlib
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from hcga_envs.core.actions import snapshot
from hcga_envs.core.arrays import Array, Floats, Ints
from hcga_envs.engine.noise import subkey

ActionRule = Literal["deterministic", "sampled", "own"]


@dataclass(frozen=True)
class Interface:
    """Where a policy is to act. An adapter checks its policy against this.

    Attributes:
        deterministic: take the likeliest action, where the policy offers a choice.
        has_masks: the env says which actions are allowed.
        native_batches: the env steps a whole batch in one call, so even a function gains by one.
        wrappers: whatever stands between the simulator and the policy.
        wrapper_names: those of the wrappers that `wrap` put on.
        layers: the classes of the env, of its wrappers and of what they hold.
        example: gives a first observation as the simulator makes it and as the policy sees it.
            A mentor has none, and is never given a batch.
    """

    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    _: KW_ONLY
    deterministic: bool = True
    has_masks: bool = False
    wrappers: Any = None
    wrapper_names: Collection[str] = ()
    example: Callable[[], tuple[Any, Any]] | None = None
    native_batches: bool = False
    layers: Collection[type] = ()


class Policy(abc.ABC):
    """A policy of any kind, as episodes are played with it.

    To add a kind, subclass this and write `act`, and `reset` if it has memory or samples.

    Attributes:
        kind: a word for the certificate.
        action_rule: "deterministic", "sampled", or "own" for one that chooses in its own way.
        rule_is_assumed: an adapter took `action_rule` from the request, and could not pass it on.
        preprocessing: for the certificate, what it does to observations besides acting.
        batched: `act_batch` is faster than `act` on each row.
        trusted: by construction, its actions depend only on its episode's seed and observations.
            Any other policy is audited.
        has_memory: it must be shown every observation of an episode.
        takes_masks: it is to be told which actions are allowed.
        learns: it is to be told each step's outcome, through `observe`.

    Examples:
        >>> class AlwaysRight(Policy):
        ...     has_memory = False
        ...     def act(self, observation, mask=None):
        ...         return 1
        >>> AlwaysRight().act_batch(np.array([20, 21]), rows=np.array([0, 1]))
        [1, 1]
    """

    kind = "policy"
    action_rule: ActionRule = "own"
    preprocessing: str | None = None
    rule_is_assumed = batched = trusted = takes_masks = learns = False
    has_memory = True

    @property
    def source(self) -> Any:
        """The user's own object."""
        return self

    @property
    def name(self) -> str:
        return name_of(self.source)

    @property
    def sha256(self) -> str | None:
        """A hash of its weights. Without one, a certificate knows it by its answers alone."""
        return torch_hash(getattr(self.source, "policy", self.source))

    def reset(self, seeds: Array) -> None:  # noqa: B027
        """Forget the past, and start new episodes.

        Args:
            seeds: a 64-bit seed for each episode, from which to take all its randomness.
        """

    @abc.abstractmethod
    def act(self, observation: Any, mask: Array | None = None) -> Any:
        """Choose an action in the only episode.

        Args:
            observation: the latest observation.
            mask: which actions are allowed, if `takes_masks` is set.

        Returns:
            The action.
        """

    def act_batch(self, observations: Any, rows: Ints, masks: Array | None = None) -> Any:
        """Choose an action for each of `rows`, the episodes still running, given all of them.

        By default it calls `act` on each, which is right only for a policy without memory.

        Args:
            observations: every episode's latest, laid out as a vector env's.
            rows: the indices of the episodes that need an action.
            masks: every episode's allowed actions, if `takes_masks` is set.

        Returns:
            An action for each of `rows`, in order.
        """
        return [
            snapshot(self.act(row_of(observations, row), None if masks is None else masks[row]))
            for row in rows.tolist()
        ]

    def observe(self, row: int, *step: Any, queried: bool) -> None:  # noqa: B027
        """Learn from a step. It is called only if `learns` is set.

        Args:
            row: the episode's index.
            queried: whether the mentor chose the action.
            *step: the observation, executed action, reward and next observation.
        """


class BatchedPolicy(Policy):
    """A policy that is written for batches. One observation is a batch of one."""

    batched = True

    def act(self, observation: Any, mask: Array | None = None) -> Any:
        masks = None if mask is None else np.asarray(mask)[None]
        return row_of(self.act_batch(batch_of(observation), np.zeros(1, np.int64), masks), 0)

    @abc.abstractmethod
    def act_batch(self, observations: Any, rows: Ints, masks: Array | None = None) -> Any: ...


def uniforms(seeds: Array, step: int, size: int) -> Floats:
    """Return [episode, size] numbers in (0, 1) that depend only on each seed and the step."""
    counters = np.arange(step * size, (step + 1) * size, dtype=np.uint64)
    return np.asarray(((subkey(seeds[:, None], counters) >> np.uint64(12)) + 0.5) * 2.0**-52)


def sample_rows(probabilities: Array, uniforms: Array) -> Array:
    """Draw an index from each row by inverting its distribution function."""
    sums = probabilities.cumsum(axis=-1)
    index: Array = (sums[..., :-1] <= uniforms[..., None] * sums[..., -1:]).sum(axis=-1)
    return index


def batch_of(value: Any) -> Any:
    """Make an observation a batch of one, as Gymnasium's vector envs lay them out."""
    if isinstance(value, dict):
        return {name: batch_of(part) for name, part in value.items()}
    return tuple(map(batch_of, value)) if isinstance(value, tuple) else np.asarray(value)[None]


def row_of(batch: Any, row: Any) -> Any:
    """Take one row, or an array of rows, from a batch of observations or actions."""
    if type(batch) is np.ndarray:
        return batch.item(row) if batch.ndim == 1 and type(row) is int else batch[row]
    if isinstance(batch, dict):
        return {name: row_of(part, row) for name, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(row_of(part, row) for part in batch)
    return batch[row]


def rows_of(batch: Any, n: int) -> list[Any]:
    """Split a batch of `n` into a copy of each row."""
    if type(batch) is np.ndarray:
        return batch.tolist() if batch.ndim == 1 else list(batch.copy())
    return [snapshot(row_of(batch, row)) for row in range(n)]


def name_of(thing: Any) -> str:
    """Name a function or an object's class as `module:name`. A string names itself."""
    if isinstance(thing, str):
        return thing
    thing = thing.func if isinstance(thing, functools.partial) else thing
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{getattr(named, '__module__', '')}:{named.__qualname__}"


def hash_arrays(arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def torch_hash(module: Any, **further: Array) -> str | None:
    """Hash a torch module's state, and any further arrays. None if it is no such module."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(module, torch.nn.Module):
        return None
    state = {k: v for k, v in module.state_dict().items() if isinstance(v, torch.Tensor)}
    return hash_arrays({k: v.detach().cpu().double().numpy() for k, v in state.items()} | further)
