"""Temporary tables for rows on their way into a dataset's table, and into its column types."""

import re
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextlib import asynccontextmanager

from forebay.projections.database import Connection
from forebay.projections.merging import ORIGIN
from forebay.projections.refused_rows import AMONG, ROW_ERRORS, RowsRefusedError, find_refused
from forebay.projections.rows import copied_out
from forebay.projections.sql import statements
from forebay.projections.tables import column_list
from forebay.schemas.names import LINE_COLUMN, LOAD_COLUMN, quote
from forebay.schemas.validations import Refused

Columns = Sequence[tuple[str, str]]

# Rows as the file has them, and with the table's columns.
RECEIVED, STAGED = "pg_temp.received", "pg_temp.staged"
_DEFAULTS = "pg_temp.defaults"
_SQL = statements("writing")
_FLOATS = ("real", "double precision")
_UNLIMITED = {"character": "bpchar", "bit": "varbit"}


class Stage:
    """One transaction's. A fold reuses each table, as a lock for every load would run out."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._columns: dict[str, Columns] = {}

    @asynccontextmanager
    async def savepoint(self) -> AsyncIterator[None]:
        before = dict(self._columns)
        try:
            async with self.connection.transaction():
                yield
        except BaseException:
            self._columns = before
            raise

    async def clear(self, table: str, columns: Columns, extra: str = "") -> None:
        if self._columns.get(table) == columns:
            await self.connection.execute(f"TRUNCATE {table}")
            return
        await self.connection.execute(
            f"DROP TABLE {table}; "
            * (table in self._columns)
            + f"CREATE TEMP TABLE {table} ({column_list(columns)}{extra}) ON COMMIT DROP; "
            "SET LOCAL work_mem = '128MB'"
        )
        self._columns[table] = columns

    async def refuse_unfit(self, columns: Columns) -> None:
        """Received values that a type of the table's own would round or cut in silence."""
        received, refused = dict(self._columns[RECEIVED]), []
        for name, kind in columns:
            if name in received and (changed := _changed_by(quote(name), kind, received[name])):
                lines = f"SELECT array_agg({LINE_COLUMN}) FROM {RECEIVED} WHERE {changed}"
                if found := await self.connection.fetchval(lines):
                    refused.append(Refused(found, name, "does_not_fit", f"does not fit {kind}"))
        if refused:
            raise RowsRefusedError(refused)

    async def fill_defaults(self, table: str, columns: Columns) -> AsyncIterator[bytes]:
        """Evaluate the table's defaults for each received row. Yields them, for the log."""
        await self.clear(_DEFAULTS, columns)
        found = {row[0]: row[1] for row in await self.connection.fetch(_SQL["defaults"], table)}
        values = ", ".join([*(found.get(name) or "NULL" for name, _ in columns), *ORIGIN])
        await self.connection.execute(
            f"INSERT INTO {_DEFAULTS} SELECT {values} FROM {RECEIVED} ORDER BY {LINE_COLUMN}"
        )
        async for piece in logged_form(self.connection, f"TABLE {_DEFAULTS}"):
            yield piece

    async def restore_defaults(self, columns: Columns, logged: AsyncIterable[bytes]) -> None:
        await self.clear(_DEFAULTS, columns)
        await copy_logged(self.connection, _DEFAULTS, logged)

    async def convert(
        self, table: str, columns: Columns, defaulted: Sequence[str], max_refused: int
    ) -> None:
        """From the received rows to the staged ones."""
        await self.clear(STAGED, columns)
        received = dict(self._columns[RECEIVED])

        def value(name: str, kind: str) -> str:
            side = "d" if name in defaulted else "s"
            return f"{side}.{quote(name)}::{kind}" if name in received else "NULL"

        values = ", ".join([*(value(*each) for each in columns), *(f"s.{c}" for c in ORIGIN)])
        joined = f"JOIN {_DEFAULTS} AS d USING ({LINE_COLUMN})" * bool(defaulted)
        insert = f"INSERT INTO {STAGED} SELECT {values} FROM {RECEIVED} AS s {joined}"
        try:
            async with self.connection.transaction():
                await self.connection.execute(insert)
        except ROW_ERRORS:
            if defaulted:
                await self.connection.execute(f"CREATE INDEX ON {_DEFAULTS} ({LINE_COLUMN})")
            write = f"{insert} WHERE {AMONG}"
            refused = await find_refused(self.connection, table, RECEIVED, write, max_refused)
            raise RowsRefusedError(refused) from None


def _changed_by(value: str, kind: str, received: str) -> str | None:
    """A condition: storing the value as this type would change it."""
    if kind == received:
        return None
    if kind in _FLOATS:
        return f"{value}::{kind}::text::numeric <> {value}"
    if "(" not in kind or kind.startswith('"'):
        return None
    unlimited = re.sub(r"\([\d,-]+\)", "", kind)
    unlimited = re.sub(r"^(character|bit)(?! varying)", lambda m: _UNLIMITED[m[1]], unlimited)
    return f"{value}::{kind} <> {value}::{unlimited}"


async def logged_form(connection: Connection, query: str) -> AsyncIterator[bytes]:
    """Rows as CSV that any PostgreSQL reads back to the same values."""
    await connection.execute(_SQL["for_the_log"])
    async for piece in copied_out(connection, query, format="csv", encoding="utf8"):
        yield piece


async def copy_logged(
    connection: Connection, table: str, pieces: AsyncIterable[bytes], names: Sequence[str] = ()
) -> int:
    status = await connection.copy_to_table(
        table.removeprefix("pg_temp."),
        schema_name="pg_temp",
        columns=[*names, LOAD_COLUMN, LINE_COLUMN] if names else None,
        source=pieces,
        format="csv",
    )
    return int(status.split()[-1])
