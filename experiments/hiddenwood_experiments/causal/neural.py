"""Neural baselines in torch, each trained for a batch of runs at once.

Every parameter has a leading axis of runs. The loss is a sum over runs, and both optimisers act
element by element, so each run trains as it would alone.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import torch

from hiddenwood.arrays import Floats, Ints, batches
from hiddenwood.causal.model.observations import Observations
from hiddenwood.causal.model.wiring import Wiring

# Maps one-hot settings (runs, inputs, channels, rows) to logits (runs, target states, rows).
# Rows come last because products with a narrow last axis are slow.
Network: TypeAlias = Callable[[torch.Tensor], torch.Tensor]

_RUNS_AT_ONCE = 10  # more, and the activations fall out of the processor's cache


class Layers:
    """Makes dense layers, initialised as `torch.nn.Linear` is, and collects their parameters."""

    def __init__(self, n_runs: int, rng: np.random.Generator) -> None:
        self._n_runs, self._rng = n_runs, rng
        self.parameters: list[torch.Tensor] = []

    def dense(self, n_in: int, n_out: int) -> Network:
        weight, bias = self._parameter(n_out, n_in, n_in), self._parameter(n_out, 1, n_in)
        return lambda features: torch.baddbmm(bias, weight, features)

    def _parameter(self, height: int, width: int, fan_in: int) -> torch.Tensor:
        values = self._rng.uniform(-1, 1, (self._n_runs, height, width)) / math.sqrt(fan_in)
        self.parameters.append(torch.tensor(values, dtype=torch.float32, requires_grad=True))
        return self.parameters[-1]


@dataclass(frozen=True)
class Training:
    optimizer: Callable[[list[torch.Tensor]], torch.optim.Optimizer]
    epochs: int
    centred: bool  # whether inputs are -1 and 1, rather than 0 and 1


PAPER = Training(
    lambda weights: torch.optim.SGD(weights, 1.0, momentum=0.9, weight_decay=1e-3, fused=True),
    epochs=1000,
    centred=False,
)
TUNED = Training(
    lambda weights: torch.optim.Adam(weights, 0.01, weight_decay=3e-4, fused=True),
    epochs=300,
    centred=True,
)


def perceptron(widths: Sequence[int]) -> Callable[[Wiring, Layers], Network]:
    def build(wiring: Wiring, layers: Layers) -> Network:
        sizes = [wiring.n_inputs * _channels(wiring), *widths, wiring.n_states[-1]]
        *hidden, last = [layers.dense(*pair) for pair in pairwise(sizes)]

        def network(settings: torch.Tensor) -> torch.Tensor:
            features = settings.flatten(1, 2)
            for layer in hidden:
                features = layer(features).relu_()
            return last(features)

        return network

    return build


def mirrored_tree(wiring: Wiring, layers: Layers, width: int = 8) -> Network:
    """One small layer for each gate, wired as the tree is."""
    sizes = [_channels(wiring)] * wiring.n_inputs + [width] * len(wiring.gates)
    gates = [layers.dense(sum(sizes[p] for p in wiring.parents[g]), width) for g in wiring.gates]
    last = layers.dense(width, wiring.n_states[-1])

    def network(settings: torch.Tensor) -> torch.Tensor:
        features = list(settings.unbind(1))
        for node, gate in zip(wiring.gates, gates, strict=True):
            joined = torch.cat([features[parent] for parent in wiring.parents[node]], dim=1)
            features.append(gate(joined).tanh())
        return last(features[-1])

    return network


def convolutional(wiring: Wiring, layers: Layers, width: int = 32) -> Network:
    """Two convolutions of size and stride 2 along the inputs in tree order, then a dense layer."""
    length = math.ceil(wiring.n_inputs / 4) * 4
    order = torch.tensor(np.resize(wiring.below[wiring.target], length))
    filters = [layers.dense(2 * _channels(wiring), width), layers.dense(2 * width, width)]
    hidden, last = layers.dense(length // 4 * width, 64), layers.dense(64, wiring.n_states[-1])

    def network(settings: torch.Tensor) -> torch.Tensor:
        features = settings[:, order].transpose(1, 2)  # (runs, channels, positions, rows)
        for convolution in filters:
            pairs = torch.cat([features[:, :, 0::2], features[:, :, 1::2]], dim=1)
            features = convolution(pairs.flatten(2)).relu().unflatten(2, pairs.shape[2:])
        return last(hidden(features.flatten(1, 2)).relu())

    return network


def train_and_predict(
    build: Callable[[Wiring, Layers], Network],
    training: Training,
    wiring: Wiring,
    data: Observations,
    test: Ints,
    rng: np.random.Generator,
) -> Floats:
    """Each run's predictions at its `test` settings: (runs, rows, target states)."""
    predictions = []
    torch.set_flush_denormal(True)  # weight decay shrinks dead units into slow denormal numbers
    try:
        for runs in batches(len(test), _RUNS_AT_ONCE):
            layers = Layers(len(test[runs]), rng)
            network = build(wiring, layers)
            n_rows = data.counts[runs].any(axis=2).sum(axis=1).max()
            inputs = _one_hot(wiring, data.settings[runs, :n_rows], training.centred)
            _train(network, layers, training, inputs, data.counts[runs, :n_rows])
            with torch.no_grad():
                logits = network(_one_hot(wiring, test[runs], training.centred)).mT
            # A run that diverged has learned nothing, and counts as a uniform guess.
            predictions.append(logits.softmax(dim=-1).nan_to_num(1 / wiring.n_states[-1]).numpy())
    finally:
        torch.set_flush_denormal(False)
    return np.concatenate(predictions).astype(np.float64)


def _train(
    network: Network, layers: Layers, training: Training, inputs: torch.Tensor, answers: Floats
) -> None:
    """Full-batch descent on the KL loss, averaged over its elements as torch does by default."""
    if not answers.size:
        return
    n_elements = np.maximum(answers.sum(axis=(1, 2), keepdims=True), 1) * answers.shape[2]
    weights = torch.tensor(answers.mT / n_elements, dtype=torch.float32).contiguous()
    optimizer = training.optimizer(layers.parameters)
    for _ in range(training.epochs):
        optimizer.zero_grad()
        (-(weights * network(inputs).log_softmax(dim=1)).sum()).backward()
        optimizer.step()


def _channels(wiring: Wiring) -> int:
    return max(2, *wiring.n_states[: wiring.n_inputs]) - 1


def _one_hot(wiring: Wiring, settings: Ints, centred: bool) -> torch.Tensor:
    """The first state has no channel, so a Boolean input is a single number."""
    matches = settings.mT[:, :, None] == 1 + np.arange(_channels(wiring))[:, None]
    hot = torch.tensor(matches, dtype=torch.float32).contiguous()
    return 2 * hot - 1 if centred else hot
