"""Splitting a numeric outcome into sums and products of terms, from the top down.

Some inputs vary, and the others are held at a cell, the *context*. A *block* is a group of the
varying inputs. The outcome is a sum over blocks if their effects add up when they move together.
It is a constant plus a product if, less that constant, their effects multiply. This is tested at a
few cells, the *witnesses*. While it fails at one, bisection finds two blocks that interact, and
they are merged. Each block that remains is then split in the same way.

Inputs that form one block either way are split into cases, by the states of one of them.
A formula is right at every witness, so a cell at which it proves wrong becomes a further one.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, combinations

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.exact.formulas.normal_form import normal_form
from hiddenwood.causal.exact.thresholds.grid import Grid
from hiddenwood.causal.formula import Cases, Number, Product, Sum, Term, rescaled

Block = list[int]

# An interaction that shows at half of all cells is missed by so many random witnesses one time in
# eight. The checks then find it.
_N_RANDOM = 3
_FEW_BLOCKS = 8  # For so few, all that bisection could ask is 28 cells, which go in one round.
_MOST_TERMS_AN_INPUT = 12  # On average. A formula with more is a table in all but name.


class _NoFormula(Exception):
    pass


@dataclass(frozen=True)
class _Split:
    blocks: list[Block]
    context: Ints
    offset: float | None  # the constant beside a product, or None for a sum
    # For each merge: the offset at which its blocks would multiply, and how much they interact.
    offsets: list[tuple[float, float]] = field(default_factory=list)


def find_arithmetic(
    grid: Grid, base: Floats, counterexamples: Sequence[Floats], depth: int, seed: int
) -> Number | None:
    """A formula that is right at the counterexamples' cells, if there is a short one.

    The work starts from the setting `base`. Cases are nested at most `depth` deep, beyond the table
    of two inputs.
    """
    while True:
        before = grid.version, grid.tolerance
        context, *witnesses = grid.cells(np.array([base, *counterexamples]))
        counts = np.array(grid.n_states)
        shares = np.random.default_rng(seed).random((_N_RANDOM, len(counts)))
        moves = 1 + (shares * (counts - 1)).astype(int)
        splitter = _Splitter(grid, [*(context + moves) % counts, *witnesses])
        try:
            found = splitter.formula(np.flatnonzero(counts > 1).tolist(), context, depth)
        except _NoFormula:
            return None
        # In another context, an input may have other thresholds.
        grid.scan(splitter.lines)
        if (grid.version, grid.tolerance) == before:
            return normal_form(found, grid.tolerance, grid.size, grid.least_change)


class _Splitter:
    def __init__(self, grid: Grid, witnesses: list[Ints]) -> None:
        self._grid, self._witnesses = grid, witnesses
        self._n_terms = 0
        self.lines: list[tuple[int, Floats]] = []  # each input, in each context that it was read in

    def formula(self, inputs: Block, context: Ints, depth: int) -> Number:
        """The outcome as a function of these inputs, with the others as in the context."""
        if not inputs:
            return Sum(self._at(context))
        if len(inputs) == 1:
            return self._term(inputs[0], context)
        split = self._split(inputs, context) or self._split_if_rounded(inputs, context)
        if split is None:
            return self._cases(inputs, context, depth)
        centre = self._at(split.context)
        parts = [self.formula(block, split.context, depth) for block in split.blocks]
        if split.offset is None:
            return Sum(centre, tuple(rescaled(part, 1, -centre) for part in parts))
        height = centre - split.offset
        factors = tuple(rescaled(part, 1 / height, -split.offset / height) for part in parts)
        return Sum(split.offset, (Product(height, factors),))

    def _term(self, node: int, context: Ints) -> Term:
        self.lines.append((node, self._grid.settings_of(context[None])[0]))
        self._n_terms += 1
        if self._n_terms > _MOST_TERMS_AN_INPUT * max(len(context), 4):
            raise _NoFormula
        return Term(node, tuple(self._values(self._each_state(node, context)).tolist()))

    def _cases(self, inputs: Block, context: Ints, depth: int) -> Cases:
        """Cases by the input that leaves the smallest tables, once it is held."""
        counts = self._grid.n_states
        if len(inputs) > 2 and not depth:
            raise _NoFormula

        def size(node: int) -> tuple[bool, int, int]:
            others = [other for other in inputs if other != node]
            split = self._split(others, context) if len(others) > 1 else None
            blocks = split.blocks if split else [others]
            n_cells = sum(math.prod(counts[each] for each in block) for block in blocks)
            return self._grid.bands[node].has_ramps, counts[node] * n_cells, counts[node]

        node = min(inputs, key=size)
        others = [other for other in inputs if other != node]
        contexts = self._each_state(node, context)
        # The cases' own thresholds may depend on the other inputs. The witnesses vary those.
        across = np.array([_moved(context, witness, [others]) for witness in self._witnesses])
        self.lines += [(node, setting) for setting in self._grid.settings_of(across)]
        return Cases(node, tuple(self.formula(others, each, depth - 1) for each in contexts))

    def _split(self, inputs: Block, context: Ints) -> _Split | None:
        """The inputs as a sum, or else as a product, of at least two blocks."""
        as_sum = self._merged(inputs, context, None)
        if len(as_sum.blocks) > 1:
            return as_sum
        # Two blocks from different factors give the product's offset, and some merge joined such.
        starts = np.array([context, *(_moved(context, w, [inputs]) for w in self._witnesses)])
        tried: list[float] = []
        for offset, _ in sorted(as_sum.offsets, key=lambda pair: -pair[1]):
            if any(abs(offset - other) <= self._grid.goal for other in tried):
                continue
            tried.append(offset)
            # Where one factor is nearly 0, the others do not show. So the context may have to move.
            heights = np.abs(self._values(starts) - offset)
            start = starts[(heights >= heights.max() / 8).argmax()]
            if heights.max() > self._grid.goal:
                as_product = self._merged(inputs, start, offset)
                if len(as_product.blocks) > 1:
                    return as_product
        return None

    def _split_if_rounded(self, inputs: Block, context: Ints) -> _Split | None:
        """A split that only the answers' rounding has hidden. If there is one, that is allowed for.

        Whole numbers are likelier to be exact points than rounded amounts.
        """
        grid, tolerance = self._grid, self._grid.tolerance
        if len(inputs) == 2 or grid.rounding() <= tolerance or not (grid.answers % 1).any():
            return None
        grid.tolerance = grid.rounding()
        split = self._split(inputs, context)
        if split is None:
            grid.tolerance = tolerance
        return split

    def _merged(self, inputs: Block, context: Ints, offset: float | None) -> _Split:
        """The smallest blocks whose effects combine rightly at every witness."""
        split = _Split([[node] for node in inputs], context, offset)
        # These will be needed in any case, and asking them at once saves rounds.
        alone = [self._each_state(node, context) for node in inputs]
        self._values(np.vstack([*alone, *(_moved(context, w, [inputs]) for w in self._witnesses)]))
        while len(split.blocks) > 1:
            pairs = (self._interacting(split, witness) for witness in self._witnesses)
            if (pair := next(filter(None, pairs), None)) is None:
                break
            split.blocks[pair[0]] += split.blocks.pop(pair[1])
        return split

    def _interacting(self, split: _Split, witness: Ints) -> tuple[int, int] | None:
        """The places of two blocks that interact on the way from the context to the witness."""
        blocks, context, offset = split.blocks, split.context, split.offset
        moves = [
            _moved(context, witness, chosen) for chosen in ([], blocks, *([b] for b in blocks))
        ]
        centre, _, *alone = self._values(np.array(moves))

        def value(chosen: list[Block]) -> float:
            return self._at(_moved(context, witness, chosen))

        def is_wrong(chosen: list[Block], parts: list[float]) -> bool:
            """Whether moving the chosen blocks gives other than these outcomes combined."""
            if offset is None:
                expected = centre + sum(part - centre for part in parts)
            else:
                height = centre - offset
                expected = offset + height * math.prod((part - offset) / height for part in parts)
            return bool(abs(value(chosen) - expected) > self._grid.goal / 2)

        if not is_wrong(blocks, alone):
            return None
        # Without thresholds to search for, these bisections would be most of the rounds.
        if len(blocks) <= _FEW_BLOCKS and not any(axis.is_ordered for axis in self._grid.axes):
            self._values(_paths(context, witness, blocks))
        # The first block that does not combine with those before it, and then which of those.
        places = range(len(blocks))
        second = bisect_left(
            places, True, 1, places[-1], key=lambda n: is_wrong(blocks[: n + 1], alone[: n + 1])
        )

        def clashes(n: int) -> bool:
            earlier = blocks[: n + 1]
            return is_wrong([*earlier, blocks[second]], [value(earlier), alone[second]])

        first = bisect_left(places, True, 0, second - 1, key=clashes)
        neither, one = value(blocks[:first]), value(blocks[: first + 1])
        other, both = (value([*blocks[:n], blocks[second]]) for n in (first, first + 1))
        if interaction := both - one - other + neither:
            found = neither - (one - neither) * (other - neither) / interaction
            # An offset that is 0 but for the answers' imprecision is taken for 0.
            doubt = self._grid.goal * (1 + self._grid.size / abs(interaction)) / 4
            split.offsets.extend([(0.0, np.inf)] * bool(abs(found) <= doubt))
            split.offsets.append((found, abs(interaction)))
        return first, second

    def _each_state(self, node: int, context: Ints) -> Ints:
        cells = np.tile(context, (self._grid.n_states[node], 1))
        cells[:, node] = np.arange(len(cells))
        return cells

    def _values(self, cells: Ints) -> Floats:
        return self._grid.ask(self._grid.settings_of(cells), "table")[:, 0]

    def _at(self, cell: Ints) -> float:
        return float(self._values(cell[None])[0])


def _moved(context: Ints, witness: Ints, blocks: list[Block]) -> Ints:
    """The context, with the blocks' inputs as in the witness."""
    cell, inputs = context.copy(), list(chain(*blocks))
    cell[inputs] = witness[inputs]
    return cell


def _paths(context: Ints, witness: Ints, blocks: list[Block]) -> Ints:
    """The cells in which the first few blocks and a later one have moved to the witness."""
    pairs = combinations(range(len(blocks)), 2)
    return np.array([_moved(context, witness, [*blocks[: n + 1], blocks[m]]) for n, m in pairs])
