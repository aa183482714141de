"""The commands `decide` and `cost-curve`: which value to fetch next, and what that costs."""

from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.options import (
    AsJson,
    Booster,
    Decimal,
    Encoding,
    Offset,
    SavedModel,
    Seed,
    Sheet,
    Strict,
    Threads,
    UnknownColumns,
    names,
)
from hiddenwood_adapters.cli.output import report, say, working
from hiddenwood_adapters.cli.paths import check_outputs

Table = Annotated[Path, typer.Argument(help="A CSV, TSV, xlsx or Parquet file.")]
Threshold = Annotated[
    float | None,
    typer.Option(help="The prediction from which on the decision is true, or the second class."),
]
Prices = Annotated[
    list[str] | None,
    typer.Option(
        "--cost",
        metavar="COLUMNS=PRICE",
        help="The price of a column, or of several that come together. Repeat it for each that "
        "can be fetched. By default each column costs 1.",
    ),
]
PriceFile = Annotated[
    Path | None, typer.Option("--costs", help="The same as a table, headed column and cost.")
]


def decide(
    model: SavedModel,
    table: Table,
    output: Annotated[Path, typer.Option("--output", "-o", help="The table to write.")],
    threshold: Threshold = None,
    prices: Prices = None,
    price_file: PriceFile = None,
    confidence: Annotated[
        float, typer.Option(help="Fetch nothing more once a decision is this stable.")
    ] = 0.97,
    offset: Offset = None,
    unknown: UnknownColumns = None,
    strict: Strict = False,
    booster: Booster = None,
    jobs: Threads = -1,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    as_json: AsJson = False,
) -> None:
    """Give each row's decision, the chance that it stands, and the value to fetch next."""
    check_outputs([output], [model, table, price_file, booster])
    loaded = hw.load(model, model=booster, n_jobs=jobs)
    known = list(getattr(loaded, "feature_names_in_", ()))
    costs = _costs(prices, price_file, known, decimal)
    with working("Deciding"):
        n_rows = hw.predict_file(
            loaded,
            hw.TableFile(table, decimal=decimal, encoding=encoding, sheet=sheet),
            output,
            decide={"threshold": threshold, "costs": costs, "confidence": confidence},
            offset=offset,
            unknown=names(unknown, known),
            strict=strict,
        )
    report({"rows": n_rows, "written": output}, as_json)


def cost_curve(
    model: SavedModel,
    table: Table,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The table of results to write.")
    ] = None,
    picture: Annotated[
        Path | None, typer.Option(help="Draw the curve into this PNG, SVG or PDF file.")
    ] = None,
    threshold: Threshold = None,
    prices: Prices = None,
    price_file: PriceFile = None,
    offset: Offset = None,
    max_rows: Annotated[int, typer.Option(help="A larger table is sampled down to this.")] = 500,
    booster: Booster = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Rehearse `decide` on complete rows: its cost and agreement, beside the best fixed order."""
    check_outputs([output, picture], [model, table, price_file, booster])
    loaded = hw.load(model, model=booster)
    curve = loaded.cost_curve(
        hw.TableFile(table, decimal=decimal, encoding=encoding, sheet=sheet),
        threshold=threshold,
        costs=_costs(prices, price_file, list(getattr(loaded, "feature_names_in_", ())), decimal),
        offset=offset,
        max_rows=max_rows,
        random_state=seed,
        progress=True,
    )
    if output is not None:
        hw.write_table(curve.table, output)
    if picture is not None:
        curve.plot(path=picture)
    written = [path for path in (output, picture) if path]
    if not as_json:
        say(curve.summary)
    report({"curve": curve.table, "full_cost": curve.full_cost, "written": written}, as_json)


def _costs(
    prices: list[str] | None, file: Path | None, known: list[Any], decimal: str | None
) -> dict[Any, float] | None:
    """The prices of both options, as `decide` takes them."""
    pairs: list[Any] = [each.rpartition("=")[::2] for each in prices or ()]
    if file is not None:
        listed = hw.read_table(file, decimal=decimal)
        if not {"column", "cost"} <= set(listed) or listed.empty:
            raise hw.InputError("it needs rows under the heads column and cost.", file=str(file))
        pairs += zip(listed["column"].astype(str), listed["cost"], strict=True)
    costs: dict[Any, float] = {}
    for text, price in pairs:
        panel = names([text], known) or []
        key = panel[0] if len(panel) == 1 else tuple(panel)
        if key in costs:
            raise hw.InputError(f"{text!r} has two prices.")
        try:
            costs[key] = float(price)
        except ValueError:
            raise hw.InputError(f"Expected COLUMNS=PRICE; got {price!r} for {text!r}.") from None
    return costs or None
