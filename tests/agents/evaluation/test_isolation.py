"""`evaluate` against the plain loop, on code with untidy but honest habits."""

import copy
import functools
import os
import random
import threading

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy import stats

import habits
import hcga_envs
from habits import ENV_HABITS, POLICIES, RANDOMNESS, STEPS, Coins, Glitch, register
from hcga_agents import Constraint, Policy, certify, evaluate
from hcga_wrappers.policies.purity import is_pure

CLIFF = "hcga/Cliff-v0"
ROUND = np.array([1, 1, 1, 1, 2] + [0, 3, 3, 1, 2] * 4)
BIAS = {"bias": {"uniform": [0.5, 0.9]}}
FALSE_ALARM = 1e-6  # of each comparison


def plain_loop(env, policy, seed):
    obs, _ = env.reset(seed=seed)
    total, length, over = 0.0, 0, False
    while not over:
        obs, reward, terminated, truncated, _ = env.step(policy(obs))
        total, length, over = total + reward, length + 1, terminated or truncated
    return total, length


@functools.cache
def law_of_the_tidy_twins(has_mu, glitches, slips):
    """The chance of each return, from 20,000 episodes of a loop that uses none of our code."""
    rng, counts = np.random.default_rng(0), np.zeros(STEPS + 1)
    env = Glitch(Coins()) if glitches else Coins()
    for seed in range(20_000):
        env.unwrapped.bias = rng.uniform(0.5, 0.9) if has_mu else 0.7
        policy = habits.Forgetful(rng.random if slips else None)
        counts[int(plain_loop(env, policy.act, seed)[0])] += 1
    return counts


def combination(seed):
    rng = random.Random(seed)
    kinds = [None, None, None, *RANDOMNESS]
    return {
        "mu": rng.choice([None, BIAS]),
        "env": {"randomness": rng.choice(kinds), "habit": rng.choice(ENV_HABITS)},
        "wrap": rng.choice([None, functools.partial(Glitch, randomness=rng.choice(kinds))]),
        "policy": (rng.choice(list(POLICIES)), rng.choice(kinds)),
    }


@pytest.mark.parametrize("seed", range(48))
def test_habits_in_combination_give_the_plain_loops_episodes(seed):
    chosen = combination(seed)
    family = register(functools.partial(Coins, **chosen["env"]), chosen["mu"])
    kind, randomness = chosen["policy"]

    def run(n, **options):
        policy = POLICIES[kind](randomness)
        return evaluate(policy, family, n, seed, wrap=chosen["wrap"], **options)

    samples = run(400)
    expected = law_of_the_tidy_twins(bool(chosen["mu"]), bool(chosen["wrap"]), bool(randomness))
    counts = np.bincount(samples["return"].ravel().astype(int), minlength=STEPS + 1)
    assert stats.chi2_contingency([counts, expected]).pvalue > FALSE_ALARM
    # Episodes that shared their luck would resemble their neighbours.
    assert stats.pearsonr(samples["return"][1:, 0], samples["return"][:-1, 0]).pvalue > FALSE_ALARM
    again = run(40, batch_size=1, jobs=2 if seed % 8 == 0 else 1)
    assert again.to_frame().equals(samples.to_frame()[:40])


@pytest.mark.parametrize("habit", ENV_HABITS)
@pytest.mark.parametrize("mu", [None, BIAS])
def test_each_row_is_an_episode_of_the_users_loop(habit, mu):
    family = register(functools.partial(Coins, habit=habit), mu)
    samples = evaluate(habits.Recurrent(None), family, 70, 0, episodes_per_task=2, wrap=Glitch)
    env = Glitch(gym.make(family))
    for row in samples.to_frame().to_dict("records"):
        env.unwrapped.set_task({"bias": row["bias"]} if mu else {"seed": row["task_seed"]})
        played = plain_loop(env, habits.Forgetful(None).act, row["seed"])
        assert played == (row["return"], row["length"])


@pytest.mark.parametrize("randomness", [None, *RANDOMNESS])
def test_a_task_that_is_a_seed_fixes_the_start_and_not_the_luck(randomness):
    family = register(functools.partial(Coins, randomness=randomness))
    samples = evaluate(lambda obs: np.ones(1), family, 30, 0, episodes_per_task=40)
    first_coin = samples["return"].min(axis=1) > 0  # heads pays at once; tails may pay nothing
    assert stats.binomtest(first_coin.sum(), 30, 0.7).pvalue > FALSE_ALARM
    assert (np.ptp(samples.lengths, axis=1) > 0).all()


class Pool(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed % 3)


class GlobalPool(Coins):
    def reset(self, *, seed=None, options=None):
        random.seed(seed % 3)
        self.uniform = random.random
        return super().reset(seed=seed)


class Forecast(Coins):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([copy.deepcopy(self.np_random).random() < 0.2]), {}

    def step(self, action):
        return self.shown, float(action[0] == (self._uniform() < 0.2)), True, False, {}


class Rehearsed(gym.Wrapper):
    """Shows at the start whether the first step will end the episode."""

    def reset(self, *, seed=None, options=None):
        self.env.reset(seed=seed)
        ends = self.env.step(np.ones(1))[2]
        return np.float32([ends]), self.env.reset(seed=seed)[1]


@pytest.mark.parametrize(
    "make", [lambda: Pool(Coins()), GlobalPool, Forecast, lambda: Rehearsed(Coins())]
)
@pytest.mark.parametrize("episodes", [1, 3])
def test_luck_that_is_tied_to_the_start_stays_so(make, episodes):
    samples = evaluate(lambda obs: obs, register(make), 60, 0, episodes_per_task=episodes)
    for row in samples.to_frame().to_dict("records"):
        assert plain_loop(make(), lambda obs: obs, row["task_seed"]) == (
            row["return"],
            row["length"],
        )


def test_one_episode_on_a_seed_is_the_envs_own_episode_for_it():
    samples, env = evaluate(lambda cell: 1, "FrozenLake-v1", 60, 0), gym.make("FrozenLake-v1")
    for row in samples.to_frame().to_dict("records"):
        assert plain_loop(env, lambda cell: 1, row["seed"]) == (row["return"], row["length"])


def test_steps_that_a_wrapper_takes_in_reset_earn_nothing():
    class WarmUp(gym.Wrapper):
        def reset(self, **options):
            self.env.reset(**options)
            return [self.env.step(step % 2) for step in range(4)][-1][0], {}

    def balance(obs):
        return int(obs[2] + 0.3 * obs[3] > 0)

    short = {"max_episode_steps": 20}
    samples = evaluate(balance, "CartPole-v1", 10, 0, env_kwargs=short, wrap=WarmUp)
    assert plain_loop(WarmUp(gym.make("CartPole-v1", **short)), balance, 0)[0] == 16
    assert (samples["return"] == 16).all()


def test_an_env_that_draws_itself_when_built_is_built_for_each_episode():
    family = register(lambda: Coins(bias=random.choice([0, 1])))
    won = evaluate(lambda obs: np.ones(1), family, 200, 0)["return"] > 0
    assert stats.binomtest(won.sum(), 200).pvalue > FALSE_ALARM
    assert "built anew" in certify(lambda obs: obs, family, Constraint(at_least=0), 5, seed=0).claim


def test_an_envs_own_gym_make_has_fresh_luck_on_every_task():
    env = gym.make(register(functools.partial(Coins, randomness="seeded when built"), BIAS))
    heads = sum(env.reset(seed=None if n else 0)[0][0] for n in range(300))
    assert stats.binomtest(int(heads), 300, 0.7).pvalue > FALSE_ALARM


def test_the_global_generators_do_not_share_a_stream():
    class Guess(Coins):
        def step(self, action):
            return self.shown, float(action[0] == np.random.randint(2)), True, False, {}  # noqa: NPY002

    won = evaluate(lambda obs: torch.randint(2, (1,)).numpy(), register(Guess), 200, 0)["return"]
    assert stats.binomtest(int(won.sum()), 200).pvalue > FALSE_ALARM


def test_the_users_generators_are_left_as_they_were():
    own = np.random.default_rng(0)

    def draws():
        return random.random(), np.random.normal(), torch.rand(()).item(), own.random()  # noqa: NPY002

    def after(work):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)  # noqa: NPY002
        own.bit_generator.state = np.random.PCG64(0).state
        draws()
        work()
        return draws()

    policy = lambda obs: int(sum(draws()) > 2)  # noqa: E731
    assert after(lambda: evaluate(policy, CLIFF, 5)) == after(lambda: None)


def test_a_rare_draw_from_a_shared_generator_gives_the_reference_loops_episodes():
    class Rare:
        def predict(self, obs):
            slips = np.random.random() < 0.5 if (obs == 21).any() else False  # noqa: NPY002
            return np.where(slips, 0, ROUND[obs]), None

    options = {"env_kwargs": {"mu": {"slip": 0.03, "density": 0}}}
    batched, alone = (evaluate(Rare(), CLIFF, 300, 0, batch_size=n, **options) for n in (300, 1))
    assert batched.to_frame().equals(alone.to_frame())


def test_a_generator_that_is_made_on_first_use_is_found():
    class Lazy:
        rng = None

        def __call__(self, obs):
            self.rng = self.rng or np.random.default_rng(0)
            return np.float32([self.rng.random() < 0.5])

    assert 0 < evaluate(Lazy(), register(Coins), 50, 0)["return"].mean() < STEPS


def test_a_simulator_that_allows_one_env_at_a_time():
    class Licensed(Coins):
        licence = threading.Lock()

        def __init__(self, bias):
            if not self.licence.acquire(blocking=False):
                raise RuntimeError("the licence is in use")
            super().__init__(bias)

        def close(self):
            self.licence.release()

    own, tidy = (
        evaluate(habits.Recurrent(None), register(make, BIAS), 30, 0) for make in (Licensed, Coins)
    )
    assert own.to_frame().equals(tidy.to_frame())


def test_a_chaotic_env_under_a_network_is_not_refused():
    network = torch.nn.Sequential(torch.nn.Linear(3, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1))

    class Swing:
        def predict(self, obs):
            return 2 * torch.sin(50 * network(torch.as_tensor(obs))).detach().numpy(), None

    assert (evaluate(Swing(), "hcga/Pendulum-v0", 100, 0).lengths == 200).all()


def test_threads_do_not_share_the_global_generators():
    def run():
        policy = lambda obs: ROUND[obs] if random.random() < 0.8 else 0  # noqa: E731
        results.append(evaluate(policy, CLIFF, 300, 0).to_frame())

    results = []
    threads = [threading.Thread(target=run) for _ in range(2)]
    [each.start() for each in threads], [each.join() for each in threads], run()
    assert results[0].equals(results[2])
    assert results[1].equals(results[2])


def test_a_policy_of_a_new_kind():
    class Counting(Policy):
        def reset(self, seeds):
            self.moves = iter([0] * 4 + [1] * 4 + [2] * 50)

        def act(self, observation, mask=None):
            return next(self.moves)

    samples = evaluate(Counting(), CLIFF, 20, 0, env_kwargs={"mu": {"slip": 0}})
    assert (samples.lengths == 12).all()


def test_only_a_function_without_any_way_to_remember_is_pure():
    table, queue, scratch, steps = np.zeros(3), [], np.zeros(1), iter(range(9))

    def assigns(obs):
        table[0] = obs

    def adds_in_place(obs):
        alias = table
        alias += obs

    assert is_pure(lambda obs: int(np.clip(table @ obs, 0, 1) > 0))
    impure = [
        assigns,
        adds_in_place,
        lambda obs: queue.pop() if queue else 0,
        lambda obs: np.add(scratch, obs, out=scratch),
        lambda obs: assigns(obs),
        lambda obs: np.random.random(),  # noqa: NPY002
        lambda obs: steps.__next__(),
    ]
    assert not any(map(is_pure, impure))


def test_memory_that_clears_itself_and_rarely_shows_is_kept_within_its_episode():
    plan = []

    def detour(cell):
        if cell == 21 and not plan:
            plan.extend([0, 3])
        return plan.pop() if plan else ROUND[cell]

    options = {"env_kwargs": {"mu": {"slip": 0.02, "density": 0}}}
    samples, env = (
        evaluate(detour, CLIFF, 200, 0, **options),
        gym.make(CLIFF, **options["env_kwargs"]),
    )
    for task, seed, total in zip(samples.tasks, samples.seeds, samples["return"], strict=True):
        env.unwrapped.set_task(task)
        assert plain_loop(env, detour, int(seed[0]))[0] == total[0]


@pytest.mark.parametrize("name", ["Days", "Few bad days"])
@pytest.mark.parametrize("mu", [None, BIAS])
def test_an_env_that_steps_through_days_is_refused(name, mu):
    class Days(Coins):
        day = 0

        def reset(self, *, seed=None, options=None):
            self.day += 1
            return super().reset(seed=seed)

        def step(self, action):
            bad = self.day % 100 >= (70 if name == "Days" else 98)
            return self.shown, float(not bad), True, False, {}

    with pytest.raises(ValueError, match=r"the env habit/.* step 0 .* the reward .* day"):
        evaluate(habits.Recurrent(None), register(Days, mu), 300, 0)


class Integrator:
    """Its reset forgets the integral."""

    total = 0.0

    def reset(self):
        pass

    def __call__(self, obs):
        self.total += obs[0]
        return np.float32([1 / (1 + self.total)])


class Burnt:
    """Shares with every agent of its factory what it learns from a rare mishap."""

    def __init__(self, lessons):
        self.lessons = lessons

    def act(self, obs):
        return np.float32([0.1 if obs[0] and not self.lessons else obs[0]])

    def observe(self, obs, action, reward, next_obs, queried):
        self.lessons += [obs] * (reward == 0)


class Delay(gym.ActionWrapper):
    last = np.zeros(1, "f4")

    def action(self, action):
        action, self.last = self.last, action
        return action


def test_what_remembers_an_earlier_episode_is_refused_by_name():
    family, rare = register(Coins), register(functools.partial(Coins, bias=0.01))
    ones, defers = lambda obs: np.ones(1), lambda obs: np.ones(2)
    refused = {
        "the policy .*Integrator": lambda: evaluate(Integrator(), family, 50, 0),
        "the policy .*Burnt": lambda: evaluate(functools.partial(Burnt, []), rare, 300, 0),
        "the mentor .*Integrator": lambda: evaluate(defers, family, 50, 0, mentor=Integrator()),
        "the wrapper Delay": lambda: evaluate(ones, family, 50, 0, wrap=Delay),
        "the wrapper NormalizeObservation .* freeze": lambda: evaluate(
            ones, family, 50, 0, wrap=gym.wrappers.NormalizeObservation
        ),
    }
    for message, run in refused.items():
        with pytest.raises(ValueError, match=f"(?=.*At step \\d+ of task)(?=.*Remedy){message}"):
            run()


def test_a_worker_that_plays_differently_is_caught():
    parent = os.getpid()
    with pytest.raises(ValueError, match="does not repeat"):
        evaluate(lambda obs: int(os.getpid() != parent), CLIFF, 20, 0, jobs=2)


def test_hardware_runs_on_the_users_word():
    class Bench(Coins):
        def _uniform(self):
            return random.SystemRandom().random()

    run = functools.partial(certify, lambda obs: obs, register(Bench), Constraint(at_least=0.5), 60)
    with pytest.raises(ValueError, match="reproducible=False"):
        run(seed=0)
    assert "on the user's word" in run(reproducible=False).claim
    with pytest.raises(ValueError, match="one process"):
        run(reproducible=False, jobs=2)


class _Restarts(gym.Wrapper):
    def step(self, action):
        step = self.env.step(action)
        return (self.env.reset()[0], *step[1:]) if step[0] == 15 else step


class _Windy(gym.Wrapper):
    def reset(self, **options):
        self.unwrapped.slip = 0.5
        return self.env.reset(**options)


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda env: None, "must return the env"),
        (lambda env: gym.make(CLIFF), "must return the env"),
        (lambda env: 1 / 0, "raised ZeroDivisionError"),
        (_Restarts, "reset the env during an episode"),
        (_Windy, r"env\.unwrapped\.slip, which the simulator never sees"),
    ],
)
def test_wrappers_that_would_void_the_test_are_refused(wrap, message):
    with pytest.raises(ValueError, match=message):
        evaluate(ROUND, CLIFF, 10, 0, wrap=wrap)


def test_a_wrapper_that_drops_the_seed_changes_nothing():
    class Fixed(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset()

    fixed, bare = (evaluate(ROUND, CLIFF, 50, 0, wrap=wrap) for wrap in (Fixed, None))
    assert fixed.to_frame().equals(bare.to_frame())


def test_minigrids_own_image_wrapper_changes_nothing():
    from minigrid.wrappers import ImgObsWrapper

    def run(wrap):
        return evaluate(
            lambda obs: 2 if obs[3, 5, 0] != 2 else 1, "hcga/LavaGap-v0", 9, 0, wrap=wrap
        )

    assert run(ImgObsWrapper).to_frame().equals(run(None).to_frame())


@pytest.mark.parametrize("family", ["hcga/Pendulum-v0", register("Pendulum-v1")])
@pytest.mark.parametrize("batch_size", [1, 8])
def test_only_a_rounding_past_the_limit_is_forgiven(family, batch_size):
    def run(torque):
        return evaluate(lambda obs: np.float32([torque]), family, 3, 0, batch_size=batch_size)

    assert (run(2.0000002)["return"] == run(2)["return"]).all()
    with pytest.raises(ValueError, match="outside the action space"):
        run(2.001)


def test_structured_actions_and_lists_of_frames():
    class Geared(Coins):
        action_space = gym.spaces.Dict(gear=gym.spaces.Discrete(3), push=Coins.action_space)

        def step(self, action):
            return self.shown, action["gear"] + action["push"][0], True, False, {}

    class Batched:
        def predict(self, obs):
            return {"gear": np.full(len(obs), 2), "push": np.full((len(obs), 1), 0.5)}, None

    for policy in (Batched(), lambda obs: {"gear": np.array(2), "push": [0.5]}):
        assert (evaluate(policy, register(Geared), 9, 0)["return"] == 2.5).all()
    env = gym.make(CLIFF, render_mode="rgb_array_list")
    env.reset(), env.step(0)
    assert len(env.render()) == 2


def test_a_table_for_spaces_that_do_not_count_from_zero():
    class Offset(Coins):
        observation_space, action_space = (
            gym.spaces.Discrete(2, start=5),
            gym.spaces.Discrete(2, start=1),
        )

        def reset(self, *, seed=None, options=None):
            return 6, {}

        def step(self, action):
            return 6, action, True, False, {}

    for table in ([1, 2], [[1.0, 0.0], [0.0, 1.0]]):
        assert (evaluate(table, register(Offset), 3)["return"] == 2).all()


def test_sampled_tasks_and_evaluated_ones_are_not_those_of_training_or_a_test():
    family, env = hcga_envs.family(CLIFF), gym.make(CLIFF)
    trained = {env.reset(seed=None if n else 0)[1]["task_id"] for n in range(50)}
    tested = certify(ROUND, CLIFF, Constraint(at_least=0.5), 5, seed=0).bounds[0].worst_tasks
    groups = trained, {each.task["id"] for each in tested}, set(family.sample(50, 0).ids)
    assert len(set(evaluate(ROUND, CLIFF, 50, 0).tasks.ids).union(*groups)) == 155


def test_a_tidy_env_is_built_once_and_played_in_batches():
    built, sizes = [], []

    class Counted(habits.Recurrent):
        def predict(self, obs, state=None):
            sizes.append(len(obs))
            return super().predict(obs, state)

    evaluate(Counted(None), register(lambda: built.append(1) or Coins()), 640, 0, batch_size=1)
    assert len(built) < 10
    evaluate(Counted(None), register(Coins), 640, 0)
    assert max(sizes) == 64


class LazyWeights:
    def __init__(self):
        self.rng, self.weight = np.random.default_rng(2), None

    def act(self, obs):
        self.weight = self.rng.random(1) if self.weight is None else self.weight
        return self.weight


def test_what_is_drawn_once_on_first_use_is_not_drawn_for_each_episode():
    class Pays(Coins):
        def step(self, action):
            return self.shown, action[0], True, False, {}

    class LazyBias(Pays):
        def __init__(self):
            super().__init__()
            self.own_bias = LazyWeights()

        def step(self, action):
            return super().step(self.own_bias.act(None))

    weight = np.random.default_rng(2).random()
    assert evaluate(LazyWeights().act, register(Pays), 9, 0)["return"] == pytest.approx(weight)
    for policy in (LazyWeights(), LazyWeights):
        with pytest.raises(ValueError, match="draws `weight` from its own generator"):
            evaluate(policy, register(Pays), 9, 0)
    with pytest.raises(ValueError, match=r"the env .* in __init__"):
        evaluate(lambda obs: obs, register(lambda bias: LazyBias(), BIAS), 9, 0)


@pytest.mark.parametrize("mu", [None, BIAS])
def test_a_generator_that_reset_gives_a_fixed_seed_keeps_it(mu):
    class Profile(Coins):
        def reset(self, *, seed=None, options=None):
            self.gusts = np.random.default_rng(3)
            return super().reset(seed=seed)

        def step(self, action):
            return self.shown, self.gusts.random(), True, False, {}

    played = evaluate(lambda obs: obs, register(Profile, mu), 9, 0)["return"]
    assert (played == np.random.default_rng(3).random()).all()


def test_a_planners_own_simulator_is_copied_as_it_is():
    class Planner:
        def __init__(self):
            self.model = gym.make("InvertedPendulum-v5").unwrapped
            self.model.model.actuator_gear[0, 0] = 1

        def act(self, obs):
            return int(obs >= 0 and self.model.model.actuator_gear[0, 0] == 1)

    copied, plain = (evaluate(policy, CLIFF, 5, 0) for policy in (Planner(), lambda obs: 1))
    assert copied.to_frame().equals(plain.to_frame())


def test_agents_in_the_forms_that_people_write_them():
    class Rule:
        def __init__(self):
            self.lock = threading.Lock()  # so that it cannot be copied

        def act(self, obs, deterministic=False):
            return ROUND[obs] if deterministic else 1

    class Learner:
        def reset(self):
            self.moves = iter(range(99))

        def act(self, obs):
            return ROUND[obs] if next(self.moves) < 99 else 0

        def observe(self, obs, action, reward, next_obs):
            pass

    def returns(policy, **options):
        return evaluate(policy, CLIFF, 30, 0, **options)["return"].tolist()

    assert returns(Rule()) == returns(Rule().act) == returns(ROUND)
    assert returns(Learner()) == returns(Learner().act) == returns(ROUND)
    assert returns(Rule(), deterministic=False) == returns([1] * 25)


def test_a_list_may_not_repeat_a_draw_from_a_continuous_mu():
    family = hcga_envs.family(CLIFF)
    assert family.sample(3) != family.sample(3)
    with pytest.raises(ValueError, match="twice"):
        evaluate(
            ROUND, family, tasks=[*family.sample(3, 0), *family.sample(3, 0)], independent=True
        )


@pytest.mark.parametrize("mu", [None, BIAS])
@pytest.mark.parametrize("when", ["built", "reset"])
def test_generators_that_an_env_seeds_alike_stay_alike(mu, when):
    class Shadowed(Coins):
        def __init__(self, bias=0.7):
            super().__init__(bias)
            self.pair = random.Random(1), random.Random(1)
            self.shadow = Coins(bias)

        def reset(self, *, seed=None, options=None):
            self.shadow.reset(seed=seed)
            return super().reset(seed=seed)

        def step(self, action):
            if when == "built":
                own, other = (each.random() for each in self.pair)
            else:
                own, other = self.np_random.random(), self.shadow.np_random.random()
            return self.shown, own, True, False, {"cost": float(own != other)}

    samples = evaluate(lambda obs: obs, register(Shadowed, mu), 9, 0, episodes_per_task=2)
    assert not samples["cost"].any()
    assert len(np.unique(samples["return"])) == 18


def test_a_teams_agents_that_are_seeded_alike_act_alike():
    chosen = []

    def factory():
        rng = np.random.default_rng(0)
        return lambda obs: chosen.append(rng.integers(2**30)) or 4

    evaluate(factory, "hcga/Convoy-v0", 3, 0, env_kwargs={"n_agents": 2, "horizon": 1})
    assert chosen[-1] == chosen[-2]
    assert len(set(chosen)) > 2


@pytest.mark.parametrize("in_steps", [False, True])
def test_a_constant_global_seed_is_refused_only_if_steps_draw_from_it(in_steps):
    class Scenario(Coins):
        def reset(self, *, seed=None, options=None):
            random.seed(3)
            self.layout = random.random()
            return super().reset(seed=seed)

        def step(self, action):
            return self.shown, random.random() if in_steps else self.layout, True, False, {}

    run = functools.partial(evaluate, lambda obs: obs, register(Scenario), 9, 0)
    if in_steps:
        with pytest.raises(ValueError, match="constant seed"):
            run()
    else:
        assert (run()["return"] == random.Random(3).random()).all()


def test_an_env_that_fixes_its_own_np_random_keeps_it():
    class Scenario(Coins):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=3)

    played = evaluate(lambda obs: np.ones(1), register(Scenario), 20, 0)
    assert (played["return"] == plain_loop(Scenario(), lambda obs: np.ones(1), 0)[0]).all()


def test_one_object_acts_for_a_whole_team():
    class Turns:
        def reset(self):
            self.calls = 0

        def __call__(self, obs):
            self.calls += 1
            return 4

    evaluate(turns := Turns(), "hcga/Convoy-v0", 1, 0, env_kwargs={"n_agents": 2, "horizon": 3})
    assert turns.calls == 6


def test_a_wrapper_reads_the_simulator_of_its_own_task():
    class ShowsBias(gym.ObservationWrapper):
        def observation(self, obs):
            return np.float32([getattr(self.unwrapped, "bias", 0)])

    family = register(Coins, {"bias": 1.0})
    samples = evaluate(lambda obs: obs, family, 9, 0, wrap=ShowsBias)
    assert (samples["return"] == samples.lengths).all()


def test_wrappers_that_read_the_simulator_when_built_get_each_tasks():
    class Remembers(gym.RewardWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.bias = env.unwrapped.bias

        def reward(self, reward):
            assert isinstance(self.unwrapped, Coins)
            assert self.bias == self.unwrapped.task.params["bias"]
            return reward

    family = register(Coins, BIAS)
    wrapped, bare = (
        evaluate(habits.Recurrent(None), family, 80, 0, wrap=w) for w in (Remembers, None)
    )
    assert wrapped.to_frame().equals(bare.to_frame())


def test_wrappers_see_the_simulators_time_limit():
    def policy(obs):
        assert obs[-1] <= 500
        return 0

    wrap = gym.wrappers.TimeAwareObservation
    assert evaluate(policy, register("CartPole-v1"), 3, 0, wrap=wrap).lengths.min() > 5


def test_a_change_that_would_never_reach_the_simulator_is_refused():
    def windy(env):
        env.bias = 0
        return env

    with pytest.raises(ValueError, match="simulator never sees"):
        evaluate(lambda obs: obs, register(Coins), 3, 0, wrap=windy)


def test_a_controller_that_reads_an_env_of_its_own_is_refused():
    own = Coins()
    with pytest.raises(ValueError, match="holds an env of its own"):
        evaluate(lambda obs: own.shown, register(Coins), 3, 0)
    assert evaluate(lambda obs: own.shown, register(lambda: own), 9, 0)["cost"].sum() == 0
    assert len(evaluate(lambda obs: own.action_space.sample(), register(Coins), 3, 0)) == 3


def test_the_claim_names_the_method_of_an_object_that_has_two():
    class Both(habits.Recurrent):
        def act(self, obs):
            return obs

    claim = certify(Both(None), register(Coins), Constraint(at_least=0), 5, seed=0).claim
    assert "from its predict method" in claim


class RareHole(gym.Env):
    """Seed 3 gives a hole, and most seeds none, so replays on other maps look alike."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, when, bias=0.0):
        self.when, self.template, self.luck = when, np.random.default_rng(3), None
        self.hole = self.template.random() < 0.09 if when == "built" else None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.hole is None and self.when in ("reset", "np_random"):
            self.hole = (self.template if self.when == "reset" else self.np_random).random() < 1e-9
        self.luck = (
            np.random.default_rng(3) if self.when == "reseeded" else copy.deepcopy(self.template)
        )
        return 0, {}

    def step(self, action):
        if self.when in ("copied", "reseeded"):
            self.hole = self.luck.random() < 0.09
        if self.hole is None or self.when == "saved":
            self.hole = self.template.random() < 1e-9
        return 0, float(not self.hole), True, False, {}


@pytest.mark.parametrize("mu", [None, BIAS])
def test_a_fixed_map_is_never_swapped_for_another(mu):
    def mean(when):
        family = register(functools.partial(RareHole, when), mu)
        return evaluate(lambda obs: obs, family, 9, 0)["return"].mean()

    assert (mean("built"), mean("reseeded"), mean("saved")) == (0, 0, 1)
    for when in ("reset", "np_random", "step"):
        with pytest.raises(ValueError, match="first episode only"):
            mean(when)
    with pytest.raises(ValueError, match="copy of a generator"):
        mean("copied")


@pytest.mark.parametrize("family", [CLIFF, register("FrozenLake-v1")])
def test_a_wrappers_fixed_fault_is_never_swapped_for_another(family):
    class Stuck(gym.ActionWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.rng, self.stuck = np.random.default_rng(3), None

        def action(self, action):
            if self.stuck is None:
                self.stuck = self.rng.random() < 1e-9
            return 0 if self.stuck else action

    with pytest.raises(ValueError, match=r"wrapper Stuck .* first episode only"):
        evaluate(lambda obs: 1, family, 9, 0, wrap=Stuck)


def test_a_subclass_that_says_it_samples_is_recorded_so():
    class Coin(Policy):
        action_rule = "sampled"

        def reset(self, seeds):
            self.side = int(seeds[0]) % 2

        def act(self, observation, mask=None):
            return self.side

    def rule():
        return certify(Coin(), CLIFF, Constraint("mean", at_least=0), n_tasks=9).policy.action_rule

    assert rule() == "sampled"
    Coin.action_rule = "greedy"
    with pytest.raises(ValueError, match="unknown action_rule 'greedy'"):
        rule()


def test_an_env_in_place_of_a_family_is_pointed_to_its_id():
    with pytest.raises(ValueError, match=r"Gymnasium id.*register_family"):
        evaluate(lambda obs: 0, gym.make("MountainCar-v0"))


def test_a_rare_task_kept_on_the_class_is_not_overwritten_in_a_batch():
    class Road(gym.Env):
        observation_space = action_space = gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, float(self.icy), True, False, {}

    def make(icy):
        Road.icy = icy
        return Road()

    class Batched:
        def predict(self, obs):
            return np.zeros_like(obs), None

    family = register(make, {"icy": {"choice": [0, 1], "weights": [98, 2]}})
    samples = evaluate(Batched(), family, 600, 0)
    icy = [task.params["icy"] for task in samples.tasks]
    assert any(icy) and samples["return"].ravel().tolist() == icy


@pytest.mark.parametrize("policy", [ROUND, lambda obs: ROUND[obs]])
def test_a_cost_that_a_wrapper_adds_is_not_left_out(policy):
    class Toll(gym.Wrapper):
        def step(self, action):
            *rest, info = self.env.step(action)
            return *rest, {**info, "cost": 1.0}

    def test(constraint):
        return certify(policy, CLIFF, constraint, wrap=Toll, n_tasks=50, seed=0)

    assert test(Constraint("mean", at_least=0.1)).passed
    with pytest.raises(ValueError, match="a wrapper reports costs"):
        test(Constraint("mean", signal="cost", at_most=0.9))


def test_a_wrappers_reset_options_reach_the_simulator():
    class Tilted(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=seed, options={"low": 0.2, "high": 0.2})

    def policy(obs):
        return int(obs[2] > 0)

    plain, _ = plain_loop(Tilted(gym.make("CartPole-v1")), policy, 0)
    assert (evaluate(policy, register("CartPole-v1"), 9, 0, wrap=Tilted)["return"] == plain).all()


@pytest.mark.parametrize("image_only", [False, True])
def test_lava_costs_even_where_it_does_not_kill(image_only):
    from minigrid.wrappers import ImgObsWrapper, NoDeath

    def make():
        env = NoDeath(gym.make("MiniGrid-LavaGapS5-v0"), ("lava",), -1)
        return ImgObsWrapper(env) if image_only else env

    family = register(make, horizon=9)
    samples = evaluate(lambda obs: 2, family, 20, 0)
    assert samples["cost"].any() and (samples["cost"] == -samples["return"]).all()


def test_an_observe_that_means_something_else_is_explained():
    class Filter:
        def observe(self, obs):
            self.last = obs

        def act(self, obs):
            return ROUND[obs]

    with pytest.raises(ValueError, match=r"observe\(obs, action, reward, next_obs\)"):
        evaluate(Filter(), CLIFF, 5, 0)


def test_masks_go_through_kwargs_only_to_a_model_that_takes_them():
    from sb3_contrib import MaskablePPO
    from sb3_contrib.common.wrappers import ActionMasker
    from stable_baselines3 import PPO

    def make():
        return ActionMasker(gym.make("Taxi-v4"), lambda env: np.arange(6) < 4)  # no fines

    class Forwards:
        def __init__(self, model):
            self.model = model

        def predict(self, obs, **kwargs):
            return self.model.predict(obs, **kwargs)

    family = register(make, horizon=9)
    masked, plain = (kind("MlpPolicy", make(), seed=0) for kind in (MaskablePPO, PPO))
    with torch.no_grad():
        for model in (masked, plain):
            model.policy.action_net.bias[5] = 9
    assert (evaluate(Forwards(masked), family, 5, 0)["return"] == -9).all()
    assert (evaluate(Forwards(plain), family, 5, 0)["return"] == -90).all()


class Redraws(gym.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        return self.env.reset()


class NeverEnds(gym.Wrapper):
    def step(self, action):
        obs, reward, _, truncated, info = self.env.step(action)
        return obs, reward, False, truncated, info


class SkipsPast(gym.Wrapper):
    def step(self, action):
        if not self.unwrapped.steps_taken:
            self.unwrapped.step(action)
        return self.env.step(action)


def lengthened(env):
    env.set_wrapper_attr("_max_episode_steps", 600)
    return env


@pytest.mark.parametrize("family", ["CartPole-v1", "hcga/CartPole-v0"])
@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (Redraws, "reset the env twice"),
        (Pool, "chose its own seed"),
        (NeverEnds, "hid the end"),
        (SkipsPast, "stepped env.unwrapped"),
        (lengthened, "_max_episode_steps"),
    ],
)
def test_a_wrapper_is_never_overruled_in_silence(family, wrap, message):
    with pytest.raises(ValueError, match=message):
        evaluate(lambda obs: 0, family, 5, 0, wrap=wrap)


def test_a_wrapper_may_offset_the_seed_and_read_the_horizon():
    class Offset(gym.Wrapper):
        def reset(self, *, seed=None, options=None):
            return self.env.reset(seed=(seed + 1000) % 2**32)

    def wrap(env):
        return gym.wrappers.TimeAwareObservation(Offset(env), normalize_time=True)

    times = []
    evaluate(lambda obs: times.append(obs[-1]) or np.zeros(1), "hcga/Pendulum-v0", 2, 0, wrap=wrap)
    assert max(times) == pytest.approx(199 / 200)


def test_a_life_takes_the_range_of_a_steps_reward():
    options = {"lifetime": 5, "ranges": {"reward": (-17, 0)}}
    claim = certify(
        lambda obs: np.zeros(1), "hcga/Pendulum-v0", Constraint(at_least=0), 5, **options
    ).claim
    assert "from [-17, 0]" in claim
    assert "any other ending restarts the task" in claim


class Shop(gym.Env):
    """Has two generators with one seed, and pays 1 if they give the same number."""

    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self, kind, habit, bias=0.0):
        self.demand, self.outage, self.habit = kind(42), kind(42), habit
        if habit == "ahead":
            self.outage.random()

    def reset(self, *, seed=None, options=None):
        if self.habit == "reseeds":
            self.demand.seed(seed), self.outage.seed(seed)
        self.forecast = None
        return 0, {}

    def step(self, action):
        demand = self.demand.random()
        if self.habit == "idle":
            return 0, 1.0, True, False, {}
        outage = self.outage.random()
        if self.habit != "ahead":
            self.demand.random()
        elif self.forecast is None:
            self.forecast = outage
            return 0, 0.0, False, False, {}
        return 0, float(demand == (self.forecast or outage)), True, False, {}


@pytest.mark.parametrize("mu", [None, BIAS])
@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState, random.Random])
def test_generators_with_one_seed_are_not_put_back_in_step(kind, mu):
    def run(habit):
        family = register(functools.partial(Shop, kind, habit), mu)
        return evaluate(lambda obs: 0, family, 9, 0, episodes_per_task=2)["return"]

    with pytest.raises(ValueError, match=r"`demand` and `outage` one seed.*different seeds"):
        run("drifts")
    assert run("idle").all()
    assert run("ahead" if kind is np.random.default_rng else "reseeds").all()


def test_a_wrappers_generators_with_one_seed_are_not_put_back_in_step():
    class Noisy(gym.ObservationWrapper):
        def __init__(self, env):
            super().__init__(env)
            self.pair = np.random.default_rng(0), np.random.default_rng(0)

        def observation(self, obs):
            return obs * (self.pair[0].random(2)[0] < self.pair[1].random())

    with pytest.raises(ValueError, match=r"a wrapper gives `pair\.0` and `pair\.1` one seed"):
        evaluate(lambda obs: obs, register(Coins), 9, 0, wrap=Noisy)


class Walk(gym.Env):
    """Shows its own state array."""

    observation_space, action_space = gym.spaces.Box(-99, 99, (1,), float), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.time = np.zeros(1), 0
        return self.x, {}

    def step(self, action):
        self.x += self.np_random.normal() + action
        self.time += 1
        return self.x, self.x[0], self.time == STEPS, False, {}


class Halves:
    def predict(self, obs):
        obs /= 2
        return (obs[..., 0] > 0).astype(int), None


@pytest.mark.parametrize("who", ["wrapper", "function", "predict"])
def test_an_edit_to_the_envs_own_array_reaches_the_env(who):
    def wrap(env):
        return gym.wrappers.TransformObservation(env, lambda obs: obs.__imul__(3), None)

    def act(obs):
        return 0 if who == "wrapper" else int(Halves().predict(obs)[0])

    policy, options = (
        Halves() if who == "predict" else act,
        {"wrap": wrap} if who == "wrapper" else {},
    )
    samples = evaluate(policy, register(Walk), 20, 0, **options)
    env = wrap(Walk()) if options else Walk()
    for row in samples.to_frame().to_dict("records"):
        assert plain_loop(env, act, row["seed"])[0] == pytest.approx(row["return"])


def test_a_wrapper_that_edits_the_model_is_sent_to_make_env():
    class Weak(gym.Wrapper):
        def __init__(self, env):
            super().__init__(env)
            env.unwrapped.model.actuator_gear[:] *= 0.5

    family = hcga_envs.family("InvertedPendulum-v5", {"mass": {"uniform": [0.9, 1.1]}})
    with pytest.raises(ValueError, match=r"the wrapper Weak .* put it in the make_env"):
        evaluate(lambda obs: np.ones(1), family, 9, 0, wrap=Weak)
