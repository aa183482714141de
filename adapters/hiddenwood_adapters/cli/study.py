"""The `study` commands: a whole study through spreadsheets."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.options import (
    AsJson,
    Decimal,
    Encoding,
    Inputs,
    Seed,
    Sheet,
    Target,
    assignments,
    names,
)
from hiddenwood_adapters.cli.output import report, say, working
from hiddenwood_adapters.cli.paths import check_outputs, part_of, read_system, suffix_of

app = typer.Typer(
    help="Learn a system from noisy trials, or find its best setting, a plate at a time.",
    no_args_is_help=True,
)
Database = Annotated[Path, typer.Argument(help="The study's file, such as lab.db.")]
_GOAL = "Predict well everywhere, or find the highest or the lowest outcome."
GoalState = Annotated[
    str | None,
    typer.Option(help="For max or min: the outcome's state. By default, the one that means on."),
]


@app.command()
def new(
    structure: Annotated[Path, typer.Argument(help="A YAML or JSON structure, or a network file.")],
    database: Database,
    target: Target = None,
    inputs: Inputs = None,
    goal: Annotated[str, typer.Option(metavar="learn|max|min", help=_GOAL)] = "learn",
    state: GoalState = None,
    examples: Annotated[
        Path | None,
        typer.Option(help="A table of natural settings, on which predictions should be good."),
    ] = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Start a study."""
    file = database.expanduser()
    # An earlier start that failed has left an empty file, or one beside SQLite's journal.
    if file.exists() and file.stat().st_size and not Path(f"{file}-journal").exists():
        raise hw.InputError(f"{database} exists already, and a study is never overwritten.")
    wired = part_of(read_system([structure]), target, inputs)
    settings = examples and hw.TableFile(examples, decimal=decimal, encoding=encoding, sheet=sheet)
    aim: dict[str, Any] = {"goal": goal, "state": state}
    hw.Study(wired, **aim, path=database, examples=settings, random_state=seed)
    report(
        {
            "target": wired.target,
            "inputs": wired.inputs,
            "hidden": wired.hidden,
            "goal": goal,
            "written": database,
        },
        as_json,
    )


@app.command("goal")
def change_goal(
    database: Database,
    goal: Annotated[str, typer.Argument(metavar="learn|max|min", help=_GOAL)],
    state: GoalState = None,
    as_json: AsJson = False,
) -> None:
    """Change what the next trials are chosen for. All outcomes so far still count."""
    aim: dict[str, Any] = {"goal": goal, "state": state}
    study = hw.Study(hw.Study.open(database).structure, **aim, path=database)
    report({"goal": study.goal}, as_json)


@app.command()
def ask(
    database: Database,
    n: Annotated[int, typer.Option("-n", min=1, help="How many trials.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The new sheet: CSV, TSV or xlsx.")
    ],
    same: Annotated[
        list[str] | None,
        typer.Option(help="Inputs that keep one value in all these trials, with commas between."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write the next trials to a sheet, with the outcome column left empty."""
    check_outputs([output], [database])
    study = hw.Study.open(database)
    structure = study.structure
    with working("Choosing trials"):
        plate = study.ask(n, same=names(same, structure.inputs) or (), path=output)
    report(
        {
            "trials": len(plate),
            "fill_in": structure.target,
            "with": "numbers" if structure.is_numeric else structure.states[structure.target],
            "written": output,
        },
        as_json,
    )


@app.command()
def tell(
    database: Database,
    file: Annotated[
        Path,
        typer.Argument(help="A filled-in sheet. Rows without a trial id are new observations."),
    ],
    batch: Annotated[
        str | None,
        typer.Option(
            help="A name for the rows without an id, so that they count once. By default, "
            "the file's name. Also says whether identical rows are a copy or new."
        ),
    ] = None,
    observed: Annotated[
        bool, typer.Option("--observed", help="The inputs were seen, not set: old records.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Take the place of what that batch held.")
    ] = False,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    as_json: AsJson = False,
) -> None:
    """Record a sheet's outcomes: all of them or, if a row is refused, none."""
    study = hw.Study.open(database)
    rows = hw.TableFile(file, decimal=decimal, encoding=encoding, sheet=sheet)
    told = study.tell(rows, batch=batch, observed=observed, replace=replace)
    report(
        {
            "new": told.new,
            "already_told": told.known,
            "left_blank": told.blank,
            "notes": told.notes,
            "withdrawn": told.withdrawn,
            "n_trials": study.n_trials,
        },
        as_json,
    )


@app.command()
def status(
    database: Database,
    error: Annotated[
        float | None,
        typer.Option(help="A wanted error, such as 0.02: tell how many more trials it needs."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the estimated error, and whether the data contradict the wiring."""
    with working("Fitting"):
        found = hw.Study.open(database).status(wanted_error=error)
    if as_json:
        report({"summary": found.summary(), **asdict(found)}, as_json)
        return
    advice = ""
    if error is not None and found.trials_needed is None:
        advice = f" More trials alone may not bring the error down to {error:g}."
    say(found.summary() + advice * (not math.isnan(found.error)))
    report({"wiring": found.wiring, "records": found.records}, as_json)


@app.command()
def correct(
    database: Database,
    trial: Annotated[str, typer.Argument(help="The trial's id.")],
    outcome: Annotated[str, typer.Argument(help='The right outcome; or "" to take it back.')],
    as_json: AsJson = False,
) -> None:
    """Replace a mistyped outcome."""
    hw.Study.open(database).correct(trial, outcome or None)
    report({"trial": trial, "outcome": outcome or None}, as_json)


@app.command()
def cancel(
    database: Database,
    trials: Annotated[list[str] | None, typer.Argument(help="The ids of pending trials.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every pending trial.")] = False,
    as_json: AsJson = False,
) -> None:
    """Give up trials that will not be run."""
    if bool(trials) == every:
        raise typer.BadParameter("Give some ids, or --all.")
    report({"cancelled": hw.Study.open(database).cancel(trials or None)}, as_json)


@app.command()
def fail(
    database: Database,
    trials: Annotated[list[str], typer.Argument(help="The ids of pending trials.")],
    as_json: AsJson = False,
) -> None:
    """Record that these trials' settings gave no outcome, so that ones like them are avoided."""
    report({"failed": hw.Study.open(database).fail(trials)}, as_json)


@app.command()
def batches(database: Database, as_json: AsJson = False) -> None:
    """List the batches that were told."""
    report({"batches": hw.Study.open(database).batches().reset_index()}, as_json)


@app.command()
def withdraw(
    database: Database,
    batch: Annotated[str, typer.Argument(help="Its name, as `batches` lists it.")],
    as_json: AsJson = False,
) -> None:
    """Take back all that was told in a batch."""
    report({"batch": batch, "withdrawn": hw.Study.open(database).withdraw(batch)}, as_json)


@app.command()
def exclude(
    database: Database,
    states: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT=STATE...",
            help="States that cannot be run together, or parts of ranges such as heat=100..120.",
        ),
    ],
    undo: Annotated[bool, typer.Option("--undo", help="Allow them again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Rule out the settings that have all these states."""
    study = hw.Study.open(database)
    pattern = assignments(states, study.structure.inputs)
    (study.allow if undo else study.exclude)(pattern)
    report({"allowed" if undo else "excluded": pattern}, as_json)


@app.command()
def export(
    database: Database,
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help="A network file for the model, or a table for all trials."
        ),
    ],
    as_json: AsJson = False,
) -> None:
    """Write the learned network, or all trials."""
    check_outputs([output], [database])
    study = hw.Study.open(database)
    facts: dict[str, Any] = {"n_trials": study.n_trials}
    if suffix_of(output) in (".csv", ".tsv", ".xlsx", ".parquet"):
        study.write_trials(output)
    else:
        hw.write_network(study.network(), output)
        facts["priors"] = sorted(set(study.priors_from.values()))
    report(facts | {"written": output}, as_json)


@app.command("report")
def write_report(
    database: Database,
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path(
        "study.html"
    ),
    state: Annotated[
        str | None,
        typer.Option(
            help="The outcome to aim for. By default, that of the goal, or the one that means on."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page: the best setting, the progress, the effects and the wiring."""
    check_outputs([output], [database])
    with working("Fitting"):
        hw.Study.open(database).write_report(output, state=state)
    report({"written": output}, as_json)
