"""The options that read a log of episodes."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cyclopts import Parameter


@Parameter(name="*", group="Logged returns")
@dataclass
class Logged:
    """Episodes measured elsewhere.

    Attributes:
        returns: A CSV with a row for each episode; SB3's monitor file, folder of them or
            evaluations.npz; or LeRobot's eval_info.json.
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

    def read(self, ranges: dict[str, tuple[float, float]]) -> dict[str, Any]:
        """Return the data as the keyword arguments of `certify_returns`."""
        from hcga_agents.certification.logs.files import read_log
        from hcga_agents.certification.logs.table import Declared

        settings = dataclasses.asdict(self)
        path = settings.pop("returns")
        return {"returns": read_log(path, list(ranges), Declared(**settings))}
