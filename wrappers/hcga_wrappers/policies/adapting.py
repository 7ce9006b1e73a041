"""Choosing the adapter for whatever a user gives as a policy or a mentor."""

from types import MethodType
from typing import Any

from hcga_wrappers.policies import signatures
from hcga_wrappers.policies.agents import AgentPolicy, FactoryPolicy, is_agent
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
    if is_agent(source):
        return AgentPolicy(source, interface)
    if not callable(source):
        raise ValueError(
            f"{source!r:.60} is no policy: give a table, an object with predict() or act(), "
            "a function of one observation, or a factory of agents"
        )
    makes_agents = isinstance(source, type) and any(
        "act" in vars(k) or "__call__" in vars(k) for k in source.__mro__
    )
    if signatures.takes_observation(source) and not makes_agents:
        return FunctionPolicy(source, interface)
    return FactoryPolicy(source, interface)
