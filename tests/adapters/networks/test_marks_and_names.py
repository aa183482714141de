"""What is open stays open, and a failure stays one, through files and pgmpy's own steps."""

import io
from dataclasses import replace

import numpy as np
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork

import hiddenwood as hw
from hiddenwood.causal.bayes_net import BayesNet
from hiddenwood_adapters.causal.learned import learned_network
from hiddenwood_adapters.networks.nodes import Node, from_pgmpy, to_pgmpy
from hiddenwood_adapters.networks.notes import Notes, Unknown
from hiddenwood_adapters.networks.state_names import named_on_state

pytestmark = pytest.mark.filterwarnings("ignore:UAI holds", "ignore:Open-PSA holds")

BITS = ["0", "1"]
AND, OR = np.eye(2)[[0, 0, 0, 1]], np.eye(2)[[0, 1, 1, 1]]
NO_PRIOR = Node(BITS, [], np.full((1, 2), 0.5), Notes(Unknown("No prior for {}.", (0.5, 0.5))))


def root(chance, states=BITS):
    return Node(states, [], np.array([[1 - chance, chance]]))


def fault_tree(a=NO_PRIOR, h=AND, notes=Notes()):  # noqa: B008
    gates = {"h": Node(BITS, ["a", "b"], h, notes), "y": Node(BITS, ["h", "c"], OR)}
    return to_pgmpy({"a": a, "b": root(0.2), "c": root(0.1)} | gates)


def assert_refused(network, words):
    with pytest.raises(hw.InputError, match=words):
        _ = hw.analyze(network).probability


def through(network, path, **options):
    hw.write_network(network, path, **options)
    return hw.read_network(path)


class TestTheFailure:
    def network(self, states):
        return to_pgmpy({"a": root(0.01), "y": Node(states, ["a"], np.eye(2)[::-1])})

    @pytest.mark.parametrize("suffix", ["uai", "opsa"])
    @pytest.mark.parametrize(("states", "chance"), [("failed ok", 0.01), ("ok failed", 0.99)])
    def test_stays_the_same_state(self, tmp_path, suffix, states, chance):
        network = self.network(states.split())
        for _ in range(2):
            network = through(network, tmp_path / f"n.{suffix}")
            assert hw.analyze(network).probability == pytest.approx(chance)

    def test_stays_unknown(self, tmp_path):
        network = through(self.network(["leaking", "tight"]), tmp_path / "n.uai")
        assert_refused(network, "Say which state")
        with pytest.raises(hw.InputError, match="which state is the failure"):
            hw.write_network(network, tmp_path / "n.opsa")
        network = through(network, tmp_path / "n.opsa", on={"var_1": "leaking"})
        assert hw.analyze(network).probability == pytest.approx(0.01)

    def test_a_number_stays_one_in_uai(self, tmp_path):
        network = through(self.network(["low_0.0", "high_100.0"]), tmp_path / "n.uai")
        assert hw.analyze(network).mean == pytest.approx(99)

    def test_an_exclusion_may_come_before_the_states_that_it_names(self, tmp_path):
        target = Node(BITS, ["a"], np.eye(2), Notes(excluded=({"a": "ok"},)))
        network = to_pgmpy({"y": target, "a": root(0.5, ["failed", "ok"])})
        network = through(network, tmp_path / "n.uai")
        assert hw.analyze(network).best_setting() == {"var_1": "failed"}

    @pytest.mark.parametrize(
        ("name", "place"),
        [
            *((name, None) for name in ("no_fault", "nofault", "No leak", "non-faulty", "NoLeak")),
            *((name, 0) for name in ("not_ok", "NotWorking", "noisy", "NOISY")),
        ],
    )
    def test_is_not_a_name_that_denies_one(self, name, place):
        assert named_on_state([name, "ok"]) == place
        assert named_on_state(["ok", name]) == (None if place is None else 1)
        assert named_on_state([name, "failed"]) == 1

    @pytest.mark.slow
    @pytest.mark.parametrize(("state", "has_best"), [(None, False), ("tight", True)])
    def test_is_not_guessed_for_a_studys_best_setting(self, tmp_path, state, has_best):
        study = hw.Study(hw.Structure({"y": ["a"]}, {"y": ["leaking", "tight"]}), random_state=0)
        study.tell(study.ask(4).assign(y=["leaking", "tight"] * 2))
        study.write_report(tmp_path / "r.html", state=state)
        page = (tmp_path / "r.html").read_text()
        assert ("setting found" in page, "Say which state" in page) == (has_best, not has_best)


class TestPgmpysSteps:
    def test_a_table_takes_its_mark_into_another_network(self):
        source = fault_tree()
        network = DiscreteBayesianNetwork(source.edges())
        network.add_cpds(*(cpd.copy() for cpd in source.get_cpds()))
        assert_refused(network, "No prior for 'a'")
        network.add_cpds(TabularCPD("a", 2, [[0.5], [0.5]], state_names={"a": BITS}))
        assert hw.analyze(network).probability == pytest.approx(1 - 0.9 * 0.9)

    @pytest.mark.parametrize("a", [NO_PRIOR, root(0.3)])
    def test_do_makes_up_no_prior(self, a):
        network = fault_tree(a).do(["h"])
        assert network.get_cpds("h").values.tolist() == [0.75, 0.25]
        assert_refused(network, "averaged the tables of 'h'")
        assert hw.analyze(network, priors={"h": [0, 1]}).probability == 1

    def test_pgmpys_own_inference_is_unchanged(self):
        found = VariableElimination(fault_tree()).query(["y"], {"h": "0"}, show_progress=False)
        assert found.values == pytest.approx([0.9, 0.1])

    def test_removing_a_node_opens_the_rows_in_which_it_mattered(self):
        network = fault_tree()
        network.remove_node("a")
        assert_refused(network, "averaged the tables of 'h'")
        assert hw.analyze(network).value_at({"b": "0"}) == pytest.approx(0.1)

    def test_averaged_rows_that_differ_stay_open_in_a_file(self, tmp_path):
        network = fault_tree(h=np.array([[1, 0], [0.8, 0.2], [0.6, 0.4], [0, 1]]))
        network.remove_node("a")
        analysis = hw.analyze(through(network, tmp_path / "n.bif"))
        for state in BITS:
            with pytest.raises(hw.InputError, match="averaged"):
                analysis.value_at({"b": state})

    @pytest.mark.parametrize(
        ("step", "marked"),
        [
            (lambda cpd: cpd.reduce([("b", "1")]), [True, False]),
            (lambda cpd: cpd.reduce([("a", "1")]), [False, False]),
            (lambda cpd: cpd.marginalize(["b"]), [True, False]),
            (lambda cpd: cpd.reorder_parents(["b", "a"]), [False, False, True, False]),
            (lambda cpd: cpd.reduce([("a", "1")], inplace=False), [False, True, False, False]),
        ],
    )
    def test_the_mark_follows_its_row(self, step, marked):
        notes = Notes(Unknown("Open.", (0.5, 0.5), (1,)))
        cpd = fault_tree(h=np.full((4, 2), 0.5), notes=notes).get_cpds("h")
        step(cpd)
        table, unknown = cpd.get_values().T, cpd.notes.unknown
        assert (unknown.rows_in(table).tolist() if unknown else [False] * len(table)) == marked

    def test_the_mark_follows_a_parents_order_of_states(self):
        notes = Notes(Unknown("Open.", (0.5, 0.5), (1,)))
        network = fault_tree(h=np.full((4, 2), 0.5), notes=notes)
        network.add_cpds(TabularCPD("a", 2, [[0.1], [0.9]], state_names={"a": BITS[::-1]}))
        assert from_pgmpy(network)["h"].notes.unknown == replace(notes.unknown, rows=(3,))


@pytest.mark.parametrize("rows", ["(1 1) (1 1)", "(0.9 0.1) (1 1)", "(0 0) (1 1)"])
def test_hugins_default_of_all_ones_is_no_table(rows):
    text = """node a { states = ("0" "1"); } node y { states = ("0" "1"); }
        potential (a) { data = (0.5 0.5); } potential (y | a) { data = (ROWS); }"""
    with pytest.warns(hw.HiddenwoodWarning, match="all ones"):
        network = hw.read_network(io.StringIO(text.replace("ROWS", rows)))
    assert_refused(network, "Rows of 'y' are all ones")
    if "0.9" in rows:
        assert hw.analyze(network).value_at({"a": "0"}) == pytest.approx(0.1)


def test_tables_that_no_outcome_informed_answer_nothing():
    structure = hw.Structure({"y": ["a"]}, priors={"a": [0.9, 0.1]})
    tree = BayesNet.of(structure.wiring, [np.array([[0.6, 0.4], [0.4, 0.6]])])
    assert_refused(learned_network(structure, tree, has_outcomes=False), "No outcomes were told")
