"""A study: ask for trials, tell their outcomes, and learn from all of them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace as changed
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from hiddenwood.arrays import GAP, Floats, Ints
from hiddenwood.causal.design.candidates import POOL, avoiding, served_settings
from hiddenwood.causal.surface.process import Objective, closed_form
from hiddenwood.causal.surface.space import inside
from hiddenwood.errors import InputError, check_count, check_share, unknown_name
from hiddenwood_adapters.aliases import Network, Settings, Values
from hiddenwood_adapters.causal.analysis.analysis import Analysis
from hiddenwood_adapters.causal.analysis.question import Question, pose
from hiddenwood_adapters.causal.analysis.uncertain import Posteriors, SurfaceAnalysis, TrialAnalysis
from hiddenwood_adapters.causal.learned import draw_learned, learned_network, priors_from
from hiddenwood_adapters.causal.points import Pattern, PointCodec
from hiddenwood_adapters.causal.response import Of, check_interval, needs_surface
from hiddenwood_adapters.causal.structure import Structure, learnable
from hiddenwood_adapters.causal.study import listing, plan, sheets
from hiddenwood_adapters.causal.study.batches import Naming, TellCall
from hiddenwood_adapters.causal.study.choosing import Chooser, Limits, settings_of
from hiddenwood_adapters.causal.study.evidence import Fit
from hiddenwood_adapters.causal.study.outcomes import read_outcomes
from hiddenwood_adapters.causal.study.overwriting import check_replaceable
from hiddenwood_adapters.causal.study.recording import Told, record
from hiddenwood_adapters.causal.study.replacing import withdraw
from hiddenwood_adapters.causal.study.status import Status, status_of, suspects_in_words
from hiddenwood_adapters.causal.study.store import Store, Trial
from hiddenwood_adapters.causal.study.surface_fit import SurfaceFit
from hiddenwood_adapters.causal.study.table_fit import TableFit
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

MAX_ASKED = 100_000  # in one call


class Study:
    """Learns a system from noisy trials, and chooses the next ones.

    Parameters
    ----------
    structure : Structure or pgmpy network
        Its outcome has states or is a number, its inputs may be ranges, and its wiring may be
        unknown; see `Structure.unwired`.
    target, inputs : optional
        With a network, the part to learn; see `Structure.from_network`.
    goal : {"learn", "max", "min"}, optional
        Whether trials are chosen to predict well everywhere, or to find the setting with the
        highest or the lowest outcome. By default "learn", or the goal of the study in the file.
    state : optional
        For an outcome with states: the one whose probability "max" or "min" is about. By default,
        the one of two whose name means on.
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
        goal: Literal["learn", "max", "min"] | None = None,
        state: State | None = None,
        path: PathLike | None = None,
        examples: Settings | None = None,
        random_state: Seed = 0,
    ) -> None:
        given = learnable(structure, target, inputs, numeric=True, ranges=True)
        aim = plan.checked_aim(given, goal, state)
        coded_examples, store = PointCodec.of(given).encode_examples(examples), Store(path)
        store.create(plan.facts_of(given, coded_examples, generator(random_state)))
        self._load(store)
        # A file that held a study already is unchanged, and must match what was given.
        same = plan.is_same_system(self.structure, given)
        if same and examples is not None:
            order = [given.inputs.index(name) for name in self.structure.inputs]
            same = np.array_equal(coded_examples[:, order], self._plan.examples)
        if not same:
            raise InputError(
                f"{path} holds a study with another structure or other examples. "
                "Study.open opens it."
            )
        # The priors and the goal are no part of what is learned, so new ones replace the stored.
        changes: dict[str, Any] = {"aim": list(aim)} if aim and aim != self._plan.aim else {}
        if given.priors and given.priors != self.structure.priors:
            changes["priors"] = list(given.priors.items())
        if changes:
            with store.writing() as stored:
                for name, value in changes.items():
                    stored.set_fact(name, value)
            self._load(store)

    @classmethod
    def open(cls, path: PathLike) -> Study:
        """Go on with the study in a file. Several processes may have it open at once."""
        study = cls.__new__(cls)
        Study._load(study, Store(path))
        return study

    @property
    def structure(self) -> Structure:
        """The wiring and the states, as they were given."""
        return self._plan.structure

    @property
    def structure_(self) -> Structure:
        """The wiring that was given, or else the one that the trials support.

        If the trials support no latent variable, every input is a parent of the target.
        """
        return self._fit().supported

    @property
    def goal(self) -> str:
        """What the trials are chosen for: "learn", "max" or "min"."""
        return self._plan.aim.goal

    def ask(
        self, n: int, *, same: Sequence[str] = (), path: PathLike | None = None
    ) -> pd.DataFrame:
        """Propose `n` trials, one a row, indexed by their ids. Pending trials are allowed for.

        The inputs in `same` have one value in all of them, as an oven's heat has for one plate.

        With `path`, they are also written as a sheet, with an empty column for the outcomes. A
        file that is there already is replaced only if it is a sheet whose every trial was told.
        """
        if check_count("n", n, least=0) > MAX_ASKED:
            raise InputError(f"Ask for at most {MAX_ASKED:,} trials at once; got {n:,}.")
        if path is not None:
            with self._store.reading() as stored:
                check_replaceable(path, self._sheet_codec, self._prefix, stored, by_export=False)
        held = [self._codec.place(name) for name in ([same] if isinstance(same, str) else same)]
        limits, aim = self._limits(), self._plan.aim
        chooser = Chooser(
            self._fit(), limits, aim.sign, aim.state or 0, self._rng(len(limits.trials))
        )
        settings = chooser.settings(n, held)
        with self._store.writing() as stored:  # so no trial is left pending without its sheet
            numbers = stored.add_plate(settings.tolist())
            plate = listing.plate_of(self._codec, self._prefix, numbers, settings)
            if path is not None:
                # A workbook gives a drop-down to an empty column that has categories.
                target = self.structure.target
                choices = pd.Categorical([None] * n, self._codec.cell_states[target])
                blank = pd.DataFrame({target: choices}, plate.index)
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
            A number or a state of the target for each row, None if it is still to come; or counts,
            with a column for each state. By default, the table's own column for the target.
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
            with self._store.writing() as stored:
                told = record(TellCall(stored, self._prefix, sheet, names, replace=replace))
                plan.check_room(self.structure, stored.trials)
                return told

    def correct(self, trial: str, outcome: Any) -> None:
        """Replace a trial's outcome by a number, a state, or counts. None takes it back."""
        [right] = read_outcomes(self._codec, [outcome], pd.DataFrame(index=[0]))
        with self._store.writing() as stored:
            [found] = self._named(stored.trials(), [trial])
            stored.note_correction(found)
            if right is None:
                stored.change(found.number, outcome=None, told=None)
            else:
                told = found.told or stored.next_told()
                stored.change(found.number, outcome=right, told=told, cancelled=False, failed=False)

    def cancel(self, trials: str | Iterable[str] | pd.DataFrame | None = None) -> int:
        """Give up pending trials: those with these ids, or all. Returns how many.

        If the outcome of one is told after all, it counts.
        """
        return self._give_up(trials, failed=False)

    def fail(self, trials: str | Iterable[str] | pd.DataFrame) -> int:
        """Record that these trials' settings gave no outcome, as in a crash. Returns how many.

        They are not asked again, and nor are settings that look likely to fail too. For a run that
        was lost by accident, `cancel` it instead; that also undoes this.
        """
        return self._give_up([] if trials is None else trials, failed=True)

    def batches(self) -> pd.DataFrame:
        """A table of the batches that were told, indexed by their names.

        `rows` and `outcomes` count what each holds. `records` counts its rows that are old records,
        and `observed` is true if all of them are.
        """
        return listing.batches_of(self._store.trials())

    def withdraw(self, batch: str) -> int:
        """Take back all that was told in a batch. Returns its number of rows."""
        with self._store.writing() as stored:
            told = [trial for trial in stored.trials() if trial.is_told]
            if not (own := [trial for trial in told if str(batch) == trial.told_in]):
                raise unknown_name("batch", batch, listing.batches_of(told).index)
            withdraw(stored, own)
        return len(own)

    def exclude(self, states: Mapping[str, Any]) -> None:
        """Never ask for a setting that has all these states: ``{"heat": "max", "lid": "on"}``.

        An input that is a range takes a part of it, such as ``hw.Range(100, None)``.
        """
        self._set_excluded(states, excluded=True)

    def allow(self, states: Mapping[str, Any]) -> None:
        """Undo an `exclude`."""
        if not self._set_excluded(states, excluded=False):
            raise InputError(f"{dict(states)} was not excluded.")

    @property
    def exclusions(self) -> list[dict[str, Any]]:
        """Each combination of states that `exclude` has ruled out."""
        return [*map(self._codec.named, self._patterns())]

    @property
    def n_trials(self) -> int:
        """The number of outcomes told so far, including those of old records."""
        return sum(trial.n_outcomes for trial in self._store.trials())

    def trials(self) -> pd.DataFrame:
        """A table of all trials, told or pending, with their batches and your own columns.

        Where a row has several outcomes, counts are added.
        """
        return listing.table_of(self._sheet_codec, self._prefix, self._store.trials())

    def write_trials(self, path: PathLike) -> None:
        """Write `trials` as a table. A file is replaced only if all that it holds was told."""
        check_distinct(path, self._store.path)
        with self._store.reading() as stored:
            check_replaceable(path, self._sheet_codec, self._prefix, stored, by_export=True)
        write_table(self.trials().reset_index(allow_duplicates=True), path)

    def predict(self, settings: Settings) -> Any:
        """Predict the mean of a numeric outcome at each setting, or else the likeliest state."""
        predicted = self._fit().predict(self._encoded(settings))
        if self.structure.is_numeric:
            return predicted[:, 0]
        return self._codec.decode_column(self.structure.target, predicted.argmax(axis=1))

    def predict_proba(self, settings: Settings) -> Floats:
        """The target's distribution at each setting. A null input is averaged under its prior."""
        if self.structure.is_numeric:
            raise InputError(f"{self.structure.target!r} is a number. Call predict.")
        return self._fit().predict(self._encoded(settings))

    def predict_interval(
        self,
        settings: Settings,
        *,
        level: float = 0.9,
        of: Of = "prediction",
    ) -> tuple[Floats, Floats]:
        """Low and high bounds on each number of `predict`, or each probability of `predict_proba`.

        With ``of="outcome"``, they bound the number that one new trial gives, noise included.
        Observed records may be biased by any amount, so they never narrow the bounds. With too few
        trials, those are the outcome's whole range.
        """
        level, of_outcome = check_interval(self.structure, level, of)
        bounds = self._fit().interval(self._encoded(settings), level, of_outcome=of_outcome)
        low, high = bounds[..., 0] if self.structure.is_numeric else bounds
        return low, high

    def network(self) -> Network:
        """The fitted model as a pgmpy network.

        The tables of the nodes in `undetermined` are one choice among many that predict alike. For
        a response surface, the network only approximates `predict`; ``status().network_error`` says
        how closely.
        """
        fit = self._fit()
        structure, net, ends = fit.network
        patterns = self._patterns()
        return learned_network(
            structure,
            net,
            ends,
            undetermined=self.undetermined,
            priors_from=self.priors_from,
            noisy=True,
            has_outcomes=self.n_trials > 0,
            excluded=[each for pattern in patterns for each in self._codec.at_knots(pattern)],
            caveats=[fit.response.network_caveat] if isinstance(fit, SurfaceFit) else [],
        )

    def pyro_model(self) -> Any:
        """The Pyro model of the outcomes told so far; see `LatentLearner.pyro_model`."""
        from hiddenwood_adapters.causal.pyro_model import TreeModel
        from hiddenwood_adapters.causal.pyro_surface import SurfaceModel

        if isinstance(fit := self._fit(), SurfaceFit):
            return SurfaceModel(fit.response)
        assert isinstance(fit, TableFit)
        return TreeModel(self.structure, self._plan.examples, fit.data, concentration=1)

    @property
    def undetermined(self) -> dict[str, str]:
        """The latent variables whose tables are not identifiable, each with the reason."""
        return self._fit().doubts

    @property
    def priors_from(self) -> dict[str, str]:
        """Whether each input's prior is "given", "missing", or "missing (has examples)"."""
        return priors_from(self.structure, len(self._plan.examples))

    def status(self, *, wanted_error: float | None = None) -> Status:
        """Estimate the error of the predictions, and test the wiring and the old records.

        With `wanted_error`, it also estimates how many more trials reach that error. For a numeric
        outcome, that is in the outcome's unit. `Status.summary` puts the result in words.
        """
        if wanted_error is not None and not self.structure.is_numeric:
            check_share("wanted_error", wanted_error)
        elif not (wanted_error is None or (isinstance(wanted_error, Real) and wanted_error > 0)):
            raise InputError(f"wanted_error must be a number above 0; got {wanted_error!r}.")
        trials = self._limits().trials
        n_pending = sum(not (trial.is_told or trial.cancelled) for trial in trials)
        n_failed, runnable = sum(trial.failed for trial in trials), self._served(runnable=True)
        status = status_of(fit := self._fit(), n_pending, n_failed, wanted_error, runnable)
        return changed(status, suspects=self._suspects(fit))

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
            points.append((fit.n_outcomes, fit.error))
        return pd.DataFrame(points, columns=["trials", "error"])

    def plot(self, *, path: PathLike | None = None) -> Figure:
        """Draw the wiring and, once there are outcomes, its tables. With `path`, also save it."""
        check_distinct(path, self._store.path)
        if not self.n_trials:
            return self.structure.plot(path=path)
        if isinstance(fit := self._fit(), SurfaceFit):
            return fit.supported.plot(path=path)
        return draw_learned(*fit.network[:2], self.undetermined, path)

    def write_report(self, path: PathLike, *, state: State | None = None) -> None:
        """Write one HTML page: the best setting, the progress, the effects and the wiring.

        They are about the target's `state`: by default, that of the goal, or the one of two that
        means on. If the names do not say, the effects are on the last state, and there is no best
        setting. For a number, "low" or "high" says which is best.
        """
        from hiddenwood_adapters.causal.study.report import write_report

        check_distinct(path, self._store.path)
        if not (status := self.status()).n_trials:
            raise InputError("There is nothing to report yet: no outcome has been told.")
        # Effects are averaged over the usual settings: by the priors, or else by the examples.
        priors = self._codec.frequencies(self.structure, self._plan.examples)

        def analyze(otherwise: State | None) -> Any:
            chosen = state if otherwise is None else otherwise
            return self.analysis_of(pose(self, None, chosen, priors, None), chosen)

        write_report(self._fit(), status, analyze, self.learning_curve, self._plan.aim.sign, path)

    def analysis_of(self, question: Question, state: State | None) -> Analysis:
        """What `analyze` returns for this study. `state` is the one that was asked for, if any."""
        fit, aim, codec = self._fit(), self._plan.aim, self._codec
        if question.structure.target != self.structure.target or not fit.trials:
            return Analysis(question)
        if state is None and aim.sign:
            place = int(aim.sign > 0) if self.structure.is_numeric else aim.state
            question = changed(question, state=place)
        if is_surface := isinstance(fit, SurfaceFit):  # Its answers do not come from the network.
            kept = [each for each in question.caveats if each != fit.response.network_caveat]
            question = changed(question, caveats=kept + suspects_in_words(self._suspects(fit)))
        posteriors = Posteriors(
            codec,
            fit.draws,
            lambda points: fit.predict(codec.settings(points)),
            self._limits().region,
            codec.points(settings_of(codec, [t for t in fit.trials if GAP not in t.setting])),
            is_bounded=fit.is_bounded,
            sign=(aim.sign or 1) if state is None else 1,
        )
        return (SurfaceAnalysis if is_surface else TrialAnalysis)(question, posteriors)

    def __repr__(self) -> str:
        return f"<Study of {self.structure.target!r}: {self.n_trials} trials>"

    def _repr_html_(self) -> str:
        """A notebook's summary. It shows only what is stored, since a fit can take long."""
        facts = {
            "inputs": self.structure.inputs,
            "hidden": self.structure.hidden,
            "trials told": self.n_trials,
            "pending": sum(not trial.is_told for trial in self._store.trials()),
            "kept in": self._store.path or "memory",
        }
        return notebook_card(f"Study of {self.structure.target}", facts)

    def _load(self, store: Store) -> None:
        with store.reading() as stored:
            self._plan = plan.stored_plan(stored)
        self._store, self._prefix = store, self._plan.prefix
        self._codec = PointCodec.of(self.structure)
        self._sheet_codec = PointCodec.of(self.structure, measuring=True)
        self._last: Fit | None = None
        # How a Gaussian process is trained. `LatentLearner` has Pyro do it, which takes longer.
        self.objective: Objective = closed_form

    def _rng(self, *salt: int) -> np.random.Generator:
        """A generator that every process gets alike."""
        return np.random.default_rng([self._plan.seed, *salt])

    def _suspects(self, fit: Fit) -> dict[str, Any]:
        return {sheets.trial_id(self._prefix, t.number): t.outcome for t in fit.suspects}

    def _patterns(self) -> list[Pattern]:
        with self._store.reading() as stored:
            return stored.exclusions()

    def _encoded(self, settings: Settings) -> Ints:
        codes = self._codec.encode(settings, gaps=True)
        check_gaps(self.structure, codes)
        return codes

    def _limits(self) -> Limits:
        with self._store.reading() as stored:
            return Limits(self._codec, stored.exclusions(), stored.trials())

    def _set_excluded(self, states: Mapping[str, Any], *, excluded: bool) -> bool:
        """Whether that changed anything."""
        pattern = self._codec.pattern(states)
        with self._store.writing() as stored:
            return stored.set_excluded(pattern, excluded) > 0

    def _give_up(self, trials: str | Iterable[str] | pd.DataFrame | None, *, failed: bool) -> int:
        ids = trials.index if isinstance(trials, pd.DataFrame) else trials
        with self._store.writing() as stored:
            chosen = [t for t in stored.trials() if not (t.is_told or t.cancelled)]
            if ids is not None:
                chosen = self._named(stored.trials(), [ids] if isinstance(ids, str) else ids)
            if told := [sheets.trial_id(self._prefix, t.number) for t in chosen if t.is_told]:
                raise InputError(f"Trial {told[0]} has an outcome. Take that back first.")
            numbers = {t.number for t in chosen if not t.cancelled or t.failed != failed}
            for number in numbers:
                stored.change(number, cancelled=True, failed=failed)
        return len(numbers)

    def _named(self, trials: Sequence[Trial], ids: Iterable[str]) -> list[Trial]:
        by_number, found = {trial.number: trial for trial in trials}, []
        for each in ids:
            if (number := sheets.trial_number(self._prefix, str(each))) not in by_number:
                raise InputError(f"This study has no trial {each!r}.")
            found.append(by_number[number])
        return found

    def _fit(self) -> Fit:
        """The fit to the told trials. The last one is reused while its data are unchanged."""
        told = [trial for trial in self._store.trials() if trial.is_told]
        last, served = self._last, self._served()
        if last is None or last.trials != told or not np.array_equal(last.served, served):
            known = self.structure, told, self._plan.examples, served, self._plan.seed, self._store
            is_surface = needs_surface(self.structure)
            last = SurfaceFit(*known, self.objective) if is_surface else TableFit(*known)
        self._last = last
        return last

    def _served(self, *, runnable: bool = False) -> Ints:
        """The settings that the error is measured on: the examples, or else uniform ones.

        Uniform ones avoid the exclusions where they can. With `runnable`, so do the examples.
        """
        wiring, codec, examples = self.structure.wiring, self._codec, self._plan.examples
        is_surface = needs_surface(self.structure)
        if is_surface and not len(examples):
            served = codec.settings(codec.space.sample(POOL // 3, self._rng()))
        else:
            served = served_settings(wiring, examples, self._rng())
        if len(examples) and not runnable:
            return served
        if is_surface:
            allowed = served[~inside(codec.points(served), codec.boxes(self._patterns()))]
        else:
            excluded = np.array(self._patterns(), dtype=np.int64).reshape(-1, wiring.n_inputs)
            allowed = avoiding(wiring, served, excluded, self._rng())
        return allowed if len(allowed) else served
