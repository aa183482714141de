"""The importer for CatBoost: its models and files, if all their features are numeric.

The trees are read from the JSON that a model writes of itself, which is called its *document*.
CatBoost reads and writes that only as a file, and calls a threshold a *border*.
"""

import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import listing
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.missing.forests import objectives
from hiddenwood_adapters.missing.forests.imported import (
    ImportedModel,
    RawTree,
    cannot_import,
    float32_threshold,
)
from hiddenwood_adapters.missing.forests.interface import Interface

_LINKS = {
    **dict.fromkeys(["RMSE", "MAE", "Quantile", "MAPE", "Huber", "Lq", "Expectile"], "identity"),
    **dict.fromkeys(["LogCosh", "MultiRMSE"], "identity"),
    **dict.fromkeys(["Poisson", "Tweedie"], "exp"),
    **dict.fromkeys(["Logloss", "CrossEntropy"], "sigmoid"),
    "MultiClass": "softmax",
}
_OBJECTIVES = {
    **dict.fromkeys(["RMSE", "MultiRMSE", "MultiRMSEWithMissingValues"], objectives.MEAN),
    **dict.fromkeys(
        ["Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll"], objectives.MEAN
    ),
    "Poisson": objectives.positive_mean(1),
    **{name: objectives.typical_value(name) for name in ("MAPE", "Huber", "Lq", "LogCosh")},
    "PythonUserDefinedPerObject": objectives.typical_value("custom"),
    "MAE": objectives.MEDIAN,
}

_Feature = dict[str, Any]  # an entry of the document's `float_features`


def load_file(content: bytes) -> Any:
    """The model in a file, which does not say which class saved it.

    A model of counts is loaded as a `CatBoostRegressor`, since the bare class predicts their logs.
    """
    catboost = require("catboost")
    model = _load_into(catboost.CatBoost(), content)
    is_for_counts = _LINKS.get(_loss(model)) == "exp"
    return _load_into(catboost.CatBoostRegressor(), content) if is_for_counts else model


def _load_into(model: Any, content: bytes) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        path.write_bytes(content)
        return model.load_model(str(path), format="cbm" if content.startswith(b"CBM1") else "json")


def _document(model: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        _with_finite_borders(model, path).save_model(str(path), format="json")
        return json.loads(path.read_text("utf-8"))


def _with_finite_borders(model: Any, path: Path) -> Any:
    """CatBoost cannot write an infinite border as JSON, so it is replaced by the largest float.

    That is done in the bytes of its binary format, which is written to `path`.
    """
    infinite = [np.array(own, "<f4") for own in model.get_borders().values() if np.isinf(own).any()]
    if not infinite:
        return model
    model.save_model(str(path))
    content = path.read_bytes()
    for borders in infinite:
        size = len(borders).to_bytes(4, "little")
        content = content.replace(size + borders.tobytes(), size + np.nan_to_num(borders).tobytes())
    return load_file(content)


def _with_leaves(model: Any, leaves: Sequence[Floats]) -> Any:
    """A copy with other leaves. It goes through JSON, since `set_leaf_values` refuses a copy."""
    document = _document(model)
    if "oblivious_trees" not in document:
        raise cannot_import("new leaves in CatBoost trees that are not symmetric")
    for tree, values in zip(document["oblivious_trees"], leaves, strict=True):
        tree["leaf_values"] = values.ravel().tolist()
    return _load_into(model.copy(), json.dumps(document).encode())


def interface(model: Any) -> Interface:
    catboost = require("catboost")
    link, names = _link(model), model.feature_names_
    classes = model.classes_ if len(model.classes_) else None
    if classes is None and link in ("sigmoid", "softmax"):
        classes = np.arange(max(2, np.size(model.get_scale_and_bias()[1])))
    kind = "RawFormulaVal" if classes is None else "Probability"
    threshold = dict(model.get_metadata()).get("binclass_probability_threshold")
    weights = model.get_all_params().get("class_weights", ())

    def predict(table: Any) -> Floats:
        if isinstance(model, catboost.CatBoostClassifier):
            return np.asarray(model.predict_proba(table))
        if isinstance(model, catboost.CatBoostRegressor):
            return np.asarray(model.predict(table))
        return np.asarray(catboost.CatBoost.predict(model, table, prediction_type=kind))

    return Interface(
        len(names),
        None if names == list(map(str, range(len(names)))) else names,
        predict,
        classes,
        is_bare=not isinstance(model, catboost.CatBoostClassifier | catboost.CatBoostRegressor),
        threshold=float(threshold) if threshold and link == "sigmoid" else None,
        class_weights=weights if len(set(weights)) > 1 else None,
        objective=_objective(model),
    )


def _link(model: Any) -> str | None:
    """The bare class predicts the log of a count, where `CatBoostRegressor` predicts the count."""
    link = _LINKS.get(_loss(model))
    is_raw = link == "exp" and not isinstance(model, require("catboost").CatBoostRegressor)
    return "identity" if is_raw else link


def _objective(model: Any) -> objectives.Objective:
    parameters, loss = model.get_all_params(), _loss(model)
    alpha = re.search("alpha=([^;]+)", parameters.get("loss_function", ""))
    if loss in ("Quantile", "MultiQuantile"):
        return objectives.quantiles(map(float, alpha[1].split(","))) if alpha else objectives.MEDIAN
    if loss == "Expectile" and alpha:
        return objectives.expectiles([float(alpha[1])])
    if _link(model) != _LINKS.get(loss):
        return objectives.Objective("the log of a mean", predicts_outcome=False)
    objective = _OBJECTIVES.get(loss) or objectives.score(loss)
    if power := re.search("variance_power=([^;]+)", parameters.get("loss_function", "")):
        objective = objectives.positive_mean(float(power[1]))
    return objective.constrained(parameters.get("monotone_constraints", {}).values())


def _loss(model: Any) -> str:
    return str(model.get_all_params().get("loss_function", "RMSE")).partition(":")[0]


def import_model(model: Any) -> ImportedModel:
    others = [
        *model.get_cat_feature_indices(),
        *model.get_text_feature_indices(),
        *model.get_embedding_feature_indices(),
    ]
    if others:
        listed = listing(model.feature_names_[place] for place in others)
        raise cannot_import(
            f"CatBoost's categorical or text features ({listed}): it splits on their statistics"
        )
    document, parameters, loss = _document(model), model.get_all_params(), _loss(model)
    if (link := _link(model)) is None:
        raise cannot_import(f"the CatBoost loss {loss!r}")
    features = document["features_info"]["float_features"]
    scale, bias = document["scale_and_bias"]
    if "oblivious_trees" in document:
        trees = [_symmetric(tree, features, scale) for tree in document["oblivious_trees"]]
    else:
        trees = [_nested(tree, features, scale) for tree in document["trees"]]
    base = np.resize(bias or [0.0], trees[0].values.shape[1]).astype(np.float64)
    return ImportedModel(
        trees,
        base,
        link,
        len(model.feature_names_),
        lambda leaves: _with_leaves(model, leaves),
        learning_rate=parameters.get("learning_rate", np.nan),
        never_missing=[each["flat_feature_index"] for each in features if not each["has_nans"]],
    )


def _symmetric(tree: dict[str, Any], features: list[_Feature], scale: float) -> RawTree:
    """A tree with one split for each level, as a full binary tree in heap order.

    The first split that is listed decides the lowest bit of a leaf's number, so it is the deepest.
    """
    splits = (tree["splits"] or [])[::-1]
    n_leaves = 2 ** len(splits)
    by_node = [split for depth, split in enumerate(splits) for _ in range(2**depth)]
    values = np.reshape(tree["leaf_values"], (n_leaves, -1))
    left = 2 * np.arange(2 * n_leaves - 1) + 1
    padded = np.vstack([np.zeros((n_leaves - 1, values.shape[1])), values])
    return _tree(by_node + [None] * n_leaves, left, left + 1, padded, features, scale)


def _nested(root: dict[str, Any], features: list[_Feature], scale: float) -> RawTree:
    """A tree of any shape, whose nodes are dicts inside each other. They are taken by level."""
    nodes, left = [root], []
    for node in nodes:  # The list grows as it is walked, which makes this a breadth-first search.
        left.append(len(nodes))
        nodes += [node["left"], node["right"]] if "split" in node else []
    width = np.size(nodes[-1]["value"])
    values = np.array([np.resize(node.get("value", 0.0), width) for node in nodes])
    splits = [node.get("split") for node in nodes]
    return _tree(splits, np.array(left), np.array(left) + 1, values, features, scale)


def _tree(
    splits: Sequence[dict[str, Any] | None],
    left: Floats,
    right: Floats,
    values: Floats,
    features: list[_Feature],
    scale: float,
) -> RawTree:
    """All arguments but the last two are by node. A leaf's split is None."""
    used: list[_Feature] = [
        features[split["float_feature_index"]] if split else {} for split in splits
    ]
    borders = np.array([split["border"] if split else 0 for split in splits], dtype=np.float32)
    return RawTree(
        np.array([feature.get("flat_feature_index", -1) for feature in used]),
        float32_threshold(borders),
        left,
        right,
        np.array([feature.get("nan_value_treatment") != "AsTrue" for feature in used]),
        values,
        scale,
    )
