"""Reading the files of torch and of ONNX."""

import warnings
from pathlib import Path
from typing import Any

from hcga_agents.policies.file_formats import REBUILD, Format, unsupported
from hcga_envs.checks import one_line
from hcga_envs.extras import require
from hcga_wrappers.policies.onnx_models import OnnxModel


def load_torch(path: Path, kind: Format) -> Any:
    """Load a module or a program on the CPU. Each of these formats can run code."""
    torch = require("torch", "torch")
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of torch's own deprecations
            if kind is Format.EXPORTED:
                from torch.export.passes import move_to_device_pass

                return move_to_device_pass(torch.export.load(file), "cpu")
            if kind is Format.TORCHSCRIPT:
                return torch.jit.load(file, "cpu")
            module = torch.load(file, "cpu", weights_only=False)
    except (ImportError, AttributeError) as error:
        raise ValueError(
            f"{path} needs code that cannot be imported ({one_line(error)}): define its classes in "
            "a module that can be, or save it with torch.export or as ONNX, which need none"
        ) from None
    except Exception as error:
        raise ValueError(
            f"{path} is {kind.value} that torch {torch.__version__} cannot read, so it is damaged "
            f"or of another release: {one_line(error)}"
        ) from None
    if not isinstance(module, torch.nn.Module):
        raise unsupported(path, f"it holds a {type(module).__name__}, not a module", REBUILD)
    return module


def load_onnx(path: Path) -> OnnxModel:
    """Load a graph, and any weights that it keeps in files beside it."""
    onnx, _ = require("onnx", "onnx"), require("onnxruntime", "onnx")
    try:
        graph = onnx.load(path, "protobuf")
    except Exception as error:
        raise ValueError(
            f"{path} is not a whole ONNX model, or lacks its data file: {one_line(error)}"
        ) from None
    model = OnnxModel(graph)
    try:
        model.session  # noqa: B018
    except Exception as error:
        raise ValueError(f"onnxruntime cannot run {path}: {one_line(error)}") from None
    return model
