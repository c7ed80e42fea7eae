"""Events: the facts on the events topic, as CloudEvents. They hold no row data and no secret."""

from collections.abc import Iterator
from datetime import datetime
from typing import ClassVar

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from forebay.schemas.commands import Findings
from forebay.schemas.dataset import Adoption, Standing
from forebay.schemas.definition import Definition, Mode
from forebay.schemas.errors import Failure, ForebayError
from forebay.schemas.execution import (
    Approval,
    Content,
    Job,
    Request,
    Rows,
    Scope,
    SecretPlace,
    Upload,
)

# Raised when an event changes so that an older release would misread it. Fields may be added.
FORMAT = 1


class Event(Struct, frozen=True, kw_only=True):
    type: ClassVar[str]


class DatasetDefined(Event, frozen=True, kw_only=True):
    type = "forebay.dataset.defined"
    table: str
    version: int
    definition: Definition
    inferred: bool
    adoption: Adoption | None = None
    # What caused it: a request to define, or a file.
    command: str | None = None
    execution: str | None = None


class ArchivePasswordSet(Event, frozen=True, kw_only=True):
    type = "forebay.dataset.archive_password_set"
    command: str
    secret: SecretPlace | None


class CommandDeclined(Event, frozen=True, kw_only=True):
    """A request changed nothing: it was refused or, with no error, there was nothing to do."""

    type = "forebay.command.declined"
    command: str
    error: Failure | None = None


class ExecutionEvent(Event, frozen=True, kw_only=True):
    execution: str


class UploadStarted(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.upload.started"
    mode: Mode
    request: Request
    upload: Upload


class UploadCompleted(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.upload.completed"
    content: Content


class ValidationStarted(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.validation.started"
    attempt: int
    # Whether good rows stream into the table as they are found.
    loading: bool
    after_crash: bool
    results_from: int


class ValidationCompleted(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.validation.completed"
    definition_version: int
    findings: Findings


class LoadCompleted(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.load.completed"
    table: str
    mode: Mode
    load_number: int
    rows: Rows
    replaces: str | None = None


class LoadHeld(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.load.held"
    holds: tuple[Failure, ...]
    # The dataset's highest load number just now, unless the file has an earlier place.
    loads: int | None


class LoadApproved(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.load.approved"
    command: str
    approval: Approval


class DryRunCompleted(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.execution.validated"
    # What the load would have done, and why it would have waited.
    rows: Rows
    holds: tuple[Failure, ...]


class DuplicateFound(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.execution.duplicate"
    original: str


class ExecutionTerminated(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.execution.terminated"
    command: str
    by: str


class ExecutionRolledBack(ExecutionEvent, frozen=True, kw_only=True):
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
    type = "forebay.table.dropped"
    table: str
    load_number: int
    rows: Rows


class ExecutionDeleted(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.execution.deleted"
    scope: Scope
    by: str


class ErasureStarted(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.erasure.started"


class ErasureCompleted(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.erasure.completed"


class JobStarted(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.job.started"
    job: Job
    request: Request


class JobResumed(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.job.resumed"


class JobCompleted(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.job.completed"
    rows: Rows
    undone: tuple[str, ...]


class JobFailed(ExecutionEvent, frozen=True, kw_only=True):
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
    type = "forebay.upload.failed"


class ValidationFailed(ExecutionFailed, frozen=True):
    type = "forebay.validation.failed"


class LoadFailed(ExecutionFailed, frozen=True):
    type = "forebay.load.failed"


def _kinds(base: type[Event]) -> Iterator[type[Event]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds(kind)


EVENT_TYPES = {kind.type: kind for kind in _kinds(Event) if "type" in vars(kind)}


class Fact(Struct, frozen=True):
    """An event in its place: the `sequence`th of its dataset, counted from 1 with no gaps."""

    dataset: str
    sequence: int
    time: datetime
    event: Event
    # The place on the commands topic of the request that it answers.
    command_offset: int | None = None


class _CloudEvent(Struct, kw_only=True):
    specversion: str = "1.0"
    id: str
    source: str = "/forebay"
    type: str
    subject: str
    time: datetime
    datacontenttype: str = "application/json"
    # The CloudEvents sequence extension orders as text, hence the padding.
    sequence: str
    formatversion: int = FORMAT
    # As text, because a CloudEvents integer has 32 bits.
    commandoffset: str | UnsetType = UNSET
    data: Raw


def encode_fact(fact: Fact) -> bytes:
    return msgspec.json.encode(
        _CloudEvent(
            id=f"{fact.dataset}/{fact.sequence}",
            type=fact.event.type,
            subject=fact.dataset,
            time=fact.time,
            sequence=f"{fact.sequence:012}",
            commandoffset=UNSET if fact.command_offset is None else str(fact.command_offset),
            data=Raw(msgspec.json.encode(fact.event)),
        )
    )


def decode_fact(encoded: bytes) -> Fact:
    envelope = msgspec.json.decode(encoded, type=_CloudEvent)
    if envelope.formatversion > FORMAT:
        raise ForebayError(
            "log_too_new", "A newer Forebay has written to this log. Upgrade this one."
        )
    if envelope.type not in EVENT_TYPES:
        raise msgspec.ValidationError(f"unknown event type {envelope.type!r}")
    event = msgspec.json.decode(envelope.data, type=EVENT_TYPES[envelope.type])
    offset = int(envelope.commandoffset) if envelope.commandoffset else None
    return Fact(envelope.subject, int(envelope.sequence), envelope.time, event, offset)
