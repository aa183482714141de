"""The limits of the missing-inputs wing, as cases for `hiddenwood bench limits`.

A case takes a size and a path that it may write to. It makes a model or a table of that size, and
returns the job of using it. `CASES` has each with a size below its limit, and one past it.
"""

import json
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import hiddenwood as hw
from hiddenwood.errors import InputError
from hiddenwood.missing.expected.forest import LEAF
from hiddenwood_adapters.missing.evaluation.dataset import Dataset, at_random
from hiddenwood_adapters.missing.forests import source_model
from hiddenwood_adapters.missing.predictors.trees import TreePredictor
from hiddenwood_adapters.missing.saving import model_file
from hiddenwood_experiments.limits.files import Case, Job
from hiddenwood_experiments.missing.methods import xgboost_model
from hiddenwood_experiments.runner import seeded

_MIB = 2**20


def _imported(model: Any, X: pd.DataFrame) -> None:
    """Import a model and predict with it. Falling back to averaging counts as a refusal."""
    ours = hw.expect(model, X)
    if not ours.imported_:
        raise InputError(repr(ours).partition("column(s), ")[2])
    ours.predict(at_random(0.3)(X[:100], seeded(0)))


def _numbers(n_rows: int, n_columns: int) -> Dataset:
    X = pd.DataFrame(seeded(0).normal(size=(n_rows, n_columns))).add_prefix("c")
    return Dataset(X, X.sum(axis=1).to_numpy())


def _categories(size: int, _: Path, *, one_hot: bool) -> Job:
    data, codes = _numbers(3 * size, 3), np.arange(3 * size) % size
    X, y = data.X.assign(kind=pd.Categorical(codes.astype(str))), data.y + codes % 7
    model = xgboost_model(data)
    if one_hot:
        steps = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
        model = make_pipeline(steps, model)
    return partial(_imported, model.fit(X, y), X)


def _changes(size: int, _: Path) -> Job:
    """A step gives a number's parity, so the trees' view changes `size` times along the column."""
    X = pd.DataFrame({"x": np.linspace(0, size, 1001).round() - np.arange(1001) % 2})
    parity = FunctionTransformer(lambda table: np.floor(table.clip(0, size)) % 2)
    return partial(_imported, make_pipeline(parity, DecisionTreeRegressor()).fit(X, X.x % 2), X)


def _expected(data: Dataset, **options: Any) -> hw.ExpectedModel:
    model = xgboost_model(data, **options).fit(data.X, data.y)
    return hw.expect(model, data.X, density=hw.Mixture(method="em"))


def _explained_columns(size: int, _: Path) -> Job:
    data = _numbers(500, size)
    return partial(_expected(data, max_bin=16).explain, data.X[:1])


def _explained_values(size: int, _: Path) -> Job:
    """The limit is on memory. Only 100 rows have values, as time goes by those."""
    data = _numbers(500, 64)
    return partial(_expected(data).explain, data.X[:100].reindex(range(size // 64)))


def _booster_bytes(size: int, path: Path) -> Job:
    """XGBoost's JSON, which takes the most memory to parse."""
    data = _numbers(5000, 10)
    booster = xgboost_model(data, max_depth=8).fit(data.X, data.y).get_booster()
    document = json.loads(booster.save_raw("json"))
    n_trees = 100 * size // len(json.dumps(document, separators=(",", ":")))
    model = document["learner"]["gradient_booster"]["model"]
    model["trees"] = [model["trees"][n % 100] | {"id": n} for n in range(n_trees)]
    model["tree_info"], model["iteration_indptr"] = [0] * n_trees, [*range(n_trees + 1)]
    model["gbtree_model_param"]["num_trees"] = str(n_trees)
    path.write_text(json.dumps(document, separators=(",", ":")))
    return partial(_imported, path, data.X)


def _saved_bytes(size: int, path: Path) -> Job:
    """A saved model with as many copies of one unpruned tree as fill the file."""
    data = _numbers(20_000, 10)
    tree = DecisionTreeRegressor().fit(data.X, data.y)
    predictor = hw.expect(tree, data.X, density=hw.Mixture(method="em")).predictor_
    assert isinstance(predictor, TreePredictor)
    one = predictor.expectation.forest
    n_nodes, n_leaves = len(one.column), len(one.values)
    bytes_a_tree = 17 * n_nodes + 8 * n_leaves
    n_copies = (min(size, model_file.MAX_BYTES) - 4 * _MIB) // bytes_a_tree
    copies = np.arange(n_copies, dtype=np.int32)[:, None]
    is_leaf = one.column == LEAF
    forest = replace(
        one,
        column=np.tile(one.column, n_copies),
        cut=np.tile(one.cut, n_copies),
        gap_goes=np.tile(one.gap_goes, n_copies),
        left=(one.left + copies * np.where(is_leaf, n_leaves, n_nodes).astype(np.int32)).ravel(),
        right=(one.right + copies * ~is_leaf * n_nodes).ravel(),
        roots=np.arange(n_copies + 1) * n_nodes,
        values=np.tile(one.values, (n_copies, 1)),
        output=np.zeros(n_copies, np.int32),
    )
    larger = replace(predictor, expectation=replace(predictor.expectation, forest=forest))
    hw.save(hw.ExpectedModel(larger, None), path)
    if size > model_file.MAX_BYTES:  # `save` would not write that, so the file is padded.
        os.truncate(path, size)
    return lambda: hw.load(path).predict(at_random(0.3)(data.X[:100], seeded(0)))


def _around(limit: int) -> tuple[int, int]:
    return limit * 99 // 100, limit * 102 // 100


CASES: dict[str, Case] = {
    "categories": (partial(_categories, one_hot=False), 10_000, 10_001),
    "one-hot categories": (partial(_categories, one_hot=True), 10_000, 10_001),
    "pipeline changes": (_changes, 200_000, 200_001),
    "explained columns": (_explained_columns, 1000, 1001),
    "explained values": (_explained_values, 2**26, 2**26 + 64),
    "booster bytes": (_booster_bytes, *_around(source_model.MAX_BYTES)),
    "saved bytes": (_saved_bytes, *_around(model_file.MAX_BYTES)),
}
