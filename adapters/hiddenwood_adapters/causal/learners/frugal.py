"""The learner that spends the fewest experiments, on named structures."""

from collections.abc import Sequence
from typing import Any, Self

from hiddenwood.causal.exact.accuracy import EXACT, FINEST
from hiddenwood.causal.exact.attempts import best_attempt
from hiddenwood.causal.exact.frugal import frugal_exp, smallest_wiring
from hiddenwood.causal.exact.numeric import NumericLog, tightened
from hiddenwood.causal.exact.result import Result
from hiddenwood.causal.exact.task import Task
from hiddenwood.errors import check_count, check_share
from hiddenwood_adapters.aliases import Network, Oracle, Settings
from hiddenwood_adapters.causal.learners.experimenter import Experimenter
from hiddenwood_adapters.causal.learners.report import report_of
from hiddenwood_adapters.causal.learners.verdict import caveats_of, check_result
from hiddenwood_adapters.causal.structure import Structure, check_table_sizes
from hiddenwood_adapters.causal.tables import on_states
from hiddenwood_adapters.randomness import Seed, generator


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
        The largest difference seen between `network_` and `predict_proba`. For a tree it is normally 0.
    report_ : Report
        Error on fresh settings, irrelevant inputs, unreached rows, and doubts about the wiring.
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

    _takes_numbers = True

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
            while True:
                attempt = best_attempt(self._learn, task)
                result = attempt.result
                if result.out_of_budget or attempt.contradicts_answers:
                    break
                if not self._add_wrong_rows(oracle, attempt.task, result.function, result.inputs):
                    break
        check_result(given, attempt, has_budget=budget is not None)

        if isinstance(log, NumericLog):
            result, self._ends = tightened(result, log)
        found = self._structure_of(result)
        self.network_error_, self.report_ = (
            result.table_error * log.unit,
            report_of(given, found, attempt),
        )
        settings = settings[:, [given.inputs.index(name) for name in found.inputs]]
        caveats = caveats_of(given, attempt)
        self._keep(found, result.function, result.net, settings, caveats, proved=result.settled)
        return self

    def _learn(self, task: Task) -> Result:
        check_table_sizes(self.structure, smallest_wiring(task.wiring))
        return frugal_exp(task)

    def _structure_of(self, result: Result) -> Structure:
        return self.structure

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
