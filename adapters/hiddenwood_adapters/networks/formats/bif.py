"""BIF, the Bayesian Interchange Format, as bnlearn, JavaBayes, pgmpy and pyAgrum write it.

::

    variable rain { type discrete [2] { no, yes }; }
    probability (rain) { table 0.8, 0.2; }
    probability (grass | rain) { (no) 0.9, 0.1; default 0.25, 0.75; }
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.networks.formats.caveats import FINDINGS
from hiddenwood_adapters.networks.formats.comments import as_comments
from hiddenwood_adapters.networks.formats.draft import Draft, unsupported
from hiddenwood_adapters.networks.formats.orders import JAVABAYES
from hiddenwood_adapters.networks.formats.scanner import C_COMMENT, Scanner, Span
from hiddenwood_adapters.networks.formats.spelling import ADVICE, check_names, digits
from hiddenwood_adapters.networks.nodes import Nodes

_STRING = r'"[^"\n]*+"'  # BIF has no escapes.
_UP_TO_BRACE = rf'((?:[^"{{}};]++|{_STRING})*+)'
_PROPERTY = rf'property\b(?:[^";]++|{_STRING}|")*+;|;'  # JavaBayes ends a prior with two ';'.
_INTERVAL = r"[(\[][^,()\[\]]*+,[^,()\[\]]*+[)\]]"  # a state such as (0, 5]
# We write only names that both pgmpy and pyAgrum read: no keyword, and nothing that starts like a
# fraction. pyAgrum takes no quotes. It takes a whole number for a state, but not for a node.
_KEYWORD = r"(table|default)\b|(network|variable|probability|property|type|discrete)\Z"
_WORD = rf"(?!{_KEYWORD})([A-Za-z_]|\d+[A-DF-Za-df-z_])[\w.-]*"
_WRITTEN_STATE = rf"(?a){_WORD}|[+-]?\d+"
# pgmpy looks for a table's numbers even within the names at its head, as in "vegetable2".
_WRITTEN_NODE = rf"(?a)(?!.*(table|default)[\deE.-]){_WORD}"


@dataclass
class _Block:
    """A probability block, kept until every variable has been declared."""

    header: Span  # the text between the parentheses
    table: Span | None = None
    rows: list[tuple[str | None, Span]] = field(default_factory=list)  # None labels the default.


def read(text: str) -> Nodes:
    scanner, draft, blocks = Scanner(text, _STRING, C_COMMENT), Draft(), []
    while not scanner.at_end():
        keyword = scanner.expect(
            r"(?:network|variable|probability)\b|;", "'network', 'variable' or 'probability'"
        )[0].lower()
        if keyword == "network":
            scanner.expect(_UP_TO_BRACE, "the network's name")
            scanner.skip_block("the network block")
        elif keyword == "variable":
            _read_variable(scanner, draft)
        elif keyword == "probability":
            blocks.append(_read_block(scanner))
    for block in blocks:
        _define(draft, block)
    return draft.finish()


def _read_variable(scanner: Scanner, draft: Draft) -> None:
    named = scanner.span(_UP_TO_BRACE + r"\{", "a variable's name and '{'")
    name, states = _unquoted(named.text), None
    while not scanner.take(r"\}"):
        if found := scanner.take(_PROPERTY):
            if re.match(r'property[\s"]++observed\s++[^\s=:;]', found[0]):
                draft.caveats.add(FINDINGS, name)
            continue
        kind = scanner.expect(r"type\s++(\w++)", f"the type of {name!r}")[1]
        if kind.lower() != "discrete":
            raise unsupported(name, kind, named.line)
        if states is not None:
            raise named.error(f"{name!r} has two types.")
        count = int(scanner.expect(r"\[\s*(\d{1,9})\s*\]", f"the number of states of {name!r}")[1])
        listed = scanner.expect(rf"\{{{_UP_TO_BRACE}\}}\s*;?", f"the states of {name!r}")[1]
        states = _split(listed, count)
        if len(states) != count:
            raise named.error(f"{name!r} should have {count} states, but lists {len(states)}.")
    draft.declare(name, states or [], named.line)


def _read_block(scanner: Scanner) -> _Block:
    header = scanner.span(rf"\({_UP_TO_BRACE}\{{", "'(node | parents) {'")
    block = _Block(Span(header.text.rstrip().removesuffix(")"), header.line))
    wanted = f"a row of the table ({block.header.text.strip()[:200]}), ending in ';'"
    while not scanner.take(r"\}"):
        line = scanner.line
        if found := scanner.take(rf'\(((?:[^";{{}}]++|{_STRING})*+);'):
            label, _, numbers = found[1].rpartition(")")
            block.rows.append((label, Span(numbers, line)))
        elif not scanner.take(_PROPERTY):
            keyword, numbers = scanner.expect(r"(table|default)\b([^;{}]*+);", wanted).groups()
            if keyword.lower() == "default":
                block.rows.append((None, Span(numbers, line)))
            elif block.table is None:
                block.table = Span(numbers, line)
            else:
                raise InputError(f"({block.header.text.strip()}) has two tables.", line=line)
    return block


def _define(draft: Draft, block: _Block) -> None:
    # Commas, spaces or a bar may part the names. A declared name keeps the spaces within it.
    names: list[str] = []
    for part in re.findall(rf'(?:[^",|]++|{_STRING})++|\|', block.header.text):
        if part != "|":
            names += [_unquoted(part)] if _unquoted(part) in draft.states else _words(part)
        elif len(names) != 1:
            raise block.header.error(f"the table ({block.header.text[:200]}) must be of one node.")
    if not names:
        raise block.header.error("a probability block names no node.")
    name, *parents = names
    header = draft.header(name, parents, block.header.line)
    rows = [(None if on is None else _split(on, len(parents)), row) for on, row in block.rows]
    if block.table is None:
        draft.define_rows(header, rows)
    elif all(states is None for states, _ in rows):
        draft.define_flat(header, block.table, JAVABAYES)
    else:
        raise block.header.error(f"{name!r} has both a whole table and single rows.")


def _split(text: str, count: int) -> list[str]:
    """Names parted by commas or else by spaces, whichever gives the count that is due."""
    if '"' not in text and len(plain := text.split(",")) == count:
        return [name.strip() for name in plain]
    by_commas = _parts(rf'(?:{_STRING}|[^",])++', text)
    around_intervals = _parts(rf'(?:{_STRING}|{_INTERVAL}|[^",])++', text)
    readings = by_commas, around_intervals, _words(text)
    return next((names for names in readings if len(names) == count), by_commas)


def _parts(pattern: str, text: str) -> list[str]:
    return [_unquoted(part) for part in re.findall(pattern, text) if part.strip()]


def _words(text: str) -> list[str]:
    return _parts(rf'{_STRING}|[^\s",]++', text)


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if re.fullmatch(_STRING, text) else text


def write(nodes: Nodes) -> Iterator[str]:
    check_names(nodes, "BIF", node=_WRITTEN_NODE, state=_WRITTEN_STATE)
    spellings = Counter(name.lower() for name in nodes)
    if alike := [name for name in nodes if spellings[name.lower()] > 1]:
        raise InputError(f"in BIF, pgmpy ignores case, and would mix up {listing(alike)}. {ADVICE}")
    yield from as_comments(nodes, "// {}")
    yield "network unknown {\n}"
    for name, node in nodes.items():
        states = ", ".join(map(str, node.states))
        yield f"variable {name} {{"
        yield f"  type discrete [ {len(node.states)} ] {{ {states} }};\n}}"
    for name, node in nodes.items():
        if not node.parents:
            yield f"probability ( {name} ) {{\n  table {digits(node.table, ', ')};\n}}"
            continue
        yield f"probability ( {name} | {', '.join(node.parents)} ) {{"
        labels = product(*(map(str, nodes[parent].states) for parent in node.parents))
        for label, row in zip(labels, node.table, strict=True):
            yield f"  ({', '.join(label)}) {digits(row, ', ')};"
        yield "}"
