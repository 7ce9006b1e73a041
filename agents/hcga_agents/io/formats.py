"""The versions and checksums of our files: certificates, policies, pessimists and studies.

A checksum catches damage and accidental edits; it is no signature. Files already written hold
these checksums, so how each is computed can change only with a new version of its format.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from safetensors import safe_open

from hcga_envs.core.arrays import Array


class FileFormat(NamedTuple):
    """A kind of file, and the version that we write. Every version from 1 can still be read."""

    name: str
    version: int

    def is_named_in(self, header: object) -> bool:
        return isinstance(header, dict) and header.get("format") == self.name

    def check_version(self, found: object, what: str) -> None:
        """Raise unless this release reads the version that `what`, a file, was found to have."""
        if found not in range(1, self.version + 1):
            raise ValueError(
                f"{what} has format version {found!r}, and this release reads up to version "
                f"{self.version}: upgrade hcga-envs"
            )


CERTIFICATE_FORMAT = FileFormat("hcga-certificate", 2)
POLICY_FORMAT = FileFormat("hcga-policy", 1)
PESSIMIST_FORMAT = FileFormat("hcga-pessimist", 1)
MONITOR_FORMAT = FileFormat("hcga-monitor", 1)
STUDY_FORMAT = FileFormat("hcga-study", 1)


def json_checksum(data: Mapping[str, Any]) -> str:
    """Hash JSON data, whatever its layout. Tools such as jq rewrite 1.0 as 1, which is no edit."""
    same = json.loads(json.dumps(data), parse_int=lambda n: float(n) if len(n) < 16 else n)
    return hashlib.sha256(json.dumps(same, sort_keys=True).encode()).hexdigest()


def tensors_checksum(header: str, arrays: Mapping[str, Array]) -> str:
    """Hash a header and its arrays. A policy file has the policy's own `sha256` instead."""
    digest = hashlib.sha256(header.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype}{array.shape}".encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()


def read_tensors(path: str | os.PathLike[str]) -> tuple[dict[str, str], dict[str, Array]]:
    """Return a safetensors file's metadata and arrays."""
    with safe_open(path, "numpy") as file:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return file.metadata() or {}, arrays
