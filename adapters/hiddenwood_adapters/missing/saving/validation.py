"""Checks on a loaded model. Compiled loops trust every index and shape, so each is checked first.

The checksum finds damage by accident. These checks also hold for a file that was made by hand. If
one cannot even be evaluated, `load` reports the file as damaged too.
"""

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError
from hiddenwood.missing.density.bins import Ragged
from hiddenwood.missing.density.circuit import BinnedCircuit
from hiddenwood.missing.density.copula import CopulaMixture
from hiddenwood.missing.density.mixture import BinnedMixture
from hiddenwood.missing.expected.conformal import Calibration
from hiddenwood.missing.expected.forest import LEAF, Forest
from hiddenwood.missing.expected.links import LINKS
from hiddenwood.missing.expected.of_forest import ForestExpectation
from hiddenwood.missing.sampling import MOST_DRAWS
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.predictors.base import Predictor


def check_density(table: TableDensity) -> None:
    density, bins, columns = table.binned, table.variables.bins, table.columns
    _need(
        "columns",
        {*columns.domains, *columns.others} <= set(range(len(columns))),
        *(domain.shape[1:] == (2,) for domain in columns.domains.values()),
        *(
            _within(np.array(own.places), columns.n_categories(c))
            for c, own in columns.unnamed.items()
        ),
    )
    members = table.variables.members
    _need("variables", len(members) == len(bins), _is_order(np.concatenate(members), len(columns)))
    for each in bins:
        shares = each.share_of_value
        _need(
            "bins",
            len(each.values) == len(shares) > 0,
            (shares > 0) & (shares <= 1),
            # Each bin must end on one of its values.
            np.isin(np.arange(1, np.ceil(each.positions[-1]) + 1), each.positions),
            each.n_rare in range(len(shares) + 1),
        )
    n_bins = sum(each.count for each in bins)
    if isinstance(density, CopulaMixture):
        _check_copula(density, n_bins)
        return
    _need("density", *map(_is_amount, density.arrays().values()))
    if isinstance(density, BinnedMixture):
        _need(
            "density",
            density.weights.size,
            density.tables.shape == (n_bins, *density.weights.shape),
        )
    elif isinstance(density, BinnedCircuit):
        n_nodes, n_states = len(density.order), density.tables.shape[1]
        _need(
            "density",
            n_states,
            n_nodes >= len(bins),
            density.tables.shape == (n_bins, n_states),
            density.transitions.shape == (n_nodes, n_states, n_states),
            _is_order(density.order, n_nodes),
            _within(density.parent, n_nodes, length=n_nodes),
        )
    else:
        _need("density", density.arrays()["sizes"][: len(bins)].tolist() == [b.count for b in bins])


def _check_copula(density: CopulaMixture, n_bins: int) -> None:
    for bins, scale in zip(density.bins, density.scales, strict=True):
        _need(
            "density",
            bins.count == len(bins.values) - max(bins.n_rare - 1, 0),  # They are the finest bins.
            bins.count < 2**15,  # The lookup table holds them in 16 bits.
            scale.shares.shape == (bins.count,),
            np.isfinite(scale.shares) & (scale.shares > 0),
            _is_order(scale.order, bins.count),
        )
    variables = np.concatenate([group.variables for group in density.groups])
    _need(
        "density",
        density.widths.shape == (n_bins,),
        density.widths > 0,
        _is_order(variables, len(density.bins)),
    )
    for group in density.groups:
        gaussians, scales = group.gaussians, [density.scales[each] for each in group.variables]
        (n_components,), n_columns = gaussians.weights.shape, len(scales)
        n_cuts = sum(len(scale.order) for scale in scales if scale.is_discrete)
        parameters = gaussians.weights, gaussians.means, gaussians.covariances, group.cuts
        _need(
            "density",
            gaussians.means.size,
            gaussians.weights > 0,
            *(own.dtype == np.float64 and not np.isnan(own).any() for own in parameters),
            gaussians.means.shape == (n_components, n_columns),
            gaussians.covariances.shape == (n_components, n_columns, n_columns),
            np.linalg.eigvalsh(gaussians.covariances) > 0,
            group.cuts.shape == (n_components, n_cuts),
        )


def check_trees(expectation: ForestExpectation, n_columns: int) -> None:
    forest, coupling, bins = expectation.forest, expectation.coupling, expectation.density.bins
    _need("link", expectation.link in LINKS)
    _need("columns", _is_ragged(forest.edges, n_columns), _is_ragged(coupling.held, n_columns))
    _need("variables", _within(coupling.variable, len(bins), length=n_columns))
    for column, variable in enumerate(coupling.variable):
        n_cells = len(forest.edges[column]) + 1
        _need("cells", _within(coupling.held[column], n_cells, length=len(bins[variable].values)))
    _check_forest(forest)


def check_additions(predictor: Predictor) -> None:
    """All that either kind of predictor may hold beside its density and its model."""
    n_columns, n_variables = len(predictor.columns), len(predictor.density.variables.bins)
    _need("link", predictor.objective.offset_link in (None, *LINKS))
    _need("columns", set(predictor.kept) <= set(range(n_columns)))
    if predictor.expectation.least_draws is not None:
        _need(
            "draws", _within(predictor.expectation.least_draws, MOST_DRAWS + 1, length=n_variables)
        )
    n_outputs = 1 if predictor.classes is None else len(predictor.classes)
    link, n_margins = {1: ("identity", 1), 2: ("sigmoid", 1)}.get(n_outputs, ("softmax", n_outputs))
    for each in predictor.corrections:
        _need(
            "corrections",
            each.required.shape == (n_columns,),
            len(each.weights) == len(each.boosters),
            np.isfinite(each.weights),
        )
        for booster in each.boosters:
            forest = booster.forest
            _need(
                "corrections",
                _is_ragged(forest.edges, n_columns + booster.is_stacked * n_outputs),
                booster.link in (link, "exp" if n_outputs == 1 else link),
                forest.base.shape == (n_margins,),
                forest.values.shape[1:] == (1,),
            )
            _check_forest(forest)
    if predictor.calibration is not None:
        _check_calibration(predictor.calibration, n_variables)


def _check_calibration(own: Calibration, n_variables: int) -> None:
    n_steps, n_rows = own.scores.shape
    (n_outages,) = own.joint_excess.shape
    curve = own.error_scale
    _need(
        "calibration",
        own.noise > 0,
        own.scores.size,
        *map(_is_amount, (own.scores, own.excess, own.outage_scores, own.joint_excess)),
        own.n_gaps.shape == (n_steps,),
        own.excess.shape == (n_variables,),
        own.outages.shape == (n_outages, n_variables),
        own.outage_scores.shape == (n_outages, n_rows),
        curve.predictions.shape == curve.scales.shape == (max(curve.scales.size, 1),),
        np.diff(curve.predictions) > 0,
        curve.scales > 0,
    )


def _check_forest(forest: Forest) -> None:
    n_nodes, (n_leaves, width) = len(forest.column), forest.values.shape
    by_node = forest.column, forest.cut, forest.left, forest.right, forest.gap_goes
    _need(
        "trees",
        *(part.shape == (n_nodes,) and part.dtype.kind == "i" for part in by_node),
        _is_ragged(Ragged(forest.column, forest.roots), forest.n_trees),
        np.diff(forest.roots) > 0,
        _within(forest.output, len(forest.base) - width + 1),
    )
    is_leaf = forest.column == LEAF
    _need(
        "leaves",
        np.isfinite(forest.values),
        np.isfinite(forest.base),
        np.array_equal(forest.left[is_leaf], np.arange(n_leaves)),
    )
    column, cut = forest.column[~is_leaf], forest.cut[~is_leaf]
    children = np.concatenate([forest.left[~is_leaf], forest.right[~is_leaf]])
    _need("splits", _within(column, len(forest.edges)), _within(children, n_nodes))
    # If no node has two parents and no root has one, every path ends.
    _need("splits", np.bincount(np.concatenate([children, forest.roots[:-1]])).max() == 1)
    n_cells = np.diff(forest.edges.starts)[column] + 1
    _need(
        "splits",
        np.where(cut >= 0, cut < n_cells, n_cells - 1 - cut <= len(forest.members)),
        sum(map(len, forest.levels)) == len(cut),  # Every split can be reached from a root.
    )


def _is_ragged(ragged: Ragged, length: int) -> bool:
    """Whether it holds so many arrays, which cover its numbers."""
    starts = ragged.starts
    covers = starts.shape == (length + 1,) and starts[0] == 0 and (starts[-1],) == ragged.flat.shape
    return bool(covers and starts.dtype.kind == "i" and (np.diff(starts) >= 0).all())


def _within(indices: Ints, size: int, length: int | None = None) -> bool:
    """Whether these are integers from 0 to below `size`, and `length` of them if that is given."""
    is_vector = indices.dtype.kind == "i" and indices.ndim == 1 and length in (None, len(indices))
    return bool(is_vector and ((indices >= 0) & (indices < size)).all())


def _is_order(indices: Ints, size: int) -> bool:
    """Whether these are the integers below `size`, each once."""
    return indices.dtype.kind == "i" and sorted(indices) == list(range(size))


def _is_amount(array: Floats) -> Floats:
    return np.asarray(np.isfinite(array) & (array >= 0))


def _need(part: str, *conditions: object) -> None:
    """Refuse the model unless every condition holds; an array, in every entry."""
    if not all(np.all(each) for each in conditions):  # type: ignore[call-overload]
        raise InputError(f"the model is damaged: it is not consistent in its {part}.")
