"""`hcga monitor`."""

import math
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from hcga_agents.cli import options
from hcga_agents.cli.options import DONE, NOT_CERTIFIED, Json, Range

_SETTINGS = "constraint", "value_range", "false_alarm_every", "pivot", "gamma"


def monitor(
    log: Path,
    /,
    *,
    state: Path | None = None,
    certificate: Path | None = None,
    index: int | None = None,
    measure: str | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
    alpha: float | None = None,
    signal: str | None = None,
    clip: Range = None,
    value_range: Annotated[Range, Parameter(name="--range")] = None,
    pivot: float | None = None,
    false_alarm_every: float = 10_000,
    column: str | None = None,
    draw_column: str | None = None,
    every_row_is_a_draw: bool = False,
    reset: bool = False,
    new_log: bool = False,
    as_json: Json = False,
) -> int:
    """Watch a growing log of deployed episodes. Exits with 3 once the alarm is raised.

    Args:
        log: A CSV with a header and a row for each episode.
        state: A file that keeps the evidence and the place in the log from one run to the next.
        certificate: Take the constraint, range, pivot and discount from this file.
        index: Which of its constraints, counting from 0.
        measure: mean, episode_var or episode_cvar.
        at_least: The threshold, where low values are bad.
        at_most: The threshold, where high values are bad.
        alpha: The tail's share, for VaR and CVaR.
        signal: return, cost or queries.
        clip: Watch each episode's total clipped to this range.
        value_range: What every value lies in. A mean needs the good end; the other may be inf.
        pivot: For a CVaR, the level beyond which values count as equally good.
        false_alarm_every: The least mean number of episodes before a false alarm.
        column: The column of values. By default the signal's name, or discounted_return or
            discounted_cost if the certificate has a discount.
        draw_column: The column that marks draws of a task, if not "draw". Each gives its first row.
        every_row_is_a_draw: Each row is an independent draw.
        reset: Clear the alarm and the evidence, and go on from the next row.
        new_log: The log was replaced: keep the evidence, and read it from the top.
    """
    from hcga_agents import Constraint, ConstraintMonitor
    from hcga_agents.certification.monitor_logs import LogPosition, read_new_rows

    claim: dict[str, Any] = {"measure": measure, "at_least": at_least, "at_most": at_most}
    claim |= {"alpha": alpha, "signal": signal, "clip": clip}
    claim = {name: value for name, value in claim.items() if value is not None}
    if bool(claim) == bool(certificate) or (claim and index is not None):
        raise ValueError("give either --certificate, or a constraint such as --at-least 0.8")
    if draw_column and every_row_is_a_draw:
        raise ValueError("give --draw-column or --every-row-is-a-draw, not both")
    if certificate:
        watcher = ConstraintMonitor.from_certificate(
            certificate, false_alarm_every, index=index, value_range=value_range, pivot=pivot
        )
    else:
        ends = value_range or (-math.inf, math.inf)
        watcher = ConstraintMonitor(Constraint(**claim), ends, false_alarm_every, pivot=pivot)
    discounted = watcher.gamma < 1 and watcher.signal in ("return", "cost")
    position = LogPosition(
        column=column or "discounted_" * discounted + watcher.signal,
        draw_column=None if every_row_is_a_draw else draw_column or "draw",
    )

    if state and state.exists():
        saved = ConstraintMonitor.load(state)
        _check_unchanged(state, saved, watcher, _SETTINGS)
        if saved.log_position and not new_log:
            _check_unchanged(state, saved.log_position, position, ("column", "draw_column"))
            position = saved.log_position
        watcher = saved
    if reset:
        watcher.reset()
    if not watcher.alarmed:
        position = read_new_rows(log, position, watcher.update)
    watcher.log_position = position
    if state:
        watcher.save(state)

    if as_json:
        names = "alarmed", "alarm_at", "n_updates", "evidence", "false_alarm_every"
        facts = {name: getattr(watcher, name) for name in names}
        options.print_json(facts | {"line": position.line, "n_repeats": position.n_repeats})
    else:
        repeats = f", less {position.n_repeats:,} rows that repeat a draw" * (
            position.n_repeats > 0
        )
        print(f"{watcher}\n  read to line {position.line:,}{repeats}")
    return NOT_CERTIFIED if watcher.alarmed else DONE


def _check_unchanged(state: Path, saved: object, asked: object, names: tuple[str, ...]) -> None:
    for name in names:
        if (old := getattr(saved, name)) != (new := getattr(asked, name)):
            raise ValueError(
                f"{state} was made with another {name} ({old}; now {new}): repeat its options, or "
                "name a new --state"
            )
