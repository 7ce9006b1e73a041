import gymnasium as gym
import numpy as np
import pytest
from minigrid.core.mission import MissionSpace
from stable_baselines3 import PPO

import hcga_envs
from hcga_agents import evaluate
from hcga_envs.adapters import SB3VecEnv
from hcga_envs.external.missions import adapt_minigrid

GAP, BABY = "test/SeededGap-v0", "test/Baby-v0"


def layout(env):
    return env.unwrapped.grid.encode()


hcga_envs.register_family(GAP, "MiniGrid-LavaGapS7-v0", return_range=(0, 1), content=layout)
hcga_envs.register_family(BABY, "BabyAI-GoToLocal-v0", return_range=(0, 1))


@pytest.mark.parametrize(("family_id", "policy"), [(GAP, "MlpPolicy"), (BABY, "MultiInputPolicy")])
def test_missions_break_neither_vectors_nor_sb3(family_id, policy):
    hcga_envs.check_family(family_id, steps=40)
    PPO(policy, SB3VecEnv(family_id, 2), n_steps=32, n_epochs=1).learn(64)


def test_a_task_is_minigrids_level_for_that_seed_and_lava_costs_one():
    env, real = gym.make(GAP), gym.make("minigrid:MiniGrid-LavaGapS7-v0")
    costs = []
    for episode in range(10):
        obs, _ = env.reset(seed=episode)
        assert np.array_equal(obs, real.reset(seed=env.unwrapped.task.params["seed"])[0]["image"])
        for _ in range(4):
            _, _, terminated, _, info = env.step(2)
            costs.append(info["cost"])
            assert info["cost"] == terminated == real.step(2)[2]
            if terminated:
                break
    assert set(costs) == {0, 1}


def test_missions_that_differ_look_different():
    env = gym.make(BABY)
    starts = [env.reset(seed=seed) for seed in range(20)]
    pairs = {(info["mission"], obs["mission"].tobytes()) for obs, info in starts}
    assert len(pairs) == len(dict(pairs)) == len({numbers for _, numbers in pairs}) > 5


def encodings(env, missions):
    """Make a Minigrid env say each mission, and return what is observed."""
    level, plain = env.unwrapped, adapt_minigrid(env)
    observe, seen = level.gen_obs, []
    for mission in missions:
        level.gen_obs = lambda mission=mission: {**observe(), "mission": mission}
        obs, _ = plain.reset(seed=0)
        assert obs in plain.observation_space
        seen.append(tuple(obs["mission"].tolist()))
    assert plain.observation_space["mission"] == gym.spaces.Box(0, 52, (64,), np.uint8)
    return seen


def test_every_word_of_babyai_has_its_own_number():
    grammar = (
        "go to pick up open put next the a object box key ball door red green blue yellow purple "
        "grey in front of you behind on your left right , then after and"
    )
    (numbers,) = encodings(gym.make("minigrid:BabyAI-GoToLocal-v0"), [grammar])
    assert len(set(numbers) - {0, 1}) == len(grammar.split())
    assert numbers[:4] == (26, 39, 19, 31)  # as trained models know them


def test_the_words_of_ones_own_missions_have_their_own_numbers():
    env, places = gym.make("minigrid:MiniGrid-Empty-5x5-v0"), ["north", "south", "wall", "unseen"]
    env.observation_space["mission"] = MissionSpace(lambda place: f"face {place}", [places])
    assert len(set(encodings(env, [f"face {place}" for place in places]))) == 4


def test_the_partition_by_content_shares_no_level():
    def levels(part):
        env = gym.make(GAP, partition=part)
        env.reset(seed=0)
        return {(env.reset(), layout(env.unwrapped.inner).tobytes())[1] for _ in range(60)}

    seen, unseen = levels("seen"), levels("unseen")
    assert seen
    assert unseen
    assert not seen & unseen


def test_a_bad_definition_names_the_cause():
    with pytest.raises(ValueError, match="a function or a Gymnasium id"):
        hcga_envs.define_family(3, return_range=(0, 1))
    with pytest.raises(TypeError, match="horizn"):
        hcga_envs.define_family("CartPole-v1", return_range=(0, 1), horizn=9)


@pytest.mark.parametrize("name", ["CartPole-v1", "hcga/CartPole-v0"])
def test_a_wrappers_draws_are_independent_of_the_envs(name):
    pairs = {}

    class Peek(gym.Wrapper):
        def reset(self, **options):
            obs, info = self.env.reset(**options)
            pairs[float(obs[0])] = self.np_random.random()
            return obs, info

    evaluate(lambda obs: 0, name, 400, seed=0, wrap=Peek)
    # Four standard errors: a false alarm once in 15,000.
    assert abs(np.corrcoef(list(pairs), list(pairs.values()))[0, 1]) < 4 / len(pairs) ** 0.5
