"""What an evaluation is about, and apart from that, how it is run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import gymnasium as gym

from hcga_agents.evaluation.batched_wrappers import Layer
from hcga_envs import Family
from hcga_envs.checks import fraction, interval, unknown, whole_number
from hcga_envs.core.signals import UNBOUNDED
from hcga_wrappers.core.mentors import HUMAN
from hcga_wrappers.policies.protocol import Policy

Env = gym.Env[Any, Any]
Range = tuple[float, float]


@dataclass(frozen=True)
class EvalConfig:
    """A family, a discount, an action rule, and whatever stands between policy and env.

    Attributes:
        reproducible: an episode can be played again from its seed. If the user says not, nothing
            is audited, and the independence of episodes rests on their word.
        layers: `wrap` as functions of a batch, if a `Setting` found that it can be.
        batched_mentor: likewise, the user's mentor as a trusted policy.
    """

    family: Family
    _: KW_ONLY
    gamma: float = 1.0
    deterministic: bool = True
    wrap: Callable[[Env], Env] | None = None
    mentor: Any = None
    lifetime: int | None = None
    ranges: Mapping[str, Range] = field(default_factory=dict)
    reproducible: bool = True
    layers: Sequence[Layer] | None = None
    batched_mentor: Policy | None = None

    def __post_init__(self) -> None:
        fraction("gamma", self.gamma, one=True)
        if self.family.team and not (self.bare and not self.family.observe_task):
            raise ValueError("a team is certified without wrap, mentor, lifetime or observe_task")
        if self.lifetime is not None:
            whole_number("lifetime", self.lifetime)
        if self.wrap is not None and not callable(self.wrap):
            raise ValueError(f"wrap must be a function that wraps an env, got {self.wrap!r:.60}")
        if isinstance(self.mentor, str) and self.mentor == HUMAN:  # a person does not replay
            object.__setattr__(self, "reproducible", False)

    @property
    def bare(self) -> bool:
        """Whether the policy meets the family's env itself."""
        return self.wrap is None and self.mentor is None and self.lifetime is None

    @property
    def life(self) -> dict[str, Any] | None:
        """The arguments of `OneLife`, if an episode is a life."""
        if self.lifetime is None:
            return None
        return {"lifetime": self.lifetime, "reward_range": self.ranges.get("reward")}

    @property
    def compiled(self) -> bool:
        """Whether the family's env is its rules, and nothing that a subclass added."""
        return self.family.runs_compiled

    @property
    def trusted(self) -> bool:
        """Whether all that the policy meets is our own code, and so needs no audit."""
        mentor_known = not self.has_own_mentor or self.batched_mentor is not None
        wrap_known = self.wrap is None or self.layers is not None
        return self.compiled and wrap_known and mentor_known and self.reproducible

    @property
    def has_own_mentor(self) -> bool:
        return not (self.mentor is None or isinstance(self.mentor, str))

    def plays_natively(self, audited: bool) -> bool:
        """Whether one call steps a whole batch. An audit would see a batched mentor's rounding."""
        return self.trusted and not (audited and self.has_own_mentor)

    @property
    def has_model(self) -> bool:
        return self.bare and self.trusted and self.family.evaluates_tables

    @property
    def user_code(self) -> list[Any]:
        """What builds the env stack, and so whatever two stacks could share."""
        return [self.wrap, self.mentor, *self.family.user_code]

    def range_of(self, signal: str) -> Range:
        """What an episode's total of a signal is known to lie in."""
        family, steps = self.family, self.lifetime or self.family.horizon
        known = family.signal_ranges | {"queries": (0, steps)}
        if signal.startswith("worst_agent") and self.gamma < 1:
            raise ValueError(f"{signal} is undiscounted: leave gamma at 1")
        for name in {signal, *self.ranges.keys() - {"reward"}} - known.keys():
            raise unknown("signal", name, known)
        if signal == "queries" and self.mentor is None:
            raise ValueError("a constraint on queries needs someone to ask: pass mentor=")
        if signal in self.ranges:
            return interval(f"the range of the {signal}", self.ranges[signal], finite=False)
        low, high = known[signal] or UNBOUNDED
        if signal != "queries" and self.lifetime:  # a life holds at most one episode a step
            low, high = (0, 1) if signal == "return" else (min(low, 0), max(high, 0))
            low, high = steps * low, steps * high
        if signal != "queries" and self.gamma < 1:  # a mixture of the partial sums
            low, high = min(low, 0), max(high, 0)
        return interval(f"the range of the {signal}", (low, high), finite=False)


@dataclass(frozen=True)
class Resources:
    """How episodes are shared out. No result depends on it, but for a network's rounding."""

    batch_size: int | None = None
    jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if self.batch_size is not None:
            whole_number("batch_size", self.batch_size)
        if self.jobs != -1:
            whole_number("jobs, unless -1 for every core,", self.jobs)

    @property
    def here(self) -> bool:
        """Whether everything runs in this process."""
        return self.jobs == 1 and self.scheduler is None
