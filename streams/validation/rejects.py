"""Rejects, in full. The only place where Python touches single rows."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from forebay.schemas.columns import Array, Mask
from forebay.schemas.validations import Problem, Reject, RejectKind
from forebay.streams.reading.batch import Batch, Place
from forebay.streams.reading.context import excerpt
from forebay.streams.validation.family import Fault

# A reject must fit a Kafka record. The upload in the log keeps the rest.
MAX_RECORD = 500_000
MAX_VALUE = 200
_CELLS_AT_ONCE = 20_000


class FieldFault(NamedTuple):
    field: str | None
    fault: Fault


class Rejects:
    """A batch's bad and ugly rows in file order. Each is made only when its turn comes."""

    def __init__(
        self,
        batch: Batch,
        ugly: Mask,
        faults: Sequence[FieldFault],
        columns: Mapping[str, int],
        label: str,
    ) -> None:
        """`columns` has the file's column for each field that it has one for."""
        self._batch = batch
        self._ugly = np.flatnonzero(ugly)
        self._faults = faults
        self._columns = columns
        self._label = label

    def __iter__(self) -> Iterator[Reject]:
        step = _CELLS_AT_ONCE // (len(self._columns) + 1) + 1
        ugly = (
            reject
            for start in range(0, len(self._ugly), step)
            for reject in self._ugly_rows(self._ugly[start : start + step])
        )
        return iter(heapq.merge(self._bad_rows(), ugly, key=lambda reject: reject.offset))

    def _bad_rows(self) -> Iterator[Reject]:
        for bad in self._batch.bad:
            place = self._batch.origin.locate(bad.record)
            problem = Problem(None, place.offset, None, bad.code, bad.message)
            yield self._reject("bad", bad.line, place, [problem], None)

    def _ugly_rows(self, rows: Array) -> Iterator[Reject]:
        batch = self._batch
        sent = [
            pc.utf8_slice_codeunits(batch.columns[column].take(rows), 0, MAX_VALUE).to_pylist()
            for column in self._columns.values()
        ]
        found: list[list[FieldFault]] = [[] for _ in rows]
        for each in self._faults:
            for index in np.flatnonzero(each.fault.rows[rows]).tolist():
                found[index].append(each)
        places = zip(batch.records[rows].tolist(), batch.lines[rows].tolist(), strict=True)
        for (record, line), faults, *cells in zip(places, found, *sent, strict=True):
            values = {name: cell for name, cell in zip(self._columns, cells, strict=True) if cell}
            place = batch.origin.locate(record)
            problems = [self._problem(each, values, place) for each in faults]
            problems.sort(key=lambda problem: problem.offset)
            yield self._reject("ugly", line, place, problems, values)

    def _problem(self, each: FieldFault, values: dict[str, str], place: Place) -> Problem:
        value, column = values.get(each.field or ""), self._columns.get(each.field or "")
        offset = place.offset if column is None else place.field_offset(column)
        subject = excerpt(value) if value else "an empty value" if each.field else "the row"
        return Problem(
            each.field, offset, value, each.fault.code, f"{subject} {each.fault.predicate}"
        )

    def _reject(
        self,
        kind: RejectKind,
        line: int,
        place: Place,
        problems: list[Problem],
        values: dict[str, str] | None,
    ) -> Reject:
        return Reject(
            id=f"{self._label}.{place.offset}",
            kind=kind,
            line=line,
            offset=place.offset,
            record=place.text[:MAX_RECORD],
            errors=problems,
            values=values,
            member=self._batch.source.member,
            truncated=len(place.text) > MAX_RECORD,
        )
