"""Arrow columns seen as NumPy arrays, for the vectorised work on either side of validation."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]
# Some of a column's rows: their indexes, or a slice for all of them.
Selection: TypeAlias = Array | slice

SAFE_DIGITS = 18  # so many always fit a 64-bit integer
ZERO, NINE = np.uint8(ord("0")), np.uint8(ord("9"))


def bytes_of(text: pa.Array) -> tuple[Array, Array]:
    """A text or binary column's bytes, and the offsets of its values within them."""
    _, offsets_buffer, data_buffer = text.buffers()
    offsets = np.frombuffer(offsets_buffer, np.int32, len(text) + 1, text.offset * 4)
    first, last = int(offsets[0]), int(offsets[-1])
    if first:
        offsets = offsets - first
    if first == last:
        return np.empty(0, np.uint8), offsets
    return np.frombuffer(data_buffer, np.uint8, last - first, first), offsets


def steps(offsets: Array) -> Array:
    """Each value's length. `np.diff` takes ten times as long to begin."""
    lengths: Array = offsets[1:] - offsets[:-1]
    return lengths


def from_bytes(data: Array | bytes, offsets: Array, present: Mask | None = None) -> pa.Array:
    """The reverse of `bytes_of`: a binary column on the same memory."""
    validity = None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
    buffers = [validity, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def from_matrix(matrix: Array, present: Mask | None = None) -> pa.Array:
    """A binary column with a value for each row of a matrix of bytes."""
    rows, width = matrix.shape
    offsets = np.arange(rows + 1, dtype=np.int32) * width
    return from_bytes(np.ascontiguousarray(matrix).reshape(-1), offsets, present)


def at_each_byte(data: Array, dtype: DTypeLike) -> Array:
    """The same memory as overlapping values, of which one starts at every byte."""
    return np.ndarray(len(data) - np.dtype(dtype).itemsize + 1, dtype, data, strides=(1,))


def to_mask(flags: pa.Array) -> Mask:
    """Null counts as false."""
    values = _bits(flags, buffer=1)
    return values & present_in(flags) if flags.null_count else values


def present_in(column: pa.Array) -> Mask:
    if column.null_count in (0, len(column)):
        return np.full(len(column), not column.null_count)
    return _bits(column, buffer=0)


def _bits(column: pa.Array, buffer: int) -> Mask:
    """Arrow's own conversion takes a bit at a time, and twenty times as long."""
    skipped, start = divmod(column.offset, 8)
    packed = np.frombuffer(column.buffers()[buffer] or b"", np.uint8)[skipped:]
    return np.unpackbits(packed, count=start + len(column), bitorder="little")[start:].view(bool)


def keep_only(text: pa.Array, kept: Mask) -> pa.Array:
    """The text column with null wherever `kept` is false."""
    return text if kept.all() else text.take(pa.array(np.arange(len(text)), mask=~kept))


def empty_as_null(text: pa.Array) -> pa.Array:
    data, offsets = bytes_of(text)
    return from_bytes(data, offsets, present_in(text) & (steps(offsets) > 0)).view(pa.string())


def merge(pieces: Sequence[tuple[Selection, pa.Array]], length: int) -> pa.Array:
    """One binary column from the values for several selections; other rows are null."""
    if len(pieces) == 1 and isinstance(pieces[0][0], slice):
        return pieces[0][1]
    order = np.zeros(length, np.int32)
    start = 1
    for rows, values in pieces:
        order[rows] = np.arange(start, start + len(values), dtype=np.int32)
        start += len(values)
    pool = pa.concat_arrays([pa.nulls(1, pa.binary()), *(values for _, values in pieces)])
    return pool.take(order)


def whole_numbers(digits: Array, dtype: type[np.integer] = np.int32) -> Array:
    """The number that each row of a matrix of ASCII digits spells."""
    numbers = (digits[:, 0] - ZERO).astype(dtype)
    for place in range(1, digits.shape[1]):
        numbers *= 10
        numbers += digits[:, place] - ZERO
    return numbers


def only_plain_integers(text: pa.Array) -> bool:
    """Digits alone, with no leading zero: the commonest case, which needs no look at shapes."""
    data, offsets = bytes_of(text)
    if not len(data):
        return True
    if data.min() < ord("0") or data.max() > ord("9"):
        return False
    lengths = steps(offsets)
    leading_zero = (data.take(offsets[:-1], mode="clip") == ZERO) & (lengths > 1)
    return bool(lengths.max() <= SAFE_DIGITS and not leading_zero.any())


class Shapes:
    """A text column grouped by shape: its values with every digit written as 9.

    A million numbers or dates have only a few shapes. So Python's regular expressions study each
    shape once, and NumPy then takes the digits from known places. Null has the empty shape.
    """

    def __init__(self, text: pa.Array, *, leading_zeros: bool = False) -> None:
        self.text = text
        data, offsets = self._data, self._offsets = bytes_of(text)
        digit = data - ZERO <= 9
        if leading_zeros:
            digit &= ~_leading_zeros(data, offsets, digit)
        shaped = data + (NINE - data) * digit.view(np.uint8)

        first = shaped[: offsets[1] if len(text) else 0].tobytes()
        same_length = (steps(offsets) == len(first)).all()
        if same_length and shaped.tobytes() == first * len(text):
            self.distinct: list[bytes] = [first]
            self.counts: list[int] = [len(text)]
            self._index = np.zeros(len(text), np.uint8)
        else:
            encoded = from_bytes(shaped, offsets).dictionary_encode()
            self.distinct = encoded.dictionary.to_pylist()
            self._index = encoded.indices.to_numpy()
            self.counts = np.bincount(self._index).tolist()

    def spread(self, per_shape: Sequence[Any]) -> Array:
        """For each row, the entry of its shape."""
        return np.asarray(per_shape).take(self._index)

    def groups(self, wanted: Sequence[object]) -> Iterator[tuple[int, Selection, Array]]:
        """For each shape whose entry is true: its number, its rows, their bytes as a matrix."""
        if len(self.distinct) == 1:
            if wanted[0]:
                yield 0, slice(None), self._data.reshape(len(self.text), len(self.distinct[0]))
            return
        if not any(wanted):
            return
        small = self._index.astype(np.min_scalar_type(len(self.distinct)))  # sorts by radix
        order = np.argsort(small, kind="stable")
        data, offsets = bytes_of(from_bytes(self._data, self._offsets).take(order))
        end = 0
        for number, count in enumerate(self.counts):
            start, end = end, end + count
            if wanted[number]:
                matrix = data[offsets[start] : offsets[end]].reshape(count, -1)
                yield number, order[start:end], matrix


def _leading_zeros(data: Array, offsets: Array, digit: Mask) -> Mask:
    starts_number = np.ones(len(data) + 1, bool)
    starts_number[1:] = ~(digit | (data == ord(".")) | (data == ord(",")))
    starts_number[offsets] = True
    return np.asarray(starts_number[:-1] & (data == ZERO))
