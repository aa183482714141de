"""The learner that spends the fewest experiments, on named structures."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.exact.accuracy import EXACT, ROUNDING, rare_goal, rarest
from hiddenwood.causal.exact.answers import AnswerLog
from hiddenwood.causal.exact.frugal import Learning, smallest_wiring
from hiddenwood.causal.exact.numeric import NumericLog
from hiddenwood.causal.exact.result import Result
from hiddenwood.errors import InputError, check_count, check_share, listing, warn
from hiddenwood_adapters.aliases import Network, Oracle, Settings
from hiddenwood_adapters.causal.learners.attempts import Attempt, best_attempt, rounding_in
from hiddenwood_adapters.causal.learners.experimenter import Experimenter
from hiddenwood_adapters.causal.structure import Structure, check_table_sizes
from hiddenwood_adapters.causal.tables import on_states
from hiddenwood_adapters.randomness import Seed, generator

_LARGE_GAP = 1e-3  # between the function and its fitted network
_KEPT = "The answers are in log_, which you can pass as known=."


@dataclass(frozen=True)
class Report:
    """How far a learned tree can be trusted.

    Attributes
    ----------
    error : float
        The mean total variation on `n_fresh` answered settings that the model was not fitted to:
        unused examples, settings asked for the purpose, and any that it could not fit. NaN if
        there were none. For a numeric outcome, errors are in its own units.
    largest_error : float
        On any answered setting. NaN if none was fresh.
    n_states : dict
        The states found for each hidden node.
    irrelevant_inputs : list
        Inputs that never mattered.
    unreached_rows : dict
        For each node that has any, the rows of its declared table that no experiment reached,
        because it never showed at the target or a parent has fewer states than allowed.
    suspects : list
        Nodes that were given no states and needed more than two, or that showed more than
        allowed before the budget ended. An input below them may also act through another branch.
    out_of_budget : bool
        Whether `max_experiments` cut the learning short.
    proved_within : str or None
        A family of gates, such as ``"k-of-n gates"``, in which every choice that fits the answers
        predicts as the model does. That the system is of this family was only checked, as is all
        of the result if this is None: on the `n_fresh` settings.
    tolerance : float
        The one that was passed, or the answers' own rounding if the model needed that.
    most_wrong : float or None
        For `WiringLearner`: with 95% confidence, the model is wrong on at most this share of
        settings that are drawn as the fresh ones were. It is exact if every setting was answered.
    """

    error: float
    largest_error: float
    n_fresh: int
    n_states: dict[str, int]
    irrelevant_inputs: list[str]
    unreached_rows: dict[str, int]
    suspects: list[str]
    out_of_budget: bool
    proved_within: str | None = None
    tolerance: float = EXACT
    most_wrong: float | None = None


class FrugalExp(Experimenter):
    """Learns any wiring from few experiments: a tree from about as many as its tables have rows.

    Nodes may have any numbers of states, parents and children, and be probabilistic or not. A
    hidden node's number of states is an upper bound, if it was given. Experiments are asked in
    batches. If no model fits the answers, `fit` raises `InputError`, and `log_` keeps them.

    Parameters
    ----------
    structure : Structure or pgmpy network
    target, inputs : optional
        With a network, the part to learn; see `Structure.from_network`.
    max_experiments : int, optional
        Never exceeded; examples and the few settings that are asked again do not count.
        If it ends the work early, there is a warning and the best model so far;
        pass `log_` as `known` to go on. Where causes are shared, the default is 100,000.
    tolerance : float
        How far an answer may be from the truth: 1e-6 for answers printed with six decimals. For a
        numeric outcome, it is a share of the largest answer. Visible rounding is allowed for
        unasked, where no exact model fits.
    random_state : int or numpy Generator, optional

    Attributes
    ----------
    network_ : pgmpy network
    network_error_ : float
        The largest gap seen between `network_` and `predict_proba`. For a tree it is normally 0.
    report_ : Report
        Error on fresh settings, irrelevant inputs, unreached rows, and doubts about the wiring.
    log_ : pandas.DataFrame
        Each setting, its answer, and its round and kind.
    n_experiments_, n_rounds_ : int
        Distinct settings asked (examples and known answers not counted), and calls of the oracle.

    Examples
    --------
    >>> import hiddenwood as hw
    >>> structure = hw.Structure({"y": ["h", "c"], "h": ["a", "b"]})
    >>> def system(s):
    ...     return (((s.a == "1") & (s.b == "1")) | (s.c == "1")).astype(int)
    >>> learner = hw.FrugalExp(structure, random_state=0).fit(system)
    >>> learner.predict({"a": [1, 1], "b": [0, 1], "c": [0, 0]}).tolist()
    ['0', '1']
    """

    _takes_numbers = True
    _unit = 1.0  # of the errors: for a numeric outcome, what a chance of 1 stands for

    def __init__(
        self,
        structure: Structure | Network,
        *,
        target: str | None = None,
        inputs: Sequence[str] | None = None,
        max_experiments: int | None = None,
        tolerance: float = 1e-12,
        random_state: Seed = None,
    ) -> None:
        super().__init__(structure, target, inputs)
        self.max_experiments = max_experiments
        self.tolerance = tolerance
        self.random_state = random_state

    def fit(
        self,
        oracle: Oracle,
        examples: Settings | None = None,
        *,
        known: Settings | None = None,
        progress: bool = False,
    ) -> Self:
        """Run the experiments.

        Parameters
        ----------
        oracle : callable
            Takes settings; returns (rows, target states) probabilities, or a state name a row.
            For a numeric outcome, a number a row.
        examples : table of settings, optional
            Settings that occur naturally. Their answers serve as free counterexamples.
        known : optional
            An earlier `log_`, or settings with a column for the target. Only up to 8 are
            asked again, to check that the system is the same. With the same examples and
            `random_state`, the work picks up where it stopped.
        progress : bool
            Count the answers on standard error.
        """
        tolerance = max(check_share("tolerance", self.tolerance, zero=True), 1e-15)
        self._codec.tolerance, budget = tolerance, self._budget()
        settings, rng = self._examples(examples), generator(self.random_state)
        with self._experimenting(oracle, known, progress, budget) as log:
            nodes = self.structure.nodes
            attempt = best_attempt(
                lambda own, grown: self._learn(log, settings, own, grown, deepcopy(rng)),
                log,
                tolerance,
                [nodes.index(name) for name in self.structure.unstated_nodes],
            )
        result = attempt.result
        if isinstance(log, NumericLog):
            result, low, high = log.tightened(result)
            self._ends, self._unit = (low, high), log.span
        self._refuse_if_wrong(attempt, log)
        self._conclude(replace(attempt, result=result), settings)
        self._warn(result, log.everything()[1], attempt.chance_tolerance, len(settings))
        return self

    def _budget(self) -> int | None:
        budget = self.max_experiments
        return None if budget is None else check_count("max_experiments", budget, least=0)

    def _learn(
        self,
        log: AnswerLog,
        examples: Ints,
        tolerance: float,
        grown: frozenset[int],
        rng: np.random.Generator,
    ) -> Result:
        structure, on = self.structure, on_states(self.structure)
        check_table_sizes(structure, smallest_wiring(structure.wiring))
        open_nodes = {i for i, name in enumerate(structure.nodes) if name in structure.open_nodes}
        open_nodes |= grown
        return Learning(structure.wiring, log, examples, on, open_nodes, tolerance, rng).run()

    def _refuse_if_wrong(self, attempt: Attempt, log: AnswerLog) -> None:
        """No model is returned that contradicts an answer, but under a budget of the user's."""
        result = attempt.result
        if result.out_of_budget and self.max_experiments is not None:
            return
        if result.out_of_budget:
            fault = (
                f"The system was not learned in {log.n_experiments:,} experiments. Pass "
                "max_experiments to go further, or to take the best model so far."
            )
            if grown := [self.structure.nodes[node] for node in sorted(attempt.grown)]:
                fault += f" Check the wiring at {listing(grown)}, where two states were too few."
        elif attempt.contradicts_answers:
            fault = self._contradiction(result)
        elif isinstance(log, NumericLog) and (erased := _erased_by_markers(attempt, log)):
            raise InputError(erased)
        elif _is_wrongly_constant(attempt, log):
            raise InputError(
                "The answers differ, but by so little beside the tolerance that the model would "
                f"be constant. Pass a smaller tolerance. {_KEPT}"
            )
        else:
            return
        rounding = rounding_in(log)
        how = f"tolerance={rounding:.1g}" if rounding > attempt.tolerance else "tolerance"
        raise InputError(f"{fault} If the answers are rounded or imprecise, pass {how}. {_KEPT}")

    def _contradiction(self, result: Result) -> str:
        off = (
            f"The best model is off by up to {result.misfit * self._unit:.2g} on answered settings."
        )
        if not result.suspects:
            return (
                f"{off} No node was found at fault. Try another random_state, check the wiring, "
                "or use WiringLearner."
            )
        suspects = [self.structure.nodes[node] for node in result.suspects]
        closed = {*self.structure.hidden} - self.structure.open_nodes
        states = dict.fromkeys(name for name in suspects if name in closed)
        opening = f" Pass states={states!r:.200} to leave the count to the learner." * bool(states)
        return (
            f"The answers contradict the wiring at {listing(suspects)}: more states show there "
            "than are allowed. Either the node needs more states, or an input below it also acts "
            f"through another branch. {off}{opening}"
        )

    def _conclude(self, attempt: Attempt, examples: Ints) -> None:
        result = attempt.result
        self._keep(result.function, result.valid, examples, result.settled)
        self.network_error_, self.report_ = result.gap * self._unit, self._report(attempt)

    def _facts(self) -> dict[str, Any]:
        report = self.report_
        doubts = {
            "proved within": report.proved_within,
            "irrelevant inputs": report.irrelevant_inputs,
            "more states than expected at": report.suspects,
            "share of wrong settings, at most": report.most_wrong,
            "out of budget": report.out_of_budget,
        }
        checked = (
            {f"error on {report.n_fresh} fresh settings": report.error} if report.n_fresh else {}
        )
        return super()._facts() | checked | {name: each for name, each in doubts.items() if each}

    def _report(self, attempt: Attempt) -> Report:
        result = attempt.result
        names, errors = self.structure.nodes, result.fresh_errors * self._unit
        counts = (chain[-1].shape[1] for chain in result.valid.chains())
        return Report(
            error=float(errors.mean()) if len(errors) else math.nan,
            largest_error=result.misfit * self._unit if len(errors) else math.nan,
            n_fresh=len(errors),
            n_states=dict(zip(self.structure.hidden, counts, strict=False)),
            irrelevant_inputs=[self._codec.inputs[node] for node in result.irrelevant],
            unreached_rows={names[node]: count for node, count in result.unreached.items()},
            suspects=[names[node] for node in sorted({*result.suspects, *attempt.grown})],
            out_of_budget=result.out_of_budget,
            proved_within=result.proved_within,
            tolerance=attempt.tolerance,
            most_wrong=result.most_wrong,
        )

    def _warn(self, result: Result, answers: Floats, tolerance: float, n_examples: int) -> None:
        off = f"The model is off by up to {result.misfit * self._unit:.2g} on answered settings."
        off = off if len(answers) else "Nothing was answered, so it knows nothing."
        if not result.out_of_budget and result.misfit > max(
            rare_goal(answers, tolerance), ROUNDING
        ):
            warn(
                f"{off} Some outcomes are as rare as {rarest(answers):.2g}, and may be wrong in "
                "relative terms."
            )
        if result.out_of_budget:
            budget = self.max_experiments
            warn(
                f"The budget, max_experiments={budget}, ended before the system was "
                f"learned. This is the best model so far. {off} To go on without paying again, "
                "pass log_ as known."
            )
        if result.gap > (0 if self.structure.wiring.is_tree else _LARGE_GAP):
            warn(
                f"No valid tables were found for the learned function: network_ differs from "
                f"predict_proba by up to {self.network_error_:.2g}."
            )
        if not result.out_of_budget:
            self._warn_of_what_never_showed(result, answers, tolerance, n_examples)

    def _warn_of_what_never_showed(
        self, result: Result, answers: Floats, tolerance: float, n_examples: int
    ) -> None:
        unseen = [self.structure.nodes[node] for node in result.never_showed]
        saw_all = len(answers) == math.prod(len(self._codec.states[n]) for n in self._codec.inputs)
        advice = "" if saw_all else " If other settings matter, pass some as examples."
        if np.ptp(answers, axis=0).max() <= 2 * tolerance:
            warn(f"All {len(answers):,} settings got one answer, so the model is constant.{advice}")
        elif result.may_miss_states and not saw_all:
            warn(
                "The system has sharp rules, such as logic, caps or thresholds, and parts of it "
                f"may never have shown. The model was only checked, on {len(answers):,} settings, "
                f"and may be wrong at rare others.{advice}"
            )
        elif unseen and not saw_all and not n_examples:
            warn(
                f"No setting was found at which {listing(unseen)} changes the outcome, so the "
                f"model holds them constant.{advice}"
            )


def _is_wrongly_constant(attempt: Attempt, log: AnswerLog) -> bool:
    """Whether the model has one answer only, while the system's differ beyond their imprecision."""
    model_spread = np.ptp(attempt.result.function.tables[-1], axis=0).max()
    true_spread = np.ptp(log.everything()[1], axis=0).max()
    return bool(model_spread == 0 and true_spread > 2 * attempt.chance_tolerance)


def _erased_by_markers(attempt: Attempt, log: NumericLog) -> str:
    """The refusal, if some answers are so large that the usual ones have lost their digits."""
    sizes = np.unique(np.abs(log.numbers()))
    if not sizes.any():
        return ""
    # Each distinct answer counts once, so a marker is never usual, however often it comes.
    usual = np.quantile(sizes[sizes > 0], 0.25, method="higher")
    # The model is fitted to chances, and those may have lost the digits already.
    as_learned = log.low + log.everything()[1][:, 1] * log.span
    off = attempt.result.misfit * log.span + np.abs(as_learned - log.numbers()[:, 0]).max()
    excused = 10 * attempt.tolerance * sizes.max() if attempt.tolerance > EXACT else 0
    if off <= max(_LARGE_GAP * usual, excused):
        return ""
    return (
        f"Some answers, of up to {sizes.max():.2g}, dwarf the usual ones, of about {usual:.2g}, so "
        f"the model would be off by up to {off:.2g}. Give a marker such as 1e9 a value nearer the "
        "others, answer with the logarithm, or pass a tolerance that allows such errors."
    )
