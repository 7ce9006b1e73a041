"""Drawing tasks from μ, and listing them all, in compiled code."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hcga_envs._jit.kernels import Rules, allocating_kernel, kernel, rule
from hcga_envs.core.arrays import Array, Floats, Ints, Record
from hcga_envs.core.distributions import (
    Choice,
    Distribution,
    Integers,
    LogUniform,
    TruncatedNormal,
    Uniform,
    probabilities,
)
from hcga_envs.core.streams import LABEL_LIMIT
from hcga_envs.engine.noise import (
    chance,
    follow,
    is_possible,
    pick,
    scramble,
    subkey,
    uniform,
    weighted,
)

WHOLE, SEEN, UNSEEN = range(3)  # the part of μ to draw from
TASKS, NOISE, ADVICE = range(3)  # the streams beneath one seed and split

_CONSTANT, _UNIFORM, _LOG_UNIFORM, _TRUNCATED_NORMAL, _INTEGERS, _CHOICE = range(6)
_DISTRIBUTION = np.dtype(
    [("kind", "i4"), ("integer", "?"), *((name, "f8") for name in ("low", "high", "mean", "std"))],
    align=True,
)


class Source(NamedTuple):
    """μ as arrays. A `pool` of tasks takes the place of distributions; `cumulative` weighs it."""

    distributions: Array
    choices: Floats
    cumulative: Floats
    pool: Ints
    part: int
    layout_start: int = 0  # the task's words before this one do not decide its part

    @classmethod
    def of_distributions(
        cls, distributions: Mapping[str, Distribution], values: np.dtype[Any], part: int
    ) -> "Source":
        rows = np.zeros(len(distributions), _DISTRIBUTION)
        choices: list[float] = []
        cumulative: list[float] = []
        for index, (name, distribution) in enumerate(distributions.items()):
            integer = values[name].kind == "i"
            if isinstance(distribution, Choice):
                end = len(choices) + len(distribution.choice)
                rows[index] = _CHOICE, integer, len(choices), end, 0, 0
                choices += distribution.choice
                cumulative += _cumulative(distribution.weights, len(distribution.choice)).tolist()
            else:
                kind, *numbers = _encode(distribution)
                rows[index] = kind, integer, *numbers
        no_pool = np.zeros((0, 0), np.int64)
        return cls(rows, np.array(choices, float), np.array(cumulative, float), no_pool, part)

    @classmethod
    def of_pool(cls, pool: Ints, weights: Any, part: int) -> "Source":
        return cls(
            np.zeros(0, _DISTRIBUTION), np.zeros(0), _cumulative(weights, len(pool)), pool, part
        )


def _cumulative(weights: Any, count: int) -> Floats:
    sums = np.cumsum(probabilities(weights, count))
    return sums / float(sums[-1])


def _encode(distribution: Distribution) -> tuple[int, float, float, float, float]:
    low, high = distribution.extremes[0], distribution.extremes[-1]
    if low == high:
        return _CONSTANT, low, low, 0, 0
    if isinstance(distribution, TruncatedNormal):
        # Beyond this reach the density is below e⁻⁴⁰ of its peak, so proposals are wasted there.
        reach = math.hypot(
            min(max(distribution.mean, low), high) - distribution.mean, 9 * distribution.std
        )
        low, high = max(low, distribution.mean - reach), min(high, distribution.mean + reach)
        return _TRUNCATED_NORMAL, low, high, distribution.mean, distribution.std
    kinds = {
        Uniform: _UNIFORM,
        LogUniform: _LOG_UNIFORM,
        Integers: _INTEGERS,
    }
    return kinds[type(distribution)], low, high, 0, 0


@rule
def _draw_value(distribution: Record, source: Source, noise: Record) -> Any:
    if distribution.kind == _UNIFORM:
        return uniform(noise, distribution.low, distribution.high)
    if distribution.kind == _CONSTANT:
        return distribution.low
    if distribution.kind == _INTEGERS:
        return distribution.low + pick(noise, int(distribution.high - distribution.low) + 1)
    if distribution.kind == _CHOICE:
        first, end = int(distribution.low), int(distribution.high)
        return source.choices[first + weighted(noise, source.cumulative[first:end])]
    if distribution.kind == _LOG_UNIFORM:
        value = math.exp(uniform(noise, math.log(distribution.low), math.log(distribution.high)))
        return min(max(value, distribution.low), distribution.high)
    peak = (
        min(max(distribution.mean, distribution.low), distribution.high) - distribution.mean
    ) / distribution.std
    while True:
        value = uniform(noise, distribution.low, distribution.high)
        if not chance(
            noise,
            1 - math.exp((peak**2 - ((value - distribution.mean) / distribution.std) ** 2) / 2),
        ):
            return value


@rule
def content_id(words: Ints, start: int) -> int:
    """Hash a task's words, taking those before `start` for 0.

    Each is scrambled on its own, so they overlap in the processor.
    """
    total = np.uint64(0)
    for index in range(len(words)):
        total += scramble(
            np.uint64(words[index] * (index >= start)) + scramble(np.uint64(index + 1))
        )
    return int(np.int64(total % np.uint64(LABEL_LIMIT)))


@rule
def in_part(task_id: Any, part: int) -> Any:
    """Say whether a task belongs to a part. A quarter of all ids are unseen."""
    return (part == WHOLE) | ((task_id % 4 == 0) == (part == UNSEEN))


@rule
def _belongs(copy: Record, source: Source) -> bool:
    if source.part == WHOLE:
        return True
    return bool(in_part(content_id(copy.task_words, source.layout_start), source.part))


@rule
def _propose_task(rules: Rules, copy: Record, source: Source, noise: Record) -> None:
    if len(source.pool):
        load(copy.task_words, source.pool[weighted(noise, source.cumulative)])
    else:
        clear(copy.task_words)
        for index in range(len(source.distributions)):
            distribution = source.distributions[index]
            value = np.float64(
                _draw_value(distribution, source, noise) + 0.0
            )  # −0 and 0 are one task
            copy.value_words[index] = (
                np.int64(value) if distribution.integer else value.view(np.int64)
            )
        rules.generate(copy.values, copy.task, noise)
    copy.task_id = content_id(copy.task_words, 0)


@rule
def draw_task(rules: Rules, copy: Record, source: Source, index: int) -> None:
    """Give `copy` task number `index` of its stream."""
    copy.noise.counter = subkey(copy.task_key, index)
    copy.draw = draw_label(copy.task_key, index)
    while True:
        _propose_task(rules, copy, source, copy.noise)
        if _belongs(copy, source):
            return


@rule
def draw_label(task_key: Any, index: int) -> int:
    """Number the draws of one stream in order, from a random origin."""
    return int(np.int64(task_key % np.uint64(LABEL_LIMIT // 2))) + index


@rule
def stream_key(seed: Any, salt: Any, stream: int) -> Any:
    return subkey(subkey(salt, seed), stream)


@rule
def load(words: Ints, source: Ints) -> None:
    for index in range(len(words)):
        words[index] = source[index]


@rule
def clear(words: Ints) -> None:
    for index in range(len(words)):
        words[index] = 0


@kernel
def draw_tasks(
    rules: Rules, scratch: Array, source: Source, seed: Any, salt: Any, start: int, words: Ints
) -> None:
    copy = scratch[0]
    copy.task_key = stream_key(seed, salt, TASKS)
    for row in range(len(words)):
        draw_task(rules, copy, source, start + row)
        load(words[row], copy.task_words)


@allocating_kernel
def content_ids(words: Ints, start: int) -> Ints:
    return np.array([content_id(row, start) for row in words], np.int64)


@kernel
def list_paths(
    rules: Rules,
    scratch: Array,
    branches: Array,
    source: Source,
    first: int,
    ids: Ints,
    weights: Floats,
) -> float:
    """Fill in the task id and weight of paths through μ's choices, from number `first` on.

    Return how many paths there are at least.
    """
    copy, branch, paths = scratch[0], branches[0], 1.0
    for row in range(len(ids)):
        follow(branch, first + row)
        _propose_task(rules, copy, source, branch)
        paths = max(paths, branch.paths)
        if is_possible(branch) and _belongs(copy, source):
            ids[row], weights[row] = copy.task_id, branch.weight
    return paths


@kernel
def follow_paths(
    rules: Rules, scratch: Array, branches: Array, source: Source, paths: Ints, words: Ints
) -> None:
    for row in range(len(paths)):
        follow(branches[0], paths[row])
        _propose_task(rules, scratch[0], source, branches[0])
        load(words[row], scratch[0].task_words)
