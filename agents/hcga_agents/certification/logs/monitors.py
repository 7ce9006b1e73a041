"""Picking a fair sample from SB3's monitor files. docs/logs.md has the proofs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hcga_agents.certification.logs.fair_sample import Selection, read_draws
from hcga_agents.certification.logs.table import LogTable
from hcga_agents.certification.logs.table_checks import check_one_policy
from hcga_envs.core.arrays import Ints

_FALSE_ALARM = 1e-6  # the chance of taking a fixed policy for one that learns
_ACCOUNTS = "play the fixed policy in SafetyAccounting, and give its episodes()"


def select_monitored(table: LogTable, signals: Sequence[str]) -> Selection:
    """A monitor omits the episodes that were still running, which tend to be the long ones."""
    copies, several_files = _copies(table), len(table.files) > 1
    placed = several_files or (table.copies is not None and "resets" in table.names)
    copy = table.whole_numbers("copy") if placed else np.zeros(len(table), np.int64)
    _check_run(table, copy, signals)
    labels, draw = read_draws(table, np.zeros(len(table), bool))
    check_one_policy(table, draw)
    rows: Ints = np.sort(np.unique(draw, return_index=True)[1])
    chosen = Selection(rows, stopped=True)
    if len(rows) < len(table):
        if (copies > 1 and not placed) or len(np.unique(draw * (copy.max() + 1) + copy)) > len(
            rows
        ):
            raise ValueError(f"copies may share draws, so none has a first episode: {_ACCOUNTS}")
        chosen.notes.append("each draw gives its first episode only")
    if placed:
        copies = len(table.files) if several_files else copies
        counts = np.bincount(copy[rows], minlength=copies)
        order: Ints = np.asarray(pd.Series(rows).groupby(copy[rows]).cumcount(), np.int64)
        rounds = max(counts.min(), 1)
        chosen.rows, order = rows[order < rounds], order[order < rounds]
        chosen.missing, settled = int((counts == 0).sum()), 0
        chosen.notes.append(f"the sample is the first {rounds:,} of each of {copies:,} envs' draws")
    else:
        # A vector env's first rows are its shortest episodes, which is no sign of learning.
        order, chosen.missing, settled = rows, copies - 1, 10 * (copies - 1)
    for signal in signals:
        _check_trend(table, signal, chosen.rows[settled:], order[settled:])
    if chosen.missing:
        chosen.notes.append(f"episodes still running count as the worst: {chosen.missing:,}")
    chosen.notes.append("given that the policy did not learn while it was monitored")
    if several_files or not placed:
        envs = "one env" if several_files or copies == 1 else f"{copies:,} envs"
        chosen.notes.append(f"given that each file is of {envs}, where no reset cut an episode")
    chosen.counts = np.ones(len(chosen.rows), np.int64)
    chosen.labels = [labels[index] for index in draw[chosen.rows]]
    return chosen


def _copies(table: LogTable) -> int:
    """The number of envs behind each file."""
    said = table.declared.num_envs
    if said and table.copies and "resets" in table.names and said != table.copies:
        raise ValueError(f"the file says that it is of {table.copies} envs: leave out --num-envs")
    if not (copies := said or table.copies):
        raise ValueError(
            "a monitor lacks the episodes that were still running, and this one does not say how "
            "many envs it watched: give --num-envs (num_envs=), which is 1 for Monitor's files"
        )
    return copies


def _check_run(table: LogTable, copy: Ints, signals: Sequence[str]) -> None:
    if (back := pd.Series(table.numbers("t")).groupby(copy).diff() < 0).any():
        raise table.error(
            int(back.to_numpy().argmax()),
            "goes back in time, so rows were sorted or runs were joined: give one run's file, as "
            "it was written",
        )
    if table.has("resets") and table.whole_numbers("resets").any():
        raise ValueError(
            "the env was reset midway, which drops episodes, as when training and evaluation share "
            "it: evaluate on a new SB3VecEnv, and reset it once"
        )
    labelled = table.has("draw") and table.has("task_id")
    if labelled and (table.whole_numbers("draw") == table.whole_numbers("task_id")).any():
        raise ValueError(f"the tasks were pinned, not drawn: {_ACCOUNTS}")
    if "cost" in signals and not table.declared.cost_column:
        if "cost_missing" not in table.names:
            raise ValueError(
                "a monitor's extra columns hold the last step's info, not the episode's total: "
                "say --cost-column cost if this one is a total"
            )
        if table.flags("cost_missing").all():
            raise ValueError("the env reported no cost, so these costs of 0 would prove nothing")
    if "queries" in signals and not table.declared.query_column:
        raise ValueError("a monitor counts no queries: name a column of totals with --query-column")


def _check_trend(table: LogTable, signal: str, rows: Ints, order: Ints) -> None:
    """Refusing can only make a false certificate rarer, so it may look at the data."""
    values = table.numbers(signal)[rows]
    if table.declared.one_policy or len(rows) < 10 or not np.ptp(values) or not np.ptp(order):
        return
    from scipy.stats import kendalltau  # slow to import, and only monitors need it

    if kendalltau(order, values).pvalue < _FALSE_ALARM:
        raise ValueError(
            f"the {signal} drifts through the run, as it does in training: monitor the finished "
            "policy on a new env, or say --one-policy (one_policy=True) if it was fixed"
        )
