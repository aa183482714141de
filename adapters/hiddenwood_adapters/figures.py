"""What all figures share: colours, and saving."""

import io
import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text

from hiddenwood.errors import InputError
from hiddenwood_adapters.files.atomic import check_writable, write_bytes

# Okabe and Ito's palette, which stays distinct under colour blindness, and a few more.
PALETTE = (
    "#009E73",
    "#D55E00",
    "#0072B2",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
    "#000000",
    "#8C6D31",
    "#6A3D9A",
    "#999999",
)
_FORMATS = (".png", ".svg", ".pdf")


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def tidy(axes: Any) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25, linewidth=0.5)
    axes.set_axisbelow(True)


def rendered(figure: Figure, kind: str = "png") -> bytes:
    for text in figure.findobj(Text):  # a user's "$" is a dollar sign, not the start of a formula
        if "$" in text.get_text() and "\\mathdefault" not in text.get_text():
            text.set_parse_math(False)
    buffer = io.BytesIO()
    with (
        warnings.catch_warnings(),
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(
            buffer, format=kind, dpi=110, metadata={"Date": None} if kind == "svg" else None
        )
    return buffer.getvalue()


def check_picture_path(path: Path) -> None:
    check_writable(path)
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot draw into {path}. End the name in one of {', '.join(_FORMATS)}.")


def save_figure(figure: Figure, path: Path) -> None:
    check_picture_path(path)
    write_bytes(path, rendered(figure, path.suffix[1:].lower()))


def save_both(figure: Figure, stem: Path) -> None:
    for suffix in (".png", ".svg"):
        save_figure(figure, stem.with_name(stem.name + suffix))


def short(name: object, most: int = 28) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= most else text[: most - 1] + "…"
