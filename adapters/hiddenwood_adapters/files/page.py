"""A self-contained HTML page of text, figures and tables. Every string in it is escaped."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from hiddenwood.errors import InputError
from hiddenwood_adapters.figures import rendered
from hiddenwood_adapters.files.atomic import PathLike, write_bytes
from hiddenwood_adapters.formatting import column_texts

# A number, perhaps with a percent sign or a standard error.
_NUMERIC = re.compile(r"[-+−]?\d[-+−\d.,e%± ]*")


@dataclass(frozen=True)
class Section:
    """A part of a page. It shows its text, code, figure and table, in that order."""

    heading: str
    text: str = ""
    figure: Figure | None = None
    table: pd.DataFrame | None = None
    folded: bool = False  # whether a click on the heading opens and shuts it
    closed: bool = False  # whether a folded section starts shut
    code: str = ""
    marked: int | None = None  # the position of a row of the table that is highlighted


def write_page(path: PathLike, title: str, lead: str, sections: Sequence[Section]) -> None:
    """Write a page. The `lead` is its verdict, highlighted below the title, a paragraph a line."""
    old = Path(path).expanduser()
    # After a slip such as `-o plant.bif`, the user's data must not be replaced by a report.
    if "htm" not in old.suffix.lower() and old.is_file():
        with old.open("rb") as content:
            start = content.read(9).lower()
        if start not in (b"<!doctype", b""):
            raise InputError("this file is no page, and is not replaced by one.", file=str(path))
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters["cells"] = _cells
    environment.filters["png"] = lambda figure: base64.b64encode(rendered(figure)).decode()
    page = environment.get_template("page.html").render(title=title, lead=lead, sections=sections)
    write_bytes(path, page.encode())


def _cells(table: pd.DataFrame) -> list[tuple[tuple[str, bool], ...]]:
    """The table's rows, heading first. Each cell is its text, and whether it is aligned right."""
    columns = []
    for name, column in table.items():
        texts = column_texts([*column])
        is_numeric = all(_NUMERIC.fullmatch(text) for text in texts if text)
        columns.append(
            [(text, is_numeric or column.dtype.kind in "iuf") for text in (str(name), *texts)]
        )
    return list(zip(*columns, strict=True))
