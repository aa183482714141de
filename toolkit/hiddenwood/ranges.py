"""A range of numbers: what an input may be set to, or what is known of a missing value."""

from __future__ import annotations

import math
import numbers
import re
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

from hiddenwood.errors import InputError

if TYPE_CHECKING:
    from hiddenwood.arrays import Bools, Floats

_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_END = rf"({_NUMBER}|None|[-+]?inf)"
_TEXT = re.compile(
    rf"{_END} *(?:to|\.\.) *{_END}(?:,? +(?:step|by) +({_NUMBER}))?"
    rf"|(?:hw\.)?Range\( *{_END} *, *{_END}(?: *, *(?:step *= *)?({_NUMBER}))? *\)"
)
# A value counts as on a step if it is this near, in steps. That allows for a float32 column.
_STEP_SLACK = 1e-4


@dataclass(frozen=True)
class Range:
    """The numbers from `low` to `high`, both included.

    Parameters
    ----------
    low, high : float or None
        None leaves that end open. An input that is set needs both ends.
    step : float, optional
        Only ``low``, ``low + step`` and so on belong to the range.

    Examples
    --------
    >>> heat = Range(60, 120, step=5)
    >>> 65 in heat, 66 in heat, str(heat)
    (True, False, '60 to 120 step 5')
    """

    low: float | None
    high: float | None
    step: float | None = None

    def __post_init__(self) -> None:
        for name, open_end in (("low", -math.inf), ("high", math.inf), ("step", None)):
            value = getattr(self, name)
            if value is None or value == open_end:
                value = None
            elif isinstance(value, bool) or not isinstance(value, numbers.Real | Decimal):
                raise InputError(f"A Range's {name} must be a number or None; got {value!r:.80}.")
            elif not math.isfinite(value):
                raise InputError(f"A Range's {name} cannot be {value}.")
            else:
                value = int(value) if isinstance(value, numbers.Integral) else float(value)
            object.__setattr__(self, name, value)
        low, high = self.ends
        if low > high:
            raise InputError(f"A Range goes from low to high, but {low} is above {high}.")
        if self.step is not None and (self.step <= 0 or not self.is_bounded):
            raise InputError("A Range's step must be above 0, and needs both ends.")

    @classmethod
    def from_text(cls, text: str) -> Range | None:
        """The range that reads as ``60 to 120``, ``34..42 step 0.1`` or its repr, or else None."""
        if not (found := _TEXT.fullmatch(text.strip())):
            return None
        low, high, step = found.groups()[:3] if found[1] else found.groups()[3:]
        return cls(_number(low), _number(high), _number(step))

    @property
    def ends(self) -> tuple[float, float]:
        """`low` and `high`, with an infinity for an open end."""
        return (
            -math.inf if self.low is None else self.low,
            math.inf if self.high is None else self.high,
        )

    @property
    def is_bounded(self) -> bool:
        """Whether it has both ends."""
        return self.low is not None and self.high is not None

    def nearest(self, values: Floats) -> Floats:
        """For each value, the nearest number of the range."""
        import numpy as np

        low, high = self.ends
        inside: Floats = np.clip(np.asarray(values, dtype=float), low, high)
        if self.step is None:
            return inside
        last = math.floor((high - low) / self.step + _STEP_SLACK)
        steps = np.minimum(np.round((inside - low) / self.step), last)
        # Rounding makes 34 + 23 × 0.1 the 36.3 that people type, and not 36.300000000000004.
        return np.round(low + steps * self.step, max(_decimals(low), _decimals(self.step)))

    def holds(self, values: Floats) -> Bools:
        """Which values belong to the range. A NaN does not."""
        slack = 0 if self.step is None else _STEP_SLACK * self.step
        is_near: Bools = abs(self.nearest(values) - values) <= slack
        return is_near

    def __contains__(self, value: float) -> bool:
        return bool(self.holds(value))  # type: ignore[arg-type]

    def __str__(self) -> str:
        low, high = self.ends
        return f"{low} to {high}" + ("" if self.step is None else f" step {self.step}")

    def __repr__(self) -> str:
        step = "" if self.step is None else f", step={self.step}"
        return f"Range({self.low}, {self.high}{step})"


def _number(text: str | None) -> float | None:
    if text in (None, "None"):
        return None
    return int(text) if text.lstrip("+-").isdigit() else float(text)


def _decimals(number: float) -> int:
    """How many digits the number has after its point, as it is printed."""
    return max(0, -int(Decimal(repr(number)).as_tuple().exponent))
