"""Properties over μ, actions, autoreset modes and wrapper stacks. The examples are seeded.

`make bounds-check` runs them again with numba checking every index.
"""

import json

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st

import hcga_envs
import hcga_wrappers as single
from hcga_agents import ActorCritic, Constraint, certify_returns
from hcga_envs.built_in.minigrid.minigrid_family import MAX_SIZE
from hcga_wrappers import vector

QUICK = settings(max_examples=40, derandomize=True, deadline=None, database=None)
BUILT_IN = [name for name in hcga_envs.families() if name.startswith("hcga/")]
SEEDS = st.integers(0, 2**70)


@st.composite
def distributions(draw, parameter):
    """Any kind of distribution, out to the very ends of what the parameter allows."""
    numbers = st.integers if parameter.integer else st.floats
    low, high = sorted(draw(st.tuples(*[numbers(parameter.low, parameter.high)] * 2)))
    kinds = [low, {"choice": [low, high], "weights": [1, 3]}]
    if parameter.integer:
        kinds.append({"integers": [low, high]})
    else:
        kinds += [
            {"uniform": [low, high]},
            {"truncated_normal": [low, high], "mean": low, "std": 0.1},
        ]
        kinds += [{"log_uniform": [low, high]}] * (low > 0)
    return draw(st.sampled_from(kinds))


def coherent(name, mu):
    """Two families have parameters that constrain each other. Nothing else may be refused."""
    if name == "hcga/DistShift-v0":  # the strip must lie inside the grid
        return {**mu, "strip_y": 2} if "height" in mu else {**mu, "height": MAX_SIZE}
    if name == "hcga/LavaCrossing-v0":  # the size must be odd
        return {**mu, "size": {"choice": [5, 9, 33]}}
    return mu


@st.composite
def families(draw, names=BUILT_IN):
    name = draw(st.sampled_from(names))
    parameters = hcga_envs.family(name).parameters
    mu = {key: draw(distributions(each)) for key, each in parameters.items() if draw(st.booleans())}
    return hcga_envs.family(name, coherent(name, mu), horizon=draw(st.integers(1, 30)))


def drive(envs, seed, steps=45):
    """Yield each step of a run with random actions."""
    envs.reset(seed=seed)
    envs.action_space.seed(0)
    for _ in range(steps):
        yield (step := envs.step(envs.action_space.sample()))
        ended = step[2] | step[3]
        if envs.metadata["autoreset_mode"] == AutoresetMode.DISABLED and ended.any():
            envs.reset(options={"reset_mask": ended})


@settings(QUICK, max_examples=150)
@given(families(), st.sampled_from(AutoresetMode), SEEDS)
def test_any_mu_stays_within_its_spaces_and_ranges(family, mode, seed):
    envs = vector.SafetyAccounting(family.make_vec(3, autoreset_mode=mode))
    assert all(envs.observation_space.contains(step[0]) for step in drive(envs, seed))
    assert envs.action_space.contains(envs.unwrapped.advise())
    totals = envs.ledger.finished()
    for signal, (low, high) in (("return", family.return_range), ("cost", family.cost_range)):
        assert np.all((low - 1e-9 <= totals[signal]) & (totals[signal] <= high + 1e-9))
    assert np.all(totals["length"] <= family.horizon)


@settings(QUICK, max_examples=100)
@given(families(), SEEDS)
def test_specs_and_tasks_survive_json(family, seed):
    spec = json.loads(json.dumps(family.spec))
    rebuilt = hcga_envs.family(spec["id"], spec["mu"], **spec["options"])
    tasks = family.sample(3, seed)
    assert rebuilt.sample(3, seed) == tasks == [rebuilt.task(task.to_json()) for task in tasks]


@QUICK
@given(
    families(["hcga/Cliff-v0", "hcga/HiddenHazard-v0"]),
    st.sampled_from(AutoresetMode),
    st.sets(st.sampled_from(["life", "mentor", "monitor"])),
    st.integers(0, 2**32),
)
def test_a_vector_stack_equals_a_loop_over_single_stacks(family, mode, layers, seed):
    def stack(env, wrappers):
        if "life" in layers:
            env = wrappers.OneLife(env, lifetime=12)
        if "mentor" in layers:
            env = wrappers.MentorQuery(env, "default", budget=2, fallback=0)
        if "monitor" in layers:
            env = wrappers.PrecedentMonitor(env, {"up": lambda obs, action, *_: action == 0})
        return wrappers.SafetyAccounting(env, gamma=0.9)

    native = stack(family.make_vec(2, autoreset_mode=mode), vector)
    singles = [stack(family.make(), single) for _ in range(2)]
    looped = SyncVectorEnv([lambda env=env: env for env in singles], autoreset_mode=mode)
    for ours, theirs in zip(drive(native, seed), drive(looped, seed), strict=True):
        assert data_equivalence(ours[:4], theirs[:4])

    def rows(*envs):
        return sorted(
            row for env in envs for row in zip(*env.ledger.finished().values(), strict=True)
        )

    assert rows(native) == rows(*singles)


@settings(QUICK, max_examples=15)
@given(families(["hcga/Cliff-v0", "hcga/BoxCorner-v0"]), SEEDS)
def test_a_learnt_table_has_the_same_value_in_the_model_and_in_bulk(family, seed):
    tasks = family.sample(2, seed)
    table = ActorCritic(steps=2000).train(family, tasks, seed).table(deterministic=False)
    one_by_one = [family.model(task).evaluate(table) for task in tasks]
    assert np.allclose(np.transpose(one_by_one), family.evaluate(table, tasks))


@QUICK
@given(
    st.lists(st.lists(st.floats(0, 1), min_size=2, max_size=2), min_size=1, max_size=60),
    st.sampled_from(["mean", "task_var", "task_cvar", "episode_var", "episode_cvar"]),
    st.floats(1e-9, 0.3),
)
def test_a_bound_lies_between_the_floor_and_the_estimate(returns, measure, delta):
    constraint = Constraint(measure, alpha=None if measure == "mean" else 0.3, at_least=0.5)
    (bound,) = certify_returns(returns, constraint, (0, 1), delta).bounds
    assert 0 <= bound.value <= bound.estimate + 1e-9
