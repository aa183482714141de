"""Keeping a spreadsheet from taking the text of a CSV cell for a formula.

A cell that starts with ``=``, ``+``, ``-`` or ``@`` gets an apostrophe in front, its *guard*.
Text that already looks like a guarded cell gets one too, so that reading takes off exactly what
writing has put on.

>>> guarded("=1+1"), guarded("-2.5"), unguarded(guarded("'=x"))
("'=1+1", '-2.5', "'=x")
"""

import re
from typing import Any

_NEEDS_GUARD = re.compile(r"'*[\t\r\n]|'* *[=+\-@]")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?")


def guarded(cell: Any) -> Any:
    risky = isinstance(cell, str) and _NEEDS_GUARD.match(cell) and not _PLAIN_NUMBER.fullmatch(cell)
    return f"'{cell}" if risky else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NEEDS_GUARD.match(cell) else cell
