"""The definitions of an Open-PSA model, and which of them a name refers to."""

import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import count

from hiddenwood.errors import InputError, listing
from hiddenwood_adapters.files.source import naming
from hiddenwood_adapters.networks.formats.xml_tree import Element, parse_xml

STATES = ("False", "True")
EVENTS = ("gate", "basic-event", "house-event")
# Our writer notes P(False) in this attribute, where 1 - P(True) would not give the same bits.
COMPLEMENT = "hiddenwood-complement"
MAX_PATH = 1000  # characters. The name of each nested formula and helper repeats its gate's.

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
# A reference to an entity is the first group. What comes before it here may hold a harmless "&".
_ENTITY = re.compile(
    r"<!--.*?-->|<!\[CDATA\[.*?\]\]>|<\?.*?\?>|&(?!(?:amp|lt|gt|quot|apos);)([^\s#&;<>\"']++);",
    re.DOTALL,
)


@dataclass(eq=False)
class Definition:
    """An element that defines an event or a parameter, such as ``<define-gate name="G">``.

    `scope` is the dotted path of the fault trees and components around it, with a final dot, or
    else empty. From outside that scope, a `private` definition can be named only by its path.
    """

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
        """The formula or expression within, if there is one."""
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
            if "name" in values:  # In another scope, the name may refer to something else.
                values["scope"] = self.scope
            found.append((element.tag, values, len(element.children)))
        return found

    def needed_body(self, what: str) -> Element:
        if (body := self.body()) is None:
            raise self.error(f"has no {what}")
        return body

    def check_arguments(self, element: Element, least: int, most: float) -> None:
        n_arguments = len(element.children)
        if not least <= n_arguments <= most:
            wanted = least if least == most else f"at least {least}"
            raise self.error(
                f"gives <{element.tag}> {n_arguments} arguments, not {wanted}", element
            )

    def boolean(self, element: Element) -> bool:
        self.check_arguments(element, 0, 0)
        if (text := attribute(element, "value")).lower() not in ("true", "false", "1", "0"):
            raise self.error(f"has the value {text[:40]!r}, not true or false", element)
        return text.lower() in ("true", "1")


class Namespace:
    """Definitions by their names. All events share one namespace, and parameters have another."""

    def __init__(self) -> None:
        self._by_path: dict[str, Definition] = {}
        self._public: dict[str, Definition] = {}

    def __iter__(self) -> Iterator[Definition]:
        return iter(dict.fromkeys(map(self._latest, self._by_path.values())))

    def add(self, new: Definition) -> None:
        """A name may stand twice, if one of the two has no body or both say the same.

        Otherwise a gate or a house event is refused, and anything else is marked as disputed.
        """
        rivals = self._by_path.get(new.path), None if new.private else self._public.get(new.name)
        kept = new
        for old in map(self._latest, filter(None, rivals)):
            place = f"on line {old.element.line}" + f" of {old.file}" * (old.file != new.file)
            alike = (old.kind, old.name, old.private) == (new.kind, new.name, new.private)
            # Two fault trees that each define a gate G1 hardly mean the same gate.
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
        """What an element within `owner` refers to.

        Its name is tried as a path from the owner's scope, as a public name, and as a full path.
        """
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
        """The name of each event's node. A private event whose name is not unique gets its path.

        The dots in a path become underscores, so that other formats can hold it.
        """
        uses = Counter(each.name for each in self)
        taken, names = set(uses), {}
        for each in self:
            names[each] = each.name
            if each.private and uses[each.name] > 1:
                names[each] = numbered_name(each.path.replace(".", "__"), taken)
                taken.add(names[each])
        return names

    def used_first(self, kind: str, references: Container[str]) -> list[Definition]:
        """The definitions of a kind, each after those that it names in the tags `references`."""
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
        """The one that `add` has kept, among the public definitions of this name."""
        return definition if definition.private else self._public[definition.name]


def read_definitions(files: Sequence[tuple[str, str]]) -> tuple[Namespace, Namespace]:
    """The events and the parameters of a model, from the name and text of each of its files."""
    events, parameters = Namespace(), Namespace()
    for file, text in files:
        with naming(file):
            (root,) = parse_xml(text).children
            _refuse_entities(text)
            if root.tag not in ("opsa-mef", "open-psa"):
                raise root.span.error(f"Open-PSA starts with <opsa-mef>, not <{root.tag}>.")
            for each in _definitions(root, file, scope="", private=False):
                namespace = parameters if each.kind == "parameter" else events
                namespace.add(each)
    return events, parameters


def _definitions(element: Element, file: str, scope: str, private: bool) -> Iterator[Definition]:
    """The definitions within an element. Whatever else could bear on the events is refused."""
    for child in element.children:
        if child.tag == "model-data":
            yield from _definitions(child, file, scope, private)
        elif child.tag in ("define-fault-tree", "define-component"):
            inner_scope = f"{scope}{_name(child, scope)}."
            yield from _definitions(child, file, inner_scope, _is_private(child, private))
        elif kind := _DEFINITIONS.get(child.tag):
            name = _name(child, scope)
            yield Definition(kind, name, scope, _is_private(child, private), child, file)
        elif child.tag not in _NOTES:
            raise _not_modelled(child)


def attribute(element: Element, key: str) -> str:
    return element.attributes.get(key, "").strip(" \t\r\n")


def descendants(element: Element) -> list[Element]:
    """The element and all within it, each before its children."""
    found = [element]
    for each in found:
        found.extend(each.children)
    return found


def numbered_name(wish: str, taken: Container[str]) -> str:
    """The first of ``wish``, ``wish_2``, ``wish_3`` and so on that is not taken."""
    names = (wish if number == 1 else f"{wish}_{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def _name(element: Element, scope: str) -> str:
    if not (name := attribute(element, "name")):
        raise element.span.error(f"a <{element.tag}> has no name.")
    if len(scope + name) > MAX_PATH:
        raise element.span.error(
            f"the path of {name[:80]!r} passes the limit of {MAX_PATH:,} characters."
        )
    return name


def _is_private(element: Element, inherited: bool) -> bool:
    if (role := attribute(element, "role")) not in ("", "public", "private"):
        raise element.span.error(
            f"{attribute(element, 'name')!r} has the role {role[:40]!r}, not public or private."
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
