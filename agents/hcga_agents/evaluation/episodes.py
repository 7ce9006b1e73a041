"""One episode, step by step."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hcga_agents.evaluation.config import EvalConfig
from hcga_agents.evaluation.player import Player, Trace
from hcga_envs import Task
from hcga_envs.core.actions import snapshot
from hcga_envs.core.arrays import Floats
from hcga_wrappers.policies.protocol import row_of


@dataclass(frozen=True, eq=False)
class Episode:
    """An episode as the family's env saw it, beneath any wrappers. `replay_episode` gives one.

    Attributes:
        task: its task.
        seed: the seed of its reset.
        observations: the first observation, and that after each step.
        actions: what the env was given on each step, by the policy or its mentor.
        rewards: each step's reward.
        costs: each step's cost.
    """

    task: Task
    seed: int
    observations: list[Any] = field(repr=False)
    actions: list[Any] = field(repr=False)
    rewards: Floats = field(repr=False)
    costs: Floats = field(repr=False)
    config: EvalConfig = field(repr=False)

    @classmethod
    def of(cls, trace: Trace, player: Player) -> "Episode":
        """Spell out a recorded episode. One from a compiled batch has only its actions so far."""
        log = trace.log
        if log is None:
            with player.isolated(trace.seed):
                stack, _ = player.begin(trace.task, trace.seed, logged=True)
                for step in range(len(trace.actions)):
                    if not stack.meter.ended:
                        stack.step(snapshot(row_of(trace.actions, step)))
            log = stack.meter.log or []
        given, advice, observations, rewards, costs, _ = zip(*log, strict=True)
        if player.config.mentor is not None:
            own = player.stack_for(trace.seed).meter.get_wrapper_attr("own_part")
            given = (None, *map(own, given[1:]))
        actions = [mine if his is None else his for mine, his in zip(given, advice, strict=True)]
        signals = np.array([rewards[1:], costs[1:]], float)
        return cls(
            trace.task[0],
            trace.seed,
            [*observations],
            actions[1:],
            signals[0],
            signals[1],
            player.config,
        )
