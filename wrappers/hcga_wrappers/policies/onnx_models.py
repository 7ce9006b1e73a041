"""An ONNX model, run by onnxruntime."""

import functools
import hashlib
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from hcga_envs.core.arrays import Array
from hcga_envs.extras import require
from hcga_wrappers.policies.networks import ZERO_STATE, NetworkPolicy, check_masks
from hcga_wrappers.policies.protocol import Interface

_DTYPES = {"float": "float32", "double": "float64"}
_RANDOM = "Random", "Multinomial", "Bernoulli"
_DIRECTIONS = {"in", "input", "out", "output", "next", "new", "prev"}


class OnnxModel:
    """A graph with all of its weights, as `load_policy` returns one.

    Args:
        model: an `onnx.ModelProto` whose external data has been loaded.

    Raises:
        ValueError: if it draws random numbers, or was exported in training mode.
    """

    def __init__(self, model: Any) -> None:
        _check_repeats(model)
        self.content: bytes = model.SerializeToString(deterministic=True)

    def __getstate__(self) -> dict[str, Any]:
        return {"content": self.content}

    @functools.cached_property
    def session(self) -> Any:
        runtime = require("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # its errors are raised too
        return runtime.InferenceSession(self.content, options, ["CPUExecutionProvider"])

    def as_policy(self, interface: Interface) -> "OnnxPolicy":
        return OnnxPolicy(self, interface)


class OnnxPolicy(NetworkPolicy):
    """The first output is the actions. Inputs other than observations and masks are its state."""

    kind = "onnx"

    def __init__(self, model: OnnxModel, interface: Interface) -> None:
        super().__init__(model, interface)
        inputs = {each.name: each for each in model.session.get_inputs()}
        self._dtypes = {name: _dtype(each.type) for name, each in inputs.items()}
        self._shapes = {name: _shape(each) for name, each in inputs.items()}
        self.takes_masks = inputs.pop("action_masks", None) is not None
        if self.takes_masks:
            check_masks("the ONNX model", interface)
        self._keys = _observation_inputs(list(inputs), interface.observation_space)
        states = [each for name, each in inputs.items() if name not in self._keys]
        actions, *others = model.session.get_outputs()
        self._state_names = [each.name for each in states]
        self._outputs = [actions.name, *_state_outputs(states, others)]
        if states:
            self.has_memory, self.preprocessing = True, ZERO_STATE
        shape = self._shapes[next(iter(self._keys))]
        self._unbatched = bool(shape) and shape == interface.observation_space.shape
        self.fixed_batch = 1 if self._unbatched or not shape else shape[0]
        self.trusted = self.fixed_batch == 1  # any other graph could mix the rows of a batch
        self._try_out(interface)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self._source.content).hexdigest()

    def _forward(
        self, observations: Any, masks: Array | None, state: Any, n: int
    ) -> tuple[Any, Any]:
        given = {
            name: observations if key is None else observations[key]
            for name, key in self._keys.items()
        }
        if masks is not None:
            given["action_masks"] = masks
        if self._unbatched:
            given = {name: part[0] for name, part in given.items()}
        for index, name in enumerate(self._state_names):
            shape = [n if size is None else size for size in self._shapes[name]]
            given[name] = np.zeros(shape) if state is None else state[index]
        feed = {name: np.asarray(part, self._dtypes[name]) for name, part in given.items()}
        output, *state = self._source.session.run(self._outputs, feed)
        return output, state


def _observation_inputs(names: list[str], space: Any) -> dict[str, Any]:
    """Map each input that takes observations to its key in them, or to None for the whole."""
    if isinstance(space, spaces.Tuple):
        return dict(zip(names, range(len(space)), strict=False))
    if not isinstance(space, spaces.Dict):
        return {names[0]: None}
    keys = {}
    for name in names:  # torch exports obs["goal"] as obs_goal
        if matches := [key for key in space if name == key or name.endswith(f"_{key}")]:
            keys[name] = max(matches, key=len)
    if not keys or len(set(keys.values())) < len(keys):
        raise ValueError(
            f"the ONNX model's inputs are {names}, but the observations have the keys "
            f"{list(space)}: name an input after each key, or flatten them with wrap="
        )
    return keys


def _state_outputs(inputs: list[Any], outputs: list[Any]) -> list[str]:
    """Find the output that feeds each state input: by name, or else by order if none is spare."""
    by_name = [[each for each in outputs if _stem(each) == _stem(own)] for own in inputs]
    if all(len(each) == 1 for each in by_name):
        outputs = [each[0] for each in by_name]
    if len(inputs) == len({each.name for each in outputs}) and all(map(_feeds, outputs, inputs)):
        return [each.name for each in outputs]
    raise ValueError(
        f"the ONNX model's inputs {[each.name for each in inputs]} are not observations, and do "
        "not pair with its outputs as a state would: name each pair like h_in and h_out, and fix "
        "any other input when you export it"
    )


def _feeds(output: Any, state: Any) -> bool:
    given, wanted = _shape(output), _shape(state)
    sizes_agree = all(a == b or None in (a, b) for a, b in zip(given, wanted, strict=False))
    is_state = wanted not in ((), (None,), (1,)) and wanted.count(None) <= 1  # and not a flag
    return is_state and output.type == state.type and len(given) == len(wanted) and sizes_agree


def _stem(value: Any) -> list[str]:
    return [word for word in re.split(r"[_\W]", value.name.lower()) if word not in _DIRECTIONS]


def _shape(value: Any) -> tuple[Any, ...]:
    return tuple(size if isinstance(size, int) and size > 0 else None for size in value.shape)


def _dtype(name: str) -> str:
    name = name.removeprefix("tensor(").removesuffix(")")
    return _DTYPES.get(name, name)


def _check_repeats(model: Any) -> None:
    nodes = [node for graph in (model.graph, *model.functions) for node in _nodes(graph)]
    constants = {each.name: each for each in model.graph.initializer}
    constants |= {n.output[0]: n.attribute[0].t for n in nodes if n.op_type == "Constant"}
    for node in nodes:
        if node.op_type.startswith(_RANDOM):
            raise ValueError(
                f"the ONNX model draws random numbers in {node.op_type}, which no episode's seed "
                "reaches: export its deterministic actions, or certify the torch module"
            )
        training = any(each.name == "training_mode" and each.i for each in node.attribute)
        if node.op_type == "Dropout" and any(node.input[2:]):
            mode = constants.get(node.input[2])
            training = mode is None or any(mode.raw_data) or any(mode.int32_data)
        if training:
            raise ValueError(
                f"the ONNX model was exported in training mode, as its {node.op_type} shows: "
                "call module.eval(), and export it again"
            )


def _nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:  # the branches of an If, and the body of a Loop
            for inner in (attribute.g, *attribute.graphs):
                yield from _nodes(inner)
