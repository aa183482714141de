"""Printing results, for people or as JSON. Users' text is never taken as markup."""

import json
import math
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from hiddenwood_adapters.formatting import cell_text

_PIPED_WIDTH = 160


class Passage(str):
    """Lines of our own, of which the indented ones are code. `report` prints them last."""


def report(facts: Mapping[str, Any], as_json: bool) -> None:
    """Print named values. A DataFrame among them becomes a table, or in JSON a list of records."""
    if as_json:
        typer.echo(json.dumps(_plain(facts), indent=2))
        return
    console, pairs = Console(highlight=False), Table.grid(padding=(0, 2))
    if not console.is_terminal:  # a file or a pipe has no edge at which to fold a table
        console.width = max(console.width, _PIPED_WIDTH)
    pairs.add_column(style="bold")
    pairs.add_column(overflow="fold")
    for name, value in facts.items():
        if value is None or isinstance(value, Passage):
            continue
        if not hasattr(value, "itertuples"):
            pairs.add_row(Text(name.replace("_", " ")), Text(cell_text(value)))
            continue
        table = Table(box=box.SIMPLE_HEAD, padding=0)
        for column, dtype in value.dtypes.items():
            words = " ".join(map(cell_text, value[column])).split()
            table.add_column(
                Text(cell_text(column)),
                justify="right" if dtype.kind in "iuf" else "left",
                overflow="fold",
                no_wrap=len(words) == len(value) and max(map(len, words), default=0) <= 20,
            )
        for row in value.itertuples(index=False):
            table.add_row(*(Text(cell_text(cell)) for cell in row))
        console.print(Text(name.replace("_", " "), style="bold"), table)
    console.print(pairs)
    for name, passage in facts.items():
        if isinstance(passage, Passage):
            console.print(Text(f"\n{name}", style="bold"))
            for line in map(cell_text, passage.split("\n")):
                is_code = line.startswith(" ")  # it is not broken, so that it can be copied
                console.print(Text(line, style="cyan" if is_code else ""), soft_wrap=is_code)


def show_tree(structure: Any, most: int = 120) -> None:
    """The first nodes of a structure, from the target down."""
    root = Tree(Text.assemble((cell_text(structure.target), "bold yellow"), " (target)"))
    queue, shown = [(structure.target, root)], set()
    for name, branch in queue:
        for parent in structure.parents.get(name, ()):
            if len(queue) >= most:
                branch.add("…")
                break
            hidden = bool(structure.parents[parent])
            again = parent in shown
            label = Text.assemble(
                (cell_text(parent), "" if hidden else "blue"),
                (" (hidden)" if hidden else "", "dim"),
                (" (shared, as elsewhere)" if again else "", "green"),
            )
            shown.add(parent)
            queue.append((None if again else parent, branch.add(label)))
    Console().print(root)


def complain(kind: str, message: str) -> None:
    style = "bold red" if kind == "error" else "yellow"
    Console(stderr=True, soft_wrap=True, highlight=False).print(
        Text.assemble((f"{kind}: ", style), "\n".join(map(cell_text, message.split("\n"))))
    )


def _plain(value: Any) -> Any:
    if hasattr(value, "itertuples"):
        value = value.to_dict("records")
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


def working(label: str) -> AbstractContextManager[Any]:
    """A spinner, for work of unknown length."""
    return Console(stderr=True).status(Text(label))
