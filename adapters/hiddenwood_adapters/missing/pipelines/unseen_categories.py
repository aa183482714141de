"""The branches that any unseen category takes, where that can be known at the import.

An encoder that ignores unknown categories, or counts them as infrequent, answers all of them
alike. One made-up category is then tried, and stands for every other. That works in a saved model
too, which has no pipeline to ask.

The `Binding` says, for each cell of a user's column, which cells of the model's features it leads
to. The made-up category gets a cell there, and `Columns.others` records the number that stands for
it in the matrix. `codes` has, for each numeric column that holds category codes, the known ones.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood_adapters.missing.forests.calling import ModelFailure
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.unnamed import made_up
from hiddenwood_adapters.missing.pipelines.binding import Binding
from hiddenwood_adapters.missing.pipelines.preprocessor import Preprocessor


def with_unseen_categories(
    binding: Binding, preprocessor: Preprocessor, codes: Mapping[int, Floats]
) -> tuple[Binding, Columns]:
    """The binding with a cell for each made-up category, and the columns with those as `others`."""
    columns = preprocessor.layout.columns
    # A booster that splits codes into sets sends all the codes that it does not list one way.
    others = {c: _new_code(codes[c]) for c in preprocessor.identity_columns.intersection(codes)}
    new = _to_try(binding, preprocessor, codes)
    try:
        features = preprocessor.features_with(new) if new else np.empty((0, 0))
    except ModelFailure:  # Each unseen value is then tried when a row has it.
        new = {}
    for column, values in new.items():
        cells = binding.cells(column, features[: len(values)])  # (values, the column's features)
        if n_known := columns.n_categories(column):
            # Of the categories that only the encoder knows, those are kept that the trees can tell
            # from the made-up one, which is the last.
            differs = (cells[:-1] != cells[-1]).any(axis=1)
            columns = columns.with_more_categories(column, [*compress(values, differs)])
            cells = cells[np.append(differs, True)]
            values = list(range(n_known, n_known + len(cells)))
        binding = binding.with_values(column, np.array(values, dtype=np.float64), cells)
        others[column] = float(values[-1])
    return binding, replace(columns, others=others)


def _to_try(
    binding: Binding, preprocessor: Preprocessor, codes: Mapping[int, Floats]
) -> dict[int, list[Any]]:
    """For each column that allows it: the categories that only its encoder knows, and a new one."""
    lists = [(set(own.categories), own) for own in preprocessor.category_lists()]
    new = {}
    for column in binding.tables:
        categories = preprocessor.layout.columns.categories[column]
        known = set(categories or np.asarray(codes.get(column, [])).tolist())
        # A list is taken to be this column's if it has most of the column's categories.
        own_lists = [own for members, own in lists if 2 * len(known & members) > len(known)]
        # An encoder "takes others" if it accepts a category that is not in its list.
        takes_others = own_lists and all(own.takes_others for own in own_lists)
        if not (takes_others and preprocessor.only_looks_up(column)):
            continue
        if categories:
            listed = dict.fromkeys(each for own in own_lists for each in own.categories)
            unshown = [each for each in listed if each not in known]
            new[column] = [*unshown, made_up([*categories, *unshown])]
        else:
            new[column] = [_new_code(codes[column])]
    return new


def _new_code(codes: Floats) -> float:
    """A whole number that lies beyond all these codes, in single precision too."""
    return float(2 * np.ceil(np.abs(codes[np.isfinite(codes)]).max(initial=0)) + 1)
