"""A digest of a file's good rows, the same wherever its batches were cut.

Events record it, so its recipe is part of the log's format.
"""

import hashlib
import struct
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32

from forebay.schemas.columns import Array, bytes_of, present_in, steps


class Digest:
    """It guards against accidents, not forgery: the upload's SHA-256 does that."""

    def __init__(self) -> None:
        # Running checksums: the lines, then each column's values, lengths and nulls.
        self._sums: dict[tuple[int, str], int] = {}

    def add(self, columns: Sequence[pa.Array], lines: Array) -> None:
        self._feed(-1, "lines", lines.astype("<i8", copy=False))
        for number, column in enumerate(columns):
            if column.null_count:
                nulls = lines[~present_in(column)]
                self._feed(number, "nulls", nulls.astype("<i8", copy=False))
                column = column.drop_null()
            if not len(column):
                continue
            if pa.types.is_string(column.type):
                data, offsets = bytes_of(column)
                self._feed(number, "lengths", steps(offsets))
            elif pa.types.is_boolean(column.type):
                data = column.to_numpy(zero_copy_only=False)
            else:
                size = column.type.byte_width
                start = column.offset * size
                data = np.frombuffer(column.buffers()[1], np.uint8, len(column) * size, start)
            self._feed(number, "values", data)

    def __str__(self) -> str:
        whole = hashlib.sha256()
        for (number, part), checksum in sorted(self._sums.items()):
            whole.update(part.encode() + struct.pack("<iI", number, checksum))
        return whole.hexdigest()[:32]

    def _feed(self, column: int, part: str, data: Array) -> None:
        if len(data):
            before = self._sums.get((column, part), 0)
            self._sums[column, part] = crc32(np.ascontiguousarray(data).data, before)
