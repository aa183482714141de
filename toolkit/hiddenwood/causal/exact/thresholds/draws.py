"""Ways to draw the settings and cells that a model is tested on."""

import heapq

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.causal.exact.thresholds.axis import uniform
from hiddenwood.causal.exact.thresholds.grid import Grid
from hiddenwood.causal.exact.thresholds.model import Model
from hiddenwood.causal.model.settings import hill_climb

_N_TRIES = 8  # The best of so many draws lands in one of the widest few stretches left.


def like_examples(examples: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Settings that each take most of their values from one example, and the rest from another."""
    one, other = rng.choice(examples, (2, count))
    return np.asarray(np.where(rng.random(one.shape) < 0.7, one, other))


def varied_cells(grid: Grid, count: int, rng: np.random.Generator) -> Ints:
    """Cells in which a narrow band counts as much as a wide one.

    In every other cell, ordered inputs are at their ends. That meets any rule of k conditions such
    as "above 60" one time in 2^k, however few settings the rule covers.
    """
    counts = np.array(grid.n_states)
    cells = rng.integers(counts, size=(count, len(counts)))
    at_ends = rng.integers(2, size=cells.shape) * (counts - 1)
    cells[::2] = np.where([axis.is_ordered for axis in grid.axes], at_ends, cells)[::2]
    return cells


def of_each_outcome(grid: Grid, count: int, rng: np.random.Generator) -> Ints:
    """Answered cells, among which a rare outcome is as likely as a common one."""
    _, outcome, sizes = np.unique(grid.answers, axis=0, return_inverse=True, return_counts=True)
    return grid.cells(rng.choice(grid.settings, count, p=1 / sizes[outcome] / len(sizes)))


def neighbours(grid: Grid, cells: Ints, rng: np.random.Generator) -> Ints:
    """Different cells, each of which is one of those given but for a few inputs."""
    is_moved = rng.random(cells.shape) < 2 / len(grid.axes)
    cells = np.where(is_moved, rng.integers(grid.n_states, size=cells.shape), cells)
    if any(axis.is_ordered for axis in grid.axes):
        # An answered cell may still hide a threshold, so it is worth another test.
        return np.unique(cells, axis=0)
    answered = grid.cells(grid.settings)
    distinct, firsts = np.unique(np.vstack([answered, cells]), axis=0, return_index=True)
    return np.asarray(distinct[firsts >= len(answered)])


def within(
    grid: Grid, cells: Ints, rng: np.random.Generator, tried: Floats | None = None
) -> Floats:
    """A setting in each cell, or on the ramp that leads to it.

    A third of the values are bands' ends, where a threshold that holds only in some contexts is
    likeliest to show. Each other one is the furthest of a few from the settings `tried`.
    """
    columns, rates = [], rng.choice([0, 0, 0.3, 1], len(cells))
    for node, (axis, states) in enumerate(zip(grid.axes, cells.T, strict=True)):
        firsts, lasts = grid.inner_ends(node)
        lows = np.where(grid.bands[node].ramps, np.roll(lasts, 1), firsts)
        drawn = np.array([axis.drawn(lows[states], lasts[states], rng) for _ in range(_N_TRIES)])
        earlier = np.empty(0) if tried is None else tried[:, node]
        distances = np.abs(drawn[..., None] - earlier).min(axis=-1, initial=axis.width)
        inside = np.choose(distances.argmax(axis=0), drawn)
        at_end = np.choose(rng.integers(2, size=len(cells)), [firsts[states], lasts[states]])
        columns.append(np.where(rng.random(len(cells)) < rates, at_end, inside))
    return np.column_stack(columns)


def extreme_cells(grid: Grid, model: Model, count: int, rng: np.random.Generator) -> Ints:
    """Cells at and near the model's highest and lowest values, where a cap or floor would show."""
    drawn, chosen = varied_cells(grid, count, rng), []
    for sign, others in zip((1, -1), np.array_split(drawn, 2), strict=True):

        def score(cells: Ints, sign: int = sign) -> Floats:
            return sign * model(grid.settings_of(cells))[:, -1]

        best, _ = hill_climb(score, drawn, grid.n_states, np.full(drawn.shape[1], GAP), 5000)
        rates = np.linspace(0, 0.5, len(others))[:, None]
        chosen.append(np.where(rng.random(others.shape) < rates, others, best))
    return np.concatenate(chosen)


def new_pairs(grid: Grid, count: int, rng: np.random.Generator) -> Ints:
    """Cells that each have many pairs of states that no answer has had together."""
    candidates = varied_cells(grid, 16 * count, rng)
    # An input with many states, as a curve has, counts as eight stretches of them.
    counts = np.array(grid.n_states)
    starts = np.cumsum([0, *np.minimum(counts, 8)])

    def flags(cells: Ints) -> Floats:
        found = np.zeros((len(cells), starts[-1]))
        np.put_along_axis(found, starts[:-1] + cells * np.diff(starts) // counts, 1, axis=1)
        return found

    answered, offered, chosen = flags(grid.cells(grid.settings)), flags(candidates), list[int]()
    is_new = answered.T @ answered == 0
    while len(chosen) < count and (gains := ((offered @ is_new) * offered).sum(axis=1)).any():
        chosen.append(int(gains.argmax()))
        is_new &= np.outer(offered[chosen[-1]], offered[chosen[-1]]) == 0
    return np.vstack([candidates[chosen], candidates[::-1]])[:count]


def filling(grid: Grid, model: Model, count: int, rng: np.random.Generator) -> Floats:
    """Settings whose values halve the widest stretches in which each input is still untested."""
    settings = uniform(grid.axes, count, rng)
    for node, tested in tested_values(grid, model).items():
        axis = grid.axes[node]
        # A heap of stretches, each with minus its number of steps, so that the widest is first.
        stretches = sorted(
            zip(-axis.count(tested[:-1], tested[1:]), tested, tested[1:], strict=False)
        )
        for row in rng.permutation(count):
            if not stretches or stretches[0][0] >= -1:
                break
            _, low, high = heapq.heappop(stretches)
            settings[row, node] = middle = axis.middle(float(low), float(high))
            for ends in (low, middle), (middle, high):
                heapq.heappush(stretches, (-axis.count(*ends), *ends))
    return settings


def tested_values(grid: Grid, model: Model) -> dict[int, Floats]:
    """For each ordered input, its ends, and the values that were tried where the input mattered."""
    settings, found = grid.settings, {}
    for node, axis in enumerate(grid.axes):
        if axis.is_ordered:
            matters = _matters(grid, model, settings, node)
            tested = settings[matters if matters.any() else slice(None), node]
            found[node] = np.unique([*axis.ends, *tested])
    return found


def _matters(grid: Grid, model: Model, settings: Floats, node: int) -> Bools:
    """At which settings the model changes with the input. Up to 16 of its bands are tried."""
    firsts, _ = grid.inner_ends(node)
    moved, answers = settings.copy(), []
    for value in firsts[np.unique(np.linspace(0, len(firsts) - 1, 16).round().astype(int))]:
        moved[:, node] = value
        answers.append(model(moved))
    return np.asarray(np.ptp(answers, axis=0).max(axis=1) > grid.goal)
