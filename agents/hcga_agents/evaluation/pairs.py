"""Playing a policy and its baseline on the same tasks, with the same noise."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from hcga_agents.evaluation.evaluator import Evaluator
from hcga_agents.evaluation.samples import Samples
from hcga_agents.evaluation.setting import Setting
from hcga_envs import Task
from hcga_wrappers.policies.protocol import Policy


@dataclass(frozen=True)
class Wrapped:
    """A policy with wrappers of its own, for a baseline or one of `choose`'s candidates.

    Attributes:
        policy: any that `certify` takes.
        wrap: puts its wrappers on an env, in place of the test's `wrap`. None is no wrappers.

    Examples:
        >>> import gymnasium as gym
        >>> Wrapped(lambda one_hot: 1, gym.wrappers.FlattenObservation).wrap.__name__
        'FlattenObservation'
    """

    policy: Any
    wrap: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class Entrant:
    """A policy, and the setting that it is played in."""

    policy: Policy
    setting: Setting

    @classmethod
    def of(cls, source: Any, setting: Setting) -> Self:
        if isinstance(source, Wrapped):
            config = replace(setting.config, wrap=source.wrap, layers=None)
            source, setting = source.policy, Setting(config, setting.resources)
        return cls(setting.adapt(source), setting)

    @property
    def weights(self) -> tuple[str | None, str | None]:
        """The hashes of the policy and of its mentor."""
        mentor = self.setting.mentor
        return self.policy.sha256, mentor.sha256 if mentor else None


class Evaluators(contextlib.ExitStack):
    """A policy's evaluator, and its baseline's if it has one. Leaving audits both."""

    def __init__(self, own: Evaluator, baseline: Evaluator | None = None) -> None:
        super().__init__()
        self.own, self.baseline = self.enter_context(own), baseline and self.enter_context(baseline)

    def sample(
        self, tasks: Sequence[Task], episodes: int, key: int, start: int, exact: bool
    ) -> Samples:
        samples = self.own.sample(tasks, episodes, key, start, exact)
        if self.baseline is None:
            return samples
        self.own.make_room()
        with naming("the baseline"):
            theirs = self.baseline.sample(tasks, episodes, key, start, exact)
        self.baseline.make_room()
        return replace(samples, baseline=theirs)


def unwrapped(policy: Any, wrap: Any) -> tuple[Any, Any]:
    """A policy and its `wrap`, whether or not they came as one."""
    return (policy.policy, policy.wrap) if isinstance(policy, Wrapped) else (policy, wrap)


@contextlib.contextmanager
def naming(who: str) -> Iterator[None]:
    """Say which of several policies an error is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{who}: {error}") from error
