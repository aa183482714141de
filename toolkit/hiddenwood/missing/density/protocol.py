"""What expected prediction needs of a density. Rows come as bin numbers, with -1 for a gap."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from hiddenwood.arrays import Floats, Ints
from hiddenwood.missing.density.bins import Bins


class Density(Protocol):
    @property
    def bins(self) -> Sequence[Bins]:
        """One for each variable."""

    @property
    def n_uniforms(self) -> int:
        """How many uniform numbers one draw takes."""

    def log_likelihood(self, rows: Ints) -> Floats:
        """The log-probability of each row's observed bins."""

    def draw(self, rows: Ints, uniforms: Floats) -> Ints:
        """Completions (variables, rows, draws), as places in `Bins.values`; any, where observed.

        `uniforms` is (n_uniforms, rows or 1, draws), in (0, 1].
        """

    def arrays(self) -> dict[str, Floats]:
        """The fields to store, `bins` aside."""


class Tractable(Density, Protocol):
    """A density that gives the exact probability of a leaf, however many gaps its path meets."""

    def box_probability(
        self, rows: Ints, shares: Mapping[int, Floats], row: Ints, box: Ints
    ) -> Floats:
        """For pairs (`row`, `box`), sorted by row: the chance that the row's gaps lie in the box.

        `shares[variable]` is (boxes, bins): the share of each bin that lies inside.
        """


class Learned(NamedTuple):
    """What training gives: the variables' density, and the one that has auxiliary variables too."""

    density: Density
    joint: Density | None = None
