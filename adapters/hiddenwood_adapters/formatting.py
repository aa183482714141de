"""Values as people read them, in the terminal and on a page."""

import math
from collections.abc import Mapping
from typing import Any


def cell_text(value: Any) -> str:
    """
    >>> [cell_text(value) for value in (0.123456, 12345.6, 2e-9, ["a", "b"], {})]
    ['0.1235', '12,346', '2.0e-09', 'a, b', 'none']
    """
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        if abs(value) >= 1e4:
            return f"{value:,.0f}"
        return f"{value:.1e}" if 0 < abs(value) < 1e-3 else f"{value:.4g}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        value = [f"{key}: {cell_text(each)}" for key, each in value.items()]
    if isinstance(value, list):
        return ", ".join(map(cell_text, value)) or "none"
    return "".join(
        char if char.isprintable() else " " for char in str("" if value is None else value)
    )
