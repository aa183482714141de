"""Training a tree model on incomplete rows: what to grow the trees on, and how to refit them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.missing.expected.refit_methods import NO_REFIT, Recipe, choose
from hiddenwood.missing.selection import hold_out
from hiddenwood_adapters.missing.densities.base import (
    DensityEstimator,
    Guide,
    holding,
    sampled_matrix,
)
from hiddenwood_adapters.missing.estimators.expect import expect
from hiddenwood_adapters.missing.estimators.fitting import cloned, fitted
from hiddenwood_adapters.missing.estimators.model import ExpectedModel
from hiddenwood_adapters.missing.forests.importers import is_frozen
from hiddenwood_adapters.missing.frames.columns import Columns
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.learning.labelled import read_labelled
from hiddenwood_adapters.missing.learning.refitting import design_of
from hiddenwood_adapters.missing.predictors.trees import TreePredictor
from hiddenwood_adapters.missing.preparing.keep_default import KeepDefault, is_auto

_COMPLETIONS = 5  # of each row, when trees are grown on completed rows
_FEWEST_TO_CHOOSE = 100  # rows
# Of a fit: two densities, three sets of trees, two choices of a refit, and the refit.
MOST_STEPS = 8

# Trees are grown on the rows as they are, or on completions drawn given the target too.
Way: TypeAlias = Literal["rows", "completions"]


@dataclass(frozen=True)
class Labelled:
    frame: Frame
    y: Any  # numbers, or the places of classes
    weights: Floats | None
    is_class: bool

    def __getitem__(self, rows: Ints) -> "Labelled":
        weights = None if self.weights is None else self.weights[rows]
        return Labelled(self.frame.take(rows), self.y[rows], weights, self.is_class)


@dataclass(frozen=True)
class Grower:
    """The options are those of `ExpectedRegressor`."""

    estimator: Any
    density: DensityEstimator
    keep_default: KeepDefault
    n_jobs: int | None
    random_state: Any
    rng: np.random.Generator
    columns: Columns
    done: Callable[[], object]  # is called after each step

    def fit(self, data: Labelled, method: str, l2: float | None) -> tuple[ExpectedModel, Way]:
        """The finished model, and what its trees were grown on."""
        way: Way = "rows"
        recipe = NO_REFIT
        has_gaps = np.isnan(self.columns.read(data.frame)).any()
        if not has_gaps or is_frozen(self.estimator):
            trees = self._grow(data.frame.native, data.y, data.weights)
            model = self._expected(trees, data, self.density, self.keep_default)
        else:
            ways: Sequence[Way] = ["rows"]
            if method == "auto":
                ways, recipe = self._plan(data, l2)
            models = self._models(data, ways)
            # Unless held-out rows have chosen, completions serve where nothing is lost by them.
            is_lost = "rows" in models and _needs_its_rows(models["rows"])
            way = "rows" if is_lost or "completions" not in models else "completions"
            model = models[way]
        if method == "auto":
            method, l2 = recipe.method, recipe.l2
        if method != "none":
            X, y, weights, rng = data.frame.native, data.y, data.weights, self.rng
            model = model.refit(X, y, method=method, l2=l2, sample_weight=weights, random_state=rng)
        return model, way

    def _plan(self, data: Labelled, l2: float | None) -> tuple[Sequence[Way], Recipe]:
        """The best way and recipe, on rows that the trees did not see; of too few, every way."""
        names_columns = self.keep_default and not is_auto(self.keep_default)
        ways: list[Way] = ["rows"] if names_columns else ["completions", "rows"]
        kept, held = (
            data[part] for part in map(np.sort, hold_out(data.frame.n_rows, 0.2, self.rng))
        )
        lacks_a_class = data.is_class and len(np.unique(kept.y)) < len(np.unique(data.y))
        if data.frame.n_rows < _FEWEST_TO_CHOOSE or lacks_a_class:
            return ways, NO_REFIT
        scored = []
        for way, model in self._models(kept, ways).items():
            predictor, recipe = model.predictor_, NO_REFIT
            if predictor.aim.purpose:  # the loss of a mean cannot judge it
                return ["rows"], NO_REFIT
            if not (held := _without_unseen(held, predictor.columns)).frame.n_rows:
                return ways, NO_REFIT
            judged = read_labelled(predictor, held.frame.native, held.y, held.weights)
            predictor = judged.predictor
            if isinstance(predictor, TreePredictor):
                training = read_labelled(model.predictor_, kept.frame.native, kept.y, kept.weights)
                rate = predictor.origin.learning_rate
                recipe, values = choose(design_of(training), design_of(judged), rate, l2, self.rng)
                predictor = predictor.with_leaves(values, recipe.method, recipe.l2)
            losses = judged.targets.losses(predictor.expected(judged.values))
            scored.append((judged.targets.weights @ losses, way, recipe))
            self.done()
        _, way, recipe = min(scored, key=lambda each: each[0])
        return [way], recipe

    def _models(self, data: Labelled, ways: Sequence[Way]) -> dict[Way, ExpectedModel]:
        """A model for each way. Where the estimator refuses gaps, completions stand in."""
        auxiliary = Guide(data.y.astype(np.float64), data.is_class)
        joint = getattr(self.density, "fitted_", None)
        joint = joint or self.density.fit_matrix(
            sampled_matrix(self.density, data.frame, self.rng, auxiliary, self.columns.unused),
            self.rng,
        )
        density = holding(self.density, replace(joint, guided=None))
        self.done()

        def on_completions() -> ExpectedModel:
            X = joint.complete(data.frame.native, _COMPLETIONS, self.rng, auxiliary.values)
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
        trees = cloned(self.estimator)
        if self.random_state is not None and not is_frozen(trees):
            given = isinstance(self.random_state, int)
            seed = self.random_state if given else int(self.rng.integers(2**31))
            options = trees.get_params().items()
            unseeded = [
                name for name, value in options if name.endswith("random_state") and value is None
            ]
            trees.set_params(**dict.fromkeys(unseeded, seed))
        return fitted(trees, X, y, weights, self.rng, n_copies)

    def _expected(
        self, trees: Any, data: Labelled, density: DensityEstimator, keep_default: KeepDefault
    ) -> ExpectedModel:
        model = expect(
            trees,
            data.frame.native,
            density=density,
            keep_default=keep_default,
            random_state=self.rng,
            n_jobs=self.n_jobs,
        )
        self.done()
        return model


def _without_unseen(held: Labelled, columns: Columns) -> Labelled:
    """Without the rows whose categories only held-out rows have. An encoder may refuse those."""
    is_unseen = np.zeros(held.frame.n_rows, dtype=bool)
    for rows in columns.encode(held.frame, columns.match(held.frame))[1].values():
        is_unseen |= rows
    return held[np.flatnonzero(~is_unseen)]


def _needs_its_rows(model: ExpectedModel) -> bool:
    """Whether training on completions would lose what gaps mean, or what the loss aims at."""
    return bool(model.keep_default_ or model.predictor_.aim.purpose)
