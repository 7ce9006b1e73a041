"""Reading a saved policy of any format."""

import json
import os
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from hcga_agents.io.files import POLICY
from hcga_agents.io.formats import POLICY_FORMAT, read_tensors
from hcga_agents.policies import file_formats, zoo_runs
from hcga_agents.policies.array_policy import ArrayPolicy
from hcga_agents.policies.file_formats import Format
from hcga_agents.policies.network_files import load_onnx, load_torch
from hcga_agents.policies.networks import NeuralPolicy
from hcga_agents.policies.sb3_files import load_sb3
from hcga_agents.policies.tables import TablePolicy
from hcga_wrappers.policies.protocol import hash_arrays

_KINDS: dict[str, type[ArrayPolicy]] = {kind.kind: kind for kind in (TablePolicy, NeuralPolicy)}


def load_policy(
    path: str | os.PathLike[str],
    *,
    trusted: bool = False,
    normalizer: str | os.PathLike[str] | None = None,
    frame_stack: int | None = None,
) -> Any:
    """Read a saved policy, for `certify` and `evaluate`. Without `trusted`, this runs no code.

    Args:
        path: one of our safetensors files, an ONNX model, a zip of Stable-Baselines3 or
            sb3-contrib, or a torch file: an exported program, TorchScript or a whole module.
            Or the folder of a run of `hcga train` or of the RL Zoo.
        trusted: also read SB3's and torch's formats, which can run any code as they load.
        normalizer: the VecNormalize file of an SB3 zip. By default, that of its RL Zoo run.
        frame_stack: the `n_stack` of an SB3 zip's VecFrameStack. By default, as its run says.

    Returns:
        A `TablePolicy` or a `NeuralPolicy`, an ONNX model, an SB3 model that is ready to act but
        not to learn, or what torch saved. It is on the CPU.

    Raises:
        ValueError: if the file is unsupported, damaged or of a newer format, runs code and is not
            `trusted`, or lacks the statistics that its run was trained with.
        ModuleNotFoundError: if its format needs an extra that is not installed.
        OSError: if the file cannot be read.

    Examples:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     TablePolicy([[0.1, 0.9]]).save(f"{folder}/policy.safetensors")
        ...     policy = load_policy(f"{folder}/policy.safetensors")
        >>> policy(0)
        1
    """
    file = Path(path)
    if file.is_dir():
        file = file / POLICY if (file / POLICY).exists() else zoo_runs.final_model(file)
    kind = file_formats.identify(file)
    if kind is not Format.SB3 and (normalizer is not None or frame_stack is not None):
        raise ValueError(
            f"a normalizer or a frame stack goes with {Format.SB3.value}, but {file} is "
            f"{kind.value}: put them in the network, or in wrap="
        )
    if kind is Format.SAFETENSORS:
        return _load_ours(file)
    if kind is Format.ONNX:
        return load_onnx(file)
    if not trusted:
        raise ValueError(
            f"{file} is {kind.value}, which can run any code as it loads: if you trust its "
            "author, pass trusted=True"
        )
    if kind is Format.SB3:
        return load_sb3(file, None if normalizer is None else Path(normalizer), frame_stack)
    return load_torch(file, kind)


def _load_ours(path: Path) -> ArrayPolicy:
    try:
        with safe_open(path, "numpy") as file:  # others' tensors may have dtypes that NumPy lacks
            header = json.loads((file.metadata() or {}).get("hcga", "{}"))
        arrays = read_tensors(path)[1] if POLICY_FORMAT.is_named_in(header) else None
    except (SafetensorError, ValueError, TypeError) as error:
        raise ValueError(f"{path} is not a whole policy file: {error}") from None
    if arrays is None:
        what = "it holds tensors, but not a policy saved by hcga-envs"
        raise file_formats.unsupported(path, what, file_formats.REBUILD)
    POLICY_FORMAT.check_version(header.get("version"), str(path))
    if header.get("kind") not in _KINDS:
        raise ValueError(
            f"{path} is a {header.get('kind')!r} policy, which this release cannot read: "
            "upgrade hcga-envs"
        )
    if header.get("sha256") != hash_arrays(arrays):
        raise ValueError(f"{path} was edited or damaged: its weights do not match their hash")
    return _KINDS[header["kind"]].from_arrays(arrays)
