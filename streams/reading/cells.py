"""The place of a row in a format that has cells but no lines: a workbook, or Parquet."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from forebay.streams.reading.batch import Place


@dataclass
class CellOrigin:
    """A row's offset is its number, and its text is its cells as CSV."""

    columns: Sequence[pa.Array]
    first_offset: int

    def locate(self, record: int) -> Place:
        text = as_csv(column[record].as_py() for column in self.columns)
        offset = self.first_offset + record
        return Place(offset, text, lambda _: offset)


def as_csv(cells: Iterable[str | None]) -> str:
    csv.writer(written := io.StringIO()).writerow(cells)
    return written.getvalue().removesuffix("\r\n")
