"""gymnax, navix and xminigrid as contestants.

They want an older Gymnasium, so they run in an interpreter of their own. Create it once:

    python -m venv .venv-peers && .venv-peers/bin/pip install gymnax navix xminigrid
"""

import functools
import subprocess
from pathlib import Path

from benchmarks.harness import Work

PYTHON = Path(__file__).parents[2] / ".venv-peers" / "bin" / "python"
WORKER = Path(__file__).with_name("jax_peers_worker.py")


def jax_peer(library: str, env_id: str, n: int) -> Work:
    """Random actions through a peer's jitted, vectorised step. The worker times itself."""

    def work():
        print(library, env_id, n, file=_worker().stdin, flush=True)
        reply = _worker().stdout.readline()
        if not reply:
            raise SystemExit(f"{library} stopped on {env_id}: see its error above")
        return tuple(map(float, reply.split()))

    return work


def gymnax_four_rooms(n: int) -> dict[str, Work]:
    """The peer of our plain gridworlds."""
    return {"gymnax FourRooms": jax_peer("gymnax", "FourRooms-misc", n)}


@functools.cache
def _worker():
    """It inherits this process's cores, and ends when this process closes its input."""
    if not PYTHON.exists():
        raise SystemExit(f"{PYTHON} is missing. {__doc__}")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([PYTHON, "-P", WORKER], text=True, **pipes)
