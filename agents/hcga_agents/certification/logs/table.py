"""A table that should hold episodes, whatever it was read from."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hcga_envs.checks import whole_number
from hcga_envs.core.arrays import Flags, Floats, Ints

WORD = re.compile(r"[^\W\d_]{3}")
TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
_SYNONYMS = {"returns": "return", "costs": "cost"}
_FLAGS = {"true": True, "1": True, "false": False, "0": False, "": False}
_OPTIONS = {"return": "return_column", "cost": "cost_column", "queries": "query_column"}
OF_ACCOUNTS = ("episode", "log", "stream", "round", "streams", "rounds", "stopped", "cut_short")


def heading(cell: object) -> str:
    """Spell a column's name in one way."""
    name = re.sub(r"[\s_-]+", "_", str(cell).strip().strip('"').strip().casefold())
    return _SYNONYMS.get(name, name)


def is_monitor(names: Collection[str]) -> bool:
    """Whether these are the columns of an SB3 monitor."""
    ours = {"task_id", "draw"} <= set(names)
    return {"l", "t"} <= set(names) and (ours or ("r" in names and "return" not in names))


@dataclass(frozen=True)
class Declared:
    """What the user says of a table. `certify_returns` describes each."""

    draw_column: str | None = None
    every_row_is_a_draw: bool = False
    counts_ignore_outcomes: bool = False
    one_policy: bool = False
    return_column: str | None = None
    cost_column: str | None = None
    query_column: str | None = None
    decimal: str | None = None
    num_envs: int | None = None
    checkpoint: int | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', got {self.decimal!r}")
        if self.num_envs is not None:
            whole_number("num_envs", self.num_envs, high=2**20)

    def column(self, signal: str, names: Collection[str]) -> str:
        """Name the column that holds a signal, in a table whose columns are `names`."""
        if (given := getattr(self, _OPTIONS[signal])) is not None:
            return heading(given)
        return "r" if signal == "return" and "r" in names and is_monitor(names) else signal


def no_such_column(signal: str, declared: Declared, names: Sequence[str]) -> ValueError:
    option = _OPTIONS[signal]
    return ValueError(
        f"there is no column named {declared.column(signal, names)!r} among: "
        f"{', '.join(filter(None, names)):.300}. Give a row for each episode, not a summary, and "
        f"name the column of the {signal} with --{option.replace('_', '-')} ({option}=)"
    )


@dataclass(frozen=True, eq=False)
class LogTable:
    """Columns under their `heading`. Cells are numbers, or text as a file had it.

    Attributes:
        lines: each row's line, if the table is a file's.
        source: what to put before an error, such as the file's name.
        files: the names of the CSV files. With several, the column `copy` says whose a row is.
        copies: how many envs a monitor file says that it watched.
        candidates: how many checkpoints this one was picked from, once their results were known.
        sampled: the rows are known to be episodes, not expectations.
        notes: what the certificate should say of the table.
    """

    frame: pd.DataFrame
    declared: Declared
    lines: Ints | None = None
    source: str = "the table"
    files: Sequence[str] = ()
    copies: int | None = None
    candidates: int | None = None
    sampled: bool = False
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, frame: pd.DataFrame, declared: Declared, lines: Ints | None = None) -> "LogTable":
        named = [n for n in frame.index.names if n is not None and n not in frame.columns]
        frame = frame.reset_index(named) if named else frame
        return cls(frame.reset_index(drop=True).rename(columns=heading), declared, lines)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    @property
    def is_of_accounts(self) -> bool:
        """Whether it has the columns by which `SafetyAccounting` places each episode."""
        return set(OF_ACCOUNTS) <= set(self.names)

    @property
    def outcomes(self) -> set[str]:
        """The columns that hold signals, whatever their names would otherwise mean."""
        return {self.declared.column(signal, self.names) for signal in _OPTIONS}

    def has(self, name: str) -> bool:
        """Whether there is such a column, with anything in it."""
        cells = self._column(name).dropna() if name in self.names else ()
        return any(str(cell).strip() for cell in cells)

    def where(self, row: int) -> str:
        file = f" of {self.files[self.frame['copy'].iloc[row]]}" if len(self.files) > 1 else ""
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}{file}"

    def error(self, row: int, problem: str) -> ValueError:
        return ValueError(f"{self.where(row)} {problem}")

    def text(self, name: str) -> tuple[list[str], Ints]:
        """Return a column's different cells as text, "" for a blank, and which each row has."""
        column = self._column(name)
        try:
            codes, cells = pd.factorize(column, use_na_sentinel=False)
        except TypeError:  # lists, dicts or arrays
            codes, cells = pd.factorize(column.map(repr))
        blank = pd.isna(cells)
        return ["" if b else str(c).strip() for b, c in zip(blank, cells, strict=True)], codes

    def labels(self, name: str, blanks: bool = False) -> tuple[list[str], Ints]:
        """Like `text`, but two spellings of one label never pass for two."""
        cells, codes = self.text(name)
        if self._column(name).dtype.kind in "iu" and "" not in cells:
            return cells, codes
        numbered = 2 * np.array([cell[:1].isdecimal() for cell in cells])[codes].sum() >= len(self)
        spellings: dict[str, str] = {}  # of labels with capitals only, as there may be millions
        for index, cell in enumerate(cells):
            problem = None
            cells[index] = label = re.sub(r"^0*(\d+?)([.,]0{1,2})?$", r"\1", cell)
            if not cell and not blanks:
                problem = f"has no {name}; leaving it out would void the bound"
            elif numbered and WORD.search(cell) and not re.fullmatch(r"[\da-f-]+", cell, re.I):
                problem = f"has the {name} {cell!r:.40} among numbers: is it a summary?"
            elif _ROUNDED.fullmatch(cell):
                problem = f"has the {name} {cell}, which was rounded: save it with all its digits"
            elif (key := label.casefold()) != label and spellings.setdefault(key, label) != label:
                problem = f"spells {name} {spellings[key]!r} as {label!r}"
            if problem:
                raise self.error(int(np.argmax(codes == index)), problem)
        for index, label in enumerate(cells):
            if label in spellings:
                problem = f"spells {name} {spellings[label]!r} as {label!r}"
                raise self.error(int(np.argmax(codes == index)), problem)
        merged, different = pd.factorize(np.array(cells, object))
        return different.tolist(), merged[codes]

    def whole_numbers(self, name: str, blanks: bool = False) -> Ints:
        """Read a column of counts or ids. A blank, if allowed, is −1."""
        column = self._column(name)
        if pd.api.types.is_integer_dtype(column) and (blanks or not column.hasnans):
            return column.to_numpy(np.int64, na_value=-1)
        cells, codes = self.labels(name, blanks)
        for index, cell in enumerate(cells):
            if cell and not (cell.isdecimal() and len(cell) < 19):
                problem = f"has the {name} {cell!r:.40}, which is not a whole number"
                raise self.error(int(np.argmax(codes == index)), problem)
        return np.array([int(cell or -1) for cell in cells])[codes]

    def flags(self, name: str, blank: bool = False) -> Flags:
        """Read a column of True and False. A blank cell, or no such column, means `blank`."""
        if name not in self.names:
            return np.full(len(self), blank)
        (cells, codes), known = self.labels(name, blanks=True), _FLAGS | {"": blank}
        for index, cell in enumerate(cells):
            if cell.casefold() not in known:
                problem = f"has the {name} {cell!r:.40}: write True or False"
                raise self.error(int(np.argmax(codes == index)), problem)
        return np.array([known[cell.casefold()] for cell in cells])[codes]

    def finished(self) -> Flags:
        """Which episodes ran to their end. A column `finished` may instead be the success."""
        if "finished" in self.outcomes and not self.is_of_accounts:
            return np.ones(len(self), bool)
        return self.flags("finished", blank=True)

    def numbers(self, name: str) -> Floats:
        """Read a signal, or another column, as numbers. True is 1 and False is 0."""
        if name in _OPTIONS:
            signal, name = name, self.declared.column(name, self.names)
            if name not in self.names:
                raise no_such_column(signal, self.declared, self.names)
        column = self._column(name)
        if column.dtype.kind == "O":
            column = column.map(lambda cell: TRUTHS.get(str(cell).strip().casefold(), cell))
        try:
            return column.to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError):
            raise ValueError(f"the column {name!r} must have one number in each row") from None

    def _column(self, name: str) -> "pd.Series[Any]":
        return self.frame.iloc[:, find_column(self.names, name)]


def find_column(names: list[str], name: str) -> int:
    if names.count(name) != 1:
        problem = "are two columns" if name in names else "is no column"
        raise ValueError(f"there {problem} named {name!r} among: {', '.join(names)}")
    return names.index(name)
