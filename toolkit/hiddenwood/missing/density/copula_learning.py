"""Learning a `CopulaMixture`: its scores, its groups of variables, and each group's Gaussians."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints, batches
from hiddenwood.lanes import LANES
from hiddenwood.missing.density import gaussian_em
from hiddenwood.missing.density.bins import Bins, bin_starts
from hiddenwood.missing.density.copula import CopulaMixture, Group
from hiddenwood.missing.density.dependence import MOST_TOGETHER, Links, is_clearly_positive
from hiddenwood.missing.density.gaussian_em import fit_gaussians, shrunk, standard_normal
from hiddenwood.missing.density.gaussians import Gaussians, Moments
from hiddenwood.missing.density.mixture import add_counts
from hiddenwood.missing.density.scores import Scale, Scoring, learn_scales, normal_quantiles
from hiddenwood.missing.density.tuning import TrainingRows

# EM's E-step on rows of scores: `Gaussians.moments`, or the same from a Pyro model's gradient.
EStep = Callable[[Gaussians, Floats], Moments]

_SHRINKAGES = (0.0, 0.003, 0.03, 0.2)
# A pool has four mixtures, of these shares of the largest size. Their errors partly cancel, and the
# small ones steady the large. On the benchmark's tables, more or larger members gain under 1%.
_MEMBERS = (1, 1, 1 / 2, 1 / 4)
_ROWS_A_COMPONENT_AND_COLUMN = 6
# A lone Gaussian's steps are cheap, and go on until they settle.
_STEPS_ALONE, _STEPS, _LAST_STEPS = 50, 12, 3
# Rows' worth of a variable's overall distribution, added to that seen in each component.
_PRIOR = 0.5
_ROWS_A_BATCH = 4096
# A variable that has one value in all but this share of the rows is a rare flag.
_RARE_FLAG = 0.1


@dataclass(frozen=True)
class Survey:
    """What is found out about the variables before any mixture is trained."""

    bins: Sequence[Bins]  # coarse; those of auxiliary variables come last
    scales: Sequence[Scale]
    n_variables: int  # auxiliary ones aside
    cluster: Ints  # (variables,): linked variables have the same number. One with no link has -1
    guided: Ints  # the variables with no link but that to the auxiliary one
    dependent: Bools  # (variables,): those that are linked, or follow the linked ones weakly

    @classmethod
    def of(
        cls, bins: Sequence[Bins], training: TrainingRows, rows: Ints, held_out: Ints
    ) -> "Survey":
        """The order of categories is fitted to `rows`. The tests of links see `held_out` too."""
        n_variables, finest = training.n_variables, [each.finest() for each in bins]
        counts = np.split(training.total(partial(_bin_counts, finest)), bin_starts(finest)[1:-1])
        scales = learn_scales(bins, counts, rows, n_variables)
        n_categories = np.array([0 if each.ordered else each.count for each in bins])
        links = Links.of(Scoring.of(scales)(np.vstack([rows, held_out])), n_categories)
        variables = np.arange(n_variables)
        cluster = np.full(n_variables, -1)
        for number, members in enumerate(links.clusters(variables)):
            cluster[members] = number
        auxiliary = np.arange(n_variables, len(bins))
        is_guided = (links.strengths(variables, auxiliary) > 0).any(axis=1)
        is_linked = cluster >= 0
        dependent = is_linked | links.follow(variables[is_linked])[:n_variables]
        guided = variables[is_guided & ~is_linked]
        return cls(bins, scales, n_variables, cluster, guided, dependent)

    @property
    def marginals(self) -> Floats:
        """(all coarse bins,): each one's overall chance. Auxiliary variables are left out."""
        pairs = zip(self.bins[: self.n_variables], self.scales, strict=False)
        return np.concatenate([np.bincount(bins.bin_of_finest, own.shares) for bins, own in pairs])

    def groups(self) -> list[Ints]:
        """The variables of each mixture: whole clusters, and last the auxiliary variable."""
        clusters = [np.flatnonzero(self.cluster == each) for each in range(self.cluster.max() + 1)]
        groups: list[list[int]] = []
        for members in [*sorted(clusters, key=len, reverse=True), *self.guided[:, None]]:
            roomy = [group for group in groups if len(group) + len(members) <= MOST_TOGETHER]
            if roomy:
                roomy[0] += members.tolist()
            else:
                groups.append(members.tolist())
        auxiliary = list(range(self.n_variables, len(self.bins))[:1])
        return [np.array(sorted(group) + auxiliary) for group in groups]

    def scores(self, variables: Ints, rows: Ints) -> Floats:
        return Scoring.of(self.scales, variables)(rows)

    def flagged(self, variables: Ints, rows: Ints) -> Bools:
        """(flags, rows): where each linked, rare flag leaves its usual value. Commonest first."""
        linked = np.intersect1d(variables, np.flatnonzero(self.cluster >= 0)).tolist()
        flags = [each for each in linked if self.scales[each].shares.max() > 1 - _RARE_FLAG]
        usual = [self.scales[each].shares.argmax() for each in flags]
        flagged = ((rows[:, flags] != usual) & (rows[:, flags] != GAP)).T
        flagged = flagged[flagged.any(axis=1)]
        return np.asarray(flagged[np.argsort(-flagged.sum(axis=1), kind="stable")])

    def scores_of_values(self, places: Ints) -> Floats:
        """For whole rows of places in `Bins.values`."""
        scales = self.scales[: self.n_variables]
        return Scoring.of(scales)(np.minimum(places, [len(each.order) - 1 for each in scales]))

    def pruned(self, variables: Ints, gaussians: Gaussians) -> tuple[Ints, Gaussians]:
        """The marginal of the linked variables, with no correlation between two clusters.

        Its components are sorted by the last variable's mean. Where that is a model's prediction,
        evenly spread uniform numbers then draw evenly spread predictions.
        """
        kept = np.flatnonzero(np.isin(variables, np.flatnonzero(self.cluster >= 0)))
        order = np.argsort(gaussians.means[:, -1], kind="stable")
        marginal = Gaussians(
            gaussians.weights[order],
            gaussians.means[np.ix_(order, kept)],
            gaussians.covariances[np.ix_(order, kept, kept)],
        )
        cluster = self.cluster[variables[kept]]
        return variables[kept], shrunk(marginal, cluster[:, None] != cluster)

    def density(
        self, mixtures: Sequence[tuple[Ints, Gaussians]], training: TrainingRows, n_variables: int
    ) -> CopulaMixture:
        """Of the first `n_variables`. Those that are in none of the `mixtures` are independent."""
        covered = [variable for variables, _ in mixtures for variable in variables]
        free = np.setdiff1d(np.arange(n_variables), covered)
        parts = [free[part] for part in batches(len(free), MOST_TOGETHER)]
        mixtures = [*mixtures, *((part, standard_normal(len(part))) for part in parts)]
        groups = [self.group(*each, training) for each in mixtures if len(each[0])]
        bins = self.bins[:n_variables]
        widths = [each.share_of_value if each.ordered else np.ones(each.count) for each in bins]
        finest = [each.finest() for each in bins]
        return CopulaMixture(finest, self.scales[:n_variables], np.concatenate(widths), groups)

    def group(self, variables: Ints, gaussians: Gaussians, training: TrainingRows) -> Group:
        """With cuts that give each lumpy variable its training chances in each component."""
        scales = [self.scales[variable] for variable in variables]
        lumpy = [column for column, scale in enumerate(scales) if scale.is_lumpy]
        cuts = [np.empty((len(gaussians.weights), 0))]
        starts = np.cumsum([0, *(len(scales[column].order) for column in lumpy)])
        count = partial(self._component_counts, variables, gaussians, lumpy, starts)
        tables = np.split(training.total(count), starts[1:]) if lumpy else []
        for column, counts in zip(lumpy, tables, strict=False):
            scale = scales[column]
            # Rows that have the value may be unlike those that lack it, so take their own mean.
            centres = scale.scores @ counts / (counts.sum(axis=0) + 1e-9)
            ends = normal_quantiles((counts.T + _PRIOR * scale.shares)[:, scale.order])
            cuts.append(centres[:, None] + gaussians.deviations[:, [column]] * ends)
        return Group(variables, gaussians, np.hstack(cuts))

    def _component_counts(
        self, variables: Ints, gaussians: Gaussians, lumpy: list[int], starts: Ints, rows: Ints
    ) -> Floats:
        """(the lumpy variables' bins + 1, components): the rows in each."""
        counts = np.zeros((starts[-1] + 1, len(gaussians.weights)))
        for part in batches(len(rows), _ROWS_A_BATCH):
            posterior, _ = gaussians.posterior(self.scores(variables, rows[part]))
            own = np.ascontiguousarray(rows[part][:, variables[lumpy]])
            add_counts(own, starts, posterior, counts)
        return counts


@dataclass(frozen=True)
class GroupFit:
    """The mixtures that are pooled for one group of variables."""

    variables: Ints
    members: Sequence[Gaussians]
    shrinkage: float
    single: Gaussians  # the lone Gaussian

    @property
    def joint(self) -> tuple[Ints, Gaussians]:
        return self.variables, gaussian_em.pooled(self.members)


def tune_group(
    survey: Survey,
    variables: Ints,
    rows: Ints,
    held_out: Ints,
    most_components: int,
    e_step: EStep,
    rng: np.random.Generator,
) -> GroupFit:
    """One Gaussian, and one more for each rare flag; or a pool, if held-out rows clearly gain."""
    scores = survey.scores(variables, rows)
    moments = partial(_on_scores, e_step, scores)
    single = fit_gaussians(standard_normal(len(variables)), moments, 0.0, _STEPS_ALONE)
    if not len(survey.pruned(variables, single)[0]):
        return GroupFit(variables, [single], 0.0, single)

    def log_density(shrinkage: float) -> float:
        linked, gaussians = survey.pruned(variables, shrunk(single, shrinkage))
        return float(gaussians.posterior(survey.scores(linked, held_out))[1].sum())

    shrinkage = max(_SHRINKAGES, key=log_density)
    simple = GroupFit(variables, [shrunk(single, shrinkage)], shrinkage, single)
    tuning = TrainingRows(rows, rows, survey.n_variables)

    def log_likelihood(fit: GroupFit) -> Floats:
        density = survey.density([survey.pruned(*fit.joint)], tuning, survey.n_variables)
        of_the_group = replace(density, groups=density.groups[:1])
        return of_the_group.log_likelihood(held_out[:, : survey.n_variables])

    # A rare flag is far from Gaussian, and too few held-out rows have it to show the gain.
    if len(flagged := survey.flagged(variables, rows)[: min(most_components, LANES) - 1]):
        start = gaussian_em.start_at(single, scores, flagged)
        seeded = replace(simple, members=[fit_gaussians(start, moments, shrinkage, _STEPS)])
        if not is_clearly_positive(log_likelihood(simple) - log_likelihood(seeded)):
            simple = seeded

    affordable = len(rows) // (_ROWS_A_COMPONENT_AND_COLUMN * len(variables))
    largest = min(int(most_components / sum(_MEMBERS)), affordable)
    if largest < 2 or not len(held_out):
        return simple
    sizes = [max(1, round(largest * share)) for share in _MEMBERS]
    pool = replace(simple, members=_new_members(simple, sizes, scores, e_step, rng))
    return pool if is_clearly_positive(log_likelihood(pool) - log_likelihood(simple)) else simple


def enlarged(
    fit: GroupFit, n_pools: int, scores: Floats, e_step: EStep, rng: np.random.Generator
) -> GroupFit:
    """With `n_pools` times the members, from new starts. A lone Gaussian has but one start."""
    sizes = [len(member.weights) for member in fit.members if len(fit.members) > 1]
    added = _new_members(fit, sizes * (n_pools - 1), scores, e_step, rng)
    return replace(fit, members=[*fit.members, *added])


def _new_members(
    fit: GroupFit, sizes: Sequence[int], scores: Floats, e_step: EStep, rng: np.random.Generator
) -> list[Gaussians]:
    """Every other one starts narrow, which finds clumps. The rest start with all correlations."""
    shapes = cycle([0.25 * np.eye(len(fit.variables)), fit.single.covariances[0]])
    starts = (gaussian_em.random_start(next(shapes), scores, size, rng) for size in sizes)
    moments = partial(_on_scores, e_step, scores)
    return [fit_gaussians(start, moments, fit.shrinkage, _STEPS) for start in starts]


def on_all_rows(fit: GroupFit, survey: Survey, training: TrainingRows, e_step: EStep) -> GroupFit:
    """After a few more steps of EM, which see every training row."""

    def moments(gaussians: Gaussians) -> Moments:
        return training.total(partial(_on_bins, e_step, survey, fit.variables, gaussians))

    members = [fit_gaussians(each, moments, fit.shrinkage, _LAST_STEPS) for each in fit.members]
    return replace(fit, members=members)


def _on_scores(e_step: EStep, scores: Floats, gaussians: Gaussians) -> Moments:
    return e_step(gaussians, scores)


def _on_bins(
    e_step: EStep, survey: Survey, variables: Ints, gaussians: Gaussians, rows: Ints
) -> Moments:
    return e_step(gaussians, survey.scores(variables, rows))


def _bin_counts(bins: Sequence[Bins], rows: Ints) -> Ints:
    """(all bins,): the rows in each."""
    pairs = zip(bins, rows.T, strict=True)
    return np.concatenate([np.bincount(own[own != GAP], minlength=b.count) for b, own in pairs])
