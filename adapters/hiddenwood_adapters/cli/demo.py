"""The `demo` command: both jobs, on data that ships with the project or its dependencies."""

from functools import partial
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

import typer

import hiddenwood as hw
from hiddenwood_adapters.cli.learned import describe, unseen
from hiddenwood_adapters.cli.options import AsJson
from hiddenwood_adapters.cli.output import Passage, report, say, working


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for the pictures.")
    ] = Path("hiddenwood-demo"),
    as_json: AsJson = False,
) -> None:
    """Learn a fault tree and a tariff, and predict with missing values, with pictures."""
    output.mkdir(parents=True, exist_ok=True)
    parts = {
        "hidden_causes": ("Why a cellar floods, learned from the outcome alone", _fault_tree),
        "tariff": ("The rules of a program, learned from its inputs' ranges alone", _tariff),
        "missing_inputs": ("Boosted trees on a diabetes table, with values missing", _missing),
    }
    results = {}
    for number, (key, (title, run)) in enumerate(parts.items(), 1):
        with working(title):
            results[key] = run(output)
        if not as_json:
            say(f"{number}. {title}.")
            report(results[key], as_json)
            typer.echo()
    if as_json:
        report(results, as_json)


def _fault_tree(folder: Path) -> dict[str, Any]:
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


def _tariff(folder: Path) -> dict[str, Any]:
    """Recover a formula and its thresholds from a function that is only called."""

    def program(parcels: Any) -> Any:
        charge = 3 + 0.5 * (parcels.kg - 2).clip(lower=0) + 4 * (parcels.kg > 20)
        return charge * parcels.zone.map({"near": 1, "far": 1.5}) + 2 * (parcels.age < 25)

    inputs: dict[str, Any] = {
        "kg": hw.Range(0, 30),
        "age": hw.Range(18, 90, step=1),
        "zone": ["near", "far"],
    }
    learner = hw.WiringLearner({**inputs, "price": float}, "price").fit(program)
    picture = folder / "tariff.png"
    learner.plot(path=picture)
    return {
        "experiments": learner.n_experiments_,
        "picture": picture,
        "formula": Passage(hw.analyze(learner).formula()),
    }


def _missing(folder: Path) -> dict[str, Any]:
    """Compare ways to handle missing values. Then predict, explain and plan for one patient."""
    from sklearn.datasets import load_diabetes

    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    result = hw.evaluate(None, X, y.rename("the progress of diabetes"))
    picture = folder / "missing-inputs.png"
    result.plot(path=picture)

    model = hw.expect(result.model, X, density=hw.Mixture(n_components=16, method="em"))
    patient = X[:1].assign(bmi=None, s5=None)
    shares = model.explain(patient).to_frame()[X.columns].iloc[0]
    plan = model.decide(patient, threshold=200, costs={"bmi": 1, "s5": 12}).iloc[0]
    return {
        result.metric: result.by_share[result.by_share.method != "Expected, auto"],
        "a_patient_without_bmi_and_s5": {
            "prediction": model.predict(patient)[0],
            "90% interval": [end[0] for end in model.predict_interval(patient)],
        },
        "what_moves_that_prediction": shares[shares.abs().nlargest(3).index].to_dict(),
        "whether_it_reaches_200": plan[["decision", "stability", "fetch"]].to_dict(),
        "recommendation": Passage(result.recommendation),
        "picture": picture,
    }
