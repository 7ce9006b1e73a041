"""The safety wrappers for vector envs."""

from hcga_wrappers.vector.accounting import SafetyAccounting
from hcga_wrappers.vector.feed_monitor import FeedMonitor
from hcga_wrappers.vector.life import OneLife
from hcga_wrappers.vector.mentor import MentorQuery
from hcga_wrappers.vector.precedent import PrecedentMonitor

__all__ = ["FeedMonitor", "MentorQuery", "OneLife", "PrecedentMonitor", "SafetyAccounting"]
