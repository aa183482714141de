"""Printing results, for people or as JSON. Users' text is never taken as markup."""

import json
import math
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

import typer
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from hiddenwood_adapters.formatting import cell_text, column_texts, with_decimals

_PIPED_WIDTH = 160  # A file or a pipe has no edge, and our widest tables fit in this.
_LONGEST_WHOLE = 20  # A word up to this length, such as any number, is never broken.


class Passage(str):
    """Lines of our own, of which the indented ones are code. `report` prints them last."""


def report(facts: Mapping[str, Any], as_json: bool) -> None:
    """Print named values. A DataFrame among them becomes a table, or in JSON a list of records."""
    if as_json:
        typer.echo(json.dumps(_plain(facts), indent=2))
        return
    console, pairs = Console(highlight=False), Table.grid(padding=(0, 2))
    if not console.is_terminal:
        console.width = max(console.width, _PIPED_WIDTH)
    pairs.add_column(style="bold")
    pairs.add_column(overflow="fold")
    for name, value in facts.items():
        label = name.replace("_", " ")
        if hasattr(value, "itertuples"):
            console.print(Text(label, style="bold"))
            _print_table(value, console.width)
        elif value is not None and not isinstance(value, Passage):
            pairs.add_row(Text(label), Text(cell_text(value)))
    console.print(pairs)
    for name, passage in facts.items():
        if isinstance(passage, Passage):
            console.print(Text(f"\n{name}", style="bold"))
            for line in map(cell_text, passage.split("\n")):
                is_code = line.startswith(" ")  # Code is not folded, so that it can be copied.
                console.print(Text(line, style="cyan" if is_code else ""), soft_wrap=is_code)


def say(verdict: str, code: str | None = None) -> None:
    """Print the sentences that open a command's output, and any formula that goes with them."""
    console = Console(highlight=False)
    console.print(Text(cell_text(verdict) + "\n", style="bold"))
    if code:  # It is not folded, so that it can be copied.
        lines = "\n".join(map(cell_text, code.split("\n")))
        console.print(Text(lines + "\n", style="cyan"), soft_wrap=True)


def as_estimates(table: Any) -> Any:
    """A table of shares that were estimated from trials, with the three decimals worth reading."""
    return with_decimals(table, 3)


def _print_table(frame: Any, width: int) -> None:
    """Sentences are folded to fit `width`. Numbers and short names stay whole in any case.

    In a table that is too wide, the heading of such a column gets a line for each word.
    """
    columns = [(cell_text(name), column_texts([*own])) for name, own in frame.items()]
    is_wide = sum(1 + max(map(cell_len, [name, *cells])) for name, cells in columns) >= width
    table, needed = Table(box=box.SIMPLE_HEAD, padding=0), 1
    for (name, cells), dtype in zip(columns, frame.dtypes, strict=True):
        is_whole = all(" " not in cell and len(cell) <= _LONGEST_WHOLE for cell in cells)
        heading = name.split(" ") if is_wide and is_whole else [name]
        table.add_column(
            Text("\n".join(heading)),
            justify="right" if dtype.kind in "iuf" else "left",
            overflow="fold",
            no_wrap=is_whole,
        )
        needed += 1 + (max(map(cell_len, [*heading, *cells])) if is_whole else _LONGEST_WHOLE // 2)
    for row in zip(*(cells for _, cells in columns), strict=True):
        table.add_row(*map(Text, row))
    Console(highlight=False, width=max(width, needed)).print(table)


def show_tree(structure: Any, most: int = 120) -> None:
    """Print up to `most` nodes of a structure, breadth first from the target."""
    root = Tree(Text.assemble((cell_text(structure.target), "bold yellow"), " (target)"))
    queue, shown = [(structure.target, root)], set()
    for name, branch in queue:
        for parent in structure.parents.get(name, ()):
            if len(queue) >= most:
                branch.add("…")
                break
            hidden = bool(structure.parents[parent])
            again = parent in shown  # The causes of a shared node are shown only once.
            label = Text.assemble(
                (cell_text(parent), "" if hidden else "blue"),
                (" (hidden)" if hidden else "", "dim"),
                (" (shared, as elsewhere)" if again else "", "green"),
            )
            shown.add(parent)
            queue.append((None if again else parent, branch.add(label)))
    Console().print(root)


def complain(kind: str, message: str) -> None:
    """Print an "error", a "warning" or a "note" on standard error."""
    style = "bold red" if kind == "error" else "yellow"
    Console(stderr=True, soft_wrap=True, highlight=False).print(
        Text.assemble((f"{kind}: ", style), "\n".join(map(cell_text, message.split("\n"))))
    )


def _plain(value: Any) -> Any:
    """The value in the types that JSON has. A number that is not finite becomes null."""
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
