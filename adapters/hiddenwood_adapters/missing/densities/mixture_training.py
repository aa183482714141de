"""Training `Mixture`: its two kinds of component, and the choice between them on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.missing.density import copula_learning
from hiddenwood.missing.density.bins import Bins, coarsened
from hiddenwood.missing.density.copula import CopulaMixture
from hiddenwood.missing.density.copula_learning import EStep, GroupFit, Survey
from hiddenwood.missing.density.dependence import better_predicted, detached, is_clearly_positive
from hiddenwood.missing.density.gaussians import Gaussians
from hiddenwood.missing.density.mixture import (
    BinnedMixture,
    expected_counts,
    fit_em,
    pooled,
    random_start,
)
from hiddenwood.missing.density.protocol import Learned
from hiddenwood.missing.density.rehearsal import Rehearsal
from hiddenwood.missing.density.tuning import TrainingRows, tune

if TYPE_CHECKING:
    from hiddenwood_adapters.missing.densities.pyro_model import Trainer

_POLISH, _SVI_ALONE = (20, 0.02), (200, 0.1)  # SVI's steps and learning rate
_MOST_POOLED = 8


@dataclass(frozen=True)
class Options:
    """`Mixture`'s options, checked."""

    correlated: bool | Literal["auto"]
    n_components: int
    n_members: int
    method: str
    trainer: "Trainer | None"  # None where torch is to be left alone


@dataclass(frozen=True)
class Tables:
    """Components that have a table for each variable, and no correlation within them."""

    options: Options
    bins: Sequence[Bins]
    training: TrainingRows
    rows: Ints  # to tune on
    held_out: Ints
    prior: float
    tuned: BinnedMixture

    @classmethod
    def tuned_on(
        cls,
        options: Options,
        bins: Sequence[Bins],
        finest: TrainingRows,
        split: tuple[Ints, Ints],
        rng: np.random.Generator,
    ) -> "Tables":
        rows, held_out = (coarsened(each, bins) for each in split)
        size = min(options.n_components, finest.most_components(bins))
        prior, tuned = tune(bins, rows, held_out, size, rng, _counter(options.trainer, rows))
        return cls(options, bins, finest.coarsened(bins), rows, held_out, prior, tuned)

    def finished(self, n_members: int, rng: np.random.Generator) -> BinnedMixture:
        """Trained on all rows."""
        options, training, trainer = self.options, self.training, self.options.trainer
        is_svi, polish = options.method == "svi", self._gains_by_gradients(rng)

        def over_partitions(density: BinnedMixture) -> Floats:
            return training.total(partial(expected_counts, density))

        count = over_partitions if training.over_partitions else _counter(trainer, training.rows)

        def member() -> BinnedMixture:
            density = random_start(self.bins, training.pilot, len(self.tuned.weights), rng)
            if not is_svi:
                density = fit_em(density, count, self.prior)
            if trainer and (polish or is_svi):
                steps = _POLISH if polish else _SVI_ALONE
                density = trainer.by_gradients(density, training.pilot, self.prior, rng, *steps)
            return density

        return pooled([member() for _ in range(n_members)])

    def _gains_by_gradients(self, rng: np.random.Generator) -> bool:
        trainer, tuned, held_out = self.options.trainer, self.tuned, self.held_out
        if not (trainer and self.options.method == "auto" and len(held_out)):
            return False
        polished = trainer.by_gradients(tuned, self.rows, self.prior, rng, *_POLISH)
        gains = polished.log_likelihood(held_out) - tuned.log_likelihood(held_out)
        # A small gain is not worth SVI's noise: EM's counts are exact.
        return is_clearly_positive(gains) and gains.mean() > 1e-2


@dataclass(frozen=True)
class Correlations:
    """Components that are Gaussians on the variables' normal scores."""

    options: Options
    survey: Survey
    training: TrainingRows
    rows: Ints  # to tune on
    fits: Sequence[GroupFit]

    @classmethod
    def tuned_on(
        cls,
        options: Options,
        survey: Survey,
        training: TrainingRows,
        split: tuple[Ints, Ints],
        rng: np.random.Generator,
    ) -> "Correlations":
        size, e_step = options.n_components, _e_step(options.trainer)
        fits = [
            copula_learning.tune_group(survey, variables, *split, size, e_step, rng)
            for variables in survey.groups()
        ]
        return cls(options, survey, training, split[0], fits)

    @property
    def tuned(self) -> CopulaMixture:
        tuning = TrainingRows(self.rows, self.rows, self.survey.n_variables)
        return self._marginal(self.fits, tuning)

    def finished(self, rng: np.random.Generator) -> Learned:
        """Trained on all rows. Dask's workers take the steps in compiled code, without torch."""
        survey, training, fits = self.survey, self.training, []
        e_step = _e_step(None if training.over_partitions else self.options.trainer)
        for fit in self.fits:
            scores = survey.scores(fit.variables, self.rows)
            fit = copula_learning.enlarged(fit, self.options.n_members, scores, e_step, rng)
            fits.append(copula_learning.on_all_rows(fit, survey, training, e_step))
        guided = None
        if len(survey.bins) > survey.n_variables:
            guided = survey.density([fit.joint for fit in fits], training, len(survey.bins))
        return Learned(self._marginal(fits, training), guided)

    def _marginal(self, fits: Sequence[GroupFit], training: TrainingRows) -> CopulaMixture:
        mixtures = [self.survey.pruned(*fit.joint) for fit in fits]
        return self.survey.density(mixtures, training, self.survey.n_variables)


@dataclass(frozen=True)
class TablesWithoutNoise:
    """`Tables`, less the dependence that they would learn from noise."""

    tables: Tables
    independent: Bools  # the variables that show no dependence on any other
    marginals: Floats  # (all bins,)

    @classmethod
    def of(cls, tables: Tables, survey: Survey) -> "TablesWithoutNoise":
        n_variables = survey.n_variables
        helped = better_predicted(tables.tuned.first(n_variables), tables.held_out[:, :n_variables])
        return cls(tables, ~survey.dependent & ~helped, survey.marginals)

    @property
    def tuned(self) -> BinnedMixture:
        return self._marginal(self.tables.tuned)

    def finished(self, rng: np.random.Generator) -> Learned:
        """Where the rows support only small mixtures, several are pooled to steady them."""
        options = self.tables.options
        affordable = min(options.n_components // len(self.tables.tuned.weights), _MOST_POOLED)
        joint = self.tables.finished(max(options.n_members, affordable), rng)
        return Learned(self._marginal(joint), joint)

    def _marginal(self, joint: BinnedMixture) -> BinnedMixture:
        return detached(joint.first(len(self.independent)), self.independent, self.marginals)


def learn_mixture(
    options: Options, bins: Sequence[Bins], training: TrainingRows, rng: np.random.Generator
) -> Learned:
    """`training` holds rows of the finest bins."""
    if options.correlated is not False:
        return choose_components(options, bins, training, rng).finished(rng)
    tables = Tables.tuned_on(options, bins, training, training.split(rng), rng)
    joint = tables.finished(options.n_members, rng)
    return Learned(joint.first(training.n_variables), joint)


def choose_components(
    options: Options, bins: Sequence[Bins], training: TrainingRows, rng: np.random.Generator
) -> Correlations | TablesWithoutNoise:
    """Tables keep the sum over leaves exact, so correlations must be clearly better."""
    split = training.split(rng)
    survey = Survey.of(bins, training, *split)
    is_linked, held_out = (survey.cluster >= 0).any(), split[1][:, : training.n_variables]
    if is_linked and options.correlated is True:
        return Correlations.tuned_on(options, survey, training, split, rng)
    tables = TablesWithoutNoise.of(Tables.tuned_on(options, bins, training, split, rng), survey)
    if not (is_linked and len(held_out)):
        return tables
    correlations = Correlations.tuned_on(options, survey, training, split, rng)

    simple, correlated = tables.tuned, correlations.tuned
    rehearsal = Rehearsal.of(training.predict or survey.scores_of_values, held_out, simple, rng)
    gains = rehearsal.gains(correlated, over=simple)

    # Predictions are noisy, so a close call goes to the likelihood. Not so where every variable is
    # discrete: Gaussians only approximate those, and must show a gain in the predictions.
    is_close = not (is_clearly_positive(gains) or is_clearly_positive(-gains))
    if is_close and not all(scale.is_lumpy for scale in correlated.scales):
        coarse = coarsened(held_out, simple.bins)
        gains = correlated.log_likelihood(held_out) - simple.log_likelihood(coarse)
    return correlations if is_clearly_positive(gains) else tables


def _counter(trainer: "Trainer | None", rows: Ints) -> Callable[[BinnedMixture], Floats]:
    return trainer.counter(rows) if trainer else partial(expected_counts, rows=rows)


def _e_step(trainer: "Trainer | None") -> EStep:
    if trainer is None:
        return Gaussians.moments
    from hiddenwood_adapters.missing.densities.pyro_gaussians import moments

    return moments
