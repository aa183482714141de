"""`analyze`: a state's probability, what it depends on, and what brings it about."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from hiddenwood.errors import InputError
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.analysis import findings
from hiddenwood_adapters.causal.analysis.answers import Answers
from hiddenwood_adapters.causal.analysis.question import as_mapping, pose
from hiddenwood_adapters.causal.priors import Prior
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.formatting import notebook_card
from hiddenwood_adapters.networks.nodes import State

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def analyze(
    network: Network,
    target: str | None = None,
    *,
    state: State | None = None,
    priors: Mapping[str, Prior] | Literal["uniform", "examples"] | None = None,
    on: Mapping[str, State] | None = None,
) -> Analysis:
    """Ask a network how likely a state is, which inputs matter, and what brings it about.

    Parameters
    ----------
    network : pgmpy network, fitted learner or study
        The inputs are the target's causes that have no parents.
    target : str, optional
        By default, the one node without children.
    state : optional
        The target's state. By default, the one of two whose name means on, or failed; if the names
        do not say, it must be given. For a numeric outcome, ``"high"``; with ``"low"``, the best
        setting is that of the least value.
    priors : mapping of input to probabilities, "uniform" or "examples", optional
        A mapping is as for `Structure`, and replaces those in the network. "uniform" makes the
        states of every input equally likely, and for a range its values. "examples" gives an
        input that has no prior its frequencies among a learner's examples. A question that needs a
        missing prior is refused.
    on : mapping of node to state, optional
        Which of two states means on, where the names do not say; see `Analysis.on_states`.

    Examples
    --------
    >>> import hiddenwood as hw
    >>> wiring = {"y": ["h", "c"], "h": ["a", "b"]}
    >>> structure = hw.Structure(wiring, priors={name: [0.9, 0.1] for name in "abc"})
    >>> def system(s):
    ...     return (((s.a == "1") & (s.b == "1")) | (s.c == "1")).astype(int)
    >>> analysis = hw.analyze(hw.FrugalExp(structure).fit(system).network_)
    >>> round(analysis.probability, 3), [sorted(each) for each in analysis.cut_sets().events]
    (0.109, [['c'], ['a', 'b']])
    """
    question = pose(network, target, state, priors, on)
    if hasattr(network, "analysis_of"):  # A fit to noisy trials adds intervals.
        found: Analysis = network.analysis_of(question, state)
        return found
    return Analysis(question)


class Analysis(Answers):
    """What `analyze` returns. Each answer is worked out when it is first asked for.

    An answer that depends on something that was not given raises an `InputError`, which says what
    to pass.

    Attributes
    ----------
    target : str
    structure : Structure
        The target and its causes.
    caveats : list of str
        What learning the network, or reading its file, left open.
    """

    def summary(self, *, fixed: Mapping[str, Any] | None = None) -> str:
        """The main findings in a few sentences, as they open the page and the command's output.

        They give the probability or the mean, the most important input and the leading cut set. For
        a study, or if some inputs are `fixed`, they give the best setting. A finding that depends
        on something that was not given is left out.
        """
        self._check_fixed(fixed)
        parts: list[Any] = [
            findings.overall_value,
            findings.leading_input,
            findings.leading_cut_set,
        ]
        if hasattr(self, "interval"):
            parts = [findings.leading_input]
        if fixed or hasattr(self, "interval"):
            parts.insert(0, partial(findings.best_found, fixed=fixed))
        sentences = []
        for part in parts:
            with suppress(InputError):
                sentences.append(part(self))
        return " ".join(filter(None, sentences))

    def plot(self, *, path: PathLike | None = None) -> Figure:
        """Draw the leading inputs and cut sets. With `path`, also save it as PNG, SVG or PDF."""
        from hiddenwood_adapters.causal.analysis.report import draw
        from hiddenwood_adapters.figures import saved

        return saved(draw(self, is_alone=True), path)

    def save(self, path: PathLike, *, fixed: Mapping[str, Any] | None = None) -> None:
        """Write one HTML page: the `summary`, importance, formula, cut sets, wiring and priors.

        It has the best setting where there are no cut sets, or some inputs are `fixed`.
        """
        from hiddenwood_adapters.causal.analysis.report import write_report

        self._check_fixed(fixed)
        text = self.formula() if self._formula or self._question.noted else ""
        write_report(self, self._named_gates, self._formula, text, as_mapping("fixed", fixed), path)

    def _check_fixed(self, fixed: Mapping[str, Any] | None) -> None:
        """Refuse unknown inputs and states before anything is worked out."""
        self._coded("fixed", fixed)

    def __repr__(self) -> str:
        state = "" if self._question.state is None else f" = {self.state!r}"
        return f"<Analysis of {self.target!r}{state}>"

    def _repr_html_(self) -> str:
        facts: dict[str, Any] = {}
        title, leading = f"Analysis of {self.target}", None
        with suppress(InputError):
            title += f" = {self.state}"
            facts |= {"mean": self.mean} if self._is_numeric else {"probability": self.probability}
        facts["inputs"] = len(self._by_name)
        with suppress(InputError):
            facts["minimal cut sets"] = f"{self.n_cut_sets:,}"
        facts |= {"caveats": " ".join(self.caveats)} if self.caveats else {}
        try:
            leading = self.importance().head(10).dropna(axis=1, how="all").reset_index()
        except InputError as error:
            facts["importance"] = str(error)
        return notebook_card(title, facts, leading)
