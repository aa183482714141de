"""Commands on tree models and tables with gaps: fit and evaluate."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.options import AsJson, Decimal, Encoding, Seed, Sheet, names
from hiddenwood_adapters.cli.output import report, working
from hiddenwood_adapters.cli.paths import check_outputs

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

    densities: dict[str, Any] = {
        "mixture": hw.Mixture(),
        "best": hw.Mixture(n_components=256, n_members=4),
        "circuit": hw.Circuit(),
    }
    network = None if density in densities else Path(density).expanduser()
    if network and not network.exists():
        raise hw.InputError(f"--density is {density!r}: not {', '.join(densities)} or a file.")
    check_outputs([output], [model_file, train_table, network])
    table = hw.TableFile(
        train_table, decimal=decimal, encoding=encoding, sheet=sheet, drop=names(drop) or ()
    )
    with working("Learning the density"):
        model = hw.expect(
            model_file,
            table,
            density=hw.NetworkDensity(hw.read_network(network)) if network else densities[density],
            keep_default=names(keep_default, table.columns if keep_default else ()) or (),
            random_state=seed,
        )
    hw.save(model, output)
    facts: dict[str, Any] = {"rows": table.n_rows_, "columns": list(model.feature_names_in_)}
    facts["exact"] = model.exact_
    if not model.exact_:
        facts |= {"model": repr(model), "predict_with": f"--model {model_file}"}
    report(facts | {"written": output}, as_json)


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
    max_rows: Annotated[int, typer.Option(help="A larger table is sampled down to this.")] = 8000,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Remove cells from test rows, and compare the ways of handling the gaps."""

    check_outputs([output], [table, model])
    rows = hw.TableFile(table, decimal=decimal, encoding=encoding, sheet=sheet)
    kind: Any = task and task.value
    with working("Comparing"):
        result = hw.evaluate(model, rows, target, task=kind, max_rows=max_rows, random_state=seed)
    facts: dict[str, Any] = {
        "errors": result.by_share,
        "metric": result.metric,
        "test_rows": result.n_test,
        "recommendation": result.recommendation,
    }
    if as_json:
        facts |= {"without_each_column": result.by_column, "coverage": result.coverage}
    if output is not None:
        result.save(output)
        facts["written"] = output
    report(facts, as_json)
