"""The command that replays a certificate."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym

from hcga_agents.certification.certificates import Certificate
from hcga_agents.io.files import CERTIFICATE
from hcga_envs.plugins import discover

_BLANKS = {
    "load": "MODULE",
    "policy": "POLICY",
    "wrap": "MODULE:NAME",
    "mentor": "MODULE:NAME",
    "returns": "FILE",
    "simulated": "FILE",
}


def replay_command(certificate: Certificate, folder: Path, options: Mapping[str, Any]) -> str:
    """Spell out `hcga replay`, so that it runs from any folder.

    `options` are its options, as far as they are known; None says that one is not needed. Any
    other that is needed gets a blank in capitals.
    """
    family, policy = certificate.family, certificate.policy
    needed = {
        "load": family and not _is_installed(family["id"]),
        "policy": policy,
        "wrap": policy and policy.wrap,
        "mentor": policy and ":" in (policy.mentor or ""),
        "returns": certificate.drawn_from == "data",
        "simulated": certificate.bounds[0].simulator,
    }
    blanks = {name: blank for name, blank in _BLANKS.items() if needed[name]}
    if certificate.bounds[0].constraint.paired:
        blanks["baseline"] = "POLICY" if policy else "FILE"
    words = ["hcga", "replay", str(folder.resolve() / CERTIFICATE)]
    for name, value in {**blanks, **options}.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value:
            words += [flag, str(value.resolve() if isinstance(value, Path) else value)]
    return shlex.join(words)


def _is_installed(family_id: str) -> bool:
    stock = str(getattr(gym.registry.get(family_id), "entry_point", "")).startswith(
        ("gymnasium.", "minigrid.")
    )
    return (
        stock or family_id.startswith("hcga/") or any(found.id == family_id for found in discover())
    )
