"""The importer for LightGBM: its boosters, their scikit-learn wrappers, and its files.

All is read from the text that a booster writes of itself. That has a header and a block for each
tree, all of ``key=value`` lines, and then the training options as ``[key: value]``.
"""

import copy
import re
from collections.abc import Sequence
from dataclasses import replace
from enum import IntFlag
from numbers import Real
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.missing.forests import objectives
from hiddenwood_adapters.missing.forests.imported import (
    ImportedModel,
    RawTree,
    bits_set,
    both_classes,
    cannot_import,
    link_and_kind,
)
from hiddenwood_adapters.missing.forests.interface import (
    Categories,
    ClassWeights,
    Interface,
    class_weight_of,
)
from hiddenwood_adapters.missing.frames.frame import Frame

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
_OBJECTIVES = {
    **dict.fromkeys(["regression", "binary", "multiclass", "multiclassova"], objectives.MEAN),
    **{name: objectives.positive_mean(power) for name, power in objectives.POWERS.items()},
    **{name: objectives.typical_value(name) for name in ("huber", "fair", "mape", "custom")},
    "cross_entropy": objectives.MEAN_SHARE,
    "regression_l1": objectives.MEDIAN,
}


class _Decision(IntFlag):
    """The bits of a split's `decision_type`."""

    CATEGORICAL = 1
    DEFAULT_LEFT = 2
    ZERO_IS_GAP = 4
    NAN_IS_GAP = 8


def load_file(content: bytes) -> Any:
    if b"\nend of trees" not in content:
        raise InputError("the LightGBM model is cut short.")
    # Given tree sizes, LightGBM parses on threads, where an error in the file aborts the process.
    lines = content.decode().replace("\r\n", "\n").split("\n")
    text = "\n".join(line for line in lines if not line.startswith("tree_sizes="))
    return require("lightgbm").Booster(model_str=text)


def interface(model: Any) -> Interface:
    booster = _booster(model)
    wrapped = booster is not model
    text = booster.model_to_string(num_iteration=1)
    header = _fields(text.partition("\nTree=")[0])
    is_classifier = _link(model, header)[1]
    if not wrapped and header.get("objective", "").startswith("multiclassova"):
        is_classifier = True

    def predict(table: Any) -> Floats:
        if wrapped:
            return np.asarray(model.predict_proba(table) if is_classifier else model.predict(table))
        predicted = np.asarray(booster.predict(table))
        return both_classes(predicted) if is_classifier else predicted

    names, n_margins = booster.feature_name(), int(header["num_tree_per_iteration"])
    classes = model.classes_ if wrapped and is_classifier else np.arange(max(2, n_margins))
    return Interface(
        len(names),
        None if names == [f"Column_{place}" for place in range(len(names))] else names,
        predict,
        classes if is_classifier else None,
        is_bare=not wrapped,
        class_weights=_class_weights(model, classes, text) if is_classifier else None,
        objective=_objective(header, text),
        categories=lambda frame: _categories(booster, header, frame),
    )


def _objective(header: dict[str, str], text: str) -> objectives.Objective:
    loss, *options = header.get("objective", "custom").split()
    if loss == "quantile":
        alpha = _option(text, "alpha")
        return objectives.quantiles([float(alpha)]) if alpha else objectives.score(loss)
    objective = _OBJECTIVES.get(loss) or objectives.score(loss)
    if loss == "tweedie":
        objective = objectives.positive_mean(float(_option(text, "tweedie_variance_power") or 1.5))
    if "sqrt" in options and not objective.trained_for:  # It fitted the root of the target.
        return replace(objectives.typical_value(header["objective"]), offset_link=None)
    # The second text is the end of the option boost_from_average.
    if objective.power and "[boosting: gbdt]" in text and "_average: 1]" in text:
        # The first tree is marked as unshrunk if it starts from the mean, and not from an offset.
        is_unshrunk = "\nshrinkage=1\n" in text
        objective = replace(objective, has_no_offset=is_unshrunk, needs_offset=not is_unshrunk)
    return objective.constrained(map(int, header.get("monotone_constraints", "").split()))


def _option(text: str, name: str) -> str | None:
    """A training option, under whichever alias it was given. An old file may have none."""
    found = re.search(rf"\[{name}: (.*)\]", text)
    return found[1] if found else None


def _class_weights(model: Any, classes: Any, text: str) -> ClassWeights:
    if "[is_unbalance: 1]" in text:
        return "balanced"
    positive = float(_option(text, "scale_pos_weight") or 1)
    if positive != 1 and len(classes) == 2:
        return [1, positive]
    return class_weight_of(model, classes)


def import_model(model: Any) -> ImportedModel:
    booster = _booster(model)
    text, _, parameters = booster.model_to_string().partition("\nend of trees")
    head, *blocks = text.split("\nTree=")
    header = _fields(head)
    options = header.get("objective", "custom").split()[1:]
    link, _ = _link(model, header)
    if link is None or "sqrt" in options:
        raise cannot_import(f"the LightGBM objective {header.get('objective', 'custom')!r}")

    n_margins = int(header["num_tree_per_iteration"])
    slopes = (each.removeprefix("sigmoid:") for each in options if each.startswith("sigmoid:"))
    scale, is_forest = float(next(slopes, 1)), "average_output" in header
    if is_forest:  # In random-forest mode, the raw score is still the sum of the trees.
        scale /= len(blocks) // n_margins
    fields = [_fields(block) for block in blocks]
    trees = [_tree(own, scale, place % n_margins) for place, own in enumerate(fields)]
    return ImportedModel(
        trees,
        np.zeros(n_margins),
        link,
        booster.num_feature(),
        lambda leaves: _with_leaves(model, leaves),
        learning_rate=None if is_forest else float(_option(parameters, "learning_rate") or "nan"),
        score_scale=1 / scale,
        never_missing=_never_missing(fields),
    )


def _never_missing(trees: Sequence[dict[str, str]]) -> set[int]:
    """The features that had no gaps in training. Any numeric split on one records that."""
    return {
        int(feature)
        for fields in trees
        for feature, kind in zip(
            fields["split_feature"].split(), fields["decision_type"].split(), strict=True
        )
        if int(kind) in (0, _Decision.DEFAULT_LEFT)
    }


def _booster(model: Any) -> Any:
    return model if isinstance(model, require("lightgbm").Booster) else model.booster_


def _link(model: Any, header: dict[str, str]) -> tuple[str | None, bool]:
    """The link, and whether the model is a classifier."""
    objective = header.get("objective", "custom").split()[0]
    declared = isinstance(model, require("lightgbm").LGBMClassifier)
    return link_and_kind(_LINKS.get(objective), None if _booster(model) is model else declared)


def _fields(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def _tree(fields: dict[str, str], scale: float, output: int) -> RawTree:
    """LightGBM numbers splits and leaves apart. Here the leaves follow the splits."""
    if fields.get("is_linear") == "1":
        raise cannot_import("LightGBM's linear_tree: its leaves are not constants")

    def numbers(key: str, dtype: type = np.int64) -> Floats:
        return np.array(fields.get(key, "").split(), dtype=dtype)

    values, kinds = numbers("leaf_value", float), numbers("decision_type")
    threshold, n_splits = numbers("threshold", float), len(kinds)

    def padded(array: Floats, filler: float = 0) -> Floats:
        """From an array by split to one by node."""
        return np.concatenate([array, np.full(len(values), filler, dtype=array.dtype)])

    def children(key: str) -> Floats:
        """The child -1 is the first leaf, -2 the second, and so on."""
        return padded(np.where(numbers(key) < 0, n_splits - 1 - numbers(key), numbers(key)))

    is_categorical, goes_left, zero_is_gap, nan_is_gap = ((kinds & bit) != 0 for bit in _Decision)
    # A categorical split's threshold is the number of its bitset, which has the codes that go left.
    bitsets = np.split(numbers("cat_threshold"), numbers("cat_boundaries")[1:])
    subsets = {
        node: (bits_set(bitsets[int(threshold[node])]), True)
        for node in np.flatnonzero(is_categorical).tolist()
    }
    # A split that met no gaps in training takes one for a 0.
    default_left = np.where(zero_is_gap | nan_is_gap, goes_left, threshold >= 0)
    return RawTree(
        padded(numbers("split_feature"), -1),
        padded(threshold),
        children("left_child"),
        children("right_child"),
        padded(default_left & ~is_categorical),
        np.concatenate([np.zeros(n_splits), values])[:, None],
        scale,
        output,
        subsets,
        padded(zero_is_gap & ~is_categorical),
    )


def _categories(booster: Any, header: dict[str, str], frame: Frame) -> Categories:
    """By feature, the categories of the columns that had pandas' categorical dtype in training.

    LightGBM stores those lists in turn, but not which columns they belong to. If the table does not
    have as many categorical columns, each list is assigned to a column whose values fit it. Where
    two assignments fit equally well and differ in effect, the table is refused.
    """
    listed = booster.pandas_categorical or []
    declared = [place for place in range(frame.n_columns) if frame.is_categorical(place)]
    if len(declared) == len(listed) or not listed:
        return dict(zip(declared, listed, strict=False))
    infos = header["feature_infos"].split()
    evidence = np.array(
        [_evidence(frame.distinct(place), info, listed) for place, info in enumerate(infos)]
    )
    evidence[declared] += 10  # A dtype outweighs any evidence from the values, which is at most 1.
    readings = []
    for leaning in (1e-9, -1e-9):  # Ties go to the last columns, and then to the first.
        leaned = evidence + leaning * np.arange(len(infos))[:, None]
        chosen = linear_sum_assignment(leaned, maximize=True)[0].tolist()
        readings.append(dict(zip(chosen, listed, strict=False)))
    # A list 0, 1, 2, ... codes each value as itself, so it makes no difference where it goes.
    first, second = (
        {place: own for place, own in each.items() if own != list(range(len(own)))}
        for each in readings
    )
    if first != second or (evidence[list(readings[0]), range(len(listed))] < -1).any():
        names = [frame.keys[each] for each in sorted({*first, *second})]
        raise InputError(
            f"The LightGBM model was trained on {len(listed)} categorical column(s), but it is "
            f"unclear which: perhaps {listing(names)}. Give them the categorical dtype in the "
            "training table."
        )
    return readings[0]


def _evidence(values: list[Any], info: str, listed: list[list[Any]]) -> list[float]:
    """For each list, how much better a column's values fit it than they fit as plain numbers.

    That is a difference of two shares of the values, or -100 if the list cannot be the column's.
    `info` is what training saw: a range "[0:2]", a set of codes "-1:0:1", or "none".
    """
    is_set = info[0] not in "[n"
    trained = np.array(info.strip("[]").split(":") if info != "none" else [], dtype=float)
    numbers = np.array([each if isinstance(each, Real) else np.nan for each in values], dtype=float)
    low, high = trained.min(initial=np.inf), trained.max(initial=-np.inf)
    as_plain = np.isin(numbers, trained) if is_set else (low <= numbers) & (numbers <= high)
    found = []
    for own in listed:
        as_coded = Labels(own).codes(values) >= 0
        possible = high < len(own) and not (trained % 1).any() and (as_coded.any() or not values)
        gain = (as_coded.sum() - as_plain.sum()) / max(len(values), 1) + 1e-3 * is_set
        found.append(gain if possible else -100.0)
    return found


def _with_leaves(model: Any, leaves: Sequence[Floats]) -> Any:
    changed = copy.deepcopy(model)
    booster = _booster(changed)
    booster.best_iteration = _booster(model).best_iteration  # A copy loses it.
    for tree, values in enumerate(leaves):
        for leaf, value in enumerate(values[:, 0].tolist()):
            booster.set_leaf_output(tree, leaf, value)
    return changed
