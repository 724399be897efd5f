import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from daskmm.store.rowsets import RowSet

SETS = st.sets(st.integers(0, 24))
ENDS = st.integers(0, 26)


def of(numbers):
    return RowSet.of(np.array(list(numbers), int))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(SETS, SETS, ENDS, ENDS)
def test_a_row_set_agrees_with_a_set(a, b, start, stop):
    rows, listed, probes = of(a), sorted(a), np.arange(27)
    assert (rows.numbers().tolist(), len(rows)) == (listed, len(a))
    assert [rows | of(b), rows & of(b), rows - of(b)] == [of(a | b), of(a & b), of(a - b)]
    assert rows.within(start, stop) == of(a & set(range(start, stop)))
    assert RowSet.between(start, stop) == of(range(start, stop))
    assert rows[start:stop] == of(listed[start:stop])
    assert rows.has(probes).tolist() == [probe in a for probe in probes]
    assert rows.places(probes).tolist() == np.searchsorted(listed, probes).tolist()
    assert [row for piece in rows.pieces(3) for row in piece.numbers()] == listed
