"""Which variables depend on each other, by tests that seldom find a link where there is none.

Two variables are *linked* if their correlation passes a test by Fisher's z, with Bonferroni's
correction for the whole table. `Links.follow` and `better_predicted` find dependence that no pair
shows. `detached` then makes a mixture treat the remaining variables as independent.
"""

from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import GAP, Bools, Floats, Ints, batches
from hiddenwood.missing.density.mixture import BinnedMixture
from hiddenwood.missing.selection import is_clearly_positive

# The most variables whose covariance is learned together. It bounds memory and the time of a row.
MOST_TOGETHER = 128
# The chance that a table of independent variables shows any link at all.
_FALSE_ALARM = 0.01
# Partial correlations take memory in the square of the variables, so wider tables go without.
_MOST_FOR_PARTIALS = 512


@dataclass(frozen=True)
class Links:
    """Tests of correlation between variables' normal scores, and between their absolute values.

    The latter find what a correlation misses, such as a square, a product or a changing spread.
    """

    # (2, variables, rows): the scores, and their absolute values. Standardised, and 0 for a gap.
    features: Floats
    observed: Floats  # (variables, rows): 1 or 0
    # (variables,): degrees of freedom. Categories have many, since their order was fitted.
    freedom: Ints

    @classmethod
    def of(cls, scores: Floats, n_categories: Ints) -> "Links":
        """`scores` is (rows, variables). `n_categories` is 0 for a variable that holds numbers."""
        observed = ~np.isnan(scores.T)
        n_observed = np.maximum(observed.sum(axis=1, keepdims=True), 1)
        features = np.nan_to_num([scores.T, np.abs(scores.T)])
        features -= observed * features.sum(axis=2, keepdims=True) / n_observed
        features /= np.sqrt(np.square(features).sum(axis=2, keepdims=True) / n_observed + 1e-9)
        freedom = np.maximum(n_categories - 1, 1)
        return cls(features.astype(np.float32), observed.astype(np.float32), freedom)

    def strengths(self, these: Ints, those: Ints) -> Floats:
        """(these, those): by how many standard errors each pair passes the test for a link.

        It is positive only for a linked pair. The largest of its four correlations is tested.
        """
        n_both = self.observed[these] @ self.observed[those].T
        # (2, 2, these, those): either feature of one variable with either feature of the other
        products = self.features[:, None, these] @ self.features[None, :, those].mT
        correlations = np.abs(products).max(axis=(0, 1)) / np.maximum(n_both, 1)
        z = np.arctanh(np.minimum(correlations, 0.9999)) * np.sqrt(np.maximum(n_both - 3, 0))
        return self._over_critical_value(z, these, those)

    def _partial_strengths(self, variables: Ints) -> Floats:
        """`strengths` given all the other `variables`, or a column of zeros if they are too many.

        These test partial correlations, which are read off the precision matrix. A column that is
        the sum of many others correlates weakly with each, but fully once the rest are known.
        """
        scores = self.features[0, variables].astype(np.float64)
        n_spare = scores.shape[1] - len(variables) - 3
        if len(variables) > _MOST_FOR_PARTIALS or n_spare < 1:
            return np.zeros((len(variables), 1))
        precision = np.linalg.inv(scores @ scores.T + 1e-6 * n_spare * np.eye(len(variables)))
        roots = np.sqrt(precision.diagonal())
        correlations = np.abs(precision) / np.outer(roots, roots)
        z = np.arctanh(np.minimum(correlations, 0.9999)) * np.sqrt(n_spare)
        return self._over_critical_value(z, variables, variables)

    def _over_critical_value(self, z: Floats, these: Ints, those: Ints) -> Floats:
        """The z statistics less their two-sided critical value, and 0 for a variable and itself."""
        from scipy.special import ndtri

        n_tests = 5 * len(self.observed) ** 2 / 2  # four correlations and a partial one for a pair
        # A fitted order of categories inflates z by about the root of its degrees of freedom.
        allowances = np.sqrt(self.freedom - 1)
        needed = -ndtri(_FALSE_ALARM / (2 * n_tests)) + allowances[these, None] + allowances[those]
        return np.where(these[:, None] == those, 0, z - needed)

    def clusters(self, variables: Ints) -> list[Ints]:
        """Sets of two to `MOST_TOGETHER` linked variables, by single-linkage clustering."""
        cluster = {variable: [variable] for variable in variables.tolist()}
        links = self._strongest(variables)
        for first, second in links.tolist():
            one, other = cluster[first], cluster[second]
            if one is not other and len(one) + len(other) <= MOST_TOGETHER:
                one += other
                cluster.update(dict.fromkeys(other, one))
        # All members share one list, so each cluster is taken only under its first member.
        found = [np.sort(own) for first, own in cluster.items() if own[0] == first and len(own) > 1]
        # Those whose partners' clusters were full may still be linked to each other.
        left_out = np.array([each for each in np.unique(links).tolist() if len(cluster[each]) == 1])
        return found + self.clusters(left_out) if len(left_out) > 1 else found

    def follow(self, others: Ints) -> Bools:
        """For each variable, whether it depends on the first principal component of `others`.

        In a small table, one may depend on many others, and too weakly for any pair to show it.
        This test is at the level `_FALSE_ALARM` for each variable, without Bonferroni's correction.
        """
        from scipy.special import chdtri

        scores, found = self.features[0], np.zeros(len(self.observed), dtype=bool)
        component = scores[others].sum(axis=0)  # (rows,)
        for _ in range(10):  # power iteration
            component = scores[others] @ component @ scores[others]
            component /= np.linalg.norm(component) + 1e-30
        for variable in np.flatnonzero(self.observed.any(axis=1)):
            seen = self.observed[variable] > 0
            own, centred = scores[variable, seen], component[seen] - component[seen].mean()
            # Categories are compared one by one, and numbers by their quartile.
            levels = own if self.freedom[variable] > 1 else np.digitize(own, [-0.67, 0, 0.67])
            _, level, counts = np.unique(levels, return_inverse=True, return_counts=True)
            # A one-way analysis of variance, against its chi-squared distribution.
            between = (np.square(np.bincount(level, centred)) / counts).sum()
            critical = centred.var() * chdtri(len(counts) - 1, _FALSE_ALARM)
            found[variable] = critical > 0 and between > critical
        return found

    def _strongest(self, variables: Ints) -> Ints:
        """(links, 2): each variable's strongest links, the strongest of all first."""
        pairs, strengths, partials = [], [], self._partial_strengths(variables)
        for part in batches(len(variables), MOST_TOGETHER):
            own = np.maximum(self.strengths(variables[part], variables), partials[part])
            least = np.sort(own, axis=1)[:, -min(MOST_TOGETHER, len(variables)), None]
            first, second = np.nonzero((own > 0) & (own >= least))
            pairs.append(np.column_stack([variables[part][first], variables[second]]))
            strengths.append(own[first, second])
        return np.concatenate(pairs)[np.argsort(-np.concatenate(strengths), kind="stable")]


def better_predicted(mixture: BinnedMixture, held_out: Ints) -> Bools:
    """The variables that the rest of a row clearly helps the mixture to predict.

    This finds dependence that no pair shows, such as that of a parity on its terms.
    """
    posterior, _ = mixture.posterior(held_out)
    found = np.zeros(len(mixture.bins), dtype=bool)
    for variable, table in enumerate(np.split(mixture.tables, mixture.starts[1:-1])):
        seen = held_out[:, variable] != GAP
        chances = table[held_out[seen, variable]]  # (rows, components): P(its bin | component)
        # By Bayes' rule, P(component | row) / P(bin | component) sums to 1 / P(bin | the rest).
        given_the_rest = 1 / (posterior[seen] / chances).sum(axis=1)
        marginal = chances @ mixture.weights
        gains = np.log(given_the_rest / marginal)
        found[variable] = is_clearly_positive(gains - 1e-6)  # a smaller gain is rounding
    return found


def detached(mixture: BinnedMixture, independent: Bools, marginals: Floats) -> BinnedMixture:
    """The mixture in which the `independent` variables have the same table in every component.

    That table is their part of `marginals`, which has the bins of all variables end to end.
    """
    marginals = marginals[:, None]
    if independent.all():
        return BinnedMixture(mixture.bins, np.ones(1), marginals)
    is_shared = np.repeat(independent, np.diff(mixture.starts))[:, None]
    return BinnedMixture(
        mixture.bins, mixture.weights, np.where(is_shared, marginals, mixture.tables)
    )
