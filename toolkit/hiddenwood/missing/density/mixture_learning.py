"""Learning the default density: its two kinds of component, and the choice between them.

Uncorrelated components have a table for each variable (`BinnedMixture`). Correlated ones are
Gaussians on the variables' normal scores (`CopulaMixture`). Each kind is tuned on part of the rows,
held-out rows choose one, and that kind is then trained on all rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.missing.batching import CELLS_A_BATCH
from hiddenwood.missing.density import mixture
from hiddenwood.missing.density.copula_learning import Dependence, EStep, GroupFit, tune_group
from hiddenwood.missing.density.dependence import better_predicted, detached
from hiddenwood.missing.density.gaussians import Gaussians
from hiddenwood.missing.density.mixture import BinnedMixture
from hiddenwood.missing.density.protocol import Density, Learned
from hiddenwood.missing.density.training import TrainingRows, Tuned, tune
from hiddenwood.missing.sampling import fixed_hypercube
from hiddenwood.missing.selection import ENOUGH_ROWS, FEWEST_ROWS, is_clearly_positive, select

# Gaussians only approximate a table whose variables are all discrete. There they must lead by this
# many nats a row, which is about what one more correlation of 0.4 is worth.
_DISCRETE_MARGIN = 0.1
# To compare two densities by a model's predictions, this share of the cells is hidden, as in the
# benchmarks. Each row gets so many draws, which add a sixteenth to both squared errors at most.
_HIDDEN_SHARE, _DRAWS = 0.3, 16
# With one mask for each row, the luck of the masks hides a difference of a tenth between the two.
_MASKS = 4


@dataclass(frozen=True)
class Trainer:
    """What computes EM's statistics. By default that is compiled code, and it can be Pyro."""

    counts: Callable[[BinnedMixture, Ints], Floats] = mixture.expected_counts
    moments: EStep = Gaussians.moments
    # If given, this trains tables in place of EM. It takes a start, rows, a prior and a generator.
    by_gradients: Callable[..., BinnedMixture] | None = None


@dataclass
class MixtureLearner:
    """The options are those of `Mixture`. Each step is taken once, when it is first needed."""

    training: TrainingRows
    correlated: bool | Literal["auto"]
    n_components: int
    n_members: int
    trainer: Trainer
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._tuning, self._held_out = self.training.split(self.rng)

    def learn(self) -> Learned:
        if not self.takes_correlated_components():
            joint = mixture.pooled([self._trained_tables() for _ in range(self.n_members)])
            return Learned(self._marginal_tables(joint), joint)
        dependence, training = self.dependence, self.training
        fits = [
            fit.finished(self.n_members, dependence, training, self.trainer.moments, self.rng)
            for fit in self.tuned_groups
        ]
        n_joint, with_auxiliary = len(training.bins), None
        if n_joint > training.n_variables:
            with_auxiliary = dependence.density([fit.joint for fit in fits], training, n_joint)
        return Learned(dependence.marginal(fits, training), with_auxiliary)

    def takes_correlated_components(self) -> bool:
        """Whether to use the copula. Below, True stands for it and False for the tables.

        Tables keep the sum over leaves exact, so the copula must be clearly likelier to be chosen.
        Likelihood weighs all columns alike, but a model does not. So where there is a model, it is
        that model's expected predictions that must be clearly better.
        """
        if self.correlated is False or not self.dependence.is_linked.any():
            return False
        if self.correlated is True or not len(self._held_out):
            return self.correlated is True
        own = slice(self.training.n_variables)
        tables = self._marginal_tables(self._tuned_tables.mixture)
        copula = self.dependence.marginal(self.tuned_groups, self._tuning)
        is_discrete = all(scale.is_discrete for scale in copula.scales)
        losses = {
            False: -tables.log_likelihood(self.training.coarsened(self._held_out)[:, own]),
            True: is_discrete * _DISCRETE_MARGIN - copula.log_likelihood(self._held_out[:, own]),
        }
        likelier = select([False, True], losses.__getitem__)
        # The model's prediction is known, as the first auxiliary variable, only for whole rows.
        is_whole = (self._held_out[:, own.stop :] != GAP).any(axis=1)
        if self.training.model is None or is_discrete or is_whole.sum() < FEWEST_ROWS:
            return likelier
        rows = np.tile(self._held_out[is_whole][:ENOUGH_ROWS], (_MASKS, 1))
        masked = np.where(self.rng.random(rows.shape) < _HIDDEN_SHARE, GAP, rows)
        compare = partial(_prediction_errors, self.training.model, rows[:, own])
        of_tables = compare(tables, self.training.coarsened(masked)[:, own])
        gains = (of_tables - compare(copula, masked[:, own])).reshape(_MASKS, -1).sum(axis=0)
        # If the likelihood prefers the tables, the copula's lead must be twice as clear.
        return is_clearly_positive(gains, standard_errors=1 if likelier else 2)

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence.of(self.training, self._tuning.rows, self._held_out)

    @cached_property
    def tuned_groups(self) -> list[GroupFit]:
        options = self._tuning, self._held_out, self.n_components, self.trainer.moments, self.rng
        return [
            tune_group(self.dependence, variables, *options)
            for variables in self.dependence.groups()
        ]

    @cached_property
    def _tuned_tables(self) -> Tuned:
        # With many columns and few rows, large tables would take all the time and stay empty.
        n_rows, n_bins = len(self.training.pilot), sum(each.count for each in self.training.bins)
        affordable = max(2 * CELLS_A_BATCH // n_bins, n_rows // 32, 1)
        size = min(self.n_components, n_rows, affordable)
        return tune(self._tuning, self._held_out, size, self.trainer.counts, self.rng)

    def _trained_tables(self) -> BinnedMixture:
        """One mixture of the tuned size, from a new start, on all rows."""
        training, trainer, (prior, tuned) = self.training, self.trainer, self._tuned_tables
        coarsened = training.coarsened
        pilot = coarsened(training.pilot)
        start = mixture.random_start(training.bins, pilot, len(tuned.weights), self.rng)
        if trainer.by_gradients:
            return trainer.by_gradients(start, pilot, prior, self.rng)

        def counts(density: BinnedMixture) -> Floats:
            return training.total(lambda rows: trainer.counts(density, coarsened(rows)))

        return mixture.fit_em(start, counts, prior)

    def _marginal_tables(self, joint: BinnedMixture) -> BinnedMixture:
        """The mixture without auxiliary variables, or dependence that was learned from noise."""
        n_variables = self.training.n_variables
        marginal = joint.first(n_variables)
        if self.correlated is False:
            return marginal
        held_out = self.training.coarsened(self._held_out)[:, :n_variables]
        is_helped = better_predicted(self._tuned_tables.mixture.first(n_variables), held_out)
        return detached(
            marginal, ~self.dependence.is_dependent & ~is_helped, self.dependence.marginals
        )


def _prediction_errors(
    model: Callable[[Ints], Floats], rows: Ints, density: Density, masked: Ints
) -> Floats:
    """(rows,): the squared distance of the expected prediction from that for the whole row.

    `rows` are whole, in the finest bins. `masked` are the same with gaps, in the density's bins.
    """
    whole = np.maximum(rows, 0)  # Only a column that is always empty has a gap.
    drawn = density.draw(masked, fixed_hypercube(density.n_uniforms, _DRAWS)).transpose(1, 2, 0)
    completed = np.where(masked[:, None] == GAP, drawn, whole[:, None])
    outputs = model(completed.reshape(-1, rows.shape[1])).reshape(len(rows), _DRAWS, -1)
    return np.asarray(np.nansum(np.square(outputs.mean(axis=1) - model(whole)), axis=1))
