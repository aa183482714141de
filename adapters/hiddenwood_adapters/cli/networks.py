"""Commands on network files: convert, inspect and normalize."""

from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.options import AsJson, Inputs, Target, check_distinct, names
from hiddenwood_adapters.cli.output import report, show_tree

Network = Annotated[Path, typer.Argument(help="A BIF, XMLBIF, XDSL, NET, UAI, DNE or DSC file.")]
_WRITTEN = "The file to write: .bif, .xmlbif, .xdsl, .net or .uai, perhaps with .gz."


def convert(
    network: Network,
    output: Annotated[Path, typer.Argument(help=_WRITTEN)],
    encoding: Annotated[
        str | None, typer.Option(help="The text encoding, if the guess is wrong.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a network file in another format."""
    from hiddenwood_adapters.networks.files import read_nodes, write_nodes

    check_distinct(output, network)
    nodes = read_nodes(network, encoding)
    write_nodes(nodes, output)
    report({"nodes": len(nodes), "written": output}, as_json)


def normalize(
    network: Network,
    output: Annotated[Path, typer.Option("--output", "-o", help=_WRITTEN)],
    target: Target = None,
    as_json: AsJson = False,
) -> None:
    """Put a causal tree in control normal form, with the same predictions."""
    import numpy as np

    from hiddenwood_adapters.causal.structures import target_of
    from hiddenwood_experiments.causal.families import network_system

    check_distinct(output, network)
    before = hw.read_network(network)
    target = target_of(before, target)
    after = hw.normalize(before, target)
    hw.write_network(after, output)
    old, new = network_system(before, target), network_system(after, target)
    settings = old.frame(old.draw(1000, np.random.default_rng(0)))
    change = np.abs(old.oracle(settings) - new.oracle(settings)).max()
    report(
        {"hidden_nodes": len(old.structure.hidden), "largest_change": change, "written": output},
        as_json,
    )


def inspect(
    file: Annotated[Path, typer.Argument(help="A network file, or a YAML or JSON structure.")],
    target: Annotated[
        str | None, typer.Option(help="Look at this node's tree. By default, the largest.")
    ] = None,
    inputs: Inputs = None,
    picture: Annotated[
        Path | None,
        typer.Option(
            "--picture", "--output", "-o", help="Draw the tree into this PNG, SVG or PDF file."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Tell which nodes head a causal tree, or which node spoils theirs, and draw one."""
    import pandas as pd

    from hiddenwood.causal import subtrees
    from hiddenwood_adapters.causal import structure_files as structures
    from hiddenwood_adapters.files.source import suffix_of
    from hiddenwood_adapters.networks.files import read_nodes

    if suffix_of(file) in structures.SUFFIXES:
        whole = hw.read_structure(file)
        parents, states = dict(whole.parents), dict(whole.states)
    else:
        nodes = read_nodes(file)
        parents = {name: list(node.parents) for name, node in nodes.items()}
        states = {name: list(node.states) for name, node in nodes.items()}
    trees, spoiled = subtrees.survey(parents)
    facts: dict[str, Any] = {"nodes": len(parents)}
    if target is None:
        facts["targets"] = pd.DataFrame(
            [(n, *size) for n, size in trees.items()], columns=["target", "inputs", "hidden"]
        )
        if spoiled or as_json:
            facts["not_trees"] = pd.DataFrame(spoiled.items(), columns=["node", "spoiled_by"])
        target = max(trees, key=lambda name: sum(trees[name]), default=None)
    if target is None:
        report(facts, as_json)
        return
    chosen = subtrees.choose_inputs(parents, target, names(inputs, parents))
    part = subtrees.subtree(parents, target, chosen)
    structure = hw.Structure(part, {name: states[name] for name in part})
    facts |= {
        "target": target,
        "inputs": structure.inputs,
        "hidden": structure.hidden,
        "table_rows": structure.wiring.table_rows,
    }
    if picture is not None:
        from hiddenwood_adapters.causal.plots import draw_tree
        from hiddenwood_adapters.figures import save_figure

        save_figure(draw_tree(structure), picture)
        facts["picture"] = picture
    report(facts, as_json)
    if not as_json:
        show_tree(structure)
