"""LightGBM's boosters and their scikit-learn wrappers, read from the text form of the model."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.missing.forests.imported import (
    Categories,
    Imported,
    RawTree,
    bits_set,
    both_classes,
    refusal,
    settled_link,
)

_LINKS = {
    **dict.fromkeys(
        ["regression", "regression_l1", "huber", "fair", "quantile", "mape"], "identity"
    ),
    **dict.fromkeys(["lambdarank", "rank_xendcg", "custom"], "identity"),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "exp"),
    "cross_entropy": "logistic",
    "binary": "sigmoid",
    "multiclass": "softmax",
}
# The bits of a split's decision_type.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_GAP, _NAN_IS_GAP = 1, 2, 4, 8


def load_file(content: bytes) -> Any:
    if b"\nend of trees" not in content:
        raise InputError("the LightGBM model is cut short.")
    # Given tree sizes, LightGBM parses on threads, where an error in the file aborts the process.
    lines = content.decode().replace("\r\n", "\n").split("\n")
    text = "\n".join(line for line in lines if not line.startswith("tree_sizes="))
    return require("lightgbm").Booster(model_str=text)


def import_model(model: Any) -> Imported:
    lightgbm = require("lightgbm")
    wrapped = not isinstance(model, lightgbm.Booster)
    booster = model.booster_ if wrapped else model
    head, *blocks = booster.model_to_string().partition("\nend of trees")[0].split("\nTree=")
    header = _fields(head)
    objective, *options = header.get("objective", "custom").split()
    declared = isinstance(model, lightgbm.LGBMClassifier) if wrapped else None
    link, is_classifier = settled_link(_LINKS.get(objective), declared)
    if link is None or "sqrt" in options:
        raise refusal(f"the LightGBM objective {header.get('objective', 'custom')!r}")

    n_margins = int(header["num_tree_per_iteration"])
    scale = next(
        (float(each.partition(":")[2]) for each in options if each.startswith("sigmoid:")), 1.0
    )
    averaged = "average_output" in header
    if averaged:  # random-forest mode, whose raw score is still the sum
        scale /= len(blocks) // n_margins
    trees = [_tree(_fields(block), scale, i % n_margins) for i, block in enumerate(blocks)]
    names = booster.feature_name()
    unnamed = names == [f"Column_{place}" for place in range(len(names))]

    def predict(table: Any) -> Floats:
        predicted = np.asarray(booster.predict(table))
        return both_classes(predicted) if is_classifier else predicted

    classes = model.classes_ if wrapped and is_classifier else np.arange(max(2, n_margins))
    return Imported(
        trees,
        np.zeros(n_margins),
        link,
        len(names),
        None if unnamed else names,
        predict,
        lambda leaves: _with_leaves(model, wrapped, leaves),
        classes=classes if is_classifier else None,
        learning_rate=None if averaged else booster.params.get("learning_rate", 0.1),
        score_scale=1 / scale,
        categories=lambda declared: _categories(booster, header, declared),
    )


def _fields(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _tree(fields: dict[str, str], scale: float, output: int) -> RawTree:
    """LightGBM numbers splits and leaves apart. Here the leaves follow the splits."""
    if fields.get("is_linear") == "1":
        raise refusal("LightGBM's linear_tree: its leaves are not constants")

    def numbers(key: str, dtype: type = np.int64) -> Floats:
        return np.array(fields.get(key, "").split(), dtype=dtype)

    values, kinds = numbers("leaf_value", float), numbers("decision_type")
    threshold, n_splits = numbers("threshold", float), len(kinds)

    def padded(array: Floats, filler: float = 0) -> Floats:
        return np.concatenate([array, np.full(len(values), filler, dtype=array.dtype)])

    words, bounds = numbers("cat_threshold"), numbers("cat_boundaries")
    categorical = (kinds & _CATEGORICAL) != 0
    subsets = {
        int(node): (bits_set(words[slice(*bounds[int(threshold[node]) :][:2])]), True)
        for node in np.flatnonzero(categorical)
    }
    # A split that met no gaps in training takes one for a 0.
    learned = (kinds & (_ZERO_IS_GAP | _NAN_IS_GAP)) != 0
    default_left = np.where(learned, (kinds & _DEFAULT_LEFT) != 0, threshold >= 0) & ~categorical
    left, right = (
        np.where(c < 0, n_splits + ~c, c) for c in map(numbers, ("left_child", "right_child"))
    )
    return RawTree(
        padded(numbers("split_feature"), -1),
        padded(threshold),
        padded(left),
        padded(right),
        padded(default_left),
        np.concatenate([np.zeros(n_splits), values])[:, None],
        scale,
        output,
        subsets,
        padded(((kinds & _ZERO_IS_GAP) != 0) & ~categorical),
    )


def _categories(booster: Any, header: dict[str, str], declared: Categories) -> Categories:
    """LightGBM lists the categories of pandas' categorical columns, but not which columns."""
    listed = booster.pandas_categorical or []
    infos = header["feature_infos"].split()
    split_as_sets = {place for place, info in enumerate(infos) if info[0] not in "[n"}
    for features in (set(declared), split_as_sets | set(declared)):
        if len(features) == len(listed):
            return dict(zip(sorted(features), listed, strict=True))
    if listed:
        raise InputError(
            f"The LightGBM model was trained on {len(listed)} categorical columns, but it is "
            "unclear which. Give them the categorical dtype in the training table."
        )
    return {}


def _with_leaves(model: Any, wrapped: bool, leaves: Sequence[Floats]) -> Any:
    changed = copy.deepcopy(model)
    booster = changed.booster_ if wrapped else changed
    for tree, values in enumerate(leaves):
        for leaf, value in enumerate(values[:, 0].tolist()):
            booster.set_leaf_output(tree, leaf, value)
    return changed
