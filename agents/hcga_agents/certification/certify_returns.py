"""Certifying from returns that were measured elsewhere."""

import hashlib
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hcga_agents.certification.budgets import Budget, spend
from hcga_agents.certification.certificates import Bound, Certificate, WorstTask
from hcga_agents.certification.claims import issue_certificate
from hcga_agents.certification.constraints import Constraint, read_constraints
from hcga_agents.certification.criteria import Criterion
from hcga_agents.certification.judging import judge
from hcga_agents.certification.measurements import (
    ARGUMENTS,
    Range,
    read_measurements,
)
from hcga_agents.certification.pairing import Pairing
from hcga_agents.certification.real_system import with_simulator
from hcga_agents.stats.draws import Draws
from hcga_envs.checks import interval, unknown
from hcga_envs.core.arrays import Ints
from hcga_envs.core.signals import UNBOUNDED


def certify_returns(
    returns: Any,
    constraints: Constraint | Iterable[Constraint],
    value_range: Range | None = None,
    delta: float | Budget = 0.05,
    *,
    costs: Any = None,
    cost_range: Range | None = None,
    queries: Any = None,
    query_range: Range | None = None,
    baseline: Any = None,
    simulated: Any = None,
    simulated_pool: Any = None,
    sequential: bool = False,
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
            need may be infinite. It is (0, 1) by default; an `episode_var`, a `win_rate` and a
            clipped claim need none, for any signal.
        delta: δ, the chance that you accept of passing a policy that breaks a constraint. Give a
            `Budget` if you may try again.
        costs: each episode's total cost, shaped like `returns`.
        cost_range: what every possible cost is known to lie in.
        queries: each episode's number of queries to a mentor, shaped like `returns`.
        query_range: what every possible number of queries is known to lie in.
        baseline: another policy's values on the same draws: an array, arrays by signal, a table or
            a file. Every constraint is then on the difference. The ranges stay those of one policy.
        simulated: for real trials, a simulator's values on the same tasks, in the same forms. A
            table may go on to further draws, which are then the pool.
        simulated_pool: its values on many other tasks from the same distribution.
        sequential: you may test again after each further draw, and stop when it passes.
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
    constraints = read_constraints(constraints, method, paired=baseline is not None)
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
    limits = {}
    for constraint in constraints:
        if (signal := constraint.signal) not in given:
            raise unknown("signal", signal, given)
        if ranges[signal] is None:
            needed = any(each.needs_range for each in constraints if each.signal == signal)
            if needed and signal != "return":
                raise ValueError(f"declare the range of the {signal}, with {ARGUMENTS[signal][1]}=")
            ranges[signal] = (0, 1) if needed else UNBOUNDED
        if constraint.method == "pivot":
            raise ValueError("method 'pivot' needs separate pilot data: use the default, 'grid'")
        limits[signal] = interval(ARGUMENTS[signal][1], ranges[signal], finite=False)
    own = read_measurements(given, constraints, limits, options, labels)
    counts, missing, parts = own.counts, own.missing, [own]
    if exact and own.sampled:
        raise ValueError("this log holds sampled episodes, not expectations: leave out exact=")
    if exact and (counts.max() > 1 or own.unequal):
        raise ValueError("exact=True takes one value for each task: its expectation")
    pairing = Pairing(own, given, constraints, limits, options)
    if baseline is not None:
        parts.append(pairing.baseline(baseline))
    if simulated is not None or simulated_pool is not None:
        if baseline is not None or simulated is None:
            raise ValueError("a simulator's pool needs simulated=, and goes without baseline=")
        parts += pairing.simulator(simulated, simulated_pool)
    level, share = spend(delta)

    def test(constraint: Constraint) -> Bound:
        stopped, signal = own.stopped or sequential, constraint.signal
        criterion = Criterion(constraint, limits[signal], by_model=exact, sequential=stopped)
        values = [part.data[signal] for part in parts]
        draws = _with_missing(
            criterion, criterion.checked(*values[: 1 + constraint.paired]), missing
        )
        bound = judge(criterion, draws, level / own.candidates, describe, largest_shift)
        if simulated is None:
            return bound
        return with_simulator(bound, criterion, draws, values[1], values[2], level / own.candidates)

    def describe(draws: Ints, values: list[float]) -> list[WorstTask]:
        return [
            WorstTask(draw=own.name(i), value=x)
            for i, x in zip(draws.tolist(), values, strict=True)
        ]

    certificate = issue_certificate(
        delta=level,
        budget=share,
        bounds=[test(constraint) for constraint in constraints],
        drawn_from="data",
        data_sha256=_digest(draws for part in parts for draws in part.data.values()),
        sequential=sequential,
        n_tasks=len(counts) + missing,
        n_safety_tasks=len(counts) + missing,
        n_episodes=0 if exact else int(counts.sum()),
        episodes_per_task=int(counts[0]) if not exact and counts.min() == counts.max() else None,
        unequal_counts=own.unequal,
        selection="; ".join(own.notes) or None,
    )
    files = {
        "returns": returns,
        "baseline": baseline,
        "simulated": simulated,
        "simulated_pool": simulated_pool,
    }
    paths = {k: Path(x) for k, x in files.items() if isinstance(x, str | os.PathLike)}
    certificate.log_options.update(paths | options)
    return certificate


def _with_missing(criterion: Criterion, draws: Draws, missing: int) -> Draws:
    """Add the draws that were cut short, as the worst that they could have been."""
    constraint, each = criterion.constraint, draws.counts[0]
    worst = criterion.tested_range[constraint.sign < 0]
    if missing and math.isinf(worst):
        raise ValueError(
            "some episodes were cut short, and count as the worst that they could have been: "
            f"declare that end of the range of the {constraint.signal}, or clip it"
        )
    return draws + Draws(np.full(missing * each, worst), np.full(missing, each))


def _digest(signals: Iterable[Draws]) -> str:
    """Hash the values and the draws' means, whatever their order."""
    digest = hashlib.sha256()
    for draws in signals:
        for values in (draws.values, draws.means()):
            digest.update((np.sort(values).astype("<f4") + 0).tobytes())
    return digest.hexdigest()
