"""The conditions under which a policy is measured."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

import hcga_wrappers
from hcga_agents.evaluation import kinds
from hcga_envs import Family
from hcga_envs.checks import fraction, interval, unknown, whole_number
from hcga_envs.teams.base import Team

Env = gym.Env[Any, Any]
Range = tuple[float, float]


@dataclass(frozen=True)
class Conditions:
    """A family, a discount, an action rule, and whatever stands between policy and env."""

    family: Family
    gamma: float = 1.0
    deterministic: bool = True
    wrap: Callable[[Env], Env] | None = None
    mentor: Any = None
    lifetime: int | None = None
    ranges: Mapping[str, Range] = field(default_factory=dict)
    batch_size: int | None = None
    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        fraction("gamma", self.gamma, one=True)
        if isinstance(self.family, Team) and not (self.bare and not self.family.observe_task):
            raise ValueError("a team is certified without wrap, mentor, lifetime or observe_task")
        for name in ("lifetime", "batch_size"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name))

    @property
    def bare(self) -> bool:
        """Whether the policy meets the family's env itself."""
        return self.wrap is None and self.mentor is None and self.lifetime is None

    @property
    def has_model(self) -> bool:
        return self.bare and self.family.evaluates_tables

    @property
    def action_space(self) -> gym.Space[Any]:
        if isinstance(self.family, Team):
            return self.family.agent_action_space
        if self.bare:
            return self.family.action_space
        return self.stack(self.family.make())[1].action_space

    def stack(self, env: Env) -> tuple[hcga_wrappers.SafetyAccounting, Env]:
        """Wrap one of the family's envs. Return the accounts, and the env that the policy meets."""
        if self.lifetime is not None:
            env = hcga_wrappers.OneLife(env, lifetime=self.lifetime)
        if self.mentor is not None:
            env = hcga_wrappers.MentorQuery(env, self.mentor)
        accounts = hcga_wrappers.SafetyAccounting(env, self.gamma)
        return accounts, self.wrap(accounts) if self.wrap else accounts

    def range_of(self, signal: str) -> Range:
        """What an episode's total of a signal is known to lie in."""
        family, steps = self.family, self.lifetime or self.family.horizon
        known = {"return": family.return_range, "cost": family.cost_range, "queries": (0, steps)}
        if isinstance(family, Team) and self.lifetime is None:
            known |= {f"worst_agent_{name}": known[name] for name in ("return", "cost")}
        if signal.startswith("worst_agent") and self.gamma < 1:
            raise ValueError(f"{signal} is undiscounted: leave gamma at 1")
        for name in {signal, *self.ranges} - known.keys():
            raise unknown("signal", name, known)
        if signal == "queries" and self.mentor is None:
            raise ValueError("a constraint on queries needs someone to ask: pass mentor=")
        if signal in self.ranges:
            return interval(f"the range of the {signal}", self.ranges[signal])
        if (declared := known[signal]) is None:
            raise ValueError(f"{family.id} declares no range for the {signal}: pass ranges=")
        low, high = declared
        if signal != "queries" and self.lifetime:  # a life holds at most one episode a step
            low, high = (0, 1) if signal == "return" else (min(low, 0), max(high, 0))
            low, high = steps * low, steps * high
        if signal != "queries" and self.gamma < 1:  # a mixture of the partial sums
            low, high = min(low, 0), max(high, 0)
        return interval(f"the range of the {signal}", (low, high))

    def uses_globals(self, policy: Any) -> bool:
        """Whether the policy may draw from generators that are not its episode's own."""
        kind = kinds.kind_of(policy)
        return kind == "factory" or (kind in ("predict", "function") and not self.deterministic)

    def batch_for(self, policy: Any) -> int:
        kind = kinds.kind_of(policy)
        sampled = kind == "predict" and not self.deterministic
        if self.batch_size:
            return self.batch_size
        if kind == "factory" or (sampled and not kinds.samples_row_by_row(policy)):
            return 1
        return 2048 if self.bare and hasattr(self.family, "rules") else 64

    def can_share_out(self, policy: Any) -> bool:
        """Whether copies of the policy in several workers would still draw independent noise."""
        if self.deterministic or kinds.kind_of(policy) not in ("predict", "function"):
            return True
        return kinds.samples_row_by_row(policy)

    def describe(self, policy: Any) -> dict[str, Any]:
        """What a certificate records of the policy and its surroundings."""
        kind, rule = kinds.kind_of(policy), "deterministic" if self.deterministic else "sampled"
        return {
            "kind": kind,
            "name": kinds.name_of(policy),
            "action_rule": "own" if kind == "factory" else rule,
            "batch_size": self.batch_for(policy) if self.uses_globals(policy) else None,
            "wrap": kinds.name_of(self.wrap) if self.wrap else None,
            "mentor": None if self.mentor is None else kinds.name_of(self.mentor),
            "lifetime": self.lifetime,
        }
