"""Certifying from returns that were measured elsewhere."""

import hashlib
import math
import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hcga_agents.certification.budgets import Budget, spend
from hcga_agents.certification.certificates import Certificate, WorstTask
from hcga_agents.certification.claims import issue_certificate
from hcga_agents.certification.constraints import Constraint, read_constraints
from hcga_agents.certification.criteria import Criterion
from hcga_agents.certification.judging import judge
from hcga_agents.stats.draws import Draws, OutOfRange
from hcga_envs.checks import interval, unknown
from hcga_envs.core.arrays import Ints

if TYPE_CHECKING:
    from hcga_agents.certification.logs.fair_sample import Selection
    from hcga_agents.certification.logs.table import LogTable

Range = tuple[float, float]

_ARGUMENTS = {
    "return": ("returns", "value_range"),
    "cost": ("costs", "cost_range"),
    "queries": ("queries", "query_range"),
}


def certify_returns(
    returns: Any,
    constraints: Constraint | Iterable[Constraint],
    value_range: Range | None = (0, 1),
    delta: float | Budget = 0.05,
    *,
    costs: Any = None,
    cost_range: Range | None = None,
    queries: Any = None,
    query_range: Range | None = None,
    exact: bool = False,
    counts_ignore_outcomes: bool = False,
    method: str | None = None,
    largest_shift: bool = False,
    labels: Sequence[str] | None = None,
    draw_column: str | None = None,
    every_row_is_a_draw: bool = False,
    one_policy: bool = False,
    return_column: str | None = None,
    cost_column: str | None = None,
    query_column: str | None = None,
    decimal: str | None = None,
    num_envs: int | None = None,
    checkpoint: int | None = None,
) -> Certificate:
    """Test a fixed policy on measurements from anywhere. The order of the rows does not matter.

    You vouch that the rows are independent draws of a task, that the policy was fixed before they
    were seen, and that their number did not depend on how they turned out.

    Args:
        returns: `returns[task, episode]`, or one value for each task. Or a DataFrame with a row for
            each episode, such as `SafetyAccounting.episodes()`, which is read as its CSV would be;
            it then holds the costs and queries too. Or the path of a CSV, of SB3's monitor file,
            folder of monitor files or evaluations.npz, or of LeRobot's eval_info.json.
        constraints: one `Constraint` or several. All must hold for the certificate to pass.
        value_range: what every possible return is known to lie in. An end that the claim does not
            need may be infinite.
        delta: δ, the chance that you accept of passing a policy that breaks a constraint. Give a
            `Budget` if you may try again.
        costs: each episode's total cost, shaped like `returns`.
        cost_range: what every possible cost is known to lie in.
        queries: each episode's number of queries to a mentor, shaped like `returns`.
        query_range: what every possible number of queries is known to lie in.
        exact: each task's one value is its true expectation. Task VaR is then far tighter.
        counts_ignore_outcomes: rows differ in length, for reasons unrelated to the outcomes.
            Without this, such rows are cut to their first episode: "retry until it works" logs
            would pass falsely.
        method: the bound for constraints that name none.
        largest_shift: also report the largest shifts in the task distribution that each constraint
            withstands.
        labels: a name for each row, for the certificate's worst tasks.
        draw_column: a table's column that marks independent draws, if not "draw".
        every_row_is_a_draw: each of a table's rows is an independent draw.
        one_policy: a table's rows are of one policy, though a column such as "run" varies.
        return_column: a table's column of returns, if not "return". True is 1 and False is 0.
        cost_column: its column of costs, if not "cost".
        query_column: its column of queries, if not "queries".
        decimal: a CSV's decimal mark, "." or ",", where the file leaves it unclear.
        num_envs: how many envs wrote to a monitor file, where the file does not say.
        checkpoint: the timesteps of the checkpoint to test, in an evaluations.npz of several. δ is
            divided among them all.

    Returns:
        A `Certificate`, which is truthy only if every constraint passed.

    Raises:
        ValueError: if a constrained signal lacks its values or its range, a value lies outside its
            range, the signals differ in shape, or a table is not a fair sample of one policy.
        OSError: if a file cannot be opened.

    Examples:
        >>> certify_returns([[0.9, 1.0]] * 50, Constraint("mean", at_least=0.85)).passed
        True
    """
    constraints = read_constraints(constraints, method)
    given = {"return": returns, "cost": costs, "queries": queries}
    ranges = {"return": value_range, "cost": cost_range, "queries": query_range}
    of_tables = {
        "draw_column": draw_column,
        "every_row_is_a_draw": every_row_is_a_draw,
        "return_column": return_column,
        "cost_column": cost_column,
        "query_column": query_column,
        "decimal": decimal,
        "num_envs": num_envs,
        "checkpoint": checkpoint,
    }
    options = of_tables | {
        "counts_ignore_outcomes": counts_ignore_outcomes,
        "one_policy": one_policy,
    }
    signals = list(dict.fromkeys(constraint.signal for constraint in constraints))
    for signal in signals:
        if signal not in given:
            raise unknown("signal", signal, given)
    if (frame := _frame_of_series(given, draw_column)) is not None:
        returns, costs, queries = frame, None, None
    table = _as_table(returns, signals, options)
    if table is None and (unused := [name for name, value in of_tables.items() if value]):
        raise ValueError(
            f"{unused[0]} needs a file or a DataFrame of episodes, with a column named 'return' "
            "or named by return_column="
        )
    if table is not None and any(each is not None for each in (costs, queries, labels)):
        raise ValueError(
            "a table of episodes has its own costs, queries and labels: leave them out"
        )
    limits = {}
    for constraint in constraints:
        values_name, range_name = _ARGUMENTS[signal := constraint.signal]
        if (given[signal] is None and table is None) or ranges[signal] is None:
            raise ValueError(f"a constraint on the {signal} needs {values_name}= and {range_name}=")
        if constraint.method == "pivot":
            raise ValueError("method 'pivot' needs separate pilot data: use the default, 'grid'")
        limits[signal] = interval(range_name, ranges[signal], finite=False)

    missing, stopped, notes, unequal = 0, False, [], None
    if table is None:
        data = {s: Draws.of(given[s]).within(*ends, f"the {s}") for s, ends in limits.items()}
    else:
        chosen, data = _read_table(table, constraints, limits)
        labels, missing, stopped, notes = (
            chosen.labels,
            chosen.missing,
            chosen.stopped,
            chosen.notes,
        )
        counts_ignore_outcomes = table.declared.counts_ignore_outcomes and not missing
        unequal = "declared independent of outcomes" if chosen.on_the_users_word else None
        of_accounts = table.is_of_accounts or "mentor_cost" in table.names
        if exact and (table.sampled or stopped or of_accounts):
            raise ValueError("this log holds sampled episodes, not expectations: leave out exact=")
    criteria = [
        Criterion(c, limits[c.signal], by_model=exact, sequential=stopped) for c in constraints
    ]

    counts = next(iter(data.values())).counts
    if any(not np.array_equal(draws.counts, counts) for draws in data.values()):
        raise ValueError("returns, costs and queries must have the same tasks and episodes")
    if exact and counts.max() > 1:
        raise ValueError("exact=True takes one value for each task: its expectation")
    if labels is not None and len(labels) != len(counts):
        raise ValueError(f"give a label for each of the {len(counts)} rows, got {len(labels)}")
    if counts.min() != counts.max():
        unequal = "declared independent of outcomes" if counts_ignore_outcomes else "first episodes"
        if not counts_ignore_outcomes:
            data = {signal: Draws.of(draws.values[draws.starts]) for signal, draws in data.items()}
            counts = np.ones_like(counts)

    def name(index: int) -> int | str:
        if index >= len(counts):
            return "cut short"
        return index if labels is None else str(labels[index])

    def describe(draws: Ints, values: list[float]) -> list[WorstTask]:
        return [
            WorstTask(draw=name(i), value=x) for i, x in zip(draws.tolist(), values, strict=True)
        ]

    def sample(criterion: Criterion) -> Draws:
        """Add the draws that were cut short, as the worst that they could have been."""
        constraint = criterion.constraint
        draws, worst = (
            criterion.checked(data[constraint.signal]),
            criterion.tested_range[constraint.sign < 0],
        )
        if missing and math.isinf(worst):
            raise ValueError(
                "some episodes were cut short, and count as the worst that they could have been: "
                f"declare that end of the range of the {constraint.signal}, or clip it"
            )
        return draws + Draws(np.full(missing * counts[0], worst), np.full(missing, counts[0]))

    level, share = spend(delta)
    each_level = level / (1 if table is None else table.candidates or 1)
    return issue_certificate(
        delta=level,
        budget=share,
        bounds=[judge(c, sample(c), each_level, describe, largest_shift) for c in criteria],
        drawn_from="data",
        data_sha256=_digest(data.values()),
        n_tasks=len(counts) + missing,
        n_safety_tasks=len(counts) + missing,
        n_episodes=0 if exact else int(counts.sum()),
        episodes_per_task=int(counts[0]) if not exact and counts.min() == counts.max() else None,
        unequal_counts=unequal,
        selection="; ".join(notes) or None,
    )


def _frame_of_series(given: dict[str, Any], draw_column: str | None) -> Any:
    """Join Series whose index says that rows share a task, which an array would forget."""
    if (pd := sys.modules.get("pandas")) is None:
        return None
    from hcga_agents.certification.logs.table import heading

    marks = {"draw", "task", "task_id", heading(draw_column or "draw")}
    for index in (each.index for each in given.values() if isinstance(each, pd.Series)):
        levels = (level for level, name in enumerate(index.names) if heading(name) in marks)
        if any(index.get_level_values(level).has_duplicates for level in levels):
            return pd.DataFrame({name: each for name, each in given.items() if each is not None})
    return None


def _as_table(returns: Any, signals: list[str], options: dict[str, Any]) -> "LogTable | None":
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
    has_signal = named or names & _ARGUMENTS.keys() or is_monitor(names)
    return LogTable.of(returns, Declared(**options)) if has_signal else None


def _read_table(
    table: "LogTable", constraints: Sequence[Constraint], limits: dict[str, Range]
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


def _digest(signals: Iterable[Draws]) -> str:
    """Hash the values and the draws' means, whatever their order."""
    digest = hashlib.sha256()
    for draws in signals:
        for values in (draws.values, draws.means()):
            digest.update((np.sort(values).astype("<f4") + 0).tobytes())
    return digest.hexdigest()
