"""The `demo` command: both jobs, on data that ships with the project or its dependencies."""

from functools import partial
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.learned import describe, unseen
from hiddenwood_adapters.cli.options import AsJson
from hiddenwood_adapters.cli.output import Passage, report, working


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

    with (resources.files(__package__) / "cellar.bif").open("rb") as file:
        network = hw.read_network(file)
    oracle, picture = hw.DoOracle(network, "flood"), folder / "hidden-causes.png"
    draw = partial(hw.draw_examples, network, random_state=np.random.default_rng(0))
    learner = hw.FrugalExp(network, random_state=0).fit(oracle, draw(20))
    hw.write_network(network, folder / "cellar.bif")
    learner.plot(path=picture)
    facts = describe(learner, oracle, unseen(draw, learner))
    shown = "inputs answers_to_examples experiments mean_error error_of_a_constant gates"
    return {name: facts[name] for name in shown.split()} | {"picture": picture}


def _missing_inputs(folder: Path) -> dict[str, Any]:
    from sklearn.datasets import load_diabetes

    with working("Comparing ways to handle gaps"):
        X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        result = hw.evaluate(None, X, y.rename("the progress of diabetes"))
    result.plot(path=(picture := folder / "missing-inputs.png"))
    return {
        result.metric: result.by_share,
        "recommendation": Passage(result.recommendation),
        "picture": picture,
    }
