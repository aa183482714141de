"""DSC, the format of Microsoft's belief network tools, which bnlearn writes too. Read only."""

import re

from hiddenwood_adapters.networks.formats.draft import Draft, numbered_states, unsupported
from hiddenwood_adapters.networks.formats.scanner import C_COMMENT, STRING, Scanner, Span, strings
from hiddenwood_adapters.networks.nodes import Nodes

_NAME = rf'{STRING}|[^\s",|(){{}};]++'
_HEADER = rf"(?:(?!node\b)\w++\s++)??network\b\s*+(?:(?!node\b)(?:{_NAME}))?"
# The last three say how an editor shows the network and what repairs cost.
_KEYWORD = r";|(?:node|probability|properties|partitions|service)\b"

_Rows = list[tuple[str | None, Span]]


def read(text: str) -> Nodes:
    scanner, draft = Scanner(text, STRING, C_COMMENT), Draft()
    blocks: list[tuple[Span, _Rows]] = []
    if scanner.take(_HEADER) and scanner.take(r"(?=\{)"):
        scanner.skip_block(STRING, "the network block")
    while not scanner.at_end():
        keyword = scanner.expect(_KEYWORD, "'node' or 'probability'")[0].lower()
        if keyword == "node":
            _read_node(scanner, draft)
        elif keyword == "probability":
            header = scanner.span(r"\(([^(){}]++)\)", "'(node | parents) {'")
            has_rows = scanner.expect(r"[{;]", f"'{{' after ({header.text[:200]})")[0] == "{"
            blocks.append((header, _read_rows(scanner, header) if has_rows else []))
        elif keyword != ";":
            scanner.skip_block(STRING, f"the {keyword} block")
    for header, rows in blocks:
        name, *parents = [each.strip('"') for each in re.findall(_NAME, header.text)] or [""]
        draft.shape(name, parents, header.line)
        counts = [len(draft.states[parent]) for parent in parents]
        numbered = [(_row_number(label, counts, name, span), span) for label, span in rows]
        draft.define_rows(name, parents, numbered, header.line)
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


def _row_number(label: str | None, counts: list[int], name: str, where: Span) -> int | None:
    """Rows are keyed by the positions of the parents' states, from 0."""
    if label is None:
        return None
    positions, row = label.replace(",", " ").split(), 0
    if len(positions) != len(counts):
        raise where.error(f"a row of {name!r} gives {len(positions)} positions, not {len(counts)}.")
    for position, count in zip(positions, counts, strict=True):
        if not re.fullmatch(r"[0-9]{1,9}", position) or int(position) >= count:
            raise where.error(f"{position[:40]!r}, in a row of {name!r}, is no state's position.")
        row = row * count + int(position)
    return row
