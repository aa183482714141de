"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

_TABLES = "Reading tables"

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="Seed of everything random.")]
Target = Annotated[
    str | None, typer.Option(help="The target node. By default, the one without children.")
]
Inputs = Annotated[
    list[str] | None,
    typer.Option(
        "--inputs",
        help="The nodes that can be set, with commas between. By default, those without parents.",
    ),
]
MissionTime = Annotated[
    float | None,
    typer.Option(help="In hours, for an Open-PSA file's failure laws. By default, 8760."),
]
Picture = Annotated[Path | None, typer.Option(help="Draw the tree into this PNG, SVG or PDF file.")]
Decimal = Annotated[
    str | None,
    typer.Option(help="The decimal mark, where 1,234 is ambiguous.", rich_help_panel=_TABLES),
]
Encoding = Annotated[
    str | None,
    typer.Option(help="The text encoding, if the guess is wrong.", rich_help_panel=_TABLES),
]
Sheet = Annotated[
    str | None, typer.Option(help="The sheet of a workbook.", rich_help_panel=_TABLES)
]


def names(values: list[str] | None, known: Any = ()) -> list[str] | None:
    """A repeated option's values, split at the commas that are not inside a known name.

    >>> names(["a, b,c", "d"], known=["a, b"])
    ['a, b', 'c', 'd']
    """
    if not values:
        return None
    found = []
    for value in values:
        parts = value.split(",")
        while parts:
            joined = [",".join(parts[:end]).strip() for end in range(len(parts), 0, -1)]
            name = next((each for each in joined if each in known), joined[-1])
            found.append(name)
            parts = parts[name.count(",") + 1 :]
    return found
