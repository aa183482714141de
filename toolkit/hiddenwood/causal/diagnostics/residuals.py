"""Tests of what a fit leaves over. Each allows for the part that the fit could absorb."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve
from scipy.special import chdtrc, chdtri, ndtri

from hiddenwood.arrays import Bools, Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.fit import logits as lg
from hiddenwood.causal.fit.laplace import prior_precision, root_of
from hiddenwood.causal.model.observations import Observations

_MOST_ENTRIES, _MOST_PAIRS, _SIMULATIONS = 2**23, 2000, 400
_POWER = 0.8


@dataclass(frozen=True)
class Pairs:
    """Tests of whether two inputs' states, together, change the outcome's odds."""

    p_value: float  # the least, corrected for their number
    strongest: tuple[int, int] | None
    errors: Floats  # the standard error of each one's log odds ratio
    n_tests: int

    def detectable(self, level: float) -> float | None:
        """The odds ratio that a test at this level finds four times in five, for a usual pair."""
        if not self.n_tests:
            return None
        reach = np.sqrt(chdtri(1, level / self.n_tests)) + ndtri(_POWER)
        return float(np.exp(min(reach * np.median(self.errors), 30)))


class Residuals:
    """Of outcomes alone. With k target states, each setting has k - 1, as in `whitened`."""

    def __init__(self, mode: BayesNet, trials: Observations) -> None:
        self._wiring = wiring = mode.wiring
        most = _MOST_ENTRIES // (lg.n_logits(wiring) * wiring.n_states[-1])
        self._kept = np.random.default_rng(0).permutation(len(trials.settings))[:most]
        self._settings = trials.settings[self._kept, : wiring.n_inputs]
        self._counts = trials.counts[self._kept]
        tree = mode.with_priors(trials.priors) if trials.priors else mode
        predicted, slopes = lg.jacobian(tree, self._settings)
        self._predicted = predicted
        roots = np.sqrt(self._counts.sum(axis=1))[:, None]
        self._vectors = lg.whitened(predicted, slopes) * roots[:, :, None]
        self._flat = self._vectors.reshape(-1, slopes.shape[2])
        root = root_of(self._flat.T @ self._flat + prior_precision(mode))
        self._pulls = cho_solve((root, True), self._flat.T).T  # of each residual on the fit
        self._raw = (lg.whitened(predicted, self._counts[:, :, None])[:, :, 0] / roots).ravel()
        self._left = self._raw - self._absorbed(self._raw)
        later = predicted[:, ::-1].cumsum(axis=1)[:, ::-1]
        self._by_logit = roots * np.sqrt(predicted[:, :-1] * later[:, 1:] / later[:, :-1])

    def fit(self) -> float:
        """The p-value of a chi-square over the repeated settings, whose law is simulated."""
        totals = self._counts.sum(axis=1).round().astype(np.int64)
        if not (repeated := totals > 1).any():
            return 1.0
        taken = (self._pulls * self._flat).sum(axis=1).reshape(len(totals), -1)
        free, predicted = 1 - taken.mean(axis=1)[repeated], self._predicted[repeated]
        expected = predicted * totals[repeated, None]

        def misfit(counts: Floats) -> Floats:
            return np.asarray(((counts - expected) ** 2 / (expected + 1)).sum(axis=-1))

        shares, rng = predicted / predicted.sum(axis=1, keepdims=True), np.random.default_rng(0)
        drawn = np.array(
            [misfit(rng.multinomial(totals[repeated], shares)) for _ in range(_SIMULATIONS)]
        )
        offsets = drawn - drawn.mean(axis=0)
        moments = [drawn.mean(axis=0) @ free, *((offsets**k).mean(axis=0) @ free for k in (2, 3))]
        # The one more is for the prior's pull, which shows even where the fit is free to follow.
        return _tail(misfit(self._counts[repeated]).sum() - 1, *moments)

    def pairs(self) -> Pairs:
        wiring, (inputs, marks) = self._wiring, self._marks
        feeds = np.array([[n in wiring.parents[g] for g in wiring.gates] for n in inputs])
        first, second = np.nonzero(np.triu(~(feeds @ feeds.T)))
        marks = marks - marks.mean(axis=0)  # so that a product is no main effect
        weights = (self._by_logit * self._left.reshape(self._by_logit.shape)).T
        raw = np.abs([(marks.T * own @ marks)[first, second] for own in weights])
        if not raw.size:
            return Pairs(1.0, None, np.empty(0), 0)
        most = max(1, min(_MOST_PAIRS, _MOST_ENTRIES // len(self._raw)))
        order = np.argsort(-raw.ravel())
        order = np.concatenate([order[: most // 2], order[most // 2 :: 1 + 2 * raw.size // most]])
        questions, pairs = np.unravel_index(order, raw.shape)
        together = marks[:, first[pairs]] * marks[:, second[pairs]]
        chosen = np.eye(len(weights))[:, questions] * self._by_logit[:, :, None]
        features = (chosen * together[:, None]).reshape(len(self._raw), -1)
        beyond = features - self._absorbed(features)
        expected = (features * beyond).sum(axis=0) + 1e-9
        # Rare outcomes make the score's tails heavy. Its observed size guards against that.
        seen = self._single_squares @ beyond**2
        statistics = (self._left @ features) ** 2 / (np.maximum(expected, seen) + 0.1)
        pair = pairs[statistics.argmax()]
        p_value = min(1.0, chdtrc(1, statistics.max()) * raw.size)
        return Pairs(p_value, (inputs[first[pair]], inputs[second[pair]]), expected**-0.5, raw.size)

    def edges(self) -> dict[tuple[int, int], float]:
        """For each input and each gate that it is no parent of, a score test's p-value."""
        wiring, found = self._wiring, dict[tuple[int, int], float]()
        left = self._left.reshape(self._by_logit.shape)
        for input_, rows in zip(self._marks[0], self._marks[1].T > 0, strict=True):
            own = self._vectors[rows].reshape(-1, self._flat.shape[1])
            fitted = self._pulls.reshape(self._vectors.shape)[rows].reshape(own.shape)
            score = left[rows].ravel() @ own
            seen = self._single_squares.reshape(left.shape)[rows].reshape(-1, 1)
            for gate, block in lg.blocks(wiring).items():
                if input_ in wiring.parents[gate] or block.start == block.stop:
                    continue
                part = own[:, block]
                variance = part.T @ (part * (1 + seen / 4)) - (part.T @ fitted) @ (own.T @ part)
                variance += 0.1 * np.eye(len(variance))
                p_value = chdtrc(
                    len(variance), score[block] @ np.linalg.solve(variance, score[block])
                )
                p_value *= wiring.n_states[input_] - 1
                found[input_, gate] = min(p_value, found.get((input_, gate), 1.0))
        return found

    def difference(self, is_apart: Bools) -> float:
        """The p-value of the rows that are apart having other tables, or other odds by input."""
        marks = self._marks[1]
        plain = np.column_stack([np.ones(len(marks)), marks - marks.mean(axis=0)])
        shifts = np.einsum("rq,qk,rf->rqkf", self._by_logit, np.eye(self._by_logit.shape[1]), plain)
        kinds = [each.reshape(*self._by_logit.shape, -1) for each in (shifts, self._vectors)]
        features = np.dstack([each / (np.linalg.norm(each) + 1e-300) for each in kinds])
        features = (features * is_apart[self._kept, None, None]).reshape(len(self._raw), -1)
        sizes, axes = np.linalg.eigh(features.T @ (features - self._absorbed(features)))
        sizes = np.maximum(sizes, 0)
        weights = 1 / (sizes + sizes.max() / 4 + 1e-300)  # the best known direction must not rule
        statistic, shares = (self._left @ features @ axes) ** 2 @ weights, sizes * weights
        return _tail(statistic, shares.sum(), 2 * (shares**2).sum(), 8 * (shares**3).sum())

    def _absorbed(self, vectors: Floats) -> Floats:
        return np.asarray(self._pulls @ (self._flat.T @ vectors))

    @cached_property
    def _marks(self) -> tuple[Ints, Floats]:
        """For each state but an input's first: that input, and the rows that have it."""
        counts = np.array(self._wiring.n_states[: self._wiring.n_inputs]) - 1
        inputs = np.repeat(np.arange(len(counts)), counts)
        states = np.concatenate([np.arange(1, count + 1) for count in counts])
        return inputs, 1.0 * (self._settings[:, inputs] == states)

    @cached_property
    def _single_squares(self) -> Floats:
        """The mean square of each row's residuals, taken one outcome at a time."""
        one_each = np.broadcast_to(
            np.eye(self._counts.shape[1]), (*self._counts.shape, self._counts.shape[1])
        )
        shares = self._counts / self._counts.sum(axis=1, keepdims=True)
        return np.asarray(
            (lg.whitened(self._predicted, one_each) ** 2 @ shares[:, :, None]).ravel()
        )


def _tail(value: float, mean: float, variance: float, third: float) -> float:
    """Of the shifted and scaled chi-square that has these central moments."""
    if variance <= 1e-12:
        return 1.0
    freedom = 8 * variance**3 / max(third, 1e-3 * variance**1.5) ** 2
    return float(
        chdtrc(freedom, max(0, freedom + (value - mean) * np.sqrt(2 * freedom / variance)))
    )
