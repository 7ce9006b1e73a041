"""Matching a baseline's or a simulator's measurements to a policy's own, draw by draw."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hcga_agents.certification.constraints import Constraint
from hcga_agents.certification.measurements import (
    ARGUMENTS,
    FOR_ARRAYS_TOO,
    Measurements,
    Range,
    as_table,
    options_for_series,
    read_measurements,
)
from hcga_agents.evaluation.pairs import naming
from hcga_envs.core.signals import UNBOUNDED


@dataclass(frozen=True)
class Pairing:
    """A policy's `own` measurements, and how they were read from what was `given` by signal."""

    own: Measurements
    given: Mapping[str, Any]
    constraints: Sequence[Constraint]
    limits: Mapping[str, Range]
    options: dict[str, Any]

    def baseline(self, source: Any) -> Measurements:
        """The baseline's values, in the order of our own."""
        with naming("the baseline"):
            whole = self._read(source, self.limits, self.options)
            theirs = whole.take(self._places(whole, source))
            if len(whole.counts) != len(theirs.counts) or (theirs.counts != self.own.counts).any():
                raise ValueError("it must have the same draws as the policy, with as many episodes")
        return theirs

    def simulator(self, source: Any, pool: Any) -> list[Measurements]:
        """The simulator's values on the real trials' tasks, and on its pool."""
        with naming("the simulator"):
            whole, n = self._read_simulated(source), len(self.own.counts)
            order = self._in_drawn_order(whole)
            places = self._places(whole, source)
            if set(places) != set(order[:n]):
                raise ValueError(
                    f"the real trials must be on its first {n} draws, with none left out: "
                    "choosing which tasks to try would void the bound"
                )
            if pool is None and len(order) == n:
                raise ValueError("give simulated_pool=, its values on many other tasks")
            others = whole.take(order[n:]) if pool is None else self._read_simulated(pool)
            if len({*whole.counts.tolist(), *others.counts.tolist()}) > 1:
                raise ValueError("it must play as many episodes on every task, its pool's too")
        return [whole.take(places), others]

    def _read_simulated(self, source: Any) -> Measurements:
        """Its table may be laid out as the real one is, or as `evaluate` writes it."""
        limits, problems = dict.fromkeys(self.limits, UNBOUNDED), []
        for options in (self.options, self._plain_options):
            try:
                return self._read(source, limits, options)
            except ValueError as error:
                problems.append(str(error))
        raise ValueError(". Read with the usual columns, ".join(dict.fromkeys(problems)))

    @property
    def _plain_options(self) -> dict[str, Any]:
        return {k: x if k in FOR_ARRAYS_TOO else None for k, x in self.options.items()}

    def _read(
        self, source: Any, limits: Mapping[str, Range], options: dict[str, Any]
    ) -> Measurements:
        table = None
        if isinstance(source, Mapping) and source and source.keys() <= ARGUMENTS.keys():
            given = source
        elif (table := as_table(source, list(limits), options)) is not None:
            given = {"return": table}
        elif len(limits) == 1 and ("return" in limits or self.given["return"] is None):
            given = dict.fromkeys(limits, source)
        else:
            signals = ", ".join(f"{signal!r}: …" for signal in limits)
            raise ValueError(f"say which signal its values are of, as {{{signals}}}")
        if table is None:
            options = self._plain_options | options_for_series(given, options)
        measured = read_measurements(given, self.constraints, limits, options)
        if measured.missing or measured.stopped or measured.candidates > 1:
            raise ValueError("it must be a whole table of one policy's episodes")
        return measured

    def _places(self, other: Measurements, source: Any) -> list[int]:
        """For each of our draws, the same one among the other's: by name, or else by position."""
        if self.own.missing or self.own.stopped:
            raise ValueError("it cannot be paired with a run that was stopped midway")
        ours, theirs = _names(self.own, self.given), _names(other, source)
        n, n_other = len(self.own.counts), len(other.counts)
        if ours is None or theirs is None or ours == theirs:
            if n_other < n or (n_other > n and theirs is None):
                raise ValueError(f"it has {n_other} draws, for {n}: give a row for each, in order")
            return self._in_drawn_order(other)[:n] if n_other > n else list(range(n))
        places = {name: index for index, name in enumerate(theirs)}
        if len(places) < n_other or len(set(ours)) < n:
            raise ValueError("the two indexes differ and repeat: give tables with a draw column")
        for name in (each for each in ours if each not in places):
            raise ValueError(f"it lacks draw {name}: dropping unmatched draws would void the bound")
        return [places[name] for name in ours]

    @staticmethod
    def _in_drawn_order(measured: Measurements) -> list[int]:
        labels = measured.labels or ()
        if labels and all(label.isdecimal() for label in labels):
            return list(np.argsort([int(label) for label in labels]).tolist())
        return list(range(len(measured.counts)))


def _names(measured: Measurements, source: Any) -> list[str] | None:
    """What tells the draws apart: a draw column, or the index that pandas keeps in a sort."""
    if measured.labels and not str(measured.labels[0]).startswith(("row ", "line ")):
        return [str(label) for label in measured.labels]
    pd = sys.modules.get("pandas")
    parts = [source.get(x) for x in measured.data] if isinstance(source, Mapping) else [source]
    parts += [source.get("return")] if isinstance(source, Mapping) else []
    indexes = [x.index for x in parts if pd and isinstance(x, pd.Series | pd.DataFrame)]
    if not indexes or len(indexes[0]) != len(measured.counts):
        return None
    if not all(index.equals(indexes[0]) for index in indexes):
        raise ValueError("one policy's Series have different indexes: give them as one DataFrame")
    return [str(name) for name in indexes[0]]
