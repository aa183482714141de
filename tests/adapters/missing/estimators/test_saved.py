import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor

import hiddenwood as hw
from hiddenwood_adapters.missing.saving import contents, model_file
from tests.adapters.missing.models import Formula
from tests.references import FIXTURES, mixed_table, with_gaps

DENSITIES = [
    hw.Mixture(correlated=True, method="em"),
    hw.Mixture(correlated=False, method="em"),
    hw.Circuit(max_iter=2),
]


@pytest.fixture(scope="module", params=DENSITIES, ids=repr)
def stored(request, tmp_path_factory):
    X, y = mixed_table(200)
    X = X.astype({"kind": "category"})
    source = LGBMClassifier(n_estimators=5, verbose=-1).fit(X, np.where(y > 2, "tall", "short"))
    model, path = hw.expect(source, X, density=request.param), tmp_path_factory.mktemp("m") / "m.hw"
    hw.save(model, path)
    return model, path, with_gaps(X[:30], 0.4), source


def test_a_loaded_model_does_all_the_same(stored):
    model, path, rows, source = stored
    loaded = hw.load(path)
    for method in ("predict", "predict_proba", "decision_function", "predict_std", "rank_missing"):
        np.testing.assert_array_equal(getattr(loaded, method)(rows), getattr(model, method)(rows))
    pd.testing.assert_frame_equal(
        loaded.density_.complete(rows, 2, random_state=0),
        model.density_.complete(rows, 2, random_state=0),
    )
    with pytest.raises(hw.InputError, match="source"):
        loaded.to_native()
    better, whole = loaded.refit(rows, ["tall"] * 30, method="joint"), rows.dropna()
    np.testing.assert_allclose(
        better.to_native(source).predict_proba(whole), better.predict_proba(whole)
    )


def served(path, expression):
    """What a new process makes of `expression`, which must need no library that is slow to load."""
    heavy = {"torch", "pgmpy", "lightgbm", "xgboost", "sklearn"}
    heavy |= {"pandas", "pyarrow", "matplotlib", "scipy.optimize"}
    program = (
        f"import sys, hiddenwood as hw; model = hw.load(sys.argv[1]); print({expression});"
        f"print(*{heavy} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, path], text=True)
    value, loaded = printed.splitlines()
    assert not loaded
    return float(value)


def test_predicting_loads_no_heavy_library(stored):
    model, path, _, _ = stored
    chance = served(path, "model.predict_proba([[1, None, 'oak']])[0, 0]")
    assert chance == model.predict_proba([[1, None, "oak"]])[0, 0]


def test_an_interval_for_the_outcome_loads_no_heavy_library(tmp_path):
    X, y = mixed_table(400)
    X = X.astype({"kind": "category"})
    source = LGBMRegressor(n_estimators=5, verbose=-1).fit(X[:200], y[:200])
    model = hw.expect(source, X[:200], density=hw.Mixture(method="em")).calibrate(X[200:], y[200:])
    hw.save(model, tmp_path / "m.hw")
    low = served(
        tmp_path / "m.hw", "model.predict_interval([[1, None, 'oak']], of='outcome')[0][0]"
    )
    assert low == model.predict_interval([[1, None, "oak"]], of="outcome")[0][0]


@given(st.floats(0, 0.9999), st.integers(1, 255), st.booleans())
def test_a_damaged_file_is_refused(stored, where, flip, cut):
    content = bytearray(stored[1].read_bytes())
    place = int(where * len(content))
    content[place] ^= flip
    path = stored[1].with_name("damaged.hw")
    path.write_bytes(content[:place] if cut else content)
    with pytest.raises(hw.InputError, match=r"damaged\.hw"):
        hw.load(path)


def test_bad_indices_are_refused_even_with_a_right_checksum(stored, tmp_path):
    predictor = stored[0].predictor_
    arrays, description = (
        contents.arrays_of(predictor),
        json.dumps(contents.description_of(predictor)),
    )
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    arrays["forest.right"][0] = 0
    header = {"format": model_file.FORMAT, "version": "1", "model": description}
    safetensors.numpy.save_file(
        arrays, tmp_path / "m.hw", header | {"sha256": model_file._digest(description, arrays)}
    )
    with pytest.raises(hw.InputError, match="splits"):
        hw.load(tmp_path / "m.hw")


def test_a_newer_format_asks_for_an_upgrade(stored, tmp_path):
    (tmp_path / "m.hw").write_bytes(
        stored[1].read_bytes().replace(b'"version":"3"', b'"version":"4"')
    )
    with pytest.raises(hw.InputError, match="newer"):
        hw.load(tmp_path / "m.hw")


def test_format_version_1_still_opens_with_a_circuit_and_a_link():
    """A booster that tells "oak" (x = 2, kind "b") from "ash" (x = 1, kind "a"), equally common."""
    model = hw.load(FIXTURES / "model-v1-circuit.hw")
    rows = {"x": [1, None, None], "kind": ["a", "b", None]}
    assert model.classes_.tolist() == ["ash", "oak"]
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], [0, 1, 0.5], atol=0.06)
    assert isinstance(model.density_, hw.Circuit)


def test_format_version_1_still_opens_with_a_network():
    """A stump gives 10 where x is 2. P(x = 2) is 0.25 for kind "a", and 0.9 for "b" (prior 0.2)."""
    model = hw.load(FIXTURES / "model-v1-network.hw")
    rows = {"x": [2, None, None, None], "kind": ["a", "a", "b", None]}
    np.testing.assert_allclose(model.predict(rows), [10, 2.5, 9, 3.8])


def test_format_version_1_still_opens():
    """One stump on `x`: 0 up to 1.5, else 10. `kind` is "a" where x is 1, and "b" where it is 2."""
    model = hw.load(FIXTURES / "model-v1.hw")
    rows = {"x": [1, 2, None, None, None], "kind": ["b", "a", "a", "b", None]}
    np.testing.assert_allclose(model.predict(rows), [0, 10, 0, 10, 5], atol=0.05)


def test_format_version_2_still_opens():
    """A pipeline drops "note", and encodes the codes 1 and 4. Its chances of "oak" are 0.6 and 1.

    The threshold is 0.9.
    """
    model = hw.load(FIXTURES / "model-v2.hw")
    assert model.feature_names_in_.tolist() == ["note", "code"]
    with pytest.raises(hw.InputError, match="did not show 2 in 'code'"):
        model.predict_proba([["any", 2]])
    chances = model.predict_proba([["any", 1], ["any", 4], ["any", None]])
    np.testing.assert_allclose(chances[:, 1], [0.6, 1, 0.8], atol=0.03)
    assert model.predict({"code": [1, 4]}).tolist() == ["ash", "oak"]


def test_format_version_3_still_opens():
    """A stump gives 10 where x is above 0. `twin` is nearly x, and all names are rare."""
    model = hw.load(FIXTURES / "model-v3.hw")
    rows = {"x": [1, None, None, None], "twin": [-1, -1, 1, None], "name": ["a", "b", "c", None]}
    np.testing.assert_allclose(model.predict(rows), [10, 0, 10, 5], atol=0.3)
    assert (model.imported_, model.exact_) == (True, False)


def test_format_version_3_still_opens_with_an_averaged_model():
    """The flag is 1 in one row of 200."""
    formula = Formula(lambda rows: 1000.0 * rows.flag)
    model = hw.load(FIXTURES / "model-v3-averaged.hw", model=formula)
    np.testing.assert_allclose(
        model.predict({"flag": [1, None], "name": ["a", "b"]}), [1000, 5], rtol=0.1
    )


def test_format_version_3_still_opens_with_a_quantile_and_unseen_categories():
    """A 90th percentile. Its encoder ignores a new kind, and refuses a new site."""
    model = hw.load(FIXTURES / "model-v3-quantile.hw")
    rows = {
        "x": [1, 10, None, 10, 10],
        "kind": ["oak", "oak", "oak", "fir", "oak"],
        "site": ["north"] * 4 + ["rare 3"],
    }
    np.testing.assert_allclose(
        model.predict(rows), [1.833, 10.011, 10.011, 9.898, 9.178], atol=1e-3
    )
    low, high = model.predict_interval(rows, of="outcome")
    np.testing.assert_allclose((high - low)[:2], [1.402, 16.072], atol=1e-3)
    with pytest.raises(hw.InputError, match="Did you mean 'north'"):
        model.predict({"x": 1, "kind": "oak", "site": "nrth"})


def test_a_damaged_correlated_density_is_refused_even_with_a_right_checksum(tmp_path):
    predictor = hw.load(FIXTURES / "model-v3.hw").predictor_
    description = json.dumps(contents.description_of(predictor))
    for name in ("density.0.variables", "density.0.covariances", "density.order", "least_draws"):
        arrays = {
            key: np.array(own, order="C") for key, own in contents.arrays_of(predictor).items()
        }
        arrays[name].flat[0] = -7
        header = {"format": model_file.FORMAT, "version": "3", "model": description}
        header["sha256"] = model_file._digest(description, arrays)
        safetensors.numpy.save_file(arrays, tmp_path / "m.hw", header)
        with pytest.raises(hw.InputError, match="not consistent"):
            hw.load(tmp_path / "m.hw")


def test_a_model_too_large_to_load_is_not_saved(tmp_path, monkeypatch):
    model = hw.load(Path(__file__).parents[3] / "fixtures" / "model-v2-adapted.hw")
    monkeypatch.setattr(model_file, "MAX_BYTES", 1000)
    with pytest.raises(hw.InputError, match="the limit of a file"):
        hw.save(model, tmp_path / "model.hw")
    assert not list(tmp_path.iterdir())


def test_only_a_file_of_the_first_format_opens_past_the_limit(monkeypatch):
    fixtures = Path(__file__).parents[3] / "fixtures"
    monkeypatch.setattr(model_file, "MAX_BYTES", 1000)
    assert hw.load(fixtures / "model-v1.hw").imported_
    with pytest.raises(hw.InputError, match="larger than the limit"):
        hw.load(fixtures / "model-v2.hw")


def test_format_version_3_still_opens_with_offsets_and_an_adapted_rate():
    """XGBoost's Poisson model of the rate `a`, which `adapt` has taught that it rises with `b`."""
    model = hw.load(FIXTURES / "model-v3-rates.hw")
    rows = {"a": [1, 4, None], "b": [0, 0, 1]}
    np.testing.assert_allclose(
        model.predict(rows, offset=np.log(10)), [10.0, 39.99, 51.06], rtol=1e-3
    )
