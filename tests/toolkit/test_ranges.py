"""Ranges of numbers, alone and in a structure."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import hiddenwood as hw

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_steps_are_the_numbers_that_people_type():
    fever = hw.Range(34, 42, step=0.1)
    typed = np.array([float(Decimal(340 + tenths) / 10) for tenths in range(81)])
    assert fever.nearest(typed + 0.04).tolist() == typed.tolist()
    assert fever.holds(typed.astype(np.float32)).all()
    assert not fever.holds(np.array([33.9, 36.35, 42.1, np.nan])).any()


def test_an_end_that_is_no_step_is_not_reached():
    assert hw.Range(0, 10, step=4).nearest(np.array([10.0])).tolist() == [8]


@pytest.mark.parametrize(
    "given", [hw.Range(-1.5, 2e20), hw.Range(None, 0.3), hw.Range(0, None), hw.Range(1, 9, step=2)]
)
def test_a_range_reads_back_from_its_text(given):
    assert hw.Range.from_text(str(given)) == given
    assert hw.Range.from_text(repr(given)) == given


@pytest.mark.parametrize("args", [(2, 1), ("1", 2), (0, np.nan), (0, 1, 0), (0, None, 1)])
def test_a_senseless_range_is_refused(args):
    with pytest.raises(hw.InputError, match="Range"):
        hw.Range(*args)


def test_a_structure_file_keeps_its_ranges(tmp_path):
    structure = hw.read_structure(FIXTURES / "structure-v3.yaml")
    assert structure.ranges == {
        "heat": hw.Range(60, 120, step=2.5),
        "hours": hw.Range(0.5, 8),
        "yield": hw.Range(0, None),
    }
    assert structure.is_numeric
    hw.write_structure(structure, tmp_path / "again.json")
    assert hw.read_structure(tmp_path / "again.json") == structure


@pytest.mark.parametrize("spec", [(30.0, 160.0), float, hw.Range(0, None)])
def test_an_input_that_is_meant_as_a_range_is_told_how(spec):
    with pytest.raises(hw.InputError, match=r"'pulse'.*hw\.Range"):
        hw.Structure.unwired({"pulse": spec, "score": float}, "score")
