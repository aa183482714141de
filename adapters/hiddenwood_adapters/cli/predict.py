"""The `predict` command, for a saved tree model, a network or a study."""

from enum import StrEnum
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
    Offset,
    Sheet,
    Strict,
    Target,
    Threads,
    UnknownColumns,
    names,
)
from hiddenwood_adapters.cli.output import report, working
from hiddenwood_adapters.cli.paths import check_outputs, is_network, is_study


class IntervalOf(StrEnum):
    PREDICTION = "prediction"
    OUTCOME = "outcome"


def predict(
    model: Annotated[
        list[Path],
        typer.Argument(
            help="A model that `hiddenwood fit` or `hw.save` wrote, a study's file, a network "
            "file, or an Open-PSA model's files."
        ),
    ],
    table: Annotated[
        Path,
        typer.Argument(help="A CSV, TSV, xlsx or Parquet file. It may be larger than memory."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The table to write.")],
    interval: Annotated[
        float | None, typer.Option(help="Add bounds at this level, such as 0.9.")
    ] = None,
    interval_of: Annotated[
        IntervalOf,
        typer.Option(help="What the bounds hold. A tree model's outcome needs `fit --calibrate`."),
    ] = IntervalOf.PREDICTION,
    sets: Annotated[
        float | None,
        typer.Option(
            "--set", help="Add each row's set of classes at this level. It needs `fit --calibrate`."
        ),
    ] = None,
    offset: Offset = None,
    unknown: UnknownColumns = None,
    strict: Strict = False,
    gaps: Annotated[
        bool, typer.Option("--gaps", help="Add a column that lists each row's missing values.")
    ] = False,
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
    check_outputs([output], [*model, table, booster])
    has_study = len(model) == 1 and is_study(model[0])
    is_saved_model = len(model) == 1 and not (has_study or is_network(model[0]))
    if booster is not None and not is_saved_model:
        raise hw.InputError("--model is for a model that `hiddenwood fit` wrote, not a network.")
    rows = hw.TableFile(table, decimal=decimal, encoding=encoding, sheet=sheet)
    with working("Predicting"):
        source: Any
        if has_study:
            source = hw.Study.open(model[0])
        elif is_saved_model:
            source = hw.load(model[0], model=booster, n_jobs=jobs)
        else:
            source = hw.read_network(model, mission_time=mission_time)
        known = list(getattr(source, "feature_names_in_", ()))
        n_rows = hw.predict_file(
            source,
            rows,
            output,
            interval=interval,
            of=interval_of.value,
            sets=sets,
            offset=offset,
            unknown=names(unknown, known),
            strict=strict,
            gaps=gaps,
            target=target,
        )
    report({"rows": n_rows, "written": output}, as_json)
