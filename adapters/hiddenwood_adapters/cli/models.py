"""Commands on tree models and tables with missing values: fit and evaluate."""

import os
import re
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.options import AsJson, Decimal, Encoding, Offset, Seed, Sheet, names
from hiddenwood_adapters.cli.output import report, say, working
from hiddenwood_adapters.cli.paths import check_outputs

_MODEL_FILE = "A model file of XGBoost, LightGBM or CatBoost."
_TABLE = "A CSV, TSV, xlsx or Parquet file."

Classes = Annotated[
    list[str] | None, typer.Option(help="Names for the classes 0, 1, ..., with commas between.")
]
Missing = Annotated[
    float | None,
    typer.Option(
        help="The number that stood for a missing value when an XGBoost model was trained."
    ),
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
            help="Columns whose missing values are informative, and so are left to the model. The "
            "default, auto, finds them; none names none."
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
            help="Adapt to the loss of these columns, or to this table's missing values. "
            "Repeat it for another pattern.",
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
    """Pair a trained tree model with a density of its inputs, to handle missing values."""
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
    """Measure what missing values cost a model, and advise on how to handle them."""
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
    by_share = result.by_share
    if not as_json:
        by_share = by_share.drop_duplicates(list(by_share.columns[1:]))
    facts: dict[str, Any] = {
        "comparison": result.comparison if as_json else _in_percent(result),
        "errors" if as_json else "errors_with_values_removed_at_random": by_share,
        "metric": result.metric,
        "test_rows": result.n_test,
    }
    if as_json:
        facts |= {
            "recommendation": result.recommendation,
            "without_each_column": result.by_column,
            "coverage": result.coverage,
            "advice": result.advice,
        }
    if output is not None:
        result.save(output)
        facts["written"] = output
    if not as_json:
        _say_advice(result.recommendation)
    report(facts, as_json)


def _say_advice(recommendation: str) -> None:
    """Print each sentence of a recommendation, with the line of code that is indented below it."""
    for paragraph in re.split(r"\n(?! )", recommendation):
        sentence, _, code = paragraph.partition("\n")
        say(sentence, code)


def _in_percent(result: Any) -> Any:
    """The comparison for a terminal: changes in percent, and one row for methods that tie."""
    comparison = result.comparison.drop_duplicates(["gaps", "value"])
    usual = comparison.value - comparison.difference
    percent = 100 / usual.where(usual > 0)
    shown = comparison[["gaps", "method", "value"]].set_axis(
        ["missing", "method", result.metric], axis=1
    )
    scenarios = shown.missing.replace({"own gaps": "already", "outage": "a whole column"})
    shown["missing"] = scenarios.mask(scenarios.duplicated(), "")
    changes = zip(comparison.difference * percent, comparison.standard_error * percent, strict=True)
    shown["change ± standard error"] = [
        f"{change:+6.1f}% ± {error:4.1f}%" if error > 0 else "" for change, error in changes
    ]
    return shown
