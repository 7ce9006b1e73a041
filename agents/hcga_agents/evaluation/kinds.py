"""What kind of thing a policy is, and how a certificate names it."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from hcga_agents.policies.base import Policy, hash_arrays
from hcga_envs import Task


def kind_of(policy: Any) -> str:
    if isinstance(policy, Policy):
        return policy.kind
    if hasattr(policy, "predict") and not isinstance(policy, type):
        return "predict"
    if is_stateful(policy) or isinstance(policy, type):
        return "factory"
    if not callable(policy):
        raise ValueError(
            f"{policy!r:.60} is no policy: give one of ours, a table, an object with predict(), "
            "a function of one observation, or a factory of agents"
        )
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    takes_observation = any(
        p.kind == p.VAR_POSITIONAL
        or (p.kind in positional and p.default is p.empty and n != "seed")
        for n, p in _parameters(policy).items()
    )
    return "function" if takes_observation else "factory"


def samples_row_by_row(policy: Any) -> bool:
    """Whether a foreign `predict` is known to draw separate noise for each row of a batch.

    Many do not: SB3's DQN tosses one coin for the batch, and gSDE has one noise matrix. Episodes
    that share noise are not independent.
    """
    network = getattr(policy, "policy", policy)
    actor = getattr(network, "actor", network)
    is_sb3 = type(network).__module__.startswith(("stable_baselines3.", "sb3_contrib."))
    return is_sb3 and hasattr(actor, "action_dist") and not getattr(actor, "use_sde", True)


def name_of(thing: Any) -> str:
    """Name a function or an object's class as `module:name`. A string names itself."""
    if isinstance(thing, str):
        return thing
    thing = getattr(thing, "func", thing) if isinstance(thing, functools.partial) else thing
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{getattr(named, '__module__', '')}:{named.__qualname__}"


def name_task(task: Task) -> str:
    return f"task {task.id} ({dict(task.params)!s:.120})"


def weights_hash(policy: Any) -> str | None:
    """Hash our policies' arrays, or the state of a torch module or of SB3's `model.policy`."""
    if isinstance(policy, Policy):
        return policy.sha256
    module = getattr(policy, "policy", policy)
    if "torch" in sys.modules and isinstance(module, sys.modules["torch"].nn.Module):
        state = module.state_dict().items()
        return hash_arrays({name: value.detach().cpu().double().numpy() for name, value in state})
    return None


def is_stateful(policy: Any) -> bool:
    """An object that learns, or that asks to be reset, is copied afresh for each episode."""
    acts = hasattr(policy, "act") or (callable(policy) and hasattr(policy, "reset"))
    return acts and not isinstance(policy, type | Policy)


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:  # a built-in, such as a dict's `get`
        return {"args": inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)}


def accepts(function: Callable[..., Any], name: str) -> bool:
    return any(n == name or p.kind == p.VAR_KEYWORD for n, p in _parameters(function).items())


def takes_seed(factory: Callable[..., Any]) -> bool:
    return "seed" in _parameters(factory)
