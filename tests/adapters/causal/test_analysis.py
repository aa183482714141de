"""`analyze` and `compare`, against sums over every setting."""

import json
import math
from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pgmpy.inference import VariableElimination

import hiddenwood as hw
from hiddenwood.causal.analysis import effects, sampling
from hiddenwood.causal.analysis.response import Response
from hiddenwood_adapters.networks.nodes import Node, to_pgmpy
from tests import sweeps
from tests.references import network_of, pgmpy_do, random_dag

BOOLEAN = ["False", "True"]
CHANCES = [0, 1, 1e-12, 3e-12, 1 - 1e-12, 0.5, 0.1, 0.02, 1e-4]
seeds = st.integers(0, 2**32 - 1)


def circuit(chances, gates):
    """`gates` maps a node to its parents and to the chance that it is on, given theirs."""
    nodes = {name: Node(BOOLEAN, [], np.array([[1 - p, p]])) for name, p in chances.items()}
    for name, (parents, rule) in gates.items():
        on = np.array([1.0 * rule(*row) for row in product((0, 1), repeat=len(parents))])
        nodes[name] = Node(BOOLEAN, list(parents), np.column_stack([1 - on, on]))
    return to_pgmpy(nodes)


def at_least(k, flips=(0,) * 20):
    return lambda *row: sum(a ^ b for a, b in zip(row, flips, strict=False)) >= k


def random_circuit(rng, n_inputs, negations):
    """A network with shared events, its inputs' chances, and its outcome at every setting."""
    chances = {f"x{i}": float(rng.choice(CHANCES)) for i in range(n_inputs)}
    values = dict(zip(chances, np.indices((2,) * n_inputs), strict=True))
    loose, gates = list(chances), {}
    while len(loose) > 1 or not gates:
        own, loose = loose[: (size := rng.integers(2, 4))], loose[size:]
        own = list(dict.fromkeys([*own, *map(str, rng.choice(list(values), rng.integers(3)))]))
        flips = (rng.random(len(own)) < negations).astype(int).tolist()
        gates[name := f"g{len(gates)}"] = own, at_least(rng.integers(1, len(own) + 1), flips)
        values[name] = 1 * gates[name][1](*(values[each] for each in own))
        loose.insert(rng.integers(len(loose) + 1), name)
    return circuit(chances, gates), chances, 1.0 * values[name]


def by_enumeration(values, priors):
    """The mean of `values`, and for each axis its total effect and the means at its states."""

    def mean(array):
        for prior in priors[::-1]:
            array = array @ prior if array.shape[-1] > 1 else array[..., 0]
        return float(array)

    def spread(array, axis):
        pairs = product(enumerate(priors[axis]), repeat=2)
        parts = [array.take([state], axis) for state in range(len(priors[axis]))]
        return sum(p * q * (parts[a] - parts[b]) ** 2 for (a, p), (b, q) in pairs) / 2

    is_boolean = np.isin(values, (0, 1)).all()
    whole = mean(values)
    variance = whole * mean(1 - values) if is_boolean else mean((values - whole) ** 2)
    found = [
        (
            mean(spread(values, axis)) / variance if variance else 0,
            [mean(values.take([state], axis)) for state in range(len(prior))],
            mean(values.take([-1], axis) - values.take([0], axis)),
        )
        for axis, prior in enumerate(priors)
    ]
    return whole, found


def close(value, rel=1e-9):
    return pytest.approx(value, rel=rel, abs=1e-300, nan_ok=True)


@sweeps.examples(60)
@example(1_196_847_113, 10, 0.3)  # a probability within 1e-24 of 1
@given(seeds, st.integers(1, 14), st.sampled_from([0, 0, 0.3]))
def test_every_measure_of_a_boolean_network_equals_enumeration(seed, n_inputs, negations):
    rng = np.random.default_rng(seed)
    network, chances, values = random_circuit(rng, n_inputs, negations)
    analysis, names = hw.analyze(network), list(chances)
    whole, by_input = by_enumeration(values, [np.array([1 - p, p]) for p in chances.values()])
    assert analysis.probability == close(whole)
    table, whole = analysis.importance(), np.float64(whole)
    for name, (effect, (off, on), shift) in zip(names, by_input, strict=True):
        with np.errstate(all="ignore"):
            wanted = [effect, shift, shift * chances[name] / whole, on / whole, whole / off]
        row = table.loc[name].tolist()
        if negations:  # what helps and what harms cancel, in either sum
            assert row[1] == pytest.approx(shift, rel=1e-9, abs=1e-14 * max(on, off))
            row[1:3] = wanted[1:3]
        assert row == close(wanted)

    fixed = {names[0]: BOOLEAN[seed % 2]}
    best = analysis.best_setting(fixed)
    assert best[names[0]] == fixed[names[0]]
    assert values[tuple(BOOLEAN.index(best[name]) for name in names)] == values[seed % 2].max()

    if any((np.diff(values, axis=axis) < 0).any() for axis in range(n_inputs)):
        with pytest.raises(hw.InputError, match="not monotone"):
            analysis.cut_sets()
        return
    minimal = values == 1
    for axis in range(n_inputs):
        minimal &= (np.indices(values.shape)[axis] == 0) | (np.flip(values, axis) == 0)
    sets = {frozenset(np.array(names)[row == 1].tolist()) for row in np.argwhere(minimal)}
    listed = analysis.cut_sets(10_000)
    assert (analysis.n_cut_sets, set(listed.events)) == (len(sets), sets)
    wanted = sorted((math.prod(chances[name] for name in each) for each in sets), reverse=True)
    assert listed.probability.tolist() == close(wanted)
    assert listed.order.tolist() == [len(each) for each in listed.events]


def enumerated(network, target):
    structure = hw.Structure.from_network(network, target)
    states = [structure.states[name] for name in structure.inputs]
    every = pd.DataFrame(product(*states), columns=structure.inputs)
    values = pgmpy_do(network, target, every).reshape(*map(len, states), -1)
    return structure, values, [np.array(structure.priors[name]) for name in structure.inputs]


@pytest.mark.parametrize("way", ["listed", "eliminated", "sampled"])
@sweeps.examples(8)
@given(seed=seeds)
def test_networks_with_chances_and_more_states_equal_enumeration(way, seed):
    network = random_dag(8, np.random.default_rng(seed))
    structure, values, priors = enumerated(network, "n7")
    values, names, state = values[..., 0], structure.inputs, structure.states["n7"][0]
    whole, by_input = by_enumeration(values, priors)
    with pytest.MonkeyPatch.context() as patch:
        if way != "listed":
            patch.setattr(sampling, "_MOST_LISTED", 0)
        if way == "sampled":
            patch.setattr(effects, "_MOST_WORK", 0)
        analysis = hw.analyze(network, "n7", state=state)
        table, best = analysis.importance().loc[names], analysis.best_setting()
    assert analysis.probability == close(whole)
    assert ("standard_error" in table) == (way == "sampled")
    errors = np.abs(table.total_effect - [each[0] for each in by_input])
    assert (errors <= 1e-9 + 5 * table.get("standard_error", 0)).all()
    at = tuple(structure.states[name].index(best[name]) for name in names)
    assert values[at] == close(values.max())
    with pytest.raises(hw.InputError, match="There are no cut sets"):
        _ = analysis.n_cut_sets


def test_published_fault_trees_have_their_figures(shared):
    folder = shared / "fault-trees"
    for entry in json.loads((folder / "index.json").read_text()).values():
        analysis = hw.analyze(hw.read_network(folder / entry["file"]), entry["target"])
        assert analysis.probability == close(entry["probability"], 1e-5)
        assert analysis.n_cut_sets == entry["minimal_cut_sets"]


def learned_from(network, target=None):
    structure = hw.Structure.from_network(network, target)
    examples = hw.draw_examples(network, 300, target=structure.target, random_state=0)
    oracle = hw.DoOracle(network, structure.target)
    return hw.FrugalExp(structure, random_state=0).fit(oracle, examples)


def assert_same_analysis(network, target=None):
    learner = learned_from(network, target)
    source, learned = hw.analyze(network, target), hw.analyze(learner.network_)
    assert learned.probability == close(source.probability)
    pd.testing.assert_frame_equal(learned.importance(), source.importance(), atol=0)
    pd.testing.assert_frame_equal(learned.cut_sets(), source.cut_sets(), atol=0)
    known = source.gates().drop(list(learner.undetermined_))
    assert learned.gates()[known.index].tolist() == known.tolist()
    comparison = hw.compare(learner, network)
    assert (comparison.largest_error, comparison.exact) == (0, True)
    return learner


PLANT = {
    "pumps": (["p1", "p2", "p3"], at_least(2)),
    "power": (["grid", "diesel"], at_least(2)),
    "cooling": (["pumps", "power"], at_least(1)),
    "top": (["cooling", "heat"], at_least(2)),
}
PARTS = {"p1": 0.1, "p2": 0.2, "p3": 0.3, "grid": 0.01, "diesel": 0.05, "heat": 0.5}


def test_a_learned_fault_tree_gives_the_analysis_of_its_source():
    assert assert_same_analysis(circuit(PARTS, PLANT)).undetermined_ == {}
    shared_event = PLANT | {"power": (["grid", "diesel", "p1"], at_least(2))}
    assert_same_analysis(circuit(PARTS, shared_event))


@pytest.mark.slow
def test_a_learned_published_fault_tree_gives_the_analysis_of_its_source(shared):
    assert_same_analysis(hw.read_network(shared / "fault-trees" / "chinese.xml"), "r1")


@pytest.mark.parametrize("name", ["oildepot", "lithium"])
def test_hidden_nodes_come_back_with_their_sources_probabilities(shared, name):
    entry = json.loads((shared / "trees" / "index.json").read_text())[name]
    network = hw.read_network(shared / "trees" / entry["file"])
    learner = learned_from(network, entry["target"])
    for node in learner.structure.hidden:
        own, true = (
            VariableElimination(each).query([node], show_progress=False).values
            for each in (learner.network_, network)
        )
        assert own == pytest.approx(true, abs=1e-9), node


@pytest.mark.parametrize("seed", sweeps.sweep(range(3)))
@pytest.mark.usefixtures("brief_sampling")
def test_every_learner_but_the_papers_turns_hidden_nodes_the_right_way_up(seed):
    network = circuit(dict.fromkeys(PARTS, 0.5), PLANT)
    structure = hw.Structure.from_network(network)
    rows = hw.draw_examples(network, 600, random_state=seed)
    outcomes = np.array(BOOLEAN)[hw.DoOracle(network, "top")(rows).argmax(axis=1)]
    study = hw.Study(structure, random_state=seed)
    study.tell(rows, outcomes)
    latent = hw.LatentLearner(structure, random_state=seed).fit(rows, outcomes)
    for learned in (latent.network_, study.network()):
        gates = hw.analyze(learned).gates().str.removeprefix("nearly ").str.removeprefix("noisy-")
        assert gates.to_dict() == {"top": "AND", "cooling": "OR", "power": "AND", "pumps": "2-of-3"}


def test_a_table_that_the_outcome_cannot_determine_is_named():
    noisy = PLANT | {"power": (["grid", "diesel"], lambda a, b: 0.1 + 0.3 * a + 0.2 * b)}
    noisy |= {"top": (["cooling", "heat"], lambda a, b: 0.1 + 0.5 * a * b)}
    assert "stretched" in learned_from(circuit(PARTS, noisy)).undetermined_["cooling"]


def test_gates_are_put_in_words():
    gates = {
        "either": ("ab", lambda a, b: a != b),
        "neither": ("ab", lambda a, b: not (a or b)),
        "guard": ("ab", lambda a, b: a and not b),
        "almost": ("abc", lambda a, b, c: 0.05 + 0.9 * (a + b + c >= 2)),
        "one": ("abc", lambda a, b, c: a + b + c == 1),
        "switch": ("abc", lambda a, b, c: b if a else c),
    }
    network = circuit(dict.fromkeys("abc", 0.5), gates | {"y": (list(gates), at_least(1))})
    words = hw.analyze(network).gates().to_dict()
    assert words.pop("switch").count(" if ") == 2
    assert words == {
        "y": "OR",
        "either": "XOR",
        "neither": "NOR",
        "guard": "AND (not b)",
        "almost": "nearly 2-of-3",
        "one": "exactly 1 of 3",
    }


@given(seeds)
def test_rules_in_words_give_the_table_back(seed):
    rng = np.random.default_rng(seed)
    states = {"a": ["a0", "a1", "a2"], "b": ["b0", "b1"], "c": ["c0", "c1", "c2", "c3"]}
    labels = rng.choice(3, 24, p=[0.7, 0.2, 0.1])
    nodes = {n: Node(own, [], np.full((1, len(own)), 1 / len(own))) for n, own in states.items()}
    network = to_pgmpy(nodes | {"y": Node(["u", "v", "w"], list(states), np.eye(3)[labels])})
    clauses = hw.analyze(network, state="u").gates()["y"].split("; ")
    for row, label in zip(product(*states.values()), labels, strict=True):
        fitting = (
            clause[0]
            for clause in clauses[:-1]
            if all(any(state in part for state in row) for part in clause.split(" and "))
        )
        assert next(fitting, clauses[-1][-1]) == "uvw"[label]


def test_on_states_follow_names_and_can_be_given():
    states = {"pump": ["stuck", "ok"], "valve": ["shut", "open"], "dry": ["yes", "no"]}
    nodes = {name: Node(states[name], [], np.array([[0.1, 0.9]])) for name in ("pump", "valve")}
    table = np.eye(2)[[0, 0, 0, 1]]
    network = to_pgmpy(nodes | {"dry": Node(states["dry"], ["pump", "valve"], table)})
    with pytest.raises(hw.InputError, match="not monotone, as 'valve'"):
        hw.analyze(network, on={"valve": "open"}).cut_sets()
    assert hw.analyze(network).on_states == {"pump": "stuck", "valve": "shut", "dry": "yes"}
    analysis = hw.analyze(network, on={"valve": "shut"}, priors={"pump": {"stuck": 0.5}})
    assert analysis.probability == pytest.approx(0.55)
    assert analysis.cut_sets().events.tolist() == [{"pump"}, {"valve"}]


def test_which_state_is_the_failure_is_never_guessed():
    states = ["leaking", "tight"]
    nodes = {name: Node(states, [], np.array([[0.1, 0.9]])) for name in "ab"}
    network = to_pgmpy(nodes | {"y": Node(states, ["a", "b"], np.eye(2)[[0, 0, 0, 1]])})
    unsaid = hw.analyze(network)
    for question in (lambda: unsaid.probability, unsaid.cut_sets, unsaid.best_setting):
        with pytest.raises(hw.InputError, match="state= or --state"):
            question()
    assert unsaid.gates()["y"] == "tight if a is tight and b is tight; else leaking"
    assert "leaking" in unsaid._repr_html_()
    said = hw.analyze(network, state="leaking")
    assert (said.probability, said.gates()["y"]) == (close(0.19), "OR")
    assert said.importance().criticality.tolist() == close([0.09 / 0.19] * 2)
    three = to_pgmpy(nodes | {"y": Node(["u", "v", "w"], ["a"], np.eye(3)[:2])})
    with pytest.raises(hw.InputError, match="state= or --state"):
        _ = hw.analyze(three).probability


def test_states_may_be_the_bins_of_pandas_cut():
    bins = pd.cut([1, 7], [0, 5, 9])
    dose = Node(list(bins), [], np.array([[0.4, 0.6]]))
    network = to_pgmpy({"dose": dose, "y": Node(BOOLEAN, ["dose"], np.array([[1, 0], [0.5, 0.5]]))})
    analysis = hw.analyze(network)
    assert (analysis.probability, analysis.value_at({"dose": bins[1]})) == close((0.3, 0.5))
    learner = hw.FrugalExp(network, random_state=0).fit(hw.DoOracle(network, "y"))
    assert learner.predict_proba(pd.DataFrame({"dose": bins}))[:, 1].tolist() == close([0, 0.5])


def test_a_best_setting_that_is_not_proved_stays_among_the_caveats(monkeypatch):
    analysis = hw.analyze(circuit(PARTS, PLANT))
    monkeypatch.setattr(Response, "best", lambda *_: (np.ones(len(PARTS), dtype=int), False))
    with pytest.warns(hw.HiddenwoodWarning, match="best that was found") as seen:
        analysis.best_setting()
    assert analysis.caveats == [str(seen[0].message)]


def test_a_network_past_every_method_is_refused():
    rng = np.random.default_rng(0)
    layers = [[f"n{depth}_{place}" for place in range(60)] for depth in range(6)]
    parents = {
        node: [*dict.fromkeys([below[place], *map(str, rng.choice(below, 3))])]
        for below, layer in pairwise(layers)
        for place, node in enumerate(layer)
    }
    for place, node in enumerate(layers[-1][1:]):
        parents[f"y{place}"] = [node, f"y{place - 1}" if place else layers[-1][0]]
    network = network_of(parents, dict.fromkeys([*layers[0], *parents], BOOLEAN), rng)
    with pytest.raises(hw.InputError, match="too densely connected"):
        _ = hw.analyze(network).probability


@sweeps.examples(10)
@given(seeds)
def test_a_comparison_equals_enumeration_whatever_the_order_of_states(seed):
    rng = np.random.default_rng(seed)
    second = random_dag(7, rng)
    structure, true, priors = enumerated(second, "n6")
    names = structure.inputs
    turned = {name: structure.states[name][::-1] for name in (*names[::-1], "n6")}
    first = network_of({"n6": names}, turned, rng)
    every = pd.DataFrame(product(*(structure.states[name] for name in names)), columns=names)
    errors = np.abs(pgmpy_do(first, "n6", every)[:, ::-1].reshape(true.shape) - true).sum(-1) / 2
    found = hw.compare(first, second, "n6")
    assert found.exact
    assert found.mean_error == close(by_enumeration(errors, priors)[0])
    assert (found.uniform_error, found.largest_error) == close((errors.mean(), errors.max()))
    at = tuple(structure.states[name].index(found.worst_setting[name]) for name in names)
    assert errors[at] == close(errors.max())


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_difference_at_one_setting_in_a_trillion_is_found(noise):
    chances = {f"x{i}": 0.5 for i in range(40)}

    def conjunction(is_possible):
        gates = {f"g{i}": ([f"x{j}" for j in range(i, 40, 5)], at_least(8)) for i in range(5)}
        top = list(gates), lambda *row: abs(all(row) * is_possible - noise)
        return circuit(chances, gates | {"y": top})

    found = hw.compare(conjunction(False), conjunction(True))
    assert (found.exact, found.largest_error) == (not noise, close(1 - 2 * noise))
    assert set(found.worst_setting.values()) == {"True"}


def test_a_comparison_cuts_at_the_nearer_inputs_and_sums_out_on_request():
    whole = circuit(PARTS, PLANT)
    upper = circuit({"cooling": 0.5, "heat": 0.5}, {"top": PLANT["top"]})
    assert hw.compare(upper, whole).largest_error == hw.compare(whole, upper).largest_error == 0
    cooled = circuit({"cooling": 0.5}, {"top": (["cooling"], lambda on: 0.5 * on)})
    with pytest.warns(hw.HiddenwoodWarning, match="Only one network has the input 'heat'"):
        found = hw.compare(cooled, upper)
    assert (found.largest_error, found.lone_inputs) == (0.5, ["heat"])
    assert hw.compare(cooled, upper, inputs=["cooling"]).largest_error == 0


def test_names_stay_text_on_the_page(tmp_path):
    name = "<script>$x^$"
    analysis = hw.analyze(circuit({name: 0.25, "b": 0.5}, {"y": ([name, "b"], at_least(2))}))
    analysis.save(tmp_path / "page.html")
    analysis.plot(path=tmp_path / "plot.png")
    for page in ((tmp_path / "page.html").read_text("utf-8"), analysis._repr_html_()):
        assert "<script>" not in page
        assert "&lt;script&gt;" in page
        assert "0.125" in page


def test_a_sampled_comparison_does_not_miss_a_rare_cut_set():
    chances = {f"x{i}": 0.01 for i in range(40)}
    parts = {f"g{i}": ([f"x{j}" for j in range(i, 40, 5)], at_least(3)) for i in range(5)}

    def system(extra):
        rare = ["x0", "x1", "x2", "x3"], lambda *row: extra * all(row)
        top = [*parts, "rare"], lambda *row: max(1e-9 * any(row), row[-1])
        return circuit(chances, parts | {"rare": rare, "y": top})

    found = hw.compare(system(0), system(1))
    assert (found.exact, found.mean_error) == (False, close(1e-8, 1e-2))


def test_an_analysis_repeats_what_learning_left_open():
    structure = hw.Structure({"y": ["h", "c"], "h": ["a", "b"]}, {"h": 3, "y": 3})
    learner = hw.FrugalExp(structure, random_state=0).fit(
        lambda s: (s.a.astype(int) + s.b.astype(int)) * s.c.astype(int)
    )
    assert "from low to high" in learner.undetermined_["h"]
    flat, loose = hw.analyze(learner.network_, state="2", priors={"a": [0.9, 0.1]}).caveats
    assert ("No prior was given for 'b', 'c'." in flat, "determine 'h'" in loose) == (True, True)
    fitted = hw.LatentLearner(hw.Structure({"y": ["a"]}), max_iter=2).fit({"a": [0, 1]}, [0, 1])
    with pytest.warns(hw.HiddenwoodWarning, match="small chance from none"):
        hw.analyze(fitted, priors={"a": [0.999, 0.001]})


def test_a_fault_trees_page_has_its_drawing_its_labels_and_its_cut_sets_by_order(tmp_path):
    gates = "".join(
        f'<define-gate name="g{n}"><{kind}><basic-event name="e{n}"/>'
        f'<{"gate" if n < 7 else "basic-event"} name="{"g" if n < 7 else "e"}{n + 1}"/>'
        f"</{kind}></define-gate>"
        for n, kind in enumerate(["or", "and"] * 4)
    )
    events = "".join(
        f'<define-basic-event name="e{n}"><label>Pump &lt;b&gt;{n}</label><float value="0.1"/>'
        "</define-basic-event>"
        for n in range(9)
    )
    text = (
        f'<define-fault-tree name="t">{gates}</define-fault-tree><model-data>{events}</model-data>'
    )
    (tmp_path / "t.xml").write_text(f"<opsa-mef>{text}</opsa-mef>")
    hw.write_network(hw.read_network(tmp_path / "t.xml"), tmp_path / "t.bif")
    analysis = hw.analyze(hw.read_network(tmp_path / "t.bif"))
    by_order = analysis.cut_sets().order.value_counts().to_dict()
    assert analysis.cut_sets_by_order().to_dict() == by_order == {1: 1, 2: 1, 3: 1, 4: 1, 5: 1}
    assert analysis.labels["e3"] == "Pump <b>3"
    analysis.save(tmp_path / "t.html")
    page = (tmp_path / "t.html").read_text()
    assert "<td>Pump &lt;b&gt;1; Pump &lt;b&gt;2</td>" in page
    assert all(f'<img alt="{title}"' in page for title in ("The wiring", "The causes of g6"))


def test_a_formula_is_never_given_for_a_network_that_departs_from_it_at_one_setting():
    def noisy_or(corner):
        nodes = {f"x{n}": Node(["0", "1"], [], np.full((1, 2), 0.5)) for n in range(15)}
        off = 0.75 ** np.array([*product([0, 1], repeat=15)]).sum(axis=1)
        off[12_345] += corner
        nodes["y"] = Node(["0", "1"], list(nodes), np.column_stack([off, 1 - off]))
        return hw.analyze(to_pgmpy(nodes))

    assert "factor(x14)\n    x14 is 0   1\n    x14 is 1   0.75" in noisy_or(0).formula()
    with pytest.raises(hw.InputError, match="No short formula"):
        noisy_or(0.1).formula()
