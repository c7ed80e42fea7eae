"""The fold: given the state and a fact, the next state. The ledger and the history share it."""

from collections import Counter
from datetime import datetime
from typing import Any

from msgspec.structs import asdict, replace

from forebay.schemas import events
from forebay.schemas.automation.evolving import evolve_automation, evolve_lineage, evolve_run
from forebay.schemas.commands import Findings
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import Failure
from forebay.schemas.events import Event
from forebay.schemas.execution import Action, Execution, Reading, Rows, Steps
from forebay.schemas.facts import Fact
from forebay.schemas.options import ReadOptions
from forebay.schemas.redefining import column_order


def execution_of(event: Event) -> str | None:
    """The id of the execution that the event concerns."""
    if isinstance(event, events.ExecutionEvent | events.DatasetDefined):
        return event.execution
    return None


def evolve(
    dataset: Dataset, execution: Execution | None, fact: Fact
) -> tuple[Dataset, Execution | None]:
    event = fact.event
    if isinstance(event, events.UploadStarted):
        execution = start_execution(dataset, event, fact.time)
    elif isinstance(event, events.JobStarted):
        execution = start_job(dataset, event, fact.time)
    elif execution is not None:
        execution = _with_action(_evolve_execution(dataset, execution, fact), fact)
        if execution.kind == "run":
            execution = evolve_run(execution, fact)
    dataset = _evolve_freshness(replace(dataset, sequence=fact.sequence), fact)
    dataset = replace(dataset, rows=max(_rows_after(dataset, execution, event), 0))
    dataset = evolve_lineage(_evolve_dataset(dataset, execution, event), execution, event)
    automation = evolve_automation(dataset.automation, execution, event)
    return replace(dataset, automation=automation), execution


def _rows_after(dataset: Dataset, execution: Execution | None, event: Event) -> int:
    match event:
        # What a file does at an earlier place in the order comes as a refold.
        case events.LoadCompleted(rows=rows, load_number=number) if number > dataset.loads:
            if event.mode == "overwrite":
                return rows.good - rows.superseded
            return dataset.rows + rows.inserted + event.taken_over
        # A rebuild only takes back what other programs did.
        case events.TableRefolded(rows=rows) if execution and execution.kind != "rebuild":
            return dataset.rows + rows.inserted - rows.deleted
        case events.TableDropped():
            return 0
        case _:
            return dataset.rows


def _evolve_freshness(dataset: Dataset, fact: Fact) -> Dataset:
    match fact.event:
        case events.DatasetLate():
            return replace(dataset, late=True)
        # A file that takes an earlier one's place brings nothing new.
        case events.LoadCompleted(load_number=number) if number > dataset.loads:
            return replace(dataset, last_loaded_at=fact.time, late=False)
        case events.DatasetDefined(definition=definition):
            since = (dataset.expecting_since or fact.time) if definition.expect_every else None
            due = replace(dataset, definition=definition, expecting_since=since).due_at
            still_late = dataset.late and due is not None and due <= fact.time
            return replace(dataset, expecting_since=since, late=still_late)
        case _:
            return dataset


def _evolve_dataset(dataset: Dataset, execution: Execution | None, event: Event) -> Dataset:
    match event:
        case events.DatasetDefined():
            return replace(
                dataset,
                table=event.table,
                definition=event.definition,
                version=event.version,
                inferred=event.inferred,
                derived=event.derived,
                declared=dataset.declared or bool(event.command or event.adoption),
                adoption=event.adoption or dataset.adoption,
                has_table=dataset.has_table or dataset.definition is None,
                column_order=column_order(dataset, event.definition),
            )
        case events.ArchivePasswordSet():
            return replace(dataset, archive_password=event.secret)
        case events.LoadCompleted() if execution is not None:
            dataset = replace(
                dataset,
                loads=max(dataset.loads, event.load_number),
                base_load=max(dataset.base_load, event.load_number * execution.resets),
                has_rows=dataset.has_rows or event.rows.good > 0,
                has_table=True,
            )
            return _count_conventions(_learn_format(dataset, execution), execution, 1)
        case events.ExecutionRolledBack() if execution is not None:
            undoes_drop = execution.kind == "drop" and execution.number == dataset.drop_load
            dataset = replace(dataset, has_table=dataset.has_table or undoes_drop)
            return _count_conventions(dataset, execution, -1)
        case events.TableRefolded(standing=standing):
            first_format = dataset.first_format if standing.has_rows else None
            return replace(dataset, **asdict(standing), first_format=first_format)
        case events.TableDropped(load_number=number):
            emptied = replace(dataset, has_table=False, has_rows=False, first_format=None)
            order = column_order(emptied, dataset.definition) if dataset.definition else ()
            return replace(
                emptied, column_order=order, loads=number, base_load=number, drop_load=number
            )
        case events.DatasetDeleted():
            counts = ("version", "loads", "base_load", "drop_load", "revision", "sequence")
            kept: dict[str, Any] = {
                name: getattr(dataset, name) for name in (*counts, "automation")
            }
            return Dataset(name=dataset.name, table=event.next_table, **kept)
        case _:
            return dataset


def _learn_format(dataset: Dataset, loaded: Execution) -> Dataset:
    if dataset.first_format or not (loaded.reading and loaded.reading.sources):
        return dataset
    read = loaded.reading.sources[0].read
    first = ReadOptions(
        format=read.format, delimiter=read.delimiter, row_delimiter=read.row_delimiter
    )
    return replace(dataset, first_format=first)


def _count_conventions(dataset: Dataset, load: Execution, change: int) -> Dataset:
    """A file that was misread and rolled back must not settle how later ones are read."""
    if load.reading is None:
        return dataset
    sender = load.request.sender
    counts = Counter(dict(dataset.conventions.get(sender, ())))
    counts[load.reading.conventions] += change
    return replace(dataset, conventions={**dataset.conventions, sender: tuple((+counts).items())})


def start_execution(dataset: Dataset, event: events.UploadStarted, time: datetime) -> Execution:
    return Execution(
        id=event.execution,
        dataset=dataset.name,
        table=dataset.table,
        mode=event.mode,
        filename=event.request.filename,
        steps=Steps(acquisition="uploading"),
        started_at=time,
        request=event.request,
        upload=event.upload,
        actions=(
            Action("reran", event.request.rerun_by, time)
            if event.request.rerun_by
            else Action("sent", event.request.sender, time),
        ),
    )


def start_job(dataset: Dataset, event: events.JobStarted, time: datetime) -> Execution:
    return Execution(
        id=event.execution,
        dataset=dataset.name,
        table=event.job.table or dataset.table,
        kind=event.job.kind,
        started_at=time,
        request=event.request,
        job=event.job,
        upload=event.job.upload,
        steps=Steps("uploaded") if event.job.upload else Steps(),
        actions=(Action("asked", event.request.sender, time),),
    )


def _with_action(execution: Execution, fact: Fact) -> Execution:
    match fact.event:
        case events.LoadApproved(approval=approval):
            action = Action("approved", approval.by, fact.time)
        case events.ExecutionTerminated(by=by):
            action = Action("terminated", by, fact.time)
        case events.ExecutionRolledBack(by=by):
            action = Action("rolled_back", by, fact.time)
        case events.ExecutionDeleted(by=by):
            action = Action("deleted", by, fact.time)
        case _:
            return execution
    return replace(execution, actions=(*execution.actions, action))


def _evolve_execution(dataset: Dataset, execution: Execution, fact: Fact) -> Execution:
    def step(**steps: Any) -> Execution:
        return replace(execution, steps=replace(execution.steps, **steps))

    match event := fact.event:
        case events.DatasetDefined():
            return replace(execution, created_dataset=dataset.definition is None)
        case events.UploadCompleted() if execution.upload:
            upload = replace(execution.upload, content=event.content)
            if execution.status == "running":
                execution = step(
                    validation="validating" if execution.attempt else "waiting_to_validate"
                )
            return replace(step(acquisition="uploaded"), upload=upload, uploaded_at=fact.time)
        case events.UploadProgressed() if execution.upload:
            return replace(execution, upload=replace(execution.upload, resumable=event.resumable))
        case events.RowsExported():
            return replace(step(acquisition="uploaded"), upload=event.upload, uploaded_at=fact.time)
        case events.ValidationStarted():
            load = "loading" if event.loading else "waiting_to_load"
            return replace(
                step(validation="validating", load=load),
                attempt=event.attempt,
                attempted_at=fact.time,
                crashes=execution.crashes + event.after_crash,
                archive_password=dataset.archive_password,
                results_from=execution.results_from if execution.attempt else event.results_from,
            )
        case events.ValidationCompleted():
            return replace(
                step(validation="validation_complete"),
                rows=event.findings.rows,
                reading=event.findings.reading,
                definition_version=event.definition_version,
                validated_at=event.findings.ended_at,
                results_until=event.findings.offset + 1,
            )
        case events.LoadCompleted():
            return replace(
                step(load="loaded"),
                status="loaded",
                table=event.table,
                mode=event.mode,
                taken_over=event.taken_over,
                load_number=event.load_number,
                definition_version=dataset.version,
                undone=(event.replaces,) if event.replaces else (),
                rows=event.rows,
                finished_at=fact.time,
            )
        case events.LoadHeld():
            waiting = step(load="waiting_to_load")
            return replace(waiting, status="waiting", holds=event.holds, held_at_load=event.loads)
        case events.LoadApproved():
            return replace(execution, status="running", approval=event.approval)
        case events.DryRunCompleted():
            ended = replace(step(load="not_loaded"), finished_at=fact.time)
            return replace(ended, status="validated", rows=event.rows, holds=event.holds)
        case events.DuplicateFound():
            ended = replace(execution, steps=Steps("uploaded"), finished_at=fact.time)
            return replace(ended, status="duplicate", duplicate_of=event.original, rows=Rows())
        case events.ExecutionTerminated():
            uploaded = execution.steps.acquisition == "uploaded"
            validated = execution.steps.validation == "validation_complete"
            return replace(
                execution,
                status="terminated",
                steps=Steps(
                    "upload_failed"
                    if execution.upload and not uploaded
                    else execution.steps.acquisition,
                    "validation_complete" if validated else "not_validated",
                ),
                error=Failure("terminated", f"It was terminated by {event.by}."),
                finished_at=fact.time,
            )
        case events.ExecutionRolledBack():
            return replace(execution, status="rolled_back", replaced_by=event.replaced_by)
        case events.ExecutionDeleted():
            return replace(execution, hidden=execution.hidden or event.scope != "rows")
        case events.ErasureStarted():
            return replace(execution, erasure="pending")
        case events.ErasureCompleted():
            return replace(execution, erasure="done")
        case events.JobResumed():
            return replace(execution, crashes=execution.crashes + 1)
        case events.JobCompleted():
            ended = replace(execution, rows=event.rows, undone=event.undone, finished_at=fact.time)
            return replace(ended, status="validated" if ended.request.dry_run else "completed")
        case events.TableDropped():
            ended = replace(execution, rows=event.rows, finished_at=fact.time)
            return replace(ended, status="dropped", load_number=event.load_number)
        case events.JobFailed():
            ended = replace(execution, rows=event.rows, finished_at=fact.time)
            return replace(ended, status="failed", error=event.error)
        case events.ExecutionFailed():
            return replace(
                execution,
                steps=_steps_after(event, execution.steps),
                status="failed",
                error=event.error,
                rows=event.findings.rows if event.findings else execution.rows,
                reading=event.findings.reading if event.findings else None,
                finished_at=fact.time,
            )
        case _:
            return execution


def _steps_after(failure: events.ExecutionFailed, steps: Steps) -> Steps:
    match failure:
        case events.UploadFailed():
            return Steps("upload_failed")
        case events.ValidationFailed():
            return Steps(steps.acquisition, "validation_failed")
        case events.LoadFailed(findings=Findings(reading=Reading())):
            return Steps(steps.acquisition, "validation_complete", "load_failed")
        case _:
            return Steps(steps.acquisition, "not_validated", "load_failed")
