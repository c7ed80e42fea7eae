"""One load's writes to its table, in any mode. They happen inside the caller's transaction.

Rows go straight into the table where they can. They are staged first when they must be merged by a
key, when the columns must change, or when PostgreSQL has refused one of them.
"""

from collections.abc import AsyncIterable, AsyncIterator, Collection, Sequence

import asyncpg

from forebay.projections import tables
from forebay.projections.copy_format import HEADER, TRAILER
from forebay.projections.database import Connection, refusals
from forebay.projections.refused_rows import ROW_ERRORS, RowsRefusedError
from forebay.projections.sql import statements
from forebay.projections.staging import STAGED, Merge, count, equal_on
from forebay.schemas.columns import Array
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition, Mode
from forebay.schemas.errors import LoadError
from forebay.schemas.execution import Rows
from forebay.schemas.names import LINE_COLUMN, LOAD_COLUMN, unqualify
from forebay.schemas.settings import Settings
from forebay.schemas.table_schema import Field, columns_of

_SQL = statements("writing")
_FULL_TYPE_NAMES = {
    "time": "time without time zone",
    "timestamp": "timestamp without time zone",
    "timestamptz": "timestamp with time zone",
}


class Write:
    def __init__(
        self, connection: Connection, dataset: Dataset, mode: Mode, replaces: int | None = None
    ) -> None:
        """`replaces` is the number of a load whose rows give way."""
        self._connection = connection
        self._dataset = dataset
        self._table = dataset.table
        self._mode = mode
        self._replaces = replaces
        self._references: list[asyncpg.Record] = []
        self._staged = False
        self._copied = self._deleted = 0

    async def receive(
        self, fields: Sequence[Field], rows: AsyncIterable[Array], *, stage: bool
    ) -> None:
        """Take rows from `encode_rows`."""
        connection, columns = self._connection, columns_of(fields)
        with refusals():
            self._staged = await self._prepare(columns) or stage
            if self._staged:
                await connection.execute(
                    f"CREATE TEMP TABLE {STAGED} ({tables.column_list(columns)}) ON COMMIT DROP; "
                    "SET LOCAL work_mem = '128MB'"
                )
            elif self._mode == "overwrite":
                # TRUNCATE would block readers, and show older snapshots an empty table.
                self._deleted = await count(connection, f"DELETE FROM {self._table}")
            try:
                target = ("pg_temp", STAGED) if self._staged else unqualify(self._table)
                self._copied = await _copy(connection, *target, fields, rows)
            except asyncpg.ProgramLimitExceededError as error:
                if not self._staged:
                    raise RowsRefusedError from None
                raise LoadError(
                    "row_too_big",
                    f"A row has more values than PostgreSQL can store ({error}). Split the "
                    "columns between two datasets.",
                ) from error
            except ROW_ERRORS:
                if self._staged:
                    raise
                raise RowsRefusedError from None

    async def finish(
        self, definition: Definition, present: Collection[str], settings: Settings, max_refused: int
    ) -> Rows:
        """`present` names the fields that the file has. Returns what was written."""
        if not self._staged:
            return Rows(inserted=self._copied, deleted=self._deleted)
        connection, schema = self._connection, definition.schema
        if self._dataset.definition is not None:
            await tables.fit_table(connection, self._dataset, definition, settings)

        def merge(key: Sequence[str], changing: Collection[str]) -> Merge:
            return Merge(connection, self._table, schema, key, changing, max_refused)

        names = [field.name for field in schema.fields]
        with refusals():
            if self._mode == "upsert":
                return await merge(schema.key, present).upsert(self._copied)
            if self._mode == "overwrite":
                key = await self._overwrite_key(names)
                await self._check_references(key, names)
                return await merge(key, names).overwrite()
            return await merge((), names).append() + Rows(deleted=self._deleted)

    async def _prepare(self, columns: list[tuple[str, str]]) -> bool:
        """Returns whether the rows need staging."""
        connection, definition = self._connection, self._dataset.definition
        if definition is None:
            await tables.create_table(connection, self._table, columns)
            return False
        await self._check_types(definition.schema.columns)
        # A deferred constraint would fail at the commit, too late to reject the row.
        await connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
        filled = self._mode != "append" and await tables.has_rows(connection, self._table)
        if filled and self._mode == "create":
            raise LoadError(
                "DestinationExistsError",
                f"DestinationExistsError: the mode is create, but {self._table} has rows.",
            )
        if (filled and self._mode == "overwrite") or self._replaces:
            self._references = await connection.fetch(_SQL["references"], self._table)
        if self._replaces:
            replaced = f"t.{LOAD_COLUMN} = {self._replaces:d}"
            for reference in self._references:
                await self._refuse_if_referenced(reference, replaced)
            self._deleted = await count(
                connection, f"DELETE FROM {self._table} AS t WHERE {replaced}"
            )
        has_required = any(field.constraints.required for field in definition.schema.fields)
        merges = self._mode == "upsert" and (filled or has_required)
        return merges or bool(self._references) or columns != definition.schema.columns

    async def _check_types(self, columns: list[tuple[str, str]]) -> None:
        """Into another type, binary COPY would round values, or misread their bytes."""
        rows = await self._connection.fetch(_SQL["columns"], self._table)
        actual = {row["attname"]: row["format_type"] for row in rows}
        for name, kind in columns:
            if actual.get(name) != _FULL_TYPE_NAMES.get(kind, kind):
                raise LoadError(
                    "table_changed",
                    f"In {self._table}, the column {name} is {actual.get(name, 'missing')}, but "
                    f"the definition has it as {kind}. Change it back.",
                )

    async def _overwrite_key(self, names: Collection[str]) -> Sequence[str]:
        """Only references need rows to stay. Without any, deleting them all is faster."""
        if not self._references:
            return ()
        unique = [key for (key,) in await self._connection.fetch(_SQL["unique_keys"], self._table)]
        candidates = [*(reference["referenced"] for reference in self._references), *unique]
        return next((key for key in candidates if set(key) <= set(names)), ())

    async def _check_references(self, key: Sequence[str], names: Collection[str]) -> None:
        for reference in self._references:
            referenced = [name for name in reference["referenced"] if name in names]
            stays = equal_on("t", "s", [*key, *referenced] if key else [])
            await self._refuse_if_referenced(
                reference, f"NOT EXISTS (SELECT FROM pg_temp.{STAGED} AS s WHERE {stays})"
            )

    async def _refuse_if_referenced(self, reference: asyncpg.Record, leaving: str) -> None:
        """A cascade would change a table that this load knows nothing of."""
        refers = equal_on("r", "t", reference["columns"], reference["referenced"])
        if await self._connection.fetchval(
            f"SELECT EXISTS (SELECT FROM {self._table} AS t JOIN {reference['table']} AS r "
            f"ON {refers} WHERE {leaving})"
        ):
            raise LoadError(
                "rows_referenced",
                f"The load would remove rows that {reference['table']} refers to. Keep them in the "
                "file, or remove those references first.",
            )


async def _copy(
    connection: Connection,
    schema: str,
    table: str,
    fields: Sequence[Field],
    rows: AsyncIterable[Array],
) -> int:
    async def stream() -> AsyncIterator[bytes | memoryview]:
        yield HEADER
        async for encoded in rows:
            yield encoded.data
        yield TRAILER

    status = await connection.copy_to_table(
        table,
        schema_name=schema,
        columns=[*(field.name for field in fields), LOAD_COLUMN, LINE_COLUMN],
        source=stream(),  # type: ignore[arg-type]
        format="binary",
    )
    return int(status.split()[-1])
