"""How often a study notices a wrong wiring or confounded records, and how often it cries wolf."""

import numpy as np
from scipy.special import expit, logit

import hiddenwood as hw
from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import total_variation, two_states
from hiddenwood.causal.diagnostics.wiring_tests import LEVEL
from hiddenwood_experiments.causal.families import sensitive_tree
from hiddenwood_experiments.plan import Plan, Summary
from hiddenwood_experiments.runner import Measurements, Task, seeded

_INPUTS, _PLATE, _RECORDS, _TEST_SETTINGS = 8, 96, 2000, 1000
_FAULTS = ("none", "interaction", "sound records", "confounded records")
_ODDS_RATIO = 10  # of the interaction
_MILDNESS = 0.8  # keeps every probability from 0.1 to 0.9, so that no fault is plain at a glance


def run(plan: Plan) -> Summary:
    tasks = [
        Task(measure, (fault, _sizes(fault, plan.quick), seed))
        for fault in plan.chosen(_FAULTS)
        for seed in range(plan.n_seeds)
    ]
    results = plan.run(tasks)
    means = results.drop(columns="seed").groupby(["fault", "trials"], sort=False).mean()
    return {"Shares of runs, and mean errors": means.reset_index()}


def _sizes(fault: str, quick: bool) -> tuple[int, ...]:
    if "records" in fault:
        return (2 * _PLATE,)
    return (12 * _PLATE,) if quick else (3 * _PLATE, 6 * _PLATE, 12 * _PLATE, 24 * _PLATE)


def measure(fault: str, sizes: tuple[int, ...], seed: int) -> Measurements:
    system, rng = sensitive_tree(_INPUTS, seeded("checks", seed)), seeded(fault, seed)
    wiring = system.wiring
    one, other = (rng.choice(wiring.below[branch]) for branch in wiring.parents[-1])

    def answer(settings: Ints, shift: Floats | float = 0) -> Floats:
        chance = 0.5 + _MILDNESS * (system.answer(settings)[:, 1] - 0.5)
        if fault == "interaction":
            shift = np.log(_ODDS_RATIO) * (settings[:, one] - 0.5) * (settings[:, other] - 0.5)
        return two_states(expit(logit(chance) + shift))

    study, test = hw.Study(system.structure, random_state=seed), system.draw(_TEST_SETTINGS, rng)
    if "records" in fault:
        # An unseen crew sets two inputs its own way four times in five, and moves the odds too.
        crew, settings = rng.integers(2, size=_RECORDS), system.draw(_RECORDS, rng)
        settings[:, [one, other]] = crew[:, None] ^ (rng.random((_RECORDS, 2)) < 0.2)
        shift = (2.0 * crew - 1) * (fault == "confounded records")
        outcomes = rng.multinomial(1, answer(settings, shift))
        study.tell(system.frame(settings), outcomes, observed=True)
    rows, n_told = [], 0
    for size in sizes:
        while n_told < size:
            plate = study.ask(min(size - n_told, max(_PLATE, n_told // 2)))
            study.tell(plate, rng.multinomial(1, answer(system.codec.encode(plate))))
            n_told += len(plate)
        status = study.status()
        noticed = "disagree" in status.records if status.records else status.wiring_p_value < LEVEL
        error = total_variation(study.predict_proba(system.frame(test)), answer(test)).mean()
        about = {"fault": fault, "trials": size, "seed": seed, "alarm": float(noticed)}
        rows.append(
            about | {"error": error, "estimated": status.error, "detectable": status.detectable}
        )
    return rows
