"""A certificate's page."""

import datetime
import hashlib
import math
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import PIL.Image

from hcga_agents.certification.certificates import Certificate
from hcga_agents.certification.constraints import percent
from hcga_agents.certification.evidence import Evidence
from hcga_agents.evaluation.samples import Samples
from hcga_agents.reports import charts, pages, wording
from hcga_agents.reports.pictures import can_draw, films
from hcga_envs.checks import one_line
from hcga_envs.core.arrays import Array, Image
from hcga_envs.core.regions import task_columns

_WORST, _FRAMES, _FRAME_WIDTH = 3, 6, 240
_MOST_PLOTTED = 200_000  # numbers for each parameter, of which a layout has many
_Part = TypeVar("_Part")


def certificate_page(certificate: Certificate, command: str, files: Mapping[str, Path]) -> bytes:
    """Return one self-contained HTML page. `files` are those that were tested, by their role."""
    evidence = certificate.evidence
    date = evidence.date if evidence else datetime.datetime.now(datetime.UTC)
    sections = [(b, _optional("a chart", _svg, charts.bound_chart, b)) for b in certificate.bounds]
    parameters = evidence.family.parameters if evidence else {}
    return pages.render(
        "certificate.html",
        c=certificate,
        risk=percent(certificate.budget.total_delta if certificate.budget else certificate.delta),
        date=f"{date:%Y-%m-%d %H:%M} UTC",
        assumptions=list(wording.assumptions(certificate)),
        sections=sections,
        meanings={name: parameter.doc for name, parameter in parameters.items()},
        measured=_measured(certificate),
        signals=evidence and _optional("a chart", _signal_charts, certificate, evidence.samples),
        against=(evidence and _optional("a chart", _parameter_charts, evidence.samples)) or [],
        worst=_worst(certificate, evidence) if evidence else [],
        files=[(role, path, _sha256(path)) for role, path in files.items()],
        command=command,
        law=wording.law,
        number=wording.number,
    )


def _optional(what: str, make: Callable[..., _Part], *arguments: Any) -> _Part | None:
    """A part that fails to draw is left out, and the rest of the page is kept."""
    try:
        return make(*arguments)
    except Exception as error:
        print(f"hcga: the page lacks {what}: {one_line(error)}", file=sys.stderr)
        return None


def _svg(chart: Callable[..., bytes | None], *arguments: Any) -> str | None:
    drawn = chart(*arguments)
    return pages.inline(drawn, "svg+xml") if drawn else None


def _measured(certificate: Certificate) -> dict[str, Any]:
    mentored = certificate.policy and certificate.policy.mentor
    return {
        k: v
        for k, v in (certificate.measured or {}).items()
        if mentored or not k.endswith("queries")
    }


def _values(samples: Samples, signal: str) -> Array:
    """A signal as [draw, episode], or a model's expectation where no episode was played."""
    if samples.baseline and signal.startswith("baseline_"):
        samples, signal = samples.baseline, signal.removeprefix("baseline_")
    return samples.outcomes[signal] if samples.seeds.size else samples.expected[signal][:, None]


def _signal_charts(certificate: Certificate, samples: Samples) -> str | None:
    signals = {name: _values(samples, name).ravel() for name in _measured(certificate)}
    return _svg(charts.signal_charts, signals, "episodes" if samples.seeds.size else "tasks")


def _parameter_charts(samples: Samples) -> list[str]:
    width = len(task_columns(samples.tasks[:1]))
    samples = samples.part(slice(_MOST_PLOTTED * 10 // max(width, 10)))
    columns = {k: v for k, v in task_columns(samples.tasks).items() if k != "seed"}
    names = samples.signals if samples.seeds.size else samples.expected
    drawn = (
        _svg(charts.parameter_charts, columns, _values(samples, n).mean(axis=1), n) for n in names
    )
    return [each for each in drawn if each]


def _worst(certificate: Certificate, evidence: Evidence) -> list[dict[str, Any]]:
    """The worst episodes by the first constraint that failed, or else by the first."""
    constraint = min(certificate.bounds, key=lambda bound: bound.passed).constraint
    samples, names = evidence.samples, list(_measured(certificate))
    returns = _values(samples, "return").ravel()
    scores = _values(samples, constraint.signal).ravel()
    if samples.baseline:
        scores = scores - _values(samples.baseline, constraint.signal).ravel()
    scores = constraint.signal_sign * scores
    near = np.flatnonzero(
        scores <= np.partition(scores, min(_WORST, len(scores)) - 1)[:_WORST].max()
    )
    rows = near[np.lexsort((returns[near], scores[near]))[:_WORST]].tolist()
    filmed = certificate.reproducible and can_draw(evidence.family)
    strips = _optional("pictures of episodes", _strips, evidence, rows) if filmed else None
    return [
        {
            "row": row,
            "totals": {name: _values(samples, name).ravel()[row].item() for name in names},
            "params": {
                name: value
                for name, value in samples.tasks[
                    row // max(samples.seeds.shape[1], 1)
                ].params.items()
                if not isinstance(value, tuple)
            },
            "strip": strips[index] if strips else {},
        }
        for index, row in enumerate(rows)
    ]


def _strips(evidence: Evidence, rows: list[int]) -> list[dict[int, str]]:
    drawn = films([evidence.episode(row) for row in rows], _FRAMES)
    return [{step: _thumbnail(frame) for step, frame in film.items()} for film in drawn]


def _thumbnail(frame: Image) -> str:
    smaller = PIL.Image.fromarray(frame).reduce(math.ceil(frame.shape[1] / _FRAME_WIDTH / 1.5))
    return pages.inline(pages.png(np.array(smaller)), "png")


def _sha256(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
