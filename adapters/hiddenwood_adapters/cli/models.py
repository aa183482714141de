"""Commands on tree models and tables with gaps: fit and evaluate."""

import os
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.options import AsJson, Decimal, Encoding, Offset, Seed, Sheet, names
from hiddenwood_adapters.cli.output import Passage, report, working
from hiddenwood_adapters.cli.paths import check_outputs

_MODEL_FILE = "A model file of XGBoost, LightGBM or CatBoost."
_TABLE = "A CSV, TSV, xlsx or Parquet file."

Classes = Annotated[
    list[str] | None, typer.Option(help="Names for the classes 0, 1, ..., with commas between.")
]
Missing = Annotated[
    float | None,
    typer.Option(help="The number that stood for a gap when an XGBoost model was trained."),
]
Weight = Annotated[str | None, typer.Option(help="The column of the rows' weights.")]
TrustY = Annotated[
    bool, typer.Option("--trust-y", help="Take a target that seems not to be the model's own.")
]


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
        list[str] | None,
        typer.Option(
            help="Columns whose gaps keep the model's default branch. The default, auto, finds "
            "them; none keeps none."
        ),
    ] = None,
    classes: Classes = None,
    missing: Missing = None,
    outcome: Annotated[
        str | None, typer.Option(help="The column to predict, for --adapt and --calibrate.")
    ] = None,
    adapt: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMNS|FILE",
            help="Adapt to an outage of these columns, or to the gaps of this table. Repeat it "
            "for another kind of gaps.",
        ),
    ] = None,
    calibrate: Annotated[
        Path | None,
        typer.Option(help="Rows that the model has not seen, for conformal intervals or sets."),
    ] = None,
    offset: Offset = None,
    weight: Weight = None,
    trust_y: TrustY = False,
    density: Annotated[
        str,
        typer.Option(
            metavar="KIND|FILE",
            help="mixture; best, a slower and more accurate mixture; uncorrelated, a quicker and "
            "less accurate one that is summed exactly; circuit; or a network file.",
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
        "mixture": None,
        "best": hw.Mixture(n_components=256, n_members=4),
        "uncorrelated": hw.Mixture(correlated=False),
        "circuit": hw.Circuit(),
    }
    network = None if density in densities else Path(density).expanduser()
    if network and not network.exists():
        raise hw.InputError(f"--density is {density!r}: not {', '.join(densities)} or a file.")
    if (adapt or calibrate) and outcome is None:
        raise hw.InputError("--adapt and --calibrate need --outcome, the column to predict.")
    if (offset or weight) and not (adapt or calibrate):
        raise hw.InputError("--offset and --weight are for --adapt and --calibrate.")
    # A list of columns may be too long for a file's name, on which `Path.is_file` would raise.
    adapt_files = [each for each in adapt or () if os.path.isfile(each)]  # noqa: PTH113
    check_outputs([output], [model_file, train_table, network, calibrate, *map(Path, adapt_files)])
    file = partial(hw.TableFile, decimal=decimal, encoding=encoding, sheet=sheet)
    dropped = names(drop) or []
    others = [name for name in dropped if name not in (outcome, offset, weight)]
    table = file(train_table, drop=dropped if outcome is None else [*dropped, outcome])
    labels: dict[str, Any] = {"sample_weight": weight, "offset": offset, "trust_y": trust_y}
    with working("Learning the density"):
        model = hw.expect(
            model_file,
            table,
            density=hw.NetworkDensity(hw.read_network(network)) if network else densities[density],
            keep_default=_kept_columns(keep_default, table.columns) if keep_default else "auto",
            classes=names(classes),
            missing=missing,
            random_state=seed,
        )
    for each in adapt or ():
        with working("Adapting"):
            is_file = each in adapt_files and each not in table.columns
            like = file(each) if is_file else names([each], table.columns)
            labelled = file(train_table, drop=others)
            model = model.adapt(labelled, outcome, like=like, random_state=seed, **labels)
    if calibrate is not None:
        with working("Calibrating"):
            model = model.calibrate(
                file(calibrate, drop=others), outcome, random_state=seed, **labels
            )
    hw.save(model, output)
    facts: dict[str, Any] = {
        "rows": table.n_rows_,
        "columns": list(model.feature_names_in_),
        "imported": model.imported_,
        "exact": model.exact_,
        "keep_default": model.keep_default_,
    }
    if adapt:
        facts["adapted"] = model.adapted_
    if not model.imported_:
        facts |= {"model": repr(model), "predict_with": f"--model {model_file}"}
    report(facts | {"written": output}, as_json)


def _kept_columns(option: list[str], columns: list[str]) -> Any:
    """--keep-default as `expect` takes it. A column named "auto" or "none" wins over the word."""
    kept = names(option, columns)
    word = kept[0] if kept and len(kept) == 1 and kept[0] not in columns else ""
    return {"auto": "auto", "none": None}.get(word, kept)


def evaluate(
    table: Annotated[Path, typer.Argument(help=_TABLE)],
    target: Annotated[str, typer.Option(help="The column to predict.")],
    model: Annotated[
        Path | None, typer.Option(help=f"{_MODEL_FILE} By default, one is trained.")
    ] = None,
    test: Annotated[
        Path | None,
        typer.Option(
            help="Rows that the model has not seen. Without --model, a quarter of the table does."
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The HTML report to write.")
    ] = None,
    task: Annotated[
        TargetKind | None,
        typer.Option(help="By default, a target of text or of two values is a class."),
    ] = None,
    classes: Classes = None,
    missing: Missing = None,
    offset: Offset = None,
    weight: Weight = None,
    trust_y: TrustY = False,
    metric: Annotated[
        str | None,
        typer.Option(
            help="rmse, poisson, gamma, tweedie or pinball. By default, the model's loss."
        ),
    ] = None,
    max_rows: Annotated[int, typer.Option(help="A larger table is sampled down to this.")] = 8000,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Compare ways of handling a table's own gaps, outages and random gaps."""
    check_outputs([output], [table, model, test])
    file = partial(hw.TableFile, decimal=decimal, encoding=encoding, sheet=sheet)
    result = hw.evaluate(
        model,
        file(table),
        target,
        test=(file(test), target) if test else None,
        metric=cast(Any, metric),
        sample_weight=weight,
        offset=offset,
        task=task.value if task else None,
        classes=names(classes),
        missing=missing,
        trust_y=trust_y,
        max_rows=max_rows,
        random_state=seed,
        progress=True,
    )
    facts: dict[str, Any] = {
        "comparison": result.comparison if as_json else _in_percent(result),
        "errors" if as_json else "errors_with_cells_removed_at_random": result.by_share,
        "metric": result.metric,
        "test_rows": result.n_test,
        "recommendation": Passage(result.recommendation),
    }
    if as_json:
        facts |= {
            "without_each_column": result.by_column,
            "coverage": result.coverage,
            "advice": result.advice,
        }
    if output is not None:
        result.save(output)
        facts["written"] = output
    report(facts, as_json)


def _in_percent(result: Any) -> Any:
    """The comparison for a terminal, in per cent of the usual method's error."""
    comparison = result.comparison
    usual = comparison.value - comparison.difference
    percent = 100 / usual.where(usual > 0)
    shown = comparison[["gaps", "method", "value"]].rename(columns={"value": result.metric})
    shown["gaps"] = shown.gaps.mask(shown.gaps.duplicated(), "")
    shown["change, %"] = (comparison.difference * percent).round(1)
    shown["± standard error"] = (comparison.standard_error * percent).round(1)
    return shown
