"""Fitting a `Decision` to all answers so far, and finding the cells that would test it best.

Rules of one condition come first, as knock-out rules do. If a score fits the rows that they leave,
the work is done. Otherwise a longer rule covers some of the rows that were in the way, and the rest
is tried again. A system without a score so becomes a list of rules.

An answer is filed under the cell of its setting, which is wrong if the cell hides a threshold. So
before rows that conflict give rise to a rule, they are compared with their cells' own answers.
"""

from dataclasses import replace

import numpy as np

from hiddenwood.arrays import Bools, Floats, Ints, split_by
from hiddenwood.causal.exact.formulas.cut_offs import as_score, features, likely_order, separated
from hiddenwood.causal.exact.formulas.rule_lists import RuleFinder, grouped, shortened
from hiddenwood.causal.exact.thresholds.grid import Grid
from hiddenwood.causal.formula import Decision, Rule, Score, labels_by

MOST_RULES = 100  # Nobody would read more.
_MOST_BEFORE_A_SCORE = 8  # After so many longer rules, no score is sought any more.
# These three limit the search for a short list. They were set by judgement: a longer list costs
# further tests, but is no less right.
_MOST_TO_SHORTEN = 40  # Shortening takes a time that grows with the cube of the number of rules.
_N_SEEDS = 12  # A longer rule is the best of those that grow from so many rows.
_N_DEFAULTS = 2  # So many of the commonest labels are tried as the one that needs no rule.


class _Regridded(Exception):
    """A threshold was found, so the cells have changed."""


def find_decision(grid: Grid, most_rules: int) -> Decision | None:
    """A decision that fits every answer, with at most so many rules of several conditions."""
    while True:
        try:
            return _Fit(grid).decision(most_rules)
        except _Regridded:
            continue


class _Fit:
    def __init__(self, grid: Grid) -> None:
        self._grid, self._is_ordered = grid, [axis.is_ordered for axis in grid.axes]
        settings, answers = grid.settings, grid.answers
        # Labels rise with a number, or with the place of a state.
        keys = answers[:, 0] if answers.shape[1] == 1 else answers.argmax(axis=1)
        is_new = np.diff(np.sort(keys), prepend=-np.inf) > (
            grid.goal if answers.shape[1] == 1 else 0
        )
        firsts = np.argsort(keys)[is_new]
        self._answers, labels = answers[firsts], np.searchsorted(keys[firsts], keys, "right") - 1
        rows = np.column_stack([grid.cells(settings), labels])
        rows, places = np.unique(rows, axis=0, return_index=True)
        self._cells, self._labels, self._settings = rows[:, :-1], rows[:, -1], settings[places]
        self._design = features(self._cells, grid.n_states, self._is_ordered)
        self._finder = RuleFinder(self._cells, self._labels, grid.n_states, self._is_ordered)

    def decision(self, most_rules: int) -> Decision | None:
        if len(twins := np.flatnonzero(~np.diff(self._cells, axis=0).any(axis=1))):
            self._confirm(np.array([twins[0], twins[0] + 1]))
            return None  # The answer varies within a cell, and no threshold accounts for that.
        if (best := self._with_a_score(most_rules)) is None:
            return None
        # Rules of one condition suit a scorecard, but can make a list of rules much longer.
        is_scorecard = _size(best) > 4 * sum(len(rule.allowed) for rule in best.rules)
        has_long_rules = any(len(rule.allowed) > 1 for rule in best.rules)
        if has_long_rules and not is_scorecard and len(best.rules) <= _MOST_TO_SHORTEN:
            for otherwise in np.argsort(-np.bincount(self._labels))[:_N_DEFAULTS].tolist():
                best = self._as_list(otherwise, _size(best)) or best
        return grouped(best, self._cells, self._labels)

    def _with_a_score(self, most_rules: int) -> Decision | None:
        rules: list[Rule] = []
        left, n_longer = np.ones(len(self._cells), dtype=bool), 0
        while np.ptp(self._labels[left]):
            if (rule := self._finder.simple(left)) is None:
                seeds = np.flatnonzero(left)
                if n_longer <= _MOST_BEFORE_A_SCORE:
                    weights, seeds = self._separated(left)
                    if weights is not None:
                        break
                    self._confirm(seeds)
                if n_longer == most_rules:
                    return None
                rule, n_longer = self._widest(seeds, left), n_longer + 1
            rules.append(rule)
            left &= ~rule.applies(self._cells)
        for rule in rules[::-1] if np.ptp(self._labels[left]) else ():
            others = [other for other in rules if other is not rule]
            if len(rule.allowed) > 1 and self._needs_only(others):
                rules = others
        return Decision(tuple(rules), self._score(rules), self._answers)

    def _as_list(self, otherwise: int, most: int) -> Decision | None:
        """Rules for all labels but one, if they need at most so many conditions."""
        found = Decision((), Score((), (), (otherwise,)), self._answers)
        left = np.ones(len(self._cells), dtype=bool)
        while len(seeds := np.flatnonzero(left & (self._labels != otherwise))):
            if _size(found) > 2 * most:  # Half of the conditions may yet prove needless.
                return None
            rule = self._widest(seeds, left)
            found = replace(found, rules=(*found.rules, rule))
            left &= ~rule.applies(self._cells)
        found = shortened(found, self._cells, self._labels)
        return found if _size(found) <= most else None

    def _widest(self, seeds: Ints, left: Bools) -> Rule:
        chosen = np.random.default_rng(0).permutation(seeds)[:_N_SEEDS]
        rules = [self._finder.grown(seed, left) for seed in chosen]
        worths = [
            (rule.applies(self._cells) & left).sum() / len(rule.allowed) ** 2 for rule in rules
        ]
        best = int(np.argmax(worths))
        self._confirm(chosen[[best]])
        return rules[best]

    def _needs_only(self, rules: list[Rule]) -> bool:
        """Whether these rules are right on all rows that they decide, and a score fits the rest."""
        decided = labels_by(rules, self._cells)
        is_right = (decided == self._labels) | (decided < 0)
        return bool(is_right.all()) and self._separated(decided < 0)[0] is not None

    def _order(self, left: Bools) -> Ints:
        if self._answers.shape[1] == 1:  # Numbers have an order of their own.
            return np.unique(self._labels[left])
        return likely_order(self._design[left], self._labels[left])

    def _separated(self, left: Bools) -> tuple[Floats | None, Ints]:
        weights, rows = separated(self._design[left], self._labels[left], self._order(left))
        return weights, np.flatnonzero(left)[rows]

    def _score(self, rules: list[Rule]) -> Score:
        left = labels_by(rules, self._cells) < 0
        labels = self._labels[left]
        if not np.ptp(labels):
            return Score((), (), (int(labels[0]),))
        weights, _ = self._separated(left)
        assert weights is not None
        by_input = split_by(weights, self._grid.n_states)
        pairs = zip(by_input, self._is_ordered, strict=True)
        points = [np.cumsum(each) if is_ordered else each for each, is_ordered in pairs]
        order = self._order(left)
        # Points count towards what a knock-out rule denies, as a scorecard's count for approval.
        if rules and rules[0].label == order[-1] and self._answers.shape[1] > 1:
            points, order = [-each for each in points], order[::-1]
        return as_score(points, self._cells[left], labels, order)

    def _confirm(self, rows: Ints) -> None:
        """Raise `_Regridded` if any of these rows has another answer than its cell."""
        grid, settings = self._grid, self._settings[rows]
        of_cells = grid.ask(grid.settings_of(self._cells[rows]), "search")
        differs = np.abs(of_cells - self._answers[self._labels[rows]]).max(axis=1) > grid.goal
        found = [grid.explain(setting, lambda at: np.zeros(1)) for setting in settings[differs]]
        if any(found):
            raise _Regridded


def _size(decision: Decision) -> int:
    """The conditions of its rules, and the distinct points of its terms."""
    n_points = sum(len(set(term.values)) for term in decision.score.terms)
    return n_points + sum(len(rule.allowed) for rule in decision.rules)


def boundary_cells(
    decision: Decision, drawn: Ints, answered: Ints, count: int, rng: np.random.Generator
) -> Ints:
    """Cells at which the decision would be wrong if it were slightly off. `drawn` are candidates.

    For a score, these are the cells nearest to each cut-off. For a rule, they are those that only
    the rule decides as it does, and those that just miss it. They are also made from `answered`
    cells, since a rule may be the only one to apply just where the outcome is otherwise rare.
    """
    score, groups = decision.score, []
    if score.terms:
        undecided = drawn[labels_by(decision.rules, drawn) < 0]
        totals = score.totals(undecided)
        n_each = max(count // 2 // len(score.cut_offs), 1)
        for border in np.array(score.cut_offs) - 0.5 * score.is_whole:
            distances = np.abs(totals - border)
            # Half are the very nearest, and half may be a few times further away.
            for blurred in (distances, distances * rng.random(len(distances)) ** 2):
                groups.append(undecided[np.argsort(blurred, kind="stable")[:n_each]])
    some = np.vstack([drawn[: 64 * count], answered])
    for place, rule in enumerate(decision.rules):
        cells = some[rng.integers(len(some), size=256)]
        if score.terms:  # The other inputs do what they can to overturn the rule.
            pick = np.argmax if rule.label == score.labels[0] else np.argmin
            for term in score.terms:
                is_pushed = np.linspace(-0.2, 1, len(cells)) < rng.random(len(cells))
                cells[is_pushed, term.input] = pick(term.values)
        # Half of the time a later rule applies too, which tests the order of the two.
        rivals = [later for later in decision.rules[place + 1 :] if later.label != rule.label]
        met = [rivals[rng.integers(len(rivals))]] if rivals and rng.random() < 0.5 else []
        for each in *met, rule:
            for node, allowed in each.allowed.items():
                cells[:, node] = rng.choice(np.flatnonzero(allowed), len(cells))
        n_each = -(-count // (4 if score.terms else 2) // len(decision.rules))
        without = replace(decision, rules=decision.rules[:place] + decision.rules[place + 1 :])
        is_decisive = decision.labels(cells) != without.labels(cells)
        inside = cells[np.argsort(~is_decisive, kind="stable")]
        outside = inside[:n_each].copy()
        for cell, node in zip(outside, rng.choice(list(rule.allowed), n_each), strict=True):
            cell[node] = rng.choice(np.flatnonzero(~np.array(rule.allowed[node])))
        # The first cells are pushed hardest. One of them is enough, and the rest vary.
        chosen = rng.permutation(max(is_decisive.sum(), n_each))[: n_each - 1]
        groups += [inside[:1], inside[chosen], outside]
    return np.concatenate(groups) if groups else drawn[:count]


def seldom_reached(decision: Decision, drawn: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Some of the `drawn` cells, mostly from those rules, or the default, that decide the fewest.

    Earlier rules may leave a later one a part that is too small to be met by chance.
    """
    numbered = [replace(rule, label=place) for place, rule in enumerate(decision.rules)]
    deciders = 1 + labels_by(numbered, drawn)
    # A power of -1 would give each rule the same share of the cells.
    weights = np.bincount(deciders)[deciders] ** -1.5
    return rng.choice(drawn, count, p=weights / weights.sum())
