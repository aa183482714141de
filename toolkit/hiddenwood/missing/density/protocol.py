"""What expected prediction needs of a density.

Everywhere here, `rows` is (rows, variables), and holds bin numbers, with `GAP` for a missing value.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from hiddenwood.arrays import Floats, Ints
from hiddenwood.missing.density.bins import Allowed, Bins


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
        """Draw each row's gaps given its observed bins: (variables, rows, draws).

        An entry is an index into its variable's `Bins.values`. Where the variable is observed, the
        entry is arbitrary. All randomness comes from `uniforms`, which is
        (n_uniforms, rows or 1, draws), in (0, 1].
        """


class Trained(Density, Protocol):
    """A density as training gives it."""

    def restricted(self, allowed: Allowed) -> Density:
        """The density given that some variables have `allowed` values, for rows that lack them."""

    def arrays(self) -> dict[str, Floats]:
        """The parameters to save, by name. The `bins` are saved separately."""


class Tractable(Density, Protocol):
    """A density that gives the exact probability of a leaf, however many gaps its path meets."""

    def box_probability(
        self, rows: Ints, shares: Mapping[int, Floats], row: Ints, box: Ints
    ) -> Floats:
        """(pairs,): the probability that a row's gaps lie in a box, given its observed bins.

        A *box* is the region that leads to one leaf of a tree. `shares[variable]` is (boxes, bins):
        the share of each bin that lies inside. It lists only the variables that the tree splits on.
        `row` and `box` have the indices of each pair, sorted by row.
        """


class Learned(NamedTuple):
    """What training gives. An *auxiliary* variable holds a model's prediction, or the target.

    `joint` keeps such variables, so that gaps can be drawn given their values.
    """

    density: Trained  # of the table's own variables
    joint: Density | None = None  # of those and the auxiliary ones
