"""Reading a dataset's rows: a page of them, or all as a stream."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, Literal

from msgspec import Raw

from forebay.projections.database import Connection, Database, Link, refusals
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import NotFoundError
from forebay.schemas.names import LINE_COLUMN, LOAD_COLUMN, quote, quote_all
from forebay.schemas.pages import Page
from forebay.schemas.table_schema import Field

_ORDER = f"{LOAD_COLUMN}, {LINE_COLUMN}"
# One column, never quoted: these two marks cannot occur in JSON.
AS_LINES = {"format": "csv", "quote": "\x01", "delimiter": "\x02"}
# Text that a spreadsheet would take for a formula.
_FORMULA = r"(^|[;\t\r\n])(\s*[-=+@])"


def relation_of(dataset: Dataset) -> str:
    """What to select its rows from. An adopted table's columns come in their fields' types."""
    if not (dataset.definition and dataset.has_table):
        raise NotFoundError("no_table", f"{dataset.name} has no table until a file loads into it.")
    if dataset.adoption is None:
        return dataset.table
    pairs = zip(dataset.definition.schema.columns, dataset.columns(dataset.definition), strict=True)
    columns = [
        quote(name) if kind == own else f"{quote(name)}::text::{kind}"
        for (name, kind), (_, own) in pairs
    ]
    return f"(SELECT {', '.join(columns)}, {_ORDER} FROM {dataset.table}) AS adopted"


async def page_of_rows(
    database: Database, table: str, fields: Sequence[Field], after: tuple[int, int], limit: int
) -> Page[Raw]:
    """In the order they were sent. PostgreSQL writes the JSON, so that no digit is lost."""
    names = quote_all([*(field.name for field in fields), LOAD_COLUMN, LINE_COLUMN])
    async with database.snapshot() as connection:
        with refusals():
            rows = await connection.fetch(
                f"SELECT {_ORDER}, row_to_json(page.*) FROM (SELECT {names} FROM {table} "
                f"WHERE ({_ORDER}) > ($1::bigint, $2) ORDER BY {_ORDER} LIMIT $3) AS page",
                *after,
                limit + 1,
            )
    cursor = "{}.{}".format(*rows[limit - 1]) if len(rows) > limit else None
    return Page([Raw(row[2]) for row in rows[:limit]], cursor)


async def decimal_sizes(
    connection: Connection, table: str, fields: Sequence[Field]
) -> dict[str, tuple[int, int]]:
    """For each number field: the most digits before the point, and after it."""
    names = [field.name for field in fields if field.type == "number"]
    sizes = ", ".join(
        # NaN counts as too long for a decimal.
        f"ARRAY[length(trunc(least(coalesce(max(abs({n})), 0), 1e40))::text), "
        f"coalesce(max(scale({n})), 0)]"
        for n in map(quote, names)
    )
    row = await connection.fetchrow(f"SELECT {sizes} FROM {table}") if names else ()
    return {name: (whole, scale) for name, (whole, scale) in zip(names, row or (), strict=True)}


async def copy_out(
    connection: Connection,
    table: str,
    fields: Sequence[Field],
    form: Literal["csv", "spreadsheet", "jsonl", "for_arrow"],
) -> AsyncGenerator[bytes]:
    """The rows in the order they were sent, no faster than they are consumed."""

    def written(field: Field) -> str:
        value = name = quote(field.name)
        if field.type == "duration":
            value = signed_once(name)
        elif form != "jsonl" and field.type == "boolean":
            value = f"{name}::text"
        elif form == "spreadsheet" and field.column_type == "text":
            value = rf"regexp_replace({name}, '{_FORMULA}', '\1''\2', 'g')"
        elif form == "for_arrow" and field.column_type == "timestamptz":
            # In UTC its year may be 0 or 10000, which Arrow does not parse.
            value = f"(extract(epoch FROM {name}) * 1000000)::bigint"
        if len(fields) == 1 and form in ("csv", "spreadsheet"):  # or a null would be a blank line
            value = f"coalesce(({value})::text, '')"
        return f"{value} AS {name}"

    query = f"SELECT {', '.join(map(written, fields))} FROM {table} ORDER BY {_ORDER}"
    options: dict[str, Any] = AS_LINES if form == "jsonl" else {"format": "csv", "header": True}
    if form == "jsonl":
        query = f"SELECT row_to_json(each.*) FROM ({query}) AS each"
    async with aclosing(copied_out(connection, query, **options)) as pieces:
        async for piece in pieces:
            yield piece


def signed_once(interval: str) -> str:
    """In ISO 8601. PostgreSQL would put a sign on each part."""
    return f"CASE WHEN {interval} < 'PT0S' THEN '-' || -{interval} ELSE {interval}::text END"


async def copied_out(
    connection: Connection | Link, query: str, **options: Any
) -> AsyncGenerator[bytes]:
    pieces: asyncio.Queue[bytes] = asyncio.Queue(4)

    async def copy() -> None:
        try:
            await connection.copy_from_query(
                query, output=lambda data: pieces.put(bytes(data)), **options
            )
        finally:
            if not stopping:
                await pieces.put(b"")

    stopping = False
    copying = asyncio.create_task(copy())
    try:
        while piece := await pieces.get():
            yield piece
        with refusals():
            await copying
    finally:
        stopping = True
        if not copying.done():  # the consumer has gone, and the rest is of no use
            copying.cancel()
            connection.terminate()
