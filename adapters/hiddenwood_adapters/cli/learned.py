"""What `learn` and `demo` report of a fitted learner."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from hiddenwood_adapters.cli.output import Passage

_OF_RANGES = ("precision", "widest_missed")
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
            facts["formula"] = Passage(learner.formula_)
    else:
        facts["indistinguishable"] = learner.indistinguishable_
    return facts | {
        "priors": sorted(set(learner.priors_from_.values())),
        "gates": learner.gates_,
        "undetermined": list(learner.undetermined_),
        "caveats": learner.caveats_,
    }


def errors_of(learner: Any, settings: Any, truth: Any) -> Any:
    """How far the learner is from the true answer at each setting."""
    predict = learner.predict if learner.structure.is_numeric else learner.predict_proba
    return _distances(predict(settings), truth)


def _distances(predicted: Any, truth: Any) -> Any:
    """Total variation; or, between numbers, their distance."""
    return abs(predicted - truth) if truth.ndim == 1 else abs(predicted - truth).sum(axis=1) / 2
