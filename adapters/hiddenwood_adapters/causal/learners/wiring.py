"""The learner that is told no wiring."""

import math
from collections.abc import Mapping
from itertools import count
from typing import Any, Self

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.exact.answers import AnswerLog
from hiddenwood.causal.exact.result import Result
from hiddenwood.causal.exact.unwired import Discovery
from hiddenwood.errors import InputError, warn
from hiddenwood_adapters.aliases import Oracle, Settings
from hiddenwood_adapters.causal.learners.attempts import Attempt
from hiddenwood_adapters.causal.learners.frugal import FrugalExp
from hiddenwood_adapters.causal.priors import Prior
from hiddenwood_adapters.causal.structure import StateSpec, Structure, graph_of
from hiddenwood_adapters.causal.tables import on_states
from hiddenwood_adapters.randomness import Seed

MAX_INPUT_STATES = 600  # summed over the inputs; the work grows with its square
_BUDGET, _BUDGET_A_SQUARE = 5000, 10
_FEW_SETTINGS, _SOME_SETTINGS = 60, 200  # the fewer, the less even a true tree saves


class WiringLearner(FrugalExp):
    """Finds which inputs group together, how many states each group needs, and the tables.

    Parameters
    ----------
    states : mapping of node to list of names or count; or a Structure
        For every input and the target, whose ``float`` makes the outcome a number. Of a structure,
        the wiring is ignored.
    target : str
        Not needed with a structure.
    priors : mapping of input to probabilities, optional
    max_experiments : int, optional
        Never exceeded. For n inputs, the default is 5,000 + 10 n².
    tolerance : float
        How far an answer may be from the truth; for a number, as a share of the largest answer.
    random_state : int or numpy Generator, optional

    Attributes
    ----------
    structure_ : Structure
        The wiring found, without the inputs in ``report_.irrelevant_inputs``.

    It also has all that a fitted `FrugalExp` has.

    Examples
    --------
    >>> import hiddenwood as hw
    >>> states = {"a": [1, 2, 5], "b": [0, 3], "c": [1, 4], "idle": 2, "y": float}
    >>> learner = hw.WiringLearner(states, "y", random_state=0).fit(lambda s: (s.a + s.c) * s.b)
    >>> learner.structure_.parents["y"], learner.structure_.parents["group1"]
    (['group1', 'b'], ['a', 'c'])
    """

    def __init__(
        self,
        states: Mapping[str, StateSpec] | Structure,
        target: str | None = None,
        *,
        priors: Mapping[str, Prior] | None = None,
        max_experiments: int | None = None,
        tolerance: float = 1e-12,
        random_state: Seed = None,
    ) -> None:
        if isinstance(states, Structure):
            target, priors = target or states.target, priors or states.priors
            specs = graph_of(states)[1]
            states = {name: specs[name] for name in (*states.inputs, states.target)}
        if target is None:
            raise InputError("Name the target among the states.")
        self._given = Structure.unwired(states, target, priors=priors)
        if (total := sum(self._given.wiring.n_states[:-1])) > MAX_INPUT_STATES:
            raise InputError(
                f"The inputs have {total:,} states in all; the limit is {MAX_INPUT_STATES}."
            )
        super().__init__(
            self._given,
            max_experiments=max_experiments,
            tolerance=tolerance,
            random_state=random_state,
        )

    def fit(
        self,
        oracle: Oracle,
        examples: Settings | None = None,
        *,
        known: Settings | None = None,
        progress: bool = False,
    ) -> Self:
        """Run the experiments, as `FrugalExp.fit` does.

        Examples matter more here: an input that shows only rarely is found through them.
        """
        self.structure = self._given
        return super().fit(oracle, examples, known=known, progress=progress)

    def _budget(self) -> int:
        default = _BUDGET + _BUDGET_A_SQUARE * len(self._given.inputs) ** 2
        return default if (given := super()._budget()) is None else given

    def _learn(
        self,
        log: AnswerLog,
        examples: Ints,
        tolerance: float,
        grown: frozenset[int],
        rng: np.random.Generator,
    ) -> Result:
        on = on_states(self._given)
        self._found = Discovery(self._given.wiring, log, examples, on, tolerance, rng).run()
        return self._found.result

    def _contradiction(self, result: Result) -> str:
        return (
            "No wiring was found that fits the answers, so the system may have no tree structure. "
            "If you know its wiring, write it down and use FrugalExp."
        )

    def _conclude(self, attempt: Attempt, examples: Ints) -> None:
        given, wiring, kept = self._given, self._found.wiring, self._found.inputs
        unused = (name for n in count(1) if (name := f"group{n}") not in given.states)
        hidden = [next(unused) for _ in wiring.hidden]
        names = [*(given.inputs[node] for node in kept), *hidden, given.target]
        specs = {**dict(zip(names, wiring.n_states, strict=True)), **graph_of(given)[1]}
        self.structure = self.structure_ = Structure(
            {
                name: [names[p] for p in own]
                for name, own in zip(names, wiring.parents, strict=True)
            },
            {name: specs[name] for name in names},
            priors={name: prior for name, prior in given.priors.items() if name in names},
        )
        super()._conclude(attempt, examples[:, kept])

    def _warn(self, result: Result, answers: Floats, tolerance: float, n_examples: int) -> None:
        report, n_settings = self.report_, math.prod(self._given.wiring.n_states[:-1])
        if result.out_of_budget:
            ended = (
                f"The budget, max_experiments={self._budget()}, ended before a wiring was found; "
                "to go on, pass log_ as known."
            )
            off = f"off by {report.error:.2g} on average at {report.n_fresh} fresh settings"
            warn(
                f"{ended} The system may have no tree structure. This model is only a guess, and "
                f"is {off if report.n_fresh else 'untested'}. If the answers are rounded, say by "
                "how much with tolerance: for numbers, as a share of the largest. If "
                "they are noisy, write a wiring down and use Study."
            )
            return
        super()._warn(result, answers, tolerance, n_examples)
        n_free = answers.shape[1] - 1
        saving = 3 if n_settings > _SOME_SETTINGS else 1.3
        asked_most = _FEW_SETTINGS < n_settings < 2 * len(answers)
        if asked_most and saving * self._n_numbers() > n_settings * n_free:
            warn(
                f"The system has next to no tree structure: the model is little more than a table "
                f"of its {n_settings:,} settings, and says nothing of its insides. If the answers "
                "are noisy, write a wiring down and use Study."
            )

    def _n_numbers(self) -> int:
        return sum(len(table) * (table.shape[1] - 1) for table in self._fitted()[1].gate_tables)

    def _facts(self) -> dict[str, Any]:
        wiring = self.structure.parents
        return {"wiring": {n: own for n, own in wiring.items() if own}} | super()._facts()
