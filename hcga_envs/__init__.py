"""Families of tasks for Gymnasium. Importing this package registers their ids."""

from typing import TYPE_CHECKING

from hcga_envs import control, minigrids, teams, worlds
from hcga_envs.lazy import lazy_names
from hcga_envs.registry import broken_plugins, families, family, register, register_plugins

if TYPE_CHECKING:
    from hcga_envs.conformance import ConformanceError, check_family
    from hcga_envs.core.base import Family
    from hcga_envs.core.jit import rule
    from hcga_envs.core.mu import Parameter
    from hcga_envs.core.tabular import TabularModel
    from hcga_envs.core.tasks import Task
    from hcga_envs.engine.definition import CompiledFamily
    from hcga_envs.foreign.factories import define_family, register_family
    from hcga_envs.teams.foreign import register_parallel_family

__all__ = [
    "CompiledFamily",
    "ConformanceError",
    "Family",
    "Parameter",
    "TabularModel",
    "Task",
    "broken_plugins",
    "check_family",
    "define_family",
    "families",
    "family",
    "register",
    "register_family",
    "register_parallel_family",
    "rule",
]

__getattr__ = lazy_names(
    __name__,
    {
        "conformance": ["ConformanceError", "check_family"],
        "core.base": ["Family"],
        "core.mu": ["Parameter"],
        "core.tabular": ["TabularModel"],
        "core.tasks": ["Task"],
        "engine.definition": ["CompiledFamily"],
        "core.jit": ["rule"],
        "foreign.factories": ["define_family", "register_family"],
        "teams.foreign": ["register_parallel_family"],
    },
)

for _id, _definition in (worlds.CATALOG | minigrids.CATALOG | control.CATALOG).items():
    register(_id, _definition)
for _id, _definition in teams.CATALOG.items():
    teams.register_team(_id, _definition)
register_plugins()
