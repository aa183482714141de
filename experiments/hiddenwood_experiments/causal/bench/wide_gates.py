"""A study of one gate with far more rows than trials, beside logistic regression."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import expit

import hiddenwood as hw
from hiddenwood.arrays import Floats, Ints, all_states
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, Task, seeded

_PARENTS, _PARENTS_IF_QUICK, _TRIALS = 10, 6, 96
# Each gives the chance of the outcome at settings of 0s and 1s.
_GATES: dict[str, Callable[[Ints, np.random.Generator], Floats]] = {
    "one parent": lambda on, _: 0.1 + 0.8 * on[:, 0],
    "logistic": lambda on, rng: expit((2 * on - 1) @ rng.normal(0, 0.6, on.shape[1])),
    "noisy or": lambda on, rng: 1 - np.prod(1 - on * rng.uniform(0, 0.4, on.shape[1]), axis=1),
    "and of two": lambda on, _: 0.1 + 0.8 * on[:, 0] * on[:, 1],
    "xor of two": lambda on, _: 0.1 + 0.8 * (on[:, 0] ^ on[:, 1]),
    "random table": lambda on, rng: rng.random(len(on)),
}


def run(plan: Plan) -> Summary:
    n_parents = _PARENTS_IF_QUICK if plan.quick else _PARENTS
    tasks = [
        Task(measure, (gate, n_parents, seed))
        for gate in plan.chosen(_GATES)
        for seed in range(plan.n_seeds)
    ]
    means = plan.run(tasks).drop(columns="seed").groupby("gate", sort=False).mean()
    return {"Mean errors over all settings": means.reset_index()}


def measure(gate: str, n_parents: int, seed: int) -> Measurements:
    from sklearn.linear_model import LogisticRegression

    rng, names = seeded(gate, seed), [f"x{place}" for place in range(n_parents)]
    settings = all_states([2] * n_parents)
    truth, every = _GATES[gate](settings, rng), pd.DataFrame(settings, columns=names)
    study = hw.Study(hw.Structure({"y": names}), random_state=seed)
    plate = study.ask(_TRIALS)
    tried = plate.astype(int).to_numpy()
    outcomes = rng.binomial(1, truth[np.ravel_multi_index(tuple(tried.T), [2] * n_parents)])
    study.tell(plate, outcomes)
    low, high = (bound[:, 1] for bound in study.predict_interval(every, level=0.9))
    peer = LogisticRegression().fit(tried, outcomes).predict_proba(settings)[:, 1]
    measured = {
        "error": np.abs(study.predict_proba(every)[:, 1] - truth).mean(),
        "estimated": study.status().error,
        "coverage": ((low <= truth) & (truth <= high)).mean(),
        "logistic regression": np.abs(peer - truth).mean(),
    }
    return [{"gate": gate, "seed": seed, **measured}]
