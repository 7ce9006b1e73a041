"""A certificate's page."""

import json
import sys
from typing import Any

import gymnasium as gym
import numpy as np

import hcga_envs
from hcga_agents.certification.certificates import Bound, Certificate
from hcga_agents.io.files import CERTIFICATE
from hcga_agents.reports import pages
from hcga_agents.reports.pictures import can_draw, task_pictures
from hcga_envs import Family
from hcga_envs.checks import one_line


def certificate_page(certificate: Certificate, family: Family | None, command: str) -> bytes:
    """Return one self-contained HTML page: the claim, the distributions and the worst tasks."""
    try:
        pictures = _pictures(certificate, family)
    except Exception as error:
        print(f"hcga: the page has no pictures of tasks: {one_line(error)}", file=sys.stderr)
        pictures = {}
    sections = [
        {
            "bound": bound,
            "figure": pages.inline(_distribution(bound), "svg+xml"),
            "pictures": [pictures.get(worst.draw) for worst in bound.worst_tasks],
        }
        for bound in certificate.bounds
    ]
    hidden = {"format", "version", "claim", "passed", "bounds", "tasks"}
    record = certificate.model_dump(mode="json", exclude=hidden, exclude_none=True)
    facts = {name: _shorten(value) for name, value in record.items()}
    return pages.render(
        "certificate.html", certificate=certificate, sections=sections, facts=facts, command=command
    )


def _distribution(bound: Bound) -> bytes:
    constraint = bound.constraint
    edges = np.linspace(*bound.histogram_range, len(bound.histogram) + 1)
    signal = constraint.signal.replace("_", " ")
    unit = "tasks" if constraint.per_task else "episodes"
    with pages.figure(8, 2.7) as drawing:
        axes = drawing.subplots()
        axes.stairs(bound.histogram, edges, fill=True, color="#b9c7d6")
        marks = (
            ("threshold", constraint.threshold, "#000000", "--"),
            ("confidence bound", bound.value, pages.COLOURS[2 if bound.passed else 0], "-"),
            ("estimate", bound.estimate, pages.COLOURS[3], ":"),
        )
        for name, value, colour, style in marks:
            axes.axvline(value, color=colour, linestyle=style, label=f"{name} {value:.4g}")
        axes.set(
            xlabel=f"{signal} on each safety task" if constraint.per_task else signal, ylabel=unit
        )
        drawing.legend(loc="outside upper center", ncols=3)
        return pages.svg(drawing)


def _pictures(certificate: Certificate, family: Family | None) -> dict[int | str, str]:
    """Draw the worst tasks, by their draws."""
    spec = certificate.family
    if family is None and spec and spec["id"] in gym.registry:
        family = hcga_envs.family(spec["id"], spec["mu"], **spec["options"])
    worst = (each for bound in certificate.bounds for each in bound.worst_tasks)
    tasks = {each.draw: each.task for each in worst if each.task}
    if not (family and tasks and can_draw(family)):
        return {}
    frames = zip(tasks, task_pictures(family, list(tasks.values())), strict=True)
    return {draw: pages.inline(pages.png(f), "png") for draw, f in frames if f is not None}


def _shorten(value: Any, limit: int = 600) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= limit else f"{text[:limit]} … (the rest is in {CERTIFICATE})"
