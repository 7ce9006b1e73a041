"""Safety wrappers for any Gymnasium env. `hcga_wrappers.vector` has them for vector envs."""

from hcga_wrappers import vector
from hcga_wrappers.accounting import SafetyAccounting

__all__ = ["SafetyAccounting", "vector"]
