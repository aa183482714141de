"""Settings with their outcomes, as every fit takes them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.causal.bayes_net import input_messages
from hiddenwood.causal.model.wiring import Wiring


@dataclass(frozen=True)
class Observations:
    """Settings (..., rows, inputs), and how often each outcome came (..., rows, target states).

    A leading axis gives each of a batch of fits its own data, padded with rows of zero counts.
    Counts may be fractions. An input that was not written down is a gap, and follows its one of the
    `priors`. If any hidden node was measured, the settings go on with a column for each.
    """

    settings: Ints
    counts: Floats
    priors: Sequence[Floats] = ()

    @classmethod
    def pooled(
        cls, settings: Ints, counts: Floats, priors: Sequence[Floats] = ()
    ) -> "Observations":
        """With each distinct setting once."""
        if priors and (settings[:, len(priors) :] == GAP).all():
            settings = settings[:, : len(priors)]
        distinct, position = np.unique(settings, axis=0, return_inverse=True)
        totals = np.zeros((len(distinct), counts.shape[1]))
        np.add.at(totals, position, counts)
        return cls(distinct, totals, priors)

    def messages(self, wiring: Wiring, rows: slice = slice(None)) -> list[Floats]:
        return input_messages(wiring, self.settings[..., rows, :], self.priors)

    def measured(self, wiring: Wiring) -> list[int]:
        """The hidden nodes whose state some row has."""
        columns = range(wiring.n_inputs, self.settings.shape[-1])
        return [node for node in columns if (self.settings[..., node] != GAP).any()]


def written_frequencies(settings: Ints, weights: Floats, priors: Sequence[Floats]) -> list[Floats]:
    """Each input's distribution where it was written down. Its prior counts for two rows."""
    counts = [
        2 * prior + np.bincount(column[column != GAP], weights[column != GAP], len(prior))
        for column, prior in zip(settings.T, priors, strict=False)
    ]
    return [each / each.sum() for each in counts]
