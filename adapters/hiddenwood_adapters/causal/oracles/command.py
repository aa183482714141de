"""A user's own program as an oracle."""

import csv
import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError, OracleError
from hiddenwood_adapters.aliases import Network, Settings
from hiddenwood_adapters.causal.oracles import answers_file
from hiddenwood_adapters.causal.oracles.process import output_lines, split_command
from hiddenwood_adapters.causal.settings import Codec
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.source import naming

_LONGEST_TIMEOUT = 1e7


class CommandOracle:
    """Asks a program of yours, started once for each batch of settings, without a shell.

    The program reads the settings on its standard input, as CSV in UTF-8 with a header. It prints
    a line for each, in order: a state of the target, a probability for each state with commas
    between, or the number of a numeric outcome. It may start with a header of its own.
    No setting is sent to it twice.

    Parameters
    ----------
    command : str or list of str
        The program and its arguments. In one string, quote an argument that holds spaces.
    structure : Structure
    timeout : float
        Seconds that the program may take for a batch.
    answers : path, optional
        A CSV file that gets each answer as it arrives, so that a later run goes on from there.
        Delete it when the system has changed.

    Attributes
    ----------
    known : pandas.DataFrame or None
        What that file held at the start. Pass it to `fit`, and it does not count as experiments.

    Examples
    --------
    >>> import sys
    >>> program = "import sys; [print(min(line.strip()[::2])) for line in list(sys.stdin)[1:]]"
    >>> oracle = CommandOracle([sys.executable, "-c", program], Structure({"y": ["a", "b"]}))
    >>> oracle({"a": [1, 1], "b": [0, 1]}).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """

    def __init__(
        self,
        command: str | Sequence[PathLike],
        structure: Structure | Network,
        *,
        timeout: float = 600,
        answers: PathLike | None = None,
    ) -> None:
        if not (isinstance(timeout, int | float) and 0 <= timeout <= _LONGEST_TIMEOUT):
            raise InputError(
                f"timeout must be 0 to {_LONGEST_TIMEOUT:,.0f} seconds; got {timeout!r}."
            )
        self._arguments, self._timeout = split_command(command), timeout
        self.codec = Codec.of(Structure.from_network(structure))
        self._path = None if answers is None else Path(answers).expanduser().absolute()
        self.known = self._path and answers_file.read_answers(self._path, self.codec)
        self._answers: dict[bytes, Floats] = {}
        if self._path and self.known is not None:
            with naming(self._path):
                codes, kept = self.codec.answered(self.known)
            self._answers = {code.tobytes(): each for code, each in zip(codes, kept, strict=True)}

    def __call__(self, settings: Settings) -> Floats:
        """The target's distribution at each setting, (rows, target states); or its number."""
        codes = self.codec.encode(settings)
        keys = [setting.tobytes() for setting in codes]
        if new := {key: row for row, key in enumerate(keys) if key not in self._answers}:
            self._ask(list(new), self.codec.decode(codes[list(new.values())]))
        answers = np.array([self._answers[key] for key in keys])
        return answers.reshape(
            len(keys), *([] if self.codec.is_numeric else [len(self.codec.answer_columns)])
        )

    def __repr__(self) -> str:
        return f"<CommandOracle of {self.codec.target!r}: {shlex.join(self._arguments)}>"

    def _ask(self, keys: Sequence[bytes], settings: pd.DataFrame) -> None:
        rows, count = settings.astype(object).to_numpy().tolist(), 0
        start = answers_file.size_of(self._path) if self._path else 0
        given = settings.to_csv(index=False, lineterminator="\n").encode()
        most_lines = 2 * len(rows) + 9  # room for a header and blank lines
        with closing(output_lines(self._arguments, given, most_lines, self._timeout)) as lines:
            for count, answer in enumerate(self._parsed(lines), 1):
                if count > len(rows):
                    break
                self._answers[keys[count - 1]] = answer
                if self._path:
                    cells = [*rows[count - 1], *answer.tolist()]
                    answers_file.add_answer(self._path, self.codec, cells)
        if count != len(rows):  # there is no telling which line answers which setting
            for key in keys[:count]:
                del self._answers[key]
            if self._path:
                answers_file.truncate(self._path, start)
            told = "more than that many" if count > len(rows) else count
            raise OracleError(f"Given {len(rows)} settings, the program wrote {told} answers")

    def _parsed(self, lines: Iterator[str]) -> Iterator[Floats]:
        columns = None
        for number, written in enumerate(filter(None, csv.reader(lines, skipinitialspace=True)), 1):
            cells = [cell.strip() for cell in written]
            if number == 1 and (columns := self._answer_places(cells)):
                continue
            if columns:
                cells = [cells[column] for column in columns if column < len(cells)]
            yield self._answer(cells, number)

    def _answer_places(self, cells: list[str]) -> list[int] | None:
        """If `cells` is a header, where the answers stand."""
        target, states = self.codec.target, list(map(str, self.codec.states[self.codec.target]))
        for names in ([target], self.codec.answer_columns, states):
            if set(names) <= set(cells) and not self._is_answer(cells):
                return [cells.index(name) for name in names]
        return None

    def _is_answer(self, cells: list[str]) -> bool:
        with suppress(OracleError):
            return self._answer(cells, 1) is not None
        return False

    def _answer(self, cells: list[str], number: int) -> Floats:
        try:
            return np.asarray(self.codec.outcomes(cells if len(cells) == 1 else [cells], 1)[0])
        except InputError as error:
            raise OracleError(
                f"Line {number} of the program's output is no answer: {error.reason}"
            ) from None
