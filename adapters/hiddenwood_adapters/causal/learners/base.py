"""What every learner of causal trees shares."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet, as_distributions
from hiddenwood.causal.orientation import oriented
from hiddenwood_adapters.aliases import Network, Settings
from hiddenwood_adapters.causal.directions import directions
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.structure import Structure, learnable
from hiddenwood_adapters.causal.tables import (
    check_gaps,
    doubts,
    input_priors,
    learned_network,
    named_gates,
    priors_from,
)
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.formatting import notebook_card

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Learner:
    """Holds a structure and, once fitted, the tree learned for it."""

    _takes_numbers = False
    _is_smoothed = False  # whether a prior keeps the tables off 0 and 1

    def __init__(
        self, structure: Structure | Network, target: str | None, inputs: Sequence[str] | None
    ) -> None:
        self.structure = learnable(structure, target, inputs, numeric=self._takes_numbers)
        self._codec = Codec.of(self.structure, structure.nodes)
        self._trees: tuple[BayesNet, ...] | None = None
        self._network: Network | None = None
        self._ends: tuple[float, float] | None = None  # of a numeric outcome's range

    def predict_proba(self, settings: Settings) -> Floats:
        """The target's distribution at each setting: (rows, target states).

        A null input is averaged over, under its prior. Without one, it is refused.
        """
        return as_distributions(self._predicted(settings))

    def predict(self, settings: Settings) -> Any:
        """The target's most likely state at each setting; or the number of a numeric outcome."""
        if self._ends is not None:
            return self._predicted(settings) @ self._ends
        likeliest = self.predict_proba(settings).argmax(axis=1)
        return self._codec.decode_column(self.structure.target, likeliest)

    @property
    def network_(self) -> Network:
        """The learned system as a pgmpy network, in the structure's wiring.

        An input's prior is the structure's. Without one, it holds a placeholder, which `analyze`
        does not take for a prior: its smoothed frequencies among the examples, else uniform.
        A hidden node is on when its parents push the target that way. The tables in
        `undetermined_` are one choice among many that predict alike.
        """
        if self._network is None:
            self._network = learned_network(
                self.structure,
                self._fitted()[1],
                self._ends,
                undetermined=self.undetermined_,
                priors_from=self.priors_from_,
                noisy=self._is_smoothed,
            )
        return self._network

    @property
    def gates_(self) -> dict[str, str]:
        """The nodes whose tables are a familiar gate, such as ``{"pump": "AND (not fuse)"}``."""
        names = self.structure.nodes
        return {
            names[node]: gate.name + "".join(f" (not {names[parent]})" for parent in gate.negated)
            for node, gate in named_gates(self.structure, self._fitted()[1]).items()
        }

    def plot(self, *, path: PathLike | None = None) -> Figure:
        """Draw the tree, its gates and its tables. With `path`, also save it as PNG, SVG or PDF."""
        from hiddenwood_adapters.causal.plots import draw_tree

        return draw_tree(self.structure, self._fitted()[1], self.undetermined_, path=path)

    def _predicted(self, settings: Settings) -> Floats:
        function, _ = self._fitted()
        return function.predict(self._encoded(settings))

    def _encoded(self, settings: Settings) -> Ints:
        """Settings to predict for, with a column for each input of the structure."""
        places = [self._codec.inputs.index(name) for name in self.structure.inputs]
        codes = self._codec.encode(settings, gaps=True)[:, places]
        check_gaps(self.structure, codes)
        return codes

    def _fitted(self) -> tuple[BayesNet, ...]:
        if self._trees is None:
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._trees

    def _keep(
        self,
        function: BayesNet,
        valid: BayesNet,
        examples: Ints,
        proved: Collection[int] = (),
        measured: Collection[int] = (),
    ) -> None:
        """Store the learned function and its form with valid tables, often the same tree."""
        structure = self.structure
        valid = oriented(valid, directions(structure), measured)
        priors = input_priors(structure, examples)
        self._trees = function.with_priors(priors), valid.with_priors(priors)
        self.priors_from_ = priors_from(structure, len(examples))
        self.undetermined_ = doubts(structure, valid, proved, measured)
        self._network = None

    def _facts(self) -> dict[str, Any]:
        """What a notebook shows of the fit."""
        return {"gates": self.gates_, "undetermined": list(self.undetermined_)}

    def _repr_html_(self) -> str:
        facts = {"inputs": self.structure.inputs, "hidden": self.structure.hidden}
        title = f"{type(self).__name__} of {self.structure.target}"
        return notebook_card(title, facts | (self._facts() if self._trees else {"fitted": False}))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.structure!r})"
