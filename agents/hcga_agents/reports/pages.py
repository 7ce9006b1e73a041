"""What all pages share: escaping templates, and pictures that travel inside the page."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import jinja2
import matplotlib as mpl
import PIL.Image
from matplotlib.figure import Figure

from hcga_envs.core.arrays import Image

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#D55E00", "#E69F00", "#009E73", "#0072B2", "#CC79A7", "#56B4E9", "#000000", "#999999")

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("hcga_agents.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_STYLE: Any = {
    "text.parse_math": False,  # a user's $ is a dollar
    "svg.hashsalt": "hcga",  # the same figure gives the same file
    "svg.fonttype": "none",  # so that the browser's fonts draw any script
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
}


def render(template: str, **values: Any) -> bytes:
    return _TEMPLATES.get_template(template).render(values).encode()


@contextlib.contextmanager
def figure(width: float, height: float) -> Iterator[Figure]:
    """Draw and save a figure inside this."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), layout="constrained")


def svg(drawing: Figure) -> bytes:
    drawing.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()


def png(image: Image) -> bytes:
    PIL.Image.fromarray(image).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


def inline(content: bytes, kind: str) -> str:
    """Return the `src` of an <img>. A browser runs nothing in such a picture."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
