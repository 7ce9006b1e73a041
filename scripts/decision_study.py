"""How many episodes do comparing, choosing and real trials take, beside the usual ways?

    python scripts/decision_study.py [TRIALS] [peer | families | choosing | real]...

The peer is the `nscore` package, of the `bench` extra.
"""

import itertools
import math
import sys

import numpy as np
from scipy import stats

import hcga_envs
from hcga_agents import (
    Constraint,
    TablePolicy,
    certify_candidates,
    choose,
    evaluate,
    lower_bound,
)
from hcga_agents.stats.prediction_powered import powered_bound

DELTA, MOST, POWER, POOL = 0.05, 20_000, 0.8, 50_000
UP, RIGHT, DOWN, LEFT = range(4)
ROUND = [RIGHT] * 4 + [DOWN] + [UP, LEFT, LEFT, RIGHT, DOWN] * 4
ACROSS = ([RIGHT] * 4 + [DOWN]) * 5


def sequential_pairs(new, old):
    """The pairs of values in [0, 1] after which our sequential test first passes."""
    gains, n = new - old, 0
    while n < len(gains):
        n = min(max(n + 1, int(n * 1.01)), len(gains))
        if lower_bound(gains[:n], DELTA, (-1, 1), method="betting") >= 0:
            break
    return n


def peer_pairs(new, old):
    from nscore.nonparametric_nsm import ContinuousNsmTest
    from nscore.nsm import BernoulliNsmTest
    from statistical_comparison_core import Decision, Hypothesis

    binary = not (new % 1).any()
    kind, bins = (
        (BernoulliNsmTest, np.arange(2)) if binary else (ContinuousNsmTest, np.arange(11) / 10)
    )
    test = kind(Hypothesis.P0LessThanP1, DELTA, bins)
    for n, pair in enumerate(zip(old.tolist(), new.tolist(), strict=True), 1):
        if test.step(*pair).decision == Decision.AcceptAlternative:
            return n
    return len(new)


def coupled(rng, new, old, latent):
    """Values with the given laws, tied by a Gaussian copula."""
    normal = rng.multivariate_normal([0, 0], [[1, latent], [latent, 1]], MOST)
    shares = stats.norm.cdf(normal)
    return new.ppf(shares[:, 0]), old.ppf(shares[:, 1])


def peer(trials):
    laws = {
        "success 0.55 and 0.5": (stats.bernoulli(0.55), stats.bernoulli(0.5), 0.998),
        "success 0.7 and 0.5": (stats.bernoulli(0.7), stats.bernoulli(0.5), None),
        "success 0.9 and 0.8": (stats.bernoulli(0.9), stats.bernoulli(0.8), None),
        "scores 0.55 and 0.5": (stats.beta(1.1, 0.9), stats.beta(1, 1), 0.9),
        "scores 0.6 and 0.5": (stats.beta(1.2, 0.8), stats.beta(1, 1), 0.9),
    }
    print("| Means | Correlation | `nscore` | Ours | Ratio |\n|---|---|---|---|---|")
    for name, (new, old, tied) in laws.items():
        for latent in (0, tied) if tied else (0,):
            rng = np.random.default_rng(0)
            pairs = [coupled(rng, new, old, latent) for _ in range(trials)]
            theirs, ours = (np.mean([f(*x) for x in pairs]) for f in (peer_pairs, sequential_pairs))
            r = abs(np.corrcoef(*pairs[0])[0, 1]) if latent else 0
            print(
                f"| {name} | {r:.2f} | {theirs:.0f} | {ours:.0f} | {ours / theirs:.2f} |",
                flush=True,
            )


def clumsy(actions, noise):
    return TablePolicy((1 - noise) * np.eye(4)[actions] + noise / 4)


class Balancer:
    """Pushes the cart under the pole, with a biased angle sensor."""

    def __init__(self, bias):
        self.bias = bias

    def predict(self, x, **_):
        return (x[:, 2] + self.bias + 0.3 * x[:, 3] > 0).astype(int), None


class Swinger:
    """Pumps energy into the rod and catches it at the top, with some of the motor's torque."""

    def __init__(self, torque):
        self.torque = torque

    def predict(self, x, **_):
        cos, sin, spin = x.T
        catch, pump = -10 * sin - 2 * spin, spin * (15 * (1 - cos) - spin**2 / 2)
        return np.where(cos > 0.85, catch, pump).clip(-self.torque, self.torque)[:, None], None


def families(trials):
    cases = {
        "hcga/Cliff-v0": (clumsy(ACROSS, 0), clumsy(ACROSS, 0.15)),
        "hcga/CartPole-v0": (Balancer(0.02), Balancer(0.021)),
        "hcga/Pendulum-v0": (Swinger(2), Swinger(1.5)),
    }
    print("| Family | Gain | Correlation | Unpaired | Paired | Ratio |\n|---|---|---|---|---|---|")
    for name, policies in cases.items():
        low, high = hcga_envs.family(name).return_range
        options = {"episodes_per_task": 1, "deterministic": False}
        new, old = (
            (evaluate(each, name, MOST, 0, **options)["return"][:, 0] - low) / (high - low)
            for each in policies
        )
        draws = np.random.default_rng(0).integers(MOST, size=(trials, 2, MOST))
        paired = np.mean([sequential_pairs(new[i], old[i]) for i, _ in draws])
        unpaired = np.mean([sequential_pairs(new[i], old[j]) for i, j in draws])
        print(
            f"| {name} | {(new - old).mean():.1%} | {np.corrcoef(new, old)[0, 1]:.2f} | "
            f"{unpaired:,.0f} | {paired:,.0f} | {paired / unpaired:.2f} |",
            flush=True,
        )


def choosing(trials, n=500):
    family = hcga_envs.family("hcga/Cliff-v0")
    tasks, options = family.sample(20_000, 0), {"episodes_per_task": 1, "deterministic": False}
    print("| Checkpoints | Method | Episodes | Chose | Regret |\n|---|---|---|---|---|")
    cases = {
        "spread out": (np.linspace(0, 0.8, 20), 0.75),
        "close together": (np.linspace(0, 0.2, 20), 0.8),
        "all noisy": (np.linspace(0.15, 0.4, 20), 0.75),
        "few pass": (np.linspace(0, 0.8, 20), 0.85),
    }
    for name, (noises, floor) in cases.items():
        policies = [clumsy(ROUND, x) for x in np.random.default_rng(0).permutation(noises)]
        truth = np.array([family.evaluate(x.table(False), tasks).returns.mean() for x in policies])
        claim, rows = Constraint(at_least=floor), {"each at δ/20": [], "`choose`": []}
        for seed in range(trials):
            each = certify_candidates(policies, family, claim, n, DELTA, seed, **options)
            best = max(range(20), key=lambda k: (each[k].passed, each[k].bounds[0].estimate))
            rows["each at δ/20"].append((20 * n, best if each[best] else None))
            choice = choose(dict(enumerate(policies)), family, claim, n, DELTA, seed, **options)
            rows["`choose`"].append((choice.n_episodes, choice.name))
        for method, results in rows.items():
            episodes, names = zip(*results, strict=True)
            chosen = truth[[k for k in names if k is not None]]
            print(
                f"| {name} | {method} | {np.mean(episodes):,.0f} | {len(chosen) / trials:.0%} | "
                f"{truth.max() - chosen.mean():.4f} |",
                flush=True,
            )


def trials_needed(passes, trials):
    """The fewest real trials, on a fine grid, with which a test has the wanted power."""

    def enough(n):
        rng = np.random.default_rng(n)
        return sum(passes(rng, n) for _ in range(trials)) >= POWER * trials

    return next(filter(enough, (math.ceil(30 * 1.04**k) for k in itertools.count())))


def cliff_returns(slip, episode):
    """The same layouts whatever the slip. Each episode has its own noise, as hardware would."""
    options = {"episodes_per_task": 2, "env_kwargs": {"mu": {"slip": slip}}}
    return evaluate(ACROSS, "hcga/Cliff-v0", 200_000, 0, **options)["return"][:, episode]


def three_ways(truth, scores, floor):
    def alone(rng, n):
        return lower_bound(rng.choice(truth, n), DELTA) >= floor

    def ours(rng, n):
        rows, pool = rng.integers(len(truth), size=n), rng.choice(scores, POOL)
        return powered_bound(truth[rows], scores[rows], pool, DELTA, (0, 1), "gaffke")[0] >= floor

    def corrected(rng, n):
        """Bet on Y − f + E f, with the simulator's true mean given for free."""
        rows = rng.integers(len(truth), size=n)
        errors = lower_bound(truth[rows] - scores[rows], DELTA, (-1, 1), method="betting")
        return errors + scores.mean() >= floor

    return alone, corrected, ours


def real(trials):
    print(
        "| Simulator | Correlation | Real only | Betting, corrected | Ours | Ratio | False passes |"
    )
    print("|---|---|---|---|---|---|---|")
    simulator = cliff_returns(0.0, 0)
    cases = {f"no slip, for {x}": (cliff_returns(x, 1), simulator) for x in (0.05, 0.15, 0.4)}
    truth = cliff_returns(0.15, 1)
    cases["useless"] = truth, np.random.default_rng(0).permutation(simulator)
    cases["flattering"] = truth, 0.5 + simulator / 2
    for name, (truth, scores) in cases.items():
        ways = three_ways(truth, scores, truth.mean() - 0.1)
        alone, corrected, ours = (trials_needed(each, trials) for each in ways)
        rng, too_high = np.random.default_rng(0), three_ways(truth, scores, truth.mean() + 1e-9)[2]
        false = np.mean([too_high(rng, ours) for _ in range(trials)])
        print(
            f"| {name} | {abs(np.corrcoef(truth, scores)[0, 1]):.2f} | {alone} | {corrected} | "
            f"{ours} | {ours / alone:.2f} | {false:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    sections = {each.__name__: each for each in (peer, families, choosing, real)}
    for name in sys.argv[2:] or sections:
        sections[name](int(sys.argv[1]) if sys.argv[1:] else 200)
