"""A study's fit is kept in its store, so that every process sees the same one."""

import hashlib
from contextlib import suppress

import numpy as np

from hiddenwood.causal.observations import Observations
from hiddenwood.causal.tree import Tree
from hiddenwood.causal.trials.posterior import fit
from hiddenwood.causal.wiring import Wiring
from hiddenwood.errors import HiddenwoodError
from hiddenwood_adapters.causal.study.store import Store


def digest_of(told: Observations) -> str:
    content = told.settings.astype("<i2").tobytes() + told.counts.astype("<f8").tobytes()
    return hashlib.sha256(content).hexdigest()


def stored_mode(store: Store, wiring: Wiring, told: Observations, rng: np.random.Generator) -> Tree:
    """The kept fit if it is of these trials; else a new one, which starts from it."""
    with store.reading() as records:
        kept = records.fact("fit")
    last = Tree.of(wiring, [np.array(table) for table in kept["tables"]]) if kept else None
    if last is not None and kept["digest"] == digest_of(told):
        return last
    mode = fit(wiring, told, last, rng).tree
    tables = [table.tolist() for table in mode.gate_tables]
    with suppress(HiddenwoodError), store.writing() as records:  # a read-only study still works
        records.set_fact("fit", {"digest": digest_of(told), "tables": tables})
    return mode
