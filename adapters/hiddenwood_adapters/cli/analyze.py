"""The `analyze` command."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.options import AsJson, MissionTime, OnStates, Target, assignments
from hiddenwood_adapters.cli.output import report, working
from hiddenwood_adapters.cli.paths import check_outputs, is_study

_SHOWN_INPUTS = 20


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
    prior_file = None if priors in (None, "uniform", "examples") else Path(str(priors))
    check_outputs([output], [*network, prior_file])
    with working("Analyzing"):
        nodes = (
            hw.Study.open(network[0]).network()
            if len(network) == 1 and is_study(network[0])
            else hw.read_network(network, mission_time=mission_time)
        )
        given: Any = priors if prior_file is None else _priors_in(prior_file, nodes, target)
        held = assignments(fixed, nodes.nodes)
        analysis = hw.analyze(
            nodes, target, state=state, priors=given, on=assignments(on, nodes.nodes)
        )
        refusals: list[hw.InputError] = []

        def answer(question: Callable[[], Any]) -> Any:
            """None where it is refused, so that the other questions still get their answers."""
            try:
                return question()
            except hw.InputError as error:
                refusals.append(error)
                return None

        def shown(number: float | None) -> Any:
            return number if as_json or number is None else f"{number:.6g}"

        facts: dict[str, Any] = {"target": analysis.target, "state": analysis.state}
        probability, importance = answer(lambda: analysis.probability), answer(analysis.importance)
        if probability is None and importance is None:
            raise refusals[0]
        facts |= {"probability": shown(probability), "inputs": len(analysis.structure.inputs)}
        if probability is not None and analysis.mean is not None:
            if not as_json:
                del facts["probability"]
            facts["mean"] = shown(analysis.mean)
        facts["importance"] = None if importance is None else _table(importance, as_json)
        facts["n_cut_sets"] = answer(lambda: analysis.n_cut_sets)
        facts["cut_sets"] = None if facts["n_cut_sets"] is None else analysis.cut_sets(limit)
        if as_json or fixed or facts["inputs"] <= _SHOWN_INPUTS:
            # What the user asked for by name is not passed over.
            is_open = importance is None and not fixed
            best = facts["best_setting"] = None if is_open else analysis.best_setting(held)
            at_best = "value_at_best" if "mean" in facts else "probability_at_best"
            facts[at_best] = None if best is None else shown(analysis.value_at(best))
        if refusals:
            facts["note"] = " ".join(map(str, refusals))
        unsaid = [each for each in analysis.caveats if each not in facts.get("note", "")]
        if as_json or unsaid:
            facts["caveats"] = analysis.caveats if as_json else " ".join(unsaid)
        if as_json:
            facts |= {
                "gates": analysis.gates().to_dict(),
                "priors": analysis.priors,
                "on_states": analysis.on_states,
            }
        if output is not None:
            analysis.save(output, fixed=held)
            facts["written"] = output
    report(facts, as_json)


def _priors_in(file: Path, network: Any, target: str | None) -> dict[str, Any]:
    """By the names of states, for the file may list them in another order than the network."""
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


def _table(importance: Any, as_json: bool) -> Any:
    table = importance.reset_index()
    if as_json:
        return table
    table = table.head(_SHOWN_INPUTS).dropna(axis=1, how="all")
    return table.rename(columns=lambda name: name.replace("_", " "))
