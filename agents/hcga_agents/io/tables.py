"""Writing tables that a spreadsheet opens safely."""

from typing import Any

import pandas as pd


def as_csv(table: pd.DataFrame, first: bool = True) -> bytes:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first.

    Only the `first` part of a file has the header.
    """

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@") else cell

    texts = list(table.select_dtypes(exclude=["number", "bool"]))
    safe = table.assign(**{str(name): table[name].map(as_text) for name in texts})
    text = safe.rename(columns=as_text).to_csv(index=False, header=first)
    return text.encode("utf-8-sig" if first else "utf-8")
