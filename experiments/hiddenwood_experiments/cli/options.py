"""The options of every comparison."""

from pathlib import Path
from typing import Annotated

import typer

_RUNS = "Running"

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
