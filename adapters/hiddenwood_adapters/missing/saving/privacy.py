"""Taking out of a model, before it is saved, the rare categories that it has no use for.

The density and the boosters of `adapt` treat all of a column's rare categories alike. Where the
model cannot tell them apart either, their names are replaced by stand-ins. If the model answers
them as it does any unseen category, nothing more is needed. Otherwise a short checksum of each
tells it from a misspelling. No prediction for a training category changes.
"""

from dataclasses import replace

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.missing.expected.forest import Forest
from hiddenwood_adapters.missing.frames.unnamed import Unnamed, with_stand_ins
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.trees import TreePredictor


def without_rare_names(predictor: Predictor) -> Predictor:
    """The predictor as it is to be saved. It is not for predicting with."""
    for column in predictor.density.categorical_columns():
        if isinstance(predictor, TreePredictor) and _holds_ids(predictor, column):
            predictor = _ids_as_categories(predictor, column)
        if column in predictor.columns.unnamed:  # It was loaded, and has lost those names already.
            continue
        if predictor.columns.categories[column] is None:
            predictor = _without_rare_numbers(predictor, column)
        elif (unnamed := _unnamed(predictor, column)).places:
            columns = predictor.columns
            names = with_stand_ins(columns.categories[column] or (), unnamed.places)
            columns = replace(columns, unnamed={**columns.unnamed, column: unnamed})
            predictor = predictor.with_columns(columns.with_categories(column, names))
    return predictor


def _unnamed(predictor: Predictor, column: int) -> Unnamed:
    """The largest set of rare categories that take the same branches at every split.

    A category whose branches no other one shares is left out: the model tells it apart.
    """
    rare = predictor.removable_categories(column).astype(np.intp)
    if not (len(rare) and isinstance(predictor, TreePredictor)):
        return Unnamed(rare.tolist())
    forest, categories = predictor.expectation.forest, predictor.columns.categories[column] or ()
    other = predictor.columns.others.get(column)  # the value that stands for all unseen ones
    codes = np.append(np.arange(len(categories)), [] if other is None else other)
    kind = _branch_groups(forest, column, codes)
    is_shared = np.bincount(kind) > 1
    rare = rare[is_shared[kind[rare]]]
    commonest = np.bincount(kind[rare], minlength=1).argmax()
    places = rare[kind[rare] == commonest].tolist()
    is_unread = not (forest.column == column).any()
    if is_unread or (other is not None and kind[-1] == commonest):
        return Unnamed(places)
    return Unnamed.with_checksums(categories, places)


def _branch_groups(forest: Forest, column: int, values: Floats) -> Ints:
    """A number for each of a column's values, shared by those that no split tells apart."""
    kind, cells = np.zeros(len(values), np.intp), np.searchsorted(forest.edges[column], values)
    nodes = np.flatnonzero(forest.column == column)
    _, distinct = np.unique(forest.cut[nodes], return_index=True)
    for node in nodes[distinct].tolist():  # Each split parts every kind in two.
        _, kind = np.unique(2 * kind + forest.goes_left(node, cells), return_inverse=True)
    return kind


def _without_rare_numbers(predictor: Predictor, column: int) -> Predictor:
    """Replace a column's needless rare numbers by made-up ones.

    This is for numbers that are categories to the density, but reach the model as they are.
    """
    values = predictor.density.bins_of(column).values
    hidden = np.flatnonzero(np.isin(values, predictor.removable_categories(column)))
    return predictor.with_values(column, np.array(with_stand_ins(values.tolist(), hidden)))


def _holds_ids(predictor: TreePredictor, column: int) -> bool:
    """Whether the model takes a column's numbers as codes, and some of them are rare."""
    if (domain := predictor.columns.domains.get(column)) is None:
        return False
    is_of_codes = np.isclose(domain[:, 0], domain[:, 1], rtol=1e-6, atol=0).all()
    return bool(is_of_codes and predictor.density.bins_of(column).n_rare)


def _ids_as_categories(predictor: TreePredictor, column: int) -> TreePredictor:
    """Turn a numeric column of codes into a categorical one, so that codes can be left unnamed.

    As numbers, the codes also show in the thresholds of the forest and of the corrections. Those
    are restated in terms of each code's position, and the codes then stand only in the categories.
    """
    columns, values = predictor.columns, predictor.density.bins_of(column).values
    domain = columns.domains[column]
    codes = domain.mean(axis=1)  # Each row of the domain is one code, give or take rounding.
    place_of_value = np.searchsorted(domain[:, 0], values, side="right") - 1
    codes[place_of_value] = values
    others = dict(columns.others)
    # The value that stands for all others lies past the codes, and so gets the place after them.
    ascending = np.append(codes, others.get(column, []))
    if column in others:
        others[column] = len(codes)

    def by_place(forest: Forest) -> Forest:
        edges = np.searchsorted(ascending, forest.edges[column], side="right") - 0.5
        return forest.with_edges({column: edges})

    corrections = tuple(
        replace(own, boosters=tuple(replace(b, forest=by_place(b.forest)) for b in own.boosters))
        for own in predictor.corrections
    )
    expectation = replace(predictor.expectation, forest=by_place(predictor.expectation.forest))
    categories = [int(code) if code % 1 == 0 else code for code in codes.tolist()]
    domains = {each: own for each, own in columns.domains.items() if each != column}
    columns = replace(columns.with_categories(column, categories), domains=domains, others=others)
    return (
        replace(predictor, expectation=expectation, corrections=corrections)
        .with_values(column, place_of_value.astype(np.float64))
        .with_columns(columns)
    )
