"""The speed of the causal side: the oracle, the learners and the network readers."""

import gzip
import io
from functools import partial
from importlib import resources
from typing import Any

import numpy as np

import hiddenwood as hw
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood.causal.fit.mode import fit_mode
from hiddenwood.causal.model.observations import Observations
from hiddenwood_adapters.causal.learned import learned_network
from hiddenwood_experiments.causal.families import sensitive_tree
from hiddenwood_experiments.runner import Measurements, seeded
from hiddenwood_experiments.timing import compared

_NOISY_XOR = np.array([[0.995, 0.005], [0.005, 0.995]])[[0, 1, 1, 0]]


def measure(quick: bool) -> Measurements:
    readers = [_reader(name) for name in (("alarm",) if quick else ("munin", "diabetes"))]
    learners = [*_frugal(64 if quick else 1024), _chain(16 if quick else 256)]
    return [_oracle(), *learners, _choosing(16 if quick else 64), *readers]


def _oracle(n_settings: int = 1000) -> dict[str, Any]:
    from pgmpy.inference import VariableElimination

    tree = sensitive_tree(64, seeded(0))
    network, settings = tree.network, tree.frame(tree.draw(n_settings, seeded(1)))
    one = settings.iloc[0].to_dict()

    def with_pgmpy() -> object:
        return VariableElimination(network.do(list(one))).query(["y"], one, show_progress=False)

    row = compared(
        "DoOracle, a setting",
        "64 inputs",
        partial(hw.DoOracle(network, "y"), settings),
        "pgmpy",
        with_pgmpy,
    )
    return row | {key: row[key] / n_settings for key in ("seconds", "ratio")}


def _frugal(n_inputs: int) -> Measurements:
    """Time FrugalExp beside a quarter of the inputs, whose settings hold 16 times fewer cells."""

    def learning(size: int) -> Any:
        system = sensitive_tree(size, seeded(size))
        examples = system.frame(system.draw(20, seeded(2)))
        return partial(hw.FrugalExp(system.structure, random_state=0).fit, system.oracle, examples)

    return [
        compared(
            "FrugalExp",
            f"{n:,} inputs",
            learning(n),
            f"{n // 4} inputs",
            learning(n // 4),
            repeats=1,
        )
        for n in (n_inputs, n_inputs // 4)
    ]


def _chain(n_inputs: int) -> dict[str, Any]:
    """The same gates in a chain, where each takes a round, and in a balanced tree."""

    def learning(*, is_chain: bool) -> Any:
        names, parents = [f"x{n}" for n in range(n_inputs)], dict[str, list[str]]()
        while len(names) > 1:
            parents[gate := f"g{len(parents)}"] = names[:2]
            names = [gate, *names[2:]] if is_chain else [*names[2:], gate]
        structure = hw.Structure(parents)
        tree = BayesNet.of(structure.wiring, [_NOISY_XOR] * len(parents))
        oracle = hw.DoOracle(learned_network(structure, tree), structure.target)
        examples = hw.draw_examples(structure, 20, random_state=0)
        return partial(hw.FrugalExp(structure, random_state=0).fit, oracle, examples)

    chain, balanced = learning(is_chain=True), learning(is_chain=False)
    return compared("FrugalExp, a chain", f"{n_inputs} inputs", chain, "a tree", balanced)


def _choosing(n_inputs: int, n_trials: int = 750) -> dict[str, Any]:
    system, rng = sensitive_tree(n_inputs, seeded(3)), seeded(4)
    study = hw.Study(system.structure, examples=system.frame(system.draw(300, rng)), random_state=0)
    settings = system.draw(2 * n_trials, rng)
    counts = rng.multinomial(1, system.answer(settings))
    study.tell(system.frame(settings), counts)
    study.status()  # fits, so that `ask` only chooses
    fitting = partial(
        fit_mode, system.wiring, Observations.pooled(settings, counts.astype(np.float64)), None, rng
    )
    work, asking = f"choosing {n_trials} trials", partial(study.ask, n_trials)
    return compared(work, f"{n_inputs} inputs", asking, "one fit", fitting, repeats=1, memory=False)


def _reader(name: str) -> dict[str, Any]:
    from pgmpy.readwrite import BIFReader

    packed = (resources.files("pgmpy") / "utils" / "example_models" / f"{name}.bif.gz").read_bytes()
    return compared(
        "read_network",
        name,
        lambda: hw.read_network(io.BytesIO(packed)),
        "pgmpy",
        lambda: BIFReader(string=gzip.decompress(packed).decode()).get_model(),
        repeats=1,
    )
