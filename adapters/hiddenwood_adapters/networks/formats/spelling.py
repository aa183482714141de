"""What all writers of networks share: a check that names fit the format, and exact numbers."""

import re

from hiddenwood.arrays import Floats
from hiddenwood.errors import InputError
from hiddenwood_adapters.networks.nodes import Nodes

ADVICE = "Rename it, or write XMLBIF (.xmlbif), which holds any printable name."


def check_names(
    nodes: Nodes, format_name: str, *, node: str, state: str, advice: str = ADVICE
) -> None:
    """Refuse a node or state whose name does not match the regular expression for it."""
    refusal = f"programs that read {format_name} cannot take"
    for name, each in nodes.items():
        if not re.fullmatch(node, name):
            raise InputError(f"{refusal} the node name {name!r}. {advice}")
        for text in map(str, each.states):
            if not re.fullmatch(state, text):
                raise InputError(f"{refusal} the state {text!r} of {name!r}. {advice}")


def digits(numbers: Floats, separator: str = " ") -> str:
    """The shortest spellings that read back as the same bits."""
    return separator.join(map(repr, numbers.ravel().tolist()))
