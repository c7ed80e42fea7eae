"""The fast way through JSON records that a program wrote: the same keys, spelled the same way.

msgspec makes a Python object of every value, which takes three times as long and holds the GIL.
Here the first record is the pattern. The others must match it byte for byte around their values,
and each value must be a valid scalar. Anything else is left to msgspec.
"""

import re

import numpy as np
import pyarrow.compute as pc

from forebay.schemas.columns import (
    Array,
    Shapes,
    bytes_of,
    from_bytes,
    keep_only,
    only_plain_integers,
)
from forebay.streams.reading.json_columns import QUOTE, RawColumn, cut_columns, value_spans
from forebay.streams.reading.json_records import Spans

_COLON = ord(":")
_SCALAR = re.compile(rb"|true|false|null|-?(0|9+)(\.9+)?([eE][-+]?[09]+)?")
_STRING_TEXT = (
    r'^([^"\\\x00-\x1f]|\\["\\/bfnrt]'
    r"|\\u(?i:[0-9a-ce-f][0-9a-f]{3}|d[0-7][0-9a-f]{2})"
    r"|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2}))*$"  # surrogates only in pairs
)


def uniform_columns(data: bytes, spans: Spans) -> dict[str, RawColumn] | None:
    first = data[spans.starts[0] : spans.ends[0]]
    members = value_spans(first)
    if not members or any(first[start] in b"[{" for start, _ in members.values()):
        return None
    array = np.frombuffer(data, np.uint8, int(spans.ends[-1]))
    colons = np.flatnonzero(array == _COLON).astype(np.int32)
    marks = colons[array.take(colons - 1) == QUOTE]
    before = array.take(marks - 2)  # to tell a key's end from a string that starts with a colon
    if (opens_value := (before == _COLON) | (before == ord(" "))).any():
        marks = marks[~opens_value]
    rows, width = len(spans.starts), len(members)
    if len(marks) != rows * width:
        return None

    # Each row: its start, each value's start and end, its end. They lie at fixed distances from
    # the key's colon, or for the last value's end, from the record's end.
    marks = marks.reshape(rows, width)
    starts, ends = (
        np.array(side) + spans.starts[0] for side in zip(*members.values(), strict=True)
    )
    bounds = np.empty((rows, 2 * width + 2), np.int32)
    bounds[:, 0], bounds[:, -1] = spans.starts, spans.ends
    bounds[:, 1:-1:2] = marks + (starts - marks[0])
    bounds[:, 2:-2:2] = marks[:, 1:] + (ends[:-1] - marks[0, 1:])
    bounds[:, -2] = spans.ends + (ends[-1] - spans.ends[0])
    sizes = np.diff(bounds)
    if sizes[:, 1::2].min() < 1 or (sizes[:, 0] != sizes[0, 0]).any():
        return None
    slots = np.arange(bounds.size, dtype=np.int32)[::2]
    around = bytes_of(from_bytes(data, bounds.reshape(-1)).take(slots))[0].reshape(rows, -1)
    if not (around == around[0]).all():
        return None

    value_starts, value_ends = bounds[:, 1:-1:2], bounds[:, 2::2]
    closed = (array.take(value_ends - 1) == QUOTE) & (sizes[:, 1::2] > 1)
    if ((array.take(value_starts) == QUOTE) != closed).any():
        return None
    columns = cut_columns(data, value_starts, value_ends)
    return dict(zip(members, columns, strict=True)) if all(map(_is_valid, columns)) else None


def _is_valid(column: RawColumn) -> bool:
    quoted: Array = column.first_bytes == QUOTE
    if quoted.any():
        data, _ = bytes_of(strings := keep_only(column.text, quoted))
        special = ((data < 0x20) | (data == QUOTE) | (data == ord("\\"))).any()
        if special and pc.match_substring_regex(strings, _STRING_TEXT).false_count:
            return False
    if quoted.all() or only_plain_integers(column.text):
        return True
    shapes = Shapes(keep_only(column.text, ~quoted), leading_zeros=True)
    return all(map(_SCALAR.fullmatch, shapes.distinct))
