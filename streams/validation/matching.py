"""Keeps track of which field each of a file's columns goes to, under the dataset's policy."""

from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from forebay.schemas.definition import ColumnPolicy, Definition, Mode
from forebay.schemas.errors import FileError
from forebay.schemas.execution import Source
from forebay.schemas.table_schema import Field
from forebay.streams.reading.batch import Batch
from forebay.streams.validation.headers import columns_differ, listed, match_headers, new_field

# In these formats each record names its own keys, so a key that is absent is only a null.
SPARSE_FORMATS = ("json", "jsonl")


class Matching:
    """For one pass. `fields` grows when a column is added."""

    def __init__(
        self,
        fields: Sequence[Field],
        definition: Definition | None,
        mode: Mode,
        defaulted: Collection[str],
        warn: Callable[[str], None],
    ) -> None:
        """Without a definition, the first file's columns become the fields."""
        self.fields = list(fields)
        self._definition = definition
        self._policy = definition.column_policy if definition else ColumnPolicy()
        self._key = definition.schema.key if definition else ()
        self._upsert = mode == "upsert"
        self._defaulted = defaulted
        self._warn = warn
        self._last: tuple[object, list[int | None]] | None = None
        self.sources: dict[str | None, Source] = {}
        # The fields that some column has gone to.
        self.present: set[str] = set()

    def targets(self, batch: Batch) -> list[int | None]:
        """For each of the batch's columns, the index of its field; None if it is ignored."""
        source, key = batch.source, (batch.source.member, batch.header)
        if self._last is None or self._last[0] != key:
            self._last = key, self._match(batch)
        targets = self._last[1]
        if targets != list(range(len(self.fields))):
            names = tuple(None if index is None else self.fields[index].name for index in targets)
            source = replace(source, fields=names)
        self.sources[source.member] = source
        return targets

    def _match(self, batch: Batch) -> list[int | None]:
        fields, width = self.fields, len(batch.columns)
        sparse = batch.source.read.format in SPARSE_FORMATS
        founding = self._definition is None and (sparse or not self.sources)
        header: Sequence[str | None] = batch.header or [None] * width
        found: list[int | None]
        if batch.header is not None:
            found = match_headers(batch.header, fields)
        elif width == len(fields) or not fields:
            found = [position if fields else None for position in range(width)]
        else:
            raise FileError(
                "columns_differ",
                f"The file has no header and {width} columns, but the dataset has {len(fields)}.",
            )

        unknown = [position for position, index in enumerate(found) if index is None]
        absent = [] if sparse else [f.name for n, f in enumerate(fields) if n not in set(found)]
        may_lack = self._upsert or self._policy.missing == "null"
        missing = [
            name
            for name in absent
            if name not in self._defaulted and (not may_lack or name in self._key)
        ]
        unknown_names = [header[position] or "" for position in unknown]
        nothing_matched = bool(unknown) and len(unknown) == width and not (founding or sparse)
        refused = [] if founding or self._policy.unknown in ("add", "ignore") else unknown_names
        if missing or refused or nothing_matched:
            raise columns_differ(refused or unknown_names, missing, nothing_matched)
        self._check_order(found, sparse)

        if unknown and not founding and self._policy.unknown == "ignore":
            self._warn(f"Columns that the dataset lacks were not loaded: {listed(unknown_names)}.")
        else:
            for position in unknown:
                found[position] = len(fields)
                fields.append(new_field(header[position], position, fields))
        names = {fields[index].name for index in found if index is not None}
        differing = names ^ self.present if self.sources and not sparse else set()
        if differing if self._upsert else differing.intersection(self._defaulted):
            raise FileError(
                "columns_differ",
                f"The archive's files must all have, or all lack, {listed(sorted(differing))}.",
            )
        self.present |= names
        return found

    def _check_order(self, found: list[int | None], sparse: bool) -> None:
        exact = self._definition and self._definition.schema.fields_match == "exact"
        order = [index for index in found if index is not None]
        if exact and not sparse and order != sorted(order):
            raise FileError(
                "columns_differ", "The columns are out of order, and `fieldsMatch` is exact."
            )
