"""The definitions of an Open-PSA model, and which of them a name refers to."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.files.source import naming
from hiddenwood_adapters.networks.formats.xml_tree import Element, parse_xml

STATES = ("False", "True")
EVENTS = ("gate", "basic-event", "house-event")
# The writer's note of P(False), where 1 - P(True) would not give the same bits.
COMPLEMENT = "hiddenwood-complement"
MAX_PATH = 1000  # characters; the names of nested formulas and helpers repeat it

_NOTES = ("label", "attributes")
_DEFINITIONS = {f"define-{kind}": kind for kind in (*EVENTS, "parameter")}
_NOT_MODELLED = {
    "define-ccf-group": "common-cause group (CCF group)",
    "define-substitution": "substitution",
    "define-event-tree": "event tree",
    "define-initiating-event": "event tree's initiating event",
    "define-alignment": "alignment of phases",
    "define-extern-function": "extern function",
    "include": "included file",
}
_ENTITY = re.compile(
    r"<!--.*?-->|<!\[CDATA\[.*?\]\]>|<\?.*?\?>|&(?!(?:amp|lt|gt|quot|apos);)([^\s#&;<>\"']++);",
    re.DOTALL,
)


@dataclass(eq=False)
class Definition:
    """`scope` is the dotted path of its containers, with a final dot, or else empty."""

    kind: str
    name: str
    scope: str
    private: bool
    element: Element
    file: str
    is_disputed: bool = False  # whether another definition of the same name says otherwise

    @property
    def path(self) -> str:
        return self.scope + self.name

    def error(self, fault: str, where: Element | None = None) -> InputError:
        owner = f"the {self.kind.replace('-', ' ')} {self.path if self.private else self.name!r}"
        return InputError(f"{owner} {fault}.", file=self.file, line=(where or self.element).line)

    def body(self) -> Element | None:
        found = [child for child in self.element.children if child.tag not in _NOTES]
        if len(found) > 1:
            raise self.error(f"has both <{found[0].tag}> and <{found[1].tag}>", found[1])
        return found[0] if found else None

    def meaning(self) -> list[object]:
        """What two definitions must share to say the same. Layout and spelling do not count."""
        found: list[object] = [attribute(self.element, "unit")]
        for element in descendants(self.needed_body("body")):
            values: dict[str, object] = {key: attribute(element, key) for key in element.attributes}
            with suppress(ValueError):
                values["value"] = float(attribute(element, "value"))
            if "name" in values:  # a name can refer to something else in another container
                values["scope"] = self.scope
            found.append((element.tag, values, len(element.children)))
        return found

    def needed_body(self, what: str) -> Element:
        if (body := self.body()) is None:
            raise self.error(f"has no {what}")
        return body

    def check_arguments(self, element: Element, least: int, most: float) -> None:
        if not least <= (count := len(element.children)) <= most:
            wanted = least if least == most else f"at least {least}"
            raise self.error(f"gives <{element.tag}> {count} arguments, not {wanted}", element)

    def boolean(self, element: Element) -> bool:
        self.check_arguments(element, 0, 0)
        if (text := attribute(element, "value")).lower() not in ("true", "false", "1", "0"):
            raise self.error(f"has the value {text[:40]!r}, not true or false", element)
        return text.lower() in ("true", "1")


class Namespace:
    """Events share one, and parameters have another."""

    def __init__(self) -> None:
        self._by_path: dict[str, Definition] = {}
        self._public: dict[str, Definition] = {}

    def __iter__(self) -> Iterator[Definition]:
        return iter(dict.fromkeys(map(self._latest, self._by_path.values())))

    def add(self, new: Definition) -> None:
        """A name may be declared without a body in one place, and defined in another."""
        rivals = self._by_path.get(new.path), None if new.private else self._public.get(new.name)
        kept = new
        for old in map(self._latest, filter(None, rivals)):
            place = f"on line {old.element.line}" + f" of {old.file}" * (old.file != new.file)
            alike = (old.kind, old.name, old.private) == (new.kind, new.name, new.private)
            # Two trees that each have a gate G1 hardly mean one gate.
            if not alike or (new.kind == "gate" and old.scope != new.scope):
                raise new.error(f"has the name of the {old.kind} {place}")
            if old.body() is None:
                continue
            kept = old
            if new.body() is not None and new.meaning() != old.meaning():
                if new.kind in ("gate", "house-event"):
                    raise new.error(f"is defined otherwise {place}. Delete one of the two")
                old.is_disputed = True
        self._by_path[new.path] = kept
        if not new.private:
            self._public[new.name] = kept

    def find(self, reference: Element, owner: Definition) -> Definition:
        """A path from the owner's container comes first, then a public name, then a full path."""
        owner.check_arguments(reference, 0, 0)
        name = attribute(reference, "name")
        kind = attribute(reference, "type") if reference.tag == "event" else reference.tag
        places = (
            self._by_path.get(owner.scope + name),
            self._public.get(name),
            self._by_path.get(name),
        )
        found = [each for each in places if each]
        for each in found:
            if kind in ("", each.kind):
                return self._latest(each)
        if found:
            fault = f"uses {name!r} as a {kind[:40]}, but it is a {found[0].kind}"
        elif hidden := [each.path for each in self if each.name == name]:
            fault = f"uses {name!r}, which is private elsewhere; its path is {hidden[0]!r}"
        else:
            fault = (
                f"uses the {kind[:40] or 'event'} {name[:80]!r}, which is not defined. If a second "
                "file defines it, give all of the model's files"
            )
        raise owner.error(fault, reference)

    def node_names(self) -> dict[Definition, str]:
        """A private event goes by its path only if it must, and without dots, for other formats."""
        uses = Counter(each.name for each in self)
        taken, names = set(uses), {}
        for each in self:
            names[each] = each.name
            if each.private and uses[each.name] > 1:
                names[each] = numbered_name(each.path.replace(".", "__"), taken)
                taken.add(names[each])
        return names

    def used_first(self, kind: str, references: Container[str]) -> list[Definition]:
        """The definitions of a kind, each after those that it uses."""
        uses = {
            owner: [
                self.find(element, owner)
                for element in descendants(owner.needed_body("formula or expression"))
                if element.tag in references
            ]
            for owner in self
            if owner.kind == kind
        }
        try:
            return [each for each in TopologicalSorter(uses).static_order() if each.kind == kind]
        except CycleError as error:
            loop: list[Definition] = error.args[1][::-1]
            names = listing((each.name for each in loop), 12)
            raise loop[0].error(f"depends on itself, in a loop (a cycle): {names}") from None

    def _latest(self, definition: Definition) -> Definition:
        return definition if definition.private else self._public[definition.name]


def read_definitions(files: Sequence[tuple[str, str]]) -> tuple[Namespace, Namespace]:
    """The events and the parameters of a model, from the name and text of each of its files."""
    events, parameters = Namespace(), Namespace()
    for file, text in files:
        with naming(file):
            for each in _definitions(file, text):
                (parameters if each.kind == "parameter" else events).add(each)
    return events, parameters


def _definitions(file: str, text: str) -> Iterator[Definition]:
    """Whatever else could bear on the events is refused."""
    (root,) = parse_xml(text).children
    _refuse_entities(text)
    if root.tag not in ("opsa-mef", "open-psa"):
        raise InputError(f"Open-PSA starts with <opsa-mef>, not <{root.tag}>.", line=root.line)
    waiting = [(child, "", False) for child in reversed(root.children)]
    while waiting:
        element, scope, private = waiting.pop()
        inside: Iterable[Element] = ()
        if element.tag == "model-data":
            inside = reversed(element.children)
        elif element.tag in ("define-fault-tree", "define-component"):
            scope, private = f"{scope}{_name(element, scope)}.", _is_private(element, private)
            inside = reversed(element.children)
        elif kind := _DEFINITIONS.get(element.tag):
            name, private = _name(element, scope), _is_private(element, private)
            yield Definition(kind, name, scope, private, element, file)
        elif element.tag not in _NOTES:
            raise _not_modelled(element)
        waiting += [(child, scope, private) for child in inside]


def attribute(element: Element, key: str) -> str:
    return element.attributes.get(key, "").strip(" \t\r\n")


def descendants(element: Element) -> list[Element]:
    """The element and all within it, each before its children."""
    found = [element]
    for each in found:
        found.extend(each.children)
    return found


def numbered_name(wish: str, taken: Container[str]) -> str:
    name, number = wish, 1
    while name in taken:
        name = f"{wish}_{(number := number + 1)}"
    return name


def _name(element: Element, scope: str) -> str:
    if not (name := attribute(element, "name")):
        raise InputError(f"a <{element.tag}> has no name.", line=element.line)
    if len(scope + name) > MAX_PATH:
        raise InputError(
            f"the path of {name[:80]!r} passes the limit of {MAX_PATH:,} characters.",
            line=element.line,
        )
    return name


def _is_private(element: Element, inherited: bool) -> bool:
    if (role := attribute(element, "role")) not in ("", "public", "private"):
        raise InputError(
            f"{attribute(element, 'name')!r} has the role {role[:40]!r}, not public or private.",
            line=element.line,
        )
    return role == "private" if role else inherited


def _not_modelled(element: Element) -> InputError:
    name = attribute(element, "name") or attribute(element, "file") or attribute(element, "href")
    what = _NOT_MODELLED.get(element.tag, "element") + (f" {name[:80]!r}" if name else "")
    tag = element.tag.replace("ccf", "CCF")
    advice = " Give all of a model's files as a list." if element.tag == "include" else ""
    return InputError(
        f"the {what}, <{tag}>, is not supported. Only fault trees and their data are read, "
        f"and leaving this out could change the answers.{advice}",
        line=element.line,
    )


def _refuse_entities(text: str) -> None:
    """Where a DTD lies in another file, expat drops an entity from an attribute without a word."""
    for found in _ENTITY.finditer(text) if "&" in text else ():
        if found[1]:
            raise InputError(
                f"the XML entity {found[1][:80]!r} is not expanded, for safety.",
                line=text.count("\n", 0, found.start()) + 1,
            )
