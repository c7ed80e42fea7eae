"""The fold: given the state and a fact, the next state. The ledger and the history share it."""

from datetime import datetime
from typing import Any

from msgspec.structs import replace

from forebay.schemas import events
from forebay.schemas.commands import Findings
from forebay.schemas.dataset import Dataset
from forebay.schemas.errors import Failure
from forebay.schemas.events import Event, Fact
from forebay.schemas.execution import Execution, Reading, Rows, Steps
from forebay.schemas.options import ReadOptions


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
    elif execution is not None:
        execution = _evolve_execution(execution, fact)
    return _evolve_dataset(replace(dataset, sequence=fact.sequence), execution, event), execution


def _evolve_dataset(dataset: Dataset, execution: Execution | None, event: Event) -> Dataset:
    match event:
        case events.DatasetDefined():
            return replace(
                dataset,
                table=event.table,
                definition=event.definition,
                version=event.version,
                inferred=event.inferred,
            )
        case events.ArchivePasswordSet():
            return replace(dataset, archive_password=event.secret)
        case events.LoadCompleted() if execution is not None:
            dataset = replace(
                dataset,
                loads=max(dataset.loads, event.load_number),
                base_load=event.load_number if event.mode == "overwrite" else dataset.base_load,
                has_rows=dataset.has_rows or event.rows.inserted > 0,
            )
            return _learn(dataset, execution)
        case _:
            return dataset


def _learn(dataset: Dataset, loaded: Execution) -> Dataset:
    """Remember how the file was written, to read and compare later ones by."""
    if loaded.reading is None:
        return dataset
    if dataset.first_format is None and loaded.reading.sources:
        read = loaded.reading.sources[0].read
        first = ReadOptions(
            format=read.format, delimiter=read.delimiter, row_delimiter=read.row_delimiter
        )
        dataset = replace(dataset, first_format=first)
    sender, shown = loaded.request.sender, loaded.reading.conventions
    known = dataset.conventions.get(sender, ())
    if shown in known:
        return dataset
    return replace(dataset, conventions={**dataset.conventions, sender: (*known, shown)})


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
    )


def _evolve_execution(execution: Execution, fact: Fact) -> Execution:
    def step(**steps: Any) -> Execution:
        return replace(execution, steps=replace(execution.steps, **steps))

    match event := fact.event:
        case events.DatasetDefined():
            return replace(execution, created_dataset=event.version == 1)
        case events.UploadCompleted():
            validation = "validating" if execution.attempt else "waiting_to_validate"
            return replace(
                step(acquisition="uploaded", validation=validation),
                upload=replace(execution.upload, content=event.content),
                uploaded_at=fact.time,
            )
        case events.ValidationStarted():
            load = "loading" if event.loading else "waiting_to_load"
            return replace(
                step(validation="validating", load=load),
                attempt=event.attempt,
                crashes=execution.crashes + event.after_crash,
            )
        case events.ValidationCompleted():
            return replace(
                step(validation="validation_complete"),
                rows=event.findings.rows,
                reading=event.findings.reading,
                definition_version=event.definition_version,
            )
        case events.LoadCompleted():
            return replace(
                step(load="loaded"),
                status="loaded",
                table=event.table,
                load_number=event.load_number,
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
                    "uploaded" if uploaded else "upload_failed",
                    "validation_complete" if validated else "not_validated",
                ),
                error=Failure("terminated", f"It was terminated by {event.by}."),
                finished_at=fact.time,
            )
        case events.ExecutionRolledBack():
            return replace(execution, status="rolled_back", replaced_by=event.replaced_by)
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
