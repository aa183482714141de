"""A user's oracle, checked, behind a ledger; and that ledger as a log that users can read."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.answers import Ledger
from hiddenwood.causal.wiring import Wiring
from hiddenwood.errors import HiddenwoodError, InputError, OracleError, listing
from hiddenwood_adapters.causal.settings import Codec

Oracle: TypeAlias = Callable[[pd.DataFrame], Any]


class Consultation:
    """Asks the oracle in state names. Whatever goes wrong, answers already paid for are kept."""

    def __init__(self, wiring: Wiring, codec: Codec, oracle: Oracle, known: Any = None) -> None:
        if not callable(oracle):
            raise InputError(
                f"The oracle must be callable; got {type(oracle).__name__}. "
                "DoOracle(network, target) makes one from a network."
            )
        self._codec, self._oracle = codec, oracle
        self.ledger = Ledger(wiring, self._answer)
        if known is not None:
            settings, answers = read_answered(codec, known)
            self.ledger.record(settings, answers)
            differs = np.abs(self.ledger.ask(settings, "known") - answers).max(axis=1) > 1e-9
            if differs.any():
                raise InputError(
                    f"Row {differs.argmax() + 1} repeats an earlier setting with another answer."
                )

    def log(self) -> pd.DataFrame:
        log = answered_frame(self._codec, *self.ledger.everything())
        notes = {}
        for name, values in (("round", self.ledger.rounds), ("kind", self.ledger.kinds)):
            while name in self._codec.states:
                name += "_"
            notes[name] = values
        return pd.concat([log, pd.DataFrame(notes)], axis=1)

    def _answer(self, settings: Ints) -> Floats:
        try:
            reply = self._oracle(self._codec.decode(settings))
        except Exception as error:
            reason = str(error) if isinstance(error, HiddenwoodError) else repr(error)
            raise self._failure(f"The oracle failed: {reason}") from error
        try:
            answers, usable, fault = self._codec.read_answers(reply, len(settings))
        except (TypeError, ValueError) as error:
            raise self._failure(f"The oracle's reply is unusable. {error}") from error
        if not usable.all():
            self.ledger.record(settings[usable], answers[usable])
            setting = self._codec.decode(settings[~usable][:1]).to_dict("records")[0]
            raise self._failure(f"The oracle's answer to {setting!s:.400} is unusable: {fault}")
        return answers

    def _failure(self, message: str) -> OracleError:
        log = self.log()
        return OracleError(
            f"{message.rstrip('.')}. The {len(log)} answers so far are kept in this error's log; "
            "pass it as known= to go on.",
            log,
        )


def answer_columns(codec: Codec) -> list[str]:
    return [f"P({codec.target}={state})" for state in codec.states[codec.target]]


def answered_frame(codec: Codec, settings: Ints, answers: Floats) -> pd.DataFrame:
    probabilities = pd.DataFrame(answers, columns=answer_columns(codec))
    return pd.concat([codec.decode(settings), probabilities], axis=1)


def read_answered(codec: Codec, known: Any) -> tuple[Ints, Floats]:
    """A log, settings with a column for the target, or a pair (settings, answers), as arrays."""
    settings, answers = known if isinstance(known, tuple) else (known, None)
    frame = codec.frame(settings)
    if answers is None:
        columns = answer_columns(codec)
        if set(columns) <= set(frame.columns):
            answers = frame[columns]
        elif codec.target in frame.columns:
            answers = frame[codec.target]
        elif len(frame):
            raise InputError(
                f"The answers need a column {codec.target!r}, or the columns {listing(columns)}."
            )
        else:
            answers = []
    return codec.encode(frame), codec.outcomes(answers, len(frame))
