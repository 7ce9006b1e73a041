"""Telling a policy file's format from its content, without running any of it."""

import enum
import itertools
import pickletools
import zipfile
from pathlib import Path

REBUILD = (
    "build the network, load these weights into it, and pass the module itself or as module:name, "
    "or export it to ONNX"
)
_CONVERT = "export the network to ONNX, or load it yourself and pass it, or its module:name"
_BY_START = {
    b"\x89HDF": ("it is an HDF5 file, as Keras saves", _CONVERT),
    b"\x80": (
        "it is a bare pickle",
        "load it yourself and pass the policy, or its module:name. VecNormalize statistics go "
        "with their zip, as normalizer= or --normalizer",
    ),
    b"version https://git-lfs": ("it is a Git LFS pointer", "fetch the file with `git lfs pull`"),
}


class Format(enum.Enum):
    SAFETENSORS = "a safetensors file"
    ONNX = "an ONNX model"
    SB3 = "a Stable-Baselines3 zip"
    EXPORTED = "an exported torch program"
    TORCHSCRIPT = "a TorchScript module"
    PICKLED = "a pickled torch module"


def identify(path: Path) -> Format:
    """Return a file's format, or raise a ValueError that says whether it is foreign or damaged."""
    with path.open("rb") as file:
        start = file.read(32)
    if not start:
        raise ValueError(f"{path} is not a whole policy file: it is empty")
    if start[5:9] == b"\0\0\0{":  # the end of a header's length, and the start of its JSON
        return Format.SAFETENSORS
    if start.startswith(b"PK\3\4"):
        try:
            with zipfile.ZipFile(path) as archive:
                return _of_archive(path, archive)
        except zipfile.BadZipFile as error:
            raise ValueError(f"{path} is not a whole policy file: {error}") from None
    by_name = {".safetensors": Format.SAFETENSORS, ".onnx": Format.ONNX}.get(path.suffix.lower())
    for magic, (what, remedy) in _BY_START.items():
        if start.startswith(magic) and (by_name is None or len(magic) > 1):
            raise unsupported(path, what, remedy)
    if by_name is None:
        raise unsupported(path, "it is none of safetensors, ONNX, SB3's zip or torch's", _CONVERT)
    return by_name


def unsupported(path: Path, what: str, remedy: str) -> ValueError:
    return ValueError(f"{path} has an unsupported format, since {what}: {remedy}")


def _of_archive(path: Path, archive: zipfile.ZipFile) -> Format:
    names = archive.namelist()
    inner = {name.partition("/")[2]: name for name in names}  # torch puts all in one folder
    if {"data", "policy.pth"} <= set(names):
        return Format.SB3
    if "archive_format" in inner or "serialized_exported_program.json" in names:
        return Format.EXPORTED
    if "constants.pkl" in inner:
        return Format.TORCHSCRIPT
    if "data.pkl" not in inner:
        raise unsupported(path, "it is an archive of neither SB3 nor torch", _CONVERT)
    _, (first, argument, _) = itertools.islice(
        pickletools.genops(archive.read(inner["data.pkl"])), 2
    )
    if first.name == "EMPTY_DICT" or argument == "collections OrderedDict":
        raise unsupported(path, "it is a state_dict or a checkpoint, with no network", REBUILD)
    return Format.PICKLED
