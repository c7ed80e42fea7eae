"""Running stages and scenarios, and the activity log of their jobs."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec
from litestar import Response, get, post
from msgspec.structs import replace

from forebay.api.automation_contract import (
    ChainQuery,
    JobFilter,
    ProcessQuery,
    RunRequest,
)
from forebay.api.contract import Paging, Waiting, Watching
from forebay.api.http.decoding import body, execution_cursor, query
from forebay.api.http.job_views import job_view, job_views
from forebay.api.http.openapi import described
from forebay.api.http.outcomes import has_ended, outcome_of_job
from forebay.api.http.problems import problem
from forebay.api.http.services import HttpRequest, services_of
from forebay.projections.states import new_dataset
from forebay.schemas.access import OVERSEERS, lacks
from forebay.schemas.automation.operations import RunStage
from forebay.schemas.automation.planning import Occasion, Planner
from forebay.schemas.automation.recipes import subject_of
from forebay.schemas.automation.runs import MAX_RECORDS_BYTES, Order
from forebay.schemas.automation.views import JobView
from forebay.schemas.errors import NotFoundError, RefusedError, UnavailableError
from forebay.schemas.execution import Execution, Job, Request, Upload
from forebay.schemas.filters import HistoryFilter
from forebay.schemas.names import new_id
from forebay.schemas.pages import Page
from forebay.streams.log.chunking import upload_whole

_encode_exactly = msgspec.json.Encoder(decimal_format="number").encode
_STATUSES = {
    "running": ["running"],
    "completed": ["completed"],
    "completedWithError": ["failed", "terminated"],
}


def _stage_route() -> dict[str, Any]:
    options = described(
        Waiting, ChainQuery, ProcessQuery, needs=("execute",), errors=(409, 422), accepted=JobView
    )
    return {"status_code": 200, **options}


def _scenario_route(waiting: type[Waiting]) -> dict[str, Any]:
    options = described(
        *(waiting, ProcessQuery),
        needs=("execute",),
        about="scenario",
        body=RunRequest,
        body_required=False,
        errors=(409, 413, 422),
        accepted=JobView,
    )
    return {"status_code": 200, "request_max_body_size": MAX_RECORDS_BYTES, **options}


@post("/v1/stages/{name:str}/run", **_stage_route())
async def run_stage(request: HttpRequest, name: str) -> Response[JobView]:
    """Run a stage on what is new."""
    return await _run_stage(request, name, rebuild=False)


@post("/v1/stages/{name:str}/rebuild", **_stage_route())
async def rebuild_stage(request: HttpRequest, name: str) -> Response[JobView]:
    """Run a stage on everything."""
    return await _run_stage(request, name, rebuild=True)


@post("/v1/scenarios/{name:str}/run", **_scenario_route(Watching))
async def run_scenario(request: HttpRequest, name: str) -> Response[JobView]:
    """Start a scenario. The answer has the job's id at once."""
    return await _run_scenario(request, name, None, query(request, Watching).wait)


@post("/v1/scenarios/{name:str}/operations/{operation:str}/run", **_scenario_route(Waiting))
async def run_operation(request: HttpRequest, name: str, operation: str) -> Response[JobView]:
    """Run one operation with the scenario's input tables, and wait for its first rows."""
    return await _run_scenario(request, name, operation, query(request, Waiting).wait)


@get("/v1/jobs/{id:str}", **described(Watching, needs=OVERSEERS))
async def get_job(request: HttpRequest, id: str) -> JobView:
    """One run of a stage or a scenario, with its operations."""
    history, seconds = services_of(request).history, query(request, Watching).wait
    run = await history.wait(id, partial(history.execution, id), has_ended, seconds)
    if run.kind != "run":
        raise NotFoundError("job_not_found", "That execution is no run of a stage or a scenario.")
    return (await job_views(history, request.user, [run]))[0]


@get("/v1/jobs", **described(Paging, JobFilter, needs="token"))
async def list_jobs(request: HttpRequest) -> Page[JobView]:
    """The activity log, newest first. Unless it is narrowed, it leaves out what jobs started."""
    history, paging, chosen = (
        services_of(request).history,
        query(request, Paging),
        query(request, JobFilter),
    )
    subject = subject_of("scenario", chosen.scenario) if chosen.scenario else chosen.stage
    page = await history.executions(
        *(request.user, subject, HistoryFilter(kind="run", process_id=chosen.process_id)),
        *(execution_cursor(paging.cursor), paging.limit),
        outermost=not (subject or chosen.process_id),
        statuses=_STATUSES.get(chosen.status or ""),
    )
    return Page(await job_views(history, request.user, page.items), page.next)


async def _run_stage(request: HttpRequest, name: str, *, rebuild: bool) -> Response[JobView]:
    order = Order(rebuild=rebuild, downstream=query(request, ChainQuery).downstream)
    await check_order(request, subject_of("stage", name), order)
    process_id, seconds = query(request, ProcessQuery).process_id, query(request, Waiting).wait
    return await _answer(request, await start_run(request, name, order, None, process_id, seconds))


async def _run_scenario(
    request: HttpRequest, name: str, operation: str | None, seconds: float
) -> Response[JobView]:
    subject, process_id = subject_of("scenario", name), query(request, ProcessQuery).process_id
    asked = await body(
        request,
        RunRequest,
        "invalid_request",
        lambda sent: {} if sent is None else sent,
        exact=True,
    )
    order = Order(
        parameters=asked.parameters,
        passed=tuple(each.name for each in asked.data),
        operation=operation,
    )
    await check_order(request, subject, order)
    upload = None
    if asked.data:
        upload = await upload_whole(
            services_of(request).log, subject, _encode_exactly(asked.data), new_id()
        )
    return await _answer(
        request, await start_run(request, subject, order, upload, process_id, seconds)
    )


async def check_order(request: HttpRequest, subject: str, order: Order) -> None:
    """The worker plans again, by what it finds then."""
    services, caller = services_of(request), request.user
    occasion = Occasion(new_id(), new_id(), caller.name, datetime.now(UTC))
    plan = await Planner(services.catalog, services.tokens, occasion).plan(subject, order)
    for step in plan.steps if order.downstream else ():
        if isinstance(step.operation, RunStage) and not caller.has(
            ["execute"], step.operation.stage
        ):
            raise lacks(["execute"], "every stage downstream")


async def run_again(
    request: HttpRequest, run: Execution, process_id: str | None, seconds: float
) -> Execution:
    assert run.job and run.job.order
    if run.status == "running":
        raise RefusedError("not_ended", "The job is running. Let it end, or terminate it first.")
    if run.upload and run.erasure:
        raise RefusedError("bytes_erased", "The job's records have been erased. Pass them again.")
    order = replace(run.job.order, schedule=None, heeding=None)
    await check_order(request, run.dataset, order)
    return await start_run(request, run.dataset, order, run.upload, process_id, seconds)


async def start_run(
    request: HttpRequest,
    subject: str,
    order: Order,
    upload: Upload | None,
    process_id: str | None,
    seconds: float,
) -> Execution:
    services, job_id = services_of(request), new_id()
    job = Job(kind="run", order=order, upload=upload)
    wanted = Request(sender=request.user.name, process_id=process_id or job_id)
    state = new_dataset(subject, services.settings.data_schema)
    return await outcome_of_job(services, state, job_id, job, wanted, seconds)


async def _answer(request: HttpRequest, run: Execution) -> Response[JobView]:
    try:
        [view] = await job_views(services_of(request).history, request.user, [run])
    except UnavailableError:  # Kafka has the request, and an error would invite a second one
        view = job_view(run)
    response: Response[Any] = Response(view, status_code=202 if view.status == "running" else 200)
    if view.error:
        response = problem(422, view.error, job=view)
    response.headers["Location"] = f"/v1/jobs/{run.id}"
    return response
