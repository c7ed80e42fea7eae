"""Taking over a table that Forebay did not make, and making it again from its record."""

from collections.abc import AsyncIterator

import asyncpg
from msgspec.structs import replace

from forebay.projections import tables
from forebay.projections.database import Connection, refusals
from forebay.projections.merging import ORIGIN
from forebay.projections.sql import statements
from forebay.projections.staging import logged_form
from forebay.schemas.dataset import Adoption
from forebay.schemas.definition import Definition
from forebay.schemas.errors import RefusedError
from forebay.schemas.names import LINE_COLUMN, LOAD_COLUMN, quote, quote_all, unqualify
from forebay.schemas.settings import Settings
from forebay.schemas.table_schema import Constraints, Field, FieldType, Schema

_SQL = statements("adopting")
# Any other type is read as text, which PostgreSQL then converts or refuses.
_FIELD_TYPES: dict[str, FieldType] = {
    **dict.fromkeys(("smallint", "integer", "bigint"), "integer"),
    **dict.fromkeys(("numeric", "real", "double precision"), "number"),
    **dict.fromkeys(("timestamp without time zone", "timestamp with time zone"), "datetime"),
    "boolean": "boolean",
    "date": "date",
    "time without time zone": "time",
    "interval": "duration",
    "jsonb": "json",
}
_UNMADE = (
    asyncpg.SyntaxOrAccessError,
    asyncpg.InvalidSchemaNameError,
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.FeatureNotSupportedError,
)


async def adopt(
    connection: Connection, table: str, load_number: int, settings: Settings
) -> tuple[Definition, Adoption]:
    """Give its rows an origin. It stays locked against everyone until the transaction ends."""
    schema, name = unqualify(table)
    with refusals():
        is_plain = await connection.fetchval(_SQL["find"], table)
        if is_plain is None:
            raise RefusedError("no_table", f"There is no table {table}.")
        if schema in (settings.system_schema, "pg_catalog", "information_schema"):
            raise RefusedError("cannot_adopt", f"{table} is Forebay's or PostgreSQL's own.")
        if not is_plain:
            raise RefusedError(
                "cannot_adopt",
                f"{table} is a view, is partitioned, or has tables that inherit from it.",
            )
        await tables.change(connection, table, f"LOCK TABLE {table}")
        if await connection.fetchval(_SQL["taken"], table):
            raise RefusedError(
                "cannot_adopt", f"{table} has a column `_load` or `_line`. It may be a dataset's."
            )
        fields, adoption = await _describe(connection, table)
        await number_rows(connection, table, load_number)
        if not adoption.key and await connection.fetchval(_SQL["lacks_identity"], table):
            await connection.execute(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
    described = Schema(fields=fields, primary_key=adoption.key)
    return Definition(schema=described, table_schema=schema, table_name=name), adoption


async def number_rows(connection: Connection, table: str, load_number: int) -> None:
    # An identity numbers the rows as the table is rewritten, where an UPDATE would fire triggers.
    await connection.execute(
        f"ALTER TABLE {table} ADD {LOAD_COLUMN} integer NOT NULL DEFAULT {load_number:d}, "
        f"ADD {LINE_COLUMN} bigint GENERATED ALWAYS AS IDENTITY; "
        f"ALTER TABLE {table} ALTER {LINE_COLUMN} DROP IDENTITY; "
        f"ALTER TABLE {table} {tables.ORIGIN_DEFAULTS}"
    )


def export(connection: Connection, table: str, adoption: Adoption) -> AsyncIterator[bytes]:
    return logged_form(connection, f"SELECT {quote_all([*adoption.types, *ORIGIN])} FROM {table}")


async def restore_constraints(connection: Connection, adoption: Adoption) -> list[str]:
    """After a replay. Returns why any could not be made, such as a table that is not there."""
    faults = []
    for statement in adoption.constraints:
        # Failing that, a check or a foreign key can at least hold for new rows.
        for script in (statement, f"{statement} NOT VALID"):
            try:
                await tables.make_unless_there(connection, script)
                break
            except _UNMADE as error:
                faults += [f"{statement} failed: {error.args[0]}"] * (script == statement)
    return faults


async def advance_sequences(connection: Connection, table: str) -> None:
    """Past the values that came from the log."""
    for column, sequence, rises in await connection.fetch(_SQL["sequences"], table):
        furthest = f"{'max' if rises else 'min'}({quote(column)})"
        await connection.execute(
            f"SELECT setval($1::text, {furthest}) FROM {table} "
            f"HAVING {furthest} {'>=' if rises else '<='} (SELECT last_value FROM {sequence})",
            sequence,
        )


async def _describe(connection: Connection, table: str) -> tuple[tuple[Field, ...], Adoption]:
    # With no search path, PostgreSQL qualifies every name that it prints.
    path = await connection.fetchval("SHOW search_path")
    types = await tables.column_types(connection, table)
    await connection.execute("SET LOCAL search_path = ''")
    columns = await connection.fetch(_SQL["columns"], table)
    clause, key = await connection.fetchrow(_SQL["primary_key"], table) or (None, ())
    constraints = tuple(text for (text,) in await connection.fetch(_SQL["constraints"], table))
    prelude = tuple(text for (text,) in await connection.fetch(_SQL["prelude"], table))
    await connection.execute("SELECT set_config('search_path', $1, true)", path)

    stored = [column for column in columns if not column["generated"]]
    if not stored or not set(key) <= {column["name"] for column in stored}:
        raise RefusedError(
            "cannot_adopt", f"{table} needs columns, and a key, that can be written."
        )
    adoption = Adoption(
        types={column["name"]: types[column["name"]] for column in stored},
        defaulted=tuple(column["name"] for column in stored if column["defaulted"]),
        fixed=tuple(column["name"] for column in stored if column["fixed"]),
        key=tuple(key),
        prelude=prelude,
        columns=(*(column["definition"] for column in columns), *filter(None, [clause])),
        constraints=constraints,
    )
    return tuple(map(_field, stored)), adoption


def _field(column: asyncpg.Record) -> Field:
    field = field_for(column["name"], column["base"])
    return replace(field, constraints=Constraints(required=column["required"]))


def field_for(name: str, sql_type: str) -> Field:
    kind = _FIELD_TYPES.get(sql_type, "string")
    return Field(
        name=name, type=kind, zoned="without" not in sql_type if kind == "datetime" else None
    )
