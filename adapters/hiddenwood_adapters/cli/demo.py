"""The `demo` command: both jobs, on data that ships with the project or its dependencies."""

from importlib import resources
from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.options import AsJson
from hiddenwood_adapters.cli.output import report
from hiddenwood_adapters.cli.progress import working


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for the pictures.")
    ] = Path("hiddenwood-demo"),
    as_json: AsJson = False,
) -> None:
    """Learn a small fault tree, and handle gaps in a small table, with a picture of each."""
    output.mkdir(parents=True, exist_ok=True)
    with working("Learning a fault tree"):
        causes = _hidden_causes(output)
    if not as_json:
        typer.echo("1. Hidden causes: why a cellar floods, learned from the outcome alone.\n")
        report(causes, as_json)
        typer.echo("\n2. Missing inputs: boosted trees on scikit-learn's diabetes table.\n")
    gaps = _missing_inputs(output)
    report({"hidden_causes": causes, "missing_inputs": gaps} if as_json else gaps, as_json)


def _hidden_causes(folder: Path) -> dict[str, Any]:
    import numpy as np

    from hiddenwood_adapters.causal.plots import draw_tree
    from hiddenwood_adapters.figures import save_figure
    from hiddenwood_experiments.causal import subjects

    with (resources.files("hiddenwood_experiments") / "cellar.bif").open("rb") as file:
        network = hw.read_network(file)
    learner = hw.FrugalExp(network, target="flood", random_state=0)
    subject = subjects.network_subject(learner.structure, network, np.random.default_rng(0))
    learner.fit(subject.oracle, subjects.draw_examples(learner.structure, subject, 20))
    hw.write_network(network, folder / "cellar.bif")
    save_figure(draw_tree(learner.structure, learner.tree_), folder / "hidden-causes.png")
    facts = subjects.describe(learner, subject)
    shown = (
        "inputs",
        "answers_to_examples",
        "experiments",
        "mean_error",
        "error_of_a_constant",
        "gates",
    )
    return {name: facts[name] for name in shown} | {"picture": folder / "hidden-causes.png"}


def _missing_inputs(folder: Path) -> dict[str, Any]:
    from sklearn.datasets import load_diabetes

    from hiddenwood_adapters.figures import save_figure
    from hiddenwood_adapters.missing.evaluation.evaluate import evaluate
    from hiddenwood_experiments.missing.figures import error_figure

    result = evaluate(load_diabetes(as_frame=True, scaled=False).frame, "target")
    save_figure(
        error_figure(result.errors, result.metric, "Diabetes: error as test cells go missing"),
        folder / "missing-inputs.png",
    )
    return {
        result.metric: result.by_method,
        "recommendation": result.recommendation,
        "picture": folder / "missing-inputs.png",
    }
