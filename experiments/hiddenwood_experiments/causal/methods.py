"""The methods that `hiddenwood reproduce causal` compares.

A method is a function from a `Batch` to its predictions at `batch.test`, of shape
(runs, test rows, target states), with a line in `METHODS`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood.causal.bayes_net import as_distributions
from hiddenwood.causal.exact.answers import AnswerLog
from hiddenwood.causal.inference.passes import Pass
from hiddenwood.causal.model.observations import Observations, input_messages
from hiddenwood.causal.model.wiring import Wiring
from hiddenwood_adapters.causal.learners.latent import fit_latent
from hiddenwood_experiments.causal import neural
from hiddenwood_experiments.causal.runs import Batch, learn_frugally

_RESTARTS = 4


@dataclass(frozen=True)
class Spent:
    """The predictions of a method that runs its own experiments, and its answers used a run."""

    predicted: Floats
    n_answers: list[int]


@dataclass(frozen=True)
class Method:
    predict: Callable[[Batch], Floats | Spent] = field(repr=False)  # its repr varies by run
    costly: bool = False  # gets the smaller number of runs
    final_only: bool = False  # runs at the largest number of examples alone


def control_exp(batch: Batch) -> Floats:
    return np.stack([run.predicted for run in batch.runs])


def frugal_exp(batch: Batch) -> Spent:
    """The same examples, but experiments of its own."""
    logs = [AnswerLog(batch.wiring, batch.system.answer) for _ in batch.runs]
    predicted = [
        learn_frugally(batch.system, log, run.examples, batch.rng).predict(run.test)
        for run, log in zip(batch.runs, logs, strict=True)
    ]
    return Spent(np.stack(predicted), [len(log.kinds) for log in logs])


def constant(batch: Batch) -> Floats:
    """The mean answer among the observations."""
    means = as_distributions(batch.obs.counts.sum(axis=1, keepdims=True) + 1e-12)
    return np.repeat(means, batch.test.shape[1], axis=1)


def network(
    build: Callable[[Wiring, neural.Layers], neural.Network],
    training: neural.Training,
    batch: Batch,
    *,
    experiments: bool = False,
) -> Floats:
    data = batch.obs_exp if experiments else batch.obs
    return neural.train_and_predict(build, training, batch.wiring, data, batch.test, batch.rng)


def latent(method: str, batch: Batch, *, experiments: bool = False) -> Floats:
    """The Pyro model on the true structure. All runs and their restarts train as one batch."""
    data, n_runs = batch.obs_exp if experiments else batch.obs, len(batch.runs)
    if not data.counts.size:
        return constant(batch)
    repeated = Observations(data.settings.repeat(_RESTARTS, 0), data.counts.repeat(_RESTARTS, 0))
    fits = fit_latent(
        batch.wiring, repeated, method, n_fits=n_runs * _RESTARTS, max_iter=200, rng=batch.rng
    )
    best = fits.scores.reshape(n_runs, -1).argmax(axis=1) + _RESTARTS * np.arange(n_runs)
    tables = [table[best] for table in fits.tables]
    return np.asarray(
        Pass(batch.wiring, tables, input_messages(batch.wiring, batch.test)).target.mT
    )


def svm(batch: Batch) -> Floats:
    """Support vector regression with an RBF kernel, on each state's probability."""
    from sklearn.multioutput import MultiOutputRegressor
    from sklearn.svm import SVR

    features = batch.system.one_hot
    predicted = [
        MultiOutputRegressor(SVR(epsilon=0.005))
        .fit(features(run.observed), batch.system.answer(run.observed))
        .predict(features(run.test))
        for run in batch.runs
    ]
    return as_distributions(np.maximum(predicted, 1e-12))


_paper_mlp = partial(network, neural.perceptron([128, 128]), neural.PAPER)


def tuned(build: Callable[[Wiring, neural.Layers], neural.Network]) -> Callable[[Batch], Floats]:
    return partial(network, build, neural.TUNED)


METHODS = {
    "ControlExp": Method(control_exp),
    "FrugalExp": Method(frugal_exp),
    "Constant": Method(constant),
    "MLP (Obs)": Method(_paper_mlp),
    "MLP (Obs+Exp)": Method(partial(_paper_mlp, experiments=True)),
    "Tuned MLP (Obs)": Method(tuned(neural.perceptron([128, 128])), costly=True),
    "Pyro EM (Obs)": Method(partial(latent, "em"), costly=True),
    "Pyro EM (Obs+Exp)": Method(partial(latent, "em", experiments=True), costly=True),
    "Pyro SVI (Obs)": Method(partial(latent, "svi"), costly=True),
    "Pyro SVI (Obs+Exp)": Method(partial(latent, "svi", experiments=True), costly=True),
    "Mirrored network": Method(tuned(neural.mirrored_tree), costly=True, final_only=True),
    "Deeper MLP": Method(tuned(neural.perceptron([128] * 5)), costly=True, final_only=True),
    "Convolutional": Method(tuned(neural.convolutional), costly=True, final_only=True),
    "SVM": Method(svm, costly=True, final_only=True),
}
