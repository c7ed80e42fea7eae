"""Delimited text: pyarrow splits the records into fields, once they are known to be sound."""

import codecs
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from forebay.schemas.columns import Array, Mask, bytes_of, from_bytes, steps
from forebay.schemas.execution import Source
from forebay.schemas.options import ReadOptions
from forebay.streams.reading.batch import BadRow, Batch, Place
from forebay.streams.reading.context import Context
from forebay.streams.reading.dialect import Dialect
from forebay.streams.reading.grid import SAMPLE_ROWS, Table, filled, find_table, is_blank
from forebay.streams.reading.records import Records, split_records
from forebay.streams.reading.text import (
    CR,
    LF,
    SAMPLE_BYTES,
    Block,
    Text,
    line_bounds,
    row_delimiter_of,
    undecodable,
)
from forebay.streams.reading.tidying import tidy


def read_delimited(text: Text, dialect: Dialect, context: Context) -> Iterator[Batch]:
    sample = _sample(text, dialect, context)
    count = min(len(sample), SAMPLE_ROWS)
    rows = sample.cells(sample.first(count), dialect)
    for index in sample.broken:
        if index < count:
            rows[index] = replace(dialect, quote="").cells(sample[index])
    if all(map(is_blank, rows)):
        raise context.no_table()
    table = find_table(rows, (text.line + sample.lines).tolist(), context)
    reader = _Reader(dialect, table, context)
    options = ReadOptions(
        format="delimited",
        delimiter=dialect.delimiter,
        quote=dialect.quote,
        escape=dialect.escape,
        skip_space=dialect.skip_space,
        row_delimiter=row_delimiter_of(sample[table.top]),
        skip_lines=text.lines_read + int(sample.lines[table.top]),
        header=table.header is not None,
        ragged=reader.ragged,
    )
    heading = text.block().text(int(sample.bounds[table.top]), int(sample.bounds[table.start]))
    text.take(int(sample.bounds[table.start]), int(sample.lines[table.start]))
    return tidy(reader.batches(text, options), table, context, heading)


def _sample(text: Text, dialect: Dialect, context: Context) -> Records:
    size = SAMPLE_BYTES
    while True:
        data, final = text.sample(size)
        records = split_records(data, dialect, final)
        if final or len(records) > 20:
            return records
        if size > context.settings.max_record_bytes:
            if len(records):
                return records
            raise context.record_too_large(text.line)
        size *= 4


@dataclass
class _Origin:
    block: Block
    records: Records
    dialect: Dialect
    left: int

    def locate(self, record: int) -> Place:
        start, end = self.records.bounds[record : record + 2].tolist()
        fields: list[int] = []

        def field_offset(column: int) -> int:
            if not fields:
                fields.extend(self.dialect.field_starts(self.block.data[start:end]))
            return self.block.offset_of(start + fields[min(self.left + column, len(fields) - 1)])

        return Place(self.block.offset_of(start), self.block.text(start, end), field_offset)


class _Reader:
    def __init__(self, dialect: Dialect, table: Table, context: Context) -> None:
        self._dialect = dialect
        self._table = table
        self._context = context
        width = table.right
        counts = Counter(
            len(row) for row in table.rows if len(row) <= width or is_blank(row[width:])
        )
        # Rows may go on past the table's width with empty fields, if that is the file's habit.
        padded = {count: rows for count, rows in counts.items() if count > width}
        self._fields = max(padded) if 2 * sum(padded.values()) > len(table.rows) else width
        short = sum(rows for count, rows in counts.items() if 1 < count < width)
        long = len(table.rows) - counts.total()
        habitual = short > 1 and 3 * short >= len(table.rows) and short > 4 * long
        given = (context.known or context.options).ragged
        self.ragged = habitual if given is None else given
        self._reported = False
        self._fewest = 1 if self.ragged else width

    def batches(self, text: Text, options: ReadOptions) -> Iterator[Batch]:
        for number, (data, final) in enumerate(text.windows(lambda: self._fields)):
            if number and not data:
                continue
            source = self._context.source(options, text.encoding)
            broken_lines: set[int] = set()
            while True:
                records = split_records(data, self._dialect, final, broken_lines)
                batch = self._batch(records, text, source)
                if not (unclosed := self._unclosed(records, batch)):
                    break
                broken_lines |= unclosed
            self._report_swallowed(records, text.line)
            text.check_sizes(steps(records.bounds), records.lines)
            text.take(int(records.bounds[-1]), int(records.lines[-1]))
            yield batch

    def _unclosed(self, records: Records, batch: Batch) -> set[int]:
        """Lines whose open quote ran on into rows that are sound by themselves."""
        limit = self._context.settings.max_record_bytes
        suspects = {
            int(records.lines[row.record]): records[row.record]
            for row in batch.bad
            if row.code != "invalid_encoding"
        }
        if not len(records) and len(records.data) > limit:
            suspects[0] = records.data[:SAMPLE_BYTES]
        return {line for line, record in suspects.items() if self._second_line_fits(record)}

    def _report_swallowed(self, records: Records, first_line: int) -> None:
        """Two stray quotes make one sound record of the rows between them."""
        spans = steps(records.lines)
        if self._fields < 3 or self._reported or not len(long := np.flatnonzero(spans > 1)):
            return
        separator = self._dialect.separator
        counts = pc.count_substring(from_bytes(records.data, records.bounds).take(long), separator)
        for record in long[counts.to_numpy() == spans[long] * (self._fields - 1)].tolist():
            if all(
                line.count(separator.encode()) == self._fields - 1
                for line in records[record].splitlines()
            ):
                self._reported = True
                self._context.warn(
                    f"The {spans[record]} lines from line {first_line + records.lines[record]:,} "
                    "are one row, as quotes join them. If they are several, set `quote=none`."
                )
                return

    def _second_line_fits(self, record: bytes) -> bool:
        if b"\n" not in record[:-2] and b"\r" not in record[:-2]:
            return False
        bounds = line_bounds(record, final=True)
        second = record[bounds[1] : bounds[min(2, len(bounds) - 1)]]
        sound = self._dialect.record.fullmatch(second) is not None
        return sound and len(self._dialect.field_starts(second)) == self._fields

    def _batch(self, records: Records, text: Text, source: Source) -> Batch:
        block, lines = text.block(), text.line + records.lines
        faults = dict.fromkeys(records.broken, _STRAY_QUOTE)
        for record in np.flatnonzero(undecodable(records.data, records.bounds)).tolist():
            faults[record] = ("invalid_encoding", block.undecodable_message())
        rows = self._dialect.standardise(from_bytes(records.data, records.bounds))
        sound = ~_is_empty(rows)
        sound[list(faults)] = False

        numbers = np.flatnonzero(sound)
        columns, misfits = self._parse(rows if sound.all() else rows.filter(pa.array(sound)))
        for row, count in misfits.items():
            faults[int(numbers[row])] = self._wrong_count(count)
        numbers = np.delete(numbers, list(misfits))
        return Batch(
            source=source,
            header=self._table.header,
            columns=columns,
            lines=lines[numbers],
            records=numbers,
            origin=_Origin(block, records, self._dialect, self._table.left),
            bad=[
                BadRow(int(lines[record]), record, *fault, cells)
                for record, fault in sorted(faults.items())
                if filled(cells := self._dialect.cells(records[record])) or fault is _STRAY_QUOTE
            ],
            point_likely=self._dialect.delimiter == ",",
        )

    def _parse(self, rows: pa.Array) -> tuple[list[pa.Array], dict[int, int]]:
        """The columns of the rows that fit, and the field count of each row that does not."""
        if not self.ragged:
            columns, misfits = _split_fields(rows, self._dialect, self._fields)
            if not any(self._fewest <= count < self._fields for count in misfits.values()):
                return columns, misfits
        counts = self._dialect.field_counts(rows)
        missing = np.where(counts >= self._fewest, np.maximum(self._fields - counts, 0), 0)
        padding = pc.binary_repeat(self._dialect.separator.encode(), pa.array(missing))
        unended = pc.utf8_rtrim(rows.view(pa.string()), "\r\n").view(pa.binary())
        padded = pc.binary_join_element_wise(unended, padding, b"\n", b"")
        return _split_fields(padded, self._dialect, self._fields)

    def _wrong_count(self, found: int) -> tuple[str, str]:
        counts = f"expected {self._table.right} fields, found {found}"
        if found > self._table.right:
            return "too_many_fields", f"{counts}; a value may hold a delimiter without quotes"
        return (
            "too_few_fields",
            f"{counts}; it may be cut off or broken by a line break (or set `ragged=true`)",
        )


_STRAY_QUOTE = (
    "stray_quote",
    "a quote is not closed, or text follows it; if quotes are plain text here, set `quote=none`",
)


def _is_empty(rows: pa.Array) -> Mask:
    data, offsets = bytes_of(rows)
    first = data.take(offsets[:-1], mode="clip") if len(data) else LF
    return np.asarray((first == LF) | (first == CR) | (steps(offsets) == 0))


def _split_fields(
    rows: pa.Array, dialect: Dialect, fields: int
) -> tuple[list[pa.Array], dict[int, int]]:
    if not len(rows):
        return [pa.nulls(0, pa.string())] * fields, {}
    data: Array | bytes = bytes_of(rows)[0]
    if bytes(data[:3]) == codecs.BOM_UTF8:  # pyarrow would drop it; here it is part of a value
        data = b"\n" + bytes(data)
    misfits: dict[int, int] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        misfits[row.number - 1] = row.actual_columns
        return "skip"

    names = [str(position) for position in range(fields)]
    table = pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator,
            quote_char=dialect.quote or False,
            escape_char=dialect.escape or False,
            newlines_in_values=True,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            check_utf8=False,
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    assert table.num_rows + len(misfits) == len(rows), "pyarrow saw other record borders"
    return [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for column in table.columns
    ], misfits
