"""Plain decimal text as PostgreSQL's binary `numeric`, digit for digit: 1.50 stays 1.50.

A numeric is a header, then digits in base 10,000 that are aligned on the point. PostgreSQL strips
zeros from both ends, so numbers of any spelling can be padded to one width and made together.
"""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forebay.schemas.columns import (
    ZERO,
    Array,
    Selection,
    at_each_byte,
    bytes_of,
    from_matrix,
    merge,
    present_in,
)

_NEGATIVE = 0x4000
# Numbers with up to so many digits are made together, so that a long one does not widen the rest.
_SIZE_CLASSES = (40, 200)


def encode_numerics(text: pa.Array) -> pa.Array:
    """Takes `-1234.50` or `1.2e-7`, as validation writes them."""
    if text.null_count:
        known = np.flatnonzero(present_in(text))
        return merge([(known, encode_numerics(text.take(known)))] if len(known) else [], len(text))
    data, offsets = bytes_of(text)
    starts, ends = offsets[:-1], offsets[1:]
    exponents = np.zeros(len(text), np.int32)
    if data.max() > ord("9"):
        marks = np.flatnonzero(data > ord("9"))
        rows, ends = _rows_of(marks, offsets), ends.copy()
        ends[rows] = marks
        marked = text.take(np.arange(len(text))[rows])
        written = pc.replace_substring_regex(marked, r".*[eE]\+?", "")
        exponents[rows] = written.cast(pa.int32()).to_numpy()

    is_point = data == ord(".")
    points = np.flatnonzero(is_point)
    rows = _rows_of(points, offsets)
    has_point, decimals = np.zeros((2, len(text)), np.int32)
    has_point[rows], decimals[rows] = 1, ends[rows] - points - 1
    negative = data.take(starts) == ord("-")
    counts = ends - starts - negative - has_point
    firsts = starts + negative + has_point - np.cumsum(has_point, dtype=np.int32)
    # What follows a number is masked, but has to be there to be read.
    digits = np.concatenate(
        (np.zeros(3, np.uint8), data[~is_point] - ZERO, np.zeros(counts.max() + 6, np.uint8))
    )
    parts = (firsts + 3, counts, decimals - exponents, negative)
    if counts.max() <= _SIZE_CLASSES[0]:
        return _encode(digits, *parts)
    classes = np.searchsorted(_SIZE_CLASSES, counts)
    groups = [np.flatnonzero(classes == each) for each in np.unique(classes)]
    return merge([(g, _encode(digits, *(part[g] for part in parts))) for g in groups], len(text))


def _rows_of(places: Array, offsets: Array) -> Selection:
    """The rows in which bytes lie that no row has twice."""
    if len(places) == len(offsets) - 1:
        return slice(None)
    return np.searchsorted(offsets, places, "right") - 1


def _encode(
    digits: Array, firsts: Array, counts: Array, scales: Array, negative: Array
) -> pa.Array:
    """Each number is `counts` digits from `firsts`, of which `scales` lie after the point."""
    padding = (scales - counts) & 3  # the zeros in front that align it
    groups = (int((padding + counts).max()) + 3) // 4
    width = 4 * groups
    fours = at_each_byte(digits, f"V{width}")[firsts - padding].view("<u4")
    fours &= _masks(width).take(4 * counts + padding).view("<u4")
    # Four digits lie in one word: pairs are added up, and then the two pairs.
    twos = (fours * 10 + (fours >> 8)) & 0x00FF00FF

    encoded = np.empty((len(firsts), 4 + groups), ">i2")
    encoded[:, 0] = groups
    encoded[:, 1] = ((padding + counts - scales) >> 2) - 1
    encoded[:, 2] = negative * np.int16(_NEGATIVE)
    encoded[:, 3] = np.maximum(scales, 0)
    values = (twos * 100 + (twos >> 16)).astype(">i2")
    encoded[:, 4:].view(f"V{2 * groups}")[:, 0] = values.view(f"V{2 * groups}")
    return from_matrix(encoded.view(np.uint8))


@lru_cache(maxsize=16)
def _masks(width: int) -> Array:
    """At `4 * count + padding`: the bytes that keep `count` digits after `padding` others."""
    count, padding, place = np.ogrid[: width + 1, :4, :width]
    kept = (place >= padding) & (place < padding + count)
    return (kept * np.uint8(0xFF)).view(f"V{width}").reshape(-1)
