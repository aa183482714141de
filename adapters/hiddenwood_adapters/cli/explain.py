"""The `explain` command: what each column adds to each prediction of a saved model."""

from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.options import (
    AsJson,
    Booster,
    Decimal,
    Encoding,
    SavedModel,
    Sheet,
    Threads,
)
from hiddenwood_adapters.cli.output import report
from hiddenwood_adapters.cli.paths import check_outputs, rehearse


def explain(
    model: SavedModel,
    table: Annotated[Path, typer.Argument(help="A CSV, TSV, xlsx or Parquet file.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The table of values to write.")
    ] = None,
    picture: Annotated[
        Path | None, typer.Option(help="Draw the values into this PNG, SVG or PDF file.")
    ] = None,
    row: Annotated[
        int | None, typer.Option(min=1, help="Draw this row alone, counting from 1.")
    ] = None,
    booster: Booster = None,
    jobs: Threads = -1,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    as_json: AsJson = False,
) -> None:
    """Split each row's prediction among its columns, by conditional Shapley values."""
    if row is not None and picture is None:
        raise hw.InputError("--row chooses what --picture draws. Give that too.")
    check_outputs([output, picture], [model, table, booster])
    loaded = hw.load(model, model=booster, n_jobs=jobs)
    rows = hw.TableFile(table, decimal=decimal, encoding=encoding, sheet=sheet)
    if row is not None and row > (n_rows := len(rows.read())):
        raise hw.InputError(f"--row is {row}, but there are {n_rows} rows.", file=str(table))
    # Explaining takes long, so the outputs are first tried with one row that has no values.
    stand_in = loaded.explain([[None] * loaded.n_features_in_])
    rehearse(output, stand_in.save)
    rehearse(picture, lambda path: stand_in.plot(row=0, path=path))

    explanation = loaded.explain(rows, progress=True)
    if output is not None:
        explanation.save(output)
    if picture is not None:
        explanation.plot(row=None if row is None else row - 1, path=picture)
    importance = explanation.importance()
    # A column without any value has an importance of 0, which would read as "does not matter".
    absent = importance.index[(importance == 0) & explanation.data.isna().all()[importance.index]]
    facts: dict[str, Any] = {
        "importance": importance.drop([] if as_json else absent)
        .rename_axis("column")
        .reset_index(),
        **({"missing_or_unused": absent.tolist()} if len(absent) and not as_json else {}),
        "rows": len(explanation.values),
        "largest_standard_error": float(explanation.standard_errors.max(initial=0)),
        "written": [path for path in (output, picture) if path],
    }
    report(facts, as_json)
