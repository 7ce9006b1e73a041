"""Reading the new rows of a CSV that another program is still writing."""

import csv
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel, ConfigDict, NonNegativeInt

from hcga_agents.certification.logs.table import TRUTHS, heading
from hcga_envs.checks import unknown

RECENT_DRAWS = 4096  # remembered, so that the state does not grow with the log
_HASHED_BYTES = 2**16


class LogPosition(BaseModel):
    """Which columns of a log are read, and how far. Without a draw column, each row is a draw."""

    model_config = ConfigDict(extra="forbid")

    column: str
    draw_column: str | None
    offset: NonNegativeInt = 0
    line: NonNegativeInt = 0
    sha256: str = ""
    recent_draws: list[str] = []
    n_repeats: NonNegativeInt = 0


def read_new_rows(path: Path, start: LogPosition, update: Callable[[float], bool]) -> LogPosition:
    """Feed `update` each new draw's first row until it returns True, and give the new position.

    A last line with no line ending is left for next time: "0." may be the start of "0.95".
    """
    position, recent = start.model_copy(), dict.fromkeys(start.recent_draws)
    with path.open("rb") as file:
        if start.offset and _fingerprint(file, start.offset) != start.sha256:
            raise ValueError(
                f"{path} is not the log that was read up to line {start.line}, or was rewritten: "
                "if all its rows are new, give --new-log"
            )
        file.seek(0)
        header, line = b"#", 0
        while header.removeprefix(b"\xef\xbb\xbf").startswith(b"#") or header.isspace():
            header, line = file.readline(), line + 1
        if not header.endswith(b"\n"):
            return position
        names = [heading(cell) for cell in _cells(header)]
        value_at = _find(start.column, names, "name the column of values with --column")
        draw_at = start.draw_column and _find(
            start.draw_column,
            names,
            "name the column that marks a task's episodes with --draw-column, or give "
            "--every-row-is-a-draw",
        )
        position.offset, position.line = max(start.offset, file.tell()), max(start.line, line)
        file.seek(position.offset)
        alarmed = False
        while not alarmed and (row := file.readline()).endswith(b"\n"):
            position.offset, position.line = position.offset + len(row), position.line + 1
            if row.isspace():
                continue
            try:
                cells = _cells(row)
                if len(cells) != len(names):
                    raise ValueError(f"it has {len(cells)} cells, and the header {len(names)}")
                if isinstance(draw_at, int) and _is_repeat(cells[draw_at], recent):
                    position.n_repeats += 1
                else:
                    cell = cells[value_at]
                    alarmed = update(float(TRUTHS.get(cell.casefold(), cell)))
            except ValueError as error:
                raise ValueError(f"{path}, line {position.line}: {error}") from None
        position.sha256, position.recent_draws = _fingerprint(file, position.offset), list(recent)
    return position


def _is_repeat(draw: str, recent: dict[str, None]) -> bool:
    if not draw:
        raise ValueError("it names no draw")
    repeat = draw in recent
    recent[draw] = recent.pop(draw, None)  # to the end, so that a draw in use is not forgotten
    if len(recent) > RECENT_DRAWS:
        del recent[next(iter(recent))]
    return repeat


def _find(column: str, names: list[str], remedy: str) -> int:
    if heading(column) not in names:
        raise ValueError(f"{remedy}: {unknown('column', column, names)}")
    if names.count(heading(column)) > 1:
        raise ValueError(f"several columns are named {column!r}: rename all but one")
    return names.index(heading(column))


def _cells(line: bytes) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line.decode("utf-8-sig")], strict=True))]
    except (csv.Error, UnicodeDecodeError) as error:
        raise ValueError(f"a log must be a UTF-8 CSV with one row a line: {error}") from None


def _fingerprint(file: BinaryIO, end: int) -> str:
    """Hash the two ends of what was read. Hashing it all would cost more as the log grows."""
    digest, size = hashlib.sha256(), min(end, _HASHED_BYTES)
    for offset in (0, end - size):
        file.seek(offset)
        digest.update(file.read(size))
    return digest.hexdigest()
