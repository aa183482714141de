"""XGBoost's boosters and their scikit-learn wrappers, read from the JSON form of the model."""

import copy
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import softmax

from hiddenwood.arrays import Bools, Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.expected.links import LEAST_STEP, LINKS
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.missing.forests import aims
from hiddenwood_adapters.missing.forests.imported import (
    Imported,
    NotImportable,
    RawTree,
    both_classes,
    float32_threshold,
    refusal,
    settled_link,
)
from hiddenwood_adapters.missing.forests.interface import Categories, Interface
from hiddenwood_adapters.missing.forests.monotone import monotone_features
from hiddenwood_adapters.missing.forests.ubjson import is_whole, parse
from hiddenwood_adapters.missing.forests.xgboost_rate import USUAL_RATE, recovered_rate
from hiddenwood_adapters.missing.frames.frame import Frame

_LINKS = {
    **dict.fromkeys(
        ["reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"], "identity"
    ),
    **dict.fromkeys(["reg:absoluteerror", "reg:quantileerror", "binary:logitraw"], "identity"),
    **dict.fromkeys(["reg:expectileerror", "rank:pairwise", "rank:ndcg", "rank:map"], "identity"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], "exp"),
    **dict.fromkeys(["survival:cox", "survival:aft"], "exp"),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], "softmax"),
    "reg:logistic": "logistic",
    "binary:logistic": "sigmoid",
}
_AIMS = {
    **dict.fromkeys(["reg:squarederror", "multi:softprob", "multi:softmax"], aims.MEAN),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], aims.POSITIVE_MEAN),
    **dict.fromkeys(["reg:logistic", "binary:logistic"], aims.MEAN_SHARE),
    **{name: aims.typical_value(name) for name in ("reg:pseudohubererror", "reg:squaredlogerror")},
    "reg:absoluteerror": aims.MEDIAN,
}
_GIVE_THE_ORDER = (
    "Pass that column with the categorical dtype that it had in training; a Parquet file keeps it."
)
_STOPS_EARLY = "hiddenwood_stops_early"
_SEEMS_MONOTONE = "hiddenwood_seems_monotone"
# The integer types of recorded categories, by XGBoost's numbers for them.
_INDEX_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=9))


def load_file(content: bytes) -> Any:
    if not (is_whole(content) or _is_json(content)):
        raise InputError("the XGBoost model is damaged or cut short.")
    booster = require("xgboost").Booster(model_file=bytearray(content))
    # A wrapper's file stops where the wrapper would. Slicing the booster would lose its categories.
    setattr(booster, _STOPS_EARLY, booster.attr("scikit_learn") is not None)
    with suppress(NotImportable):
        trees = _stored_trees(_document(booster)["learner"])["trees"]
        setattr(booster, _SEEMS_MONOTONE, monotone_features([_tree(each, 1, 0) for each in trees]))
    return booster


def _is_json(content: bytes) -> bool:
    try:
        json.loads(content.decode(errors="replace"), object_hook=len)  # which keeps nothing
    except (ValueError, RecursionError):
        return False
    return True


def interface(model: Any) -> Interface:
    xgboost, booster = require("xgboost"), _booster(model)
    wrapped, learner = booster is not model, json.loads(booster.save_config())["learner"]
    objective = learner["objective"]["name"]
    _, is_classifier = _link(model, objective)

    def predict(table: Any) -> Floats:
        if wrapped:
            return np.asarray(model.predict_proba(table) if is_classifier else model.predict(table))
        raw = booster.predict(
            xgboost.DMatrix(table, enable_categorical=True),
            output_margin=objective == "multi:softmax",
            validate_features=False,
            iteration_range=(0, _early_stop(model)),
        )
        if objective == "multi:softmax":  # which gives only the likeliest class
            raw = softmax(raw, axis=1)
        return both_classes(raw) if is_classifier else np.asarray(raw)

    n_classes = max(2, int(learner["learner_model_param"]["num_class"]))
    marker = float(model.missing) if wrapped and model.missing is not None else np.nan
    has_categories = "c" in (booster.feature_types or ())
    positive = float(learner["objective"].get("reg_loss_param", {}).get("scale_pos_weight", 1))
    return Interface(
        booster.num_features(),
        booster.feature_names,
        predict,
        np.arange(n_classes) if is_classifier else None,
        is_bare=not wrapped,
        class_weights=[1, positive] if is_classifier and positive != 1 else None,
        aim=_aim(model, learner),
        gap_marker=None if np.isnan(marker) else marker,
        categories=lambda frame: _categories(booster, frame) if has_categories else {},
        takes_new_categories=False,
    )


def _aim(model: Any, learner: dict[str, Any]) -> aims.Aim:
    """`learner` is that of the booster's configuration."""
    objective = learner["objective"]["name"]
    if callable(getattr(model, "objective", None)):
        return aims.typical_value("custom")
    if objective in ("reg:quantileerror", "reg:expectileerror"):
        listed = re.findall('_alpha": "([^"]*)', json.dumps(learner["objective"]))[0]
        levels = [round(level, 6) for level in _numbers_in(listed)]
        return (aims.quantiles if "quantile" in objective else aims.expectiles)(levels)
    aim = _AIMS.get(objective) or aims.score(objective)
    booster = learner["gradient_booster"]
    options = booster.get("gbtree", booster).get("tree_train_param", {})
    stated = _numbers_in(options.get("monotone_constraints", ""))
    return aim.constrained(stated or getattr(model, _SEEMS_MONOTONE, None))


def _numbers_in(listed: str) -> list[float]:
    return [float(number) for number in re.findall(r"[^][(), ]+", listed)]


def import_model(model: Any) -> Imported:
    booster = _booster(model)
    document = _document(booster)
    learner, version = document["learner"], list(document["version"])
    objective, stored = learner["objective"]["name"], _stored_trees(learner)
    link, _ = _link(model, objective)
    if link is None:
        raise refusal(f"the XGBoost objective {objective!r} in a {type(model).__name__}")

    if int(learner["learner_model_param"]["num_target"]) > 1:
        sorts = objective == "reg:quantileerror" and version >= [3, 4]
        link = "stacked" if objective == "reg:expectileerror" else "sorted" if sorts else link

    n_trees = stored["iteration_indptr"][_early_stop(model) or booster.num_boosted_rounds()]
    weights = (learner["gradient_booster"] | stored).get("weight_drop", ())
    weights = np.asarray(weights, dtype=np.float64) if len(weights) else np.ones(n_trees)
    trees = [
        _tree(stored["trees"][i], weights[i], int(stored["tree_info"][i])) for i in range(n_trees)
    ]
    base = _base_margins(learner["learner_model_param"], link)
    if len(base) > 1 and link in ("sigmoid", "logistic"):
        raise refusal("an XGBoost classifier with several labels a row")

    is_learned = _learned_defaults(trees)
    return Imported(
        trees,
        base,
        link,
        booster.num_features(),
        lambda leaves: _with_leaves(model, booster, leaves),
        learning_rate=_learning_rate(booster, stored),
        sparse_zeros_are_gaps=True,
        mean_target=None if any(map(np.any, is_learned)) else LINKS[link](base[None])[0],
        with_learned_defaults={
            feature
            for tree, own in zip(trees, is_learned, strict=True)
            for feature in tree.feature[own].tolist()
        },
    )


def _learned_defaults(trees: Sequence[RawTree]) -> list[Bools]:
    """Untrained, a gap goes right; but under the exact method, every split sends it left."""
    splits = [tree.feature >= 0 for tree in trees]
    goes_left = [tree.default_left & own for tree, own in zip(trees, splits, strict=True)]
    if all(map(np.array_equal, goes_left, splits)):
        return [np.zeros_like(own) for own in splits]
    return goes_left


def _booster(model: Any) -> Any:
    return model if isinstance(model, require("xgboost").Booster) else model.get_booster()


def _document(booster: Any) -> Any:
    return parse(booster.save_raw("ubj"))


def _link(model: Any, objective: str) -> tuple[str | None, bool]:
    declared = isinstance(model, require("xgboost").XGBClassifier)
    return settled_link(_LINKS.get(objective), None if _booster(model) is model else declared)


def _early_stop(model: Any) -> int:
    """How many rounds the model predicts with; 0 for all, as a bare booster does."""
    booster = _booster(model)
    stops = booster is not model or getattr(booster, _STOPS_EARLY, False)
    return booster.best_iteration + 1 if stops and booster.attr("best_iteration") else 0


def _stored_trees(learner: dict[str, Any]) -> dict[str, Any]:
    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise refusal(f"the XGBoost booster {booster['name']!r}: it has no trees")
    stored: dict[str, Any] = booster.get("gbtree", booster)["model"]
    return stored


def _tree(tree: dict[str, Any], weight: float, output: int) -> RawTree:
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise refusal("XGBoost's multi_output_tree strategy")
    left, right, feature = (
        np.array(tree[name], np.int64)
        for name in ("left_children", "right_children", "split_indices")
    )
    conditions = np.array(tree["split_conditions"], dtype=np.float32).astype(np.float64)
    parts = (
        np.asarray(tree[f"categories_{name}"]).tolist() for name in ("nodes", "segments", "sizes")
    )
    listed, codes = zip(*parts, strict=True), np.asarray(tree["categories"]).tolist()
    return RawTree(
        np.where(left < 0, -1, feature),
        float32_threshold(conditions, strict=True),
        left,
        right,
        np.array(tree["default_left"], dtype=bool),
        conditions[:, None],
        weight,
        output,
        {node: (codes[at : at + size], False) for node, at, size in listed},
    )


def _base_margins(parameters: dict[str, str], link: str) -> Floats:
    """`base_score` is on the scale of the response, and may be one number or a vector."""
    score = np.array(parameters["base_score"].strip("[]").split(","), dtype=np.float32).astype(
        float
    )
    if link == "exp":
        score = np.log(score)
    elif link == "stacked":
        steps = np.maximum(np.diff(score) - LEAST_STEP, LEAST_STEP)
        score[1:] = steps + np.log(-np.expm1(-steps))
    elif link in ("sigmoid", "logistic"):
        score = np.log(score / (1 - score))
    return np.resize(score, max(int(parameters["num_class"]), int(parameters["num_target"]), 1))


def _learning_rate(booster: Any, stored: dict[str, Any]) -> float:
    """A file does not record the rate, so a loaded booster claims the default."""
    config = json.loads(booster.save_config())["learner"]["gradient_booster"]
    claimed = float(config.get("gbtree", config)["tree_train_param"]["eta"])
    if abs(claimed - USUAL_RATE) > 1e-6:
        return claimed
    rate = recovered_rate(stored["trees"], int(stored["gbtree_model_param"]["num_parallel_tree"]))
    return claimed if rate == USUAL_RATE else rate


def _categories(booster: Any, frame: Frame) -> Categories:
    """The categories in the order of training, which the model records from XGBoost 3.1 on."""
    learner = _document(booster)["learner"]
    recorded = _stored_trees(learner).get("cats", {}).get("enc", [])
    found: dict[int, Any] = {}
    for feature, kind in enumerate(learner.get("feature_types", [])):
        record = recorded[feature] if feature < len(recorded) else {}
        record = {key: np.asarray(each).tolist() for key, each in record.items()}
        if kind != "c":
            continue
        name = feature if frame.names is None else frame.names[feature]
        if record.get("offsets"):
            found[feature] = _text_categories(record, frame, feature, name)
        elif record.get("values"):
            found[feature] = np.array(record["values"], _INDEX_TYPES.get(record.get("type", 0)))
        elif (declared := frame.category_order(feature)) is not None:
            found[feature] = declared
        elif frame.is_categorical(feature):
            raise InputError(
                f"This XGBoost model does not record which category of {name!r} has which code. "
                f"{_GIVE_THE_ORDER}"
            )
    return found


def _text_categories(
    record: dict[str, list[int]], frame: Frame, feature: int, name: object
) -> list[Any]:
    """XGBoost measures names in characters but stores bytes, so it cuts non-ASCII lists short."""
    data = bytes(byte % 256 for byte in record["values"])
    names = [data[start:end].decode(errors="replace") for start, end in pairwise(record["offsets"])]
    if data.isascii() or set(names) >= set(frame.distinct(feature)):
        return names
    declared, unplaced = frame.category_order(feature), frame.distinct(feature)
    ordered = []
    for place, length in enumerate(np.diff(record["offsets"]).tolist()):
        fitting = [each for each in unplaced if _may_come_next(str(each), length, data)]
        if declared is not None and len(fitting) > 1:
            fitting = [each for each in declared[place : place + 1] if each in fitting]
        if len(fitting) != 1:
            raise InputError(
                f"XGBoost did not keep the non-ASCII categories of {name!r} whole. "
                f"{_GIVE_THE_ORDER}"
            )
        ordered += fitting
        unplaced = [each for each in unplaced if each != fitting[0]]
        data = data[len(str(fitting[0]).encode()) :]
    return ordered


def _may_come_next(text: str, length: int, remaining: bytes) -> bool:
    spelled = text.encode()
    return len(text) == length and spelled[: len(remaining)] == remaining[: len(spelled)]


def _with_leaves(model: Any, booster: Any, leaves: Sequence[Floats]) -> Any:
    document = json.loads(bytes(booster.save_raw("json")))
    for place, tree in enumerate(_stored_trees(document["learner"])["trees"]):
        nodes = np.flatnonzero(np.array(tree["left_children"]) < 0)
        # Trees past an early stop add nothing, whether or not the caller stops there.
        values = leaves[place][:, 0] if place < len(leaves) else np.zeros(len(nodes))
        for node, value in zip(nodes, values.tolist(), strict=True):
            tree["split_conditions"][node] = tree["base_weights"][node] = value
    changed = copy.deepcopy(model)
    target = changed if model is booster else changed.get_booster()
    target.load_model(bytearray(json.dumps(document, ensure_ascii=False).encode()))
    return changed
