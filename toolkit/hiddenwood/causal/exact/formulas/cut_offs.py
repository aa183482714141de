"""Fitting a sum of points, and cut-offs on it, to labelled cells.

The points are those of the largest margin, which is a least-distance programme. One call of
non-negative least squares solves it, or else names rows that no points can fit (Lawson and Hanson,
"Solving Least Squares Problems", chapter 23). The points are then rounded to the smallest whole
numbers that still fit.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.causal.formula import Score, Term

_FREE = 30  # The cut-offs' columns are scaled by this, so that their size costs next to nothing.
MOST_POINTS = 1000  # Whole points are sought up to this span of the total, as credit scores have.


def features(cells: Ints, n_states: Sequence[int], is_ordered: Sequence[bool]) -> Bools:
    """The design matrix (rows, states of all inputs) in which a score is linear.

    An entry says whether the input is in that state or, if it is ordered, at or past that state.
    """
    columns = [
        states[:, None] >= np.arange(count) if ordered else states[:, None] == np.arange(count)
        for states, count, ordered in zip(cells.T, n_states, is_ordered, strict=True)
    ]
    return np.hstack(columns)


def separated(design: Bools, labels: Ints, order: Ints) -> tuple[Floats | None, Ints]:
    """A weight for each feature, or None if none fit; and the rows that decide the matter.

    The totals must rise with the place of a row's label in the `order`.
    """
    levels, centred = np.argsort(order)[np.searchsorted(np.sort(order), labels)], design - 0.5
    centred -= centred.mean(axis=0)
    # A row must reach the cut-off below its level, and stay short of the one above it.
    reaching, short = np.flatnonzero(levels > 0), np.flatnonzero(levels < len(order) - 1)
    rows, signs = np.append(reaching, short), np.repeat([1, -1], [len(reaching), len(short)])
    cut_offs = np.eye(len(order) - 1)[np.append(levels[reaching] - 1, levels[short])]
    constraints = signs[:, None] * np.hstack([centred[rows], -_FREE * cut_offs])
    system = np.vstack([constraints.T, np.ones(len(rows))])
    wanted = np.eye(len(system))[-1]
    multipliers, _ = nnls(system, wanted, maxiter=100 * max(system.shape))
    weights = (system @ multipliers)[:-1] / max(1 - multipliers.sum(), 1e-300)
    fits = np.abs(weights).max() < 1e9 and (constraints @ weights).min() > 0.5
    return weights[: design.shape[1]] if fits else None, np.unique(rows[multipliers > 0])


def likely_order(design: Bools, labels: Ints) -> Ints:
    """The labels along the direction in which their rows differ most, with the last one high."""
    present = np.unique(labels)
    means = np.array([design[labels == label].mean(axis=0) for label in present])
    places = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[0][:, 0]
    return np.asarray(present[np.argsort(places if places[-1] > places[0] else -places)])


def as_score(points: Sequence[Floats], cells: Ints, labels: Ints, order: Ints) -> Score:
    """A score with each input's points, in whole numbers if such fit the labelled cells."""
    starts = np.cumsum([0, *map(len, points)])
    exact = np.concatenate([each - each.min() for each in points])
    exact /= sum(np.ptp(each) for each in points)
    # Each column is one choice of points: first those of each span, and last the unrounded ones.
    spans = np.arange(2, 2 * MOST_POINTS + 1) / 2
    choices = np.column_stack([np.round(exact[:, None] * spans), 100 * exact])
    is_in_state = np.zeros((len(cells), len(exact)))
    np.put_along_axis(is_in_state, cells + starts[:-1], 1, axis=1)
    for chunk in np.array_split(choices, 20, axis=1):
        totals = [is_in_state[labels == label] @ chunk for label in order]
        highest = np.array([each.max(axis=0) for each in totals[:-1]])
        lowest = np.array([each.min(axis=0) for each in totals[1:]])
        if (fits := (highest < lowest).all(axis=0)).any():
            break
    chosen, cut_offs = chunk[:, fits.argmax()], (highest + lowest)[:, fits.argmax()] / 2
    by_input = enumerate(np.split(chosen, starts[1:-1]))
    terms = tuple(Term(node, tuple(each.tolist())) for node, each in by_input if each.any())
    cut_offs = cut_offs if (chosen % 1).any() else np.ceil(cut_offs)
    return Score(terms, tuple(cut_offs.tolist()), tuple(order.tolist()))
