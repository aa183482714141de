"""Settings with their outcomes, as every fit takes them."""

from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Floats, Ints


@dataclass(frozen=True)
class Observations:
    """Settings (..., rows, inputs), and how often each outcome came (..., rows, target states).

    A leading axis gives each of a batch of fits its own data, padded with rows of zero counts.
    Counts may be fractions.
    """

    settings: Ints
    counts: Floats

    @classmethod
    def pooled(cls, settings: Ints, counts: Floats) -> "Observations":
        """With each distinct setting once."""
        distinct, position = np.unique(settings, axis=0, return_inverse=True)
        totals = np.zeros((len(distinct), counts.shape[1]))
        np.add.at(totals, position.ravel(), counts)
        return cls(distinct, totals)
