"""Reading a dataset's rows: a page of them, or all as a stream."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, Literal

from msgspec import Raw

from forebay.projections.database import Connection, Database, Link, refusals
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import NotFoundError
from forebay.schemas.names import LINE_COLUMN, LOAD_COLUMN, quote
from forebay.schemas.pages import Page
from forebay.schemas.table_schema import Field

_ORDER = f"{LOAD_COLUMN}, {LINE_COLUMN}"
# One column, never quoted: these two marks cannot occur in JSON.
AS_LINES = {"format": "csv", "quote": "\x01", "delimiter": "\x02"}
# Text that a spreadsheet would take for a formula.
_FORMULA = r"(^|[;\t\r\n])(\s*[-=+@])"


def relation_of(dataset: Dataset, sampling: str = "") -> str:
    """What to select its rows from. An adopted table's columns come in their fields' types."""
    if not (dataset.definition and dataset.has_table):
        raise NotFoundError("no_table", f"{dataset.name} has no table until a file loads into it.")
    if dataset.adoption is None:
        return f"{dataset.table} {sampling}"
    pairs = zip(dataset.definition.schema.columns, dataset.columns(dataset.definition), strict=True)
    columns = [
        quote(name) if kind == own else f"{quote(name)}::text::{kind}"
        for (name, kind), (_, own) in pairs
    ]
    return (
        f"(SELECT {', '.join(columns)}, {_ORDER}, ctid FROM {dataset.table} {sampling}) AS adopted"
    )


async def page_of_rows(
    database: Database,
    table: str,
    fields: Sequence[Field],
    after: tuple[int, int],
    limit: int,
    *,
    as_stored: bool,
    as_text: bool,
) -> Page[Raw]:
    """PostgreSQL writes the JSON, so that no digit is lost.

    No index has the order they were sent in, so that takes a scan.
    """
    values = [f"{quote(f.name)}{'::text' * as_text} AS {quote(f.name)}" for f in fields]
    row = f"(SELECT row_to_json(each.*) FROM (SELECT {', '.join(values)}, {_ORDER}) AS each)"
    if as_stored:
        place = "(ctid::text::point)[0]::bigint, (ctid::text::point)[1]::bigint"
        chosen = f"ctid > '({min(after[0], 2**32 - 1):d},{min(after[1], 2**16 - 1):d})'"
    else:
        place, chosen = _ORDER, f"({_ORDER}) > ({after[0]:d}, {after[1]:d}) ORDER BY {_ORDER}"
    async with database.snapshot() as connection:
        if as_stored:  # only a range scan is sure to go from the first page on
            await connection.execute(
                "SET LOCAL enable_seqscan = off; SET LOCAL max_parallel_workers_per_gather = 0"
            )
        with refusals():
            rows = await connection.fetch(
                f"SELECT {place}, {row} FROM {table} WHERE {chosen} LIMIT {limit + 1:d}"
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
