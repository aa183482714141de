"""The learner that spends the fewest experiments, on named structures."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.bayes_net import two_states
from hiddenwood.causal.exact.accuracy import EXACT, FINEST
from hiddenwood.causal.exact.answers import all_certain
from hiddenwood.causal.exact.attempts import Attempt, best_attempt
from hiddenwood.causal.exact.frugal import frugal_exp, smallest_wiring
from hiddenwood.causal.exact.numeric import NumericLog, tightened
from hiddenwood.causal.exact.rare_outcomes import Predict, misses_a_rare_outcome
from hiddenwood.causal.exact.result import Result
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.exact.thresholds.conclusion import conclude
from hiddenwood.causal.exact.thresholds.model import Model
from hiddenwood.causal.exact.thresholds.moving import ThresholdMoves
from hiddenwood.causal.exact.thresholds.search import (
    Finding,
    default_budget,
    is_worth_a_guess,
    search,
)
from hiddenwood.errors import check_count, check_share
from hiddenwood_adapters.aliases import Network, Oracle, Settings
from hiddenwood_adapters.causal.learned import named_formula
from hiddenwood_adapters.causal.learners.experimenter import Experimenter
from hiddenwood_adapters.causal.learners.report import report_of
from hiddenwood_adapters.causal.learners.verdict import (
    caveats_of,
    caveats_of_finding,
    check_finding,
    check_result,
    moving_threshold,
)
from hiddenwood_adapters.causal.numeric_inputs import (
    NumberCodec,
    axes_of,
    cells_of,
    codec_of,
    with_bands,
)
from hiddenwood_adapters.causal.settings import is_matched
from hiddenwood_adapters.causal.structure import Structure, check_table_sizes
from hiddenwood_adapters.causal.tables import check_gaps, on_states
from hiddenwood_adapters.randomness import Seed, generator


class FrugalExp(Experimenter):
    """Learns any wiring from few experiments: a tree from about as many as its tables have rows.

    Nodes may have any numbers of states, parents and children, and be probabilistic or not. A
    hidden node's number of states is an upper bound, if it was given. Experiments are asked in
    batches. If no model fits the answers, `fit` raises `InputError`, and `log_` keeps them.

    An input may be a `Range`. Its thresholds are then found, and the bands between them are its
    states. A number may also rise or fall along straight lines. A list of more than 16 numbers in
    order is searched in the same way.

    Parameters
    ----------
    structure : Structure or pgmpy network
    target, inputs : optional
        With a network, the part to learn; see `Structure.from_network`.
    max_experiments : int, optional
        Never exceeded; examples and the few settings that are asked again do not count.
        If it ends the work early, there is a warning and the best model so far;
        pass `log_` as `known` to go on. Where causes are shared, the default is 100,000,
        and with n inputs of which some are numbers, it is 10,000 + 10 n².
    tolerance : float
        How far an answer may be from the truth: 1e-6 for answers printed with six decimals. For a
        numeric outcome, it is a share of the largest answer. Visible rounding is allowed for
        unasked, where no exact model fits.
    random_state : int or numpy Generator, optional

    Attributes
    ----------
    network_ : pgmpy network
    network_error_ : float
        The largest difference seen between `network_` and `predict_proba`. It is normally 0.
    report_ : Report
        Error on fresh settings, irrelevant inputs, unreached rows, and doubts about the wiring.
    bands_ : dict
        The thresholds of each numeric input: where its effect jumps or bends. Where the input has
        steps, a jump's threshold is the first value after it.
    caveats_ : list of str
        What the experiments left open. Each is also a warning.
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
    >>> learner = hw.FrugalExp(structure).fit(system)
    >>> learner.predict({"a": [1, 1], "b": [0, 1], "c": [0, 0]}).tolist()
    ['0', '1']
    """

    _takes_numbers = _takes_ranges = True

    def __init__(
        self,
        structure: Structure | Network,
        *,
        target: str | None = None,
        inputs: Sequence[str] | None = None,
        max_experiments: int | None = None,
        tolerance: float = EXACT,
        random_state: Seed = 0,
    ) -> None:
        super().__init__(structure, target, inputs)
        self._codec = codec_of(self.structure, structure.nodes, lists=True)
        self._log_dtype = np.float64 if isinstance(self._codec, NumberCodec) else None
        self._model: Model | None = None  # It predicts, if the fit found thresholds or a formula.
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
        given, budget = self.structure, self.max_experiments
        if budget is not None:
            budget = check_count("max_experiments", budget, least=0)
        tolerance = max(check_share("tolerance", self.tolerance, zero=True), FINEST)
        self._codec.tolerance = tolerance
        settings, seed = self._examples(examples), int(generator(self.random_state).integers(2**62))
        open_nodes = frozenset(map(given.nodes.index, given.open_nodes))
        may_grow = frozenset(map(given.nodes.index, given.unstated_nodes))
        with self._experimenting(oracle, known, progress, budget) as log:
            on = on_states(given)
            task = Task(given.wiring, log, settings, on, open_nodes, tolerance, seed, may_grow)
            outcome = self._search(oracle, task) or self._learn_tables(oracle, task)
        self._model = self.formula_ = None
        self.bands_: dict[str, list[float]] = {}
        if isinstance(outcome, Finding):
            self._keep_finding(task, outcome, has_budget=budget is not None)
        else:
            self._keep_attempt(outcome, has_budget=budget is not None)
        return self

    def predict_proba(self, settings: Settings) -> Floats:
        """The target's distribution at each setting: (rows, target states).

        A null input is averaged over, under its prior. Without one, it is refused.
        """
        if self._model is None:
            return super().predict_proba(settings)
        answers = self._answers(self._model, settings)
        if self._ends is None:
            return answers
        high = np.clip((answers - self._ends[0]) / (self._ends[1] - self._ends[0]), 0, 1)
        return two_states(high)

    def predict(self, settings: Settings) -> Any:
        """The target's most likely state at each setting; or the number of a numeric outcome.

        A range takes any of its values, and refuses all others.
        """
        if self._model is None or self._ends is None:
            return super().predict(settings)
        return self._answers(self._model, settings)[:, 0]

    def _answers(self, model: Model, settings: Settings) -> Floats:
        self._fitted()
        codes = self._codec.encode(settings, gaps=True)
        values = np.where(is_matched(codes), codes, np.nan)
        check_gaps(self.structure_, cells_of(values, model.bands)[:, [*model.inputs]])
        return model(values)

    def _search(self, oracle: Oracle, task: Task) -> Finding | None:
        """The thresholds of numeric inputs, and a model. Without such inputs, a formula or None."""
        is_guess = not isinstance(self._codec, NumberCodec)
        if is_guess and not is_worth_a_guess(task, is_wired=self.structure.is_wired):
            return None
        if not is_guess:
            task.log.default_budget(default_budget(task.wiring.n_inputs))
        while True:
            try:
                finding = search(task, axes_of(self._codec), self._learn, is_guess=is_guess)
            except ThresholdMoves as error:
                raise moving_threshold(self.structure.inputs[error.node]) from None
            if not finding.is_verified:
                # A guess that has not failed is still the best model when the budget ends.
                is_unrefuted = task.log.was_cut and not finding.is_rough
                return finding if is_unrefuted or not is_guess else None
            if not self._is_refuted(oracle, task, finding.model, finding.grid.goal):
                return replace(finding, is_verified=not task.log.was_cut)

    def _learn_tables(self, oracle: Oracle, task: Task) -> Attempt:
        log = task.log

        def predict(settings: Floats) -> Floats:
            chances = result.function.predict(settings[:, result.inputs or slice(None)])
            return log.in_given_form(chances)

        while True:
            attempt = best_attempt(self._learn, task)
            result = attempt.result
            if result.out_of_budget or attempt.contradicts_answers:
                return attempt
            # In a given deterministic wiring, a proof or the conformance tests cover the borders.
            is_covered = self.structure.is_wired and all_certain(log.answers)
            with_borders = result.may_miss_states or not is_covered
            goal = attempt.task.goal * log.unit
            if not self._is_refuted(oracle, attempt.task, predict, goal, with_borders):
                return replace(attempt, result=replace(result, out_of_budget=log.was_cut))

    def _is_refuted(
        self, oracle: Oracle, task: Task, predict: Predict, goal: float, with_borders: bool = True
    ) -> bool:
        """The last tests of a model of any kind. Answers that it gets wrong are left in the log."""
        if self._add_wrong_rows(oracle, task, predict, goal):
            return True
        axes = axes_of(self._codec)
        return misses_a_rare_outcome(task.log, axes, predict, goal, with_borders=with_borders)

    def _keep_attempt(self, attempt: Attempt, *, has_budget: bool) -> None:
        given, result, log = self.structure, attempt.result, attempt.task.log
        check_result(given, attempt, has_budget=has_budget)
        if isinstance(log, NumericLog):
            result, self._ends = tightened(result, log)
        found = self._structure_of(given, result)
        self.network_error_ = result.table_error * log.unit
        self.report_ = report_of(
            given, found, result, log.unit, attempt.tolerance, attempt.suspects
        )
        examples = attempt.task.examples[:, [given.inputs.index(name) for name in found.inputs]]
        caveats = caveats_of(given, attempt)
        self._keep(found, result.function, result.net, examples, caveats, proved=result.settled)

    def _keep_finding(self, task: Task, finding: Finding, *, has_budget: bool) -> None:
        given, names, axes = self.structure, self.structure.inputs, finding.grid.axes
        check_finding(given, finding, has_budget=has_budget)
        conclusion = conclude(task, finding, self._learn, is_wired=given.is_wired)
        caveats = caveats_of_finding(given, finding, conclusion)
        model, result = conclusion.model, conclusion.result
        banded = with_bands(given, self._codec, model.bands)
        found = self._structure_of(banded, result)
        self._ends, self.network_error_ = model.ends, result.table_error
        self.report_ = replace(
            report_of(given, found, result, 1, max(finding.grid.tolerance, task.tolerance), ()),
            precision={n: a.step for n, a in zip(names, axes, strict=True) if n in given.ranges},
            widest_missed={names[node]: width for node, width in conclusion.untested.items()},
        )
        self.bands_ = {names[node]: model.bands[node].thresholds for node in conclusion.untested}
        if model.formula is not None:
            self.formula_ = named_formula(model.formula, banded)
        examples = cells_of(task.examples, model.bands)[:, [*model.inputs]]
        lists = (n for n in model.inputs if axes[n].is_ordered and names[n] not in given.ranges)
        shares = {names[node]: axes[node].prior(model.bands[node]) for node in lists}
        self._keep(found, result.function, result.net, examples, caveats, shares=shares)
        self._model = replace(model, function=self.function_)

    def _learn(self, task: Task) -> Result:
        check_table_sizes(self.structure, smallest_wiring(task.wiring))
        return frugal_exp(task)

    def _structure_of(self, given: Structure, result: Result) -> Structure:
        return given

    def _facts(self) -> dict[str, Any]:
        report = self.report_
        doubts = {
            "thresholds": self.bands_,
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
