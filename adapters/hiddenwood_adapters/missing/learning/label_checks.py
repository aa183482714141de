"""Whether labelled rows suit a model: y is what it predicts, and it has not seen them."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.ensemble import HistGradientBoostingRegressor

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import listing, warn
from hiddenwood.missing.expected.links import RISING
from hiddenwood_adapters.missing.frames.fingerprints import fingerprints
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.trees import TreePredictor

CONTRADICTS = "y contradicts the model"
_MOST_ROWS = 2000  # to judge by
_FAR_WORSE = 1.25  # than a constant, in squared error
_KNOWN_SHARE = 0.1  # of rows, from which they flatter a model
_MADE_UP_ROWS, _REDRAWN, _FAR_BETTER = 16_000, 0.8, 0.7
# A lead over the copy, as a share of y's variance, below which the copy may just not be exact: for
# trees without error, and for trees that are only just far better.
_LEAST_LEADS = 0.002, 0.009


def check_agreement(predictor: Predictor, values: Floats, outcomes: Floats) -> None:
    """Warn of a y that contradicts the model. `outcomes` are one-hot for classes."""
    if is_tilted(predictor):
        return
    classes = None if predictor.classes is None else predictor.classes.tolist()
    predicted = predictor.answers(values[:_MOST_ROWS].copy())
    if reason := contradiction(predicted, outcomes[:_MOST_ROWS], classes):
        warn(reason)


def is_tilted(predictor: Predictor) -> bool:
    """Whether it is known to predict a quantile or the like, which is far from y by design."""
    if not isinstance(predictor, TreePredictor) or predictor.classes is not None:
        return False
    return bool(predictor.origin.aim) or predictor.expectation.link in RISING


def contradiction(predicted: Floats, outcomes: Floats, classes: Sequence[Hashable] | None) -> str:
    """Why y cannot be what the model predicts, if it cannot. Both are (rows, outputs)."""
    if classes is not None and (order := fitting_order(predicted, outcomes)) != sorted(order):
        return (
            f"{CONTRADICTS}: its classes {listing(classes)} behave as "
            f"{listing(classes[place] for place in order)}. Check their order."
        )
    varying, guessed = outcomes - outcomes.mean(axis=0), predicted - predicted.mean(axis=0)
    own, constant, together = (
        each.sum(axis=1) for each in ((outcomes - predicted) ** 2, varying**2, varying * guessed)
    )
    is_worse = own.sum() > _FAR_WORSE * constant.sum() > 0 and _is_positive(own - constant)
    if classes is not None:  # class weights make chances far off, but leave them related to y
        is_wrong = is_worse and not _is_positive(together, by=2)
    else:  # a y in larger units is related, yet next to nothing of it is predicted
        is_related = together.sum() ** 2 > 0.5 * constant.sum() * (guessed**2).sum()
        is_wrong = is_worse or (is_related and _is_positive(own - 0.9 * constant))
    if not is_wrong:
        return ""
    return (
        f"{CONTRADICTS}, which predicts it no better than a constant does. Check that it is "
        "the model's target, in the same units, and in the order of the rows."
    )


def fitting_order(chances: Floats, outcomes: Floats) -> list[int]:
    """For each of a model's classes, the class of y that it stands for: itself, unless clear."""
    chances = chances - chances.mean(axis=0)
    order: list[int] = linear_sum_assignment(chances.T @ outcomes, maximize=True)[1].tolist()
    gains = (chances * (outcomes[:, order] - outcomes)).sum(axis=1)
    return order if _is_positive(gains, by=4) else sorted(order)


def seems_seen(
    predictor: Predictor, values: Floats, outcomes: Floats, known: Ints, rng: np.random.Generator
) -> bool:
    """Whether the model seems to have learned from these rows. `known` are fingerprints."""
    return has_known_rows(values, known) or _fits_too_well(predictor, values, outcomes, rng)


def has_known_rows(values: Floats, known: Ints) -> bool:
    """Whether more of these rows have known fingerprints than repeats in the data account for."""
    prints, n_rows = fingerprints(values), len(values)
    counts = np.unique(prints, return_counts=True)[1]
    chance_of_twins = ((counts * (counts - 1)).sum() + 2) / (n_rows * (n_rows - 1))
    by_chance = 2 * chance_of_twins * len(known)
    return bool(np.isin(prints, known).mean() > min(0.5, _KNOWN_SHARE + by_chance))


def _fits_too_well(
    predictor: Predictor, values: Floats, outcomes: Floats, rng: np.random.Generator
) -> bool:
    """Whether a regressor's trees beat a copy of themselves on these rows by far.

    The copy learns from the trees' predictions for made-up rows near these. It picks up what they
    know in general, but little of what they know by heart of single rows.
    """
    if not isinstance(predictor, TreePredictor) or predictor.classes is not None:
        return False
    values, outcomes = values[:_MOST_ROWS].copy(), outcomes[:_MOST_ROWS, 0]
    own, copied = ((each - outcomes) ** 2 for each in _beside_a_copy(predictor, values, rng))
    if not own.mean() < (bound := _FAR_BETTER * copied.mean()):
        return False
    least = np.interp(own.mean(), [0, bound], _LEAST_LEADS) * outcomes.var()
    return bool((copied - own).mean() > least and _is_positive(copied - own, by=2))


def _beside_a_copy(
    predictor: Predictor, values: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The predictions of each for these rows, whose gaps are drawn."""
    density, kept = predictor.density, list(predictor.kept)

    def completed(rows: Floats) -> Floats:
        found = density.completed(rows, 1, rng)
        found[:, kept] = rows[:, kept]
        return found

    near = values[rng.integers(len(values), size=_MADE_UP_ROWS)]
    removed = rng.random((len(near), len(density.variables.bins))) < _REDRAWN
    removed = removed[:, predictor.expectation.variable]
    removed[:, kept] = False
    near, values = completed(np.where(removed, np.nan, near)), completed(values)
    has_bins = np.isfinite(near).any(axis=0)
    copy = HistGradientBoostingRegressor(learning_rate=0.2, early_stopping=False, random_state=0)
    copy.fit(np.where(has_bins, near, 0), predictor.answers(near)[:, 0])
    return predictor.answers(values)[:, 0], copy.predict(np.where(has_bins, values, 0))


def _is_positive(by_row: Floats, by: float = 3) -> bool:
    """Whether the mean is, by so many standard errors."""
    return bool(by_row.mean() > by * by_row.std() / np.sqrt(len(by_row)))
