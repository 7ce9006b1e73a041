"""The options that read a log of episodes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cyclopts import Parameter


@Parameter(name="*", group="Logged returns")
@dataclass
class Logged:
    """Episodes measured elsewhere.

    Attributes:
        returns: A CSV with a row for each episode; SB3's monitor file, folder of them or
            evaluations.npz; or LeRobot's eval_info.json.
        simulated: For real trials, a simulator's log of the same draws. Further draws are its pool.
        simulated_pool: The simulator's log of many other tasks, if that is a file of its own.
        return_column: The column of returns, if not "return". True is 1 and False is 0.
        cost_column: The column of costs, if not "cost".
        query_column: The column of queries, if not "queries".
        draw_column: The column that marks independent draws of a task, if not "draw".
        every_row_is_a_draw: Each row is an independent draw.
        counts_ignore_outcomes: Draws have unequal numbers of episodes, for reasons unrelated to
            their outcomes. Without this, only each draw's first episode counts.
        one_policy: All rows are of one policy, though a column such as run or model varies.
        decimal: The decimal mark, where the file leaves it unclear.
        num_envs: How many envs wrote to a monitor file, where the file does not say.
        checkpoint: The timesteps of the checkpoint to test in evaluations.npz.
    """

    returns: Path | None = None
    simulated: Path | None = None
    simulated_pool: Path | None = None
    return_column: str | None = None
    cost_column: str | None = None
    query_column: str | None = None
    draw_column: str | None = None
    every_row_is_a_draw: bool = False
    counts_ignore_outcomes: bool = False
    one_policy: bool = False
    decimal: Literal[".", ","] | None = None
    num_envs: int | None = None
    checkpoint: int | None = None
