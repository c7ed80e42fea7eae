"""Events: what the events topic tells. They hold no row data and no secret."""

from collections.abc import Iterator
from datetime import datetime
from typing import ClassVar, Literal

from msgspec import Struct

from forebay.schemas.automation.recipes import AnyRecipe
from forebay.schemas.automation.runs import Outcome, Plan, Receipt, Stopping
from forebay.schemas.automation.schedules import Scheduled
from forebay.schemas.commands import Findings
from forebay.schemas.dataset import Adoption, Standing
from forebay.schemas.definition import Definition, Mode
from forebay.schemas.errors import Failure
from forebay.schemas.execution import (
    Approval,
    Content,
    Job,
    Request,
    Resumable,
    Rows,
    Scope,
    SecretPlace,
    Upload,
)


class Event(Struct, frozen=True, kw_only=True):
    type: ClassVar[str]


class DatasetDefined(Event, frozen=True, kw_only=True):
    """A dataset has a new version of its definition."""

    type = "forebay.dataset.defined"
    table: str
    version: int
    definition: Definition
    inferred: bool
    derived: bool = False
    adoption: Adoption | None = None
    # What caused it: a request to define, or a file.
    command: str | None = None
    execution: str | None = None


class ArchivePasswordSet(Event, frozen=True, kw_only=True):
    """The password of a dataset's archives was set or removed."""

    type = "forebay.dataset.archive_password_set"
    command: str
    secret: SecretPlace | None


class DatasetLate(Event, frozen=True, kw_only=True):
    """No file has loaded within `expect_every`. It is sent once until one does."""

    type = "forebay.dataset.late"
    due_at: datetime
    last_loaded_at: datetime | None


class RecipeSaved(Event, frozen=True, kw_only=True):
    """A stage, scenario, source, specification or model has a new version."""

    type = "forebay.recipe.saved"
    command: str
    by: str
    version: int
    recipe: AnyRecipe
    secret: SecretPlace | None = None


class RecipeDeleted(Event, frozen=True, kw_only=True):
    """A stage, scenario, source, specification or model is gone, with its schedules."""

    type = "forebay.recipe.deleted"
    command: str
    by: str


class ScheduleSaved(Event, frozen=True, kw_only=True):
    """A schedule was made, changed, or switched on or off."""

    type = "forebay.schedule.saved"
    command: str
    name: str
    scheduled: Scheduled


class ScheduleDeleted(Event, frozen=True, kw_only=True):
    """A schedule is gone."""

    type = "forebay.schedule.deleted"
    command: str
    by: str
    name: str


class ScheduleTicked(Event, frozen=True, kw_only=True):
    """A schedule fell due. It started a job, or skipped the tick."""

    type = "forebay.schedule.ticked"
    name: str
    due_at: datetime
    next_at: datetime | None
    job: str | None
    skipped: Literal["overlap", "missed"] | None


class CommandDeclined(Event, frozen=True, kw_only=True):
    """A request changed nothing: it was refused or, with no error, there was nothing to do."""

    type = "forebay.command.declined"
    command: str
    error: Failure | None = None


class ExecutionEvent(Event, frozen=True, kw_only=True):
    execution: str


class UploadStarted(ExecutionEvent, frozen=True, kw_only=True):
    """A file has begun to arrive, or a rerun of one has begun."""

    type = "forebay.upload.started"
    mode: Mode
    request: Request
    upload: Upload


class UploadProgressed(ExecutionEvent, frozen=True, kw_only=True):
    """A resumable upload has more bytes, or its sender is about to resume it."""

    type = "forebay.upload.progressed"
    command: str | None
    resumable: Resumable
    # The request that has added chunks, and the number of the first of them.
    part: str | None = None
    first_chunk: int | None = None


class UploadCompleted(ExecutionEvent, frozen=True, kw_only=True):
    """All of a file's bytes are in the log."""

    type = "forebay.upload.completed"
    content: Content


class ValidationStarted(ExecutionEvent, frozen=True, kw_only=True):
    """A pass over the file has begun. Only the last one counts."""

    type = "forebay.validation.started"
    attempt: int
    # Whether good rows stream into the table as they are found.
    loading: bool
    after_crash: bool
    results_from: int


class ValidationCompleted(ExecutionEvent, frozen=True, kw_only=True):
    """Every row has been judged."""

    type = "forebay.validation.completed"
    definition_version: int
    findings: Findings


class LoadCompleted(ExecutionEvent, frozen=True, kw_only=True):
    """A file's good rows are committed to the table."""

    type = "forebay.load.completed"
    table: str
    mode: Mode
    load_number: int
    rows: Rows
    # The SQL condition for the rows that it inserted or updated.
    where: str
    replaces: str | None = None
    # How many of the updated rows another program had inserted.
    taken_over: int = 0


class LoadHeld(ExecutionEvent, frozen=True, kw_only=True):
    """A file waits for approval."""

    type = "forebay.load.held"
    holds: tuple[Failure, ...]
    # The dataset's highest load number just now, unless the file has an earlier place.
    loads: int | None


class LoadApproved(ExecutionEvent, frozen=True, kw_only=True):
    """A waiting file may load."""

    type = "forebay.load.approved"
    command: str
    approval: Approval


class DryRunCompleted(ExecutionEvent, frozen=True, kw_only=True):
    """A dry run has ended, and loaded nothing."""

    type = "forebay.execution.validated"
    # What the load would have done, and why it would have waited.
    rows: Rows
    holds: tuple[Failure, ...]


class DuplicateFound(ExecutionEvent, frozen=True, kw_only=True):
    """A file repeats an earlier one, and was not loaded."""

    type = "forebay.execution.duplicate"
    original: str


class ExecutionTerminated(ExecutionEvent, frozen=True, kw_only=True):
    """Someone stopped an execution. The table is as it was."""

    type = "forebay.execution.terminated"
    command: str
    by: str


class ExecutionRolledBack(ExecutionEvent, frozen=True, kw_only=True):
    """A load or a drop is no longer live."""

    type = "forebay.execution.rolled_back"
    table: str
    load_number: int
    by: str
    job: str | None = None
    replaced_by: str | None = None


class TableRefolded(ExecutionEvent, frozen=True, kw_only=True):
    """Rows changed by other means than a new load at the end of the order."""

    type = "forebay.table.refolded"
    table: str
    rows: Rows
    standing: Standing


class TableDropped(ExecutionEvent, frozen=True, kw_only=True):
    """A dataset's table is gone, until the next load."""

    type = "forebay.table.dropped"
    table: str
    load_number: int
    rows: Rows


class DatasetDeleted(ExecutionEvent, frozen=True, kw_only=True):
    """A dataset's definition and stage are gone. Its history stays."""

    type = "forebay.dataset.deleted"
    next_table: str


class ExecutionDeleted(ExecutionEvent, frozen=True, kw_only=True):
    """Someone deleted an execution, at a scope."""

    type = "forebay.execution.deleted"
    scope: Scope
    by: str


class ErasureStarted(ExecutionEvent, frozen=True, kw_only=True):
    """An execution's bytes and rejects are being erased."""

    type = "forebay.erasure.started"


class ErasureCompleted(ExecutionEvent, frozen=True, kw_only=True):
    """Kafka no longer has an execution's bytes and rejects."""

    type = "forebay.erasure.completed"


class JobStarted(ExecutionEvent, frozen=True, kw_only=True):
    """A job has been asked for."""

    type = "forebay.job.started"
    job: Job
    request: Request


class JobResumed(ExecutionEvent, frozen=True, kw_only=True):
    """A job starts again, as its worker died."""

    type = "forebay.job.resumed"


class JobPlanned(ExecutionEvent, frozen=True, kw_only=True):
    """The run of a stage or a scenario has its steps."""

    type = "forebay.job.planned"
    plan: Plan
    results_from: int


class JobStopping(ExecutionEvent, frozen=True, kw_only=True):
    """A run begins nothing more, and will end once it has tidied up."""

    type = "forebay.job.stopping"
    stopping: Stopping


class OperationStarted(ExecutionEvent, frozen=True, kw_only=True):
    """A step of a run has begun, or has begun again."""

    type = "forebay.operation.started"
    step: int


class OperationCommitting(ExecutionEvent, frozen=True, kw_only=True):
    """A step is about to take effect outside the datasets."""

    type = "forebay.operation.committing"
    step: int
    receipt: Receipt


class OperationEnded(ExecutionEvent, frozen=True, kw_only=True):
    """A step of a run has completed or failed."""

    type = "forebay.operation.ended"
    step: int
    outcome: Outcome
    # What may quote data lies below this offset of the validations topic.
    results_until: int = 0


class JobCompleted(ExecutionEvent, frozen=True, kw_only=True):
    """A job, or its dry run, has ended well."""

    type = "forebay.job.completed"
    rows: Rows
    undone: tuple[str, ...]


class JobFailed(ExecutionEvent, frozen=True, kw_only=True):
    """A job was refused or failed. It changed nothing, unless it is a run."""

    type = "forebay.job.failed"
    error: Failure
    rows: Rows = Rows()


class RowsExported(ExecutionEvent, frozen=True, kw_only=True):
    """An adopted table's rows are now an upload."""

    type = "forebay.upload.exported"
    upload: Upload


class ExecutionFailed(ExecutionEvent, frozen=True, kw_only=True):
    error: Failure
    findings: Findings | None = None


class UploadFailed(ExecutionFailed, frozen=True):
    """A file did not arrive whole, or cannot be unpacked."""

    type = "forebay.upload.failed"


class ValidationFailed(ExecutionFailed, frozen=True):
    """A file cannot be read, or has too many rejects."""

    type = "forebay.validation.failed"


class LoadFailed(ExecutionFailed, frozen=True):
    """PostgreSQL would not take a file."""

    type = "forebay.load.failed"


def _kinds(base: type[Event]) -> Iterator[type[Event]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds(kind)


EVENT_TYPES = {kind.type: kind for kind in _kinds(Event) if "type" in vars(kind)}
