"""Moving staged rows into a dataset's table, with a few set-based statements."""

from collections.abc import Collection, Iterable, Sequence

from forebay.projections.database import Connection
from forebay.projections.refused_rows import (
    AMONG,
    ROW_ERRORS,
    RowsRefusedError,
    find_refused,
    repeated_key,
)
from forebay.projections.sql import statements
from forebay.schemas.errors import LoadError
from forebay.schemas.execution import Rows
from forebay.schemas.names import LINE_COLUMN, LOAD_COLUMN, quote, quote_all
from forebay.schemas.table_schema import Schema
from forebay.schemas.validations import Refused

STAGED = "staged"


async def count(connection: Connection, statement: str) -> int:
    """How many rows the statement wrote."""
    return int((await connection.execute(statement)).rpartition(" ")[2])


def equal_on(
    left: str, right: str, names: Iterable[str], others: Iterable[str] | None = None
) -> str:
    pairs = zip(names, others or names, strict=True)
    return " AND ".join(f"{left}.{quote(a)} = {right}.{quote(b)}" for a, b in pairs) or "false"


class Merge:
    """Without a `key`, every staged row is new."""

    def __init__(
        self,
        connection: Connection,
        table: str,
        schema: Schema,
        key: Sequence[str],
        present: Collection[str],
        max_refused: int,
    ) -> None:
        self._connection = connection
        self._table = table
        self._schema = schema
        self._key = key
        self._present = [field.name for field in schema.fields if field.name in present]
        self._max_refused = max_refused
        self._sql = self._statements(among="true")

    async def append(self) -> Rows:
        return await self._write()

    async def upsert(self, staged: int) -> Rows:
        """The last row of a key wins, and only the file's own columns change."""
        await self._analyse()
        superseded = 0
        if await self._connection.fetchval(self._sql["may_repeat"]):
            superseded = await count(self._connection, self._sql["drop_superseded"])
        lacking = [
            f.name
            for f in self._schema.fields
            if f.constraints.required and f.name not in self._present
        ]
        if lacking and (lines := await self._connection.fetchval(self._sql["new_lines"])):
            why = "is not allowed in a new row: the field is required"
            raise RowsRefusedError([Refused(lines, lacking[0], "required", why)])
        # Unless something can drop a row in silence, what is not written is unchanged.
        if await self._connection.fetchval(self._sql["may_drop_rows"], self._table):
            unchanged = await self._connection.fetchval(self._sql["count_unchanged"])
            rows = await self._write()
        else:
            rows = await self._write()
            unchanged = staged - superseded - rows.inserted - rows.updated
        return rows + Rows(superseded=superseded, unchanged=unchanged)

    async def overwrite(self) -> Rows:
        """Rows whose key stays are updated in place, so references to them hold."""
        if self._key:
            await self._analyse()
            if lines := await self._connection.fetchval(self._sql["repeated_lines"]):
                raise RowsRefusedError([repeated_key(lines, self._key)])
        deleted = await count(self._connection, self._sql["delete_absent"])
        rows = await self._write()
        unchanged = await count(self._connection, self._sql["adopt_unchanged"])
        return rows + Rows(deleted=deleted, unchanged=unchanged)

    async def _analyse(self) -> None:
        await self._connection.execute(f"ANALYZE pg_temp.{STAGED} ({quote_all(self._key)})")

    async def _write(self) -> Rows:
        connection = self._connection
        try:
            async with connection.transaction():
                updated = 0
                if self._key:
                    await connection.execute(self._sql["avoid_nested_loops"], self._table)
                    updated = await count(connection, self._sql["update"])
                inserted = await count(connection, self._sql["insert"])
                await connection.execute("SET LOCAL enable_nestloop TO DEFAULT")
                return Rows(updated=updated, inserted=inserted)
        except ROW_ERRORS as error:
            sql = self._statements(AMONG)
            write = ";\n".join([*[sql["update"]] * bool(self._key), sql["insert"]])
            if refusals := await find_refused(
                self._connection, self._table, write, self._max_refused
            ):
                raise RowsRefusedError(refusals) from None
            raise LoadError("postgres_refused", f"PostgreSQL refused: {error}") from error

    def _statements(self, among: str) -> dict[str, str]:
        same_key = equal_on("t", "s", self._key)
        found = f"FROM {self._table} AS t WHERE {same_key}"
        if among == AMONG:
            # The table grows from slice to slice, so look each key up, whatever the statistics say.
            same_key, found = f"t.ctid = (SELECT t.ctid {found})", f"{found} OFFSET 0"
        values = [quote(name) for name in self._present if name not in self._key]
        return statements(
            "staging",
            table=self._table,
            among=among,
            key=quote_all(self._key),
            columns=quote_all(
                [*(field.name for field in self._schema.fields), LOAD_COLUMN, LINE_COLUMN]
            ),
            same_key=same_key,
            is_new=f"NOT EXISTS (SELECT {found})",
            assignments=", ".join(
                f"{name} = s.{name}" for name in [*values, LOAD_COLUMN, LINE_COLUMN]
            ),
            old_values=", ".join(f"t.{name}" for name in values),
            new_values=", ".join(f"s.{name}" for name in values),
        )
