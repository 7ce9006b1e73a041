# The package's exports. `lazy_loader` reads this file, and imports each on first use.

from ._jit.kernels import rule
from .conformance import ConformanceError, check_family
from .core.distributions import Parameter
from .core.family import Family
from .core.tabular import TabularModel
from .core.tasks import Task
from .engine.compiled_family import CompiledFamily
from .external.factory_family import define_family
from .external.mujoco_physics import scale_physics
from .registry import broken_plugins, families, family, register, register_family
from .teams.factory_team import register_parallel_family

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
    "scale_physics",
]
