"""What every reader yields: rows as columns of text, and the way back to their place."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import pyarrow as pa

from forebay.schemas.columns import Array, Mask
from forebay.schemas.execution import Source


class Place(NamedTuple):
    """A record as it stands in the file."""

    offset: int
    text: str
    # Where the field of a column starts, as far as the format can say.
    field_offset: Callable[[int], int]


class Origin(Protocol):
    def locate(self, record: int) -> Place: ...


class BadRow(NamedTuple):
    line: int
    record: int
    code: str
    message: str
    # Its fields, as far as they can be made out.
    cells: list[str]


@dataclass(frozen=True, kw_only=True)
class Batch:
    source: Source
    # None if the file has no header.
    header: tuple[str, ...] | None
    # The header as it is written, in the form in which `origin` gives the records.
    heading: str = ""
    # One string array for each of the file's columns. Empty is null.
    columns: list[pa.Array]
    lines: Array
    # Each row's number with `origin`.
    records: Array
    origin: Origin
    bad: list[BadRow] = field(default_factory=list)
    # The columns in which every value is a nested object or array, given as JSON.
    nested: frozenset[int] = frozenset()
    # The columns with numbers that the format itself has typed, whose point is a decimal point.
    native: frozenset[int] = frozenset()
    # Whether the format suggests as much for the point in any other 1.234.
    point_likely: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    def cells(self, row: int) -> list[str]:
        return [column[row].as_py() or "" for column in self.columns]

    def keep(self, rows: Mask) -> "Batch":
        if rows.all():
            return self
        chosen = pa.array(rows)
        columns = [column.filter(chosen) for column in self.columns]
        return replace(self, columns=columns, lines=self.lines[rows], records=self.records[rows])

    def split(self, line: int) -> tuple["Batch", "Batch"]:
        """The part above `line`, and the rest."""
        above = self.lines < line
        return (
            replace(self.keep(above), bad=[row for row in self.bad if row.line < line]),
            replace(self.keep(~above), bad=[row for row in self.bad if row.line >= line]),
        )


def rows_per_batch(columns: int) -> int:
    """About as many rows as a batch should have, to keep its memory in bounds."""
    return min(50_000, 1_000_000 // max(columns, 1))


def first_rows(batches: Iterable[Batch], count: int) -> Iterator[Batch]:
    """Bad rows count too."""
    for batch in batches:
        records = sorted([*batch.records[:count].tolist(), *(row.record for row in batch.bad)])
        if len(records) >= count:
            last = records[count - 1]
            bad = [row for row in batch.bad if row.record <= last]
            yield replace(batch.keep(batch.records <= last), bad=bad)
            return
        count -= len(records)
        yield batch
