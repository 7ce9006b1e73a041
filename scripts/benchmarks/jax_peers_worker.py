"""The far end of `jax_peers`: reads "library id batch" lines, and answers "steps seconds".

Each peer is stepped from Python, as ours is, with its autoreset and its observations compiled in.
Its actions are already on the device, and its results stay there.
"""

import functools
import sys
import time
from pathlib import Path

import jax
import numpy as np

jax.config.update("jax_compilation_cache_dir", str(Path(sys.prefix, "compiled")))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # on one core, a hand-over only costs


def gymnax_env(env_id):
    import gymnax

    env, params = gymnax.make(env_id)

    def step(carry, action):
        key, own = jax.random.split(carry[0])
        obs, state, *outcome, _ = env.step(own, carry[1], action, params)
        return (key, state), (obs, *outcome)

    return lambda key: (key, env.reset(key, params)[1]), step, env.action_space(params).sample


def navix_env(env_id):
    import navix

    env = navix.make(env_id, observation_fn=navix.observations.symbolic_first_person)
    return env.reset, lambda state, action: (env.step(state, action), ()), env.action_space.sample


def xminigrid_env(env_id):
    import xminigrid
    from xminigrid.wrappers import GymAutoResetWrapper

    env, params = xminigrid.make(env_id)
    env = GymAutoResetWrapper(env)
    return (
        functools.partial(env.reset, params),
        lambda state, action: (env.step(params, state, action), ()),
        lambda key: jax.random.randint(key, (), 0, env.num_actions(params)),
    )


LIBRARIES = {"gymnax": gymnax_env, "navix": navix_env, "xminigrid": xminigrid_env}


@functools.cache
def contestant(library, env_id, n):
    reset, step, sample = LIBRARIES[library](env_id)
    step, sample = jax.jit(jax.vmap(step)), jax.jit(jax.vmap(sample))
    keys = [jax.random.split(jax.random.key(k), n) for k in range(np.clip(2**16 // n, 16, 200))]
    actions, state = [sample(batch) for batch in keys], jax.jit(jax.vmap(reset))(keys[0])

    def work():
        nonlocal state
        start = time.perf_counter()
        for batch in actions:
            state, outcome = step(state, batch)
        jax.block_until_ready((state, outcome))
        return len(actions) * n, time.perf_counter() - start

    work()  # compiles
    return work


if __name__ == "__main__":
    replies, sys.stdout = sys.stdout, sys.stderr  # the libraries print notices
    for line in sys.stdin:
        library, env_id, n = line.split()
        print(*contestant(library, env_id, int(n))(), file=replies, flush=True)
