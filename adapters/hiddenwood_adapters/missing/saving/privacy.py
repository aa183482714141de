"""Taking out of a model, before it is saved, the rare categories that it has no use for.

The density and the boosters of `adapt` treat all of a column's rare categories alike. Where the
model cannot tell them apart either, their names are replaced by stand-ins, and any value without a
name is taken for one of them. No prediction for a training category changes.
"""

from dataclasses import replace

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.missing.expected.forest import Forest
from hiddenwood_adapters.missing.frames.unnamed import with_stand_ins
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.trees import TreePredictor


def without_rare_names(predictor: Predictor) -> Predictor:
    """The predictor as it is to be saved. It is not for predicting with."""
    for column in predictor.density.categorical_columns():
        if isinstance(predictor, TreePredictor) and _holds_ids(predictor, column):
            predictor = _ids_as_categories(predictor, column)
        if column in predictor.columns.unnamed:  # it was loaded, and has lost those names already
            continue
        if predictor.columns.categories[column] is None:
            predictor = _without_rare_numbers(predictor, column)
        elif len(alike := _alike(predictor, column)):
            predictor = predictor.with_columns(predictor.columns.with_unnamed(column, alike))
    return predictor


def _alike(predictor: Predictor, column: int) -> Ints:
    """The largest set of rare categories that take the same branches at every split.

    A category whose branches no other one shares is left out: the model tells it apart.
    """
    rare = predictor.rare_and_untold(column).astype(np.intp)
    if not (len(rare) and isinstance(predictor, TreePredictor)):
        return rare
    codes = np.arange(len(predictor.columns.categories[column] or ()))
    kind = _kinds(predictor.expectation.forest, column, codes)
    rare = rare[np.bincount(kind)[kind[rare]] > 1]
    commonest = np.bincount(kind[rare], minlength=1).argmax()
    return np.asarray(rare[kind[rare] == commonest])


def _kinds(forest: Forest, column: int, values: Floats) -> Ints:
    """A number for each of a column's values, shared by those that no split tells apart."""
    kind, cells = np.zeros(len(values), np.intp), np.searchsorted(forest.edges[column], values)
    nodes = np.flatnonzero(forest.column == column)
    for node in nodes[np.unique(forest.cut[nodes], return_index=True)[1]].tolist():
        kind = np.unique(2 * kind + forest.goes_left(node, cells), return_inverse=True)[1]
    return kind


def _without_rare_numbers(predictor: Predictor, column: int) -> Predictor:
    """For numbers that are categories to the density, but reach the model as they are."""
    values = predictor.density.bins_of(column).values
    hidden = np.flatnonzero(np.isin(values, predictor.rare_and_untold(column)))
    return predictor.with_values(column, np.array(with_stand_ins(values.tolist(), hidden)))


def _holds_ids(predictor: TreePredictor, column: int) -> bool:
    """Whether the model takes a column's whole numbers as codes, and some of them are rare."""
    columns = predictor.columns
    if (domain := columns.domains.get(column)) is None or columns.gap_marker is not None:
        return False
    is_whole = (domain[:, 0] == domain[:, 1]).all()
    return bool(is_whole and predictor.density.bins_of(column).n_rare)


def _ids_as_categories(predictor: TreePredictor, column: int) -> TreePredictor:
    """Codes stand in the forest's thresholds too. As categories, they stand in one list only."""
    columns, values = predictor.columns, predictor.density.bins_of(column).values
    codes = np.union1d(columns.domains[column][:, 0], values)

    def by_place(forest: Forest) -> Forest:
        edges = np.searchsorted(codes, forest.edges[column], side="right") - 0.5
        return forest.with_edges({column: edges})

    corrections = tuple(
        replace(own, boosters=tuple(replace(b, forest=by_place(b.forest)) for b in own.boosters))
        for own in predictor.corrections
    )
    expectation = replace(predictor.expectation, forest=by_place(predictor.expectation.forest))
    categories = list(columns.categories)
    categories[column] = tuple(map(int, codes))
    domains = {each: own for each, own in columns.domains.items() if each != column}
    return (
        replace(predictor, expectation=expectation, corrections=corrections)
        .with_values(column, np.searchsorted(codes, values).astype(np.float64))
        .with_columns(replace(columns, categories=tuple(categories), domains=domains))
    )
