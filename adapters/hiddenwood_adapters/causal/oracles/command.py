"""A user's own program as an oracle."""

import shlex
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np
import pandas as pd

from hiddenwood.arrays import Floats, Ints
from hiddenwood.causal.exact.repeats import rows_to_repeat
from hiddenwood.errors import InputError, OracleError, check_share
from hiddenwood_adapters.aliases import Network, Settings
from hiddenwood_adapters.causal.mismatch import check_repeats
from hiddenwood_adapters.causal.numeric_inputs import codec_of
from hiddenwood_adapters.causal.oracles.answers_file import AnswersFile
from hiddenwood_adapters.causal.oracles.output import matched_answers
from hiddenwood_adapters.causal.oracles.process import output_lines, split_command
from hiddenwood_adapters.causal.structure import Structure
from hiddenwood_adapters.files.atomic import PathLike
from hiddenwood_adapters.files.source import naming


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
        if not (isinstance(timeout, int | float) and 0 <= timeout <= threading.TIMEOUT_MAX):
            raise InputError(
                f"timeout must be 0 to {threading.TIMEOUT_MAX:,.0f} seconds; got {timeout!r}."
            )
        self._arguments, self._timeout = split_command(command), timeout
        self.codec = codec_of(Structure.from_network(structure))
        self.codec.tolerance = check_share("tolerance", tolerance, zero=True)
        self._answers: dict[bytes, Floats] = {}  # by the bytes of the setting's codes
        self._unchecked: list[Ints] = []  # the file's settings that must first be asked again
        self._file, self.known = None, None
        if answers is not None:
            self._file = AnswersFile(Path(answers).expanduser().absolute(), self.codec)
            self.known = self._file.read()
            if self.known is not None and len(self.known):
                with naming(self._file.path):
                    settings, kept = self.codec.answered(self.known)
                self._answers = dict(zip(map(np.ndarray.tobytes, settings), kept, strict=True))
                self._unchecked = list(settings[rows_to_repeat(kept)])

    def __call__(self, settings: Settings) -> Floats:
        """The target's distribution at each setting, (rows, target states); or its number."""
        codes = self.codec.encode(settings)
        self._run(self._unchecked)
        self._run([setting for setting in codes if setting.tobytes() not in self._answers])
        return self._looked_up(codes, self._answers)

    def ask_again(self, settings: Settings) -> Floats:
        """As a call, but the program also gets the settings that it has answered before.

        It is refused if it now answers one of them otherwise.
        """
        codes = self.codec.encode(settings)
        return self._looked_up(codes, self._run([*codes, *self._unchecked]))

    def __repr__(self) -> str:
        return f"<CommandOracle of {self.codec.target!r}: {shlex.join(self._arguments)}>"

    def _run(self, asked: Sequence[Ints]) -> dict[bytes, Floats]:
        """Start the program on some settings, keep the answers that are new, and return all."""
        if not asked:
            return {}
        distinct = {setting.tobytes(): setting for setting in asked}
        settings = np.array(list(distinct.values()))
        frame = self.codec.decode(settings)
        states = dict(zip(distinct, frame.astype(object).to_numpy().tolist(), strict=True))
        repeated = [setting for key, setting in distinct.items() if key in self._answers]
        found: dict[bytes, Floats] = {}
        kept_rows: list[list[object]] = []

        def keep(answers: Mapping[bytes, Floats]) -> None:
            new = {key: answer for key, answer in answers.items() if key not in self._answers}
            rows = [states[key] + answer.tolist() for key, answer in new.items()]
            self._answers |= new
            kept_rows.extend(rows)
            if self._file and rows:
                self._file.add(rows)

        given = frame.to_csv(index=False, lineterminator="\n").encode()
        most_lines = 2 * len(settings) + 9  # This leaves room for a header and for blank lines.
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
                if kept_rows:
                    columns = [*self.codec.inputs, *self.codec.answer_columns]
                    error.log = pd.DataFrame(kept_rows, columns=columns)
                raise
            if repeated:  # If the program has changed, none of its answers may be kept.
                self._check_repeats(np.array(repeated), found)
                keep(found)
        self._unchecked = []
        return found

    def _check_repeats(self, settings: Ints, found: Mapping[bytes, Floats]) -> None:
        """Refuse answers that differ from those that are kept for these settings."""
        first = self._looked_up(settings, self._answers).reshape(len(settings), -1)
        again = self._looked_up(settings, found).reshape(first.shape)
        advice = ""
        if self._file:
            advice = (
                f"If the program has changed, delete {self._file.path}, or name another file with "
                "answers= or --answers."
            )
        every = np.array(list(self._answers.values()))
        check_repeats(self.codec, settings, first, again, every, advice)

    def _looked_up(self, settings: Ints, answers: Mapping[bytes, Floats]) -> Floats:
        found = np.array([answers[setting.tobytes()] for setting in settings])
        return found.reshape(-1 if self.codec.is_numeric else (-1, len(self.codec.answer_columns)))
