"""Outcomes that need every input at once, and so occur at a few settings in a million."""

import numpy as np
import pandas as pd
import pytest

import hiddenwood as hw

NAMES = [f"x{i}" for i in range(12)]
IS_REVERSED = np.arange(12) % 3 == 0

# Each system comes with the setting around which its rarest outcome lies.
SYSTEMS = {
    "worst part": (lambda x: x.max(axis=1), 0),
    "best part": (lambda x: x.min(axis=1), 2),
    "fragile parts": (lambda x: np.maximum(2 * x[:, :7].any(axis=1), x[:, 7:].max(axis=1)), 0),
    "mixed directions": (lambda x: np.where(IS_REVERSED, 2 - x, x).max(axis=1), 2 * IS_REVERSED),
    "all normal": (lambda x: np.where((x == 2).any(axis=1), 2, (x == 0).any(axis=1)), 1),
    "low total": (lambda x: np.digitize(x.sum(axis=1), [2, 13]), 0),
}
LEARNERS = {
    "one gate": lambda: hw.FrugalExp(hw.Structure({"y": NAMES}, dict.fromkeys([*NAMES, "y"], 3))),
    "no wiring": lambda: hw.WiringLearner(dict.fromkeys([*NAMES, "y"], 3), "y"),
    "ranges": lambda: hw.WiringLearner(
        dict.fromkeys(NAMES, hw.Range(0, 2, step=1)) | {"y": 3}, "y"
    ),
}
QUICK = {("worst part", "one gate"), ("mixed directions", "ranges"), ("low total", "no wiring")}


def fitted(learner, system):
    examples = pd.DataFrame(np.random.default_rng(0).integers(3, size=(50, 12)), columns=NAMES)
    return LEARNERS[learner]().fit(lambda s: system(s[NAMES].to_numpy(float).astype(int)), examples)


@pytest.mark.parametrize(
    ("name", "learner"),
    [
        pytest.param(name, learner, marks=() if (name, learner) in QUICK else pytest.mark.slow)
        for name in SYSTEMS
        for learner in LEARNERS
    ],
)
def test_the_rarest_outcome_and_its_border_are_learned(name, learner):
    system, corner = SYSTEMS[name]
    rng = np.random.default_rng(1)
    near = np.where(rng.random((2000, 12)) < 0.15, rng.integers(3, size=(2000, 12)), corner)
    chances = fitted(learner, system).predict_proba(pd.DataFrame(near, columns=NAMES))
    assert (chances.argmax(axis=1) == system(near)).all()


@pytest.mark.parametrize(
    "states", [3, pytest.param(hw.Range(0, 2, step=1), marks=pytest.mark.slow)]
)
def test_a_top_tier_of_a_number_keeps_all_its_conditions(states):
    def discount(settings):
        good = settings[NAMES].to_numpy(float) == 0
        return np.select([good.all(axis=1), good[:, :3].all(axis=1), good[:, 0]], [25.0, 10, 5])

    learner = hw.WiringLearner(dict.fromkeys(NAMES, states) | {"y": float}, "y").fit(discount)
    one_is_not_good = pd.DataFrame(np.eye(13, 12, dtype=int), columns=NAMES)
    assert learner.predict(one_is_not_good) == pytest.approx(discount(one_is_not_good))


@pytest.mark.slow
def test_each_threshold_of_the_worst_grade_is_found_in_a_given_wiring():
    names = NAMES[:9]
    structure = hw.Structure(
        {"y": ["g", "h", "k"], "g": names[:3], "h": names[3:6], "k": names[6:]},
        dict.fromkeys(names, hw.Range(0, 100, step=1)) | {"y": 4},
    )
    learner = hw.FrugalExp(structure).fit(lambda s: np.digitize(s[names], [25, 50, 75]).max(axis=1))
    assert learner.bands_ == {name: [25, 50, 75] for name in names}


def test_an_outcome_that_no_setting_gave_is_named():
    with pytest.warns(hw.HiddenwoodWarning, match="gave the outcome '2'"):
        fitted("no wiring", lambda x: (x[:, 0] > x[:, 1]).astype(int))
