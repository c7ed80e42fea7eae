"""Excel workbooks. Each cell becomes the text of its value, whatever its display format."""

import zipfile
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import python_calamine as calamine

from forebay.schemas.columns import empty_as_null
from forebay.schemas.errors import FileError
from forebay.schemas.options import ReadOptions
from forebay.streams.reading.batch import Batch, rows_per_batch
from forebay.streams.reading.cells import CellOrigin, as_csv
from forebay.streams.reading.context import Context, excerpt
from forebay.streams.reading.grid import SAMPLE_ROWS, Row, Table, filled, find_table
from forebay.streams.reading.tidying import tidy


def read_workbook(file: IO[bytes], context: Context) -> Iterator[Batch]:
    _check_size(file, context)
    try:
        sheet = _choose_sheet(calamine.CalamineWorkbook.from_filelike(file), context)
    except calamine.PasswordError:
        raise FileError(
            "workbook_encrypted", "The workbook has a password. Save it without."
        ) from None
    except calamine.CalamineError as error:
        raise FileError(
            "invalid_workbook", f"The file cannot be read as a workbook: {error}"
        ) from None

    skipped = context.options.skip_lines or 0
    rows = islice(_rows(sheet), skipped, None)
    sample = list(islice(rows, (sheet.start or (0, 0))[0] + SAMPLE_ROWS))
    if not any(map(filled, sample)):
        raise context.no_table()
    context.line += skipped
    table = find_table(sample, range(context.line, context.line + len(sample)), context)
    options = ReadOptions(
        format="xlsx",
        sheet=sheet.name,
        skip_lines=skipped + table.top,
        header=table.header is not None,
    )
    context.line += table.start
    context.offset += skipped + table.start
    batches = _batches(chain(sample[table.start :], rows), len(sample[0]), table, options, context)
    heading = "\n".join(map(as_csv, sample[table.top : table.start]))
    return tidy(batches, table, context, heading)


def _check_size(file: IO[bytes], context: Context) -> None:
    """A sheet is read whole, so its size is bounded."""
    size = file.seek(0, 2)
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as parts:
            size = max(size, sum(part.file_size for part in parts.infolist()))
    file.seek(0)
    if size > (limit := context.settings.max_workbook_bytes):
        raise FileError(
            "workbook_too_large",
            f"The workbook unpacks to {size:,} bytes; the limit is {limit:,} "
            "(FOREBAY_MAX_WORKBOOK_BYTES). Save the sheet as CSV.",
        )


def _choose_sheet(workbook: calamine.CalamineWorkbook, context: Context) -> calamine.CalamineSheet:
    sheets = [s for s in workbook.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if (wanted := (context.known or context.options).sheet) is not None:
        candidates = [name for name in names if name.casefold() == wanted.casefold()]
        if not candidates:
            listed = ", ".join(map(excerpt, names[:20]))
            raise FileError(
                "sheet_not_found", f"There is no sheet {excerpt(wanted)}, only {listed}."
            )
    else:
        hidden = {s.name for s in sheets if s.visible != calamine.SheetVisibleEnum.Visible}
        candidates = sorted(names, key=hidden.__contains__)
    chosen = None
    for name in candidates:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        if not sheet.height:
            names.remove(name)
        elif not _is_cover(sheet):
            chosen = sheet
            break
        else:
            chosen = chosen or sheet
    if chosen is None:
        raise context.no_table()
    if others := [excerpt(other) for other in names if other != chosen.name]:
        context.warn(f"Read the sheet {excerpt(chosen.name)}, and not {', '.join(others[:20])}.")
    return chosen


def _is_cover(sheet: calamine.CalamineSheet) -> bool:
    """A few sentences, one under the other."""
    if sheet.width > 1 or sheet.height > 10:
        return False
    cells = [row[0] for row in sheet.to_python() if row[0] != ""]
    return len(cells) == 1 or all(len(str(cell).split()) > 2 for cell in cells)


class _Number(str):
    """The text of a numeric cell."""


def _number(value: float) -> str:
    if value.is_integer():  # by its shortest spelling: past 2**53, int() would invent digits
        return str(int(value)) if abs(value) < 2**53 else f"{Decimal(repr(value)):f}"
    return _Number(value)


def _duration(value: timedelta) -> str:
    minutes, seconds = divmod(abs(value).total_seconds(), 60)
    written = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    return "-" * (value.days < 0) + written


_WRITERS: dict[type, Callable[[Any], str]] = {
    float: _number,
    bool: lambda value: "true" if value else "false",
    datetime: lambda value: value.isoformat(" "),
    timedelta: _duration,
    calamine.CellError: lambda error: error.value,
}


def _text(cell: object) -> str:
    return _WRITERS.get(type(cell), str)(cell)


def _rows(sheet: calamine.CalamineSheet) -> Iterator[Row]:
    """From the sheet's first row."""
    # Cells repeat, and looking one up is far quicker than writing it.
    remembered = lru_cache(1 << 14, typed=True)(_text)
    for row in sheet.iter_rows(preserve_errors=True):
        try:
            texts = list(map(remembered, row))
        except TypeError:  # an error cell has no hash
            texts = list(map(_text, row))
        yield texts


def _batches(
    rows: Iterator[Row], width: int, table: Table, options: ReadOptions, context: Context
) -> Iterator[Batch]:
    size = rows_per_batch(width) // 4 + 1
    while True:
        chosen = list(islice(rows, size))
        cells = list(zip(*chosen, strict=True)) if chosen else [()] * width
        columns = [empty_as_null(pa.array(column, pa.string())) for column in cells]
        records = np.arange(len(chosen))
        yield Batch(
            source=context.source(options),
            header=table.header,
            columns=columns,
            lines=context.line + records,
            records=records,
            origin=CellOrigin(columns, context.offset + 1),
            native=frozenset(n for n, column in enumerate(cells) if _Number in map(type, column)),
        )
        context.line += len(chosen)
        context.offset += len(chosen)
        if len(chosen) < size:
            return
