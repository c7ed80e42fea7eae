"""Previews and field analyses. They change nothing."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator

import msgspec
from litestar import get, post
from msgspec.structs import replace

from forebay.api.contract import AnalysisQuery, PreviewQuery
from forebay.api.http.datasets import definition_of, known_dataset
from forebay.api.http.decoding import query
from forebay.api.http.file_body import open_file
from forebay.api.http.openapi import FILE, described
from forebay.api.http.services import HttpRequest, Services, services_of
from forebay.projections.analysis import analyse
from forebay.projections.states import new_dataset
from forebay.schemas.access import lacks
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.errors import RefusedError, UsageError
from forebay.schemas.execution import Execution, Request
from forebay.schemas.insight import Analysis, Preview
from forebay.schemas.names import check_dataset_name
from forebay.schemas.options import ReadOptions
from forebay.schemas.table_schema import Schema
from forebay.streams.log.secrets import archive_passwords
from forebay.streams.log.uploading import check_size, timed_out
from forebay.streams.threads import Offloaded


@post(
    "/v1/preview",
    status_code=200,
    request_max_body_size=None,
    **described(PreviewQuery, ReadOptions, body=FILE, errors=(413, 429), needs="token"),
)
async def preview_file(request: HttpRequest) -> Preview:
    """Check a file's first 100 rows and show 20. Nothing is stored."""
    services, asked = services_of(request), query(request, PreviewQuery)
    name, settings = check_dataset_name(asked.dataset or "preview"), services.settings
    if not (
        request.user.has(["upload"], name) if asked.dataset else request.user.patterns(["upload"])
    ):
        raise lacks(["upload"], "that dataset" if asked.dataset else "a dataset")
    dataset = await services.history.find_dataset(name) if asked.dataset else None
    dataset = dataset or new_dataset(name, settings.data_schema)
    if asked.schema:
        if not request.user.has(["administer"], name):
            raise lacks(["administer"], "that dataset, to try a schema")
        dataset = _trying(dataset, asked.schema)
    passwords = await archive_passwords(services.log.topics, settings, dataset)
    options, file = query(request, ReadOptions), await open_file(request)
    wanted = Request(
        filename=asked.filename or file.filename,
        infer=asked.infer,
        read=options,
        sender=request.user.name,
        label="preview",
    )

    def look(chunks: Iterator[bytes]) -> Iterator[Preview]:
        # Imported here, as only previews make this process need the readers.
        from forebay.streams.previewing import preview
        from forebay.streams.validation.validator import Validator

        yield preview(Validator(dataset, wanted, settings), passwords, chunks)

    body = _Body(file.pieces, services)
    with services.uploads.taken_by(request.user.name):
        work = Offloaded(look, body.pieces(), services.threads)
        try:
            result = await work.next()
        finally:
            await work.close()
    assert result is not None
    return replace(result, bytes_read=body.size)


def _trying(dataset: Dataset, text: str) -> Dataset:
    try:
        schema = msgspec.json.decode(text, type=Schema)
    except (ValueError, RecursionError) as error:
        raise UsageError("invalid_definition", f"The schema is not valid: {error}.") from None
    old = dataset.definition
    definition = replace(old, schema=schema) if old else Definition(schema=schema)
    return replace(dataset, definition=definition, declared=True, inferred=False)


class _Body:
    def __init__(self, pieces: AsyncIterator[bytes], services: Services) -> None:
        self._pieces = pieces
        self._settings = services.settings
        self.size = 0

    async def pieces(self) -> AsyncGenerator[bytes]:
        seconds = self._settings.upload_idle_seconds
        try:
            while (piece := await asyncio.wait_for(anext(self._pieces, None), seconds)) is not None:
                self.size += len(piece)
                check_size(self.size, self._settings)
                yield piece
        except TimeoutError:
            raise timed_out(self._settings) from None


@get("/v1/datasets/{name:str}/analysis", **described(AnalysisQuery, errors=(422,), needs=("read",)))
async def analyse_dataset(request: HttpRequest, name: str) -> Analysis:
    """Nulls, distinct values, range, lengths, commonest values and a histogram for each field."""
    return await _analyse(request, name, None)


@get(
    "/v1/executions/{id:str}/analysis",
    **described(AnalysisQuery, errors=(409, 422), needs=("read",)),
)
async def analyse_load(request: HttpRequest, id: str) -> Analysis:
    """The field analysis of one load's rows."""
    execution = await services_of(request).history.execution(id)
    if execution.status != "loaded":
        raise RefusedError("not_loaded", f"The execution has no rows: it is {execution.status}.")
    return await _analyse(request, execution.dataset, execution)


async def _analyse(request: HttpRequest, name: str, load: Execution | None) -> Analysis:
    services, wanted = services_of(request), query(request, AnalysisQuery).field
    dataset = await known_dataset(services.history, name)
    fields = [f for f in definition_of(dataset).schema.fields if wanted in (None, f.name)]
    if not fields:
        raise UsageError("unknown_field", f"{name} has no field {wanted!r}.")
    async with services.scans:
        return await analyse(
            services.database, dataset, fields, load, query(request, AnalysisQuery).sample
        )
