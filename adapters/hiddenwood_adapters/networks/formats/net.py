"""Hugin's NET language. A file may also hold one ``class``, with the same content inside it.

::

    node rain { states = ("no" "yes"); }
    potential (grass | rain) { data = ((0.9 0.1) (0.25 0.75)); }
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from hiddenwood_adapters.networks.formats.caveats import EXPRESSIONS
from hiddenwood_adapters.networks.formats.comments import as_comments
from hiddenwood_adapters.networks.formats.draft import Draft, unsupported
from hiddenwood_adapters.networks.formats.scanner import STRING, Scanner, Span, strings
from hiddenwood_adapters.networks.formats.spelling import check_names, digits
from hiddenwood_adapters.networks.nodes import Node, Nodes

_NAME = r'[^\s"|(){};=:]++'
_ATTRIBUTE = r"(\w++)\s*+="
_VALUE = rf'((?:[^";{{}}]++|{STRING})*+);'
# pyAgrum quotes no state, not even an interval such as [1;2[.
_BARE_STATES = r'(\((?:[^\s"{}=;]++|;(?=[-+.\d]|inf)|[ \t]++)*+);'
# A potential with only these attributes was left empty. Any other may define it in some way.
_NOT_TABLES = {"experience", "fading", "model_nodes", "model_data", "samples_per_interval"}
_NODE = (
    r"((?:(?:discrete|continuous|temporal)\s++)*+(?:node|decision|utility|function|instance))"
    rf"\s++({_NAME})"
)
# We write only names that both pgmpy and pyAgrum read. pgmpy takes any word that ends in "node"
# for the keyword, splits states at spaces, commas and parentheses, and knows no escapes.
_WRITTEN_NODE = r"(?a)(?!(\w*node|net|potential|data|experience)\Z)[A-Za-z_]\w*"
_WRITTEN_STATE = r'(?!.*(//|/\*|[(),"\\]))[!-~]+'


def read(text: str) -> Nodes:
    scanner, draft = Scanner(text, STRING, r"%[^\n]*+"), Draft(weights=True)
    potentials = []
    in_class = scanner.take(rf"class\s++{_NAME}\s*+\{{")
    while not (scanner.take(r"\}") if in_class else scanner.at_end()):
        line = scanner.line
        if scanner.take(";"):
            continue
        if scanner.take(r"net\b(?=\s*+\{)"):
            _read_attributes(scanner, "net")
        elif found := scanner.take(r"potential\s*+\(([^(){}]*+)\)"):
            potentials.append((Span(found[1], line), _read_attributes(scanner, found[1].strip())))
        elif in_class and scanner.take(_ATTRIBUTE + _VALUE):
            pass  # The class's own attributes say nothing about its tables.
        else:
            kind, name = scanner.expect(_NODE, "'node' or 'potential'").groups()
            if kind.lower().split() not in (["node"], ["discrete", "node"]):
                raise unsupported(name, kind, line)
            draft.declare(name, _states(_read_attributes(scanner, name)), line)
    if not scanner.at_end():
        raise scanner.error("more follows the first class. Only a single network can be read.")
    for header, attributes in potentials:
        _define(draft, header, attributes)
    return draft.finish(closed=bool(in_class))


def _read_attributes(scanner: Scanner, owner: str) -> dict[str, Span]:
    scanner.expect(r"\{", f"'{{' after {owner!r}")
    attributes = {}
    while not scanner.take(r"\}"):
        key = scanner.expect(_ATTRIBUTE, f"an attribute of {owner!r}")[1]
        if key in attributes and key in ("data", "states"):
            raise scanner.error(f"{owner!r} has {key!r} twice.")
        line = scanner.line
        found = scanner.take(_BARE_STATES) if key == "states" else None
        found = found or scanner.expect(_VALUE, f"the {key} of {owner!r}, ending in ';'")
        attributes[key] = Span(found[1], line)
    return attributes


def _states(attributes: dict[str, Span]) -> list[str]:
    """Hugin may leave the labels empty where the states are numbers, intervals or Boolean."""
    texts = {key: span.text for key, span in attributes.items()}
    listed = texts.get("states", "").strip().removeprefix("(").removesuffix(")")
    labels = strings(listed) or [word.rstrip(",") for word in listed.split() if word != ","]
    values, subtype = re.findall(_NAME, texts.get("state_values", "")), texts.get("subtype", "")
    if "boolean" in subtype:
        values = ["false", "true"]
    elif "interval" in subtype:
        values = [f"{low} - {high}" for low, high in pairwise(values)]
    if not labels:
        return values
    if len(values) != len(labels):
        values = [str(position) for position in range(len(labels))]
    return [label or value for label, value in zip(labels, values, strict=True)]


def _define(draft: Draft, names: Span, attributes: dict[str, Span]) -> None:
    children, _, given = names.text.partition("|")
    if len(children.split()) != 1:
        raise names.error(f"the potential ({names.text.strip()[:200]}) must be of one node.")
    name = children.strip()
    header = draft.header(name, given.replace(",", " ").split(), names.line)
    has_expression = "model_data" in attributes and attributes["model_data"].words()
    if "data" in attributes:
        draft.define_flat(header, attributes["data"])
        if has_expression:
            draft.caveats.add(EXPRESSIONS, name)
    elif has_expression or attributes.keys() - _NOT_TABLES:
        raise names.error(
            f"{name!r} has no data. If an expression defines it, have Hugin generate its table."
        )
    else:
        draft.define_unknown(header)


def write(nodes: Nodes) -> Iterator[str]:
    check_names(nodes, "NET", node=_WRITTEN_NODE, state=_WRITTEN_STATE)
    yield from as_comments(nodes, "% {}")
    yield "net\n{\n}"
    for name, node in nodes.items():
        states = " ".join(f'"{state}"' for state in node.states)
        yield f"node {name}\n{{\n  states = ({states});\n}}"
    for name, node in nodes.items():
        given = f" | {' '.join(node.parents)}" if node.parents else ""
        yield f"potential ({name}{given})\n{{\n  data = {_nested(node, nodes)};\n}}"


def _nested(node: Node, nodes: Nodes) -> str:
    """A row a line, with a level of parentheses for each parent."""
    groups = [f"({digits(row)})" for row in node.table]
    for parent in reversed(node.parents):
        count = len(nodes[parent].states)
        inner = ("\n    ".join(groups[at : at + count]) for at in range(0, len(groups), count))
        groups = [f"({text})" for text in inner]
    return groups[0]
