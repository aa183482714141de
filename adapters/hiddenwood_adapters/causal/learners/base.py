"""What every learner shares once it is fitted: predictions, the network and its picture."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet, as_distributions
from hiddenwood.causal.orientation import oriented
from hiddenwood.errors import warn
from hiddenwood_adapters.aliases import Network, Settings
from hiddenwood_adapters.causal.directions import directions
from hiddenwood_adapters.causal.formula_text import NamedFormula
from hiddenwood_adapters.causal.learned import (
    doubts,
    draw_learned,
    formula_of,
    learned_network,
    named_gates,
    priors_from,
)
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.structure import Structure, learnable
from hiddenwood_adapters.causal.tables import check_gaps, input_priors
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.formatting import notebook_card

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Learner:
    """The base of all learners. A fit gives two models, which are usually the same.

    `function_` makes the predictions, and `_net` has valid tables in the wiring of `structure_`.
    They differ where no valid tables were found that match the function exactly.
    """

    _takes_numbers = False
    _takes_ranges = False
    formula_: NamedFormula | None = None  # the one that the fit found, if any
    _is_smoothed = False  # whether a prior keeps the tables off 0 and 1

    def __init__(
        self, structure: Structure | Network, target: str | None, inputs: Sequence[str] | None
    ) -> None:
        self.structure = learnable(
            structure, target, inputs, numeric=self._takes_numbers, ranges=self._takes_ranges
        )
        self._codec = Codec.of(self.structure, structure.nodes)
        self._net: BayesNet | None = None
        self._network: Network | None = None
        self._ends: tuple[float, float] | None = None  # of a numeric outcome's range

    def predict_proba(self, settings: Settings) -> Floats:
        """The target's distribution at each setting: (rows, target states).

        A null input is averaged over, under its prior. Without one, it is refused.
        """
        codes = self._encoded(settings)
        return as_distributions(self.function_.predict(codes))

    def predict(self, settings: Settings) -> Any:
        """The target's most likely state at each setting; or the number of a numeric outcome."""
        if self._ends is not None:
            codes = self._encoded(settings)
            return self.function_.predict(codes) @ self._ends
        likeliest = self.predict_proba(settings).argmax(axis=1)
        return self._codec.decode_column(self.structure.target, likeliest)

    @property
    def network_(self) -> Network:
        """The learned system as a pgmpy network, in the structure's wiring.

        An input's prior is the structure's. Without one, it holds a placeholder, which `analyze`
        does not take for a prior: its smoothed frequencies among the examples, else uniform.
        The outcome cannot show which hidden state is which, so they are labelled to make each gate
        rise with its parents where it can. The tables in `undetermined_` are one choice among many
        that predict alike. The network keeps `caveats_`.
        """
        net = self._fitted()
        self._network = self._network or learned_network(
            self.structure_,
            net,
            self._ends,
            undetermined=self.undetermined_,
            priors_from=self.priors_from_,
            noisy=self._is_smoothed,
            caveats=self.caveats_,
            formula=self.formula_,
            shares=self._shares,
        )
        return self._network

    @property
    def gates_(self) -> dict[str, str]:
        """The nodes whose tables are a familiar gate, such as ``{"pump": "AND (not fuse)"}``."""
        net, names = self._fitted(), self.structure_.nodes
        return {
            names[node]: gate.spelled(names, len(self.structure_.wiring.parents[node]))
            for node, gate in named_gates(self.structure_, net, self.formula_).items()
        }

    def plot(self, *, path: PathLike | None = None) -> Figure:
        """Draw the learned model: each term of its formula, or else its wiring and its tables.

        A formula's wiring is drawn too if it has latent variables. With `path`, also save the
        figure as PNG, SVG or PDF.
        """
        net = self._fitted()
        formula = self.formula_
        if formula is None and self._ends is not None:
            formula = formula_of(self.structure_, self.function_, np.array(self._ends))
        return draw_learned(self.structure_, net, self.undetermined_, path, formula)

    def _encoded(self, settings: Settings) -> Ints:
        """Settings to predict for, with a column for each input that the model reads."""
        self._fitted()
        places = [self._codec.inputs.index(name) for name in self.structure_.inputs]
        codes = self._codec.encode(settings, gaps=True)[:, places]
        check_gaps(self.structure_, codes)
        return codes

    def _fitted(self) -> BayesNet:
        if self._net is None:
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._net

    def _keep(
        self,
        structure: Structure,
        function: BayesNet,
        net: BayesNet,
        examples: Ints,
        caveats: list[str],
        *,
        proved: Collection[int] = (),
        measured: Collection[int] = (),
        shares: Mapping[str, Floats] | None = None,
    ) -> None:
        """Store a fit, with its hidden states in a standard order, and warn of its caveats.

        `proved` has the numbers of the gates for which no other table fits, and `measured` those of
        the hidden nodes whose states were measured. `shares` are as for `learned_network`.
        """
        net = oriented(net, directions(structure), measured)
        priors = input_priors(structure, examples)
        self.structure_, self.caveats_ = structure, caveats
        self.function_, self._net = function.with_priors(priors), net.with_priors(priors)
        self.priors_from_ = priors_from(structure, len(examples))
        self.undetermined_ = doubts(structure, net, proved, measured)
        self._network, self._shares = None, shares
        for caveat in caveats:
            warn(caveat)

    def _facts(self) -> dict[str, Any]:
        """What a notebook shows of the fit."""
        caveats = {"caveats": " ".join(self.caveats_)} if self.caveats_ else {}
        return {"gates": self.gates_, "undetermined": list(self.undetermined_)} | caveats

    def _repr_html_(self) -> str:
        structure = self.structure_ if self._net else self.structure
        facts = {"inputs": structure.inputs, "hidden": structure.hidden}
        title = f"{type(self).__name__} of {structure.target}"
        return notebook_card(title, facts | (self._facts() if self._net else {"fitted": False}))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.structure!r})"
