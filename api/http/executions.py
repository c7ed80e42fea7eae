"""Posting a file, and following its execution."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from litestar import Response, get, post

from forebay.api.contract import LoadQuery, Paging, Waiting, Watching
from forebay.api.http.datasets import known_dataset
from forebay.api.http.decoding import numeric_cursor, query
from forebay.api.http.file_body import open_file
from forebay.api.http.openapi import FILE, described
from forebay.api.http.problems import problem
from forebay.api.http.services import HttpRequest, Services, services_of
from forebay.projections.states import new_dataset
from forebay.schemas.commands import Execute
from forebay.schemas.errors import UnavailableError
from forebay.schemas.events import UploadStarted
from forebay.schemas.evolve import start_execution
from forebay.schemas.execution import Execution, Request
from forebay.schemas.names import check_dataset_name
from forebay.schemas.options import ReadOptions
from forebay.schemas.pages import Page
from forebay.schemas.validations import Reject
from forebay.streams.log.uploading import Uploader, check_size

# Even with wait=0, so that the id in the answer can be looked up at once.
_APPEAR_SECONDS = 3


@post(
    "/v1/datasets/{name:str}/files",
    status_code=200,
    request_max_body_size=None,
    **described(Waiting, LoadQuery, ReadOptions, body=FILE, errors=(413, 422), accepted=Execution),
)
async def post_file(request: HttpRequest, name: str) -> Response[Execution]:
    """Load a file. The dataset is created if it is new."""
    services, now = services_of(request), datetime.now(UTC)
    check_dataset_name(name)
    asked, options = query(request, LoadQuery), query(request, ReadOptions)
    seconds = query(request, Waiting).wait
    check_size(request.content_length or 0, services.settings)
    file = await open_file(request)
    wanted = Request(
        filename=asked.filename or file.filename,
        mode=asked.mode,
        infer=asked.infer,
        read=options,
        sender=request.user,
        label=asked.label or f"{now:%Y%m%d%H%M%S}",
    )
    started = await Uploader(services.log, services.settings, name, wanted).upload(file.pieces)
    execution = await _outcome(services, started.execution, seconds)
    return _answer(execution or _as_logged(services, started, now))


@get("/v1/executions/{id:str}", **described(Watching, errors=(404,)))
async def get_execution(request: HttpRequest, id: str) -> Execution:
    """One execution."""
    history = services_of(request).history
    seconds = query(request, Watching).wait
    return await history.wait(id, partial(history.execution, id), _has_ended, seconds)


@get("/v1/datasets/{name:str}/executions", **described(Paging, errors=(404,)))
async def list_executions(request: HttpRequest, name: str) -> Page[Execution]:
    """A dataset's history, newest first."""
    history, paging = services_of(request).history, query(request, Paging)
    await known_dataset(history, name)
    return await history.executions(name, numeric_cursor(paging), paging.limit)


@get("/v1/executions", **described(Paging))
async def list_all_executions(request: HttpRequest) -> Page[Execution]:
    """The history of all datasets, newest first."""
    paging = query(request, Paging)
    return await services_of(request).history.executions(None, numeric_cursor(paging), paging.limit)


@get("/v1/executions/{id:str}/rejects", **described(Paging, errors=(404,)))
async def list_rejects(request: HttpRequest, id: str) -> Page[Reject]:
    """An execution's bad and ugly rows, in file order."""
    history, paging = services_of(request).history, query(request, Paging)
    return await history.rejects(await history.execution(id), numeric_cursor(paging), paging.limit)


def _has_ended(execution: Execution | None) -> bool:
    return execution is not None and execution.status != "running"


async def _outcome(services: Services, execution_id: str, seconds: float) -> Execution | None:
    history = services.history
    look = partial(history.find_execution, execution_id)
    try:
        execution = await history.wait(execution_id, look, _has_ended, seconds)
        return execution or await history.wait(execution_id, look, bool, _APPEAR_SECONDS - seconds)
    except UnavailableError:
        return None  # Kafka has the file and it will load: an error would invite a second copy


def _as_logged(services: Services, started: Execute, time: datetime) -> Execution:
    """An execution that the history does not show yet."""
    event = UploadStarted(
        execution=started.execution, request=started.request, upload=started.upload
    )
    return start_execution(new_dataset(started.dataset, services.settings.data_schema), event, time)


def _answer(execution: Execution) -> Response[Any]:
    if execution.error:
        return problem(422, execution.error, execution)
    status = 202 if execution.status == "running" else 200
    return Response(
        execution, status_code=status, headers={"Location": f"/v1/executions/{execution.id}"}
    )
