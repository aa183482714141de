"""Numbers that were not given: no answer is made from them, and no other answer is refused."""

import io
import json
import pickle
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from typer.testing import CliRunner

import hiddenwood as hw
from hiddenwood_adapters.networks.nodes import Node, to_pgmpy
from hiddenwood_adapters.networks.notes import Notes, Unknown
from hiddenwood_experiments.cli.main import app

BITS = ["0", "1"]
WIRING = {"y": ["h", "c"], "h": ["a", "b"]}
AND, OR, COPY = np.eye(2)[[0, 0, 0, 1]], np.eye(2)[[0, 1, 1, 1]], np.eye(2)


def system(settings):
    on = settings == "1"
    return ((on.a & on.b) | on.c).astype(int)


def root(chance):
    return Node(BITS, [], np.array([[1 - chance, chance]]))


def with_open_rows(parents, table, rows):
    table = np.array(table, dtype=float)
    table[rows] = 0.5
    return Node(
        BITS, parents, table, Notes(Unknown("Rows of {} are open.", (0.5, 0.5), tuple(rows)))
    )


def refused(question, words):
    with pytest.raises(hw.InputError, match=words):
        question()


def command(*words):
    result = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    return json.loads(result.stdout) if result.exit_code == 0 else result.stderr


@pytest.fixture(scope="module")
def learner():
    """Only the input c has a prior."""
    structure = hw.Structure(WIRING, priors={"c": {"1": 0.1}})
    return hw.FrugalExp(structure, random_state=0).fit(system)


class TestPriors:
    def test_only_what_needs_them_is_refused(self, learner):
        analysis = hw.analyze(learner)
        refused(lambda: analysis.probability, "No prior was given for 'a', 'b'.*\"uniform\"")
        refused(lambda: analysis.value_at({"a": 1}), "No prior was given for 'b'\\.")
        assert analysis.value_at({"a": 0}) == pytest.approx(0.1)  # b then has no say
        assert analysis.value_at({"c": 1}) == 1
        assert list(analysis.priors) == ["c"]
        sets = analysis.cut_sets()
        assert sets.events.tolist() == [{"c"}, {"a", "b"}]
        np.testing.assert_allclose(sets.probability, [0.1, np.nan])

    def test_importance_is_then_structural(self, learner):
        table = hw.analyze(learner).importance()
        # c decides at 3 of the others' 4 settings, and the outcome's variance is 15/64.
        assert table.to_dict("list") == {
            "structural_effect": pytest.approx([0.8, 4 / 15, 4 / 15]),
            "structural_birnbaum": pytest.approx([0.75, 0.25, 0.25]),
        }

    def test_they_can_be_given_or_declared_uniform(self, learner):
        given = hw.analyze(learner, priors={"a": [0.8, 0.2], "b": [0.5, 0.5]})
        assert (given.probability, given.caveats) == (pytest.approx(1 - 0.9 * 0.9), [])
        assert hw.analyze(learner, priors="uniform").probability == 5 / 8
        refused(lambda: hw.analyze(learner, priors="flat"), '"uniform" or "examples"')
        refused(lambda: hw.analyze(learner, priors="examples"), "No examples gave")

    def test_examples_count_as_a_sample_only_on_request(self):
        examples = pd.DataFrame({"a": [1] * 8, "b": [0, 1] * 4, "c": [0] * 8})
        fitted = hw.FrugalExp(hw.Structure(WIRING), random_state=0).fit(system, examples)
        refused(lambda: hw.analyze(fitted).probability, 'priors="examples"')
        smoothed = 1 - (1 - 0.9 * 0.5) * (1 - 0.1)
        assert hw.analyze(fitted, priors="examples").probability == pytest.approx(smoothed)

    def test_an_input_counts_however_rarely_it_matters(self):
        chain = {"g0": Node(BITS, ["x0"], COPY)}
        chain |= {f"g{n}": Node(BITS, [f"g{n - 1}", f"x{n}"], OR) for n in range(1, 80)}
        inputs = {f"x{n}": with_open_rows([], [[0, 0]], [0]) for n in range(80)}
        # Under any placeholders that are not tiny, the probability is 1 to the last digit.
        refused(lambda: hw.analyze(to_pgmpy(inputs | chain)).probability, "depends on priors")

    def test_a_numeric_outcome_has_its_mean_over_the_grid(self):
        structure = hw.Structure({"y": ["a", "b"]}, {"a": [1, 2, 6], "b": [0, 10], "y": float})
        examples = {"a": [1, 1, 1], "b": [0, 0, 0]}
        fitted = hw.FrugalExp(structure, random_state=0).fit(lambda s: 1e20 * (s.a + s.b), examples)
        assert hw.analyze(fitted).mean == pytest.approx(8e20)
        assert "over the grid" in hw.analyze(fitted).caveats[0]

    def test_a_blank_input_needs_its_prior(self, learner, tmp_path):
        assert learner.predict_proba({"a": 0, "b": 0, "c": None})[0, 1] == pytest.approx(0.1)
        refused(lambda: learner.predict({"a": None, "b": 1, "c": 0}), "No prior was given for 'a'")
        (tmp_path / "rows.csv").write_text("a,b,c\n0,0,\n,1,0\n")
        refused(
            lambda: hw.predict_file(learner.network_, tmp_path / "rows.csv", tmp_path / "out.csv"),
            "line 3: .*No prior was given for 'a'",
        )

    def test_so_it_does_for_a_study_and_a_latent_learner(self):
        structure = hw.Structure({"y": ["a"]})
        latent = hw.LatentLearner(structure, max_iter=2).fit({"a": [0, 1]}, [0, 1])
        study = hw.Study(structure)
        for predict in (latent.predict_proba, study.predict_proba, study.predict_interval):
            refused(lambda: predict({"a": None}), "No prior was given for 'a'")  # noqa: B023

    def test_a_comparison_has_no_mean_error_without_them(self, learner):
        other = to_pgmpy(dict.fromkeys("abc", root(0.2)) | {"y": Node(BITS, ["c"], COPY)})
        comparison = hw.compare(other, learner, "y", inputs=list("abc"))
        assert comparison.uniform_error == 1 / 8
        refused(lambda: comparison.mean_error, "No prior was given for 'a', 'b'")
        assert hw.compare(learner, other, "y").mean_error == pytest.approx(0.2 * 0.2 * 0.8)

    def test_the_command_and_the_page_give_what_they_can(self, learner, tmp_path):
        hw.write_network(learner.network_, path := tmp_path / "y.bif")
        facts = command("analyze", path, "-o", tmp_path / "page.html")
        assert (facts["probability"], facts["n_cut_sets"]) == (None, 2)
        assert "--priors" in facts["note"]
        assert "P(y = 1) is" not in (tmp_path / "page.html").read_text("utf-8")
        assert command("analyze", path, "--priors", "uniform")["probability"] == 5 / 8
        (tmp_path / "p.yaml").write_text(
            "parents: {y: [a, b]}\nstates: {a: [1, 0]}\npriors: {a: [0.2, 0.8], b: {1: 0.5}}"
        )
        facts = command("analyze", path, "--priors", tmp_path / "p.yaml")
        assert facts["probability"] == pytest.approx(0.19)


@pytest.mark.parametrize(
    ("causes", "expected"),
    [
        ({"a": "s", "b": "s", "noise": "t"}, None),
        ({"a": "s", "b": "a", "noise": "t"}, None),
        ({"a": "s", "b": "u", "noise": "s"}, None),
        ({"a": "s", "b": "u", "noise": "t"}, 0.1 * 0.3 * 0.2),
        ({"a": "sure", "b": "sure", "noise": "t"}, 0.2),
    ],
)
def test_inputs_with_a_common_cause_are_not_taken_for_independent(causes, expected):
    nodes = {"s": root(0.1), "t": root(0.2), "u": root(0.3), "sure": root(1)}
    nodes |= {name: Node(BITS, [cause], COPY) for name, cause in causes.items()}
    network = to_pgmpy(nodes | {"y": Node(BITS, list(causes), np.eye(2)[[0] * 7 + [1]])})
    part = {"target": "y", "inputs": ["a", "b"]}
    fitted = hw.FrugalExp(network, **part, random_state=0).fit(hw.DoOracle(network, **part))
    if expected is None:
        refused(lambda: hw.analyze(fitted).probability, "share a cause")
    else:
        assert hw.analyze(fitted).probability == pytest.approx(expected)


class TestOpenRows:
    @pytest.mark.parametrize("seed", range(12))
    def test_a_setting_is_answered_unless_filling_the_rows_in_changes_its_answer(self, seed):
        rng = np.random.default_rng(seed)
        tables = rng.choice([0, 1, 0.3], (2, 4), p=[0.45, 0.45, 0.1])
        open_rows = rng.integers(4, size=2).tolist()
        nodes = dict.fromkeys("abc", root(0.5))
        for name, table, row in zip("hy", tables, open_rows, strict=True):
            nodes[name] = with_open_rows(WIRING[name], np.c_[1 - table, table], [row])
        oracle = hw.DoOracle(to_pgmpy(nodes), "y")
        for a, b, c in product((0, 1), repeat=3):
            answers = []
            for filling in product((0, 1), repeat=2):
                tables[[0, 1], open_rows] = filling
                h = tables[0, 2 * a + b]
                answers.append((1 - h) * tables[1, c] + h * tables[1, 2 + c])
            setting = {"a": a, "b": b, "c": c}
            if np.ptp(answers) > 1e-12:
                refused(lambda: oracle(setting), "are open")  # noqa: B023
            else:
                assert oracle(setting)[0, 1] == pytest.approx(answers[0])

    def network(self, chance_of_b):
        """The row of h for a = b = 1 is open."""
        nodes = {"a": root(0.5), "b": root(chance_of_b), "c": root(0.1)}
        gates = {"h": with_open_rows(["a", "b"], OR, [3]), "y": Node(BITS, ["h", "c"], OR)}
        return to_pgmpy(nodes | gates)

    def test_a_row_that_cannot_occur_leaves_the_probability_but_not_the_interventions(self):
        analysis = hw.analyze(self.network(0))
        assert analysis.probability == pytest.approx(0.55)
        assert analysis.best_setting({"a": 0, "c": 0})["b"] == "1"
        assert analysis.gates().tolist() == ["OR", "a table that is not given in full"]
        assert analysis.caveats == ["Rows of 'h' are open."]
        for question in (analysis.importance, analysis.cut_sets, analysis.best_setting):
            refused(question, "Rows of 'h' are open")
        refused(lambda: analysis.value_at({"b": 1}), "Rows of 'h' are open")
        refused(lambda: hw.analyze(self.network(1e-30)).probability, "Rows of 'h' are open")

    def test_no_other_use_of_a_network_reads_a_placeholder(self, tmp_path):
        network, rows = self.network(0.5), pd.DataFrame({"y": ["0", "1"], "c": ["0", "1"]})
        (tmp_path / "rows.csv").write_text("a,b,c\n1,1,1\n1,1,0\n")
        refused(
            lambda: hw.predict_file(network, tmp_path / "rows.csv", tmp_path / "o.csv"), "line 3"
        )
        refused(lambda: hw.normalize(network, "y"), "are open")
        refused(lambda: hw.compare(network, network), "are open")
        refused(lambda: hw.NetworkDensity(network).fit(rows), "are open")
        hw.NetworkDensity(self.network(0)).fit(rows)

    def test_a_summed_out_cause_needs_its_prior(self):
        nodes = {"a": root(0.5), "b": with_open_rows([], [[0, 0]], [0])}
        oracle = hw.DoOracle(
            to_pgmpy(nodes | {"y": Node(BITS, ["a", "b"], AND)}), "y", inputs=["a"]
        )
        assert oracle({"a": 0}).tolist() == [[1, 0]]
        refused(lambda: oracle({"a": 1}), "Rows of 'b' are open")

    def test_copies_keep_the_mark_and_a_new_table_lifts_it(self):
        network = self.network(0.5)
        for copy in (network.copy().copy(), network.do(["c"]), pickle.loads(pickle.dumps(network))):
            refused(lambda: hw.analyze(copy).probability, "are open")  # noqa: B023
        names = dict.fromkeys("hab", BITS)
        network.add_cpds(TabularCPD("h", 2, OR.T, ["a", "b"], [2, 2], state_names=names))
        assert hw.analyze(network).probability == pytest.approx(1 - 0.25 * 0.9)


@pytest.mark.filterwarnings("ignore:UAI holds", "ignore:Open-PSA holds", "ignore:The file gives no")
class TestFiles:
    @pytest.mark.parametrize("suffix", ["bif", "xmlbif", "xdsl", "net.gz", "uai", "opsa"])
    def test_a_file_does_not_turn_placeholders_into_priors(self, learner, tmp_path, suffix):
        hw.write_network(learner.network_, path := tmp_path / f"y.{suffix}")
        analysis = hw.analyze(hw.read_network(path))
        refused(lambda: analysis.probability, "No prior was given")
        assert [*map(list, map(dict.values, analysis.priors.values()))] == [[0.9, 0.1]]

    @pytest.mark.parametrize(("suffix", "names"), [("bif", "ab"), ("uai", ["var_0", "var_1"])])
    def test_caveats_and_exclusions_survive(self, tmp_path, suffix, names):
        notes = Notes(caveats=("Check {}.",), noisy=True, excluded=({"a": 20, "b": "1"},))
        nodes = {"a": Node([10, 20], [], root(0.001).table), "b": root(0.5)}
        table = np.array([[1, 0], [0.9, 0.1], [0.8, 0.2], [0, 1]])
        network = to_pgmpy(nodes | {"y": Node(BITS, ["a", "b"], table, notes)})
        hw.write_network(network, path := tmp_path / f"y.{suffix}")
        with pytest.warns(hw.HiddenwoodWarning, match="small chance from none"):
            analysis = hw.analyze(hw.read_network(path))
        assert analysis.caveats[0] == f"Check {analysis.target!r}."
        assert analysis.value_at(analysis.best_setting()) == pytest.approx(0.2)
        assert list(analysis.best_setting()) == list(names)

    def test_the_first_version_of_the_notes_still_opens(self):
        network = hw.read_network(Path(__file__).parents[2] / "fixtures" / "network-notes-v1.bif")
        refused(lambda: hw.analyze(network).probability, "No prior was given for 'a'")
        analysis = hw.analyze(network, priors="examples")
        assert analysis.probability == pytest.approx(0.75 * 0.5 + 0.25 * 0.5 * 0.5)
        assert analysis.best_setting({"a": 0}) == {"a": "0", "b": "0"}
        assert analysis.caveats[:2] == ["Rows of 'spare' are open.", "Check 'y'."]

    def test_a_prior_that_is_typed_into_the_file_counts_and_a_damaged_note_is_refused(
        self, learner, tmp_path
    ):
        hw.write_network(learner.network_, path := tmp_path / "y.bif")
        edited = path.read_text().replace("table 0.5, 0.5", "table 0.8, 0.2")
        analysis = hw.analyze(hw.read_network(io.StringIO(edited)))
        assert analysis.probability == pytest.approx(1 - 0.96 * 0.9)
        damaged = path.read_text().replace('"placeholder"', "", 1)
        refused(lambda: hw.read_network(io.StringIO(damaged)), "line 1: .* damaged")
