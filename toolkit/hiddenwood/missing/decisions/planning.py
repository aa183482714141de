"""Which option a row should fetch first, so that its decision is settled at the least cost.

An *option* is some variables that are fetched together, for one price. Taking the option with the
most information for its price wastes the cheap ones wherever a dear one is needed anyway. So each
row plans a whole order, from its own draws, and takes the first step:

1. Each option's *effect* on the model's score is estimated, as in an additive model, and so are
   the interactions of pairs.
2. For each set of options, a regression on their effects gives an *index*: what one would expect of
   the score, if that set were known. The decision is settled at either end of the index.
3. Dynamic programming over the sets gives the order with the least expected cost.

`scores` (draws,) rise with the support for the row's decision, and `agrees` (draws,) says which
draws give that decision.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hiddenwood.arrays import DRIFT, Bools, Floats, Ints
from hiddenwood.compiled import compiled
from hiddenwood.missing.selection import BEYOND_DOUBT

NOTHING = -1  # in place of an option
# At a stability of 0.97, so many independent draws would have a standard error of 0.004.
DECISION_DRAWS = 2048
_GROUPS = 32  # of a number's draws, so that a tail of 3% has one of its own
_COARSE_GROUPS = 8  # in a pair, whose cells then have 32 draws
_MOST_PLANNED = 7  # options. Each one more doubles the time
_INDEX_STEPS = 128  # in which the index is counted
# A set's worth is averaged over these multiples of the allowed doubt, which steadies it.
_DOUBTS = np.array([1 / 1.5, 1, 1.5])


class Effect(NamedTuple):
    values: Floats  # (draws,)
    is_beyond_chance: bool


@dataclass(frozen=True)
class Planner:
    options: Sequence[Ints]  # each one's variables
    prices: Floats  # (options,)
    is_ordered: Sequence[bool]  # for each variable
    confidence: float

    def first_step(
        self,
        drawn: Ints,
        lacking: Bools,
        scores: Floats,
        agrees: Bools,
        is_read: Callable[[Ints], bool],
    ) -> int:
        """The option to fetch for one row; or `NOTHING`, if none could change its decision.

        `drawn` is (variables, draws), and `lacking` (variables,) says which may be fetched.
        `is_read` tells whether the model's output changes with some variables.
        """
        centred, groups, effects = (scores - scores.mean()) / (scores.std() or 1), {}, {}
        for option, variables in enumerate(self.options):
            groups[option] = [
                _grouped(drawn[variable], _GROUPS)
                if self.is_ordered[variable]
                else drawn[variable].astype(np.intp)
                for variable in variables[lacking[variables]]
            ]
            if groups[option]:
                effects[option] = _effect(groups[option], centred)
        while effects:
            option = self._cheapest_start(effects, groups, centred, agrees)
            # An option may have no effect alone, and still matter together with another.
            if effects[option].is_beyond_chance or is_read(self.options[option]):
                return option
            del effects[option]
        return NOTHING

    def _cheapest_start(
        self,
        effects: dict[int, Effect],
        groups: dict[int, list[Ints]],
        centred: Floats,
        agrees: Bools,
    ) -> int:
        # Only the most promising options are planned. Those should include both the informative
        # and the cheap ones, so the explained variance is divided by the root of the price.
        with np.errstate(divide="ignore"):
            promise = {
                option: max(effect.values @ centred, 1e-300) / np.sqrt(self.prices[option])
                for option, effect in effects.items()
            }
        planned = sorted(effects, key=promise.__getitem__, reverse=True)[:_MOST_PLANNED]
        if self.prices[planned[0]] == 0:
            return planned[0]
        terms = {1 << at: effects[option].values for at, option in enumerate(planned)}
        terms |= _interactions(terms, [groups[option] for option in planned], centred)
        indices = _indices(terms, len(planned), centred)
        unsettled = np.empty(len(indices))
        ends = indices.min(axis=1), np.ptp(indices, axis=1)
        _count_unsettled(indices, *ends, agrees, (1 - self.confidence) * _DOUBTS, unsettled)
        prices = self.prices[planned]
        costs = _costs_by_start(unsettled, prices)
        # Several options may be needed before anything is settled. Starting with the one that
        # tells most for its price leaves the next plan the best chance to do without another.
        told = [
            sum(max(float(own @ centred), 0) for bits, own in terms.items() if bits >> at & 1)
            for at in range(len(planned))
        ]
        is_cheapest = costs <= costs.min() * (1 + DRIFT)
        return planned[int(np.where(is_cheapest, told / prices, -1).argmax())]


def _grouped(places: Ints, n_groups: int) -> Ints:
    """(draws,): about equally large groups of adjacent values. Equal values share one."""
    counts = np.bincount(places)
    middle_ranks = counts.cumsum() - counts / 2
    return np.asarray((middle_ranks * n_groups / len(places)).astype(np.intp)[places])


def _effect(groups: Sequence[Ints], centred: Floats) -> Effect:
    """The additive effect of some groupings of the draws, each fitted to what the last leaves."""
    residuals = centred.copy()
    for group in groups:
        _subtract_means(group, residuals)
    effect = centred - residuals
    # Without a true effect, its product with the scores would have a mean of 0, and this variance.
    variance = 2 * (effect @ effect) * (centred @ centred) / len(centred)
    return Effect(effect, bool(effect @ centred > BEYOND_DOUBT * variance**0.5))


@compiled
def _subtract_means(group: Ints, residuals: Floats) -> None:
    """Take each group's mean off its `residuals`.

    Odd draws get the mean of the even ones, and the other way round. A mean that had seen its own
    draws would seem to settle a decision wherever those happen to agree.
    """
    sums, counts = np.zeros((group.max() + 1, 2)), np.zeros((group.max() + 1, 2))
    for draw in range(len(group)):
        sums[group[draw], draw % 2] += residuals[draw]
        counts[group[draw], draw % 2] += 1
    for draw in range(len(group)):
        other = group[draw], 1 - draw % 2
        residuals[draw] -= sums[other] / max(counts[other], 1)


def _interactions(
    effects: dict[int, Floats], groups: Sequence[list[Ints]], centred: Floats
) -> dict[int, Floats]:
    """What pairs of options add to their `effects`, where that is beyond chance.

    A set of options is a number, with a bit for each. Both dicts are keyed so.
    """
    alone = np.array(list(effects.values()))
    residuals = centred - np.linalg.lstsq(alone @ alone.T, alone @ centred)[0] @ alone
    coarse = {}
    for (bit, effect), own in zip(effects.items(), groups, strict=True):
        # The values of a panel have no order but that of their effect.
        places = own[0] if len(own) == 1 else np.unique(effect, return_inverse=True)[1]
        coarse[bit] = _grouped(places, _COARSE_GROUPS)
    pairs = {
        first | second: _effect([coarse[first] * _COARSE_GROUPS + coarse[second]], residuals)
        for first, second in combinations(effects, 2)
    }
    return {bits: pair.values for bits, pair in pairs.items() if pair.is_beyond_chance}


def _indices(terms: dict[int, Floats], n_options: int, centred: Floats) -> Floats:
    """(sets, draws): for each set of options, the scores' fit to the terms that need no others."""
    effects, needed = np.array(list(terms.values())), np.array(list(terms))
    is_member = (np.arange(2**n_options)[:, None] & needed) == needed
    gram = effects @ effects.T * is_member[:, :, None] * is_member[:, None]
    ridge = 1e-6 * len(centred) * np.eye(len(terms))
    slopes = np.linalg.solve(gram + ridge, (effects @ centred * is_member)[..., None])
    return np.asarray(slopes[..., 0].astype(np.float32) @ effects.astype(np.float32))


@compiled
def _count_unsettled(
    indices: Floats, lowest: Floats, spans: Floats, agrees: Bools, doubts: Floats, unsettled: Floats
) -> None:
    """Fill `unsettled` (sets,) with the share of draws at which knowing the set leaves doubt.

    The settled draws are those beyond the point where an isotonic regression of `agrees` on the
    index crosses the confidence, and likewise for the other decision at the low end.
    """
    n_sets, n_draws = indices.shape
    counts = np.empty((_INDEX_STEPS, 2))
    for each in range(n_sets):
        low, scale = lowest[each], (_INDEX_STEPS - 1) / (spans[each] + 1e-30)
        counts[:] = 0
        for draw in range(n_draws):
            counts[int((indices[each, draw] - low) * scale), int(agrees[draw])] += 1
        n_settled = 0.0
        for doubt in doubts:
            n_settled += _in_pure_end(counts, 0, doubt) + _in_pure_end(counts[::-1], 1, doubt)
        unsettled[each] = 1 - n_settled / (n_draws * len(doubts))


@compiled
def _in_pure_end(counts: Floats, side: int, doubt: float) -> float:
    """How many draws lie in the first steps of `counts` (steps, 2) and are settled on `side`.

    The run of steps is the one that an isotonic regression gives: it ends where the share of draws
    on the other side rises above `doubt`.
    """
    best_lead, in_best, lead, n_draws = 0.0, 0.0, 0.0, 0.0
    for step in range(len(counts)):
        in_step = counts[step, 0] + counts[step, 1]
        lead += doubt * in_step - counts[step, 1 - side]
        n_draws += in_step
        if lead > best_lead:
            best_lead, in_best = lead, n_draws
    return in_best


def _costs_by_start(unsettled: Floats, prices: Floats) -> Floats:
    """(options,): the expected cost of the best order that starts with each."""
    bits, sets = 1 << np.arange(len(prices)), np.arange(len(unsettled))
    sizes, to_go = np.bitwise_count(sets), np.zeros(len(sets))
    for size in range(len(prices) - 1, 0, -1):
        known = sets[sizes == size, None]
        costs = prices * unsettled[known] + to_go[known | bits]
        to_go[known[:, 0]] = np.where(known & bits, np.inf, costs).min(axis=1)
    return np.asarray(prices + to_go[bits])
