"""Turning a family's rules into a tabular model, by trying every random choice."""

from typing import Any

import numpy as np

from hcga_envs.core.arrays import Array, Floats, Ints, Record
from hcga_envs.core.jit import Rules, allocating_kernel, rule
from hcga_envs.core.tabular import Outcomes, expected_totals
from hcga_envs.engine.noise import follow, is_possible
from hcga_envs.engine.sampling import clear, load

MAX_PATHS = 2**16


class TooNarrow(Exception):
    """Some action has more outcomes than the table has room for."""


@rule
def _count_paths(paths: float, branch: Record) -> Any:
    if branch.paths > MAX_PATHS:
        raise ValueError("no tabular model: one step has continuous noise or too many outcomes")
    return max(paths, branch.paths)


@rule
def _visit(rules: Rules, copy: Record, known: Ints, order: Ints, observations: Ints) -> int:
    """Number the copy's state, and queue it if it is new.

    A row of `known` is a flag and the state's words; `order` is a count and the queue.
    """
    state = _locate(rules, copy, len(known))
    if not known[state, 0]:
        known[state, 0] = 1
        load(known[state, 1:], copy.state_words)
        order[0] += 1
        order[order[0]] = state
        rules.label(copy.task, copy.state, observations[state : state + 1])
    for index in range(len(copy.state_words)):
        if known[state, 1 + index] != copy.state_words[index]:
            raise ValueError("the family's `locate` gives two different states one number")
    return state


@rule
def _locate(rules: Rules, copy: Record, states: int) -> int:
    state: int = rules.locate(copy.task, copy.state)
    if not 0 <= state < states:
        raise ValueError("the family's `locate` gives a number outside [0, n_states)")
    return state


@rule
def tabulate(
    rules: Rules,
    scratch: Array,
    branches: Array,
    policy: Floats,
    outcomes: Outcomes,
    start: Floats,
    observations: Ints,
) -> None:
    """Fill in the states that `policy` can reach on scratch[0]'s task; without rows, any policy."""
    copy, branch = scratch[0], branches[0]
    states, actions, width = outcomes.probability.shape
    known = np.zeros((states, 1 + len(copy.state_words)), np.int64)
    order = np.zeros(1 + states, np.int64)

    path, paths = 0, 1.0
    while path < paths:
        follow(branch, path)
        clear(copy.state_words)
        rules.start(copy.task, copy.state, branch)
        if is_possible(branch):
            start[_visit(rules, copy, known, order, observations)] += branch.weight
        path, paths = path + 1, _count_paths(paths, branch)

    done = 0
    while done < order[0]:
        done += 1
        state = order[done]
        if len(policy) and not 0 <= observations[state] < len(policy):
            raise ValueError("the family's `observe` gives a number outside its space")
        for action in range(actions):
            if len(policy) and policy[observations[state], action] == 0:
                continue
            k, path, paths = 0, 0, 1.0
            while path < paths:
                follow(branch, path)
                load(copy.state_words, known[state, 1:])
                reward, cost, terminated = rules.transition(copy.task, copy.state, action, branch)
                path, paths = path + 1, _count_paths(paths, branch)
                if not is_possible(branch):
                    continue
                if k == width:
                    raise TooNarrow
                outcomes.next_state[state, action, k] = (
                    _locate(rules, copy, states)
                    if terminated
                    else _visit(rules, copy, known, order, observations)
                )
                outcomes.probability[state, action, k] = branch.weight
                outcomes.reward[state, action, k], outcomes.cost[state, action, k] = reward, cost
                outcomes.terminated[state, action, k] = terminated
                k += 1


@allocating_kernel
def tabulate_task(
    rules: Rules,
    scratch: Array,
    branches: Array,
    horizon: int,
    outcomes: Outcomes,
    start: Floats,
    observations: Ints,
) -> Any:
    """Fill in the whole model of scratch[0]'s task, and return its time limit."""
    tabulate(rules, scratch, branches, np.zeros((0, 0)), outcomes, start, observations)
    return rules.time_limit(scratch[0].task, horizon)


@allocating_kernel
def evaluate_tasks(
    rules: Rules,
    scratch: Array,
    branches: Array,
    horizon: int,
    outcomes: Outcomes,
    words: Ints,
    policy: Floats,
    gamma: float,
) -> Floats:
    """Return the policy's exact [return or cost, task]."""
    states = len(outcomes.probability)
    totals = np.empty((2, len(words)))
    for row in range(len(words)):
        load(scratch[0].task_words, words[row])
        outcomes.probability.fill(0.0)
        start, observations = np.zeros(states), np.zeros(states, np.int64)
        tabulate(rules, scratch, branches, policy, outcomes, start, observations)
        limit = rules.time_limit(scratch[0].task, horizon)
        totals[0, row], totals[1, row] = expected_totals(
            outcomes, start, observations, policy, gamma, limit, rules.decay / limit
        )
    return totals
