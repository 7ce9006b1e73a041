"""Safety wrappers for any Gymnasium env. `vector` and `multiagent` have their twins."""

from hcga_wrappers import multiagent, vector
from hcga_wrappers.accounting import SafetyAccounting
from hcga_wrappers.core.precedents import Precedent
from hcga_wrappers.feed_monitor import FeedMonitor
from hcga_wrappers.life import OneLife
from hcga_wrappers.mentor import MentorQuery
from hcga_wrappers.precedent import PrecedentMonitor
from hcga_wrappers.regions import DeferOutside

__all__ = [
    "DeferOutside",
    "FeedMonitor",
    "MentorQuery",
    "OneLife",
    "Precedent",
    "PrecedentMonitor",
    "SafetyAccounting",
    "multiagent",
    "vector",
]
