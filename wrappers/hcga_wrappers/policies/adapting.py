"""Choosing the adapter for whatever a user gives as a policy or a mentor."""

import os
import sys
from types import MethodType
from typing import Any

from hcga_wrappers.policies import signatures
from hcga_wrappers.policies.agents import AgentPolicy, FactoryPolicy, has_act, is_agent
from hcga_wrappers.policies.functions import FunctionPolicy
from hcga_wrappers.policies.predictors import PredictPolicy
from hcga_wrappers.policies.protocol import Interface, Policy

_SB3 = (
    "stable_baselines3.common.base_class.BaseAlgorithm",
    "stable_baselines3.common.policies.BasePolicy",
)


def as_policy(source: Any, interface: Interface) -> Policy:
    """Adapt a user's object. One with an `as_policy(interface)` method adapts itself."""
    if isinstance(source, Policy):
        return source
    if isinstance(source, str | os.PathLike):
        raise ValueError(
            f"{str(source)!r} is no policy: read a file with hcga_agents.load_policy(path) first"
        )
    if isinstance(source, MethodType) and source.__name__ == "predict":
        source = source.__self__
    if hasattr(source, "as_policy") and not isinstance(source, type):
        adapted: Policy = source.as_policy(interface)
        return adapted
    if hasattr(source, "predict") and not isinstance(source, type):
        if any(f"{kind.__module__}.{kind.__name__}" in _SB3 for kind in type(source).__mro__):
            from hcga_wrappers.policies.sb3 import SB3Policy

            return SB3Policy(source, interface)
        return PredictPolicy(source, interface)
    torch = sys.modules.get("torch")
    if torch and isinstance(source, torch.export.ExportedProgram):
        from hcga_wrappers.policies.torch_programs import ProgramPolicy

        return ProgramPolicy(source, interface)
    is_module = torch and isinstance(source, torch.nn.Module)
    if is_module and not (has_act(source) or hasattr(source, "observe")):
        from hcga_wrappers.policies.torch_modules import adapt_module

        return adapt_module(source, interface, _as_callable)
    return _as_callable(source, interface)


def _as_callable(source: Any, interface: Interface) -> Policy:
    if is_agent(source):
        return AgentPolicy(source, interface)
    if not callable(source):
        raise ValueError(
            f"{source!r:.60} is no policy: give a table, an object with predict() or act(), "
            "a torch module, a function of one observation, or a factory of agents"
        )
    makes_agents = isinstance(source, type) and any(
        "act" in vars(k) or "__call__" in vars(k) for k in source.__mro__
    )
    if signatures.takes_observation(source) and not makes_agents:
        return FunctionPolicy(source, interface)
    return FactoryPolicy(source, interface)
