"""Error from noisy trials: a Study, beside repeated experiments and passive learners."""

from typing import Any

import numpy as np

import hiddenwood as hw
from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import total_variation
from hiddenwood.causal.diagnostics.wiring_tests import LEVEL
from hiddenwood.causal.exact.answers import AnswerLog
from hiddenwood.causal.exact.control_exp import control_exp
from hiddenwood_experiments.causal.bench.systems import Benchmarked, generated, networks
from hiddenwood_experiments.causal.families import System
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, Task, seeded

_EXAMPLES, _ROUNDS, _TEST_SETTINGS = 300, 8, 2000
_CONTROL_EXAMPLES = 12  # enough for the paper's algorithm, and few enough to leave it repeats
_SEEDS_A_NETWORK = 3


def run(plan: Plan) -> Summary:
    works = {name: generated(name, 16) for name in ("sensitive", "rare-outcome")}
    works |= {w.name: w for w in networks(plan) if w.name in plan.only or not w.deterministic}
    tasks = [
        Task(measure, (works[name], n_trials, seed))
        for name in plan.chosen(works)
        for n_trials in ((160,) if plan.quick else (600, 6000))
        for seed in range(min(plan.n_seeds, _SEEDS_A_NETWORK) if works[name].file else plan.n_seeds)
    ]
    results = plan.run(tasks)
    by = ["work", "trials"]
    own = results[results.method == "Study"].groupby(by, sort=False)
    return {
        "Mean error": results.pivot_table("error", by, "method", sort=False).reset_index(),
        "99th percentile": results.pivot_table("error_99", by, "method", sort=False).reset_index(),
        "Study": own[["error", "estimated_error", "coverage", "false_alarm"]].mean().reset_index(),
    }


def measure(work: Benchmarked, n_trials: int, seed: int) -> Measurements:
    system, rng = work.system(seeded(work.name, seed)), seeded(work.name, n_trials, seed)
    examples, test = system.draw(_EXAMPLES, rng), system.draw(_TEST_SETTINGS, rng)
    truth, settings = system.answer(test), system.frame(test)

    study = hw.Study(system.structure, examples=system.frame(examples), random_state=seed)
    for _ in range(_ROUNDS):
        plate = study.ask(n_trials // _ROUNDS)
        study.tell(plate, rng.multinomial(1, system.oracle(plate)))
    (low, high), status = study.predict_interval(settings, level=0.9), study.status()
    about_study = {
        "coverage": ((low <= truth) & (truth <= high)).mean(),
        "estimated_error": status.error,
        "false_alarm": float(status.wiring_p_value < LEVEL),
    }

    passive = system.draw(n_trials, rng)
    outcomes = rng.multinomial(1, system.answer(passive))
    predictions = {"Study": study.predict_proba(settings)}
    if system.is_boolean:
        predictions["Repeated"] = _repeated(
            system, examples[:_CONTROL_EXAMPLES], n_trials, test, rng
        )
    methods: tuple[Any, ...] = ("em", "svi")
    for method in methods:
        learner = hw.LatentLearner(system.structure, method=method, random_state=seed)
        learner.fit(system.frame(passive), outcomes)
        predictions[f"Pyro {method.upper()}"] = learner.predict_proba(settings)
    predictions["Boosting"] = _boosting(system, passive, outcomes.argmax(axis=1), test, seed)
    predictions["Constant"] = outcomes.mean(axis=0)

    rows = []
    for method, predicted in predictions.items():
        errors = total_variation(predicted, truth)
        about = {"work": work.name, "trials": n_trials, "seed": seed, "method": method}
        rows.append(about | {"error": errors.mean(), "error_99": np.quantile(errors, 0.99)})
    rows[0] |= about_study
    return rows


def _repeated(
    system: System, examples: Ints, n_trials: int, test: Ints, rng: np.random.Generator
) -> Floats:
    """ControlExp, with the trials spread evenly over the experiments it takes without noise."""
    wiring = system.wiring
    exact = AnswerLog(wiring, system.answer)
    control_exp(wiring, exact, examples, 1e-12)
    repeats = max(1, n_trials // len(exact.kinds))
    noisy = AnswerLog(
        wiring, lambda settings: rng.multinomial(repeats, system.answer(settings)) / repeats
    )
    return control_exp(wiring, noisy, examples, 1e-12).net.predict(test)


def _boosting(system: System, settings: Ints, outcomes: Ints, test: Ints, seed: int) -> Floats:
    from sklearn.ensemble import HistGradientBoostingClassifier

    predicted = np.zeros((len(test), system.wiring.n_states[-1]))
    seen = np.unique(outcomes)
    model = HistGradientBoostingClassifier(
        max_depth=4, learning_rate=0.05, early_stopping=False, random_state=seed
    )
    model.fit(system.one_hot(settings), outcomes)
    predicted[:, seen] = model.predict_proba(system.one_hot(test))[:, : len(seen)]
    return predicted
