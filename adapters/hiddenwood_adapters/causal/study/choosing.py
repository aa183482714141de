"""Choosing a study's next trials, by its goal and by how much is known."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from hiddenwood.arrays import GAP, Bools, Floats, Ints
from hiddenwood.causal.design.candidates import first_plate
from hiddenwood.causal.design.optimal import choose_trials
from hiddenwood.causal.model.settings import matching
from hiddenwood.causal.surface.design import Predictive, PriorPredictive, Region, choose
from hiddenwood.causal.surface.ensemble import Surface
from hiddenwood.causal.surface.fitting import MAX_POINTS, Problem
from hiddenwood.causal.surface.measurements import Measurements
from hiddenwood.causal.surface.space import Space
from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.points import Pattern, PointCodec
from hiddenwood_adapters.causal.study.evidence import Fit
from hiddenwood_adapters.causal.study.store import Trial
from hiddenwood_adapters.causal.study.table_fit import TableFit

# A surface steers once it has an outcome for each input, and so many more. Before, it could not
# even tell the inputs' effects from the noise.
_SPARE_OUTCOMES = 5
# Where runs have failed, a quarter of a plate may be as likely to fail as not, to find the limit.
# The rest keeps to settings with a small chance of failing.
_BOLD_SHARE, _BOLD, _SAFE = 0.25, 0.5, 0.15
_FREE_TRIALS = 24  # So many show which values of the held inputs a search would go for.


@dataclass(frozen=True)
class Limits:
    """What cannot be run: the exclusions, and settings like those whose runs have failed."""

    codec: PointCodec
    exclusions: Sequence[Pattern]
    trials: Sequence[Trial]  # all, also the cancelled ones

    @property
    def patterns(self) -> list[Any]:
        """The exclusions, and each setting that has only ever failed."""
        worked = {tuple(trial.setting) for trial in self.trials if trial.is_told}
        failed = {tuple(trial.setting) for trial in self.trials if trial.failed} - worked
        return [*self.exclusions, *([*setting] for setting in sorted(failed))]

    @property
    def has_failures(self) -> bool:
        return any(trial.failed for trial in self.trials)

    def region(self, held: Floats, risk: float = _SAFE) -> Region:
        """The settings that are not excluded, and whose chance of failing is at most `risk`."""

        def fails(points: Floats) -> Bools:
            return self._failures.mean(points) > risk

        boxes = self.codec.boxes(self.patterns)
        return Region(self.codec.space, boxes, held, fails if self.has_failures else None)

    @cached_property
    def _failures(self) -> Surface:
        """The chance that a run fails. That is up to its setting, so there may be no noise."""
        runs = [trial for trial in self.trials if trial.failed or trial.is_told][-MAX_POINTS:]
        points = self.codec.points(settings_of(self.codec, runs))
        data = Measurements.pooled(points, np.array([float(trial.failed) for trial in runs]))
        return Surface(Problem(self.codec.space, bounds=(0, 1), searches=False), data, [0])


def settings_of(codec: PointCodec, trials: Sequence[Trial]) -> Ints:
    return np.array([t.setting for t in trials], dtype=np.int64).reshape(-1, len(codec.inputs))


@dataclass(frozen=True)
class Chooser:
    """Chooses the settings of one plate, from a study's fit and what can be run."""

    fit: Fit
    limits: Limits
    sign: int  # 1 or -1 to look for the highest or the lowest outcome, and 0 to learn
    state: int  # whose probability that is, unless the outcome is a number
    rng: np.random.Generator

    def settings(self, n_trials: int, same: Sequence[int]) -> Ints:
        """The settings of the next trials. The inputs in the places `same` keep one value.

        To learn, that is the value of the most useful single trial. In a search, that trial may be
        a long shot which is not worth a whole plate, so it is the most typical of a free plate's.
        """
        codec, held = self.limits.codec, np.full(len(self.limits.codec.inputs), np.nan)
        if same and n_trials:
            n_free = min(n_trials, _FREE_TRIALS) if self.sign and self._is_steered else 1
            values = codec.points(self._choose(n_free, held))[:, same]
            coordinates, _ = Space([codec.space.axes[place] for place in same]).coordinates(values)
            held[same] = values[cdist(coordinates, coordinates).sum(axis=1).argmin()]
        return self._choose(n_trials, held)

    @property
    def _is_steered(self) -> bool:
        """Whether the fit can choose the trials. Old records may be biased, and do not count."""
        n_designed = sum(trial.n_outcomes for trial in self.fit.designed_trials)
        if isinstance(self.fit, TableFit):
            return n_designed >= self.fit.structure.wiring.n_parameters
        return n_designed >= len(self.limits.codec.inputs) + _SPARE_OUTCOMES

    def _choose(self, n_trials: int, held: Floats) -> Ints:
        fit, codec, is_steered = self.fit, self.limits.codec, self._is_steered
        # Trials that a fit does not account for yet are allowed for as if they had been told.
        awaited = [
            trial
            for trial in self.limits.trials
            if not (trial.observed or GAP in trial.setting or (trial.is_told and is_steered))
            if trial.failed or not trial.cancelled
        ]
        if isinstance(fit, TableFit) and not (self.sign and is_steered):
            chosen = self._for_tables(fit, n_trials, held, settings_of(codec, awaited), is_steered)
        else:
            chosen = self._for_a_surface(n_trials, held, settings_of(codec, awaited))
        if len(chosen) < n_trials:
            raise InputError("Every setting that was tried has been ruled out.")
        return chosen

    def _for_a_surface(self, n_trials: int, held: Floats, awaited: Ints) -> Ints:
        """Choose trials by `surface.design`, after one replicate of each suspect outcome."""
        fit, codec = self.fit, self.limits.codec
        times = Counter(tuple(t.setting) for t in self.limits.trials if not t.cancelled)
        again = codec.points(
            settings_of(codec, [t for t in fit.suspects if times[*t.setting] == 1])
        )
        again = again[(again == np.where(np.isnan(held), again, held)).all(axis=1)]
        chosen = self.limits.region(held, risk=1).allowed(again)[:n_trials]
        n_left = n_trials - len(chosen)
        n_bold = math.ceil(_BOLD_SHARE * n_left) if self.limits.has_failures else n_left
        whole = [trial for trial in fit.trials if GAP not in trial.setting]
        predictive: Predictive
        predictive, direction = PriorPredictive(codec.space), 0
        if n_left and self._is_steered:
            predictive, direction = fit.predictive(self.state)
        for count, risk in (n_bold, _BOLD), (n_left - n_bold, _SAFE):
            if count:
                points = choose(
                    predictive,
                    self.limits.region(held, risk),
                    count,
                    self.rng,
                    sign=self.sign * direction,
                    served=codec.points(fit.served),
                    tried=codec.points(settings_of(codec, whole)),
                    awaited=np.vstack([codec.points(awaited), chosen]),
                )
                chosen = np.vstack([chosen, points])
        return codec.settings(chosen)

    def _for_tables(
        self, fit: TableFit, n_trials: int, held: Floats, awaited: Ints, is_steered: bool
    ) -> Ints:
        """Choose the trials that tell most about the tables, or at first a balanced design."""
        wiring, patterns = fit.structure.wiring, self.limits.patterns
        for place in np.flatnonzero(~np.isnan(held)):  # To hold a state is to exclude the others.
            for state in {*range(wiring.n_states[place])} - {held[place]}:
                patterns.append([state if at == place else GAP for at in range(len(held))])
        excluded = np.array(patterns, dtype=np.int64).reshape(-1, len(held))
        if is_steered:
            pending = awaited[~matching(awaited, excluded)]
            return choose_trials(fit.laplace, fit.served, pending, excluded, n_trials, self.rng)
        return first_plate(wiring, fit.examples, awaited, excluded, n_trials, self.rng)
