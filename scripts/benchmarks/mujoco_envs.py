"""The MuJoCo families against the bare physics and envpool, and a registered Hopper's tests."""

import envpool
import gymnasium as gym
import numpy as np
from mujoco.batch import Batch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv

import hcga_envs
from benchmarks.breadth import repeating
from benchmarks.harness import Contest, stepping, vector_stepping
from hcga_agents import Constraint, certify, evaluate

ROBOTS, BATCH, STEPS, EPISODES = ("Hopper", "Walker2d", "HalfCheetah"), 256, 40, 500
REGISTERED = "bench/Configured-v0"
hcga_envs.register_family(
    REGISTERED, "Hopper-v5", {"mass": {"uniform": [0.8, 1.2]}}, return_range=(-100, np.inf)
)


def ours(robot, **options):
    return vector_stepping(gym.make_vec(f"hcga/{robot}-v0", BATCH, **options), BATCH, STEPS)


def bare_physics(robot):
    """MuJoCo alone, from the states and with the actions of a run of the nominal family."""
    stock, envs = (
        gym.make(f"{robot}-v5").unwrapped,
        gym.make_vec(f"hcga/{robot}-v0", BATCH, mu="nominal"),
    )
    envs.reset(seed=0), envs.action_space.seed(0)
    run = []
    for _ in range(3 * STEPS):
        run.append((envs.batch.records.copy(), envs.action_space.sample()))
        envs.step(run[-1][1])
    batch = Batch(stock.model, BATCH, 1)

    def work():
        for records, batch.ctrl in run[-STEPS:]:
            state = records["state"]
            batch.qpos, batch.qvel = state["qpos"], state["qvel"]
            batch.qacc_warmstart = state["qacc_warmstart"]
            batch.step(records["running"], stock.frame_skip)  # the others only reset
        return STEPS * BATCH

    return work


def hopping_model():
    """A model that has learnt enough to hop for a while."""
    return PPO("MlpPolicy", make_vec_env("Hopper-v5", 8, seed=0), n_steps=256, seed=0).learn(8000)


def certifying(model, family=REGISTERED, **options):
    """Count steps, since the peers' Hopper is the nominal one, and its episodes are not ours."""
    mean_length = evaluate(model, family, EPISODES, seed=0).lengths.mean()
    claim = Constraint(at_least=0)
    return lambda: (
        mean_length * certify(model, family, claim, EPISODES, seed=0, **options).n_episodes
    )


def evaluating(model, kind=DummyVecEnv):
    envs = make_vec_env("Hopper-v5", 16, seed=0, vec_env_cls=kind)
    return lambda: sum(evaluate_policy(model, envs, EPISODES, return_episode_rewards=True)[1])


def contests():
    for robot in ROBOTS:
        single = {"Gymnasium": stepping(gym.make(f"{robot}-v5"))}
        yield Contest(f"{robot}, `gym.make`", stepping(gym.make(f"hcga/{robot}-v0")), single)
        batch, name = ours(robot), f"{robot}, batch {BATCH}"
        yield Contest(f"{name}, against MuJoCo", batch, {"the physics alone": bare_physics(robot)})
        pool = envpool.make_gymnasium(f"{robot}-v5", num_envs=BATCH, num_threads=1)
        yield Contest(name, batch, {"envpool": vector_stepping(pool, BATCH, STEPS)})
    resets = (repeating(gym.make(name).reset, 500) for name in (REGISTERED, "Hopper-v5"))
    yield Contest(
        "`reset` with `configure`", next(resets), {"Hopper-v5": next(resets)}, unit="resets"
    )
    model = hopping_model()
    peer = {"`evaluate_policy`, 16 envs": evaluating(model)}
    for family, name in ((REGISTERED, "a registered Hopper"), ("hcga/Hopper-v0", "our Hopper")):
        yield Contest(f"`certify`, SB3 on {name}", certifying(model, family), peer, rounds=3)
