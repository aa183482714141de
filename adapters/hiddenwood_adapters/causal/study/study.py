"""A study: ask for trials, tell their outcomes, and learn a causal tree from all of them."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace as changed
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.causal.design.candidates import avoiding, first_plate, served_settings
from hiddenwood.causal.design.optimal import choose_trials
from hiddenwood.errors import InputError, check_count, check_share, unknown_name
from hiddenwood_adapters.aliases import Network, Settings, Values
from hiddenwood_adapters.causal.learned import draw_learned, learned_network, priors_from
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.structure import Structure, learnable
from hiddenwood_adapters.causal.study import listing, sheets
from hiddenwood_adapters.causal.study.batches import Naming
from hiddenwood_adapters.causal.study.fitting import Fit
from hiddenwood_adapters.causal.study.overwriting import check_replaceable
from hiddenwood_adapters.causal.study.recording import Recording, Told, withdraw
from hiddenwood_adapters.causal.study.status import Status, error_of, status_of
from hiddenwood_adapters.causal.study.store import Store, Trial
from hiddenwood_adapters.causal.tables import check_gaps
from hiddenwood_adapters.files.atomic import PathLike, check_distinct
from hiddenwood_adapters.files.source import name_of, naming
from hiddenwood_adapters.files.tables.reading import as_file
from hiddenwood_adapters.files.tables.writing import write_table
from hiddenwood_adapters.formatting import notebook_card
from hiddenwood_adapters.networks.nodes import State
from hiddenwood_adapters.randomness import Seed, generator

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PARAMETERS = 5000  # The design holds a dense covariance matrix of them.
MAX_ASKED = 100_000  # in one call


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
    >>> study = hw.Study(hw.Structure({"y": ["a", "b"]}))
    >>> plate = study.ask(40)
    >>> study.tell(plate, outcomes=plate.a)
    Told(new=40, known=0, blank=0)
    >>> bool(study.predict_proba({"a": 1, "b": 0})[0, 1] > 0.8)
    True
    """

    def __init__(
        self,
        structure: Structure | Network,
        *,
        target: str | None = None,
        inputs: Sequence[str] | None = None,
        path: PathLike | None = None,
        examples: Settings | None = None,
        random_state: Seed = 0,
    ) -> None:
        given = learnable(structure, target, inputs)
        size = given.wiring.n_parameters
        if not 1 <= size <= MAX_PARAMETERS or given.wiring.n_states[-1] < 2:
            raise InputError(
                "A study takes a target of two states or more, and tables of up to "
                f"{MAX_PARAMETERS:,} free numbers; these have {size:,}."
            )
        coded_examples, store = Codec.of(given).encode_examples(examples), Store(path)
        facts = {
            "nodes": [[name, given.parents[name], given.states[name]] for name in given.nodes],
            "examples": coded_examples.tolist(),
            "priors": list(given.priors.items()),
            "seed": int(generator(random_state).integers(2**63)),
            # A letter first, so that no spreadsheet takes an id for a number or a date.
            "prefix": "t" + secrets.token_hex(3),
        }
        store.create(facts)
        self._load(store)
        # A file that held a study already is unchanged, and must match what was given.
        same = (self.structure.parents, self.structure.states) == (given.parents, given.states)
        if same and examples is not None:
            order = [given.inputs.index(name) for name in self.structure.inputs]
            same = np.array_equal(coded_examples[:, order], self._examples)
        if not same:
            raise InputError(
                f"{path} holds a study with another structure or other examples. "
                "Study.open opens it."
            )
        # The inputs' priors are no part of what is learned, so new ones may replace the stored.
        if given.priors and given.priors != self.structure.priors:
            with store.writing() as records:
                records.set_fact("priors", facts["priors"])
            self._load(store)

    @classmethod
    def open(cls, path: PathLike) -> Study:
        """Go on with the study in a file. Several processes may have it open at once."""
        study = cls.__new__(cls)
        Study._load(study, Store(path))
        return study

    @property
    def structure(self) -> Structure:
        """The tree's wiring and states."""
        return self._structure

    def ask(self, n: int, *, path: PathLike | None = None) -> pd.DataFrame:
        """Propose `n` trials, one a row, indexed by their ids. Pending trials are allowed for.

        With `path`, they are also written as a sheet, with an empty column for the outcomes. A
        file that is there already is replaced only if it is a sheet whose every trial was told.
        """
        if check_count("n", n, least=0) > MAX_ASKED:
            raise InputError(f"Ask for at most {MAX_ASKED:,} trials at once; got {n:,}.")
        if path is not None:
            with self._store.reading() as records:
                check_replaceable(path, self._sheet_codec, self._prefix, records, by_export=False)
        settings = self._choose(n)
        with self._store.writing() as records:  # so no trial is left pending without its sheet
            numbers = records.add_plate(settings.tolist())
            plate = listing.plate_of(self._codec, self._prefix, numbers, settings)
            if path is not None:
                target, states = self.structure.target, self.structure.states
                blank = pd.DataFrame(
                    {target: pd.Categorical([None] * n, states[target])}, plate.index
                )
                write_table(plate.join(blank).reset_index(allow_duplicates=True), path)
        return plate

    def tell(
        self,
        settings: Settings,
        outcomes: Values | None = None,
        *,
        batch: str | None = None,
        observed: bool = False,
        replace: bool = False,
    ) -> Told:
        """Record outcomes: all of them or, if any row is refused, none.

        Parameters
        ----------
        settings : table, path or TableFile
            Rows with an index or column ``trial`` answer what `ask` proposed, in any order and at
            any time. An id counts once. Rows without an id are new observations, in which a null
            input is summed out. A column for a hidden node is evidence. Other columns are kept.
        outcomes : optional
            A state of the target for each row, null if it is still to come; or counts, with a
            column for each state. By default, the table's own column for the target.
        batch : str, optional
            A name for the rows without an id, which makes telling them twice harmless. Those of a
            file go by its name. A new file with the very rows of an earlier batch is refused,
            until `batch` says whether it is that batch or a new one.
        observed : bool
            The inputs were seen, not set. Such records count until the trials contradict them.
        replace : bool
            The batch then holds these rows and no others. In a table that is no file, and without
            `batch`, outcomes only take the place of those with their id.
        """
        file, file_name, folder = as_file(settings), None, None
        if file is not None:
            path = Path(name_of(file.source)).expanduser()
            # A study is passed around, so it keeps only a digest of the user's folder.
            stem, folder = path.stem, hashlib.sha256(bytes(path.parent.resolve())).hexdigest()
            file_name = stem if file.sheet is None else f"{stem}/{file.sheet}"
        names = Naming(None if batch is None else str(batch), file_name, folder)
        with naming(file.source) if file else nullcontext():
            sheet = sheets.read_sheet(
                self._sheet_codec, settings, outcomes, observed=bool(observed)
            )
            with self._store.writing() as records:
                return Recording(records, self._prefix, sheet, names, replace=replace).run()

    def correct(self, trial: str, outcome: Any) -> None:
        """Replace a trial's outcome by a state, or by counts. None takes the outcome back."""
        counts = sheets.read_counts(self._codec, [outcome], 1)[0].tolist()
        with self._store.writing() as records:
            [found] = self._named(records.trials(), [trial])
            records.note_correction(found)
            if any(counts):
                told = found.told or records.next_told()
                records.change(found.number, counts=counts, told=told, cancelled=False)
            else:
                records.change(found.number, counts=None, told=None)

    def cancel(self, trials: str | Iterable[str] | pd.DataFrame | None = None) -> int:
        """Give up pending trials: those with these ids, or all. Returns how many.

        If the outcome of one is told after all, it counts.
        """
        ids = trials.index if isinstance(trials, pd.DataFrame) else trials
        with self._store.writing() as records:
            chosen = records.trials()
            if ids is not None:
                chosen = self._named(chosen, [ids] if isinstance(ids, str) else ids)
                if told := [sheets.trial_id(self._prefix, t.number) for t in chosen if t.counts]:
                    raise InputError(f"Trial {told[0]} has an outcome. Take that back first.")
            numbers = {trial.number for trial in chosen if not (trial.counts or trial.cancelled)}
            for number in numbers:
                records.change(number, cancelled=True)
        return len(numbers)

    def batches(self) -> pd.DataFrame:
        """By name, the batches that were told: their `rows` and `outcomes`.

        `records` counts the rows that are old records, and `observed` is true if all are.
        """
        return listing.batches_of(self._store.trials())

    def withdraw(self, batch: str) -> int:
        """Take back all that was told in a batch. Returns its number of rows."""
        with self._store.writing() as records:
            told = [trial for trial in records.trials() if trial.counts]
            if not (own := [trial for trial in told if str(batch) == trial.told_in]):
                raise unknown_name("batch", batch, listing.batches_of(told).index)
            withdraw(records, own)
        return len(own)

    def exclude(self, states: Mapping[str, Any]) -> None:
        """Never ask for a setting that has all these states: ``{"heat": "max", "lid": "on"}``."""
        self._set_excluded(states, excluded=True)

    def allow(self, states: Mapping[str, Any]) -> None:
        """Undo an `exclude`."""
        if not self._set_excluded(states, excluded=False):
            raise InputError(f"{dict(states)} was not excluded.")

    @property
    def exclusions(self) -> list[dict[str, State]]:
        """All that `exclude` has ruled out."""
        inputs, states = self.structure.inputs, self.structure.states
        return [
            {name: states[name][at] for name, at in zip(inputs, pattern, strict=True) if at != GAP}
            for pattern in self._exclusions()
        ]

    @property
    def n_trials(self) -> int:
        """The outcomes told so far."""
        return sum(trial.n_outcomes for trial in self._store.trials())

    def trials(self) -> pd.DataFrame:
        """Every trial, pending ones too, with its batch, its measurements and your own columns.

        Where a row has several outcomes, counts are added.
        """
        return listing.table_of(self._sheet_codec, self._prefix, self._store.trials())

    def write_trials(self, path: PathLike) -> None:
        """Write `trials` as a table. A file is replaced only if all that it holds was told."""
        check_distinct(path, self._store.path)
        with self._store.reading() as records:
            check_replaceable(path, self._sheet_codec, self._prefix, records, by_export=True)
        write_table(self.trials().reset_index(allow_duplicates=True), path)

    def predict_proba(self, settings: Settings) -> Floats:
        """The target's distribution at each setting. A null input is averaged under its prior."""
        codes = self._codec.encode(settings, gaps=True)
        check_gaps(self.structure, codes)
        return self._fit().net.predict(codes)

    def predict_interval(self, settings: Settings, *, level: float = 0.9) -> tuple[Floats, Floats]:
        """Credible bounds on each probability of `predict_proba`.

        They assume that the wiring is right. Observed records may be biased by any amount, so they
        never narrow them. With no trials, they are 0 and 1.
        """
        codes, level = self._codec.encode(settings, gaps=True), check_share("level", level)
        check_gaps(self.structure, codes)
        return self._fit().interval(codes, level)

    def network(self) -> Network:
        """The fit as a pgmpy network. The tables in `undetermined` are one choice among many."""
        return learned_network(
            self.structure,
            self._fit().net,
            undetermined=self.undetermined,
            priors_from=self.priors_from,
            noisy=True,
            has_outcomes=self.n_trials > 0,
            excluded=self.exclusions,
        )

    @property
    def undetermined(self) -> dict[str, str]:
        """The hidden nodes whose tables no number of trials determines, each with the reason."""
        return self._fit().doubts

    @property
    def priors_from(self) -> dict[str, str]:
        """Whether each input's prior is "given", "missing", or "missing (has examples)"."""
        return priors_from(self.structure, len(self._examples))

    def status(self, *, wanted_error: float | None = None) -> Status:
        """The estimated error, the trials that `wanted_error` needs, and tests of the model."""
        wanted = None if wanted_error is None else check_share("wanted_error", wanted_error)
        trials = self._store.trials()
        n_pending = sum(trial.counts is None for trial in trials)
        return status_of(self._fit(trials), n_pending, wanted, self._served(runnable=True))

    def learning_curve(self, *, n_points: int = 8) -> pd.DataFrame:
        """The error that `status` would give on the first trials told, at up to `n_points` sizes.

        Each point is a fit of its own, and takes as long as `status` does.
        """
        last = self._fit()
        trials = sorted(last.trials, key=lambda trial: trial.told or 0)
        sizes = np.linspace(0, len(trials), check_count("n_points", n_points) + 1).round()
        points = []
        for size in np.unique(sizes[sizes > 0]).astype(int):
            fit = last if size == len(trials) else changed(last, trials=trials[:size], store=None)
            points.append((sum(trial.n_outcomes for trial in fit.trials), error_of(fit)))
        return pd.DataFrame(points, columns=["trials", "error"])

    def plot(self, *, path: PathLike | None = None) -> Figure:
        """Draw the tree and, once there are outcomes, its fit. With `path`, also save it."""
        check_distinct(path, self._store.path)
        if not self.n_trials:
            return self.structure.plot(path=path)
        return draw_learned(self.structure, self._fit().net, self.undetermined, path)

    def write_report(self, path: PathLike, *, state: State | None = None) -> None:
        """Write one HTML page: the effects, the best setting, the tree and the learning curve.

        They are about the target's `state`: by default, the one of two that means on. If the names
        do not say, the effects are on the last state, and there is no best setting.
        """
        from hiddenwood_adapters.causal.study.report import write_report

        check_distinct(path, self._store.path)
        if not (status := self.status()).n_trials:
            raise InputError("There is nothing to report yet: no outcome has been told.")
        write_report(self._fit(), status, self.learning_curve(), self.network(), state, path)

    def __repr__(self) -> str:
        return f"<Study of {self.structure.target!r}: {self.n_trials} trials>"

    def _repr_html_(self) -> str:
        """Only what is on record, since a fit can take long."""
        facts = {
            "inputs": self.structure.inputs,
            "hidden": self.structure.hidden,
            "trials told": self.n_trials,
            "pending": sum(trial.counts is None for trial in self._store.trials()),
            "kept in": self._store.path or "memory",
        }
        return notebook_card(f"Study of {self.structure.target}", facts)

    def _load(self, store: Store) -> None:
        with store.reading() as records:
            records.check_whole()
            self._seed, self._prefix = records.fact("seed"), records.fact("prefix")
            with records.parsing("its structure"):
                nodes = records.fact("nodes")
                self._structure = Structure(
                    {name: parents for name, parents, _ in nodes},
                    {name: states for name, _, states in nodes},
                    priors=dict(records.fact("priors") or ()),  # schema 1 has none
                )
            states = [len(self._structure.states[name]) for name in self._structure.nodes]
            n_inputs = len(self._structure.inputs)
            records.check_fits(states[:n_inputs], states[n_inputs:-1], states[-1])
            examples = records.fact("examples")
        self._store, self._codec = store, Codec.of(self._structure)
        self._examples = self._as_settings(examples)
        self._sheet_codec = Codec.measuring(self._structure)
        self._last: Fit | None = None

    def _rng(self, *salt: int) -> np.random.Generator:
        """A generator that every process gets alike."""
        return np.random.default_rng([self._seed, *salt])

    def _as_settings(self, rows: Sequence[Sequence[int]]) -> Ints:
        return np.array(rows, dtype=np.int64).reshape(-1, len(self._codec.inputs))

    def _exclusions(self) -> Ints:
        """Settings in which a gap stands for every state."""
        with self._store.reading() as records:
            return self._as_settings(records.exclusions())

    def _set_excluded(self, states: Mapping[str, Any], *, excluded: bool) -> bool:
        """Whether that changed anything."""
        if not isinstance(states, Mapping) or not states:
            raise InputError(f"Expected some inputs with a state each; got {states!r:.80}.")
        pattern = dict.fromkeys(self._codec.inputs, GAP)
        for name, state in states.items():
            if name not in pattern:
                raise unknown_name("input", name, self._codec.inputs)
            pattern[name] = int(self._codec.encode_column(name, [state])[0])
        with self._store.writing() as records:
            return records.set_excluded(list(pattern.values()), excluded) > 0

    def _choose(self, n_trials: int) -> Ints:
        """The next settings to try: by optimal design, once there are enough outcomes for a fit."""
        with self._store.reading() as records:
            trials = records.trials()
        wiring, fit, excluded = self.structure.wiring, self._fit(trials), self._exclusions()
        designed = [t for t in trials if not (t.cancelled or t.observed or GAP in t.setting)]
        n_told = sum(trial.n_outcomes for trial in fit.trials if not trial.observed)
        rng = self._rng(len(trials))
        if n_told >= wiring.n_parameters:  # With fewer, the fit is too poor to steer by.
            pending = self._as_settings([trial.setting for trial in designed if not trial.counts])
            chosen = choose_trials(fit.laplace, fit.served, pending, excluded, n_trials, rng)
        else:
            earlier = self._as_settings([trial.setting for trial in designed])
            chosen = first_plate(wiring, self._examples, earlier, excluded, n_trials, rng)
        if len(chosen) < n_trials:
            raise InputError("Every setting that was tried has been ruled out.")
        return chosen

    def _named(self, trials: Sequence[Trial], ids: Iterable[str]) -> list[Trial]:
        by_number, found = {trial.number: trial for trial in trials}, []
        for each in ids:
            if (number := sheets.trial_number(self._prefix, str(each))) not in by_number:
                raise InputError(f"This study has no trial {each!r}.")
            found.append(by_number[number])
        return found

    def _fit(self, trials: Sequence[Trial] | None = None) -> Fit:
        """The fit to the told trials. The last one is reused while its data are unchanged."""
        told = [trial for trial in trials or self._store.trials() if trial.counts]
        last, served = self._last, self._served()
        if last is None or last.trials != told or not np.array_equal(last.served, served):
            last = Fit(self.structure, told, self._examples, served, self._seed, self._store)
        self._last = last
        return last

    def _served(self, *, runnable: bool = False) -> Ints:
        """The settings that the error is measured on: the examples, or else uniform ones.

        Uniform ones avoid the exclusions where they can. With `runnable`, so do the examples.
        """
        wiring = self.structure.wiring
        served = served_settings(wiring, self._examples, self._rng())
        if len(self._examples) and not runnable:
            return served
        allowed = avoiding(wiring, served, self._exclusions(), self._rng())
        return allowed if len(allowed) else served
