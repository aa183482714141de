"""A study's fit as the tables of its wiring, for an outcome and inputs that all have states.

The posterior's *mode*, the most probable tables, steers the choice of trials, and its draws give
the predictions. The mode is kept in the store, so that every process sees the same one.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet, total_variation
from hiddenwood.causal.diagnostics.wiring_tests import Diagnosis, diagnose, records_p_value
from hiddenwood.causal.fit.draws import Draws
from hiddenwood.causal.fit.laplace import Laplace
from hiddenwood.causal.fit.mode import fit_mode
from hiddenwood.causal.fit.posterior import Posterior, hull, sample_posterior
from hiddenwood.causal.model.observations import Observations, gap_priors
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.causal.surface.design import Predictive, SampledPredictive
from hiddenwood.errors import HiddenwoodError, InputError
from hiddenwood_adapters.causal.directions import directions
from hiddenwood_adapters.causal.learned import doubts
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.study.evidence import RECORDS_LEVEL, Fit
from hiddenwood_adapters.causal.study.listing import arrays
from hiddenwood_adapters.causal.tables import input_priors

_DRAWS_A_CHAIN = 50  # behind an analysis, which evaluates each at many thousands of settings


@dataclass(frozen=True)
class TableFit(Fit):
    """The posterior of the wiring's conditional probability tables, and its diagnostics."""

    @property
    def data(self) -> Observations:
        """What the fit rests on: without the observed records, if the trials contradict them."""
        return self._all if self.trusts_records else self.designed

    @cached_property
    def designed(self) -> Observations:
        return self._pooled(observed=False)

    @property
    def records_p_value(self) -> float | None:
        return self._mode_and_p_value[1]

    @cached_property
    def mode(self) -> BayesNet:
        return self._mode_and_p_value[0].with_priors(input_priors(self.structure, self.examples))

    @cached_property
    def laplace(self) -> Laplace:
        return Laplace.at(self.mode, self.data)

    @cached_property
    def posterior(self) -> Posterior:
        return sample_posterior(
            self.mode, self.data, directions(self.structure), self.served, self._rng()
        )

    @cached_property
    def posteriors(self) -> list[Posterior]:
        """The posteriors that an interval must cover: with old records, and without them."""
        if not self.uses_both:
            return [self.posterior]
        return [self.posterior, replace(self, trials=self.designed_trials, store=None).posterior]

    def covering(self, bounds: Sequence[Floats]) -> Floats:
        """The interval that covers those of all the `posteriors`. Each is (low and high, ...).

        Without designed rows, it is the whole range.
        """
        widest = hull(bounds)
        if not self.designed_trials:
            widest[0], widest[1] = 0, 1
        return widest

    def predict(self, settings: Ints) -> Floats:
        return self.net.predict(settings)

    def interval(self, settings: Ints, level: float, *, of_outcome: bool = False) -> Floats:
        if not self.designed_trials:  # The bounds are then known without sampling any posterior.
            nothing = np.zeros((len(settings), self.structure.wiring.n_states[-1]))
            return np.array([nothing, nothing + 1])
        return hull([each.interval(settings, level) for each in self.posteriors])

    def draws(self, state: int) -> list[Callable[[Floats], Floats]]:
        def versions(draws: Draws, points: Floats) -> Floats:
            settings = points.astype(np.int64)
            drawn = np.concatenate([part[..., state] for part in draws.predictions(settings)], 2)
            return np.vstack([self.predict(settings)[:, state], *drawn]).T

        halves = [half for each in self.posteriors for half in each.halves(_DRAWS_A_CHAIN)]
        return [partial(versions, half) for half in halves]

    def predictive(self, state: int) -> tuple[Predictive, int]:
        functions = self.draws(state)
        return SampledPredictive(lambda points: np.hstack([each(points) for each in functions])), 1

    @property
    def supported(self) -> Structure:
        return self.structure

    @property
    def network(self) -> tuple[Structure, BayesNet, None]:
        return self.structure, self.net, None

    @property
    def error(self) -> float:
        return math.hypot(self.noise, self.misfit)

    @property
    def noise(self) -> float:
        """The error that is expected if the wiring is right."""
        posterior = self.posteriors[-1] if self.doubts_records else self.posterior
        return posterior.expected_error(self.served, self.net)

    @property
    def misfit(self) -> float:
        """How far the predictions are from those of the repaired wiring, if there is one."""
        if (repaired := self.diagnosis.repaired) is None:
            return 0.0
        return float(
            total_variation(repaired.predict(self.served), self.predict(self.served)).mean()
        )

    @property
    def error_if_biased(self) -> float:
        if not self.designed_trials:  # The truth may then be the state that the fit least expects.
            return float(1 - self.predict(self.served).min(axis=1).mean())
        return math.hypot(self.posteriors[-1].expected_error(self.served, self.net), self.misfit)

    @property
    def net(self) -> BayesNet:
        return self.posterior.net if self.trials else self.mode

    @property
    def doubts(self) -> dict[str, str]:
        return doubts(self.structure, self.net, measured=self.data.measured(self.structure.wiring))

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose(self.mode, self.data, self._rng())

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, int(self._all.counts.sum())])

    @cached_property
    def _all(self) -> Observations:
        has_records = any(trial.observed for trial in self.trials)
        return self._pooled(observed=None) if has_records else self.designed

    def _pooled(self, *, observed: bool | None) -> Observations:
        """The counts by setting of the records (True), the designed rows (False) or both (None)."""
        trials = [trial for trial in self.trials if observed in (None, trial.observed)]
        states, counts = arrays(Codec.of(self.structure, measuring=True), trials)
        priors = input_priors(self.structure, self.examples)
        # An input that was not written down follows its frequencies in the batches that have gaps.
        # The settings of other batches, which may have been designed, say nothing of it.
        origins = np.array([str((trial.batch, trial.observed)) for trial in trials])
        has_gap = (states[:, : len(priors)] < 0).any(axis=1)
        near_gaps = np.isin(origins, origins[has_gap])
        filling = gap_priors(states[near_gaps], counts[near_gaps].sum(axis=1), priors)
        return Observations.pooled(states, counts, filling)

    @cached_property
    def _mode_and_p_value(self) -> tuple[BayesNet, float | None]:
        """The mode and `records_p_value`, from the store if it has them for these very trials.

        Otherwise the stored mode is the starting point of a new fit, which replaces it.
        """
        wiring, last, rng = self.structure.wiring, None, self._rng()
        designed, records = self.designed, self._pooled(observed=True)
        digest = _digest(designed, records)
        if self.store is not None:
            # The stored fit only saves time, so one that is damaged is made again.
            with suppress(InputError), self.store.reading() as stored, stored.parsing("its fit"):
                kept = stored.fact("fit")
                last = _stored_net(wiring, kept["tables"])
            if last is not None and kept.get("digest") == digest:
                return last, kept.get("records_p_value")
        mode, p_value = fit_mode(wiring, self._all, last, rng), None
        if len(designed.counts) and len(records.counts):
            p_value = records_p_value(mode, designed, records)
            mode = mode if p_value >= RECORDS_LEVEL else fit_mode(wiring, designed, last, rng)
        if self.store is not None:
            tables = [table.tolist() for table in mode.gate_tables]
            with suppress(HiddenwoodError), self.store.writing() as stored:  # it may be read-only
                stored.set_fact(
                    "fit", {"digest": digest, "tables": tables, "records_p_value": p_value}
                )
        return mode, p_value


def _stored_net(wiring: Wiring, stored: Sequence[Sequence[Sequence[float]]]) -> BayesNet:
    tables = [np.array(table, dtype=float) for table in stored]
    for shape, table in zip(wiring.table_shapes, tables, strict=True):
        if table.shape != shape or table.min() < 0 or not np.allclose(table.sum(axis=1), 1):
            raise ValueError(shape)
    return BayesNet.of(wiring, tables)


def _digest(designed: Observations, records: Observations) -> str:
    parts = [designed, records] if len(records.counts) else [designed]
    contents = (
        p.settings.astype("<i2").tobytes() + p.counts.astype("<f8").tobytes() for p in parts
    )
    return hashlib.sha256(b"observed".join(contents)).hexdigest()
