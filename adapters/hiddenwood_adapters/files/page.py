"""A self-contained HTML page of text, figures and tables. Every string in it is escaped."""

import base64
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from hiddenwood.errors import InputError
from hiddenwood_adapters.figures import rendered
from hiddenwood_adapters.files.atomic import PathLike, write_bytes
from hiddenwood_adapters.formatting import cell_text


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


def write_page(path: PathLike, title: str, lead: str, sections: Sequence[Section]) -> None:
    """Write a page whose `lead` is a highlighted paragraph below its title."""
    old = Path(path).expanduser()
    # After a slip such as `-o plant.bif`, the user's data must not be replaced by a report.
    if "htm" not in old.suffix.lower() and old.is_file():
        with old.open("rb") as content:
            start = content.read(9).lower()
        if start not in (b"<!doctype", b""):
            raise InputError("this file is no page, and is not replaced by one.", file=str(path))
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters["cell"] = cell_text
    environment.filters["png"] = lambda figure: base64.b64encode(rendered(figure)).decode()
    environment.tests["numeric"] = lambda value: isinstance(value, numbers.Number)
    page = environment.get_template("page.html").render(title=title, lead=lead, sections=sections)
    write_bytes(path, page.encode())
