"""Waiting for an execution to end, and answering with it."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from litestar import Response

from forebay.api.http.problems import problem
from forebay.api.http.services import Services
from forebay.schemas.commands import Execute, StartJob
from forebay.schemas.dataset import Dataset
from forebay.schemas.decide import started
from forebay.schemas.errors import Failure, UnavailableError
from forebay.schemas.events import JobStarted
from forebay.schemas.evolve import start_execution, start_job
from forebay.schemas.execution import Execution, Job, Request

# Even with wait=0, so that the id in the answer can be looked up at once.
APPEAR_SECONDS = 3


def has_ended(execution: Execution | None) -> bool:
    return execution is not None and execution.status != "running"


async def outcome(services: Services, execution_id: str, seconds: float) -> Execution | None:
    history = services.history
    look = partial(history.find_execution, execution_id)
    try:
        execution = await history.wait(execution_id, look, has_ended, seconds)
        return execution or await history.wait(execution_id, look, bool, APPEAR_SECONDS - seconds)
    except UnavailableError:
        return None  # Kafka has the request and it will run: an error would invite a second one


async def outcome_of_load(
    services: Services, dataset: Dataset, command: Execute, seconds: float
) -> Execution:
    """Until the history has it, it is shown as it will begin."""
    begun = start_execution(dataset, started(dataset, command), datetime.now(UTC))
    return await outcome(services, command.execution, seconds) or begun


async def outcome_of_job(
    services: Services, dataset: Dataset, job_id: str, job: Job, request: Request, seconds: float
) -> Execution:
    """It asks for the job first."""
    asked: dict[str, Any] = {"execution": job_id, "job": job, "request": request}
    await services.log.command(StartJob(dataset=dataset.name, **asked))
    begun = start_job(dataset, JobStarted(**asked), datetime.now(UTC))
    return await outcome(services, job_id, seconds) or begun


def answer(execution: Execution, about: Execution | None = None) -> Response[Any]:
    """The status and `Location` are the execution's. The body is the one that it is `about`."""
    shown = about or execution
    if execution.error:
        was_refused = execution.job and execution.status == "failed"
        response: Response[Any] = problem(409 if was_refused else 422, execution.error, shown)
    elif execution.status == "waiting":
        reasons = " ".join(hold.message for hold in execution.holds)
        advice = "Nothing is loaded until it is approved."
        response = problem(409, Failure("waiting_for_approval", f"{reasons} {advice}"), shown)
    else:
        response = Response(shown, status_code=202 if execution.status == "running" else 200)
    response.headers["Location"] = f"/v1/executions/{execution.id}"
    return response
