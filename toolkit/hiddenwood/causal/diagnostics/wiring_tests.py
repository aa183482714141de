"""Whether trials contradict the wiring, and which small change to it would suit them best.

There are three tests: goodness of fit, interactions between two inputs, and likelihood ratios
against neighbouring wirings. Their least p-value gets Bonferroni's correction.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from hiddenwood.causal.bayes_net import BayesNet, restate_parent
from hiddenwood.causal.diagnostics import score_tests
from hiddenwood.causal.diagnostics.residuals import Residuals
from hiddenwood.causal.fit.em import fit_em, random_tables
from hiddenwood.causal.fit.mode import CONCENTRATION, fit_mode
from hiddenwood.causal.inference.compiled_counts import CompiledCounts
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring

LEVEL, HINT = 1e-3, 0.05  # the shares of right wirings that get an alarm, and that get a hint
_WORK = 2**21  # The refits together take about so many products for each step of EM.
_MOST_ROWS = 1024  # A table that would get more rows gets no further parent.


@dataclass(frozen=True)
class Repair:
    """A gate gets one more parent; or, with none named, one more state."""

    gate: int
    parent: int | None


@dataclass(frozen=True)
class Diagnosis:
    """The result of testing a wiring against the trials, with any repair that fits better."""

    p_value: float  # corrected for the number of tests
    detectable: float | None  # the odds ratio of an interaction that would likely have shown
    pair: tuple[int, int] | None  # two inputs that interact, if their own test says so
    repair: Repair | None = None  # This and the next are given if there is a hint of a fault.
    repaired: BayesNet | None = None


def diagnose(mode: BayesNet, trials: Observations, rng: np.random.Generator) -> Diagnosis:
    """Test the wiring of `mode`, the best fit so far, against the trials.

    A fit that is stuck looks like a wrong wiring, so an alarm must outlast two more searches.
    """
    found = _tested(mode, trials, rng)
    if found.p_value >= LEVEL:
        return found
    for _ in range(2):
        mode = fit_mode(mode.wiring, trials, mode, rng)
    return _tested(mode, trials, rng)


def records_p_value(mode: BayesNet, designed: Observations, records: Observations) -> float:
    """The p-value against both kinds of rows coming from one system. `mode` is fitted to both."""
    n_inputs, parts = mode.wiring.n_inputs, (designed, records)
    settings = np.concatenate([part.settings[:, :n_inputs] for part in parts])
    both = Observations(settings, np.concatenate([part.counts for part in parts]), records.priors)
    is_designed = np.arange(len(settings)) < len(designed.settings)
    return score_tests.same_system(Residuals(mode, both), is_designed)


def _tested(mode: BayesNet, trials: Observations, rng: np.random.Generator) -> Diagnosis:
    wiring, residuals = mode.wiring, Residuals(mode, trials)
    pairs, edges = score_tests.interactions(residuals), score_tests.missing_edges(residuals)

    # Score tests pick the few neighbouring wirings that are worth a refit.
    suspects = sorted(edges, key=edges.__getitem__)
    for one, other in (pairs.strongest, pairs.strongest[::-1]) if pairs.strongest else ():
        # The edges that would explain the strongest interaction go in after the two best suspects.
        suspects[2:2] = [(one, gate) for gate in wiring.children[other]]
    count = CompiledCounts(wiring, trials)
    n_refits = np.clip(_WORK // count.work, 6, 16)
    repairs = list(dict.fromkeys(_repairs(wiring, suspects, trials.measured(wiring))))[:n_refits]
    log_likelihood = count([table[None] for table in mode.gate_tables]).scores[0]
    refits = [_refit(mode, log_likelihood, repair, trials, rng) for repair in repairs]
    best = max(refits, key=lambda refit: refit.normal_score, default=None)
    # The best refit was picked from about so many wirings, and its p-value is corrected for that.
    n_neighbours = max(1, len(edges) + len(wiring.hidden) * len(wiring.gates) // 2)

    p_values = [score_tests.goodness_of_fit(residuals), pairs.p_value]
    p_values.append(best.p_value * n_neighbours if best else 1)
    found = Diagnosis(
        p_value=float(min(1, len(p_values) * min(p_values))),
        detectable=pairs.detectable(LEVEL / len(p_values)),
        pair=pairs.strongest if pairs.p_value < HINT else None,
    )
    if best and max(found.p_value, best.p_value) < HINT:
        return replace(found, repair=best.repair, repaired=best.net)
    return found


def _repairs(
    wiring: Wiring, suspects: list[tuple[int, int]], measured: list[int]
) -> Iterator[Repair]:
    """For each suspect edge from an input: itself, and other changes that would look like it."""
    for source, gate in suspects:
        children = [child for child in wiring.children[source] if child < gate]
        for parent in (source, *children):
            n_rows = wiring.n_rows(gate) * wiring.n_states[parent]
            if parent not in wiring.parents[gate] and n_rows <= _MOST_ROWS:
                yield Repair(gate, parent)
        for node in wiring.parents[gate]:
            if node in wiring.hidden and source in wiring.below[node] and node not in measured:
                yield Repair(node, None)


@dataclass(frozen=True)
class _Refit:
    repair: Repair
    net: BayesNet
    p_value: float  # of the likelihood ratio test
    normal_score: float  # It ranks refits even where their p-values underflow.


def _refit(
    mode: BayesNet,
    log_likelihood: float,
    repair: Repair,
    trials: Observations,
    rng: np.random.Generator,
) -> _Refit:
    """Fit the repaired wiring from two starts: one near the `mode`, and one half random."""
    widened = _widened(mode, repair)
    wiring, count = widened.wiring, CompiledCounts(widened.wiring, trials)
    random_share = np.array([0.05, 0.5])[:, None, None]
    pairs = zip(widened.gate_tables, random_tables(wiring, 2, rng), strict=True)
    starts = [(1 - random_share) * known + random_share * drawn for known, drawn in pairs]
    best = fit_em(count, starts, smoothing=CONCENTRATION, max_iter=40, tolerance=1e-5).best()
    statistic = 2 * (count([table[None] for table in best]).scores[0] - log_likelihood)
    degrees = max(1, wiring.n_parameters - mode.wiring.n_parameters)
    # Wilson and Hilferty's cube root makes a chi-square nearly normal.
    normal_score = (np.cbrt(statistic / degrees) - 1 + 2 / (9 * degrees)) * np.sqrt(4.5 * degrees)
    p_value = chdtrc(degrees, max(0, statistic))
    return _Refit(repair, BayesNet.of(wiring, best), p_value, normal_score)


def _widened(net: BayesNet, repair: Repair) -> BayesNet:
    """The same function, in the repaired wiring."""
    wiring, gate, tables = net.wiring, repair.gate, list(net.tables)
    if repair.parent is not None:
        parents = list(wiring.parents)
        parents[gate] += (repair.parent,)
        tables[gate] = tables[gate].repeat(wiring.n_states[repair.parent], axis=0)
        return BayesNet(replace(wiring, parents=tuple(parents)), tuple(tables))
    # The new state never occurs, and would act as the mean of the others.
    count = wiring.n_states[gate]
    mix = np.vstack([np.eye(count), np.full(count, 1 / count)])
    tables[gate] = np.pad(tables[gate], ((0, 0), (0, 1)))
    restate_parent(wiring, tables, gate, mix)
    return BayesNet.of(wiring, tables[wiring.n_inputs :])
