"""Operations that another job carries out: a rollback, or a scenario."""

from contextlib import aclosing

import msgspec
from msgspec import Raw

from forebay.schemas.automation.operations import PassedRows, RollBack, RunScenario
from forebay.schemas.automation.planning import order_of
from forebay.schemas.automation.recipes import subject_of
from forebay.schemas.automation.runs import MAX_DEPTH, MAX_RECORDS_BYTES, Outcome
from forebay.schemas.errors import LimitError, NotFoundError, RefusedError
from forebay.schemas.execution import Execution, Job
from forebay.schemas.names import new_id
from forebay.streams.log.chunking import upload_whole
from forebay.streams.running.work import OperationError, Work


async def roll_back(work: Work, operation: RollBack) -> Outcome:
    history = work.engine.history
    # Once it is asked for, the latest load is another one.
    if earlier := await history.find_execution(work.key()):
        job = await work.engine.ended(earlier.id)
    else:
        target = await (
            work.catalog.latest_live(operation.dataset)
            if operation.dataset
            else history.find_execution(operation.execution or "")
        )
        if target is None or not work.rights.has("execute", target.dataset):
            raise NotFoundError(
                "execution_not_found", "There is no such load that it may roll back."
            )
        job = await work.start(target.dataset, Job(kind="rollback", target=target.id))
    outcome = Outcome(
        rows=job.rows.deleted + job.rows.updated + job.rows.inserted, executions=(job.id,)
    )
    if job.error:
        raise OperationError(job.error.code, job.error.message, outcome)
    return outcome


async def run_scenario(work: Work, operation: RunScenario) -> Outcome:
    subject, upload = subject_of("scenario", operation.scenario), None
    work.rights.require("execute", subject)
    # The plan was checked, but a scenario may have changed since.
    if len(work.run.request.jobs) >= MAX_DEPTH - 1:
        raise RefusedError("too_deep", f"Scenarios nest {MAX_DEPTH} deep at most.")
    if operation.data and not await work.engine.history.find_execution(work.key()):
        passed = [
            {"name": each.name, "data": await _records(work, each)} for each in operation.data
        ]
        upload = await upload_whole(
            work.resources.log, subject, msgspec.json.encode(passed), new_id()
        )
    return outcome_of_run(
        await work.start(subject, Job(kind="run", order=order_of(operation), upload=upload))
    )


async def _records(work: Work, rows: PassedRows) -> object:
    if rows.data is not None:
        return rows.data
    lines = bytearray()
    async with (
        work.engine.sql_places,
        work.reading(rows) as result,
        aclosing(result.as_upload({})) as pieces,
    ):
        async for piece in pieces:
            lines += piece
            if len(lines) > MAX_RECORDS_BYTES:
                raise LimitError(
                    "data_too_large",
                    f"The rows for {rows.name} are over {MAX_RECORDS_BYTES:,} bytes.",
                )
    return Raw(b"[" + lines.rstrip().replace(b"\n", b",") + b"]")


def outcome_of_run(run: Execution) -> Outcome:
    """Its own message stays with it, as whoever sees this job may not be one to see that."""
    done = [step.outcome for step in (run.plan.steps if run.plan else ())]
    outcome = (
        Outcome(job=run.id, rows=done[0].rows, note=done[0].note)
        if len(done) == 1
        else Outcome(job=run.id)
    )
    if run.error:
        raise OperationError(run.error.code, f"Its job {run.id} did not complete.", outcome)
    return outcome
