"""Rejects, in full. The only place where Python touches single rows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from forebay.schemas.validations import Problem, Reject, RejectKind
from forebay.streams.reading.batch import Batch, Place
from forebay.streams.reading.context import excerpt
from forebay.streams.validation.family import Fault

# A reject must fit a Kafka record. The upload in the log keeps the rest.
MAX_RECORD = 500_000
MAX_VALUE = 200


class FieldFault(NamedTuple):
    field: str | None
    # The file's column, if it has one for the field.
    column: int | None
    fault: Fault


def describe_rejects(
    batch: Batch, faults: Iterable[FieldFault], columns: Mapping[str, int | None], label: str
) -> list[Reject]:
    """The batch's bad and ugly rows, in file order. `columns` has each field's column."""
    found: defaultdict[int, list[tuple[FieldFault, str | None]]] = defaultdict(list)
    for each in faults:
        rows = np.flatnonzero(each.fault.rows)
        values = (
            [None] * len(rows)
            if each.column is None
            else batch.columns[each.column].take(rows).to_pylist()
        )
        for row, value in zip(rows.tolist(), values, strict=True):
            found[row].append((each, value))

    def reject(
        kind: RejectKind,
        line: int,
        place: Place,
        problems: list[Problem],
        values: dict[str, str] | None = None,
    ) -> Reject:
        return Reject(
            id=f"{label}.{place.offset}",
            kind=kind,
            line=line,
            offset=place.offset,
            record=place.text[:MAX_RECORD],
            errors=problems,
            values=values,
            member=batch.source.member,
            truncated=len(place.text) > MAX_RECORD,
        )

    rejects = []
    for bad in batch.bad:
        place = batch.origin.locate(bad.record)
        problem = Problem(None, place.offset, None, bad.code, bad.message)
        rejects.append(reject("bad", bad.line, place, [problem]))
    ugly = np.array(sorted(found), np.int64)
    sent = {
        name: pc.utf8_slice_codeunits(batch.columns[column].take(ugly), 0, MAX_VALUE).to_pylist()
        for name, column in columns.items()
        if column is not None and found
    }
    for index, row in enumerate(ugly.tolist()):
        place = batch.origin.locate(int(batch.records[row]))
        problems = [_problem(each, value, place) for each, value in found[row]]
        problems.sort(key=lambda problem: problem.offset)
        cells = {name: cell for name, column in sent.items() if (cell := column[index])}
        rejects.append(reject("ugly", int(batch.lines[row]), place, problems, cells))
    return sorted(rejects, key=lambda reject: reject.offset)


def _problem(each: FieldFault, value: str | None, place: Place) -> Problem:
    known = each.column is not None and each.column < len(place.field_offsets)
    offset = place.field_offsets[each.column or 0] if known else place.offset
    subject = excerpt(value) if value else "an empty value" if each.field else "the row"
    message = f"{subject} {each.fault.predicate}"
    return Problem(each.field, offset, value and value[:MAX_VALUE], each.fault.code, message)
