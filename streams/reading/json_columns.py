"""JSON objects to columns of text. msgspec finds each value, and no number is ever parsed."""

from collections.abc import Iterable, Sequence
from itertools import chain
from types import GenericAlias
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from forebay.schemas.columns import Mask, bytes_of, from_bytes, merge, to_mask
from forebay.streams.reading.context import Context

MEMBERS = msgspec.json.Decoder(dict[str, Raw])
_NULL = Raw(b"null")
_STRINGS = msgspec.json.Decoder(list[str])

Values = Sequence[Raw]


class Keys:
    """The keys that a file has shown so far, and a decoder of objects that have no others."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.names: dict[str, None] = {}
        self._kind: type[Any] | None = None

    def decode_all(self, text: bytes | memoryview) -> list[Values] | None:
        """An array or lines of objects, the quick way. None if a key is new, or on a fault."""
        if self._kind is None:
            return None
        try:
            if text[:1] == b"[":
                objects = msgspec.json.decode(text, type=GenericAlias(list, self._kind))
            else:
                objects = msgspec.json.Decoder(self._kind).decode_lines(text)
        except msgspec.DecodeError:
            return None
        return list(map(msgspec.structs.astuple, objects))

    def learn(self, objects: Iterable[dict[str, Raw]]) -> None:
        known = len(self.names)
        self.names |= dict.fromkeys(chain.from_iterable(objects))
        self._context.check_columns(len(self.names))
        if len(self.names) > known:
            attributes = {f"_{position}": name for position, name in enumerate(self.names)}
            try:
                self._kind = msgspec.defstruct(
                    "Record",
                    [(attribute, Raw, _NULL) for attribute in attributes],
                    rename=attributes,
                    forbid_unknown_fields=True,
                    gc=False,
                )
            except ValueError:  # msgspec takes no key with a quote or a control character in it
                self._kind = None

    def values_of(self, members: dict[str, Raw]) -> Values:
        return [members.get(name, _NULL) for name in self.names]


def to_columns(rows: Sequence[Values], width: int) -> tuple[list[pa.Array], frozenset[int]]:
    """The columns as text, and which of them hold nothing but objects and arrays."""
    if not rows or not width:
        return [pa.nulls(len(rows), pa.string())] * width, frozenset()
    # Valid JSON holds no NUL, so that can part the values.
    joined = b"\0".join(chain.from_iterable(rows))
    cuts = np.flatnonzero(np.frombuffer(joined, np.uint8) == 0)
    bounds = np.empty(2 * len(cuts) + 2, np.int32)
    bounds[0], bounds[1:-1:2], bounds[2::2], bounds[-1] = 0, cuts, cuts + 1, len(joined)
    first = np.frombuffer(joined, np.uint8)[bounds[::2]]
    quoted = first == ord('"')
    bounds[::2] += quoted
    bounds[1::2] -= quoted
    present = np.repeat((first != ord("n")) & (bounds[1::2] > bounds[::2]), 2)[:-1]
    values = from_bytes(joined, bounds, present)

    columns, nested = [], set()
    for position in range(width):
        column = values.take(np.arange(2 * position, len(values), 2 * width, dtype=np.int32))
        if b"\\" in joined and (bytes_of(column)[0] == ord("\\")).any():
            column = _unescaped(column, quoted[position::width])
        columns.append(column.view(pa.string()))
        if (
            np.count_nonzero(first[position::width] | 0x20 == ord("{"))
            == len(column) - column.null_count
        ):
            nested.add(position)
    return columns, frozenset(nested)


def _unescaped(column: pa.Array, quoted: Mask) -> pa.Array:
    escaped = quoted & to_mask(pc.match_substring(column, "\\"))
    if not escaped.any():
        return column
    rows = np.flatnonzero(escaped)
    decoded = _STRINGS.decode(b'["' + b'","'.join(column.take(rows).to_pylist()) + b'"]')
    pieces = [(np.arange(len(column)), column), (rows, pa.array(decoded, pa.binary()))]
    return merge(pieces, len(column))
