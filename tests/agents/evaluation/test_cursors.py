"""Cursors and schedules that a seeded reset rewinds."""

import itertools

import gymnasium as gym
import numpy as np
import pytest

from habits import register
from hcga_agents import evaluate


class Days(gym.Env):
    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Discrete(2)

    def __init__(self, kind):
        self.kind = kind

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.time = 0 if seed is not None else self.day + 1, 0
        if seed is not None:
            self.key, self.deck = seed, self.np_random.permutation(50)
            self.days = itertools.count() if self.kind == "iterator" else None
        self.level = {
            "cursor": lambda: self.day,
            "late": lambda: self.day > 50,
            "iterator": lambda: next(self.days),
            "offset": lambda: self.day + self.deck[0] / 10,
            "counter": lambda: 0,
            "keyed": lambda: np.random.default_rng([self.key, self.day]).integers(2),
            "shuffled": lambda: self.deck[self.day % 50],
        }[self.kind]()
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        reward = float(self.level + self.np_random.normal())
        return np.zeros(1, np.float32), reward, self.time == 3, False, {}


class Ramp(gym.ObservationWrapper):
    slope = 0.02

    def reset(self, seed=None, options=None):
        self.count = 0 if seed is not None else self.count + 1
        return super().reset(seed=seed, options=options)

    def observation(self, obs):
        return obs + np.float32(self.np_random.normal(0, self.slope * self.count))


class Counts(Ramp):
    slope = 0


@pytest.mark.parametrize("kind", ["cursor", "late", "iterator", "offset"])
def test_a_cursor_that_a_seed_rewinds_is_refused(kind):
    with pytest.raises(ValueError, match=r"the env .* rewinds \(see day.*Remedy: draw"):
        evaluate(lambda obs: 0, register(lambda: Days(kind)), 100, 0)


@pytest.mark.parametrize("kind", ["counter", "keyed", "shuffled"])
def test_a_cursor_that_is_idle_or_only_luck_gives_the_plain_loops_returns(kind):
    samples, env = evaluate(lambda obs: 0, register(lambda: Days(kind)), 100, 0), Days(kind)
    for row in samples.to_frame().to_dict("records"):
        env.reset(seed=row["seed"])
        assert sum(env.step(0)[1] for _ in range(3)) == pytest.approx(row["return"])


@pytest.mark.parametrize("family", ["CartPole-v1", "hcga/CartPole-v0"])
def test_a_wrappers_schedule_is_refused_only_if_it_matters(family):
    with pytest.raises(ValueError, match=r"the wrapper Ramp .* rewinds \(see count\)"):
        evaluate(lambda obs: 0, family, 20, 0, wrap=Ramp)
    plain, counted = (evaluate(lambda obs: 0, family, 20, 0, wrap=w) for w in (None, Counts))
    assert np.array_equal(plain.lengths, counted.lengths)


class Wandering(gym.Env):
    """Each reset moves `level` at random from where it was, and a seed puts it back."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, move):
        self.move = move

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.level = self.move(0.0 if seed is not None else self.level, self.np_random, seed)
        return 0, {}

    def step(self, action):
        return 0, float(np.exp(-(self.level**2))), True, False, {}


@pytest.mark.parametrize(
    "move",
    [
        lambda level, rng, seed: level + rng.normal(0, 0.05),
        lambda level, rng, seed: 1 - level if seed is None and rng.random() < 0.3 else level,
    ],
    ids=["random walk", "two regimes"],
)
def test_a_random_schedule_that_a_seed_rewinds_is_refused(move):
    with pytest.raises(ValueError, match="seeded reset rewinds"):
        evaluate(lambda obs: 0, register(lambda: Wandering(move)), 100, seed=0)


def test_a_walk_that_starts_from_its_own_long_run_law_is_played():
    def move(level, rng, seed):
        return rng.normal() if seed is not None else 0.6 * level + 0.8 * rng.normal()

    assert len(evaluate(lambda obs: 0, register(lambda: Wandering(move)), 100, seed=0)) == 100
