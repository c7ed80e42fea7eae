"""JSON objects to columns of text. msgspec finds each value, and no number is ever parsed."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from types import GenericAlias
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from forebay.schemas.columns import Array, Mask, bytes_of, from_bytes, keep_only, merge, to_mask
from forebay.streams.reading.context import Context

QUOTE = ord('"')
STRING = rb'"(?:[^"\\]|\\.)*+"'
_KEY = re.compile(rb"(%b)\s*:\s*" % STRING)
MEMBERS = msgspec.json.Decoder(dict[str, Raw])
# Stands for a key that a record lacks. It starts as null does, and is told from it by its length.
_ABSENT = Raw(b"n")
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

    def learn(self, objects: Iterable[Iterable[str]]) -> None:
        known = len(self.names)
        self.names |= dict.fromkeys(chain.from_iterable(objects))
        self._context.check_columns(len(self.names))
        if len(self.names) > known:
            attributes = {f"_{position}": name for position, name in enumerate(self.names)}
            try:
                self._kind = msgspec.defstruct(
                    "Record",
                    [(attribute, Raw, _ABSENT) for attribute in attributes],
                    rename=attributes,
                    forbid_unknown_fields=True,
                    gc=False,
                )
            except ValueError:  # msgspec takes no key with a quote or a control character in it
                self._kind = None

    def values_of(self, members: dict[str, Raw]) -> Values:
        return [members.get(name, _ABSENT) for name in self.names]


class RawColumn(NamedTuple):
    """JSON values as they are written, but for the quotes around strings."""

    text: pa.Array
    # Each value's first byte, quote included, which tells its kind.
    first_bytes: Array

    @property
    def is_nested(self) -> bool:
        return not self.first_bytes.tobytes().translate(None, b"[{n")

    @property
    def members(self) -> int:
        """How many of the records have the key."""
        absent = (self.first_bytes == ord("n")) & (np.diff(bytes_of(self.text)[1]) < len("null"))
        return len(absent) - int(np.count_nonzero(absent))

    @property
    def has_numbers(self) -> bool:
        return bool(((self.first_bytes >= ord("-")) & (self.first_bytes <= ord("9"))).any())

    def decoded(self) -> pa.Array:
        text = self.text
        if (bytes_of(text)[0] == ord("\\")).any():
            text = _unescaped(text, self.first_bytes == QUOTE)
        present = (self.first_bytes != ord("n")) & (np.diff(bytes_of(text)[1]) > 0)
        return keep_only(text, present).view(pa.string())


def value_spans(record: bytes) -> dict[str, tuple[int, int]]:
    """Where each member's value lies. Empty unless the record is an object with distinct keys."""
    spans: dict[str, tuple[int, int]] = {}
    try:
        members, end = MEMBERS.decode(record), 0
        while key := _KEY.search(record, end):
            if (name := msgspec.json.decode(key[1])) in spans:
                return {}
            spans[name] = key.end(), (end := key.end() + len(members[name]))
    except (ValueError, KeyError):
        return {}
    return spans


def raw_columns(rows: Sequence[Values], width: int) -> list[RawColumn]:
    if not rows or not width:
        return [absent_column(len(rows))] * width
    # Valid JSON holds no NUL, so that can part the values.
    joined = b"\0".join(chain.from_iterable(rows))
    cuts = np.flatnonzero(np.frombuffer(joined, np.uint8) == 0)
    starts, ends = np.append(0, cuts + 1), np.append(cuts, len(joined))
    return [cut_column(joined, starts[key::width], ends[key::width]) for key in range(width)]


def absent_column(rows: int) -> RawColumn:
    return RawColumn(pa.nulls(rows, pa.binary()), np.full(rows, ord("n"), np.uint8))


def cut_column(data: bytes, starts: Array, ends: Array) -> RawColumn:
    first_bytes = np.frombuffer(data, np.uint8).take(starts)
    quoted, bounds = first_bytes == QUOTE, np.empty(2 * len(starts), np.int32)
    bounds[0::2], bounds[1::2] = starts + quoted, ends - quoted
    values = np.arange(0, len(bounds), 2, dtype=np.int32)
    return RawColumn(from_bytes(data, bounds).take(values), first_bytes)


def _unescaped(column: pa.Array, quoted: Mask) -> pa.Array:
    escaped = quoted & to_mask(pc.match_substring(column, "\\"))
    if not escaped.any():
        return column
    rows = np.flatnonzero(escaped)
    decoded = _STRINGS.decode(b'["' + b'","'.join(column.take(rows).to_pylist()) + b'"]')
    pieces = [(np.arange(len(column)), column), (rows, pa.array(decoded, pa.binary()))]
    return merge(pieces, len(column))
