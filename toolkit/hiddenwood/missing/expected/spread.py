"""How a prediction varies over a row's gaps, estimated from fixed completions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.compiled import compiled
from hiddenwood.missing.density.open_blocks import Cases
from hiddenwood.missing.expected.expectation import Expectation, Rows
from hiddenwood.missing.sampling import SPREAD_DRAWS, fixed_hypercube

# Draws of a number are compared in groups, since they seldom repeat.
_DRAWS_A_GROUP = 16


class Draws(NamedTuple):
    """Completions of some rows. A row with nothing to fill in has itself as its one draw."""

    numbers: Ints  # (rows,): as in `Rows`
    gaps: Bools  # (rows, columns)
    drawn: Ints  # (variables, rows, draws): places in `Bins.values`
    outputs: Floats  # (rows, outputs, draws)


def summarised(
    expectation: Expectation,
    rows: Rows,
    summary: Callable[[Draws], Floats],
    n_draws: int = SPREAD_DRAWS,
) -> Floats:
    """A `summary` of each row's draws."""

    def of_whole(whole: Rows) -> Floats:
        outputs = expectation.on_whole_rows(whole)[..., None]
        return summary(Draws(whole.numbers, whole.gaps, whole.bins.T[..., None], outputs))

    def of_draws(some: Rows, drawn: Ints) -> Floats:
        return summary(Draws(some.numbers, some.gaps, drawn, expectation.on_draws(some, drawn)))

    return rows.by_gaps(
        of_whole, lambda gappy: expectation.over_fixed_draws(gappy, n_draws, of_draws)
    )


def draws_over_cases(
    expectation: Expectation, n_draws: int, rows: Rows, cases: Cases, of_cases: Rows
) -> Draws:
    """For rows with partly known one-hot blocks: each draw picks a case, and then fills it in."""
    shape = len(rows), n_draws
    uniforms = fixed_hypercube(expectation.density.n_uniforms + 1, n_draws)
    uniforms = np.broadcast_to(uniforms, (len(uniforms), *shape))
    picked = of_cases[cases.draw(uniforms[0]).ravel()]
    drawn = expectation.density.draw(picked.bins, uniforms[1:].reshape(-1, len(picked), 1))
    outputs = expectation.on_draws(picked, drawn).reshape(*shape, -1).mT
    # A block's category came from the case, and not from the density's draw.
    drawn = np.where(picked.bins.T == GAP, drawn[..., 0], picked.bins.T).reshape(-1, *shape)
    return Draws(rows.numbers, rows.gaps, drawn, outputs)


def standard_deviation(draws: Draws) -> Floats:
    """(rows, outputs). Subtracting one draw first makes it exactly 0 if all draws agree."""
    return np.asarray((draws.outputs - draws.outputs[..., :1]).std(axis=2))


def quantiles(levels: Sequence[float], draws: Draws) -> Floats:
    """(rows, outputs, levels)."""
    return np.moveaxis(np.quantile(draws.outputs, levels, axis=2), 0, 2)


def expectiles(levels: Sequence[float], draws: Draws) -> Floats:
    """(rows, outputs, levels), by asymmetric least squares (Newey and Powell, 1987)."""
    outputs, tilts = draws.outputs[:, :, None], np.array(levels)[:, None]
    found = outputs.mean(axis=3, keepdims=True)
    for _ in range(10):  # each reweighting is a Newton step, so a few are enough
        weights = np.where(outputs > found, tilts, 1 - tilts)
        found = (weights * outputs).sum(axis=3, keepdims=True) / weights.sum(axis=3, keepdims=True)
    return np.asarray(found[..., 0])


def value_of_fetching(expectation: Expectation, draws: Draws) -> Floats:
    """(rows, columns): by how much knowing each column would cut the prediction's variance.

    That is the variance of the prediction's mean given the column: its first-order Sobol effect.
    """
    coupling = expectation.coupling
    group_sizes = np.array([_DRAWS_A_GROUP if b.ordered else 1 for b in expectation.density.bins])
    lacking = coupling.by_variable(draws.gaps)
    centred = draws.outputs - draws.outputs[..., :1]
    centred -= centred.mean(axis=2, keepdims=True)
    explained = np.zeros(lacking.shape)
    if lacking.any():
        _explain(draws.drawn, np.ascontiguousarray(centred), lacking, group_sizes, explained)
    return np.where(draws.gaps, explained[:, coupling.variable], 0.0)


@compiled
def _explain(
    drawn: Ints, centred: Floats, lacking: Bools, group_sizes: Ints, explained: Floats
) -> None:
    """Fill `explained` (rows, variables), by a one-way analysis of variance.

    It is the variance between groups of draws with like values, less what chance would give.
    """
    n_rows, n_outputs, n_draws = centred.shape
    for row in range(n_rows):
        total = np.square(centred[row]).sum()
        for variable in np.flatnonzero(lacking[row]):
            values = drawn[variable, row]
            order = np.argsort(values)
            between, n_groups, size, sums = 0.0, 0, 0, np.zeros(n_outputs)
            for place in range(n_draws):
                size += 1
                for output in range(n_outputs):
                    sums[output] += centred[row, output, order[place]]
                # A group ends once it is large enough, but never between two equal values.
                if place == n_draws - 1 or (
                    size >= group_sizes[variable]
                    and values[order[place]] != values[order[place + 1]]
                ):
                    between += np.square(sums).sum() / size
                    n_groups, size, sums[:] = n_groups + 1, 0, 0.0
            by_chance = (n_groups - 1) * (total - between) / max(n_draws - n_groups, 1)
            is_only_gap = lacking[row].sum() == 1
            squares = total if is_only_gap else max(between - by_chance, 0.0)
            explained[row, variable] = squares / n_draws
