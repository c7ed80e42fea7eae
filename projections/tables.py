"""Datasets' tables: making them, changing their columns and copying rows in."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from itertools import takewhile

import asyncpg

from forebay.projections.copy_format import HEADER, TRAILER
from forebay.projections.database import Connection, refusals
from forebay.schemas.columns import Array
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Field, Schema
from forebay.schemas.errors import LoadError
from forebay.schemas.names import LINE_COLUMN, LOAD_COLUMN, quote, unqualify

_LOCK_TRIES = 50
_LOCK_PAUSE_SECONDS = 0.15


async def create_table(connection: Connection, dataset: Dataset, fields: Sequence[Field]) -> None:
    columns = [f"{quote(field.name)} {field.column_type}" for field in fields]
    columns += [f"{LOAD_COLUMN} integer NOT NULL", f"{LINE_COLUMN} bigint NOT NULL"]
    with refusals():
        try:
            await connection.execute(f"CREATE TABLE {dataset.table} ({', '.join(columns)})")
        except (asyncpg.DuplicateTableError, asyncpg.DuplicateObjectError) as error:
            raise LoadError(
                "table_exists",
                f"{dataset.table} exists, and Forebay did not make it. Choose another name.",
            ) from error


async def fit_table(connection: Connection, dataset: Dataset, schema: Schema) -> None:
    """Give the table the schema's columns, keeping its grants and all else that can stay."""
    if dataset.definition is None:
        await create_table(connection, dataset, schema.fields)
        return
    old, new = dataset.definition.schema.columns, schema.columns
    if old == new:
        return
    same_name = list(takewhile(lambda pair: pair[0][0] == pair[1][0], zip(old, new, strict=False)))
    kept, retyped = len(same_name), [after for before, after in same_name if before != after]
    changes = [f"DROP {quote(name)}" for name, _ in old[kept:]]
    changes += [f"ALTER {quote(name)} TYPE {kind} USING NULL" for name, kind in retyped]
    changes += [f"ADD {quote(name)} {kind}" for name, kind in new[kept:]]
    with refusals():
        await _lock_briefly(connection, dataset)
        if await connection.fetchval(f"SELECT EXISTS (SELECT FROM {dataset.table})"):
            raise LoadError(
                "definition_locked", f"{dataset.table} holds rows, so its columns cannot change."
            )
        await connection.execute(f"ALTER TABLE {dataset.table} {', '.join(changes)}")


async def _lock_briefly(connection: Connection, dataset: Dataset) -> None:
    """A queued ALTER blocks every reader behind it, so step out of the queue and try again."""
    for _ in range(_LOCK_TRIES):
        try:
            async with connection.transaction():
                await connection.execute(
                    f"SET LOCAL lock_timeout = '50ms'; LOCK TABLE {dataset.table}; "
                    "SET LOCAL lock_timeout TO DEFAULT"
                )
        except asyncpg.LockNotAvailableError:
            await asyncio.sleep(_LOCK_PAUSE_SECONDS)
        else:
            return
    raise LoadError(
        "table_busy",
        f"The columns of {dataset.table} must change, but another transaction is using it. "
        "Try again when that has ended.",
    )


async def copy_rows(
    connection: Connection, dataset: Dataset, fields: Sequence[Field], rows: AsyncIterable[Array]
) -> int:
    """Append rows from `encode_rows`. Returns how many PostgreSQL took."""

    async def stream() -> AsyncIterator[bytes | memoryview]:
        yield HEADER
        async for encoded in rows:
            yield encoded.data
        yield TRAILER

    schema, table = unqualify(dataset.table)
    with refusals():
        status = await connection.copy_to_table(
            table,
            schema_name=schema,
            columns=[*(field.name for field in fields), LOAD_COLUMN, LINE_COLUMN],
            source=stream(),  # type: ignore[arg-type]
            format="binary",
        )
    return int(status.split()[-1])
