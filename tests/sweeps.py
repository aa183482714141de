"""Long sweeps. `make test-all` runs them whole, and `make test` a part of each."""

import math

import pytest
from hypothesis import settings

ALL_EXAMPLES, FEW_EXAMPLES = 30, 8  # of a property, by default


def is_brief():
    return settings.default.max_examples < ALL_EXAMPLES


def examples(count):
    """For a property that needs another number of examples than the default."""
    share = settings.default.max_examples / ALL_EXAMPLES
    return settings(max_examples=max(2, math.ceil(count * share)))


def sweep(cases, *quick):
    """The cases, all slow but those at the `quick` places; by default, the first."""
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]),
            marks=() if place in (quick or (0,)) else pytest.mark.slow,
        )
        for place, case in enumerate(cases)
    ]
