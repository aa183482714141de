"""What spreads and explanations need of a model under a density: trees, or any function."""

from typing import Protocol, Self, TypeVar

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.missing.density.protocol import Density


class GappyRows(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, chosen: slice | Ints) -> Self: ...

    @property
    def gaps(self) -> Bools:
        """(rows, columns)."""

    @property
    def has_gaps(self) -> Bools:
        """(rows,)."""


AnyRows = TypeVar("AnyRows", bound=GappyRows, contravariant=True)


class Drawing(Protocol[AnyRows]):
    """What a spread needs."""

    @property
    def density(self) -> Density: ...

    @property
    def variable(self) -> Ints:
        """The density's variable for each column."""

    def predict(self, rows: AnyRows) -> Floats:
        """The expected prediction: (rows, outputs)."""

    def draw(self, rows: AnyRows, batch: int) -> tuple[Ints, Floats]:
        """One batch of fixed completions, and the predictions on them (rows, outputs, DRAWS)."""

    def draw_batches(self, n_rows: int, n_batches: int = 1) -> list[slice]:
        """Slices of rows for which `n_batches` of draws take little memory."""


class Completing(Drawing[AnyRows], Protocol[AnyRows]):
    @property
    def is_exact(self) -> bool:
        """Whether `predict` takes no draws."""

    @property
    def is_quick(self) -> bool:
        """Whether `predict` costs no more than `on_completions` of a few dozen draws."""

    @property
    def least_draws(self) -> Ints | None:
        """For each variable, the draws that its rare values need; None, if nobody has looked."""

    def on_completions(self, rows: AnyRows, uniforms: Floats) -> Floats:
        """Predictions (rows, outputs, draws), for uniform numbers as `Density.draw` takes them."""
