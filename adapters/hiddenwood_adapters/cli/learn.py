"""The `learn` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.options import (
    AsJson,
    Decimal,
    Encoding,
    Inputs,
    Picture,
    Seed,
    Sheet,
    Target,
    check_distinct,
    read_system,
)
from hiddenwood_adapters.cli.output import complain, report
from hiddenwood_adapters.cli.progress import working

_BOX = "A real black box"


class Method(StrEnum):
    FRUGAL = "frugal"
    CONTROL = "control"


def learn(
    system: Annotated[
        Path,
        typer.Argument(
            metavar="NETWORK",
            help="A network file; or, with --table or --command, a structure file.",
        ),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The network file to write.")
    ] = None,
    target: Target = None,
    inputs: Inputs = None,
    method: Annotated[
        Method, typer.Option(help="FrugalExp, or the 2019 paper's ControlExp.")
    ] = Method.FRUGAL,
    examples: Annotated[
        str | None,
        typer.Option(
            metavar="N|FILE",
            help="Natural settings: how many to draw, or a table. By default 100; 50 with "
            "--table; none with --command.",
        ),
    ] = None,
    max_experiments: Annotated[int | None, typer.Option(min=0, help="Never ask more.")] = None,
    tolerance: Annotated[
        float, typer.Option(help="How far an answer may be off: 1e-6 for six decimals.")
    ] = 1e-12,
    picture: Picture = None,
    log: Annotated[
        Path | None, typer.Option(help="Write every setting and answer to this table.")
    ] = None,
    table: Annotated[
        Path | None,
        typer.Option(help="A table with the outcome of every setting.", rich_help_panel=_BOX),
    ] = None,
    command: Annotated[
        str | None,
        typer.Option(
            help="A program that reads settings as CSV and writes a line for each: a state, "
            "or probabilities. No shell is used.",
            rich_help_panel=_BOX,
        ),
    ] = None,
    timeout: Annotated[
        float,
        typer.Option(
            min=0,
            max=1e7,
            help="Seconds that the program may take for a batch.",
            rich_help_panel=_BOX,
        ),
    ] = 600,
    answers: Annotated[
        Path | None,
        typer.Option(
            help="Where the program's answers are kept, and found again. By default, "
            "beside the output.",
            rich_help_panel=_BOX,
        ),
    ] = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Learn a causal tree's tables by experiments, and report what it took and how good it is.

    Given only a network, this hides its tables and learns them back.
    """
    import numpy as np

    from hiddenwood_adapters.causal.plots import draw_tree
    from hiddenwood_adapters.figures import check_picture_path, save_figure
    from hiddenwood_adapters.files.tables import writing as table_writing
    from hiddenwood_adapters.files.tables.reading import Dialect
    from hiddenwood_adapters.networks import files as network_files
    from hiddenwood_experiments.causal import subjects

    # Every path is checked before the first experiment is paid for.
    for path, check in (
        (output, network_files.writer_for),
        (log, table_writing.writer_for),
        (picture, check_picture_path),
    ):
        check_distinct(path, system, table, answers, Path(examples or "."))
        if path is not None:
            check(path)
    if table is not None and command is not None:
        raise hw.InputError("Give --table or --command, not both.")
    if method is Method.CONTROL and max_experiments is not None:
        raise hw.InputError(
            "ControlExp has no budget. Leave out --max-experiments, or --method control."
        )

    structure, network = read_system(system, target, inputs)
    rng, dialect = np.random.default_rng(seed), Dialect(decimal, encoding, sheet)
    answers = answers or Path(f"{output or system.name}.answers.csv")
    if command is not None:
        subject = subjects.command_subject(structure, command, timeout, answers, rng)
    elif table is not None:
        subject = subjects.table_subject(structure, table, dialect, rng)
    else:
        subject = subjects.network_subject(structure, network, rng)
    if subject.known is not None:
        complain("note", f"Going on with the {len(subject.known)} answers in {answers}.")

    learner: Any = hw.ControlExp(structure, gamma=tolerance)
    if method is Method.FRUGAL:
        learner = hw.FrugalExp(
            structure, max_experiments=max_experiments, tolerance=tolerance, random_state=seed
        )
    settings = subjects.choose_examples(structure, subject, examples, dialect)
    try:
        with working("Experimenting"):
            learner.fit(subject.oracle, settings, known=subject.known)
    except hw.OracleError as error:
        advice = (
            f" Answers so far are in {answers}: run the same command to go on."
            if command and answers.exists()
            else ""
        )
        raise hw.OracleError(f"{error.__cause__ or error}".rstrip(". ") + f".{advice}") from None

    facts = subjects.describe(learner, subject)
    if log is not None:
        table_writing.write_table(learner.log_, log)
    if output is not None:
        hw.write_network(learner.network_, output)
    if picture is not None:
        save_figure(draw_tree(structure, learner.tree_), picture)
    written = [path for path in (output, log, picture, answers if command else None) if path]
    report(facts | {"written": written}, as_json)
