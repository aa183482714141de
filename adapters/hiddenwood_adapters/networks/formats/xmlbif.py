"""XMLBIF 0.3, as JavaBayes, Weka, AIspace, pgmpy and pyAgrum write it."""

from collections.abc import Iterator
from xml.sax.saxutils import escape

from hiddenwood_adapters.networks.formats.draft import Draft, unsupported
from hiddenwood_adapters.networks.formats.spelling import PRINTABLE, check_names, digits
from hiddenwood_adapters.networks.formats.xml_tree import parse_xml
from hiddenwood_adapters.networks.nodes import Nodes


def read(text: str) -> Nodes:
    network, draft = parse_xml(text).one("bif").one("network"), Draft()
    for variable in network.all("variable"):
        name, kind = variable.one("name").text, variable.attributes.get("type", "nature")
        if kind.lower() not in ("nature", "chance", "discrete"):
            raise unsupported(name, kind, variable.line)
        draft.declare(name, [each.text for each in variable.all("outcome")], variable.line)
    for definition in network.all("definition"):
        name, parents = definition.one("for").text, [each.text for each in definition.all("given")]
        draft.define_flat(name, parents, definition.one("table", name).span)
    return draft.finish()


def write(nodes: Nodes) -> Iterator[str]:
    check_names(nodes, "XMLBIF", node=PRINTABLE, state=PRINTABLE)
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield '<BIF VERSION="0.3">\n<NETWORK>\n<NAME>unknown</NAME>'
    for name, node in nodes.items():
        yield f'<VARIABLE TYPE="nature">\n{_element("NAME", name)}'
        yield from (_element("OUTCOME", str(state)) for state in node.states)
        yield _element("PROPERTY", "writer = hiddenwood")  # pyAgrum 2.0 needs some property
        yield "</VARIABLE>"
    for name, node in nodes.items():
        yield f"<DEFINITION>\n{_element('FOR', name)}"
        yield from (_element("GIVEN", parent) for parent in node.parents)
        yield f"  <TABLE>{digits(node.table)}</TABLE>\n</DEFINITION>"
    yield "</NETWORK>\n</BIF>"


def _element(tag: str, text: str) -> str:
    padded = ' xml:space="preserve"' if text != text.strip() else ""
    return f"  <{tag}{padded}>{escape(text)}</{tag}>"
