"""Masks are read from Arrow's bits, wherever in a byte a column starts."""

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from forebay.schemas.columns import present_in, to_mask


@given(st.lists(st.booleans() | st.none(), max_size=40), st.integers(0, 40), st.integers(0, 40))
def test_masks_of_a_slice(flags, start, stop):
    column, expected = pa.array(flags, pa.bool_())[start:stop], flags[start:stop]

    assert to_mask(column).tolist() == [flag is True for flag in expected]
    assert present_in(column).tolist() == [flag is not None for flag in expected]
