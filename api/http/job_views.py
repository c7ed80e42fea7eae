"""Runs as their callers see them, with the messages that only the validations topic holds."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from forebay.projections.history import History
from forebay.schemas.access import Caller
from forebay.schemas.automation.recipes import name_of
from forebay.schemas.automation.runs import Order, Step
from forebay.schemas.automation.views import JobStatus, JobView, OperationView
from forebay.schemas.errors import ERASED, SEE_HISTORY, Failure
from forebay.schemas.execution import Execution
from forebay.schemas.validations import BatchResult

_STATUSES: dict[str, JobStatus] = {"running": "running", "completed": "completed"}


async def job_views(history: History, caller: Caller, runs: Sequence[Execution]) -> list[JobView]:
    results, views = await history.step_results(run.id for run in runs), []
    for run in runs:
        steps = enumerate(run.plan.steps if run.plan else ())
        operations = [
            await _operation(history, caller, step, results.get((run.id, at))) for at, step in steps
        ]
        views.append(job_view(run, operations))
    return views


def job_view(run: Execution, operations: Sequence[OperationView] = ()) -> JobView:
    order = (run.job and run.job.order) or Order()
    request, error, is_stage = run.request, run.error, run.dataset == name_of(run.dataset)
    if error and error.message in (SEE_HISTORY, ERASED):
        failed = next((each for each in operations if each.error), None)
        if failed and failed.error:
            place = (
                failed.title
                if failed.type == "run_stage"
                else f"Operation {failed.id or failed.type}"
            )
            error = replace(error, message=f"{place}: {failed.error.message}")
    return JobView(
        id=run.id,
        status=_STATUSES.get(run.status, "completedWithError"),
        stage=run.dataset if is_stage else None,
        scenario=None if is_stage else name_of(run.dataset),
        version=run.plan.version if run.plan else None,
        process_id=request.process_id,
        parent=request.jobs[-1] if request.jobs else None,
        by=request.sender,
        cause="job"
        if request.jobs
        else "schedule"
        if order.schedule
        else "load"
        if order.heeding
        else "request",
        schedule=order.schedule,
        rebuild=order.rebuild,
        undoes=order.undo,
        parameters=order.parameters,
        started_at=run.started_at,
        finished_at=run.finished_at,
        error=error,
        operations=list(operations),
    )


async def _operation(
    history: History, caller: Caller, step: Step, result: BatchResult | None
) -> OperationView:
    outcome = step.outcome
    if (error := outcome.error) and error.message == SEE_HISTORY:
        error = Failure(error.code, (result and result.error) or ERASED)
        child = await history.find_execution(outcome.job) if outcome.job else None
        if child and caller.sees(child):
            [seen] = await job_views(history, caller, [child])
            alone = seen.operations[0] if seen.stage and len(seen.operations) == 1 else seen
            error = alone.error or error
    may_see_rows = caller.name == step.author or caller.administers_all
    return OperationView(
        id=step.operation.id,
        type="specification" if step.specification else step.operation.type,
        title=step.specification or step.operation.title,
        status=step.status,
        tries=step.tries,
        started_at=step.started_at,
        finished_at=step.finished_at,
        **asdict(replace(outcome, error=error)),
        sample=result.sample if result and may_see_rows else None,
    )
