"""What `learn` and `demo` report of a fitted learner."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from hiddenwood_adapters.cli.output import report, say

_OF_RANGES = ("precision", "widest_missed")
# After the verdict, a terminal shows these facts where they are not empty. JSON has them all.
_SHOWN = (
    "wiring gates thresholds widest_missed irrelevant_inputs hidden_states suspects "
    "unreached_rows undetermined indistinguishable network_error caveats written"
)
_TEST_SETTINGS = 2000  # An error on one setting in 400 then shows 99 times in 100.


def unseen(draw: Callable[[int], Any], learner: Any) -> Any:
    """Test settings that the learner never asked. A small system may have none, and gets any."""
    drawn = draw(20 * _TEST_SETTINGS)  # Many of these may have been asked.
    asked = set(map(tuple, learner.log_[drawn.columns].to_numpy()))
    new = drawn[[tuple(row) not in asked for row in drawn.to_numpy()]]
    pool = new if len(new) else drawn
    return pool.iloc[[row % len(pool) for row in range(_TEST_SETTINGS)]]


def describe(learner: Any, oracle: Any, test: Any) -> dict[str, Any]:
    """What the learning took, and how good its result is on the `test` settings, if any."""
    structure = learner.structure_
    facts: dict[str, Any] = {
        "target": structure.target,
        "method": type(learner).__name__,
        "inputs": len(structure.inputs),
        # A formula is not held as whole tables.
        "table_rows": None if learner.formula_ else structure.n_table_rows,
        # The log's last column has the kind of each answer.
        "answers_to_examples": int((learner.log_.iloc[:, -1] == "example").sum()),
        "experiments": learner.n_experiments_,
        "rounds": learner.n_rounds_,
    }
    if not learner.structure.is_wired:
        facts["wiring"] = {
            name: structure.parents[name]
            for name in structure.nodes[::-1]
            if structure.parents[name]
        }
    if test is not None:
        truth = oracle(test)
        errors = errors_of(learner, test, truth)
        facts |= {
            "test_settings": len(errors),
            "mean_error": errors.mean(),
            "largest_error": errors.max(),
            "error_of_a_constant": _distances(truth.mean(axis=0), truth).mean(),
        }
    if hasattr(learner, "report_"):  # ControlExp has none.
        own = asdict(learner.report_)
        facts |= {
            "fresh_settings": own.pop("n_fresh"),
            "error_on_fresh": own.pop("error"),
            "hidden_states": own.pop("n_states"),
        }
        del own["largest_error"]  # That key is taken by the error on the test settings.
        facts |= {
            key: value for key, value in own.items() if learner.bands_ or key not in _OF_RANGES
        }
        facts |= {"thresholds": learner.bands_} if learner.bands_ else {}
        facts["network_error"] = learner.network_error_
        if learner.formula_:
            facts["formula"] = str(learner.formula_)
    else:
        facts["indistinguishable"] = learner.indistinguishable_
    return facts | {
        "priors": sorted(set(learner.priors_from_.values())),
        "gates": learner.gates_,
        "undetermined": list(learner.undetermined_),
        "caveats": learner.caveats_,
    }


def show(facts: dict[str, Any]) -> None:
    """Print what `describe` gave: first the verdict, and then the facts that are worth reading."""
    # Errors that come from floating point alone read as 0.
    facts = {key: round(v, 12) if isinstance(v, float) else v for key, v in facts.items()}
    verdict = (
        f"{facts['method']} learned {facts['target']} from {facts['experiments']:,} experiments"
    )
    if n_examples := facts["answers_to_examples"]:
        verdict += f" and {n_examples:,} examples"
    verdict += ", but the budget cut it short." if facts.get("out_of_budget") else "."
    if "test_settings" in facts:
        verdict += (
            f" On {facts['test_settings']:,} test settings, its mean error is "
            f"{facts['mean_error']:.2g} and its largest {facts['largest_error']:.2g}; a constant "
            f"would be off by {facts['error_of_a_constant']:.2g}."
        )
    elif facts.get("fresh_settings"):
        verdict += (
            f" On {facts['fresh_settings']:,} settings that it was not fitted to, its mean error "
            f"is {facts['error_on_fresh']:.2g}."
        )
    if facts.get("proved_within"):
        verdict += f" No other model of {facts['proved_within']} fits the answers."
    elif facts.get("most_wrong", 1) < 1 and facts["most_wrong"]:
        verdict += (
            f" With 95% confidence, it is wrong on at most {100 * facts['most_wrong']:.2g}% of "
            "settings."
        )
    say(verdict, facts.get("formula"))
    states = facts.get("hidden_states", {}).items()
    facts["hidden_states"] = {name: count for name, count in states if count != 2}
    report({key: facts[key] for key in _SHOWN.split() if facts.get(key)}, as_json=False)


def errors_of(learner: Any, settings: Any, truth: Any) -> Any:
    """How far the learner is from the true answer at each setting."""
    predict = learner.predict if learner.structure.is_numeric else learner.predict_proba
    return _distances(predict(settings), truth)


def _distances(predicted: Any, truth: Any) -> Any:
    """Total variation; or, between numbers, their distance."""
    return abs(predicted - truth) if truth.ndim == 1 else abs(predicted - truth).sum(axis=1) / 2
