"""Does `train_hcga` with its defaults certify a useful threshold on each family?

    python scripts/neural_certificates.py [FAMILY ... | risk]

The threshold is 80% of the way from a random policy's score to the mentor's, fixed before training.
Each certified policy is then scored on 2,000 fresh tasks. `risk` compares constraints on Convoy.
"""

import statistics
import sys
import time

import numpy as np

import hcga_envs
from hcga_agents import Constraint, certify, train_hcga
from scores import score

FAMILIES = ("CartPole", "Pendulum", "Arm", "LavaGap", "LavaCrossing", "Convoy")
SEEDS, FRESH = range(5), 2000


def fresh_values(policy, family, constraints):
    return [b.estimate for b in certify(policy, family, constraints, FRESH, seed=10**6).bounds]


def useful_thresholds(names):
    print(
        "| Family | Random | Mentor | Threshold | Certified | Lowest on fresh tasks | CPU seconds |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in names:
        family = hcga_envs.family(f"hcga/{name}-v0")
        low, high = score(family, "random")[0], score(family, "mentor")[0]
        constraint, fresh, seconds = Constraint(at_least=low + 0.8 * (high - low)), [], []
        for seed in SEEDS:
            started = time.process_time()
            result = train_hcga(family, constraint, seed=seed)
            seconds.append(time.process_time() - started)
            fresh += fresh_values(result.policy, family, constraint) if result else []
        scores = (
            f"{low:.4g} | {high:.4g} | {constraint.threshold:.4g} | {len(fresh)} of {len(SEEDS)}"
        )
        lowest = min(fresh, default=np.nan)
        print(
            f"| {name} | {scores} | {lowest:.4g} | {statistics.median(seconds):.0f} |", flush=True
        )


def risk():
    family, mean = hcga_envs.family("hcga/Convoy-v0"), Constraint(at_least=0.7)
    cost = Constraint(signal="cost", at_most=0.3)
    tail = Constraint("episode_cvar", alpha=0.1, signal="cost", at_most=0.9)
    print("| Trained for | Certified | Mean return | Mean cost | Cost of the worst 10% |")
    print("|---|---|---|---|---|")
    for constraints in ([mean], [mean, cost], [mean, tail]):
        results = [r for seed in SEEDS if (r := train_hcga(family, constraints, 1000, seed=seed))]
        values = np.mean(
            [fresh_values(r.policy, family, [mean, cost, tail]) for r in results], axis=0
        )
        cells = " | ".join(f"{value:.3f}" for value in values)
        print(f"| {constraints[-1]} | {len(results)} of {len(SEEDS)} | {cells} |", flush=True)


if __name__ == "__main__":
    risk() if sys.argv[1:] == ["risk"] else useful_thresholds(sys.argv[1:] or FAMILIES)
