"""The good rows of a file that has loaded, as its events record them. Nothing is judged anew."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from forebay.schemas.columns import Array
from forebay.schemas.definition import Definition
from forebay.schemas.execution import Reading, Source
from forebay.schemas.options import ReadOptions
from forebay.schemas.settings import Settings
from forebay.streams.reading.batch import Batch
from forebay.streams.reading.context import Context
from forebay.streams.reading.formats import read_upload
from forebay.streams.validation.declared_spelling import Spelling
from forebay.streams.validation.digest import Digest
from forebay.streams.validation.expected_format import pinned_by
from forebay.streams.validation.headers import recogniser
from forebay.streams.validation.judging import leaves_absent
from forebay.streams.validation.row_checks import RowChecks
from forebay.streams.validation.survey import FAMILIES


class Rereading:
    def __init__(
        self,
        definition: Definition,
        asked: ReadOptions,
        reading: Reading,
        rejected_lines: Array,
        *,
        upsert: bool,
        defaulted: tuple[str, ...] = (),
    ) -> None:
        self._definition = definition
        self._options = asked.over(pinned_by(definition))
        self._spelling = Spelling(definition.schema, self._options)
        self._reading = reading
        self._rejected = np.sort(rejected_lines)
        self._upsert, self._defaulted = upsert, defaulted
        self._filters = RowChecks(replace(definition, rules=()))
        self._sources: dict[str | None, Source] = {}
        styles: dict[str, str] = {}
        for source in reading.sources:
            styles = styles if source.styles is None else source.styles
            self._sources[source.member] = replace(source, styles=styles)
        # The fields that the file has columns for.
        self.present: set[str] = set()
        self.digest = Digest()
        self.good = 0

    def batches(
        self, chunks: Iterator[bytes], settings: Settings, passwords: tuple[str, ...]
    ) -> Iterator[tuple[list[pa.Array], Array]]:
        """Each has a column for every field, and the rows' lines."""
        known = self._definition.schema.fields[: self._reading.known_fields]
        context = Context(
            options=self._options,
            settings=settings,
            is_field=recogniser(known) if known else None,
            trailer=self._definition.trailer,
            field_count=len(known),
            passwords=passwords,
            recorded={member: source.read for member, source in self._sources.items()},
        )
        with closing(read_upload(chunks, context)) as batches:
            yield from map(self._good_rows, batches)
        deque(chunks, maxlen=0)

    def _good_rows(self, batch: Batch) -> tuple[list[pa.Array], Array]:
        source, fields = self._sources[batch.source.member], self._definition.schema.fields
        names = [field.name for field in fields] if source.fields is None else source.fields
        positions = {name: at for at, name in enumerate(names[: len(batch.columns)]) if name}
        self.present.update(positions)
        columns = []
        for field in fields:
            text, cues = self._spelling.text_of(field, batch, positions.get(field.name))
            style = (source.styles or {}).get(field.name, "")
            columns.append(FAMILIES[field.type](text, cues).convert(field, style, False).values)

        lines, left_out = batch.lines, np.zeros(len(batch), bool)
        if self._definition.filters:
            untouched = {
                field.name
                for field in fields
                if field.name not in positions
                and (leaves_absent(batch, self._upsert) or field.name in self._defaulted)
            }
            left_out = self._filters.check(fields, columns, left_out, untouched).filtered
        if len(lines) and len(self._rejected):
            start, stop = np.searchsorted(self._rejected, (lines[0], lines[-1] + 1))
            left_out = left_out | np.isin(lines, self._rejected[start:stop])
        if left_out.any():
            good = pa.array(~left_out)
            columns, lines = [column.filter(good) for column in columns], lines[~left_out]
        self.digest.add(columns, lines)
        self.good += len(lines)
        return columns, lines
