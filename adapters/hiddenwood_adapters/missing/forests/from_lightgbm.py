"""LightGBM's boosters and their scikit-learn wrappers, read from the text form of the model."""

import copy
import re
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.extras import require
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.missing.forests import aims
from hiddenwood_adapters.missing.forests.imported import (
    Imported,
    RawTree,
    bits_set,
    both_classes,
    refusal,
    settled_link,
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
_AIMS = {
    **dict.fromkeys(["regression", "binary", "multiclass", "multiclassova"], aims.MEAN),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], aims.POSITIVE_MEAN),
    **{name: aims.typical_value(name) for name in ("huber", "fair", "mape", "custom")},
    "cross_entropy": aims.MEAN_SHARE,
    "regression_l1": aims.MEDIAN,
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
        aim=_aim(header, text),
        categories=lambda frame: _categories(booster, header, frame),
    )


def _aim(header: dict[str, str], text: str) -> aims.Aim:
    objective, *options = header.get("objective", "custom").split()
    if objective == "quantile":
        alpha = re.search(r"\[alpha: (.*)\]", text)
        return aims.quantiles([float(alpha[1])]) if alpha else aims.score(objective)
    aim = _AIMS.get(objective) or aims.score(objective)
    if "sqrt" in options and not aim.purpose:
        return aims.typical_value(header["objective"])
    if aim is aims.POSITIVE_MEAN and "[boosting: gbdt]" in text and "_average: 1]" in text:
        # The first tree is marked as unshrunk when it starts from the mean, and not from an offset.
        is_from_mean = "\nshrinkage=1\n" in text
        aim = (
            aims.POSITIVE_MEAN_WITHOUT_OFFSET if is_from_mean else replace(aim, purpose="an offset")
        )
    return aim.constrained(map(int, header.get("monotone_constraints", "").split()))


def _class_weights(model: Any, classes: Any, text: str) -> ClassWeights:
    if "[is_unbalance: 1]" in text:
        return "balanced"
    positive = re.search(r"\[scale_pos_weight: (?!1\])(.*)\]", text)
    if positive and len(classes) == 2:
        return [1, float(positive[1])]
    return class_weight_of(model, classes)


def import_model(model: Any) -> Imported:
    booster = _booster(model)
    text, _, parameters = booster.model_to_string().partition("\nend of trees")
    head, *blocks = text.split("\nTree=")
    header = _fields(head)
    options = header.get("objective", "custom").split()[1:]
    link, _ = _link(model, header)
    if link is None or "sqrt" in options:
        raise refusal(f"the LightGBM objective {header.get('objective', 'custom')!r}")

    n_margins = int(header["num_tree_per_iteration"])
    scale = next(
        (float(each.partition(":")[2]) for each in options if each.startswith("sigmoid:")), 1.0
    )
    averaged = "average_output" in header
    if averaged:  # random-forest mode, whose raw score is still the sum
        scale /= len(blocks) // n_margins
    fields = [_fields(block) for block in blocks]
    trees = [_tree(own, scale, i % n_margins) for i, own in enumerate(fields)]

    rate = re.search(r"\[learning_rate: (.*)\]", parameters)  # under whichever alias it was given
    return Imported(
        trees,
        np.zeros(n_margins),
        link,
        booster.num_feature(),
        lambda leaves: _with_leaves(model, leaves),
        learning_rate=None if averaged else float(rate[1]) if rate else np.nan,
        score_scale=1 / scale,
        never_missing=_never_missing(fields),
    )


def _never_missing(trees: Sequence[dict[str, str]]) -> set[int]:
    """A numeric split records whether its feature had gaps."""
    return {
        int(feature)
        for fields in trees
        for feature, kind in zip(
            fields["split_feature"].split(), fields["decision_type"].split(), strict=True
        )
        if not int(kind) & (_CATEGORICAL | _ZERO_IS_GAP | _NAN_IS_GAP)
    }


def _booster(model: Any) -> Any:
    return model if isinstance(model, require("lightgbm").Booster) else model.booster_


def _link(model: Any, header: dict[str, str]) -> tuple[str | None, bool]:
    objective = header.get("objective", "custom").split()[0]
    declared = isinstance(model, require("lightgbm").LGBMClassifier)
    return settled_link(_LINKS.get(objective), None if _booster(model) is model else declared)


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


def _categories(booster: Any, header: dict[str, str], frame: Frame) -> Categories:
    """LightGBM lists the categories of pandas' categorical columns in turn, but not which columns.

    Where the table does not declare them all, its values tell.
    """
    listed = booster.pandas_categorical or []
    declared = [place for place in range(frame.n_columns) if frame.is_categorical(place)]
    if len(declared) == len(listed) or not listed:
        return dict(zip(declared, listed, strict=False))
    infos = header["feature_infos"].split()
    evidence = np.array(
        [_evidence(frame.distinct(place), info, listed) for place, info in enumerate(infos)]
    )
    evidence[declared] += 10
    readings = []
    for leaning in (1e-9, -1e-9):  # the two differ where the evidence leaves a tie
        leaned = evidence + leaning * np.arange(len(infos))[:, None]
        chosen = linear_sum_assignment(leaned, maximize=True)[0].tolist()
        readings.append(dict(zip(chosen, listed, strict=False)))
    first, second = (
        {place: own for place, own in each.items() if own != list(range(len(own)))}
        for each in readings
    )
    if first != second or (evidence[list(readings[0]), range(len(listed))] < -1).any():
        names = [(frame.names or range(len(infos)))[each] for each in sorted({*first, *second})]
        raise InputError(
            f"The LightGBM model was trained on {len(listed)} categorical column(s), but it is "
            f"unclear which: perhaps {listing(names)}. Give them the categorical dtype in the "
            "training table."
        )
    return readings[0]


def _evidence(values: list[Any], info: str, listed: list[list[Any]]) -> list[float]:
    """For each list, how much better a column's values fit it than they fit as plain numbers.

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
    booster.best_iteration = _booster(model).best_iteration  # lost in a copy
    for tree, values in enumerate(leaves):
        for leaf, value in enumerate(values[:, 0].tolist()):
            booster.set_leaf_output(tree, leaf, value)
    return changed
