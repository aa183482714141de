"""The `bench` commands. A benchmark is a module with a `run` and a line here."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from hiddenwood_adapters.cli.options import AsJson, names
from hiddenwood_adapters.cli.output import report
from hiddenwood_experiments.cli.options import Folder, Jobs, Quick, Scheduler

app = typer.Typer(help="Measure hiddenwood against its peers.", no_args_is_help=True)

# Each benchmark's module, its help, and its number of seeds by default.
BENCHMARKS = {
    "causal": (
        "causal.bench.exact",
        "Experiments and error of FrugalExp, beside ControlExp, EM and a random forest.",
        5,
    ),
    "analysis": (
        "causal.bench.analysis",
        "Figures and time of analyze on fault trees, beside pgmpy's sampling.",
        1,
    ),
    "trials": (
        "causal.bench.trials",
        "Error from noisy trials: Study, beside repeated experiments and passive learners.",
        10,
    ),
    "checks": (
        "causal.bench.checks",
        "Power and false alarms of a study's tests of its wiring and of observed records.",
        20,
    ),
    "wide-gates": (
        "causal.bench.wide_gates",
        "Error of a study of one gate with ten parents, beside logistic regression.",
        5,
    ),
    "measured": (
        "causal.bench.measured",
        "Error and search of a study of numbers, beside a Gaussian process, a forest and others.",
        5,
    ),
    "accuracy": (
        "missing.bench.accuracy",
        "Error of expected prediction under gaps, beside imputers, Gaussians and retraining.",
        3,
    ),
    "incomplete": (
        "missing.bench.incomplete",
        "Error when training rows have gaps too, beside XGBoost's own handling.",
        3,
    ),
    "real-gaps": (
        "missing.bench.real_gaps",
        'Error of keep_default="auto" beside default branches, and what it keeps of random gaps.',
        5,
    ),
    "outages": (
        "missing.bench.outages",
        "Error of adapt without the main column, beside retraining.",
        3,
    ),
    "outcomes": (
        "missing.bench.outcomes",
        "Coverage and width of intervals for the outcome.",
        3,
    ),
    "advice": (
        "missing.bench.advice",
        "Error on fresh rows of the method that evaluate recommends, beside the best one.",
        1,
    ),
    "densities": (
        "missing.bench.densities",
        "Likelihood, error and speed of Circuit, beside Mixture.",
        1,
    ),
    "spread": (
        "missing.bench.spread",
        "Interval coverage, the worth of rank_missing, and the error of probabilities.",
        1,
    ),
    "deciding": (
        "missing.bench.deciding",
        "Cost and agreement of decide, beside the best fixed order; and its stability.",
        1,
    ),
    "ranges": (
        "missing.bench.ranges",
        "Predictions from ranges, beside rejection sampling and plain gaps.",
        1,
    ),
    "sets": ("missing.bench.sets", "Coverage and size of prediction sets.", 3),
    "any-model": (
        "missing.bench.any_model",
        "Error and time of the average over completions, for models that are not imported.",
        1,
    ),
    "explain": (
        "missing.bench.explain",
        "Error of conditional Shapley values, beside TreeSHAP, and their time.",
        3,
    ),
    "limits": ("limits.bench", "Jobs just below and past each limit, in 6 GB and 60 s.", 1),
    "speed": ("speed", "Time and memory, as ratios to peers in the same run.", 1),
}


def _add(name: str, module: str, description: str, default_seeds: int) -> None:
    """Add a benchmark's command. Its module is imported only when it runs."""

    @app.command(name, help=description)
    def command(
        data: Annotated[
            Path | None,
            typer.Option(
                metavar="DIR",
                help="A folder of data sets with an index.json. Without it, only generated "
                "or bundled data is used.",
            ),
        ] = None,
        output: Folder = None,
        only: Annotated[
            list[str] | None,
            typer.Option(help="Only these data sets or parts, with commas between."),
        ] = None,
        seeds: Annotated[
            int | None, typer.Option(min=1, help=f"By default {default_seeds}.")
        ] = None,
        quick: Quick = False,
        jobs: Jobs = -1,
        scheduler: Scheduler = None,
        as_json: AsJson = False,
    ) -> None:
        from hiddenwood_experiments.plan import Plan
        from hiddenwood_experiments.runner import Runner

        runner = Runner(output or Path(f"bench-{name}"), jobs, scheduler)
        n_seeds = seeds or (1 if quick else default_seeds)
        plan = Plan(name, runner, data, tuple(names(only) or ()), n_seeds, quick)
        summary = import_module(f"hiddenwood_experiments.{module}").run(plan)
        report({**summary, "written": runner.folder}, as_json)


for _name, _about in BENCHMARKS.items():
    _add(_name, *_about)
