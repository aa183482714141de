"""What each format allows beyond its plainest form, and what is filled in, left out or refused."""

import io
import time

import numpy as np
import pytest

import hiddenwood as hw

# Each is the network a -> b, with a place for the prior of a and one for the rows of b.
PAIRS = {
    "BIF": (
        "variable a { type discrete [2] {x, y}; } variable b { type discrete [2] {p, q}; }"
        "probability (b | a) { (x) .8 .2; (y) ROW; } PRIOR",
        "probability (a) { table .3 .7; }",
    ),
    "XMLBIF": (
        "<BIF><NETWORK><VARIABLE><NAME>a</NAME><OUTCOME>x</OUTCOME><OUTCOME>y</OUTCOME></VARIABLE>"
        "<VARIABLE><NAME>b</NAME><OUTCOME>p</OUTCOME><OUTCOME>q</OUTCOME></VARIABLE>PRIOR"
        "<DEFINITION><FOR>b</FOR><GIVEN>a</GIVEN><TABLE>.8 .2 ROW</TABLE></DEFINITION>"
        "</NETWORK></BIF>",
        "<DEFINITION><FOR>a</FOR><TABLE>.3 .7</TABLE></DEFINITION>",
    ),
    "XDSL": (
        '<smile><nodes><cpt id="a"><state id="x"/><state id="y"/>PRIOR</cpt><cpt id="b">'
        '<state id="p"/><state id="q"/><parents>a</parents><probabilities>.8 .2 ROW'
        "</probabilities></cpt></nodes></smile>",
        "<probabilities>.3 .7</probabilities>",
    ),
    "NET": (
        'node a { states = ("x" "y"); } node b { states = ("p" "q"); } PRIOR'
        "potential (b | a) { data = ((.8 .2) (ROW)); }",
        "potential (a) { data = (.3 .7); }",
    ),
    "DNE": (
        "bnet n { node a { states = (x, y); PRIOR };"
        "node b { states = (p, q); parents = (a); probs = ((.8, .2), (ROW)); }; };",
        "probs = (.3, .7);",
    ),
    "DSC": (
        'belief network "n" node a { type: discrete[2] = {"x", "y"}; } '
        'node b { type: discrete[2] = {"p", "q"}; } PRIOR'
        "probability (b | a) { (0): .8, .2; (1): ROW; }",
        "probability (a) { .3, .7; }",
    ),
}
ROWS = [[0.8, 0.2], [0.4, 0.6]]


def pair(kind, row=".4 .6", prior=None):
    text, usual = PAIRS[kind]
    return text.replace("ROW", row).replace("PRIOR", usual if prior is None else prior)


def read(text):
    return hw.read_network(io.StringIO(text))


def rows(network, name):
    return network.get_cpds(name).get_values().T.tolist()


def warned(text, words):
    with pytest.warns(hw.HiddenwoodWarning, match=words) as seen:
        network = read(text)
    assert sum(each.category is hw.HiddenwoodWarning for each in seen) == 1
    return network


def assert_refused(text, words):
    with pytest.raises(hw.InputError, match=words) as caught:
        read(text)
    assert caught.value.line


class TestGaps:
    @pytest.mark.parametrize("row", ["0 0", "NaN NaN", "@imposs, @imposs", "@undef, @undef", "* *"])
    @pytest.mark.parametrize("kind", PAIRS)
    def test_a_blank_row_answers_no_setting_that_reaches_it(self, kind, row):
        oracle = hw.DoOracle(warned(pair(kind, row), "Rows of 'b' .* placeholders"), "b")
        assert oracle({"a": "x"}).tolist() == [ROWS[0]]
        with pytest.raises(hw.InputError, match=r"row 2: .* Rows of 'b'"):
            oracle({"a": ["x", "y"]})

    def test_nor_does_a_blank_row_of_a_uai_file(self):
        network = warned("BAYES 2 2 2 2 1 0 2 0 1 2 1 0 4 .8 .2 0 0", "Rows of 'var_1'")
        with pytest.raises(hw.InputError, match="Rows of 'var_1'"):
            hw.DoOracle(network, "var_1")({"var_0": 1})

    @pytest.mark.parametrize("kind", PAIRS)
    def test_a_partly_undefined_row_is_refused(self, kind):
        assert_refused(pair(kind, "NaN 1"), r"'b' for \(a=y\) has an undefined entry")

    def test_an_impossible_entry_is_zero(self):
        assert rows(read(pair("DNE", "@imposs, 1")), "b")[1] == [0, 1]

    @pytest.mark.parametrize(
        ("kind", "prior"),
        [
            *((kind, "") for kind in PAIRS),
            ("BIF", "probability (a) { }"),
            ("XMLBIF", "<DEFINITION><FOR>a</FOR><TABLE/></DEFINITION>"),
            ("NET", "potential (a) { model_nodes = (); model_data = (); }"),
            ("DNE", "belief = (0.9, 0.1);"),
            ("DSC", "probability (a);"),
        ],
    )
    def test_an_absent_prior_gives_no_probability(self, kind, prior):
        network = warned(pair(kind, prior=prior), "no table for 'a'")
        analysis = hw.analyze(network, state="q")
        assert analysis.value_at({"a": "y"}) == 0.6
        with pytest.raises(hw.InputError, match="no table for 'a'"):
            _ = analysis.probability

    @pytest.mark.parametrize(
        ("kind", "table"),
        [
            ("BIF", "(x) .8 .2; (y) .4 .6;"),
            ("BIF", "probability (b | a) { (x) .8 .2; (y) .4 .6; }"),
            ("XMLBIF", "<TABLE>.8 .2 .4 .6</TABLE>"),
            ("XDSL", ".8 .2 .4 .6"),
            ("NET", "potential (b | a) { data = ((.8 .2) (.4 .6)); }"),
            ("DNE", "probs = ((.8, .2), (.4 .6));"),
            ("DSC", "(0): .8, .2; (1): .4 .6;"),
        ],
    )
    def test_a_child_without_a_table_is_refused(self, kind, table):
        assert_refused(pair(kind).replace(table, ""), "'b' has .*no table")

    def test_a_last_table_that_may_have_been_cut_off_is_not_taken_for_an_absent_prior(self):
        first, second, rest = pair("BIF", prior="").partition("variable b")
        assert_refused(second + rest.replace("probability", first + "probability"), "'a' has no")

    def test_a_file_without_any_numbers_is_refused(self):
        with pytest.raises(hw.InputError, match="no table for any of 'a'"):
            read("bnet n { node a { states = (x, y); }; };")


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("BIF", "{p, q};", '{p, q}; property "observed q";'),
        ("XMLBIF", "<NAME>b</NAME>", "<NAME>b</NAME><PROPERTY>observed q</PROPERTY>"),
        ("DNE", "parents", "evidence = #1; parents"),
        ("DNE", "parents", "likelihood = (0.2, 1); parents"),
    ],
)
def test_findings_leave_the_tables_alone_with_a_warning(kind, old, new):
    network = warned(pair(kind).replace(old, new), "findings on 'b'")
    assert rows(network, "b") == ROWS
    assert "findings on 'b'" in hw.analyze(network).caveats[0]


def test_the_table_that_hugin_saved_beside_an_expression_is_read_with_a_warning():
    expression = "model_nodes = (); model_data = (Distribution (1, 3)); data = (("
    network = warned(pair("NET").replace("data = ((", expression), "Expressions define 'b'")
    assert rows(network, "b") == ROWS


def test_a_table_that_netica_marks_as_older_than_its_equation_is_not_used():
    text = pair("DNE").replace("parents", 'equation = "b (a) = p"; EqnDirty = TRUE; parents')
    with pytest.raises(hw.InputError, match="Equation to Table"):
        hw.DoOracle(warned(text, "'b' as older"), "b")({"a": "x"})
    assert rows(read(text.replace("TRUE", "FALSE")), "b") == ROWS


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("BIF", "table .3 .7;", "table .3 // first\n .7; // second\n;"),
        ("BIF", "variable a", "network n { property sizes = {1, 2}; } variable a"),
        ("XMLBIF", "<BIF>", '<!-- note -->\n<?XML VERSION="1.0"?><BIF>'),
        ("XMLBIF", "<FOR>a</FOR>", "<FOR>a</FOR><GIVEN></GIVEN>"),
        ("NET", '("x" "y"); }', "(x y ); };"),
        ("DNE", "parents", "delays = ((0)); parents"),
        ("DNE", "(x, y)", '("x", "y")'),
        ("DNE", "node b", "param k { kind = CONSTANT; }; node b"),
        ("DSC", 'belief network "n"', 'diagnostic network ""'),
        ("DSC", 'belief network "n"', 'trouble network "n" service { cost: fix = 2; }'),
        ("DSC", 'belief network "n"', "network n { version is 1; } properties { type t = real; }"),
        ("DSC", "probability (a)", "partitions { node b { level 0 parent a } } probability (a)"),
    ],
)
def test_a_variant_of_the_syntax_changes_nothing(kind, old, new):
    assert old in pair(kind)
    network = read(pair(kind).replace(old, new))
    assert (rows(network, "a"), rows(network, "b")) == ([[0.3, 0.7]], ROWS)
    assert network.states == {"a": ["x", "y"], "b": ["p", "q"]}


@pytest.mark.parametrize(
    ("kind", "old", "new", "words"),
    [
        ("BIF", "(b | a)", "(b, a |)", "must be of one node"),
        ("XMLBIF", "<NAME>b</NAME>", "<NAME>b</NAME><TYPE>continuous</TYPE>", "'b'.*continuous"),
        ("XMLBIF", "<GIVEN>", "<DEFAULT><TABLE>1 0</TABLE></DEFAULT><GIVEN>", "'b' has both"),
        ("NET", "data = (.3 .7);", "model_data = (Distribution (1, 3));", "'a' has no data"),
        ("DNE", "probs = (.3, .7);", 'equation = "a () = x";', "'a' has an equation"),
        ("DNE", "probs = (.3, .7);", "probs = (.3, .7); probs = (1, 0);", "'a' has 'probs' twice"),
        ("DNE", "node a {", "param a { kind = DISCONNECTED;", "'a'.*DISCONNECTED"),
        ("DNE", "node b", "node b c", "cannot read 'node b c'"),
        ("DNE", "parents", "delays = ((1)); parents", "'b'.*time-delayed"),
        ("DSC", "(0):", "function: max; (0):", r"\(b \| a\) is given by the function 'max'"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(kind, old, new, words):
    assert_refused(pair(kind).replace(old, new), words)


def test_parentheses_that_contradict_the_parents_leave_the_table_open():
    text = (
        "node a { states = (x y); } node b { states = (u v w); } node c { states = (p q); }"
        "potential (a) { data = (1 0); } potential (b) { data = (1 0 0); }"
        "potential (c | %s) { data = (((1 0) (0 1) (1 0)) ((1 0) (0 1) (0 1))); }"
    )
    assert read(text % "a b").get_cpds("c").get_value(c="q", a="y", b="w") == 1
    oracle = hw.DoOracle(warned(text % "b a", "parentheses in the tables of 'c'"), "c")
    with pytest.raises(hw.InputError, match="List the parents in the table's order"):
        oracle({"a": "y", "b": "w"})


def test_states_without_labels_go_by_value_or_position():
    text = pair("NET").replace('("x" "y");', '("x" ""); state_values = (5 7);')
    assert read(text).states["a"] == ["x", "7"]
    assert read(pair("XDSL").replace(' id="x"', "").replace(' id="y"', "")).states["a"] == [
        "0",
        "1",
    ]


class TestOlderXmlbif:
    def older(self, table):
        text = pair("XMLBIF").replace("<TABLE>.8 .2 .4 .6</TABLE>", table)
        return text.replace("DEFINITION", "PROBABILITY").replace("OUTCOME", "VALUE")

    def test_the_own_state_changes_slowest(self):
        assert rows(read(self.older("<TABLE>.8 .4 .2 .6</TABLE>")), "b") == ROWS

    def test_tables_that_fit_only_the_newer_order_are_read_so_with_a_warning(self):
        network = warned(self.older("<TABLE>.8 .2 .4 .6</TABLE>"), "'b' were read in row-major")
        assert rows(network, "b") == ROWS

    def test_entries_go_by_name_and_a_default_fills_the_rest(self):
        table = "<ENTRY><VALUE>y</VALUE><TABLE>.4 .6</TABLE></ENTRY>"
        table += "<DEFAULT><TABLE>.8 .2</TABLE></DEFAULT>"
        assert rows(read(self.older(table)), "b") == ROWS


class TestNeticaClasses:
    CLASSES = (
        "define node two { kind = NATURE; states = (x, y); };"
        "define node fair (two) { probs = (.5, .5); };"
        "define node bent (two) { probs = (.1, .9); };"
    )

    def network(self, nodes):
        return f"{self.CLASSES} bnet n {{ {nodes} }};"

    def test_a_node_inherits_through_classes_and_overrides_them(self):
        network = read(
            self.network(
                "define node local(bent){ states = (u, v); };"
                "node a (local) { }; node b(fair){ probs = (.2, .8); };"
                "node c (two, bent) { }; node d (fair) { functable = (y); };"
            )
        )
        assert list(network.nodes) == list("abcd")
        assert (network.states["a"], network.states["b"]) == (["u", "v"], ["x", "y"])
        assert [rows(network, n)[0] for n in "abcd"] == [[0.1, 0.9], [0.2, 0.8], [0.1, 0.9], [0, 1]]

    def test_classes_that_disagree_are_refused_unless_the_node_decides(self):
        assert_refused(self.network("node a (fair, bent) { };"), "'a' disagree on 'probs'")
        assert rows(read(self.network("node a (fair, bent) { probs = (1, 0); };")), "a") == [[1, 0]]

    @pytest.mark.parametrize(
        ("nodes", "words"),
        [
            ("node a (other) { };", "'a' inherits from 'other'"),
            ("define node loop (loop) { };", "'loop' inherits from 'loop'"),
            ("define node act { kind = DECISION; }; node a (act) { };", "'a'.*DECISION"),
        ],
    )
    def test_an_unknown_or_unusable_class_is_refused(self, nodes, words):
        assert_refused(self.network(nodes), words)

    def test_a_network_that_inherits_nodes_is_refused(self):
        text = pair("DNE").replace("bnet n", "bnet n (base)")
        assert_refused("define bnet base { node c { }; };" + text, "inherit nodes")

    def test_a_long_class_used_many_times_passes_a_limit(self):
        nodes = "".join(f"node n{i} (long) {{ }};" for i in range(100))
        long = f"define node long (two) {{ probs = (1, {' ' * 2**20} 0); }};"
        assert_refused(self.network(long + nodes), "limit")


class TestNeticaStates:
    def node(self, fields):
        return (
            "bnet n { node a { states = (w, x, y, z); probs = (1, 0, 0, 0); };"
            f"node b {{ parents = (a); {fields} }}; }};"
        )

    @pytest.mark.parametrize(
        ("fields", "positions"),
        [
            ("levels = (0, 10, 20, INFINITY); functable = (0, 10, 1e9, #1);", [0, 1, 2, 1]),
            ("levels = (30, 20, 10, 0); functable = (30, 20, 19, 0);", [0, 0, 1, 2]),
            ("levels = (0, 0, 5, 9); functable = (0, 0.1, 5, 9);", [0, 1, 2, 2]),
        ],
    )
    def test_a_value_falls_in_its_interval(self, fields, positions):
        network = read(self.node(f"discrete = FALSE; {fields}"))
        assert rows(network, "b") == np.eye(3)[positions].tolist()

    def test_a_value_outside_every_interval_is_refused(self):
        fields = "discrete = FALSE; levels = (0, 1, 2); functable = (0, 1, 2, 3);"
        assert_refused(self.node(fields), "'b' has no state '3'")

    def test_an_undefined_result_is_a_blank_row(self):
        network = warned(self.node("states = (p, q); functable = (q, @undef, p, #1);"), "of 'b'")
        assert rows(network, "b") == [[0, 1], [0.5, 0.5], [1, 0], [0, 1]]

    @pytest.mark.parametrize(
        ("titles", "states"),
        [
            ('"low, dry", "very \\\n\t\twet", "c"', ["low, dry", "very wet", "c"]),
            (', "b", "c"', ["0", "1", "2"]),
            ('"same", "same", "c"', ["0", "1", "2"]),
        ],
    )
    def test_titles_name_the_states_only_if_they_name_each(self, titles, states):
        network = read(self.node(f"statetitles = ({titles}); functable = (#0, #1, #1, #0);"))
        assert network.states["b"] == states
        assert rows(network, "b") == np.eye(3)[[0, 1, 1, 0]].tolist()


@pytest.mark.parametrize(
    ("start", "repeated"),
    [
        ("network n ", "{"),
        ("trouble network n partitions ", "{"),
        ("node a { states = (", "[1;2[ "),
        ("bnet n { node ", "a ( "),
        ("<BIF>", "<?xml "),
        ("BAYES\n1\n2\n1\n1 0\n\n2\n", "nan "),
    ],
)
def test_a_long_run_of_one_thing_is_refused_quickly(start, repeated):
    began = time.process_time()
    with pytest.raises(hw.InputError):
        read(start + repeated * 100_000)
    assert time.process_time() - began < 5
