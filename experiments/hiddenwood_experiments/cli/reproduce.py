"""The `reproduce` commands."""

from pathlib import Path
from typing import Annotated

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.options import AsJson, Decimal, Encoding, Seed, Sheet, Target, names
from hiddenwood_adapters.cli.output import report
from hiddenwood_experiments.cli.options import Folder, Jobs, Quick, Scheduler

app = typer.Typer(help="Run the experiments of the two papers.", no_args_is_help=True)
Methods = Annotated[
    list[str] | None, typer.Option("--methods", help="Only these, with commas between.")
]


@app.command()
def causal(
    output: Folder = None,
    network: Annotated[
        Path | None, typer.Option(help="Run on this network file, not on random trees.")
    ] = None,
    target: Target = None,
    methods: Methods = None,
    quick: Quick = False,
    seed: Seed = 0,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Learning causal trees: Figure 3 of Tadepalli, Barrie and Russell (2019), and more."""
    from hiddenwood_experiments.causal.figures import final_errors

    folder = output or Path("reproduce-causal")
    results = hw.reproduce_causal(
        folder,
        methods=names(methods),
        network=network,
        target=target,
        quick=quick,
        random_state=seed,
        n_jobs=jobs,
        scheduler=scheduler,
    )
    report({"at_the_final_budget": final_errors(results), "written": folder}, as_json)


@app.command()
def missing(
    output: Folder = None,
    table: Annotated[
        Path | None, typer.Option(help="By default, scikit-learn's diabetes table.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="The table's numeric column to predict.")
    ] = None,
    methods: Methods = None,
    quick: Quick = False,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Missing inputs: the two experiments of Khosravi et al. (2020). Needs the xgboost extra."""
    from hiddenwood_experiments.missing.methods import METHODS

    folder = output or Path("reproduce-missing")
    results = hw.reproduce_missing(
        folder,
        methods=names(methods, METHODS),
        table=table,
        target=target,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        quick=quick,
        random_state=seed,
        n_jobs=jobs,
        scheduler=scheduler,
    )
    means = results.pivot_table("rmse", ["missing_at", "method"], "model", sort=False).reset_index()
    report({"mean_RMSE": means, "written": folder}, as_json)
