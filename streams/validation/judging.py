"""Sorts one batch's rows into good, bad, ugly and filtered."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forebay.schemas.columns import Array, Mask, present_in, to_mask
from forebay.schemas.dataset import Dataset
from forebay.schemas.execution import Rows
from forebay.schemas.table_schema import Field
from forebay.schemas.validations import Refused, Reject
from forebay.streams.reading.batch import Batch
from forebay.streams.validation.family import Fault
from forebay.streams.validation.matching import SPARSE_FORMATS
from forebay.streams.validation.rejects import FieldFault, Rejects
from forebay.streams.validation.row_checks import RowChecks


@dataclass(frozen=True)
class Typed:
    """One field's values in one batch."""

    field: Field
    values: pa.Array
    faults: list[Fault]
    # The file's column, if it has one for the field.
    column: int | None
    # The file leaves the field as it is in the table, or to its default, so it may lack a value.
    untouched: bool = False


@dataclass(frozen=True)
class Judged:
    """One batch: its good rows, typed, and its rejects."""

    fields: tuple[Field, ...]
    columns: list[pa.Array]
    lines: Array
    rejects: Iterable[Reject]
    rows: Rows


def leaves_absent(batch: Batch, upsert: bool) -> bool:
    """Whether a field that the batch has no column for stays as it is in the table."""
    return upsert and batch.source.read.format not in SPARSE_FORMATS


class Judge:
    def __init__(self, dataset: Dataset, label: str) -> None:
        definition = dataset.definition
        self._label = label
        self._checks = RowChecks(definition)
        self._key = definition.schema.key if definition else ()
        self._single_line = bool(definition and definition.forbid_tabs_and_line_breaks)
        self._refused: list[tuple[Array, Refused]] = []

    def refuse(self, refusals: Sequence[Refused]) -> None:
        """From now on, these rows are ugly."""
        self._refused += [(np.sort(np.asarray(each.lines)), each) for each in refusals]

    def judge(self, batch: Batch, typed: Sequence[Typed], *, describe: bool) -> Judged:
        fields, columns = tuple(each.field for each in typed), [each.values for each in typed]
        found: list[tuple[str | None, Fault]] = [(t.field.name, f) for t in typed for f in t.faults]
        untouched = {each.field.name for each in typed if each.untouched}
        checked = self._checks.check(fields, columns, _any(found, len(batch)), untouched)
        found += [(each.field.name, fault) for each in typed for fault in self._own_faults(each)]
        found += [*checked.faults, *self._refusals(batch.lines)]

        places = {each.field.name: each.column for each in typed if each.column is not None}
        faults = [
            FieldFault(name, fault._replace(rows=rows))
            for name, fault in found
            if (rows := fault.rows & ~checked.filtered).any()
        ]
        ugly = _any(faults, len(batch))
        lines, left_out = batch.lines, ugly | checked.filtered
        if left_out.any():
            good = pa.array(~left_out)
            columns, lines = [column.filter(good) for column in columns], lines[~left_out]
        counts = Rows(
            read=len(batch) + len(batch.bad),
            good=len(lines),
            bad=len(batch.bad),
            ugly=int(np.count_nonzero(ugly)),
            filtered=int(np.count_nonzero(checked.filtered)),
        )
        rejects = (
            Rejects(batch, ugly, faults, places, self._label)
            if describe and counts.rejected
            else ()
        )
        return Judged(fields, columns, lines, rejects, counts)

    def _own_faults(self, typed: Typed) -> Iterator[Fault]:
        field, values = typed.field, typed.values
        required = (field.constraints.required or field.name in self._key) and not typed.untouched
        if required and values.null_count:
            empty = ~np.logical_or.reduce([present_in(values), *(f.rows for f in typed.faults)])
            yield Fault(empty, "required", "is not allowed: the field is required")
        if self._single_line and field.column_type == "text":
            broken = to_mask(pc.match_substring_regex(values, r"[\t\r\n]"))
            yield Fault(broken, "control_character", "holds a tab or a line break")

    def _refusals(self, lines: Array) -> Iterator[tuple[str | None, Fault]]:
        for refused_lines, each in self._refused if len(lines) else ():
            start, stop = np.searchsorted(refused_lines, (lines[0], lines[-1] + 1))
            if start < stop:
                yield (
                    each.field,
                    Fault(np.isin(lines, refused_lines[start:stop]), each.code, each.predicate),
                )


def _any(faults: Sequence[tuple[str | None, Fault]], rows: int) -> Mask:
    found = np.zeros(rows, bool)
    for _, fault in faults:
        found |= fault.rows
    return found
