"""Reading a dataset."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any, cast

from litestar import get
from litestar.response import Stream

from forebay.api.contract import ExportQuery, Paging, RowsQuery
from forebay.api.http.datasets import definition_of, known_dataset
from forebay.api.http.decoding import numeric_cursor, query
from forebay.api.http.downloads import download
from forebay.api.http.openapi import described
from forebay.api.http.services import HttpRequest, Services, services_of
from forebay.projections.database import refusals
from forebay.projections.rows import copy_out, decimal_sizes, page_of_rows, relation_of
from forebay.schemas.pages import Page
from forebay.schemas.table_schema import Field
from forebay.streams.threads import Offloaded

_MEDIA_TYPES = {
    "csv": "text/csv",
    "jsonl": "application/jsonl",
    "parquet": "application/vnd.apache.parquet",
}


@get("/v1/datasets/{name:str}/rows", **described(Paging, RowsQuery, errors=(422,), needs=("read",)))
async def list_rows(request: HttpRequest, name: str) -> Page[dict[str, Any]]:
    """A dataset's rows, by default in the order they were sent."""
    services, paging = services_of(request), query(request, Paging)
    dataset = await known_dataset(services.history, name)
    load, _, line = (paging.cursor or "0.0").partition(".")
    after = (numeric_cursor(load) or 0, numeric_cursor(line) or 0)
    fields = definition_of(dataset).schema.fields
    asked = query(request, RowsQuery)
    page = await page_of_rows(
        *(services.database, relation_of(dataset), fields, after, paging.limit),
        as_stored=asked.order == "stored",
        as_text=asked.as_text,
    )
    return cast(Page[dict[str, Any]], page)


@get(
    "/v1/datasets/{name:str}/export",
    **described(ExportQuery, errors=(422,), files=_MEDIA_TYPES.values(), needs=("read",)),
)
async def export_dataset(request: HttpRequest, name: str) -> Stream:
    """All of a dataset's rows as a file, from one snapshot."""
    services, asked = services_of(request), query(request, ExportQuery)
    dataset = await known_dataset(services.history, name)
    pieces = _export(services, relation_of(dataset), definition_of(dataset).schema.fields, asked)
    return await download(pieces, f"{name}.{asked.format}", _MEDIA_TYPES[asked.format])


async def _export(
    services: Services, table: str, fields: Sequence[Field], asked: ExportQuery
) -> AsyncGenerator[bytes]:
    async with services.scans, services.database.snapshot() as connection:
        if asked.format != "parquet":
            guarded = asked.format == "csv" and asked.spreadsheet
            async with aclosing(
                copy_out(connection, table, fields, "spreadsheet" if guarded else asked.format)
            ) as pieces:
                async for piece in pieces:
                    yield piece
            return
        from forebay.streams.parquet_export import to_parquet  # only this needs pyarrow

        with refusals():
            convert = partial(to_parquet, fields, await decimal_sizes(connection, table, fields))
        rows = copy_out(connection, table, fields, "for_arrow")
        work = Offloaded(convert, rows, services.threads)
        try:
            while (converted := await work.next()) is not None:
                yield converted
        finally:
            await work.close()
