"""DSC, the format of Microsoft's belief network tools, which bnlearn writes too. Read only.

::

    node rain { type: discrete[2] = {"no", "yes"}; }
    probability (grass | rain) { (0): 0.9, 0.1; default: 0.25, 0.75; }

A row is labelled with the positions of the parents' states, which count from 0.
"""

import re

from hiddenwood_adapters.networks.formats.draft import Draft, Row, numbered_states, unsupported
from hiddenwood_adapters.networks.formats.scanner import C_COMMENT, STRING, Scanner, Span, strings
from hiddenwood_adapters.networks.nodes import Nodes

_NAME = rf'{STRING}|[^\s",|(){{}};]++'
# The opening line, such as: belief network "cellar"
_HEADER = rf"(?:(?!node\b)\w++\s++)??network\b\s*+(?:(?!node\b)(?:{_NAME}))?"
# The last three say how an editor shows the network and what repairs cost.
_KEYWORD = r";|(?:node|probability|properties|partitions|service)\b"

# Each row's label, such as "0, 1", and the text of its numbers. The label is None for the default
# row, and "" for the row of a node without parents.
_Rows = list[tuple[str | None, Span]]


def read(text: str) -> Nodes:
    scanner, draft = Scanner(text, STRING, C_COMMENT), Draft()
    blocks: list[tuple[Span, _Rows]] = []
    if scanner.take(_HEADER) and scanner.take(r"(?=\{)"):
        scanner.skip_block("the network block")
    while not scanner.at_end():
        keyword = scanner.expect(_KEYWORD, "'node' or 'probability'")[0].lower()
        if keyword == "node":
            _read_node(scanner, draft)
        elif keyword == "probability":
            names = scanner.span(r"\(([^(){}]++)\)", "'(node | parents) {'")
            has_rows = scanner.expect(r"[{;]", f"'{{' after ({names.text[:200]})")[0] == "{"
            blocks.append((names, _read_rows(scanner, names) if has_rows else []))
        elif keyword != ";":
            scanner.skip_block(f"the {keyword} block")
    # The tables are defined last, since a table may come before the nodes that it names.
    for names, rows in blocks:
        name, *parents = [each.strip('"') for each in re.findall(_NAME, names.text)] or [""]
        header = draft.header(name, parents, names.line)
        states = [draft.states[parent] for parent in parents]
        draft.define_rows(header, [_with_states(*row, states, name) for row in rows])
    return draft.finish()


def _read_node(scanner: Scanner, draft: Draft) -> None:
    named = scanner.span(rf"({_NAME})\s*+\{{", "a node's name and '{'")
    name = named.text.strip('"')
    states: list[str] = []
    while not scanner.take(r"\}"):
        key, value = scanner.expect(
            rf'(\w++)\s*+(?:[:=]|is\b)((?:[^";]++|{STRING})*+);', f"an attribute of {name!r}"
        ).groups()
        if key.lower() == "function":
            raise unsupported(name, f"function {value.strip()[:40]}", named.line)
        if key.lower() == "type":
            found = re.match(r"\s*+discrete\s*+\[\s*+(\d++)\s*+\](.*)", value, re.DOTALL)
            if not found:
                raise unsupported(name, value.strip()[:40], named.line)
            positions = numbered_states(found[1], name, named.line)
            states = strings(found[2]) or re.findall(r"[^\s=,{}]++", found[2]) or positions
            if len(states) != len(positions):
                raise named.error(f"{name!r} should have {found[1]} states, not {len(states)}.")
    draft.declare(name, states, named.line)


def _read_rows(scanner: Scanner, header: Span) -> _Rows:
    rows: _Rows = []
    while not scanner.take(r"\}"):
        line = scanner.line
        if found := scanner.take(r"function\s*+(?:[:=]|is\b)\s*+(\w*+)"):
            raise header.error(
                f"the table ({header.text.strip()[:200]}) is given by the function {found[1]!r}, "
                "which is not expanded. Save it as a full table."
            )
        default, label, numbers = scanner.expect(
            r"(?:(default)\s*+[:=]?|\(([^();]*+)\)\s*+[:=]?)?([^;{}:]*+);",
            f"a row of the table ({header.text.strip()[:200]}), ending in ';'",
        ).groups()
        rows.append((None if default else label or "", Span(numbers, line)))
    return rows


def _with_states(label: str | None, numbers: Span, states: list[list[str]], name: str) -> Row:
    """A row under the names of its parents' states. `states` lists those of each parent."""
    if label is None:
        return None, numbers
    positions = label.replace(",", " ").split()
    if len(positions) != len(states):
        raise numbers.error(
            f"a row of {name!r} gives {len(positions)} positions, not {len(states)}."
        )
    named = []
    for position, own in zip(positions, states, strict=True):
        if not re.fullmatch(r"[0-9]{1,9}", position) or int(position) >= len(own):
            raise numbers.error(f"{position[:40]!r}, in a row of {name!r}, is no state's position.")
        named.append(own[int(position)])
    return named, numbers
