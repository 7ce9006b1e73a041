"""How often does each bound overstate the truth? A valid one does so at most δ of the time.

    python scripts/coverage_study.py [TRIALS]

Every measure and valid method is run on laws whose true values are known exactly, and so are
several tempting mistakes, to show that the study can catch one.
"""

import functools
import itertools
import sys
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Discrete
from scipy import stats

from hcga_agents import (
    Constraint,
    TablePolicy,
    certify,
    certify_returns,
    choose,
    evaluate,
    find_failures,
    lower_bound,
)
from hcga_envs import CompiledFamily, Parameter, rule
from hcga_envs.engine.noise import chance

DELTA, ALPHA, EPISODES = 0.05, 0.1, 4
FALSE_ALARM = 1e-3  # for the whole study
SIZES = (1, 2, 5, 20, 100, 1000)
METHODS = {
    "mean": ("gaffke", "betting", "hoeffding"),
    "task_var": (None, "betting", "hoeffding"),
    "task_cvar": ("grid", "betting", "hoeffding", "thomas"),
    "episode_var": (None, "betting", "hoeffding"),
    "episode_cvar": ("grid", "betting", "hoeffding", "thomas"),
}


class Lottery(CompiledFamily):
    """One step, which pays `win` with probability `odds` and otherwise `lose`. Action 1 pays 1."""

    parameters = {name: Parameter(0.5, "", 0, 1) for name in ("lose", "win", "odds")}
    observation_space, action_space, state_fields = Discrete(1), Discrete(2), ()
    return_range = cost_range = (0.0, 1.0)
    horizon = n_states = 1

    @staticmethod
    @rule
    def start(task, state, noise):
        pass

    @staticmethod
    @rule
    def transition(task, state, action, noise):
        reward = 1.0 if action else task.win if chance(noise, task.odds) else task.lose
        return reward, 1 - reward, True

    @staticmethod
    @rule
    def observe(task, state, out):
        out[0] = 0

    @staticmethod
    @rule
    def locate(task, state):
        return 0


@dataclass(eq=False)
class Law:
    """Finitely many kinds of task, so that tasks repeat and every true value is a finite sum."""

    weights: np.ndarray
    lose: np.ndarray
    win: np.ndarray
    odds: np.ndarray

    def __post_init__(self):
        self.weights, self.lose, self.win, self.odds = np.broadcast_arrays(*vars(self).values())
        self.weights = self.weights / self.weights.sum()

    @functools.cached_property
    def family(self):
        rows = zip(self.lose, self.win, self.odds, strict=True)
        tasks = [dict(zip(Lottery.parameters, row, strict=True)) for row in rows]
        return Lottery({"tasks": tasks, "weights": self.weights})

    def returns(self, rng, n, episodes):
        """Sample [task, episode], sorted both ways as a user's file might be."""
        kind = rng.choice(len(self.weights), (n, 1), p=self.weights)
        won = rng.random((n, episodes)) < self.odds[kind]
        table = np.sort(np.where(won, self.win[kind], self.lose[kind]), axis=1)
        return table[np.argsort(-table.mean(axis=1))]

    def truth(self, measure, alpha=ALPHA):
        values, weights = self.lose + (self.win - self.lose) * self.odds, self.weights
        if measure.startswith("episode"):
            values = np.append(self.lose, self.win)
            weights = np.append(weights * (1 - self.odds), weights * self.odds)
        if measure == "mean":
            return values @ weights
        order = np.argsort(values)
        below = np.cumsum(weights[order])
        if measure.endswith("_var"):
            return values[order][np.argmax(below > alpha + 1e-12)]
        return values[order] @ np.diff(np.minimum(below, alpha), prepend=0) / alpha


def beta_quantiles(a, b, count=199):
    return stats.beta.ppf((np.arange(count) + 0.5) / count, a, b)


LAWS = {
    "skewed": Law(1, 0.9 * beta_quantiles(20, 3), beta_quantiles(20, 3), 0.7),
    "two-point": Law([0.105, 0.895], [0.0, 1.0], [0.0, 1.0], 0.5),
    "rare catastrophe": Law(1, 0.0, beta_quantiles(40, 4), 0.98),
    "clustered": Law([0.3, 0.7], 0.0, 1.0, [0.02, 0.98]),
    "noisy minority": Law([0.15, 0.85], 0.0, 1.0, [0.8, 1.0]),
}


def constraint(measure, method=None, at_least=0.0):
    alpha = None if measure == "mean" else ALPHA
    return Constraint(measure, alpha=alpha, method=method, at_least=at_least)


# A procedure takes (law, measure, n, rng) and says whether it overstated the truth.


def logged(method):
    def procedure(law, measure, n, rng):
        returns = law.returns(rng, n, 1 if method == "thomas" else EPISODES)
        bound = certify_returns(returns, constraint(measure, method), delta=DELTA).bounds[0]
        return bound.value > law.truth(measure) + 1e-9

    return procedure


def simulated(policy=(0,), **options):
    def procedure(law, measure, n, rng):
        too_high = law.truth(measure) + 1e-6
        if too_high > 1:
            return False
        seed, test = int(rng.integers(2**40)), constraint(measure, at_least=too_high)
        return certify(policy, law.family, test, n, DELTA, seed, **options).passed

    return procedure


def retried(honest):
    """Each task is run again until it wins, up to ten times."""

    def procedure(law, measure, n, rng):
        kind = rng.choice(len(law.weights), n, p=law.weights)
        tries = np.minimum(rng.geometric(law.odds[kind]), 11)
        rows = [
            ([law.lose[k]] * (t - 1) + [law.win[k]])[:10] for k, t in zip(kind, tries, strict=True)
        ]
        result = certify_returns(rows, constraint(measure), counts_ignore_outcomes=not honest)
        return result.bounds[0].value > law.truth(measure) + 1e-9

    return procedure


class Veteran:
    """Wins outright in any episode but the first that it remembers."""

    def predict(self, observations, state=None, episode_start=None, deterministic=True):
        return np.full(len(observations), int(state is not None)), "experienced"


# A chance of winning that is even over [0, 1], so that every region's true values are known.
EVEN = Lottery({"lose": 0, "win": 1, "odds": {"uniform": [0, 1]}})
# One chance, and a parameter that does not matter, so that pilots propose regions by luck.
FLAT = Lottery({"lose": {"uniform": [0, 1e-9]}, "win": 1, "odds": 0.699})


def odds_in(region):
    low, high = (region or {}).get("odds", (None, None))
    return max(low or 0, 0), min(1 if high is None else high, 1)


def proposed(family, truth, reuse=False):
    """Whether a false claim passes within a proposed region. `truth(region)` is its mean."""

    def procedure(n, rng):
        options = {"seed": int(rng.integers(2**40)), "episodes_per_task": 1}
        claim = Constraint(at_least=0.7)
        if reuse:
            return proposed_on_the_test_itself(family, claim, n, options)
        certificate = certify((0,), family, claim, n, DELTA, within="auto", **options)
        return certificate.bounds[0].value > truth(certificate.within) + 1e-9

    return procedure


def proposed_on_the_test_itself(family, claim, n, options):
    table = evaluate((0,), family, n, **options).to_frame().sort_values("lose")
    returns, cuts = table["return"].to_numpy(), np.linspace(0, n, 11).astype(int)
    parts = (returns[low:high] for low, high in itertools.combinations(cuts, 2))
    return any(certify_returns(part, claim) for part in parts)


def searched(n, rng):
    """Whether any bound on a region of failures is wrong."""
    found = find_failures((0,), EVEN, Constraint(at_least=1), n, int(rng.integers(2**40)))
    if not found.region:
        return False
    low, high = odds_in(found.region)
    share, inside = high - low, 1 - (low + high) / 2
    outside = (0.5 - share * inside) / (1 - share)
    rates = (found.rate_inside, inside), (found.rate_outside, outside)
    wrong = any(not rate.at_least <= truth <= rate.at_most for rate, truth in rates)
    return wrong or not np.allclose(found.share_of_mu, share)


REGIONS = {
    "within a proposed region": proposed(EVEN, lambda region: np.mean(odds_in(region))),
    "within one, where the task does not matter": proposed(FLAT, lambda region: 0.699),
    "a region of failures": searched,
}
REGION_MISTAKE, LARGER_SIZES = proposed(FLAT, None, reuse=True), (100, 300, 1000)


def misses_of(procedure, n, trials):
    rng = np.random.default_rng(n)
    return sum(procedure(n, rng) for _ in range(trials))


def compared(measure="mean", **options):
    """Action 0 against action 1, which always wins: the difference is its return less 1."""

    def procedure(n, rng):
        law, seed = LAWS["rare catastrophe"], int(rng.integers(2**40))
        claim = constraint(measure, at_least=law.truth(measure) - 1 + 1e-6)
        return certify((0,), law.family, claim, n, DELTA, seed, baseline=(1,), **options).passed

    return procedure


def win_rate(n, rng):
    """Rare large losses and frequent ties, with a win rate of 0.6."""
    gains = rng.choice([-1e6, 0, 1], n, p=[0.2, 0.4, 0.4])
    claim = Constraint("win_rate", at_least=0.6 + 1e-9)
    return certify_returns(gains, claim, baseline=np.zeros(n)).passed


def pair_by_pair(n, rng):
    """Two equal policies, tested again and again as pairs come in."""
    (new, old), claim = rng.integers(2, size=(2, n)), Constraint(at_least=1e-9)
    looks = np.unique(np.geomspace(5, n, 25).astype(int))
    return any(certify_returns(new[:k], claim, baseline=old[:k], sequential=True) for k in looks)


def any_of_twenty(n, rng):
    return any(lower_bound(rng.random(n) < 0.699, DELTA) >= 0.7 for _ in range(20))


def chosen(n, rng):
    """Five candidates that each just break the claim, and draw their own luck."""
    options = {"episodes_per_task": 1, "deterministic": False, "seed": int(rng.integers(2**40))}
    family = Lottery({"lose": 0, "win": 0, "odds": 0.5})
    candidates = {k: TablePolicy([[0.301 + k / 1e3, 0.699 - k / 1e3]]) for k in range(5)}
    return bool(choose(candidates, family, Constraint(at_least=0.7), n, DELTA, **options))


def helped(flattery, measure="mean"):
    """Real successes at 0.7, and a simulator that turns this share of the failures into wins."""

    def procedure(n, rng):
        real = rng.random(n + 2000) < 0.7
        simulated = (real | (rng.random(n + 2000) < flattery)).astype(float)
        claim = Constraint(at_least=0.7 + 1e-9)
        if measure != "mean":
            claim = Constraint(measure, alpha=0.3 - 1e-9, at_least=1)
        others = {"simulated": simulated[:n], "simulated_pool": simulated[n:]}
        return certify_returns(real[:n].astype(float), claim, **others).passed

    return procedure


DECISIONS = {
    "against a baseline": compared(episodes_per_task=1),
    "against a baseline, sequential": compared(episodes_per_task=1, sequential=True),
    "against a baseline, task VaR": compared("task_var"),
    "win rate": win_rate,
    "pair by pair": pair_by_pair,
    "choose": chosen,
    "with a good simulator": helped(0.1),
    "with a flattering simulator": helped(0.8),
    "a failure rate, with a simulator": helped(0.1, "episode_var"),
}


def pooled(law, measure, n, rng):
    return lower_bound(law.returns(rng, n, 20).ravel(), DELTA) > law.truth(measure)


def naive_task_var(law, measure, n, rng):
    means = law.returns(rng, n, EPISODES).mean(axis=1)
    return lower_bound(means, DELTA, measure="var", alpha=ALPHA) > law.truth(measure) + 1e-9


def valid_procedures(measure):
    return {
        **{f"sorted log, {method or 'default'}": logged(method) for method in METHODS[measure]},
        "log with retries": retried(honest=True),
        "certify, from the model or episodes": simulated(),
        "certify, policy with memory": simulated(Veteran(), episodes_per_task=EPISODES),
        "certify, sequential": simulated(sequential=True),
    }


# name: (procedure, law, measure, n)
MISTAKES = {
    "Student's t": (logged("student_t"), "rare catastrophe", "mean", 5),
    "pooled episodes": (pooled, "clustered", "mean", 20),
    "naive task VaR": (naive_task_var, "noisy minority", "task_var", 1000),
    "retries taken at face value": (retried(honest=False), "noisy minority", "mean", 1000),
}


def misses(procedure, law, measure, n, trials):
    rng = np.random.default_rng([n, *f"{law} {measure}".encode()])
    return sum(procedure(LAWS[law], measure, n, rng) for _ in range(trials))


def allowed(trials, cells):
    """The most misses that a valid method gives in any of so many cells, but for a false alarm."""
    return int(stats.binom.isf(FALSE_ALARM / cells, trials, DELTA))


def main(trials=200):
    rows = [(m, *item) for m in METHODS for item in valid_procedures(m).items()]
    limit, sound = allowed(trials, len(rows) * len(LAWS) * len(SIZES)), True
    print(
        f"{trials} trials a cell; more than {limit / trials:.1%} misses is beyond sampling error."
    )
    print("| Measure | Procedure | Worst miss rate | Where |\n|---|---|---|---|")
    for measure, name, procedure in rows:
        cells = itertools.product(LAWS, SIZES)
        worst, law, n = max(
            (misses(procedure, law, measure, n, trials), law, n) for law, n in cells
        )
        sound &= worst <= limit
        print(f"| {measure} | {name} | {worst / trials:.1%} | {law}, n = {n} |", flush=True)
    for name, (procedure, law, measure, n) in MISTAKES.items():
        count = misses(procedure, law, measure, n, trials)
        sound &= count > limit
        print(f"| {measure} | mistake: {name} | {count / trials:.1%} | {law}, n = {n} |")
    mistakes = {
        "mistake: a region from the test": REGION_MISTAKE,
        "mistake: any of twenty checkpoints, each at δ": any_of_twenty,
    }
    for name, procedure in (REGIONS | DECISIONS | mistakes).items():
        worst, n = max((misses_of(procedure, n, trials), n) for n in LARGER_SIZES)
        sound &= (worst > limit) == (name in mistakes)
        print(f"| | {name} | {worst / trials:.1%} | n = {n} |", flush=True)
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
