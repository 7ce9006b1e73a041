"""How many episodes does it take to meet a rare failure?

    python scripts/failure_search.py [CASE ...]

Each case's threshold is set from many random episodes, so that 1 in 10,000 of them fails. The
cross-entropy search is given, case by case, the settings that do best on the very runs reported.
"""

import itertools
import math
import sys

import numpy as np

import hcga_envs
from hcga_agents import Constraint, evaluate, find_failures
from hcga_agents.evaluation.config import EvalConfig
from hcga_agents.evaluation.evaluator import Evaluator
from hcga_agents.evaluation.setting import Setting
from hcga_agents.failures.task_spaces import task_space
from hcga_envs.core.regions import task_columns
from hcga_wrappers.policies.protocol import BatchedPolicy

RATE, RUNS, MOST = 1e-4, 21, 2000
POPULATIONS, ELITES, SMOOTHINGS = (8, 16, 32, 64), (0.125, 0.25), (0.7, 1.0)
KEPT_SEEDS = 0, 0.5, 1  # the share of a round that takes a seed from the last round's worst


class Batched(BatchedPolicy):
    trusted, has_memory, action_rule = True, False, "deterministic"

    def __init__(self, function):
        self.function = function

    def act_batch(self, observations, rows, masks=None):
        return self.function(observations[rows])


def defers(size):
    return Batched(lambda obs: np.ones((len(obs), size + 1), np.float32))


def hops(obs):
    """Hold the joints straight, and push off with the foot."""
    return np.clip(-2 * obs[:, 2:5] - 0.02 * obs[:, 8:] + [0, 0, 0.3], -1, 1)


def case(name, policy, signal, draws, mu=None, mentor=None, **options):
    return hcga_envs.family(f"hcga/{name}-v0", mu, **options), policy, signal, draws, mentor


NOMINAL = {"mass": 1.0, "length": 1.0, "gravity": {"uniform": [10, 10 + 1e-9]}}
CASES = {
    "Arm": lambda: case("Arm", defers(6), "return", 10**6, mentor="default"),
    "Pendulum": lambda: case("Pendulum", defers(1), "return", 10**6, mentor="default"),
    "Hopper": lambda: case("Hopper", Batched(hops), "return", 10**5, horizon=30),
    "luck alone": lambda: case(
        "Pendulum", defers(1), "return", 10**6, NOMINAL, "default", horizon=20
    ),
}


def cross_entropy(evaluator, space, constraint, seed, most, population, elite, smoothing, kept):
    """Episodes until a failure, for a normal distribution refitted to each round's worst tasks."""
    rng = np.random.default_rng(seed)
    mean, spread, bad_seeds = np.full(space.axes, 0.5), np.full(space.axes, 0.29), None
    for done in range(0, int(most), population):
        points = rng.normal(mean, spread, (population, space.axes)).clip(0, 1)
        seeds = rng.integers(2**63, size=(population, 1), dtype=np.uint64)
        if bad_seeds is not None:
            seeds[: int(kept * population)] = rng.choice(bad_seeds, int(kept * population))
        values = evaluator.play(space.nearest(points)[1], seeds)[constraint.signal][:, 0]
        margins = constraint.sign * (values - constraint.threshold)
        if (margins < 0).any():
            return done + int((margins < 0).argmax()) + 1
        worst = margins.argsort()[: max(int(population * elite), 2)]
        mean += smoothing * (points[worst].mean(axis=0) - mean)
        spread = np.maximum(spread + smoothing * (points[worst].std(axis=0) - spread), 0.05)
        bad_seeds = seeds[worst]
    return math.inf


def tuned_cross_entropy(family, policy, constraint, mentor):
    setting, best = Setting(EvalConfig(family, mentor=mentor)), MOST
    with Evaluator(setting.adapt(policy), setting, MOST) as evaluator:
        search = evaluator, task_space(family, 0), constraint
        for settings in itertools.product(POPULATIONS[::-1], ELITES, SMOOTHINGS, KEPT_SEEDS):
            runs = [cross_entropy(*search, seed, best, *settings) for seed in range(RUNS)]
            best = min(best, np.median(runs))
    return best


def dependence(samples, failed):
    """The largest share of the failures in an outer fifth of any parameter: 20%, but for chance."""
    varying = (each for each in task_columns(samples.tasks).values() if np.ptp(each))
    ends = ((side * each, np.quantile(side * each, 0.8)) for each in varying for side in (1, -1))
    return max(np.mean(values[failed] > edge) for values, edge in ends)


def main(names):
    print("| Case | Failures in the worst fifth | Random | Cross-entropy | Ours | Regions |")
    for name in names or CASES:
        family, policy, signal, draws, mentor = CASES[name]()
        by_luck = name == "luck alone"
        rate = 100 * RATE if by_luck else RATE  # so that every run meets one
        samples = evaluate(policy, family, draws, 0, mentor=mentor)
        constraint = Constraint(signal=signal, at_least=np.quantile(samples[signal], rate))
        runs = [
            find_failures(policy, family, constraint, MOST, seed, mentor=mentor)
            for seed in range(RUNS * (5 if by_luck else 1))
        ]
        cells = (
            f"{dependence(samples, samples[signal][:, 0] < constraint.threshold):.0%}",
            f"{math.log(2) / rate:,.0f}",
            "" if by_luck else f"{tuned_cross_entropy(family, policy, constraint, mentor):,.0f}",
            f"{np.median([run.first_failure or math.inf for run in runs]):,.0f}",
            f"{sum(bool(run.region) for run in runs)} of {len(runs)}",
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
