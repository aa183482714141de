"""Finding the formula of a network, with the network as an oracle that answers for free.

The formula must say exactly what the network does. A small network is compared with it at every
setting. For a larger one, both are linear in each input's distribution. So they are compared at
random "distributions" whose entries may be negative, where any difference shows (Schwartz and
Zippel's test of polynomial identities).
"""

import math

import numpy as np

from hiddenwood.arrays import Floats, Ints, all_states
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.exact.answers import AnswerLog
from hiddenwood.causal.exact.numeric import NumericLog
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.exact.thresholds.axis import Axis
from hiddenwood.causal.exact.thresholds.search import SMALL_SYSTEM, default_budget, search
from hiddenwood.causal.formula import Decision, Formula
from hiddenwood.causal.model.wiring import Wiring

_TOLERANCE = 1e-10  # Learned tables are found by iteration, and are right to about this much.
_N_MIXTURES = 16  # One would do in exact arithmetic. More make up for the allowance for rounding.


def formula_in(net: BayesNet, numbers: Floats | None, *, is_guess: bool) -> Formula | None:
    """The mean of these `numbers`, one for each state of the target, if a short formula gives it.

    Without numbers, the network must be deterministic, and its state is the outcome. With
    `is_guess`, only sums, products and sums against cut-offs are sought, which is quick.
    """
    counts, rng = net.wiring.input_states, np.random.default_rng(0)
    flat = Wiring.flat(counts, net.wiring.n_states[-1])
    is_small = math.prod(counts) <= SMALL_SYSTEM
    if numbers is None and not is_small:
        return None

    def oracle(settings: Ints) -> Floats:
        chances = net.predict(settings)
        return chances.round() if numbers is None else (chances @ numbers)[:, None]

    log = (AnswerLog if numbers is None else NumericLog)(flat, oracle, default_budget(len(counts)))
    if is_small:
        log.ask_as_given(all_states(counts), "known")
    task = Task(
        flat, log, np.empty((0, len(counts)), int), [1] * len(flat.n_states), tolerance=_TOLERANCE
    )
    finding = search(task, [*map(Axis.of_states, counts)], None, is_guess=is_guess)
    formula = finding.model.formula
    if not finding.is_verified or formula is None or finding.grid.tolerance > _TOLERANCE:
        return None
    if is_small:
        return formula
    if numbers is None or isinstance(formula, Decision):
        return None
    draws = [rng.normal(size=(count, _N_MIXTURES)) / math.sqrt(count) for count in counts]
    mixtures = [each + (1 - each.sum(axis=0)) / len(each) for each in draws]
    wanted = net.predict_mixed(mixtures) @ numbers
    is_same = np.allclose(formula(mixtures), wanted, 1e-7, 1e-7 * np.abs(numbers).max())
    return formula if is_same else None
