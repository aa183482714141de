"""Reading what a program prints, and telling which setting each line answers."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError, OracleError
from hiddenwood_adapters.causal.settings import Codec, rows_by_setting

# The headers under which pandas, polars and R print the numbers of rows.
_ROW_NUMBERS = ("", "index", "row", "Unnamed: 0")


def matched_answers(
    lines: Iterable[str], settings: Ints, codec: Codec
) -> Iterator[dict[bytes, Floats]]:
    """Answers by the bytes of their setting, each as soon as it is sure which setting that is.

    A line that names every input is sure at once. Other lines are matched by their order, and one
    skipped setting would shift them all. So they are sure only when the program has ended well,
    with one line for each setting.
    """
    unanswered = rows_by_setting(settings)
    unsure: dict[bytes, Floats] = {}
    try:
        for number, echo, answer in _parsed(lines, codec):
            states = np.array(list(echo.values()), dtype=settings.dtype)
            if len(echo) == len(codec.inputs):
                if unanswered.pop(states.tobytes(), None) is None:
                    fault = "names a setting that was not asked, or that an earlier line answers"
                    raise _fault(number, fault)
                yield {states.tobytes(): answer}
                continue
            if len(unsure) == len(settings):
                raise _miscount(len(settings), "more than that many")
            setting = settings[len(unsure)]
            if (setting[list(echo)] != states).any():
                raise _out_of_order(number, "names other inputs than the setting in its place")
            unsure[setting.tobytes()] = answer
        if len(unsure) != len(unanswered):
            raise _miscount(len(settings), len(settings) - len(unanswered) + len(unsure))
    except OracleError as error:
        if unsure:
            raise OracleError(
                f"{str(error).rstrip('.')}. To keep the answers of a batch that fails, print a "
                "header, and each setting's inputs beside its answer."
            ) from None
        raise
    yield unsure


def _parsed(lines: Iterable[str], codec: Codec) -> Iterator[tuple[int, dict[int, Any], Floats]]:
    """Each line's number, its echo, and its answer.

    The *echo* is what the line repeats of its setting: a state's code by each input's position.
    """

    @cache
    def state(name: str, cell: str) -> Any:
        return codec.codes(name, [cell])[0]

    header: list[str] = []
    answer_columns: list[str] = []
    last_row_number = 0
    for number, written in enumerate(filter(None, csv.reader(lines, skipinitialspace=True)), 1):
        cells = [cell.strip() for cell in written]
        if number == 1 and (answer_columns := _answer_columns(cells, codec)):
            header = _with_input_names(cells, answer_columns, codec)
            continue
        cells += [""] * (len(header) - len(cells))
        named = dict(zip(header, cells, strict=False))
        answer_cells = [named.pop(name) for name in answer_columns] if header else cells
        answer = _answer(answer_cells, number, codec)
        if codec.target in named:
            outcome = state(codec.target, named[codec.target])
            if outcome >= 0 and answer[outcome] == 0:
                raise _fault(number, f"has a state of {codec.target!r} with a probability of 0")
        echo = {
            place: state(name, named.pop(name))
            for place, name in enumerate(codec.inputs)
            if name in named
        }
        # Row numbers may be those of the settings, or of a table of the program's own. So they
        # cannot place an answer, but they can show that the lines were sorted.
        row_number = next((named[name] for name in _ROW_NUMBERS if name in named), "")
        if row_number.isdecimal() and len(echo) < len(codec.inputs):
            if int(row_number) < last_row_number:
                raise _out_of_order(number, "has a lower row number than the line before it")
            last_row_number = int(row_number)
        yield number, echo, answer


def _answer_columns(cells: list[str], codec: Codec) -> list[str]:
    """The names of the answer's columns, if `cells` is a header. Otherwise the list is empty."""
    with suppress(OracleError):
        _answer(cells, 1, codec)
        return []  # The first line is an answer already.
    states = [str(state) for state in codec.states[codec.target]]
    choices = codec.answer_columns, [codec.target], states
    return next((names for names in choices if set(names) <= set(cells)), [])


def _with_input_names(header: list[str], answer_columns: list[str], codec: Codec) -> list[str]:
    """The header, in which an input that is named only in another case has its own name."""
    absent = [name for name in codec.inputs if name not in header]
    taken = {*codec.states, *answer_columns}

    def named(cell: str) -> str:
        alike = [name for name in absent if name.casefold() == cell.casefold()]
        return alike[0] if len(alike) == 1 and cell not in taken else cell

    return list(map(named, header))


def _answer(cells: list[str], number: int, codec: Codec) -> Floats:
    try:
        return np.asarray(codec.outcomes(cells if len(cells) == 1 else [cells], 1)[0])
    except InputError as error:
        raise _fault(number, f"is no answer: {error.reason.rstrip('.')}") from None


def _fault(number: int, what: str) -> OracleError:
    return OracleError(f"Line {number} of the program's output {what}.")


def _out_of_order(number: int, what: str) -> OracleError:
    return _fault(number, f"{what}. Print every input, and the lines may come in any order")


def _miscount(n_settings: int, written: int | str) -> OracleError:
    return OracleError(f"Given {n_settings} settings, the program wrote {written} answers.")
