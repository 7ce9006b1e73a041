"""Choosing the episodes to play: first to meet a failure, and then to see how far it extends."""

import numpy as np

from hcga_agents.certification.constraints import Constraint
from hcga_agents.certification.safety_test import signal_of
from hcga_agents.evaluation.evaluator import Evaluator
from hcga_agents.evaluation.samples import Samples
from hcga_agents.failures.surrogate import Surrogate
from hcga_agents.failures.task_spaces import TaskSpace
from hcga_envs.core.arrays import Array, Flags, Floats

_CANDIDATES, _REMEMBERED, _WORST, _ENOUGH = 256, 200, 5, 30
_STRIDES = 0.003, 0.4  # how near to a failure to look, since a region may be of any size
_SMALLEST_ROUND, _LARGEST_ROUND, _GROWTH = 2, 512, 6
# Of each five episodes, two may reuse a bad seed. So where only luck matters, the search costs at
# most 5/3 of random draws.
_GUIDED_OLD_SEED, _GUIDED, _BLIND = range(3)
_TURNS = _GUIDED, _GUIDED_OLD_SEED, _GUIDED, _GUIDED_OLD_SEED, _BLIND


class Search:
    """The episodes played so far, in order.

    Attributes:
        margins: how far each was on the right side of the threshold. A failure's is negative.
        fresh: its seed was new, so that it says how its task goes with ordinary luck.
    """

    def __init__(
        self, evaluator: Evaluator, space: TaskSpace, constraint: Constraint, seed: int
    ) -> None:
        self._evaluator, self._space, self._constraint = evaluator, space, constraint
        self.rng = np.random.default_rng(seed)
        self.points, self.margins, self.fresh = (
            np.zeros((0, space.axes)),
            np.zeros(0),
            np.zeros(0, bool),
        )
        self.samples: Samples | None = None
        self._explored = 0
        self._tried: set[tuple[int, int]] = set()

    def __len__(self) -> int:
        return len(self.margins)

    @property
    def failed(self) -> Flags:
        return self.margins < 0

    def play_round(self, most: int) -> None:
        """Hunt until there is a failure, take turns while they are few, and then explore."""
        failures, explored = np.count_nonzero(self.failed), self._explored
        hunting = failures == 0 or (failures < _ENOUGH and 2 * explored >= len(self))
        before = len(self)
        (self._hunt if hunting else self._explore)(most)
        self._explored += (len(self) - before) * (not hunting)

    def _hunt(self, most: int) -> None:
        """Play a round of the episodes that are likeliest to fail."""
        n = self._round(most)
        points, seeds = self._blind(n), self.new_seeds(n)
        fresh, scores = np.ones(n, bool), self._scores()
        turns = np.array(_TURNS)[np.arange(len(self), len(self) + n) % len(_TURNS)]
        if scores is not None and self.samples is not None:
            guided = np.flatnonzero(turns != _BLIND)
            if not np.ptp(self.margins):  # the guide is only a hunch
                guided = guided[::2]
            order, played = scores.argsort(kind="stable"), self.samples.seeds[:, 0]
            known = np.union1d(order[: _REMEMBERED // 2], np.arange(len(self))[-_REMEMBERED // 2 :])
            model = Surrogate(self.points[known], played[known], scores[known])
            for row in guided:
                fresh[row] = turns[row] == _GUIDED
                options = self._around(self.points[order[:_WORST]], max(_CANDIDATES // n, 32))
                luck = self.rng.choice(
                    seeds[row : row + 1] if fresh[row] else played[order[:_WORST]], len(options)
                )
                mean, spread = model.predict(options, luck)
                best = (mean - self.rng.uniform(0, 2) * spread).argmin()
                points[row], seeds[row] = options[best], luck[best]
        self._play(points, seeds, fresh)

    def _explore(self, most: int) -> None:
        """Play a round near the failures, with some parameters drawn anew, to see which matter."""
        n, rng = min(most, max(len(self) // 3, 32), _LARGEST_ROUND), self.rng
        failures = self.points[self.failed]
        near = failures[rng.integers(len(failures), size=n)]
        shortest, longest = np.log(_STRIDES)
        near = abs(near + rng.normal(0, np.exp(rng.uniform(shortest, longest, near.shape))))
        anew = rng.random(near.shape) < rng.uniform(0, 0.8, (n, 1))
        points = np.where(anew, self._space.typical(n, rng), 1 - abs(1 - near)).clip(0, 1)
        self._play(points, self.new_seeds(n), np.ones(n, bool))

    def new_seeds(self, n: int) -> Array:
        return self.rng.integers(2**63, size=n, dtype=np.uint64)

    def margins_of(self, samples: Samples) -> Floats:
        constraint = self._constraint
        values = signal_of(samples, constraint.signal)[:, 0]
        if np.isnan(values).any():
            raise ValueError(f"an episode's {constraint.signal} is NaN")
        return constraint.sign * (values - constraint.threshold)

    def _round(self, most: int) -> int:
        wanted = max(len(self) // _GROWTH, _SMALLEST_ROUND) if len(self) else 4
        return min(wanted if self._space.axes else max(wanted, 32), most, _LARGEST_ROUND)

    def _scores(self) -> Floats | None:
        """What to make low. While the signal has never varied, low or high returns stand in."""
        if self.samples is None or not self._space.axes:
            return None
        hunch = self.samples["return"][:, 0] * (1 if self.rng.random() < 2 / 3 else -1)
        return next((each for each in (self.margins, hunch) if np.ptp(each) > 0), None)

    def _blind(self, n: int) -> Floats:
        """Draws from μ, most of them with some parameters pushed to an end of their range."""
        points, rng = self._space.typical(n, self.rng), self.rng
        pushed = rng.random(points.shape) < rng.choice([0, 0.6, 1, 1], (n, 1))
        return np.where(pushed, rng.integers(2, size=points.shape), points)

    def _around(self, centres: Floats, n: int) -> Floats:
        rng = self.rng
        near = centres[rng.integers(len(centres), size=n)]
        near = (near + rng.normal(0, rng.choice([0.03, 0.15, 0.5], (n, 1)), near.shape)).clip(0, 1)
        return np.where(rng.random((n, 1)) < 0.3, self._blind(n), near)

    def _play(self, points: Floats, seeds: Array, fresh: Flags) -> None:
        points, tasks = self._space.nearest(points)
        for row, task in enumerate(tasks):
            if (task.id, int(seeds[row])) in self._tried:
                seeds[row], fresh[row] = self.new_seeds(1)[0], True
            self._tried.add((task.id, int(seeds[row])))
        samples = self._evaluator.play(tasks, seeds[:, None])
        self.samples = samples if self.samples is None else self.samples + samples
        self.points, self.fresh = np.vstack([self.points, points]), np.append(self.fresh, fresh)
        self.margins = np.append(self.margins, self.margins_of(samples))
