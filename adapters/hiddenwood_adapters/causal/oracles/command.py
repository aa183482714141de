"""A user's own program as an oracle."""

import csv
from collections.abc import Sequence
from contextlib import closing, suppress

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, OracleError
from hiddenwood_adapters.causal.oracles.consulting import answer_columns
from hiddenwood_adapters.causal.oracles.journal import Journal
from hiddenwood_adapters.causal.oracles.process import output_lines
from hiddenwood_adapters.causal.settings import Codec


class CommandOracle:
    """Runs a program once for each batch, without a shell.

    The program reads settings as CSV with a header. It writes a line for each, in order: a state
    of the target, or a probability for each state. It may start with a header of its own.
    """

    def __init__(
        self, codec: Codec, arguments: Sequence[str], timeout: float, journal: Journal
    ) -> None:
        self._codec, self._journal = codec, journal
        self._arguments, self._timeout = arguments, timeout

    def __call__(self, settings: pd.DataFrame) -> Floats:
        answers: list[Floats] = []
        rows, start, columns = settings.to_numpy().tolist(), self._journal.size(), None
        given = settings.to_csv(index=False, lineterminator="\n").encode()
        most_lines = 2 * len(rows) + 9  # room for a header and blank lines
        with closing(output_lines(self._arguments, given, most_lines, self._timeout)) as lines:
            written = filter(None, csv.reader(lines, skipinitialspace=True))
            for number, cells in enumerate(written, 1):
                cells = [cell.strip() for cell in cells]
                if number == 1 and (columns := self._answer_places(cells)):
                    continue
                if columns:
                    cells = [cells[column] for column in columns if column < len(cells)]
                answers.append(self._answer(cells, number))
                if len(answers) > len(rows):
                    break
                self._journal.add(rows[len(answers) - 1], answers[-1])
        if len(answers) != len(rows):
            self._journal.truncate(start)  # there is no telling which line answers which setting
            count = "more than that many" if len(answers) > len(rows) else len(answers)
            raise OracleError(f"Given {len(rows)} settings, the program wrote {count} answers")
        return np.array(answers)

    def _answer_places(self, cells: list[str]) -> list[int] | None:
        """If `cells` is a header, where the answers stand."""
        target, states = self._codec.target, list(map(str, self._codec.states[self._codec.target]))
        for names in ([target], answer_columns(self._codec), states):
            if set(names) <= set(cells) and not self._is_answer(cells):
                return [cells.index(name) for name in names]
        return None

    def _is_answer(self, cells: list[str]) -> bool:
        with suppress(OracleError):
            return self._answer(cells, 1) is not None
        return False

    def _answer(self, cells: list[str], number: int) -> Floats:
        try:
            return np.asarray(self._codec.outcomes(cells if len(cells) == 1 else [cells], 1)[0])
        except InputError as error:
            reason = str(error).removeprefix("row 1: ")
            raise OracleError(
                f"Line {number} of the program's output is no answer: {reason}"
            ) from None
