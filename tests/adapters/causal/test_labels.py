"""An index or a column's name wins over position, and no node's column is passed over."""

from contextlib import nullcontext
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hiddenwood as hw

STRUCTURE = hw.Structure({"y": ["h", "c"], "h": ["a", "b"]}, {"y": ["no", "yes"]})
EVERY = pd.DataFrame(product("01", repeat=3), columns=list("abc"))


def outcome(settings):
    on = settings[list("abc")] == "1"
    return (on.a & on.b | on.c).map({False: "no", True: "yes"})


def chances(settings, yes, no):
    wet = (outcome(settings) == "yes") * 1.0
    return pd.DataFrame({yes: wet, no: 1 - wet})


@pytest.mark.parametrize(
    "oracle",
    [
        lambda s: outcome(s.sort_values(["c", "b"])),
        lambda s: outcome(s).set_axis(pd.MultiIndex.from_frame(s)).sort_index(ascending=False),
        lambda s: chances(s, "P(y=yes)", "P(y=no)")[::-1],
        lambda s: chances(s, "yes", "no").to_dict("records"),
        lambda s: pl.from_pandas(chances(s, "p_yes", "p_no")),
        lambda s: s.assign(y=outcome(s).str.upper()),
        hw.TableOracle(
            EVERY.assign(y=outcome(EVERY)), hw.Structure({"y": list("abc")}, {"y": ["yes", "no"]})
        ),
    ],
)
def test_an_oracles_answers_go_by_their_labels(oracle):
    learner = hw.FrugalExp(STRUCTURE, random_state=0).fit(oracle, EVERY)
    assert learner.predict(EVERY).tolist() == outcome(EVERY).tolist()


def test_columns_that_count_down_are_not_read_by_position():
    def oracle(settings):
        return chances(settings, "p1", "p0")

    numbered = hw.FrugalExp(hw.Structure(STRUCTURE.parents), random_state=0).fit(oracle, EVERY)
    assert numbered.predict({"a": 0, "b": 0, "c": 1}).tolist() == ["1"]
    with pytest.raises(hw.OracleError, match="must be named"):
        hw.FrugalExp(STRUCTURE).fit(oracle)


def test_outcomes_go_by_their_index():
    settings = pd.concat([EVERY] * 10).set_axis(range(500, 580))
    shuffled = outcome(settings).sort_values()
    learner = hw.LatentLearner(STRUCTURE, random_state=0).fit(settings, shuffled)
    assert learner.predict(EVERY).tolist() == outcome(EVERY).tolist()
    study = hw.Study(STRUCTURE)
    study.tell(settings, shuffled)
    assert study.trials().y.tolist() == outcome(settings).tolist()


def test_a_column_for_a_node_that_is_no_input_is_refused():
    learner = hw.FrugalExp(STRUCTURE, random_state=0).fit(outcome, EVERY)
    for use in (learner.predict, hw.DoOracle(learner.network_, "y")):
        with pytest.raises(hw.InputError, match="'h'"):
            use(EVERY.assign(h="1"))
    with pytest.raises(hw.InputError, match="'h' has no state 'warm'"):  # a state would be evidence
        hw.Study(STRUCTURE).tell(EVERY.assign(h="warm"), outcome(EVERY))


def test_an_extra_key_does_not_multiply_a_setting():
    learner = hw.FrugalExp(STRUCTURE, random_state=0).fit(outcome, EVERY)
    found = learner.predict_proba({"a": 0, "b": 0, "c": 1, "tags": ["x", "y"]})
    np.testing.assert_array_equal(found, [[0, 1]])


def test_a_workbooks_percentages_are_their_states_and_a_misspelt_header_is_named(tmp_path):
    states = {"salt": ["0.5%", "7%", "100%"]}
    study = hw.Study(hw.Structure({"y": ["salt"]}, states))
    pd.DataFrame({"salt": [0.07, 1, 0.005], "y": 1}).to_excel(tmp_path / "log.xlsx", index=False)
    study.tell(tmp_path / "log.xlsx")
    assert study.trials().salt.tolist() == ["7%", "100%", "0.5%"]
    for table, named in ({"Salt": "7%", "y": 1}, "'Salt'"), ({"salt": "7%", "Y": 1}, "'Y'"):
        with pytest.raises(hw.InputError, match=f"The table has {named}"):
            study.tell([table])


def test_a_bare_number_that_fits_two_percentages_is_refused():
    study = hw.Study(hw.Structure({"y": ["salt"]}, {"salt": ["0%", "0.5%", "1%", "50%", "100%"]}))
    for cell in 0.5, 1, 50:
        with pytest.raises(hw.InputError, match="has no state"):
            study.tell([{"salt": cell, "y": 1}])
    study.tell([{"salt": cell, "y": 1} for cell in ("0,5%", "50.00 %", 0.01, 0)])
    assert study.trials().salt.tolist() == ["0.5%", "50%", "1%", "0%"]


@pytest.mark.parametrize(
    ("states", "names"),
    [
        (["0", "1"], ["P(y=0)"]),
        (["ok", "failed"], ["fail", "success"]),
        (["ok", "failed"], ["failed", "other"]),
        (["1", "0"], ["p0", "p1"]),
    ],
)
def test_columns_whose_names_leave_the_states_in_doubt_are_refused(states, names):
    structure = hw.Structure(STRUCTURE.parents, {"y": states})
    with pytest.raises(hw.OracleError, match="must be named"):
        hw.FrugalExp(structure).fit(lambda s: chances(s, names[0], [*names, "?"][1])[names])


@pytest.mark.parametrize("names", [("column_0", "column_1"), ("other", "yes")])
def test_columns_in_the_order_of_the_states_need_not_name_them_all(names):
    learner = hw.FrugalExp(STRUCTURE, random_state=0)
    learner.fit(lambda s: chances(s, names[1], names[0])[list(names)], EVERY)
    assert learner.predict(EVERY).tolist() == outcome(EVERY).tolist()


def test_a_column_for_the_target_may_not_contradict_the_other_outcomes():
    table = EVERY.assign(y=outcome(EVERY))
    agreeing = table.join(chances(EVERY, "P(y=yes)", "P(y=no)"))
    assert hw.TableOracle(agreeing, STRUCTURE)(EVERY)[:, 1].tolist() == [*(table.y == "yes")]
    with pytest.raises(hw.InputError, match="row 1: the column 'y' contradicts"):
        hw.TableOracle(table.join(chances(EVERY, "P(y=no)", "P(y=yes)")), STRUCTURE)
    for take in hw.Study(STRUCTURE).tell, hw.LatentLearner(STRUCTURE).fit:
        with pytest.raises(hw.InputError, match="row 2: the column 'y' contradicts"):
            take(table, ["no"] * 8)


@pytest.mark.parametrize(
    ("answer", "is_usable"),
    [
        ([0.333] * 3, True),
        ([0.1667, 0.1667, 0.6667], True),
        ([0.332] * 3, False),
        ([0.3331] * 3, False),
    ],
)
def test_a_sum_may_miss_1_by_what_its_rounding_explains(answer, is_usable):
    table = EVERY.assign(**{f"P(y={state})": chance for state, chance in enumerate(answer)})
    with nullcontext() if is_usable else pytest.raises(hw.InputError, match="sum to 1"):
        found = hw.TableOracle(table, hw.Structure(STRUCTURE.parents, {"y": 3}))(EVERY)
        np.testing.assert_allclose(found[0], np.divide(answer, sum(answer)))


def test_whole_levels_among_fractions_are_floats_to_an_oracle_only():
    structure = hw.Structure({"y": ["t"]}, {"t": [0.5, 1, 2], "y": float})
    learner = hw.FrugalExp(structure, random_state=0).fit(lambda s: np.exp(s.t))
    np.testing.assert_allclose(learner.predict({"t": [0.5, 2]}), np.exp([0.5, 2]))
    assert set(learner.log_.t.map(str)) == {"0.5", "1", "2"}
