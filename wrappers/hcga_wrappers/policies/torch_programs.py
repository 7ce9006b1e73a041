"""A program from `torch.export`."""

import functools
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as trees

from hcga_envs.core.arrays import Array
from hcga_wrappers.policies.networks import ZERO_STATE, NetworkPolicy, check_masks
from hcga_wrappers.policies.protocol import Interface, hash_arrays
from hcga_wrappers.policies.torch_modules import split_output, to_numpy


class ProgramPolicy(NetworkPolicy):
    """Runs a program of observations, or of observations and a state that starts at zero.

    It is audited, since a graph may mix the rows of a batch, write to a buffer or draw numbers.
    """

    kind = "torch"

    def __init__(self, program: Any, interface: Interface) -> None:
        super().__init__(program, interface)
        _check_mode(program)
        nodes = [node for node in program.graph.nodes if node.op == "placeholder"]
        specs = zip(nodes, program.graph_signature.input_specs, strict=True)
        inputs = [_Input(n.meta["val"]) for n, spec in specs if spec.kind.name == "USER_INPUT"]
        positional, named = trees.tree_unflatten(inputs, program.call_spec.in_spec)
        self._inputs: dict[Any, Any] = dict(enumerate(positional)) | named
        self._first, *others = self._inputs
        self.takes_masks = "action_masks" in others
        if self.takes_masks:
            check_masks(self.name, interface)
        self._state_names = [
            name
            for name in others
            if name != "action_masks"
            and any(each.dtype for each in trees.tree_leaves(self._inputs[name]))
        ]
        if self._state_names:
            self.has_memory, self.preprocessing = True, ZERO_STATE
        shape = inputs[0].shape
        self._unbatched = shape == interface.observation_space.shape
        self.fixed_batch = 1 if self._unbatched or not shape else shape[0]
        if not interface.deterministic:
            self.action_rule, self.rule_is_assumed = "sampled", True
        self._try_out(interface)

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in super().__getstate__().items() if name != "_module"}

    @property
    def sha256(self) -> str:
        held = self._source.state_dict | self._source.constants
        tensors = {name: part for name, part in held.items() if isinstance(part, torch.Tensor)}
        return hash_arrays(to_numpy(tensors))

    @functools.cached_property
    def _module(self) -> Any:
        return self._source.module()

    def _forward(
        self, observations: Any, masks: Array | None, state: Any, n: int
    ) -> tuple[Any, Any]:
        given = trees.tree_map(lambda each: each.start(n), self._inputs)
        given |= zip(self._state_names, state or (), strict=False)
        given[self._first] = self._tensors(observations, self._inputs[self._first])
        if masks is not None:
            given["action_masks"] = self._tensors(masks, self._inputs["action_masks"])
        positional = [given.pop(name) for name in list(given) if isinstance(name, int)]
        with torch.no_grad():
            output, rest = split_output(self._module(*positional, **given), self._action_space)
        if self._state_names and len(rest) != len(self._state_names):
            raise ValueError(
                "its inputs after the observations are taken for its state, so it must return "
                "(actions, state)"
            )
        return to_numpy(output), rest

    def _tensors(self, batch: Any, like: Any) -> Any:
        if isinstance(like, dict):
            return {name: self._tensors(batch[name], part) for name, part in like.items()}
        if isinstance(like, tuple | list):
            return type(like)(map(self._tensors, batch, like))
        copied = torch.from_numpy(np.array(batch[0] if self._unbatched else batch))
        return copied.to(like.device, like.dtype)


class _Input:
    """A tensor's dtype and shape, with None for a size that may vary, or else a constant."""

    def __init__(self, example: Any) -> None:
        self.dtype, self.constant = None, example
        self.shape: tuple[int | None, ...] = ()
        if isinstance(example, torch.Tensor):
            self.dtype, self.device, self.constant = example.dtype, example.device, None
            self.shape = tuple(size if isinstance(size, int) else None for size in example.shape)

    def start(self, n: int) -> Any:
        if self.dtype is None:
            return self.constant
        shape = [n if size is None else size for size in self.shape]
        return torch.zeros(shape, dtype=self.dtype, device=self.device)


def _check_mode(program: Any) -> None:
    for node in program.graph.nodes:
        schema = getattr(node.target, "_schema", None)
        if schema and ("batch_norm" in schema.name or "dropout" in schema.name):
            given = dict(zip((each.name for each in schema.arguments), node.args, strict=False))
            if given.get("training") or given.get("train"):
                raise ValueError(
                    f"the program was exported in training mode, as its {schema.name} shows: "
                    "call module.eval(), and export it again"
                )
