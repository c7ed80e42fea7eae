"""The rules: given the state and a command, which events follow."""

from forebay.schemas import commands, events
from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.errors import Failure, LoadError
from forebay.schemas.events import Event
from forebay.schemas.execution import Execution, Step

MAX_CRASHES = 3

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
        case commands.Refuse():
            return [events.CommandDeclined(command=command.id, error=command.error)]
        case commands.Execute() if execution is None:
            return _execute(command)
        case _ if execution is not None and execution.status == "running":
            return _advance(dataset, execution, command)
        case _:
            return []  # a repeat, or word of an execution that has ended


def _define(dataset: Dataset, command: commands.Define) -> Event:
    old, new = dataset.definition, command.definition
    if old == new:
        return events.CommandDeclined(command=command.id)
    if old and dataset.has_rows and old.schema.columns != new.schema.columns:
        locked = Failure(
            "definition_locked",
            f"{dataset.name} holds loaded rows, so its columns and their types cannot change. "
            "Keep them as they are, or load into a new dataset.",
        )
        return events.CommandDeclined(command=command.id, error=locked)
    return _defined(dataset, new, inferred=False, command=command.id)


def _defined(
    dataset: Dataset,
    definition: Definition,
    *,
    inferred: bool,
    command: str | None = None,
    execution: str | None = None,
) -> Event:
    return events.DatasetDefined(
        table=dataset.table,
        version=dataset.version + 1,
        definition=definition,
        inferred=inferred,
        command=command,
        execution=execution,
    )


def _execute(command: commands.Execute) -> list[Event]:
    execution, upload = command.execution, command.upload
    started = events.UploadStarted(execution=execution, request=command.request, upload=upload)
    if upload.content is None:
        return [started]
    return [started, events.UploadCompleted(execution=execution, content=upload.content)]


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
                _defined(dataset, command.definition, inferred=inferred, execution=execution.id)
            ]
        case commands.CompleteLoad():
            return _complete_load(dataset, execution, command)
        case commands.Fail(step=step, error=error, findings=findings):
            return [_FAILURES[step](execution=execution.id, error=error, findings=findings)]
        case _:
            return []


def _begin_attempt(execution: Execution, command: commands.BeginAttempt) -> Event:
    if execution.crashes + command.after_crash >= MAX_CRASHES:
        error = Failure(
            "worker_crashed",
            f"A worker died {MAX_CRASHES} times while it read this file, so it was given up. "
            "The worker's log may say why.",
        )
        return events.ValidationFailed(execution=execution.id, error=error)
    return events.ValidationStarted(
        execution=execution.id,
        attempt=execution.attempt + 1,
        loading=command.loading,
        after_crash=command.after_crash,
    )


def _complete_load(
    dataset: Dataset, execution: Execution, command: commands.CompleteLoad
) -> list[Event]:
    if execution.steps.acquisition != "uploaded":
        raise LoadError("upload_incomplete", "The upload is not complete, so nothing was loaded.")
    if not command.rows.add_up:
        raise LoadError(
            "rows_unaccounted",
            f"The counts do not add up, so nothing was loaded: {command.rows}. "
            "A trigger or rule on the table may be dropping rows.",
        )
    return [
        events.ValidationCompleted(
            execution=execution.id, definition_version=dataset.version, findings=command.findings
        ),
        events.LoadCompleted(
            execution=execution.id,
            table=dataset.table,
            mode=execution.mode,
            load_number=command.load_number,
            rows=command.rows,
        ),
    ]
