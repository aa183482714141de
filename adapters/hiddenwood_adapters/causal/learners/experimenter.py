"""What the learners that ask an oracle share. Whatever goes wrong, no answer is lost."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.answers import AnswerLog
from hiddenwood.causal.frugal.numeric import NumericLog
from hiddenwood.errors import HiddenwoodError, InputError, OracleError
from hiddenwood_adapters.aliases import Oracle, Settings
from hiddenwood_adapters.causal.learners.base import Learner
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.labels import unused_name
from hiddenwood_adapters.progress import track


class Experimenter(Learner):
    def _examples(self, examples: Settings | None) -> Ints:
        return self._codec.encode([] if examples is None else examples).copy(order="C")

    @contextmanager
    def _experimenting(
        self, oracle: Oracle, known: Settings | None, progress: bool, budget: int | None = None
    ) -> Iterator[AnswerLog]:
        """A log of the oracle's checked answers, which the learner keeps however the work ends."""
        if not callable(oracle):
            raise InputError(
                f"The oracle must be callable; got {type(oracle).__name__}. DoOracle, TableOracle "
                "and CommandOracle make one of a network, a table and a program."
            )
        kind = NumericLog if self.structure.is_numeric else AnswerLog
        counter = track(count(), "Answers", None)

        def ask(settings: Ints) -> Floats:
            answers = self._ask(oracle, settings, log)
            while progress and next(counter) < len(log.kinds) + len(settings):
                pass
            return answers

        log: AnswerLog = kind(self.structure.wiring, ask, budget)
        if known is not None:
            log.record(*self._codec.answered(known))
        self._trees = self._network = None
        try:
            yield log
        finally:
            counter.close()
            self.log_ = self._as_frame(log)
            self.n_experiments_, self.n_rounds_ = log.n_experiments, log.n_rounds

    def _ask(self, oracle: Oracle, settings: Ints, log: AnswerLog) -> Floats:
        def failure(message: str) -> OracleError:
            return OracleError(
                f"{message.rstrip('.')}. The {len(log.kinds)} answers so far are kept in this "
                "error's log; pass it as known= to go on.",
                self._as_frame(log),
            )

        try:
            reply = oracle(self._codec.for_oracle(settings))
        except Exception as error:
            reason = str(error) if isinstance(error, HiddenwoodError) else repr(error)
            raise failure(f"The oracle failed: {reason}") from error
        try:
            if (
                isinstance(own := getattr(oracle, "codec", None), Codec)
                and isinstance(reply, np.ndarray)
                and not own.is_numeric
            ):
                # It may order the states otherwise.
                reply = pd.DataFrame(reply, columns=own.states[own.target])
            elif hasattr(reply, "iloc"):
                reply = self._codec.in_order(reply, self._codec.for_oracle(settings), None)
            answers, usable, fault = self._codec.read_answers(reply, len(settings))
        except (TypeError, ValueError) as error:
            raise failure(f"The oracle's reply is unusable. {error}") from error
        if not usable.all():
            log.record(settings[usable], answers[usable])
            setting = self._codec.decode(settings[~usable][:1]).to_dict("records")[0]
            raise failure(f"The oracle's answer to {setting!s:.400} is unusable: {fault}")
        return answers

    def _as_frame(self, log: AnswerLog) -> pd.DataFrame:
        settings, answers = log.as_given()
        added = dict(zip(self._codec.answer_columns, answers.T, strict=True))
        for name, values in (("round", log.rounds), ("kind", log.kinds)):
            added[unused_name(name, self._codec.states)] = values
        return pd.concat([self._codec.decode(settings), pd.DataFrame(added)], axis=1)

    def _facts(self) -> dict[str, Any]:
        return {"experiments": self.n_experiments_, "rounds": self.n_rounds_} | super()._facts()
