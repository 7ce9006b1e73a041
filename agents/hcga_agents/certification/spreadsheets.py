"""Reading a CSV of episodes. What is ambiguous gets an error, never a guess."""

import csv
import io
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hcga_agents.bounds.draws import Draws, OutOfRange
from hcga_envs.core.arrays import Floats, Ints

MAX_BYTES = 2**29
_TITLE_ROWS = 30
_SYNONYMS = {"returns": "return", "costs": "cost"}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
_WORD = re.compile(r"[^\W\d_]{3}")
_SUMMARY = re.compile(r"(^|\s)((sub)?totals?|sum|mean|average|avg|median|min|max)(\W*$|\s)", re.I)


@dataclass(frozen=True)
class Log:
    """Episodes grouped by draw, and in order within each."""

    signals: dict[str, Draws]
    labels: list[str]


@dataclass(frozen=True)
class _Sheet:
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    delimiter: str

    def column(self, name: str) -> list[str]:
        if self.header.count(name) != 1:
            problem = "two columns" if name in self.header else "no column"
            raise ValueError(f"there is {problem} named {name!r} among: {', '.join(self.header)}")
        index = self.header.index(name)
        cells = [row[index].strip() if index < len(row) else "" for row in self.rows]
        if "" in cells:
            raise self.error(cells.index(""), f"has no {name}; leaving it out would void the bound")
        return cells

    def error(self, row: int, problem: str) -> ValueError:
        return ValueError(f"line {self.lines[row]} {problem}")


def read_log(
    path: str | os.PathLike[str],
    ranges: Mapping[str, tuple[float, float]],
    *,
    draw_column: str | None = None,
    every_row_is_a_draw: bool = False,
    counts_ignore_outcomes: bool = False,
    decimal: str | None = None,
) -> Log:
    """Read the signals named in `ranges`, with the `draw` and optional `episode` columns."""
    try:
        sheet = _read_sheet(Path(path), next(iter(ranges)))
        columns = {signal: sheet.column(signal) for signal in ranges}
        if "cost" in ranges and "cost_missing" in sheet.header:
            raise ValueError("the env reported no cost, so these costs of 0 would prove nothing")
        mark = decimal or _decimal_mark(sheet, columns)
        labels, draw = _read_draws(sheet, draw_column, every_row_is_a_draw)
        counts = np.bincount(draw)
        order = _episode_order(sheet, draw, counts.min() == counts.max() or counts_ignore_outcomes)
        signals = {}
        for signal, cells in columns.items():
            try:
                values = Draws.of(_numbers(sheet, signal, cells, mark))
                values = values.within(*ranges[signal], f"the {signal}")
            except OutOfRange as error:
                raise error.at(f"line {sheet.lines[error.draw]}") from None
            signals[signal] = Draws(values.values[order], counts)
    except UnicodeDecodeError:
        raise ValueError(f'{path} is not UTF-8 text: save it as "CSV UTF-8"') from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None
    return Log(signals, labels)


def _read_sheet(path: Path, needed: str) -> _Sheet:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"the file is larger than the limit of {MAX_BYTES // 2**20} MiB")
    text = path.read_text(encoding="utf-8-sig")
    if "\0" in text:
        raise ValueError('this is not UTF-8 text: save it as "CSV UTF-8"')
    if not text.strip():
        raise ValueError("the file is empty")
    delimiter, title_rows = _find_header(text, needed)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    header = [_heading(cell) for cell in next(itertools.islice(reader, title_rows, None))]
    sheet = _Sheet(header, [], [], delimiter)
    named = max(index for index, name in enumerate(header) if name) + 1
    for row in reader:
        if "".join(row).strip():
            sheet.rows.append(row)
            sheet.lines.append(reader.line_num)
            if "".join(row[named:]).strip() or (delimiter == "," and len(row) > len(header)):
                problem = "has more cells than the header; is a decimal comma unquoted?"
                raise sheet.error(-1, problem)
    if not sheet.rows:
        raise ValueError("the file has a header but no rows")
    _refuse_summaries(sheet)
    return sheet


def _refuse_summaries(sheet: _Sheet) -> None:
    """Such a label stands once. One that many rows share is a name, as of a policy "max"."""
    for column in itertools.zip_longest(*sheet.rows, fillvalue=""):
        words = {row: cell.strip() for row, cell in enumerate(column) if _WORD.search(cell)}
        summaries = [row for row, cell in words.items() if _SUMMARY.search(cell)]
        rare = len({words[row] for row in summaries}) == len(summaries) < len(column)
        if summaries and rare and len(summaries) <= len(column) / 2:
            raise sheet.error(summaries[0], "looks like a summary, not an episode: remove it")


def _find_header(text: str, needed: str) -> tuple[str, int]:
    """Find the widest early row that names the needed column. Return its delimiter and index."""
    found = [
        (sum(bool(cell.strip()) for cell in row), -index, delimiter)
        for delimiter in ";\t|,"
        for index, row in enumerate(
            itertools.islice(
                csv.reader(io.StringIO(text[: 2**16]), delimiter=delimiter), _TITLE_ROWS
            )
        )
        if needed in map(_heading, row)
    ]
    if not found:
        first = text.lstrip().splitlines()[0]
        raise ValueError(
            f"no header row has a column named {needed!r}; the first row is {first!r:.80}"
        )
    _, index, delimiter = max(found, key=lambda each: each[:2])
    return delimiter, -index


def _heading(cell: str) -> str:
    name = re.sub(r"[\s_-]+", "_", cell.strip().strip('"').strip().casefold())
    return _SYNONYMS.get(name, name)


def _decimal_mark(sheet: _Sheet, columns: Mapping[str, Sequence[str]]) -> str:
    """Take the mark from a number that can be read only one way. 1,234 and 1.234 cannot."""
    unclear = None
    for cells in columns.values():
        for row, cell in enumerate(cells):
            mark = "," if "," in cell else "." if "." in cell else None
            if mark and _NUMBER.fullmatch(cell):
                if not _MAYBE_THOUSANDS.fullmatch(cell) or (mark, sheet.delimiter) == (".", ","):
                    return mark
                unclear = unclear or (row, cell)
    if unclear:
        problem = (
            f"has {unclear[1]}, which may be a fraction or thousands: say which with --decimal"
        )
        raise sheet.error(unclear[0], problem)
    return "."


def _numbers(sheet: _Sheet, name: str, cells: Sequence[str], mark: str) -> Floats:
    other = "," if mark == "." else "."
    for row, cell in enumerate(cells):
        if other in cell or not _NUMBER.fullmatch(cell):
            problem = (
                f"has the {name} {cell!r:.40}, which is not a plain number such as -1234{mark}5"
            )
            raise sheet.error(row, problem)
    return np.array([float(cell.replace(",", ".")) for cell in cells])


def _read_draws(sheet: _Sheet, column: str | None, every_row: bool) -> tuple[list[str], Ints]:
    """Return each draw's label, and each row's draw."""
    name = _heading(column or "draw")
    if every_row and column:
        raise ValueError("give --draw-column or --every-row-is-a-draw, not both")
    if every_row and not (name in sheet.header and _has_cells(sheet, name)):
        return [f"line {line}" for line in sheet.lines], np.arange(len(sheet.rows))
    if not column and not (name in sheet.header and _has_cells(sheet, name)):
        raise ValueError(
            "there is no draw column, so it is unclear which rows are independent: name the column "
            "that marks each draw of a task with --draw-column, or say --every-row-is-a-draw"
        )
    if name != "draw" and "draw" in sheet.header and _has_cells(sheet, "draw"):
        raise ValueError(f"the file marks its draws, and grouping by {name} would void the bound")
    numbers: dict[str, int] = {}
    draw = np.array([numbers.setdefault(label, len(numbers)) for label in _labels(sheet, name)])
    if every_row and len(numbers) < len(draw):
        raise ValueError("rows share values in the draw column, so they are not each a draw")
    return list(numbers), draw


def _has_cells(sheet: _Sheet, name: str) -> bool:
    index = sheet.header.index(name)
    return any("".join(row[index : index + 1]).strip() for row in sheet.rows)


def _labels(sheet: _Sheet, name: str) -> list[str]:
    """Read labels so that two spellings of one never pass for two draws."""
    cells, spellings = sheet.column(name), dict[str, str]()
    numbered = 2 * sum(cell[0].isdecimal() for cell in cells) >= len(cells)
    for row, cell in enumerate(cells):
        if numbered and _WORD.search(cell) and not re.fullmatch(r"[\da-f-]+", cell, re.I):
            raise sheet.error(row, f"has the {name} {cell!r:.40} among numbers: is it a summary?")
        if _ROUNDED.fullmatch(cell):
            problem = (
                f"has the {name} {cell}, which a spreadsheet rounded: save it with all its digits"
            )
            raise sheet.error(row, problem)
        cells[row] = cell = re.sub(r"^0*(\d+?)([.,]0{1,2})?$", r"\1", cell)
        if spellings.setdefault(cell.casefold(), cell) != cell:
            raise sheet.error(row, f"spells {name} {spellings[cell.casefold()]!r} as {cell!r}")
    return cells


def _episode_order(sheet: _Sheet, draw: Ints, order_is_free: bool) -> Ints:
    """Sort rows by draw and episode. A file may have been sorted, so its own order says nothing."""
    if "episode" not in sheet.header:
        if not order_is_free:
            raise ValueError(
                "draws have unequal numbers of episodes: add an episode column, so that each "
                "draw's first can be used, or say --counts-ignore-outcomes if that is so"
            )
        return np.argsort(draw, kind="stable")
    cells = _labels(sheet, "episode")
    for row, cell in enumerate(cells):
        if not (cell.isdecimal() and len(cell) < 19):
            raise sheet.error(row, f"has the episode {cell!r:.40}, which is not a whole number")
    episode = np.array(list(map(int, cells)))
    order = np.lexsort((episode, draw))
    repeats = np.flatnonzero((np.diff(draw[order]) == 0) & (np.diff(episode[order]) == 0))
    if len(repeats):
        first, second = order[repeats[0] : repeats[0] + 2]
        raise sheet.error(second, f"repeats the draw and episode of line {sheet.lines[first]}")
    return order
