"""Training a tree model on incomplete rows, for `ExpectedRegressor` and `ExpectedClassifier`.

The trees can be grown in two *ways*: on the rows as they are, or on several completions of each
row. The completions are drawn given the target too, as in multiple imputation, so they keep the
relation between the missing values and the target. Held-out rows choose the way, and how to refit
the leaves.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError, listing
from hiddenwood.missing.expected.refit_methods import NO_REFIT, Recipe, choose
from hiddenwood.missing.selection import FEWEST_ROWS, FOLDS, hold_out
from hiddenwood_adapters.missing.densities.base import (
    Auxiliary,
    DensityEstimator,
    sampled_matrix,
    with_fit,
)
from hiddenwood_adapters.missing.estimators.expect import expect
from hiddenwood_adapters.missing.estimators.fitting import cloned, fitted
from hiddenwood_adapters.missing.estimators.model import ExpectedModel
from hiddenwood_adapters.missing.forests.calling import first_line
from hiddenwood_adapters.missing.forests.source_model import is_frozen
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.learning.labelled import LabelledRows, read_labelled
from hiddenwood_adapters.missing.learning.refitting import design_of
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.trees import TreePredictor
from hiddenwood_adapters.missing.preparing.keep_default import KeepDefault, is_auto

_COMPLETIONS = 5  # of each row, which is the customary number in multiple imputation
# The long steps of a fit: two densities, three sets of trees, two choices of a refit, and the
# refit.
MOST_STEPS = 8

Way: TypeAlias = Literal["rows", "completions"]


@dataclass(frozen=True)
class TrainingData:
    frame: Frame
    y: Any  # numbers, or the positions of classes
    weights: Floats | None
    is_class: bool

    def __getitem__(self, rows: Ints) -> "TrainingData":
        weights = None if self.weights is None else self.weights[rows]
        return TrainingData(self.frame.take(rows), self.y[rows], weights, self.is_class)

    def read_by(self, predictor: Predictor) -> LabelledRows:
        return read_labelled(predictor, self.frame.native, self.y, self.weights)


@dataclass(frozen=True)
class Trainer:
    """`estimator` is only ever cloned. The options are those of `ExpectedRegressor`."""

    estimator: Any
    density: DensityEstimator
    keep_default: KeepDefault
    rng: np.random.Generator
    columns: Columns
    done: Callable[[], object]  # is called after each long step, to show progress

    def fit(self, data: TrainingData, method: str, l2: float | None) -> tuple[ExpectedModel, Way]:
        """The finished model, and what its trees were grown on."""
        way: Way = "rows"
        recipe = NO_REFIT
        if is_frozen(self.estimator) or not np.isnan(self.columns.read(data.frame)).any():
            trees = self._grow(data.frame.native, data.y, data.weights)
            model = self._expected(trees, data, self.density, self.keep_default)
        else:
            ways, recipe = self._choose(data, l2) if method == "auto" else ([way], NO_REFIT)
            models = self._models(data, ways)
            # If held-out rows could not choose, completions are taken unless they lose something.
            needs_rows = "rows" in models and _needs_its_rows(models["rows"])
            way = "completions" if "completions" in models and not needs_rows else "rows"
            model = models[way]
        if method == "auto":
            method, l2 = recipe.method, recipe.l2
        if method != "none":
            X, y, weights, rng = data.frame.native, data.y, data.weights, self.rng
            model = model.refit(X, y, method=method, l2=l2, sample_weight=weights, random_state=rng)
        return model, way

    def _choose(self, data: TrainingData, l2: float | None) -> tuple[Sequence[Way], Recipe]:
        """The way and the refit that do best on a held-out fifth. Too few rows leave every way."""
        # Trees that are grown on completions could not learn the gaps of columns that were named.
        names_columns = self.keep_default and not is_auto(self.keep_default)
        ways: list[Way] = ["rows"] if names_columns else ["completions", "rows"]
        parts = hold_out(data.frame.n_rows, 1 / FOLDS, self.rng, data.y if data.is_class else None)
        kept, held = (data[np.sort(part)] for part in parts)
        if held.frame.n_rows < FEWEST_ROWS:
            return ways, NO_REFIT
        scored = []
        for way, model in self._models(kept, ways).items():
            if model.predictor_.objective.trained_for:  # The loss of a mean cannot judge it.
                return ["rows"], NO_REFIT
            held = _without_unseen(held, model.predictor_.columns)
            if not held.frame.n_rows:
                return ways, NO_REFIT
            judged, recipe = held.read_by(model.predictor_), NO_REFIT
            predictor = judged.predictor
            if isinstance(predictor, TreePredictor):
                designs = design_of(kept.read_by(predictor)), design_of(judged)
                recipe, leaves = choose(*designs, predictor.source_info.learning_rate, l2, self.rng)
                predictor = predictor.with_leaves(leaves, recipe)
            losses = judged.targets.losses(predictor.expected(judged.values))
            scored.append((judged.targets.weights @ losses, way, recipe))
            self.done()
        _, way, recipe = min(scored, key=lambda each: each[0])
        return [way], recipe

    def _models(self, data: TrainingData, ways: Sequence[Way]) -> dict[Way, ExpectedModel]:
        """A model for each way. If the estimator refuses gaps, completions take the rows' place."""
        target = Auxiliary(data.y.astype(np.float64), data.is_class)
        with_target = getattr(self.density, "fitted_", None)
        if with_target is None:
            matrix = sampled_matrix(self.density, data.frame, self.rng, target, self.columns.unused)
            with_target = self.density.fit_matrix(matrix, self.rng)
        density = with_fit(self.density, replace(with_target, joint=None))
        self.done()

        def on_completions() -> ExpectedModel:
            X = with_target.complete(data.frame.native, _COMPLETIONS, self.rng, target.values)
            weights = None if data.weights is None else np.repeat(data.weights, _COMPLETIONS)
            trees = self._grow(X, np.repeat(data.y, _COMPLETIONS), weights, _COMPLETIONS)
            # These trees have met no gap, so there is no meaning to look for.
            named = None if is_auto(self.keep_default) else self.keep_default
            return self._expected(trees, data, density, named)

        models: dict[Way, ExpectedModel] = {}
        if "completions" in ways:
            models["completions"] = on_completions()
        if "rows" in ways:
            try:
                trees = self._grow(data.frame.native, data.y, data.weights)
            except Exception:
                # No tag tells whether a pipeline takes gaps, and each library has errors of its
                # own. One that is not about gaps is raised on the completions too.
                return models or {"completions": on_completions()}
            models["rows"] = self._expected(trees, data, density, self.keep_default)
        return models

    def _grow(self, X: Any, y: Any, weights: Floats | None, n_copies: int = 1) -> Any:
        try:
            return fitted(cloned(self.estimator), X, y, weights, self.rng, n_copies)
        except ValueError as error:
            named = zip(self.columns.names, self.columns.categories, strict=True)
            texts = [name for name, own in named if own and isinstance(own[0], str)]
            # scikit-learn refuses text by a plain ValueError, and a wrong option by a subclass.
            if not texts or type(error) is not ValueError:
                raise
            raise InputError(
                f"The {type(self.estimator).__name__} cannot be trained on this table, which has "
                f"text in {listing(texts)}: {first_line(error).rstrip('.')}. If it takes only "
                "numbers, pass make_pipeline(make_column_transformer((OneHotEncoder(handle_unknown"
                f"='ignore'), {texts}), remainder='passthrough'), estimator)."
            ) from error

    def _expected(
        self, trees: Any, data: TrainingData, density: DensityEstimator, keep_default: KeepDefault
    ) -> ExpectedModel:
        X = data.frame.native
        model = expect(trees, X, density=density, keep_default=keep_default, random_state=self.rng)
        self.done()
        return model


def _without_unseen(held: TrainingData, columns: Columns) -> TrainingData:
    """Without the rows whose categories only held-out rows have. An encoder may refuse those."""
    _, unseen = columns.encode(held.frame, columns.match(held.frame))
    is_unseen = np.any([np.zeros(held.frame.n_rows), *unseen.values()], axis=0)
    return held[np.flatnonzero(~is_unseen)]


def _needs_its_rows(model: ExpectedModel) -> bool:
    """Whether training on completions would lose what gaps mean, or what the loss aims at."""
    return bool(model.keep_default_ or model.predictor_.objective.trained_for)
