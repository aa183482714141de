"""A study: ask for trials, tell their outcomes, and learn a causal tree from all of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.causal.trials.logits import n_logits
from hiddenwood.errors import InputError, check_count, check_share
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.causal.structures import as_structure
from hiddenwood_adapters.causal.study import telling
from hiddenwood_adapters.causal.study.analysis import Analysis, Status
from hiddenwood_adapters.causal.study.notebook import Notebook
from hiddenwood_adapters.causal.tables import named_tree
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.networks.nodes import to_pgmpy
from hiddenwood_adapters.randomness import Seed, generator

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork

MAX_LOGITS = 5000  # the posterior's covariance is dense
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
        wiring = given.wiring
        if not 1 <= (size := n_logits(wiring)) <= MAX_LOGITS or wiring.n_states[-1] < 2:
            raise InputError(
                "A study takes a target of two states or more, and tables of up to "
                f"{MAX_LOGITS:,} free numbers; these have {size:,}."
            )
        seed = int(generator(random_state).integers(2**63))
        self._analysis = Analysis(Notebook.start(given, path, examples, seed))

    @classmethod
    def open(cls, path: PathLike) -> Study:
        """Go on with the study in a file. Several processes may have it open at once."""
        study = cls.__new__(cls)
        study._analysis = Analysis(Notebook.open(path))
        return study

    @property
    def structure(self) -> Structure:
        """The tree's wiring and states."""
        return self._notebook.structure

    def ask(self, n: int) -> pd.DataFrame:
        """Propose `n` trials, one a row, indexed by their ids. Pending trials are allowed for."""
        if check_count("n", n, least=0) > MAX_ASKED:
            raise InputError(f"Ask for at most {MAX_ASKED:,} trials at once; got {n:,}.")
        return self._notebook.propose(self._analysis.next_trials(n))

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
        entries = telling.read_sheet(self._notebook.codec, settings, outcomes)
        return self._notebook.tell(entries, None if batch is None else str(batch))

    def correct(self, trial: str, outcome: Any) -> None:
        """Replace a trial's outcome by a state, or by counts. None takes the outcome back."""
        self._notebook.correct(trial, outcome)

    def exclude(self, states: Mapping[str, Any]) -> None:
        """Never ask for a setting that has all these states: ``{"heat": "max", "lid": "on"}``."""
        self._notebook.set_excluded(states, excluded=True)

    def allow(self, states: Mapping[str, Any]) -> None:
        """Undo an `exclude`."""
        if not self._notebook.set_excluded(states, excluded=False):
            raise InputError(f"{dict(states)} was not excluded.")

    @property
    def n_trials(self) -> int:
        """The outcomes told so far."""
        return sum(sum(trial.counts or ()) for trial in self._notebook.trials())

    def trials(self) -> pd.DataFrame:
        """Every trial, pending ones too. Where a row has several outcomes, counts are added."""
        return self._notebook.sheet()

    def predict_proba(self, settings: Any) -> Floats:
        """The target's distribution at each setting. A null input is averaged over."""
        codes = self._notebook.codec.encode(settings, gaps=True)
        return self._analysis.posterior().tree.predict(codes)

    def predict_interval(self, settings: Any, *, level: float = 0.9) -> tuple[Floats, Floats]:
        """Credible bounds on each probability of `predict_proba`.

        They come from a normal approximation, and can be too narrow where influences are weak.
        """
        codes = self._notebook.codec.encode(settings, gaps=True)
        low, high = self._analysis.posterior().interval(codes, check_share("level", level))
        # With no trials the fit is a saddle point, where a normal approximation says nothing.
        return (low, high) if self.n_trials else (np.zeros_like(low), np.ones_like(high))

    def network(self) -> DiscreteBayesianNetwork:
        """The fit as a pgmpy network. Its hidden tables are one choice among many."""
        return to_pgmpy(named_tree(self.structure, self._analysis.posterior().tree))

    def status(self, *, wanted_error: float | None = None) -> Status:
        """The estimated error, the trials that `wanted_error` needs, and a test of the wiring."""
        if wanted_error is not None:
            wanted_error = check_share("wanted_error", wanted_error)
        return self._analysis.status(wanted_error)

    def learning_curve(self, *, n_points: int = 8) -> pd.DataFrame:
        """The estimated error after the first trials told, for up to `n_points` numbers of them."""
        return self._analysis.learning_curve(check_count("n_points", n_points))

    def __repr__(self) -> str:
        return f"<Study of {self.structure.target!r}: {self.n_trials} trials>"

    @property
    def _notebook(self) -> Notebook:
        return self._analysis.notebook
