"""Judges one file's batches against a dataset's definition, or infers one.

Types and spellings must hold for the whole file, yet rows are judged as they arrive. So a pass
judges by what the file has shown so far. If a later batch changes that, the pass is `stale`: it
goes on only to survey, and a second pass judges every row by the final choices.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from forebay.schemas.columns import Array, present_in
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition, Field, Schema
from forebay.schemas.errors import FileError, NotDataError
from forebay.schemas.execution import Conventions, Reading, Request, Rows, Source
from forebay.schemas.settings import Settings
from forebay.schemas.validations import Reject
from forebay.streams.reading.batch import Batch, first_rows
from forebay.streams.reading.context import Context, add_warning
from forebay.streams.reading.formats import read_upload
from forebay.streams.validation.expected_format import ExpectedFormat, extension_warning
from forebay.streams.validation.family import Family, Fault
from forebay.streams.validation.headers import columns_differ, match_headers, new_field, recogniser
from forebay.streams.validation.rejects import FieldFault, describe_rejects
from forebay.streams.validation.survey import (
    FAMILIES,
    Choice,
    ColumnSurvey,
    Verdict,
    conventions_shown,
    verdicts,
)

# In these formats each record names its own keys, so a key that is absent is only a null.
_SPARSE_FORMATS = ("json", "jsonl")


@dataclass(frozen=True)
class Judged:
    """One batch: its good rows, typed, and its rejects."""

    fields: tuple[Field, ...]
    columns: list[pa.Array]
    lines: Array
    rejects: list[Reject]
    rows: Rows


class Validator:
    def __init__(self, dataset: Dataset, request: Request, settings: Settings) -> None:
        self._settings = settings
        self._dataset = dataset
        self._request = request
        self._habits = dataset.habits_of(request.sender)
        known = dataset.definition
        self._expected = ExpectedFormat(dataset)
        self._options = request.read.over(self._expected.pinned)
        # A header with no rows under it says nothing of the types, so the next file may.
        self._inferring = known is None or (dataset.inferred and not dataset.has_rows)
        self._declared = known.schema.fields if known and not self._inferring else ()
        self._verdicts: list[Verdict] = []
        # Whether a pass has seen the whole file, which makes the choices final.
        self.surveyed = False
        self.begin_pass()

    def suits(self, dataset: Dataset) -> bool:
        """Whether what it has learnt still holds, now that the dataset stands as given."""
        known = self._dataset
        habits = dataset.habits_of(self._request.sender)
        return (known.version, known.has_rows, self._habits) == (
            dataset.version,
            dataset.has_rows,
            habits,
        )

    def begin_pass(self) -> None:
        if not self.surveyed:
            settle_zone = not self._dataset.has_rows
            self._columns = [ColumnSurvey(f, settle_zone=settle_zone) for f in self._declared]
        self.stale = False
        self.warnings: list[str] = []
        self.reading: Reading | None = None
        self._choices: list[Choice] | None = None
        self._sources: dict[str | None, Source] = {}
        self._matched: tuple[object, list[int]] | None = None

    def judge_file(
        self, chunks: Iterator[bytes], passwords: tuple[str, ...] = ()
    ) -> Iterator[Judged]:
        """The pass that was begun. It yields at least one batch, and sets `reading` at the end."""
        with closing(read_upload(chunks, self._context(passwords))) as batches:
            yield from map(self._judge, batches)
        # A reader may stop before the last byte, but only a whole upload may load.
        deque(chunks, maxlen=0)
        self._finish()

    def judge_head(
        self, chunks: Iterator[bytes], rows: int, passwords: tuple[str, ...] = ()
    ) -> list[Judged]:
        """The first rows, as if they were the whole file."""
        with closing(read_upload(chunks, self._context(passwords))) as batches:
            head = list(first_rows(batches, rows))
        for batch in head:
            self._judge(batch)
        self._finish(whole_file=False)
        self.stale, self._choices = False, None
        return list(map(self._judge, head))

    def _context(self, passwords: tuple[str, ...]) -> Context:
        if warning := extension_warning(self._request.filename):
            self._warn(warning)
        return Context(
            options=self._options,
            settings=self._settings,
            usual=self._expected.usual,
            is_field=None if self._inferring else recogniser(self._declared),
            field_count=len(self._declared),
            passwords=passwords,
            warnings=self.warnings,
        )

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            add_warning(self.warnings, message)

    def _judge(self, batch: Batch) -> Judged:
        if batch.source.member not in self._sources:
            self._expected.compare(batch.source.read, self._warn)
        targets = self._targets(batch)
        positions = {target: position for position, target in enumerate(targets)}
        readings: list[dict[type[Family], Family]] = [{} for _ in self._columns]
        if not self.surveyed:
            for position, target in enumerate(targets):
                readings[target] = self._columns[target].observe(
                    batch.columns[position], self._options, batch.point, position in batch.nested
                )
            self._verdicts = verdicts(self._columns, self._options, self._habits)
        choices = [verdict.choice for verdict in self._verdicts]
        self.stale |= self._choices is not None and choices != self._choices
        self._choices = choices

        columns, faults = [], []
        ugly = np.zeros(len(batch), bool)
        for index, (field, style) in enumerate(choices):
            column = positions.get(index)
            text = pa.nulls(len(batch), pa.string()) if column is None else batch.columns[column]
            family = FAMILIES[field.type]
            reading = readings[index].get(family) or family(text, self._options, batch.point)
            values, found = reading.convert(field, style, self._dataset.inferred)
            found = [fault for fault in found if fault.rows.any()]
            if field.constraints.required and values.null_count:
                empty = ~np.logical_or.reduce(
                    [present_in(values), *(fault.rows for fault in found)]
                )
                found.append(Fault(empty, "required", "is not allowed: the field is required"))
            for fault in found:
                ugly |= fault.rows
                faults.append(FieldFault(field.name, column, fault))
            columns.append(values)

        lines, spoiled = batch.lines, int(np.count_nonzero(ugly))
        if spoiled:
            good = pa.array(~ugly)
            columns, lines = [column.filter(good) for column in columns], lines[~ugly]
        rows = Rows(
            read=len(batch) + len(batch.bad), good=len(lines), bad=len(batch.bad), ugly=spoiled
        )
        rejects = [] if self.stale else describe_rejects(batch, faults, self._request.label)
        return Judged(tuple(choice.field for choice in choices), columns, lines, rejects, rows)

    def _finish(self, *, whole_file: bool = True) -> None:
        self.surveyed = True
        if not self._columns:
            raise NotDataError("empty_file", "The file is empty: it has no columns and no rows.")
        for column, verdict in zip(self._columns, self._verdicts, strict=True):
            name = column.field.name
            if verdict.doubt and not whole_file:
                self._warn(f"Unless later rows settle it: in the column {name}, {verdict.doubt}.")
            elif verdict.doubt and column.infer:
                self._warn(f"The column {name} is kept as text: {verdict.doubt}.")
            elif verdict.doubt:
                raise FileError("ambiguous_values", f"In the column {name}, {verdict.doubt}.")
        shown = conventions_shown(self._columns)
        self.reading = Reading(
            sources=tuple(self._sources.values()),
            styles={field.name: style for field, style in self._choices or () if style},
            conventions=Conventions(
                self._options.decimal or shown.decimal, self._options.date_order or shown.date_order
            ),
        )

    @property
    def definition(self) -> Definition:
        """The definition that the rows so far were judged by."""
        schema = Schema(fields=tuple(verdict.choice.field for verdict in self._verdicts))
        known = self._dataset.definition
        return replace(known, schema=schema) if known else Definition(schema=schema)

    def _targets(self, batch: Batch) -> list[int]:
        """For each of the batch's columns, the index of its field."""
        source = batch.source
        key = (source.member, batch.header)
        if self._matched is None or self._matched[0] != key:
            self._matched = key, self._match(batch)
        targets = self._matched[1]
        if targets != list(range(len(self._columns))):
            source = replace(source, fields=tuple(self._columns[t].field.name for t in targets))
        self._sources[source.member] = source
        return targets

    def _match(self, batch: Batch) -> list[int]:
        fields = [column.field for column in self._columns]
        width, sparse = len(batch.columns), batch.source.read.format in _SPARSE_FORMATS
        may_add = self._inferring and (sparse or not self._sources)
        found: list[int | None]
        if batch.header is not None:
            found = match_headers(batch.header, fields)
        elif width == len(fields) or (may_add and not fields):
            found = [position if fields else None for position in range(width)]
        else:
            raise FileError(
                "columns_differ",
                f"The file has no header and {width} columns, but the dataset has {len(fields)}.",
            )

        unknown = [position for position, index in enumerate(found) if index is None]
        missing = [] if sparse else sorted(set(range(len(fields))) - set(found))
        if missing or (unknown and not may_add):
            names = [(batch.header or ())[position] for position in unknown]
            raise columns_differ(names, [fields[i].name for i in missing], len(unknown) == width)
        for position in unknown:
            found[position] = len(fields)
            fields.append(
                new_field(batch.header[position] if batch.header else None, position, fields)
            )
            self._columns.append(ColumnSurvey(fields[-1], infer=self._request.infer))
        return [index for index in found if index is not None]
