"""A user's own program as an oracle."""

import shlex
from collections.abc import Sequence
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.exact.repeats import rows_to_repeat
from hiddenwood.errors import InputError, OracleError, check_share
from hiddenwood_adapters.aliases import Network, Settings
from hiddenwood_adapters.causal.mismatch import check_repeats
from hiddenwood_adapters.causal.oracles.answers_file import AnswersFile
from hiddenwood_adapters.causal.oracles.output import matched_answers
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
    between, or the number of a numeric outcome. It may start with a header of its own. If that
    names every input beside the answer, the lines may come in any order, and those of a batch that
    fails are kept. A setting is sent again only to check that its answer stays the same.

    Parameters
    ----------
    command : str or list of str
        The program and its arguments. In one string, quote an argument that holds spaces.
    structure : Structure
    timeout : float
        Seconds that the program may take for a batch.
    answers : path, optional
        A CSV file that keeps the answers, so that a later run goes on from there. That run first
        asks up to 8 of its settings again, and refuses the file if an answer differs.
    tolerance : float
        How far an answer may be from the truth, as for `FrugalExp`. Two answers to one setting may
        differ by twice as much.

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
        tolerance: float = 1e-12,
    ) -> None:
        if not (isinstance(timeout, int | float) and 0 <= timeout <= _LONGEST_TIMEOUT):
            raise InputError(
                f"timeout must be 0 to {_LONGEST_TIMEOUT:,.0f} seconds; got {timeout!r}."
            )
        self._arguments, self._timeout = split_command(command), timeout
        self.codec = Codec.of(Structure.from_network(structure))
        self.codec.tolerance = check_share("tolerance", tolerance, zero=True)
        self._answers: dict[bytes, Floats] = {}
        self._file, self.known = None, None
        self._unchecked: Ints | None = None  # the file's settings that must be asked again first
        if answers is not None:
            self._file = AnswersFile(Path(answers).expanduser().absolute(), self.codec)
            self._load(self._file)

    def __call__(self, settings: Settings) -> Floats:
        """The target's distribution at each setting, (rows, target states); or its number."""
        codes = self.codec.encode(settings)
        if self._unchecked is not None:
            self.ask_again(self.codec.decode(self._unchecked))
        new = {each.tobytes(): each for each in codes if each.tobytes() not in self._answers}
        if new:
            self._run(np.array(list(new.values())))
        return self._shaped([self._answers[each.tobytes()] for each in codes])

    def ask_again(self, settings: Settings) -> Floats:
        """As a call, but the program also gets the settings that it has answered before.

        It is refused if it now answers one of them otherwise.
        """
        codes = self.codec.encode(settings)
        unchecked = codes[:0] if self._unchecked is None else self._unchecked
        distinct = {each.tobytes(): each for each in (*codes, *unchecked)}
        answers = self._run(np.array(list(distinct.values()))) if distinct else {}
        self._unchecked = None
        return self._shaped([answers[each.tobytes()] for each in codes])

    def __repr__(self) -> str:
        return f"<CommandOracle of {self.codec.target!r}: {shlex.join(self._arguments)}>"

    def _load(self, file: AnswersFile) -> None:
        with file.held():
            self.known = file.read()
        if self.known is not None and len(self.known):
            with naming(file.path):
                codes, kept = self.codec.answered(self.known)
            self._answers = {code.tobytes(): each for code, each in zip(codes, kept, strict=True)}
            self._unchecked = codes[rows_to_repeat(kept)]

    def _run(self, settings: Ints) -> dict[bytes, Floats]:
        """Start the program on distinct settings, keep its new answers, and return them all."""
        frame = self.codec.decode(settings)
        cells = frame.astype(object).to_numpy().tolist()
        keys = [setting.tobytes() for setting in settings]
        repeated = [row for row, key in enumerate(keys) if key in self._answers]
        given = frame.to_csv(index=False, lineterminator="\n").encode()
        most_lines = 2 * len(settings) + 9  # room for a header and blank lines
        found: dict[int, Floats] = {}

        def keep(answers: dict[int, Floats]) -> None:
            new = {row: each for row, each in answers.items() if keys[row] not in self._answers}
            self._answers |= {keys[row]: answer for row, answer in new.items()}
            if self._file and new:
                self._file.add([*cells[row], *answer.tolist()] for row, answer in new.items())

        with (
            self._file.held() if self._file else nullcontext(),
            closing(output_lines(self._arguments, given, most_lines, self._timeout)) as lines,
        ):
            try:
                for answers in matched_answers(lines, settings, self.codec):
                    found |= answers
                    if not repeated:
                        keep(answers)
            except OracleError as error:
                if found and not repeated:
                    answered = pd.DataFrame(found, index=self.codec.answer_columns).T
                    error.log = frame.join(answered, how="inner")
                raise
            if repeated:  # If the program has changed, none of its answers may be kept.
                self._check_repeats(settings[repeated], np.array([found[row] for row in repeated]))
                keep(found)
        return {keys[row]: answer for row, answer in found.items()}

    def _check_repeats(self, settings: Ints, again: Floats) -> None:
        """Refuse answers that differ from those that are kept for these settings."""
        first = np.array([self._answers[setting.tobytes()] for setting in settings])
        kept = np.array(list(self._answers.values()))
        advice = ""
        if self._file:
            advice = (
                f"If the program has changed, delete {self._file.path}, or name another file with "
                "answers= or --answers."
            )
        check_repeats(self.codec, settings, first, again, kept, advice)

    def _shaped(self, answers: list[Floats]) -> Floats:
        columns = [] if self.codec.is_numeric else [len(self.codec.answer_columns)]
        return np.array(answers).reshape(len(answers), *columns)
