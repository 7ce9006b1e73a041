"""Writing files so that nothing is lost."""

import os
import uuid
from pathlib import Path

CERTIFICATE, PAGE, EPISODES = "certificate.json", "certificate.html", "episodes.csv"
POLICY, PICTURE = "policy.safetensors", "policy.png"
REPORT = CERTIFICATE, PAGE, EPISODES
FAILURES, FILM = "failures.csv", "worst.gif"
OUTPUTS = (*REPORT, POLICY, PICTURE)


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Write a file entirely or not at all."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(content)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
