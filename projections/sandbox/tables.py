"""Making and filling users' own tables, in their sessions."""

from collections.abc import AsyncIterable, Sequence
from typing import Literal

from forebay.projections.database import ensure_schema
from forebay.projections.sandbox.session import Session
from forebay.projections.sql import statements
from forebay.schemas.automation.operations import Place
from forebay.schemas.automation.sql_text import identifier
from forebay.schemas.errors import RefusedError
from forebay.schemas.names import quote
from forebay.schemas.table_schema import Field

_SQL = statements("sandbox")
_INPUT_MARK = "An input table that Forebay made"


def name_at(place: Place) -> str:
    return ".".join(identifier(name) for name in (place.space, place.table) if name)


def declared(fields: Sequence[Field]) -> str:
    return ", ".join(
        f"{quote(field.name)} {field.column_type}"
        + " NOT NULL" * field.constraints.required
        + " UNIQUE" * field.constraints.unique
        for field in fields
    )


async def exists(session: Session, place: Place) -> bool:
    return await session.link.fetchval(_SQL["table_comment"], name_at(place)) is not None


async def create(session: Session, place: Place, definition: str) -> None:
    """`definition` is all that follows the table's name."""
    if place.source and place.space:
        await ensure_schema(session.link, place.space)
    await session.execute(f"CREATE TABLE {name_at(place)} {definition}")


async def make_input(session: Session, place: Place, fields: Sequence[Field]) -> None:
    table = name_at(place)
    comment = await session.link.fetchval(_SQL["table_comment"], table)
    if comment not in (None, _INPUT_MARK):
        raise RefusedError(
            "table_exists", f"{table} exists, and Forebay did not make it as an input table."
        )
    await session.execute(f"DROP TABLE IF EXISTS {table}")
    await create(session, place, f"({declared(fields)})")
    await session.execute(f"COMMENT ON TABLE {table} IS '{_INPUT_MARK}'")


async def fill(
    session: Session,
    place: Place,
    names: Sequence[str],
    rows: AsyncIterable[bytes],
    form: Literal["text", "binary"],
) -> int:
    status = await session.link.copy_to_table(
        place.table or "",
        schema_name=place.space,
        columns=list(names),
        source=rows,
        format=form,
    )
    return int(status.split()[-1])
