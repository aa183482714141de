"""XDSL, the format of GeNIe and SMILE: table, deterministic and noisy-MAX nodes."""

import re
from collections.abc import Iterator

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood_adapters.networks.formats.draft import Draft, FlatTable, parents_first, unsupported
from hiddenwood_adapters.networks.formats.orders import AGRUM, ROW_MAJOR
from hiddenwood_adapters.networks.formats.scanner import Span
from hiddenwood_adapters.networks.formats.spelling import check_names, digits
from hiddenwood_adapters.networks.formats.xml_tree import Element, parse_xml
from hiddenwood_adapters.networks.nodes import Nodes, first_bad_row, renormalised


def read(text: str) -> Nodes:
    root, draft = parse_xml(text).one("smile"), Draft()
    elements = root.one("nodes").children
    for element in elements:
        name = element.attributes.get("id", "")
        if element.tag not in ("cpt", "deterministic", "noisymax"):
            raise unsupported(name, element.tag, element.line)
        if element.attributes.get("dynamic") == "plate":
            raise unsupported(name, "temporal", element.line)
        states = [state.attributes.get("id", "") for state in element.all("state")]
        if not any(states):
            states = [str(position) for position in range(len(states))]
        draft.declare(name, states, element.line)
    tables: list[FlatTable] = []
    for element in elements:
        name = element.attributes["id"]
        parents = [parent for each in element.all("parents") for parent in each.text.split()]
        if element.tag == "cpt":
            given = element.all("probabilities") and element.one("probabilities", name).span
            tables.append((name, parents, given or Span("", element.line)))
        elif element.tag == "deterministic":
            results = element.one("resultingstates", name)
            draft.define_function(name, parents, results.text.split(), results.line)
        else:
            _define_noisy_max(draft, name, parents, element)
    if _is_from_agrum(text, root):
        draft.define_in_either_order(tables, AGRUM, ROW_MAJOR)
    else:
        for table in tables:
            draft.define_flat(*table)
    return draft.finish()


def _is_from_agrum(text: str, root: Element) -> bool:
    """pyAgrum, from 1.4 to 3.3 at least, lists parents in the reverse of its tables' order."""
    for extensions in root.all("extensions"):
        for genie in extensions.all("genie"):
            if "app" in genie.attributes:  # whichever program saved the file last
                return "agrum" in genie.attributes["app"].lower()
    return re.search(r"<!-- This network was created by (py)?Agrum", text[:1000]) is not None


def _define_noisy_max(draft: Draft, name: str, parents: list[str], element: Element) -> None:
    """Each parent and the leak propose a state on their own, and the strongest (first) wins."""
    _, n_states = draft.shape(name, parents, element.line)
    counts = [len(draft.states[parent]) for parent in parents]
    parameters = element.one("parameters", name).span
    values = parameters.numbers(name)
    if len(values) != (sum(counts) + 1) * n_states:
        raise parameters.error(f"{name!r} needs {(sum(counts) + 1) * n_states} parameters.")
    proposals = values.reshape(-1, n_states)
    if (row := first_bad_row(proposals)) is not None:
        raise parameters.error(f"the parameters {proposals[row]} of {name!r} are no distribution.")
    no_stronger = renormalised(proposals)[:, ::-1].cumsum(axis=1)[:, ::-1]

    # `strengths` lists each parent's states in the order that the parameters follow.
    strengths = [n for each in element.all("strengths") for n in each.span.numbers(name).tolist()]
    strengths = strengths or [position for count in counts for position in range(count)]
    combined: Floats = no_stronger[-1:]
    start = 0
    for parent, count in zip(parents, counts, strict=True):
        order = strengths[start : start + count]
        if len(strengths) != sum(counts) or sorted(order) != list(range(count)):
            raise parameters.error(
                f"the strengths of {name!r} do not order the states of {parent!r}."
            )
        own = no_stronger[start : start + count][np.argsort(order)]
        combined = (combined[:, None] * own).reshape(-1, n_states)
        start += count
    table = np.maximum(-np.diff(combined, axis=1, append=0), 0)
    draft.define(name, parents, table, lambda _: parameters.line)


def write(nodes: Nodes) -> Iterator[str]:
    check_names(nodes, "XDSL", node=r"[^\W\d]\w*", state=r"\w+")
    yield '<smile version="1.0" id="unknown" numsamples="10000">\n  <nodes>'
    for name in parents_first(nodes):  # as GeNIe requires
        node = nodes[name]
        yield f'    <cpt id="{name}">'
        yield from (f'      <state id="{state}" />' for state in node.states)
        if node.parents:
            yield f"      <parents>{' '.join(node.parents)}</parents>"
        yield f"      <probabilities>{digits(node.table)}</probabilities>\n    </cpt>"
    # pyAgrum would read the parents in reverse order, but refuses a file without <extensions>.
    yield "  </nodes>\n</smile>"
