"""XDSL, the format of GeNIe and SMILE: table, deterministic and noisy-MAX nodes.

::

    <cpt id="grass">
      <state id="dry"/><state id="wet"/>
      <parents>rain</parents><probabilities>0.9 0.1 0.25 0.75</probabilities>
    </cpt>
"""

import re
from collections.abc import Iterator

import numpy as np

from hiddenwood.arrays import Floats
from hiddenwood_adapters.networks.formats.draft import Draft, Header, parents_first, unsupported
from hiddenwood_adapters.networks.formats.orders import AGRUM, ROW_MAJOR
from hiddenwood_adapters.networks.formats.spelling import check_names, digits
from hiddenwood_adapters.networks.formats.xml_tree import Element, parse_xml, prologue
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
    tables = []
    for element in elements:
        name = element.attributes["id"]
        parents = [parent for each in element.all("parents") for parent in each.text.split()]
        header = draft.header(name, parents, element.line)
        if element.tag == "noisymax":
            _define_noisy_max(draft, header, element)
        elif element.tag == "deterministic":
            results = element.one("resultingstates", name)
            draft.define_function(header, results.text.split(), results.line)
        elif element.all("probabilities"):
            tables.append((header, element.one("probabilities", name).span))
        else:
            draft.define_absent(header)
    orders = (AGRUM, ROW_MAJOR) if _is_from_agrum(text, root) else (ROW_MAJOR,)
    draft.define_all_flat(tables, *orders)
    return draft.finish()


def _is_from_agrum(text: str, root: Element) -> bool:
    """pyAgrum, from 1.4 to 3.3 at least, lists parents in the reverse of its tables' order."""
    for extensions in root.all("extensions"):
        for genie in extensions.all("genie"):
            if "app" in genie.attributes:  # This names the program that saved the file last.
                return "agrum" in genie.attributes["app"].lower()
    return re.search(r"<!-- This network was created by (py)?Agrum", text[:1000]) is not None


def _define_noisy_max(draft: Draft, header: Header, element: Element) -> None:
    """Expand a noisy-MAX node into its table.

    Each parent, and a leak, proposes a state independently, and the strongest proposal wins. The
    node's states run from strongest to weakest. The parameters hold a distribution of proposals
    for each state of each parent, and last the leak's. So the chance that the result is no
    stronger than some state is the product of those chances for all proposals.
    """
    name, counts, n_states = header.name, header.counts, header.shape[1]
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
    for parent, count in zip(header.parents, counts, strict=True):
        order = strengths[start : start + count]
        if len(strengths) != sum(counts) or sorted(order) != list(range(count)):
            raise parameters.error(
                f"the strengths of {name!r} do not order the states of {parent!r}."
            )
        own = no_stronger[start : start + count][np.argsort(order)]
        combined = (combined[:, None] * own).reshape(-1, n_states)
        start += count
    table = np.maximum(-np.diff(combined, axis=1, append=0), 0)
    draft.define(header, table, lambda _: parameters.line)


def write(nodes: Nodes) -> Iterator[str]:
    check_names(nodes, "XDSL", node=r"[^\W\d]\w*", state=r"\w+")
    yield from prologue(nodes)
    yield '<smile version="1.0" id="unknown" numsamples="10000">\n  <nodes>'
    for name in parents_first(nodes):  # GeNIe needs this order.
        node = nodes[name]
        yield f'    <cpt id="{name}">'
        yield from (f'      <state id="{state}" />' for state in node.states)
        if node.parents:
            yield f"      <parents>{' '.join(node.parents)}</parents>"
        yield f"      <probabilities>{digits(node.table)}</probabilities>\n    </cpt>"
    # pyAgrum would read the parents in reverse order, but refuses a file without <extensions>.
    yield "  </nodes>\n</smile>"
