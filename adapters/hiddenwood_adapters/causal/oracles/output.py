"""Reading what a program prints, and telling which setting each line answers."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

import numpy as np

from hiddenwood.arrays import Floats, Ints
from hiddenwood.errors import InputError, OracleError
from hiddenwood_adapters.causal.settings import Codec

_ECHO = (
    "To keep the answers of a batch that fails, print a header, and each setting's inputs beside "
    "its answer."
)


def matched_answers(
    lines: Iterable[str], settings: Ints, codec: Codec
) -> Iterator[tuple[list[int], list[Floats]]]:
    """Rows of `settings` with their answers, as soon as it is sure that they belong together.

    A line that names every input is sure at once. Other lines are matched by their order, and one
    skipped setting would shift them all. So they are sure only when the program has ended well,
    with one line for each setting.
    """
    row_of = {tuple(setting): row for row, setting in enumerate(settings.tolist())}
    unsure: list[Floats] = []
    try:
        for number, echo, answer in _parsed(lines, codec):
            if len(echo) == len(codec.inputs):
                row = row_of.pop(tuple(echo.values()), None)
                if row is None:
                    raise OracleError(
                        f"Line {number} of the program's output names a setting that was not "
                        "asked, or that an earlier line answers."
                    )
                yield [row], [answer]
                continue
            if len(unsure) == len(settings):
                raise _miscount(len(settings), "more than that many")
            if settings[len(unsure), list(echo)].tolist() != list(echo.values()):
                raise OracleError(
                    f"Line {number} of the program's output names other inputs than the setting "
                    "in its place. Print every input, and the lines may come in any order."
                )
            unsure.append(answer)
        if len(unsure) != len(row_of):
            raise _miscount(len(settings), len(settings) - len(row_of) + len(unsure))
    except OracleError as error:
        if unsure:
            raise OracleError(f"{str(error).rstrip('. ')}. {_ECHO}") from None
        raise
    if unsure:
        yield list(range(len(settings))), unsure


def _miscount(n_settings: int, written: int | str) -> OracleError:
    return OracleError(f"Given {n_settings} settings, the program wrote {written} answers")


def _parsed(lines: Iterable[str], codec: Codec) -> Iterator[tuple[int, dict[int, int], Floats]]:
    """Each line's number, the states that it names by the input's place, and its answer."""

    @cache
    def state(place: int, cell: str) -> int:
        return int(codec.codes(codec.inputs[place], [cell])[0])

    answer_columns: list[int] = []
    input_columns: dict[int, int] = {}
    width = 0
    for number, written in enumerate(filter(None, csv.reader(lines, skipinitialspace=True)), 1):
        cells = [cell.strip() for cell in written]
        if number == 1 and (answer_columns := _answer_columns(cells, codec)):
            others = {name: at for at, name in enumerate(cells) if at not in answer_columns}
            input_columns = {at: others[n] for at, n in enumerate(codec.inputs) if n in others}
            width = len(cells)
            continue
        cells += [""] * (width - len(cells))
        echo = {place: state(place, cells[column]) for place, column in input_columns.items()}
        own = [cells[column] for column in answer_columns] or cells
        yield number, echo, _answer(own, number, codec)


def _answer_columns(cells: list[str], codec: Codec) -> list[int]:
    """Where the answers stand, if `cells` is a header. Otherwise the list is empty."""
    with suppress(OracleError):
        _answer(cells, 1, codec)
        return []
    states = [str(state) for state in codec.states[codec.target]]
    for names in ([codec.target], codec.answer_columns, states):
        if set(names) <= set(cells):
            return [cells.index(name) for name in names]
    return []


def _answer(cells: list[str], number: int, codec: Codec) -> Floats:
    try:
        return np.asarray(codec.outcomes(cells if len(cells) == 1 else [cells], 1)[0])
    except InputError as error:
        raise OracleError(
            f"Line {number} of the program's output is no answer: {error.reason}"
        ) from None
