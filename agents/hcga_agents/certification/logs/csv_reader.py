"""Reading a CSV of episodes in chunks. What is ambiguous gets an error, never a guess."""

import csv
import io
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hcga_agents.certification.logs.table import (
    TRUTHS,
    WORD,
    Declared,
    find_column,
    heading,
    is_monitor,
    no_such_column,
)
from hcga_agents.certification.logs.table_checks import is_checked, is_word
from hcga_envs.core.arrays import Floats

_CHUNK_CELLS = 2**19
_TITLE_ROWS = 30
_SPARE = 16  # columns past the header, to catch a row that overflows it
_FEW_LABELS = 1000
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+")
_WHOLE = re.compile(r"0|[1-9][0-9]{0,17}")
_SUMMARY = re.compile(r"(^|\s)((sub)?totals?|sum|mean|average|avg|median|min|max)(\W*$|\s)", re.I)
_OVERFLOW = "has more cells than the header; is a decimal comma unquoted?"


def read_csv(
    path: Path, signals: Sequence[str], declared: Declared, max_rows: int, rows_before: int
) -> tuple[pd.DataFrame, str]:
    """Return the rows, indexed by line, and the comment that opens a monitor file, if any.

    The signals' columns are numbers. A column that no check reads is left blank.
    """
    try:
        with path.open(encoding="utf-8-sig") as file:
            head = file.read(2**16)
            comment = head.partition("\n")[0] if head.startswith("#{") else ""
            header, delimiter, line = _find_header(head.removeprefix(comment), signals[0], declared)
            file.seek(0)
            for _ in range(line):
                file.readline()
            columns = _Columns(header, signals, declared, delimiter)
            with path.open("rb") as raw:  # as csv.writer ends lines on Windows, without newline=""
                spaced = b"\r\r\n" in raw.read(2**16)
            numbered = declared.draw_column is not None or "draw" in header
            for chunk in _chunks(file, header, delimiter, line, spaced, numbered):
                columns.add(chunk)
                if rows_before + columns.n_rows > max_rows:
                    raise ValueError(f"there are more rows than the limit of {max_rows:,}")
    except UnicodeDecodeError:
        raise ValueError('this is not UTF-8 text: save it as "CSV UTF-8"') from None
    except (csv.Error, pd.errors.ParserError) as error:
        raise ValueError(f"a quote is unmatched, or a row is far too wide: {error}") from None
    return columns.frame(), comment


def _find_header(head: str, signal: str, declared: Declared) -> tuple[list[str], str, int]:
    """Find the widest early row that has the signal's column, its delimiter and its first line."""
    if "\0" in head:
        raise ValueError('this is not UTF-8 text: save it as "CSV UTF-8"')
    if not head.strip():
        raise ValueError("the file is empty")
    found: list[tuple[tuple[bool, int, int], list[str], str]] = [((False, 0, 0), [], ",")]
    for delimiter in ";\t|,":
        reader, line = csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True), 0
        for row in itertools.islice(reader, _TITLE_ROWS):
            names = [heading(cell) for cell in row]
            named = declared.column(signal, names) in names
            if not any(_FRACTION.fullmatch(cell.strip()) for cell in row):
                found.append(((named, sum(map(bool, names)), -line), names, delimiter))
            line = reader.line_num
    (named, _, line), names, delimiter = max(found, key=lambda each: each[0])
    if not named:
        raise no_such_column(signal, declared, names)
    return names, delimiter, -line


def _chunks(
    file: Any, header: list[str], delimiter: str, line: int, spaced: bool, numbered: bool
) -> Iterator[pd.DataFrame]:
    """Yield the rows as text, indexed by line, but for blank ones that cannot be episodes.

    An episode without values is written as a row of blank cells, or in one column as an empty line.
    In a `numbered` file it would still have its draw.
    """
    width, named = len(header), max(i for i, name in enumerate(header) if name) + 1
    numbers: list[int] = []
    n_rows, first_extra, first_blank = 0, 0, 0
    # The C engine silently cuts an overflowing row that starts a chunk.
    for chunk in pd.read_csv(
        file,
        sep=delimiter,
        engine="python",
        names=range(width + _SPARE),
        dtype=object,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        chunksize=max(2, _CHUNK_CELLS // (width + _SPARE)),
    ):
        chunk.index += line + 1
        cells = chunk.loc[line + 2 :].to_numpy()
        present = pd.notna(cells)
        cells = np.where(present, cells, "")
        filled = np.array([bool("".join(row).strip()) for row in cells.tolist()], bool)
        lines = chunk.loc[line + 2 :].index
        if width == 1:
            filled |= present[:, 0]  # as pandas writes NaN, even on the last line
        blank = lines[~filled & (present[:, width - 1] | (width == 1 and not spaced))]
        first_blank = first_blank or (blank[0] if len(blank) and not numbered else 0)
        cells, lines = cells[filled], lines[filled]
        if not len(cells):
            continue
        if 0 < first_blank < lines[-1]:
            yield pd.DataFrame([[""] * width], [first_blank], dtype=object)
            first_blank = 0
        # Cells past the last heading are a split number, unless they are pandas' row numbers.
        extra = ["".join(row).strip() for row in cells[:, named:].tolist()]
        over = np.array([bool(cell) and not _WHOLE.fullmatch(cell) for cell in extra])
        over |= present[filled, width] & (delimiter == ",")
        if over.any():
            raise ValueError(f"line {lines[over][0]} {_OVERFLOW}")
        if any(extra):
            first_extra = first_extra or lines[np.array(extra) != ""][0]
            numbers += [int(cell) for cell in extra if cell]
        n_rows += len(cells)
        yield pd.DataFrame(cells[:, :width], lines, dtype=object)
    if numbers and not (n_rows > 1 and np.array_equal(np.sort(numbers), np.arange(n_rows))):
        raise ValueError(f"line {first_extra} {_OVERFLOW}")


class _Columns:
    """Keeps, from each chunk, only what the certificate and the checks need."""

    def __init__(
        self, header: list[str], signals: Sequence[str], declared: Declared, delimiter: str
    ) -> None:
        self.header, self.declared, self.delimiter = header, declared, delimiter
        for signal in signals:
            if declared.column(signal, header) not in header:
                raise no_such_column(signal, declared, header)
        names = [declared.column(signal, header) for signal in signals] + ["t"] * is_monitor(header)
        self.numeric = {find_column(header, name) for name in names}
        self.parts: dict[int, list[Any]] = {}
        self.lines: list[Any] = []
        self.n_rows = 0
        self.marks: dict[tuple[str, bool], tuple[int, str, str]] = {}  # (mark, is it clear)
        self.summaries: dict[int, Counter[str]] = defaultdict(Counter)
        self.first_summary: dict[int, int] = {}
        self.problem: str | None = None

    def add(self, chunk: pd.DataFrame) -> None:
        for index, name in enumerate(self.header):
            cells = chunk[index]
            if WORD.search(" ".join(cells.tolist())):
                self._note_summaries(index, cells)
            if not self.n_rows and (index in self.numeric or self._is_needed(name, cells)):
                self.parts[index] = []
            if index in self.parts:
                part = self._numbers(name, cells) if index in self.numeric else _compact(cells)
                self.parts[index].append(part)
        self.lines.append(chunk.index.to_numpy())
        self.n_rows += len(chunk)

    def frame(self) -> pd.DataFrame:
        if not self.n_rows:
            return pd.DataFrame(columns=self.header)
        for index, line in self.first_summary.items():
            # Such a label stands once. One that many rows share is a name, as of a policy "max".
            if len(counts := self.summaries[index]) == counts.total() <= self.n_rows / 2:
                raise ValueError(f"line {line} looks like a summary, not an episode: remove it")
        if self.problem:
            raise ValueError(self.problem)
        self._check_marks()
        blank = pd.Categorical.from_codes(np.zeros(self.n_rows, np.int8), pd.Index([""]))
        columns = {
            index: _join(self.parts.pop(index)) if index in self.parts else blank
            for index in range(len(self.header))
        }
        frame = pd.DataFrame(columns, np.concatenate(self.lines), copy=False)
        frame.columns = pd.Index(self.header)
        return frame

    def _is_needed(self, name: str, cells: "pd.Series[Any]") -> bool:
        """Besides the columns that checks name, one of a few words may tell policies apart."""
        if is_checked(name) or name == heading(self.declared.draw_column or "draw"):
            return True
        labels = cells.unique()
        return len(labels) <= _FEW_LABELS and all(is_word(label.strip()) for label in labels)

    def _note_summaries(self, index: int, cells: "pd.Series[Any]") -> None:
        found = cells[cells.isin([cell for cell in cells.unique() if _SUMMARY.search(cell)])]
        if len(found):
            self.first_summary.setdefault(index, found.index[0])
            self.summaries[index].update(found.str.strip())

    def _numbers(self, name: str, cells: "pd.Series[Any]") -> Floats:
        first = cells.drop_duplicates()
        values = np.zeros(len(first))
        for at, (line, raw) in enumerate(zip(first.index.tolist(), first.tolist(), strict=True)):
            if _NUMBER.fullmatch(cell := raw.strip()):
                values[at] = float(cell.replace(",", "."))
                if mark := "," if "," in cell else "." if "." in cell else "":
                    clear = (mark, self.delimiter) == (".", ",")
                    clear = clear or not _MAYBE_THOUSANDS.fullmatch(cell)
                    self.marks.setdefault((mark, clear), (line, name, cell))
            elif cell.casefold() in TRUTHS:
                values[at] = TRUTHS[cell.casefold()]
            elif not self.problem:  # raised later, since a summary row explains it better
                self.problem = (
                    _not_a_number(line, name, cell, self.declared.decimal or ".")
                    if cell
                    else f"line {line} has no {name}; leaving it out would void the bound"
                )
        return values[pd.factorize(cells)[0]]

    def _check_marks(self) -> None:
        """Take the mark from a number that can be read only one way. 1,234 and 1.234 cannot."""
        chosen = self.declared.decimal or next((mark for mark, clear in self.marks if clear), None)
        for (mark, _), (line, name, cell) in self.marks.items():
            if not chosen:
                raise ValueError(
                    f"line {line} has {cell}, which may be a fraction or thousands: say which with "
                    "--decimal (decimal=)"
                )
            if mark != chosen:
                raise ValueError(_not_a_number(line, name, cell, chosen))


def _not_a_number(line: int, name: str, cell: str, mark: str) -> str:
    return (
        f"line {line} has the {name} {cell!r:.40}, which is not a plain number such as "
        f"-1234{mark}5, nor True or False"
    )


def _compact(cells: "pd.Series[Any]") -> Any:
    """Hold whole numbers as such, and let equal cells of other text share one string."""
    codes, labels = pd.factorize(cells)
    if all(map(_WHOLE.fullmatch, labels.tolist())):
        return pd.to_numeric(labels.to_numpy(), downcast="integer")[codes]
    return labels.to_numpy(object)[codes]


def _join(parts: list[Any]) -> Any:
    """A column with any text is all text, so that 7 and "7" are one label."""
    if any(part.dtype == object for part in parts):
        parts = [part if part.dtype == object else _as_text(part) for part in parts]
    return np.concatenate(parts)


def _as_text(numbers: Any) -> Any:
    different, which = np.unique(numbers, return_inverse=True)
    return different.astype(str).astype(object)[which]
