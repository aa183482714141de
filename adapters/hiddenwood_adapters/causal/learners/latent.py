"""Learning a causal tree from settings and outcomes that are already in hand."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from hiddenwood.causal.em import Fits, fit_em, random_tables
from hiddenwood.causal.observations import Observations
from hiddenwood.causal.tree import Tree
from hiddenwood.causal.wiring import Wiring
from hiddenwood.errors import InputError, check_count
from hiddenwood_adapters.aliases import Network, Settings, Values
from hiddenwood_adapters.causal.learners.base import Learner
from hiddenwood_adapters.causal.structure import Structure, check_table_sizes
from hiddenwood_adapters.randomness import Seed, generator

# Counts added to each table entry. Single outcomes need more guarding than exact probabilities.
_SMOOTHING_OF_STATES, _SMOOTHING_OF_PROBABILITIES = 0.05, 1e-4


class LatentLearner(Learner):
    """Fits the hidden tables to given settings and outcomes, as a Pyro model.

    The likelihood has local optima, more so in deep trees. The best of several starts is kept.

    Parameters
    ----------
    structure : Structure or pgmpy network
    target, inputs : optional
        With a network, the part to learn; see `Structure.from_network`.
    method : {"em", "svi"}
        The model's closed-form EM, or Pyro's SVI with a point-estimate guide.
    n_restarts : int
        Random starts, trained side by side.
    max_iter : int
        Steps for each start.
    random_state : int or numpy Generator, optional

    Attributes
    ----------
    network_ : pgmpy network
    log_likelihood_ : float
        The mean log-probability of the outcomes that were fitted.

    Examples
    --------
    >>> import hiddenwood as hw
    >>> structure = hw.Structure({"y": ["h"], "h": ["a"]})
    >>> settings, outcomes = {"a": [0, 1] * 50}, [[0.9, 0.1], [0.2, 0.8]] * 50
    >>> learner = hw.LatentLearner(structure, random_state=0).fit(settings, outcomes)
    >>> learner.predict_proba({"a": [1]}).round(2)
    array([[0.2, 0.8]])
    """

    def __init__(
        self,
        structure: Structure | Network,
        *,
        target: str | None = None,
        inputs: Sequence[str] | None = None,
        method: Literal["em", "svi"] = "em",
        n_restarts: int = 8,
        max_iter: int = 300,
        random_state: Seed = None,
    ) -> None:
        super().__init__(structure, target, inputs)
        check_table_sizes(self.structure)
        self.method = method
        self.n_restarts = n_restarts
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, settings: Settings, outcomes: Values) -> Self:
        """Fit to one outcome a setting: a target state's name, or a row of probabilities."""
        with self._codec.reading(settings) as frame:
            codes = self._codec.encode(frame)
        if not len(codes):
            raise InputError("There are no settings to learn from.")
        outcomes = self._codec.in_order(outcomes, settings, "the outcomes")
        counts = self._codec.outcomes(outcomes, len(codes))
        self._codec.check_unused_target(frame, counts)
        wiring = self.structure.wiring
        fits = fit_latent(
            wiring,
            Observations.pooled(codes, counts),
            self.method,
            n_fits=check_count("n_restarts", self.n_restarts),
            max_iter=check_count("max_iter", self.max_iter),
            rng=generator(self.random_state),
        )
        tree = Tree.of(wiring, fits.best())
        self._keep(tree, tree, codes)
        self.log_likelihood_ = float((counts * np.log(tree.predict(codes))).sum() / len(codes))
        return self

    def _facts(self) -> dict[str, Any]:
        return {"mean log-likelihood": self.log_likelihood_} | super()._facts()


def fit_latent(
    wiring: Wiring,
    data: Observations,
    method: str,
    *,
    n_fits: int,
    max_iter: int,
    rng: np.random.Generator,
) -> Fits:
    """Fits from random starts, side by side, to one shared data set or to one each."""
    if method not in ("em", "svi"):
        raise InputError(f"method must be 'em' or 'svi'; got {method!r}.")
    counted = (data.counts == data.counts.round()).all()
    smoothing = _SMOOTHING_OF_STATES if counted else _SMOOTHING_OF_PROBABILITIES
    start = random_tables(wiring, n_fits, rng)
    if method == "em":
        return fit_em(wiring, start, data, smoothing=smoothing, max_iter=max_iter)
    from hiddenwood_adapters.causal.pyro_model import fit_svi

    return fit_svi(wiring, start, data, smoothing=smoothing, max_iter=max_iter)
