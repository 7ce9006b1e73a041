"""Running calls on this machine's cores, or on a Dask cluster, through joblib."""

import contextlib
import copyreg
import io
import pickle
import pkgutil
import random
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from hcga_envs import pickling
from hcga_envs.checks import one_line, whole_number
from hcga_envs.core.reachable import is_library
from hcga_envs.extras import require

_CONNECT_SECONDS = 10
_CLUSTER_GUESS = 16  # workers; it sets only how finely the work is cut
_GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_NEEDED_ONLY_TO_LEARN = "replay_buffer", "rollout_buffer", "_logger"


def parallel_map(
    function: Callable[..., Any],
    calls: Iterable[tuple[Any, ...]],
    jobs: int,
    scheduler: str | None = None,
    *,
    ordered: bool = True,
) -> Iterator[Any]:
    """Yield `function(*call)` for each call. Only a few calls are held at any time."""
    import joblib

    if jobs != -1:
        whole_number("jobs, unless -1 for every core,", jobs)
    with contextlib.ExitStack() as stack:
        if scheduler is not None:
            client = require("distributed", "dask").Client
            stack.enter_context(client(scheduler, timeout=_CONNECT_SECONDS))
            stack.enter_context(joblib.parallel_config("dask"))
        form = "generator" if ordered else "generator_unordered"
        parallel = joblib.Parallel(-1 if scheduler else jobs, return_as=form)
        yield from parallel(joblib.delayed(_in_worker)(function, *call) for call in calls)


def _in_worker(function: Callable[..., Any], *arguments: Any) -> Any:
    # Dask's other threads draw from Python's global generator, which an episode may be using.
    for name in ("dask.sizeof", "distributed.utils_comm", "distributed.comm.core"):
        if getattr(sys.modules.get(name), "random", None) is random:
            vars(sys.modules[name])["random"] = random.Random()
    return function(*arguments)


def count_workers(jobs: int, scheduler: str | None) -> int:
    import joblib

    return _CLUSTER_GUESS if scheduler else int(joblib.effective_n_jobs(jobs))


def dumps(value: Any) -> bytes:
    """Pickle a policy and its setting. An SB3 model leaves its envs and buffers behind."""
    try:
        return pickling.dumps(value, _reduce)
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError) as error:
        raise ValueError(
            f"the policy or its wrappers cannot be sent to workers ({one_line(error)}): pass a "
            "factory that builds it there, or leave out jobs and scheduler"
        ) from None


def _reduce(part: Any) -> tuple[Any, ...] | None:
    if isinstance(part, _GENERATORS) and (name := _global_name(part)):
        return _global_or_copy, (name, pickle.dumps(part))  # still one object in a worker
    if torch := sys.modules.get("torch"):  # these two can be saved, but not pickled
        if isinstance(part, torch.jit.ScriptModule):
            return _load_torch, ("jit", _save_torch(torch.jit, part))
        if isinstance(part, torch.export.ExportedProgram):
            return _load_torch, ("export", _save_torch(torch.export, part))
    models = getattr(sys.modules.get("stable_baselines3.common.base_class"), "BaseAlgorithm", ())
    if not isinstance(part, models):
        return None
    from hcga_wrappers.policies.sb3 import FRAMES, frames_of

    state = vars(part) | dict.fromkeys(_NEEDED_ONLY_TO_LEARN) | {FRAMES: frames_of(part)}
    state["env"] = state.get("_vec_normalize_env")  # which pickles without its envs
    return copyreg.__newobj__, (type(part),), state  # type: ignore[attr-defined]


def _save_torch(package: Any, network: Any) -> bytes:
    with warnings.catch_warnings(action="ignore"):  # of torch's own deprecations
        package.save(network, file := io.BytesIO())
    return file.getvalue()


def _load_torch(package: str, saved: bytes) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return getattr(require("torch", "torch"), package).load(io.BytesIO(saved))


def _global_name(value: Any) -> str | None:
    for module_name, module in list(sys.modules.items()):
        if not (is_library(module_name) or module_name.startswith("__")):
            for name, each in getattr(module, "__dict__", {}).items():
                if each is value:
                    return f"{module_name}:{name}"
    return None


def _global_or_copy(name: str, pickled: bytes) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return pickle.loads(pickled)
