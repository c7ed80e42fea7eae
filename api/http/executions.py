"""Posting a file, and following its execution."""

import hashlib
from datetime import UTC, datetime
from functools import partial
from typing import Any

from litestar import Response, get, post
from msgspec import structs

from forebay.api.contract import ApprovalQuery, LoadQuery, Paging, Waiting, Watching
from forebay.api.http.datasets import known_dataset
from forebay.api.http.decoding import numeric_cursor, query
from forebay.api.http.file_body import open_file
from forebay.api.http.openapi import FILE, described
from forebay.api.http.problems import RefusedExecutionError, problem
from forebay.api.http.services import HttpRequest, Services, services_of
from forebay.projections.states import new_dataset
from forebay.schemas import admission
from forebay.schemas.commands import Answered, Approve, Terminate
from forebay.schemas.decide import started
from forebay.schemas.definition import Thresholds
from forebay.schemas.errors import Failure, RefusedError, UnavailableError
from forebay.schemas.evolve import start_execution
from forebay.schemas.execution import Execution, Request
from forebay.schemas.names import check_dataset_name, new_id
from forebay.schemas.options import ReadOptions
from forebay.schemas.pages import Page
from forebay.streams.log.uploading import Uploader, check_size

# Even with wait=0, so that the id in the answer can be looked up at once.
_APPEAR_SECONDS = 3
_IDEMPOTENCY_KEY = "Idempotency-Key"


@post(
    "/v1/datasets/{name:str}/files",
    status_code=200,
    request_max_body_size=None,
    **described(
        *(Waiting, LoadQuery, Thresholds, ReadOptions),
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
        read=options,
        thresholds=query(request, Thresholds),
        # Hashed with its sender, so that it can be of any length, and is each sender's own.
        idempotency_key=key and hashlib.sha256(f"{request.user}/{key}".encode()).hexdigest(),
        sender=request.user,
    )
    dataset = new_dataset(name, services.settings.data_schema)
    if asked.mode or asked.replaces:  # refused now, a large file need not be sent at all
        dataset = await services.history.find_dataset(name) or dataset
        admission.check_mode(dataset, mode := admission.mode_of(dataset, wanted))
        if asked.replaces and not key:
            admission.check_replacement(
                dataset, mode, await services.history.find_execution(asked.replaces)
            )
    file = await open_file(request)
    wanted = structs.replace(wanted, filename=asked.filename or file.filename)
    command = await Uploader(services.log, services.settings, name, wanted).upload(file.pieces)
    execution = await _outcome(services, command.execution, seconds)
    if execution and execution.duplicate_of and key:
        original = await _outcome(services, execution.duplicate_of, 0)
        if original and original.request.idempotency_key == wanted.idempotency_key:
            execution = original  # a retry gets the answer of its first try
    return _answer(execution or start_execution(dataset, started(dataset, command), now))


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
    return _answer(await _outcome(services, id, seconds) or execution)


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
        return await services.carry_out(command, max(seconds, _APPEAR_SECONDS))
    except RefusedError as error:
        raise RefusedExecutionError(
            error.failure, await services.history.execution(execution.id)
        ) from None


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
    return await history.executions(name, numeric_cursor(paging.cursor), paging.limit)


@get("/v1/executions", **described(Paging))
async def list_all_executions(request: HttpRequest) -> Page[Execution]:
    """The history of all datasets, newest first."""
    paging = query(request, Paging)
    return await services_of(request).history.executions(
        None, numeric_cursor(paging.cursor), paging.limit
    )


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


def _answer(execution: Execution) -> Response[Any]:
    if execution.error:
        return problem(422, execution.error, execution)
    if execution.status == "waiting":
        reasons = " ".join(hold.message for hold in execution.holds)
        advice = "Nothing is loaded until it is approved."
        return problem(409, Failure("waiting_for_approval", f"{reasons} {advice}"), execution)
    status = 202 if execution.status == "running" else 200
    return Response(
        execution, status_code=status, headers={"Location": f"/v1/executions/{execution.id}"}
    )
