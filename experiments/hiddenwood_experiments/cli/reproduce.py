"""The `reproduce` commands."""

from pathlib import Path
from typing import Annotated

import typer

import hiddenwood as hw
from hiddenwood_experiments.cli.options import (
    AsJson,
    Decimal,
    Encoding,
    Folder,
    Jobs,
    Quick,
    Scheduler,
    Seed,
    Sheet,
    Target,
    names,
    read_system,
)
from hiddenwood_experiments.cli.output import report

app = typer.Typer(help="Run the experiments of the two papers.", no_args_is_help=True)


@app.command()
def causal(
    output: Folder = None,
    network: Annotated[
        Path | None, typer.Option(help="Run on this network file, not on random trees.")
    ] = None,
    target: Target = None,
    methods: Annotated[
        list[str] | None, typer.Option("--methods", help="Only these, with commas between.")
    ] = None,
    quick: Quick = False,
    seed: Seed = 0,
    jobs: Jobs = -1,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Learning causal trees: Figure 3 of Tadepalli, Barrie and Russell (2019), with more baselines."""
    from hiddenwood_experiments.reports import causal_figures as figures
    from hiddenwood_experiments.reports.style import save_both
    from hiddenwood_experiments.reproduce import causal as experiment
    from hiddenwood_experiments.reproduce.causal_data import Source
    from hiddenwood_experiments.runner import DataFile, Runner

    protocol = experiment.QUICK if quick else experiment.Protocol()
    sources = protocol.sources(seed)
    if network is not None:
        structure, tables = read_system(network, target, None)
        if tables is None:
            raise hw.InputError(f"{network} has no tables to experiment on.")
        sources = [Source("network", 0, seed, DataFile.at(network), structure.target)]
    runner = Runner(output or Path("reproduce-causal"), jobs, scheduler)
    results = experiment.compare(runner, protocol, sources, names(methods))
    for place, (family, own) in enumerate(results.groupby("family", sort=False)):
        save_both(
            figures.learning_curves(own),
            runner.folder / (f"figure-{family}" if place else "figure"),
        )
    save_both(figures.final_budget(results), runner.folder / "final-budget")
    save_both(
        figures.criterion(results, sources[0].system().structure, experiment.GAMMA),
        runner.folder / "criterion",
    )
    report(
        {"at_the_final_budget": figures.final_errors(results), "written": runner.folder}, as_json
    )


@app.command()
def missing(
    output: Folder = None,
    table: Annotated[
        Path | None, typer.Option(help="By default, scikit-learn's diabetes table.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(help="The table's numeric column to predict.")
    ] = None,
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
    from hiddenwood_adapters.formats.tables import Dialect
    from hiddenwood_experiments.missing.data import TableSource
    from hiddenwood_experiments.reports.missing_figures import poster_figure
    from hiddenwood_experiments.reports.style import save_both
    from hiddenwood_experiments.reproduce import missing as experiment
    from hiddenwood_experiments.runner import DataFile, Runner

    source = TableSource()
    if table is not None and target is not None:
        source = TableSource(
            table.name.partition(".")[0],
            DataFile.at(table),
            target,
            False,
            Dialect(decimal, encoding, sheet),
        )
    elif table is not None or target is not None:
        raise hw.InputError("--table and --target go together.")
    runner = Runner(output or Path("reproduce-missing"), jobs, scheduler)
    results = experiment.compare(
        runner, experiment.QUICK if quick else experiment.Protocol(), source, seed
    )
    save_both(poster_figure(results, source.name), runner.folder / "figure")
    means = results.pivot_table("rmse", ["missing_at", "method"], "model", sort=False).reset_index()
    report({"mean_RMSE": means, "written": runner.folder}, as_json)
