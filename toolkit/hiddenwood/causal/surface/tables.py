"""A given wiring's tables as a model of a number.

The target's table has one column: the outcome's mean for each combination of its parents' states.
Any other table is a conditional probability table, but its entries may be negative while it is
fitted. `networks.py` mends that without changing the function.

A table is linear in its parameters, as in an analysis of variance: a level, each parent's effect,
each pair's and so on. Their prior expects less of the higher orders, the more parents there are.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, split_by
from hiddenwood.causal.inference.passes import Pass
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.causal.surface.linearised import FULL_STEPS, Function, Linearised, find_mode
from hiddenwood.causal.surface.measurements import Warped
from hiddenwood.causal.surface.space import Dimension, Space

TARGET_SCALE = 2.0  # A table's rows differ more than the outcomes do, since those are their mixes.
FIRST_NOISE = 0.1  # A fit begins by leaving this share of the outcomes' variance unexplained.
_MOST_POINTS = 2000  # The mode is found on so many, and the tangent there then takes them all.
_STARTS, _SHORT_STEPS = 6, 15
_PATIENCE = 12  # The search for the best mode ends after so many redraws that found no better.
_MOST_WORK = 5e9  # or once its linear algebra has taken about so many multiplications a step


class Tables:
    """The tables of a given wiring as a function of standard normal parameters; a `Model`."""

    def __init__(self, wiring: Wiring, space: Space) -> None:
        axes = [*space.axes, *(Dimension(wiring.n_states[node]) for node in wiring.hidden)]
        self.space = space
        self.wiring = wiring.with_states([*(axis.n_states for axis in axes), 1])
        # A table is its centre + rows @ parameters @ columns.T.
        self.rows = [_row_basis([axes[p] for p in wiring.parents[gate]]) for gate in wiring.gates]
        hidden = axes[wiring.n_inputs :]
        self.columns = [a.contrasts * np.sqrt(a.n_states - 1) / a.n_states for a in hidden]
        self.columns.append(np.array([[TARGET_SCALE]]))
        self.centres = [*(1 / axis.n_states for axis in hidden), 0]
        self.shapes = [
            (r.shape[1], c.shape[1]) for r, c in zip(self.rows, self.columns, strict=True)
        ]
        self.sizes = [n_rows * n_columns for n_rows, n_columns in self.shapes]

    def tables(self, parameters: Sequence[Any], convert: Callable[..., Any] = np.asarray) -> Any:
        """From each gate's parameters to its table. To take tensors, `convert` must make them."""
        gates = zip(self.centres, self.rows, parameters, self.columns, strict=True)
        return [mid + convert(rows) @ own @ convert(columns).T for mid, rows, own, columns in gates]

    def split(self, parameters: Floats) -> list[Floats]:
        parts = split_by(parameters, self.sizes)
        return [part.reshape(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def at(self, points: Floats) -> Function:
        inputs, n_inputs = self.space.weights(points), self.wiring.n_inputs

        def function(parameters: Floats) -> tuple[Floats, Callable[[], Floats]]:
            passed = Pass(self.wiring, self.tables(self.split(parameters)), inputs)

            def jacobian() -> Floats:
                blocks = {}
                for gradient in passed.gradients(np.ones_like(passed.target)):
                    place = gradient.node - n_inputs
                    by_row = self.columns[place].T @ gradient.by_row()
                    block = self.rows[place].T @ by_row.reshape(len(by_row), -1)
                    blocks[place] = block.reshape(self.sizes[place], len(points))
                return np.concatenate([blocks[place] for place in sorted(blocks)])

            return passed.target[0], jacobian

        return function

    def fit(self, data: Warped, rng: np.random.Generator) -> Linearised:
        """The best of several starts, improved by drawing one gate and its parents afresh."""
        data = data.at_most(_MOST_POINTS)
        function, size = self.at(data.data.points), sum(self.sizes)
        owners = np.repeat(self.wiring.gates, self.sizes)
        n_fits = int(_MOST_WORK / (size**2 * (size + len(data.means)))) + 1
        starts = rng.standard_normal((min(_STARTS, n_fits), size))
        modes = [find_mode(function, data, start, FIRST_NOISE, _SHORT_STEPS) for start in starts]
        best, n_failures = max(modes, key=lambda mode: mode.log_evidence), 0
        for _ in range(n_fits):
            gate = int(rng.choice(self.wiring.gates))
            is_redrawn = np.isin(owners, [gate, *self.wiring.parents[gate]])
            start = np.where(is_redrawn, rng.standard_normal(size), best.parameters)
            mode = find_mode(function, data, start, best.noise, _SHORT_STEPS)
            n_failures = 0 if mode.log_evidence > best.log_evidence + 1 else n_failures + 1
            best = max(best, mode, key=lambda mode: mode.log_evidence)
            if n_failures == _PATIENCE:
                break
        return Linearised(self, find_mode(function, data, best.parameters, best.noise, FULL_STEPS))


def _row_basis(parents: Sequence[Dimension]) -> Floats:
    """The basis (table rows, parameters) under which standard normal parameters give variance 1."""
    share = min(1 / 2, 2 / (len(parents) + 2))  # An effect then involves up to two parents, mostly.
    bases = [
        np.hstack(
            [np.full((axis.n_states, 1), np.sqrt(1 - share)), np.sqrt(share) * axis.contrasts]
        )
        for axis in parents
    ]
    return np.asarray(reduce(np.kron, bases))
