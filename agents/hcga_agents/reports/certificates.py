"""A certificate's page."""

import json
from pathlib import Path
from typing import Any

import numpy as np

import hcga_envs
from hcga_agents.certification.certificates import Bound, Certificate
from hcga_agents.files import CERTIFICATE, PAGE, write_whole
from hcga_agents.reports import pages
from hcga_envs import CompiledFamily, Family


def write_certificate(
    certificate: Certificate, folder: Path, family: Family | None = None
) -> list[Path]:
    """Write a certificate and then its page, so that trouble in drawing loses nothing."""
    certificate.save(folder / CERTIFICATE)
    write_whole(folder / PAGE, certificate_page(certificate, family))
    return [folder / CERTIFICATE, folder / PAGE]


def certificate_page(certificate: Certificate, family: Family | None = None) -> bytes:
    """Return one self-contained HTML page: the claim, the distributions and the worst tasks."""
    spec = certificate.family
    if family is None and spec and spec["id"] in hcga_envs.families():
        family = hcga_envs.family(spec["id"], spec["mu"], **spec["options"])
    sections = [
        {
            "bound": bound,
            "figure": pages.inline(_distribution(bound), "svg+xml"),
            "pictures": [_picture(family, worst.task) for worst in bound.worst_tasks],
        }
        for bound in certificate.bounds
    ]
    hidden = {"format", "version", "claim", "passed", "bounds", "tasks"}
    record = certificate.model_dump(mode="json", exclude=hidden, exclude_none=True)
    facts = {name: _shorten(value) for name, value in record.items()}
    needs = " --returns FILE" if certificate.drawn_from == "data" else ""
    if certificate.policy and not (certificate.n_training_tasks and certificate.passed):
        needs = " --policy POLICY"
    command = f"hcga replay {CERTIFICATE}{needs}"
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


def _picture(family: Family | None, task: dict[str, Any] | None) -> str | None:
    if family is None or task is None:
        return None
    if isinstance(family, CompiledFamily):
        draws = type(family).picture is not CompiledFamily.picture
    else:
        draws = "rgb_array" in getattr(family, "env_metadata", {}).get("render_modes", ())
    try:
        with family.make(task=task, render_mode="rgb_array" if draws else None) as env:
            env.reset(seed=0)
            frame: Any = env.render()
    except TypeError:  # a factory need not take render_mode
        return None
    return None if frame is None else pages.inline(pages.png(frame), "png")


def _shorten(value: Any, limit: int = 600) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= limit else f"{text[:limit]} … (the rest is in {CERTIFICATE})"
