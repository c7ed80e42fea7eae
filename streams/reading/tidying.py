"""What lies around and within a table, and is not data: margins, blank rows and footers."""

import heapq
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forebay.schemas.columns import Mask, bytes_of, present_in, to_mask
from forebay.streams.reading.batch import BadRow, Batch
from forebay.streams.reading.context import Context, excerpt
from forebay.streams.reading.grid import Row, Table, filled, kind_of, quoted

MAX_FOOTER_ROWS = 10
_DOS_END_OF_FILE = "\x1a"

_TOTAL = re.compile(
    r"((grand |sub-?)?totals?( rows| records)?|sum|summe"
    r"|gesamt(summe)?|insgesamt|totaal|totale|合計) ?(\(.*\))?:?",
    re.I,
)
_CLOSING = re.compile(r"\b(totals?|balance|saldo)\b|^(T|TRL|TRAILER)$", re.I)
_REMARK = re.compile(
    r"[#*©`]|[-=_]{3}|\(?\d[\d,.]* (rows?|records?|lines?)\b"
    r"|(totals?|notes?|sources?|quelle|end of|eof|trailer|copyright|generated|exported|printed"
    r"|created|report|page \d|rows?\b|records?\b|count)\b",
    re.I,
)


class _Entry(NamedTuple):
    line: int
    cells: Row
    is_bad: bool
    # The record as written; only if there is a trailer to look for.
    text: str


def tidy(batches: Iterable[Batch], table: Table, context: Context, heading: str) -> Iterator[Batch]:
    """`heading` is the header as it is written."""
    heading = "" if table.header is None else heading
    batches = _without_filler(
        (_within(replace(b, heading=heading), table) for b in batches), context
    )
    return _Footers(table, context).remove(batches)


def _within(batch: Batch, table: Table) -> Batch:
    """Cut the margins off. A row with a value in them is bad."""
    margins = batch.columns[: table.left] + batch.columns[table.right :]
    if not margins:
        return batch
    outside = np.logical_or.reduce([_has_value(column) for column in margins])
    message = f"expected {table.width} fields, found a value outside them"
    bad = [
        BadRow(
            int(batch.lines[row]),
            int(batch.records[row]),
            "too_many_fields",
            message,
            batch.cells(row),
        )
        for row in np.flatnonzero(outside).tolist()
    ]
    columns = batch.columns[table.left : table.right]
    native = frozenset(column - table.left for column in batch.native)
    return replace(batch, columns=columns, native=native, bad=sorted(batch.bad + bad)).keep(
        ~outside
    )


def _has_value(column: pa.Array) -> Mask:
    data, offsets = bytes_of(column)
    present = present_in(column)
    if len(data) and (present & (data.take(offsets[:-1], mode="clip") <= ord(" "))).any():
        return present & ~to_mask(pc.utf8_is_space(column))
    return present


def _without_filler(batches: Iterable[Batch], context: Context) -> Iterator[Batch]:
    empty = repeats = 0
    for batch in batches:
        blank, repeated = _blank_rows(batch), _repeated_headers(batch)
        empty, repeats = empty + int(blank.sum()), repeats + int(repeated.sum())
        yield batch.keep(~(blank | repeated))
    if empty:
        context.warn(f"Rows with no value were passed over: {empty:,}.")
    if repeats:
        context.warn(f"Rows that repeat the header were passed over: {repeats:,}.")


def _blank_rows(batch: Batch) -> Mask:
    # In a file of one column, `""` is the way to write a null.
    blank = np.full(len(batch), len(batch.columns) > 1)
    for column in batch.columns:
        blank &= ~_has_value(column)
        if not blank.any():
            break
    return blank


def _repeated_headers(batch: Batch) -> Mask:
    header = batch.header or ()
    repeated = np.full(len(batch), filled(header) > 1)
    for name, column in zip(header, batch.columns, strict=False):
        if not repeated.any():
            break
        repeated &= (
            to_mask(pc.is_in(column, pa.array([name, f"\ufeff{name}"])))
            if name
            else ~present_in(column)
        )
    return repeated


class _Footers:
    """Holds back rows that look like a footer, until more data or the file's end settles it."""

    def __init__(self, table: Table, context: Context) -> None:
        self._table = table
        self._context = context

    @cached_property
    def _body(self) -> list[Row]:
        """What the table's own rows do cannot mark a footer."""
        body = list(self._table.rows)
        while body and (_has_one_value(body[-1]) or _is_total(body[-1])):
            body.pop()
        return body

    @cached_property
    def _sparse_is_usual(self) -> bool:
        return self._table.width == 1 or any(
            len(row) > 1 and _has_one_value(row) for row in self._body
        )

    @cached_property
    def _usual_totals(self) -> set[str]:
        return {_label(row)[1] for row in self._body if _is_total(row)}

    def remove(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        held: list[Batch] = []
        footer: list[_Entry] = []
        last_rows: list[_Entry] = []
        for batch in batches:
            closing: list[_Entry] = []
            for entry in (entries := _backwards(batch, self._context.trailer is not None)):
                if not self._is_footer(entry):
                    yield from held
                    held, footer = [], []
                    last_rows = [entry, *islice(entries, 1), *last_rows][:2]
                    break
                closing.insert(0, entry)
                if len(closing) > MAX_FOOTER_ROWS:
                    break
            footer = (footer + closing)[-MAX_FOOTER_ROWS - 1 :]
            if len(footer) > MAX_FOOTER_ROWS:  # too many to be one
                yield from (*held, batch)
                held = []
            elif closing:
                above, rest = batch.split(closing[0].line)
                held.append(rest)
                yield above
            else:
                yield batch
        self._report(footer if held else [], last_rows)

    def _report(self, footer: list[_Entry], last_rows: list[_Entry]) -> None:
        for entry in reversed(last_rows) if self._context.options.footer is None else ():
            label = _label(entry.cells)[1]
            closing = _is_total(entry.cells) or (self._table.width > 1 and _CLOSING.search(label))
            sparse = entry is last_rows[0] and self._is_sparse(entry.cells) and " " in label
            if not entry.is_bad and not kind_of(label) and (closing or sparse):
                self._context.warn(
                    f"Line {entry.line:,} was read as a row, but may be a footer: {excerpt(label)}"
                )
        for entry in footer:
            if (count := self._trailer_count(entry)) is not None:
                self._context.trailer_rows = (self._context.trailer_rows or 0) + count
                continue
            self._context.warn(
                f"Line {entry.line:,} is a footer and was not loaded "
                f"(`footer=false` reads it as a row): {quoted(entry.cells)}"
            )

    def _is_sparse(self, cells: Row) -> bool:
        return _has_one_value(cells) and not self._sparse_is_usual

    def _trailer_count(self, entry: _Entry) -> int | None:
        pattern = self._context.trailer
        match = re.fullmatch(pattern, entry.text[:1000].strip()) if pattern else None
        return int(match[1]) if match and (match[1] or "").isdecimal() else None

    def _is_footer(self, entry: _Entry) -> bool:
        if self._trailer_count(entry) is not None:
            return True
        if self._context.options.footer is False:
            return False
        if _is_total(entry.cells):
            return self._table.width > 1 and _label(entry.cells)[1] not in self._usual_totals
        column, label = _label(entry.cells)
        if label == _DOS_END_OF_FILE:
            return True
        misfit = entry.is_bad or (column in self._table.typed and not kind_of(label))
        if not (misfit or self._is_sparse(entry.cells)):
            return False
        # "Count Basie" is a name, where "Count: 3" is a remark.
        punctuated = (
            misfit or not label.replace(" ", "").isalpha() or label.lower().startswith("end of")
        )
        if (
            _REMARK.match(label)
            and punctuated
            and (entry.is_bad or filled(entry.cells) < self._table.width)
        ):
            return True
        sentence = label[:1].isupper() or label.endswith(".")
        fewest_words = 3 if column in self._table.typed else 5 if misfit else 8
        is_alone = column == 0 and _has_one_value(entry.cells)
        return is_alone and sentence and len(label.split(maxsplit=8)) >= fewest_words


def _backwards(batch: Batch, with_text: bool) -> Iterator[_Entry]:
    def text(record: int) -> str:
        return batch.origin.locate(record).text if with_text else ""

    rows = (
        _Entry(int(batch.lines[row]), batch.cells(row), False, text(int(batch.records[row])))
        for row in reversed(range(len(batch)))
    )
    bad = (_Entry(row.line, row.cells, True, text(row.record)) for row in reversed(batch.bad))
    return iter(heapq.merge(rows, bad, key=lambda entry: entry.line, reverse=True))


def _has_one_value(cells: Row) -> bool:
    return len(list(islice(filter(str.strip, cells), 2))) == 1


def _label(cells: Row) -> tuple[int, str]:
    """The first cell that holds something, and its column."""
    for column, cell in enumerate(cells):
        if label := cell.strip():
            return column, label
    return 0, ""


def _is_total(cells: Row) -> bool:
    column, label = _label(cells)
    return column < 3 and bool(_TOTAL.fullmatch(label[:100]))
