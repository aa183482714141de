"""What every learner of causal trees shares."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.answers import Ledger
from hiddenwood.causal.tree import Tree, as_distributions, smoothed_frequencies
from hiddenwood_adapters.causal.oracles.consulting import Consultation, Oracle
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.structures import as_structure
from hiddenwood_adapters.causal.tables import named_tree
from hiddenwood_adapters.networks.nodes import to_pgmpy

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork


class Learner:
    """Holds a structure and, once fitted, the tree learned for it."""

    def __init__(self, structure: Any, target: str | None, inputs: Sequence[str] | None) -> None:
        self.structure = as_structure(structure, target, inputs)
        self._codec = Codec.of(self.structure)
        self._function: Tree | None = None  # its tables may be signed; those of `tree_` are valid
        self._network: DiscreteBayesianNetwork | None = None

    def predict_proba(self, settings: Any) -> Floats:
        """The target's distribution at each setting: (rows, target states).

        A null input is averaged over, under its smoothed frequencies among the examples.
        """
        function = self._fitted()
        return as_distributions(function.predict(self._codec.encode(settings, gaps=True)))

    def predict(self, settings: Any) -> Any:
        """The target's most likely state at each setting."""
        likeliest = self.predict_proba(settings).argmax(axis=1)
        return self._codec.decode_column(self.structure.target, likeliest)

    @property
    def network_(self) -> DiscreteBayesianNetwork:
        """The learned tree as a pgmpy network.

        It predicts what `predict_proba` does. Its hidden tables are one choice among many that
        predict alike, so they need not be the system's own.
        """
        self._fitted()
        if self._network is None:
            self._network = to_pgmpy(named_tree(self.structure, self.tree_))
        return self._network

    def _fitted(self) -> Tree:
        if self._function is None:
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._function

    def _keep(self, function: Tree, valid: Tree, examples: Ints) -> None:
        """Store the learned function and its form with valid tables, often the same tree."""
        priors = smoothed_frequencies(self.structure.wiring, examples)
        self._function, self.tree_ = function.with_priors(priors), valid.with_priors(priors)
        self._network = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.structure!r})"


class Experimenter(Learner):
    """A learner that asks an oracle."""

    def _examples(self, examples: Any) -> Ints:
        if examples is None:
            return np.empty((0, len(self._codec.inputs)), dtype=self._codec.dtype)
        return np.ascontiguousarray(self._codec.encode(examples))

    @contextmanager
    def _consulting(self, oracle: Oracle, known: Any) -> Iterator[Ledger]:
        """A ledger whose log the learner keeps, however the work ends."""
        consultation = Consultation(self.structure.wiring, self._codec, oracle, known)
        ledger = consultation.ledger
        self._function = self._network = None
        try:
            yield ledger
        finally:
            self.log_ = consultation.log()
            self.n_experiments_ = ledger.n_experiments
            self.n_rounds_ = ledger.n_rounds
