"""Fixed-width text. Positions count characters, and the padding is no part of a value."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forebay.schemas.columns import (
    Array,
    Mask,
    bytes_of,
    empty_as_null,
    from_bytes,
    keep_only,
    present_in,
    to_mask,
)
from forebay.schemas.options import ReadOptions
from forebay.streams.reading.batch import BadRow, Batch, Place
from forebay.streams.reading.context import Context
from forebay.streams.reading.fixed_layout import OPEN_END, RULE, Layout
from forebay.streams.reading.grid import SAMPLE_ROWS, Table, filled, find_table
from forebay.streams.reading.text import (
    SAMPLE_BYTES,
    Block,
    Text,
    line_bounds,
    row_delimiter_of,
    undecodable,
)
from forebay.streams.reading.tidying import tidy

_MISALIGNED = (
    "misaligned",
    "the row does not keep to the columns; if they were misjudged, give them as `spans`",
)


def read_fixed(text: Text, layout: Layout, context: Context) -> Iterator[Batch]:
    data, final = text.lines_sample(SAMPLE_BYTES)
    bounds = line_bounds(data, final)[: SAMPLE_ROWS + 1]
    lines = from_bytes(data, bounds).to_pylist()
    reader = _Reader(layout, context)
    rows = [reader.cells(line.decode(errors="replace").rstrip()) for line in lines]
    if not any(map(filled, rows)):
        raise context.no_table()
    table = find_table(rows, range(text.line, text.line + len(rows)), context, trim=False)
    options = ReadOptions(
        format="fixed",
        spans=",".join(f"{start + 1}-{end}" for start, end in layout.spans),
        row_delimiter=row_delimiter_of(lines[table.top]),
        skip_lines=text.lines_read + table.top,
        header=table.header is not None,
    )
    if layout.tight:
        context.warn(
            f"Some columns are only one space apart. If {options.spans} is wrong, set `spans`."
        )
    heading = text.block().text(int(bounds[table.top]), int(bounds[table.start]))
    text.take(int(bounds[table.start]), table.start)
    return tidy(reader.batches(text, table, options), table, context, heading)


@dataclass
class _Origin:
    block: Block
    bounds: Array
    layout: Layout

    def locate(self, record: int) -> Place:
        start, end = self.bounds[record : record + 2].tolist()

        def field_offset(column: int) -> int:
            line = self.block.data[start:end].decode(errors="replace")
            return self.block.offset_of(start + len(line[: self.layout.spans[column][0]].encode()))

        return Place(self.block.offset_of(start), self.block.text(start, end), field_offset)


class _Reader:
    def __init__(self, layout: Layout, context: Context) -> None:
        self._layout = layout
        self._context = context
        # Declared columns may touch, and may leave text out on purpose.
        self._detected = context.options.spans is None
        edges = [0, *chain.from_iterable(layout.spans), OPEN_END]
        self._unread = [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]

    def cells(self, line: str) -> list[str]:
        """A line that does not keep to the columns is one cell, as a title is."""
        if re.match(RULE, line):
            return [""]
        cuts = (line[start - 1 : start + 1] for start, _ in self._layout.spans[1:])
        if self._detected and any(len(pair) == 2 and " " not in pair for pair in cuts):
            return [line]
        return [line[start:end].strip() for start, end in self._layout.spans]

    def batches(self, text: Text, table: Table, options: ReadOptions) -> Iterator[Batch]:
        for data, final in text.windows(lambda: table.width):
            bounds, block = line_bounds(data, final), text.block()
            numbers = np.arange(len(bounds) - 1)
            text.check_sizes(np.diff(bounds), numbers)
            broken = undecodable(data, bounds)
            lines = keep_only(from_bytes(data, bounds), ~broken).view(pa.string())
            ignored = to_mask(pc.match_substring_regex(lines, rf"^\s*$|{RULE[:-1]}\s*$"))
            is_ascii = data.isascii()
            self._report_unread(lines, ignored, text.line, is_ascii)
            misaligned = self._misaligned(lines, is_ascii) & ~ignored
            faults = dict.fromkeys(np.flatnonzero(misaligned).tolist(), _MISALIGNED)
            for record in np.flatnonzero(broken).tolist():
                faults[record] = ("invalid_encoding", block.undecodable_message())
            batch = Batch(
                source=self._context.source(options, text.encoding),
                header=table.header,
                columns=[_value(_slice(lines, *span, is_ascii)) for span in self._layout.spans],
                lines=text.line + numbers,
                records=numbers,
                origin=_Origin(block, bounds, self._layout),
                bad=[
                    BadRow(text.line + n, n, *fault, [block.text(*bounds[n : n + 2].tolist())])
                    for n, fault in sorted(faults.items())
                ],
            )
            text.take(int(bounds[-1]), len(numbers))
            yield batch.keep(~(broken | ignored | misaligned))

    def _report_unread(
        self, lines: pa.Array, ignored: Mask, first_line: int, is_ascii: bool
    ) -> None:
        for span in list(self._unread):
            if (found := present_in(_value(_slice(lines, *span, is_ascii))) & ~ignored).any():
                self._unread.remove(span)
                line = first_line + int(np.argmax(found))
                self._context.warn(
                    f"Text outside `spans` was not loaded, as on line {line:,} "
                    f"after position {span[0]}."
                )

    def _misaligned(self, lines: pa.Array, is_ascii: bool) -> Mask:
        found = np.zeros(len(lines), bool)
        if not self._detected:
            return found
        data, offsets = bytes_of(lines)
        for start, _ in self._layout.spans[1:]:
            if not is_ascii:
                pair = _slice(lines, start - 1, start + 1, is_ascii)
                found |= to_mask(pc.match_substring_regex(pair, r"\S\S"))
            elif len(data):
                at = offsets[:-1] + start
                sides = np.minimum(data.take(at - 1, mode="clip"), data.take(at, mode="clip"))
                found |= (sides > ord(" ")) & (at < offsets[1:])
        for span in self._layout.unused:
            found |= to_mask(pc.match_substring_regex(_slice(lines, *span, is_ascii), r" \S+ "))
        return found


def _slice(lines: pa.Array, start: int, end: int, is_ascii: bool) -> pa.Array:
    if is_ascii:
        return pc.binary_slice(lines.view(pa.binary()), start, min(end, OPEN_END)).view(pa.string())
    return pc.utf8_slice_codeunits(lines, start, end)


def _value(padded: pa.Array) -> pa.Array:
    return empty_as_null(pc.ascii_trim_whitespace(padded))
