"""The options that several commands share, and reading what they name."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hiddenwood.errors import InputError

if TYPE_CHECKING:
    from hiddenwood_adapters.causal.structure import Structure

_TABLES, _RUNS = "Reading tables", "Running"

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
Folder = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", help="The folder for results. Run again with the same one to resume."
    ),
]
Quick = Annotated[bool, typer.Option("--quick", help="A small run that needs no outside data.")]
Jobs = Annotated[
    int,
    typer.Option(
        "--jobs", "-j", help="Worker processes; -1 for one a core.", rich_help_panel=_RUNS
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Run on this Dask scheduler's workers.", rich_help_panel=_RUNS
    ),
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


def read_system(
    path: Path, target: str | None, inputs: list[str] | None
) -> tuple["Structure", Any]:
    """The structure in a structure file or a network file, and the network if there is one."""
    from hiddenwood_adapters.causal import structure_files as structures
    from hiddenwood_adapters.causal.structures import as_structure, target_of
    from hiddenwood_adapters.files.source import suffix_of
    from hiddenwood_adapters.networks.files import read_network

    if suffix_of(path) in structures.SUFFIXES:
        return as_structure(structures.read_structure(path), target, names(inputs)), None
    network = read_network(path)
    return as_structure(network, target_of(network, target), names(inputs, network.nodes)), network


def check_distinct(output: Path | None, *sources: Path | None) -> None:
    """An output must not replace one of the command's own inputs."""
    for source in sources:
        if output is not None and source is not None and output.resolve() == source.resolve():
            raise InputError(f"The output {output} would replace an input. Name another file.")
