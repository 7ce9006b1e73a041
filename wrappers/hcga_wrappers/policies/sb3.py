"""A Stable-Baselines3 or sb3-contrib model, with its normaliser and its frame stack."""

import copy
import itertools
import operator
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from scipy import special
from stable_baselines3.common import distributions, vec_env
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from hcga_envs.core.arrays import Array
from hcga_envs.core.reachable import is_library, reachable
from hcga_wrappers.policies import signatures
from hcga_wrappers.policies.frame_stacks import FrameStack, fits_shape
from hcga_wrappers.policies.networks import check_masks
from hcga_wrappers.policies.predictors import PredictPolicy
from hcga_wrappers.policies.protocol import Interface, sample_rows, torch_hash, uniforms
from hcga_wrappers.policies.torch_modules import is_altered

# Attributes in which a model without its env keeps its stack's size and its wrappers' names.
FRAMES, WRAPPERS = "_hcga_frames", "_hcga_wrappers"

_UNDERSTOOD = (
    vec_env.VecCheckNan,
    vec_env.VecFrameStack,
    vec_env.VecMonitor,
    vec_env.VecNormalize,
    vec_env.VecTransposeImage,
    vec_env.VecVideoRecorder,
)
_TRANSFORMS = (
    gym.ObservationWrapper,
    gym.ActionWrapper,
    gym.vector.VectorObservationWrapper,
    gym.vector.VectorActionWrapper,
)
_HARMLESS = gym.wrappers.ClipAction, gym.wrappers.FlattenObservation


class SB3Policy(PredictPolicy):
    """Adds what `predict` leaves to its caller: normalising, stacking, masking and gSDE's noise.

    A sampled action takes its noise from its own episode's seed, and not from torch's generator.
    """

    def __init__(self, model: Any, interface: Interface) -> None:
        super().__init__(model, interface)
        self._network = network = getattr(model, "policy", model)
        self._actor = getattr(network, "actor", network)
        _check_wrappers(model, interface)
        own, given = model.observation_space, interface.observation_space
        self._stack = FrameStack.between(given, own, frames_of(model))
        self._stacks_first = bool(self._stack) and not _takes(_own_normalizer(model), given)
        self._normalizer = _normalizer_for(model, interface, self._stacks_first)
        steps = [self._normalizer and "its VecNormalize statistics", self._stack]
        ordered = filter(None, steps[::-1] if self._stacks_first else steps)
        self.preprocessing = " and then ".join(map(str, ordered)) or None
        self.has_memory = self.has_memory or self._stack is not None
        _check_spaces(model, interface, self._stack.space if self._stack else given)
        if not (self._stack or _takes(self._normalizer, given, broadcast=True)):
            raise ValueError(
                f"the VecNormalize statistics are for {self._normalizer.observation_space}, but "
                f"the env has {given}: give those of this model, and if wrap= stacks frames, "
                "leave that to the model"
            )
        if signatures.names(model.predict, "action_masks"):
            check_masks(self.name, interface)
        self._redraws = not interface.deterministic and getattr(self._actor, "use_sde", False)
        self._uses_seeds = not (interface.deterministic or self._redraws) and is_library(
            getattr(getattr(self._actor, "action_dist", None), "__module__", "__main__")
        )
        stock = all(is_library(type(part).__module__) for part in (model, *network.modules()))
        self.batched = interface.deterministic or self._uses_seeds
        altered = "predict" in vars(model) or is_altered(network)
        self.trusted = stock and self.batched and not altered
        self._seeds = np.zeros(1, np.uint64)

    @property
    def sha256(self) -> str | None:
        frames = {"frame stack": np.array(self._stack.n, np.int64)} if self._stack else {}
        return torch_hash(self._network, **_statistics(self._normalizer), **frames)

    def reset(self, seeds: Array) -> None:
        super().reset(seeds)
        self._seeds = seeds
        if self._stack:
            self._stack.clear()
        if self._redraws:
            self._actor.reset_noise(len(seeds))

    def _predict(self, observations: Any, masks: Array | None) -> Any:
        if self._stack and self._stacks_first:
            observations = self._stack.push(observations)
        if self._normalizer is not None:
            observations = self._normalizer.normalize_obs(observations)
        if self._stack and not self._stacks_first:
            observations = self._stack.push(observations)
        if not self._uses_seeds:
            return super()._predict(observations, masks)
        self._actor.action_dist.sample = self._sample
        try:
            return super()._predict(observations, masks)
        finally:
            del self._actor.action_dist.sample

    def _answers_a_batch(self, interface: Interface) -> bool:
        return True

    def _sample(self) -> torch.Tensor:
        """Stand in for the action distribution's own `sample`."""
        outer = self._actor.action_dist
        masked = getattr(outer, "distributions", None)  # sb3-contrib's for MultiDiscrete
        inner = [each.distribution for each in masked] if masked else outer.distribution
        if isinstance(inner, torch.distributions.Normal):
            noise = special.ndtri(uniforms(self._seeds, self._step, inner.loc.shape[1]))
            drawn = inner.loc + inner.scale * torch.as_tensor(noise).to(inner.loc)
            squashed = isinstance(outer, distributions.SquashedDiagGaussianDistribution)
            return torch.tanh(drawn) if squashed else drawn
        if isinstance(inner, torch.distributions.Bernoulli):
            chances = inner.probs.cpu().numpy()
            return torch.as_tensor(
                uniforms(self._seeds, self._step, chances.shape[1]) < chances
            ).float()
        parts = inner if isinstance(inner, list) else [inner]
        levels = uniforms(self._seeds, self._step, len(parts)).T
        chosen = map(sample_rows, (part.probs.cpu().numpy() for part in parts), levels)
        return torch.as_tensor(np.stack(list(chosen), axis=1))


def frames_of(model: Any) -> int:
    """How many frames a model was trained on: as its env shows, or as was noted without one."""
    layer = vars(model).get("env")
    while layer is not None and not isinstance(layer, vec_env.VecFrameStack):
        layer = vars(layer).get("venv")
    return int(getattr(model, FRAMES, 1) if layer is None else layer.stacked_obs.n_stack)


def _check_wrappers(model: Any, interface: Interface) -> None:
    if not isinstance(model, BaseAlgorithm):
        return
    trained = {type(layer).__name__ for layer in _layers(model.get_env())}
    trained |= {name.rpartition(".")[2] for name in getattr(model, WRAPPERS, ())}
    given = set(interface.wrapper_names)
    # A wrapper that training lacked may stand in for one that it had. None at all says to go on.
    if interface.wrappers and not (given and given <= trained):
        return
    present = {kind.__name__ for kind in interface.layers}
    missing = [n for n in getattr(model, WRAPPERS, ()) if n.rpartition(".")[2] not in present]
    if layer := _left_out(model.get_env(), interface):
        missing.append(type(layer).__name__)
    if missing:
        raise ValueError(
            f"the model was trained behind {' and '.join(missing)}, which a test would leave out: "
            "put it on one env with wrap=, or if it changes nothing, say so by adding a bare "
            "gymnasium.Wrapper there"
        )


def _own_normalizer(model: Any) -> Any:
    normalizer = model.get_vec_normalize_env() if isinstance(model, BaseAlgorithm) else None
    return normalizer if normalizer is not None and normalizer.norm_obs else None


def _takes(normalizer: Any, space: Any, broadcast: bool = False) -> bool:
    """Whether the statistics, if there are any, have the shape of these observations."""
    if normalizer is None:
        return True
    own = normalizer.obs_rms
    if isinstance(own, dict) != isinstance(space, spaces.Dict):
        return False
    pairs = [(own[k], space.get(k)) for k in own] if isinstance(own, dict) else [(own, space)]
    for moments, part in pairs:
        mine, theirs = moments.mean.shape, getattr(part, "shape", None) or ()
        spreads = all(a in (1, b) for a, b in zip(mine[::-1], theirs[::-1], strict=False))
        if not (mine == theirs or (broadcast and spreads and len(mine) <= len(theirs))):
            return False
    return True


def _normalizer_for(model: Any, interface: Interface, stacks_first: bool) -> Any:
    """Return a frozen copy of the model's VecNormalize, unless the wrappers do its work."""
    if not isinstance(model, BaseAlgorithm):
        return None
    wrapped = _changes_observations(interface)
    normalizer = model.get_vec_normalize_env()
    if normalizer is None:
        if _was_normalized(model) and not wrapped:
            raise ValueError(
                "this model was trained under VecNormalize, whose statistics its file leaves out: "
                "load it with load_policy(path, normalizer=FILE), or give --normalizer FILE. "
                "If only rewards were normalised, pass model.policy"
            )
        return None
    if not normalizer.norm_obs:
        return None
    normalizer = frozen_copy(normalizer)
    applied = wrapped and not stacks_first and _already_applied(normalizer, interface)
    return None if applied else normalizer


def _layers(layer: Any) -> list[Any]:
    """A training env and all beneath it, from the outside in."""
    if layer is None:
        return []
    own = vars(layer)
    inner = own.get("venv") or own.get("env") or own.get("envs")
    return [layer, *_layers(inner[0] if isinstance(inner, list) else inner)]


def _left_out(env: Any, interface: Interface) -> Any:
    """Find a wrapper of the training env whose absence no space would show."""
    for layer, inner in itertools.pairwise(_layers(env)):
        if isinstance(layer, vec_env.VecEnvWrapper) and not isinstance(layer, _UNDERSTOOD):
            return layer
        if isinstance(layer, _TRANSFORMS) and type(layer) not in (*interface.layers, *_HARMLESS):
            spaces_of = operator.attrgetter("observation_space", "action_space")
            if spaces_of(layer) == spaces_of(inner):
                return layer
    return None


def frozen_copy(normalizer: Any) -> Any:
    """Copy a VecNormalize without its envs. Unlike SB3's own copies, it can be pickled again."""
    twin = object.__new__(type(normalizer))
    left_out: dict[str, Any] = {"venv": None, "class_attributes": {}, "returns": None}
    vars(twin).update(copy.deepcopy(vars(normalizer) | left_out))
    return twin


def _was_normalized(model: Any) -> bool:
    """A saved model keeps its last observation, and the raw one too if they could differ."""
    raw, seen, space = model._last_original_obs, model._last_obs, model.observation_space
    if raw is None or not isinstance(space, spaces.Box | spaces.Dict):
        return False
    if not isinstance(model, OffPolicyAlgorithm):
        return True
    # These keep both in any case, so look for one that the env cannot have made.
    parts: list[Any] = [(raw, seen, space)]
    if isinstance(space, spaces.Dict):
        parts = [(raw[name], seen[name], space[name]) for name in space] if seen else []
    return any(
        now.dtype != before.dtype or (_inside(before, box) and not _inside(now, box))
        for before, now, box in parts
        if isinstance(box, spaces.Box) and now is not None
    )


def _inside(batch: Array, box: spaces.Box) -> bool:
    return bool(((batch >= box.low) & (batch <= box.high)).all())


def _changes_observations(interface: Interface) -> bool:
    if interface.wrappers is None:
        return False
    if interface.example is None:
        return _has_observation_wrapper(interface.wrappers)
    raw, shown = map(_flat, interface.example())
    return raw.shape != shown.shape or not np.allclose(raw, shown)


def _has_observation_wrapper(env: Any) -> bool:
    kinds = gym.ObservationWrapper, gym.vector.VectorObservationWrapper
    return any(isinstance(layer, kinds) for layer in reachable(env))


def _already_applied(normalizer: Any, interface: Interface) -> bool:
    """Whether the wrappers hold these statistics, or give what they would."""
    means = [v for name, v in _statistics(normalizer).items() if name.endswith("mean")]
    for holder in reachable(interface.wrappers, code=True):
        mean = getattr(holder, "__dict__", {}).get("mean")
        if isinstance(mean, np.ndarray) and np.array_equal(mean, means[0]):
            return True
    if interface.example is None:
        return False
    raw, shown = interface.example()
    same_size = _flat(raw).shape == _flat(shown).shape and np.shape(raw) == np.shape(shown)
    return same_size and np.allclose(_flat(normalizer.normalize_obs(raw)), _flat(shown), 1e-2, 1e-2)


def _statistics(normalizer: Any) -> dict[str, Array]:
    if normalizer is None:
        return {}
    own = normalizer.obs_rms
    arrays = {"normalizer limits": np.array([normalizer.clip_obs, normalizer.epsilon])}
    for name, moments in own.items() if isinstance(own, dict) else [("", own)]:
        arrays |= {f"normalizer {name} mean": moments.mean, f"normalizer {name} var": moments.var}
    return arrays


def _flat(observation: Any) -> Array:
    parts = observation.values() if isinstance(observation, dict) else [observation]
    return np.concatenate([np.ravel(part) for part in parts])


def _check_spaces(model: Any, interface: Interface, shown: gym.Space[Any]) -> None:
    if not _same_actions(model.action_space, interface.action_space):
        name, own, given = "action", model.action_space, interface.action_space
    elif not _fits(model.observation_space, shown, _changes_observations(interface)):
        name, own, given = "observation", model.observation_space, interface.observation_space
    else:
        return
    raise ValueError(
        f"the model was trained with the {name} space {own}, but the env has {given}: "
        "pass the wrappers of its training as wrap="
        + ", or load it with frame_stack= if it had a VecFrameStack"
        * (name == "observation")
    )


def _same_actions(own: gym.Space[Any], given: gym.Space[Any]) -> bool:
    if isinstance(own, spaces.Box) and isinstance(given, spaces.Box) and own.shape == given.shape:
        return bool(np.allclose([own.low, own.high], [given.low, given.high]))
    if isinstance(own, spaces.Discrete) and own.start:
        return False  # SB3 ignores it, and counts from 0
    return own == given


def _fits(own: gym.Space[Any], given: gym.Space[Any], any_limits: bool) -> bool:
    """Limits that differ are the only trace of a missing wrapper that rescales."""
    if isinstance(own, spaces.Dict) and isinstance(given, spaces.Dict):
        return own.keys() == given.keys() and all(_fits(own[k], given[k], any_limits) for k in own)
    if not (isinstance(own, spaces.Box) and isinstance(given, spaces.Box)):
        return own == given
    if not fits_shape(own, given):
        return False
    if given.dtype == np.uint8:
        return True
    mine, theirs = (np.clip([each.low, each.high], -1e30, 1e30) for each in (own, given))
    return any_limits or bool(np.allclose(mine, theirs))
