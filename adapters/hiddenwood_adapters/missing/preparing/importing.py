"""Binding imported trees to the training table's columns, and to their density."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.missing.expected.forest import Forest
from hiddenwood.missing.expected.of_forest import expectation_of
from hiddenwood_adapters.missing.densities.base import DensityEstimator
from hiddenwood_adapters.missing.forests.flatten import flatten
from hiddenwood_adapters.missing.forests.following import Follower, Steps
from hiddenwood_adapters.missing.forests.imported import Imported
from hiddenwood_adapters.missing.forests.importers import Unwrapped
from hiddenwood_adapters.missing.forests.preprocessing import Preprocessor, own_predictions
from hiddenwood_adapters.missing.forests.probing import Probe
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.predictors.trees import Origin, TreePredictor, couple
from hiddenwood_adapters.missing.preparing.import_check import check_every_row, check_import
from hiddenwood_adapters.missing.preparing.keep_default import (
    KeepDefault,
    kept_columns,
    named_columns,
    was_trained_whole,
)
from hiddenwood_adapters.missing.preparing.other_categories import with_other_categories
from hiddenwood_adapters.missing.preparing.training import Training


def tree_predictor(
    model: Unwrapped,
    imported: Imported,
    frame: Frame,
    density: DensityEstimator,
    keep_default: KeepDefault,
    dtype: type,
    rng: np.random.Generator,
    done: Callable[[], object],
) -> TreePredictor:
    """The model's trees over the frame's columns. `done` is called after each long step.

    It raises `NotImportable` or a `ModelFailure` if the model's steps cannot be followed.
    """
    interface = model.interface
    training = Training.of(model, frame, density, rng)
    columns, sample = training.columns, training.sample
    named = named_columns(keep_default, training)
    preprocessor = Preprocessor(model, frame, columns, training.column_at)
    preprocessor.settle_codes(model, sample)
    sparse = imported.sparse_zeros_are_gaps and hasattr(preprocessor.model_input(sample), "toarray")
    over_features = flatten(imported, zeros_are_gaps=sparse)
    probe = Probe(over_features, preprocessor, columns, sample, training.seen)
    codes = probe.codes | _native_codes(imported, preprocessor, frame)
    columns = replace(columns, domains=_domains(probe, codes))
    binding, columns = with_other_categories(
        probe.binding(), columns, preprocessor, codes, sample[0]
    )
    training = replace(training, columns=columns)

    def forest_keeping(kept: tuple[int, ...]) -> Forest:
        return replace(
            binding, at_gaps=probe.cells_at_gaps(binding.tables.keys() & set(kept))
        ).over_columns()

    forest = forest_keeping(named)
    check_every_row(model, training, preprocessor, forest, imported.link)
    done()

    def predict(values: Floats) -> Floats:
        return own_predictions(model, preprocessor.table(values))

    classes = None if interface.classes is None else np.array(interface.classes)
    fitted = training.learn(density, predict, classes is not None, set(codes), rng)
    done()
    unread = set(range(len(columns))) - probe.edges.keys()
    gappy = np.flatnonzero(np.isnan(training.values).any(axis=0)).tolist()
    never_missing = imported.never_missing
    if gappy and was_trained_whole(imported.mean_target, training, fitted, predict):
        never_missing = range(imported.n_features)
    untrained = probe.passing_gaps_to(never_missing, gappy)
    kept = kept_columns(
        keep_default,
        model,
        training,
        fitted,
        predict,
        unread | untrained,
        is_classifier=classes is not None,
    )
    done()
    if kept != named:
        forest = forest_keeping(kept)
    coupling = couple(forest, fitted)
    expectation = expectation_of(forest, imported.link, fitted.binned, coupling, dtype)
    may_meet_unseen = bool(columns.domains) or any(columns.categories)
    steps = Steps.of(preprocessor, sample[0]) if may_meet_unseen else None
    predictor = TreePredictor(
        fitted,
        classes,
        interface.threshold,
        expectation.minding_rare_values(),
        Origin(imported.learning_rate, imported.score_scale, imported.fingerprint()),
        aim=interface.aim,
        kept=kept,
        trained_on=training.seen_rows(fitted),
        follower=None if steps is None else Follower(steps, binding),
    )
    check_import(model, training, preprocessor, predictor, rng)
    return predictor


def _domains(probe: Probe, codes: dict[int, Floats]) -> dict[int, Floats]:
    domains = {column: np.array([ends]) for column, ends in probe.ranges.items()}
    for column, own in codes.items():
        rounding = np.where(own % 1, 1e-7 * np.abs(own), 0)  # such as that of single precision
        domains[column] = np.column_stack([own - rounding, own + rounding])
    return domains


def _native_codes(
    imported: Imported, preprocessor: Preprocessor, frame: Frame
) -> dict[int, Floats]:
    """The codes of numeric columns that the trees split into sets: theirs, and the table's."""
    listed: dict[int, set[int]] = defaultdict(set)
    for tree in imported.trees if preprocessor.is_plain else ():
        for node, (codes, _) in tree.subsets.items():
            listed[int(tree.feature[node])].update(codes)
    return {
        column: np.union1d([*own], np.array(frame.distinct(place), dtype=np.float64))
        for place, own in listed.items()
        if preprocessor.is_identity_column(column := preprocessor.column_at[place])
    }
