"""The format of the UAI inference competitions. It holds positions, not names.

A file is a list of numbers after the word ``BAYES``. They give how many variables there are, and
how many states each has; how many tables there are, and each one's *scope*, which is its parents
and then its own variable; and at last each table's size and entries.
"""

import math
import re
from collections.abc import Iterator
from decimal import Decimal

from hiddenwood.errors import warn
from hiddenwood_adapters.networks.formats.comments import as_comments
from hiddenwood_adapters.networks.formats.draft import Draft, numbered_states
from hiddenwood_adapters.networks.formats.limits import MAX_PARENTS
from hiddenwood_adapters.networks.formats.orders import AGRUM, PGMPY, ROW_MAJOR
from hiddenwood_adapters.networks.formats.scanner import Scanner
from hiddenwood_adapters.networks.formats.spelling import digits
from hiddenwood_adapters.networks.nodes import Node, Nodes, renamed
from hiddenwood_adapters.networks.state_names import named_on_state

_NO_STRING = r'"(?!)"'  # This never matches, since the format has no strings.
_COUNT = r"([0-9]{1,18})(?!\S)"
# pyAgrum and pgmpy write a table in other orders than the format's. Their files do not say who
# wrote them, but each program has its own way of laying out the lines.
_PREAMBLE = r"BAYES\n\d++\n[\d ]++\n\d++\n"
_AGRUM_LAYOUT = re.compile(_PREAMBLE + r"(?:(?:\d++ )++  #[^\n]*+\n)++\n\n\d++\n  \S")
_PGMPY_LAYOUT = re.compile(_PREAMBLE + r"(?:[\d ]++\n)++(?:\n\d++\n[^\n]++)++\s*+\Z")


def read(text: str) -> Nodes:
    scanner, draft = Scanner(text, _NO_STRING, r"#[^\n]*+"), Draft()

    def count(what: str) -> int:
        return int(scanner.expect(_COUNT, what)[1])

    if scanner.take(r"MARKOV\b"):
        raise scanner.error("a MARKOV network has factors, not the tables of a Bayesian network.")
    scanner.expect(r"BAYES\b", "'BAYES'")
    for index in range(count("the number of variables")):
        name = f"var_{index}"
        given = scanner.span(_COUNT, f"the number of states of {name}")
        draft.declare(name, numbered_states(given.text, name, given.line), given.line)
    scopes = []
    for _ in range(count("the number of tables")):
        length = count("the size of a scope")
        if not 1 <= length <= MAX_PARENTS + 1:
            raise scanner.error(f"a scope has {length} variables; the limit is {MAX_PARENTS + 1}.")
        scopes.append([f"var_{count('a variable of a scope')}" for _ in range(length)])
    tables = []
    for *parents, name in scopes:
        header = draft.header(name, parents, scanner.line)
        size, needed = count(f"the size of the table of {name}"), math.prod(header.shape)
        if size != needed:
            raise scanner.error(f"{name!r} needs {needed} numbers, not {size}.")
        numbers = scanner.span(rf"((?:\S++\s*+){{{size}}}+)", f"the {size} numbers of {name!r}")
        tables.append((header, numbers))
    if not scanner.at_end():
        raise scanner.error("more follows the last table.")
    if _AGRUM_LAYOUT.match(text):
        draft.define_all_flat(tables, AGRUM, ROW_MAJOR)
    else:
        draft.define_all_flat(tables, ROW_MAJOR, PGMPY if _PGMPY_LAYOUT.match(text) else None)
    return draft.finish(closed=True)


def write(nodes: Nodes) -> Iterator[str]:
    # The states 0 and 1 say that the second is on. Two states whose names say otherwise, or say
    # nothing, keep those names in a comment.
    names = {name: f"var_{place}" for place, name in enumerate(nodes)}
    states, named = {}, []
    for name, node in nodes.items():
        states[name] = [*map(str, range(len(node.states)))]
        if len(node.states) == 2 and named_on_state(node.states) != 1:
            states[name] = [*map(str, node.states)]
            named.append(names[name])
    if any(name != names[name] or node.states != states[name] for name, node in nodes.items()):
        warn("UAI holds positions only: the names of nodes and states are not written.")
    nodes = renamed(nodes, names, states)

    sizes = " ".join(str(len(node.states)) for node in nodes.values())
    yield f"BAYES\n{len(nodes)}\n{sizes}\n{len(nodes)}"
    for name, node in nodes.items():
        scope = [each.removeprefix("var_") for each in (*node.parents, name)]
        yield f"{len(scope)} {' '.join(scope)}"
    for node in nodes.values():
        first, rest = re.split(r"(?=\s)|$", "\n".join(map(digits, node.table)), maxsplit=1)
        yield f"\n{node.table.size}\n{_against_misreading(first, node, nodes)}{rest}"
    # The format itself has no comments, so they follow all that other programs read.
    yield from as_comments(nodes, "# {}", named)


def _against_misreading(number: str, node: Node, nodes: Nodes) -> str:
    """A table's first number, spelled so that a program that would misread the table stops.

    pgmpy and pyAgrum do not follow the format's order, and check nothing. pgmpy gets every table
    with parents wrong, and stops at a sign. pyAgrum reverses the parents, and stops at a number
    that starts with its point. Both spellings are ordinary numbers to C, C++ and Python.
    """
    counts = [len(nodes[parent].states) for parent in node.parents]
    if (AGRUM.table(node.table.ravel(), counts) == node.table).all():
        return f"+{abs(float(number))!r}"
    _, figures, exponent = Decimal(number).as_tuple()
    return f".{''.join(map(str, figures))}e{len(figures) + int(exponent)}"
