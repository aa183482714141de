"""XML as a small tree with line numbers. Entities are refused and nothing is ever fetched."""

import re
from dataclasses import dataclass, field
from xml.parsers import expat

from hiddenwood.errors import InputError
from hiddenwood_adapters.networks.formats.comments import as_comments
from hiddenwood_adapters.networks.formats.limits import MAX_ELEMENTS, MAX_NESTING
from hiddenwood_adapters.networks.formats.scanner import Span
from hiddenwood_adapters.networks.nodes import Nodes

_DECLARATION = re.compile(r"<\?xml\s[^<>]*+>", re.IGNORECASE)  # Older programs use capitals.


@dataclass(slots=True)
class Element:
    """Tags and attribute names are in lower case, without a namespace prefix."""

    tag: str
    attributes: dict[str, str]
    line: int
    children: list["Element"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)  # of its text, as the parser handed them over

    @property
    def text(self) -> str:
        text = "".join(self.pieces)
        return text if self.attributes.get("space") == "preserve" else text.strip()

    @property
    def span(self) -> Span:
        return Span("".join(self.pieces), self.line)

    def all(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag == tag]

    def one(self, tag: str, owner: str | None = None) -> "Element":
        """The only child with this tag. A refusal names the node `owner`, if there is one."""
        found = self.all(tag)
        if len(found) != 1:
            where = f"<{self.tag}>" if owner is None else repr(owner)
            raise InputError(f"{where} needs one <{tag}>, not {len(found)}.", line=self.line)
        return found[0]


def parse_xml(text: str) -> Element:
    """The document, whose one child is the root element."""
    n_opening_tags = text.count("<") - sum(map(text.count, ("</", "<!", "<?")))
    if n_opening_tags > MAX_ELEMENTS:
        raise InputError(f"there are more elements than the limit of {MAX_ELEMENTS:,}.")
    parser = expat.ParserCreate()
    parser.buffer_text = parser.specified_attributes = True
    stack = [Element("document", {}, 1)]

    def refuse(what: str) -> InputError:
        return InputError(f"{what}.", line=parser.CurrentLineNumber)

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(stack) > MAX_NESTING:
            raise refuse(f"elements nest deeper than the limit of {MAX_NESTING}")
        plain = {_plain(key): value for key, value in attributes.items()}
        stack.append(Element(_plain(tag), plain, parser.CurrentLineNumber))
        stack[-2].children.append(stack[-1])

    def entity(name: str, *_: object) -> None:
        raise refuse(f"the XML entity {name!r} is not expanded, for safety")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: stack.pop()
    parser.CharacterDataHandler = lambda piece: stack[-1].pieces.append(piece)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    try:
        # The text is decoded already, so a declaration of its encoding would only mislead. Its
        # line breaks are kept, so that line numbers stay right.
        parser.Parse(_DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), text, 1), True)
    except expat.ExpatError as error:
        inside = "".join(f", inside {name!r}" for name in map(_name, stack[2:]) if name)
        raise InputError(
            f"the XML is broken{inside}: {expat.ErrorString(error.code)}.", line=error.lineno
        ) from None
    return stack[0]


def prologue(nodes: Nodes) -> list[str]:
    """The first lines of an XML file that we write: its declaration, and the nodes' notes."""
    return ['<?xml version="1.0" encoding="UTF-8"?>', *as_comments(nodes, "<!-- {} -->")]


def _plain(name: str) -> str:
    return name.rpartition(":")[2].lower()


def _name(element: Element) -> str:
    """The node that an element of XMLBIF or XDSL is about, or else an empty text."""
    named = element.all("for") or element.all("name")
    return named[0].text if named and element.tag != "network" else element.attributes.get("id", "")
