"""Judges one file's batches against a dataset's definition, or infers one.

Types and spellings must hold for the whole file, yet rows are judged as they arrive. So a pass
judges by what the file has shown so far. If a later batch changes that, the pass is `stale`: it
goes on only to survey, and a second pass judges every row by the final choices.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from forebay.schemas.admission import defaulted_of, mode_of
from forebay.schemas.columns import present_in
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import FileError, NotDataError
from forebay.schemas.execution import Reading, Request
from forebay.schemas.settings import MIB, Settings
from forebay.schemas.table_schema import Field
from forebay.schemas.validations import Heading, Refused
from forebay.streams.reading.batch import Batch, first_rows
from forebay.streams.reading.context import Context, add_warning
from forebay.streams.reading.formats import read_upload
from forebay.streams.validation.declared_spelling import Spelling
from forebay.streams.validation.digest import Digest
from forebay.streams.validation.expected_format import ExpectedFormat, extension_warning, pinned_by
from forebay.streams.validation.family import Cues, Family, Fault
from forebay.streams.validation.file_survey import FileSurvey
from forebay.streams.validation.headers import recogniser
from forebay.streams.validation.judging import Judge, Judged, Typed, leaves_absent
from forebay.streams.validation.matching import Matching
from forebay.streams.validation.rejects import MAX_RECORD
from forebay.streams.validation.survey import (
    FAMILIES,
    Choice,
)

_MAX_SOURCES_BYTES = 4 * MIB  # they go into one event


class _Seen(NamedTuple):
    """One field's text in one batch."""

    # The file's column, if it has one for the field.
    position: int | None
    text: pa.Array
    cues: Cues
    readings: dict[type[Family], Family]


class Validator:
    def __init__(self, dataset: Dataset, request: Request, settings: Settings) -> None:
        self._settings = settings
        self._dataset = dataset
        self._request = request
        self._mode = mode_of(dataset, request)
        self._habits = dataset.habits_of(request.sender)
        self._expected = ExpectedFormat(dataset)
        self._options = request.read.over(pinned_by(dataset.definition))
        # A header with no rows under it says nothing of the types, so the next file may.
        self._definition = None if dataset.is_open else dataset.definition
        schema = self._definition.schema if self._definition else None
        self._declared = schema.fields if schema else ()
        self._spelling = Spelling(schema, self._options)
        self._defaulted = defaulted_of(dataset, self._mode)
        self._judge = Judge(dataset, request.label)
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
            settle_zone = not (self._dataset.has_rows or self._dataset.adoption)
            self._survey = FileSurvey(self._options, self._habits, settle_zone=settle_zone)
            fields = self._declared
        else:
            fields = tuple(self._matching.fields)
        self.stale = False
        self._digest = Digest()
        self.warnings: list[str] = []
        self.reading: Reading | None = None
        # What the rows so far were judged by, for each member.
        self._choices: dict[str | None, list[Choice]] = {}
        self.headings: dict[str | None, Heading] = {}
        self._matching: Matching = Matching(
            fields, self._definition, self._mode, self._defaulted, self._warn
        )

    def refuse(self, refusals: Sequence[Refused]) -> None:
        """Later passes reject these rows."""
        self._judge.refuse(refusals)

    @property
    def present(self) -> set[str]:
        """The fields that the file has columns for."""
        return self._matching.present

    def judge_file(
        self, chunks: Iterator[bytes], passwords: tuple[str, ...] = ()
    ) -> Iterator[Judged]:
        """The pass that was begun. It yields at least one batch, and sets `reading` at the end."""
        with closing(read_upload(chunks, context := self._context(passwords))) as batches:
            yield from map(self._judge_batch, batches)
        # A reader may stop before the last byte, but only a whole upload may load.
        deque(chunks, maxlen=0)
        self._finish(context.trailer_rows)

    def judge_head(
        self, chunks: Iterator[bytes], rows: int, passwords: tuple[str, ...] = ()
    ) -> list[Judged]:
        """The first rows, as if they were the whole file."""
        with closing(read_upload(chunks, self._context(passwords))) as batches:
            head = list(first_rows(batches, rows))
        for batch in head:
            self._judge_batch(batch)
        self._finish(None, whole_file=False)
        self.stale, self._choices = False, {}
        return list(map(self._judge_batch, head))

    def _context(self, passwords: tuple[str, ...]) -> Context:
        if warning := extension_warning(self._request.filename):
            self._warn(warning)
        return Context(
            options=self._options,
            settings=self._settings,
            usual=self._expected.usual,
            is_field=recogniser(self._declared) if self._definition else None,
            trailer=self._definition.trailer if self._definition else None,
            field_count=len(self._declared),
            passwords=passwords,
            warnings=self.warnings,
        )

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            add_warning(self.warnings, message)

    def _judge_batch(self, batch: Batch) -> Judged:
        member = batch.source.member
        if member not in self._matching.sources:
            self._expected.compare(batch.source.read, self._warn)
        positions = {target: at for at, target in enumerate(self._matching.targets(batch))}
        fields = self._matching.fields
        seen = [self._prepare(field, batch, positions.get(n)) for n, field in enumerate(fields)]
        if not self.surveyed:
            columns = self._survey.columns(member, fields, len(self._declared), self._request.infer)
            for survey, column in zip(columns, seen, strict=True):
                column.readings.update(
                    survey.observe(column.text, column.cues, column.position in batch.nested)
                )
            self._survey.settle()
        choices = self._survey.choices(member)
        first = next(iter(self._choices.values()), choices)
        retyped = [choice.field for choice in first] != [choice.field for choice in choices]
        self.stale |= retyped or choices != self._choices.get(member, choices)
        self._choices[member] = choices

        may_leave = leaves_absent(batch, self._mode == "upsert")
        typed = [
            self._convert(choice, column, may_leave or choice.field.name in self._defaulted)
            for choice, column in zip(choices, seen, strict=True)
        ]
        judged = self._judge.judge(batch, typed, describe=not self.stale)
        self._digest.add(judged.columns, judged.lines)
        if judged.rejects:
            kept = sum(len(h.text or "") for h in self.headings.values() if h.member != member)
            text = batch.heading if kept + len(batch.heading) <= MAX_RECORD else None
            self.headings[member] = Heading(member, text, batch.source.read)
        return judged

    def _prepare(self, field: Field, batch: Batch, position: int | None) -> _Seen:
        return _Seen(position, *self._spelling.text_of(field, batch, position), {})

    def _convert(self, choice: Choice, seen: _Seen, may_leave: bool) -> Typed:
        field, family = choice.field, FAMILIES[choice.field.type]
        reading = seen.readings.get(family) or family(seen.text, seen.cues)
        values, faults = reading.convert(field, choice.style, self._dataset.inferred)
        faults = [fault for fault in faults if fault.rows.any()]
        # Declared missing values take the place of the usual ones.
        declared = self._spelling.missing_values(field) is not None and field.column_type != "text"
        if declared and values.null_count > seen.text.null_count:
            explained = np.logical_or.reduce([present_in(values), *(f.rows for f in faults)])
            why = f"is neither a {field.type} nor among its `missingValues`"
            faults.append(Fault(present_in(seen.text) & ~explained, "not_a_value", why))
        return Typed(field, values, faults, seen.position, may_leave and seen.position is None)

    def _finish(self, trailer_rows: int | None, *, whole_file: bool = True) -> None:
        self.surveyed = True
        if not self._matching.fields:
            raise NotDataError(
                "empty_file", "The file is empty, or its JSON records are not objects with keys."
            )
        for index, verdict in enumerate(self._survey.overall):
            name = verdict.choice.field.name
            if verdict.doubt and not whole_file:
                self._warn(f"Unless later rows settle it: in the column {name}, {verdict.doubt}.")
            elif verdict.doubt and index >= len(self._declared):
                self._warn(f"The column {name} is kept as text: {verdict.doubt}.")
            elif verdict.doubt:
                raise FileError("ambiguous_values", f"In the column {name}, {verdict.doubt}.")
        counted = trailer_rows is not None or self._request.expected_rows is not None
        if whole_file and self._definition and self._definition.trailer and not counted:
            raise FileError(
                "trailer_missing",
                "The file has no trailer line, so it may be cut off. If it is whole, give its row "
                "count as `expected_rows`.",
            )
        sources, before = [], None
        for member, source in self._matching.sources.items():
            styles = {field.name: style for field, style in self._choices[member] if style}
            sources.append(source if styles == before else replace(source, styles=styles))
            before = styles
        if len(msgspec.json.encode(sources)) > _MAX_SOURCES_BYTES:
            raise FileError(
                "too_many_members",
                "The members' columns are too many to record. Send fewer at once.",
            )
        self.reading = Reading(
            sources=tuple(sources),
            trailer_rows=trailer_rows,
            conventions=self._survey.conventions,
            known_fields=len(self._declared),
            digest=str(self._digest),
        )
