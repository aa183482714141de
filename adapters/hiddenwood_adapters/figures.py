"""What all figures share: colours, and saving."""

import io
import textwrap
import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.text import Text

from hiddenwood.errors import InputError
from hiddenwood_adapters.files.atomic import PathLike, write_bytes

# Okabe and Ito's palette, which stays distinct under colour blindness, and a few more.
PALETTE = (
    *("#009E73", "#D55E00", "#0072B2", "#E69F00", "#CC79A7", "#56B4E9", "#000000"),
    *("#8C6D31", "#6A3D9A", "#999999"),
)
_FORMATS = (".png", ".svg", ".pdf")


class Plot(Figure):
    """A figure that shows in a notebook without pyplot, and draws a "$" in a name as it is."""

    def draw(self, renderer: RendererBase) -> None:
        for text in self.findobj(Text):
            # The tick labels of a logarithmic axis are real formulas, and have \mathdefault.
            if "$" in text.get_text() and "\\mathdefault" not in text.get_text():
                text.set_parse_math(False)
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return rendered(self)


def new_figure(width: float, height: float) -> Figure:
    return Plot(figsize=(width, height), layout="constrained")


def tidy(axes: Any) -> None:
    """Give a chart our plain style: no box, and a faint grid behind the data."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25, linewidth=0.5)
    axes.set_axisbelow(True)


def headline(figure: Figure, text: str, footnote: str = "") -> None:
    """Put a figure's verdict above it, and a footnote below. Both are wrapped to its width."""
    width = figure.get_figwidth()
    figure.suptitle(textwrap.fill(text, int(10 * width)), x=0.01, ha="left", fontsize=12)
    if footnote:
        wrapped = textwrap.fill(footnote, int(14 * width))
        figure.supxlabel(wrapped, x=0.01, ha="left", fontsize=9, color="#555555")


def rendered(figure: Figure, kind: str = "png") -> bytes:
    """The figure's file. An SVG keeps its text as text, and is the same on every run."""
    buffer = io.BytesIO()
    metadata = {"Date": None} if kind == "svg" else None
    plain_svg = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""})
    with warnings.catch_warnings(), plain_svg:
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format=kind, dpi=110, metadata=metadata)
    return buffer.getvalue()


def saved(figure: Figure, *paths: PathLike | None) -> Figure:
    """The figure, once it is written to each path that is given."""
    for path in filter(None, paths):
        if (suffix := Path(path).suffix.lower()) not in _FORMATS:
            raise InputError(
                f"end a picture's name in one of {', '.join(_FORMATS)}.", file=str(path)
            )
        write_bytes(path, rendered(figure, suffix[1:]))
    return figure


def short(name: object, most: int = 28) -> str:
    """A name on one line, cut to fit a label."""
    text = " ".join(str(name).split())
    return text if len(text) <= most else text[: most - 1] + "…"
