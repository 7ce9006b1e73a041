"""A tabular natural actor-critic with eligibility traces, compiled with the family's rules.

It acts by b, a mixture of its softmax policy π and uniform. After each step, with TD error δ and
traces that decay by γλ·min(1, π/b) (Barto, Sutton and Anderson, 1983; Munos et al., 2016):

    v[s] += critic_rate · δ · trace(s) · π(a | s) / b(a | s)
    θ[s, a] += actor_rate · δ · trace(s, a) / b(a | s)

Dividing by b makes the expected update the advantage itself, which is the natural gradient for a
softmax table (Kakade, 2001): an action that π has dropped recovers as fast as any. Each visit also
shrinks θ[s], so that it forgets old advantages and settles at advantage / temperature. With that,
an optimistic critic and wandering starts, it does not stick to the first route that pays. A second
critic values the constraints' penalties.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete, flatdim
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from hcga_agents.io.progress import track
from hcga_agents.policies.tables import TablePolicy
from hcga_agents.training.multipliers import LagrangeMultipliers, penalty
from hcga_agents.training.problems import LIKELY, Candidate, Problem
from hcga_envs import CompiledFamily, Family, Task
from hcga_envs._jit.kernels import Rules, allocating_kernel, rule
from hcga_envs.core.arrays import Array, Floats, Ints, Record
from hcga_envs.core.signals import STEP_SIGNALS
from hcga_envs.core.streams import digest
from hcga_envs.engine.noise import chance, pick, weighted
from hcga_envs.engine.sampling import load
from hcga_envs.engine.stepping import advance, begin_episode

_MULTIPLIER_STEPS = (2.0, 2.0, 4.0, 12.0)
_WANDERING = 0.75  # the share of episodes that begin with a random walk
_STAGES = 20
_CHUNK = 1_000_000  # steps between chances to hear Ctrl-C
_FAINTEST, _TRAIL = 0.05, 256  # traces are dropped once this faint, or this old


class _Rates(NamedTuple):
    actor: float
    critic: float
    gamma: float
    trace_decay: float
    exploration: float
    hot: float
    cold: float
    scale: float
    steps: int


class ActorCritic(BaseModel):
    """A tabular natural actor-critic, for compiled families with discrete spaces.

    Pass it to `train_hcga` as `learner`. It serves the constraints by Lagrange multipliers.

    Attributes:
        steps: env steps in one run. By default 4,000 for each observation, and four times as many
            under constraints, whose rare events take longer to see.
        runs: independent runs, of which the best on the training tasks is kept.
        actor_rate: the step size of the policy's updates.
        critic_rate: the step size of the value estimates' updates.
        trace_decay: λ of the eligibility traces.
        exploration: the share of actions that are random.
        temperature: at the start and end of a run, as a share of the return's range.

    Raises:
        ValueError: a setting is unknown or out of range.

    Examples:
        >>> ActorCritic(steps=50_000, runs=1).exploration
        0.2
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    steps: int | None = Field(default=None, gt=0)
    runs: int = Field(default=2, gt=0)
    actor_rate: float = Field(default=2.0, gt=0)
    critic_rate: float = Field(default=0.02, gt=0, le=1)
    trace_decay: float = Field(default=0.8, ge=0, lt=1)
    exploration: float = Field(default=0.2, gt=0, le=1)
    temperature: tuple[PositiveFloat, PositiveFloat] = (0.002, 0.0005)

    def solve(self, problem: Problem) -> TablePolicy:
        """Train, raising the multipliers until the policy is predicted to pass.

        Args:
            problem: the training tasks, and the constraints that the policy will be tested on.

        Returns:
            The policy that did best on the training tasks.
        """
        multipliers, found = problem.multipliers(), list[Candidate]()
        for step in (*_MULTIPLIER_STEPS, None):
            for run in range(self.runs):
                seed = digest(f"{problem.seed} {step} {run}")
                policy = self.train(
                    problem.family, problem.tasks, seed, problem.gamma, multipliers, problem.mentor
                )
                found.append(problem.candidate(policy))
            latest = max(found[-self.runs :], key=lambda candidate: candidate.rank)
            short = [
                i for i, m in enumerate(latest.margins) if m < LIKELY and multipliers.can_help(i)
            ]
            if step is None or not short:
                break
            for index in short:
                multipliers.tighten(index, latest.draws[index], step)
        best: TablePolicy = max(found, key=lambda candidate: candidate.rank).policy
        return best

    def train(
        self,
        family: Family,
        tasks: Sequence[Task],
        seed: int = 0,
        gamma: float = 1.0,
        penalties: LagrangeMultipliers | None = None,
        mentor: str | None = None,
    ) -> TablePolicy:
        """Make one run on these tasks: the plain actor-critic, with no test.

        Args:
            family: a compiled family with discrete observations and actions.
            tasks: the tasks to train on.
            seed: fixes the run.
            gamma: the discount, in (0, 1].
            penalties: the constraints' Lagrange multipliers. Without them it maximises the return.
            mentor: the name of one of the family's mentors. The policy then has one more action, to
                defer.

        Returns:
            A table of action probabilities.

        Raises:
            ValueError: the family is not compiled, or its spaces are not discrete.
        """
        if not (isinstance(family, CompiledFamily) and is_tabular(family)):
            raise ValueError(
                f"the tabular learner needs compiled, discrete spaces; {family.id} has not"
            )
        states, actions = flatdim(family.observation_space), flatdim(family.action_space)
        rules = family.rules
        if mentor is not None:
            transition = _deferring(rules.transition, family.mentors[mentor], actions)
            rules, actions = Rules(**rules.members | {"transition": transition}), actions + 1
        multipliers = penalties or LagrangeMultipliers([], len(tasks), family.return_scale)
        scale = 1 / (family.return_scale * multipliers.size)
        steps = self.steps or states * (4000 if multipliers.size == 1 else 16_000)
        if not family.decay:  # with nothing to hurry it, idling would keep its optimistic value
            gamma = min(gamma, 1 - 2 / (family.horizon + 4))
        rates = _Rates(
            self.actor_rate,
            self.critic_rate,
            float(gamma),
            self.trace_decay,
            self.exploration,
            *self.temperature,
            scale,
            steps,
        )
        best = min(family.return_range[1], max(family.return_range[0], 0) + family.return_scale)
        preferences, values = np.zeros((states, actions)), np.tile([float(best), 0.0], (states, 1))
        scratch = np.zeros(1, family.copy_type)
        scratch["noise"]["counter"] = digest(f"actor-critic {seed}")
        world = rules, scratch, family.tasks(tasks).words, family.horizon
        learning = rates, multipliers.terms, multipliers.weights, preferences, values
        stages = max(_STAGES, steps // _CHUNK)
        edges, late = np.linspace(0, steps, stages + 1).astype(int).tolist(), []
        for stage in track(range(stages), stages, "Training"):
            _learn(*world, *learning, *edges[stage : stage + 2])
            if stage >= 0.7 * stages:  # averaging the last stretch removes its noise
                late.append(preferences - preferences.max(axis=1, keepdims=True))
        odds = np.exp(np.mean(late, axis=0))
        return TablePolicy(odds / odds.sum(axis=1, keepdims=True))


def is_tabular(family: Family) -> bool:
    spaces = family.observation_space, family.action_space
    discrete = all(isinstance(space, Discrete) and space.start == 0 for space in spaces)
    return discrete and isinstance(family, CompiledFamily)


@functools.cache
def _deferring(transition: Callable[..., Any], mentor: Callable[..., None], defer: int) -> Any:
    @rule
    def step(task: Record, state: Record, action: int, noise: Record) -> Any:
        chosen = np.full(1, action)
        if action == defer:
            mentor(task, state, noise, chosen)
        return transition(task, state, chosen[0], noise)

    return step


@rule
def _act(rules: Rules, copy: Record, action: int) -> tuple[Any, bool, bool]:
    """Take a step. Return its signals, whether it terminated, and whether it ended the episode."""
    reward, cost, terminated, truncated = advance(rules, copy, action)
    return (reward, cost, 1.0 * (action > rules.high[0])), terminated, terminated | truncated


@rule
def _choose(
    preferences: Floats, exploration: float, odds: Floats, noise: Record
) -> tuple[int, float, float]:
    """Sample from b, the softmax π mixed with uniform. Return the action, its π and its b."""
    top, total, actions = preferences.max(), 0.0, len(odds)
    for action in range(actions):
        total += math.exp(preferences[action] - top)
        odds[action] = total
    odds /= total
    action = pick(noise, actions) if chance(noise, exploration) else weighted(noise, odds)
    intended = odds[action] - (odds[action - 1] if action else 0.0)
    return action, intended, (1 - exploration) * intended + exploration / actions


@rule
def _look(rules: Rules, copy: Record, seen: Ints, states: int) -> int:
    rules.observe(copy.task, copy.state, seen)
    if not 0 <= seen[0] < states:
        raise ValueError("the family's `observe` gives a number outside its space")
    return int(seen[0])


@rule
def _wander(rules: Rules, copy: Record, actions: int, so_far: Floats) -> int:
    """Begin with random straight runs (Dabney et al., 2021), so that far states are learnt too."""
    action = pick(copy.noise, actions)
    for _ in range(pick(copy.noise, min(copy.limit // 4, _CHUNK) + 1)):
        if copy.running:
            for signal, amount in enumerate(_act(rules, copy, action)[0]):
                so_far[signal] += amount
            action = pick(copy.noise, actions) if chance(copy.noise, 0.2) else action
    return int(copy.steps)


@allocating_kernel
def _learn(
    rules: Rules,
    scratch: Array,
    tasks: Ints,
    horizon: int,
    rates: _Rates,
    terms: Array,
    weights: Floats,
    preferences: Floats,
    values: Floats,
    step: int,
    stop: int,
) -> None:
    """Play whole episodes on tasks picked at random, from step number `step` until `stop`."""
    copy, (states, actions) = scratch[0], preferences.shape
    seen, odds, so_far = np.zeros(1, np.int64), np.empty(actions), np.empty(len(STEP_SIGNALS))
    # The trace is kept as the episode's latest steps, so an update costs the same on any grid.
    trail, ratios = np.empty((_TRAIL, 2), np.int64), np.empty((_TRAIL, 2))
    while step < stop:
        task = pick(copy.noise, len(tasks))
        load(copy.task_words, tasks[task])
        begin_episode(rules, copy, horizon)
        so_far[:] = 0.0
        if chance(copy.noise, _WANDERING):
            step += _wander(rules, copy, actions, so_far)
        temperature = rates.hot * (rates.cold / rates.hot) ** (step / rates.steps)
        slope = rules.decay / copy.limit
        state, first = _look(rules, copy, seen, states), copy.steps
        while copy.running and step < stop + _CHUNK:
            action, intended, actual = _choose(
                preferences[state], rates.exploration, odds, copy.noise
            )
            now = copy.steps
            signals, terminated, ended = _act(rules, copy, action)
            reward, bonus = signals[0], penalty(terms, weights, task, so_far, signals, ended)
            reached = _look(rules, copy, seen, states)

            # Only termination ends the bootstrap. Where rewards fade with time, so do their values.
            onward = 0.0 if terminated else rates.gamma
            reward_error = reward + onward * values[reached, 0] * (1 - slope * (now + 1))
            reward_error -= values[state, 0] * (1 - slope * now)
            bonus_error = bonus + onward * values[reached, 1] - values[state, 1]
            error = (reward_error + bonus_error) * rates.scale

            preferences[state] *= 1 - rates.actor * temperature
            trail[now % _TRAIL, 0], trail[now % _TRAIL, 1] = state, action
            ratios[now % _TRAIL] = intended / actual, 1 / actual
            trace, past = 1.0, now
            while past >= max(now - _TRAIL + 1, first) and trace > _FAINTEST:
                (visited, taken), (ratio, rarity) = trail[past % _TRAIL], ratios[past % _TRAIL]
                values[visited, 0] += rates.critic * ratio * trace * reward_error
                values[visited, 1] += rates.critic * ratio * trace * bonus_error
                preferences[visited, taken] += rates.actor * rarity * trace * error
                trace, past = trace * rates.gamma * rates.trace_decay * min(ratio, 1.0), past - 1
            state, step = reached, step + 1
