"""One load's writes to a table, in any mode. They happen inside the caller's transaction.

Rows go straight into the table where they can. They are staged first when they must be merged by a
key, when their columns are not the table's, or when PostgreSQL has refused one of them.
"""

from collections.abc import AsyncIterable, AsyncIterator, Collection, Sequence

import asyncpg
from msgspec.structs import replace

from forebay.projections import tables
from forebay.projections.copy_format import HEADER, TRAILER
from forebay.projections.database import Connection, refusals
from forebay.projections.footprints import Footprints
from forebay.projections.merging import ORIGIN, Merge, count
from forebay.projections.references import References
from forebay.projections.refused_rows import ROW_ERRORS, RowsRefusedError
from forebay.projections.staging import RECEIVED, STAGED, Columns, Stage, copy_logged
from forebay.schemas.admission import defaulted_of
from forebay.schemas.columns import Array
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition, Mode
from forebay.schemas.errors import LoadError
from forebay.schemas.execution import Rows
from forebay.schemas.names import unqualify
from forebay.schemas.settings import Settings
from forebay.schemas.table_schema import Field, columns_of


class Write:
    """Call `receive`, then one of the two `…_defaults`, `conform` and `finish`."""

    def __init__(
        self,
        stage: Stage,
        settings: Settings,
        dataset: Dataset,
        definition: Definition,
        mode: Mode,
        undoable_as: str | None = None,
    ) -> None:
        """`definition` is the dataset's once this is written. `undoable_as` is an execution."""
        self._stage = stage
        self._connection = stage.connection
        self._settings = settings
        self._dataset = dataset
        self._definition = definition
        self._columns = dataset.columns(definition)
        self._mode = mode
        self._execution = undoable_as
        self._footprints = Footprints(self._connection, dataset)
        self._references = References(self._connection, dataset.table, ())
        self._into = dataset.table
        self._required: list[str] = []
        self._defaulted: Columns = ()
        # How many rows an upsert has changed that another program had inserted.
        self.taken_over = 0
        self._copied = self._deleted = self._first_page = 0

    async def receive(
        self, fields: Sequence[Field], rows: AsyncIterable[Array], *, stage: bool
    ) -> None:
        """Take rows from `encode_rows`."""
        self._required = [field.name for field in fields if field.constraints.required]
        with refusals():
            await self._prepare(columns_of(fields), stage)
            try:
                self._copied = await _copy(self._connection, self._into, fields, rows)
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

    async def receive_adopted(self, pieces: AsyncIterable[bytes]) -> None:
        """Take the rows that an adoption logged."""
        assert self._dataset.adoption is not None
        types = self._dataset.adoption.types
        with refusals():
            await self._prepare(list(types.items()), stage=True)
            self._copied = await copy_logged(self._connection, self._into, pieces, list(types))

    async def fill_defaults(self, present: Collection[str], table: str) -> AsyncIterator[bytes]:
        """By `table`'s. Yields the values for the log, as a sequence or a clock gives them once."""
        if self._lacks_defaulted(present):
            with refusals():
                async for piece in self._stage.fill_defaults(table, self._defaulted):
                    yield piece

    async def restore_defaults(
        self, present: Collection[str], logged: AsyncIterable[bytes]
    ) -> None:
        if self._lacks_defaulted(present):
            with refusals():
                await self._stage.restore_defaults(self._defaulted, logged)

    async def conform(self, max_refused: int) -> None:
        """Give the staged rows the table's columns, if they came with others."""
        if self._into == RECEIVED:
            defaulted = [name for name, _ in self._defaulted]
            with refusals():
                await self._stage.convert(
                    self._dataset.table, self._columns, defaulted, max_refused
                )
                await self._stage.refuse_unfit(self._columns)

    async def finish(self, present: Collection[str], max_refused: int) -> Rows:
        """`present` names the fields that the file has. Returns what was written."""
        with refusals():
            rows = Rows(inserted=self._copied, deleted=self._deleted)
            if self._staged:
                rows = await self._merge(present, max_refused)
            if self._execution and self._mode == "overwrite":
                await self._footprints.forget_images()
            if self._execution and self._mode != "upsert":
                await self._footprints.keep_pages(self._execution, self._first_page)
            return rows

    async def finish_displacing(self, scope: str) -> Rows:
        """In place of `finish`, for staged rows whose keys the table's rows `t` may have."""
        names, key = [name for name, _ in self._columns], self._definition.schema.key
        with refusals():
            merge = Merge(
                self._connection, self._dataset.table, STAGED, names, key, names, scope=scope
            )
            return await merge.displace()

    @property
    def _staged(self) -> bool:
        return self._into in (RECEIVED, STAGED)

    def _lacks_defaulted(self, present: Collection[str]) -> bool:
        names = set(defaulted_of(self._dataset, self._mode)).difference(present)
        self._defaulted = [pair for pair in self._columns if pair[0] in names]
        return bool(names)

    async def _prepare(self, received: Columns, stage: bool) -> None:
        connection, table = self._connection, self._dataset.table
        if not self._dataset.has_table:
            await tables.fit_table(connection, self._dataset, self._definition, self._settings)
            self._dataset = replace(self._dataset, definition=self._definition, has_table=True)
        elif self._execution:
            await tables.check_types(connection, self._dataset)
            self._first_page = await self._footprints.pages()
        # A deferred constraint would fail at the commit, too late to reject the row.
        await connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
        filled = self._mode != "append" and await tables.has_rows(connection, table)
        if filled and self._mode == "create":
            raise LoadError(
                "DestinationExistsError",
                f"DestinationExistsError: the mode is create, but {table} has rows.",
            )
        if filled and self._mode == "overwrite":
            self._references = await References.to(connection, table)
        merges = self._mode == "upsert" and (filled or bool(self._required))
        assert self._dataset.definition is not None
        if received != self._columns or self._dataset.adoption:
            self._into = RECEIVED
        elif (
            stage
            or merges
            or self._references
            or received != self._dataset.definition.schema.columns
        ):
            self._into = STAGED
        if self._staged:
            await self._stage.clear(self._into, received)
        elif self._mode == "overwrite":
            # TRUNCATE would block readers, and show older snapshots an empty table.
            self._deleted = await count(connection, f"DELETE FROM {table}")

    async def _merge(self, present: Collection[str], max_refused: int) -> Rows:
        connection, table = self._connection, self._dataset.table
        if self._definition != self._dataset.definition:
            await tables.fit_table(connection, self._dataset, self._definition, self._settings)
        names = [name for name, _ in self._columns]
        if self._mode == "upsert":
            return await self._upsert(names, present, max_refused)
        key = await self._references.key_among(names)
        merge = Merge(
            connection,
            table,
            STAGED,
            names,
            key,
            names,
            max_refused,
            fixed=self._dataset.fixed_columns,
        )
        if self._mode != "overwrite":
            return await merge.write()
        await self._references.refuse_absence(STAGED, key, names)
        return await merge.overwrite()

    async def _upsert(self, names: Sequence[str], present: Collection[str], limit: int) -> Rows:
        changing = [name for name in names if name in present]
        required = [name for name in self._required if name not in dict(self._defaulted)]
        images = await self._footprints.clear_images(self._columns) if self._execution else ""
        table, key = self._dataset.table, self._definition.schema.key
        merge = Merge(self._connection, table, STAGED, names, key, changing, limit, images=images)
        rows, self.taken_over = await merge.upsert(self._copied, required)
        if self._execution:
            await self._footprints.keep_images(self._execution, rows.inserted + rows.updated)
        return rows


async def _copy(
    connection: Connection, into: str, fields: Sequence[Field], rows: AsyncIterable[Array]
) -> int:
    async def stream() -> AsyncIterator[bytes | memoryview]:
        yield HEADER
        async for encoded in rows:
            yield encoded.data
        yield TRAILER

    schema, table = into.split(".") if into.startswith("pg_temp.") else unqualify(into)
    status = await connection.copy_to_table(
        table,
        schema_name=schema,
        columns=[*(field.name for field in fields), *ORIGIN],
        source=stream(),  # type: ignore[arg-type]
        format="binary",
    )
    return int(status.split()[-1])
