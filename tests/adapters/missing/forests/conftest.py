import pytest

from hiddenwood_adapters.missing.estimators import expect


@pytest.fixture
def may_be_averaged():
    """Asked for by the tests of what cannot be imported."""


@pytest.fixture(autouse=True)
def imported_exactly(request, monkeypatch):
    """Averaging gives nearly the same answers, and so would hide an importer that broke."""

    def failing(model, frame, density, reason, rng):
        pytest.fail(f"The model was averaged: {reason}")

    if "may_be_averaged" not in request.fixturenames:
        monkeypatch.setattr(expect.Averaging, "of", failing)
