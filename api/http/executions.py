"""Posting a file, and following its execution."""

from functools import partial

import structlog
from litestar import Response, get, post
from msgspec import structs

from forebay.api.contract import (
    ApprovalQuery,
    Paging,
    RerunQuery,
    Waiting,
    Watching,
)
from forebay.api.http.admitting import IDEMPOTENCY_KEY, LOAD_OPTIONS, admit, while_wanted
from forebay.api.http.datasets import known_dataset
from forebay.api.http.decoding import execution_cursor, parameters, query
from forebay.api.http.file_body import open_file
from forebay.api.http.jobs import adopt_again
from forebay.api.http.openapi import FILE, described
from forebay.api.http.outcomes import APPEAR_SECONDS, answer, has_ended, outcome, outcome_of_load
from forebay.api.http.problems import RefusedExecutionError
from forebay.api.http.runs import run_again
from forebay.api.http.services import HttpRequest, Services, services_of
from forebay.schemas import admission
from forebay.schemas.access import OVERSEERS, check_upload
from forebay.schemas.commands import Answered, Approve, Execute, Terminate
from forebay.schemas.definition import Thresholds
from forebay.schemas.errors import RefusedError, UsageError
from forebay.schemas.execution import Execution, Request
from forebay.schemas.filters import HistoryFilter
from forebay.schemas.names import new_id
from forebay.schemas.options import ReadOptions
from forebay.schemas.pages import Page
from forebay.streams.log.uploading import Uploader, check_size


@post(
    "/v1/datasets/{name:str}/files",
    status_code=200,
    request_max_body_size=None,
    **described(
        *(Waiting, *LOAD_OPTIONS),
        needs=("upload",),
        body=FILE,
        errors=(409, 413, 422, 429),
        accepted=Execution,
        headers=[IDEMPOTENCY_KEY, "Content-Digest"],
    ),
)
async def post_file(request: HttpRequest, name: str) -> Response[Execution]:
    """Load a file. The dataset is created if it is new."""
    services, seconds = services_of(request), query(request, Waiting).wait
    check_size(request.content_length or 0, services.settings)
    dataset, wanted = await admit(request, name, parameters(request))
    with services.uploads.taken_by(wanted.sender):
        file = await open_file(request)
        wanted = structs.replace(wanted, filename=wanted.filename or file.filename)
        uploader = Uploader(services.log, services.settings, name, wanted)
        pieces = while_wanted(services, uploader.id, file.pieces, _refuse_if_terminated)
        command = await uploader.upload(pieces)
    structlog.get_logger().info(
        "upload_accepted", dataset=name, execution=uploader.id, sender=wanted.sender
    )
    execution = await outcome_of_load(services, dataset, command, seconds)
    if execution.duplicate_of and wanted.idempotency_key:
        original = await outcome(services, execution.duplicate_of, 0)
        if original and original.request.idempotency_key == wanted.idempotency_key:
            execution = original  # a retry gets the answer of its first try
    return answer(execution)


def _refuse_if_terminated(execution: Execution) -> None:
    if execution.status == "terminated" and execution.error:
        raise RefusedExecutionError(execution.error, execution, 422)


@post(
    "/v1/executions/{id:str}/rerun",
    status_code=200,
    **described(
        *(Waiting, RerunQuery, Thresholds, ReadOptions),
        errors=(409, 422),
        accepted=Execution,
        needs=("execute",),
    ),
)
async def rerun_execution(request: HttpRequest, id: str) -> Response[Execution]:
    """Run its stored bytes again, by the current definition. Answers with the new execution."""
    services, seconds = services_of(request), query(request, Waiting).wait
    source, asked = await services.history.execution(id), structs.asdict(query(request, RerunQuery))
    if source.kind == "adopt":
        return await adopt_again(request, source)
    if source.kind == "run":
        if parameters(request).keys() - {"wait", "process_id"}:
            raise UsageError(
                "invalid_parameter", "A run is rerun as it was, with no other options."
            )
        return answer(await run_again(request, source, asked["process_id"], seconds))
    if asked["infer"] is None:
        asked["infer"] = source.request.infer
    changes = Request(
        **asked,
        read=query(request, ReadOptions),
        thresholds=query(request, Thresholds),
        sender=request.user.name,
    )
    try:
        upload = admission.check_rerun(source)
    except RefusedError as error:
        raise RefusedExecutionError(error.failure, source) from None
    wanted = admission.rerun_request(source, changes)
    dataset = await known_dataset(services.history, source.dataset)
    check_upload(request.user, services.settings, dataset, wanted, source)
    command = Execute(dataset=dataset.name, execution=new_id(), request=wanted, upload=upload)
    await services.log.command(command)
    return answer(await outcome_of_load(services, dataset, command, seconds))


@post(
    "/v1/executions/{id:str}/approve",
    status_code=200,
    **described(Waiting, ApprovalQuery, errors=(409, 422), accepted=Execution, needs=("execute",)),
)
async def approve_execution(request: HttpRequest, id: str) -> Response[Execution]:
    """Let a waiting execution load."""
    services, seconds = services_of(request), query(request, Waiting).wait
    execution, force = await services.history.execution(id), query(request, ApprovalQuery).force
    command = Approve(
        dataset=execution.dataset, execution=id, id=new_id(), by=request.user.name, force=force
    )
    if not await _carry_out(services, command, execution, seconds):
        return Response(execution, status_code=202)
    return answer(await outcome(services, id, seconds) or execution)


@post(
    "/v1/executions/{id:str}/terminate",
    status_code=200,
    **described(Waiting, errors=(409,), accepted=Execution, needs=("execute",)),
)
async def terminate_execution(request: HttpRequest, id: str) -> Response[Execution]:
    """Stop a running or waiting execution. The table stays as it was."""
    services = services_of(request)
    execution = await services.history.execution(id)
    command = Terminate(dataset=execution.dataset, execution=id, id=new_id(), by=request.user.name)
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


@get("/v1/executions/{id:str}", **described(Watching, needs=("upload", *OVERSEERS)))
async def get_execution(request: HttpRequest, id: str) -> Execution:
    """One execution."""
    history = services_of(request).history
    seconds = query(request, Watching).wait
    return await history.wait(id, partial(history.execution, id), has_ended, seconds)


@get(
    "/v1/datasets/{name:str}/executions",
    **described(Paging, HistoryFilter, needs=("upload", *OVERSEERS)),
)
async def list_executions(request: HttpRequest, name: str) -> Page[Execution]:
    """A dataset's history, newest first."""
    history, paging = services_of(request).history, query(request, Paging)
    await known_dataset(history, name)
    return await history.executions(
        request.user,
        name,
        query(request, HistoryFilter),
        execution_cursor(paging.cursor),
        paging.limit,
    )


@get("/v1/executions", **described(Paging, HistoryFilter, needs="token"))
async def list_all_executions(request: HttpRequest) -> Page[Execution]:
    """The history of all datasets, newest first."""
    paging = query(request, Paging)
    return await services_of(request).history.executions(
        request.user,
        None,
        query(request, HistoryFilter),
        execution_cursor(paging.cursor),
        paging.limit,
    )
