"""BIF, the Bayesian Interchange Format, as bnlearn, JavaBayes, pgmpy and pyAgrum write it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.networks.formats.caveats import FINDINGS
from hiddenwood_adapters.networks.formats.draft import Draft, unsupported
from hiddenwood_adapters.networks.formats.orders import JAVABAYES
from hiddenwood_adapters.networks.formats.scanner import C_COMMENT, Scanner, Span
from hiddenwood_adapters.networks.formats.spelling import ADVICE, check_names, digits
from hiddenwood_adapters.networks.nodes import Nodes

_STRING = r'"[^"\n]*+"'  # BIF has no escapes
_UP_TO_BRACE = rf'((?:[^"{{}};]++|{_STRING})*+)'
_PROPERTY = rf'property\b(?:[^";]++|{_STRING}|")*+;|;'  # JavaBayes ends a prior with two ';'
_INTERVAL = r"[(\[][^,()\[\]]*+,[^,()\[\]]*+[)\]]"
# The names that both pgmpy and pyAgrum read: no keyword, and nothing that starts like a fraction.
# pyAgrum takes no quotes, and a state, but not a node, may be a whole number.
_KEYWORD = r"(table|default)\b|(network|variable|probability|property|type|discrete)\Z"
_WORD = rf"(?!{_KEYWORD})([A-Za-z_]|\d+[A-DF-Za-df-z_])[\w.-]*"
_WRITTEN_STATE = rf"(?a){_WORD}|[+-]?\d+"
# pgmpy looks for a table's numbers even within the names at its head, as in "vegetable2".
_WRITTEN_NODE = rf"(?a)(?!.*(table|default)[\deE.-]){_WORD}"


@dataclass
class _Block:
    """A probability block, kept until every variable has been declared."""

    header: Span
    table: Span | None = None
    rows: list[tuple[str | None, Span]] = field(default_factory=list)


def read(text: str) -> Nodes:
    scanner, draft, blocks = Scanner(text, _STRING, C_COMMENT), Draft(), []
    while not scanner.at_end():
        keyword = scanner.expect(
            r"(?:network|variable|probability)\b|;", "'network', 'variable' or 'probability'"
        )[0].lower()
        if keyword == "network":
            scanner.expect(_UP_TO_BRACE, "the network's name")
            scanner.skip_block(_STRING, "the network block")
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
    names: list[str] = []
    for part in re.findall(rf'(?:[^",|]++|{_STRING})++|\|', block.header.text):
        whole = _unquoted(part)
        if part != "|":
            names += [whole] if whole in draft.states else _words(part)
        elif len(names) != 1:
            raise block.header.error(f"the table ({block.header.text[:200]}) must be of one node.")
    if not names:
        raise block.header.error("a probability block names no node.")
    name, *parents = names
    draft.shape(name, parents, block.header.line)
    if block.table is not None:
        if any(label is not None for label, _ in block.rows):
            raise block.header.error(f"{name!r} has both a whole table and single rows.")
        draft.define_flat(name, parents, block.table, JAVABAYES)
        return
    rows: list[tuple[int | None, Span]] = []
    for label, span in block.rows:
        states = None if label is None else _split(label, len(parents))
        rows.append(
            (None if states is None else draft.row_number(name, parents, states, span), span)
        )
    draft.define_rows(name, parents, rows, block.header.line)


def _split(text: str, count: int) -> list[str]:
    """Names parted by commas or else by spaces, whichever gives the count that is due."""
    if '"' not in text and len(plain := text.split(",")) == count:
        return [name.strip() for name in plain]
    by_commas, around_intervals = (
        [_unquoted(part) for part in re.findall(pattern, text) if part.strip()]
        for pattern in (rf'(?:{_STRING}|[^",])++', rf'(?:{_STRING}|{_INTERVAL}|[^",])++')
    )
    for names in (by_commas, around_intervals, _words(text)):
        if len(names) == count:
            return names
    return by_commas


def _words(text: str) -> list[str]:
    return [_unquoted(word) for word in re.findall(rf'{_STRING}|[^\s",]++', text)]


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if re.fullmatch(_STRING, text) else text


def write(nodes: Nodes) -> Iterator[str]:
    check_names(nodes, "BIF", node=_WRITTEN_NODE, state=_WRITTEN_STATE)
    spellings = Counter(name.lower() for name in nodes)
    if alike := [name for name in nodes if spellings[name.lower()] > 1]:
        raise InputError(f"in BIF, pgmpy ignores case, and would mix up {listing(alike)}. {ADVICE}")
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
