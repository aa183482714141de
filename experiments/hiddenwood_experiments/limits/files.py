"""The cases of `bench limits` for files. Each writes one, and returns the job of reading it."""

import gzip
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import hiddenwood as hw
from hiddenwood_adapters.files.source import MIB

Job: TypeAlias = Callable[[], object]
# What prepares the job from a size and a path; the size below the limit; and the size past it.
Case: TypeAlias = tuple[Callable[[int, Path], Job], int, int]


def _written(read: Callable[[Path], object], path: Path, *parts: Iterable[str]) -> Job:
    """Write the texts of all `parts` into one gzipped file, and return the job of reading it."""
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.writelines(chain(*parts))
    return partial(read, path)


_network, _table = partial(_written, hw.read_network), partial(_written, hw.read_table)


def _variable(name: str, n_states: int) -> str:
    """A node's declaration in BIF."""
    states = ", ".join(f"s{state}" for state in range(n_states))
    return f"variable {name} {{ type discrete [{n_states}] {{ {states} }}; }}\n"


def _root(name: str, n_states: int) -> str:
    """A node with a uniform prior, in BIF."""
    table = ", ".join([repr(1 / n_states)] * n_states)
    return f"{_variable(name, n_states)}probability ({name}) {{ table {table}; }}\n"


def _network_bytes(size: int, path: Path) -> Job:
    """BIF with a line a table row, as its writers spell it."""
    rows = "".join(f"(s{a}, s{b}) 0.125, 0.875;\n" for a in range(100) for b in range(100))
    gates = (
        f"{_variable(f'g{n}', 2)}probability (g{n} | a, b) {{\n{rows}}}\n"
        for n in range(size // (len(rows) + 100))
    )
    return _network(path, [_root("a", 100), _root("b", 100)], gates)


def _nodes(size: int, path: Path) -> Job:
    links = (
        f"{_variable(f'n{n}', 2)}probability (n{n} | n{n - 1}) {{ table 0.2, 0.6, 0.8, 0.4; }}\n"
        for n in range(1, size)
    )
    return _network(path, [_root("n0", 2)], links)


def _states(size: int, path: Path) -> Job:
    return _network(path, [_root("a", size)])


def _parents(size: int, path: Path) -> Job:
    names = [f"p{n}" for n in range(size)]
    gate = f"{_variable('y', 2)}probability (y | {', '.join(names)}) {{ table 0.5, 0.5; }}"
    return _network(path, (_root(name, 1) for name in names), [gate])


def _entries(size: int, path: Path) -> Job:
    """UAI, which spends the fewest bytes on an entry."""
    n_rows = (size - 4096) // 4096
    head = f"BAYES 3 {n_rows} 2048 2 3 1 0 1 1 3 0 1 2\n"
    roots = [f"{count} 1{' 0' * (count - 1)}\n" for count in (n_rows, 2048)]
    return _network(path, [head, *roots, f"{n_rows * 4096}\n"], repeat("0 1 " * 2048, n_rows))


def _xml(path: Path, inside: Iterable[str]) -> Job:
    head = "<BIF VERSION='0.3'><NETWORK><VARIABLE><NAME>a</NAME><OUTCOME>s</OUTCOME></VARIABLE>"
    tail = "<DEFINITION><FOR>a</FOR><TABLE>1</TABLE></DEFINITION></NETWORK></BIF>"
    return _network(path, [head], inside, [tail])


def _xml_nesting(size: int, path: Path) -> Job:
    return _xml(path, ["<p>" * (size - 2), "</p>" * (size - 2)])


def _xml_elements(size: int, path: Path) -> Job:
    return _xml(path, repeat("<PROPERTY>a</PROPERTY>\n", size - 8))


def _structure_bytes(size: int, path: Path) -> Job:
    lines = (f"  n{n:06}: [n{n + 1:06}, x{n:06}]\n" for n in range(size // 30))
    return _written(hw.read_structure, path, ["parents:\n"], lines)


def _structure_nesting(size: int, path: Path) -> Job:
    nested = f"{'[' * (size - 2)}a, b{']' * (size - 2)}"
    return _written(hw.read_structure, path, [f"parents:\n  y: {nested}"])


def _header(n_columns: int) -> list[str]:
    return [",".join(f"c{n}" for n in range(n_columns)) + "\n"]


def _table_bytes(size: int, path: Path) -> Job:
    """Numbers of five digits, nearly all distinct among their neighbours."""
    numbers = np.random.default_rng(0).uniform(100, 999, (50_000, 20))
    block = "".join(",".join(f"{number:.2f}" for number in row) + "\n" for row in numbers)
    return _table(path, _header(20), repeat(block, size // len(block)))


def _cells(size: int, path: Path) -> Job:
    return _table(path, _header(16), repeat(("0,1," * 7 + "0,1\n") * 1024, size // 2**14))


def _columns(size: int, path: Path) -> Job:
    return _table(path, _header(size), repeat(",".join(["1.5"] * size) + "\n", 100))


def _line(size: int, path: Path) -> Job:
    return _table(path, _header(64), [",".join(["a" * (size // 64 - 1)] * 64) + "\n"])


def _parquet(n_rows: int, n_columns: int, path: Path) -> Job:
    column = pa.array(np.arange(n_rows) % 7 / 2)
    pq.write_table(pa.table({f"c{n}": column for n in range(n_columns)}), path)
    return partial(hw.read_table, path)


CASES: dict[str, Case] = {
    "network bytes": (_network_bytes, 127 * MIB, 129 * MIB),
    "nodes": (_nodes, 200_000, 200_001),
    "states": (_states, 10_000, 10_001),
    "parents": (_parents, 60, 61),
    "file entries": (_entries, 2**25 - 2**13, 2**25 + 2**13),
    "xml nesting": (_xml_nesting, 200, 201),
    "xml elements": (_xml_elements, 5_000_000, 5_000_001),
    "structure bytes": (_structure_bytes, 4 * MIB - 100, 4 * MIB + 100),
    "structure nesting": (_structure_nesting, 3, 9),
    "table bytes": (_table_bytes, 1024 * MIB, 1032 * MIB),
    "csv cells": (_cells, 2**28, 2**28 + 2**14),
    "csv columns": (_columns, 20_000, 20_001),
    "csv line": (_line, 4 * MIB - 64, 4 * MIB + 64),
    "parquet cells": (lambda size, path: _parquet(size // 64, 64, path), 2**28, 2**28 + 64),
    "parquet columns": (partial(_parquet, 100), 20_000, 20_001),
}
