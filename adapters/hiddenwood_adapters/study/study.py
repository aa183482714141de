"""A study: ask for trials, tell their outcomes, and learn a causal tree from all of them."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.structure import Structure
from hiddenwood.causal.tree import Tree, smoothed_frequencies
from hiddenwood.causal.trials import design, diagnosis
from hiddenwood.causal.trials.logits import n_logits
from hiddenwood.causal.trials.posterior import Posterior, Trials, fit
from hiddenwood.errors import HiddenwoodError, InputError, check_count, check_share, unknown_name
from hiddenwood_adapters.formats.atomic import PathLike
from hiddenwood_adapters.learners.base import as_structure, codec_of
from hiddenwood_adapters.networks.tables import named_tree, to_pgmpy
from hiddenwood_adapters.randomness import Seed, generator
from hiddenwood_adapters.study import telling
from hiddenwood_adapters.study.store import Store, Trial

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork

MAX_LOGITS = 5000  # the posterior's covariance is dense
MAX_ASKED = 100_000  # in one call
_SIGNIFICANT = 1e-3


@dataclass(frozen=True)
class Status:
    """Where a study stands.

    Attributes
    ----------
    n_trials, n_pending : int
    error : float
        The estimated mean total variation from the truth, on settings like the examples.
    trials_needed : int or None
        About how many more reach the wanted error. None if none was given, or it is out of reach.
    contradiction : str or None
        What speaks against the wiring, if its p-value, `wiring_p_value`, is below 0.001.
    """

    n_trials: int
    n_pending: int
    error: float
    trials_needed: int | None
    contradiction: str | None
    wiring_p_value: float


class Study:
    """Learns a causal tree from noisy trials, and chooses the next ones.

    Parameters
    ----------
    structure : Structure or pgmpy network
    target, inputs : optional
        With a network, the part to learn; see `Structure.from_network`.
    path : path, optional
        The SQLite file that keeps the study. If it holds a study of this structure, that study
        goes on. Without a path, the study lives in memory.
    examples : table of settings, optional
        Settings that occur naturally. Trials are chosen to predict well on such settings.
    random_state : int or numpy Generator, optional

    Examples
    --------
    >>> import hiddenwood as hw
    >>> study = hw.Study(hw.Structure({"y": ["a", "b"]}), random_state=0)
    >>> plate = study.ask(40)
    >>> study.tell(plate, outcomes=plate.a)
    Told(new=40, known=0, blank=0)
    >>> bool(study.predict_proba({"a": 1, "b": 0})[0, 1] > 0.8)
    True
    """

    def __init__(
        self,
        structure: Any,
        *,
        target: str | None = None,
        inputs: Sequence[str] | None = None,
        path: PathLike | None = None,
        examples: Any = None,
        random_state: Seed = None,
    ) -> None:
        given = as_structure(structure, target, inputs)
        if not 1 <= (size := n_logits(given.wiring)) <= MAX_LOGITS or given.wiring.n_states[-1] < 2:
            raise InputError(
                "A study takes a target of two states or more, and tables of up to "
                f"{MAX_LOGITS:,} free numbers; these have {size:,}."
            )
        settings = [] if examples is None else codec_of(given).encode(examples).tolist()
        store = Store(path)
        store.create(
            {
                "nodes": [[name, given.parents[name], given.states[name]] for name in given.nodes],
                "examples": settings,
                "seed": int(generator(random_state).integers(2**63)),
                # It starts with a letter, so that no spreadsheet takes an id for a number or a date.
                "prefix": "t" + secrets.token_hex(3),
            }
        )
        self._attach(store)
        same = (self.structure.parents, self.structure.states) == (given.parents, given.states)
        if not same or (
            examples is not None
            and self._codec.encode(examples).tolist() != self._examples.tolist()
        ):
            raise InputError(
                f"{path} holds a study with another structure or other examples. "
                "Study.open opens it."
            )

    @classmethod
    def open(cls, path: PathLike) -> Study:
        """Go on with the study in a file. Several processes may have it open at once."""
        study = cls.__new__(cls)
        study._attach(Store(path))
        return study

    def _attach(self, store: Store) -> None:
        with store.reading() as records:
            nodes, examples = records.fact("nodes"), records.fact("examples")
            self._seed, self._prefix = records.fact("seed"), records.fact("prefix")
        if None in (nodes, examples, self._seed, self._prefix):
            raise InputError(f"{store.path} is damaged: its structure is gone.")
        self.structure = Structure(
            {n: parents for n, parents, _ in nodes}, {n: states for n, _, states in nodes}
        )
        self._store, self._codec, self._wiring = (
            store,
            codec_of(self.structure),
            self.structure.wiring,
        )
        self._examples = self._as_settings(examples)
        self._fitted: tuple[str, Posterior] | None = None

    def ask(self, n: int) -> pd.DataFrame:
        """Propose `n` trials, one a row, indexed by their ids. Trials still pending are allowed for."""
        if check_count("n", n, least=0) > MAX_ASKED:
            raise InputError(f"Ask for at most {MAX_ASKED:,} trials at once; got {n:,}.")
        with self._store.reading() as records:
            trials, excluded = records.trials(), self._as_settings(records.exclusions())
        rng, told = self._rng(len(trials)), self._told(trials)
        pending = self._as_settings([trial.setting for trial in trials if trial.counts is None])
        chosen = design.choose(
            self._posterior(told)
            if design.worth_steering_by(self._wiring, told.counts.sum())
            else None,
            self._wiring,
            self._served(),
            pending[~design.matching(pending, excluded)],
            n,
            lambda settings: design.avoiding(self._wiring, settings, excluded, rng),
            rng,
        )
        if len(chosen) < n:
            raise InputError("Every setting that was tried has been ruled out.")
        with self._store.writing() as records:
            numbers = [records.add(setting) for setting in chosen.tolist()]
        return self._frame(numbers, chosen)

    def tell(
        self, settings: Any, outcomes: Any = None, *, batch: str | None = None
    ) -> telling.Told:
        """Record outcomes: all of them or, if any row is refused, none.

        Parameters
        ----------
        settings : table
            Rows with an index or column ``trial`` answer what `ask` proposed, in any order and at
            any time. An id counts once. Rows without an id are new observations.
        outcomes : optional
            A state of the target for each row, null if it is still to come; or counts, with a
            column for each state. By default, the table's own column for the target.
        batch : str, optional
            A name for the rows without an id, which makes telling them twice harmless.
        """
        entries = telling.read_sheet(self._codec, settings, outcomes)
        with self._store.writing() as records:
            return telling.record(
                records, self._prefix, entries, None if batch is None else str(batch)
            )

    def correct(self, trial: str, outcome: Any) -> None:
        """Replace a trial's outcome by a state, or by counts. None takes the outcome back."""
        counts = telling.read_counts(self._codec, [outcome], 1)[0].tolist()
        number = telling.trial_number(self._prefix, str(trial))
        with self._store.writing() as records:
            found = next((each for each in records.trials() if each.number == number), None)
            if found is None:
                raise InputError(f"This study has no trial {trial!r}.")
            records.note_correction(found)
            records.set_counts(
                found.number, counts if any(counts) else None, found.told or records.next_told()
            )

    def exclude(self, states: Mapping[str, Any]) -> None:
        """Never ask for a setting that has all these states, such as ``{"heat": "max", "lid": "on"}``."""
        with self._store.writing() as records:
            records.set_excluded(self._pattern(states), True)

    def allow(self, states: Mapping[str, Any]) -> None:
        """Undo an `exclude`."""
        with self._store.writing() as records:
            if not records.set_excluded(self._pattern(states), False):
                raise InputError(f"{dict(states)} was not excluded.")

    @property
    def n_trials(self) -> int:
        """The outcomes told so far."""
        return sum(sum(trial.counts or ()) for trial in self._trials())

    def trials(self) -> pd.DataFrame:
        """Every trial, pending ones too. Counts get columns of their own where a row has several."""
        trials, codec = self._trials(), self._codec
        frame = self._frame(
            [t.number for t in trials], self._as_settings([t.setting for t in trials])
        )
        counts = np.array([t.counts or [0] * self._wiring.n_states[-1] for t in trials]).reshape(
            -1, self._wiring.n_states[-1]
        )
        single = codec.decode_column(codec.target, counts.argmax(axis=1)).astype(object)
        frame[codec.target] = np.where(counts.sum(axis=1) == 1, single, None)
        if (counts.sum(axis=1) > 1).any():
            frame[telling.count_columns(codec)] = counts
        return frame

    def predict_proba(self, settings: Any) -> Floats:
        """The target's distribution at each setting. A null input is averaged over."""
        return self._tree().predict(self._codec.encode(settings, gaps=True))

    def predict_interval(self, settings: Any, level: float = 0.9) -> tuple[Floats, Floats]:
        """Credible bounds on each probability of `predict_proba`."""
        level, codes = check_share("level", level), self._codec.encode(settings, gaps=True)
        low, high = self._posterior().interval(codes, level)
        if (
            not self.n_trials
        ):  # the fit is a saddle point, where a normal approximation says nothing
            return np.zeros_like(low), np.ones_like(high)
        return low, high

    def network(self) -> DiscreteBayesianNetwork:
        """The fit as a pgmpy network. Its hidden tables are one choice among many that predict alike."""
        return to_pgmpy(named_tree(self.structure, self._tree()))

    def status(self, wanted_error: float | None = None) -> Status:
        """The estimated error now, the trials that `wanted_error` needs, and a test of the wiring."""
        trials = self._trials()
        told = self._told(trials)
        posterior, n_told, needed = self._posterior(told), int(told.counts.sum()), None
        if wanted_error is not None and n_told:
            wanted, runnable = (
                check_share("wanted_error", wanted_error),
                self._served(runnable=True),
            )
            needed = diagnosis.trials_needed(posterior, n_told, self._served(), runnable, wanted)
        found, message = diagnosis.contradiction(posterior, told), None
        if found and found.p_value < _SIGNIFICANT:
            names = self.structure.nodes
            message = (
                f"The input {names[found.input]!r} and the causes of "
                f"{names[found.gate]!r} interact "
                "in a way that the wiring does not allow. One of them acts through a second "
                "branch, or a hidden node there needs more states."
            )
        error = posterior.expected_error(self._served()) if n_told else float("nan")
        n_pending = sum(trial.counts is None for trial in trials)
        return Status(n_told, n_pending, error, needed, message, found.p_value if found else 1.0)

    def learning_curve(self, n_points: int = 8) -> pd.DataFrame:
        """The estimated error after the first trials told, for up to `n_points` numbers of them."""
        trials = sorted((t for t in self._trials() if t.counts), key=lambda t: t.told or 0)
        sizes = (
            np.linspace(0, len(trials), check_count("n_points", n_points) + 1).round().astype(int)
        )
        last, points = self._posterior(), []
        for size in np.unique(sizes[sizes > 0]):
            told = self._told(trials[:size])
            earlier = (
                last if size == len(trials) else fit(self._wiring, told, last.tree, self._rng(size))
            )
            points.append((int(told.counts.sum()), earlier.expected_error(self._served())))
        return pd.DataFrame(points, columns=["trials", "error"])

    def __repr__(self) -> str:
        return f"<Study of {self.structure.target!r}: {self.n_trials} trials>"

    def _trials(self) -> list[Trial]:
        with self._store.reading() as records:
            return records.trials()

    def _served(self, *, runnable: bool = False) -> Ints:
        """The settings that the error is measured on: the examples, or else any that can be run."""
        with self._store.reading() as records:
            excluded = self._as_settings(records.exclusions())
        served = design.settings_to_serve(self._wiring, self._examples, self._rng())
        if len(self._examples) and not runnable:
            return served
        allowed = design.avoiding(self._wiring, served, excluded, self._rng())
        return allowed if len(allowed) else served

    def _told(self, trials: Sequence[Trial]) -> Trials:
        told = [trial for trial in trials if trial.counts]
        counts = np.array([trial.counts for trial in told], dtype=np.float64).reshape(
            -1, self._wiring.n_states[-1]
        )
        return Trials.pooled(self._as_settings([trial.setting for trial in told]), counts)

    def _tree(self) -> Tree:
        return self._posterior().tree

    def _posterior(self, told: Trials | None = None) -> Posterior:
        """The fit to the trials told. It is kept in the store, so every process sees the same one."""
        told = self._told(self._trials()) if told is None else told
        digest = hashlib.sha256(
            told.settings.astype("<i2").tobytes() + told.counts.astype("<f8").tobytes()
        ).hexdigest()
        if self._fitted is None or self._fitted[0] != digest:
            with self._store.reading() as records:
                kept = records.fact("fit")
            tree = kept and Tree.of(self._wiring, [np.array(table) for table in kept["tables"]])
            if not kept or kept["digest"] != digest:
                tree = fit(self._wiring, told, tree, self._rng(int(told.counts.sum()))).tree
                with (
                    suppress(HiddenwoodError),
                    self._store.writing() as records,
                ):  # read-only is fine
                    records.set_fact(
                        "fit", {"digest": digest, "tables": [t.tolist() for t in tree.gate_tables]}
                    )
            priors = smoothed_frequencies(self._wiring, self._examples)
            self._fitted = digest, Posterior.at(tree.with_priors(priors), told)
        return self._fitted[1]

    def _pattern(self, states: Mapping[str, Any]) -> list[int]:
        if not isinstance(states, Mapping) or not states:
            raise InputError(f"Expected some inputs with a state each; got {states!r:.80}.")
        for name in states.keys() - set(self._codec.inputs):
            raise unknown_name("input", name, self._codec.inputs)
        return [
            int(self._codec.encode_column(n, [states[n]])[0]) if n in states else -1
            for n in self._codec.inputs
        ]

    def _as_settings(self, rows: Sequence[Sequence[int]]) -> Ints:
        return np.array(rows, dtype=np.int64).reshape(-1, self._wiring.n_inputs)

    def _frame(self, numbers: Sequence[int], settings: Ints) -> pd.DataFrame:
        ids = pd.Index(
            [telling.trial_id(self._prefix, number) for number in numbers], name=telling.TRIAL
        )
        return self._codec.decode(settings).set_axis(ids)

    def _rng(self, *salt: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, *salt])
