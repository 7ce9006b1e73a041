"""The safety wrappers for vector envs."""

from hcga_wrappers.vector.accounting import SafetyAccounting

__all__ = ["SafetyAccounting"]
