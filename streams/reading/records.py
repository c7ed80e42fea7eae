"""Where the records of delimited text begin and end.

pyarrow cannot be asked: it numbers no lines, reads `"a"b` as `ab`, and lets one unclosed quote
swallow the rows after it. Here a line whose quotes make no sense is a broken record by itself.
"""

import csv
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from forebay.schemas.columns import Array, from_bytes, to_mask
from forebay.streams.reading.dialect import Dialect
from forebay.streams.reading.text import CR, LF, line_bounds


@dataclass(frozen=True)
class Records:
    """The whole records at the start of some text."""

    data: bytes
    # Each record's first byte and first line, from 0, and then the same for what follows the last.
    bounds: Array
    lines: Array
    broken: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, record: int) -> bytes:
        return self.data[self.bounds[record] : self.bounds[record + 1]]

    def first(self, count: int) -> list[bytes]:
        return [self.data[start:end] for start, end in pairwise(self.bounds[: count + 1].tolist())]

    def cells(self, records: list[bytes], dialect: Dialect) -> list[list[str]]:
        """Of some of its records."""
        if dialect.is_standard and dialect.quote and not self.broken:
            with suppress(csv.Error):  # it is far quicker, but has a limit on a field's size
                texts = [record.decode(errors="replace") for record in records]
                found = csv.reader(texts, delimiter=dialect.separator, quotechar=dialect.quote)
                return [row or [""] for row in found]
        return list(map(dialect.cells, records))


def split_records(
    data: bytes, dialect: Dialect, final: bool, broken_lines: Collection[int] = ()
) -> Records:
    """`broken_lines` are known to hold an unclosed quote."""
    bounds = line_bounds(data, final)
    starts: Array | None = None
    broken: list[int] = []
    if not any(mark and mark.encode() in data for mark in (dialect.quote, dialect.escape)):
        starts = np.arange(len(bounds))
    elif dialect.is_standard and not broken_lines:
        starts = _by_parity(data, bounds, dialect, final)
    if starts is None:
        starts, broken = _by_grammar(data, bounds, dialect, final, broken_lines)
    return Records(data, bounds[starts], starts, np.searchsorted(starts, broken).tolist())


def _by_parity(data: bytes, bounds: Array, dialect: Dialect, final: bool) -> Array | None:
    """The lines that start a record, if every quote opens a field, closes one or is doubled."""
    array = np.frombuffer(data, np.uint8, bounds[-1])
    quote = ord(dialect.quote)
    quotes = np.flatnonzero(array == quote)
    if final and len(quotes) % 2:
        return None
    may_border = np.zeros(256, bool)
    may_border[[quote, ord(dialect.separator), CR, LF]] = True
    # At either end of the text, clipping makes a quote its own neighbour, which passes.
    neighbours = np.concatenate((quotes[0::2] - 1, quotes[1::2] + 1))
    if not may_border[array.take(neighbours, mode="clip")].all():
        return None
    return np.flatnonzero(np.searchsorted(quotes, bounds) & 1 == 0)


def _by_grammar(
    data: bytes, bounds: Array, dialect: Dialect, final: bool, broken_lines: Collection[int]
) -> tuple[Array, list[int]]:
    """The lines that start a record, and those among them that are broken."""
    whole = to_mask(pc.match_substring_regex(from_bytes(data, bounds), dialect.whole_line))
    if dialect.escape:  # a line that ends in an escaped line break looks whole, and is not
        whole &= ~to_mask(
            pc.match_substring_regex(from_bytes(data, bounds), _ends_escaped(dialect))
        )
    is_start = np.ones(len(bounds), bool)
    broken, end = [], int(bounds[-1])
    for line in np.flatnonzero(~whole).tolist():
        if not is_start[line]:
            continue
        start = int(bounds[line])
        if line in broken_lines:
            broken.append(line)
        elif not final and dialect.open_record.match(data, start, end):
            is_start[line + 1 :] = False
            break
        elif match := dialect.record.match(data, start, end):
            is_start[line + 1 : np.searchsorted(bounds, match.end())] = False
        else:
            broken.append(line)
    return np.flatnonzero(is_start), broken


def _ends_escaped(dialect: Dialect) -> str:
    return rf"\x{ord(dialect.escape):02x}[\r\n]+$"
