"""Reading and writing network files. A new format is a module beside this one and a line here."""

from __future__ import annotations

import gzip
import math
import numbers
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from hiddenwood.errors import InputError, warn
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.files.atomic import PathLike, write_bytes
from hiddenwood_adapters.files.source import MIB, Source, name_of, naming, read_text, suffix_of
from hiddenwood_adapters.networks.formats import bif, dne, dsc, net, uai, xdsl, xmlbif
from hiddenwood_adapters.networks.formats.caveats import UNUSED_TIME
from hiddenwood_adapters.networks.formats.open_psa import reader as opsa_reader
from hiddenwood_adapters.networks.formats.open_psa import writer as opsa_writer
from hiddenwood_adapters.networks.nodes import Node, Nodes, from_pgmpy, to_pgmpy

MAX_BYTES = 128 * MIB


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]
    opening: str  # how a file starts, after any comments
    read: Callable[[str], Nodes]
    write: Callable[[Nodes], Iterator[str]] | None = None


FORMATS = {
    "XMLBIF": Format((".xmlbif", ".xml", ".bifxml"), r"<(\w+:)?bif\b", xmlbif.read, xmlbif.write),
    "XDSL": Format((".xdsl",), r"<smile\b", xdsl.read, xdsl.write),
    "Open-PSA": Format(
        (".opsa",), r"<(\w+:)?(opsa-mef|open-psa)\b", opsa_reader.read, opsa_writer.write
    ),
    "UAI": Format((".uai",), r"(bayes|markov)\b", uai.read, uai.write),
    "DNE": Format((".dne", ".dnet"), r"(bnet|define)\s", dne.read),
    "DSC": Format(
        (".dsc",),
        r"(belief|diagnostic|trouble)\s+network\b|(network\s[^{]*?)?node\s[^{]*+\{[^=}]*?:"
        r"|network\b[^{]*+\{[^{}]*+\}\s*+(node|properties)\b",
        dsc.read,
    ),
    "NET": Format(
        (".net", ".hugin", ".oobn"),
        r"(net|class|node|discrete|continuous|potential)\b",
        net.read,
        net.write,
    ),
    "BIF": Format((".bif",), r"(network|variable|probability)\b", bif.read, bif.write),
}

_PREAMBLE = re.compile(
    r"(?:\s++|(?://|%|#)[^\n]*+|/\*.*?\*/|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*+(?:\[.*?\]\s*+)?>)*+",
    re.DOTALL,
)


def read_network(
    source: Source, *, encoding: str | None = None, mission_time: float | None = None
) -> Network:
    """Read a BIF, XMLBIF, XDSL, NET, UAI, DNE, DSC or Open-PSA file as a pgmpy network.

    Parameters
    ----------
    source : path or file object
        Gzipped or not. The content decides the format; the suffix only breaks a tie.
    encoding : str, optional
        Needed only where the guess is wrong.
    mission_time : float, optional
        In hours, for an Open-PSA file whose failure laws need it; 8760 by default, with a warning.
        With any other file, a warning says that it changes nothing.

    Raises
    ------
    InputError
        With the file, line and node, for anything that is not a whole discrete network.

    Warns
    -----
    HiddenwoodWarning
        With the nodes' names, where a blank row or an absent prior is made uniform, findings are
        left out, or the order of a table rests on which program wrote the file. In Open-PSA,
        where a random deviate counts as its mean, or an event is defined twice.

    Examples
    --------
    >>> import io
    >>> text = "variable rain { type discrete [2] { no, yes }; } probability (rain) { table 1, 0; }"
    >>> read_network(io.StringIO(text)).states
    {'rain': ['no', 'yes']}
    """
    return to_pgmpy(read_nodes(source, encoding, mission_time))


def read_nodes(
    source: Source, encoding: str | None = None, mission_time: float | None = None
) -> Nodes:
    hours = None if mission_time is None else _checked_hours(mission_time)
    with naming(source):
        text = read_text(source, MAX_BYTES, encoding)
        found = _recognise(text, suffix_of(name_of(source)))
        if found is FORMATS["Open-PSA"]:
            return opsa_reader.read(text, hours)
        nodes = found.read(text)
    if hours is not None:
        warn(UNUSED_TIME)
    return nodes


def write_network(network: Network, path: PathLike) -> None:
    """Write a network as ``.bif``, ``.xmlbif``, ``.xdsl``, ``.net``, ``.uai`` or ``.opsa``.

    Add ``.gz`` to pack it. Names, the order of states and probabilities read back exactly. A name
    that the format cannot hold is refused, and the file is left as it was. UAI holds no names, and
    warns. Open-PSA (``.opsa``) holds only two-state roots and Boolean gates, and warns unless their
    states are named False and True.
    """
    write, nodes = _writer_for(path), from_pgmpy(network)
    with naming(path):
        data = ("\n".join(write(_with_text_names(nodes))) + "\n").encode()
    packed = str(path).lower().endswith(".gz")
    write_bytes(path, gzip.compress(data, mtime=0) if packed else data)


def _checked_hours(value: object) -> float:
    if (
        isinstance(value, numbers.Real)
        and not isinstance(value, bool)
        and 0 <= float(value) < math.inf
    ):
        return float(value)
    raise InputError(f"mission_time must be a finite number of hours, at least 0; got {value!r}.")


def _writer_for(path: PathLike) -> Callable[[Nodes], Iterator[str]]:
    for each in FORMATS.values():
        if each.write and suffix_of(path) in each.suffixes:
            return each.write
    suffixes = ", ".join(each.suffixes[0] for each in FORMATS.values() if each.write)
    raise InputError(f"end a network's name in one of {suffixes}.", file=str(path))


def _recognise(text: str, suffix: str) -> Format:
    preamble = _PREAMBLE.match(text)
    opening = text[preamble.end() if preamble else 0 :][:2000]
    if not opening:
        raise InputError("the file is empty.")
    for each in FORMATS.values():
        if re.match(each.opening, opening, re.IGNORECASE):
            return each
    for each in FORMATS.values():
        if suffix in each.suffixes:
            return each
    raise InputError(f"this is in none of the network formats {', '.join(sorted(FORMATS))}.")


def _with_text_names(nodes: Nodes) -> Nodes:
    texts = {
        str(name): Node(list(map(str, node.states)), list(map(str, node.parents)), node.table)
        for name, node in nodes.items()
    }
    if not texts or len(texts) < len(nodes):
        raise InputError("the network has no nodes, or two whose names are the same as text.")
    for name, node in texts.items():
        if len(set(node.states)) < len(node.states):
            raise InputError(f"two states of {name!r} are the same as text.")
    return texts
