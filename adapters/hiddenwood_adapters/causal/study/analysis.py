"""What follows from a study's notebook: the fit, the next trials, and how far there is to go."""

import hashlib
import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hiddenwood.arrays import Ints
from hiddenwood.causal.tree import Tree, smoothed_frequencies
from hiddenwood.causal.trials import design, diagnosis
from hiddenwood.causal.trials.posterior import Posterior, Trials, fit
from hiddenwood.errors import HiddenwoodError, InputError
from hiddenwood_adapters.causal.study.notebook import Notebook

_SIGNIFICANT = 1e-3


@dataclass(frozen=True)
class Status:
    """Where a study stands.

    Attributes
    ----------
    n_trials : int
        The outcomes told.
    n_pending : int
        The trials asked for and not yet told.
    error : float
        The estimated mean total variation from the truth, on settings like the examples.
    trials_needed : int or None
        About how many more reach the wanted error. None if none was given, or it is out of reach.
    contradiction : str or None
        What speaks against the wiring, if `wiring_p_value` is below 0.001.
    wiring_p_value : float
        Of the strongest sign that an input acts outside its branch.
    """

    n_trials: int
    n_pending: int
    error: float
    trials_needed: int | None
    contradiction: str | None
    wiring_p_value: float


class Analysis:
    def __init__(self, notebook: Notebook) -> None:
        self.notebook, self._wiring = notebook, notebook.wiring
        self._last: tuple[str, Posterior] | None = None

    def posterior(self, told: Trials | None = None) -> Posterior:
        """The fit to all trials told, which a caller that has them at hand may pass."""
        told = self.notebook.pooled(self.notebook.trials()) if told is None else told
        content = told.settings.astype("<i2").tobytes() + told.counts.astype("<f8").tobytes()
        digest = hashlib.sha256(content).hexdigest()
        if self._last is None or self._last[0] != digest:
            priors = smoothed_frequencies(self._wiring, self.notebook.examples)
            self._last = digest, Posterior.at(self._mode(told, digest).with_priors(priors), told)
        return self._last[1]

    def next_trials(self, n_trials: int) -> Ints:
        trials, excluded = self.notebook.trials(), self.notebook.exclusions()
        rng, told = self.notebook.rng(len(trials)), self.notebook.pooled(trials)
        pending = self.notebook.settings([trial for trial in trials if trial.counts is None])
        steering = design.worth_steering_by(self._wiring, told.counts.sum())
        chosen = design.choose(
            self.posterior(told) if steering else None,
            self._wiring,
            self._served(),
            pending[~design.matching(pending, excluded)],
            n_trials,
            lambda settings: design.avoiding(self._wiring, settings, excluded, rng),
            rng,
        )
        if len(chosen) < n_trials:
            raise InputError("Every setting that was tried has been ruled out.")
        return chosen

    def status(self, wanted_error: float | None = None) -> Status:
        trials = self.notebook.trials()
        told, n_pending = self.notebook.pooled(trials), sum(t.counts is None for t in trials)
        if not (n_told := int(told.counts.sum())):
            return Status(0, n_pending, math.nan, None, None, 1.0)
        posterior, served, needed = self.posterior(told), self._served(), None
        if wanted_error is not None:
            runnable = self._served(runnable=True)
            needed = diagnosis.trials_needed(posterior, n_told, served, runnable, wanted_error)
        found, message = diagnosis.contradiction(posterior, told), None
        if found and found.p_value < _SIGNIFICANT:
            names = self.notebook.structure.nodes
            message = (
                f"The input {names[found.input]!r} and the causes of {names[found.gate]!r} "
                "interact in a way that the wiring does not allow. One of them acts through a "
                "second branch, or a hidden node there needs more states."
            )
        error, p_value = posterior.expected_error(served), float(found.p_value) if found else 1.0
        return Status(n_told, n_pending, error, needed, message, p_value)

    def learning_curve(self, n_points: int = 8) -> pd.DataFrame:
        trials = sorted((t for t in self.notebook.trials() if t.counts), key=lambda t: t.told or 0)
        sizes = np.linspace(0, len(trials), n_points + 1).round().astype(int)
        last, served, points = self.posterior(), self._served(), []
        for size in np.unique(sizes[sizes > 0]):
            told, earlier = self.notebook.pooled(trials[:size]), last
            if size < len(trials):
                earlier = fit(self._wiring, told, last.tree, self.notebook.rng(size))
            points.append((int(told.counts.sum()), earlier.expected_error(served)))
        return pd.DataFrame(points, columns=["trials", "error"])

    def _mode(self, told: Trials, digest: str) -> Tree:
        """It is kept in the store, so that every process sees the same one."""
        with self.notebook.store.reading() as records:
            kept = records.fact("fit")
        last = Tree.of(self._wiring, [np.array(t) for t in kept["tables"]]) if kept else None
        if last is not None and kept["digest"] == digest:
            return last
        tree = fit(self._wiring, told, last, self.notebook.rng(int(told.counts.sum()))).tree
        tables = [table.tolist() for table in tree.gate_tables]
        # A study that cannot be written to can still be read.
        with suppress(HiddenwoodError), self.notebook.store.writing() as records:
            records.set_fact("fit", {"digest": digest, "tables": tables})
        return tree

    def _served(self, *, runnable: bool = False) -> Ints:
        """The settings that the error is measured on: the examples, or else any that can be run."""
        notebook = self.notebook
        served = design.settings_to_serve(self._wiring, notebook.examples, notebook.rng())
        if len(notebook.examples) and not runnable:
            return served
        allowed = design.avoiding(self._wiring, served, notebook.exclusions(), notebook.rng())
        return allowed if len(allowed) else served
