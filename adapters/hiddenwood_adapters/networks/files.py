"""Reading and writing network files. A new format is a module in `formats` and a line here."""

from __future__ import annotations

import gzip
import math
import numbers
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hiddenwood.errors import InputError, warn
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.files.atomic import PathLike, write_bytes
from hiddenwood_adapters.files.source import MIB, Source, name_of, naming, read_text, suffix_of
from hiddenwood_adapters.networks.formats import bif, dne, dsc, net, uai, xdsl, xmlbif
from hiddenwood_adapters.networks.formats.caveats import UNUSED_TIME
from hiddenwood_adapters.networks.formats.comments import with_comments
from hiddenwood_adapters.networks.formats.open_psa import reader as opsa_reader
from hiddenwood_adapters.networks.formats.open_psa import writer as opsa_writer
from hiddenwood_adapters.networks.nodes import Nodes, State, from_pgmpy, renamed, to_pgmpy

MAX_BYTES = 128 * MIB  # A file of this size is read within a minute and 6 GB.


@dataclass(frozen=True)
class Format:
    """How one network format is recognised, read and written."""

    suffixes: tuple[str, ...]
    opening: str  # a regular expression for how a file starts, after any comments
    read: Callable[..., Nodes]
    write: Callable[..., Iterator[str]] | None = None  # It yields the file's lines.


# Only this format spans several files, takes a mission time, and needs to know the failed states.
_OPEN_PSA = Format(
    (".opsa",), r"<(\w+:)?(opsa-mef|open-psa)\b", opsa_reader.read, opsa_writer.write
)
FORMATS = {
    "XMLBIF": Format((".xmlbif", ".xml", ".bifxml"), r"<(\w+:)?bif\b", xmlbif.read, xmlbif.write),
    "XDSL": Format((".xdsl",), r"<smile\b", xdsl.read, xdsl.write),
    "Open-PSA": _OPEN_PSA,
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

# What may come before a file's opening: spaces, any format's comments, and XML's declarations.
_PREAMBLE = re.compile(
    r"(?:\s++|(?://|%|#)[^\n]*+|/\*.*?\*/|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*+(?:\[.*?\]\s*+)?>)*+",
    re.DOTALL,
)


def read_network(
    source: Source | Sequence[Source],
    *,
    encoding: str | None = None,
    mission_time: float | None = None,
) -> Network:
    """Read a BIF, XMLBIF, XDSL, NET, UAI, DNE, DSC or Open-PSA file as a pgmpy network.

    Parameters
    ----------
    source : path or file object, or a list of them
        Gzipped or not. The content decides the format; the suffix only breaks a tie. A list
        holds the files of one Open-PSA model, in any order.
    encoding : str, optional
        Needed only where the guess is wrong.
    mission_time : float, optional
        In hours, for an Open-PSA file whose failure laws need it. Without it, those events have
        no probability. With any other file, a warning says that it changes nothing.

    Raises
    ------
    InputError
        With the file, line and node, for anything that is not a whole discrete network.

    Warns
    -----
    HiddenwoodWarning
        With the nodes' names, where the file leaves numbers open, findings are left out, a random
        deviate counts as its mean, or the order of a table rests on which program wrote the file.
        `analyze` repeats these in its `caveats`, and refuses what depends on an open number.

    Examples
    --------
    >>> import io
    >>> text = "variable rain { type discrete [2] { no, yes }; } probability (rain) { table 1, 0; }"
    >>> read_network(io.StringIO(text)).states
    {'rain': ['no', 'yes']}
    """
    hours = None if mission_time is None else _checked_hours(mission_time)
    sources: Any = source if isinstance(source, list | tuple) else [source]
    if not sources:
        raise InputError("The list of files is empty.")
    files = []
    for each in sources:
        with naming(each):
            text = read_text(each, MAX_BYTES, encoding)
            found = _recognise(text, suffix_of(name_of(each)))
            if len(sources) > 1 and found is not _OPEN_PSA:
                raise InputError("only an Open-PSA model can span several files.")
        files.append((name_of(each), text))
    with naming(sources[0]):
        nodes = found.read(files, hours) if found is _OPEN_PSA else found.read(text)
    for name, text in files:
        with naming(name):
            nodes = with_comments(nodes, text)
    if hours is not None and found is not _OPEN_PSA:
        warn(UNUSED_TIME)
    return to_pgmpy(nodes)


def write_network(
    network: Network, path: PathLike, *, on: Mapping[str, State] | None = None
) -> None:
    """Write a network as ``.bif``, ``.xmlbif``, ``.xdsl``, ``.net``, ``.uai`` or ``.opsa``.

    Add ``.gz`` to pack it. Names, the order of states and probabilities read back exactly, and so
    does what learning or reading left open. A name that the format's readers cannot take is
    refused, and the file is left as it was. UAI holds no names, and warns; which state is the
    failure survives in its comments.

    Open-PSA (``.opsa``) holds only two-state roots and Boolean gates, and warns unless their states
    are named False and True. Where their names do not say which state is the failure, `on` must
    map the node to it.
    """
    writers = {suffix: f.write for f in FORMATS.values() if f.write for suffix in f.suffixes}
    if (write := writers.get(suffix_of(path))) is None:
        raise InputError(f"end a network's name in one of {', '.join(writers)}.", file=str(path))
    if not isinstance(on, Mapping | None):
        raise InputError(f"on must map nodes to states; got {on!r:.80}.")
    nodes = from_pgmpy(network)
    with naming(path):
        nodes = _with_text_names(nodes)
        if write is _OPEN_PSA.write:
            nodes = opsa_writer.as_events(nodes, {str(n): own for n, own in (on or {}).items()})
        elif on:
            raise InputError("on is for Open-PSA. Other formats keep the names of states.")
        data = "".join(f"{line}\n" for line in write(nodes)).encode()
    is_packed = str(path).lower().endswith(".gz")
    write_bytes(path, gzip.compress(data, mtime=0) if is_packed else data)


def _checked_hours(value: object) -> float:
    if (
        isinstance(value, numbers.Real)
        and not isinstance(value, bool)
        and 0 <= float(value) < math.inf
    ):
        return float(value)
    raise InputError(f"mission_time must be a finite number of hours, at least 0; got {value!r}.")


def _recognise(text: str, suffix: str) -> Format:
    """The format that the text starts as; or, if there is none, the one that the suffix names."""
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
    """In pgmpy, a node or a state may be any object, but a file holds only its text."""
    states = {name: [*map(str, node.states)] for name, node in nodes.items()}
    texts = renamed(nodes, {name: str(name) for name in nodes}, states)
    if not texts or len(texts) < len(nodes):
        raise InputError("the network has no nodes, or two whose names are the same as text.")
    for name, node in texts.items():
        if len(set(node.states)) < len(node.states):
            raise InputError(f"two states of {name!r} are the same as text.")
    return texts
