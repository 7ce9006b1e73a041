"""Writing files so that nothing is lost."""

import os
from collections.abc import Iterable
from pathlib import Path

CERTIFICATE, PAGE = "certificate.json", "certificate.html"
POLICY, PICTURE = "policy.safetensors", "policy.png"
OUTPUTS = CERTIFICATE, PAGE, POLICY, PICTURE


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file entirely or not at all."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        draft.write_bytes(content)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_vacant(folder: str | os.PathLike[str], names: Iterable[str]) -> Path:
    """Refuse an output folder that already holds results, which new ones would mix with."""
    path = Path(folder)
    if path.exists() and not path.is_dir():
        raise ValueError(f"{path} is a file: name a folder for the output")
    for name in names:
        if (path / name).exists():
            raise ValueError(f"{path / name} already exists: choose another folder, or remove it")
    return path
