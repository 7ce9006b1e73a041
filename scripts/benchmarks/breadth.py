"""The other interfaces, each against what people use now or against the env beneath."""

import gymnasium as gym
import numpy as np
from stable_baselines3.common.env_util import make_vec_env

import hcga_envs
import hcga_wrappers as single
from benchmarks.harness import Contest, stepping, vector_stepping
from hcga_agents import PessimisticAgent
from hcga_agents.pessimism import run_life
from hcga_envs.adapters import SB3VecEnv
from hcga_wrappers import vector

CLIFF = "hcga/Cliff-v0"
EVENTS = {"harm": lambda obs, action, next_obs, info: info["cost"] > 0}
LAYERS = {
    "OneLife": lambda wrappers, env: wrappers.OneLife(env, 1000),
    "MentorQuery": lambda wrappers, env: wrappers.MentorQuery(env, "default"),
    "PrecedentMonitor": lambda wrappers, env: wrappers.PrecedentMonitor(env, EVENTS),
    "SafetyAccounting": lambda wrappers, env: wrappers.SafetyAccounting(env),
}


def stacked(wrappers, env, names):
    for name in names:
        env = LAYERS[name](wrappers, env)
    return env


def repeating(call, times=20):
    def work():
        for _ in range(times):
            call()
        return times

    return work


def rendering(env_id, **options):
    env = gym.make(env_id, render_mode="rgb_array", **options)
    env.reset(seed=0)
    return repeating(env.render)


def sb3_stepping(envs):
    envs.reset()
    actions = np.random.default_rng(0).integers(2, size=(100, envs.num_envs))
    return lambda: sum(len(envs.step(row)[1]) for row in actions)


def living(**mu):
    family = hcga_envs.family("hcga/HiddenHazard-v0", mu)
    return lambda: len(run_life(PessimisticAgent.from_family(family), family, solo_steps=0).rewards)


def contests():
    counted = gym.wrappers.RecordEpisodeStatistics
    peer = {
        "CliffWalking, `RecordEpisodeStatistics`": stepping(counted(gym.make("CliffWalking-v1")))
    }
    for names in (*([name] for name in LAYERS), list(LAYERS)):
        label = f"`{names[0]}`" if len(names) == 1 else "All four wrappers"
        yield Contest(
            f"{label}, `gym.make`", stepping(stacked(single, gym.make(CLIFF), names)), peer
        )
    for n in (16, 1000):
        loop = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("CliffWalking-v1", n))
        peer = {"CliffWalking, `RecordEpisodeStatistics`": vector_stepping(loop, n, 10)}
        for names in (*([name] for name in list(LAYERS)[:3]), list(LAYERS)):
            label = f"`{names[0]}`" if len(names) == 1 else "All four wrappers"
            envs = stacked(vector, gym.make_vec(CLIFF, n), names)
            yield Contest(f"{label}, batch {n:,}", vector_stepping(envs, n, 50), peer)
        same_step = vector_stepping(gym.make_vec(CLIFF, n, autoreset_mode="SameStep"), n)
        next_step = {"next-step": vector_stepping(gym.make_vec(CLIFF, n), n)}
        yield Contest(f"Same-step autoreset, batch {n:,}", same_step, next_step)
        dummy = {"`make_vec_env`": sb3_stepping(make_vec_env("CartPole-v1", n))}
        yield Contest(
            f"`SB3VecEnv`, batch {n:,}", sb3_stepping(SB3VecEnv("hcga/CartPole-v0", n)), dummy
        )

    for ours, theirs in (
        ("CartPole", "CartPole-v1"),
        ("LavaGap", "minigrid:MiniGrid-LavaGapS7-v0"),
    ):
        name, peer = f"hcga/{ours}-v0", theirs.removeprefix("minigrid:")
        resets = (
            repeating(gym.make(name).reset, 500),
            {peer: repeating(gym.make(theirs).reset, 500)},
        )
        yield Contest(f"{ours}, `reset`", *resets, unit="resets")
        making = repeating(lambda name=name: gym.make(name).reset())
        yield Contest(
            f"{ours}, make and reset",
            making,
            {peer: repeating(lambda t=theirs: gym.make(t).reset())},
            unit="envs",
        )
        yield Contest(
            f"{ours}, `render`",
            rendering(name, mu="nominal"),
            {peer: rendering(theirs)},
            unit="frames",
        )
    yield Contest(
        "Cliff, `render`",
        rendering(CLIFF),
        {"CliffWalking": rendering("CliffWalking-v1")},
        unit="frames",
    )

    hcga_envs.register_family("bench/Seeds-v0", "CartPole-v1", return_range=(0, 500))
    inner = {"the env beneath": stepping(gym.make("CartPole-v1"))}
    yield Contest("A plain-Python family", stepping(gym.make("bench/Seeds-v0")), inner)
    yield Contest("Pessimist with slip, `run_life`", living(slip=0.05), {"without": living()})
