"""The importer for XGBoost: its boosters, their scikit-learn wrappers, and its files.

The trees are read from the JSON that the booster writes of itself, which is called its *document*.
Training options come from the booster's configuration. A saved file loses the learning rate and the
monotone constraints, so those are inferred from the trees.
"""

import copy
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import softmax

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.expected.links import INVERSE_LINKS, LINKS
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.missing.forests import objectives
from hiddenwood_adapters.missing.forests.imported import (
    ImportedModel,
    RawTree,
    both_classes,
    cannot_import,
    float32_threshold,
    link_and_kind,
)
from hiddenwood_adapters.missing.forests.interface import Categories, Interface
from hiddenwood_adapters.missing.forests.xgboost_options import learning_rate, monotone_directions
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
_OBJECTIVES = {
    **dict.fromkeys(["reg:squarederror", "multi:softprob", "multi:softmax"], objectives.MEAN),
    "count:poisson": objectives.positive_mean(1),
    "reg:gamma": objectives.positive_mean(2),
    **dict.fromkeys(["reg:logistic", "binary:logistic"], objectives.MEAN_SHARE),
    **{
        name: objectives.typical_value(name)
        for name in ("reg:pseudohubererror", "reg:squaredlogerror")
    },
    "reg:absoluteerror": objectives.MEDIAN,
}
_GIVE_THE_ORDER = (
    "Pass that column with the categorical dtype that it had in training; a Parquet file keeps it."
)
# Attributes by which `load_file` marks a booster.
_STOPS_EARLY = "hiddenwood_stops_early"  # whether it predicts only up to its best iteration
_SEEMS_MONOTONE = "hiddenwood_seems_monotone"  # the monotone constraints that its trees suggest
# Options are recovered from so many trees, which hold enough splits and bound the time.
_SAMPLED_TREES = 100
_DEFAULT_RATE = 0.3  # XGBoost's
# The integer types of recorded categories, by XGBoost's numbers for them.
_INDEX_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=9))


def load_file(content: bytes) -> Any:
    # XGBoost's parser of UBJSON reads on past the end of a cut file, and can crash the process.
    # A whole file ends with the three numbers of its version.
    is_whole_ubjson = re.search(rb"\x07version\[.{3,40}\}\Z", content[-100:], re.DOTALL)
    if not (is_whole_ubjson or _is_json(content)):
        raise InputError("the XGBoost model is damaged or cut short.")
    xgboost = require("xgboost")
    booster = xgboost.Booster(model_file=bytearray(content))
    # A file that a scikit-learn wrapper saved must stop at the best iteration, as the wrapper does.
    # It is only marked so, since cutting off the later trees would lose the booster's categories.
    setattr(booster, _STOPS_EARLY, booster.attr("scikit_learn") is not None)
    with suppress(xgboost.core.XGBoostError):  # A linear booster has no trees to slice.
        # The last trees fit the most noise, so they are the least likely to be monotone by chance.
        last = booster[max(0, booster.num_boosted_rounds() - _SAMPLED_TREES) :]
        trees = _stored_trees(_document(last)["learner"])["trees"][-_SAMPLED_TREES:]
        setattr(booster, _SEEMS_MONOTONE, monotone_directions(trees))
    return booster


def _is_json(content: bytes) -> bool:
    try:
        json.loads(content.decode(errors="replace"), object_hook=len)  # The hook keeps nothing.
    except (ValueError, RecursionError):
        return False
    return True


def _document(booster: Any) -> Any:
    """The booster's JSON, with each tree's lists as arrays, which take far less memory."""

    def with_arrays(part: dict[str, Any]) -> dict[str, Any]:
        if "left_children" not in part:
            return part
        return {key: np.array(own) if isinstance(own, list) else own for key, own in part.items()}

    return json.loads(_json_of(booster), object_hook=with_arrays)


def _json_of(booster: Any) -> str:
    # XGBoost does not escape a backslash before a "u", as in a column named "domain\user".
    return str(booster.save_raw("json").decode(errors="replace").replace("\\u", "\\\\u"))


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
        if objective == "multi:softmax":  # Its own prediction is only the likeliest class.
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
        objective=_with_intercept(_objective(model, learner), learner),
        gap_marker=None if np.isnan(marker) else marker,
        categories=lambda frame: _categories(booster, frame) if has_categories else {},
        takes_new_categories=False,
    )


def _objective(model: Any, learner: dict[str, Any]) -> objectives.Objective:
    """`learner` is that of the booster's configuration."""
    loss = learner["objective"]["name"]
    if callable(getattr(model, "objective", None)):
        return objectives.typical_value("custom")
    if loss in ("reg:quantileerror", "reg:expectileerror"):
        listed = re.findall('_alpha": "([^"]*)', json.dumps(learner["objective"]))[0]
        levels = [round(level, 6) for level in _numbers_in(listed)]
        return (objectives.quantiles if "quantile" in loss else objectives.expectiles)(levels)
    objective = _OBJECTIVES.get(loss) or objectives.score(loss)
    if loss == "reg:tweedie":
        power = learner["objective"]["tweedie_regression_param"]["tweedie_variance_power"]
        objective = objectives.positive_mean(round(float(power), 6))
    booster = learner["gradient_booster"]
    options = booster.get("gbtree", booster).get("tree_train_param", {})
    stated = _numbers_in(options.get("monotone_constraints", ""))
    return objective.constrained(stated or getattr(model, _SEEMS_MONOTONE, None))


def _numbers_in(listed: str) -> list[float]:
    """The numbers in a text such as "0.5", "[0.1, 0.9]" or "(1,-1)"."""
    return [float(number) for number in re.findall(r"[^][(), ]+", listed)]


def _with_intercept(
    objective: objectives.Objective, learner: dict[str, Any]
) -> objectives.Objective:
    """XGBoost's offset, the `base_margin`, stands in place of its intercept."""
    margins = _base_margins(learner["learner_model_param"], objective.offset_link or "identity")
    if len(margins) > 1:
        return replace(objective, offset_link=None)
    return replace(objective, intercept=float(margins[0]))


def import_model(model: Any) -> ImportedModel:
    booster = _booster(model)
    document = _document(booster)
    learner = document["learner"]
    objective, stored = learner["objective"]["name"], _stored_trees(learner)
    link, _ = _link(model, objective)
    if link is None:
        raise cannot_import(f"the XGBoost objective {objective!r} in a {type(model).__name__}")

    # XGBoost keeps several expectiles from crossing, and from version 3.4 on quantiles too.
    if int(learner["learner_model_param"]["num_target"]) > 1:
        if objective == "reg:expectileerror":
            link = "stacked"
        elif objective == "reg:quantileerror" and document["version"] >= [3, 4]:
            link = "sorted"

    n_trees = stored["iteration_indptr"][_early_stop(model) or booster.num_boosted_rounds()]
    # Only DART gives its trees weights.
    weights = (learner["gradient_booster"] | stored).get("weight_drop") or [1.0] * n_trees
    trees = list(map(_tree, stored["trees"][:n_trees], weights, stored["tree_info"]))
    base = _base_margins(learner["learner_model_param"], link)
    if len(base) > 1 and link in ("sigmoid", "logistic"):
        raise cannot_import("an XGBoost classifier with several labels a row")

    with_learned_defaults = _with_learned_defaults(trees)
    return ImportedModel(
        trees,
        base,
        link,
        booster.num_features(),
        lambda leaves: _with_leaves(model, booster, leaves),
        learning_rate=_learning_rate(booster, stored),
        sparse_zeros_are_gaps=True,
        mean_target=None if with_learned_defaults else LINKS[link](base[None])[0],
        with_learned_defaults=with_learned_defaults,
    )


def _with_learned_defaults(trees: Sequence[RawTree]) -> set[int]:
    """The features at which some split has learned where gaps go.

    A split that met no gaps sends them right. Under the exact method, all such splits send them
    left, so a model whose splits all do that has learned nothing either.
    """
    splits = {
        split
        for tree in trees
        for split in zip(tree.feature.tolist(), tree.default_left.tolist(), strict=True)
        if split[0] >= 0
    }
    if all(goes_left for _, goes_left in splits):
        return set()
    return {feature for feature, goes_left in splits if goes_left}


def _booster(model: Any) -> Any:
    return model if isinstance(model, require("xgboost").Booster) else model.get_booster()


def _link(model: Any, objective: str) -> tuple[str | None, bool]:
    """The link, and whether the model is a classifier."""
    declared = isinstance(model, require("xgboost").XGBClassifier)
    return link_and_kind(_LINKS.get(objective), None if _booster(model) is model else declared)


def _early_stop(model: Any) -> int:
    """How many rounds the model predicts with; 0 for all, as a bare booster does."""
    booster = _booster(model)
    stops = booster is not model or getattr(booster, _STOPS_EARLY, False)
    return booster.best_iteration + 1 if stops and booster.attr("best_iteration") else 0


def _stored_trees(learner: dict[str, Any]) -> dict[str, Any]:
    """The part of the document that has the trees. DART wraps it once more."""
    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise cannot_import(f"the XGBoost booster {booster['name']!r}: it has no trees")
    stored: dict[str, Any] = booster.get("gbtree", booster)["model"]
    return stored


def _tree(tree: dict[str, Any], weight: float, output: int) -> RawTree:
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise cannot_import("XGBoost's multi_output_tree strategy")
    # `split_conditions` holds a split's threshold, and a leaf's value.
    conditions = tree["split_conditions"].astype(np.float32).astype(np.float64)
    # Each categorical split has a stretch of `codes`, which are the categories that go right.
    codes = tree["categories"].tolist()
    segments = (tree[f"categories_{name}"].tolist() for name in ("nodes", "segments", "sizes"))
    return RawTree(
        np.where(tree["left_children"] < 0, -1, tree["split_indices"]),
        float32_threshold(conditions, strict=True),
        tree["left_children"],
        tree["right_children"],
        tree["default_left"].astype(bool),
        conditions[:, None],
        weight,
        output,
        {node: (codes[at : at + size], False) for node, at, size in zip(*segments, strict=True)},
    )


def _base_margins(parameters: dict[str, str], link: str) -> Floats:
    """`base_score` is on the scale of the response, and may be one number or a vector."""
    score = np.array(_numbers_in(parameters["base_score"]), np.float32).astype(np.float64)
    if link in ("exp", "stacked", "sigmoid", "logistic"):
        score = INVERSE_LINKS["logistic" if link == "sigmoid" else link](score[None])[0]
    return np.resize(score, max(int(parameters["num_class"]), int(parameters["num_target"]), 1))


def _learning_rate(booster: Any, stored: dict[str, Any]) -> float:
    """A file does not record the rate. A loaded booster claims the default in its place."""
    config = json.loads(booster.save_config())["learner"]["gradient_booster"]
    claimed = float(config.get("gbtree", config)["tree_train_param"]["eta"])
    if round(claimed, 6) != _DEFAULT_RATE:
        return claimed
    # Trees that are grown in parallel share the rate. Rounding gives the number that was typed.
    n_parallel = int(stored["gbtree_model_param"]["num_parallel_tree"])
    return float(f"{n_parallel * learning_rate(stored['trees'][:_SAMPLED_TREES]):.4g}")


def _categories(booster: Any, frame: Frame) -> Categories:
    """The categories in the order of training, which the model records from XGBoost 3.1 on."""
    learner = _document(booster)["learner"]
    recorded = _stored_trees(learner).get("cats", {}).get("enc", [])
    found: dict[int, Any] = {}
    for feature, kind in enumerate(learner.get("feature_types", [])):
        if kind != "c":
            continue
        record, name = recorded[feature] if feature < len(recorded) else {}, frame.keys[feature]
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
    """The categories of a column of text, from their joined bytes and each one's offset.

    XGBoost counts offsets in characters but stores bytes, so it cuts a non-ASCII list short. The
    order is then rebuilt from the table's own values: each next one must have the recorded length,
    and agree with the bytes that are left.
    """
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
    """A copy of the model with other leaves, made by loading a changed document."""
    document = json.loads(_json_of(booster))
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
