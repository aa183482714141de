"""Values as people read them, in the terminal, on a page and in a notebook."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import Any

LONGEST_TEXT = 400  # A user's text is cut to this in a card or a message, about four lines.
_ROUNDING_ERROR = 1e-14  # A number below this share of its column's largest counts as 0.


def cell_text(value: Any) -> str:
    """A value on one line, without the control characters that a terminal would obey.

    >>> [cell_text(value) for value in (0.123456, 12345.6, 2e-9, ["a", "b"], {})]
    ['0.1235', '12,346', '2.00e-09', 'a, b', 'none']
    """
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        if abs(value) >= 1e4:
            return f"{value:,.0f}"
        return f"{value:.2e}" if 0 < abs(value) < 1e-3 else f"{value:.4g}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        value = [
            f"{key}: [{cell_text(each)}]" if isinstance(each, list) else f"{key}: {cell_text(each)}"
            for key, each in value.items()
        ]
    if isinstance(value, frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list):
        return ", ".join(map(cell_text, value)) or "none"
    return "".join(
        char if char.isprintable() or char == "\N{NO-BREAK SPACE}" else " "
        for char in str("" if value is None else value)
    )


def column_texts(values: Sequence[Any]) -> list[str]:
    """A table's column as `cell_text` gives it, but with the same decimals in every row.

    The largest number gets three digits, or four if others have fewer. Where that would
    round some to 0, all are written with exponents.

    >>> column_texts([0.676, 0.2888, 1e-17]), column_texts([175.66, 5.985]), column_texts([2e-4])
    (['0.676', '0.289', '0.000'], ['175.7', '6.0'], ['2.00e-04'])
    """
    sizes = [abs(each) for each in values if isinstance(each, float) and math.isfinite(each)]
    if not any(sizes):
        return [*map(cell_text, values)]
    largest = max(sizes)
    smallest = min(size for size in sizes if size > _ROUNDING_ERROR * largest)
    exponent = math.floor(math.log10(largest))
    n_digits = 3 if smallest >= 10.0**exponent else 4
    style = f",.{max(0, n_digits - 1 - exponent)}f"
    if largest < 1e-3 or smallest < 1e-3 * largest:
        style = ".2e"
    return [
        format(each, style) if isinstance(each, float) and math.isfinite(each) else cell_text(each)
        for each in values
    ]


def with_decimals(table: Any, decimals: int) -> Any:
    """A DataFrame whose floats are texts with these decimals, for estimates that have no more."""
    return table.map(
        lambda cell: f"{cell:z,.{decimals}f}" if isinstance(cell, float) else cell,
        na_action="ignore",
    )


def notebook_card(title: str, facts: Mapping[str, Any], table: Any = None) -> str:
    """HTML for `_repr_html_`: named values, and perhaps a DataFrame. All text is escaped."""

    def cell(tag: str, value: Any) -> str:
        text = cell_text(value)
        if len(text) > LONGEST_TEXT:
            text = text[:LONGEST_TEXT] + "…"
        return f'<{tag} style="text-align: left">{html.escape(text)}</{tag}>'

    rows = "".join(f"<tr>{cell('th', name)}{cell('td', each)}</tr>" for name, each in facts.items())
    below = ""
    if table is not None and len(table):
        below = table.apply(lambda column: column_texts([*column])).to_html(index=False, border=0)
    return (  # These classes keep a notebook from taking a user's "$" for a formula.
        f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(title)}</b>'
        f"<table>{rows}</table>{below}</div>"
    )
