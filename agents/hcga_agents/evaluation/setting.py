"""Where a policy is to act: the spaces and wrappers that a configuration comes to."""

import contextlib
import dis
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym

from hcga_agents.evaluation.batched_wrappers import as_layers
from hcga_agents.evaluation.config import EvalConfig, Resources
from hcga_agents.evaluation.stack import Stack
from hcga_agents.policies.tables import TablePolicy, read_table
from hcga_envs.core.actions import snapshot
from hcga_envs.core.generators import Generators, sole_use_of_globals
from hcga_envs.core.reachable import reachable
from hcga_envs.core.streams import Reserved
from hcga_wrappers.policies.adapting import as_policy
from hcga_wrappers.policies.protocol import Interface, Policy, name_of, row_of


@dataclass(frozen=True)
class Setting:
    """A configuration with the resources to run it. Users' policies are adapted here, once."""

    config: EvalConfig
    resources: Resources = field(default_factory=Resources)

    def __post_init__(self) -> None:
        """Find out whether the wrappers and the mentor can run on a compiled family's batch."""
        config = self.config
        if config.compiled and (config.wrap is not None or config.has_own_mentor):
            (stack, drew), mentor = self._built, self.mentor
            fits = (
                mentor
                and mentor.trusted
                and mentor.batched
                and mentor.action_rule == "deterministic"
            )
            found = replace(
                config,
                layers=as_layers(stack.chain) if stack.is_unpatched and not drew else None,
                batched_mentor=mentor if fits else None,
            )
            object.__setattr__(self, "config", found)

    def adapt(self, source: Any) -> Policy:
        """Check that a user's policy fits, and give it the `Policy` protocol."""
        interface = self.interface
        source = read_table(source, interface.observation_space, interface.action_space)
        if hasattr(source, "as_policy"):
            return as_policy(source, interface)
        with sole_use_of_globals(), Generators.used_by(source).preserved():  # it may be tried out
            _check_it_observes(source, self.config)
            return as_policy(source, interface)

    def has_exact_values(self, policy: Policy) -> bool:
        """Whether the family's model can say what this policy is worth on a task."""
        if not (type(policy.source) is TablePolicy and self.config.has_model):
            return False
        family: Any = self.config.family
        if policy.source.starts != (family.observation_space.start, family.action_space.start):
            return False
        if not family.is_built_in:
            try:
                family.evaluate(policy.source.table(self.config.deterministic), family.sample(1, 0))
            except ValueError as error:
                if "continuous noise" in str(error):
                    return False
                raise
        return True

    @property
    def wrappers(self) -> list[str]:
        """The names of the user's wrappers, from the inside out."""
        return [] if self.config.wrap is None else self._stack.wrappers

    @property
    def mentor(self) -> Policy | None:
        """The user's own mentor, if there is one."""
        if not self.config.has_own_mentor:
            return None
        mentor: Policy = self._stack.meter.get_wrapper_attr("mentor")
        return mentor

    @property
    def allows_batches(self) -> bool:
        """A mentor of unknown kind could remember one episode in another."""
        return self.config.reproducible and (self.mentor is None or self.mentor.trusted)

    @property
    def _stack(self) -> Stack:
        return self._built[0]

    @functools.cached_property
    def _built(self) -> tuple[Stack, bool]:
        """A stack that is never played, and whether building it drew random numbers."""
        config = self.config
        with contextlib.ExitStack() as isolation:
            drew: Callable[[], bool] = bool
            if config.wrap is not None or not config.trusted:
                isolation.enter_context(sole_use_of_globals())
                drew = isolation.enter_context(Generators.used_by(config.wrap).seeded(0))
            with contextlib.closing(Stack(config)) as stack:  # its wrappers may need a simulator
                return stack, drew()

    @functools.cached_property
    def interface(self) -> Interface:
        config, family = self.config, self.config.family
        example, native = functools.cache(self._example), config.bare and config.compiled
        if (team := family.team) or native:
            spaces = (
                (team.agent_observation_space, team.agent_action_space)
                if team
                else (family.observation_space, family.action_space)
            )
            return Interface(
                *spaces, deterministic=config.deterministic, example=example, native_batches=native
            )
        env, layers = self._stack.env, [each for each in config.user_code if isinstance(each, type)]
        wrappers = None if config.wrap is None else (config.wrap, env)
        return Interface(
            env.observation_space,
            env.action_space,
            deterministic=config.deterministic,
            has_masks=self._stack.has_masks,
            wrappers=wrappers,
            wrapper_names=self.wrappers,
            example=example,
            layers=layers,
            native_batches=config.plays_natively(audited=True),
        )

    def _example(self) -> tuple[Any, Any]:
        with contextlib.closing(Stack(self.config)) as stack:
            task = self.config.family.sample(1, 0, Reserved("audit"))
            shown = snapshot(stack.reset(task, 0, logged=True))
            raw = (stack.meter.log or [])[-1][2]
        return (row_of(raw, 0), row_of(shown, 0)) if self.config.family.team else (raw, shown)


def _check_it_observes(source: Any, config: EvalConfig) -> None:
    """Refuse a controller that reads an env of its own, which no test steps, and nothing else."""
    act = getattr(source, "act", source)
    act = act if inspect.isroutine(act) else getattr(act, "__call__", None)  # noqa: B004
    if (code := getattr(act, "__code__", None)) is None or "action_space" in code.co_names:
        return
    observation = code.co_varnames[: code.co_argcount][inspect.ismethod(act) :][:1]
    used = {*code.co_cellvars}
    for step in dis.get_instructions(code):
        if "FAST" in step.opname:
            used.update(step.argval if isinstance(step.argval, tuple) else [step.argval])
    if observation and observation[0] not in {*used, "seed"}:
        tested = set(map(id, reachable(*config.user_code, code=True)))
        for part in reachable(source, code=True):
            if issubclass(type(part), gym.Env) and id(part) not in tested:
                raise ValueError(
                    f"{name_of(source)} ignores its observation and holds an env of its own, which "
                    "the test does not step: have it act on the observation, and show it any "
                    "hidden state with wrap="
                )
