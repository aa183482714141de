"""The rare categories that a model which is only called answers as it does a made-up one."""

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.inputs import calling
from hiddenwood_adapters.missing.frames.unnamed import made_up
from hiddenwood_adapters.missing.predictors.black_box import BlackBox

_OTHER_ROWS = 4


def ignored_names(box: BlackBox, density: TableDensity, rows: Floats) -> dict[int, Floats]:
    """For each column, the rare values that a saved model need not hold.

    `rows` are the training rows, filled in. A model that has learned something about a category
    shows that on the category's own rows, so each is tried on those, and on a few others.
    """
    found = {}
    for column in density.categorical_columns():
        if len(rare := density.rare(column)):
            try:
                with calling(box.model):
                    found[column] = _ignored(box, density, rows, column, rare)
            except InputError:  # it refuses a made-up category, and so needs the real ones
                continue
    return found


def _ignored(
    box: BlackBox, density: TableDensity, rows: Floats, column: int, rare: Floats
) -> Floats:
    own = rows[np.isin(rows[:, column], rare)]
    others = np.tile(rows[:_OTHER_ROWS], (len(rare), 1))
    others[:, column] = np.repeat(rare, len(others) // len(rare))
    real = np.vstack([own, others])

    replaced, widened = real.copy(), box
    if (categories := box.columns.categories[column]) is None:
        replaced[:, column] = made_up(density.bins_of(column).values.tolist())
    else:
        replaced[:, column] = len(categories)
        widened = box.with_more_categories(column, [made_up(categories)])
    is_same = np.isclose(box.outputs(real), widened.outputs(replaced), rtol=1e-9, atol=0).all(
        axis=1
    )
    if is_same.all():
        return rare
    return np.setdiff1d(own[:, column], real[~is_same, column])
