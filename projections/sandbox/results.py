"""A query's result: its columns, and its rows as an upload, a file or a table."""

from collections import Counter
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from forebay.projections.adopting import field_for
from forebay.projections.rows import AS_LINES, copied_out, signed_once
from forebay.projections.sandbox.session import SAMPLE_ROWS, Sample, Session
from forebay.schemas.errors import UsageError
from forebay.schemas.names import LINE_COLUMN, LOAD_COLUMN, quote, quote_all
from forebay.schemas.table_schema import Field

# In an upload an empty text is null, unless its field has another mark for that.
_NULL_MARK = "\x01null"


class Column(NamedTuple):
    name: str
    # What the wrapped query calls it.
    alias: str
    type: str
    is_built_in: bool

    @property
    def is_document(self) -> bool:
        return self.type in ("json", "jsonb") or self.type.endswith("[]")

    @property
    def field(self) -> Field:
        field = field_for(self.name, "jsonb" if self.is_document else self.type)
        return replace(field, missing_values=(_NULL_MARK,)) if field.type == "string" else field

    def for_upload(self, null_mark: str | None) -> str:
        value = self.alias
        if self.is_document:
            value = f"to_jsonb({value})::text"
        elif self.type == "interval":
            value = signed_once(value)
        elif self.field.type == "string":
            value = f"{value}::text"
        if null_mark is None:
            return value
        spelled = ", ".join(f"chr({ord(character)})" for character in null_mark)
        return f"coalesce(({value})::text, concat({spelled}))"


class Result:
    def __init__(self, session: Session, relation: str, columns: Sequence[Column]) -> None:
        self._session = session
        self._relation = relation
        self.columns = columns

    @classmethod
    async def of(cls, session: Session, query: str) -> "Result":
        """Nothing is read yet. The two columns of a row's origin are left out."""
        # As a prepared statement, it is sure to be one query.
        attributes = (
            await session.link.prepare(f"SELECT * FROM ({query}\n) AS result")
        ).get_attributes()
        types = await session.type_names([each.type for each in attributes])
        every = [
            Column(each.name, f"c{at}", kind, each.type.schema == "pg_catalog")
            for at, (each, kind) in enumerate(zip(attributes, types, strict=True))
        ]
        columns = [each for each in every if each.name not in (LOAD_COLUMN, LINE_COLUMN)]
        if not columns:
            raise UsageError("invalid_sql", "The query has no columns.")
        [(name, times)] = Counter(each.name for each in columns).most_common(1)
        if times > 1:
            raise UsageError("invalid_sql", f"{times} columns are named {name}. Name each with AS.")
        return cls(session, f"({query}\n) AS result ({', '.join(e.alias for e in every)})", columns)

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.columns]

    @property
    def fields(self) -> tuple[Field, ...]:
        try:
            return tuple(each.field for each in self.columns)
        except ValueError as error:
            raise UsageError("invalid_sql", f"A column cannot be a dataset's: {error}.") from None

    @property
    def query(self) -> str:
        return self._select([each.alias for each in self.columns])

    @property
    def declared(self) -> str:
        """For a table on another server, which may lack this one's own types."""
        return ", ".join(
            f"{quote(c.name)} {c.type if c.is_built_in else 'text'}" for c in self.columns
        )

    def last_by(self, key: Sequence[int]) -> "Result":
        """Of the rows that agree in these columns, only the last: as upserting them would leave."""
        on = ", ".join(self.columns[at].alias for at in key)
        numbered = f"SELECT *, row_number() OVER () AS place FROM {self._relation}"
        last = (
            f"SELECT DISTINCT ON ({on}) * FROM ({numbered}) AS numbered ORDER BY {on}, place DESC"
        )
        relation = f"(SELECT * FROM ({last}) AS last ORDER BY place) AS result"
        return Result(self._session, relation, self.columns)

    async def sample(self) -> Sample | None:
        as_text = self._select([f"{each.alias}::text" for each in self.columns])
        return (await self._session.sample(f"{as_text} LIMIT {SAMPLE_ROWS}"))[1]

    def as_upload(self, null_marks: Mapping[str, str]) -> AsyncGenerator[bytes]:
        """JSON Lines, in which no row can pass for a header, a footer or a blank line."""
        return self._lines(
            self._select([c.for_upload(null_marks.get(c.name)) for c in self.columns])
        )

    def as_file(self, form: str) -> AsyncGenerator[bytes]:
        return (
            self._lines(self.query) if form == "jsonl" else self.copied(format="csv", header=True)
        )

    def copied(self, **options: Any) -> AsyncGenerator[bytes]:
        return copied_out(self._session.link, self.query, **options)

    def insert_into(self, table: str) -> str:
        return f"INSERT INTO {table} ({quote_all(self.names)}) {self.query}"

    def _select(self, values: Sequence[str]) -> str:
        pairs = zip(values, self.columns, strict=True)
        return (
            f"SELECT {', '.join(f'{v} AS {quote(c.name)}' for v, c in pairs)} FROM {self._relation}"
        )

    def _lines(self, query: str) -> AsyncGenerator[bytes]:
        # Only a column of type json can bring a line break, and there it is white space.
        line = "row_to_json(each.*)"
        if any(each.type.startswith("json") for each in self.columns):
            line = rf"translate({line}::text, E'\r\n', '  ')"
        return copied_out(self._session.link, f"SELECT {line} FROM ({query}) AS each", **AS_LINES)
