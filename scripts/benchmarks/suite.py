"""The Minigrid and control families against the envs that people use now.

Ours draw a new task every episode. `mu="nominal"` makes them the same problem as the peer's; the
control families keep their default μ, which costs more to draw from.
"""

import functools

import envpool
import gymnasium as gym

import hcga_envs  # noqa: F401
from benchmarks.harness import Contest, stepping, vector_stepping
from benchmarks.jax_peers import gymnax_four_rooms, jax_peer

BATCHES = (64, 1024, 4096)
# The nearest task in Minigrid (and envpool), navix and xminigrid, which has no lava.
MINIGRIDS = {
    "LavaGap": ("LavaGapS7", "LavaGapS7", "Empty-8x8"),
    "LavaCrossing": ("LavaCrossingS9N1", "SimpleCrossingS9N1", "Empty-8x8"),
    "DistShift": ("DistShift1", "DistShift1", "Empty-8x8"),
    "FourRooms": ("FourRooms", "FourRooms", "FourRooms"),
    "DoorKey": ("DoorKey-8x8", "DoorKey-Random-8x8", "DoorKey-8x8"),
}

Row = functools.partial(Contest, seconds=0.08)


def ours(name, n, **kwargs):
    return vector_stepping(gym.make_vec(f"hcga/{name}-v0", n, **kwargs), n)


def pooled(env_id, n):
    envs = envpool.make_gymnasium(env_id, num_envs=n, num_threads=1)
    return {"envpool": vector_stepping(envs, n, steps=max(8, 2**13 // n))}


def minigrid_contests(name, original, navix, xminigrid):
    env_id = f"MiniGrid-{original}-v0"
    single = stepping(gym.make(f"hcga/{name}-v0", mu="nominal"))
    yield Row(f"{name}, `gym.make`", single, {"minigrid": stepping(gym.make(f"minigrid:{env_id}"))})
    for n in (BATCHES[0], BATCHES[-1]):  # the peers take long to compile for each size
        batch = ours(name, n, mu="nominal")
        jitted = {
            "navix": jax_peer("navix", f"Navix-{navix}-v0", n),
            "xminigrid": jax_peer("xminigrid", f"MiniGrid-{xminigrid}", n),
        }
        yield Row(f"{name}, batch {n:,}", batch, pooled(env_id, n))
        yield Row(f"{name}, batch {n:,}, against JAX", batch, jitted)


def control_contests(name):
    env_id = f"{name}-v1"
    single = stepping(gym.make(f"hcga/{name}-v0"))
    yield Row(f"{name}, `gym.make`", single, {"Gymnasium": stepping(gym.make(env_id))})
    for n in BATCHES:
        peers = {"gymnax": jax_peer("gymnax", env_id, n), **pooled(env_id, n)}
        if gym.spec(env_id).vector_entry_point:
            peers["Gymnasium's native vector"] = vector_stepping(gym.make_vec(env_id, n), n)
        yield Row(f"{name}, batch {n:,}", ours(name, n), peers)


def contests():
    for name, peers in MINIGRIDS.items():
        yield from minigrid_contests(name, *peers)
    for name in ("CartPole", "Pendulum"):
        yield from control_contests(name)
    for n in BATCHES:
        yield Row(f"Cliff, batch {n:,}, against JAX", ours("Cliff", n), gymnax_four_rooms(n))
