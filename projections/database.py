"""Connections to PostgreSQL, which class its faults as passing or final, and migrations."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import TYPE_CHECKING, Any, TypeAlias

import asyncpg
from asyncpg.pool import PoolConnectionProxy

from forebay.projections.sql import joined, migrations, statements
from forebay.schemas.errors import ForebayError, LoadError, UnavailableError
from forebay.schemas.names import quote
from forebay.schemas.settings import Settings

if TYPE_CHECKING:
    Connection: TypeAlias = PoolConnectionProxy[asyncpg.Record]
    # One of its own, outside the pool.
    Link: TypeAlias = asyncpg.Connection[asyncpg.Record]
else:
    Connection, Link = PoolConnectionProxy, asyncpg.Connection

# A statement and its arguments.
Call: TypeAlias = tuple[Any, ...]

_SQL = statements("database")
_CONNECT_SECONDS = 5
# For a short transaction that others queue behind, in case its process freezes.
UNLESS_FROZEN = "SET LOCAL idle_in_transaction_session_timeout = '10s'"

# The server is away, restarting or short of something. Any other error will happen again.
_PASSING = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,  # the server's last words reached a connection that was idle
    asyncpg.PostgresConnectionError,
    asyncpg.DiskFullError,
    asyncpg.OutOfMemoryError,
    asyncpg.TooManyConnectionsError,
    asyncpg.OperatorInterventionError,
    asyncpg.TransactionRollbackError,
    asyncpg.PostgresSystemError,
    asyncpg.ReadOnlySQLTransactionError,
)
# Forebay's own tables are being restored, or were erased. A dataset's is for `refusals` to report.
_GONE = (asyncpg.UndefinedTableError, asyncpg.InvalidCatalogNameError)


@contextmanager
def refusals() -> Iterator[None]:
    """For statements on a dataset's table, which its users may have changed or constrained."""
    try:
        yield
    except _PASSING:
        raise
    except asyncpg.UndefinedTableError as error:
        advice = "If it was dropped or renamed, put it back, or run `forebay rebuild`."
        raise LoadError("table_missing", f"PostgreSQL refused: {error}. {advice}") from error
    except asyncpg.PostgresError as error:
        raise LoadError("postgres_refused", f"PostgreSQL refused: {error}") from error


class Database:
    def __init__(self, settings: Settings, max_connections: int) -> None:
        self.settings = settings
        self._options: dict[str, Any] = {
            "dsn": settings.require("postgres_dsn"),
            "timeout": _CONNECT_SECONDS,
            "server_settings": {
                "application_name": "forebay",
                "search_path": f"{quote(settings.system_schema)}, public",
                # A load is one long statement, whatever limit the role has for queries.
                "statement_timeout": "0",
                "idle_in_transaction_session_timeout": "0",
                "jit": "off",
                # Or the kernel writes a large load out at once, and every fsync waits for it.
                "backend_flush_after": "1MB",
            },
        }
        self._pool = asyncpg.create_pool(
            min_size=0, max_size=max_connections, reset=_keep_session, **self._options
        )

    async def __aenter__(self) -> "Database":
        await self._pool
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool.terminate()

    @asynccontextmanager
    async def connection(self, *, once: bool = False) -> AsyncIterator[Connection]:
        """One that is used `once` is closed afterwards, with whatever its session holds."""
        try:
            async with self._pool.acquire() as connection:
                try:
                    async with _while_connected(connection):
                        yield connection
                finally:
                    if once:
                        with suppress(asyncpg.InterfaceError):
                            connection.terminate()
        except (*_PASSING, *_GONE) as error:
            raise UnavailableError(f"PostgreSQL is unavailable: {error!r}") from error

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        async with (
            self.connection() as connection,
            connection.transaction(isolation="read_committed"),
        ):
            yield connection

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator[Connection]:
        """For reading a dataset's table, with values written in ISO 8601 and UTC."""
        async with (
            self.connection() as connection,
            connection.transaction(isolation="repeatable_read", readonly=True),
        ):
            await connection.execute(_SQL["for_reading"])
            yield connection

    async def fetch(self, statement: str, *arguments: object) -> list[asyncpg.Record]:
        async with self.connection() as connection:
            return await connection.fetch(statement, *arguments)

    async def prepare(self, cluster_id: str) -> None:
        """Bring the tables up to date, and make sure that they belong to this log."""
        settings = self.settings
        try:
            async with self.transaction() as connection:
                await connection.execute(f"{UNLESS_FROZEN}; {_SQL['lock_migrations']}")
                for schema in (settings.system_schema, settings.data_schema):
                    await ensure_schema(connection, schema)
                await _migrate(connection)
                await _bind(connection, cluster_id, settings.topic_prefix)
                await connection.execute(_SQL["add_partitions"], settings.partitions)
        except asyncpg.PostgresError as error:
            raise ForebayError(
                "postgres_refused", f"PostgreSQL refused: {error}. Check FOREBAY_POSTGRES_DSN."
            ) from error


@asynccontextmanager
async def _while_connected(connection: Connection) -> AsyncIterator[None]:
    """Interrupt the block if the connection is lost. In a COPY, asyncpg would wait for ever."""
    lost, active = False, True

    def interrupt(_: object) -> None:
        nonlocal lost
        lost = True
        if active:
            deadline.reschedule(0)

    try:
        async with asyncio.timeout(None) as deadline:
            connection.add_termination_listener(interrupt)
            yield
    except Exception as error:
        if lost:
            raise ConnectionResetError("the connection was lost") from error
        raise
    finally:
        active = False
        with suppress(asyncpg.InterfaceError):  # a lost connection has left the pool
            connection.remove_termination_listener(interrupt)


async def execute_together(connection: Connection, *calls: Call) -> None:
    """In one round trip, which costs far more than a small write. See `joined`."""
    arguments = [argument for call in calls for argument in call[1:]]
    await connection.execute(joined(*(call[0] for call in calls)), *arguments)


async def ensure_schema(connection: Connection | Link, schema: str) -> None:
    # IF NOT EXISTS would still ask for the right to create schemas.
    if not await connection.fetchval(_SQL["schema_exists"], schema):
        await connection.execute(f"CREATE SCHEMA {quote(schema)}")


async def _keep_session(connection: object) -> None:
    """Nothing is set beyond a transaction, so a released connection needs no resetting."""


def _known_migrations() -> dict[int, Traversable]:
    scripts = (file for file in files(migrations).iterdir() if file.name.endswith(".sql"))
    return {int(file.name.partition("_")[0]): file for file in scripts}


async def check_version(connection: Connection) -> int:
    """The number of the latest migration that the database has had."""
    applied: int = await connection.fetchval(_SQL["latest_migration"])
    if applied > max(_known_migrations()):
        raise ForebayError(
            "database_too_new", "A newer Forebay has migrated this database. Upgrade this one."
        )
    return applied


async def _migrate(connection: Connection) -> None:
    await connection.execute(_SQL["create_migrations"])
    applied = await check_version(connection)
    for number, script in sorted(_known_migrations().items())[applied:]:
        if applied:
            await connection.execute(_SQL["fence_workers"])
        await connection.execute(script.read_text())
        await connection.execute(_SQL["record_migration"], number)


async def _bind(connection: Connection, cluster_id: str, prefix: str) -> None:
    [(bound_cluster, bound_prefix)] = await connection.fetch(
        _SQL["bind_to_log"], cluster_id, prefix
    )
    if (bound_cluster, bound_prefix) != (cluster_id, prefix):
        raise ForebayError(
            "other_log",
            f"This database belongs to the topics {bound_prefix}.* of Kafka cluster "
            f"{bound_cluster}, not to {prefix}.* of {cluster_id}. Point Forebay at that log, or at "
            "other schemas (FOREBAY_SYSTEM_SCHEMA and FOREBAY_DATA_SCHEMA).",
        )
