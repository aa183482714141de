import gzip
import io
import json
import re
import warnings
from importlib import resources

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pgmpy import readwrite

import hiddenwood as hw
from tests import sweeps
from tests.references import network_of, random_dag

EXAMPLES = resources.files("pgmpy") / "utils" / "example_models"
SMALL = ("child",)  # pgmpy takes minutes to read all its examples
NAMED = [".bif", ".xmlbif", ".xdsl", ".net"]
NET = 'node a { states = ("x" "y"); } potential (a) { data = (%s); }'
BIF = "variable a { type discrete [2] {x, y}; }\nprobability (a) {\n table %s; }"


def assert_same(first, second, atol=0.0):
    assert set(first.nodes) == set(second.nodes)
    assert set(first.edges) == set(second.edges)
    others = {cpd.variable: cpd for cpd in second.cpds}
    for cpd in first.cpds:
        other = others[cpd.variable]
        assert cpd.state_names == other.state_names
        axes = [other.variables.index(name) for name in cpd.variables]
        np.testing.assert_allclose(cpd.values, other.values.transpose(axes), rtol=0, atol=atol)


def read(text):
    return hw.read_network(io.StringIO(text))


@pytest.mark.filterwarnings("ignore:.* is not UTF-8")
@pytest.mark.parametrize("by_content", [False, True])
def test_every_case_gives_its_value_or_its_refusal(shared, by_content):
    for case in json.loads((shared / "network-files" / "cases.json").read_text("utf-8")):
        path = shared / "network-files" / case["file"]
        source = io.BytesIO(path.read_bytes()) if by_content else path
        if "refuse" in case:
            with pytest.raises(hw.InputError) as caught:
                hw.read_network(source)
            assert case["refuse"].lower() in str(caught.value).replace(str(path), "").lower()
        else:
            cpd = hw.read_network(source).get_cpds(case["target"])
            found = cpd.get_value(**case["given"], **{case["target"]: case["state"]})
            assert found == pytest.approx(case["value"], abs=1e-9), case


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name.partition(".")[0] in SMALL else pytest.mark.slow)
        for name in sorted(p.name for p in EXAMPLES.iterdir() if p.name.endswith(".bif.gz"))
    ],
)
def test_pgmpys_examples_read_as_pgmpy_reads_them(name):
    packed = (EXAMPLES / name).read_bytes()
    theirs = readwrite.BIFReader(string=gzip.decompress(packed).decode()).get_model()
    for cpd in theirs.cpds:
        cpd.normalize()
    assert_same(hw.read_network(io.BytesIO(packed)), theirs, atol=1e-12)


ODD = [
    "<7.5",
    ">=7.5",
    "a, b",
    "//c",
    "/*",
    "table",
    "{",
    "a;b",
    "(x)",
    " pad ",
    "雨",
    "1",
    "\\",
    "%",
    "a|b",
]
NAMES = (
    st.sampled_from(ODD)
    | st.text(min_size=1, max_size=4)
    | st.from_regex(r"[a-z]\w{0,3}", fullmatch=True)
)


@sweeps.examples(120)
@given(
    st.lists(NAMES, min_size=3, max_size=3, unique=True),
    st.lists(NAMES, min_size=1, max_size=3, unique=True),
    st.sampled_from([*NAMED, ".bif.gz"]),
)
def test_writing_and_reading_back_is_exact_or_refused(tmp_path_factory, nodes, states, suffix):
    parents = {nodes[0]: nodes[:0:-1], nodes[1]: nodes[2:]}
    network = network_of(parents, dict.fromkeys(nodes, states), np.random.default_rng(0), 0.05)
    path, text = tmp_path_factory.mktemp("n") / f"n{suffix}", "".join(nodes + states)
    try:
        hw.write_network(network, path)
    except hw.InputError:
        assert suffix != ".xmlbif" or not text.isprintable() or " " in text
        assert not list(path.parent.iterdir())
    else:
        assert_same(hw.read_network(path), network)


def test_uai_keeps_positions_and_warns(tmp_path):
    network = random_dag(6, np.random.default_rng(0))
    with pytest.warns(hw.HiddenwoodWarning, match="positions"):
        hw.write_network(network, tmp_path / "n.uai")
    for ours, theirs in zip(hw.read_network(tmp_path / "n.uai").cpds, network.cpds, strict=True):
        np.testing.assert_array_equal(ours.values, theirs.values)


def test_rows_are_kept_mended_or_refused_by_how_far_off_they_are():
    assert read(BIF % "0.1, 0.9").cpds[0].values.tolist() == [0.1, 0.9]
    assert read(BIF % "0.49 0.49").cpds[0].values.tolist() == [0.5, 0.5]
    for row in ("0.5 0.4", "-0.5 1.5", "nan 1", "1e999 0", "1"):
        with pytest.raises(hw.InputError, match=r"line 3: .*'a'"):
            read(BIF % row)
    with pytest.warns(hw.HiddenwoodWarning, match="weights"):
        assert read("class C { inputs = (); %s }" % (NET % "1 3")).cpds[0].values.tolist() == [
            0.25,
            0.75,
        ]


def test_interval_states_keep_their_commas():
    network = read(
        "variable a { type discrete [2] { (0,5], (5,9] }; } variable b { type discrete [1] { z }; }"
        "probability (a) { table .5, .5; } probability (b | a) { ((5,9]) 1; ((0,5]) 1; }"
    )
    assert network.states["a"] == ["(0,5]", "(5,9]"]


WIDE = "".join(f"variable v{i} {{ type discrete [2] {{a, b}}; }}" for i in range(41))
WIDE += f"probability (v0 | {', '.join(f'v{i}' for i in range(1, 41))}) {{ default .5, .5; }}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('<!DOCTYPE BIF [<!ENTITY a "aa">]><BIF>&a;</BIF>', "entity"),
        ('<!DOCTYPE BIF [<!ENTITY a SYSTEM "other.xml">]><BIF>&a;</BIF>', "entity"),
        ("<BIF>" + "<a>" * 1000, "limit"),
        (NET % ("(" * 1000 + "1 0" + ")" * 1000), "limit"),
        ("bnet n {" + "a {" * 1000, "limit"),
        ("BAYES 1 99999999999", "limit"),
        (WIDE, "limit"),
        (BIF % "1 0" + "\n/* variable b", "line 4: a comment is never closed"),
        ("  \n", "empty"),
        ("a,b\n1,2\n", "none of the network formats"),
    ],
    ids=lambda each: each[:20],
)
def test_what_passes_a_limit_or_is_no_network_is_refused(text, words):
    with pytest.raises(hw.InputError, match=words):
        read(text)


def test_the_size_limit_counts_unpacked_bytes():
    with pytest.raises(hw.InputError, match="128 MiB"):
        hw.read_network(io.BytesIO(gzip.compress(b" " * 2**20) * 129))


@pytest.mark.filterwarnings("ignore::hiddenwood.errors.HiddenwoodWarning")
def test_a_file_cut_short_is_refused_or_whole(tmp_path):
    network = random_dag(3, np.random.default_rng(1))
    for suffix in NAMED:
        hw.write_network(network, tmp_path / f"n{suffix}")
        text = (tmp_path / f"n{suffix}").read_text().rstrip()
        for end in range(len(text) - 1, -1, -7 if sweeps.is_brief() else -1):
            with pytest.raises(hw.InputError):
                read(text[:end])


@pytest.mark.parametrize("n_files", [200, pytest.param(1500, marks=pytest.mark.slow)])
def test_a_mangled_file_raises_only_our_error(shared, n_files):
    paths = sorted((shared / "network-files").glob("*/*"))

    @settings(max_examples=n_files)
    @given(st.data())
    def check(data):
        read_mangled(paths, data)

    check()


def read_mangled(paths, data):
    pieces = re.split(rb"(\W)", data.draw(st.sampled_from(paths)).read_bytes())
    junk = st.sampled_from(
        [b"", b"0", b"-1", b"9" * 30, *(bytes([c]) for c in b'(){}[];|,"<>=\n\0\xff')]
    )
    for _ in range(data.draw(st.integers(1, 4))):
        pieces[data.draw(st.integers(0, len(pieces) - 1))] = data.draw(
            junk | st.sampled_from(pieces)
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", hw.HiddenwoodWarning)
        try:
            network = hw.read_network(io.BytesIO(b"".join(pieces)))
        except hw.InputError:
            return
    assert network.check_model()


def test_a_structure_file_keeps_names_as_typed():
    text = "parents:\n  on: [h, 01]\n  h: a, b\nstates:\n  01: [no, yes, 1.50]\n  a: 3\n"
    wanted = hw.Structure(
        {"on": ["h", "01"], "h": ["a", "b"]}, {"01": ["no", "yes", "1.50"], "a": 3, "h": None}
    )
    assert hw.read_structure(io.StringIO(text)) == wanted
    as_json = {"parents": {"y": ["h"], "h": ["a"]}, "hidden_states": {"h": 4}, "target": "y"}
    assert len(hw.read_structure(io.StringIO(json.dumps(as_json, indent="\t"))).states["h"]) == 4


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("parents:\n  y: [a]\n  y: [b]\n", "'y' is given twice"),
        ("parents:\n  y: [a\nstates: {}\n", "line 3"),
        ("parents: {y: [a]}\nstate: {}\n", "Did you mean 'states'"),
        ("parents: {y: [a]}\nversion: 4\n", "newer"),
        ("gates: [{y: {of: [a]}}]\nversion: 4\n", "newer"),
        ("parents: {y: [a]}\ntarget: a\n", "target"),
        ("parents: !!python/object/apply:os.getcwd []", "parents"),
        ("parents: &loop {y: *loop}", "line 1"),
        ("[" * 10_000, "limit"),
    ],
    ids=lambda each: each[:20],
)
def test_a_faulty_structure_file_is_refused(text, words):
    with pytest.raises(hw.InputError, match=words):
        hw.read_structure(io.StringIO(text))
