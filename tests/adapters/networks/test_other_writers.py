"""Files that pyAgrum and pgmpy write, against the tables that they hold in memory."""

import io
import warnings

import numpy as np
import pyagrum
import pytest
from pgmpy import readwrite

import hiddenwood as hw
from tests.references import network_of

SIZES = {"a": 2, "b": 3, "c": 4, "d": 2, "e": 3, "f": 2}


def random_parents(rng):
    names = list(SIZES)
    return {name: rng.permutation(names[:i])[:3].tolist() for i, name in enumerate(names)}


def random_agrum(rng):
    network = pyagrum.BayesNet()
    for name in rng.permutation(list(SIZES)).tolist():
        network.add(pyagrum.LabelizedVariable(name, name, [f"s{i}" for i in range(SIZES[name])]))
    for name, parents in random_parents(rng).items():
        for parent in parents:
            network.addArc(parent, name)
        table = network.cpt(name)
        rows = rng.dirichlet(np.ones(SIZES[name]), table.domainSize() // SIZES[name])
        table.fillWith(rows.ravel().tolist())
    return network


def read_and_hear(source):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        network = hw.read_network(source)
    return network, " ".join(str(w.message) for w in seen if w.category is hw.HiddenwoodWarning)


def assert_table(network, axes, values):
    """`axes` are the nodes along `values`; the last is the table's own."""
    cpd = network.get_cpds(axes[-1])
    ours = cpd.values.transpose([cpd.variables.index(name) for name in axes])
    np.testing.assert_allclose(ours, values, atol=2e-6)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net", "uai", "xdsl"])
def test_pyagrums_files_give_pyagrums_tables(tmp_path, suffix, seed):
    theirs, path = random_agrum(np.random.default_rng(seed)), tmp_path / f"n.{suffix}"
    pyagrum.saveBN(theirs, str(path))
    ours, said = read_and_hear(path)
    names = {n: f"var_{theirs.idFromName(n)}" if suffix == "uai" else n for n in SIZES}
    for name in SIZES:
        table = theirs.cpt(name)
        assert_table(ours, [names[each] for each in reversed(table.names)], table.toarray())
        is_reordered = suffix in ("uai", "xdsl") and len(table.names) > 2
        assert (repr(names[name]) in said) == is_reordered
    assert ("pyAgrum" in said) == (suffix in ("uai", "xdsl"))


@pytest.mark.parametrize("suffix", ["bifxml", "net", "xdsl"])
def test_pyagrums_intervals_keep_their_names(tmp_path, suffix):
    theirs, path = pyagrum.fastBN("a[-1,2.5,4]->b[2,4]"), tmp_path / f"n.{suffix}"
    pyagrum.saveBN(theirs, str(path), allowModificationWhenSaving=True)
    assert hw.read_network(path).states == {n: list(theirs.variable(n).labels()) for n in "ab"}


def test_an_xdsl_file_is_row_major_once_genie_has_saved_it(tmp_path):
    theirs, path = pyagrum.fastBN("a->c<-b"), tmp_path / "n.xdsl"
    theirs.cpt("c").fillWith([0.1, 0.9, 0.2, 0.8, 0.3, 0.7, 0.4, 0.6])
    pyagrum.saveBN(theirs, str(path))
    ours = hw.read_network(io.StringIO(path.read_text().replace('app="aGrUM', 'app="GeNIe')))
    assert ours.get_cpds("c").values[0].tolist() == [[0.1, 0.2], [0.3, 0.4]]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["BIF", "XMLBIF", "NET", "UAI", "XDSL"])
def test_pgmpys_files_give_pgmpys_tables(tmp_path, kind, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "n"
    states = {name: [f"s{i}" for i in range(size)] for name, size in SIZES.items()}
    theirs = network_of(random_parents(rng), states, rng)
    getattr(readwrite, f"{kind}Writer")(theirs).write(str(path))
    ours, said = read_and_hear(path)
    by_size = sorted(SIZES, key=lambda name: (SIZES[name], name))
    names = {n: f"var_{by_size.index(n)}" if kind == "UAI" else n for n in SIZES}
    for cpd in theirs.cpds:
        assert_table(ours, [names[each] for each in reversed(cpd.variables)], cpd.values.T)
    assert ("pgmpy" in said) if kind == "UAI" else not said


def test_a_uai_file_that_fits_two_orders_is_read_by_the_format_with_a_warning():
    text = "BAYES\n2\n3 3\n2\n1 0\n2 0 1\n\n3\n0.2 0.3 0.5\n9\n0 1 0 0 0 1 1 0 0"
    with pytest.warns(hw.HiddenwoodWarning, match="'var_1' were read in row-major.*pgmpy"):
        network = hw.read_network(io.StringIO(text))
    assert network.get_cpds("var_1").get_value(var_0="0", var_1="1") == 1
