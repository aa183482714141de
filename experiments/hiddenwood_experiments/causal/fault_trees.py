"""Random fault trees with shared events, wide gates, and the settings that test a model of one."""

from collections.abc import Callable

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.bayes_net import BayesNet, two_states
from hiddenwood.causal.model.settings import across_the_boundary
from hiddenwood.chains import Counting
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_experiments.causal.families import System

ODDITIES = ("negated inputs", "an XOR", "a noisy row")


def fault_tree(n_inputs: int, rng: np.random.Generator, oddity: str | None = None) -> System:
    """Gates of two to five parents. A third are k-of-n, and a third also take a shared event.

    An `oddity` negates a fifth of the inputs, or changes one gate to XOR or in one of its rows.
    """
    loose = [f"x{i}" for i in range(n_inputs)]
    used: list[str] = []
    parents: dict[str, list[str]] = {}
    while len(loose) > 1:
        rng.shuffle(loose)
        own, loose = (loose[: (size := int(rng.integers(2, 5)))], loose[size:])
        shared = [str(rng.choice(used))] if used and rng.random() < 1 / 3 else []
        parents[name := f"g{len(parents)}"] = own + shared
        loose, used = [*loose, name], used + own
    structure = Structure(parents)
    wiring, tables = structure.wiring, []
    negated = (rng.random(len(wiring.parents)) < 0.2) & (oddity == "negated inputs")
    negated[wiring.n_inputs :] = False
    odd = rng.choice(wiring.gates)
    for node in wiring.gates:
        counts = np.arange(len(wiring.parents[node]) + 1)
        k = rng.choice([1, counts[-1], rng.integers(min(2, counts[-2]), counts[-1])])
        truth = counts % 2 == 1 if node == odd and oddity == "an XOR" else counts >= k
        signs = negated[list(wiring.parents[node])]
        tables.append(Counting(tuple(signs.tolist()), tuple(truth.tolist())).table())
        if node == odd and oddity == "a noisy row":
            row = rng.integers(len(tables[-1]))
            tables[-1][row] = 0.8 * tables[-1][row] + 0.1
    return System.of(structure, BayesNet.of(wiring, tables), np.zeros(n_inputs, dtype=np.int64))


def k_of_n(n_inputs: int, rng: np.random.Generator) -> System:
    k = rng.integers(1, n_inputs + 1)
    return _one_gate(n_inputs, lambda settings: 1.0 * (settings.sum(axis=1) >= k))


def noisy_or(n_inputs: int, rng: np.random.Generator) -> System:
    """Each parent acts with a chance from U(0.1, 0.9), and the leak is from U(0.01, 0.1)."""
    misses, leak = rng.uniform(0.1, 0.9, n_inputs), rng.uniform(0.01, 0.1)
    return _one_gate(n_inputs, lambda settings: 1 - (1 - leak) * (misses**settings).prod(axis=1))


def _one_gate(n_inputs: int, chance: Callable[[Ints], Floats]) -> System:
    structure = Structure({"y": [f"x{i}" for i in range(n_inputs)]})
    return System(
        structure,
        lambda settings: two_states(chance(settings)),
        np.zeros(n_inputs, dtype=np.int64),
    )


def boundary_settings(system: System, n_pairs: int, rng: np.random.Generator) -> Ints:
    """Pairs of Boolean settings that are one input apart, and mostly have different answers.

    Random settings of a fault tree nearly all fail, and prove nothing. Each pair here is found by
    bisection, on a random path from a natural setting or from all off to its opposite.
    """
    starts = system.draw(n_pairs, rng).astype(bool) & (rng.random((n_pairs, 1)) < 0.5)
    pairs = across_the_boundary(lambda on: system.answer(on.astype(int))[:, 1], starts, rng)
    return np.concatenate(pairs).astype(int)
