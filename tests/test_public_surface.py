import json

import pytest
from sklearn.tree import DecisionTreeClassifier

import hiddenwood as hw
from tests.public_surface import RECORD, breaks, keeps_working, surface
from tests.references import discrete_table

RECORDED = json.loads(RECORD.read_text())


def test_nothing_released_is_removed_or_changed_incompatibly():
    assert breaks(RECORDED, surface()) == []


def test_every_addition_is_recorded():
    assert surface() == RECORDED, "Run: python -m tests.public_surface"


@pytest.mark.parametrize(
    ("new", "compatible"),
    [
        ("a b=1 * c=2", True),
        ("a b=1 * d=0 c=2", True),
        ("a=0 b=1 c=2", True),
        ("z b=1 * c=2", False),
        ("a d=0 b=1 * c=2", False),
        ("a * b=1 c=2", False),
        ("a b * c=2", False),
        ("a b=1 * c=3", False),
        ("a b=1", False),
        ("a b=1 * c=2 d", False),
    ],
)
def test_the_pin_tells_a_break_from_an_addition(new, compatible):
    assert keeps_working(["a", "b=1", "*", "c=2"], new.split()) is compatible


def test_the_pin_notices_a_lost_method(monkeypatch):
    monkeypatch.delattr(hw.Study, "allow")
    assert breaks(RECORDED, surface()) == ["Study.allow(): was ['states'], is gone"]


def test_fitted_objects_keep_their_attributes():
    structure, settings = hw.Structure({"y": ["a"]}), {"a": [0, 1]}
    X, y = discrete_table(60)
    classifier = hw.ExpectedClassifier(DecisionTreeClassifier(), density=hw.Mixture(method="em"))
    frugal = hw.FrugalExp(structure).fit(lambda asked: asked.a, settings)
    asking, columns = "structure log_ n_experiments_ n_rounds_", "n_features_in_ feature_names_in_"
    promised = [
        (frugal, f"{asking} report_ network_error_"),
        (hw.ControlExp(structure).fit(lambda s: s.a, settings), f"{asking} indistinguishable_"),
        (hw.LatentLearner(structure).fit(settings, [0, 1]), "structure log_likelihood_"),
        (hw.DoOracle(frugal.network_, "y"), "target inputs"),
        (hw.OracleError("failed"), "log"),
        (classifier.fit(X, y > 2), f"{columns} classes_ model_ density_ method_ l2_ trained_on_"),
        (classifier.model_, f"{columns} classes_ method_ l2_ n_jobs"),
        (classifier.density_, columns),
    ]
    for fitted, names in promised:
        assert set(names.split()) <= set(dir(fitted)), fitted
    assert list(frugal.log_) == ["a", "P(y=0)", "P(y=1)", "round", "kind"]
