"""Telling from the names of a node's states which one means "on", or "failed".

Cut sets, named gates and Open-PSA files all need to know that, and networks do not record it.
"""

import re
from collections.abc import Sequence

from hiddenwood_adapters.networks.nodes import State

_ON = re.compile(
    r"1(\.0)?|down|bad|fraud|"
    r"y(es)?|t(rue)?|on|present|high|positive|fail(s|ed|ing|ure)?|faulty?|broken|occur(s|red)"
)
_OFF = re.compile(
    r"0(\.0)?|up|good|"
    r"no(ne)?|false|off|absent|low|negative|ok|normal|work(s|ing)|success"
)
# These say something only beside their opposites. Beside "2", a "1" does not mean on.
_RELATIVE = re.compile(r"[01](\.0)?|on|off|high|low|up|down")
# A name such as "no leak", "NoLeak" or "nofault". The first group is what it denies.
_NEGATED = re.compile(r"(?i:no[tn]?|without)(?:[\s_-]+|(?<=[a-z])(?=[A-Z])|(?i:(?=fa[iu]l)))(.+)")


def on_state(states: Sequence[State]) -> int:
    """The position of the state that means on: the second, unless the names say otherwise.

    >>> [on_state(each.split()) for each in ("ok stuck", "stuck ok", "T F", "Leak NoLeak")]
    [1, 0, 0, 0]
    """
    first, last = _plain(states[0]), _plain(states[-1])
    if _ON.fullmatch(first):
        return 0
    if len(states) != 2 or _OFF.fullmatch(first):
        return 1
    return 0 if _OFF.fullmatch(last) or _denies(last, first) else 1


def named_on_state(states: Sequence[State]) -> int | None:
    """The place of the state that means on, or None unless two states' names settle it.

    >>> [named_on_state(each.split()) for each in ("stuck ok", "0 1", "leaking tight", "1 2")]
    [0, 1, None, None]
    >>> [named_on_state(each.split()) for each in ("not_ok ok", "no_fault ok", "NoLeak ok")]
    [0, None, None]
    """
    if len(states) != 2:
        return None
    place = on_state(states)
    on, off = _plain(states[place]), _plain(states[1 - place])
    if _denies(off, on) or (_ON.fullmatch(on) and _OFF.fullmatch(off)):
        return place
    # Beside "ok", another name usually means a failure. But "no leak" does not, and "not ok" does.
    negated = _NEGATED.fullmatch(str(states[place]))
    if negated and not _OFF.fullmatch(_plain(negated[1])):
        return None
    known = [name for name in (on, off) if _ON.fullmatch(name) or _OFF.fullmatch(name)]
    return place if len(known) == 1 and not _RELATIVE.fullmatch(known[0]) else None


def _denies(name: str, other: str) -> bool:
    return name in (f"no{other}", f"not{other}")


def _plain(state: State) -> str:
    return re.sub(r"[\s_]", "", str(state).lower())
