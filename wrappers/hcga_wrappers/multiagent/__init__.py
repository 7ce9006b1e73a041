"""The safety wrappers for any PettingZoo `ParallelEnv`."""

from hcga_wrappers.multiagent.accounting import SafetyAccounting
from hcga_wrappers.multiagent.mentor import MentorQuery

__all__ = ["MentorQuery", "SafetyAccounting"]
