"""The format of the UAI inference competitions. It holds positions, not names."""

import re
from collections.abc import Iterator
from decimal import Decimal

from hiddenwood.errors import warn
from hiddenwood_adapters.networks.formats.draft import (
    MAX_PARENTS,
    Draft,
    FlatTable,
    numbered_states,
)
from hiddenwood_adapters.networks.formats.orders import AGRUM, PGMPY, ROW_MAJOR
from hiddenwood_adapters.networks.formats.scanner import Scanner
from hiddenwood_adapters.networks.formats.spelling import digits
from hiddenwood_adapters.networks.nodes import Node, Nodes, named_on_state, renamed

_COUNT = r"([0-9]{1,18})(?!\S)"
# These two depart from the format's order of a table. Only their layouts give them away.
_PREAMBLE = r"BAYES\n\d++\n[\d ]++\n\d++\n"
_AGRUM_LAYOUT = re.compile(_PREAMBLE + r"(?:(?:\d++ )++  #[^\n]*+\n)++\n\n\d++\n  \S")
_PGMPY_LAYOUT = re.compile(_PREAMBLE + r"(?:[\d ]++\n)++(?:\n\d++\n[^\n]++)++\s*+\Z")


def read(text: str) -> Nodes:
    scanner, draft = Scanner(text, r'"(?!)"', r"#[^\n]*+"), Draft()

    def count(what: str) -> int:
        return int(scanner.expect(_COUNT, what)[1])

    if scanner.take(r"MARKOV\b"):
        raise scanner.error("a MARKOV network has factors, not the tables of a Bayesian network.")
    scanner.expect(r"BAYES\b", "'BAYES'")
    for index in range(count("the number of variables")):
        name = f"var_{index}"
        size = scanner.span(_COUNT, f"the number of states of {name}")
        draft.declare(name, numbered_states(size.text, name, size.line), size.line)
    scopes = []
    for _ in range(count("the number of tables")):
        length = count("the size of a scope")
        if not 1 <= length <= MAX_PARENTS + 1:
            raise scanner.error(f"a scope has {length} variables; the limit is {MAX_PARENTS + 1}.")
        scopes.append([f"var_{count('a variable of a scope')}" for _ in range(length)])
    tables: list[FlatTable] = []
    for *parents, name in scopes:
        n_rows, n_states = draft.shape(name, parents, scanner.line)
        size_given = count(f"the size of the table of {name}")
        if size_given != n_rows * n_states:
            raise scanner.error(f"{name!r} needs {n_rows * n_states} numbers, not {size_given}.")
        wanted = f"the {size_given} numbers of {name!r}"
        tables.append((name, parents, scanner.span(rf"((?:\S++\s*+){{{size_given}}}+)", wanted)))
    if not scanner.at_end():
        raise scanner.error("more follows the last table.")
    if _AGRUM_LAYOUT.match(text):
        draft.define_in_either_order(tables, AGRUM, ROW_MAJOR)
    elif _PGMPY_LAYOUT.match(text):
        draft.define_in_either_order(tables, ROW_MAJOR, PGMPY)
    else:
        for table in tables:
            draft.define_flat(*table)
    return draft.finish(closed=True)


def numbered(nodes: Nodes) -> Nodes:
    """Under the names that they will be read back with.

    The states 0 and 1 say that the second is on. Two that say otherwise, or nothing, keep their
    names, which the file's notes then hold.
    """
    names = {name: f"var_{place}" for place, name in enumerate(nodes)}
    states = {name: _positions(node) for name, node in nodes.items()}
    for name, node in nodes.items():
        if len(node.states) == 2 and named_on_state(node.states) != 1:
            states[name] = [*map(str, node.states)]
    if any(name != names[name] or list(nodes[name].states) != states[name] for name in nodes):
        warn("UAI holds positions only: the names of nodes and states are not written.")
    return renamed(nodes, names, states)


def named_states(nodes: Nodes) -> list[str]:
    """The nodes whose states are not named by their positions."""
    return [name for name, node in nodes.items() if list(node.states) != _positions(node)]


def _positions(node: Node) -> list[str]:
    return [*map(str, range(len(node.states)))]


def write(nodes: Nodes) -> Iterator[str]:
    number = {name: index for index, name in enumerate(nodes)}
    sizes = " ".join(str(len(node.states)) for node in nodes.values())
    yield f"BAYES\n{len(nodes)}\n{sizes}\n{len(nodes)}"
    for name, node in nodes.items():
        scope = [number[each] for each in (*node.parents, name)]
        yield " ".join(map(str, [len(scope), *scope]))
    for node in nodes.values():
        yield f"\n{node.table.size}"
        first_row, *other_rows = map(digits, node.table)
        first, space, rest = first_row.partition(" ")
        yield _against_misreading(first, node, nodes) + space + rest
        yield from other_rows


def _against_misreading(number: str, node: Node, nodes: Nodes) -> str:
    """A table's first number, spelled so that a program that would misread the table stops.

    pgmpy and pyAgrum do not follow the format's order, and check nothing. pgmpy gets every table
    with parents wrong, and stops at a sign. pyAgrum reverses the parents, and stops at a number
    that starts with its point. Both spellings are ordinary numbers to C, C++ and Python.
    """
    counts = [len(nodes[parent].states) for parent in node.parents]
    if (AGRUM.table(node.table.ravel(), counts, len(node.states)) == node.table).all():
        return f"+{abs(float(number))!r}"
    _, figures, exponent = Decimal(number).as_tuple()
    return f".{''.join(map(str, figures))}e{len(figures) + int(exponent)}"
