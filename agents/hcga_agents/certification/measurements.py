"""Reading one policy's measurements, from arrays, a table or a file, as a fair sample."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hcga_agents.certification.constraints import Constraint
from hcga_agents.stats.draws import Draws, OutOfRange
from hcga_envs.core.arrays import Ints

if TYPE_CHECKING:
    from hcga_agents.certification.logs.fair_sample import Selection
    from hcga_agents.certification.logs.table import LogTable

Range = tuple[float, float]
ARGUMENTS = {
    "return": ("returns", "value_range"),
    "cost": ("costs", "cost_range"),
    "queries": ("queries", "query_range"),
}
FOR_ARRAYS_TOO = "counts_ignore_outcomes", "one_policy"
_NAMES_A_DRAW = re.compile(
    r"draw|task_id|episodes?|copy|log|stream|round|(\w+_)?(run|seed)\w*"
    r"|(robot|car|vehicle|device|task|env|sim|world)_\w+"
)


@dataclass(frozen=True)
class Measurements:
    """Each constrained signal's values, by draw.

    Attributes:
        missing: further draws of the sample, whose outcome is unknown.
        stopped: the number of draws depends on how they went.
        unequal: how draws with different numbers of episodes were treated.
        candidates: how many checkpoints the file offered, among which δ is divided.
        sampled: the values are known to be episodes, and not expectations.
    """

    data: Mapping[str, Draws]
    labels: Sequence[str] | None = None
    missing: int = 0
    stopped: bool = False
    notes: Sequence[str] = field(default_factory=list)
    unequal: str | None = None
    candidates: int = 1
    sampled: bool = False

    @property
    def counts(self) -> Ints:
        return next(iter(self.data.values())).counts

    def name(self, draw: int) -> int | str:
        if draw >= len(self.counts):
            return "cut short"
        return draw if self.labels is None else str(self.labels[draw])

    def take(self, draws: Sequence[int]) -> "Measurements":
        rows = {signal: own.rows() for signal, own in self.data.items()}
        data = {signal: Draws.of([own[i] for i in draws]) for signal, own in rows.items()}
        return replace(
            self, data=data, labels=None if self.labels is None else [self.labels[i] for i in draws]
        )


def read_measurements(
    given: Mapping[str, Any],
    constraints: Sequence[Constraint],
    limits: Mapping[str, Range],
    options: dict[str, Any],
    labels: Sequence[str] | None = None,
) -> Measurements:
    """`given` has values by signal, or a table under "return", which `options` help to read."""
    returns, others = given.get("return"), [given.get("cost"), given.get("queries"), labels]
    if (frame := _frame_of_series(given)) is not None:
        returns, others = frame, [labels]
    if (table := as_table(returns, list(limits), options)) is None:
        for name in (k for k, value in options.items() if value and k not in FOR_ARRAYS_TOO):
            raise ValueError(
                f"{name} needs a file or a DataFrame of episodes, with a column named 'return' "
                "or named by return_column="
            )
        for signal in (each for each in limits if given.get(each) is None):
            raise ValueError(f"a constraint on the {signal} needs {ARGUMENTS[signal][0]}=")
        data = {s: Draws.of(given[s]).within(*ends, f"the {s}") for s, ends in limits.items()}
        return _evened(Measurements(data, labels), options["counts_ignore_outcomes"])
    if any(each is not None for each in others):
        raise ValueError(
            "a table of episodes has its own costs, queries and labels: leave them out"
        )
    chosen, data = _read_table(table, constraints, limits)
    of_accounts = table.is_of_accounts or "mentor_cost" in table.names
    measured = Measurements(
        data,
        chosen.labels,
        chosen.missing,
        chosen.stopped,
        chosen.notes,
        "declared independent of outcomes" if chosen.on_the_users_word else None,
        table.candidates or 1,
        table.sampled or chosen.stopped or of_accounts,
    )
    return _evened(measured, table.declared.counts_ignore_outcomes and not chosen.missing)


def _evened(measured: Measurements, counts_ignore_outcomes: bool) -> Measurements:
    counts, labels = measured.counts, measured.labels
    if any(not np.array_equal(draws.counts, counts) for draws in measured.data.values()):
        raise ValueError("returns, costs and queries must have the same tasks and episodes")
    if labels is not None and len(labels) != len(counts):
        raise ValueError(f"give a label for each of the {len(counts)} rows, got {len(labels)}")
    if counts.min() == counts.max():
        return measured
    if counts_ignore_outcomes:
        return replace(measured, unequal="declared independent of outcomes")
    data = {signal: Draws.of(own.values[own.starts]) for signal, own in measured.data.items()}
    return replace(measured, data=data, unequal="first episodes")


def _frame_of_series(given: Mapping[str, Any]) -> Any:
    """Join Series whose index says what an array would forget, such as that rows share a task."""
    if not (indexes := _indexes(given)):
        return None
    import pandas as pd

    if not any(map(_describes_rows, indexes)):
        return None
    return pd.DataFrame({name: each for name, each in given.items() if each is not None})


def _describes_rows(index: Any) -> bool:
    """Whether an index groups rows, or counts steps or policies, and does not only name draws."""
    from hcga_agents.certification.logs.table import heading
    from hcga_agents.certification.logs.table_checks import is_checked

    for level, name in enumerate(index.names):
        if name is None and index.nlevels == 1:  # row numbers, which `concat` repeats
            continue
        checked = is_checked(heading(name)) and not _NAMES_A_DRAW.fullmatch(heading(name))
        if checked or index.get_level_values(level).has_duplicates:
            return True
    return False


def _indexes(given: Mapping[str, Any]) -> list[Any]:
    pd = sys.modules.get("pandas")
    return [each.index for each in given.values() if pd and isinstance(each, pd.Series)]


def options_for_series(given: Mapping[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Of what was said of the main table's draws, what also applies to these Series."""
    if _frame_of_series(given) is None:
        return {}
    from hcga_agents.certification.logs.table import heading

    levels = {heading(name) for index in _indexes(given) for name in index.names}
    column = options["draw_column"]
    return {
        "draw_column": column if column and heading(column) in levels else None,
        "every_row_is_a_draw": options["every_row_is_a_draw"] and "draw" not in levels,
    }


def as_table(returns: Any, signals: list[str], options: dict[str, Any]) -> "LogTable | None":
    """Tell a table with a row for each episode from values[task, episode]."""
    is_path = isinstance(returns, str | os.PathLike)
    if not is_path and "pandas" not in sys.modules:  # no table, and pandas is slow to import
        return None
    import pandas as pd

    from hcga_agents.certification.logs.files import read_log
    from hcga_agents.certification.logs.table import Declared, LogTable, heading, is_monitor

    if is_path:
        return read_log(returns, signals, Declared(**options))
    if not isinstance(returns, pd.DataFrame):
        return returns if isinstance(returns, LogTable) else None
    names = {heading(name) for name in returns.columns}
    named = any(options[f"{each}_column"] is not None for each in ("return", "cost", "query"))
    has_signal = named or names & ARGUMENTS.keys() or is_monitor(names)
    return LogTable.of(returns, Declared(**options)) if has_signal else None


def _read_table(
    table: "LogTable", constraints: Sequence[Constraint], limits: Mapping[str, Range]
) -> "tuple[Selection, dict[str, Draws]]":
    from hcga_agents.certification.logs.fair_sample import select
    from hcga_agents.certification.logs.monitors import select_monitored
    from hcga_agents.certification.logs.table import is_monitor
    from hcga_agents.certification.logs.table_checks import (
        check_rows,
        check_source,
        without_task_parameters,
    )

    try:
        check_source(table)
        if not len(table):
            raise ValueError("there are no rows: no episode has finished")
        table = without_task_parameters(table)
        # Every finished episode is checked, used or not: any of them can refute the range.
        finished, values = table.finished(), {}
        for signal, (low, high) in limits.items():
            totals = Draws.of(np.where(finished, table.numbers(signal), min(max(low, 0), high)))
            values[signal] = totals.within(low, high, f"the {signal}")
        check_rows(table, constraints)
        monitored = is_monitor(table.names)
        chosen = select_monitored(table, list(limits)) if monitored else select(table, constraints)
    except OutOfRange as error:
        raise ValueError(f"{table.source}: {error.at(table.where(error.draw))}") from None
    except ValueError as error:
        raise ValueError(f"{table.source}: {error}") from None
    for signal in limits:
        if (name := table.declared.column(signal, table.names)) != signal:
            chosen.notes.append(f"the {signal} is the column {name!r}")
    chosen.notes += table.notes
    methods = [each.method for each in constraints if each.method not in (None, "betting")]
    if chosen.stopped and methods:
        raise ValueError(
            f"the run was stopped midway, so its number of draws depends on how they went, and "
            f"method {methods[0]!r} is not valid: leave it out"
        )
    return chosen, {s: Draws(each.values[chosen.rows], chosen.counts) for s, each in values.items()}
