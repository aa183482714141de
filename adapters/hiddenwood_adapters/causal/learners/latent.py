"""Learning a system from settings and outcomes that are already in hand."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.fit.draws import Draws
from hiddenwood.causal.fit.em import EXACT_SMOOTHING, matched_to_measurements, random_tables
from hiddenwood.causal.inference.counts import Fits, expected_counts
from hiddenwood.causal.model.observations import Observations, gap_priors
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.errors import InputError, check_count
from hiddenwood_adapters.aliases import Network, Settings, Values
from hiddenwood_adapters.causal.learners.base import Learner
from hiddenwood_adapters.causal.points import PointCodec
from hiddenwood_adapters.causal.response import Of, check_interval, needs_surface, problem_of
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.structure import Structure, check_table_sizes
from hiddenwood_adapters.causal.study.status import Status
from hiddenwood_adapters.causal.study.study import Study
from hiddenwood_adapters.causal.tables import input_priors
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.progress import steps
from hiddenwood_adapters.randomness import Seed, generator
from hiddenwood_adapters.rows import refusal_at

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SMOOTHING = 0.05  # So many counts are added to each table entry, which keeps it off 0 and 1.
_LARGEST_R_HAT = 1.1  # This is the bound of Gelman and Rubin, for chains that have mixed.
_CHECKED_ROWS = 1000  # The chains are compared on so many of the settings.
_FAR_WORSE = 10  # A start that ends so far below the best, in log-likelihood, is stuck.


class LatentLearner(Learner):
    """Learns the latent variables' tables from settings and outcomes in hand, with Pyro.

    The likelihood has local optima, more so in deep trees. The best of several starts is kept.

    If the outcome is a number, an input is a range or the wiring is unknown, it fits the response
    surface that a `Study` would. That always has intervals, and takes no options but the seed.

    Parameters
    ----------
    structure : Structure or pgmpy network
    target, inputs : optional
        With a network, the part to learn; see `Structure.from_network`.
    method : {"em", "svi", "nuts"}
        Natural-gradient steps on the model, which are EM's; Adam's steps, by Pyro's SVI; or draws
        from the posterior, by Pyro's NUTS. Only that gives `predict_interval`, and it is slow.
    n_restarts : int
        Random starts, trained side by side. For "nuts", the chains, which begin at EM's best fits.
    max_iter : int
        Steps for each start. "nuts" warms up for half of them.
    concentration : float
        Of the Dirichlet prior on each table row. Below 1, which only "nuts" takes, it expects
        decisive gates.
    random_state : int or numpy Generator, optional

    Attributes
    ----------
    network_ : pgmpy network
    structure_ : Structure
        The wiring that was given; or else the one that the data support, which may be flat.
    status_ : Status
        For a response surface: its error on left-out rows, and the test of its wiring.
    log_likelihood_ : float
        For tables: the mean log-probability of the outcomes that were fitted.
    r_hat_ : float
        For "nuts": how far the chains disagree in their predictions. At best it is 1.

    Examples
    --------
    >>> import hiddenwood as hw
    >>> structure = hw.Structure({"y": ["h"], "h": ["a"]})
    >>> settings, outcomes = {"a": [0, 1] * 50}, [[0.9, 0.1], [0.2, 0.8]] * 50
    >>> learner = hw.LatentLearner(structure).fit(settings, outcomes)
    >>> learner.predict_proba({"a": [1]}).round(2)
    array([[0.2, 0.8]])
    """

    _is_smoothed = True

    def __new__(cls, structure: Structure | Network | None = None, **_: Any) -> Self:
        is_surface = isinstance(structure, Structure) and needs_surface(structure)
        return super().__new__(SurfaceLearner if is_surface else cls)  # type: ignore[return-value]

    def __init__(
        self,
        structure: Structure | Network,
        *,
        target: str | None = None,
        inputs: Sequence[str] | None = None,
        method: Literal["em", "svi", "nuts"] = "em",
        n_restarts: int = 8,
        max_iter: int = 300,
        concentration: float = 1.0,
        random_state: Seed = 0,
    ) -> None:
        super().__init__(structure, target, inputs)
        check_table_sizes(self.structure)
        self.method = method
        self.n_restarts = n_restarts
        self.max_iter = max_iter
        self.concentration = concentration
        self.random_state = random_state
        self._draws: Draws | None = None

    def fit(self, settings: Settings, outcomes: Values, *, progress: bool = False) -> Self:
        """Fit to one outcome a setting: a target state's name, or a row of probabilities.

        A null input is summed out. A column for a hidden node is evidence, where it is not null.
        With `progress`, a bar on standard error counts the steps.
        """
        codes, data = self._read(settings, outcomes)
        wiring, rng = self.structure.wiring, generator(self.random_state)
        concentration = self._concentration()
        if self.method not in ("em", "svi", "nuts"):
            raise InputError(f"method must be 'em', 'svi' or 'nuts'; got {self.method!r}.")
        if concentration < 1 and self.method != "nuts":
            raise InputError("A concentration below 1 has no best fit. It is for method='nuts'.")
        n_fits = check_count("n_restarts", self.n_restarts)
        with steps("Fitting", check_count("max_iter", self.max_iter), shown=progress) as done:
            fits = fit_latent(
                wiring,
                data,
                "svi" if self.method == "svi" else "em",
                n_fits=n_fits,
                max_iter=self.max_iter,
                rng=rng,
                added=max(0, concentration - 1),
                after_step=done,
            )
        net, caveats, self._draws = BayesNet.of(wiring, fits.best()), [], None
        if self.method == "nuts":
            from hiddenwood_adapters.causal.pyro_model import r_hat

            priors = input_priors(self.structure, codes)
            with steps("Sampling", self.max_iter, shown=progress) as done:
                self._draws = Draws(wiring, self._sampled(fits, data, rng, done), priors)
            seen = rng.permutation(codes)[:_CHECKED_ROWS]
            net, self.r_hat_ = self._draws.nearest_net(seen), r_hat(self._draws, seen)
            if self.r_hat_ > _LARGEST_R_HAT:
                caveats.append(f"The chains disagree (R-hat {self.r_hat_:.2f}). Raise max_iter.")
        fitted = expected_counts(wiring, data, [table[None] for table in net.gate_tables])
        self.log_likelihood_ = float(fitted.scores[0] / len(codes))
        self._keep(self.structure, net, net, codes, caveats, measured=data.measured(wiring))
        return self

    def predict_proba(self, settings: Settings) -> Floats:
        """The target's distribution at each setting; for "nuts", its posterior mean.

        A null input is averaged over, under its prior. Without one, it is refused.
        """
        if self._draws is None:
            return super().predict_proba(settings)
        return self._draws.mean(self._encoded(settings))

    def predict_interval(
        self, settings: Settings, *, level: float = 0.9, of: Of = "prediction"
    ) -> tuple[Floats, Floats]:
        """Low and high bounds on the predictions, as `Study.predict_interval` gives them.

        Unless the model is a response surface, it must have been fitted with ``method="nuts"``.
        """
        level, _ = check_interval(self.structure, level, of)
        self._fitted()
        if self._draws is None:
            raise InputError("Intervals need a fit with method='nuts'.")
        if self.caveats_:
            raise InputError(f"The intervals would not hold. {self.caveats_[0]}")
        low, high = self._draws.interval(self._encoded(settings), level)
        return low, high

    def pyro_model(self, settings: Settings, outcomes: Values) -> Any:
        """The model that `fit` trains, on these data, for any Pyro inference. It needs no fit.

        It takes no arguments. Each table is a site named for its node, with a row for each
        combination of the parents' states, the first parent changing slowest. Its
        ``network(sites)`` turns one value of each site into a pgmpy network.

        For a response surface, it is the model of the wiring's tables, or of the Gaussian process
        if there is no wiring; its ``process`` is always the latter. Its ``mode`` has the fitted
        value of each site, and ``predict(sites, settings)`` gives the mean outcome.
        """
        from hiddenwood_adapters.causal.pyro_model import TreeModel

        return TreeModel(self.structure, *self._read(settings, outcomes), self._concentration())

    def _read(self, settings: Settings, outcomes: Values) -> tuple[Ints, Observations]:
        """The inputs' states in each row; and all that was seen, pooled."""
        codec, inputs = Codec.of(self.structure, measuring=True), self.structure.inputs
        with codec.reading(settings) as frame:
            codes = codec.encode(frame, gaps=True)
        if not len(codes):
            raise InputError("There are no settings to learn from.")
        counts = codec.outcomes(
            self._codec.in_order(outcomes, settings, "the outcomes"), len(codes)
        )
        codec.check_unused_target(frame, counts)
        priors = input_priors(self.structure, codes[:0])
        filling = gap_priors(codes, np.ones(len(codes)), priors)
        return codes[:, : len(inputs)], Observations.pooled(codes, counts, filling)

    def _concentration(self) -> float:
        if not (isinstance(self.concentration, Real) and 0 < float(self.concentration) < np.inf):
            raise InputError(f"concentration must be above 0; got {self.concentration!r}.")
        return float(self.concentration)

    def _sampled(
        self,
        fits: Fits,
        data: Observations,
        rng: np.random.Generator,
        after_step: Callable[[], object],
    ) -> list[Floats]:
        from hiddenwood_adapters.causal.pyro_model import Trainer

        # The chains start from the fits that are not stuck, which are repeated to fill all chains.
        rivals = np.flatnonzero(fits.scores >= fits.scores.max() - _FAR_WORSE)
        starts = [table[np.resize(rivals, len(fits.scores))] for table in fits.tables]
        trainer = Trainer(self.structure.wiring, data, len(fits.scores), after_step)
        return trainer.nuts(starts, self._concentration(), self.max_iter, int(rng.integers(2**63)))

    def _facts(self) -> dict[str, Any]:
        return {"mean log-likelihood": self.log_likelihood_} | super()._facts()


class SurfaceLearner(LatentLearner):
    """What `LatentLearner` makes for a response surface: a study in memory, told one table."""

    _takes_numbers = _takes_ranges = True

    def __init__(
        self,
        structure: Structure,
        *,
        target: str | None = None,
        inputs: Sequence[str] | None = None,
        random_state: Seed = 0,
        **options: Any,
    ) -> None:
        if options:
            raise InputError(
                f"{min(options)} is for a wiring whose nodes all have states. For an inference of "
                "your own, take pyro_model."
            )
        Learner.__init__(self, structure, target, inputs)
        problem_of(structure)
        self.random_state = random_state
        self.caveats_: list[str] = []
        self._study: Study | None = None

    def fit(self, settings: Settings, outcomes: Values, *, progress: bool = False) -> Self:
        with steps("Fitting", 1, shown=progress) as done:
            self._study = self._told(settings, outcomes)
            self.structure_, self.priors_from_ = self._study.structure_, self._study.priors_from
            done()
        return self

    def predict(self, settings: Settings) -> Any:
        return self._fitted_study.predict(settings)

    def predict_proba(self, settings: Settings) -> Floats:
        return self._fitted_study.predict_proba(settings)

    def predict_interval(
        self, settings: Settings, *, level: float = 0.9, of: Of = "prediction"
    ) -> tuple[Floats, Floats]:
        return self._fitted_study.predict_interval(settings, level=level, of=of)

    def pyro_model(self, settings: Settings, outcomes: Values) -> Any:
        return self._told(settings, outcomes).pyro_model()

    def plot(self, *, path: PathLike | None = None) -> "Figure":
        return self._fitted_study.plot(path=path)

    def analysis_of(self, question: Any, state: Any) -> Any:
        return self._fitted_study.analysis_of(question, state)

    @property
    def status_(self) -> Status:
        return self._fitted_study.status()

    @property
    def network_(self) -> Network:
        return self._fitted_study.network()

    @property
    def undetermined_(self) -> dict[str, str]:  # type: ignore[override]
        return self._fitted_study.undetermined

    @property
    def gates_(self) -> dict[str, str]:
        """Always empty, since the predictions average several models and not only tables."""
        return {}

    @property
    def _fitted_study(self) -> Study:
        if self._study is None:
            self._fitted()  # This raises the error for a learner that is not fitted.
        assert self._study is not None
        return self._study

    def _told(self, settings: Settings, outcomes: Values) -> Study:
        from hiddenwood_adapters.causal.pyro_surface import by_pyro

        study = Study(self.structure, random_state=self.random_state)
        study.objective = by_pyro
        with PointCodec.of(self.structure).reading(settings) as frame:
            if not len(frame):
                raise InputError("There are no settings to learn from.")
            # Only values are passed on, since a study would take any ids for those of its own.
            ordered = self._codec.by_state(self._codec.in_order(outcomes, settings, "the outcomes"))
            values = np.array(ordered, dtype=object)
            columns = frame.filter([*self.structure.inputs, self.structure.target])
            if frame.index.name != "line":
                columns = columns.reset_index(drop=True)
            if study.tell(columns, values).blank:
                is_blank = pd.isna(values).reshape(len(frame), -1).any(axis=1)
                raise refusal_at(columns, int(is_blank.argmax()), "there is no outcome.")
        return study

    def _repr_html_(self) -> str:
        return self._study._repr_html_() if self._study else super()._repr_html_()

    def __repr__(self) -> str:
        return f"LatentLearner({self.structure!r})"


def fit_latent(
    wiring: Wiring,
    data: Observations,
    method: str,
    *,
    n_fits: int,
    max_iter: int,
    rng: np.random.Generator,
    added: float = 0,
    after_step: Callable[[], object] = lambda: None,
) -> Fits:
    """Fits from random starts, side by side, to one shared data set or to one each.

    `added` is the count that the prior adds to each table entry.
    """
    from hiddenwood_adapters.causal.pyro_model import Trainer

    are_counts = (data.counts == data.counts.round()).all()
    smoothing = added + (_SMOOTHING if are_counts else EXACT_SMOOTHING)
    trainer = Trainer(wiring, data, n_fits, after_step)
    train = trainer.em if method == "em" else trainer.svi
    fits = train(random_tables(wiring, n_fits, rng), smoothing, max_iter)
    if data.measured(wiring):
        fits = train(matched_to_measurements(wiring, fits.tables, data), smoothing, max_iter)
    return fits
