"""The back end that imports a model's trees, and binds them to the user's columns.

Nothing is predicted with imported trees until they have been compared with the model itself: on
every training row, on values at their thresholds, on classes, and on the gaps that are kept. Where
they differ, `NotImportable` or a `ModelFailure` is raised, and `expect` averages the model instead.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.expected.forest import LEAF, Forest
from hiddenwood.missing.expected.of_forest import expectation_of
from hiddenwood_adapters.labels import Labels
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.forests.calling import (
    ModelFailure,
    calling,
    own_predictions,
    with_codes,
)
from hiddenwood_adapters.missing.forests.flatten import flatten
from hiddenwood_adapters.missing.forests.imported import ImportedModel, cannot_import
from hiddenwood_adapters.missing.forests.snapshot import Snapshot
from hiddenwood_adapters.missing.forests.source_model import import_trees, unwrap
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.pipelines.preprocessor import Preprocessor
from hiddenwood_adapters.missing.pipelines.probing import Probe
from hiddenwood_adapters.missing.pipelines.unseen_categories import with_unseen_categories
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.trees import SourceInfo, TreePredictor, couple
from hiddenwood_adapters.missing.preparing.training_table import TrainingTable, filled_at_random


class Importing:
    """A `preparation.BackEnd`, which probes the pipeline when it is made.

    `dtype` is the precision of the exact kernel.
    """

    def __init__(
        self,
        training: TrainingTable,
        imported: ImportedModel,
        dtype: type,
        rng: np.random.Generator,
    ) -> None:
        self._model, self._imported, self._dtype, self._rng = training.model, imported, dtype, rng
        self._steps = steps = Preprocessor(training.model, training.layout(), training.sample)
        forest = flatten(
            imported, zeros_are_gaps=imported.sparse_zeros_are_gaps and steps.is_sparse
        )
        self._probe = Probe(forest, steps, training.sample, training.seen)
        codes = self._probe.codes | _codes_in_splits(imported, steps, training.whole_table)
        self._binding, columns = with_unseen_categories(self._probe.binding, steps, codes)

        # The trees are known to follow the model on these numbers. Any other counts as unseen.
        domains = {column: np.array([ends]) for column, ends in self._probe.ranges.items()}
        for column, own in codes.items():
            rounding = np.where(own % 1, 1e-7 * np.abs(own), 0)  # as single precision may cause
            domains[column] = np.column_stack([own - rounding, own + rounding])
        self.training = replace(training, columns=replace(columns, domains=domains))
        self.is_classifier, self.coded = training.model.interface.classes is not None, set(codes)

    def predict(self, values: Floats) -> Floats:
        return own_predictions(self._model, self._steps.layout.table(values))

    def untrained_gaps(self, density: TableDensity) -> set[int]:
        """The columns that no tree splits on, and those whose splits met no gap in training."""
        values, never_missing = self.training.values, self._imported.never_missing
        gappy = np.flatnonzero(np.isnan(values).any(axis=0)).tolist()
        if gappy and self._imported.mean_target is not None and self._was_trained_whole(density):
            never_missing = range(self._imported.n_features)
        unread = set(range(values.shape[1])) - self._binding.edges.keys()
        return unread | self._probe.passing_gaps_to(never_missing, gappy)

    def _was_trained_whole(self, density: TableDensity) -> bool:
        """Whether the model seems to have been trained before the table had its gaps.

        On its own training rows, a model's predictions average to the mean of its targets. This
        asks whether they come nearer to that with the gaps filled in than with the gaps left.
        """
        values = self.training.values
        completed = density.completed(values.copy(), 1, self._rng)
        try:
            return self._imported.is_nearer_its_mean(self.predict(completed), self.predict(values))
        except InputError:  # The model refuses gaps.
            return True

    def predictor(self, density: TableDensity, kept: tuple[int, ...]) -> TreePredictor:
        """The trees over the user's columns, once they have passed the checks on the sample."""
        interface, imported, binding = self._model.interface, self._imported, self._binding
        forest = binding.over_columns(self._probe.cells_at_gaps(binding.edges.keys() & kept))
        coupling = couple(forest, density)
        may_meet_unseen = density.columns.domains or any(density.columns.categories)
        steps = Snapshot.of(self._steps) if may_meet_unseen else None
        ours = TreePredictor(
            density,
            np.array(interface.classes) if self.is_classifier else None,
            interface.threshold,
            expectation_of(forest, imported.link, density.binned, coupling, self._dtype),
            SourceInfo(imported.learning_rate, imported.score_scale, imported.fingerprint()),
            objective=interface.objective,
            kept=kept,
            pipeline=(steps, binding) if steps else None,
        )
        sample = self.training.sample
        rows = np.vstack([sample, self._on_thresholds(forest)])
        self._compare(ours, rows, self.predict(rows))
        with suppress(ModelFailure):  # The model may not take the user's container or dtypes.
            self._compare(
                ours, sample, own_predictions(self._model, self.training.sample_as_given())
            )
        if self.is_classifier and hasattr(self._model.model, "predict_proba"):
            self._compare_classes(ours, rows)
        if kept:
            self._compare_on_kept_gaps(ours)
        return ours

    def check_rows(self, predictor: Predictor, frame: Frame, values: Floats) -> None:
        """Refuse the import unless it agrees with the model on these training rows.

        The model gets a row without gaps as the user wrote it. Others are filled in at random.
        """
        rows = self._steps.rounded(filled_at_random(values, self.training.seen, self._rng))
        is_whole = ((rows == values) | np.isnan(rows)).all(axis=1)
        if is_whole.any():
            given = frame.take(np.flatnonzero(is_whole)).native
            with suppress(ModelFailure):  # The model may not take the user's container or dtypes.
                theirs = own_predictions(
                    self._model, with_codes(self._model, given, plain_only=True)
                )
                self._compare(predictor, rows[is_whole], theirs)
                rows = rows[~is_whole]
        if len(rows):
            self._compare(predictor, rows, self.predict(rows))

    def _on_thresholds(self, forest: Forest) -> Floats:
        """The sample, with each plain number moved onto a random threshold or just past it."""
        moved, n_rows = self.training.sample.copy(), len(self.training.sample)
        plain = self._steps.identity_columns - self.coded
        for column in plain.intersection(forest.column[forest.column != LEAF].tolist()):
            # The libraries have rules of their own for the largest numbers and for the smallest.
            edges = forest.edges[column]
            edges = edges[(np.abs(edges) > 1e-30) & (np.abs(edges) < 1e30)]
            if len(edges):
                moved[:, column] = self._rng.choice([*edges, *np.nextafter(edges, np.inf)], n_rows)
        return moved

    def _compare_on_kept_gaps(self, ours: TreePredictor) -> None:
        """Refuse the import unless it agrees with the model on random gaps in the kept columns.

        They disagree if a step imputes a value from other columns, as `KNNImputer` does.
        """
        rows = self._steps.rounded(self.training.sample)
        shares = self._rng.random((len(rows), 1))  # Rows lack anything from one column to all.
        is_removed = self._rng.random((len(rows), len(ours.kept))) < shares
        rows[:, ours.kept] = np.where(is_removed, np.nan, rows[:, ours.kept])
        ours.density.variables.settle(rows)
        with suppress(ModelFailure):  # It has no answer of its own to differ from.
            self._compare(ours, rows, self.predict(rows), "rows that lack a keep_default column")

    def _outputs(self, ours: Predictor, rows: Floats) -> Floats:
        """What the imported trees give for rows in which no gap is to be filled in."""
        cells = ours.expectation.inputs_of(self._steps.rounded(rows), np.zeros(rows.shape, bool))
        return ours.expectation.evaluate(cells)

    def _compare(self, ours: Any, rows: Floats, theirs: Floats, which: str = "whole rows") -> None:
        """Refuse the import unless it gives `theirs` for these rows. `which` describes them."""
        found = self._outputs(ours, rows)
        largest_leaf = np.abs(ours.expectation.forest.values).max()
        # The libraries add up their leaves in single precision.
        allowed = 1e-4 * np.ptp(theirs) + 2e-5 * np.abs(theirs).max() + 1e-6 * largest_leaf + 1e-12
        off = np.abs(found - theirs).max() if found.shape == theirs.shape else np.inf
        if not off <= allowed:
            raise cannot_import(
                f"this {self._model.name}: on {which}, the imported trees differ from its "
                f"own predictions by up to {off:.3g}"
            )

    def _compare_classes(self, ours: TreePredictor, rows: Floats) -> None:
        """Refuse a classifier that picks its class from the probabilities by a rule of its own."""
        with calling(self._model.model):
            predicted = np.ravel(self._model.model.predict(self._steps.layout.table(rows)))
        theirs = Labels(ours.classes.tolist()).codes(predicted)
        # A class may win by rounding alone, so the model's choice gets a small advantage.
        is_chosen = theirs[:, None] == np.arange(len(ours.classes))
        favoured = self._outputs(ours, rows) + np.where(is_chosen, 1e-3, -1e-3)
        if (ours.choose(favoured) != theirs).any():
            raise cannot_import(f"this {self._model.name}: it does not predict its likeliest class")


def _codes_in_splits(
    imported: ImportedModel, steps: Preprocessor, frame: Frame
) -> dict[int, Floats]:
    """For each plain numeric column that the trees split into sets: all its known codes."""
    listed: dict[int, set[int]] = defaultdict(set)
    for tree in imported.trees if steps.is_plain else ():
        for node, (codes, _) in tree.subsets.items():
            listed[int(tree.feature[node])].update(codes)
    return {
        steps.columns[feature]: np.union1d([*own], np.array(frame.distinct(feature), np.float64))
        for feature, own in listed.items()
        if steps.columns[feature] in steps.identity_columns
    }


def check_source(model: Any, ours: TreePredictor) -> None:
    """Refuse a model that lacks the splits of a loaded one, or its leaves if not refitted."""
    imported, forest = import_trees(unwrap(model)), ours.expectation.forest
    is_same = imported.fingerprint() == ours.source_info.fingerprint
    refit_method = ours.refitted[0]
    if is_same and refit_method == "none":
        given = flatten(imported)
        mine, theirs = np.append(forest.values, forest.base), np.append(given.values, given.base)
        is_same = mine.shape == theirs.shape and np.allclose(mine, theirs, rtol=1e-6, atol=0)
    if not is_same:
        raise InputError("this was saved with another model: the one given predicts differently.")
