"""How writers spell names and numbers."""

import re

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.networks.nodes import Nodes

IDENTIFIER = r"[^\W\d]\w*"
PRINTABLE = r"[^\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]+"


def check_names(nodes: Nodes, format_name: str, *, node: str, state: str) -> None:
    """Refuse a node or state whose name does not match the format's pattern for it."""
    for name, each in nodes.items():
        if not re.fullmatch(node, name):
            raise InputError(f"{format_name} cannot hold the node name {name!r}. {_ADVICE}")
        for text in map(str, each.states):
            if not re.fullmatch(state, text):
                raise InputError(
                    f"{format_name} cannot hold the state {text!r} of {name!r}. {_ADVICE}"
                )


def digits(numbers: Floats, separator: str = " ") -> str:
    """The shortest spellings that read back as the same bits."""
    return separator.join(map(repr, numbers.ravel().tolist()))


_ADVICE = "XMLBIF holds any printable name."
