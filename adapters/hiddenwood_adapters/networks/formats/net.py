"""Hugin's NET language."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from hiddenwood.errors import warn
from hiddenwood_adapters.networks.formats.draft import Draft, unsupported
from hiddenwood_adapters.networks.formats.scanner import STRING, Scanner, Span, strings
from hiddenwood_adapters.networks.formats.spelling import IDENTIFIER, PRINTABLE, check_names, digits
from hiddenwood_adapters.networks.nodes import Node, Nodes

_NAME = r'[^\s"|(){};=:]++'
_ATTRIBUTE = r"(\w++)\s*+="
_VALUE = rf'((?:[^";{{}}]++|{STRING})*+);'
_NODE = (
    r"((?:(?:discrete|continuous|temporal)\s++)*+(?:node|decision|utility|function|instance))"
    rf"\s++({_NAME})"
)


def read(text: str) -> Nodes:
    scanner, draft = Scanner(text, STRING, r"%[^\n]*+"), Draft(weights=True)
    potentials = []
    in_class = scanner.take(rf"class\s++{_NAME}\s*+\{{")
    while not (scanner.take(r"\}") if in_class else scanner.at_end()):
        line = scanner.line
        if scanner.take(r"net\b(?=\s*+\{)"):
            _read_attributes(scanner, "net")
        elif found := scanner.take(r"potential\s*+\(([^(){}]*+)\)"):
            potentials.append((Span(found[1], line), _read_attributes(scanner, found[1].strip())))
        elif not (in_class and scanner.take(_ATTRIBUTE + _VALUE)):
            kind, name = scanner.expect(_NODE, "'node' or 'potential'").groups()
            if kind.lower().split() not in (["node"], ["discrete", "node"]):
                raise unsupported(name, kind, line)
            draft.declare(name, _states(_read_attributes(scanner, name)), line)
    if not scanner.at_end():
        raise scanner.error("more follows the first class. Only a single network can be read.")
    for header, attributes in potentials:
        _define(draft, header, attributes)
    return draft.finish()


def _read_attributes(scanner: Scanner, owner: str) -> dict[str, Span]:
    scanner.expect(r"\{", f"'{{' after {owner!r}")
    attributes = {}
    while not scanner.take(r"\}"):
        key = scanner.expect(_ATTRIBUTE, f"an attribute of {owner!r}")[1]
        if key in attributes and key in ("data", "states"):
            raise scanner.error(f"{owner!r} has {key!r} twice.")
        attributes[key] = scanner.span(_VALUE, f"the {key} of {owner!r}, ending in ';'")
    return attributes


def _states(attributes: dict[str, Span]) -> list[str]:
    """Hugin may leave the labels empty where the states are numbers, intervals or Boolean."""
    texts = {key: span.text for key, span in attributes.items()}
    labels = strings(texts.get("states", "")) or re.findall(_NAME, texts.get("states", ""))
    if any(labels):
        return labels
    values, subtype = re.findall(_NAME, texts.get("state_values", "")), texts.get("subtype", "")
    if "boolean" in subtype:
        return ["false", "true"]
    if "interval" in subtype:
        return [f"{low} - {high}" for low, high in pairwise(values)]
    return values or [str(position) for position in range(len(labels))]


def _define(draft: Draft, header: Span, attributes: dict[str, Span]) -> None:
    children, _, given = header.text.partition("|")
    if len(children.split()) != 1:
        raise header.error(f"the potential ({header.text.strip()[:200]}) must be of one node.")
    name, parents = children.strip(), given.replace(",", " ").split()
    shape = draft.shape(name, parents, header.line)
    if "data" in attributes:
        draft.define_flat(name, parents, attributes["data"])
    elif attributes.keys() - {"experience", "fading"}:
        raise header.error(
            f"{name!r} has no data. If an expression defines it, have Hugin generate its table."
        )
    else:
        warn(f"{name!r} has no data, which Hugin takes as a uniform table.")
        draft.define(name, parents, np.full(shape, 1 / shape[1]), lambda _: header.line)


def write(nodes: Nodes) -> Iterator[str]:
    check_names(nodes, "NET", node=IDENTIFIER, state=PRINTABLE)
    yield "net\n{\n}"
    for name, node in nodes.items():
        escaped = (re.sub(r'(["\\])', r"\\\1", str(state)) for state in node.states)
        states = " ".join(f'"{state}"' for state in escaped)
        yield f"node {name}\n{{\n  states = ({states});\n}}"
    for name, node in nodes.items():
        given = f" | {' '.join(node.parents)}" if node.parents else ""
        yield f"potential ({name}{given})\n{{\n  data = {_nested(node, nodes)};\n}}"


def _nested(node: Node, nodes: Nodes) -> str:
    """A row a line, with a level of parentheses for each parent."""
    counts = [len(nodes[parent].states) for parent in node.parents]
    blocks = [math.prod(counts[level:]) for level in range(len(counts))]
    return "\n    ".join(
        "(" * (1 + sum(index % block == 0 for block in blocks))
        + digits(row)
        + ")" * (1 + sum((index + 1) % block == 0 for block in blocks))
        for index, row in enumerate(node.table)
    )
