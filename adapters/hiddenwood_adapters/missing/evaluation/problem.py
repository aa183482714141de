"""The arguments of `evaluate` and `baseline`, read into the form in which methods are compared.

That is one `Dataset` of floats and categoricals, which the imputers and the retrained booster take.
Before the user's model gets any rows, they are put back into its own columns and dtypes.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, listing, unknown_name, warn
from hiddenwood.missing.diagnostics.agreement import best_order, is_clear
from hiddenwood.missing.expected.losses import Loss
from hiddenwood_adapters.aliases import TableOrFile
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.missing.evaluation import dataset
from hiddenwood_adapters.missing.evaluation.advice import MEDIAN
from hiddenwood_adapters.missing.evaluation.copies import retrained
from hiddenwood_adapters.missing.evaluation.dataset import Dataset
from hiddenwood_adapters.missing.evaluation.methods import Methods, usual_booster
from hiddenwood_adapters.missing.forests.calling import ModelFailure, with_codes
from hiddenwood_adapters.missing.forests.source_model import SourceModel, unwrap
from hiddenwood_adapters.missing.frames.frame import Frame, in_dtype
from hiddenwood_adapters.missing.frames.targets import (
    ByRow,
    checked_offsets,
    checked_weights,
    split_named,
    split_target,
)
from hiddenwood_adapters.missing.pipelines.model_input import (
    model_table,
    training_table,
    with_column_roles,
)
from hiddenwood_adapters.missing.pipelines.steps import encoder_categories


@dataclass(frozen=True)
class Problem:
    """`data` has the rows of every table, with their categories and classes coded alike."""

    source: SourceModel | None
    columns: pd.DataFrame  # those of the first table that the model takes, in the user's dtypes
    target: Hashable
    data: Dataset
    n_first: int  # how many of `data`'s rows are from the first table; the test table's follow
    has_test: bool
    others: tuple[str, ...]  # the names of all the first table's columns
    missing: float | None  # the user's `missing` option: the number that stands for a gap

    @classmethod
    def of(
        cls,
        source: SourceModel | None,
        tables: Sequence[Sequence[Any]],
        classify: bool | None,
        classes: Sequence[Hashable] | None = None,
        missing: float | None = None,
        metric: str | None = None,
    ) -> "Problem":
        """`tables` are (X, y, sample_weight, offset): the training rows, and perhaps test rows.

        `classify` says whether the target is a class. It counts only if there is no model.
        """
        inputs, targets, names, weights, offsets = zip(
            *(_labelled(source, *each) for each in tables), strict=True
        )
        columns, target = inputs[0], targets[0].name
        if source is None:
            columns = dataset.without_ids(columns)
        else:
            source = with_column_roles(source, Frame(columns))
            classify = source.interface.classes is not None
        used = columns.columns.delete(list(source.unused) if source else [])
        if absent := [name for name in used if name not in inputs[-1]]:
            raise InputError(f"The test table has no column {listing(absent)}.")
        X = pd.concat([each[used] for each in inputs], ignore_index=True)
        y = pd.concat(targets, ignore_index=True).rename(target)
        if source is not None and (marker := source.interface.gap_marker) is not None:
            X = X.mask(X.isin([marker]))
        data, n_first = Dataset.of(X, y, classify=classify), int(targets[0].notna().sum())
        data = replace(data, weights=_joined(weights, y), offsets=_joined(offsets, y))
        problem = cls(source, columns, target, data, n_first, len(tables) > 1, names[0], missing)
        if classes is not None and (source is None or data.classes is None):
            raise InputError("classes names those of a given classifier, and there is none.")
        if source is not None and data.classes is not None:
            problem = problem._in_classes_of(source, classes)
        return replace(problem, data=_scored_for(source, problem.data, metric))

    def _in_classes_of(self, model: SourceModel, named: Sequence[Hashable] | None) -> "Problem":
        """A copy with y's classes in the model's order, under its names or those that are `named`.

        A bare booster knows its classes only as 0, 1, and so on. Its predictions may then tell
        which is which.
        """
        data, known = self.data, np.asarray(model.interface.classes).tolist()
        own, labels = known if named is None else list(named), data.classes or []
        if len(set(own)) != len(known) or len(own) != len(known):
            raise InputError(f"classes must give each of {listing(known)} a name of its own.")
        places = Labels(own).codes(labels)
        if (places < 0).any():
            if own != list(range(len(labels))):
                raise InputError(
                    f"The model's classes are {listing(own)}, but y holds {listing(labels)}."
                )
            order = self._shown_order()
            own, places = [labels[place] for place in order], np.argsort(order)
        return replace(self, data=replace(data, y=places[data.y], classes=own))

    def _shown_order(self) -> list[int]:
        """For each of the model's classes, its place among y's labels, as its predictions show."""
        stride = self.n_first // dataset.MOST_ROWS + 1
        first = self.data.take(slice(0, self.n_first, stride))
        methods = self.methods(first, 0)
        if methods.gives_chances and len(first.y) > 1:
            chances = methods.peer(MEDIAN, "own")(first.X)
            order = best_order(chances, first.outcomes)
            if is_clear(chances, first.outcomes, order):
                return order
        raise InputError(
            "The model knows its classes only as numbers, and its predictions do not show which of "
            f"{listing(first.classes or ())} is which. Name them in its order, with classes= or "
            "--classes."
        )

    def split(self, most: int | None, rng: np.random.Generator) -> tuple[Dataset, Dataset]:
        """Rows to learn from, and rows to test on."""
        data, n_first = self.data, self.n_first
        if most is not None and n_first > most:
            warn(
                f"{most:,} of the {n_first:,} rows were drawn to work on. Raise max_rows to use "
                "more."
            )
        if not self.has_test:
            return data.split(rng, most)
        if min(n_first, len(data.y) - n_first) < 2:
            raise InputError("X and the test table each need rows with a target.")
        train = data.take(np.sort(rng.permutation(n_first)[:most]))
        if self.source is None and data.classes and (lacking := set(data.y) - set(train.y)):
            names = listing(data.classes[place] for place in sorted(lacking))
            raise InputError(f"No row to train on has the class {names}.")
        return train, data.take(np.arange(n_first, len(data.y)))

    def with_gaps(self, train: Dataset, held: Dataset, rng: np.random.Generator) -> Dataset:
        """The test rows that have gaps of their own.

        Those may be few, so they are joined by incomplete rows that `max_rows` left out.
        """
        has_gaps = self.data.X.isna().any(axis=1)
        tested = held.X.index[has_gaps[held.X.index]]
        undrawn = has_gaps.index[has_gaps].difference(train.X.index).difference(tested)
        n_more = 0 if self.has_test else len(held.y) - len(tested)
        return self.data.take(np.concatenate([tested, rng.permutation(undrawn)[:n_more]]))

    def with_a_copy(
        self, tested: Sequence[Dataset], rng: np.random.Generator
    ) -> tuple["Problem", list[Dataset]]:
        """The problem for a copy of the model that has not seen the `tested` rows; and those rows.

        If the copy refuses a category that only tested rows have, such rows are left out.
        """
        assert self.source is not None
        data, known = self.data, self.source.interface.classes
        rest = data.take(~data.X.index.isin(np.concatenate([each.X.index for each in tested])))
        if data.classes and (lacking := set(range(len(data.classes))) - set(rest.y)):
            raise InputError(
                f"No row has the class {listing(data.classes[place] for place in lacking)}, so no "
                "copy of the model can be trained. Give rows that it has not seen as test=."
            )
        y = rest.y if known is None else np.asarray(known)[rest.y]
        copy = retrained(self.source, self.methods(rest, 0).as_given(rest.X), y, rest.weights, rng)
        source = with_column_roles(unwrap(copy, self.missing), Frame(self.columns))
        problem = replace(self, source=source)

        # Find the rows with a category that the copy was not trained on, and try it on them.
        encoded = self.columns.columns[list(encoder_categories(source, Frame(self.columns)))]
        is_new = pd.Series(False, data.X.index)
        for name, column in data.X.items():
            if column.dtype == "category" or name in encoded:
                is_new |= column.notna() & ~column.isin(rest.X[name])
        try:
            if is_new.any():
                problem.methods(rest, 0).usual_predictions(data.X[is_new])
        except ModelFailure:
            tested = [each.take(~is_new[each.X.index].to_numpy()) for each in tested]
        return problem, list(tested)

    def methods(self, train: Dataset, seed: int) -> Methods:
        """The methods around the user's model, or else around one that is trained on `train`."""
        source, columns = self.source, self.columns
        if source is None:
            booster = usual_booster(train, seed).fit(train.X, train.y, train.weights)
            source, columns = unwrap(booster), train.X
        unused = columns.iloc[:1, list(source.unused)]

        def as_given(rows: pd.DataFrame) -> pd.DataFrame:
            """The rows in the user's dtypes. Columns that the model drops get one row's values."""
            constant = unused.take(np.zeros(len(rows), dtype=int))
            typed = {
                name: constant[name].array if name in unused else in_dtype(rows[name], kind)
                for name, kind in columns.dtypes.items()
            }
            return with_codes(source, pd.DataFrame(typed))

        return Methods(source, as_given, train, seed, self.missing, self.data.offsets)


def _joined(by_table: Sequence[Floats | None], y: pd.Series) -> Floats | None:
    """The tables' weights or offsets end to end, for the rows that have a target."""
    given = [each for each in by_table if each is not None]
    return np.concatenate(given)[y.notna()] if given else None


def _loss(own: Loss, data: Dataset, metric: str | None) -> Loss:
    """The loss that `metric` names, with the power or the level of the model's `own`."""
    losses = {
        "rmse": Loss(),
        "poisson": Loss(1),
        "gamma": Loss(2),
        "tweedie": Loss(own.power if own.power % 1 else 1.5),  # That is the boosters' default.
        "pinball": Loss(quantile=own.quantile or 0.5),
    }
    if data.classes is not None:
        losses = {"log-loss": own}
    if metric is not None and str(metric).lower() not in losses:
        raise unknown_name("metric for this target called", metric, losses)
    loss = own if metric is None else losses[metric.lower()]
    if loss.power and (data.y.min() < 0 or (loss.power >= 2 and data.y.min() == 0)):
        name = replace(data, loss=loss).metric
        raise InputError(f"y holds {data.y.min():g}, which has no {name}. Choose another metric.")
    return loss


def _scored_for(model: SourceModel | None, data: Dataset, metric: str | None) -> Dataset:
    """The data with the loss and the class weights by which methods are scored."""
    data = replace(
        data, loss=_loss(model.interface.objective.loss if model else Loss(), data, metric)
    )
    if model is None or data.classes is None or (weights := model.interface.class_weights) is None:
        return data
    shares = data.outcomes.mean(axis=0)
    # Weights that are given as a word, such as "balanced", are inverse to the classes' shares.
    by_class = 1 / np.maximum(shares, 1e-12) if isinstance(weights, str) else np.asarray(weights)
    return replace(data, class_weights=by_class / (by_class @ shares))


def _labelled(
    model: SourceModel | None, X: TableOrFile, y: Any, sample_weight: ByRow, offset: ByRow
) -> tuple[pd.DataFrame, pd.Series, tuple[str, ...], Floats | None, Floats | None]:
    """The columns that the model takes, the target, all columns' names, weights and offsets."""
    with training_table(model, X) as table:
        whole = Frame(table)
        names = tuple(map(str, whole.keys))
        inputs, y = split_target(whole, y)
        # A column of weights or offsets stays in the table only if the model reads it too.
        taken = (
            getattr(model.model, "feature_names_in_", model.interface.names or ()) if model else ()
        )
        inputs, (sample_weight, offset) = split_named(inputs, taken, sample_weight, offset)
        weights = None if sample_weight is None else checked_weights(sample_weight, inputs)
        offsets = checked_offsets(offset, inputs)
        frame, values = inputs.to_pandas(), np.asarray(y, dtype=object)
        if values.size != len(frame):
            raise InputError(f"X has {len(frame)} rows, but y has shape {values.shape}.")
        if model is not None:
            # Columns that are only numbered get the model's names, by position.
            by_position = isinstance(frame.columns, pd.RangeIndex) and model.interface.names
            frame = model_table(
                model, Frame(frame.to_numpy() if by_position else frame)
            ).to_pandas()
    target = pd.Series(values.ravel(), name=getattr(y, "name", None)).infer_objects()
    return frame, target, names, weights, offsets
