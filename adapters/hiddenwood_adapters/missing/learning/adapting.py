"""`adapt`: correcting the expected prediction under one pattern of gaps, by stacking.

The labelled rows are masked with such gaps. Two of scikit-learn's histogram boosters are trained on
them: one on the columns alone, and a *stacked* one that also reads the expected prediction.
Cross-validation chooses their numbers of rounds, and how to blend them with that prediction.

If the model was trained on these rows, its errors on them are too low, and cross-validation would
favour it. So for that choice it is replaced by *stand-ins*: boosters that were trained without the
held-out rows.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.errors import InputError, listing, warn
from hiddenwood.missing.density.bins import Bins
from hiddenwood.missing.density.mixture import BinnedMixture
from hiddenwood.missing.density.training import retrained_without
from hiddenwood.missing.expected.correction import Booster, Correction, best_blend
from hiddenwood.missing.expected.losses import Targets
from hiddenwood.missing.expected.of_forest import expectation_of
from hiddenwood.missing.selection import (
    ENOUGH_ROWS,
    FEWEST_WITH_GAPS,
    FOLDS,
    first_minimum,
    sample_rows,
)
from hiddenwood_adapters.frames import is_file
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.flatten import flatten
from hiddenwood_adapters.missing.forests.from_sklearn import import_model
from hiddenwood_adapters.missing.frames.frame import loaded
from hiddenwood_adapters.missing.frames.matching import are_columns
from hiddenwood_adapters.missing.learning.label_checks import LabelChecks
from hiddenwood_adapters.missing.learning.labelled import LabelledRows
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.trees import SourceInfo, TreePredictor, couple
from hiddenwood_adapters.progress import track

# The rows that a leaf of the boosters gets on average, and so the fewest that `adapt` takes.
_ROWS_A_LEAF = 50
_MOST_CASES = 100_000  # masked rows, which bounds the time
# Where the gaps vary, each row is masked so many times, as in the benchmarks' retraining.
_COPIES = 5
_ROUNDS = range(25, 401, 25)  # after which a booster is judged
# An expectation of 0 cannot be divided by, so it counts as at least this share of the mean.
_LEAST_SHARE = 1e-4
# A stand-in is like XGBoost's usual model, with half the trees at twice the rate.
_STAND_IN = {"learning_rate": 0.2, "max_depth": 6, "min_samples_leaf": 5, "max_leaf_nodes": 31}


@dataclass(frozen=True)
class _Cases:
    """Masked copies of labelled rows."""

    row: Ints  # (cases,): the row that each is a copy of
    values: Floats  # (cases, columns)
    targets: Targets
    expected: Floats  # (cases, outputs): the model's expected prediction

    def __getitem__(self, chosen: Bools) -> "_Cases":
        return _Cases(
            self.row[chosen], self.values[chosen], self.targets[chosen], self.expected[chosen]
        )


def adapt(
    predictor: Predictor,
    given: LabelledRows,
    like: Any,
    rng: np.random.Generator,
    progress: bool,
    trust_y: bool,
) -> Predictor:
    """The predictor with one more correction; or as it is, if none helps.

    `like` gives the gaps to expect: some columns, a table that has such gaps, or None for X's own.
    """
    _check_adaptable(predictor, given.targets)
    if not trust_y:
        checks = LabelChecks(given)
        checks.check_agreement()
        checks.check_unbiased()
    correction = _correction(given.without_offsets(), _patterns(predictor, like), rng, progress)
    if not correction.boosters:
        return predictor
    if predictor.calibration is not None:
        warn("The calibration does not hold for the adapted model. Run calibrate again.")
    return replace(
        predictor,
        corrections=(*predictor.corrections, correction),
        calibration=None,
        adapted_on=predictor.adapted_on | given.as_seen(),
    )


def _check_adaptable(predictor: Predictor, targets: Targets) -> None:
    (n_rows, n_outputs), objective = targets.values.shape, predictor.objective
    if objective.is_monotone or (objective.trained_for and targets.loss.quantile is None):
        given_up = "monotone constraints" if objective.is_monotone else objective.trained_for
        raise InputError(f"The model was trained for {given_up}, which adapt would give up.")
    if not targets.are_classes and n_outputs > 1:
        raise InputError("adapt takes a model with one output.")
    if n_rows < _ROWS_A_LEAF:
        raise InputError(f"adapt needs {_ROWS_A_LEAF} rows; got {n_rows}.")
    if targets.are_classes and (lacking := ~targets.values.any(axis=0)).any():
        raise InputError(f"No row has the class {listing(predictor.classes[lacking])}.")


def _patterns(predictor: Predictor, like: Any) -> Bools:
    """(patterns, columns): the masks to apply to the labelled rows.

    A one-hot block is masked as a whole.
    """
    columns = predictor.columns
    patterns = np.zeros((1, len(columns)), dtype=bool)
    if like is None:
        return patterns
    if isinstance(like, str) and (like in columns.inputs or not Path(like).expanduser().is_file()):
        like = [like]
    if not is_file(like) and are_columns(like):
        patterns[0, columns.indices_of(list(like))] = True
    else:
        with loaded(like, columns.states) as table:
            frame = columns.frame(table)
            if columns.named and frame.names is not None:
                columns.check_names(frame.names)
            patterns = np.isnan(columns.encode(frame, columns.match(frame))[0])
    if not patterns.any():
        raise InputError("like shows no missing value in a column that the model reads.")
    coupling = predictor.expectation.coupling
    return coupling.by_variable(patterns)[:, coupling.variable]


def _correction(
    given: LabelledRows, patterns: Bools, rng: np.random.Generator, progress: bool
) -> Correction:
    """The correction for rows with such gaps. It has no boosters if no change is best."""
    chosen = sample_rows(len(given.values), _MOST_CASES, rng)
    values, targets = given.values[chosen], given.targets[chosen]
    # A column that every pattern lacks is an outage. Its gaps are not informative, so they are
    # filled in even if the column is in `keep_default`.
    outage = np.flatnonzero(patterns.all(axis=0)).tolist()
    model = replace(given.predictor, corrections=()).filling_in(outage)
    # An informative gap tells something about its own row, so it is not copied onto other rows.
    patterns[:, model.kept] = False

    n_copies = 1 if (patterns == patterns[0]).all() else min(_COPIES, _MOST_CASES // len(values))
    row = np.tile(np.arange(len(values)), n_copies)
    masked = np.where(rng.choice(patterns, len(row)), np.nan, values[row])
    gaps = model.correctable_gaps(masked)
    # The boosters know what to do without a column only if enough rows lack it.
    fewest = n_copies * FEWEST_WITH_GAPS
    no_change = Correction(np.all(gaps, axis=0), gaps.sum(axis=0) >= fewest, (), ())
    is_covered = no_change.covers(gaps)
    if is_covered.sum() < fewest:
        raise InputError(
            "Too few of these rows have missing values that are averaged over. Say which to "
            "expect: like= takes columns, or recent rows."
        )
    quantiles = _quantiles(model.density, values)
    features = _anonymous(model.density, quantiles, masked)
    cases = _Cases(row, features, targets[row], model.for_rows(chosen[row]).answers(masked))

    fold = rng.permutation(len(values)) % FOLDS
    if targets.are_classes:  # One row of each class is never held out.
        fold[targets.values.argmax(axis=0)] = FOLDS
    if given.were_learned_from() and model.offsets is None:  # A stand-in can take no offset.
        honest = _with_stand_ins(cases, model, values, targets, fold, progress)
        # If the model does worse than the stand-ins even on its training rows, its own errors are
        # the more honest ones. So the cases with the larger loss are taken.
        cases = max(
            cases, honest, key=lambda each: each.targets.weighted_losses(each.expected).sum()
        )
    weights, rounds = _cross_validated(cases, fold, is_covered, progress)

    used = np.flatnonzero(weights).tolist()
    boosters = []
    for which in track(used, "Training on all rows", len(used), shown=progress and bool(used)):
        ((_, booster),) = _boosters(cases, [rounds[which]], is_stacked=bool(which))
        boosters.append(_for_any_numbers(booster, quantiles))
    return replace(no_change, boosters=tuple(boosters), weights=tuple(weights[used].tolist()))


def _cross_validated(
    cases: _Cases, fold: Ints, is_covered: Bools, progress: bool
) -> tuple[Floats, list[int]]:
    """The weights of the plain and the stacked booster, and their numbers of rounds.

    `fold` is by row. Only the cases that the correction would cover are judged.
    """
    # Of a large table, one fold holds enough rows to judge by.
    turns = [turn for turn in range(FOLDS) if (fold < turn).sum() < ENOUGH_ROWS]
    # (cases, outputs, 3): the expectation, and then the predictions of the two boosters.
    candidates = np.repeat(cases.expected[..., None], 3, axis=2)
    is_judged, rounds = np.zeros(len(cases.row), dtype=bool), []
    for turn in track(turns, "Trying on held-out rows", len(turns), shown=progress):
        is_out = fold[cases.row] == turn
        is_held = is_out & is_covered
        for which in (0, 1) if is_held.any() else ():
            n_rounds, predicted = _stopped_early(cases[~is_out], cases[is_held], bool(which))
            candidates[is_held, :, 1 + which] = predicted
            rounds.append(n_rounds)
        is_judged |= is_held
    if not rounds:
        return np.zeros(2), []
    judged = cases[is_judged]
    weights = best_blend(candidates[is_judged], judged.targets, judged.row)
    return weights[1:], np.reshape(rounds, (-1, 2)).mean(axis=0).astype(int).tolist()


def _stopped_early(train: _Cases, held: _Cases, is_stacked: bool) -> tuple[int, Floats]:
    """The rounds after which the `held` cases stop gaining, and the predictions for those."""
    stages = (
        (n_rounds, booster.predict(held.values, held.expected))
        for n_rounds, booster in _boosters(train, _ROUNDS, is_stacked)
    )
    return first_minimum(stages, lambda stage: held.targets.weighted_losses(stage[1]))


def _boosters(
    cases: _Cases, rounds: Iterable[int], is_stacked: bool, **options: Any
) -> Iterator[tuple[int, Booster]]:
    """One booster as it grows: each of the ascending `rounds`, and the booster after so many."""
    features = cases.values
    if is_stacked:
        features = np.hstack([features, cases.expected])
    # scikit-learn cannot bin a column that has no value.
    features = np.where(np.isfinite(features).any(axis=0), features, 0)
    trees, y, weights = _learner(cases.targets, cases.expected[:, 0], is_stacked)
    n_leaves = int(np.clip(len(np.unique(cases.row)) // _ROWS_A_LEAF, 4, 31))
    trees.set_params(max_leaf_nodes=n_leaves, min_samples_leaf=10, l2_regularization=1)
    trees.set_params(early_stopping=False, warm_start=True, random_state=0, **options)
    for n_rounds in rounds:
        imported = import_model(trees.set_params(max_iter=n_rounds).fit(features, y, weights))
        yield n_rounds, Booster(flatten(imported), imported.link, is_stacked)


def _learner(
    targets: Targets, expected: Floats, is_stacked: bool
) -> tuple[Any, Floats, Floats | None]:
    """An unfitted booster, and the outcomes and weights that make it minimise the targets' loss."""
    loss, y, weights = targets.loss, targets.values[:, 0], targets.weights
    if targets.are_classes:
        trees, y = HistGradientBoostingClassifier(), targets.values.argmax(axis=1)
    elif loss.quantile is not None:
        trees = HistGradientBoostingRegressor(loss="quantile", quantile=loss.quantile)
        y = y - is_stacked * expected
    elif loss.power and y.any():
        # Near the expectation, any Tweedie deviance is a Poisson deviance with these weights.
        expected = np.maximum(expected, _LEAST_SHARE * y.mean())
        trees, weights = (
            HistGradientBoostingRegressor(loss="poisson"),
            weights * expected ** (1 - loss.power),
        )
        if is_stacked:
            y, weights = y / expected, weights * expected
    else:
        trees, y = HistGradientBoostingRegressor(), y - is_stacked * expected
    # Equal weights would only slow scikit-learn down.
    return trees, y, weights / weights.mean() if np.ptp(weights) else None


def _with_stand_ins(
    cases: _Cases, model: Predictor, values: Floats, targets: Targets, fold: Ints, progress: bool
) -> _Cases:
    """The cases, each with the expectation of a stand-in that was trained without its fold."""
    rows = _Cases(np.arange(len(values)), values, targets, np.ones((len(values), 1)))
    expected, density = cases.expected.copy(), model.density
    for turn in track(range(FOLDS), "Training stand-ins", FOLDS, shown=progress):
        ((_, booster),) = _boosters(rows[fold != turn], [50], is_stacked=False, **_STAND_IN)
        binned = density.binned
        if isinstance(binned, BinnedMixture):  # Its many tables overfit these rows too.
            binned = retrained_without(binned, density.variables.settle(values), fold == turn)
        coupling = couple(booster.forest, density)
        expectation = expectation_of(booster.forest, booster.link, binned, coupling)
        stand_in = TreePredictor(density, model.classes, None, expectation, SourceInfo(None, 1, ""))
        stand_in = replace(stand_in, kept=model.kept, objective=model.objective)
        is_held = fold[cases.row] == turn
        expected[is_held] = stand_in.answers(cases.values[is_held])
    return replace(cases, expected=expected)


# The boosters' thresholds are saved, and must not give training values away. So the boosters are
# trained on quantiles, and their thresholds are then moved to suit all numbers.


def _quantiles(density: TableDensity, values: Floats) -> dict[int, Bins]:
    """For each numeric column, its frequent values and the quantiles of the others."""
    numeric = set(range(values.shape[1])) - set(density.categorical_columns())
    return {column: Bins.of_numbers(values[:, column], 2).finest() for column in numeric}


def _anonymous(density: TableDensity, quantiles: Mapping[int, Bins], masked: Floats) -> Floats:
    """The rows without rare categories, and with each number at the nearest of its `quantiles`."""
    features = density.without_rare(masked)
    for column, bins in quantiles.items():
        known = ~np.isnan(masked[:, column])
        features[known, column] = bins.values[np.searchsorted(bins.edges, masked[known, column])]
    return features


def _for_any_numbers(booster: Booster, quantiles: Mapping[int, Bins]) -> Booster:
    """With each threshold halfway between two quantiles, so a number goes where its nearest did."""
    edges = {}
    for column, bins in quantiles.items():
        n_below = np.searchsorted(bins.values, booster.forest.edges[column], side="right")
        edges[column] = np.concatenate([[-np.inf], bins.edges, [np.inf]])[n_below]
    return replace(booster, forest=booster.forest.with_edges(edges))
