"""The `predict` command, for a saved tree model or for a network."""

from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.options import (
    AsJson,
    Booster,
    Decimal,
    Encoding,
    MissionTime,
    Sheet,
    Target,
    Threads,
)
from hiddenwood_adapters.cli.output import report, working
from hiddenwood_adapters.cli.paths import check_outputs, is_network


def predict(
    model: Annotated[
        Path,
        typer.Argument(help="A model that `hiddenwood fit` or `hw.save` wrote, or a network file."),
    ],
    table: Annotated[
        Path,
        typer.Argument(help="A CSV, TSV, xlsx or Parquet file. It may be larger than memory."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The table to write.")],
    interval: Annotated[
        float | None, typer.Option(help="Add bounds at this level, such as 0.9.")
    ] = None,
    target: Target = None,
    mission_time: MissionTime = None,
    booster: Booster = None,
    jobs: Threads = -1,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    as_json: AsJson = False,
) -> None:
    """Predict each row of a table, in order, keeping ids and other columns."""
    check_outputs([output], [model, table, booster])
    if booster is not None and is_network(model):
        raise hw.InputError("--model is for a model that `hiddenwood fit` wrote, not a network.")
    rows = hw.TableFile(table, decimal=decimal, encoding=encoding, sheet=sheet)
    with working("Predicting"):
        source: Any = (
            hw.read_network(model, mission_time=mission_time)
            if is_network(model)
            else hw.load(model, model=booster, n_jobs=jobs)
        )
        n_rows = hw.predict_file(source, rows, output, interval=interval, target=target)
    report({"rows": n_rows, "written": output}, as_json)
