"""Running calls on this machine's cores, or on a Dask cluster, through joblib."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hcga_agents.imports import require
from hcga_envs.checks import whole_number

_CONNECT_SECONDS = 10


def run_apart(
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
        yield from parallel(joblib.delayed(function)(*call) for call in calls)
