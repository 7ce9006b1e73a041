"""A study's page, tables and figures."""

import io
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hcga_agents.io.files import write_whole
from hcga_agents.io.tables import as_csv
from hcga_agents.reports import pages
from hcga_agents.studies.comparison import Comparison
from hcga_agents.studies.curves import draw_curves
from hcga_agents.studies.summaries import Metric

REPORT = "report.html"


def write_comparison(comparison: Comparison, folder: Path) -> None:
    study, sections = comparison.study, []
    for name in ("results", "summary", "timings"):
        write_whole(folder / f"{name}.csv", as_csv(getattr(comparison, name)))
    np.savez(archive := io.BytesIO(), **comparison.scores())  # type: ignore[arg-type]
    write_whole(folder / "scores.npz", archive.getvalue())

    by_family = tables(comparison)
    for index, entry in enumerate(e for e in study.families if e.name in by_family):
        drawing = draw_curves(comparison, entry)
        slug = re.sub(r"[^a-z0-9]+", "-", entry.name.lower()).strip("-")[:40]
        write_whole(folder / "figures" / f"{index + 1}-{slug}.svg", drawing)
        trials = comparison.results[comparison.results["family"] == entry.name]
        sections.append(
            {
                "name": entry.name,
                "spec": json.dumps(comparison.families[entry.name].spec, ensure_ascii=False)[:1000],
                "constraints": study.constraints_for(entry),
                "figure": pages.inline(drawing, "svg+xml"),
                "table": by_family[entry.name],
                "notes": comparison.kind.notes(study, trials),
            }
        )
    failed = comparison.results[comparison.results["failed"]].drop_duplicates(
        ["family", "agent", "budget", "trial"]
    )
    errors = (
        failed.groupby(["agent", "error"], sort=False).size().head(20).items()
        if len(failed)
        else []
    )
    definition = study.model_dump(exclude={"quick"}, exclude_defaults=True)
    page = pages.render(
        "comparison.html",
        study=study,
        introduction=comparison.kind.introduction(study),
        sections=sections,
        errors=list(errors),
        command=comparison.command,
        definition=json.dumps(definition, indent=1, ensure_ascii=False, default=_name),
    )
    write_whole(folder / REPORT, page)


def tables(comparison: Comparison, brief: bool = False) -> dict[str, pd.DataFrame]:
    """Return each family's summary as text, ready to show. `brief` shortens the headings."""
    shown = {}
    for family, cells in comparison.summary.groupby("family", sort=False):
        points = ["any" if pd.isna(point) else f"{point:.10g}" for point in cells["budget"]]
        columns: dict[str, Any] = {
            "Agent": cells["agent"],
            comparison.kind.sweep_heading: points,
        }
        if cells["deployment"].nunique() > 1:
            columns["Deployed on"] = cells["deployment"]
        for metric in comparison.metrics:
            columns[metric.column if brief else metric.title] = [
                _cell(row, metric) for _, row in cells.iterrows()
            ]
        if cells["failed"].any():
            columns["Failed"] = cells["failed"]
        shown[str(family)] = pd.DataFrame(columns)
    return shown


def _cell(row: Any, metric: Metric) -> str:
    value, low, high = (row[metric.column + end] for end in ("", "_low", "_high"))
    if metric.if_failed is not None:
        return f"{value:.1%} ({100 * low:.1f} to {100 * high:.1f})"
    if np.isnan(low):
        return "none" if np.isnan(value) else f"{value:.4g} (one trial)"
    return f"{value:.4g} ± {high - value:.2g}"


def _name(thing: Any) -> str:
    return str(getattr(thing, "__qualname__", type(thing).__qualname__))
