"""scikit-learn's trees, forests, bagged trees and two kinds of gradient boosting."""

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
from hiddenwood_adapters.missing.forests import aims
from hiddenwood_adapters.missing.forests.imported import (
    Imported,
    RawTree,
    bits_set,
    float32_threshold,
    refusal,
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
_AIMS = {
    **dict.fromkeys(
        ["squared_error", "friedman_mse", "mse", "mean_squared_error", "l2"], aims.MEAN
    ),
    **dict.fromkeys(["poisson", "gamma"], aims.POSITIVE_MEAN_WITHOUT_OFFSET),
    "absolute_error": aims.MEDIAN,
}


def interface(model: Any) -> Interface:
    """A tree model's inner step codes the categorical columns, and moves them to the front."""
    monotone = getattr(model, "monotonic_cst", None)
    found = replace(
        by_convention(model),
        aim=_aim(model).constrained(monotone.values() if isinstance(monotone, dict) else monotone),
        inner_step=getattr(model, "_preprocessor", None),
    )
    if isinstance(model, ensemble.BaggingClassifier):  # its members know the classes by place
        places = range(model.n_classes_)
        return replace(found, class_weights=class_weight_of(model.estimator, places))
    return found


def _aim(model: Any) -> aims.Aim:
    """A model that names no loss is taken to fit the mean, until labelled rows show otherwise."""
    if is_classifier(model):
        return aims.MEAN
    if isinstance(model, linear_model.QuantileRegressor):
        return aims.quantiles([model.quantile])
    if isinstance(model, linear_model.HuberRegressor):
        return aims.typical_value("huber")
    if type(getattr(getattr(model, "_base_loss", None), "link", None)).__name__ == "LogLink":
        return aims.POSITIVE_MEAN_WITHOUT_OFFSET  # a Poisson, gamma or Tweedie regression
    is_tree = isinstance(model, (BaseDecisionTree, *_FORESTS))
    loss = model.criterion if is_tree else getattr(model, "loss", None)
    if loss is None:
        return aims.MEAN
    level = getattr(model, "alpha" if isinstance(model, _BOOSTED) else "quantile", None)
    if loss == "quantile" and level is not None:
        return aims.quantiles([level])
    name = loss if isinstance(loss, str) else type(loss).__name__
    return _AIMS.get(name) or aims.typical_value(name)


def import_model(model: Any) -> Imported:
    if isinstance(model, (BaseDecisionTree, *_FORESTS, *_BAGS)):
        return _averaged(model)
    if isinstance(model, _BOOSTED):
        return _boosted(model)
    if isinstance(model, _HISTOGRAM):
        return _histogram(model)
    raise refusal(f"a {type(model).__name__}: it is no sum or average of trees")


def _described(model: Any, trees: Sequence[RawTree], base: Floats, link: str) -> Imported:
    if isinstance(model, _HISTOGRAM):
        sizes = [each.nodes["count"] for stage in model._predictors for each in stage]
    else:
        sizes = [member.tree_.n_node_samples for member in _members(model)]
    has_learned = any(map(_has_learned_default, trees, sizes))
    # Boosting starts from the mean, and a tree that is no part of a booster holds it at its root.
    is_boosted = isinstance(model, _BOOSTED + _HISTOGRAM)
    start = base if is_boosted else np.sum([tree.scale * tree.values[0] for tree in trees], axis=0)
    return Imported(
        trees,
        base,
        link,
        model.n_features_in_,
        with_leaves=lambda leaves: _with_leaves(model, leaves),
        mean_target=None if has_learned else LINKS[link](start[None])[0],
    )


def _has_learned_default(tree: RawTree, n_rows: Ints) -> bool:
    """Untrained, a gap goes to the larger child. An infinite threshold sets the gaps apart."""
    n_left, n_right = n_rows[tree.left], n_rows[tree.right]
    goes_to_smaller = np.where(tree.default_left, n_left < n_right, n_right < n_left)
    return bool((goes_to_smaller | np.isinf(tree.threshold))[tree.feature >= 0].any())


def _members(model: Any) -> list[Any]:
    if isinstance(model, BaseDecisionTree):
        return [model]
    return list(model.estimators_.ravel() if isinstance(model, _BOOSTED) else model.estimators_)


def _tree(member: Any, scale: float, features: Ints | None = None) -> RawTree:
    if not isinstance(member, BaseDecisionTree):
        raise refusal(f"a bag of {type(member).__name__}: only single trees can be bagged")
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
    """The categorical splits of scikit-learn 1.10: a set of codes, or a seed to hash them with."""
    counts = getattr(tree, "_n_categories", np.zeros(tree.n_features))
    subsets: dict[int, tuple[Sequence[int], bool]] = {}
    for node in np.flatnonzero(
        (tree.children_left >= 0) & (counts[np.maximum(tree.feature, 0)] > 0)
    ):
        words, codes = tree._left_cat_bitset[node], range(counts[tree.feature[node]])
        if tree.split_kind[node] == _utils.SPLIT_CATEGORICAL_HASH:
            left = [code for code in codes if _utils._py_mix_uint32(int(words[0]) ^ code) & 1]
        elif tree.split_kind[node] == _utils.SPLIT_CATEGORICAL_BITSET:
            left = bits_set(words)
        else:
            continue
        subsets[int(node)] = left, True
    return subsets


def _averaged(model: Any) -> Imported:
    if is_classifier(model) and getattr(model, "n_outputs_", 1) > 1:
        raise refusal(f"a {type(model).__name__} with several outputs")
    members = _members(model)
    if isinstance(model, _BAGS) and any(getattr(each, "_preprocessor", None) for each in members):
        raise refusal("a bag of trees with categorical_features: each codes them in its own way")
    features = getattr(model, "estimators_features_", [None] * len(members))
    if getattr(model, "_preprocessor", None) is not None:
        features = [np.argsort(np.argsort(~model.is_categorical_, kind="stable"))] * len(members)
    trees = [
        _tree(each, 1 / len(members), own) for each, own in zip(members, features, strict=True)
    ]
    if isinstance(model, ensemble.BaggingClassifier):  # a member may not have met every class
        every_class = np.eye(model.n_classes_)
        trees = [
            replace(tree, values=tree.values @ every_class[member.classes_.astype(int)])
            for tree, member in zip(trees, members, strict=True)
        ]
    return _described(model, trees, np.zeros(trees[0].values.shape[1]), "identity")


def _boosted(model: Any) -> Imported:
    if not isinstance(model.init_, str | DummyRegressor | DummyClassifier):
        raise refusal(f"the init estimator {type(model.init_).__name__}: it is no constant")
    link = type(model._loss.link).__name__
    stretch = 2.0 if link == "HalfLogitLink" else 1.0  # the exponential loss
    trees = [
        replace(_tree(member, stretch * model.learning_rate), output=output)
        for stage in model.estimators_
        for output, member in enumerate(stage)
    ]
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_), dtype=np.float32))[0]
    described = _described(model, trees, stretch * base, _LINKS[link])
    return replace(described, learning_rate=model.learning_rate, score_scale=1 / stretch)


def _histogram(model: Any) -> Imported:
    trees = []
    for stage in model._predictors:
        for output, predictor in enumerate(stage):
            nodes = predictor.nodes
            subsets = {
                int(node): (
                    bits_set(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]),
                    True,
                )
                for node in np.flatnonzero(nodes["is_categorical"] & ~nodes["is_leaf"])
            }
            trees.append(
                RawTree(
                    np.where(nodes["is_leaf"], -1, nodes["feature_idx"]),
                    nodes["num_threshold"],
                    nodes["left"],
                    nodes["right"],
                    nodes["missing_go_to_left"].astype(bool),
                    nodes["value"][:, None],
                    output=output,
                    subsets=subsets,
                )
            )
    link = _LINKS[type(model._loss.link).__name__]
    described = _described(model, trees, model._baseline_prediction.ravel(), link)
    return replace(described, learning_rate=model.learning_rate)


def _with_leaves(model: Any, leaves: Sequence[Floats]) -> Any:
    changed = copy.deepcopy(model)
    if isinstance(changed, _HISTOGRAM):
        predictors = [predictor for stage in changed._predictors for predictor in stage]
        for predictor, values in zip(predictors, leaves, strict=True):
            predictor.nodes["value"][predictor.nodes["is_leaf"] != 0] = values[:, 0]
        return changed
    for member, values in zip(_members(changed), leaves, strict=True):
        tree = member.tree_
        if values.shape[1] != tree.value[0].size:
            raise refusal("new leaves in a bagged tree that has not met every class")
        tree.value[tree.children_left < 0] = values.reshape(-1, *tree.value.shape[1:])
    return changed
