"""A small sample of a file's rows, the same whatever their order, to recognise a resent file."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from forebay.schemas.columns import Array, bytes_of, present_in, steps

SIZE = 256

_ODD = np.uint64(0x9E3779B97F4A7C15)
_LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


class Sketch:
    """The least hashes of the rows. Two files that share rows pick the same ones."""

    def __init__(self, stored: bytes = b"") -> None:
        self._hashes: Array = np.frombuffer(stored, "<u8")

    def __bytes__(self) -> bytes:
        return self._hashes.astype("<u8").tobytes()

    def add(self, columns: Sequence[pa.Array], rows: int) -> None:
        hashes = np.zeros(rows, np.uint64)
        for column in columns:
            hashes += _words(column)
            hashes *= _ODD
            hashes ^= hashes >> np.uint64(29)
        if len(self._hashes) == SIZE:
            hashes = hashes[hashes < self._hashes[-1]]
        self._hashes = np.union1d(self._hashes, hashes)[:SIZE]

    def mostly_repeats(self, earlier: "Sketch") -> bool:
        """Whether over half of its rows are among the earlier file's."""
        comparable = self._hashes
        if len(earlier._hashes) == SIZE:
            comparable = comparable[comparable <= earlier._hashes[-1]]
        return bool(2 * np.isin(comparable, earlier._hashes).sum() > len(comparable))


def _words(column: pa.Array) -> Array:
    """Eight bytes for each value. Text counts by its length and its two ends."""
    if not pa.types.is_string(column.type):
        if pa.types.is_boolean(column.type):
            column = column.cast(pa.uint8())
        size = column.type.byte_width
        values = np.frombuffer(
            column.buffers()[1] or b"", f"u{size}", len(column), column.offset * size
        )
        return values * present_in(column) if column.null_count else values
    data, offsets = bytes_of(column)
    lengths = steps(offsets) * present_in(column)
    padded = np.concatenate((data, np.zeros(8, np.uint8)))
    words: Array = np.ndarray(len(data) + 1, "<u8", padded, strides=(1,))
    result = (words[offsets[:-1]] & _LOW_BYTES.take(lengths, mode="clip")) + lengths.astype(
        np.uint64
    )
    if len(lengths) and lengths.max() > 8:
        result += words[np.maximum(offsets[1:] - 8, 0)] * (lengths > 8) * _ODD
    return np.asarray(result)
