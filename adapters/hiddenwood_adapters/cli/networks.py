"""Commands on network files: convert, inspect and normalize."""

from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.options import (
    AsJson,
    Inputs,
    MissionTime,
    OnStates,
    Target,
    assignments,
)
from hiddenwood_adapters.cli.output import report, show_tree
from hiddenwood_adapters.cli.paths import check_outputs, part_of, read_system, suffix_of

Network = Annotated[
    list[Path],
    typer.Argument(help="A BIF, XMLBIF, XDSL, NET, UAI, DNE or DSC file, or an Open-PSA model's."),
]
_WRITTEN = "The file to write: .bif, .xmlbif, .xdsl, .net, .uai or .opsa, perhaps with .gz."


def convert(
    network: Network,
    output: Annotated[Path, typer.Argument(help=_WRITTEN)],
    encoding: Annotated[
        str | None, typer.Option(help="The text encoding, if the guess is wrong.")
    ] = None,
    mission_time: MissionTime = None,
    on: OnStates = None,
    as_json: AsJson = False,
) -> None:
    """Write a network file in another format."""
    check_outputs([output], network)
    if len(network) > 1 and suffix_of(output) == ".xml" and output.expanduser().exists():
        # After `convert *.xml`, the last of the model's own files would be taken for the output.
        raise hw.InputError(
            "this output may be one of the model's files. Name a new file last.", file=str(output)
        )
    nodes = hw.read_network(network, encoding=encoding, mission_time=mission_time)
    hw.write_network(nodes, output, on=assignments(on, nodes.nodes))
    report({"nodes": len(nodes), "written": output}, as_json)


def normalize(
    network: Network,
    output: Annotated[Path, typer.Option("--output", "-o", help=_WRITTEN)],
    target: Target = None,
    as_json: AsJson = False,
) -> None:
    """Put a causal tree in control normal form, with the same predictions."""
    check_outputs([output], network)
    before = hw.read_network(network)
    structure = hw.Structure.from_network(before, target)
    after = hw.normalize(before, structure.target)
    hw.write_network(after, output)
    # The predictions should not change, and the report shows the user that they have not.
    settings = hw.draw_examples(before, 1000, target=structure.target)
    old, new = (hw.DoOracle(each, structure.target)(settings) for each in (before, after))
    facts = {"hidden_nodes": len(structure.hidden), "largest_change": abs(old - new).max()}
    report(facts | {"written": output}, as_json)


def inspect(
    files: Annotated[
        list[Path],
        typer.Argument(help="A network file, an Open-PSA model's files, or a structure file."),
    ],
    target: Annotated[
        str | None, typer.Option(help="Look at this node's causes. By default, the largest.")
    ] = None,
    inputs: Inputs = None,
    picture: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Draw the wiring into this PNG, SVG or PDF file."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List how many causes each node has and whether any is shared, and draw one system."""
    check_outputs([picture], files)
    system = read_system(files)
    facts: dict[str, Any] = {"nodes": len(system.nodes)}
    if target is None:
        survey = hw.survey(system)
        facts["targets"] = survey.reset_index(names="target")
        if survey.empty:
            report(facts, as_json)
            return
        target = (survey.inputs + survey.hidden).idxmax()
    structure = part_of(system, target, inputs)
    facts |= {
        "target": target,
        "inputs": structure.inputs,
        "hidden": structure.hidden,
        "table_rows": structure.n_table_rows,
    }
    if picture is not None:
        structure.plot(path=picture)
        facts["picture"] = picture
    report(facts, as_json)
    if not as_json:
        show_tree(structure)
