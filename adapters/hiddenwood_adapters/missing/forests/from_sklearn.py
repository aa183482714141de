"""The importer for scikit-learn: its trees, forests, bagged trees and two gradient boostings.

`interface` takes any of its estimators, and reads the loss of linear models too.
"""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.tree import BaseDecisionTree, _utils

from hiddenwood.arrays import Floats, Ints
from hiddenwood.missing.expected.links import LINKS
from hiddenwood_adapters.missing.forests import objectives
from hiddenwood_adapters.missing.forests.imported import (
    ImportedModel,
    RawTree,
    bits_set,
    cannot_import,
    float32_threshold,
)
from hiddenwood_adapters.missing.forests.interface import Interface, by_convention, class_weight_of

_FORESTS = (
    ensemble.RandomForestRegressor,
    ensemble.RandomForestClassifier,
    ensemble.ExtraTreesRegressor,
    ensemble.ExtraTreesClassifier,
)
_BAGS = (ensemble.BaggingRegressor, ensemble.BaggingClassifier)
_BOOSTED = (ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier)
_HISTOGRAM = (ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier)
_LINKS = {"IdentityLink": "identity", "LogLink": "exp", "LogitLink": "sigmoid"}
_LINKS |= {"HalfLogitLink": "sigmoid", "MultinomialLogit": "softmax"}
_OBJECTIVES = {
    **dict.fromkeys(
        ["squared_error", "friedman_mse", "mse", "mean_squared_error", "l2"], objectives.MEAN
    ),
    **{
        name: objectives.positive_mean(power, has_no_offset=True)
        for name, power in objectives.POWERS.items()
    },
    "absolute_error": objectives.MEDIAN,
}


def interface(model: Any) -> Interface:
    """What can be known of an estimator without its trees: how to call it, and what it predicts."""
    monotone = getattr(model, "monotonic_cst", None)
    # With categorical features, a tree model has an encoder inside, which is its `inner_step`.
    found = replace(
        by_convention(model),
        objective=_objective(model).constrained(
            monotone.values() if isinstance(monotone, dict) else monotone
        ),
        inner_step=getattr(model, "_preprocessor", None),
    )
    if isinstance(model, ensemble.BaggingClassifier):  # Its members know the classes by position.
        places = range(model.n_classes_)
        return replace(found, class_weights=class_weight_of(model.estimator, places))
    return found


def _objective(model: Any) -> objectives.Objective:
    """A model that names no loss is taken to fit the mean, until labelled rows show otherwise."""
    if is_classifier(model):
        return objectives.MEAN
    if isinstance(model, linear_model.QuantileRegressor):
        return objectives.quantiles([model.quantile])
    if isinstance(model, linear_model.HuberRegressor):
        return objectives.typical_value("huber")
    if type(getattr(getattr(model, "_base_loss", None), "link", None)).__name__ == "LogLink":
        power = getattr(model, "power", 2 if isinstance(model, linear_model.GammaRegressor) else 1)
        return objectives.positive_mean(power, has_no_offset=True)
    is_tree = isinstance(model, (BaseDecisionTree, *_FORESTS))
    loss = model.criterion if is_tree else getattr(model, "loss", None)
    if loss is None:
        return objectives.MEAN
    level = getattr(model, "alpha" if isinstance(model, _BOOSTED) else "quantile", None)
    if loss == "quantile" and level is not None:
        return objectives.quantiles([level])
    name = loss if isinstance(loss, str) else type(loss).__name__
    return _OBJECTIVES.get(name) or objectives.typical_value(name)


def import_model(model: Any) -> ImportedModel:
    if isinstance(model, (BaseDecisionTree, *_FORESTS, *_BAGS)):
        return _averaged(model)
    if isinstance(model, _BOOSTED):
        return _boosted(model)
    if isinstance(model, _HISTOGRAM):
        return _histogram(model)
    raise cannot_import(f"a {type(model).__name__}: it is no sum or average of trees")


def _described(model: Any, trees: Sequence[RawTree], base: Floats, link: str) -> ImportedModel:
    """The trees as an `ImportedModel`, whose margin is `base` plus the sum of their leaves.

    If no split shows that training met gaps, the mean of the training targets is recorded. Callers
    use it to find out whether the model was trained on a table with its gaps, or with them filled.
    """
    if isinstance(model, _HISTOGRAM):
        sizes = [each.nodes["count"] for stage in model._predictors for each in stage]
    else:
        sizes = [member.tree_.n_node_samples for member in _members(model)]
    has_learned = any(map(_has_learned_default, trees, sizes))
    # Boosting starts from the mean, and a tree that is no part of a booster holds it at its root.
    is_boosted = isinstance(model, _BOOSTED + _HISTOGRAM)
    start = base if is_boosted else np.sum([tree.scale * tree.values[0] for tree in trees], axis=0)
    return ImportedModel(
        trees,
        base,
        link,
        model.n_features_in_,
        with_leaves=lambda leaves: _with_leaves(model, leaves),
        mean_target=None if has_learned else LINKS[link](start[None])[0],
    )


def _has_learned_default(tree: RawTree, n_rows: Ints) -> bool:
    """Whether any split shows that it met gaps. `n_rows` has each node's training rows.

    A split that met none sends a gap to its larger child. One with an infinite threshold parts the
    gaps from all values.
    """
    n_left, n_right = n_rows[tree.left], n_rows[tree.right]
    goes_to_smaller = np.where(tree.default_left, n_left < n_right, n_right < n_left)
    return bool((goes_to_smaller | np.isinf(tree.threshold))[tree.feature >= 0].any())


def _members(model: Any) -> list[Any]:
    """The single trees of any model but a histogram booster."""
    if isinstance(model, BaseDecisionTree):
        return [model]
    return list(model.estimators_.ravel() if isinstance(model, _BOOSTED) else model.estimators_)


def _tree(member: Any, scale: float, features: Ints | None = None) -> RawTree:
    """`features` leads from the member's own features to the model's, where they differ."""
    if not isinstance(member, BaseDecisionTree):
        raise cannot_import(f"a bag of {type(member).__name__}: only single trees can be bagged")
    tree = member.tree_
    feature = tree.feature if features is None else features[np.maximum(tree.feature, 0)]
    return RawTree(
        np.where(tree.children_left < 0, -1, feature),
        float32_threshold(tree.threshold),
        tree.children_left,
        tree.children_right,
        tree.missing_go_to_left.astype(bool),
        tree.value.reshape(tree.node_count, -1),
        scale,
        subsets=_subsets(tree),
    )


def _subsets(tree: Any) -> dict[int, tuple[Sequence[int], bool]]:
    """For each categorical split, the category codes that go left, and True to say so.

    scikit-learn 1.10 stores either a bitset of those codes, or a seed with which it hashes them.
    Trees of earlier versions have no such splits.
    """
    counts = getattr(tree, "_n_categories", np.zeros(tree.n_features))
    subsets: dict[int, tuple[Sequence[int], bool]] = {}
    is_categorical = (tree.children_left >= 0) & (counts[np.maximum(tree.feature, 0)] > 0)
    for node in np.flatnonzero(is_categorical):
        words, codes = tree._left_cat_bitset[node], range(counts[tree.feature[node]])
        if tree.split_kind[node] == _utils.SPLIT_CATEGORICAL_HASH:
            left = [code for code in codes if _utils._py_mix_uint32(int(words[0]) ^ code) & 1]
        elif tree.split_kind[node] == _utils.SPLIT_CATEGORICAL_BITSET:
            left = bits_set(words)
        else:
            continue
        subsets[int(node)] = left, True
    return subsets


def _averaged(model: Any) -> ImportedModel:
    """A single tree, a forest or a bag. A classifier's leaves hold the shares of its classes."""
    if is_classifier(model) and getattr(model, "n_outputs_", 1) > 1:
        raise cannot_import(f"a {type(model).__name__} with several outputs")
    members = _members(model)
    if isinstance(model, _BAGS) and any(getattr(each, "_preprocessor", None) for each in members):
        raise cannot_import(
            "a bag of trees with categorical_features: each codes them in its own way"
        )
    features = getattr(model, "estimators_features_", [None] * len(members))
    if getattr(model, "_preprocessor", None) is not None:
        # The inner encoder moves the categorical columns to the front.
        encoded_order = np.argsort(~model.is_categorical_, kind="stable")
        moved_to = np.argsort(encoded_order)
        features = [moved_to] * len(members)
    trees = [
        _tree(each, 1 / len(members), own) for each, own in zip(members, features, strict=True)
    ]
    if isinstance(model, ensemble.BaggingClassifier):  # A member may not have met every class.
        every_class = np.eye(model.n_classes_)
        trees = [
            replace(tree, values=tree.values @ every_class[member.classes_.astype(int)])
            for tree, member in zip(trees, members, strict=True)
        ]
    return _described(model, trees, np.zeros(trees[0].values.shape[1]), "identity")


def _boosted(model: Any) -> ImportedModel:
    if not isinstance(model.init_, str | DummyRegressor | DummyClassifier):
        raise cannot_import(f"the init estimator {type(model.init_).__name__}: it is no constant")
    link = type(model._loss.link).__name__
    # Under the exponential loss, the raw score is half of the log-odds.
    stretch = 2.0 if link == "HalfLogitLink" else 1.0
    trees = [
        replace(_tree(member, stretch * model.learning_rate), output=output)
        for stage in model.estimators_
        for output, member in enumerate(stage)
    ]
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_), dtype=np.float32))[0]
    described = _described(model, trees, stretch * base, _LINKS[link])
    return replace(described, learning_rate=model.learning_rate, score_scale=1 / stretch)


def _histogram(model: Any) -> ImportedModel:
    trees = [
        _histogram_tree(predictor, output)
        for stage in model._predictors
        for output, predictor in enumerate(stage)
    ]
    link = _LINKS[type(model._loss.link).__name__]
    described = _described(model, trees, model._baseline_prediction.ravel(), link)
    return replace(described, learning_rate=model.learning_rate)


def _histogram_tree(predictor: Any, output: int) -> RawTree:
    nodes, bitsets = predictor.nodes, predictor.raw_left_cat_bitsets
    categorical = np.flatnonzero(nodes["is_categorical"] & ~nodes["is_leaf"]).tolist()
    return RawTree(
        np.where(nodes["is_leaf"], -1, nodes["feature_idx"]),
        nodes["num_threshold"],
        nodes["left"],
        nodes["right"],
        nodes["missing_go_to_left"].astype(bool),
        nodes["value"][:, None],
        output=output,
        subsets={n: (bits_set(bitsets[nodes["bitset_idx"][n]]), True) for n in categorical},
    )


def _with_leaves(model: Any, leaves: Sequence[Floats]) -> Any:
    """A copy of the model with other leaves."""
    changed = copy.deepcopy(model)
    if isinstance(changed, _HISTOGRAM):
        predictors = [predictor for stage in changed._predictors for predictor in stage]
        for predictor, values in zip(predictors, leaves, strict=True):
            predictor.nodes["value"][predictor.nodes["is_leaf"] != 0] = values[:, 0]
        return changed
    for member, values in zip(_members(changed), leaves, strict=True):
        tree = member.tree_
        if values.shape[1] != tree.value[0].size:
            raise cannot_import("new leaves in a bagged tree that has not met every class")
        tree.value[tree.children_left < 0] = values.reshape(-1, *tree.value.shape[1:])
    return changed
