"""Does the automatic split return a solution more often than a fixed one?

    python scripts/split_study.py [TRIALS]

Its regret is the best fixed split's rate, chosen in hindsight for each row, less its own.
"""

import sys

import numpy as np

import hcga_envs
from hcga_agents import Constraint, train_hcga

BUDGETS = (60, 125, 250, 500, 1000)
FRACTIONS = (0.1, 0.25, 0.5, 0.75)
# name: (family options, constraint)
SETTINGS = {
    # Easy to learn, hard to prove: the threshold is just under the best mean.
    "narrow margin": ({}, Constraint("mean", at_least=0.835)),
    # Hard to learn, easy to prove: many shortcuts look clear on a few tasks.
    "hidden shortcuts": (
        {"size": 7, "mu": {"density": 0.04, "slip": 0}},
        Constraint("mean", at_least=0.8),
    ),
    # A tail of noisy episodes, with a better policy found only under the constraint.
    "episode tail": (
        {"mu": "rare_cliffs"},
        Constraint("episode_cvar", alpha=0.2, at_least=0.62),
    ),
}


def solution_rate(family, constraint, n, fraction, trials):
    runs = (
        train_hcga(family, constraint, n, seed=s, train_fraction=fraction) for s in range(trials)
    )
    return np.mean([bool(result) for result in runs])


def main(trials=100):
    print("| Setting | Tasks | Automatic | Even | Best fixed | Regret |\n|---|---|---|---|---|---|")
    gains, regrets = [], []
    for name, (options, constraint) in SETTINGS.items():
        family = hcga_envs.family("hcga/Cliff-v0", **options)
        for n in BUDGETS:
            rates = {f: solution_rate(family, constraint, n, f, trials) for f in (None, *FRACTIONS)}
            best = max(FRACTIONS, key=rates.get)
            gains.append(rates[None] - rates[0.5])
            regrets.append(rates[best] - rates[None])
            cells = f"{rates[None]:.0%} | {rates[0.5]:.0%} | {rates[best]:.0%} at {best}"
            print(f"| {name} | {n} | {cells} | {100 * regrets[-1]:.0f} |", flush=True)
    print(f"\nGain over even: mean {100 * np.mean(gains):.1f}, least {100 * min(gains):.1f}")
    print(f"Regret in points: mean {100 * np.mean(regrets):.1f}, most {100 * max(regrets):.1f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
