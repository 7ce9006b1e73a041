"""A torch module that maps a batch of observations to actions."""

import contextlib
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from scipy import special
from torch import distributions, nn

from hcga_envs.core.arrays import Array
from hcga_wrappers.policies import signatures
from hcga_wrappers.policies.agents import copy_of
from hcga_wrappers.policies.networks import NetworkPolicy, check_masks, example_of
from hcga_wrappers.policies.protocol import (
    Interface,
    Policy,
    name_of,
    sample_rows,
    torch_hash,
    uniforms,
)

_EVAL_MODE = "eval() mode"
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
            return TorchPolicy(module, interface)
        except ValueError:
            if interface.example or not _may_take_numpy(module):
                raise  # else it was tried on a random observation, which it may never meet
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
        self.trusted = all(map(_is_row_by_row, module.modules())) and not (
            nn.modules.module._global_forward_hooks or nn.modules.module._global_forward_pre_hooks
        )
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

    def _forward(
        self, observations: Any, masks: Array | None, state: Any, n: int
    ) -> tuple[Any, Any]:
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
            if isinstance(output, distributions.Distribution):
                self.rule_is_assumed = False
                output = self._draw(output)
            return to_numpy(output), state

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
        if kind not in (distributions.Categorical, distributions.Normal):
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


def _is_row_by_row(part: Any) -> bool:
    kind = type(part)
    if part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part):
        return False
    if kind in (nn.BatchNorm1d, nn.BatchNorm2d):
        return part.running_mean is not None  # or else it uses the batch's, even in eval mode
    if kind in (nn.Softmax, nn.LogSoftmax):
        return part.dim in (1, -1)
    if kind is nn.Flatten:
        return bool(part.start_dim > 0)
    return part.max_norm is None if kind is nn.Embedding else kind in _ROW_BY_ROW
