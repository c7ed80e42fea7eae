"""Finding the rows that PostgreSQL itself will not take, and saying why."""

from collections.abc import Sequence

import asyncpg

from forebay.projections.database import Connection
from forebay.projections.sql import statements
from forebay.schemas.validations import Refused

# The errors that one row can cause by itself, for asyncpg and for PL/pgSQL.
ROW_ERRORS = (
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.DataError,
    asyncpg.ProgramLimitExceededError,
    asyncpg.RaiseError,
)
_ROW_ERRORS = (
    "integrity_constraint_violation OR data_exception OR program_limit_exceeded OR raise_exception"
)
# What the statements that are given to `find_refused` must narrow the staged rows by.
AMONG = "s._line BETWEEN _first AND _last"

_CONSTRAINT = statements("writing")["constraint"]


class RowsRefusedError(Exception):
    """The write must be rolled back and tried again, staged, and without these rows."""

    def __init__(self, refusals: Sequence[Refused] = ()) -> None:
        self.refusals = refusals


def repeated_key(lines: Sequence[int], fields: Sequence[str]) -> Refused:
    key = f" ({', '.join(fields)})" if fields else ""
    why = f"repeats a key{key} that is in the table already, or earlier in the file"
    return Refused(lines, next(iter(fields), None), "repeated_key", why)


async def find_refused(
    connection: Connection, table: str, staged: str, write: str, limit: int
) -> list[Refused]:
    """Stops soon after `limit` rows. It leaves the transaction fit only to be rolled back."""
    sql = statements(
        "refused_rows", staged=staged, write=write, row_errors=_ROW_ERRORS, limit=str(limit)
    )
    await connection.execute(sql["prepare"])
    await connection.execute(
        await connection.fetchval("SELECT 'DO ' || quote_literal($1::text)", sql["search"])
    )
    return [
        await _explain(connection, table, *row) for row in await connection.fetch(sql["causes"])
    ]


async def _explain(
    connection: Connection,
    table: str,
    lines: list[int],
    state: str,
    rule: str,
    column: str,
    message: str,
) -> Refused:
    fields, referenced = await connection.fetchrow(_CONSTRAINT, table, rule) or ([], None)
    field = column or next(iter(fields), None)
    match state:
        case asyncpg.UniqueViolationError.sqlstate:
            return repeated_key(lines, fields)
        case asyncpg.ForeignKeyViolationError.sqlstate if referenced:
            return Refused(lines, field, "foreign_key", f"has no match in {referenced}")
        case asyncpg.CheckViolationError.sqlstate if rule:
            return Refused(lines, field, "check", f"breaks the table's check {rule}")
        case asyncpg.NotNullViolationError.sqlstate:
            return Refused(lines, field, "required", f"is not allowed: the table requires {field}")
        case _:
            return Refused(
                lines, field, "refused", f"is refused by PostgreSQL, as in: {message[:300]}"
            )
