"""`adapt`: learning what the expectation leaves over under one kind of gaps.

Two boosters are trained on masked rows: one afresh, and one on top of the expectation. Held-out
rows choose how to blend them with it. Where the model was trained on those rows, it looks better on
them than it is. Stand-ins that were not then take its place.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.errors import InputError, listing, warn
from hiddenwood.missing.density.bins import Bins
from hiddenwood.missing.density.mixture import BinnedMixture, expected_counts, from_counts
from hiddenwood.missing.expected.correction import Booster, Correction, blends
from hiddenwood.missing.expected.of_forest import expectation_of
from hiddenwood.missing.expected.refit import Targets
from hiddenwood_adapters.files.tables.reading import TableFile, in_memory
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.flatten import flatten
from hiddenwood_adapters.missing.forests.from_sklearn import import_model
from hiddenwood_adapters.missing.frames.gaps import are_columns
from hiddenwood_adapters.missing.learning.label_checks import check_outcomes, check_unbiased
from hiddenwood_adapters.missing.learning.labelled import LabelledRows, read_labelled
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.trees import Origin, TreePredictor, couple
from hiddenwood_adapters.progress import track

_FEWEST_ROWS, _MOST_ROWS, _COPIES = 50, 100_000, 5
_FEWEST_GAPS = 10  # from which the boosters count as knowing a column's gaps
_FOLDS, _ENOUGH_HELD = 4, 500
_EM_STEPS, _PRIORS = 2, (0.01, 0.1, 1.0, 10.0)
_ROUNDS_A_STEP, _MOST_ROUNDS, _ROWS_A_LEAF = 25, 400, 50
_STAND_IN = {"max_iter": 50, "learning_rate": 0.2, "max_depth": 6, "min_samples_leaf": 5}


@dataclass(frozen=True)
class _Cases:
    """Masked copies of labelled rows."""

    row: Ints  # that each is a copy of
    values: Floats
    targets: Targets
    expected: Floats

    def __getitem__(self, chosen: Bools) -> "_Cases":
        at = np.flatnonzero(chosen)
        return _Cases(self.row[at], self.values[at], self.targets[at], self.expected[at])


def adapt(
    predictor: Predictor,
    X: Any,
    y: Any,
    like: Any,
    rng: np.random.Generator,
    progress: bool,
    trust_y: bool,
) -> Predictor:
    if purpose := predictor.aim.purpose:
        raise InputError(f"The model was trained for {purpose}, which adapt would give up.")
    given = read_labelled(predictor, X, y)
    _check_adaptable(predictor, given.targets)
    if not trust_y:
        check_outcomes(given.predictor, given.values, given.targets.values)
        check_unbiased(given.predictor, given.values, given.targets.values)
    if (correction := _correction(given, like, rng, progress)) is None:
        return predictor
    if predictor.calibration is not None:
        warn("The calibration does not hold for the adapted model. Run calibrate again.")
    return replace(
        predictor,
        corrections=(*predictor.corrections, correction),
        calibration=None,
        adapted_on=predictor.adapted_on | given.as_seen(),
    )


def _correction(
    given: LabelledRows[Predictor],
    like: Any,
    rng: np.random.Generator,
    progress: bool,
) -> Correction | None:
    """None if no change is best."""
    chosen = np.sort(rng.permutation(len(given.values))[:_MOST_ROWS])
    predictor, values, targets = given.predictor, given.values[chosen], given.targets[chosen]
    patterns = _patterns(predictor, like)
    out = np.flatnonzero(patterns.all(axis=0)).tolist()
    base = replace(predictor, corrections=()).released(out)
    patterns[:, base.kept] = False  # pasted on another row, such a gap would say something false
    patterns = patterns[:1] if (patterns == patterns[0]).all() else patterns
    n_copies = 1 if len(patterns) == 1 else min(_COPIES, _MOST_ROWS // len(values))
    row = np.tile(np.arange(len(values)), n_copies)
    masked = np.where(patterns[rng.integers(len(patterns), size=len(row))], np.nan, values[row])
    expected, gaps = base.answers(masked), base.correctable_gaps(masked)
    quantiles = _quantiles(base.density, values)
    features = _anonymous(base.density, quantiles, masked)
    cases = _Cases(row, features, targets[row], expected)
    scope = Correction(
        np.asarray(gaps.all(axis=0)), gaps.sum(axis=0) >= _FEWEST_GAPS * n_copies, (), ()
    )
    if (covered := scope.covers(gaps)).sum() < _FEWEST_GAPS * n_copies:
        raise InputError(
            "Too few of these rows have gaps that are filled in. Say which gaps to expect: like= "
            "takes columns, or recent rows."
        )

    fold = _folds(targets, rng)
    if given.are_among(predictor.trained_on | predictor.adapted_on):
        unseen = _as_if_unseen(base, values, targets, cases, fold, progress)
        # A model that does worse than its stand-ins even on its own rows is not flattered by them.
        cases = max(cases, unseen, key=lambda own: own.targets.losses(own.expected).sum())
    turns = [each for each in range(_FOLDS) if (fold < each).sum() < _ENOUGH_HELD]
    tried, judged, rounds = [], [], []
    for turn in track(turns, "Trying on held-out rows", len(turns), shown=progress):
        is_held = fold == turn
        kept, held = cases[~is_held[row]], cases[is_held[row] & covered]
        if len(held.row):
            grown = [_grown(kept, is_stacked, held) for is_stacked in (False, True)]
            found = [booster.predict(held.values, held.expected) for booster, _ in grown]
            tried.append(np.stack([held.expected, *found], axis=2))
            judged.append(np.flatnonzero(is_held[row] & covered))
            rounds.append([n_rounds for _, n_rounds in grown])
    if not tried:
        return None
    at = np.concatenate(judged)
    weights = _best_blend(np.concatenate(tried), cases.targets[at], row[at])[1:]
    used = np.flatnonzero(weights).tolist()
    lengths = np.mean(rounds, axis=0).astype(int).tolist()
    boosters = tuple(
        _trainer(cases, is_stacked=bool(each))(max_iter=lengths[each], **_sized(cases))
        for each in track(used, "Training on all rows", len(used), shown=progress and bool(used))
    )
    boosters = tuple(_for_any_numbers(booster, quantiles) for booster in boosters)
    shares = tuple(weights[weights > 0].tolist())
    return replace(scope, boosters=boosters, weights=shares) if boosters else None


def _check_adaptable(predictor: Predictor, targets: Targets) -> None:
    if not targets.are_classes and targets.values.shape[1] > 1:
        raise InputError("adapt takes a model with one output.")
    if len(targets.values) < _FEWEST_ROWS:
        raise InputError(f"adapt needs {_FEWEST_ROWS} rows; got {len(targets.values)}.")
    if targets.are_classes and (lacking := ~targets.values.any(axis=0)).any():
        raise InputError(f"No row has the class {listing(predictor.classes[lacking])}.")


def _patterns(predictor: Predictor, like: Any) -> Bools:
    """(patterns, columns): the gaps to lay over the rows. A one-hot block goes as a whole."""
    columns = predictor.columns
    patterns = np.zeros((1, len(columns)), dtype=bool)
    if like is not None and not isinstance(like, PathLike | TableFile) and are_columns(like):
        patterns[0, columns.places(like if isinstance(like, str) else list(like))] = True
    elif like is not None:
        with in_memory(like, columns.states) as table:
            frame = columns.frame(table)
            if columns.named and frame.names is not None:
                columns.check_names(frame.names)
            patterns = np.isnan(columns.encode(frame, columns.match(frame))[0])
    if like is not None and not patterns.any():
        raise InputError("like shows no gap in a column that the model reads.")
    for members in predictor.density.variables.members:
        patterns[:, members] = patterns[:, members].any(axis=1, keepdims=True)
    return patterns


def _quantiles(density: TableDensity, values: Floats) -> dict[int, Bins]:
    """For each numeric column, its frequent values and the quantiles of the others."""
    numeric = set(range(values.shape[1])) - set(density.categorical_columns())
    return {column: Bins.of_numbers(values[:, column], 2).finest() for column in numeric}


def _anonymous(density: TableDensity, quantiles: Mapping[int, Bins], masked: Floats) -> Floats:
    """Rows to train boosters on, whose thresholds will be saved and must be no training values.

    Rare categories are left out, and each number moves to the nearest of its `quantiles`.
    """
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


def _folds(targets: Targets, rng: np.random.Generator) -> Ints:
    """The turn in which each row is held out. One row of each class never is."""
    fold = rng.permutation(len(targets.values)) % _FOLDS
    if targets.are_classes:
        fold[targets.values.argmax(axis=0)] = _FOLDS
    return fold


def _as_if_unseen(
    model: Predictor, values: Floats, targets: Targets, cases: _Cases, fold: Ints, progress: bool
) -> _Cases:
    """Each case gets its expectation from a stand-in that was trained without its row."""
    expected, turns = cases.expected.copy(), range(_FOLDS)
    for turn in track(turns, "Training stand-ins", _FOLDS, shown=progress):
        others, own = np.flatnonzero(fold != turn), fold[cases.row] == turn
        density = _forgetting(model.density, values[others], values[fold == turn])
        stand_in = _stand_in(replace(model, density=density), values[others], targets[others])
        expected[own] = stand_in.answers(cases.values[own])
    return replace(cases, expected=expected)


def _forgetting(density: TableDensity, kept: Floats, held: Floats) -> TableDensity:
    """A mixture knows its rows by heart too. It forgets the held ones in EM steps on the others."""
    if not isinstance(mixture := density.binned, BinnedMixture):
        return density
    rows, held_rows = density.variables.settle(kept), density.variables.settle(held)
    for _ in range(_EM_STEPS):
        counts = expected_counts(mixture, rows)
        tried = (from_counts(counts, mixture.bins, prior=prior) for prior in _PRIORS)
        mixture = max(tried, key=lambda each: each.log_likelihood(held_rows).sum())
    return replace(density, binned=mixture)


def _best_blend(tried: Floats, targets: Targets, row: Ints) -> Floats:
    """Weights for `tried` (cases, outputs, candidates). A change must win by a margin."""
    grid = blends(tried.shape[2])
    best: Floats = min(grid, key=lambda weights: targets.losses(tried @ weights).sum())
    gains = targets.losses(tried[..., 0]) - targets.losses(tried @ best)
    by_row = np.bincount(row, gains)[np.unique(row)]
    return best if by_row.mean() > by_row.std() / np.sqrt(len(by_row)) / 2 else grid[0]


def _grown(kept: _Cases, is_stacked: bool, held: _Cases) -> tuple[Booster, int]:
    """A booster that grows for as long as held-out rows gain by it, and its number of rounds."""
    best, least = None, np.inf
    train = _trainer(kept, is_stacked)
    for n_rounds in range(_ROUNDS_A_STEP, _MOST_ROUNDS + 1, _ROUNDS_A_STEP):
        booster = train(max_iter=n_rounds, **_sized(kept))
        loss = held.targets.losses(booster.predict(held.values, held.expected)).mean()
        if best is not None and not loss < 0.998 * least:
            break
        best, least = (booster, n_rounds), loss
    assert best is not None
    return best


def _sized(cases: _Cases) -> dict[str, int]:
    """Few rows get small trees."""
    n_leaves = int(np.clip(len(np.unique(cases.row)) // _ROWS_A_LEAF, 4, 31))
    return {"max_leaf_nodes": n_leaves, "min_samples_leaf": 10}


def _trainer(cases: _Cases, is_stacked: bool) -> Callable[..., Booster]:
    """It takes scikit-learn's options. Each call goes on from the rounds of the last."""
    targets = cases.targets
    features = np.hstack([cases.values, cases.expected]) if is_stacked else cases.values
    features = np.where(np.isfinite(features).any(axis=0), features, 0)  # else it has no bins
    if targets.are_classes:
        kind, y = HistGradientBoostingClassifier, targets.values.argmax(axis=1)
    else:
        kind, y = (
            HistGradientBoostingRegressor,
            (targets.values - is_stacked * cases.expected)[:, 0],
        )
    trees = kind(l2_regularization=1, early_stopping=False, warm_start=True, random_state=0)

    def train(**options: Any) -> Booster:
        imported = import_model(trees.set_params(**options).fit(features, y))
        return Booster(flatten(imported), imported.link, is_stacked)

    return train


def _stand_in(model: Predictor, values: Floats, targets: Targets) -> TreePredictor:
    """A usual booster on these rows alone, under the model's density."""
    cases = _Cases(np.arange(len(values)), values, targets, np.zeros((len(values), 1)))
    booster, density = _trainer(cases, is_stacked=False)(**_STAND_IN), model.density
    forest, origin = booster.forest, Origin(None, 1.0, "")
    expectation = expectation_of(forest, booster.link, density.binned, couple(forest, density))
    return TreePredictor(density, model.classes, None, expectation, origin).keeping(model.kept)
