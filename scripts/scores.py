"""Mean episode totals, for the scripts that quote them."""

import numpy as np

EPISODES, SEED = 2000, 10**6


def score(family, policy):
    """Mean (return, cost) of "random", "mentor" or a function of a batch of observations."""
    envs = family.make_vec(EPISODES, split="test", threads=2 if family.runs_compiled else 1)
    envs.action_space.seed(SEED)
    named = {"random": lambda _: envs.action_space.sample(), "mentor": lambda _: envs.advise()}
    act = named.get(policy, policy)
    obs, _ = envs.reset(seed=SEED)
    totals, playing = np.zeros((2, EPISODES)), np.ones(EPISODES, bool)
    while playing.any():
        obs, reward, terminated, truncated, info = envs.step(act(obs))
        totals += playing * np.array([reward, info["cost"]])
        playing &= ~(terminated | truncated)
    return totals.mean(axis=1)
