"""A stage's inputs as one snapshot has them, and the quick way to their newest rows."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress

import asyncpg

from forebay.projections import footprints
from forebay.projections.catalog import Catalog
from forebay.projections.database import Connection, Database, refusals
from forebay.projections.sandbox.session import Session
from forebay.projections.sql import statements
from forebay.projections.timeline import Timeline
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import NotFoundError, RefusedError
from forebay.schemas.execution import Execution
from forebay.schemas.names import LOAD_COLUMN

_SQL = statements("sandbox")


class Snapshot:
    """A load commits with its entry in the ledger, so `datasets` says just what the tables hold."""

    def __init__(self, connection: Connection, name: str, datasets: dict[str, Dataset]) -> None:
        self._connection = connection
        self.name = name
        self.datasets = datasets

    async def loads_after(self, dataset: str, number: int) -> list[Execution]:
        return await Timeline(self._connection, dataset).live(number + 1)

    async def rows_of(self, dataset: str, loads: Sequence[Execution]) -> str:
        return await footprints.rows_of(self._connection, self.datasets[dataset].table, loads)


@asynccontextmanager
async def snapshot_of(
    database: Database, stage: str, inputs: Collection[str]
) -> AsyncIterator[Snapshot]:
    known = await Catalog(database, "ledger").named(inputs)
    for name in inputs:
        if name not in known or not known[name].has_table:
            raise NotFoundError(
                "input_missing", f"The input {name} has no table. Load it, or define it."
            )
    async with (
        database.connection() as connection,
        connection.transaction(isolation="repeatable_read"),
    ):
        # First, as a table that was rewritten after the snapshot would look empty in it.
        with refusals():
            for each in known.values():
                await connection.execute(f"LOCK TABLE {each.table} IN ACCESS SHARE MODE")
        name = await connection.fetchval("SELECT pg_export_snapshot()")
        yield Snapshot(
            connection, name, await Catalog(connection, "ledger").named([stage, *inputs])
        )


async def refuse_others(database: Database, session: Session, inputs: Collection[str]) -> None:
    """Once the session has prepared its query, it has a lock on each table that this reads."""
    locked = [oid for (oid,) in await session.link.fetch(_SQL["locked_tables"])]
    for (name,) in await database.fetch(_SQL["datasets_among"], locked):
        if name not in inputs:
            raise RefusedError(
                "undeclared_input", f"The SQL reads {name}, which is not among its inputs."
            )


async def index_by_load(database: Database, table: str) -> None:
    """An upsert's rows lie on any page. If the table is busy, a later run makes the index."""
    with suppress(asyncpg.PostgresError):
        async with database.transaction() as connection:
            if not await connection.fetchval(_SQL["has_load_index"], table):
                await connection.execute("SET LOCAL lock_timeout = '50ms'")
                await connection.execute(f"LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE")
                if not await connection.fetchval(_SQL["has_load_index"], table):
                    await connection.execute(f"CREATE INDEX ON {table} ({LOAD_COLUMN})")
