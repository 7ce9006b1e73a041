"""The episodes behind a certificate or a search, and the way to play any of them again."""

import datetime
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from hcga_agents.evaluation.episodes import Episode
from hcga_agents.evaluation.samples import Samples
from hcga_envs import Family
from hcga_envs.checks import whole_number

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 100_000


@dataclass(eq=False)
class Evidence:
    """It stays in the process that ran the test, since it refers to the policy.

    Attributes:
        player: plays the episode in a row of `samples.to_frame()`.
        marks: columns by which `certify_returns` knows the table to be no plain sample.
    """

    samples: Samples
    family: Family
    player: Callable[[int], Episode] = field(repr=False)
    marks: dict[str, bool] = field(default_factory=dict)
    date: datetime.datetime = field(default_factory=lambda: datetime.datetime.now(datetime.UTC))

    @property
    def n_tables(self) -> int:
        return math.ceil(max(self.samples.seeds.size, len(self.samples)) / _ROWS_AT_ONCE)

    def tables(self) -> Iterator["pd.DataFrame"]:
        """The table of episodes, in parts that each fit in memory."""
        size = math.ceil(len(self.samples) / self.n_tables)
        for first in range(0, len(self.samples), size):
            table = self.table(slice(first, first + size))
            table["draw"] += first
            yield table

    def table(self, draws: slice = slice(None)) -> "pd.DataFrame":
        return self.samples.part(draws).to_frame().assign(**self.marks)

    def episode(self, row: int) -> Episode:
        """Play an episode again, and raise unless it goes as it did."""
        if not self.samples.seeds.size:  # the test used a model, so this is an illustration
            return self.player(whole_number("row", row, 0, len(self.samples) - 1))
        episode = self.player(whole_number("row", row, 0, self.samples.seeds.size - 1))
        then: Any = self.samples.outcomes.ravel()[row]
        total = float(episode.rewards @ episode.config.gamma ** np.arange(len(episode.rewards)))
        if len(episode.rewards) != then["length"] or not np.isclose(total, then["return"]):
            raise ValueError(
                f"episode {row} had the return {then['return']:g}, and now has {total:g}: the "
                "policy or the env has changed since the test"
            )
        return episode
