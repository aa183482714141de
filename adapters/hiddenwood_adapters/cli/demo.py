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
    """Learn and analyze a small fault tree, and handle missing values in a table."""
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
    """Learn the bundled network back from experiments, with its wiring and without it."""
    import numpy as np

    with (resources.files(__package__) / "cellar.bif").open("rb") as file:
        network = hw.read_network(file)
    oracle, picture = hw.DoOracle(network, "flood"), folder / "hidden-causes.png"
    draw = partial(hw.draw_examples, network, random_state=np.random.default_rng(0))
    learner = hw.FrugalExp(network).fit(oracle, draw(20))
    hw.write_network(network, folder / "cellar.bif")
    learner.plot(path=picture)
    facts = describe(learner, oracle, unseen(draw, learner))
    shown = "inputs answers_to_examples experiments mean_error error_of_a_constant gates"
    analysis = hw.analyze(learner)
    states = {name: learner.structure.states[name] for name in (*oracle.inputs, "flood")}
    unwired = hw.WiringLearner(states, "flood").fit(oracle)
    return {name: facts[name] for name in shown.split()} | {
        "chance_of_a_flood": analysis.probability,
        "share_that_mending_removes": analysis.importance().criticality.nlargest(3).to_dict(),
        "experiments_with_no_wiring_given": unwired.n_experiments_,
        "its_error": hw.compare(unwired, network, "flood").mean_error,
        "picture": picture,
    }


def _missing_inputs(folder: Path) -> dict[str, Any]:
    """Compare ways to handle missing values, then predict and explain one row that has some."""
    from sklearn.datasets import load_diabetes

    with working("Comparing ways to handle missing values"):
        X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
        result = hw.evaluate(None, X, y.rename("the progress of diabetes"))
        model = hw.expect(result.model, X, density=hw.Mixture(n_components=16, method="em"))
        patient = X[:1].assign(bmi=None, s5=None)
        shares = model.explain(patient).to_frame()[X.columns].iloc[0]
    picture = folder / "missing-inputs.png"
    result.plot(path=picture)
    return {
        result.metric: result.by_share[result.by_share.method != "Expected, auto"],
        "a_patient_without_bmi_and_s5": {
            "prediction": model.predict(patient)[0],
            "90% interval": [end[0] for end in model.predict_interval(patient)],
        },
        "what_moves_that_prediction": shares[shares.abs().nlargest(3).index].to_dict(),
        "recommendation": Passage(result.recommendation),
        "picture": picture,
    }
