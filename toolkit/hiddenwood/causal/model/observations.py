"""Settings with their outcomes, in the form that every fit takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.causal.model.wiring import Wiring


@dataclass(frozen=True)
class Observations:
    """A data set. With a leading axis, each of a batch of fits has its own, padded with zeros."""

    # (..., rows, inputs). If any hidden node was measured, a column for each hidden node follows.
    settings: Ints
    # (..., rows, target states): how often each outcome came. Fractions are allowed.
    counts: Floats
    # Each input's distribution, under which a gap in its column is summed out.
    priors: Sequence[Floats] = ()

    @classmethod
    def pooled(
        cls, settings: Ints, counts: Floats, priors: Sequence[Floats] = ()
    ) -> "Observations":
        """The same data with each distinct setting once, and its counts added up."""
        if priors and (settings[:, len(priors) :] == GAP).all():
            settings = settings[:, : len(priors)]
        distinct, position = np.unique(settings, axis=0, return_inverse=True)
        totals = np.zeros((len(distinct), counts.shape[1]))
        np.add.at(totals, position, counts)
        return cls(distinct, totals, priors)

    def messages(self, wiring: Wiring, rows: slice = slice(None)) -> list[Floats]:
        return input_messages(wiring, self.settings[..., rows, :], self.priors)

    def measured(self, wiring: Wiring) -> list[int]:
        """The hidden nodes whose state is known in some row."""
        columns = range(wiring.n_inputs, self.settings.shape[-1])
        return [node for node in columns if (self.settings[..., node] != GAP).any()]


def input_messages(wiring: Wiring, settings: Ints, priors: Sequence[Floats] = ()) -> list[Floats]:
    """Each column of the settings as a one-hot distribution, (..., states, rows).

    An input's gap becomes its prior. A gap for a measured hidden node rules no state out, so it
    becomes all ones.
    """
    columns = np.ascontiguousarray(np.moveaxis(settings, -1, 0))[..., None, :]
    messages = [
        (column == np.arange(n_states)[:, None]).astype(np.float64)
        for column, n_states in zip(columns, wiring.n_states, strict=False)
    ]
    has_gaps = (settings == GAP).any(axis=tuple(range(settings.ndim - 1)))
    for node in np.flatnonzero(has_gaps).tolist():
        fill = priors[node][:, None] if node < wiring.n_inputs else 1
        messages[node] += fill * (columns[node] == GAP)
    return messages


def frequencies(
    settings: Ints, pseudo_counts: Sequence[Floats], weights: Floats | None = None
) -> list[Floats]:
    """Each input's distribution over the rows that have it, with `pseudo_counts` added."""
    weights = np.ones(len(settings)) if weights is None else weights
    counts = [
        added + np.bincount(column[column != GAP], weights[column != GAP], len(added))
        for column, added in zip(settings.T, pseudo_counts, strict=False)
    ]
    return [count / count.sum() for count in counts]


def gap_priors(settings: Ints, weights: Floats, priors: Sequence[Floats]) -> list[Floats]:
    """Each input's distribution for its gaps: its frequencies, plus two rows' worth of prior."""
    return frequencies(settings, [2 * prior for prior in priors], weights)
