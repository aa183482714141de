"""Learning a `CopulaMixture`, in three steps.

1. `Dependence` finds each variable's normal scores, and which variables depend on each other.
2. `tune_group` chooses on held-out rows the mixture of Gaussians for each group of such variables.
3. `GroupFit.finished` trains that on all rows, and `Dependence.density` adds the cuts.

Rows are (rows, variables) of the finest bins. `training.py` explains auxiliary variables.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints, batches
from hiddenwood.lanes import LANES
from hiddenwood.missing.batching import members_of_groups, row_batches
from hiddenwood.missing.density import gaussian_em
from hiddenwood.missing.density.bins import Bins, bin_starts
from hiddenwood.missing.density.copula import CopulaMixture, Group
from hiddenwood.missing.density.dependence import MOST_TOGETHER, Links
from hiddenwood.missing.density.gaussian_em import fit_gaussians, shrunk, standard_normal
from hiddenwood.missing.density.gaussians import Gaussians, Moments
from hiddenwood.missing.density.mixture import add_counts
from hiddenwood.missing.density.scores import (
    NormalScale,
    learn_scales,
    normal_quantiles,
    score_lookup,
)
from hiddenwood.missing.density.training import TrainingRows
from hiddenwood.missing.selection import select

# EM's E-step on rows of scores: `Gaussians.moments`, or the same from a Pyro model's gradient.
EStep = Callable[[Gaussians, Floats], Moments]

# The shares by which correlations may be moved toward 0. Held-out rows choose one.
_SHRINKAGES = (0.0, 0.003, 0.03, 0.2)
# A pool has four mixtures, of these shares of the largest size. Their errors partly cancel, and the
# small ones steady the large. On the benchmark's tables, more or larger members gain under 1%.
_MEMBERS = (1, 1, 1 / 2, 1 / 4)
# The largest mixture has so many rows for each component and column, to learn its covariance from.
_ROWS_A_COMPONENT_AND_COLUMN = 6
# EM's steps on the rows to tune on. A lone Gaussian's are cheap, so it gets four times as many.
# A quarter as many follow on all rows.
_STEPS = 12
# A variable that has one value in all but this share of the rows is a rare flag.
_RARE_FLAG = 0.1


@dataclass(frozen=True)
class Dependence:
    """What is found out about the variables before any mixture is trained.

    Two variables are *linked* if a test shows that they depend on each other. A *cluster* is a set
    of linked variables, and a *group* is some clusters that share a mixture.
    """

    bins: Sequence[Bins]  # the coarse ones; those of auxiliary variables come last
    scales: Sequence[NormalScale]
    cluster: Ints  # (variables,): the number of each one's cluster, or -1. Auxiliary ones aside
    auxiliary_only: Ints  # the variables with no link but that to the auxiliary one
    is_dependent: Bools  # (variables,): those that are linked, or follow the linked ones weakly

    @classmethod
    def of(cls, training: TrainingRows, rows: Ints, held_out: Ints) -> "Dependence":
        """The order of categories is fitted to `rows`. The tests of links see `held_out` too."""
        bins, n_variables = training.bins, training.n_variables
        finest = [each.finest() for each in bins]
        counts = np.split(training.total(partial(_bin_counts, finest)), bin_starts(finest)[1:-1])
        scales = learn_scales(bins, counts, rows, n_variables)
        n_categories = np.array([0 if each.ordered else each.count for each in bins])
        links = Links.of(score_lookup(scales)(np.vstack([rows, held_out])), n_categories)

        variables, auxiliary = np.split(np.arange(len(bins)), [n_variables])
        cluster = np.full(n_variables, -1)
        for number, members in enumerate(links.clusters(variables)):
            cluster[members] = number
        is_linked = cluster >= 0
        follows_auxiliary = (links.strengths(variables, auxiliary) > 0).any(axis=1)
        is_dependent = is_linked | links.follow(variables[is_linked])[:n_variables]
        return cls(bins, scales, cluster, variables[follows_auxiliary & ~is_linked], is_dependent)

    @property
    def is_linked(self) -> Bools:
        return self.cluster >= 0

    @property
    def marginals(self) -> Floats:
        """(all coarse bins,): each one's overall chance. Auxiliary variables are left out."""
        pairs = zip(self.bins[: len(self.cluster)], self.scales, strict=False)
        return np.concatenate([np.bincount(bins.bin_of_finest, own.shares) for bins, own in pairs])

    def groups(self) -> list[Ints]:
        """The variables of each group, packed first-fit by size. The auxiliary one comes last."""
        clusters = members_of_groups(self.cluster, self.cluster.max() + 1)
        groups: list[list[int]] = []
        for members in [*sorted(clusters, key=len, reverse=True), *self.auxiliary_only[:, None]]:
            roomy = [group for group in groups if len(group) + len(members) <= MOST_TOGETHER]
            if roomy:
                roomy[0] += members.tolist()
            else:
                groups.append(members.tolist())
        auxiliary = list(range(len(self.cluster), len(self.bins))[:1])
        return [np.array(sorted(group) + auxiliary) for group in groups]

    def scores(self, variables: Ints, rows: Ints) -> Floats:
        """From rows of all variables' finest bins to rows of these variables' normal scores."""
        return score_lookup([self.scales[each] for each in variables])(rows[:, variables])

    def flagged(self, variables: Ints, rows: Ints) -> Bools:
        """(flags, rows): where each linked, rare flag leaves its usual value. Commonest first."""
        linked = np.intersect1d(variables, np.flatnonzero(self.is_linked)).tolist()
        flags = [each for each in linked if self.scales[each].shares.max() > 1 - _RARE_FLAG]
        usual = [self.scales[each].shares.argmax() for each in flags]
        flagged = ((rows[:, flags] != usual) & (rows[:, flags] != GAP)).T
        flagged = flagged[flagged.any(axis=1)]
        return np.asarray(flagged[np.argsort(-flagged.sum(axis=1), kind="stable")])

    def pruned(self, variables: Ints, gaussians: Gaussians) -> tuple[Ints, Gaussians]:
        """The marginal of the linked variables, with no correlation between two clusters.

        Its components are sorted by the last variable's mean. Where that is a model's prediction,
        evenly spread uniform numbers then draw evenly spread predictions.
        """
        kept = np.flatnonzero(np.isin(variables, np.flatnonzero(self.is_linked)))
        order = np.argsort(gaussians.means[:, -1], kind="stable")
        marginal = Gaussians(
            gaussians.weights[order],
            gaussians.means[np.ix_(order, kept)],
            gaussians.covariances[np.ix_(order, kept, kept)],
        )
        cluster = self.cluster[variables[kept]]
        return variables[kept], shrunk(marginal, cluster[:, None] != cluster)

    def marginal(self, fits: Sequence["GroupFit"], training: TrainingRows) -> CopulaMixture:
        """The density of the table's own variables."""
        return self.density([self.pruned(*fit.joint) for fit in fits], training, len(self.cluster))

    def density(
        self, mixtures: Sequence[tuple[Ints, Gaussians]], training: TrainingRows, n_variables: int
    ) -> CopulaMixture:
        """The density of the first `n_variables`, from `mixtures` of (variables, Gaussians).

        Variables that are in none of the mixtures are independent.
        """
        covered = [variable for variables, _ in mixtures for variable in variables]
        free = np.setdiff1d(np.arange(n_variables), covered)
        parts = [free[part] for part in batches(len(free), MOST_TOGETHER)]
        mixtures = [*mixtures, *((part, standard_normal(len(part))) for part in parts)]
        groups = [self._group(*each, training) for each in mixtures if len(each[0])]
        bins = self.bins[:n_variables]
        widths = [each.share_of_value if each.ordered else np.ones(each.count) for each in bins]
        finest = [each.finest() for each in bins]
        return CopulaMixture(finest, self.scales[:n_variables], np.concatenate(widths), groups)

    def _group(self, variables: Ints, gaussians: Gaussians, training: TrainingRows) -> Group:
        """The group, with cuts that give each discrete variable its chances in each component."""
        scales = [self.scales[variable] for variable in variables]
        discrete = [column for column, scale in enumerate(scales) if scale.is_discrete]
        starts = np.cumsum([0, *(len(scales[column].order) for column in discrete)])

        def component_counts(rows: Ints) -> Floats:
            counts = np.zeros((starts[-1] + 1, len(gaussians.weights)))
            for part in row_batches(len(rows), len(variables) + len(gaussians.weights)):
                posterior, _ = gaussians.posterior(self.scores(variables, rows[part]))
                own = np.ascontiguousarray(rows[part][:, variables[discrete]])
                add_counts(own, starts, posterior, counts)
            return counts

        cuts = [np.empty((len(gaussians.weights), 0))]
        tables = np.split(training.total(component_counts), starts[1:]) if discrete else []
        for column, counts in zip(discrete, tables, strict=False):
            scale = scales[column]
            # Rows that have the value may be unlike those that lack it, so take their own mean.
            centres = scale.scores @ counts / (counts.sum(axis=0) + 1e-9)
            # Half a row's worth of the overall distribution keeps every chance above 0.
            ends = normal_quantiles((counts.T + scale.shares / 2)[:, scale.order])
            cuts.append(centres[:, None] + gaussians.deviations[:, [column]] * ends)
        return Group(variables, gaussians, np.hstack(cuts))


@dataclass(frozen=True)
class GroupFit:
    """The mixtures that are pooled for one group of variables."""

    variables: Ints
    members: Sequence[Gaussians]
    shrinkage: float

    @property
    def joint(self) -> tuple[Ints, Gaussians]:
        return self.variables, gaussian_em.pooled(self.members)

    def new_members(
        self, sizes: Sequence[int], scores: Floats, e_step: EStep, rng: np.random.Generator
    ) -> list[Gaussians]:
        """A mixture of each size, trained from a random start."""
        starts = (gaussian_em.random_start(scores, size, rng) for size in sizes)
        return [
            fit_gaussians(start, lambda last: e_step(last, scores), self.shrinkage, _STEPS)
            for start in starts
        ]

    def finished(
        self,
        n_pools: int,
        dependence: Dependence,
        training: TrainingRows,
        e_step: EStep,
        rng: np.random.Generator,
    ) -> "GroupFit":
        """A fit with `n_pools` times the members, each after a few more EM steps on every row."""
        scores_of = partial(dependence.scores, self.variables)

        def moments(gaussians: Gaussians) -> Moments:
            return training.total(lambda rows: e_step(gaussians, scores_of(rows)))

        # A lone member had no random start, so another would only repeat it.
        sizes = [len(member.weights) for member in self.members if len(self.members) > 1]
        added = self.new_members(sizes * (n_pools - 1), scores_of(training.pilot), e_step, rng)
        members = [
            fit_gaussians(member, moments, self.shrinkage, _STEPS // 4)
            for member in (*self.members, *added)
        ]
        return replace(self, members=members)


def tune_group(
    dependence: Dependence,
    variables: Ints,
    tuning: TrainingRows,
    held_out: Ints,
    most_components: int,
    e_step: EStep,
    rng: np.random.Generator,
) -> GroupFit:
    """Fit one Gaussian to a group's normal scores, with a further component for each rare flag.

    A *pool*, which is the average of several larger mixtures, replaces that if the held-out rows
    clearly gain by it.
    """
    scores = dependence.scores(variables, tuning.rows)

    def moments(gaussians: Gaussians) -> Moments:
        return e_step(gaussians, scores)

    single = fit_gaussians(standard_normal(len(variables)), moments, 0.0, 4 * _STEPS)
    if not len(dependence.pruned(variables, single)[0]):
        return GroupFit(variables, [single], 0.0)

    def log_density(shrinkage: float) -> float:
        linked, gaussians = dependence.pruned(variables, shrunk(single, shrinkage))
        return float(gaussians.posterior(dependence.scores(linked, held_out))[1].sum())

    def losses(fit: GroupFit) -> Floats:
        density = dependence.marginal([fit], tuning)
        of_the_group = replace(density, groups=density.groups[:1])
        return -of_the_group.log_likelihood(held_out[:, : tuning.n_variables])

    shrinkage = max(_SHRINKAGES, key=log_density)
    simple = GroupFit(variables, [shrunk(single, shrinkage)], shrinkage)
    flagged = dependence.flagged(variables, tuning.rows)[: min(most_components, LANES) - 1]
    if len(flagged):
        # A rare flag is far from Gaussian, and too few held-out rows have it to show the gain. So
        # its component stays unless it clearly does harm.
        start = gaussian_em.start_at(single, scores, flagged)
        seeded = replace(simple, members=[fit_gaussians(start, moments, shrinkage, _STEPS)])
        simple = select([seeded, simple], losses)

    affordable = len(scores) // (_ROWS_A_COMPONENT_AND_COLUMN * len(variables))
    largest = min(int(most_components / sum(_MEMBERS)), affordable)
    if largest < 2:
        return simple
    sizes = [max(1, round(largest * share)) for share in _MEMBERS]
    pool = replace(simple, members=simple.new_members(sizes, scores, e_step, rng))
    return select([simple, pool], losses)


def _bin_counts(bins: Sequence[Bins], rows: Ints) -> Ints:
    """(all bins,): the rows in each."""
    pairs = zip(bins, rows.T, strict=True)
    return np.concatenate([np.bincount(own[own != GAP], minlength=b.count) for b, own in pairs])
