from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hiddenwood.chains import Counting, as_one_table, through_chain


@given(st.data(), st.integers(1, 7))
def test_a_chain_spells_the_table_of_any_counting_gate(data, n):
    negated, truth = (tuple(data.draw(st.booleans()) for _ in range(size)) for size in (n, n + 1))
    rows = np.array(list(product([0, 1], repeat=n)))
    wanted = [truth[sum(a != b for a, b in zip(row, negated, strict=True))] for row in rows]
    gate = Counting(negated, truth)
    for table in (gate.table(), as_one_table(gate.chain()), through_chain(gate.chain(), rows)):
        assert table[:, 1].tolist() == wanted
    for found in filter(None, (Counting.of(gate.chain()), Counting.of([gate.table()]))):
        assert found.table()[:, 1].tolist() == wanted


@given(st.data(), st.sampled_from([3, 35, 200]))
def test_a_k_of_n_gate_is_recognised_at_any_width(data, n):
    k = data.draw(st.sampled_from([1, 2, n // 2 + 1, n]))
    negated = np.random.default_rng(data.draw(st.integers(0, 9))).random(n) < 0.3
    gate = Counting(tuple(negated.tolist()), tuple(count >= k for count in range(n + 1)))
    assert Counting.of(gate.chain()) == gate
    assert gate.at_least == k
    assert max(link.shape[1] for link in gate.chain()) <= min(k, n - k + 1) + 1


def test_other_gates_are_not_taken_for_counting_ones():
    assert Counting.of([np.eye(2)[[0, 0, 0, 1, 1, 1, 1, 1]]]) is None
    assert Counting.of([np.array([[1, 0], [0.1, 0.9]])]) is None
