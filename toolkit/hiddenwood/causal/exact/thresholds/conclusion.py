"""What a search has found, as a network in the given or found wiring, and how far to trust it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hiddenwood.arrays import Floats, Ints, all_states
from hiddenwood.causal.bayes_net import LONGEST_TABLE, two_states
from hiddenwood.causal.exact.accuracy import EXACT
from hiddenwood.causal.exact.attempts import Attempt
from hiddenwood.causal.exact.formulas.networks import decision_network, number_network
from hiddenwood.causal.exact.formulas.polishing import polished
from hiddenwood.causal.exact.numeric import NumericLog
from hiddenwood.causal.exact.result import COMPARED, Result, wrong_share
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.exact.thresholds import draws
from hiddenwood.causal.exact.thresholds.grid import Grid
from hiddenwood.causal.exact.thresholds.model import Model, distances
from hiddenwood.causal.exact.thresholds.on_cells import Learn, learn_cells
from hiddenwood.causal.exact.thresholds.search import Finding
from hiddenwood.causal.formula import Decision, inputs_of
from hiddenwood.causal.model.wiring import Wiring

_MOST_POLISHED = 200  # More states are a curve's, whose own error outweighs any rounding.
_N_EXAMPLES = 300  # A formula answers for free, so the learner of tables gets as many as help it.


@dataclass(frozen=True)
class Conclusion:
    """The final model of a search, with its measured errors."""

    model: Model  # It has a network now.
    result: Result  # Its errors are in the outcome's own units.
    attempt: Attempt | None  # the run of the learner of tables that made the network, if one did
    untested: dict[int, float]  # by ordered input, the widest band that could have been missed
    share_off: float  # of varied settings, at which the network differs from the model


def conclude(task: Task, finding: Finding, learn: Learn, *, is_wired: bool) -> Conclusion:
    """Give the model its tables, and measure it against all answers."""
    grid, log, model, attempt = finding.grid, task.log, finding.model, finding.attempt
    if model.formula is not None:
        model = _polished(model, grid) if finding.is_verified else model
        model, attempt, wiring = _with_tables(task, model, learn, is_wired=is_wired)
    elif attempt:
        wiring = attempt.result.wiring
    assert model.function is not None
    net = attempt.result.net if attempt else model.function
    by_tables = replace(model, formula=None, function=net)
    compared = draws.within(grid, draws.varied_cells(grid, COMPARED, task.rng), task.rng)
    table_errors = distances(model(compared), by_tables(compared))
    share_off = float((table_errors > grid.goal).mean())

    errors = distances(model(log.settings.astype(float)), log.as_given)
    fresh_errors = np.empty(0)
    if len(finding.fresh):
        fresh_errors = distances(model(finding.fresh), grid.ask(finding.fresh, "known"))
    n_settings = math.prod(axis.n_steps + 1 for axis in grid.axes)
    irrelevant = [node for node, bands in enumerate(model.bands) if len(bands) == 1]
    if model.formula is not None:
        irrelevant = sorted(set(range(len(grid.axes))).difference(inputs_of(model.formula)))
    elif attempt:
        irrelevant = sorted({*irrelevant, *attempt.result.irrelevant})
    measured = Result(
        model.function,
        net,
        float(table_errors.max()) if share_off else 0.0,
        misfit=float(errors.max(initial=0)),
        fresh_errors=fresh_errors,
        most_wrong=wrong_share(errors <= grid.goal, fresh_errors <= grid.goal, n_settings),
        out_of_budget=log.was_cut,
        irrelevant=irrelevant if finding.is_verified else [],
        wiring=wiring,
        inputs=model.inputs,
    )
    untested = {}
    for node, values in draws.tested_values(grid, model).items():
        is_open = grid.axes[node].count(values[:-1], values[1:]) > 1
        untested[node] = float(f"{np.diff(values)[is_open].max(initial=0):.3g}")
    return Conclusion(model, measured, attempt, untested, share_off)


def _polished(model: Model, grid: Grid) -> Model:
    """The model fitted to all answers, if they are imprecise and that does no harm."""
    if grid.tolerance == EXACT or model.formula is None or isinstance(model.formula, Decision):
        return model
    if sum(grid.n_states) > _MOST_POLISHED:
        return model
    settings, answers = grid.settings, grid.answers
    messages = grid.messages(settings)
    formula = polished(
        model.formula, model.bands, messages, answers[:, 0], grid.tolerance, grid.least_change
    )
    rival = replace(model, formula=formula)
    before, after = (distances(each(settings), answers).max() for each in (model, rival))
    return rival if after <= max(before, grid.slack / 2) else model


def _with_tables(
    task: Task, model: Model, learn: Learn, *, is_wired: bool
) -> tuple[Model, Attempt | None, Wiring | None]:
    """The model with a network; the run that made it, if any; and the wiring, if none was given.

    The tables are written down where the formula suits the wiring. Otherwise the learner of tables
    finds them, with the formula as its oracle.
    """
    formula, given = model.formula, task.wiring
    assert formula is not None
    counts = [len(bands) for bands in model.bands]
    inputs = list(range(given.n_inputs)) if is_wired else inputs_of(formula) or [0]
    wiring = given.with_states(counts)
    if not isinstance(formula, Decision):
        if not is_wired:
            wiring, net, own_ends = number_network(formula, inputs, counts)
            return replace(model, function=net, inputs=inputs, ends=own_ends), None, wiring
        return *_learned(task, model, learn, None), None

    if not is_wired:
        wiring = Wiring.flat([counts[node] for node in inputs], given.n_states[-1])
    outcomes, ends = formula.answers, None
    if isinstance(task.log, NumericLog):
        ends = float(outcomes.min()), float(outcomes.min() + (np.ptp(outcomes) or 1))
        outcomes = two_states((outcomes - ends[0]) / (ends[1] - ends[0]))
    net = decision_network(formula, wiring, inputs, outcomes)
    written = replace(model, function=net, inputs=inputs, ends=ends)
    if is_wired:
        bounded = set(wiring.hidden) - task.open_nodes - task.may_grow
        needed = dict(
            zip(wiring.gates, (chain[-1].shape[1] for chain in net.chains()), strict=True)
        )
        if all(needed[node] <= wiring.n_states[node] for node in bounded):
            return written, None, None
        return *_learned(task, model, learn, None), None
    # Rules often group the inputs as a tree. That is sought where it can be tried on every cell.
    if formula.rules and math.prod(counts) <= LONGEST_TABLE:
        tree, attempt = _learned(task, model, learn, LONGEST_TABLE // 4)
        settings = _settings(all_states(counts), model)
        is_right = np.allclose(replace(tree, formula=None)(settings), model(settings))
        if is_right and attempt.result.net.wiring.n_parameters <= net.wiring.n_parameters:
            return tree, attempt, attempt.result.wiring
    return written, None, wiring


def _learned(task: Task, model: Model, learn: Learn, budget: int | None) -> tuple[Model, Attempt]:
    def oracle(cells: Ints, kind: str) -> Floats:
        return model(_settings(cells, model))

    counts = [len(bands) for bands in model.bands]
    examples = task.rng.integers(counts, size=(_N_EXAMPLES, len(counts)))
    exact = replace(task, tolerance=EXACT)
    found, attempt = learn_cells(learn, exact, model.bands, oracle, examples, examples[:0], budget)
    return replace(found, formula=model.formula), attempt


def _settings(cells: Ints, model: Model) -> Floats:
    pairs = zip(model.bands, cells.T, strict=True)
    return np.column_stack([bands.firsts[states] for bands, states in pairs])
