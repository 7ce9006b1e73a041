"""Finding a certificate, and telling one that was edited from one that has lost its form."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcga_agents.io.files import CERTIFICATE, FAILURES

if TYPE_CHECKING:
    from hcga_agents import Certificate

_KINDS = {
    dict: "an object",
    list: "a list",
    str: "text",
    bool: "true or false",
    int: "a number",
    float: "a number",
}


def certificate_file(given: Path) -> Path:
    """Return the certificate that a user means by a file or its folder."""
    path = given / CERTIFICATE if given.is_dir() else given
    if path.exists() and path.name != FAILURES:
        return path
    if (given if given.name == FAILURES else given / FAILURES).is_file():
        raise ValueError(
            f"{given} holds a search's failures, not a certificate. To play a row of {FAILURES} in "
            "Python, take env = hcga_envs.family(ID).make(task={the row's parameters}) and start "
            "with env.reset(seed=the row's seed). Or use replay_episode(find_failures(...), ROW)"
        )
    raise ValueError(f"there is no certificate at {path}")


def check_fields(found: dict[str, Any], certificate: "Certificate") -> None:
    """Refuse a file's data if it lacks a field of `certificate`, or has another type there."""
    if found.get("family"):
        family = {key: value for key, value in found["family"].items() if value is not None}
        _check(family, {"id": "", "mu": {}, "options": {}}, "family")
    whole = json.loads(certificate.to_json())
    if found["version"] == whole["version"]:  # an older format has other fields
        _check(found, whole, "")


def _check(found: Any, whole: Any, place: str) -> None:
    if found is None or whole is None:
        return
    if (kind := _KINDS[type(whole)]) != _KINDS[type(found)]:
        raise ValueError(f"the certificate is damaged: {place} must be {kind}, got {found!r:.60}")
    if isinstance(whole, dict):
        for key in whole:
            inner = f"{place}.{key}".lstrip(".")
            if key not in found:
                raise ValueError(f"the certificate is damaged: it lacks {inner}")
            _check(found[key], whole[key], inner)
    elif isinstance(whole, list):
        for index, (mine, theirs) in enumerate(zip(found, whole, strict=False)):
            _check(mine, theirs, f"{place}[{index}]")
