"""The branches that any unseen category takes, where that can be known at the import.

An encoder that ignores unknown categories, or counts them as infrequent, answers all of them
alike. One made-up value then stands for every other, also in a saved model.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood_adapters.missing.forests.binding import Binding
from hiddenwood_adapters.missing.forests.inputs import ModelFailure
from hiddenwood_adapters.missing.forests.preprocessing import Preprocessor
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.unnamed import made_up


def with_other_categories(
    binding: Binding,
    columns: Columns,
    preprocessor: Preprocessor,
    codes: Mapping[int, Floats],
    typical: Floats,
) -> tuple[Binding, Columns]:
    """Both, with `Columns.others`. `codes` has the values of numeric columns of categories."""
    others = {
        column: _past(own)
        for column, own in codes.items()
        if preprocessor.is_identity_column(column)
    }
    new = _to_try(binding, columns, preprocessor, codes)
    try:
        features = preprocessor.features_with(typical, new) if new else np.empty((0, 0))
    except ModelFailure:  # each such value is then tried when a row has it
        new = {}
    for column, values in new.items():
        cells = binding.cells(column, features[: len(values)])
        if categories := columns.categories[column]:
            is_told_apart = (cells[:-1] != cells[-1]).any(axis=1)
            named = [values[place] for place in np.flatnonzero(is_told_apart)]
            columns = columns.with_more_categories(column, named)
            cells = cells[np.append(is_told_apart, True)]
            values = list(range(len(categories), len(categories) + len(cells)))
        binding = binding.with_values(column, np.array(values, dtype=np.float64), cells)
        others[column] = float(values[-1])
    return binding, replace(columns, others=others)


def _to_try(
    binding: Binding, columns: Columns, preprocessor: Preprocessor, codes: Mapping[int, Floats]
) -> dict[int, list[Any]]:
    """For each column: the categories that only its encoder may know, and then a made-up one."""
    lists = [(set(own.categories), own) for own in preprocessor.category_lists()]
    new = {}
    for column in binding.tables:
        categories = columns.categories[column]
        known = set(categories or np.asarray(codes.get(column, [])).tolist())
        fitting = [own for members, own in lists if 2 * len(known & members) > len(known)]
        if not (fitting and all(own.takes_others for own in fitting)):
            continue
        if not preprocessor.only_looks_up(column):
            continue
        if categories:
            listed = dict.fromkeys(each for own in fitting for each in own.categories)
            unshown = [each for each in listed if each not in known]
            new[column] = [*unshown, made_up([*categories, *unshown])]
        else:
            new[column] = [_past(codes[column])]
    return new


def _past(codes: Floats) -> float:
    """A whole number beyond all codes, in single precision too."""
    return float(2 * np.ceil(np.abs(codes[np.isfinite(codes)]).max(initial=0)) + 1)
