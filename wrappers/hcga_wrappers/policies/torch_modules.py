"""A torch module that maps a batch of observations to actions."""

import contextlib
import copy
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from scipy import special
from torch import distributions, nn

from hcga_envs.core.arrays import Array
from hcga_envs.core.generators import Generators, sole_use_of_globals
from hcga_wrappers.policies import signatures
from hcga_wrappers.policies.agents import copy_of
from hcga_wrappers.policies.networks import NetworkPolicy, check_masks, example_of, probes_of
from hcga_wrappers.policies.protocol import (
    Interface,
    Policy,
    batch_of,
    name_of,
    row_of,
    sample_rows,
    torch_hash,
    uniforms,
)

_EVAL_MODE = "eval() mode"
_ROUNDING = 1e-3
_MODAL = nn.modules.dropout._DropoutNd, nn.modules.batchnorm._NormBase, nn.RReLU
_NOT_STATE = "action", "actions", "action_masks", "deterministic", "info", "mask"
# In eval mode these treat each row alone, and neither remember nor draw anything.
_ROW_BY_ROW = {
    *(nn.Sequential, nn.Identity, nn.Linear, nn.Conv2d, nn.MaxPool2d, nn.AvgPool2d, nn.Dropout),
    *(nn.Tanh, nn.ReLU, nn.LeakyReLU, nn.ELU, nn.SELU, nn.GELU, nn.SiLU, nn.Mish, nn.Sigmoid),
    *(nn.Softplus, nn.Hardtanh, nn.LayerNorm),
}


def adapt_module(
    module: nn.Module, interface: Interface, otherwise: Callable[[Any, Interface], Policy]
) -> Policy:
    """Adapt a module. One that answers a NumPy observation is a function or an agent as any is."""
    if not _answers_one(module, interface):
        try:
            network = TorchPolicy(module, interface)
        except ValueError:
            if interface.example or not _may_take_numpy(module):
                raise  # else it was tried on a random observation, which it may never meet
        else:
            network.settle_batching(interface)
            return network
    if not any(isinstance(part, _MODAL) and part.training for part in module.modules()):
        return otherwise(module, interface)
    policy = otherwise(copy_of(module).eval(), interface)
    policy.preprocessing = _EVAL_MODE
    return policy


class TorchPolicy(NetworkPolicy):
    """Calls `module(observations)`, or `module(observations, state)`, in eval mode.

    It is given `deterministic=` and `action_masks=` if it names them.
    """

    kind = "torch"
    _unbatched = False

    def __init__(self, module: Any, interface: Interface) -> None:
        super().__init__(module, interface)
        if getattr(module.forward, "__func__", None) is nn.Module.forward:
            raise ValueError(
                f"{name_of(module)} has no forward(): pass the part of it that gives actions, "
                "such as agent.actor or agent.actor_mean"
            )
        parameters = _parameters(module)
        self._state_names = [
            name
            for name, default in list(parameters.items())[1:]
            if (default is None or default is inspect.Parameter.empty) and name not in _NOT_STATE
        ]
        self._n_states = len(self._state_names)
        self._options = {}
        if "deterministic" in parameters:
            self._options["deterministic"] = interface.deterministic
        if parameters.get("action_masks") is inspect.Parameter.empty:
            check_masks(self.name, interface)
        self.takes_masks = interface.has_masks and "action_masks" in parameters
        self._resets = signatures.has_reset(module)
        self.has_memory = self._resets  # or if it turns out to return a state
        self.trusted = all(map(_is_row_by_row, module.modules())) and not is_altered(module)
        if not (interface.deterministic or self.trusted):
            self.action_rule, self.rule_is_assumed = "sampled", not self._options
        if any(isinstance(part, _MODAL) for part in module.modules()):
            self.preprocessing = _EVAL_MODE
        floats = (x for x in (*module.parameters(), *module.buffers()) if x.is_floating_point())
        like = next(floats, torch.zeros((), dtype=torch.float32))
        self._dtype, self._device = like.dtype, like.device
        try:
            self._try_out(interface)
        except ValueError as error:
            if not self._n_states:
                raise
            raise ValueError(
                f"{error}. Its `{self._state_names[0]}` is taken for a recurrent state, which "
                "starts as None, or as its initial_state(batch_size) if it has that method"
            ) from error

    @property
    def sha256(self) -> str | None:
        if not (self.trusted or self._source.state_dict()):
            return None  # frozen TorchScript keeps its weights out of reach
        # A trusted policy's answers are not recorded, so its hash must tell Tanh from ReLU.
        layers = np.frombuffer(repr(self._source).encode() * self.trusted, np.uint8)
        return torch_hash(self._source, **{"its layers": layers})

    def reset(self, seeds: Array) -> None:
        super().reset(seeds)
        if self._resets:
            self._source.reset()

    def settle_batching(self, interface: Interface) -> None:
        """Find out whether it is written for one observation, as one with `Softmax(dim=0)` is."""
        probes = probes_of(interface)
        alone = self._answers(probes, unbatched=True)
        rows = self._answers(probes, unbatched=False) if alone else {}
        both = [at for at in alone if at in rows and alone[at].shape == rows[at].shape]
        differing = [at for at in both if not _close(alone[at], rows[at])]
        again = self._answers(probes, unbatched=False) if differing else {}
        if not any(at in again and _close(rows[at], again[at]) for at in differing):
            return  # what does not repeat is left to the audit
        # No one deploys a module in a way that blinds it to its observation.
        blind = [all(_close(each[at], each[both[0]]) for at in both) for each in (rows, alone)]
        if blind == [True, False]:
            self._unbatched, self.fixed_batch = True, 1
            self.trusted, self.batched = False, not self._resets
        elif blind != [False, True]:
            raise ValueError(
                f"{self.name} answers an observation alone otherwise than in a batch of one, so "
                "it is unclear which is deployed: count its dims from the end, as in dim=-1, or "
                "pass a function of one observation that calls it as you do"
            )

    def _answers(self, probes: list[Any], unbatched: bool) -> dict[int, Array]:
        """What a copy of the module gives for each observation that it takes, in turn."""
        trial, answers, state = copy.copy(self), {}, None
        with contextlib.suppress(ValueError):
            trial._source = copy_of(self._source)
        trial._unbatched, masks = unbatched, None
        if self.takes_masks:
            masks = np.ones((1, spaces.flatdim(self._action_space)), bool)
        with sole_use_of_globals(), Generators.used_by(trial._source).seeded(0):
            trial.reset(np.zeros(1, np.uint64))
            for at, observation in enumerate(probes):
                with contextlib.suppress(Exception):
                    output, state = trial._call(batch_of(observation), masks, state, 1)
                    answers[at] = _numbers(output)
        return answers

    def _forward(
        self, observations: Any, masks: Array | None, state: Any, n: int
    ) -> tuple[Any, Any]:
        output, state = self._call(observations, masks, state, n)
        if isinstance(output, distributions.Distribution):
            self.rule_is_assumed = False
            with torch.no_grad():
                output = self._draw(output)
        return to_numpy(output), state

    def _call(self, observations: Any, masks: Array | None, state: Any, n: int) -> tuple[Any, Any]:
        if self._unbatched:
            observations, masks = row_of(observations, 0), None if masks is None else masks[0]
        options: dict[str, Any] = dict(self._options)
        if masks is not None:
            options["action_masks"] = torch.tensor(masks, dtype=torch.bool, device=self._device)
        with torch.no_grad(), _in_eval_mode(self._source):
            if self._n_states:
                state = self._first_state(n) if state is None else state
                options |= zip(self._state_names, state, strict=False)
            output = self._source(self._tensors(observations, self._observation_space), **options)
            output, rest = split_output(output, self._action_space)
            if self._n_states and len(rest) > self._n_states:
                raise ValueError(
                    f"it is unclear which of its {1 + len(rest)} outputs is its state: "
                    "return (actions, state)"
                )
            state = rest if self._n_states and rest else None
            self.has_memory = self.has_memory or state is not None
            return output, state

    def _first_state(self, n: int) -> Any:
        if not hasattr(self._source, "initial_state"):
            return (None,) * self._n_states
        state = self._source.initial_state(n)
        return state if self._n_states > 1 else (state,)

    def _tensors(self, batch: Any, space: Any) -> Any:
        if isinstance(space, spaces.Dict):
            return {name: self._tensors(batch[name], part) for name, part in space.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(map(self._tensors, batch, space))
        indices = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        copied = torch.from_numpy(np.array(batch))  # it may write to its input
        return copied.to(self._device, torch.int64 if indices else self._dtype)

    def _draw(self, outer: Any) -> Any:
        """Take the mode, or a sample whose noise comes from each episode's own seed."""
        kind, n = type(outer), len(self._seeds)
        if kind is distributions.Independent:
            return self._draw(outer.base_dist)
        if kind is distributions.TransformedDistribution:  # as SAC squashes its mean
            return distributions.ComposeTransform(outer.transforms)(self._draw(outer.base_dist))
        if self._deterministic:
            return outer.mode
        if self._unbatched or kind not in (distributions.Categorical, distributions.Normal):
            return outer.sample()  # from torch's generator, so episodes run one at a time
        shape = outer.batch_shape
        levels = uniforms(self._seeds, self._step, shape.numel() // n).reshape(shape)
        if kind is distributions.Categorical:
            return sample_rows(to_numpy(outer.probs), levels)
        return outer.loc + outer.scale * torch.as_tensor(special.ndtri(levels)).to(outer.loc)


def split_output(output: Any, action_space: Any) -> tuple[Any, tuple[Any, ...]]:
    """Separate the actions, which come first, from a state or from values and the like."""
    if not isinstance(output, tuple | list) or (
        isinstance(action_space, spaces.Tuple) and not isinstance(output[0], tuple | list)
    ):
        return output, ()
    return output[0], tuple(output[1:])


def to_numpy(output: Any) -> Any:
    if isinstance(output, dict):
        return {name: to_numpy(part) for name, part in output.items()}
    if isinstance(output, tuple | list):
        return tuple(map(to_numpy, output))
    if not isinstance(output, torch.Tensor):
        return output
    output = output.float() if output.dtype in (torch.bfloat16, torch.float16) else output
    return output.numpy(force=True).copy()  # it may be a view of a weight or of the state


def is_altered(module: nn.Module) -> bool:
    """Whether a hook, a method set on an instance or a layer's setting could mix a batch's rows."""
    hooks = nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks
    return bool(hooks) or not all(_is_row_by_row(part, known=True) for part in module.modules())


def _numbers(output: Any) -> Array:
    """All the numbers of an output, or the parameters of a distribution."""
    if isinstance(output, distributions.Distribution):
        names = ["base_dist"] if hasattr(output, "base_dist") else output.arg_constraints
        output = [getattr(output, name) for name in names]
    if isinstance(output, dict | tuple | list):
        parts = output.values() if isinstance(output, dict) else output
        return np.concatenate([_numbers(part) for part in parts])
    return np.ravel(to_numpy(output)).astype(float)


def _close(first: Array, second: Array) -> bool:
    size = abs(first).max(initial=0, where=np.isfinite(first))
    return first.shape == second.shape and np.allclose(
        first, second, 0, _ROUNDING * size + 1e-6, equal_nan=True
    )


@contextlib.contextmanager
def _in_eval_mode(module: nn.Module) -> Iterator[None]:
    modes = [(part, getattr(part, "training", False)) for part in module.modules()]
    if isinstance(module, torch.fx.GraphModule) or not any(mode for _, mode in modes):
        yield  # a graph's mode was fixed when it was made
        return
    module.eval()
    try:
        yield
    finally:
        if type(module).train is not nn.Module.train:
            module.train(modes[0][1])
        for part, mode in modes:
            part.training = mode


def _parameters(module: Any) -> dict[str, Any]:
    """The parameters of `forward`, with their defaults."""
    empty = inspect.Parameter.empty
    if schema := getattr(module.forward, "schema", None):  # TorchScript
        own = schema.arguments[1:]
        return {a.name: a.default_value if a.has_default_value() else empty for a in own}
    own = inspect.signature(module.forward).parameters.values()
    return {p.name: p.default for p in own if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def _may_take_numpy(module: nn.Module) -> bool:
    graphs = torch.jit.ScriptModule, torch.fx.GraphModule
    return not (isinstance(module, graphs) or all(map(_is_row_by_row, module.modules())))


def _answers_one(module: Any, interface: Interface) -> bool:
    if not _may_take_numpy(module):
        return False
    space, observation = interface.action_space, example_of(interface)
    try:
        with _in_eval_mode(module):
            if signatures.has_reset(module):
                module.reset()
            action = module(observation)
        if space.shape is None:
            return True
        action = np.asarray(action)
    except Exception:
        return False
    kinds = "biu" if isinstance(space, spaces.Discrete) else "biuf"
    return action.shape == space.shape and action.dtype.kind in kinds


def _is_row_by_row(part: Any, known: bool = False) -> bool:
    """With `known`, the caller vouches for classes that are not listed here."""
    kind = type(part)
    patched = any(inspect.isfunction(getattr(kind, name, None)) for name in vars(part))
    if part._forward_hooks or part._forward_pre_hooks or patched:
        return False
    if kind in (nn.BatchNorm1d, nn.BatchNorm2d):
        return part.running_mean is not None  # or else it uses the batch's, even in eval mode
    if kind in (nn.Softmax, nn.LogSoftmax):
        return part.dim in (1, -1)
    if kind is nn.Flatten:
        return bool(part.start_dim > 0)
    return part.max_norm is None if kind is nn.Embedding else known or kind in _ROW_BY_ROW
