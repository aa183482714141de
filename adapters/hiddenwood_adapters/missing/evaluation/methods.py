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
from hiddenwood_adapters.missing.estimators.expect import expect
from hiddenwood_adapters.missing.estimators.model import ExpectedModel
from hiddenwood_adapters.missing.evaluation import advice
from hiddenwood_adapters.missing.evaluation.dataset import (
    SHARES,
    Dataset,
    Remover,
    as_codes,
    at_random,
    outage,
)
from hiddenwood_adapters.missing.evaluation.imputers import Imputers
from hiddenwood_adapters.missing.forests.importers import Unwrapped
from hiddenwood_adapters.missing.forests.preprocessing import own_predictions
from hiddenwood_adapters.missing.learning.label_checks import is_biased

# From rows to values, or to the probabilities of classes.
Method: TypeAlias = Callable[[pd.DataFrame], Floats]
# The rows' own, those of all SHARES at random, or the columns of an outage.
Gaps: TypeAlias = Literal["own", "random"] | Sequence[Hashable]

_FILLERS = {
    advice.MEDIAN: Imputers.median,
    advice.KNN: Imputers.knn,
    advice.ITERATIVE: Imputers.iterative_linear,
}
PEERS = (*_FILLERS, advice.HOT_DECK, advice.RETRAINED)
_MOST_CATEGORIES = 255  # that scikit-learn's booster takes as such


def usual_booster(data: Dataset, seed: int, **options: Any) -> Any:
    if data.quantile is not None:
        options |= {"loss": "quantile", "quantile": data.quantile}
    kind = HistGradientBoostingClassifier if data.classes else HistGradientBoostingRegressor
    return kind(max_depth=6, early_stopping=False, random_state=seed, **options)


@dataclass
class Methods:
    source: Unwrapped
    as_given: Callable[[pd.DataFrame], pd.DataFrame]  # to the columns and dtypes of the model
    train: Dataset
    seed: int
    missing: float | None = None  # as the user gave it

    @cached_property
    def expected(self) -> ExpectedModel:
        rows = self.as_given(self.train.X)
        return expect(
            self.source.model, rows, keep_default=None, missing=self.missing, random_state=self.seed
        )

    @cached_property
    def auto(self) -> ExpectedModel:
        if not self.train.X.isna().any(axis=None):
            return self.expected
        rows, density = self.as_given(self.train.X), self.expected.density_
        found = expect(self.source.model, rows, density=density, missing=self.missing)
        return found if found.keep_default_ else self.expected

    def own(self, rows: pd.DataFrame) -> Floats:
        return own_predictions(self.source, self.as_given(rows))

    def own_or_none(self, rows: pd.DataFrame) -> Floats | None:
        """None if it fails on these rows. A pipeline may take gaps in some columns alone."""
        try:
            predicted = self.own(rows)
        except InputError:
            return None
        return predicted if np.isfinite(predicted).all() else None

    def plain(self, out: Sequence[Hashable] = ()) -> dict[str, Method]:
        """Those that learn nothing more. Where "auto" keeps no column, two of them are one."""
        ours = _method(self.expected)
        auto = ours if self.auto is self.expected else _method(self.auto, out)
        return {advice.OURS: ours, advice.OWN: self.own, advice.AUTO: auto}

    @property
    def gives_chances(self) -> bool:
        has_method = self.source.interface.is_bare or hasattr(self.source.model, "predict_proba")
        return bool(self.train.classes) and has_method

    @cached_property
    def keeps_aim(self) -> bool:
        """Whether a booster that is retrained here aims at what the model does."""
        if (aim := self.source.interface.aim).purpose:
            return bool(aim.quantiles)
        return aim.has_no_offset or not is_biased(
            self.usual_predictions(self.train.X), self.train.outcomes
        )

    def usual_predictions(self, rows: pd.DataFrame) -> Floats:
        """The model's own; or if it refuses gaps, those after filling in the median."""
        predicted = self.own_or_none(rows)
        return self.peer(advice.MEDIAN, "own")(rows) if predicted is None else predicted

    def peers(self, gaps: Gaps) -> dict[str, Method]:
        names = (name for name in PEERS if name != advice.RETRAINED or self.keeps_aim)
        return {name: self.peer(name, gaps) for name in names}

    def all(self, gaps: Gaps = "own") -> dict[str, Method]:
        out = () if isinstance(gaps, str) else gaps
        return self.plain(out) | self.peers(gaps)

    def peer(self, name: str, gaps: Gaps) -> Method:
        """One of `PEERS`. Only retraining depends on the kind of gaps."""
        if name == advice.HOT_DECK:
            return partial(self._imputers.hot_deck, predict=self.own)
        if name != advice.RETRAINED:
            return lambda rows: self.own(_FILLERS[name](self._imputers, rows))
        if isinstance(gaps, str):
            return self.retrained if gaps == "own" else self._retrained([*map(at_random, SHARES)])
        return self._retrained([outage(*gaps)])

    def adapted(self, out: Sequence[Hashable] = ()) -> dict[str, Method]:
        """To an outage, or else to the rows' own gaps. Nothing, where `adapt` refuses."""
        train, auto = self.train, self.auto
        y = auto.classes_[train.y] if train.classes else train.y
        try:
            model = auto.adapt(self.as_given(train.X), y, like=out or None, random_state=self.seed)
        except InputError:
            return {}
        return {advice.ADAPTED: _method(model, out)}

    @cached_property
    def retrained(self) -> Method:
        """On the rows as they are."""
        return self._retrained([at_random(0)])

    def _retrained(self, removers: Sequence[Remover]) -> Method:
        train, rng = self.train, np.random.default_rng(self.seed)
        codes = np.vstack([as_codes(remover(train.X, rng)) for remover in removers])
        codes = np.where(np.isfinite(codes).any(axis=0), codes, 0)  # else it has no bins
        counts = np.array([len(getattr(kind, "categories", ())) for kind in train.X.dtypes])
        few = (counts > 0) & (counts <= _MOST_CATEGORIES)
        booster = usual_booster(train, self.seed, categorical_features=few)
        booster.fit(codes, np.tile(train.y, len(removers)))

        def predict(rows: pd.DataFrame) -> Floats:
            if train.classes is None:
                return np.asarray(booster.predict(as_codes(rows)))
            chances = booster.predict_proba(as_codes(rows))[:, : len(booster.classes_)]
            return np.asarray(chances @ np.eye(len(train.classes))[booster.classes_])

        return predict

    @cached_property
    def _imputers(self) -> Imputers:
        return Imputers(self.train.X)


def _method(model: ExpectedModel, unknown: Sequence[Hashable] = ()) -> Method:
    predict = getattr(model, "predict_proba", model.predict)
    return lambda rows: np.asarray(predict(rows, unknown=unknown))
