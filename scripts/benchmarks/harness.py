"""Timing ours against peers in the same run."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass

import numpy as np

# Does some work and returns how many units (steps, decisions, …) that was. One that must time
# itself, such as a peer in another interpreter, returns (units, seconds).
Work = Callable[[], float | tuple[float, float]]


@dataclass(frozen=True)
class Contest:
    """One row of the table: our rate over the fastest peer's."""

    name: str
    ours: Work
    peers: Mapping[str, Work]
    _: KW_ONLY
    unit: str = "steps"
    rounds: int = 5
    seconds: float = 0.15  # each round repeats the work for at least this long
    warm_up: bool = True

    def rates(self) -> dict[str, float]:
        """Median units a second. Contestants take turns, so that drift affects all alike."""
        contestants = {"ours": self.ours, **self.peers}
        for work in contestants.values() if self.warm_up else ():
            work()
        rounds = [
            [_rate(work, self.seconds) for work in contestants.values()] for _ in range(self.rounds)
        ]
        return dict(
            zip(contestants, map(statistics.median, zip(*rounds, strict=True)), strict=True)
        )


def _rate(work: Work, at_least: float) -> float:
    units = seconds = 0.0
    while seconds <= at_least:
        start = time.perf_counter()
        done = work()
        done, took = done if isinstance(done, tuple) else (done, time.perf_counter() - start)
        units, seconds = units + done, seconds + took
    return units / seconds


def stepping(env, steps: int = 2000) -> Work:
    """Random actions through a single env's `step`, with a reset after each episode."""
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]
    env.reset(seed=0)

    def work():
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return steps

    return work


def vector_stepping(envs, n: int, steps: int = 200) -> Work:
    """Random actions through a vector env's `step`. envpool's envs work too."""
    space = getattr(envs, "single_action_space", None) or envs.action_space
    rng, shape = np.random.default_rng(0), (steps, n, *space.shape)
    if hasattr(space, "n"):
        actions = rng.integers(space.n, size=shape)
    else:
        actions = rng.uniform(space.low, space.high, shape).astype(space.dtype)
    envs.reset()

    def work():
        for batch in actions:
            envs.step(batch)
        return steps * n

    return work
