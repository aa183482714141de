"""The option `keep_default`: which columns' gaps are left to the model, and not filled in.

The statistical tests behind "auto" are in the toolkit's `diagnostics/informative_gaps.py`.
"""

from collections.abc import Collection, Hashable
from contextlib import suppress
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing
from hiddenwood.missing.diagnostics.informative_gaps import (
    N_GROUPS,
    GapTest,
    Predict,
    without_class_weights,
)
from hiddenwood.missing.selection import ENOUGH_ROWS, FEWEST_WITH_GAPS
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.calling import (
    ModelFailure,
    own_predictions,
    share_differing,
    with_codes,
)
from hiddenwood_adapters.missing.frames.frame import gap_values
from hiddenwood_adapters.missing.preparing.training_table import TrainingTable

KeepDefault: TypeAlias = Collection[Hashable] | Literal["auto"] | None


def is_auto(keep_default: KeepDefault) -> bool:
    return isinstance(keep_default, str) and keep_default == "auto"


def kept_columns(
    keep_default: KeepDefault,
    training: TrainingTable,
    density: TableDensity,
    predict: Predict,
    is_classifier: bool,
    untrained: Collection[int],
) -> tuple[int, ...]:
    """The columns that the user named or that "auto" finds, and those without any training value.

    "auto" passes over the `untrained` columns, whose gaps the model has learned nothing from.
    """
    kept = set(training.empty)
    if is_auto(keep_default):
        with suppress(InputError):  # A model that refuses gaps has learned nothing from them.
            kept |= _informative(training, density, predict, is_classifier, {*untrained, *kept})
    else:
        kept.update(training.columns.indices_of(keep_default))
    for place, column in training.column_at.items():
        if column in kept:
            _check_one_kind_of_gap(training, place)
    return tuple(sorted(kept))


def _informative(
    training: TrainingTable,
    density: TableDensity,
    predict: Predict,
    is_classifier: bool,
    skipped: set[int],
) -> set[int]:
    interface, rng = training.model.interface, np.random.default_rng(0)
    variables = [each for each in density.variables.members if not skipped.issuperset(each)]
    test = GapTest(
        predict,
        lambda rows, n_draws: density.completed(rows, n_draws, rng),
        _group_means,
        is_classifier,
        interface.objective.quantiles,
        rng,
    )
    found = test.informative(training.values, variables)
    if found and is_classifier and interface.class_weights is not None:
        rows = training.values[:ENOUGH_ROWS]
        unweighted = without_class_weights(predict, interface.class_weights, rows)
        found &= replace(test, predict=unweighted).informative(training.values, variables)
    return found


def _group_means(rows: Floats, shifts: Floats) -> Floats:
    rows = rows.clip(-1e30, 1e30)  # The tree takes no infinity.
    tree = DecisionTreeRegressor(
        max_leaf_nodes=N_GROUPS, min_samples_leaf=FEWEST_WITH_GAPS, random_state=0
    )
    return np.asarray(tree.fit(rows, shifts).predict(rows))


def _check_one_kind_of_gap(training: TrainingTable, place: int) -> None:
    """Refuse a kept column whose gaps are both None and NaN, if the model tells those apart.

    The matrix has only one kind of gap, which reaches the model in the commonest spelling.
    """
    model, spellings = training.model, training.frame.gap_spellings(place)
    if len(spellings) < 2:
        return
    column = training.column_at[place]
    rows = np.flatnonzero(np.isnan(training.values[:, column]))[:ENOUGH_ROWS]
    given = training.frame.take(rows).to_pandas()
    respelled, gaps = given.copy(), [gap_values()[spellings[0]]] * len(rows)
    respelled.isetitem(place, pd.Series(gaps, given.index, object))
    try:
        first, second = (own_predictions(model, with_codes(model, t)) for t in (given, respelled))
    except ModelFailure:  # It has no answer of its own to differ from.
        return
    if share_differing(first, second):
        raise InputError(
            f"The missing values in {training.columns.names[column]!r} are written as "
            f"{listing(spellings)}, which the model tells apart. Write them one way before you "
            "train; or, to have them averaged over, name the other columns in keep_default, or "
            "pass None."
        )
