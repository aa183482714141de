"""What a study has on record: its structure, its trials and its exclusions."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import GAP, Ints
from hiddenwood.causal.trials.posterior import Trials
from hiddenwood.errors import InputError, unknown_name
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.study import telling
from hiddenwood_adapters.causal.study.store import Store, Trial
from hiddenwood_adapters.files.atomic import PathLike


class Notebook:
    def __init__(self, store: Store) -> None:
        with store.reading() as records:
            nodes, examples = records.fact("nodes"), records.fact("examples")
            self._seed, self.prefix = records.fact("seed"), records.fact("prefix")
        if None in (nodes, examples, self._seed, self.prefix):
            raise InputError(f"{store.path} is damaged: its structure is gone.")
        parents = {name: own for name, own, _ in nodes}
        self.store = store
        self.structure = Structure(parents, {name: states for name, _, states in nodes})
        self.codec, self.wiring = Codec.of(self.structure), self.structure.wiring
        self.examples = self._as_settings(examples)

    @classmethod
    def open(cls, path: PathLike) -> "Notebook":
        return cls(Store(path))

    @classmethod
    def start(
        cls, structure: Structure, path: PathLike | None, examples: Any, seed: int
    ) -> "Notebook":
        """A new notebook; or the one in the file, if it is of the same structure and examples."""
        store = Store(path)
        store.create(
            {
                "nodes": [[n, structure.parents[n], structure.states[n]] for n in structure.nodes],
                "examples": []
                if examples is None
                else Codec.of(structure).encode(examples).tolist(),
                "seed": seed,
                # A letter first, so that no spreadsheet takes an id for a number or a date.
                "prefix": "t" + secrets.token_hex(3),
            }
        )
        notebook = cls(store)
        kept = notebook.structure
        same = (kept.parents, kept.states) == (structure.parents, structure.states)
        if same and examples is not None:
            same = np.array_equal(notebook.codec.encode(examples), notebook.examples)
        if not same:
            raise InputError(
                f"{path} holds a study with another structure or other examples. "
                "Study.open opens it."
            )
        return notebook

    def rng(self, *salt: int) -> np.random.Generator:
        """A generator that every process gets alike."""
        return np.random.default_rng([self._seed, *salt])

    def trials(self) -> list[Trial]:
        with self.store.reading() as records:
            return records.trials()

    def exclusions(self) -> Ints:
        """Settings in which a gap stands for every state."""
        with self.store.reading() as records:
            return self._as_settings(records.exclusions())

    def settings(self, trials: Sequence[Trial]) -> Ints:
        return self._as_settings([trial.setting for trial in trials])

    def counts(self, trials: Sequence[Trial]) -> Ints:
        """(trials, target states), with zeros for those that are pending."""
        n_states = self.wiring.n_states[-1]
        counts = [trial.counts or [0] * n_states for trial in trials]
        return np.array(counts, dtype=np.int64).reshape(-1, n_states)

    def pooled(self, trials: Sequence[Trial]) -> Trials:
        """The outcomes told, as the fit takes them."""
        told = [trial for trial in trials if trial.counts]
        return Trials.pooled(self.settings(told), self.counts(told))

    def sheet(self) -> pd.DataFrame:
        trials, target = self.trials(), self.codec.target
        frame = self._frame([trial.number for trial in trials], self.settings(trials))
        counts = self.counts(trials)
        single = self.codec.decode_column(target, counts.argmax(axis=1)).astype(object)
        frame[target] = np.where(counts.sum(axis=1) == 1, single, None)
        if (counts.sum(axis=1) > 1).any():
            frame[telling.count_columns(self.codec)] = counts
        return frame

    def propose(self, settings: Ints) -> pd.DataFrame:
        """Record pending trials, and give them ids."""
        with self.store.writing() as records:
            numbers = [records.add(setting) for setting in settings.tolist()]
        return self._frame(numbers, settings)

    def tell(self, entries: Sequence[telling.Entry], batch: str | None) -> telling.Told:
        with self.store.writing() as records:
            return telling.record(records, self.prefix, entries, batch)

    def correct(self, trial: str, outcome: Any) -> None:
        counts = telling.read_counts(self.codec, [outcome], 1)[0].tolist()
        number = telling.trial_number(self.prefix, str(trial))
        with self.store.writing() as records:
            found = next((each for each in records.trials() if each.number == number), None)
            if found is None:
                raise InputError(f"This study has no trial {trial!r}.")
            records.note_correction(found)
            told = found.told or records.next_told()
            records.set_counts(found.number, counts if any(counts) else None, told)

    def set_excluded(self, states: Mapping[str, Any], *, excluded: bool) -> bool:
        """Whether that changed anything."""
        if not isinstance(states, Mapping) or not states:
            raise InputError(f"Expected some inputs with a state each; got {states!r:.80}.")
        pattern = dict.fromkeys(self.codec.inputs, GAP)
        for name, state in states.items():
            if name not in pattern:
                raise unknown_name("input", name, self.codec.inputs)
            pattern[name] = int(self.codec.encode_column(name, [state])[0])
        with self.store.writing() as records:
            return records.set_excluded(list(pattern.values()), excluded) > 0

    def _as_settings(self, rows: Sequence[Sequence[int]]) -> Ints:
        return np.array(rows, dtype=np.int64).reshape(-1, self.wiring.n_inputs)

    def _frame(self, numbers: Sequence[int], settings: Ints) -> pd.DataFrame:
        ids = [telling.trial_id(self.prefix, number) for number in numbers]
        return self.codec.decode(settings).set_axis(pd.Index(ids, name=telling.TRIAL))
