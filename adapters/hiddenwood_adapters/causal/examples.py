"""Drawing example settings that resemble those which a system meets in real use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Ints
from hiddenwood.causal.exact.thresholds.axis import uniform
from hiddenwood.causal.model.settings import natural_settings, uniform_settings
from hiddenwood.errors import InputError, check_count
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.causal.numeric_inputs import NumberCodec, axes_of, codec_of
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.networks.nodes import from_pgmpy
from hiddenwood_adapters.randomness import Seed, generator

MAX_EXAMPLES = 1_000_000  # No learner needs more, so a larger number is taken for a mistake.


def draw_examples(
    system: Network | Structure,
    n: int,
    *,
    target: str | None = None,
    inputs: Sequence[str] | None = None,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Draw `n` natural settings, to give a learner as examples or to test it on.

    Each row moves inputs off their likeliest states at a rate of its own, from 2% to all of them.
    So the rows range from calm to everything wrong, whereas uniform ones trip nearly every fault
    tree. A `Structure` does not tell which states are likeliest, and gets uniform settings.

    Parameters
    ----------
    system : pgmpy network or Structure
    target, inputs : optional
        The part to draw settings for; see `Structure.from_network`.
    random_state : int, numpy Generator or None
        None gives other settings at each call.

    Examples
    --------
    >>> draw_examples(Structure({"y": ["a", "b"]}), 5).shape
    (5, 2)
    """
    if check_count("n", n, least=0) > MAX_EXAMPLES:
        raise InputError(f"At most {MAX_EXAMPLES:,} examples can be drawn; got {n:,}.")
    structure = Structure.from_network(system, target, inputs=inputs)
    rng = generator(random_state)
    codec = codec_of(structure)
    codes: Any
    if isinstance(codec, NumberCodec):
        codes = uniform(axes_of(codec), n, rng)
    elif isinstance(system, Structure):
        codes = uniform_settings(structure.wiring, n, rng)
    else:
        codes = natural_settings(structure.wiring, likeliest_states(system, structure), n, rng)
    return codec.decode(codes)


def likeliest_states(network: Network, structure: Structure) -> Ints:
    """The code of each input's likeliest state. Where it has parents, its rows count alike."""
    nodes = from_pgmpy(network, structure.inputs)
    return np.array([node.table.mean(axis=0).argmax() for node in nodes.values()])
