"""Checks on a loaded model. Compiled loops trust every index, so each is checked here first."""

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood.missing.density.bins import Ragged
from hiddenwood.missing.density.circuit import BinnedCircuit
from hiddenwood.missing.density.copula import CopulaMixture
from hiddenwood.missing.density.mixture import BinnedMixture
from hiddenwood.missing.expected.forest import LEAF, Forest
from hiddenwood.missing.expected.links import LINKS
from hiddenwood.missing.expected.of_forest import ForestExpectation
from hiddenwood.missing.sampling import MOST_DRAWS
from hiddenwood_adapters.missing.densities.fitted import TableDensity
from hiddenwood_adapters.missing.predictors.base import Predictor


def check_density(table: TableDensity) -> None:
    density, bins, n_columns = table.binned, table.variables.bins, len(table.columns)
    for column, domain in table.columns.domains.items():
        _need("columns", column in range(n_columns) and domain.shape[1:] == (2,))
    _need("columns", all(column in range(n_columns) for column in table.columns.others))
    for column, unnamed in table.columns.unnamed.items():
        n_categories = len(table.columns.categories[column] or ())
        _need("columns", len(unnamed.places) and _within(np.array(unnamed.places), n_categories))
    members = sorted(column for own in table.variables.members for column in own)
    _need(
        "variables", members == list(range(n_columns)) and len(table.variables.members) == len(bins)
    )
    for each in bins:
        steps = np.diff(each.positions, prepend=0)
        _need("bins", len(each.values) == len(steps) > 0 and ((steps > 0) & (steps <= 1)).all())
        _need("bins", np.isin(np.arange(1, np.ceil(each.positions[-1]) + 1), each.positions).all())
        _need("bins", each.n_rare in range(len(each.values) + 1))
    if isinstance(density, CopulaMixture):
        _check_copula(density)
        return
    _need(
        "density", all(np.isfinite(a).all() and (a >= 0).all() for a in density.arrays().values())
    )
    n_bins = sum(each.count for each in bins)
    if isinstance(density, BinnedMixture):
        _need(
            "density",
            density.tables.shape == (n_bins, *density.weights.shape) and density.weights.size,
        )
    elif isinstance(density, BinnedCircuit):
        n_nodes, n_states = len(density.order), density.tables.shape[1]
        _need("density", density.tables.shape == (n_bins, n_states) and n_nodes >= len(bins))
        _need("density", density.transitions.shape == (n_nodes, n_states, n_states) and n_states)
        _need("density", sorted(density.order) == list(range(n_nodes)))
        _need("density", density.parent.shape == (n_nodes,) and _within(density.parent, n_nodes))
    else:
        _need("density", density.arrays()["sizes"][: len(bins)].tolist() == [b.count for b in bins])


def _check_copula(density: CopulaMixture) -> None:
    for bins, scale in zip(density.bins, density.scales, strict=True):
        is_finest = bins.count == len(bins.values) - max(bins.n_rare - 1, 0)
        _need("bins", is_finest and scale.shares.shape == (bins.count,) and bins.count < 2**15)
        _need("density", (scale.shares > 0).all() and np.isfinite(scale.shares).all())
        _need(
            "density", scale.order.dtype.kind == "i" and sorted(scale.order) == [*range(bins.count)]
        )
    n_bins = sum(bins.count for bins in density.bins)
    _need("density", density.widths.shape == (n_bins,) and (density.widths > 0).all())
    variables = np.concatenate([group.variables for group in density.groups])
    _need(
        "density", variables.dtype.kind == "i" and sorted(variables) == [*range(len(density.bins))]
    )
    for group in density.groups:
        gaussians, scales = group.gaussians, [density.scales[each] for each in group.variables]
        (n_components,), n_columns = gaussians.weights.shape, len(scales)
        parameters = gaussians.weights, gaussians.means, gaussians.covariances, group.cuts
        _need("density", n_components and n_columns and (gaussians.weights > 0).all())
        _need(
            "density",
            all(own.dtype == np.float64 and not np.isnan(own).any() for own in parameters),
        )
        _need("density", gaussians.means.shape == (n_components, n_columns))
        _need("density", gaussians.covariances.shape == (n_components, n_columns, n_columns))
        _need("density", (np.linalg.eigvalsh(gaussians.covariances) > 0).all())
        n_cuts = sum(len(scale.order) for scale in scales if scale.is_discrete)
        _need("density", group.cuts.shape == (n_components, n_cuts))


def check_trees(expectation: ForestExpectation, n_columns: int) -> None:
    forest, coupling, bins = expectation.forest, expectation.coupling, expectation.density.bins
    _need("link", expectation.link in LINKS)
    _need("columns", _is_ragged(forest.edges, n_columns) and _is_ragged(coupling.held, n_columns))
    _need(
        "variables",
        coupling.variable.shape == (n_columns,) and _within(coupling.variable, len(bins)),
    )
    for column, variable in enumerate(coupling.variable):
        cells = coupling.held[column]
        _need(
            "cells",
            len(cells) == len(bins[variable].values)
            and _within(cells, len(forest.edges[column]) + 1),
        )
    _check_forest(forest)


def check_additions(predictor: Predictor) -> None:
    n_columns = len(predictor.columns)
    if (least := predictor.expectation.least_draws) is not None:
        n_variables = len(predictor.density.variables.bins)
        _need("draws", least.shape == (n_variables,) and _within(least, MOST_DRAWS + 1))
    n_outputs = 1 if predictor.classes is None else len(predictor.classes)
    link, n_margins = {1: ("identity", 1), 2: ("sigmoid", 1)}.get(n_outputs, ("softmax", n_outputs))
    for each in predictor.corrections:
        _need("corrections", each.required.shape == each.allowed.shape == (n_columns,))
        _need("corrections", len(each.weights) == len(each.boosters))
        _need("corrections", np.isfinite(each.weights).all())
        for booster in each.boosters:
            forest = booster.forest
            _need(
                "corrections", _is_ragged(forest.edges, n_columns + booster.is_stacked * n_outputs)
            )
            _need("corrections", booster.link == link and forest.base.shape == (n_margins,))
            _need("corrections", forest.values.shape[1:] == (1,))
            _check_forest(forest)
    if (calibration := predictor.calibration) is not None:
        scores = calibration.scores
        _need("calibration", scores.ndim == 2 and calibration.n_gaps.shape == scores.shape[:1])
        _need("calibration", scores.size and np.isfinite(scores).all() and calibration.noise > 0)
        knots, scales = calibration.error_scale.predictions, calibration.error_scale.scales
        _need("calibration", knots.ndim == 1 and knots.size and knots.shape == scales.shape)
        _need("calibration", (np.diff(knots) > 0).all() and (scales > 0).all())


def _check_forest(forest: Forest) -> None:
    n_nodes, (n_leaves, width) = len(forest.column), forest.values.shape
    by_node = forest.column, forest.cut, forest.left, forest.right, forest.gap_goes
    _need("trees", all(part.shape == (n_nodes,) and part.dtype.kind == "i" for part in by_node))
    _need("trees", _is_ragged(Ragged(forest.column, forest.roots), forest.n_trees))
    _need(
        "trees",
        (np.diff(forest.roots) > 0).all() and _within(forest.output, len(forest.base) - width + 1),
    )
    _need("leaves", np.isfinite(forest.values).all() and np.isfinite(forest.base).all())
    is_leaf = forest.column == LEAF
    _need("leaves", np.array_equal(forest.left[is_leaf], np.arange(n_leaves)))
    splits = np.flatnonzero(~is_leaf)
    children = np.concatenate([forest.left[splits], forest.right[splits]])
    _need(
        "splits", _within(forest.column[splits], len(forest.edges)) and _within(children, n_nodes)
    )
    # One parent a node and none for a root: then every path ends.
    _need("splits", np.bincount(np.concatenate([children, forest.roots[:-1]])).max() == 1)
    cut, n_cells = forest.cut[splits], np.diff(forest.edges.starts)[forest.column[splits]] + 1
    _need(
        "splits", np.where(cut >= 0, cut < n_cells, n_cells - 1 - cut <= len(forest.members)).all()
    )
    _need("splits", sum(map(len, forest.levels)) == len(splits))


def _is_ragged(ragged: Ragged, length: int) -> bool:
    starts = ragged.starts
    fits = starts.shape == (length + 1,) and starts[0] == 0 and (starts[-1],) == ragged.flat.shape
    return bool(fits and starts.dtype.kind == "i" and (np.diff(starts) >= 0).all())


def _within(indices: Floats, size: int) -> bool:
    return bool(indices.dtype.kind == "i" and ((indices >= 0) & (indices < size)).all())


def _need(part: str, holds: object) -> None:
    if not holds:
        raise InputError(f"the model is damaged: it is not consistent in its {part}.")
