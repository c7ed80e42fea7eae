"""Typed Arrow columns to PostgreSQL's binary COPY format, with no Python per row.

A row is a field count, then a length and the bytes of each field. Whatever has one width in every
row is laid side by side in a NumPy matrix; one Arrow call then joins those runs with the rest.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forebay.projections.numeric_format import encode_numerics
from forebay.schemas.columns import (
    Array,
    at_each_byte,
    bytes_of,
    from_bytes,
    from_matrix,
    present_in,
    steps,
    to_mask,
)
from forebay.schemas.table_schema import DURATION, Field

HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
TRAILER = b"\xff\xff"

_EPOCH_DAYS = 10_957  # PostgreSQL counts from 2000, Arrow from 1970
_EPOCH_MICROSECONDS = _EPOCH_DAYS * 86_400_000_000
# For each fixed-width type: its NumPy type in Arrow, and what PostgreSQL subtracts from it.
_FIXED: dict[str, tuple[np.dtype[Any], int]] = {
    "integer": (np.dtype(np.int64), 0),
    "year": (np.dtype(np.int64), 0),
    "date": (np.dtype(np.int32), _EPOCH_DAYS),
    "time": (np.dtype(np.int64), 0),
    "datetime": (np.dtype(np.int64), _EPOCH_MICROSECONDS),
    "boolean": (np.dtype(np.uint8), 0),
}
_JSONB_VERSION = b"\x01"


class _Sparse(NamedTuple):
    """A field of fixed width that has nulls."""

    rows: Array
    values: Array


# Part of every row: the same bytes in each, one NumPy value for each, or a binary Arrow column.
Piece: TypeAlias = bytes | Array | _Sparse | pa.Array


def encode_rows(
    fields: Sequence[Field], columns: Sequence[pa.Array], load_number: int | None, lines: Array
) -> Array:
    """The rows' bytes. With a load number, `_load` and `_line` follow the fields."""
    if not len(lines):
        return np.empty(0, np.uint8)
    pieces: list[Piece] = [struct.pack(">h", len(fields) + (0 if load_number is None else 2))]
    for field, column in zip(fields, columns, strict=True):
        pieces += _field(field, column)
    if load_number is not None:
        pieces += [struct.pack(">iii", 4, load_number, 8), lines.astype(">i8")]
    runs = list(_runs(pieces, len(lines)))
    if len(runs) > 1:
        runs = [pc.binary_join_element_wise(*runs, b"", null_handling="replace")]
    return bytes_of(runs[0])[0]


def _field(field: Field, column: pa.Array) -> list[Piece]:
    if field.type in _FIXED:
        dtype, epoch = _FIXED[field.type]
        if field.type == "boolean":
            column = column.cast(pa.uint8())
        values = np.frombuffer(
            column.buffers()[1], dtype, len(column), column.offset * dtype.itemsize
        )
        if column.null_count:
            values = values.take(rows := np.flatnonzero(present_in(column)))
        values = (values - epoch if epoch else values).astype(dtype.newbyteorder(">"))
        if column.null_count:
            return [_Sparse(rows, values)]
        return [struct.pack(">i", dtype.itemsize), values]
    if field.type == "number":
        column = encode_numerics(column)
    elif field.type == "duration":
        column = _intervals(column)
    else:
        column = column.view(pa.binary())
        if field.column_type == "jsonb":
            column = pc.binary_join_element_wise(_JSONB_VERSION, column, b"")
    return _with_lengths(column)


def _with_lengths(values: pa.Array) -> list[Piece]:
    data, offsets = bytes_of(values)
    lengths = steps(offsets)
    if values.null_count:
        lengths[~present_in(values)] = -1
    elif lengths[0] and (lengths == lengths[0]).all():
        return [struct.pack(">i", lengths[0]), data.view(f"V{lengths[0]}")]
    return [lengths.astype(">i4"), values]


def _runs(pieces: Sequence[Piece], rows: int) -> Iterator[pa.Array]:
    """The pieces as binary columns, with neighbours of fixed width packed into one."""
    for pack, run in groupby(pieces, _packer):
        neighbours = list(run)
        yield from [pack(neighbours, rows)] if pack else neighbours


def _packer(piece: Piece) -> Callable[[Sequence[Any], int], pa.Array] | None:
    if isinstance(piece, _Sparse):
        return _pack_sparse
    return _pack if isinstance(piece, bytes | np.ndarray) else None


def _pack(run: Sequence[bytes | Array], rows: int) -> pa.Array:
    template = [piece if isinstance(piece, bytes) else bytes(piece.itemsize) for piece in run]
    row = b"".join(template)
    packed = bytearray(row) * rows
    start = 0
    for piece, filler in zip(run, template, strict=True):
        if not isinstance(piece, bytes):
            np.ndarray(rows, piece.dtype, packed, start, (len(row),))[:] = piece
        start += len(filler)
    return from_matrix(np.frombuffer(packed, np.uint8).reshape(rows, -1))


def _pack_sparse(run: Sequence[_Sparse], rows: int) -> pa.Array:
    """A null is a length of -1 alone. All begins as null, so that only values cost time."""
    sizes = np.full(rows, 4 * len(run), np.int32)
    for present, values in run:
        sizes[present] += values.itemsize
    offsets = np.zeros(rows + 1, np.int32)
    np.cumsum(sizes, out=offsets[1:])
    data, shifts = np.full(offsets[-1], 0xFF, np.uint8), offsets[:-1].astype(np.intp)
    for number, (present, values) in enumerate(run):
        if len(present):
            starts = shifts.take(present)
            at_each_byte(data[4 * number :], ">i4")[starts] = values.itemsize
            at_each_byte(data[4 * number + 4 :], values.dtype)[starts] = values
            shifts[present] = starts + values.itemsize
    return from_bytes(data, offsets)


def _intervals(text: pa.Array) -> pa.Array:
    parts = pc.extract_regex(text.fill_null("PT0S"), DURATION)

    def part(name: str, pad: Any = pc.ascii_lpad, width: int = 1) -> Array:
        return np.asarray(pad(parts.field(name), width, "0").cast(pa.int64()))

    encoded = np.empty(len(text), [("microseconds", ">i8"), ("days", ">i4"), ("months", ">i4")])
    sign = np.where(to_mask(pc.equal(parts.field("sign"), "-")), -1, 1)
    seconds = (part("hours") * 60 + part("minutes")) * 60 + part("seconds")
    encoded["microseconds"] = sign * (seconds * 1_000_000 + part("fraction", pc.ascii_rpad, 6))
    encoded["days"] = sign * (part("weeks") * 7 + part("days"))
    encoded["months"] = sign * (part("years") * 12 + part("months"))
    return from_matrix(encoded.view(np.uint8).reshape(len(text), -1), present_in(text))
