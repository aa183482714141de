"""XGBoost's boosters and their scikit-learn wrappers, read from the JSON form of the model."""

import copy
import json
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import softmax

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.missing.forests.imported import (
    Categories,
    Imported,
    RawTree,
    both_classes,
    float32_threshold,
    refusal,
    settled_link,
)
from hiddenwood_adapters.missing.forests.ubjson import is_whole

_LINKS = {
    **dict.fromkeys(
        ["reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"], "identity"
    ),
    **dict.fromkeys(["reg:absoluteerror", "reg:quantileerror", "binary:logitraw"], "identity"),
    **dict.fromkeys(["rank:pairwise", "rank:ndcg", "rank:map"], "identity"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], "exp"),
    **dict.fromkeys(["survival:cox", "survival:aft"], "exp"),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], "softmax"),
    "reg:logistic": "logistic",
    "binary:logistic": "sigmoid",
}


def load_file(content: bytes) -> Any:
    if not (is_whole(content) or _is_json(content)):
        raise InputError("the XGBoost model is damaged or cut short.")
    booster = require("xgboost").Booster(model_file=bytearray(content))
    if booster.attr("scikit_learn") and booster.attr("best_iteration"):
        # A wrapper saved it, and a wrapper predicts with the best iteration.
        return booster[: booster.best_iteration + 1]
    return booster


def _is_json(content: bytes) -> bool:
    try:
        json.loads(content.decode(errors="replace"))
    except (ValueError, RecursionError):
        return False
    return True


def import_model(model: Any) -> Imported:
    xgboost = require("xgboost")
    wrapped = not isinstance(model, xgboost.Booster)
    booster = model.get_booster() if wrapped else model
    learner = json.loads(bytes(booster.save_raw("json")))["learner"]
    objective, stored = learner["objective"]["name"], _stored_trees(learner)
    declared = isinstance(model, xgboost.XGBClassifier) if wrapped else None
    link, is_classifier = settled_link(_LINKS.get(objective), declared)
    if link is None:
        raise refusal(f"the XGBoost objective {objective!r} in a {type(model).__name__}")

    n_trees = len(stored["trees"])
    if wrapped and booster.attr("best_iteration"):  # a bare booster predicts with all its trees
        n_trees = stored["iteration_indptr"][booster.best_iteration + 1]
    weights = learner["gradient_booster"].get("weight_drop", [1.0] * n_trees)
    trees = [_tree(stored["trees"][i], weights[i], stored["tree_info"][i]) for i in range(n_trees)]
    base = _base_margins(learner["learner_model_param"], link)
    if len(base) > 1 and link in ("sigmoid", "logistic"):
        raise refusal("an XGBoost classifier with several labels a row")

    def predict(table: Any) -> Floats:
        if wrapped:
            return np.asarray(model.predict_proba(table) if is_classifier else model.predict(table))
        matrix = xgboost.DMatrix(table, enable_categorical=True)
        raw = booster.predict(
            matrix, output_margin=objective == "multi:softmax", validate_features=False
        )
        if objective == "multi:softmax":  # which gives only the likeliest class
            raw = softmax(raw, axis=1)
        return both_classes(raw) if is_classifier else np.asarray(raw)

    marker = float(model.missing) if wrapped and model.missing is not None else np.nan
    return Imported(
        trees,
        base,
        link,
        booster.num_features(),
        booster.feature_names,
        predict,
        lambda leaves: _with_leaves(model, booster, leaves),
        classes=np.arange(max(2, len(base))) if is_classifier else None,
        learning_rate=_learning_rate(booster),
        gap_marker=None if np.isnan(marker) else marker,
        sparse_zeros_are_gaps=True,
        categories=lambda declared: _categories(learner, declared),
    )


def _stored_trees(learner: dict[str, Any]) -> dict[str, Any]:
    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise refusal(f"the XGBoost booster {booster['name']!r}: it has no trees")
    stored: dict[str, Any] = booster.get("gbtree", booster)["model"]
    return stored


def _tree(tree: dict[str, Any], weight: float, output: int) -> RawTree:
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise refusal("XGBoost's multi_output_tree strategy")
    left = np.array(tree["left_children"])
    conditions = np.array(tree["split_conditions"], dtype=np.float32).astype(np.float64)
    listed = zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    )
    return RawTree(
        np.where(left < 0, -1, tree["split_indices"]),
        float32_threshold(conditions, strict=True),
        left,
        np.array(tree["right_children"]),
        np.array(tree["default_left"], dtype=bool),
        conditions[:, None],
        weight,
        output,
        {node: (tree["categories"][at : at + size], False) for node, at, size in listed},
    )


def _base_margins(parameters: dict[str, str], link: str) -> Floats:
    """`base_score` is on the scale of the response, and may be one number or a vector."""
    score = np.array(parameters["base_score"].strip("[]").split(","), dtype=np.float32).astype(
        float
    )
    if link == "exp":
        score = np.log(score)
    elif link in ("sigmoid", "logistic"):
        score = np.log(score / (1 - score))
    return np.resize(score, max(int(parameters["num_class"]), int(parameters["num_target"]), 1))


def _learning_rate(booster: Any) -> float:
    config = json.loads(booster.save_config())["learner"]["gradient_booster"]
    return float(config.get("gbtree", config)["tree_train_param"]["eta"])


def _categories(learner: dict[str, Any], declared: Categories) -> Categories:
    """The categories in the order of training, which the model records from XGBoost 3.1 on."""
    recorded = _stored_trees(learner).get("cats", {}).get("enc", [])
    found = {}
    for feature, kind in enumerate(learner.get("feature_types", [])):
        record = recorded[feature] if feature < len(recorded) else {}
        if kind != "c":
            continue
        if record.get("offsets"):
            name = learner["feature_names"][feature]
            found[feature] = _text_categories(record, declared.get(feature, ()), name)
        elif record.get("values") or feature in declared:
            found[feature] = record.get("values") or list(declared[feature])
    return found


def _text_categories(record: dict[str, list[int]], declared: Sequence[Any], name: str) -> list[Any]:
    """XGBoost measures names in characters but stores bytes, so it cuts non-ASCII ones short."""
    data, offsets = bytes(byte % 256 for byte in record["values"]), record["offsets"]
    for candidates in (list(declared), sorted(declared, key=str)):
        texts = list(map(str, candidates))
        lengths = np.diff(offsets).tolist()
        if lengths == list(map(len, texts)) and "".join(texts).encode().startswith(data):
            return candidates
    try:
        names = [data[start:end].decode() for start, end in pairwise(offsets)]
        if data.isascii() or set(names) >= set(declared):
            return names
    except UnicodeDecodeError:
        pass
    raise InputError(
        f"XGBoost did not keep the non-ASCII categories of {name!r} whole. Pass that column with "
        "the categorical dtype that it had in training."
    )


def _with_leaves(model: Any, booster: Any, leaves: Sequence[Floats]) -> Any:
    document = json.loads(bytes(booster.save_raw("json")))
    for tree, values in zip(_stored_trees(document["learner"])["trees"], leaves, strict=False):
        nodes = np.flatnonzero(np.array(tree["left_children"]) < 0)
        for node, value in zip(nodes, values[:, 0].tolist(), strict=True):
            tree["split_conditions"][node] = tree["base_weights"][node] = value
    changed = copy.deepcopy(model)
    target = changed if model is booster else changed.get_booster()
    target.load_model(bytearray(json.dumps(document, ensure_ascii=False).encode()))
    return changed
