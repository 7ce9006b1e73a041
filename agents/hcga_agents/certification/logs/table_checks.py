"""Recognising tables whose rows are not episodes of one policy."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from hcga_agents.certification.constraints import Constraint
from hcga_agents.certification.logs.table import OF_ACCOUNTS, WORD, LogTable, heading, is_monitor
from hcga_envs.core.arrays import Ints
from hcga_envs.core.signals import SIGNALS

_SUFFIX = r"(_?(id|name|no|num|number|idx|index|path|file|version|step|type))?"
_POLICY = re.compile(
    r"(\w+_)?(policy|checkpoint|ckpt|model|agent|algo|algorithm|controller|method|variant|version"
    rf"|epoch|iteration|generation|experiment|(global|training|train)_steps?|total_timesteps){_SUFFIX}"
)
_OF_THE_TASK = re.compile(r"(robot|car|vehicle|device|task|env|sim|world|n|num)_\w+")
_RUN = re.compile(rf"(\w+_)?(run|seed){_SUFFIX}")
_TRAINING_CLOCKS = ("timesteps", "num_timesteps", "steps", "step")  # or an episode's length
_OURS = ("reset_seed", "pinned", "stopped", "fair_sample", "finished", "cost_missing", "over_limit")
_WHOLE_TABLE = "give a row for each episode, as SafetyAccounting.episodes() does"
_CLOCKS = ("step", "timestep", "t", "frame", "tick")
_COUNTS = ("episodes", "n_episodes", "num_episodes")
_CHECKED = {"draw", "task_id", "length", "done", "copy", "resets"}.union(
    OF_ACCOUNTS, _OURS, _CLOCKS, _COUNTS, _TRAINING_CLOCKS
)


def is_checked(name: str) -> bool:
    """Whether a check may read the cells of a column by this name. Files load no others."""
    return name in _CHECKED or bool(_POLICY.fullmatch(name) or _RUN.fullmatch(name))


def is_word(cell: str) -> bool:
    return bool(WORD.search(cell)) or cell.isalpha()


def without_task_parameters(table: LogTable) -> LogTable:
    """Drop them from a table of `Samples.to_frame()`: there a name such as `model` is no policy."""
    names = table.names
    start = int(names[0] in ("", "unnamed:_0"))  # pandas' row numbers
    last = [*(name for name in SIGNALS if name in names), "length"]
    ours = len(last) > 2 and names[-len(last) :] == last
    if not ours or names[start : start + 3] != ["draw", "episode", "seed"]:
        return table
    draws, seeds = table.frame.iloc[:, start], table.frame.iloc[:, start + 2]
    if seeds.nunique() < 0.99 * len(table):  # a run's seed, not an episode's
        return table
    draw, named = pd.factorize(draws, use_na_sentinel=False)[0], table.outcomes - set(last)
    dropped, notes = [start + 2], list(table.notes)
    for index in range(start + 3, len(names) - len(last)):
        name, cells = names[index], table.frame.iloc[:, index]
        level = pd.factorize(cells.map(repr) if cells.dtype == object else cells)[0] + 1
        if name not in named and len(np.unique(draw * (level.max() + 1) + level)) == draw.max() + 1:
            dropped.append(index)
            if _POLICY.fullmatch(name) and np.ptp(level):
                notes.append(f"given that the column {name!r} describes tasks, not policies")
    kept = table.frame.iloc[:, [i for i in range(len(names)) if i not in dropped]]
    return dataclasses.replace(table, frame=kept, notes=notes)


def check_source(table: LogTable) -> None:
    """Refuse episodes that a search selected, and options that are for another kind of log."""
    if "found_by_search" in table.names:
        raise ValueError(
            "the column found_by_search shows that find_failures selected these episodes, so they "
            "are no sample: certify the policy on fresh tasks"
        )
    if "could_stop_early" in table.names:
        raise ValueError(
            "the column could_stop_early shows that a sequential test played these episodes, so "
            "their number depends on how they went: replay its certificate instead"
        )
    if table.declared.num_envs and not is_monitor(table.names):
        raise ValueError("--num-envs (num_envs=) is for SB3's monitor files: leave it out")
    if table.declared.checkpoint is not None and table.candidates is None:
        raise ValueError("--checkpoint (checkpoint=) is for evaluations.npz: leave it out")


def check_rows(table: LogTable, constraints: Sequence[Constraint]) -> None:
    """Refuse rows that are steps, agents, means or a training log, or whose costs are made up."""
    names = set(table.names) - table.outcomes
    costed = any(each.signal == "cost" for each in constraints) and not is_monitor(table.names)
    if costed and table.flags("cost_missing").any():
        raise ValueError("the env reported no cost, so these costs of 0 would prove nothing")
    if {"agent", "mentor_cost"} <= set(table.names) and len(table.text("agent")[0]) > 1:
        raise ValueError(
            "the rows are different agents' parts of episodes: keep one agent's rows, or use "
            "episodes() for the team"
        )
    if "done" in names and {"false", "0"} & {cell.casefold() for cell in table.text("done")[0]}:
        raise ValueError(f"some rows are not done, so they are steps or cut short: {_WHOLE_TABLE}")
    clocks = names & set(_CLOCKS)
    if "episode" in names and any(_counts_steps(table, name) for name in clocks):
        raise ValueError(f"the rows look like steps of episodes: {_WHOLE_TABLE}")
    for name in sorted(names & set(_COUNTS)):
        _check_means(table, table.whole_numbers(name), constraints)


def check_one_policy(table: LogTable, draw: Ints) -> None:
    """Refuse a table with a column that seems to tell policies apart. `draw` is each row's."""
    if table.declared.one_policy:
        return
    key = heading(table.declared.draw_column or "draw")
    skipped = {"", *_OURS, *table.outcomes}
    for name in table.names:
        if name in skipped or table.names.count(name) > 1:
            continue
        named = _POLICY.fullmatch(name) and not _OF_THE_TASK.fullmatch(name)
        run = name != key and _RUN.fullmatch(name)
        clock = name in _TRAINING_CLOCKS
        column = table.frame[name]
        if not (named or run or clock or column.dtype.kind == "O"):
            continue
        if run and not named and column.dtype.kind == "i" and column.is_unique:
            continue  # each episode's own seed, which there is no need to spell out
        cells, level = table.text(name)
        if len(cells) == 1:
            continue
        pairs = np.unique(draw * len(cells) + level, return_counts=True)[1]
        # A run or seed that belongs to one draw is only that draw's name.
        shared = len(pairs) > len(cells)
        crossed = len(pairs) == len(cells) * (draw.max() + 1) and pairs.min() == pairs.max()
        words = all(map(is_word, cells))
        counter = name in ("episode", "trial") or any(re.match(r"ep|trial", c, re.I) for c in cells)
        if named or (shared and (run or (crossed and (clock or words) and not counter))):
            raise ValueError(
                f"the column {name!r} has {len(cells):,} values, such as {cells[0]!r:.30} and "
                f"{cells[1]!r:.30}, so the rows may be of more than one policy: keep one policy's "
                "rows, or say --one-policy (one_policy=True) if they all are"
            )


def _counts_steps(table: LogTable, step: str) -> bool:
    """Whether every episode has a step 1, and some have more rows."""
    (steps, which), (episodes, episode) = table.text(step), table.text("episode")
    firsts = episode[which == steps.index("1")] if "1" in steps else []
    return len(episodes) == len(firsts) == len(set(firsts)) < len(table)


def _check_means(table: LogTable, counts: Ints, constraints: Sequence[Constraint]) -> None:
    """Means over a set number of episodes do for the task measures, and for nothing else."""
    problem = None
    if not table.flags("fair_sample", blank=True).all():
        problem = "from a run with episodes cut short, repeated seeds or merged draws"
    elif counts.min() != counts.max() and not table.declared.counts_ignore_outcomes:
        problem = "of unequal number"
    elif counts.max() > 1 and not all(each.per_task for each in constraints):
        problem = "which hide the bad ones from an episode measure"
    if problem:
        raise ValueError(f"the rows are means over a task's episodes, {problem}: {_WHOLE_TABLE}")
