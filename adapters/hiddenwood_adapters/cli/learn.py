"""The `learn` command: experiment on a system, learn its tables, and write the results.

The system that answers is a network file, a complete table (--table), or a program (--command). A
table that is incomplete or has replicates cannot answer, and is fitted as it is.
"""

import sys
from enum import StrEnum
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli import measurements
from hiddenwood_adapters.cli.learned import describe, show, unseen
from hiddenwood_adapters.cli.options import (
    AsJson,
    Decimal,
    Encoding,
    Inputs,
    MissionTime,
    Picture,
    Seed,
    Sheet,
    Target,
)
from hiddenwood_adapters.cli.output import as_estimates, complain, report, say
from hiddenwood_adapters.cli.paths import check_outputs, part_of, read_system, rehearse

_BOX = "A real black box"  # a panel of the help


class Method(StrEnum):
    FRUGAL = "frugal"
    CONTROL = "control"
    LATENT = "latent"


def learn(
    system: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="NETWORK...",
            help="A network file, or an Open-PSA model's files; or, with --table or --command, a "
            "structure file. If that has no parents, or there is only --table with --target, the "
            "wiring is found too.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The network file to write.")
    ] = None,
    target: Target = None,
    inputs: Inputs = None,
    method: Annotated[
        Method | None,
        typer.Option(
            help="FrugalExp; the 2019 paper's ControlExp; or LatentLearner, for a table of noisy "
            "outcomes. By default that if the table is incomplete or has replicates, else frugal."
        ),
    ] = None,
    examples: Annotated[
        str | None,
        typer.Option(
            metavar="N|FILE",
            help="Natural settings: how many to draw, or a table. By default 100; 50 with "
            "--table; with --command none, or 50 if the wiring is unknown.",
        ),
    ] = None,
    max_experiments: Annotated[int | None, typer.Option(min=0, help="Never ask more.")] = None,
    tolerance: Annotated[
        float,
        typer.Option(
            help="How far a probability may be off: 1e-6 for six decimals. For a numeric "
            "outcome, a share of the largest answer."
        ),
    ] = 1e-12,
    picture: Picture = None,
    wiring: Annotated[
        Path | None, typer.Option("--structure", help="Write the wiring to this YAML or JSON file.")
    ] = None,
    log: Annotated[
        Path | None, typer.Option(help="Write every setting and answer to this table.")
    ] = None,
    table: Annotated[
        Path | None,
        typer.Option(help="A table of settings with their outcomes.", rich_help_panel=_BOX),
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
    mission_time: MissionTime = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Learn a system's tables by experiments, and report what it took and how good it is.

    Given only a network, this hides its tables and learns them back.
    """
    import numpy as np

    if table is not None and command is not None:
        raise hw.InputError("Give --table or --command, not both.")
    file = partial(hw.TableFile, decimal=decimal, encoding=encoding, sheet=sheet)
    if system:
        source = read_system(system, mission_time)
    elif table is not None and target is not None:
        source = hw.TableOracle(file(table), target).structure
    else:
        raise typer.BadParameter("Give a network or a structure file; or --table with --target.")
    structure = part_of(source, target, inputs)
    experiments = examples or log or max_experiments is not None  # These ask for an oracle.
    rows = None
    if table and method in (None, Method.LATENT) and not experiments:
        is_noisy = method is Method.LATENT
        rows = measurements.noisy_rows(file(table), structure, is_noisy, is_given=bool(system))
    if method is Method.LATENT and not rows:
        raise hw.InputError(
            "--method latent needs a --table with a column for the target, and takes no "
            "--examples, --log or --max-experiments."
        )
    if rows:
        check_outputs([output, picture, wiring], [*(system or ()), table])
        _rehearse_results(rows[0], output, None, picture)
        fitted, facts = measurements.fit(*rows, seed)
        _write_results(fitted, wiring, output, picture)
        facts["written"] = [path for path in (output, picture, wiring) if path]
        if "summary" in facts and not as_json:
            say(facts["summary"])
            shown = {key: facts[key] or None for key in ("wiring", "network_error", "written")}
            facts = {"importance": as_estimates(facts["importance"]), **shown}
        report(facts, as_json)
        return
    learner = _learner(structure, method or Method.FRUGAL, max_experiments, tolerance, seed)
    examples_file = None if examples is None or examples.isdecimal() else Path(examples)
    if command is None:
        answers = None
    elif answers is None:
        answers = Path(f"{output or (system and system[0].name)}.answers.csv")
    # Any word of the command may be a file that it needs, unless it is too long for a file's name.
    programs = [Path(word.strip("'\"")) for word in (command or "").split() if len(word) < 256]
    outputs = [output, log, picture, wiring, answers]
    check_outputs(outputs, [*(system or ()), table, examples_file, *programs])
    _rehearse_results(structure, output, log, picture)

    # `draw(n)` gives n example settings, and `n_examples` is their number by default.
    oracle: Any
    rng = np.random.default_rng(seed)
    if command is not None:
        oracle = hw.CommandOracle(
            command, structure, timeout=timeout, answers=answers, tolerance=tolerance
        )
        draw = partial(hw.draw_examples, structure, random_state=rng)
        n_examples = 0 if structure.is_wired else 50
    elif table is not None:
        oracle = hw.TableOracle(file(table), structure)
        draw, n_examples = partial(_some_rows, oracle.table, rng), 50
    elif isinstance(source, hw.Structure):
        raise hw.InputError(
            "A structure file has no tables to experiment on. Add --table or --command."
        )
    else:
        part: dict[str, Any] = {"target": structure.target, "inputs": structure.inputs}
        oracle = hw.DoOracle(source, **part)
        draw, n_examples = partial(hw.draw_examples, source, **part, random_state=rng), 100
    settings = file(examples_file) if examples_file else draw(int(examples or n_examples))
    if answers:
        _fit_program(learner, oracle, settings, answers)
    else:
        learner.fit(oracle, settings, progress=sys.stderr.isatty())

    test = None  # A program's answers may be costly, so none are spent on a test.
    if command is None:
        test = oracle.table if table else unseen(draw, learner)
    facts = describe(learner, oracle, test)
    if log is not None:
        hw.write_table(learner.log_, log)
    _write_results(learner, wiring, output, picture)
    facts["written"] = [path for path in outputs if path]
    if as_json:
        report(facts, as_json)
    else:
        show(facts)


def _write_results(
    learner: Any, wiring: Path | None, output: Path | None, picture: Path | None
) -> None:
    if wiring is not None:
        hw.write_structure(_with_given_inputs(learner), wiring)
    if output is not None:
        _write_network(learner.network_, output)
    if picture is not None:
        learner.plot(path=picture)


def _learner(
    structure: "hw.Structure", method: Method, budget: int | None, tolerance: float, seed: int
) -> Any:
    if method is Method.FRUGAL:
        kind = hw.FrugalExp if structure.is_wired else hw.WiringLearner
        return kind(structure, max_experiments=budget, tolerance=tolerance, random_state=seed)
    if budget is not None:
        raise hw.InputError(
            "ControlExp has no budget. Leave out --max-experiments, or --method control."
        )
    if not structure.is_wired:
        raise hw.InputError("ControlExp needs the wiring. Leave out --method control to find it.")
    return hw.ControlExp(structure, gamma=tolerance)


def _fit_program(learner: Any, oracle: Any, examples: Any, answers: Path) -> None:
    """Go on from the file of `answers`. If the program fails, say how to go on next time."""
    if oracle.known is not None:
        complain(
            "note",
            f"Going on with the {len(oracle.known)} answers in {answers}. Only a few are asked "
            "again: if the program has changed, delete that file.",
        )
    try:
        learner.fit(oracle, examples, known=oracle.known, progress=sys.stderr.isatty())
    except hw.OracleError as error:
        if not error.is_resumable:
            raise
        # The error's own advice is for Python, so only its cause is shown.
        message = f"{error.__cause__ or error}".rstrip(". ") + "."
        if answers.expanduser().exists():
            message += f" Answers so far are in {answers}: run the same command to go on."
        raise hw.OracleError(message) from None


def _write_network(network: Any, output: Path) -> None:
    """If the format cannot hold what was learned, it goes to a spare file, so no work is lost."""
    try:
        hw.write_network(network, output)
    except hw.InputError as error:
        names = (output.with_name(f"{output.name}.{number}.xmlbif") for number in count(1))
        spare = next(path for path in names if not path.expanduser().exists())
        hw.write_network(network, spare)
        raise hw.InputError(f"{error} The network is in {spare} instead.") from error


def _with_given_inputs(learner: Any) -> Any:
    """The learned wiring. Its numeric inputs are as given, since a program takes no bands."""
    given, found = learner.structure, learner.structure_
    if not getattr(learner, "bands_", None):
        return found
    states = {name: given.ranges.get(name, given.states[name]) for name in found.inputs}
    states[found.target] = float if found.is_numeric else found.states[found.target]
    priors = {name: prior for name, prior in given.priors.items() if name in states}
    return hw.Structure(found.parents, dict.fromkeys(found.hidden) | states, priors=priors)


def _some_rows(table: Any, rng: Any, n_rows: int) -> Any:
    return table.iloc[rng.permutation(len(table))[:n_rows]]


def _rehearse_results(
    structure: "hw.Structure", output: Path | None, log: Path | None, picture: Path | None
) -> None:
    """Write a stand-in for each result, to refuse a bad suffix or name before the work."""

    def blank_network(path: Path) -> None:
        from pgmpy.factors.discrete import TabularCPD
        from pgmpy.models import DiscreteBayesianNetwork

        # The names of a range's bands are not known yet.
        states: dict[str, Any] = dict(structure.states)
        states |= {name: ["low", "high"] for name in structure.ranges}
        network = DiscreteBayesianNetwork()
        network.add_nodes_from(structure.nodes)
        network.cpds.extend(
            TabularCPD(name, len(own), [[1 / len(own)]] * len(own), state_names={name: own})
            for name, own in states.items()
        )
        hw.write_network(network, path)

    rehearse(output, blank_network)
    rehearse(log, lambda path: hw.write_table(hw.draw_examples(structure, 1), path))
    rehearse(picture, lambda path: hw.Structure({"y": ["x"]}).plot(path=path))
