"""`expect`: from a fitted tree model and its training table to a model that handles gaps."""

from collections.abc import Collection, Hashable
from dataclasses import replace
from typing import Any, Literal

from sklearn.base import clone

from hiddenwood.errors import InputError
from hiddenwood.expected.expectation import Expectation
from hiddenwood_adapters.densities.base import TableModel
from hiddenwood_adapters.densities.frames import Frame, is_partitioned
from hiddenwood_adapters.densities.mixture import Mixture
from hiddenwood_adapters.estimators.model import PRECISIONS, ExpectedModel, Origin, count_threads
from hiddenwood_adapters.estimators.pairing import bind_to_table, check_import, couple, own_guide
from hiddenwood_adapters.forests.front import model_table
from hiddenwood_adapters.forests.importers import import_any
from hiddenwood_adapters.randomness import Seed, generator


def expect(
    model: Any,
    X: Any,
    *,
    density: Any = None,
    keep_default: Collection[Hashable] = (),
    precision: Literal["single", "double"] = "single",
    random_state: Seed = 0,
    n_jobs: int | None = None,
) -> ExpectedModel:
    """Make a fitted tree model answer rows with gaps by its expected prediction.

    A whole row gets the model's own prediction. A row with gaps gets the model's mean over the
    values that the gaps may have, given the rest of the row.

    Parameters
    ----------
    model : fitted model, or path
        A tree model of scikit-learn, XGBoost, LightGBM or CatBoost; a pipeline that encodes or
        scales columns before one; or a file that one of those boosters saved. It is not changed.
    X : table
        The training rows, or a sample of them, as the model takes them. They may have gaps.
    density : Mixture, Circuit or NetworkDensity, optional
        The default is `Mixture()`. A clone is fitted to X, unless it is fitted already.
    keep_default : list of columns
        Columns whose gaps carry information, and take the model's own default branch.
    precision : {"single", "double"}
        Of the probabilities in the fast kernel. Single is off by about 1e-6 of the leaves' size.
    random_state : int or numpy Generator
        For a density that has none of its own.
    n_jobs : int, optional
        Threads for prediction; -1 for all. Results do not depend on it.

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
    unwrapped, density = import_any(model), own_density(density)
    rng = generator(
        random_state if getattr(density, "random_state", None) is None else density.random_state
    )
    if is_partitioned(X):
        from hiddenwood_adapters.densities.partitions import Partitions

        partitions = Partitions(X)
        X = partitions.gather(density._sample(partitions.n_rows, rng)).native
    bound = bind_to_table(unwrapped, model_table(unwrapped, Frame(X)), density, keep_default, rng)
    if not hasattr(density, "_fitted"):
        guided = density._train(
            bound.columns, bound.values, rng, bound.categorical, own_guide(unwrapped, bound)
        )
        density._adopt(guided.unguided())
    expectation = Expectation(
        bound.forest,
        unwrapped.imported.link,
        density._fitted.model,
        couple(bound.forest, density._fitted),
        PRECISIONS[precision],
    )
    table = replace(density._fitted, columns=bound.columns)
    result = ExpectedModel(
        expectation, table, Origin.of(unwrapped), n_jobs, unwrapped.model, density
    )
    check_import(unwrapped, bound, result, rng)
    return result


def own_density(density: Any) -> Any:
    """A density that is ours to fit, or the user's own if it is fitted."""
    if density is None:
        return Mixture()
    if not isinstance(density, TableModel):
        raise InputError(
            f"density must be a Mixture, Circuit or NetworkDensity; got {density!r:.80}."
        )
    if hasattr(density, "_fitted"):
        return type(density)(**density.get_params(deep=False))._adopt(density._fitted)
    return clone(density)
