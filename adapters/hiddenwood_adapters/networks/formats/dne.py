"""Netica's DNET text format: what a node's fields mean. `dne_objects` has the syntax. Read only.

::

    bnet garden {
        node grass { states = (dry, wet); parents = (rain); probs = ((0.9, 0.1), (0.25, 0.75)); };
    };
"""

import math
import re
from bisect import bisect_left, bisect_right
from itertools import pairwise

from hiddenwood.errors import InputError
from hiddenwood_adapters.networks.formats.caveats import FINDINGS, OUTDATED
from hiddenwood_adapters.networks.formats.dne_objects import Fields, read_nodes
from hiddenwood_adapters.networks.formats.draft import Draft, Header, numbered_states, unsupported
from hiddenwood_adapters.networks.formats.scanner import STRING, strings
from hiddenwood_adapters.networks.nodes import Nodes

# The fields that bear on a node's states or its table. All others are passed over.
_KEYS = frozenset(
    {"kind", "discrete", "states", "statetitles", "levels", "numstates", "parents", "delays"}
    | {"probs", "functable", "equation", "EqnDirty", "evidence", "likelihood"}
)
_ITEM = rf'{STRING}|[^\s",(){{}};=]++'
_UNDEFINED = ("@undef", "@imposs", "*")


def read(text: str) -> Nodes:
    draft, nodes, left_out = Draft(), [], {}
    for named, fields in read_nodes(text, _KEYS):
        name, kind = named.text, (_items(fields, "kind") or ["NATURE"])[0]
        if kind in ("CONSTANT", "DISCONNECTED"):  # These are titles, parameters and loose links.
            left_out[name] = unsupported(name, kind, named.line)
            continue
        if kind != "NATURE":  # That is Netica's word for a chance node.
            raise unsupported(name, kind, named.line)
        if any(_number(delay) != 0 for delay in _items(fields, "delays")):
            raise unsupported(name, "time-delayed", named.line)
        draft.declare(name, _states(name, fields, named.line), named.line)
        nodes.append((named, fields))
    for named, fields in nodes:
        parents = _items(fields, "parents")
        for parent in parents:
            if parent in left_out and parent not in draft.states:
                raise left_out[parent]
        _define(draft, draft.header(named.text, parents, named.line), fields)
    return draft.finish()


def _define(draft: Draft, header: Header, fields: Fields) -> None:
    name, has_equation = header.name, any(_items(fields, "equation"))
    # Netica sets `EqnDirty` if the equation has changed since the table was made from it.
    if has_equation and _items(fields, "EqnDirty") == ["TRUE"]:
        draft.define_unknown(header, OUTDATED)
    elif "probs" in fields:
        draft.define_flat(header, fields["probs"])
    elif "functable" in fields:
        results = _results(name, draft.states[name], fields)
        draft.define_function(header, results, fields["functable"].line)
    elif has_equation:
        raise InputError(
            f"{name!r} has an equation but no table. In Netica, use Equation to Table.",
            line=header.line,
        )
    else:
        draft.define_absent(header)
    if any(each not in _UNDEFINED for each in _items(fields, "evidence", "likelihood")):
        draft.caveats.add(FINDINGS, name)


def _states(name: str, fields: Fields, line: int) -> list[str]:
    """A node without state names goes by its titles, its levels or its positions.

    *Levels* are a discrete node's numeric values, or the bounds of a continuous node's intervals.
    """
    if "states" in fields:
        return _items(fields, "states")
    levels, titles = _items(fields, "levels"), _titles(fields)
    if not _is_discrete(fields):
        if not (levels or titles):
            raise unsupported(name, "continuous", line)
        levels = [f"{low} to {high}" for low, high in pairwise(levels)]
    count = (_items(fields, "numstates") or [str(len(titles))])[0]
    plain = levels or numbered_states(count, name, line)
    names_each_state = all(titles) and len(set(titles)) == len(titles) == len(plain)
    return titles if names_each_state else plain


def _titles(fields: Fields) -> list[str]:
    """A state without a title leaves its place between the commas empty."""
    if "statetitles" not in fields:
        return []
    titles = [""]
    for token in re.findall(f"{STRING}|,", fields["statetitles"].text, re.DOTALL):
        if token == ",":
            titles.append("")
        elif titles[-1]:
            titles.append(_unquoted(token))
        else:
            titles[-1] = _unquoted(token)
    return titles if titles != [""] else []


def _results(name: str, states: list[str], fields: Fields) -> list[str | None]:
    """The state of each row of a `functable`, which is the table of a deterministic node.

    It gives a state by its name or by its position, as ``#0``. For a continuous node it may also
    give a number, which stands for the interval between two `levels` that holds it.
    """
    entries = _items(fields, "functable")
    known: dict[str, str | None] = {f"#{index}": state for index, state in enumerate(states)}
    known |= dict.fromkeys(_UNDEFINED)
    levels = [_number(level) for level in _items(fields, "levels")]
    if levels and not _is_discrete(fields):
        if levels[0] > levels[-1]:
            levels, states = levels[::-1], states[::-1]
        if len(levels) != len(states) + 1 or not all(a <= b for a, b in pairwise(levels)):
            raise fields["levels"].error(f"the levels of {name!r} do not bound its states.")
        for entry in set(entries):
            if levels[0] <= (value := _number(entry)) <= levels[-1]:
                # An interval holds its lower bound, unless a repeated level makes that a state.
                position = min(bisect_left(levels, value), bisect_right(levels, value) - 1)
                known[entry] = states[min(position, len(states) - 1)]
    return [known.get(entry, entry) for entry in entries]


def _is_discrete(fields: Fields) -> bool:
    return _items(fields, "discrete") != ["FALSE"]


def _items(fields: Fields, *keys: str) -> list[str]:
    """The words and strings in some fields, without their commas and parentheses."""
    texts = (fields[key].text for key in keys if key in fields)
    return [_unquoted(item) for text in texts for item in re.findall(_ITEM, text, re.DOTALL)]


def _unquoted(item: str) -> str:
    """A backslash at the end of a line continues a string after the next line's indent."""
    if not item.startswith('"'):
        return item
    joined = re.sub(r"\\\n[ \t]*+|(\\.)", lambda found: found[1] or "", item)
    return strings(joined)[0]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
