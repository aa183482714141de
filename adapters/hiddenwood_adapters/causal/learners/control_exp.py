"""The 2019 paper's learner, on named structures."""

import math
from collections.abc import Sequence
from typing import Self

from hiddenwood.causal.exact.accuracy import EXACT
from hiddenwood.causal.exact.control_exp import control_exp
from hiddenwood.causal.exact.task import Task
from hiddenwood.errors import InputError, check_share, listing
from hiddenwood_adapters.aliases import Network, Oracle, Settings
from hiddenwood_adapters.causal.learners.experimenter import Experimenter
from hiddenwood_adapters.causal.learners.verdict import KEPT
from hiddenwood_adapters.causal.structure import Structure, check_table_sizes, check_tree
from hiddenwood_adapters.causal.tables import on_states


class ControlExp(Experimenter):
    """Learns a Boolean causal tree by controlled experiments, as published.

    The algorithm is that of Tadepalli, Barrie and Russell, "Learning Causal Trees with Latent
    Variables via Controlled Experimentation" (2019). `FrugalExp` needs far fewer experiments,
    and takes any numbers of states.

    Parameters
    ----------
    structure : Structure or pgmpy network
        Every node has two states. Of a network, only the wiring and states are used.
    target, inputs : optional
        With a network, the part to learn; see `Structure.from_network`.
    gamma : float
        A hidden node that moves the target's probability by no more is taken as constant.

    Attributes
    ----------
    network_ : pgmpy network, in control normal form
    log_ : pandas.DataFrame
        Each setting, its answer, and its round and kind.
    n_experiments_, n_rounds_ : int
        Distinct settings asked (examples not counted), and calls of the oracle.
    indistinguishable_ : list of str
        Hidden nodes that no example showed to matter. The model holds them constant.

    Examples
    --------
    >>> import hiddenwood as hw
    >>> structure = hw.Structure({"y": ["h", "c"], "h": ["a", "b"]})
    >>> def system(s):
    ...     return (((s.a == "1") & (s.b == "1")) | (s.c == "1")).astype(int)
    >>> examples = {"a": [0, 1, 1], "b": [0, 1, 0], "c": [0, 0, 1]}
    >>> hw.ControlExp(structure).fit(system, examples).predict_proba({"a": 0, "b": 1, "c": 1})
    array([[0., 1.]])
    """

    def __init__(
        self,
        structure: Structure | Network,
        *,
        target: str | None = None,
        inputs: Sequence[str] | None = None,
        gamma: float = EXACT,
    ) -> None:
        super().__init__(structure, target, inputs)
        check_tree(self.structure, "ControlExp")
        check_table_sizes(self.structure)
        self.gamma = gamma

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
        examples : table of settings
            Drawn from the settings that occur naturally. At least one is needed.
        known : optional
            An earlier `log_`, or settings with a column for the target. Up to 8 of them are
            asked again, to check that the system is the same.
        progress : bool
            Count the answers on standard error.
        """
        structure = self.structure
        if other := [name for name, states in structure.states.items() if len(states) != 2]:
            raise InputError(
                f"ControlExp needs a Boolean tree, with two states a node; not so "
                f"{listing(other)}. FrugalExp takes any numbers of states."
            )
        self._codec.tolerance = gamma = check_share("gamma", self.gamma, zero=True)
        settings = self._examples(examples)
        if not len(settings):
            raise InputError(
                "ControlExp finds its controls among examples, and got none. Pass some, as from "
                "draw_examples or --examples, or use FrugalExp, which needs none."
            )
        with self._experimenting(oracle, known, progress) as log:
            learned = control_exp(structure.wiring, log, settings, gamma)
            task = Task(structure.wiring, log, settings, on_states(structure), tolerance=gamma)
            self._add_wrong_rows(oracle, task, learned.net.predict, task.goal)
        if (misfit := task.misfit(learned.net)) > task.goal:
            raise InputError(
                f"The model would be off by up to {misfit:.2g} on answered settings. Pass more "
                "varied examples, or gamma if the answers are rounded. Or the wiring is wrong, and "
                f"FrugalExp tells where. {KEPT}"
            )
        self.indistinguishable_ = [structure.nodes[node] for node in learned.indistinguishable]
        caveats = []
        if self.indistinguishable_:
            caveats.append(
                f"No example distinguished {listing(self.indistinguishable_)}, so the model holds "
                "them constant. More varied examples may show an influence."
            )
        self._keep(structure, learned.net, learned.net, settings, caveats)
        return self


def examples_needed(structure: Structure, epsilon: float, delta: float) -> int:
    """The paper's bound on the number of examples: (k n / ε) ln(n / δ).

    Here n counts the nodes and k is the largest number of parents. The paper gives the bound
    without its constant, so take it as an order of magnitude. Far fewer usually do.

    Parameters
    ----------
    structure : Structure
        The tree to learn.
    epsilon : float
        The share of settings on which the model may be wrong.
    delta : float
        The chance that it is wrong on more.

    Examples
    --------
    >>> examples_needed(Structure({"y": ["h", "c"], "h": ["a", "b"]}), 0.1, 0.05)
    461
    """
    epsilon, delta = check_share("epsilon", epsilon), check_share("delta", delta)
    parents = structure.wiring.parents
    n_nodes, most_parents = len(parents), max(map(len, parents))
    return math.ceil(most_parents * n_nodes / epsilon * math.log(n_nodes / delta))
