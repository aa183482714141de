"""Reading and writing network files. A new format is a module beside this one and a line here."""

from __future__ import annotations

import gzip
import math
import numbers
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from hiddenwood.errors import InputError, warn
from hiddenwood_adapters.aliases import Network
from hiddenwood_adapters.files.atomic import PathLike, write_bytes
from hiddenwood_adapters.files.source import MIB, Source, name_of, naming, read_text, suffix_of
from hiddenwood_adapters.networks.formats import bif, dne, dsc, net, uai, xdsl, xmlbif
from hiddenwood_adapters.networks.formats.caveats import UNUSED_TIME
from hiddenwood_adapters.networks.formats.comments import as_comments, with_comments
from hiddenwood_adapters.networks.formats.open_psa import reader as opsa_reader
from hiddenwood_adapters.networks.formats.open_psa import writer as opsa_writer
from hiddenwood_adapters.networks.nodes import Nodes, State, from_pgmpy, renamed, to_pgmpy

MAX_BYTES = 128 * MIB
_XML_COMMENT = "<!-- {} -->"


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]
    opening: str  # how a file starts, after any comments
    read: Callable[[str], Nodes]
    write: Callable[[Nodes], Iterator[str]] | None = None
    comment: str = _XML_COMMENT  # how a written file spells one


FORMATS = {
    "XMLBIF": Format((".xmlbif", ".xml", ".bifxml"), r"<(\w+:)?bif\b", xmlbif.read, xmlbif.write),
    "XDSL": Format((".xdsl",), r"<smile\b", xdsl.read, xdsl.write),
    "Open-PSA": Format(
        (".opsa",), r"<(\w+:)?(opsa-mef|open-psa)\b", opsa_reader.read, opsa_writer.write
    ),
    "UAI": Format((".uai",), r"(bayes|markov)\b", uai.read, uai.write, "# {}"),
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
        "% {}",
    ),
    "BIF": Format((".bif",), r"(network|variable|probability)\b", bif.read, bif.write, "// {}"),
}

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
    sources: Sequence[Source] = (
        source if isinstance(source, list | tuple) else [cast(Source, source)]
    )
    if not sources:
        raise InputError("The list of files is empty.")
    files = []
    for each in sources:
        with naming(each):
            text = read_text(each, MAX_BYTES, encoding)
            found = _recognise(text, suffix_of(name_of(each)))
            if len(sources) > 1 and found is not FORMATS["Open-PSA"]:
                raise InputError("only an Open-PSA model can span several files.")
        files.append((name_of(each), text))
    with naming(sources[0]):
        is_model = found is FORMATS["Open-PSA"]
        nodes = opsa_reader.read_model(files, hours) if is_model else found.read(text)
    for name, text in files:
        with naming(name):
            nodes = with_comments(nodes, text)
    if hours is not None and not is_model:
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
    found, nodes = _format_for(path), from_pgmpy(network)
    if not isinstance(on, Mapping | None):
        raise InputError(f"on must map nodes to states; got {on!r:.80}.")
    with naming(path):
        nodes = _with_text_names(nodes)
        if found is FORMATS["Open-PSA"]:
            nodes = opsa_writer.as_events(nodes, {str(n): own for n, own in (on or {}).items()})
        elif on:
            raise InputError("on is for Open-PSA. Other formats keep the names of states.")
        elif found is FORMATS["UAI"]:
            nodes = uai.numbered(nodes)
        data = ("\n".join(_lines(found, nodes)) + "\n").encode()
    packed = str(path).lower().endswith(".gz")
    write_bytes(path, gzip.compress(data, mtime=0) if packed else data)


def _lines(found: Format, nodes: Nodes) -> list[str]:
    """The notes come first, so that a file that is cut short cannot lose only them."""
    assert found.write
    body = list(found.write(nodes))
    if found is FORMATS["UAI"]:  # it has no comments of its own, so they follow all that is read
        return [*body, *as_comments(nodes, found.comment, uai.named_states(nodes))]
    comments = list(as_comments(nodes, found.comment))
    is_xml = found.comment == _XML_COMMENT
    return ['<?xml version="1.0" encoding="UTF-8"?>'] * is_xml + comments + body


def _checked_hours(value: object) -> float:
    if (
        isinstance(value, numbers.Real)
        and not isinstance(value, bool)
        and 0 <= float(value) < math.inf
    ):
        return float(value)
    raise InputError(f"mission_time must be a finite number of hours, at least 0; got {value!r}.")


def _format_for(path: PathLike) -> Format:
    for each in FORMATS.values():
        if each.write and suffix_of(path) in each.suffixes:
            return each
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
    states = {name: [*map(str, node.states)] for name, node in nodes.items()}
    texts = renamed(nodes, {name: str(name) for name in nodes}, states)
    if not texts or len(texts) < len(nodes):
        raise InputError("the network has no nodes, or two whose names are the same as text.")
    for name, node in texts.items():
        if len(set(node.states)) < len(node.states):
            raise InputError(f"two states of {name!r} are the same as text.")
    return texts
