"""`expect`: from a fitted model and its training table to a model that handles missing values."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from hiddenwood.errors import InputError, listing
from hiddenwood.missing.selection import sample_rows
from hiddenwood_adapters.aliases import Model, TableOrFile
from hiddenwood_adapters.files.tables.reading import as_file
from hiddenwood_adapters.frames import is_partitioned
from hiddenwood_adapters.missing.densities.base import DensityEstimator, with_fit
from hiddenwood_adapters.missing.densities.kinds import checked_density
from hiddenwood_adapters.missing.densities.network import warn_of_ignored_nodes
from hiddenwood_adapters.missing.estimators.model import ExpectedModel
from hiddenwood_adapters.missing.forests.calling import ModelFailure
from hiddenwood_adapters.missing.forests.imported import NotImportable
from hiddenwood_adapters.missing.forests.source_model import import_trees, unwrap
from hiddenwood_adapters.missing.frames.frame import Frame
from hiddenwood_adapters.missing.frames.totals import check_no_totals
from hiddenwood_adapters.missing.pipelines.model_input import (
    as_in_training,
    model_table,
    training_table,
    with_column_roles,
)
from hiddenwood_adapters.missing.predictors.base import Predictor
from hiddenwood_adapters.missing.predictors.batches import count_threads
from hiddenwood_adapters.missing.predictors.trees import PRECISIONS
from hiddenwood_adapters.missing.preparing.averaging import Averaging
from hiddenwood_adapters.missing.preparing.gap_marker import check_no_lost_marker
from hiddenwood_adapters.missing.preparing.importing import Importing
from hiddenwood_adapters.missing.preparing.keep_default import KeepDefault
from hiddenwood_adapters.missing.preparing.preparation import prepare
from hiddenwood_adapters.missing.preparing.training_table import TrainingTable
from hiddenwood_adapters.progress import steps
from hiddenwood_adapters.randomness import Seed, generator


def expect(
    model: Model,
    X: TableOrFile,
    *,
    density: DensityEstimator | None = None,
    keep_default: KeepDefault = "auto",
    classes: Sequence[Hashable] | None = None,
    missing: float | None = None,
    precision: Literal["single", "double"] = "single",
    random_state: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> ExpectedModel:
    """Wrap a fitted model so that it handles missing values by expected prediction.

    It learns a density of the model's inputs from X. A complete row then gets the model's own
    prediction. An incomplete row gets the model's mean over the missing values, given the observed
    ones; a model of a quantile gets that quantile instead. For tree models the mean is an exact sum
    where the density allows it. Otherwise it is taken over fixed draws, and `exact_` is false.

    Parameters
    ----------
    model : fitted model, or path
        Anything with `predict`, or a file that XGBoost, LightGBM or CatBoost saved. It is not
        changed. A model whose trees cannot be imported is kept and called, so do not train it
        again.
    X : table, path or TableFile
        The training rows, or a sample of them, as the model takes them. Values may be missing.
    density : Mixture, Circuit or NetworkDensity, optional
        The default is `Mixture()`, with up to four members for boosted trees of many classes. A
        clone is fitted to X, unless the density is fitted already.
    keep_default : "auto", list of columns, or None
        Columns whose missing values are informative, and so are passed to the model as they are.
        "auto" finds them by a test, for which X must have the missing values that the model was
        trained with. With None, every missing value is averaged over.
    classes : list, optional
        Names for a classifier's classes, in its own order, such as for a booster's 0 and 1.
    missing : float, optional
        For an XGBoost booster or file, the number that marked missing values in training, such as
        -999. Only XGBoost's scikit-learn wrappers record it.
    precision : {"single", "double"}
        The precision of the probabilities in the sum over leaves. "single" is faster, and is off by
        about 1e-6 of the leaf values.
    random_state : int or numpy Generator
        Seeds the density, unless that has a `random_state` other than its default.
    n_jobs : int, optional
        The number of threads for prediction, or -1 for all cores. Results do not depend on it.
    progress : bool
        Show a bar on standard error.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = [[1.0], [2.0]] * 50, [0.0, 10.0] * 50
    >>> model = expect(DecisionTreeRegressor().fit(X, y), X)
    >>> model.predict([[2.0], [None]]).round(1).tolist()
    [10.0, 5.0]
    """
    if precision not in PRECISIONS:
        raise InputError(f"precision must be 'single' or 'double'; got {precision!r}.")
    count_threads(n_jobs)
    source, is_default = unwrap(model, missing), density is None
    density = checked_density(density)
    # A density's default seed is 0, so `random_state` holds unless the density was given its own.
    rng = generator(copy.deepcopy(density.random_state) or random_state)
    if is_partitioned(X):
        from hiddenwood_adapters.missing.frames.partitions import Partitions

        partitions = Partitions(X)
        sample = partitions.gather(sample_rows(partitions.n_rows, density.max_rows, rng))
        X = as_in_training(sample.native, source)
    with (
        training_table(source, X) as table,
        steps("Preparing the model", 5, shown=progress) as done,
    ):
        given = Frame(table)
        check_no_totals(given)
        frame = model_table(source, given)
        source = with_column_roles(source, frame)
        done()
        reason = None
        try:
            imported = import_trees(source)
            if missing is None:
                check_no_lost_marker(source, imported, frame)
            if is_default and imported.link == "softmax":
                # Each class needs components of its own, which cost little beside its trees.
                density.set_params(n_members=int(np.clip(len(imported.base) // 2, 1, 4)))
            training = TrainingTable.of(source, frame, density, rng)
            importing = Importing(training, imported, PRECISIONS[precision], rng)
            predictor = prepare(importing, density, keep_default, rng, done)
        except (NotImportable, ModelFailure) as error:
            reason = error.reason
        if reason is not None:  # Out here, an error is not shown as caused by the failed import.
            averaging = Averaging.of(source, frame, density, reason, rng)
            predictor = prepare(averaging, density, keep_default, rng, done)
        warn_of_ignored_nodes(density, given, predictor.columns)
    predictor = _with_further_names(
        predictor, [*(given.names or ()), *getattr(as_file(X), "drop", ())]
    )
    if classes is not None:
        predictor = _with_classes(predictor, classes)
    fitted = getattr(density, "fitted_", predictor.density)
    return ExpectedModel(predictor, n_jobs, source.model, with_fit(density, fitted))


def _with_further_names(predictor: Predictor, names: Sequence[Hashable]) -> Predictor:
    """Record the training table's other columns, so that they are never taken for misspellings."""
    columns = predictor.columns
    taken = set(map(str, columns.inputs))
    further = tuple(name for name in map(str, names) if name not in taken)
    return predictor.with_columns(replace(columns, further_names=further))


def _with_classes(predictor: Predictor, names: Sequence[Hashable]) -> Predictor:
    if predictor.classes is None:
        raise InputError("classes is for classifiers, and this model is a regressor.")
    named = np.array(names)
    if named.shape != predictor.classes.shape or len(set(named.tolist())) < len(named):
        raise InputError(
            f"classes must give each of {listing(predictor.classes)} a name of its own; got "
            f"{names!r:.80}."
        )
    return replace(predictor, classes=named)
