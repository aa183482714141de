"""Commands on tree models and tables with gaps: fit, predict and evaluate."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood.errors import unknown_name
from hiddenwood_adapters.cli.options import (
    AsJson,
    Decimal,
    Encoding,
    Seed,
    Sheet,
    check_distinct,
    names,
)
from hiddenwood_adapters.cli.output import report
from hiddenwood_adapters.cli.progress import working

_MODEL_FILE = "A model file of XGBoost, LightGBM or CatBoost."
_TABLE = "A CSV, TSV, xlsx or Parquet file."


class TargetKind(StrEnum):
    REGRESSION = "regression"
    CLASSIFICATION = "classification"


def fit(
    model_file: Annotated[Path, typer.Argument(help=_MODEL_FILE)],
    train_table: Annotated[
        Path, typer.Argument(help=f"The model's training rows, or a sample. {_TABLE}")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The model to write, such as model.hw.")
    ],
    drop: Annotated[
        list[str] | None,
        typer.Option(
            "--drop",
            "--target",
            help="Columns that the model does not take. Needed only if it has no column names.",
        ),
    ] = None,
    keep_default: Annotated[
        list[str] | None, typer.Option(help="Columns whose gaps keep the model's default branch.")
    ] = None,
    density: Annotated[
        str,
        typer.Option(
            metavar="KIND|FILE",
            help="mixture; best, a slower and more accurate mixture; circuit; or a network file.",
        ),
    ] = "mixture",
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Pair a trained tree model with a density of its inputs, to answer rows with gaps."""
    from hiddenwood_adapters.files.atomic import check_writable
    from hiddenwood_adapters.files.source import naming
    from hiddenwood_adapters.files.tables.reading import Dialect
    from hiddenwood_adapters.missing.estimators.streaming import read_for_model
    from hiddenwood_adapters.missing.forests.importers import load_model_file
    from hiddenwood_experiments.missing.densities import DENSITIES

    check_distinct(output, model_file, train_table)
    check_writable(output)
    if density not in DENSITIES and not Path(density).exists():
        raise unknown_name("density or network file", density, DENSITIES)
    chosen = (
        DENSITIES[density]()
        if density in DENSITIES
        else hw.NetworkDensity(hw.read_network(density))
    )
    source = load_model_file(model_file)
    table = read_for_model(
        source, train_table, Dialect(decimal, encoding, sheet), names(drop) or ()
    )
    with working("Learning the density"), naming(train_table):
        model = hw.expect(
            source,
            table,
            density=chosen,
            keep_default=names(keep_default, table.columns) or (),
            random_state=seed,
        )
    hw.save(model, output)
    report(
        {"rows": len(table), "columns": list(model.feature_names_in_), "written": output}, as_json
    )


def predict(
    model: Annotated[
        Path, typer.Argument(help="A model that `hiddenwood fit` or `hw.save` wrote.")
    ],
    table: Annotated[Path, typer.Argument(help=f"{_TABLE} It may be larger than memory.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The table to write.")],
    interval: Annotated[
        float | None, typer.Option(help="Add bounds at this level, such as 0.9.")
    ] = None,
    jobs: Annotated[int, typer.Option("--jobs", "-j", help="Threads; -1 for one a core.")] = -1,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    as_json: AsJson = False,
) -> None:
    """Predict each row of a table, in order, keeping ids and other columns."""
    from hiddenwood_adapters.files.tables.reading import Dialect
    from hiddenwood_adapters.missing.estimators.streaming import predict_file

    check_distinct(output, model, table)
    with working("Predicting"):
        n_rows = predict_file(
            hw.load(model, n_jobs=jobs), table, output, Dialect(decimal, encoding, sheet), interval
        )
    report({"rows": n_rows, "written": output}, as_json)


def evaluate(
    table: Annotated[Path, typer.Argument(help=_TABLE)],
    target: Annotated[str, typer.Option(help="The column to predict.")],
    model: Annotated[
        Path | None, typer.Option(help=f"{_MODEL_FILE} By default, one is trained.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The HTML report to write.")
    ] = None,
    task: Annotated[
        TargetKind | None,
        typer.Option(help="By default, a target of text or of two values is a class."),
    ] = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Remove cells from test rows, and compare the ways of handling the gaps."""
    from hiddenwood_adapters.files.atomic import check_writable
    from hiddenwood_adapters.files.source import naming
    from hiddenwood_adapters.files.tables.reading import Dialect, read_by_line
    from hiddenwood_adapters.missing.estimators.streaming import read_for_model
    from hiddenwood_adapters.missing.evaluation import evaluate as evaluation
    from hiddenwood_adapters.missing.forests.importers import load_model_file

    check_distinct(output, table, model)
    if output is not None:
        check_writable(output)
    dialect, source = Dialect(decimal, encoding, sheet), model and load_model_file(model)
    rows = (
        read_by_line(table, dialect) if source is None else read_for_model(source, table, dialect)
    )
    with naming(table):
        result = evaluation.evaluate(
            rows,
            target,
            source,
            classify=None if task is None else task is TargetKind.CLASSIFICATION,
            seed=seed,
        )
    facts: dict[str, Any] = {
        "errors": result.by_method,
        "metric": result.metric,
        "test_rows": result.n_test,
        "recommendation": result.recommendation,
    }
    if as_json:
        facts |= {"without_each_column": result.damage, "coverage": result.coverage}
    if output is not None:
        about = "A gradient-boosted model was trained on three quarters of the rows."
        if model is not None:
            about = (
                f"The model is {model.name}. If it was trained on this table, its errors "
                "here are flattering."
            )
        evaluation.write_report(result, output, f"Gaps in {table.name}: predicting {target}", about)
        facts["written"] = output
    report(facts, as_json)
