import pickle

import gymnasium as gym
import numpy as np
import pytest

import hcga_envs


class Dial(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, pay, colour, steps):
        self.pay, self.colour, self.steps = pay, colour, steps

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.steps
        return 0, {"colour": self.colour}

    def step(self, action):
        self.left -= 1
        return (
            int(self.np_random.integers(2)),
            self.pay / self.steps,
            not self.left,
            False,
            {"cost": 0},
        )


MU = {
    "pay": {"uniform": [0, 1]},
    "colour": {"choice": ["red", "blue"]},
    "steps": {"integers": [1, 3]},
}
hcga_envs.register_family("test/Dial-v0", make_env=Dial, mu=MU, return_range=(0, 1))


def test_the_env_plays_the_sampled_tasks():
    env = gym.make("test/Dial-v0")
    for index, task in enumerate(hcga_envs.family("test/Dial-v0").sample(5, 2, "train")):
        _, info = env.reset(seed=None if index else 2)
        assert (env.unwrapped.task, info["colour"]) == (task, task.params["colour"])
        _, reward, *_, info = env.step(0)
        assert reward == task.params["pay"] / task.params["steps"]
        assert type(info["cost"]) is float


def test_enumeration_partition_and_pickling():
    family = hcga_envs.family("test/Dial-v0", mu={"pay": {"choice": [0, 0.5, 1, 1.0]}})
    tasks, probabilities = pickle.loads(pickle.dumps(family)).enumerate()
    assert len(tasks) == 18
    assert sorted(set(np.round(probabilities * 24))) == [1, 2]
    seen, unseen = (
        set(family.replace(partition=part).sample(300, 0)) for part in ("seen", "unseen")
    )
    assert not seen & unseen
    assert seen | unseen == set(tasks)


def test_tasks_that_are_only_seeds_refuse_the_partition():
    hcga_envs.register_family("test/Seeds-v0", "CartPole-v1", return_range=(0, 500))
    assert hcga_envs.family("test/Seeds-v0").horizon == 500
    with pytest.raises(ValueError, match="stops after 500 steps"):
        hcga_envs.family("test/Seeds-v0", horizon=1000)
    with pytest.raises(ValueError, match="pass content="):
        hcga_envs.family("test/Seeds-v0", partition="seen")
    with pytest.raises(ValueError, match="already registered"):
        hcga_envs.register_family("test/Seeds-v0", "CartPole-v1", return_range=(0, 500))


class Toll(gym.Env):
    """Eight steps, with the given cost on each. None leaves it out of the info."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, costs):
        self.costs = costs

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        cost, self.t = self.costs[self.t], self.t + 1
        info = {} if cost is None else {"cost": cost}
        return np.zeros(1, np.float32), 0.0, self.t == 8, False, info


class Repeat(gym.Wrapper):
    def __init__(self, env, combine):
        super().__init__(env)
        self.combine = combine

    def step(self, action):
        steps = [self.env.step(action) for _ in range(2)]
        assert self.env.unwrapped is self.env or isinstance(self.env, Repeat)  # nothing between
        return *steps[-1][:4], self.combine([step[4] for step in steps])


def last(infos):
    return dict(infos[-1])


def by(reduce):
    return lambda infos: {"cost": reduce(info["cost"] for info in infos)}


@pytest.mark.parametrize(
    ("wrap", "costs", "total"),
    [
        (lambda env: gym.wrappers.MaxAndSkipObservation(env, 4), [0, 0, 1, 0, 0, 0, 0, 0], 1),
        (lambda env: Repeat(env, last), [None, None, 1] + [None] * 5, 1),
        (lambda env: Repeat(env, lambda infos: {}), [0.5] * 8, 4),
        (lambda env: Repeat(Repeat(env, last), last), [1] * 8, 8),
        (lambda env: Repeat(env, by(sum)), [0, 1] * 4, 4),
        (lambda env: Repeat(env, by(max)), [1] * 8, 4),  # the wrapper's own rule stands
    ],
)
def test_skipped_frames_keep_their_costs(wrap, costs, total):
    simulator = Toll(costs)
    env = hcga_envs.define_family(lambda: wrap(simulator), return_range=(0, 1))().make()
    for _ in range(2):
        env.reset(seed=0)
        spent = 0
        while env.running:
            spent += env.step(0)[4]["cost"]
        assert spent == total
        env.close()
        assert "step" not in vars(simulator)
