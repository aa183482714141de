"""Netica's DNET text format. Read only."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from hiddenwood.errors import InputError
from hiddenwood_adapters.networks.formats.draft import Draft, numbered_states, unsupported
from hiddenwood_adapters.networks.formats.scanner import (
    C_COMMENT,
    MAX_NESTING,
    STRING,
    Scanner,
    Span,
    strings,
)
from hiddenwood_adapters.networks.nodes import Nodes

_NAME = r'[^\s",(){};=]++'
_UP_TO_PUNCTUATION = rf'((?:[^";{{}}]++|{STRING})*+)([;{{}}])'


@dataclass
class _Object:
    """``kind name { field = value; ... }``, with more objects inside."""

    words: list[str]
    line: int
    fields: dict[str, Span] = field(default_factory=dict)
    parts: list["_Object"] = field(default_factory=list)

    def names(self, key: str) -> list[str]:
        return re.findall(_NAME, self.fields[key].text) if key in self.fields else []


def read(text: str) -> Nodes:
    networks = [each for each in _parse(text).parts if each.words[:1] == ["bnet"]]
    if len(networks) != 1:
        raise InputError(f"the file holds {len(networks)} networks ('bnet'); expected one.")
    draft, nodes = Draft(), {}
    for node in networks[0].parts:
        if len(node.words) != 2 or node.words[0] != "node":
            continue
        name, kind = node.words[1], (node.names("kind") or ["NATURE"])[0]
        if kind == "CONSTANT":  # a title or an equation's parameter
            continue
        if kind != "NATURE":
            raise unsupported(name, kind, node.line)
        if "delays" in node.fields:
            raise unsupported(name, "time-delayed", node.line)
        draft.declare(name, _states(name, node), node.line)
        nodes[name] = node
    for name, node in nodes.items():
        if "probs" in node.fields:
            draft.define_flat(name, node.names("parents"), node.fields["probs"])
        elif "functable" in node.fields:
            by_position = {f"#{index}": state for index, state in enumerate(draft.states[name])}
            results = [by_position.get(each, each) for each in node.names("functable")]
            draft.define_function(
                name, node.names("parents"), results, node.fields["functable"].line
            )
    return draft.finish()


def _parse(text: str) -> _Object:
    scanner = Scanner(text, STRING, C_COMMENT)
    stack = [_Object([], 1)]
    while len(stack) > 1 or not scanner.at_end():
        line = scanner.line
        inside = " ".join(stack[-1].words)[:80] or "the file"
        statement, mark = scanner.expect(_UP_TO_PUNCTUATION, f"the rest of {inside}").groups()
        if mark == "{":
            if len(stack) > MAX_NESTING:
                raise scanner.error(f"braces nest deeper than the limit of {MAX_NESTING}.")
            stack.append(_Object(statement.split(), line))
            stack[-2].parts.append(stack[-1])
            continue
        key, equals, value = statement.partition("=")
        if equals:
            stack[-1].fields[key.strip()] = Span(value, line)
        if statement.strip() and not (equals and re.fullmatch(r"\w++\s*+", key)):
            raise InputError(f"cannot read {statement[:40]!r}, in {inside}.", line=line)
        if mark == "}":
            if len(stack) == 1:
                raise InputError("this '}' closes nothing.", line=line)
            stack.pop()
    return stack[0]


def _states(name: str, node: _Object) -> list[str]:
    """A node without state names goes by its titles, its levels or its positions."""
    if "states" in node.fields:
        return node.names("states")
    titles = strings(node.fields["statetitles"].text) if "statetitles" in node.fields else []
    if titles and all(titles):
        return titles
    levels = node.names("levels")
    if node.names("discrete") == ["FALSE"]:
        if not levels:
            raise unsupported(name, "continuous", node.line)
        return [f"{low} to {high}" for low, high in pairwise(levels)]
    return levels or numbered_states((node.names("numstates") or ["0"])[0], name, node.line)
