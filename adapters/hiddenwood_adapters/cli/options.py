"""The options that several commands share, and the parsing of lists and of NODE=STATE."""

from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw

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
    typer.Option(help="In hours, for an Open-PSA file's failure laws."),
]
OnStates = Annotated[
    list[str] | None,
    typer.Option(
        "--on", metavar="NODE=STATE", help="The state that means failed, where names do not say."
    ),
]
Picture = Annotated[Path | None, typer.Option(help="Draw the tree into this PNG, SVG or PDF file.")]
Booster = Annotated[
    Path | None,
    typer.Option("--model", help="The booster's own file, if `fit` could not import its trees."),
]
SavedModel = Annotated[
    Path, typer.Argument(help="A model that `hiddenwood fit` or `hw.save` wrote.")
]
Offset = Annotated[
    str | None,
    typer.Option(help="The column of offsets on the link's scale, such as the log of an exposure."),
]
UnknownColumns = Annotated[
    list[str] | None,
    typer.Option(help="Columns whose missing values are not informative, as when a feed is down."),
]
Strict = Annotated[bool, typer.Option("--strict", help="Refuse any absent column or unseen value.")]
Threads = Annotated[int, typer.Option("--jobs", "-j", help="Threads; -1 for one a core.")]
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
            longest_first = [",".join(parts[:end]).strip() for end in range(len(parts), 0, -1)]
            name = next((each for each in longest_first if each in known), longest_first[-1])
            found.append(name)
            parts = parts[name.count(",") + 1 :]
    return found


def assignments(values: list[str] | None, known: Any = ()) -> dict[str, str]:
    """Each NODE=STATE, split at the first "=" that ends a known name.

    >>> assignments(["x>=1=no", "y=a=b"], known=["x>=1"])
    {'x>=1': 'no', 'y': 'a=b'}
    """
    found: dict[str, str] = {}
    for value in values or ():
        heads = [value[:at] for at, char in enumerate(value) if char == "="]
        if not heads:
            raise hw.InputError(f"Expected NODE=STATE; got {value!r}.")
        name = next((head for head in heads if head in known), heads[0])
        if name in found:
            raise hw.InputError(f"{name!r} is named twice, but can have only one state at a time.")
        found[name] = value[len(name) + 1 :]
    return found
