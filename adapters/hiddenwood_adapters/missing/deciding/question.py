"""What is to be decided and what may be fetched, checked against a model."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from hiddenwood.arrays import SUM_ROUNDING, Bools, Floats, Ints
from hiddenwood.errors import InputError, check_share, listing
from hiddenwood_adapters.missing.predictors.base import SINGLE_ROUNDING, Predictor

# The price of each column, or of each tuple of columns that come together.
Costs: TypeAlias = Mapping[Any, float] | None


@dataclass(frozen=True)
class Question:
    """An *option* is a key of the costs: a column, or a panel of them."""

    keys: list[Hashable]
    prices: Floats  # (options,)
    reveals: Bools  # (options, columns)
    threshold: float | None  # None leaves the class to the model's own rule
    labels: Any  # an array of the possible decisions

    @classmethod
    def of(cls, predictor: Predictor, threshold: float | None, costs: Costs) -> "Question":
        if costs is None:
            names = predictor.columns.names
            panels = ([names[c] for c in own] for own in predictor.density.variables.members)
            costs = {own[0] if len(own) == 1 else tuple(own): 1 for own in panels}
        if not hasattr(costs, "items") or not len(costs):
            raise InputError(f"costs must give some columns a price each; got {costs!r:.60}.")
        priced = dict(costs.items())
        for key, price in priced.items():
            if not (isinstance(price, Real) and 0 <= float(price) < math.inf):
                raise InputError(
                    f"The price of {key!r} must be 0 or more, and finite; got {price!r:.40}. "
                    "Leave out what cannot be fetched."
                )
        labels = np.array([False, True]) if predictor.classes is None else predictor.classes
        prices = np.array(list(priced.values()), dtype=float)
        reveals = _revealed(predictor, list(priced))
        return cls(list(priced), prices, reveals, _checked_threshold(predictor, threshold), labels)

    def choose(self, predictor: Predictor, outputs: Floats, has_gaps: Bools | bool = False) -> Ints:
        """From (rows, outputs, ...) to the place of each decision among `labels`: (rows, ...).

        A forest's output often lies on the threshold, and rounding must not take it below. Sums
        over gaps have single precision, and so have the chances that XGBoost gives.
        """
        if self.threshold is None:
            return predictor.choose(outputs)
        rounding = np.where(has_gaps | predictor.is_binary, SINGLE_ROUNDING, SUM_ROUNDING)
        slack = rounding * max(abs(self.threshold), predictor.largest_term)
        return np.asarray(outputs[:, -1] >= self.threshold - slack, dtype=np.intp)


def _checked_threshold(predictor: Predictor, threshold: Any) -> float | None:
    if predictor.classes is not None:
        if threshold is not None and not predictor.is_binary:
            raise InputError("Of several classes the likeliest is decided, so leave threshold out.")
        return None if threshold is None else check_share("threshold", threshold)
    if predictor.n_outputs > 1:
        raise InputError("A decision needs a model with one output.")
    if not (isinstance(threshold, Real) and math.isfinite(threshold)):
        raise InputError(
            f"A regressor decides whether it reaches a threshold. Give a number; got {threshold!r}."
        )
    return float(threshold)


def _revealed(predictor: Predictor, keys: list[Any]) -> Bools:
    """(options, columns). A column has at most one price, and a one-hot block comes whole."""
    columns, coupling = predictor.columns, predictor.expectation.coupling
    reveals = np.zeros((len(keys), len(columns)), dtype=bool)
    for option, key in enumerate(keys):
        is_panel = isinstance(key, tuple | frozenset) and key not in columns.inputs
        if is_panel and not key:
            raise InputError("A panel in costs needs at least one column.")
        reveals[option, columns.indices_of(key if is_panel else [key])] = True
    for column in np.flatnonzero(reveals.sum(axis=0) > 1):
        sharing = [key for key, has in zip(keys, reveals[:, column], strict=True) if has]
        raise InputError(
            f"The column {columns.names[column]!r} has several prices in costs, under "
            f"{listing(sharing)}. Panels must not overlap."
        )
    in_blocks = coupling.by_variable(reveals)[:, coupling.variable]
    for option in np.flatnonzero((in_blocks != reveals).any(axis=1)).tolist():
        block = tuple(columns.names[column] for column in np.flatnonzero(in_blocks[option]))
        raise InputError(
            f"{keys[option]!r} is only part of a one-hot block. Price it as the panel {block!r}."
        )
    return reveals
