"""The rules: given the state and a command, which events follow."""

from collections.abc import Iterator

from msgspec.structs import asdict

from forebay.schemas import admission, commands, events, resuming
from forebay.schemas.automation import deciding
from forebay.schemas.automation.runs import Stopping
from forebay.schemas.dataset import Adoption, Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.errors import Failure, LoadError
from forebay.schemas.events import Event
from forebay.schemas.execution import Approval, Execution, Rows, Step
from forebay.schemas.names import LOAD_COLUMN
from forebay.schemas.redefining import adapted, objection, table_of

MAX_CRASHES = 3

_GIVEN_UP = Failure(
    "worker_crashed",
    f"A worker died {MAX_CRASHES} times while it ran this, so it was given up. "
    "The worker's log may say why.",
)
_FAILURES: dict[Step, type[events.ExecutionFailed]] = {
    "acquisition": events.UploadFailed,
    "validation": events.ValidationFailed,
    "load": events.LoadFailed,
}


def decide(dataset: Dataset, execution: Execution | None, command: commands.Command) -> list[Event]:
    match command:
        case commands.Define():
            return [_define(dataset, command)]
        case commands.SetArchivePassword():
            return [events.ArchivePasswordSet(command=command.id, secret=command.secret)]
        case commands.SaveRecipe():
            return [deciding.save_recipe(dataset, command)]
        case commands.SaveSchedule():
            return [deciding.save_schedule(dataset, command)]
        case commands.Tick():
            return deciding.tick(dataset, command)
        case commands.Heed():
            return deciding.heed(dataset, command)
        case commands.Refuse():
            return [events.CommandDeclined(command=command.id, error=command.error)]
        case commands.Execute() if execution is None:
            return _execute(dataset, command)
        case commands.Approve() if execution is not None:
            return [_approve(dataset, execution, command)]
        case commands.Terminate() if execution is not None:
            return [_terminate(execution, command)]
        case commands.StartJob(execution=job_id, job=job, request=request) if execution is None:
            return [events.JobStarted(execution=job_id, job=job, request=request)]
        case commands.MarkRefolded(execution=cause, rows=rows, standing=standing):
            table = dataset.table
            return [
                events.TableRefolded(execution=cause, table=table, rows=rows, standing=standing)
            ]
        case commands.MarkLate(now=now):
            if dataset.late or (due := dataset.due_at) is None or now < due:
                return []
            return [events.DatasetLate(due_at=due, last_loaded_at=dataset.last_loaded_at)]
        case commands.AcceptPart() | commands.ResumeUpload():
            return resuming.decide(execution, command)
        case _ if execution is None:
            return []
        case _ if execution.status != "running":
            return _revisit(dataset, execution, command)
        case _ if execution.kind == "run":
            return _advance_run(execution, command)
        case _ if execution.job:
            return _advance_job(dataset, execution, command)
        case _:
            return _advance(dataset, execution, command)


def _define(dataset: Dataset, command: commands.Define) -> Event:
    if conflict := deciding.version_conflict(command, dataset.version if dataset.definition else 0):
        return conflict
    new = adapted(dataset, command.definition)
    if (new, command.derived) == (dataset.definition, dataset.derived):
        return events.CommandDeclined(command=command.id)
    if error := objection(dataset, new):
        return events.CommandDeclined(command=command.id, error=error)
    # Types that were inferred stay so when only the rest of the definition is edited.
    columns = dataset.definition.schema.columns if dataset.definition else None
    inferred = dataset.inferred and dataset.has_rows and new.schema.columns == columns
    return _defined(dataset, new, inferred=inferred, derived=command.derived, command=command.id)


def _defined(
    dataset: Dataset,
    definition: Definition,
    *,
    inferred: bool,
    derived: bool = False,
    command: str | None = None,
    execution: str | None = None,
    adoption: Adoption | None = None,
) -> Event:
    return events.DatasetDefined(
        table=table_of(dataset, definition),
        version=dataset.version + 1,
        definition=definition,
        inferred=inferred,
        derived=derived,
        adoption=adoption,
        command=command,
        execution=execution,
    )


def started(dataset: Dataset, command: commands.Execute) -> events.UploadStarted:
    return events.UploadStarted(
        execution=command.execution,
        mode=admission.mode_of(dataset, command.request),
        request=command.request,
        upload=command.upload,
    )


def _execute(dataset: Dataset, command: commands.Execute) -> list[Event]:
    execution, upload = command.execution, command.upload
    if upload.content is None:
        return [started(dataset, command)]
    return [
        started(dataset, command),
        events.UploadCompleted(execution=execution, content=upload.content),
    ]


def _approve(dataset: Dataset, execution: Execution, command: commands.Approve) -> Event:
    if execution.status != "waiting":
        repeated = execution.approval and execution.status in ("running", "loaded")
        error = Failure("not_waiting", f"The execution is not waiting: it is {execution.status}.")
        return events.CommandDeclined(command=command.id, error=None if repeated else error)
    seen = execution.held_at_load
    newer = None if seen is None else admission.newer_data(dataset, execution, seen)
    if newer and not command.force:
        return events.CommandDeclined(command=command.id, error=newer)
    codes, rows = tuple(hold.code for hold in execution.holds), execution.rows
    approval = Approval(command.by, codes, rows.good, rows.rejected, dataset.loads)
    return events.LoadApproved(execution=execution.id, command=command.id, approval=approval)


def _terminate(execution: Execution, command: commands.Terminate) -> Event:
    if execution.status == "running" and execution.kind == "run":
        return deciding.stop(execution, command)
    if execution.status in ("running", "waiting"):
        return events.ExecutionTerminated(execution=execution.id, command=command.id, by=command.by)
    error = Failure("already_ended", f"The execution has ended: it is {execution.status}.")
    return events.CommandDeclined(
        command=command.id, error=None if execution.status == "terminated" else error
    )


def _advance(dataset: Dataset, execution: Execution, command: commands.Command) -> list[Event]:
    uploading = execution.steps.acquisition == "uploading"
    match command:
        case commands.CompleteUpload() if uploading:
            return [events.UploadCompleted(execution=execution.id, content=command.content)]
        case commands.AbandonUpload() if uploading:
            return [events.UploadFailed(execution=execution.id, error=command.error)]
        case commands.BeginAttempt():
            return [_begin_attempt(execution, command)]
        case commands.Revise():
            inferred = dataset.definition is None or dataset.inferred
            return [
                _defined(
                    dataset,
                    command.definition,
                    inferred=inferred,
                    derived=dataset.derived,
                    execution=execution.id,
                )
            ]
        case commands.Conclude():
            return _conclude(dataset, execution, command)
        case commands.MarkDuplicate():
            return [events.DuplicateFound(execution=execution.id, original=command.original)]
        case commands.Fail(step=step, error=error, findings=findings):
            return [_FAILURES[step](execution=execution.id, error=error, findings=findings)]
        case _:
            return []


def _revisit(dataset: Dataset, execution: Execution, command: commands.Command) -> list[Event]:
    """What can still happen to an execution that is not running."""
    match command:
        case commands.MarkRolledBack() if execution.is_live:
            return [
                events.ExecutionRolledBack(
                    execution=execution.id,
                    table=dataset.table,
                    load_number=execution.number,
                    by=command.by,
                    job=command.job,
                    replaced_by=command.replaced_by,
                )
            ]
        case commands.MarkDeleted(scope=scope, by=by):
            return [events.ExecutionDeleted(execution=execution.id, scope=scope, by=by)]
        case commands.BeginErasure() if execution.may_hold_data and not execution.erasure:
            return [events.ErasureStarted(execution=execution.id)]
        case commands.FinishErasure() if execution.erasure == "pending":
            return [events.ErasureCompleted(execution=execution.id)]
        # Its last bytes were on their way. With them it can be rerun.
        case commands.CompleteUpload() if (
            execution.status == "terminated" and not execution.content
        ):
            return [events.UploadCompleted(execution=execution.id, content=command.content)]
        case _:
            return []


def _advance_job(dataset: Dataset, job: Execution, command: commands.Command) -> list[Event]:
    number = dataset.loads + 1
    match command:
        case commands.ResumeJob() if job.crashes + 1 >= MAX_CRASHES:
            return [events.JobFailed(execution=job.id, error=_GIVEN_UP)]
        case commands.ResumeJob():
            return [events.JobResumed(execution=job.id)]
        case commands.CompleteJob(rows=rows) if job.kind == "drop" and not job.request.dry_run:
            table, anew = dataset.table, command.next_table
            dropped = events.TableDropped(
                execution=job.id, table=table, load_number=number, rows=rows
            )
            return (
                [events.DatasetDeleted(execution=job.id, next_table=anew), dropped]
                if anew
                else [dropped]
            )
        case commands.CompleteJob(rows=rows, undone=undone):
            return [events.JobCompleted(execution=job.id, rows=rows, undone=undone)]
        case commands.CompleteAdoption():
            return list(_adopted(dataset, job, command))
        case commands.FailJob(error=error, rows=rows):
            return [events.JobFailed(execution=job.id, error=error, rows=rows)]
        case _:
            return []


def _advance_run(run: Execution, command: commands.Command) -> list[Event]:
    """One that is stopping may say what has happened, but begins nothing."""
    match command:
        case commands.ResumeJob() if run.crashes + 1 >= MAX_CRASHES and not run.stopping:
            return [events.JobStopping(execution=run.id, stopping=Stopping())]
        case commands.ResumeJob():
            return [events.JobResumed(execution=run.id)]
        case commands.AdoptPlan(plan=plan, results_from=offset):
            return [events.JobPlanned(execution=run.id, plan=plan, results_from=offset)]
        case commands.BeginOperation(step=step) if not run.stopping:
            return [events.OperationStarted(execution=run.id, step=step)]
        case commands.CommitOperation(step=step, receipt=receipt) if not run.stopping:
            return [events.OperationCommitting(execution=run.id, step=step, receipt=receipt)]
        case commands.EndOperation(step=step, outcome=outcome, results_until=until):
            return [
                events.OperationEnded(
                    execution=run.id, step=step, outcome=outcome, results_until=until
                )
            ]
        case commands.EndRun():
            return [_end_run(run, command.error)]
        case _:
            return []


def _end_run(run: Execution, error: Failure | None) -> Event:
    if error is None and (stopping := run.stopping):
        if stopping.request and stopping.by:
            return events.ExecutionTerminated(
                execution=run.id, command=stopping.request, by=stopping.by
            )
        error = _GIVEN_UP
    steps = run.plan.steps if run.plan else ()
    if error := error or next(filter(None, (step.outcome.error for step in steps)), None):
        return events.JobFailed(execution=run.id, error=error)
    return events.JobCompleted(execution=run.id, rows=Rows(), undone=())


def _adopted(
    dataset: Dataset, job: Execution, command: commands.CompleteAdoption
) -> Iterator[Event]:
    if command.table:
        definition, adoption = command.table
        yield _defined(dataset, definition, inferred=False, execution=job.id, adoption=adoption)
    yield events.RowsExported(execution=job.id, upload=command.upload)
    yield events.LoadCompleted(
        execution=job.id,
        table=job.table,
        mode="create",
        load_number=command.load_number,
        rows=command.rows,
        where=f"{LOAD_COLUMN} = {command.load_number}",
    )


def _begin_attempt(execution: Execution, command: commands.BeginAttempt) -> Event:
    if execution.crashes + command.after_crash >= MAX_CRASHES:
        return events.ValidationFailed(execution=execution.id, error=_GIVEN_UP)
    return events.ValidationStarted(
        execution=execution.id,
        attempt=max(execution.attempt, command.last_logged) + 1,
        results_from=0 if command.last_logged else command.results_from,
        loading=command.loading,
        after_crash=command.after_crash,
    )


def _conclude(dataset: Dataset, execution: Execution, command: commands.Conclude) -> list[Event]:
    if execution.steps.acquisition != "uploaded":
        raise LoadError("upload_incomplete", "The upload is not complete, so nothing was loaded.")
    rows = command.rows
    if not rows.add_up:
        counts = ", ".join(f"{count:,} {name}" for name, count in asdict(rows).items() if count)
        raise LoadError(
            "rows_unaccounted",
            f"The counts do not add up, so nothing was loaded: {counts}. "
            "A trigger or rule on the table may be dropping rows.",
        )
    validated = events.ValidationCompleted(
        execution=execution.id, definition_version=dataset.version, findings=command.findings
    )
    holds = admission.holds(dataset, execution, command)
    if execution.request.dry_run:
        return [validated, events.DryRunCompleted(execution=execution.id, rows=rows, holds=holds)]
    if holds:
        loads = dataset.loads if command.load_number > dataset.loads else None
        return [validated, events.LoadHeld(execution=execution.id, holds=holds, loads=loads)]
    assert command.written, "the verdict on a rolled-back write has changed"
    loaded = events.LoadCompleted(
        execution=execution.id,
        table=dataset.table,
        mode=execution.mode or "append",
        load_number=command.load_number,
        where=f"{LOAD_COLUMN} = {command.load_number}",
        replaces=command.replaces,
        taken_over=command.taken_over,
        rows=rows,
    )
    return [validated, loaded]
