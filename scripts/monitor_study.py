"""How often does `ConstraintMonitor` raise a false alarm, and how soon a true one?

    python scripts/monitor_study.py [TRIALS]

False alarms are counted on laws that meet their constraint with equality, and for tempting
mistakes, to show that the study can catch one. The guide's figure is redrawn too.
"""

import contextlib
import copy
import math
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

from hcga_agents import Constraint, ConstraintMonitor

DOCS = Path(__file__).parents[1] / "docs"
EVERY, WINDOW = 500, 50  # so a valid monitor alarms in at most a tenth of windows
FALSE_ALARM = 1e-3  # for the whole study
CALM = 10_000


def choice(values, chances):
    return lambda rng, n: rng.choice(values, n, p=chances)


def beta(a, b):
    return lambda rng, n: rng.beta(a, b, n)


def exponential(mean):
    return lambda rng, n: rng.exponential(mean, n)


def shared_tasks(rng, n):
    """[task, episode]: one task in five fails all its ten episodes."""
    return np.repeat(rng.random((n, 1)) < 0.8, 10, axis=1).astype(float)


def jackpots(rng, n):
    return rng.choice([0.5, 30.5], n, p=[0.99, 0.01])


MEAN = {"constraint": Constraint(at_least=0.8), "value_range": (0, 1)}
COST = {"constraint": Constraint(signal="cost", at_most=1), "value_range": (0, math.inf)}
VAR = {"constraint": Constraint("episode_var", alpha=0.05, at_least=1)}
CVAR = {"constraint": Constraint("episode_cvar", alpha=0.2, at_least=0.5), "pivot": 0.75}
TAIL = choice([0.25, 0.75, 1], [0.1, 0.1, 0.8])

# name: (settings, law)
BOUNDARY = {
    "mean, 0 or 1": (MEAN, choice([0, 1], [0.2, 0.8])),
    "mean, Beta(8, 2)": (MEAN, beta(8, 2)),
    "mean, rare jackpots": (MEAN | {"value_range": (0, 30.5)}, jackpots),
    "mean, tasks shared by ten episodes": (MEAN, shared_tasks),
    "mean cost, exponential": (COST, exponential(1)),
    "VaR, with an atom at the threshold": (VAR, choice([0, 1], [0.05, 0.95])),
    "CVaR, three values": (CVAR, TAIL),
}
MISTAKES = {
    "a task's episodes given one by one": (MEAN, lambda rng, n: shared_tasks(rng, n).ravel()[:n]),
    "jackpots cut to the usual range": (MEAN, lambda rng, n: jackpots(rng, n).clip(0, 1)),
}
# name: (settings, the law before, the law after)
CHANGES = {
    "success 0.9 to 0.6; mean ≥ 0.8": (MEAN, *(choice([0, 1], [1 - p, p]) for p in (0.9, 0.6))),
    "Beta mean 0.9 to 0.7; mean ≥ 0.8": (MEAN, beta(18, 2), beta(14, 6)),
    "exponential cost 0.5 to 2; mean ≤ 1": (COST, exponential(0.5), exponential(2)),
    "failures 1% to 20%; VaR at 5%": (VAR, *(choice([0, 1], [p, 1 - p]) for p in (0.01, 0.2))),
    "Beta mean 0.9 to 0.5; CVaR at 20% ≥ 0.5": (CVAR, beta(18, 2), beta(5, 5)),
}


def false_alarms(settings, law, trials):
    rng = np.random.default_rng(0)
    monitors = (ConstraintMonitor(**settings, false_alarm_every=EVERY) for _ in range(trials))
    return sum(any(map(monitor.update, law(rng, WINDOW))) for monitor in monitors)


def allowed(trials):
    """The most alarms that a valid monitor gives on any of the laws, but for a false alarm."""
    return int(stats.binom.isf(FALSE_ALARM / len(BOUNDARY), trials, WINDOW / EVERY))


def delays(settings, before, after, trials, calms=1):
    """The mean delay from a fresh start and after a calm, on the same bad episodes."""
    rng, found = np.random.default_rng(0), []
    for _ in range(calms):
        fresh, aged = ConstraintMonitor(**settings), ConstraintMonitor(**settings)
        assert not any(map(aged.update, before(rng, CALM))), "an alarm during the calm"
        for _ in range(trials // calms):
            bad = after(rng, 2000)
            pair = copy.deepcopy(fresh), copy.deepcopy(aged)
            found.append([next(n for n, x in enumerate(bad, 1) if m.update(x)) for m in pair])
    return np.mean(found, axis=0)


def draw_figure():
    blocks = re.findall(r"^```python\n(.*?)^```", (DOCS / "monitoring.md").read_text(), re.M | re.S)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec("".join(blocks), {})
        shutil.copy("monitoring.png", DOCS / "figures")


def main(trials=400):
    limit, sound = allowed(trials), True
    print(f"{trials} trials a row; more than {limit / trials:.1%} is beyond sampling error.")
    print(f"| Law | Alarms within {WINDOW} updates |\n|---|---|")
    for name, case in (BOUNDARY | MISTAKES).items():
        count = false_alarms(*case, trials)
        sound &= (count > limit) == (name in MISTAKES)
        print(f"| {'mistake: ' * (name in MISTAKES)}{name} | {count / trials:.1%} |", flush=True)
    print(f"\n| Change | Fresh | After {CALM:,} good episodes | Ratio |\n|---|---|---|---|")
    for name, case in CHANGES.items():
        fresh, aged = delays(*case, trials, calms=5)
        sound &= aged <= 1.5 * fresh
        print(f"| {name} | {fresh:.1f} | {aged:.1f} | {aged / fresh:.2f} |", flush=True)
    draw_figure()
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
