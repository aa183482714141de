"""The units of Open-PSA's numbers: hours, years, their rates, and FIT (failures in 10^9 hours).

A failure law converts its times and rates to hours. Other arithmetic converts nothing, because a
bare number in it may be the author's own conversion. It only tracks the *powers* of years and of
FIT, which must have cancelled in a probability.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from hiddenwood_adapters.networks.formats.open_psa.functions import DEVIATES

YEAR = 8760.0  # hours

# Whether a unit is a time (1) or a rate (-1), and its size in hours or per hour.
TIME_UNITS = {
    "hours": (1, 1.0),
    "years": (1, YEAR),
    "hours-1": (-1, 1.0),
    "years-1": (-1, 1 / YEAR),
    "fit": (-1, 1e-9),
}
PLAIN_UNITS = ("", "bool", "int", "float", "demands")

# The powers of years and of FIT. Hours need none, since a bare number is in hours too.
Powers: TypeAlias = tuple[int, int]
POWERS: dict[str, Powers] = {"": (0, 0), "years": (1, 0), "years-1": (-1, 0), "fit": (0, 1)}
HOURLY = POWERS[""]

_LIKE_THEIR_ARGUMENTS = ("add", "sub", "min", "max", "mean", "mod", "neg", "abs", *DEVIATES)
_COMPARISONS = ("eq", "df", "lt", "gt", "leq", "geq")


@dataclass(frozen=True)
class Quantity:
    """The value of an expression, and what must be known of how it came about."""

    number: float
    unit: str = ""  # as the file declares it. The result of an operation has none.
    powers: Powers = HOURLY
    is_random: bool = False  # whether it comes from the mean of a random deviate
    by_logarithm: bool = False  # whether it comes from a lognormal of two arguments
    complement: float | None = None  # 1 - number, where subtracting would lose digits


def powers_of(operation: str, arguments: Sequence[Powers]) -> Powers | None:
    """The powers in an operation's result, or None if its arguments' units do not go together."""
    if operation in ("mul", "div"):
        sign = 1 if operation == "mul" else -1
        (years, fit), *others = arguments
        return years + sign * sum(y for y, _ in others), fit + sign * sum(f for _, f in others)
    distinct = set(arguments)
    if operation in DEVIATES:  # A shape or an error factor has no unit, whatever the number's is.
        distinct.discard(HOURLY)
    if distinct <= {HOURLY} or (len(distinct) == 1 and operation in _COMPARISONS):
        return HOURLY
    return distinct.pop() if len(distinct) == 1 and operation in _LIKE_THEIR_ARGUMENTS else None
