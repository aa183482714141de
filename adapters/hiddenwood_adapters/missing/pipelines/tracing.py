"""Finding the one column that each of a pipeline's features comes from, by group testing.

Some columns are given other values, and the features that change must come from those. To test n
columns takes only 2 log₂ n calls: for each bit of a column's number, the columns that have the bit
are varied together, and then the others. The calls in which a feature changes spell its column's
number. A feature that changes in both calls of a pair mixes columns, and cannot be imported.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.errors import listing
from hiddenwood.missing.batching import halves
from hiddenwood_adapters.missing.forests.imported import cannot_import
from hiddenwood_adapters.missing.pipelines.preprocessor import Preprocessor

CONSTANT = -1  # the source of a feature that no column was seen to change


@dataclass(frozen=True)
class Trace:
    """One round of tests: `rows` (rows, columns), and other `values` (rows,) for some columns."""

    preprocessor: Preprocessor
    rows: Floats
    values: Mapping[int, Floats]

    def sources(self) -> tuple[Ints, Bools]:
        """For each feature: its column, or `CONSTANT`; and whether it mixes several."""
        usual, columns = self.preprocessor.features(self.rows), list(self.values)
        # For each feature: the bits of its column's number, and in how many pairs it has changed.
        number, n_answers = np.zeros((2, usual.shape[1]), np.intp)
        is_mixed = np.zeros(usual.shape[1], dtype=bool)
        n_bits = max(1, (len(columns) - 1).bit_length())
        for bit in range(n_bits):
            has_bit = (np.arange(len(columns)) >> bit) % 2
            by_others = self._changed(np.extract(1 - has_bit, columns).tolist(), usual)
            by_these = self._changed(np.extract(has_bit, columns).tolist(), usual)
            number += by_these * 2**bit
            n_answers += by_others | by_these
            is_mixed |= by_others & by_these
        # A feature of one column changes in exactly one call of every pair.
        is_mixed |= (n_answers > 0) & ((n_answers < n_bits) | (number >= len(columns)))
        number[is_mixed | (n_answers == 0)] = len(columns)
        return np.array([*columns, CONSTANT])[number], is_mixed

    def checked_sources(self, used: Ints, earlier: Ints | None = None) -> Ints:
        """The `earlier` sources, with what this round adds. No `used` feature may mix columns."""
        found, is_mixed = self.sources()
        known = found if earlier is None else np.where(earlier == CONSTANT, found, earlier)
        is_mixed |= (found != CONSTANT) & (found != known)
        if not is_mixed[used].any():
            return known
        feature = used[is_mixed[used].argmax()]
        first = known[feature]
        if first == CONSTANT:
            first = self._one_source(feature, list(self.values))
        second = self._one_source(feature, [column for column in self.values if column != first])
        names = [self.preprocessor.layout.columns.names[each] for each in sorted({first, second})]
        raise cannot_import(
            f"this pipeline ({self.preprocessor.description}): it mixes the columns "
            f"{listing(names)} into one feature"
        )

    def _one_source(self, feature: int, columns: Sequence[int]) -> int:
        """By bisection, one of the `columns` that changes a feature."""
        usual = self.preprocessor.features(self.rows)
        while len(columns) > 1:
            first, second = halves(columns)
            columns = first if self._changed(first, usual)[feature] else second
        return columns[0]

    def _changed(self, columns: Sequence[int], usual: Floats) -> Bools:
        """(features,): those that change in any row when these columns get their other values."""
        varied = self.rows.copy()
        for column in columns:
            varied[:, column] = self.values[column]
        features = self.preprocessor.features(varied)
        is_same = (features == usual) | (np.isnan(features) & np.isnan(usual))
        return np.asarray(~is_same.all(axis=0))
