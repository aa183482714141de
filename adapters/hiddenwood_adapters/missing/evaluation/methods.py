"""The ways of handling gaps that `evaluate` compares, around one model and its training rows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.diagnostics.agreement import is_biased
from hiddenwood.missing.expected.links import SEPARABLE, shifted
from hiddenwood_adapters.missing.estimators.expect import expect
from hiddenwood_adapters.missing.estimators.model import ExpectedModel
from hiddenwood_adapters.missing.evaluation import advice
from hiddenwood_adapters.missing.evaluation.dataset import (
    MOST_CATEGORIES,
    SHARES,
    Dataset,
    Remover,
    as_codes,
    at_random,
    outage,
)
from hiddenwood_adapters.missing.evaluation.imputers import IMPUTERS, Imputers
from hiddenwood_adapters.missing.forests.calling import own_predictions
from hiddenwood_adapters.missing.forests.source_model import SourceModel

# From rows to values, or to the probabilities of classes.
Method: TypeAlias = Callable[[pd.DataFrame], Floats]
# The gaps to train on: the rows' own, random ones at each of `SHARES`, or an outage's columns.
Gaps: TypeAlias = Literal["own", "random"] | Sequence[Hashable]

# The methods that are not ours, and not the model's own.
PEERS = [name for name in (*IMPUTERS, advice.RETRAINED) if name in advice.METHODS]


def usual_booster(data: Dataset, seed: int, **options: Any) -> Any:
    """The unfitted model that stands in where the user gives none, and that retraining uses."""
    if data.loss.quantile is not None:
        options |= {"loss": "quantile", "quantile": data.loss.quantile}
    elif data.loss.power:  # It has no Tweedie loss, so the nearer of these two stands in.
        options["loss"] = "gamma" if data.loss.power >= 2 else "poisson"
    kind = HistGradientBoostingClassifier if data.classes else HistGradientBoostingRegressor
    return kind(max_depth=6, early_stopping=False, random_state=seed, **options)


@dataclass
class Methods:
    """Each method is fitted when it is first asked for. `advice.METHODS` describes them."""

    source: SourceModel
    as_given: Callable[[pd.DataFrame], pd.DataFrame]  # to the columns and dtypes of the model
    train: Dataset
    seed: int
    missing: float | None = None  # as the user gave it
    offsets: Floats | None = None  # of all rows, training and test, by their index

    @cached_property
    def expected(self) -> ExpectedModel:
        """The model that fills in every gap."""
        rows = self.as_given(self.train.X)
        return expect(
            self.source.model, rows, keep_default=None, missing=self.missing, random_state=self.seed
        )

    @cached_property
    def auto(self) -> ExpectedModel:
        """The model that `expect` gives by default. If it keeps no column, it is `expected`."""
        if not self.train.X.isna().any(axis=None):
            return self.expected
        rows, density = self.as_given(self.train.X), self.expected.density_
        found = expect(self.source.model, rows, density=density, missing=self.missing)
        return found if found.keep_default_ else self.expected

    def own(self, rows: pd.DataFrame) -> Floats:
        """The user's model on rows as they are, without offsets."""
        return own_predictions(self.source, self.as_given(rows))

    def own_or_none(self, rows: pd.DataFrame) -> Floats | None:
        """`own` with the offsets, or None if it fails. A pipeline may take only some gaps."""
        try:
            predicted = self._with_offsets(self.own, rows)
        except InputError:
            return None
        return predicted if np.isfinite(predicted).all() else None

    def plain(self, out: Sequence[Hashable] = ()) -> dict[str, Method]:
        """The methods that learn nothing about the gaps to come. `out` are an outage's columns."""
        ours = self._method(self.expected)
        auto = ours if self.auto is self.expected else self._method(self.auto, out)
        return {advice.OURS: ours, advice.OWN: self.own, advice.AUTO: auto}

    @property
    def gives_chances(self) -> bool:
        """Whether the model is a classifier with probabilities."""
        has_method = self.source.interface.is_bare or hasattr(self.source.model, "predict_proba")
        return bool(self.train.classes) and has_method

    @cached_property
    def can_retrain(self) -> bool:
        """Whether a booster that is retrained here aims at what the model does."""
        objective = self.source.interface.objective
        if self.offsets is not None and objective.offset_link not in SEPARABLE:
            return False
        if objective.trained_for:
            return bool(objective.quantiles)
        train = self.train.take(self.train.targets.typical_rows())
        return objective.has_no_offset or not is_biased(
            self.usual_predictions(train.X), train.outcomes
        )

    def usual_predictions(self, rows: pd.DataFrame) -> Floats:
        """The model's own; or if it refuses gaps, those after filling in the median."""
        predicted = self.own_or_none(rows)
        if predicted is None:
            return self._with_offsets(self.peer(advice.MEDIAN, "own"), rows)
        return predicted

    def peers(self, gaps: Gaps) -> dict[str, Method]:
        names = (name for name in PEERS if name != advice.RETRAINED or self.can_retrain)
        return {name: partial(self._with_offsets, self.peer(name, gaps)) for name in names}

    def peer(self, name: str, gaps: Gaps) -> Method:
        """One of `PEERS`, without offsets. Only retraining depends on the kind of gaps."""
        if name in IMPUTERS:
            guess = partial(IMPUTERS[name], self._imputers)
            return partial(self._imputers.mean_prediction, self.own, guess)
        if not isinstance(gaps, str):
            return self._retrained([outage(*gaps)])
        return self._retrained([*map(at_random, SHARES if gaps == "random" else [0])])

    def adapted(self, out: Sequence[Hashable] = ()) -> dict[str, Method]:
        """To an outage, or else to the rows' own gaps. Nothing, where `adapt` refuses."""
        train, auto = self.train, self.auto
        y = auto.classes_[train.y] if train.classes else train.y
        try:
            model = auto.adapt(
                self.as_given(train.X),
                y,
                like=out or None,
                random_state=self.seed,
                sample_weight=train.weights,
                offset=train.offsets,
            )
        except InputError:
            return {}
        return {advice.ADAPTED: self._method(model, out)}

    def _retrained(self, removers: Sequence[Remover]) -> Method:
        """A new booster, trained on a copy of the training rows for each of the `removers`."""
        train, rng = self.train, np.random.default_rng(self.seed)
        codes = np.vstack([as_codes(remover(train.X, rng)) for remover in removers])
        # scikit-learn cannot bin a column that has no value.
        codes = np.where(np.isfinite(codes).any(axis=0), codes, 0)
        counts = np.array([len(getattr(kind, "categories", ())) for kind in train.X.dtypes])
        few = (counts > 0) & (counts <= MOST_CATEGORIES)
        booster = usual_booster(train, self.seed, categorical_features=few)
        y, weights, objective = train.y, train.weights, self.source.interface.objective
        if train.offsets is not None:
            shifts = objective.shifts(train.offsets)
            targets = train.targets.without_offsets(str(objective.offset_link), shifts)
            y, weights = targets.values[:, 0], targets.weights
        copies = np.tile(np.arange(len(y)), len(removers))
        booster.fit(codes, y[copies], None if weights is None else weights[copies])

        def predict(rows: pd.DataFrame) -> Floats:
            if train.classes is None:
                return np.asarray(booster.predict(as_codes(rows)))
            # The booster knows only the classes that the training rows have.
            chances = booster.predict_proba(as_codes(rows))[:, : len(booster.classes_)]
            return np.asarray(chances @ np.eye(len(train.classes))[booster.classes_])

        return predict

    @cached_property
    def _imputers(self) -> Imputers:
        return Imputers(self.train.X)

    def shifted(self, predicted: Floats, offsets: Floats | None) -> Floats:
        """A method's predictions, with the offsets of their rows."""
        if offsets is None:
            return predicted
        objective, outputs = self.source.interface.objective, np.column_stack([predicted])
        shifts = objective.shifts(offsets)
        return shifted(str(objective.offset_link), outputs, shifts).reshape(predicted.shape)

    def _offsets_of(self, rows: pd.DataFrame) -> Floats | None:
        return None if self.offsets is None else self.offsets[rows.index]

    def _with_offsets(self, method: Method, rows: pd.DataFrame) -> Floats:
        return self.shifted(method(rows), self._offsets_of(rows))

    def _method(self, model: ExpectedModel, unknown: Sequence[Hashable] = ()) -> Method:
        predict = getattr(model, "predict_proba", model.predict)
        return lambda rows: np.asarray(
            predict(rows, offset=self._offsets_of(rows), unknown=unknown)
        )
