"""Making datasets' tables, and changing their columns and keys."""

import asyncio
import hashlib
from collections.abc import Iterator, Sequence
from itertools import takewhile

import asyncpg

from forebay.projections.database import Connection, ensure_schema, refusals
from forebay.projections.states import States
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.errors import LoadError
from forebay.schemas.names import LINE_COLUMN, LOAD_COLUMN, quote, quote_all, unqualify
from forebay.schemas.redefining import table_of
from forebay.schemas.settings import Settings
from forebay.schemas.table_schema import Key, Schema

_LOCK_TRIES = 50
_LOCK_PAUSE_SECONDS = 0.15


def column_list(columns: Sequence[tuple[str, str]]) -> str:
    declared = [f"{quote(name)} {kind}" for name, kind in columns]
    return ", ".join(
        [*declared, f"{LOAD_COLUMN} integer NOT NULL", f"{LINE_COLUMN} bigint NOT NULL"]
    )


async def create_table(
    connection: Connection, table: str, columns: Sequence[tuple[str, str]]
) -> None:
    with refusals():
        try:
            # Without a replica identity, a table that is published refuses every DELETE.
            await connection.execute(
                f"CREATE TABLE {table} ({column_list(columns)}); "
                f"ALTER TABLE {table} REPLICA IDENTITY FULL"
            )
        except (asyncpg.DuplicateTableError, asyncpg.DuplicateObjectError) as error:
            raise LoadError(
                "table_exists", f"{table} exists, and is not this dataset's. Choose another name."
            ) from error


async def fit_table(
    connection: Connection, dataset: Dataset, definition: Definition, settings: Settings
) -> None:
    """Bring the table in line with a definition, keeping its grants, views and indexes."""
    table, new = table_of(dataset, definition), definition.schema
    if dataset.definition is None:
        if (schema := unqualify(table)[0]) == settings.system_schema:
            raise LoadError("table_exists", f"The schema {schema} is for Forebay's own tables.")
        with refusals():
            await ensure_schema(connection, schema)
        await create_table(connection, table, new.columns)
    old, old_keys = (
        (dataset.definition.schema, dataset.definition.schema.keys)
        if dataset.definition
        else (new, [])
    )
    columns, dropped = _column_changes(old, new, dataset.has_rows)
    kept = [key for key in old_keys if key in new.keys and not dropped & set(key.fields)]
    changes = [change for key in old_keys if key not in kept for change in _drop_key(table, key)]
    # In one statement, or each change of type would rewrite the table again.
    changes += [", ".join(columns)] * bool(columns)
    for key in new.keys:
        if key not in kept:
            changes += await _add_key(connection, table, key, dataset, settings)
    if not changes:
        return
    with refusals():
        if columns and not dataset.has_rows and await has_rows(connection, table):
            raise LoadError("definition_locked", f"{table} holds rows that Forebay did not load.")
        await _alter(connection, table, changes)


async def has_rows(connection: Connection, table: str) -> bool:
    return bool(await connection.fetchval(f"SELECT EXISTS (SELECT FROM {table})"))


def _column_changes(old: Schema, new: Schema, loaded: bool) -> tuple[list[str], set[str]]:
    """The changes, and the columns that they drop. An empty table also follows the new order."""
    pairs = zip(old.columns, new.columns, strict=False)
    kept = dict(
        old.columns if loaded else (a for a, b in takewhile(lambda p: p[0][0] == p[1][0], pairs))
    )
    dropped = [name for name, _ in old.columns if name not in kept]
    changes = [f"DROP {quote(name)}" for name in dropped]
    for name, kind in new.columns:
        if name not in kept:
            changes.append(f"ADD {quote(name)} {kind}")
        elif kept[name] != kind:
            changes.append(f"ALTER {quote(name)} TYPE {kind}" + ("" if loaded else " USING NULL"))
    return changes, set(dropped)


def _key_name(table: str, key: Key) -> str:
    return f"forebay_{key.kind}_{hashlib.sha256(repr((table, *key)).encode()).hexdigest()[:16]}"


def _drop_key(table: str, key: Key) -> Iterator[str]:
    yield f"DROP CONSTRAINT IF EXISTS {_key_name(table, key)}"
    if key.kind == "primary":
        yield "REPLICA IDENTITY FULL"
        yield from (f"ALTER {quote(name)} DROP NOT NULL" for name in key.fields)


async def _add_key(
    connection: Connection, table: str, key: Key, dataset: Dataset, settings: Settings
) -> list[str]:
    add, fields = f"ADD CONSTRAINT {_key_name(table, key)}", quote_all(key.fields)
    if key.kind == "primary":
        return [f"{add} PRIMARY KEY ({fields})", "REPLICA IDENTITY DEFAULT"]
    if key.kind == "unique":
        return [f"{add} UNIQUE ({fields})"]
    if key.dataset in ("", "self", dataset.name):
        raise LoadError(
            "invalid_definition", "A foreign key to the dataset itself is not supported."
        )
    other = (
        await States("ledger", settings.data_schema).load(connection, key.dataset, None)
    ).dataset
    if other.definition is None:
        raise LoadError(
            "invalid_definition", f"A foreign key names {key.dataset}, which is not defined."
        )
    return [f"{add} FOREIGN KEY ({fields}) REFERENCES {other.table} ({quote_all(key.referenced)})"]


async def _alter(connection: Connection, table: str, changes: Sequence[str]) -> None:
    """A queued ALTER blocks every reader behind it, so step out of the queue and try again."""
    script = "".join(f"ALTER TABLE {table} {statement}; " for statement in changes)
    for _ in range(_LOCK_TRIES):
        try:
            async with connection.transaction():
                await connection.execute(
                    f"SET LOCAL lock_timeout = '50ms'; {script} SET LOCAL lock_timeout TO DEFAULT"
                )
        except asyncpg.LockNotAvailableError:
            await asyncio.sleep(_LOCK_PAUSE_SECONDS)
        except (asyncpg.FeatureNotSupportedError, asyncpg.DependentObjectsStillExistError) as error:
            raise LoadError(
                "change_blocked",
                f"{table} cannot change: {getattr(error, 'detail', None) or error}. "
                "Drop that first.",
            ) from error
        except asyncpg.IntegrityConstraintViolationError as error:
            # Not PostgreSQL's own words, which quote rows: this message goes into an event.
            column, key = (getattr(error, f"{part}_name") for part in ("column", "constraint"))
            fault = f"have no value for {column}" if column else f"would break {key}"
            raise LoadError(
                "key_broken", f"A new key cannot be added: rows that {table} holds {fault}."
            ) from error
        else:
            return
    raise LoadError(
        "table_busy",
        f"{table} must change, but another transaction is using it. Try again when that has ended.",
    )
