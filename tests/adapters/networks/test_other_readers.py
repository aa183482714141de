"""Files that we write, as pgmpy and pyAgrum read them: rightly, or not at all."""

from dataclasses import replace
from itertools import product

import numpy as np
import pyagrum
import pytest
from pgmpy import readwrite
from pyparsing import ParseException

import hiddenwood as hw
from hiddenwood_adapters.networks.nodes import Node, to_pgmpy
from hiddenwood_adapters.networks.notes import Notes

pytestmark = pytest.mark.filterwarnings("ignore:UAI holds positions only")

READERS = {
    "bif": readwrite.BIFReader,
    "bifxml": readwrite.XMLBIFReader,
    "net": readwrite.NETReader,
    "xdsl": readwrite.XDSLReader,
    "uai": readwrite.UAIReader,
}
# All that could be taken for the end of a comment, or for a declaration inside one.
NOTES = Notes(caveats=('--> node x { states = ("a"); } potential (x) /* variable y { }\n',))


def collider(name="a", state="x"):
    rng = np.random.default_rng(0)
    return {
        name: Node([state, "z"], [], np.array([[1e-12, 1 - 1e-12]])),
        "b": Node(["p", "q", "r"], [], rng.dirichlet([1, 1, 1], 1)),
        "c": Node(["u", "v"], [name, "b"], rng.dirichlet([1, 1], 6), NOTES),
    }


def entries(nodes):
    """Each number, with its node and the states that it is for."""
    for name, node in nodes.items():
        scope = [*node.parents, name]
        labels = product(*(nodes[each].states for each in scope))
        for label, number in zip(labels, node.table.ravel(), strict=True):
            yield name, dict(zip(scope, label, strict=True)), number


def assert_pgmpy_reads(path, nodes):
    theirs = READERS[path.suffix[1:]](str(path)).get_model()
    for name, states, number in entries(nodes):
        cpd = theirs.get_cpds(name)
        at = tuple(cpd.state_names[each].index(states[each]) for each in cpd.variables)
        assert cpd.values[at] == pytest.approx(number, rel=1e-12, abs=0)


def assert_pyagrum_reads(path, nodes):
    theirs = pyagrum.loadBN(str(path))
    for name, node in nodes.items():
        assert list(theirs.variable(name).labels()) == list(node.states)
    for name, states, number in entries(nodes):
        assert theirs.cpt(name)[states] == pytest.approx(number, rel=1e-6, abs=0)


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net"])
def test_both_read_the_tables_past_our_notes(tmp_path, suffix):
    nodes, path = collider(), tmp_path / f"n.{suffix}"
    hw.write_network(to_pgmpy(nodes), path)
    assert_pgmpy_reads(path, nodes)
    assert_pyagrum_reads(path, nodes)
    assert hw.analyze(hw.read_network(path)).caveats == list(NOTES.caveats)


def test_pgmpy_reads_xdsl_and_pyagrum_which_would_misread_it_stops(tmp_path):
    nodes, path = collider(), tmp_path / "n.xdsl"
    hw.write_network(to_pgmpy(nodes), path)
    assert_pgmpy_reads(path, nodes)
    with pytest.raises(pyagrum.GumException):
        pyagrum.loadBN(str(path))


@pytest.mark.parametrize("first_row", [[0, 1], [1, 0], [1e-7, 1 - 1e-7], [0.25, 0.75]])
def test_uai_stops_the_programs_that_would_misread_it(tmp_path, first_row):
    nodes, path = collider(), tmp_path / "n.uai"
    nodes["c"].table[0] = first_row
    hw.write_network(to_pgmpy(nodes), path)
    last_table = path.read_text().partition("#")[0].split()[-12:]
    assert [*map(float, last_table)] == nodes["c"].table.ravel().tolist()
    with pytest.raises(pyagrum.GumException):
        pyagrum.loadBN(str(path))
    with pytest.raises(ParseException):
        READERS["uai"](str(path))


def test_pyagrum_reads_uai_where_the_order_of_parents_is_no_matter(tmp_path):
    nodes, path = collider(), tmp_path / "n.uai"
    nodes["c"] = replace(nodes["c"], parents=["b"], table=nodes["c"].table[:3])
    hw.write_network(to_pgmpy(nodes), path)
    theirs = pyagrum.loadBN(str(path))
    for place, node in enumerate(nodes.values()):
        np.testing.assert_allclose(theirs.cpt(place).toarray().ravel(), node.table.ravel(), 1e-6)


TAKEN = {
    "bif": ["2_b", "a-b", "low_-1.5", "Table", "my_table", "default_1"],
    "bifxml": ["a b", "(0, 18]", "雨", "a&b", "1.5"],
    "net": ["_a", "table", "nodes"],
}
NAMES = [
    *("0", "-1", "1.5", "1e5", "1e", "a+b", "é", "<7", "a,b", " a", "a  b", "a\\b", 'a"b', "a//b"),
    *("B", "table.1", "default", "type", "node", "mynode", "net", "data", "experience", "a;b"),
    *("table1", "vegetable2", "defaulted", "a_table-b", "my_variable", "probability1"),
]


# pgmpy takes a second to read any BIF file.
@pytest.mark.parametrize("suffix", [pytest.param("bif", marks=pytest.mark.slow), "bifxml", "net"])
def test_a_name_that_we_write_is_one_that_both_read(tmp_path, suffix):
    path = tmp_path / f"n.{suffix}"
    for nodes in [collider(name, name) for name in TAKEN[suffix]]:
        hw.write_network(to_pgmpy(nodes), path)
        assert_pgmpy_reads(path, nodes)
        assert_pyagrum_reads(path, nodes)
    for nodes in [*map(collider, NAMES), *(collider(state=name) for name in NAMES)]:
        try:
            hw.write_network(to_pgmpy(nodes), path)
        except hw.InputError:
            continue
        assert_pgmpy_reads(path, nodes)
        assert_pyagrum_reads(path, nodes)


@pytest.mark.parametrize(
    ("suffix", "name", "state"),
    [
        *(("bif", name, "x") for name in ("a b", "B", "table1", "default1", "vegetable2")),
        ("bif", "a", "1.5"),
        ("net", "a", "very low"),
    ],
)
def test_a_name_that_they_cannot_read_is_refused_in_favour_of_xmlbif(tmp_path, suffix, name, state):
    with pytest.raises(hw.InputError, match="write XMLBIF"):
        hw.write_network(to_pgmpy(collider(name, state)), tmp_path / f"n.{suffix}")
