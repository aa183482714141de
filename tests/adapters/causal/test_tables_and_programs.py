import sys
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hiddenwood as hw
from tests.references import network_of

STRUCTURE = hw.Structure(
    {"y": ["h", "c"], "h": ["a", "b"]}, {"a": ["EU", "NA"], "y": ["dry", "wet"]}
)
TABLE = pd.DataFrame(product(["EU", "NA"], [0, 1], [0, 1]), columns=list("abc"))
TABLE["y"] = np.where((TABLE.a == "NA") & (TABLE.b == 1) | (TABLE.c == 1), "wet", "dry")
PROGRAM = """
import csv, sys
for row in csv.DictReader(sys.stdin):
    print(*row.values(), file=open(sys.argv[1], "a"))
    print("wet" if (row["a"] == "NA" and row["b"] == "1") or row["c"] == "1" else "dry")
"""


@pytest.mark.parametrize("target", ["y", STRUCTURE])
@pytest.mark.parametrize("form", ["states", "polars", "probabilities"])
def test_a_table_is_learned_whatever_its_form_and_other_columns(form, target):
    table = TABLE.assign(note=range(8)).sample(frac=1, random_state=0)
    if form == "polars":
        table = pl.from_pandas(table)
    elif form == "probabilities":
        wet = table.pop("y") == "wet"
        table = table.assign(**{"P(y=wet)": wet * 1.0, "P(y=dry)": ~wet * 1.0})
    learner = hw.FrugalExp(STRUCTURE, random_state=0).fit(hw.TableOracle(table, target))
    assert learner.predict(TABLE).tolist() == TABLE.y.tolist()
    assert learner.gates_ == {"h": "AND", "y": "OR"}


@pytest.mark.parametrize(
    ("last", "words"), [("EU,0,0,wet", "of line 2 has another answer"), ("EU,0,2,wet", "no state")]
)
def test_a_tables_file_is_refused_by_line(tmp_path, last, words):
    (tmp_path / "all.csv").write_text(TABLE.to_csv(index=False) + last)
    with pytest.raises(hw.InputError, match=words) as caught:
        hw.TableOracle(tmp_path / "all.csv", STRUCTURE)
    assert (caught.value.file, caught.value.line) == (str(tmp_path / "all.csv"), 10)


def test_a_setting_that_the_table_lacks_is_named():
    with pytest.raises(hw.InputError, match=r"lacks {'a': 'EU', 'b': 0, 'c': 0}"):
        hw.TableOracle(TABLE[1:], "y")(TABLE)


def test_a_program_is_sent_a_setting_again_only_to_check_the_file(tmp_path):
    def oracle():
        command = [sys.executable, "-c", PROGRAM, tmp_path / "asked"]
        return hw.CommandOracle(command, STRUCTURE, answers=tmp_path / "answers.csv")

    first, wanted = oracle(), (TABLE.y == "wet").tolist()
    assert first(TABLE.iloc[[0, 1, 1]])[:, 1].tolist() == [0, 1, 1]
    assert first(TABLE[:5])[:, 1].tolist() == wanted[:5]
    assert (first.known, len((second := oracle()).known)) == (None, 5)
    assert second(TABLE)[:, 1].tolist() == wanted
    assert len((tmp_path / "asked").read_text().splitlines()) == 8 + 5


def test_natural_examples_stay_near_the_likeliest_states():
    names = [f"x{i}" for i in range(8)]
    rng = np.random.default_rng(0)
    network = network_of({"y": names}, dict.fromkeys([*names, "y"], ("p", "q")), rng)
    likeliest = {name: "pq"[network.get_cpds(name).values.argmax()] for name in names}
    moved = (hw.draw_examples(network, 4000, random_state=0) != pd.Series(likeliest)).mean(axis=1)
    assert moved.mean() == pytest.approx(0.98 / np.log(50), abs=0.02)  # log-uniform on [0.02, 1]
    assert (moved.min(), moved.max()) == (0, 1)
    uniform = hw.draw_examples(STRUCTURE, 4000, random_state=0)
    assert (uniform.a == "NA").mean() == pytest.approx(0.5, abs=0.03)


def test_a_survey_gives_each_nodes_size_and_its_shared_cause():
    parents = {"y": ["g", "h"], "g": ["a", "u"], "h": ["k", "u"], "k": ["b", "c"]}
    network = network_of(parents, dict.fromkeys("abcukghy", (0, 1)), np.random.default_rng(0))
    found = hw.survey(network)
    assert found.shared_cause.dropna().to_dict() == {"y": "u"}
    assert found.inputs.to_dict() == {"g": 2, "k": 2, "h": 3, "y": 4}
    assert found.hidden["h"] == 1
