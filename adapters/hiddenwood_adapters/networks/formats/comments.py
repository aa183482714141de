"""A network's notes as comments in its file, a line a node, which other programs pass over.

*Notes* say what learning or reading left open, such as table rows that are only placeholders.
Each comment is the word ``hiddenwood-notes`` and a JSON object. Writers put them first where the
format allows it, so that a file that is cut short cannot lose only its notes.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

from hiddenwood.errors import InputError
from hiddenwood_adapters.networks.nodes import Nodes
from hiddenwood_adapters.networks.notes import Notes, Unknown

_MARK = "hiddenwood-notes"
_LINE = re.compile(rf"^[ \t]*+(?://|%|#|<!--) {_MARK} ([^\n]*)", re.MULTILINE)
# These are escaped. XML forbids two dashes in a comment, and pgmpy looks for declarations even
# inside comments.
_MISLEADING = re.compile(r"[/(<>&]|-(?=-)|(?<=node) ")


def as_comments(nodes: Nodes, comment: str, with_states: Iterable[str] = ()) -> Iterator[str]:
    """Yield a comment for each node that has notes.

    `comment` is the format's spelling of a comment, with ``{}`` for its text.

    The nodes in `with_states` also get the names of their states, for a format that holds none.
    """
    named = set(with_states)
    for name, node in nodes.items():
        if node.notes or name in named:
            fields = {key: value for key, value in asdict(node.notes).items() if value}
            if name in named:
                fields["states"] = node.states
            text = json.dumps({"node": name, **fields})
            escaped = _MISLEADING.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
            yield comment.format(f"{_MARK} {escaped}")


def with_comments(nodes: Nodes, text: str) -> Nodes:
    """The nodes that were read from `text`, with the notes that its comments hold."""
    noted, comments = dict(nodes), []
    for found in _LINE.finditer(text) if _MARK in text else ():
        with _blaming(found):
            fields, _ = json.JSONDecoder().raw_decode(found[1])
            name, node = fields["node"], noted[fields["node"]]
            if "states" in fields:
                states = [*map(str, fields["states"])]
                if not len(states) == len(set(states)) == len(node.states):
                    raise ValueError
                noted[name] = replace(node, states=states)
            comments.append((found, name, _notes(fields)))
    # An exclusion may name states that only a later comment gives.
    for found, name, notes in comments:
        with _blaming(found):
            if any(s not in noted[n].states for each in notes.excluded for n, s in each.items()):
                raise ValueError
        node = noted[name]
        notes = notes.for_table(node.table)  # The user may have typed over the placeholders.
        unknown, caveats = notes.unknown or node.notes.unknown, notes.caveats + node.notes.caveats
        noted[name] = replace(
            node,
            notes=replace(
                notes, unknown=unknown, caveats=caveats, label=node.notes.label or notes.label
            ),
        )
    return noted


@contextmanager
def _blaming(comment: re.Match[str]) -> Iterator[None]:
    """Whatever fails inside the block is refused as a fault of this comment."""
    try:
        yield
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise InputError(
            "this comment records what learning or reading left open, but is damaged or does "
            "not fit the network. Mend it, or delete it to take the numbers as given.",
            line=1 + comment.string.count("\n", 0, comment.start()),
        ) from None


def _notes(fields: dict[str, Any]) -> Notes:
    unknown = None
    if marked := fields.get("unknown"):
        unknown = Unknown(
            str(marked["reason"]),
            tuple(map(float, marked["placeholder"])),
            None if marked["rows"] is None else tuple(map(int, marked["rows"])),
            bool(marked["from_examples"]),
        )
    return Notes(
        unknown,
        tuple(map(str, fields.get("caveats", ()))),
        bool(fields.get("noisy")),
        tuple(map(dict, fields.get("excluded", ()))),
        str(fields.get("label", "")),
        tuple(map(str, fields.get("formula", ()))),
        tuple(map(float, fields.get("shares", ()))),
    )
