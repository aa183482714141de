import io
import json
import math
from functools import reduce
from itertools import product
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pgmpy.inference import VariableElimination
from scipy import linalg, stats
from typer.testing import CliRunner

import hiddenwood as hw
from hiddenwood.chains import Counting
from hiddenwood_adapters.networks import wide
from hiddenwood_adapters.networks.formats.open_psa import gates as opsa_gates
from hiddenwood_adapters.networks.nodes import Node, to_pgmpy
from hiddenwood_experiments.cli.main import app
from tests import sweeps

BOOLEAN = ["False", "True"]
TIME = "<system-mission-time/>"
TRUE, FALSE = '<constant value="true"/>', '<constant value="false"/>'


def tag(tag_name, *inside, **attributes):
    listed = "".join(f' {key}="{value}"' for key, value in attributes.items())
    parts = (each if isinstance(each, str) else f'<float value="{each!r}"/>' for each in inside)
    return f"<{tag_name}{listed}>{''.join(parts)}</{tag_name}>"


def define(kind, name, *inside, **attributes):
    return tag(f"define-{kind}", *inside, name=name, **attributes)


def event(name):
    return tag("event", name=name)


def parameter(name, **attributes):
    return tag("parameter", name=name, **attributes)


def model(*lines):
    """The first of `lines` is on line 2."""
    return "\n".join(["<opsa-mef>", *lines, "</opsa-mef>"])


def read(*lines, **options):
    return hw.read_network(io.StringIO(model(*lines)), **options)


def inputs(count):
    names = [f"e{number}" for number in range(count)]
    return names, tag("model-data", *(define("basic-event", name, 0.1) for name in names))


def prior(network, name="e"):
    return network.get_cpds(name).values[1]


def simulate(network, roots):
    """Every node's state, by looking it up in its table, for arrays of the roots' states."""
    states, cpds = dict(roots), {cpd.variable: cpd for cpd in network.cpds}
    for name in nx.topological_sort(network):
        if name not in states:
            cpd = cpds[name]
            rows = cpd.values[(slice(None), *(states[each] for each in cpd.variables[1:]))]
            assert (rows.max(axis=0) > 1 - 1e-12).all()
            states[name] = rows.argmax(axis=0)
    return states


def meaning(element, value_of):
    """A formula's value, from the specification's table of connectives."""
    if "name" in element.attrib:
        return value_of(element.get("name"))
    own = [meaning(child, value_of) for child in element]
    count = sum(each.astype(int) for each in own)
    return {
        "constant": lambda: np.bool_(element.get("value") == "true"),
        "not": lambda: ~own[0],
        "and": lambda: reduce(np.logical_and, own),
        "or": lambda: reduce(np.logical_or, own),
        "nand": lambda: ~reduce(np.logical_and, own),
        "nor": lambda: ~reduce(np.logical_or, own),
        "xor": lambda: reduce(np.not_equal, own),
        "iff": lambda: reduce(np.equal, own),
        "imply": lambda: ~own[0] | own[1],
        "atleast": lambda: count >= int(element.get("min")),
        "cardinality": lambda: (
            (int(element.get("min")) <= count) & (count <= int(element.get("max")))
        ),
    }[element.tag]()


def by_the_file(text, gate, roots):
    formulas = {
        each.get("name"): each[-1]
        for each in ElementTree.fromstring(text).iter()
        if each.tag in ("define-gate", "define-house-event")
    }
    known = {name: states.astype(bool) for name, states in roots.items()}

    def value_of(name):
        if name not in known:
            known[name] = meaning(formulas[name], value_of)
        return known[name]

    return value_of(gate)


def settings_of(names):
    """All of them, or for many names a sample that has every count of true ones."""
    if len(names) <= 10:
        return dict(zip(names, np.array(list(product([0, 1], repeat=len(names)))).T, strict=True))
    draws = np.random.default_rng(0).random((len(names), 1000)) < np.linspace(0, 1, 1000)
    return dict(zip(names, draws.astype(int), strict=True))


def written(network, folder):
    hw.write_network(network, path := folder / "tree.opsa")
    return path.read_text("utf-8"), hw.read_network(path)


def assert_read_and_written(formula, n_inputs, folder):
    names, data = inputs(n_inputs)
    lines, roots = (
        (define("fault-tree", "T", define("gate", "top", formula)), data),
        settings_of(names),
    )
    expected, network = by_the_file(model(*lines), "top", roots), read(*lines)
    text, again = written(network, folder)
    assert (simulate(network, roots)["top"] == expected).all()
    assert (by_the_file(text, "top", roots) == expected).all()
    assert (simulate(again, roots)["top"] == expected).all()
    return network, text


@st.composite
def connectives(draw, arguments):
    own = draw(arguments)
    name = draw(
        st.sampled_from(["atleast", "cardinality", "xor", "iff", "and", "or", "nand", "nor"])
    )
    bounds = {"min": draw(st.integers(0, len(own)))} if name in ("atleast", "cardinality") else {}
    if name == "cardinality":
        bounds["max"] = draw(st.integers(bounds["min"], len(own) + 1))
    return tag(name, *own, **bounds)


FORMULAS = st.recursive(
    st.sampled_from([*map(event, inputs(4)[0]), TRUE, FALSE]),
    lambda inner: (
        connectives(st.lists(inner, min_size=1, max_size=5))
        | st.builds(tag, st.just("not"), inner)
        | st.builds(tag, st.just("imply"), inner, inner)
    ),
    max_leaves=14,
)


@st.composite
def wide_arguments(draw):
    own = [tag("not", event(n)) if draw(st.booleans()) else event(n) for n in inputs(14)[0]]
    return draw(st.permutations(own + draw(st.lists(FORMULAS, max_size=4))))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("open-psa")


@sweeps.examples(100)
@given(FORMULAS)
def test_a_formula_means_what_the_specification_says(folder, formula):
    assert_read_and_written(formula, 4, folder)


@sweeps.examples(25)
@given(connectives(wide_arguments()))
def test_so_does_a_wide_one_with_repeats_and_constants(folder, formula):
    assert_read_and_written(formula, 14, folder)


@pytest.mark.parametrize("n_parents", [3, 12, 35])
@pytest.mark.parametrize(
    ("name", "bounds"),
    [
        *((name, {}) for name in ("or", "and", "nor", "nand", "xor")),
        ("atleast", {"min": "2"}),
        ("cardinality", {"min": "1", "max": "2"}),
    ],
)
def test_a_gate_is_written_as_the_connective_it_was(name, bounds, n_parents, folder):
    names = inputs(n_parents)[0]
    network, text = assert_read_and_written(
        tag(name, *map(event, names), **bounds), n_parents, folder
    )
    ((formula,),) = ElementTree.fromstring(text).iter("define-gate")
    assert (formula.tag, formula.attrib) == (name, bounds)
    assert [(each.tag, each.get("name")) for each in formula] == [("basic-event", n) for n in names]
    assert ("top__part1" in network) == (n_parents > 12)
    assert network.states["top"] == network.states["e0"] == BOOLEAN


def test_published_trees_keep_their_size_function_and_probability(shared, folder):
    index = json.loads((shared / "fault-trees" / "index.json").read_text())
    for facts in index.values():
        path, top = shared / "fault-trees" / facts["file"], facts["target"]
        network = hw.read_network(path)
        parents = wide.joined({cpd.variable: cpd.variables[1:] for cpd in network.cpds})
        assert len(parents) == facts["inputs"] + facts["gates"]
        assert sum(map(len, parents.values())) == facts["edges"]
        roots = settings_of([node for node, own in parents.items() if not own])
        assert (simulate(network, roots)[top] == by_the_file(path.read_text(), top, roots)).all()
        again = {cpd.variable: cpd for cpd in written(network, folder)[1].cpds}
        for cpd in network.cpds:
            assert again[cpd.variable].variables == cpd.variables
            assert np.array_equal(again[cpd.variable].values, cpd.values)
        found = VariableElimination(network).query([top], show_progress=False)
        assert found.values[1] == pytest.approx(facts["probability"], rel=1e-5, abs=0)


def test_only_nested_connectives_become_nodes_and_they_take_no_name_in_use():
    network = read(
        define(
            "gate", "G", tag("or", tag("and", event("e0"), event("e1")), tag("not", event("e0")))
        ),
        define("gate", "G__arg1", tag("label", "Another top event"), event("e1")),
        inputs(2)[1],
    )
    assert {cpd.variable: cpd.variables[1:] for cpd in network.cpds} == {
        "e0": [],
        "e1": [],
        "G": ["G__arg1_2", "e0"],
        "G__arg1_2": ["e0", "e1"],
        "G__arg1": ["e1"],
    }


def test_house_events_are_certain_and_false_by_default(folder):
    network = read(define("house-event", "on", TRUE), define("house-event", "off"))
    text, again = written(network, folder)
    assert text.count("<define-house-event") == 2
    for each in network, again:
        assert [cpd.values.tolist() for cpd in each.cpds] == [[0, 1], [1, 0]]


def switched(setting):
    """Two pumps in normal operation, and the valve alone while the house event says otherwise."""
    normal = tag("and", tag("not", event("bypassed")), event("e0"), event("e1"))
    return read(
        define("gate", "top", tag("or", normal, tag("and", event("bypassed"), event("e2")))),
        define("gate", "bypassed", tag("or", event("H"), tag("and", event("H"), FALSE))),
        define("house-event", "H", setting),
        inputs(4)[1],  # no gate uses e3
    )


@pytest.mark.parametrize(("setting", "events"), [(FALSE, {"e0", "e1"}), (TRUE, {"e2"})])
def test_a_house_event_is_a_constant_and_an_unused_event_no_top_event(setting, events, tmp_path):
    hw.write_network(switched(setting), tmp_path / "tree.bif")
    analysis = hw.analyze(hw.read_network(tmp_path / "tree.bif"))
    assert (analysis.target, analysis.structure.inputs) == ("top", ["e0", "e1", "e2"])
    assert analysis.cut_sets().events.tolist() == [events]
    assert analysis.probability == pytest.approx(0.1 ** len(events))


def test_a_certain_basic_event_stays_in_its_cut_sets_when_written(folder):
    lines = gate(tag("and", event("E"), event("e0"))), basic(1.0), inputs(1)[1]
    assert hw.analyze(written(read(*lines), folder)[1]).cut_sets().events[0] == {"E", "e0"}


def test_a_model_may_span_files_in_any_order(tmp_path):
    tree = define("fault-tree", "T", gate(tag("and", event("E"), event("e0"))), basic())
    texts = [tree, basic(parameter("p")) + inputs(1)[1], define("parameter", "p", 0.3)]
    files = [tmp_path / f"{name}.xml" for name in ("tree", "events", "rates")]
    for file, text in zip(files, texts, strict=True):
        file.write_text(model(text))
    for order in files, files[::-1]:
        assert hw.analyze(hw.read_network(order)).probability == pytest.approx(0.03)
    names = [*map(str, files)]
    result = CliRunner().invoke(app, ["analyze", *names, "--json"])
    assert json.loads(result.stdout)["probability"] == pytest.approx(0.03)
    assert CliRunner().invoke(app, ["convert", *names, str(tmp_path / "all.bif")]).exit_code == 0
    assert "may be one of the model's" in CliRunner().invoke(app, ["convert", *names]).output

    with pytest.raises(hw.InputError, match=r"events\.xml, line 2: .* the parameter 'p'"):
        hw.read_network(files[:2])
    with pytest.raises(hw.InputError, match=r"all\.bif: only an Open-PSA model"):
        hw.read_network([files[0], tmp_path / "all.bif"])


def test_names_are_looked_up_in_the_container_then_in_public_then_by_path():
    private = define(
        "component",
        "A",
        define("parameter", "p", 0.2),
        define("basic-event", "x", parameter("p")),
        define("gate", "near", event("x")),
        define("gate", "far", tag("event", name="T.x", type="basic-event"), role="public"),
        define("component", "B", define("basic-event", "x", parameter("p"))),
        role="private",
    )
    tree = define(
        "fault-tree",
        "T",
        define("gate", "top", tag("and", event("x"), event("A.x"), event("T.A.B.x"), event("far"))),
        private,
        define("basic-event", "x", tag("mul", parameter("p"), parameter("A.p"))),
    )
    network = read(tree, tag("model-data", define("parameter", "p", 0.5)))
    assert network.get_cpds("top").variables[1:] == ["x", "T__A__x", "T__A__B__x", "far"]
    assert (network.get_parents("near"), network.get_parents("far")) == (["T__A__x"], ["x"])
    assert [prior(network, name) for name in ("x", "T__A__x", "T__A__B__x")] == [0.1, 0.2, 0.5]


def test_long_chains_and_deep_nesting_need_no_recursion():
    deep = reduce(lambda inner, _: tag("nand", inner), range(195), event("g0"))
    network = read(
        define("gate", "top", deep),
        *(define("gate", f"g{n}", event(f"g{n + 1}")) for n in range(1200)),
        define(
            "basic-event", "g1200", reduce(lambda x, _: tag("abs", x), range(195), parameter("p0"))
        ),
        *(define("parameter", f"p{n}", parameter(f"p{n + 1}")) for n in range(1200)),
        define("parameter", "p1200", 0.25),
    )
    assert prior(network, "g1200") == 0.25
    assert simulate(network, {"g1200": np.array([0, 1])})["top"].tolist() == [1, 0]


def unavailability(on_demand, rate, repair, time):
    generator = np.array([[-rate, rate], [repair, -repair]])
    return ([1 - on_demand, on_demand] @ linalg.expm(generator * time))[1]


UNITS = (
    define("parameter", "yearly", 0.876, unit="years-1"),
    define("parameter", "fit", 50.0, unit="fit"),
    define("parameter", "decade", 10.0, unit="years"),
)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (tag("exponential", 1e-3, TIME), stats.expon.cdf(100, scale=1000)),
        (tag("exponential", 1e-22, TIME), 1e-20),
        (tag("sub", 1, tag("exp", tag("mul", tag("neg", 1e-22), TIME))), 1e-20),
        (tag("exponential", parameter("yearly"), TIME), stats.expon.cdf(0.01)),
        (tag("exponential", parameter("fit"), parameter("decade")), stats.expon.cdf(50e-9 * 87600)),
        (
            tag("exponential", parameter("yearly"), tag("system-mission-time", unit="years")),
            stats.expon.cdf(0.01),
        ),
        (tag("mul", parameter("yearly"), parameter("decade"), 0.01), 0.0876),
        (tag("GLM", 0.1, 2e-3, 0.01, TIME), unavailability(0.1, 2e-3, 0.01, 100)),
        (tag("exponential", 0.1, 0, 0, TIME), 0.1),
        (tag("GLM", 0, 1e-22, 1e-22, TIME), 1e-20),
        (tag("Weibull", 300, 1.5, 20, TIME), stats.weibull_min.cdf(100, 1.5, 20, 300)),
        (tag("Weibull", 300, 1.5, 200, TIME), 0),
        (tag("periodic-test", 1e-3, 30, 15, TIME), stats.expon.cdf(0.025)),
        (tag("periodic-test", 1e-3, 30, 10, TIME), stats.expon.cdf(0.03)),
        (tag("periodic-test", 1e-3, 30, 500, TIME), stats.expon.cdf(0.1)),
        (tag("div", tag("sub", 9, 2, 1), 4, tag("add", 1, 1, tag("int", value=1))), 0.5),
        (
            tag(
                "mean",
                tag("min", 0.4, 0.1),
                tag("max", 0.2, 0.5),
                tag("pow", 0.5, 2),
                tag("mod", 7, 2),
            ),
            0.4625,
        ),
        (tag("sin", tag("div", "<pi/>", 6)), 0.5),
        (tag("ite", tag("gt", TIME, 100), tag("div", 1, 0), 0.2), 0.2),
        (
            tag(
                "switch", tag("case", tag("df", 1, 1), 0.1), tag("case", tag("leq", 1, 1), 0.2), 0.3
            ),
            0.2,
        ),
        (
            tag(
                "switch",
                tag("case", tag("and", 1, tag("not", tag("bool", value="true"))), 0.1),
                0.3,
            ),
            0.3,
        ),
    ],
)
def test_expressions(expression, expected):
    hours = 100 if "mission-time" in str(expression) else None
    network = read(define("basic-event", "e", expression), *UNITS, mission_time=hours)
    assert prior(network) == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("expression", "expected", "warning"),
    [
        (tag("uniform-deviate", 0.1, 0.4), 0.25, "means"),
        (tag("normal-deviate", 0.1, 0.01), 0.1, "means"),
        (tag("lognormal-deviate", 1e-3, 3, 0.95), 1e-3, "means"),
        (tag("gamma-deviate", 2, 0.1), stats.gamma.mean(2, scale=0.1), "means"),
        (tag("beta-deviate", 2, 6), stats.beta.mean(2, 6), "means"),
        (tag("histogram", 10, tag("bin", 11, 0.8), tag("bin", 14, 0.4)), 0.5, "means"),
        (tag("lognormal-deviate", -7, 0.8), stats.lognorm.mean(0.8, scale=math.exp(-7)), "means"),
        (tag("mul", 1e-3, tag("lognormal-deviate", 2, 0.5)), 1e-3 * math.exp(2.125), "means"),
        # Only SCRAM's reading of this one gives a probability, and both agree on the next.
        (
            tag("histogram", 0.1, tag("bin", 0.2, 30), tag("bin", 0.6, 10)),
            stats.rv_histogram(([30, 10], [0.1, 0.2, 0.6]), density=False).mean(),
            "means",
        ),
        (tag("histogram", 0, tag("bin", 0.5, 0.25)), 0.25, "means"),
        (
            tag("exponential", tag("histogram", 100, tag("bin", 170, 1e-4)), 24),
            stats.expon.cdf(24e-4),
            "means",
        ),
    ],
)
def test_what_is_assumed_is_warned_of_by_event(expression, expected, warning):
    lines = define("parameter", "p", expression), *UNITS, define("basic-event", "plain", 0.1)
    read(*lines)  # no event uses it yet, and a warning would be an error
    with pytest.warns(hw.HiddenwoodWarning, match=warning) as caught:
        network = read(*lines, define("basic-event", "e", parameter("p")))
    assert prior(network) == pytest.approx(expected)
    assert "'e'" in str(caught[0].message)
    assert "'plain'" not in str(caught[0].message)


def gate(*formula):
    return define("gate", "G", *formula)


def basic(*expression):
    return define("basic-event", "E", *expression)


YEARLY = parameter("yearly")
MONTH = define("parameter", "month", 720.0, unit="hours")


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        (basic(), "no probability for 'E'"),
        (basic(tag("exponential", 1e-4, TIME)), "'E' need a mission time.* mission_time="),
        (basic(tag("ite", tag("gt", TIME, 24), 0.1, 0.2)), "need a mission time"),
        (basic(0.1) + basic(0.2) + basic(0.1), "two different definitions of 'E'"),
        (
            basic(parameter("q")) + define("parameter", "q", 0.1) + define("parameter", "q", 0.2),
            "parameter 'q', which 'E' use",
        ),
        (basic(tag("mul", YEARLY, 0.5)), "mix years"),
        (basic(tag("mul", parameter("fit"), parameter("month"))) + MONTH, "mix years"),
        (basic(tag("exp", tag("neg", tag("mul", YEARLY, parameter("month"))))) + MONTH, "mix"),
        (
            basic(tag("ite", tag("gt", parameter("decade"), parameter("month")), 1, 0)) + MONTH,
            "mix",
        ),
        (basic(tag("exponential", YEARLY, 1)), "mix years"),
        (basic(tag("exponential", tag("mul", 2, parameter("fit")), 24)), "mix years"),
        (basic(tag("histogram", 0, tag("bin", 0.1, 0.9), tag("bin", 0.2, 0.1))), "two readings"),
        (basic(tag("exponential", 1e-3, tag("histogram", 10, tag("bin", 30, 1)))), "two readings"),
        (basic(tag("exponential", tag("lognormal-deviate", 1e-3, 3), 24)), "confidence level"),
        *(
            (basic(tag("mul", 1e-9, tag("lognormal-deviate", *pair))), "confidence level")
            for pair in [(100, 3), (2, 3), (8, 3), (1e-6, 1), (100, 0.5), (1e-3, 5e-4)]
        ),
        (basic(tag("exponential", tag("lognormal-deviate", 5, 0.5), 24)), "confidence level"),
    ],
)
def test_a_probability_that_the_file_leaves_open_refuses_only_what_needs_it(lines, reason):
    others = define("gate", "other", tag("not", event("e0"))), inputs(1)[1], *UNITS
    with pytest.warns(hw.HiddenwoodWarning, match=reason):
        network = read(gate(tag("or", event("E"), event("e0"))), lines, *others)
    analysis = hw.analyze(network, "G")
    with pytest.raises(hw.InputError, match=reason):
        _ = analysis.probability
    assert analysis.n_cut_sets == 2
    assert hw.analyze(network, "other").probability == 0.9
    assert hw.analyze(network, "G", priors={"E": [0.8, 0.2]}).probability == pytest.approx(0.28)


def test_a_definition_may_be_repeated_or_first_declared():
    tree = define("fault-tree", "T", gate(event("E")), basic())
    assert prior(read(tree, basic(0.3), basic(tag("float", value="3e-1")), basic()), "E") == 0.3


def test_events_without_probabilities_are_learned_and_written_without(folder):
    events = [define("basic-event", name) for name in "ab"]
    with pytest.warns(hw.HiddenwoodWarning, match="no probability for 'a', 'b'"):
        network = read(gate(tag("and", event("a"), event("b"))), *events)
    examples = hw.draw_examples(network, 20, random_state=0)
    learner = hw.FrugalExp(network, random_state=0).fit(hw.DoOracle(network, "G"), examples)
    with pytest.warns(hw.HiddenwoodWarning, match="no probability for 'a', 'b'"):
        text, again = written(learner.network_, folder)
    assert "<float" not in text
    assert hw.analyze(again).cut_sets().events.tolist() == [{"a", "b"}]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (define("CCF-group", "pumps", model="MGL"), "common-cause.*'pumps'.*define-CCF-group"),
        (define("fault-tree", "T", define("substitution", "S")), "substitution 'S'"),
        (define("event-tree", "fire"), "event tree 'fire'"),
        (define("alignment", "year"), "'year', <define-alignment>"),
        (tag("model-data", tag("include", file="more.xml")), "'more.xml'"),
        (define("novelty", "N"), "'N', <define-novelty>"),
        (gate(event("nowhere")), "'G' uses the event 'nowhere', which is not defined"),
        (gate(tag("gate", name="e0")), "'G' uses 'e0' as a gate"),
        (
            gate(event("x")) + define("component", "C", define("house-event", "x"), role="private"),
            "'C.x'",
        ),
        (gate(tag("or", tag("and", event("H")))) + define("gate", "H", event("G")), "loop.*'H'"),
        (gate(), "'G' has no formula"),
        (gate(event("e0"), event("e1")), "'G' has both"),
        (gate(tag("or")), "'G' gives <or> 0 arguments"),
        (gate(tag("not", event("e0"), event("e1"))), "'G' gives <not> 2 arguments"),
        (gate(tag("imply", event("e0"))), "'G' gives <imply> 1 arguments"),
        (gate(tag("or", tag("pand", event("e0")))), "'G' uses <pand>"),
        (gate(tag("atleast", event("e0"))), "'G' needs a count as min"),
        (gate(tag("atleast", event("e0"), min=2)), "'G' has <atleast> with a min of 2"),
        (gate(tag("constant", value="maybe")), "'G' has the value 'maybe'"),
        (define("gate", "e0", TRUE), "'e0' has the name of the basic-event on line 2"),
        (gate(TRUE) + define("fault-tree", "T", gate(FALSE)), "'G' has the name of the gate"),
        (define("gate", "G", TRUE, role="secret"), "'G' has the role 'secret'"),
        (tag("define-gate", TRUE), "has no name"),
        (define("house-event", "H", 0.5), "'H' has <float>"),
        (
            gate(tag("or", *map(event, inputs(13)[0]))) + define("gate", "G__part2", TRUE),
            "'G__part2'",
        ),
        (gate(event("e0")) + gate(event("e1")), "'G' is defined otherwise on line 3"),
        (define("house-event", "H", TRUE) + define("house-event", "H", FALSE), "'H' is defined"),
        (basic(1.5), "'E' has the probability 1.5"),
        (basic(math.nan), "'E' has the value 'nan'"),
        (basic(tag("int", value="0.5")), "'E' has the <int> '0.5'"),
        (basic(tag("log", 0)), "'E' takes <log> of 0"),
        (basic(tag("exponential", -1, -1)), "'E' takes <exponential> of -1, -1"),
        (basic(tag("extern-function", name="f")), "'E' uses <extern-function> 'f'"),
        (basic(tag("periodic-test", 1, 1, 1, 1, 1)), "'E' gives <periodic-test> 5 arguments"),
        (basic(tag("switch", 1, 0.1, 0.2)), "'E' has <float> where <switch> needs a <case>"),
        (basic(parameter("q")), "'E' uses the parameter 'q', which is not defined"),
        (define("parameter", "q", tag("neg", parameter("q"))), "'q' depends on itself"),
        (define("parameter", "q", 1, unit="days"), "'q' has the unknown unit 'days'"),
        (
            basic(parameter("fit", unit="hours-1")),
            "'E' gives the unit 'hours-1' to a value in 'fit'",
        ),
        (basic(tag("exponential", parameter("decade"), TIME)), "'E' gives <exponential> 'years'"),
    ],
)
def test_refusals_name_the_line_and_the_event(line, message):
    with pytest.raises(hw.InputError, match=message) as caught:
        read(inputs(13)[1], line, *UNITS, mission_time=24)
    assert caught.value.line == 3


@pytest.mark.parametrize("doctype", ['[<!ENTITY more "5">]', 'SYSTEM "absent.dtd"'])
def test_entities_are_refused(doctype):
    text = f"<!DOCTYPE opsa-mef {doctype}>" + model(basic(tag("float", value="0.&more;1")))
    with pytest.raises(hw.InputError, match="entity 'more'"):
        hw.read_network(io.StringIO(text))
    assert prior(read("<!-- &more; -->", basic(tag("label", "R&amp;D &#233;"), 0.5)), "E") == 0.5


@pytest.mark.parametrize("hours", [-1, math.nan, math.inf, "24", True])
def test_a_mission_time_is_a_number_of_hours(hours):
    with pytest.raises(hw.InputError, match="mission_time must be"):
        read(basic(0.5), mission_time=hours)


def test_sizes_are_refused_before_tables_are_built(monkeypatch):
    names, data = inputs(1001)
    with pytest.raises(hw.InputError, match=r"'G' passes the limit of 1,000 arguments"):
        read(data, gate(tag("or", *map(event, names))))
    with pytest.raises(hw.InputError, match=r"'G' takes the tables past the limit"):
        read(data, gate(tag("atleast", *map(event, names[1:]), min=500)))
    lines = inputs(20)[1], gate(tag("cardinality", *map(event, names[:20]), min=4, max=9))
    size = sum(cpd.values.size for cpd in read(*lines).cpds)
    monkeypatch.setattr(opsa_gates, "MAX_ENTRIES", size)
    read(*lines)
    monkeypatch.setattr(opsa_gates, "MAX_ENTRIES", size - 1)
    with pytest.raises(hw.InputError, match="entries"):
        read(*lines)


def root(states=BOOLEAN, row=(0.5, 0.5)):
    return Node(states, [], np.array([row]))


@pytest.mark.parametrize("seed", range(24))
def test_any_deterministic_table_or_chain_is_written_whatever_its_states(seed, folder):
    rng = np.random.default_rng(seed)
    names = inputs(rng.integers(3, 10))[0]
    flipped = {name: int(rng.integers(2)) for name in [*names, "top"]}
    states = {name: ["yes", "no"] if flag else ["fine", "broken"] for name, flag in flipped.items()}
    first = len(names) if seed % 3 == 0 else int(rng.integers(1, len(names)))
    sizes = [*rng.integers(2, 5, len(names) - first), 2]
    rows = [2**first, *(2 * size for size in sizes[:-1])]
    chain = [np.eye(n)[rng.integers(n, size=m)] for n, m in zip(sizes, rows, strict=True)]
    if seed % 3 == 1:
        truth = rng.random(len(names) + 1) < 0.5
        chain = Counting(tuple(rng.random(len(names)) < 0.5), tuple(truth)).chain()
    nodes = {name: root(states[name]) for name in names}
    network = to_pgmpy(nodes | wide.spelled("top", states["top"], names, chain))
    with pytest.warns(hw.HiddenwoodWarning, match="True stands for 'e0=(yes|broken)'"):
        text, again = written(network, folder)
    roots = settings_of(names)
    expected = simulate(network, {n: roots[n] ^ flipped[n] for n in names})["top"] ^ flipped["top"]
    assert (by_the_file(text, "top", roots) == expected).all()
    assert (simulate(again, roots)["top"] == expected).all()


def test_the_failed_state_is_named_by_the_user_where_the_names_do_not_say(tmp_path):
    states, path = ["leaking", "tight"], tmp_path / "tree.opsa"
    nodes = dict.fromkeys("ab", root(states, (0.1, 0.9)))
    network = to_pgmpy(nodes | {"y": Node(states, ["a", "b"], np.eye(2)[[0, 0, 0, 1]])})
    with pytest.raises(hw.InputError, match=r"states of 'b', 'y' do not say. Pass on="):
        hw.write_network(network, path, on={"a": "leaking"})
    hw.write_network(network, tmp_path / "tree.bif")
    failed = [f"--on={name}=leaking" for name in "aby"]
    CliRunner().invoke(app, ["convert", str(tmp_path / "tree.bif"), str(path), *failed])
    assert hw.analyze(hw.read_network(path)).probability == pytest.approx(0.19)


def test_an_event_named_like_a_helper_is_still_written(folder):
    network = read(
        gate(tag("or", event("G__part1"), event("e2"))),
        define("gate", "G__part1", tag("and", event("e0"), event("e1"))),
        inputs(3)[1],
    )
    assert set(written(network, folder)[1].edges) == set(network.edges)


def test_unconnected_roots_read_back_to_the_bit(folder):
    rows = [(0.1, 0.9), (1 - 0.9, 0.9), (1.0, 1e-300), (1e-20, 1.0), (2 / 3, 1 / 3)]
    nodes = {f"Ventil-{n}_ö": root(row=row) for n, row in enumerate(rows)}
    text, again = written(to_pgmpy(nodes | {"turned": root([True, False], (0.2, 0.8))}), folder)
    assert [tuple(cpd.values) for cpd in again.cpds] == [*rows, (0.8, 0.2)]
    edited = hw.read_network(io.StringIO(text.replace('"0.9"', '"0.75"')))
    assert edited.cpds[0].values.tolist() == [0.25, 0.75]


NOISY = np.array([[1, 0], [1e-9, 1 - 1e-9]])
SCRAMBLED = np.eye(2)[np.random.default_rng(0).integers(2, size=2**16)]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        *(
            ({name: root()}, "node name")
            for name in ("a b", "a.b", "1a", "a--b", "a-", "a²", "a\n")
        ),
        ({"a": root("xyz", (0.2, 0.3, 0.5))}, "'a' has 3"),
        ({"a": root(), "g": Node(BOOLEAN, ["a"], NOISY)}, "'g' is not deterministic"),
        (
            {"a": root(), "b": root()}
            | wide.spelled("g", BOOLEAN, "ab", [NOISY, np.eye(2)[[0, 1, 1, 1]]]),
            "'g' is not deterministic.*'g__part1'",
        ),
        (
            dict.fromkeys(inputs(16)[0], root()) | {"g": Node(BOOLEAN, inputs(16)[0], SCRAMBLED)},
            "'g' passes the limit of 4,096 terms",
        ),
    ],
)
def test_what_the_format_cannot_hold_is_refused(nodes, message, tmp_path):
    with pytest.raises(hw.InputError, match=message):
        hw.write_network(to_pgmpy(nodes), tmp_path / "tree.opsa")
    assert not list(tmp_path.iterdir())


def test_convert_takes_a_mission_time_and_xml_stays_xmlbif(tmp_path):
    plant, bayesian, back = (tmp_path / name for name in ("plant.xml", "net.xml", "back.opsa.gz"))
    plant.write_text(model(gate(tag("not", event("E"))), basic(tag("exponential", 0.01, TIME))))
    for words in [plant, bayesian, "--mission-time", 24], [bayesian, back]:
        result = CliRunner().invoke(app, ["convert", *map(str, words)])
        assert result.exit_code == 0, result.output
    assert "<BIF" in bayesian.read_text()
    assert prior(hw.read_network(back), "E") == pytest.approx(1 - math.exp(-0.24))


def test_a_mission_time_that_changes_nothing_is_warned_of(tmp_path):
    with pytest.warns(hw.HiddenwoodWarning, match="changes nothing"):
        network = read(basic(0.5), mission_time=24)
    hw.write_network(network, tmp_path / "plant.bif")
    with pytest.warns(hw.HiddenwoodWarning, match="changes nothing"):
        hw.read_network(tmp_path / "plant.bif", mission_time=24)


def test_labels_are_written_back_as_elements(tmp_path):
    (tmp_path / "t.xml").write_text(
        '<opsa-mef><define-fault-tree name="t"><define-gate name="y"><label>No flow</label><or>'
        '<event name="a"/><event name="b"/></or></define-gate><define-basic-event name="a">'
        '<label>Pump &lt;1&gt;</label><float value="0.5"/></define-basic-event>'
        '<define-basic-event name="b"><float value="0.2"/></define-basic-event>'
        "</define-fault-tree></opsa-mef>"
    )
    hw.write_network(hw.read_network(tmp_path / "t.xml"), path := tmp_path / "again.opsa")
    assert "<label>Pump &lt;1&gt;</label>" in path.read_text()
    assert "hiddenwood-notes" not in path.read_text()
    assert hw.analyze(hw.read_network(path)).labels == {"y": "No flow", "a": "Pump <1>"}
