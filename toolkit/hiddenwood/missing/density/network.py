"""A given discrete Bayesian network as a density, by variable elimination."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hiddenwood import contraction
from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.missing.batching import row_batches
from hiddenwood.missing.density.bins import Allowed, Bins, Ragged

# When conditioning, an observation is wrong with this chance. So a row that the network calls
# impossible is explained by the fewest such errors, rather than dividing by zero.
_DOUBT = 1e-30


@dataclass(frozen=True)
class BinnedNetwork:
    """Node i is variable i, with a state for each bin. Further nodes are summed out."""

    bins: Sequence[Bins]
    sizes: Ints
    scopes: Ints  # each node's parents and then itself, one node after another
    scope_starts: Ints
    tables: Floats  # each flattened over its scope, one after another

    @property
    def n_uniforms(self) -> int:
        return len(self.sizes)

    @cached_property
    def _scopes(self) -> list[tuple[int, ...]]:
        scopes = Ragged(self.scopes, self.scope_starts)
        return [tuple(scopes[node].tolist()) for node in range(len(scopes))]

    @cached_property
    def _tables(self) -> list[Floats]:
        shapes = [self.sizes[list(scope)] for scope in self._scopes]
        parts = np.split(self.tables, np.cumsum([shape.prod() for shape in shapes])[:-1])
        return [part.reshape(1, *shape) for part, shape in zip(parts, shapes, strict=True)]

    @cached_property
    def _plan(self) -> contraction.Plan:
        observed = [(variable,) for variable in range(len(self.bins))]
        sizes: dict[Hashable, int] = dict(enumerate(self.sizes.tolist()))
        return contraction.plan([*self._scopes, *observed], sizes)

    def _batches(self, n_rows: int, entries: int) -> list[slice]:
        return row_batches(n_rows, entries + int(self.sizes.sum()))

    def _evidence(self, rows: Ints, doubt: float) -> list[Floats]:
        """For each variable, a factor (rows, states): 1 where the row allows the state."""
        return [
            np.where((column[:, None] == np.arange(size)) | (column[:, None] == GAP), 1.0, doubt)
            for column, size in zip(rows.T, self.sizes, strict=False)
        ]

    def _log_mass(self, evidence: Sequence[Floats]) -> Floats:
        mass, log_scale = contraction.contract(self._plan, [*self._tables, *evidence])
        with np.errstate(divide="ignore"):
            logs: Floats = np.log(mass) + log_scale
        return logs

    def log_likelihood(self, rows: Ints, doubt: float = 0.0) -> Floats:
        parts = self._batches(len(rows), self._plan.largest)
        return np.concatenate([self._log_mass(self._evidence(rows[part], doubt)) for part in parts])

    def box_probability(
        self, rows: Ints, shares: Mapping[int, Floats], row: Ints, box: Ints
    ) -> Floats:
        """(pairs,): the chance that the gaps of `rows[row]` fall in `box`, given the row's values.

        For each variable that a box may limit, `shares` has (boxes, bins): the share of each bin
        that lies inside. Those shares enter as evidence on the row's gaps.
        """
        logs = np.empty(len(row))
        for part in self._batches(len(row), self._plan.largest):
            own = rows[row[part]]
            evidence = self._evidence(own, _DOUBT)
            for variable, share in shares.items():
                missing = own[:, variable] == GAP
                evidence[variable][missing] = share[box[part][missing]]
            logs[part] = self._log_mass(evidence)
        return np.asarray(np.exp(logs - self.log_likelihood(rows, _DOUBT)[row]))

    def draw(self, rows: Ints, uniforms: Floats) -> Ints:
        """Eliminate, then draw the variables in the reverse order."""
        steps = self._plan.steps
        drawn = np.zeros((len(self.sizes), len(rows), uniforms.shape[2]), dtype=np.int32)
        uniforms = np.broadcast_to(uniforms, drawn.shape)
        for part in self._batches(len(rows), self._plan.largest * len(steps)):
            factors = [*self._tables, *self._evidence(rows[part], _DOUBT)]
            products = [product for product, _ in contraction.products(self._plan, factors)]
            for step, product in reversed(list(zip(steps, products, strict=False))):
                *given, node = np.array(step.scope)
                own = (np.arange(len(rows[part])) % len(product))[:, None]
                cumulative = product[(own, *drawn[given, part])].cumsum(axis=-1)
                level = uniforms[node, part] * cumulative[..., -1]
                drawn[node, part] = (cumulative[..., :-1] < level[..., None]).sum(axis=-1)
        return drawn[: len(self.bins)]

    def restricted(self, allowed: Allowed) -> "BinnedNetwork":
        """The tables then add up to less than 1, which conditioning on a row makes up for."""
        tables = [
            (table * np.where(allowed.get(node, True), 1, _DOUBT**2)).ravel()
            for node, table in enumerate(self._tables)
        ]
        return replace(self, tables=np.concatenate(tables))

    def arrays(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in ("sizes", "scopes", "scope_starts", "tables")}
