"""The `analyze` command: a target's probability, important inputs, cut sets and best setting."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.options import AsJson, MissionTime, OnStates, Target, assignments
from hiddenwood_adapters.cli.output import as_estimates, report, say, working
from hiddenwood_adapters.cli.paths import check_outputs, is_study

_SHOWN_INPUTS = 20  # A list of this many fits a terminal. JSON and the page have them all.


def analyze(
    network: Annotated[
        list[Path],
        typer.Argument(help="A network file, a study's, or the files of one Open-PSA model."),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The HTML report to write.")
    ] = None,
    target: Target = None,
    state: Annotated[
        str | None,
        typer.Option(
            help="The target's state; by default, the one that means on. For a number, high or low."
        ),
    ] = None,
    priors: Annotated[
        str | None,
        typer.Option(
            metavar="uniform|examples|FILE",
            help="All states equally likely; their frequencies among the examples that were "
            "learned from; or a structure file that has priors.",
        ),
    ] = None,
    on: OnStates = None,
    fixed: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT=STATE", help="Hold this input in the best setting."),
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many cut sets to print.")] = 10,
    mission_time: MissionTime = None,
    as_json: AsJson = False,
) -> None:
    """Tell how likely a state is, which inputs matter, and what brings it about."""
    prior_file = None if priors is None or priors in ("uniform", "examples") else Path(priors)
    check_outputs([output], [*network, prior_file])
    with working("Analyzing"):
        if len(network) == 1 and is_study(network[0]):
            source = hw.Study.open(network[0])
            system = source.network()
        else:
            source = system = hw.read_network(network, mission_time=mission_time)
        given: Any = _priors_in(prior_file, system, target) if prior_file else priors
        held, on_states = assignments(fixed, system.nodes), assignments(on, system.nodes)
        analysis = hw.analyze(source, target, state=state, priors=given, on=on_states)
        facts = _facts(analysis, held, limit, as_json)
        if output is not None:
            analysis.save(output, fixed=held)
            facts["written"] = output
        summary = analysis.summary(fixed=held)
    if as_json:
        report({"summary": summary, **facts}, as_json)
    else:
        say(summary, facts.get("formula"))
        report(_for_reading(facts, is_study=hasattr(analysis, "interval")), as_json)


def _facts(analysis: Any, held: dict[str, str], limit: int, in_full: bool) -> dict[str, Any]:
    """The answer to each question, under its JSON key.

    A question may be refused, as for lack of a prior. Its answer is then None, and "note" says why.
    Without `in_full`, the slow answers that a terminal would not show are left out.
    """
    refusals: list[hw.InputError] = []

    def answer(question: Callable[[], Any]) -> Any:
        try:
            return question()
        except hw.InputError as error:
            refusals.append(error)
            return None

    probability, importance = answer(lambda: analysis.probability), answer(analysis.importance)
    if probability is None and importance is None:
        raise refusals[0]
    facts = {"target": analysis.target, "state": analysis.state, "probability": probability}
    facts["inputs"] = len(analysis.structure.inputs)
    if probability is not None and analysis.mean is not None:
        facts["mean"] = analysis.mean
    facts["importance"] = None if importance is None else importance.reset_index()
    # Nobody expects cut sets of a number or of noisy trials, so the terminal does not explain that.
    is_logic = "mean" not in facts and not hasattr(analysis, "interval")
    facts["n_cut_sets"] = answer(lambda: analysis.n_cut_sets) if is_logic or in_full else None
    facts["cut_sets"] = None if facts["n_cut_sets"] is None else analysis.cut_sets(limit)
    if facts["n_cut_sets"] is not None:
        facts["cut_sets_by_order"] = analysis.cut_sets_by_order().to_dict()
    else:  # A fault tree's formula would only repeat its file.
        with suppress(hw.InputError):
            facts["formula"] = analysis.formula()
    if in_full or held or facts["inputs"] <= _SHOWN_INPUTS:
        # What refused `importance` would refuse this too. With --fixed, the user should see that.
        best = None if importance is None and not held else analysis.best_setting(held)
        at_best = "value_at_best" if "mean" in facts else "probability_at_best"
        facts |= {"best_setting": best, at_best: None if best is None else analysis.value_at(best)}
    if hasattr(analysis, "interactions"):  # It is of a study, and has intervals.
        facts["interval"] = answer(analysis.interval) if probability is not None else None
        if facts.get("best_setting"):
            facts["interval_at_best"] = analysis.interval(facts["best_setting"])
        facts["interactions"] = analysis.interactions().head(None if in_full else limit)
    if refusals:
        facts["note"] = " ".join(map(str, refusals))
    facts["caveats"] = analysis.caveats
    if in_full:
        facts["gates"] = analysis.gates().to_dict()
        facts |= {
            "priors": analysis.priors,
            "on_states": analysis.on_states,
            "labels": analysis.labels,
        }
    return facts


def _for_reading(facts: dict[str, Any], *, is_study: bool) -> dict[str, Any]:
    """The facts that the summary has not told. `report` leaves out those that are None."""
    told = {"target", "state", "probability", "inputs", "mean", "n_cut_sets", "formula", "interval"}
    if is_study or facts["n_cut_sets"] is not None:  # In a fault tree, any cut set is the worst.
        told |= {"best_setting", "value_at_best", "probability_at_best", "interval_at_best"}
    shown = {key: value for key, value in facts.items() if key not in told}
    if facts.get("best_setting") and is_study and facts["inputs"] > 12:
        shown["best_setting"] = facts["best_setting"]  # The summary spells only its beginning.
    if facts["importance"] is not None:
        table = facts["importance"].head(_SHOWN_INPUTS).dropna(axis=1, how="all")
        table = as_estimates(table) if is_study else table
        shown["importance"] = table.rename(columns=lambda name: name.replace("_", " "))
    if is_study:
        shown["interactions"] = as_estimates(facts["interactions"])
    unsaid = [caveat for caveat in facts["caveats"] if caveat not in facts.get("note", "")]
    return shown | {"caveats": " ".join(unsaid) or None}


def _priors_in(file: Path, network: Any, target: str | None) -> dict[str, Any]:
    """A structure file's priors, by the names of states, whose order may not be the network's."""
    structure = hw.read_structure(file)
    if not structure.priors:
        raise hw.InputError("this structure has no priors.", file=str(file))
    # Nodes of the network that do not act on this target are passed over; unknown names are not.
    elsewhere = set(network.nodes) - set(hw.Structure.from_network(network, target).nodes)
    return {
        name: dict(zip(structure.states[name], prior, strict=True))
        for name, prior in structure.priors.items()
        if name not in elsewhere
    }
