"""Undoing, deleting, rebuilding, dropping and adopting. Each request starts a job."""

from contextlib import suppress
from typing import Any

from litestar import Response, delete, post

from forebay.api.contract import (
    AdoptQuery,
    DeleteQuery,
    DropQuery,
    JobQuery,
    RollbackQuery,
    Waiting,
)
from forebay.api.http.access import Needs
from forebay.api.http.datasets import known_dataset
from forebay.api.http.decoding import query
from forebay.api.http.openapi import described
from forebay.api.http.outcomes import answer, outcome_of_job
from forebay.api.http.runs import start_run
from forebay.api.http.services import HttpRequest, services_of
from forebay.projections.states import new_dataset
from forebay.schemas.automation.runs import Order
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import RefusedError, UnavailableError, UsageError
from forebay.schemas.execution import Execution, Job, Request
from forebay.schemas.names import MAX_NAME_BYTES, check_dataset_name, new_id, qualify


def _job_route(*kinds: Any, needs: Needs) -> dict[str, Any]:
    options = described(Waiting, *kinds, needs=needs, errors=(409, 422), accepted=Execution)
    return {"status_code": 200, **options}


@post("/v1/executions/{id:str}/rollback", **_job_route(JobQuery, needs=("execute",)))
async def roll_back_execution(request: HttpRequest, id: str) -> Response[Execution]:
    """Take one load out of its table. Answers with that execution; a dry run, with the job."""
    return await _on_execution(request, id, kind="rollback")


@delete("/v1/executions/{id:str}", **_job_route(JobQuery, DeleteQuery, needs=("administer",)))
async def delete_execution(request: HttpRequest, id: str) -> Response[Execution]:
    """Delete a load. Answers with that execution; a dry run, with the job."""
    return await _on_execution(request, id, kind="delete", scope=query(request, DeleteQuery).scope)


@post("/v1/datasets/{name:str}/rollback", **_job_route(JobQuery, RollbackQuery, needs=("execute",)))
async def roll_back_dataset(request: HttpRequest, name: str) -> Response[Execution]:
    """Roll back every load after one."""
    return await _on_dataset(
        request, name, kind="rollback", target=query(request, RollbackQuery).to, to=True
    )


@post("/v1/datasets/{name:str}/rebuild", **_job_route(JobQuery, needs=("execute",)))
async def rebuild_dataset(request: HttpRequest, name: str) -> Response[Execution]:
    """Make the table the fold of its live executions again."""
    return await _on_dataset(request, name, kind="rebuild")


@post("/v1/datasets/{name:str}/verify", **_job_route(needs=("execute",)))
async def verify_dataset(request: HttpRequest, name: str) -> Response[Execution]:
    """Compare the table with its log. It answers 409 if they differ."""
    return await _on_dataset(request, name, kind="verify")


@delete("/v1/datasets/{name:str}/table", **_job_route(JobQuery, DropQuery, needs=("administer",)))
async def drop_table(request: HttpRequest, name: str) -> Response[Execution]:
    """Drop the table. The definition and the history stay, and the next load makes it again."""
    _check_confirmed(request, name)
    return await _on_dataset(request, name, kind="drop")


@delete("/v1/datasets/{name:str}", **_job_route(JobQuery, DropQuery, needs=("administer",)))
async def delete_dataset(request: HttpRequest, name: str) -> Response[Execution]:
    """Drop the table, and delete the definition and any stage. The history and the uploads stay."""
    _check_confirmed(request, name)
    return await _on_dataset(request, name, kind="drop", forget=True)


def _check_confirmed(request: HttpRequest, name: str) -> None:
    if query(request, DropQuery).confirm != name and not query(request, JobQuery).dry_run:
        raise UsageError("confirmation_needed", "Give the dataset's name as `confirm`.")


@post("/v1/datasets/{name:str}/adopt", **_job_route(AdoptQuery, needs="administrator"))
async def adopt_table(request: HttpRequest, name: str) -> Response[Execution]:
    """Make an existing table a new dataset. Its rows are logged as the first load."""
    asked, services = query(request, AdoptQuery), services_of(request)
    dataset = await services.history.find_dataset(check_dataset_name(name))
    names = (asked.table_schema, asked.table_name or name)
    if any(len(each.encode()) > MAX_NAME_BYTES for each in names):
        raise UsageError("invalid_parameter", f"A name has at most {MAX_NAME_BYTES} bytes.")
    dataset = dataset or new_dataset(name, services.settings.data_schema)
    return answer(await _run(request, dataset, kind="adopt", table=qualify(*names)))


async def _on_execution(request: HttpRequest, id: str, **job: Any) -> Response[Execution]:
    history = services_of(request).history
    target = await history.execution(id)
    if target.kind == "run" and job["kind"] == "rollback":
        return answer(await _undo_run(request, target), target)
    subject = await history.find_dataset(target.dataset)
    assert subject is not None
    ended = await _run(request, subject, target=id, **job)
    with suppress(UnavailableError):
        target = await history.execution(id)
    return answer(ended, None if ended.request.dry_run else target)


async def _undo_run(request: HttpRequest, run: Execution) -> Execution:
    """By another run, with a rollback for each of its loads."""
    if query(request, JobQuery) != JobQuery():
        raise UsageError(
            "invalid_parameter", "To use that option, roll back the run's loads one by one."
        )
    if run.status == "running":
        raise RefusedError("not_ended", "The job is running. Let it end, or terminate it first.")
    return await start_run(
        request, run.dataset, Order(undo=run.id), None, None, query(request, Waiting).wait
    )


async def adopt_again(request: HttpRequest, adoption: Execution) -> Response[Execution]:
    return await _on_dataset(request, adoption.dataset, kind="adopt", target=adoption.id)


async def _on_dataset(request: HttpRequest, name: str, **job: Any) -> Response[Execution]:
    dataset = await known_dataset(services_of(request).history, name)
    return answer(await _run(request, dataset, **job))


async def _run(request: HttpRequest, dataset: Dataset, **details: Any) -> Execution:
    asked, seconds = query(request, JobQuery), query(request, Waiting).wait
    job = Job(**details, if_loads=asked.if_loads)
    wanted = Request(sender=request.user.name, dry_run=asked.dry_run, force=asked.force)
    return await outcome_of_job(services_of(request), dataset, new_id(), job, wanted, seconds)
