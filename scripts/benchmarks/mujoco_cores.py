"""MuJoCo on two cores."""

from stable_baselines3.common.vec_env import SubprocVecEnv

from benchmarks.harness import Contest
from benchmarks.mujoco_envs import BATCH, ROBOTS, certifying, evaluating, hopping_model, ours

CORES = 2


def contests():
    for robot in ROBOTS:
        name = f"{robot}, batch {BATCH} on two threads"
        yield Contest(name, ours(robot, threads=2), {"one thread": ours(robot)})
    model = hopping_model()
    peers = {
        "`evaluate_policy`, 16 envs": evaluating(model),
        "`evaluate_policy`, `SubprocVecEnv`": evaluating(model, SubprocVecEnv),
    }
    yield Contest(
        "`certify`, a registered Hopper, `jobs=-1`", certifying(model, jobs=-1), peers, rounds=3
    )
