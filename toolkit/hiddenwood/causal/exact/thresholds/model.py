"""A model of a system whose inputs may be numbers: their bands, and a function of those."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hiddenwood.arrays import Floats, batches
from hiddenwood.causal.bands import Bands
from hiddenwood.causal.bayes_net import BayesNet, as_distributions
from hiddenwood.causal.formula import Decision, Formula, answers_of
from hiddenwood.causal.inference.passes import ENTRIES_A_BATCH


@dataclass(frozen=True)
class Model:
    """Bands with a formula, a network or both. The formula is preferred, as it loses no digits."""

    bands: Sequence[Bands]  # for each given input
    formula: Formula | None = None
    function: BayesNet | None = None
    inputs: Sequence[int] = ()  # the given inputs that the network has, in its order
    ends: tuple[float, float] | None = None  # of the network's range, if the outcome is a number

    def __call__(self, settings: Floats) -> Floats:
        """What an oracle would answer, (rows, columns). A NaN follows the network's prior."""
        n_entries = sum(map(len, self.bands))
        parts = batches(len(settings), max(64, ENTRIES_A_BATCH // n_entries))
        return np.concatenate([self._answers(settings[part]) for part in parts])

    def _answers(self, settings: Floats) -> Floats:
        is_gap = np.isnan(settings)
        pairs = zip(self.bands, np.nan_to_num(settings).T, strict=True)
        messages = [bands.weights(values) for bands, values in pairs]
        for node, prior in zip(
            self.inputs, self.function.priors if self.function else (), strict=True
        ):
            messages[node][:, is_gap[:, node]] = prior[:, None]
        if self.formula is None:
            return self._by_network(messages)
        answers = answers_of(self.formula, messages)
        # A decision is not linear in its inputs, so only the network can average it over a gap.
        if (
            isinstance(self.formula, Decision)
            and (rows := is_gap[:, [*self.inputs]].any(axis=1)).any()
        ):
            answers[rows] = self._by_network([message[:, rows] for message in messages])
        return answers

    def _by_network(self, messages: Sequence[Floats]) -> Floats:
        assert self.function is not None
        chances = self.function.predict_mixed([messages[node] for node in self.inputs])
        return as_distributions(chances) if self.ends is None else (chances @ self.ends)[:, None]


def distances(first: Floats, second: Floats) -> Floats:
    """Between two answers in each row: the total variation, or the difference of two numbers."""
    return np.asarray(np.abs(first - second).sum(axis=1) / min(first.shape[1], 2))
