"""The syntax of Netica's DNET format: nested objects, which inherit fields from classes."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from hiddenwood.errors import InputError
from hiddenwood_adapters.networks.formats.limits import MAX_ENTRIES, MAX_NESTING
from hiddenwood_adapters.networks.formats.scanner import C_COMMENT, STRING, Scanner, Span

_UP_TO_PUNCTUATION = rf'((?:[^";{{}}]++|{STRING})*+)([;{{}}])'
_HEADER = re.compile(r"(define\s++)?(\w++)\s++([^\s(),]++)\s*+(?:\(([^()]*+)\)\s*+)?")
_TABLES = frozenset({"probs", "functable"})  # fields: a table of probabilities, or of one function

Fields = dict[str, Span]
_Inherited = dict[str, Span | None]  # None where two classes disagree


@dataclass
class _Object:
    """``[define] kind name [(class, ...)] { field = value; ... }``, with more objects inside."""

    header: str
    line: int
    fields: list[tuple[str, Span]] = field(default_factory=list)
    parts: list["_Object"] = field(default_factory=list)

    def is_a(self, kinds: str) -> bool:
        """Whether the header starts with one of `kinds`, which is a regular expression."""
        return re.match(rf"(?:{kinds})\b(?!\s*+=)", self.header) is not None

    def name_and_classes(self) -> tuple[str, list[str]]:
        found = _HEADER.fullmatch(self.header)
        if not found:
            raise InputError(f"cannot read {self.header[:80]!r}.", line=self.line)
        return found[3], (found[4] or "").replace(",", " ").split()


def read_nodes(text: str, keys: Collection[str]) -> Iterator[tuple[Span, Fields]]:
    """Each node's name, and those of its fields that are in `keys`, its own or inherited."""
    classes: dict[str, _Inherited] = {}
    inherited_size = 0  # This is limited, because a short file can use a long class many times.
    for each in _nodes_and_classes(_parse(text)):
        name, bases = each.name_and_classes()
        fields: _Inherited = {}
        for base in bases:
            if base not in classes:
                raise InputError(
                    f"{name!r} inherits from {base!r}, which no 'define node' before it defines.",
                    line=each.line,
                )
            for key, value in classes[base].items():
                inherited_size += len(value.text) if value else 1
                fields[key] = value if _agree(fields.get(key, value), value) else None
            if inherited_size > MAX_ENTRIES:
                raise InputError(
                    f"with {name!r}, what nodes inherit passes the limit of {MAX_ENTRIES:,} "
                    "characters.",
                    line=each.line,
                )
        own = _own_fields(each, name, keys)
        if own.keys() & _TABLES:  # Either kind of table replaces the other.
            fields = {key: value for key, value in fields.items() if key not in _TABLES}
        elif fields.keys() >= _TABLES:  # Two classes give tables of different kinds.
            fields["probs"] = None
        fields |= own
        if each.is_a("define"):
            classes[name] = fields
        elif disputed := [key for key, value in fields.items() if value is None]:
            raise InputError(
                f"the classes of {name!r} disagree on {disputed[0]!r}. Set it in the node.",
                line=each.line,
            )
        else:
            yield Span(name, each.line), {key: value for key, value in fields.items() if value}


def _nodes_and_classes(file: _Object) -> list[_Object]:
    """The node classes outside the file's one network, and then the nodes and classes in it."""
    networks = [each for each in file.parts if each.is_a("bnet")]
    if len(networks) != 1:
        raise InputError(f"the file holds {len(networks)} networks ('bnet'); expected one.")
    network, node_class = networks[0], r"define\s++(?:node|param)"
    wanted = f"node|param|{node_class}"
    templates = [each for each in file.parts if each.is_a(r"define\s++bnet")]
    if "(" in network.header and any(p.is_a(wanted) for each in templates for p in each.parts):
        raise InputError(
            f"{network.header[:80]!r} may inherit nodes from another network, which is not read.",
            line=network.line,
        )
    outside = [each for each in file.parts if each.is_a(wanted)]
    if stray := [each for each in outside if not each.is_a(node_class)]:
        raise InputError(f"{stray[0].header[:80]!r} is outside the network.", line=stray[0].line)
    return outside + [each for each in network.parts if each.is_a(wanted)]


def _own_fields(node: _Object, name: str, keys: Collection[str]) -> Fields:
    own: Fields = {}
    for key, value in node.fields:
        if key in keys:
            if not _agree(own.get(key, value), value):
                raise value.error(f"{name!r} has {key!r} twice.")
            own[key] = value
    return own


def _agree(first: Span | None, second: Span | None) -> bool:
    if first is None or second is None:
        return False
    return first is second or first.text.split() == second.text.split()


def _parse(text: str) -> _Object:
    """The whole file as one object without a header."""
    scanner = Scanner(text, STRING, C_COMMENT)
    stack = [_Object("", 1)]
    while len(stack) > 1 or not scanner.at_end():
        line = scanner.line
        inside = stack[-1].header[:80] or "the file"
        statement, mark = scanner.expect(_UP_TO_PUNCTUATION, f"the rest of {inside}").groups()
        if mark == "{":
            if len(stack) > MAX_NESTING:
                raise scanner.error(f"braces nest deeper than the limit of {MAX_NESTING}.")
            stack.append(_Object(" ".join(statement.split()), line))
            stack[-2].parts.append(stack[-1])
            continue
        key, equals, value = statement.partition("=")
        if equals:
            stack[-1].fields.append((key.strip(), Span(value, line)))
        if statement.strip() and not (equals and re.fullmatch(r"\w++\s*+", key)):
            raise InputError(f"cannot read {statement[:40]!r}, in {inside}.", line=line)
        if mark == "}":
            if len(stack) == 1:
                raise InputError("this '}' closes nothing.", line=line)
            stack.pop()
    return stack[0]
