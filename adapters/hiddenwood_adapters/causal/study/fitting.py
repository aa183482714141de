"""A study's fit to its trials, and to those observed records that the trials do not contradict.

The posterior's *mode*, the most probable tables, steers the choice of trials, and its draws give
the predictions. The mode is kept in the store, so that every process sees the same one.

A told row is *designed* if its inputs were set, and a *record* if they were only observed. Both are
stored as a `Trial`. Records may be confounded, so they are tested against the designed rows.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.diagnostics.wiring_tests import Diagnosis, diagnose, records_p_value
from hiddenwood.causal.fit.laplace import Laplace
from hiddenwood.causal.fit.mode import fit_mode
from hiddenwood.causal.fit.posterior import Posterior, hull, sample_posterior
from hiddenwood.causal.model.observations import Observations, gap_priors
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood.errors import HiddenwoodError, InputError
from hiddenwood_adapters.causal.directions import directions
from hiddenwood_adapters.causal.learned import doubts
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.study.listing import arrays
from hiddenwood_adapters.causal.study.store import Store, Trial
from hiddenwood_adapters.causal.tables import input_priors

# Below the first p-value, records are left out. Below the second, they do not lower the error that
# is reported. Both are high, since losing good records costs less than trusting bad ones.
RECORDS_LEVEL, _DOUBT = 0.05, 0.25


@dataclass(frozen=True)
class Fit:
    """Each part is worked out when it is first asked for."""

    structure: Structure
    trials: Sequence[Trial]  # that were told
    examples: Ints
    served: Ints  # the settings that the error is measured on
    seed: int
    store: Store | None = None

    @property
    def data(self) -> Observations:
        """What the fit rests on: without the observed records, if the trials contradict them."""
        return self._all if self.trusts_records else self.designed

    @property
    def trusts_records(self) -> bool:
        return self.records_p_value is None or self.records_p_value >= RECORDS_LEVEL

    @property
    def doubts_records(self) -> bool:
        return self.records_p_value is not None and RECORDS_LEVEL <= self.records_p_value < _DOUBT

    @cached_property
    def designed(self) -> Observations:
        return self._pooled(observed=False)

    @property
    def records_p_value(self) -> float | None:
        """That of records and designed rows following one model. None unless there are both."""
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
        """Those that an interval must cover: the fit's, and that of the trials without records.

        No test can rule out a bias in the records that is smaller than the trials' own noise.
        """
        trials = [trial for trial in self.trials if not trial.observed]
        if not self.trusts_records or len(trials) in (0, len(self.trials)):
            return [self.posterior]
        return [self.posterior, replace(self, trials=trials, store=None).posterior]

    @property
    def has_trials(self) -> bool:
        """Whether any inputs were set. Otherwise nothing bounds what setting them does."""
        return len(self.designed.counts) > 0

    def covering(self, bounds: Sequence[Floats], least: int = 0) -> Floats:
        """The interval that covers those of all the `posteriors`. Each is (low and high, ...).

        Without designed rows, it is the whole range, from the `least` possible value to 1.
        """
        widest = hull(bounds)
        if not self.has_trials:
            widest[0], widest[1] = least, 1
        return widest

    def interval(self, settings: Ints, level: float) -> tuple[Floats, Floats]:
        if not self.has_trials:  # The bounds are then known without sampling any posterior.
            nothing = np.zeros((len(settings), self.structure.wiring.n_states[-1]))
            return nothing, nothing + 1
        low, high = hull([each.interval(settings, level) for each in self.posteriors])
        return low, high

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
        states, counts = arrays(Codec.measuring(self.structure), trials)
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
