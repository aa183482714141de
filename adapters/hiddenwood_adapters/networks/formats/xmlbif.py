"""XMLBIF 0.3, as JavaBayes, Weka, AIspace, pgmpy and pyAgrum write it. Version 0.2 is read too.

::

    <VARIABLE><NAME>grass</NAME><OUTCOME>dry</OUTCOME><OUTCOME>wet</OUTCOME></VARIABLE>
    <DEFINITION><FOR>grass</FOR><GIVEN>rain</GIVEN><TABLE>0.9 0.1 0.25 0.75</TABLE></DEFINITION>

Version 0.2 says VALUE for OUTCOME and PROBABILITY for DEFINITION, and may give single rows.
"""

import re
from collections.abc import Iterator
from xml.sax.saxutils import escape

from hiddenwood_adapters.networks.formats.caveats import FINDINGS
from hiddenwood_adapters.networks.formats.draft import Draft, Header, Row, unsupported
from hiddenwood_adapters.networks.formats.orders import JAVABAYES, ROW_MAJOR
from hiddenwood_adapters.networks.formats.spelling import check_names, digits
from hiddenwood_adapters.networks.formats.xml_tree import Element, parse_xml, prologue
from hiddenwood_adapters.networks.nodes import Nodes

# We write printable names without the spaces that pyAgrum drops: at an end, or beside another.
_WRITTEN = r"(?! |.*  |.* \Z)[^\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]+"


def read(text: str) -> Nodes:
    network, draft = parse_xml(text).one("bif").one("network"), Draft()
    for variable in network.all("variable"):
        _declare(draft, variable)
    older = []
    for definition in network.all("definition") + network.all("probability"):
        parents = [each.text for each in definition.all("given") if each.text]
        header = draft.header(definition.one("for").text, parents, definition.line)
        if definition.all("entry") or definition.all("default") or not definition.all("table"):
            _define_rows(draft, header, definition)
        elif definition.tag == "definition":
            draft.define_flat(header, definition.one("table", header.name).span)
        else:
            older.append((header, definition.one("table", header.name).span))
    # Version 0.2 has JavaBayes's order, but some programs kept its tags when they changed that.
    draft.define_all_flat(older, JAVABAYES, ROW_MAJOR)
    return draft.finish(closed=True)


def _declare(draft: Draft, variable: Element) -> None:
    name = variable.one("name").text
    kinds = [variable.attributes.get("type", "nature"), *(e.text for e in variable.all("type"))]
    for kind in kinds:
        if kind.lower() not in ("nature", "chance", "discrete"):
            raise unsupported(name, kind, variable.line)
    states = variable.all("outcome") or variable.all("value")
    draft.declare(name, [each.text for each in states], variable.line)
    notes = [each.text for each in variable.all("property")]
    if variable.all("observed") or any(re.match(r"observed\s++[^\s=:]", note) for note in notes):
        draft.caveats.add(FINDINGS, name)


def _define_rows(draft: Draft, header: Header, definition: Element) -> None:
    if definition.all("table"):
        raise definition.span.error(f"{header.name!r} has both a whole table and single rows.")
    rows: list[Row] = []
    for row in definition.all("default") + definition.all("entry"):
        states = None if row.tag == "default" else [each.text for each in row.all("value")]
        rows.append((states, row.one("table", header.name).span))
    draft.define_rows(header, rows)


def write(nodes: Nodes) -> Iterator[str]:
    check_names(nodes, "XMLBIF", node=_WRITTEN, state=_WRITTEN, advice="Rename it.")
    yield from prologue(nodes)
    yield '<BIF VERSION="0.3">\n<NETWORK>\n<NAME>unknown</NAME>'
    for name, node in nodes.items():
        yield f'<VARIABLE TYPE="nature">\n{_element("NAME", name)}'
        yield from (_element("OUTCOME", str(state)) for state in node.states)
        yield _element("PROPERTY", "writer = hiddenwood")  # pyAgrum 2.0 needs some property.
        yield "</VARIABLE>"
    for name, node in nodes.items():
        yield f"<DEFINITION>\n{_element('FOR', name)}"
        yield from (_element("GIVEN", parent) for parent in node.parents)
        yield f"  <TABLE>{digits(node.table)}</TABLE>\n</DEFINITION>"
    yield "</NETWORK>\n</BIF>"


def _element(tag: str, text: str) -> str:
    return f"  <{tag}>{escape(text)}</{tag}>"
