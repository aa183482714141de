"""Whether trials contradict the wiring, and which small change to it would suit them best."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import chi2

from hiddenwood.arrays import Floats
from hiddenwood.causal.bayes_net import BayesNet, through_parent
from hiddenwood.causal.diagnostics.residuals import Residuals
from hiddenwood.causal.fit import logits as lg
from hiddenwood.causal.fit.em import fit_em, random_tables
from hiddenwood.causal.fit.laplace import CONCENTRATION, fit
from hiddenwood.causal.inference.compiled_counts import CompiledCounts
from hiddenwood.causal.model.observations import Observations

LEVEL, HINT = 1e-3, 0.05  # the shares of false alarms, and of false hints
_N_TESTS, _FURTHER_SEARCHES = 3, 2
_FEWEST_REFITS, _MOST_REFITS, _WORK = 6, 16, 2**21
_STEPS, _FRESH_SHARES = 40, np.array([0.05, 0.5])[:, None, None]  # of each start
_MOST_ROWS = 1024  # of a table that gets another parent


@dataclass(frozen=True)
class Repair:
    """A gate gets one more parent; or, with none named, one more state."""

    gate: int
    parent: int | None


@dataclass(frozen=True)
class Diagnosis:
    p_value: float  # corrected for the number of tests
    detectable: float | None  # an odds ratio
    pair: tuple[int, int] | None  # two inputs that interact, if their own test says so
    repair: Repair | None = None  # these two only if there is a hint against the wiring
    repaired: BayesNet | None = None


def diagnose(mode: BayesNet, trials: Observations, rng: np.random.Generator) -> Diagnosis:
    """Two tests on the residuals, and likelihood ratios against the likeliest neighbours.

    A fit that is stuck can look like a wrong wiring, so an alarm must outlast a further search.
    """
    if (found := _diagnosed(mode, trials, rng)).p_value >= LEVEL:
        return found
    for _ in range(_FURTHER_SEARCHES):
        mode = fit(mode.wiring, trials, mode, rng)
    return _diagnosed(mode, trials, rng)


def records_p_value(mode: BayesNet, designed: Observations, records: Observations) -> float:
    """Of the two kinds of rows coming from one system. `mode` is fitted to both."""
    n_inputs, parts = mode.wiring.n_inputs, (designed, records)
    settings = np.concatenate([each.settings[:, :n_inputs] for each in parts])
    both = Observations(settings, np.concatenate([each.counts for each in parts]), records.priors)
    return Residuals(mode, both).difference(np.arange(len(settings)) < len(designed.settings))


def _diagnosed(mode: BayesNet, trials: Observations, rng: np.random.Generator) -> Diagnosis:
    wiring, residuals = mode.wiring, Residuals(mode, trials)
    pairs, edges, count = residuals.pairs(), residuals.edges(), CompiledCounts(wiring, trials)
    suspects = sorted(edges, key=edges.__getitem__)
    if pairs.strongest:
        own = [
            (a, g) for a, b in (pairs.strongest, pairs.strongest[::-1]) for g in wiring.children[b]
        ]
        suspects[2:2] = own
    n_refits = int(np.clip(_WORK // count.work, _FEWEST_REFITS, _MOST_REFITS))
    repairs = list(dict.fromkeys(_repairs(mode, suspects, trials.measured(wiring))))[:n_refits]
    likelihood = count([table[None] for table in mode.gate_tables]).scores[0]
    refits = []
    for repair in repairs:
        tree, score = _refitted(mode, repair, trials, rng)
        freedom = max(1, lg.n_logits(tree.wiring) - lg.n_logits(wiring))
        gain = 2 * (score - likelihood)
        # Wilson and Hilferty's normal score still ranks where the p-values underflow.
        rank = (np.cbrt(gain / freedom) - 1 + 2 / (9 * freedom)) * np.sqrt(4.5 * freedom)
        refits.append((rank, float(chi2.sf(gain, freedom)), repair, tree))
    best = max(refits, key=lambda each: each[0], default=(0, 1.0, None, None))
    by_refit = best[1] * max(1, len(edges) + len(wiring.hidden) * len(wiring.gates) // 2)
    p_value = float(min(1, _N_TESTS * min(residuals.fit(), pairs.p_value, by_refit)))
    pair = pairs.strongest if pairs.p_value < HINT else None
    found = Diagnosis(p_value, pairs.detectable(LEVEL / _N_TESTS), pair)
    if p_value < HINT and best[1] < HINT:
        return replace(found, repair=best[2], repaired=best[3])
    return found


def _repairs(
    mode: BayesNet, suspects: list[tuple[int, int]], measured: list[int]
) -> Iterator[Repair]:
    """For each suspect edge, itself, and the other changes that could show in that way."""
    wiring = mode.wiring
    for input_, gate in suspects:
        own = [child for child in wiring.children[input_] if child < gate]
        for parent in (input_, *own):
            n_rows = wiring.n_rows(gate) * wiring.n_states[parent]
            if parent not in wiring.parents[gate] and n_rows <= _MOST_ROWS:
                yield Repair(gate, parent)
        for node in wiring.parents[gate]:
            if node >= wiring.n_inputs and input_ in wiring.below[node] and node not in measured:
                yield Repair(node, None)


def _refitted(
    mode: BayesNet, repair: Repair, trials: Observations, rng: np.random.Generator
) -> tuple[BayesNet, float]:
    """The repaired wiring's fit, from near the `mode`, and its log-likelihood."""
    tree = _widened(mode, repair)
    wiring, count = tree.wiring, CompiledCounts(tree.wiring, trials)
    fresh = random_tables(wiring, len(_FRESH_SHARES), rng)
    starts = [
        (1 - _FRESH_SHARES) * a + _FRESH_SHARES * b
        for a, b in zip(tree.gate_tables, fresh, strict=True)
    ]
    best = fit_em(
        wiring,
        starts,
        trials,
        smoothing=CONCENTRATION,
        max_iter=_STEPS,
        tolerance=1e-5,
        count=count,
    ).best()
    return BayesNet.of(wiring, best), float(count([table[None] for table in best]).scores[0])


def _widened(tree: BayesNet, repair: Repair) -> BayesNet:
    """The same function, in the repaired wiring."""
    wiring, gate, tables = tree.wiring, repair.gate, list(tree.tables)
    if repair.parent is not None:
        parents = list(wiring.parents)
        parents[gate] += (repair.parent,)
        tables[gate] = tables[gate].repeat(wiring.n_states[repair.parent], axis=0)
        return BayesNet(replace(wiring, parents=tuple(parents)), tuple(tables))
    count = wiring.n_states[gate]
    mix: Floats = np.vstack([np.eye(count), np.full(count, 1 / count)])
    tables[gate] = np.pad(tables[gate], ((0, 0), (0, 1)))
    for child in wiring.children[gate]:
        place = wiring.parents[child].index(gate)
        tables[child] = through_parent(tables[child], wiring.parent_states(child), place, mix)
    return BayesNet.of(wiring, tables[wiring.n_inputs :])
