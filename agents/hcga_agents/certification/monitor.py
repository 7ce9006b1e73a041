"""Watching a constraint after deployment. docs/monitoring.md has the proof."""

import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt

from hcga_agents.certification.certificates import Certificate
from hcga_agents.certification.constraints import Constraint
from hcga_agents.certification.monitor_logs import LogPosition
from hcga_agents.io.files import write_whole
from hcga_agents.io.formats import MONITOR_FORMAT, json_checksum
from hcga_agents.stats.change_detector import ChangeDetector
from hcga_agents.stats.ranges import Unbounded, lying_in
from hcga_envs.checks import fraction, interval, one_line, whole_number

_ROUNDING = 1e-6  # of the range, for totals that were summed in single precision


class _State(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    constraint: Constraint
    value_range: tuple[Unbounded, Unbounded]
    false_alarm_every: float
    pivot: float | None
    gamma: float
    sums: list[NonNegativeFloat]
    n_updates: NonNegativeInt
    alarm_at: NonNegativeInt | None
    log_position: LogPosition | None


class ConstraintMonitor:
    """Watch deployed episodes, and raise an alarm when a constraint stops holding.

    While it holds for each update's task, given all earlier ones, a false alarm takes at least
    `false_alarm_every` updates on average. The chance of one within n updates is at most
    n / `false_alarm_every`. Silence certifies nothing.

    Args:
        constraint: a mean, an episode VaR or an episode CVaR. A shift is ignored: the threshold is
            watched on the tasks that deployment meets.
        value_range: what every value lies in. A mean needs the good end, or a clip; the bad end
            may be infinite.
        false_alarm_every: the least mean number of updates before a false alarm.
        pivot: for a CVaR, the certificate's t. What is watched is what the certificate showed:
            t − E(t − G)₊ / α ≥ threshold. That implies the constraint, and can fail before it.
        gamma: the discount of the totals. Wrappers and `hcga monitor` read it.

    Attributes:
        n_updates: the updates so far.
        alarm_at: the update that raised the alarm, counting from 1, or None.
        log_position: how far `hcga monitor` has read its log.

    Raises:
        ValueError: for a task measure, a comparison with a baseline, a mean without its good end,
            a CVaR without a pivot, or a setting out of range.

    Examples:
        >>> monitor = ConstraintMonitor(Constraint(at_least=0.8), value_range=(0, 1))
        >>> any(monitor.update(0.9) for _ in range(1000))
        False
        >>> [monitor.update(0.0) for _ in range(7)]
        [False, False, False, False, False, False, True]
    """

    def __init__(
        self,
        constraint: Constraint,
        value_range: tuple[float, float] = (-math.inf, math.inf),
        false_alarm_every: float = 10_000,
        *,
        pivot: float | None = None,
        gamma: float = 1.0,
    ) -> None:
        _check_watchable(constraint)
        if not 2 <= false_alarm_every <= 1e18:
            raise ValueError(
                "false_alarm_every must be a number of episodes from 2 to 1e18, "
                f"got {false_alarm_every!r}"
            )
        self.constraint, self.false_alarm_every = constraint, float(false_alarm_every)
        self.value_range = interval("value_range", value_range, finite=False)
        self.pivot = None if pivot is None else float(pivot)
        self.gamma = fraction("gamma", gamma, zero=True, one=True)
        self._limit, self._best = self._limit_and_best()
        self._detector = ChangeDetector(self.false_alarm_every)
        self.n_updates = 0
        self.alarm_at: int | None = None
        self.log_position: LogPosition | None = None

    @classmethod
    def from_certificate(
        cls,
        certificate: Certificate | str | os.PathLike[str],
        false_alarm_every: float = 10_000,
        *,
        index: int | None = None,
        value_range: tuple[float, float] | None = None,
        pivot: float | None = None,
    ) -> Self:
        """Watch a certified constraint, with the certificate's range, pivot and discount.

        Args:
            certificate: a certificate, or its file.
            false_alarm_every: the least mean number of updates before a false alarm.
            index: which constraint, counting from 0, if it has several.
            value_range: replaces the certificate's, whose good end may be infinite.
            pivot: for a CVaR that was certified without one.

        Returns:
            A new monitor.

        Raises:
            ValueError: if `index` is needed or wrong, that constraint did not pass, or the
                constructor refuses it.
            OSError: if the file cannot be read.
        """
        if not isinstance(certificate, Certificate):
            certificate = Certificate.load(certificate)
        bounds = certificate.bounds
        if index is None and len(bounds) > 1:
            listed = "; ".join(f"{i}: {bound.constraint}" for i, bound in enumerate(bounds))
            raise ValueError(f"say which constraint to watch, with index= or --index. {listed}")
        bound = bounds[whole_number("index", index or 0, 0, len(bounds) - 1)]
        if not bound.passed:
            raise ValueError(
                f"it was not certified that {bound.constraint}: to watch that anyway, give the "
                "constraint itself"
            )
        if pivot is None and bound.constraint.kind == "cvar":  # a shifted mean has one too
            pivot = bound.pivot
        return cls(
            bound.constraint,
            bound.value_range if value_range is None else value_range,
            false_alarm_every,
            pivot=pivot,
            gamma=1.0 if certificate.gamma is None else certificate.gamma,
        )

    @property
    def signal(self) -> str:
        """The signal whose totals `update` takes."""
        return self.constraint.signal

    @property
    def alarmed(self) -> bool:
        """Whether the alarm is raised. It stays so until `reset`."""
        return self.alarm_at is not None

    @property
    def evidence(self) -> float:
        """The statistic that raises the alarm on reaching `false_alarm_every`, and then stops."""
        return self._detector.statistic

    def update(self, value: float | Sequence[float]) -> bool:
        """Take the outcome of one draw of a task.

        Args:
            value: an episode's total. Episodes that share a task go in together, as a list whose
                length did not depend on how they went.

        Returns:
            True once the alarm is raised.

        Raises:
            ValueError: if a value is not a finite number in the range. Nothing is then counted.
        """
        constraint, values = self.constraint, self._checked(value)
        if constraint.clip:
            values = values.clip(*constraint.clip)
        if not self.alarmed:
            scores = constraint.sign * values
            if constraint.kind == "var":
                scores = -1.0 * (scores < constraint.sign * constraint.threshold)
            below_best = float(np.maximum(self._best - scores, 0).mean())
            allowed = self._best - self._limit
            # With no allowance, one value short of the best refutes the constraint.
            ratio = below_best / allowed if allowed else math.inf if below_best else 0.0
            if self._detector.update(ratio - 1):
                self.alarm_at = self.n_updates + 1
        self.n_updates += 1
        return self.alarmed

    def reset(self) -> None:
        """Clear the alarm and the evidence. The count of updates and the place in a log stay."""
        self._detector, self.alarm_at = ChangeDetector(self.false_alarm_every), None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings and the state as JSON, which `load` reads.

        Args:
            path: the file to write. It is replaced entirely or not at all.

        Raises:
            OSError: if the file cannot be written.
        """
        own = {name: getattr(self, name) for name in _State.model_fields if name != "sums"}
        state = _State(**own, sums=self._detector.sums.tolist()).model_dump(mode="json")
        data = {"format": MONITOR_FORMAT.name, "version": MONITOR_FORMAT.version, **state}
        text = json.dumps({**data, "checksum": json_checksum(data)}, indent=1)
        write_whole(path, f"{text}\n".encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Resume a monitor.

        Args:
            path: a file that `save` wrote.

        Returns:
            A monitor that goes on exactly as the saved one would have.

        Raises:
            ValueError: if it is no monitor's state, was edited or damaged, or has a newer format.
            OSError: if the file cannot be read.
        """
        try:
            data = json.loads(Path(path).read_bytes())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path} is not a monitor's whole state: {error}") from None
        if not MONITOR_FORMAT.is_named_in(data):
            raise ValueError(f'{path} is no monitor: it lacks "format": "{MONITOR_FORMAT.name}"')
        MONITOR_FORMAT.check_version(data.get("version"), str(path))
        if data.pop("checksum", None) != json_checksum(data):
            raise ValueError(f"{path} was edited or damaged: restore it, or start a new monitor")
        del data["format"], data["version"]
        try:
            state = _State.model_validate(data)
            settings = state.constraint, state.value_range, state.false_alarm_every
            monitor = cls(*settings, pivot=state.pivot, gamma=state.gamma)
            monitor._detector.sums = np.array(state.sums).reshape(monitor._detector.sums.shape)
        except ValueError as error:
            raise ValueError(f"{path} cannot be read: {one_line(error)}") from None
        monitor.n_updates, monitor.alarm_at = state.n_updates, state.alarm_at
        monitor.log_position = state.log_position
        return monitor

    def __str__(self) -> str:
        claim = str(self.constraint.replace(likelihood_ratio=1, total_variation=0))
        claim += "" if self.pivot is None else f", as judged at the pivot {self.pivot:.6g}"
        level = f"{self.false_alarm_every:,.0f}"
        verdict = (
            f"ALARM at update {self.alarm_at:,}: the evidence is against the claim that {claim}"
            if self.alarmed
            else f"no alarm in {self.n_updates:,} updates on the claim that {claim}"
        )
        return f"{verdict}\n  evidence {self.evidence:,.1f}; the alarm is at {level}"

    def _limit_and_best(self) -> tuple[float, float]:
        """The least mean that the constraint allows a score, and the most that a score can be."""
        constraint, sign = self.constraint, self.constraint.sign
        low, high = np.clip(self.value_range, *(constraint.clip or self.value_range)).tolist()
        if not low <= constraint.threshold <= high:
            raise ValueError(
                f"the threshold {constraint.threshold:g} lies outside the range of the "
                f"{self.signal}, [{low:g}, {high:g}]: choose one inside it"
            )
        threshold, best = sign * constraint.threshold, max(sign * low, sign * high)
        if constraint.kind == "cvar":
            if self.pivot is None:
                raise ValueError(
                    "a CVaR is watched at a pivot. Use a certificate from `certify`, which has "
                    "one; give pivot= or --pivot, best the alpha-quantile of earlier episodes; or "
                    "watch an episode_var"
                )
            if not (math.isfinite(self.pivot) and threshold <= sign * self.pivot):
                raise ValueError(
                    f"the pivot must be finite and no worse than the threshold, got {self.pivot}"
                )
            pivot = min(sign * self.pivot, best)
            return pivot - (constraint.alpha or 1.0) * (pivot - threshold), pivot
        if self.pivot is not None:
            raise ValueError(f"only episode_cvar takes a pivot, not {constraint.measure}")
        if constraint.kind == "var":
            return -(constraint.alpha or 1.0), 0.0
        if best == math.inf:
            good = "high" if sign > 0 else "low"
            raise ValueError(
                f"watching a mean needs to know how {good} the {self.signal} can be, since one "
                "episode too rare to be seen could make up for all the rest. Choose one: (1) "
                "declare that end, with value_range= or --range; (2) watch a constraint that "
                "clips it; (3) watch an episode_var, which needs no range"
            )
        return threshold, best

    def _checked(self, value: object) -> Any:
        values, (low, high) = np.atleast_1d(np.asarray(value)), self.value_range
        if values.dtype.kind not in "biuf" or values.ndim > 1 or not values.size:
            raise ValueError(f"give a number, or a list of one task's numbers; got {value!r:.60}")
        size = high - low if math.isfinite(high - low) else min(abs(low), abs(high)) + 1
        values, slack = values.astype(float), _ROUNDING * size
        inside = np.isfinite(values) & (values >= low - slack) & (values <= high + slack)
        if not inside.all():
            raise ValueError(
                f"the {self.signal} {values[~inside][0]} is not a finite number "
                f"{lying_in(low, high)}: declare a range that every episode obeys"
            )
        return values.clip(low, high)


def _check_watchable(constraint: Constraint) -> None:
    if not isinstance(constraint, Constraint):
        raise ValueError(f"give one Constraint, or use from_certificate; got {constraint!r:.60}")
    if constraint.paired or constraint.measure == "win_rate":
        raise ValueError(
            "a comparison with a baseline cannot be watched, since the baseline does not play the "
            "deployed episodes: watch a constraint on the policy's own signal"
        )
    if constraint.measure.startswith("task"):
        raise ValueError(
            f"{constraint.measure} cannot be watched, since an episode does not reveal its task's "
            "expected value: certify and watch a mean, an episode_var or an episode_cvar"
        )
