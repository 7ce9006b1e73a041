"""Picking from a table of episodes the rows that are a fair sample. docs/logs.md has the proof."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from hcga_agents.certification.constraints import Constraint
from hcga_agents.certification.logs.table import LogTable, heading
from hcga_agents.certification.logs.table_checks import check_one_policy
from hcga_agents.stats.draws import MERGED_TASKS, chains
from hcga_envs.core.arrays import Flags, Ints

_NEW_SEEDS = "seed only the first reset, and keep different runs' seeds at least num_envs apart"


@dataclass
class Selection:
    """Some of a table's rows, draw after draw, and in order within each.

    Attributes:
        counts: how many rows each draw has; `labels` names them.
        missing: further draws of the sample, whose outcome is unknown.
        stopped: the number of draws depends on how they went.
        notes: what the certificate should say of the choice.
    """

    rows: Ints
    counts: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    labels: list[str] = field(default_factory=list)
    missing: int = 0
    stopped: bool = False
    on_the_users_word: bool = False
    notes: list[str] = field(default_factory=list)


def select(table: LogTable, constraints: Sequence[Constraint]) -> Selection:
    """Choose the rows and group them by draw, or say why the table is no sample of one policy."""
    pinned = _pinned(table)
    labels, draw = read_draws(table, pinned)
    check_one_policy(table, draw)
    chosen = Selection(np.arange(len(table)))
    flagged = table.has("finished") and "finished" not in table.outcomes
    if table.is_of_accounts:
        _place(table, chosen, draw, pinned, [each.signal for each in constraints])
    elif flagged and not table.flags("finished").all():
        raise ValueError("some episodes did not finish, and neither they nor the rest are a sample")
    elif table.frame.attrs.get("unfair") or ("rounds" in table.names and table.has("cut_short")):
        raise ValueError("columns were removed from episodes(): give the whole table")
    elif table.has("draw") and "mentor_cost" in table.names and "fair_sample" not in table.names:
        _check_unplaced(table, chosen, pinned)

    rows = _in_order(table, chosen.rows, draw)
    used, starts, counts = np.unique(draw[rows], return_index=True, return_counts=True)
    by_task = heading(table.declared.draw_column or "draw") == "task_id"
    if (by_task or (pinned.any() and _by_own_draws(table))) and counts.min() != counts.max():
        cause = "task_id names a task, not a draw" if by_task else "the tasks were pinned"
        raise ValueError(
            f"{cause}, and {MERGED_TASKS}: name a column that marks each draw with --draw-column, "
            "or say --every-row-is-a-draw if each episode's task was drawn anew"
        )
    if pinned.any() and _by_own_draws(table) and table.is_of_accounts:
        chosen.notes.append("each pinned task is taken for an independent draw, on the user's word")
    regrouped = table.declared.draw_column or pinned.any()
    if counts.max() > 1 and regrouped and chosen.missing:
        raise ValueError(
            "some episodes were cut short, and it is unknown which draws they belong to: let every "
            "episode finish, with any TimeLimit beneath SafetyAccounting"
        )
    if counts.max() > 1 and chosen.stopped and (regrouped or counts.min() < counts.max()):
        rows, counts = rows[starts], np.ones_like(counts)  # time decided the counts
        chosen.notes.append("each draw gives its first episode only")
    if len(rows) < len(table):
        chosen.notes.append(f"{len(rows):,} of {len(table):,} rows were used")
    chosen.rows, chosen.counts, chosen.labels = rows, counts, [labels[i] for i in used]
    return chosen


def _pinned(table: LogTable) -> Flags:
    """A pinned task's `draw` is its `task_id`, which says nothing of how often it was drawn."""
    if not (table.has("draw") and table.has("task_id")) or "mentor_cost" not in table.names:
        return table.flags("pinned") if table.is_of_accounts else np.zeros(len(table), bool)
    draw, task = (table.whole_numbers(name, blanks=True) for name in ("draw", "task_id"))
    return np.asarray((draw == task) & (draw >= 0))


def _by_own_draws(table: LogTable) -> bool:
    declared = table.declared
    return not declared.every_row_is_a_draw and heading(declared.draw_column or "draw") == "draw"


def read_draws(table: LogTable, pinned: Flags) -> tuple[list[str], Ints]:
    """Return each draw's label, and each row's draw."""
    column, every_row = table.declared.draw_column, table.declared.every_row_is_a_draw
    name, marked = heading(column or "draw"), table.has("draw") and not pinned.all()
    if every_row and column:
        raise ValueError("give --draw-column or --every-row-is-a-draw, not both")
    if marked and pinned.any():
        raise ValueError(
            "some tasks were pinned and others drawn from μ, so they are no sample of one "
            "distribution: keep separate accounts of each kind"
        )
    if every_row and not marked:
        return [table.where(row) for row in range(len(table))], np.arange(len(table))
    if not column and not table.has("draw"):
        raise ValueError(
            "there is no draw column, so it is unclear which rows are independent: name the column "
            "that marks each draw of a task with --draw-column (draw_column=), or say "
            "--every-row-is-a-draw (every_row_is_a_draw=True)"
        )
    if name != "draw" and marked:
        raise ValueError(f"the rows have their draws, and grouping by {name} would void the bound")
    labels, draw = table.labels(name)
    if every_row and len(labels) < len(draw):
        raise ValueError("rows share values in the draw column, so they are not each a draw")
    return labels, draw


def _in_order(table: LogTable, rows: Ints, draw: Ints) -> Ints:
    """Sort rows by draw and episode. A file may have been sorted, so its own order says nothing."""
    if "episode" not in table.names:
        counts = np.bincount(draw)
        if counts.min() != counts.max() and not table.declared.counts_ignore_outcomes:
            raise ValueError(
                "draws have unequal numbers of episodes: add an episode column, so that each "
                "draw's first can be used, or say --counts-ignore-outcomes if that is so"
            )
        return np.argsort(draw, kind="stable")
    # Across a vector env's copies, `episode` is the order of finishing, which favours short ones.
    names = ("episode", "round", "stream", "log") if table.is_of_accounts else ("episode",)
    keys = np.array([*(table.whole_numbers(name, name == "round") for name in names), draw])
    rows = rows[np.lexsort(keys[:, rows])]
    repeats = np.flatnonzero(~np.diff(keys[:, rows]).any(axis=0))
    if len(repeats):
        first, second = rows[repeats[0] : repeats[0] + 2]
        raise table.error(second, f"repeats the draw and episode of {table.where(first)}")
    return rows


def _place(
    table: LogTable, chosen: Selection, draw: Ints, pinned: Flags, signals: list[str]
) -> None:
    """Keep the rounds that every stream completed, and each draw once."""
    names = ("log", "episode", "stream", "streams", "rounds", "cut_short")
    rows = pd.DataFrame({name: table.whole_numbers(name) for name in names})
    rows["round"] = table.whole_numbers("round", blanks=True)
    rows["stopped"], rows["draw"] = table.flags("stopped"), draw
    rows["seed"] = table.whole_numbers("reset_seed", True) if "reset_seed" in table.names else -1
    outcomes = {f"its {name}": table.numbers(name) for name in signals}
    # From all rows, since a log in which nothing finished has only unfinished ones.
    logs = rows.groupby("log").agg(
        {"streams": "max", "rounds": "min", "stopped": "any", "cut_short": "max"}
    )
    rows = rows.assign(**outcomes)[table.flags("finished", blank=True)]
    rows = _once(table, rows, ["log", "episode"], list(outcomes), chosen)
    spans = rows.groupby("log")["episode"].agg(["min", "max", "size"])
    whole = (spans["max"] - spans["min"] + 1 == spans["size"]).all()
    chosen.stopped = bool(logs["stopped"].any())
    if chosen.stopped:
        logs["rounds"] = max(logs["rounds"].min(), 1)
    rows = rows[(rows["round"] >= 0) & (rows["round"] < rows["log"].map(logs["rounds"]))]
    units = rows.drop_duplicates(["log", "stream", "round"]).groupby("log")["round"]
    seen = units.agg(["min", "max", "size"]).reindex(logs.index, fill_value=0)
    missing = logs["streams"] * logs["rounds"] - seen["size"]
    unbroken = (logs["streams"] == 1) & (seen["max"] - seen["min"] + 1 == seen["size"])
    missing[(missing > logs["cut_short"]) & unbroken] = 0  # a stretch of a single env's log
    if not whole or (missing > logs["cut_short"]).any():
        raise ValueError(
            "rows were removed from what SafetyAccounting.episodes() gave, so the rest may be no "
            "fair sample: give the whole table, and keep new accounts for each policy"
        )
    if rows.empty:
        raise ValueError(
            "no draw was played to its end: run for longer, with any TimeLimit beneath "
            "SafetyAccounting"
        )
    chosen.missing = int(missing.sum())
    if chosen.stopped:
        rounds, streams = int(logs["rounds"].iloc[0]), int(logs["streams"].sum())
        unit = "episode" if pinned.any() else "draw"
        first = f"first {unit}" if rounds == 1 else f"first {rounds:,} {unit}s"
        copies = f" of each of {streams:,} copies or runs" * (streams > 1)
        chosen.notes.append(f"the run was stopped midway, so the sample is the {first}{copies}")
    if chosen.missing:
        chosen.notes.append(
            f"draws cut short count as the worst possible: {chosen.missing:,} (to avoid that, run "
            "for longer, with any TimeLimit beneath SafetyAccounting)"
        )
    if table.has("draw") and not pinned.any():
        rows = _without_replays(table, rows, list(outcomes), chosen)
    else:
        _check_seeds(table, rows if pinned.any() else rows.drop_duplicates(["seed", "draw"]))
    chosen.rows = rows.index.to_numpy()


def _without_replays(
    table: LogTable, rows: pd.DataFrame, outcomes: list[str], chosen: Selection
) -> pd.DataFrame:
    """A seed that is used again brings the same draws again, with the same luck."""
    unit = ["log", "stream", "round"]
    rows = rows.sort_values([*unit, "episode"])
    later = (rows["seed"] >= 0) & rows.duplicated(unit)
    again = later.groupby([rows[name] for name in unit]).cummax()
    if again.any():
        chosen.notes.append(f"{again.sum():,} episodes that replay the seed before are left out")
    rows = rows[~again]
    numbered = rows.assign(nth=rows.groupby(unit).cumcount())
    return _once(table, numbered, ["draw", "nth"], outcomes, chosen)


def _once(
    table: LogTable, rows: pd.DataFrame, key: list[str], outcomes: list[str], chosen: Selection
) -> pd.DataFrame:
    """Count an episode that was logged twice once. If it went two ways, it may be two policies'."""
    repeated = rows.duplicated(key)
    if (differs := repeated & ~rows.duplicated([*key, *outcomes])).any():
        raise table.error(
            int(rows.index[differs][0]),
            "replays an earlier seed with another outcome, as a second policy or checkpoint would: "
            f"keep one policy's rows, or {_NEW_SEEDS}",
        )
    if repeated.any():
        chosen.notes.append(f"{repeated.sum():,} episodes that repeat others are left out")
    return rows[~repeated]


def _check_seeds(table: LogTable, rows: pd.DataFrame) -> None:
    """Without labelled draws, only a seed tells that episodes share their luck."""
    seeded: Any = rows[rows["seed"] >= 0]
    if (shared := seeded.duplicated("seed")).any():
        row = int(shared.idxmax())
        raise table.error(
            row,
            f"was reset with the seed {seeded['seed'][row]}, as another episode was, so they "
            f"are not independent: {_NEW_SEEDS}",
        )


def _check_unplaced(table: LogTable, chosen: Selection, pinned: Flags) -> None:
    """Refuse a vector env's episodes that lack the columns to place them, unless all are there."""
    if "length" not in table.names:
        return
    episode = table.whole_numbers("episode") if table.has("episode") else np.arange(len(table))
    cells, which = table.text("length")
    length = np.array([float(cell.replace(",", ".") or "nan") for cell in cells])[which]
    chain = chains(table.whole_numbers("draw"))
    order = np.argsort(episode, kind="stable")
    switches = np.count_nonzero(np.diff(chain[order]))
    interleaved = switches > chain.max() and len(np.unique(episode)) == len(episode)
    by_length = chain.max() >= 20 and (np.diff(length[order]) >= 0).all()
    if ((interleaved and not pinned.any()) or by_length) and length.min() != length.max():
        if not table.declared.counts_ignore_outcomes:
            raise ValueError(
                "these are a vector env's episodes in the order they finished, which favours short "
                "ones, without the columns that say which are missing: write the whole of "
                "episodes() with this release, or say --counts-ignore-outcomes if each copy played "
                "a set number of episodes"
            )
        chosen.on_the_users_word = True
