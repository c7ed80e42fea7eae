"""Posting a file, and following its execution."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from litestar import Response, get, post
from msgspec import structs

from forebay.api.contract import (
    ApprovalQuery,
    LoadQuery,
    Paging,
    RerunQuery,
    RunQuery,
    Waiting,
    Watching,
)
from forebay.api.http.datasets import known_dataset
from forebay.api.http.decoding import numeric_cursor, query
from forebay.api.http.file_body import open_file
from forebay.api.http.jobs import adopt_again
from forebay.api.http.openapi import FILE, described
from forebay.api.http.outcomes import APPEAR_SECONDS, answer, has_ended, outcome
from forebay.api.http.problems import RefusedExecutionError
from forebay.api.http.services import HttpRequest, Services, services_of
from forebay.projections.states import new_dataset
from forebay.schemas import admission
from forebay.schemas.commands import Answered, Approve, Execute, Terminate
from forebay.schemas.decide import started
from forebay.schemas.definition import Thresholds
from forebay.schemas.errors import RefusedError, UnavailableError
from forebay.schemas.evolve import start_execution
from forebay.schemas.execution import Execution, Request
from forebay.schemas.filters import HistoryFilter
from forebay.schemas.names import check_dataset_name, new_id
from forebay.schemas.options import ReadOptions
from forebay.schemas.pages import Page
from forebay.streams.log.uploading import Uploader, check_size

_FAR_MICROSECONDS = 10**17
# How often an upload in progress looks whether it has been terminated.
_LOOK_SECONDS = 0.5
_IDEMPOTENCY_KEY = "Idempotency-Key"


@post(
    "/v1/datasets/{name:str}/files",
    status_code=200,
    request_max_body_size=None,
    **described(
        *(Waiting, LoadQuery, RunQuery, Thresholds, ReadOptions),
        body=FILE,
        errors=(409, 413, 422),
        accepted=Execution,
        headers=[_IDEMPOTENCY_KEY],
    ),
)
async def post_file(request: HttpRequest, name: str) -> Response[Execution]:
    """Load a file. The dataset is created if it is new."""
    services, now = services_of(request), datetime.now(UTC)
    check_dataset_name(name)
    asked, options = query(request, LoadQuery), query(request, ReadOptions)
    seconds = query(request, Waiting).wait
    check_size(request.content_length or 0, services.settings)
    key = request.headers.get(_IDEMPOTENCY_KEY)
    given: dict[str, Any] = structs.asdict(asked) | {"label": asked.label or f"{now:%Y%m%d%H%M%S}"}
    wanted = Request(
        **given,
        **structs.asdict(query(request, RunQuery)),
        read=options,
        thresholds=query(request, Thresholds),
        # Hashed with its sender, so that it can be of any length, and is each sender's own.
        idempotency_key=key and hashlib.sha256(f"{request.user}/{key}".encode()).hexdigest(),
        sender=request.user,
    )
    # What can be refused now spares the sending of a large file. So does a database that is away.
    dataset = await services.history.find_dataset(name)
    dataset = dataset or new_dataset(name, services.settings.data_schema)
    if asked.replaces:
        replaced = await services.history.find_execution(asked.replaces)
        if not key:
            admission.check_replacement(dataset, replaced)
        wanted = structs.replace(wanted, mode=wanted.mode or (replaced and replaced.mode))
    if wanted.mode:
        admission.check_mode(dataset, wanted.mode)
    file = await open_file(request)
    wanted = structs.replace(wanted, filename=asked.filename or file.filename)
    uploader = Uploader(services.log, services.settings, name, wanted)
    command = await uploader.upload(_until_terminated(services, uploader.id, file.pieces))
    execution = await outcome(services, command.execution, seconds)
    if execution and execution.duplicate_of and key:
        original = await outcome(services, execution.duplicate_of, 0)
        if original and original.request.idempotency_key == wanted.idempotency_key:
            execution = original  # a retry gets the answer of its first try
    return answer(execution or start_execution(dataset, started(dataset, command), now))


async def _until_terminated(
    services: Services, execution_id: str, pieces: AsyncIterator[bytes]
) -> AsyncIterator[bytes]:
    now = asyncio.get_running_loop().time
    due = now() + _LOOK_SECONDS
    async for piece in pieces:
        yield piece
        if now() > due:
            with suppress(UnavailableError):
                execution = await services.history.find_execution(execution_id)
                if execution and execution.status == "terminated" and execution.error:
                    raise RefusedExecutionError(execution.error, execution, 422)
            due = now() + _LOOK_SECONDS


@post(
    "/v1/executions/{id:str}/rerun",
    status_code=200,
    **described(
        *(Waiting, RerunQuery, Thresholds, ReadOptions), errors=(404, 409, 422), accepted=Execution
    ),
)
async def rerun_execution(request: HttpRequest, id: str) -> Response[Execution]:
    """Run its stored bytes again, by the current definition. Answers with the new execution."""
    services, seconds = services_of(request), query(request, Waiting).wait
    source, asked = await services.history.execution(id), structs.asdict(query(request, RerunQuery))
    if source.kind == "adopt":
        return await adopt_again(request, source)
    if asked["infer"] is None:
        asked["infer"] = source.request.infer
    changes = Request(
        **asked,
        read=query(request, ReadOptions),
        thresholds=query(request, Thresholds),
        sender=request.user,
    )
    try:
        upload = admission.check_rerun(source)
    except RefusedError as error:
        raise RefusedExecutionError(error.failure, source) from None
    wanted = admission.rerun_request(source, changes)
    dataset = await known_dataset(services.history, source.dataset)
    command = Execute(dataset=dataset.name, execution=new_id(), request=wanted, upload=upload)
    await services.log.command(command)
    execution = await outcome(services, command.execution, seconds)
    return answer(
        execution or start_execution(dataset, started(dataset, command), datetime.now(UTC))
    )


@post(
    "/v1/executions/{id:str}/approve",
    status_code=200,
    **described(Waiting, ApprovalQuery, errors=(404, 409, 422), accepted=Execution),
)
async def approve_execution(request: HttpRequest, id: str) -> Response[Execution]:
    """Let a waiting execution load."""
    services, seconds = services_of(request), query(request, Waiting).wait
    execution, force = await services.history.execution(id), query(request, ApprovalQuery).force
    command = Approve(
        dataset=execution.dataset, execution=id, id=new_id(), by=request.user, force=force
    )
    if not await _carry_out(services, command, execution, seconds):
        return Response(execution, status_code=202)
    return answer(await outcome(services, id, seconds) or execution)


@post(
    "/v1/executions/{id:str}/terminate",
    status_code=200,
    **described(Waiting, errors=(404, 409), accepted=Execution),
)
async def terminate_execution(request: HttpRequest, id: str) -> Response[Execution]:
    """Stop a running or waiting execution. The table stays as it was."""
    services = services_of(request)
    execution = await services.history.execution(id)
    command = Terminate(dataset=execution.dataset, execution=id, id=new_id(), by=request.user)
    done = await _carry_out(services, command, execution, query(request, Waiting).wait)
    return Response(await services.history.execution(id), status_code=200 if done else 202)


async def _carry_out(
    services: Services, command: Answered, execution: Execution, seconds: float
) -> bool:
    try:
        return await services.carry_out(command, max(seconds, APPEAR_SECONDS))
    except RefusedError as error:
        raise RefusedExecutionError(
            error.failure, await services.history.execution(execution.id)
        ) from None


@get("/v1/executions/{id:str}", **described(Watching, errors=(404,)))
async def get_execution(request: HttpRequest, id: str) -> Execution:
    """One execution."""
    history = services_of(request).history
    seconds = query(request, Watching).wait
    return await history.wait(id, partial(history.execution, id), has_ended, seconds)


@get("/v1/datasets/{name:str}/executions", **described(Paging, HistoryFilter, errors=(404,)))
async def list_executions(request: HttpRequest, name: str) -> Page[Execution]:
    """A dataset's history, newest first."""
    history, paging = services_of(request).history, query(request, Paging)
    await known_dataset(history, name)
    return await history.executions(
        name, query(request, HistoryFilter), _cursor(paging.cursor), paging.limit
    )


@get("/v1/executions", **described(Paging, HistoryFilter))
async def list_all_executions(request: HttpRequest) -> Page[Execution]:
    """The history of all datasets, newest first."""
    paging = query(request, Paging)
    return await services_of(request).history.executions(
        None, query(request, HistoryFilter), _cursor(paging.cursor), paging.limit
    )


def _cursor(cursor: str | None) -> tuple[datetime, str] | None:
    microseconds, _, execution_id = (cursor or "").partition(".")
    if cursor is None:
        return None
    since = min(numeric_cursor(microseconds) or 0, _FAR_MICROSECONDS)
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=since), execution_id
