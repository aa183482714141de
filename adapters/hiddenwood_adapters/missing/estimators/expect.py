"""`expect`: from a fitted model and its training table to a model that handles gaps."""

import copy
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.aliases import Model, TableOrFile
from hiddenwood_adapters.missing.densities.base import DensityEstimator
from hiddenwood_adapters.missing.densities.kinds import checked_density
from hiddenwood_adapters.missing.estimators.model import ExpectedModel
from hiddenwood_adapters.missing.forests.importers import import_trees, unwrap
from hiddenwood_adapters.missing.forests.inputs import model_table, read_with, training_table
from hiddenwood_adapters.missing.frames.frame import Frame, is_partitioned
from hiddenwood_adapters.missing.predictors.base import Predictor, count_threads
from hiddenwood_adapters.missing.predictors.trees import PRECISIONS
from hiddenwood_adapters.missing.preparing.averaging import averaging_predictor
from hiddenwood_adapters.missing.preparing.importing import tree_predictor
from hiddenwood_adapters.missing.preparing.keep_default import KeepDefault
from hiddenwood_adapters.progress import steps
from hiddenwood_adapters.randomness import Seed, generator


def expect(
    model: Model,
    X: TableOrFile,
    *,
    density: DensityEstimator | None = None,
    keep_default: KeepDefault = (),
    classes: Sequence[Hashable] | None = None,
    precision: Literal["single", "double"] = "single",
    random_state: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> ExpectedModel:
    """Make a fitted model answer rows with gaps by its expected prediction.

    A whole row gets the model's own prediction. A row with gaps gets the model's mean over the
    values that the gaps may have, given the rest of the row. Imported trees are summed exactly
    where the density allows it. All else is averaged over fixed draws; `exact_` tells which.

    Parameters
    ----------
    model : fitted model, or path
        Anything with `predict`, or a file that XGBoost, LightGBM or CatBoost saved. It is not
        changed. One that is averaged is kept and called, so do not train it again.
    X : table, path or TableFile
        The training rows, or a sample of them, as the model takes them. They may have gaps.
    density : Mixture, Circuit or NetworkDensity, optional
        The default is `Mixture()`, with up to four members for boosted trees of many classes. A
        clone is fitted to X, unless it is fitted already.
    keep_default : "auto", list of columns, or None
        Columns whose gaps carry information, and which the model handles in its own way. "auto"
        finds them, if X has the gaps that the model was trained with. The default keeps none, but
        warns of those that "auto" would. None keeps none, without looking.
    classes : list, optional
        Names for a classifier's classes, in its own order, such as for a booster's 0 and 1.
    precision : {"single", "double"}
        Of the probabilities in the fast kernel. Single is off by about 1e-6 of the leaves' size.
    random_state : int or numpy Generator
        For a density that has none of its own.
    n_jobs : int, optional
        Threads for prediction; -1 for all. Results do not depend on it.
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
    unwrapped, is_default, density = unwrap(model), density is None, checked_density(density)
    own_seed = getattr(density, "random_state", None)
    rng = generator(random_state if own_seed is None else copy.deepcopy(own_seed))
    if is_partitioned(X):
        from hiddenwood_adapters.missing.frames.partitions import Partitions

        partitions = Partitions(X)
        X = partitions.gather(density._sample_rows(partitions.n_rows, rng)).native
    with (
        training_table(unwrapped, X) as table,
        steps("Preparing the model", 5, shown=progress) as done,
    ):
        frame = model_table(unwrapped, Frame(table))
        unwrapped = read_with(unwrapped, frame)
        done()
        predictor: Predictor
        try:
            dtype = PRECISIONS[precision]
            imported = import_trees(unwrapped)
            if is_default and imported.link == "softmax":
                density.set_params(n_members=_members_for(len(imported.base)))
            predictor = tree_predictor(
                unwrapped, imported, frame, density, keep_default, dtype, rng, done
            )
            reason = None
        except InputError as error:  # a fault of the table or the options will be met again
            reason = error.reason
        if reason is not None:
            predictor = averaging_predictor(
                unwrapped, frame, density, keep_default, reason, rng, done
            )
        density._leave_out(set(Frame(table).names or ()) - set(predictor.columns.names))
    if classes is not None:
        predictor = _with_classes(predictor, classes)
    fitted = getattr(density, "fitted_", None) or predictor.density
    return ExpectedModel(predictor, n_jobs, unwrapped.model, density._fitted_copy(fitted))


def _members_for(n_classes: int) -> int:
    """Each class needs components of its own, and beside its trees they cost next to nothing."""
    return int(np.clip(n_classes // 2, 1, 4))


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
