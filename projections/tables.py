"""Making datasets' tables, and changing their columns and keys."""

import asyncio
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress

import asyncpg
from msgspec.structs import replace

from forebay.projections.database import Connection, ensure_schema, refusals
from forebay.projections.sql import statements
from forebay.projections.states import States
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.errors import LoadError
from forebay.schemas.names import LINE_COLUMN, LOAD_COLUMN, quote, quote_all, unqualify
from forebay.schemas.redefining import kept_columns, table_of
from forebay.schemas.settings import Settings
from forebay.schemas.table_schema import Constraints, Key, Schema

# Other programs go on inserting into an adopted table, and know nothing of these two columns.
ORIGIN_DEFAULTS = f"ALTER {LOAD_COLUMN} SET DEFAULT 0, ALTER {LINE_COLUMN} SET DEFAULT 0"

_SQL = statements("writing")
_SHORT_TYPE_NAMES = {
    "time without time zone": "time",
    "timestamp without time zone": "timestamp",
    "timestamp with time zone": "timestamptz",
}
_LOCK_TRIES = 50
_LOCK_PAUSE_SECONDS = 0.15


def column_list(columns: Sequence[tuple[str, str]], order: Sequence[str] = ()) -> str:
    kinds = {**dict(columns), LOAD_COLUMN: "integer NOT NULL", LINE_COLUMN: "bigint NOT NULL"}
    return ", ".join(f"{quote(name)} {kinds[name]}" for name in order or kinds if name in kinds)


def with_key_alone(definition: Definition) -> Definition:
    """Its columns and primary key. Other keys need not hold half way through a fold."""
    fields = tuple(replace(field, constraints=Constraints()) for field in definition.schema.fields)
    schema = replace(definition.schema, fields=fields, unique_keys=(), foreign_keys=())
    return replace(definition, schema=schema, default_mode=None, allowed_modes=None)


async def create_table(
    connection: Connection, dataset: Dataset, definition: Definition, settings: Settings
) -> Dataset:
    """With columns alone, but for an adopted table's own key. Returns the dataset as it then is."""
    table, adoption = table_of(dataset, definition), dataset.adoption
    if (schema := unqualify(table)[0]) == settings.system_schema:
        raise LoadError("table_exists", f"The schema {schema} is for Forebay's own tables.")
    own = adoption.types if adoption else {}
    # A table that is made again gets its columns in the order that it had.
    again = dataset.definition and dataset.definition.schema.columns == definition.schema.columns
    columns = column_list(
        [pair for pair in definition.schema.columns if pair[0] not in own],
        dataset.column_order if again else (),
    )
    key = adoption.key if adoption else ()
    # Without a replica identity, a table that is published refuses every DELETE.
    script = (
        f"CREATE TABLE {table} ({', '.join([*(adoption.columns if adoption else ()), columns])}); "
        f"ALTER TABLE {table} REPLICA IDENTITY {'DEFAULT' if key else 'FULL'}"
    )
    with refusals():
        await ensure_schema(connection, schema)
        for statement in adoption.prelude if adoption else ():
            await make_unless_there(connection, statement)
        try:
            await connection.execute(script)
        except (asyncpg.DuplicateTableError, asyncpg.DuplicateObjectError) as error:
            raise LoadError(
                "table_exists",
                f"{table} exists, and is not this dataset's. Choose another name, or adopt it.",
            ) from error
        if adoption:
            await connection.execute(f"ALTER TABLE {table} {ORIGIN_DEFAULTS}")
    bare = with_key_alone(definition)
    made = replace(bare, schema=replace(bare.schema, primary_key=key))
    return replace(dataset, table=table, has_table=True, definition=made)


async def fit_table(
    connection: Connection, dataset: Dataset, definition: Definition, settings: Settings
) -> None:
    """Make the table, or fit it to a definition, keeping its grants, views and indexes."""
    if not dataset.has_table:
        dataset = await create_table(connection, dataset, definition, settings)
        with refusals():
            for statement in dataset.adoption.constraints if dataset.adoption else ():
                await connection.execute(statement)
    assert dataset.definition is not None
    table, old, new = dataset.table, dataset.definition.schema, definition.schema
    loaded = dataset.has_rows or dataset.adoption is not None
    columns, dropped = _column_changes(old, new, kept_columns(dataset, definition), loaded)
    kept = [key for key in old.keys if key in new.keys and not dropped & set(key.fields)]
    changes = [change for key in old.keys if key not in kept for change in _drop_key(table, key)]
    # In one statement, or each change of type would rewrite the table again.
    changes += [", ".join(columns)] * bool(columns)
    for key in new.keys:
        # A replay may find a table that has its keys already.
        if key not in kept and (
            key in old.keys
            or not await connection.fetchval(_SQL["has_constraint"], table, _key_name(table, key))
        ):
            changes += await _add_key(connection, table, key, dataset, settings)
    if not changes:
        return
    with refusals():
        if columns and not loaded and await has_rows(connection, table):
            raise LoadError("definition_locked", f"{table} holds rows that Forebay did not load.")
        await change(connection, table, "; ".join(f"ALTER TABLE {table} {c}" for c in changes))


async def make_unless_there(connection: Connection, statement: str) -> None:
    with suppress(asyncpg.DuplicateObjectError, asyncpg.DuplicateTableError):
        async with connection.transaction():
            await connection.execute(statement)


async def drop_table(connection: Connection, table: str) -> int:
    """Returns how many rows it had."""
    if not await exists(connection, table):
        return 0
    with refusals():
        rows: int = await connection.fetchval(f"SELECT count(*) FROM {table}")
        await change(connection, table, f"DROP TABLE {table}")
    return rows


async def exists(connection: Connection, table: str) -> bool:
    return bool(await connection.fetchval("SELECT to_regclass($1) IS NOT NULL", table))


async def column_types(connection: Connection, table: str) -> dict[str, str]:
    rows = await connection.fetch(_SQL["columns"], table)
    return {name: _SHORT_TYPE_NAMES.get(kind, kind) for name, kind in rows}


async def check_types(connection: Connection, dataset: Dataset) -> None:
    """Into another type, binary COPY would round values, or misread their bytes."""
    assert dataset.definition is not None
    actual = await column_types(connection, dataset.table)
    for name, kind in dataset.columns(dataset.definition):
        if actual.get(name) != kind:
            raise LoadError(
                "table_changed",
                f"In {dataset.table}, the column {name} is {actual.get(name, 'missing')}, but "
                f"the definition has it as {kind}. Change it back.",
            )


async def has_rows(connection: Connection, table: str) -> bool:
    return bool(await connection.fetchval(f"SELECT EXISTS (SELECT FROM {table})"))


def _column_changes(
    old: Schema, new: Schema, kept: dict[str, str], loaded: bool
) -> tuple[list[str], set[str]]:
    """The changes, and the columns that they drop."""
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


async def change(connection: Connection, table: str, script: str) -> None:
    """A queued ALTER blocks every reader behind it, so step out of the queue and try again."""
    for _ in range(_LOCK_TRIES):
        try:
            async with connection.transaction():
                await connection.execute(
                    f"SET LOCAL lock_timeout = '50ms'; {script}; SET LOCAL lock_timeout TO DEFAULT"
                )
        except asyncpg.LockNotAvailableError:
            await asyncio.sleep(_LOCK_PAUSE_SECONDS)
        except (asyncpg.FeatureNotSupportedError, asyncpg.DependentObjectsStillExistError) as error:
            obstacles = "; ".join(str(getattr(error, "detail", None) or error).splitlines())
            raise LoadError(
                "change_blocked", f"{table} cannot change: {obstacles}. Drop that first."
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
