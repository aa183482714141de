"""What the learners that ask an oracle share. Whatever goes wrong, no answer is lost."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.exact.answers import AnswerLog
from hiddenwood.causal.exact.numeric import NumericLog
from hiddenwood.causal.exact.repeats import rows_to_repeat
from hiddenwood.causal.exact.task import Task
from hiddenwood.errors import HiddenwoodError, InputError, OracleError
from hiddenwood_adapters.aliases import Oracle, Settings
from hiddenwood_adapters.causal.learners.base import Learner
from hiddenwood_adapters.causal.learners.replies import aligned_reply
from hiddenwood_adapters.causal.mismatch import check_repeats
from hiddenwood_adapters.causal.oracles.table import TableOracle
from hiddenwood_adapters.causal.settings import is_matched
from hiddenwood_adapters.labels import unused_name
from hiddenwood_adapters.progress import track

# A noisy system would use up any budget, so long work is also checked after so many experiments.
_EARLY_CHECK = 200
_START_AGAIN = "If the system changed during the work, start again."


class Experimenter(Learner):
    """The base of the learners that run experiments by calling an oracle."""

    _log_dtype: Any = None  # of the settings in the log, if they are not codes

    def _examples(self, examples: Settings | None) -> Ints:
        return self._codec.encode_examples(examples).copy(order="C")

    @contextmanager
    def _experimenting(
        self, oracle: Oracle, known: Settings | None, progress: bool, budget: int | None = None
    ) -> Iterator[AnswerLog]:
        """A log of the oracle's checked answers, which the learner keeps however the work ends.

        A few answered settings are asked again: before the work, early in it, and at its end.
        """
        if not callable(oracle):
            raise InputError(
                f"The oracle must be callable; got {type(oracle).__name__}. DoOracle, TableOracle "
                "and CommandOracle make one of a network, a table and a program."
            )
        kind = NumericLog if self.structure.is_numeric else AnswerLog
        counter = track(count(), "Answers", None)
        is_early = True

        def ask(settings: Ints) -> Floats:
            nonlocal is_early
            if is_early and log.n_experiments >= _EARLY_CHECK:
                is_early = False
                self._repeat(oracle, log, _START_AGAIN)
            answers = self._ask(oracle, settings, log)
            # Advance the progress bar to the number of answers.
            while progress and next(counter) < len(log.kinds) + len(settings):
                pass
            return answers

        log: AnswerLog = kind(self.structure.wiring, ask, budget, self._log_dtype)
        if known is not None:
            log.record(*self._codec.answered(known))
        self._net = None
        try:
            self._repeat(oracle, log, "If the system has changed, leave out known=.")
            n_known = len(log.kinds)
            yield log
            if len(log.kinds) > n_known:
                self._repeat(oracle, log, _START_AGAIN)
        except OracleError as error:
            error.log = self._as_frame(log)
            raise
        finally:
            counter.close()
            self.log_ = self._as_frame(log)
            self.n_experiments_, self.n_rounds_ = log.n_experiments, log.n_rounds

    def _add_wrong_rows(
        self, oracle: Oracle, task: Task, predict: Callable[[Any], Floats], goal: float
    ) -> bool:
        """If the oracle is a table, compare a model with all its rows. Say if any were logged.

        The model answers as the oracle does. Rows at which it misses the goal are logged as known.
        """
        if not isinstance(oracle, TableOracle):
            return False
        codec, log = self._codec, task.log
        rows = np.column_stack([codec.codes(name, oracle.table[name]) for name in codec.inputs])
        rows = rows[is_matched(rows).all(axis=1)]  # It may have states that the structure lacks.
        answers = self._ask(oracle, rows, log)
        wrong = np.flatnonzero(np.abs(predict(rows) - answers).max(axis=1) > goal)
        wrong = wrong[log.is_new(rows[wrong])]
        # A few wrong rows usually mend the rest, so they at most double the log.
        wrong = task.rng.permutation(wrong)[: len(log.kinds)]
        log.record(rows[wrong], answers[wrong], "known")
        return len(wrong) > 0

    def _repeat(self, oracle: Oracle, log: AnswerLog, if_changed: str) -> None:
        """Refuse a system that gives some answered settings another answer when asked again."""
        settings, answers = log.settings, log.as_given
        if not len(settings):
            return
        rows = rows_to_repeat(answers)
        again = self._ask(oracle, settings[rows], log, is_repeat=True)
        check_repeats(self._codec, settings[rows], answers[rows], again, answers, if_changed)

    def _ask(
        self, oracle: Oracle, settings: Ints, log: AnswerLog, *, is_repeat: bool = False
    ) -> Floats:
        def failure(message: str) -> OracleError:
            kept = (
                f" The {len(log.kinds)} answers so far are kept in this error's log; pass it as "
                "known= to go on."
            )
            return OracleError(f"{message.rstrip('.')}.{kept if log.kinds else ''}")

        # An oracle that remembers its answers, as CommandOracle does, must not repeat from memory.
        call = getattr(oracle, "ask_again", oracle) if is_repeat else oracle
        try:
            reply = call(self._codec.for_oracle(settings))
        except Exception as error:
            if isinstance(error, OracleError) and not error.is_resumable:
                raise
            if isinstance(error, OracleError) and error.log is not None:  # part of the batch
                log.record(*self._codec.answered(error.log))
            reason = str(error) if isinstance(error, HiddenwoodError) else repr(error)
            raise failure(f"The oracle failed: {reason}") from error
        try:
            reply = aligned_reply(self._codec, oracle, settings, reply)
            answers, usable, fault = self._codec.read_answers(reply, len(settings))
        except (TypeError, ValueError) as error:
            raise failure(f"The oracle's reply is unusable. {error}") from error
        if not usable.all():
            log.record(settings[usable], answers[usable])
            setting = self._codec.decode(settings[~usable][:1]).to_dict("records")[0]
            raise failure(f"The oracle's answer to {setting!s:.400} is unusable: {fault}")
        return answers

    def _as_frame(self, log: AnswerLog) -> pd.DataFrame:
        settings, answers = log.settings, log.as_given
        added = dict(zip(self._codec.answer_columns, answers.T, strict=True))
        for name, values in (("round", log.rounds), ("kind", log.kinds)):
            added[unused_name(name, self._codec.states)] = values
        return pd.concat([self._codec.decode(settings), pd.DataFrame(added)], axis=1)

    def _facts(self) -> dict[str, Any]:
        return {"experiments": self.n_experiments_, "rounds": self.n_rounds_} | super()._facts()
