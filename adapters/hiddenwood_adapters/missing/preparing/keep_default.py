"""`keep_default`: which columns' gaps mean something to the model, and are left to it."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.tree import DecisionTreeRegressor

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.importers import Unwrapped
from hiddenwood_adapters.missing.forests.inputs import ModelFailure
from hiddenwood_adapters.missing.forests.interface import ClassWeights
from hiddenwood_adapters.missing.forests.preprocessing import own_predictions, with_codes
from hiddenwood_adapters.missing.frames.frame import gap_values
from hiddenwood_adapters.missing.predictors.black_box import share_differing
from hiddenwood_adapters.missing.preparing.training import Training

KeepDefault: TypeAlias = Collection[Hashable] | Literal["auto"] | None

_FEWEST_GAPS, _MOST_ROWS, _DRAWS = 5, 1000, 4
_CELLS_A_CALL = 2**22
_CELLS_IN_ALL = 2**23  # sets the rows that a wide table's columns are judged on
_STANDARD_ERRORS, _LEAST_SHIFT = 3, 0.05  # the latter in standard deviations of the outcome
_FAR_APART, _CERTAINLY = 0.8, 5  # in standard deviations of a column; in standard errors
_EM_STEPS = 10
_GROUPS, _FEWEST_IN_A_GROUP = 4, 10  # of a column's rows with gaps, by the other columns
_SKEW = 0.5  # by so many standard deviations a quantile may lie from a normal distribution's


def is_auto(keep_default: KeepDefault) -> bool:
    return isinstance(keep_default, str) and keep_default == "auto"


def named_columns(keep_default: KeepDefault, training: Training) -> tuple[int, ...]:
    """Those that the user named, and those that the density knows nothing of."""
    named = () if is_auto(keep_default) else training.columns.places(keep_default)
    return tuple(sorted({*named, *training.empty}))


def kept_columns(
    keep_default: KeepDefault,
    model: Unwrapped,
    training: Training,
    density: TableDensity,
    predict: Callable[[Floats], Floats],
    meaningless: Collection[int] = (),
    *,
    is_classifier: bool,
) -> tuple[int, ...]:
    """`named_columns`, and those that "auto" finds.

    `meaningless` are columns whose gaps the model is known to have learned nothing from.
    """
    found: list[int] = []
    if is_auto(keep_default):
        skipped, levels = {*meaningless, *density.empty}, model.interface.aim.quantiles
        find = partial(meaningful_gaps, training.values, density, skipped, levels=levels)
        found = find(predict, is_classifier)
        if found and is_classifier and (weights := model.interface.class_weights) is not None:
            plain = _without_weights(predict, weights, training.values[:_MOST_ROWS])
            found = sorted({*found} & {*find(plain, is_classifier)})
    kept = tuple(sorted({*named_columns(keep_default, training), *found}))
    for place, column in training.column_at.items():
        if column in kept:
            _check_one_kind_of_gap(model, training, place)
    return kept


def was_trained_whole(
    mean_target: Floats | None,
    training: Training,
    density: TableDensity,
    predict: Callable[[Floats], Floats],
) -> bool:
    """Whether the model was trained without the table's gaps, so that they mean nothing to it.

    On the rows that it was trained on, a model's predictions average to the mean of its targets.
    So this asks whether they come closer to that with the gaps filled in.
    """
    if mean_target is None:
        return False
    completed = density.completed(training.values.copy(), 1, np.random.default_rng(0))
    try:
        as_given, filled = (predict(rows).mean(axis=0) for rows in (training.values, completed))
    except InputError:  # the model refuses gaps
        return True
    return bool(np.linalg.norm(filled - mean_target) < np.linalg.norm(as_given - mean_target))


def _check_one_kind_of_gap(model: Unwrapped, training: Training, place: int) -> None:
    """Every gap reaches the model as the commonest kind, but an encoder tells None from NaN."""
    if len(spellings := training.frame.gap_spellings(place)) < 2:
        return
    column = training.column_at[place]
    rows = np.flatnonzero(np.isnan(training.values[:, column]))[:_MOST_ROWS]
    given = training.frame.take(rows).to_pandas()
    respelled = given.copy()
    respelled.isetitem(
        place, pd.Series([gap_values()[spellings[0]]] * len(rows), given.index, object)
    )
    try:
        first, second = (own_predictions(model, with_codes(model, t)) for t in (given, respelled))
    except ModelFailure:  # it has no answer of its own to differ from
        return
    if share_differing(first, second):
        raise InputError(
            f"The gaps in {training.columns.names[column]!r} are written as {listing(spellings)}, "
            "which the model tells apart. Write them one way before you train; or, to have them "
            "filled in, name the other columns in keep_default, or pass None."
        )


def meaningful_gaps(
    values: Floats,
    density: TableDensity,
    skipped: set[int],
    predict: Callable[[Floats], Floats],
    is_classifier: bool,
    levels: Sequence[float] = (),
) -> list[int]:
    """The columns whose gaps the model answers otherwise than the expectation, and not by chance.

    Either its mean prediction for their rows differs. A model also fits the noise in those rows'
    outcomes, so that shift is measured against the spread of the outcome. Or single predictions
    differ, on rows so unlike the others that the density has little to go by. Or they differ
    in groups of rows, by more than the column's own values could explain.

    `levels` are those of a model of quantiles.
    """
    rng = np.random.default_rng(0)
    gaps = np.isnan(values := values[rng.permutation(len(values))])
    lacking = {
        tuple(members): rows
        for members in density.variables.members
        if not skipped.issuperset(members)
        and len(rows := np.flatnonzero(gaps[:, members].any(axis=1))) >= _FEWEST_GAPS
    }
    if not lacking:
        return []
    most = int(np.clip(_CELLS_IN_ALL // (_DRAWS * len(lacking) * gaps.shape[1]), 30, _MOST_ROWS))
    try:
        usual = predict(values[:_MOST_ROWS])
        tried = _own_and_drawn(
            values, {k: rows[:most] for k, rows in lacking.items()}, density, predict, rng
        )
    except InputError:  # the model refuses gaps, so they mean nothing to it
        return []
    variance = usual.mean(axis=0) * (1 - usual.mean(axis=0)) if is_classifier else usual.var(axis=0)
    found: list[int] = []
    for (members, rows), (own, drawn) in zip(lacking.items(), tried, strict=True):
        expected = drawn.mean(axis=1)
        noise = (expected * (1 - expected)).mean(axis=0) if is_classifier else variance
        shifts, least = _shifts(own, drawn, levels), _LEAST_SHIFT**2 * variance.sum()
        by_chance = (noise / len(rows) + shifts.var(axis=0) / len(shifts)).sum()
        mean_square = (np.square(shifts) - drawn.var(axis=1, ddof=1) / _DRAWS).mean(axis=0).sum()
        squared_shift = np.square(shifts.mean(axis=0)).sum()
        is_meaningful = squared_shift > max(_STANDARD_ERRORS**2 * by_chance, least)
        if not is_meaningful and mean_square > least:
            is_meaningful = _stand_apart(values[: 10 * most], members) or _differ_in_groups(
                values, rows[:most], members, shifts, noise.sum(), predict
            )
        if is_meaningful:
            found += members
    return sorted(found)


def _shifts(own: Floats, drawn: Floats, levels: Sequence[float]) -> Floats:
    """How far the model's answers to a gap lie from its answers to one that says nothing.

    A model of a quantile answers that with something between the mean and that quantile over the
    gap's values.
    """
    shifts = own - drawn.mean(axis=1)
    if not levels:
        return np.asarray(shifts)
    spread, normal_score = np.sqrt(drawn.var(axis=1, ddof=1).mean(axis=0)), ndtri(levels)
    low, high = np.minimum(normal_score, 0) - _SKEW, np.maximum(normal_score, 0) + _SKEW
    return np.asarray(shifts - shifts.clip(low * spread, high * spread))


def _differ_in_groups(
    values: Floats,
    rows: Ints,
    members: Sequence[int],
    shifts: Floats,
    noise: float,
    predict: Callable[[Floats], Floats],
) -> bool:
    """Whether the `shifts` of some rows go up in one group of them and down in another.

    A default branch that means nothing acts as some value of the column would, which shifts groups
    too. So the groups' shifts must exceed what the column's own values do to a prediction.
    """
    # The groups are searched for, so each must show more standard errors than a single test.
    by_chance = _GROUPS * _CERTAINLY**2 * noise / len(rows)
    if np.square(shifts).mean(axis=0).sum() <= by_chance:
        return False
    others = values[rows].clip(-1e30, 1e30)
    tree = DecisionTreeRegressor(
        max_leaf_nodes=_GROUPS, min_samples_leaf=_FEWEST_IN_A_GROUP, random_state=0
    )
    explained = np.square(tree.fit(others, shifts).predict(others)).mean(axis=0).sum()
    donors = values[:, members][~np.isnan(values[:, members]).any(axis=1)]
    if explained <= by_chance or not len(donors):
        return False
    filled = np.tile(values[rows], (2, 1))
    filled[:, members] = np.random.default_rng(0).choice(donors, len(filled))
    first, second = np.split(predict(filled), 2)
    return bool(explained > np.square(first - second).mean(axis=0).sum() / 2)


def _own_and_drawn(
    values: Floats,
    lacking: Mapping[tuple[int, ...], Ints],
    density: TableDensity,
    predict: Callable[[Floats], Floats],
    rng: np.random.Generator,
) -> list[tuple[Floats, Floats]]:
    """For each variable, the predictions for its rows as they are, and with it drawn."""
    used = np.unique(np.concatenate([*lacking.values()]))
    own = predict(values[used])
    completed = density.completed(values[used], _DRAWS, rng).reshape(len(used), _DRAWS, -1)

    def filled(members: tuple[int, ...]) -> Floats:
        rows = np.repeat(values[lacking[members], None], _DRAWS, axis=1)
        rows[..., members] = completed[..., members][np.searchsorted(used, lacking[members])]
        return rows.reshape(-1, values.shape[1])

    sizes, variables = [len(rows) for rows in lacking.values()], [*lacking]
    calls = batches(len(variables), _CELLS_A_CALL // (_DRAWS * max(sizes) * values.shape[1]))
    drawn = np.vstack([predict(np.vstack([*map(filled, variables[part])])) for part in calls])
    parts = np.split(drawn.reshape(sum(sizes), _DRAWS, -1), np.cumsum(sizes[:-1], dtype=int))
    return [
        (own[np.searchsorted(used, rows)], part)
        for rows, part in zip(lacking.values(), parts, strict=True)
    ]


def _without_weights(
    predict: Callable[[Floats], Floats], class_weights: ClassWeights, rows: Floats
) -> Callable[[Floats], Floats]:
    """The chances as they would be without class weights.

    Weights bend the chances, so that the model's answer to a gap that says nothing is not their
    mean. Balanced ones come from the classes' shares, which EM finds without labels.
    """

    def tilted(chances: Floats, by: Floats) -> Floats:
        return np.asarray(chances * by / np.maximum(chances @ by, 1e-300)[:, None])

    if isinstance(class_weights, str):
        usual = predict(rows)
        shares = np.ones(usual.shape[1])
        for _ in range(_EM_STEPS):
            shares = tilted(usual, shares).mean(axis=0)
    else:
        shares = 1 / np.maximum(np.asarray(class_weights, dtype=np.float64), 1e-12)
    return lambda values: tilted(predict(values), shares)


def _stand_apart(values: Floats, members: Sequence[int]) -> bool:
    """Whether the rows that lack these columns differ widely from the rest in another column."""
    lacks = np.isnan(values[:, members]).any(axis=1)
    others = np.ma.masked_invalid(np.delete(values, members, axis=1))
    first, second = others[lacks], others[~lacks]
    if not (first.size and second.size):
        return False
    distance = np.abs(first.mean(axis=0) - second.mean(axis=0)) / others.std(axis=0)
    error = np.sqrt(
        1 / np.maximum(first.count(axis=0), 1) + 1 / np.maximum(second.count(axis=0), 1)
    )
    return bool((distance > np.maximum(_FAR_APART, _CERTAINLY * error)).filled(False).any())
