"""The learner that is told no wiring."""

from collections.abc import Mapping
from itertools import count
from typing import Any

from hiddenwood.causal.exact.accuracy import EXACT
from hiddenwood.causal.exact.result import Result
from hiddenwood.causal.exact.task import Task
from hiddenwood.causal.exact.unwired import find_wiring
from hiddenwood.errors import InputError
from hiddenwood_adapters.causal.learners.frugal import FrugalExp
from hiddenwood_adapters.causal.numeric_inputs import axes_of
from hiddenwood_adapters.causal.priors import Prior
from hiddenwood_adapters.causal.structure import StateSpec, Structure, graph_of
from hiddenwood_adapters.randomness import Seed

MAX_INPUT_STATES = 600  # This is summed over the inputs. The work grows with its square.


class WiringLearner(FrugalExp):
    """Finds which inputs group together, how many states each group needs, and the tables.

    It is fitted as `FrugalExp` is. Examples matter more here: an input that changes the outcome at
    only a few settings is found through them.

    Parameters
    ----------
    states : mapping of node to list of names, count or Range; or a Structure
        The states of every input and of the target. Give ``float`` as the target's states if the
        outcome is a number. If this is a structure, its wiring is ignored.
    target : str
        Not needed with a structure.
    priors : mapping of input to probabilities, optional
    max_experiments : int, optional
        Never exceeded. For n inputs, the default is 5,000 + 10 n²,
        and 5,000 more if some are numbers.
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
    >>> learner = hw.WiringLearner(states, "y").fit(lambda s: (s.a + s.c) * s.b)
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
        tolerance: float = EXACT,
        random_state: Seed = 0,
    ) -> None:
        if isinstance(states, Structure):
            target, priors = target or states.target, priors or states.priors
            specs = graph_of(states)[1]
            states = {name: specs[name] for name in (*states.inputs, states.target)}
        if target is None:
            raise InputError("Name the target among the states.")
        flat = Structure.unwired(states, target, priors=priors)
        super().__init__(
            flat, max_experiments=max_experiments, tolerance=tolerance, random_state=random_state
        )
        total = sum(
            len(flat.states[name])
            for name, axis in zip(flat.inputs, axes_of(self._codec), strict=True)
            if not axis.is_ordered
        )
        if total > MAX_INPUT_STATES:
            raise InputError(
                f"The inputs have {total:,} states in all; the limit is {MAX_INPUT_STATES}."
            )

    def _learn(self, task: Task) -> Result:
        return find_wiring(task)

    def _structure_of(self, given: Structure, result: Result) -> Structure:
        """The wiring that was found, with its hidden nodes named "group1", "group2" and so on."""
        wiring = result.wiring
        assert wiring is not None
        unused = (name for n in count(1) if (name := f"group{n}") not in given.states)
        hidden = [next(unused) for _ in wiring.hidden]
        names = [*(given.inputs[node] for node in result.inputs), *hidden, given.target]
        _, given_states = graph_of(given)
        return Structure(
            {name: [names[p] for p in wiring.parents[node]] for node, name in enumerate(names)},
            {name: given_states.get(name, wiring.n_states[n]) for n, name in enumerate(names)},
            priors={name: prior for name, prior in given.priors.items() if name in names},
        )

    def _facts(self) -> dict[str, Any]:
        wiring = {name: parents for name, parents in self.structure_.parents.items() if parents}
        return {"wiring": wiring} | super()._facts()
