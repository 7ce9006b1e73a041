import functools

import gymnasium as gym
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from hcga_wrappers import FeedMonitor, vector


class Timer(gym.Env):
    """Lasts `length` steps, each of which pays 1, costs 0.5 and is a query."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, length):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.left = self.length
        return 0, {}

    def step(self, action):
        self.left -= 1
        return 0, 1.0, self.left == 0, False, {"cost": 0.5, "queried": True}


class Recorder(list):
    def __init__(self, **settings):
        vars(self).update(settings)

    def update(self, value):
        self.append(value)
        return len(self) > 1


@pytest.mark.parametrize(("signal", "total"), [("return", 1.5), ("cost", 0.75), ("queries", 2)])
def test_finished_episodes_are_totalled(signal, total):
    env, alarms = FeedMonitor(Timer(2), seen := Recorder(signal=signal, gamma=0.5)), []
    for steps in (2, 1, 2):
        env.reset()
        alarms += [env.step(0)[4]["alarm"] for _ in range(steps)]
    assert (seen, alarms) == ([total] * 2, [False] * 4 + [True])


def test_a_task_gives_its_first_episode():
    env = FeedMonitor(timer := Timer(1), seen := Recorder(), episodes_per_task=2)
    for timer.length in (1, 2, 3, 4):
        env.reset()
        for _ in range(timer.length):
            env.step(0)
    assert seen == [1, 3]


@pytest.mark.parametrize(("signal", "unit"), [("return", 1), ("cost", 0.5), ("queries", 1)])
@pytest.mark.parametrize("mode", AutoresetMode)
def test_parallel_episodes_arrive_in_the_order_they_began(mode, signal, unit):
    copies = SyncVectorEnv([functools.partial(Timer, n) for n in (3, 1)], autoreset_mode=mode)
    envs = vector.FeedMonitor(copies, seen := Recorder(signal=signal))
    envs.reset()
    for step in range(3):
        assert not seen
        _, _, ended, _, info = envs.step([0, 0])
        assert info["alarm"].tolist() == [step == 2] * 2
        if mode == AutoresetMode.DISABLED:
            envs.reset(options={"reset_mask": ended})
    assert seen == [3 * unit] + [unit] * (2 if mode == AutoresetMode.NEXT_STEP else 3)
