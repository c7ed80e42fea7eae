"""Judges one file's batches against a dataset's definition, or infers one.

Types and spellings must hold for the whole file, yet rows are judged as they arrive. So a pass
judges by what the file has shown so far. If a later batch changes that, the pass is `stale`: it
goes on only to survey, and a second pass judges every row by the final choices.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from forebay.schemas.columns import Array, present_in
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition, Field, Schema
from forebay.schemas.errors import FileError
from forebay.schemas.execution import Conventions, Reading, Request, Rows, Source
from forebay.schemas.options import ReadOptions
from forebay.schemas.settings import Settings
from forebay.schemas.validations import Reject
from forebay.streams.reading.batch import Batch
from forebay.streams.reading.context import Context
from forebay.streams.reading.formats import read_upload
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
        self._options = request.read.over(known.read if known else ReadOptions())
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

    def judge_file(self, chunks: Iterable[bytes]) -> Iterator[Judged]:
        """The pass that was begun. It yields at least one batch, and sets `reading` at the end."""
        chunks = iter(chunks)
        context = Context(
            options=self._options,
            settings=self._settings,
            usual=self._dataset.first_format or ReadOptions(),
            is_field=None if self._inferring else recogniser(self._declared),
            warnings=self.warnings,
        )
        for batch in read_upload(chunks, context):
            yield self._judge(batch)
        # A reader may stop before the last byte, but only a whole upload may load.
        deque(chunks, maxlen=0)
        self.reading = self._finish(context.warn)

    def _judge(self, batch: Batch) -> Judged:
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

    def _finish(self, warn: Callable[[str], None]) -> Reading:
        """Close a pass that reached the end of the file."""
        self.surveyed = True
        if not self._columns:
            raise FileError("empty_file", "The file is empty: it has no columns and no rows.")
        for column, verdict in zip(self._columns, self._verdicts, strict=True):
            name = column.field.name
            if verdict.doubt and not column.infer:
                raise FileError("ambiguous_values", f"In the column {name}, {verdict.doubt}.")
            if verdict.doubt:
                warn(f"The column {name} is kept as text: {verdict.doubt}.")
        shown = conventions_shown(self._columns)
        return Reading(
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
