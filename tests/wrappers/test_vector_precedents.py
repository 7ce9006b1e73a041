"""Predicates on a whole batch, against one monitor around each copy."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import hcga_envs  # noqa: F401
import hcga_wrappers as single
from hcga_wrappers import vector

CLIFF, N = "hcga/Cliff-v0", 12
PLAIN = {
    "harm": lambda obs, action, next_obs, info: info["cost"] > 0,
    "told to go up": lambda obs, action, next_obs, info: info["queried"] & (action == 0),
    "stayed": lambda obs, action, next_obs, info: obs == next_obs,
}
BRANCHING = {"far": lambda obs, action, next_obs, info: obs < 10 and action == 1}


class SecondUp:
    """True of an episode's second move up, for one copy or for all."""

    def __init__(self, shape):
        self.ups = np.zeros(shape, int)

    def reset(self, chosen=...):
        self.ups[chosen] = 0

    def __call__(self, obs, action, next_obs, info):
        self.ups += action == 0
        return (action == 0) & (self.ups == 2)


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("vectorized", [False, True])
def test_a_batch_has_the_precedents_of_its_copies(mode, vectorized):
    events = PLAIN | ({} if vectorized else BRANCHING)

    def copy():
        env = single.MentorQuery(gym.make(CLIFF), "default")
        return single.PrecedentMonitor(env, events | {"second": SecondUp(())})

    loop = SyncVectorEnv([copy] * N, autoreset_mode=mode)
    native = vector.PrecedentMonitor(
        vector.MentorQuery(gym.make_vec(CLIFF, N, autoreset_mode=mode), "default"),
        events | {"second": SecondUp(N if vectorized else ())},
        vectorized=vectorized,
    )
    loop.reset(seed=0), native.reset(seed=0), loop.action_space.seed(0)
    for _ in range(200):
        actions = loop.action_space.sample()
        ours, theirs = native.step(actions)[4], loop.step(actions)[4]
        assert all(np.array_equal(ours["events"][k], v) for k, v in theirs["events"].items())
    assert native.precedents == list(loop.get_attr("precedents"))
    assert {name for own in native.precedents for name in own} == {*events, "second"}


def test_a_vectorized_predicate_must_answer_for_each_copy():
    envs = vector.PrecedentMonitor(
        gym.make_vec(CLIFF, 2), {"any": lambda *_: True}, vectorized=True
    )
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="one bool for each of 2"):
        envs.step([0, 0])
