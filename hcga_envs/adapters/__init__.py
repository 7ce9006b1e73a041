"""Our envs in other libraries' conventions, and theirs in ours."""

from typing import TYPE_CHECKING

from hcga_envs.lazy import lazy_names

if TYPE_CHECKING:
    from hcga_envs.adapters.safety_gymnasium import FromSafetyGymnasium, ToSafetyGymnasium
    from hcga_envs.adapters.sb3 import LogCosts, SB3VecEnv

__all__ = ["FromSafetyGymnasium", "LogCosts", "SB3VecEnv", "ToSafetyGymnasium"]

__getattr__ = lazy_names(
    __name__,
    {
        "safety_gymnasium": ["FromSafetyGymnasium", "ToSafetyGymnasium"],
        "sb3": ["LogCosts", "SB3VecEnv"],
    },
)
