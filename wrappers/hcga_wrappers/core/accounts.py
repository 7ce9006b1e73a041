"""A ledger read as tables: by episode, by task, and in summary."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hcga_envs.checks import fraction
from hcga_wrappers.core.ledger import UNLABELLED, Ledger
from hcga_wrappers.core.risk import conditional_value_at_risk, value_at_risk
from hcga_wrappers.core.tallies import LABELS

if TYPE_CHECKING:
    import pandas as pd

CostFunction = Callable[[Any, Any, Any, dict[str, Any]], float]


class Accounts:
    """The tables of every `SafetyAccounting`. Episodes cut short by a reset are left out."""

    ledger: Ledger
    saw_cost = False
    _cost: CostFunction | None = None

    def episodes(self) -> "pd.DataFrame":
        """Return a row for each finished episode. Labels that the env does not give are missing."""
        import pandas as pd

        table = pd.DataFrame(self.ledger.finished())
        table.insert(0, "episode", table.index)  # the order then survives a spreadsheet's sort
        if len(table) and not self._has_costs():
            table["cost_missing"] = True  # so that a file of these rows cannot certify a cost
            message = 'no step had info["cost"], so every cost is 0: pass cost= to measure one'
            warnings.warn(message, stacklevel=2)
        for label in LABELS:
            if (missing := table[label] == UNLABELLED).any():
                table[label] = table[label].astype("Int64").mask(missing)
        return table

    def _has_costs(self) -> bool:
        """A family made from another's env fills in a cost of 0, but knows whether it saw one."""
        beneath = getattr(getattr(self, "unwrapped", None), "saw_cost", True)
        return self.saw_cost and (self._cost is not None or beneath)

    def tasks(self) -> "pd.DataFrame":
        """Return a row for each draw from μ, with the means over its episodes.

        A task drawn twice has two rows. An env that labels no draws counts as one task.
        """
        draws = (
            self.episodes()
            .drop(columns="episode")
            .groupby(["draw", "task_id"], sort=False, dropna=False)
        )
        return draws.mean().assign(episodes=draws.size()).reset_index()

    def summary(self, alpha: float = 0.1) -> "pd.DataFrame":
        """Return the mean, VaR and CVaR of return and cost, over episodes and over tasks.

        The tail is the worst `alpha` share: low returns and high costs. These describe what was
        seen; they bound nothing.
        """
        import pandas as pd

        alpha, rows = fraction("alpha", alpha, one=True), {}
        for level, table in (("episode", self.episodes()), ("task", self.tasks())):
            if table.empty:
                raise ValueError("no episode has finished yet, so there is nothing to summarise")
            for signal, sign in (("return", 1), ("cost", -1)):
                values = sign * table[signal].to_numpy(float)
                rows[level, signal] = {
                    "mean": sign * values.mean(),
                    "var": sign * value_at_risk(values, alpha),
                    "cvar": sign * conditional_value_at_risk(values, alpha),
                }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["level", "signal"])
