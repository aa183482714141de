"""The `analyze` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.options import AsJson, MissionTime, Target, assignments
from hiddenwood_adapters.cli.output import report, working
from hiddenwood_adapters.cli.paths import check_outputs, is_study

_SHOWN_INPUTS = 20


def analyze(
    network: Annotated[Path, typer.Argument(help="A network file, or a study's.")],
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
    on: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE=STATE", help="The state that means on, where names do not say."),
    ] = None,
    fixed: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT=STATE", help="Hold this input in the best setting."),
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many cut sets to print.")] = 10,
    mission_time: MissionTime = None,
    as_json: AsJson = False,
) -> None:
    """Tell how likely a state is, which inputs matter, and what brings it about."""
    check_outputs([output], [network])
    with working("Analyzing"):
        nodes = (
            hw.Study.open(network).network()
            if is_study(network)
            else hw.read_network(network, mission_time=mission_time)
        )
        analysis = hw.analyze(nodes, target, state=state, on=assignments(on, nodes.nodes))
        best = analysis.best_setting(held := assignments(fixed, nodes.nodes))
        importance = analysis.importance().reset_index()
        facts: dict[str, Any] = {
            "target": analysis.target,
            "state": analysis.state,
            "probability": analysis.probability if as_json else f"{analysis.probability:.6g}",
            "inputs": len(importance),
        }
        if analysis.mean is not None:
            if not as_json:
                del facts["probability"]
            facts["mean"] = analysis.mean if as_json else f"{analysis.mean:.6g}"
        if not as_json:
            importance = importance.head(_SHOWN_INPUTS).dropna(axis=1, how="all")
            importance.columns = [name.replace("_", " ") for name in importance.columns]
        facts["importance"] = importance
        try:
            facts |= {"n_cut_sets": analysis.n_cut_sets, "cut_sets": analysis.cut_sets(limit)}
        except hw.InputError as error:
            facts |= {"n_cut_sets": None, "cut_sets": None} if as_json else {}
            facts["note"] = str(error)
        if as_json or fixed or len(best) <= _SHOWN_INPUTS:
            facts["best_setting"], value = best, analysis.value_at(best)
            at_best = "probability_at_best" if analysis.mean is None else "value_at_best"
            facts[at_best] = value if as_json else f"{value:.6g}"
        if as_json or analysis.caveats:
            facts["caveats"] = analysis.caveats if as_json else " ".join(analysis.caveats)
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
