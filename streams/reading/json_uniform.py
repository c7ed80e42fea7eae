"""The fast way through JSON records that a program wrote: the same keys, spelled the same way.

msgspec makes a Python object of every value, which takes three times as long and holds the GIL.
Here the first record is the pattern. The others must match it byte for byte around their values,
and each value must be a valid scalar. Anything else is left to msgspec.
"""

import re
from itertools import chain, pairwise

import numpy as np
import pyarrow.compute as pc

from forebay.schemas.columns import (
    Array,
    Shapes,
    bytes_of,
    keep_only,
    only_plain_integers,
)
from forebay.streams.reading.json_columns import QUOTE, RawColumn, cut_column, value_spans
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

    # What lies between two values stands at a fixed distance from the key's colon.
    marks_by_key = np.ascontiguousarray(marks.reshape(rows, width).T)
    edges = [0, *chain.from_iterable(members.values()), len(first)]
    anchors = [*marks_by_key, spans.ends]
    fillers: list[tuple[Array, int]] = []
    for anchor, start, end in zip(anchors, edges[::2], edges[1::2], strict=True):
        starts = anchor + int(spans.starts[0] + start - anchor[0])
        if not _all_spell(data, starts, first[start:end]):
            return None
        fillers.append((starts, end - start))
    if (fillers[0][0] != spans.starts).any():
        return None

    columns = {}
    for key, ((before, size), (ends, _)) in zip(members, pairwise(fillers), strict=True):
        starts = before + size
        sizes, quoted = ends - starts, array.take(starts, mode="clip") == QUOTE
        if (sizes <= quoted).any() or (
            quoted.any() and (quoted & (array.take(ends - 1) != QUOTE)).any()
        ):
            return None
        columns[key] = cut_column(data, starts, ends)
    return columns if all(map(_is_valid, columns.values())) else None


def _all_spell(data: bytes, starts: Array, text: bytes) -> bool:
    """Whether the text stands at each of the places, which are in order."""
    everywhere: Array = np.ndarray(len(data) - len(text) + 1, f"V{len(text)}", data, strides=(1,))
    return bool(starts[-1] < len(everywhere) and everywhere[starts].tobytes() == text * len(starts))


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
