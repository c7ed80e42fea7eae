"""Events: the facts on the events topic, as CloudEvents. They hold no row data and no secret."""

from datetime import datetime
from typing import ClassVar

import msgspec
from msgspec import Raw, Struct

from forebay.schemas.commands import Findings
from forebay.schemas.dataset import SecretPlace
from forebay.schemas.definition import Definition, Mode
from forebay.schemas.errors import Failure
from forebay.schemas.execution import Approval, Content, Request, Rows, Upload


class Event(Struct, frozen=True, kw_only=True):
    type: ClassVar[str]


class DatasetDefined(Event, frozen=True, kw_only=True):
    type = "forebay.dataset.defined"
    table: str
    version: int
    definition: Definition
    inferred: bool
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


class LoadHeld(ExecutionEvent, frozen=True, kw_only=True):
    type = "forebay.load.held"
    holds: tuple[Failure, ...]
    # The dataset's highest load number just now.
    loads: int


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
    replaced_by: str


class ExecutionFailed(ExecutionEvent, frozen=True, kw_only=True):
    error: Failure
    findings: Findings | None = None


class UploadFailed(ExecutionFailed, frozen=True):
    type = "forebay.upload.failed"


class ValidationFailed(ExecutionFailed, frozen=True):
    type = "forebay.validation.failed"


class LoadFailed(ExecutionFailed, frozen=True):
    type = "forebay.load.failed"


EVENT_TYPES: dict[str, type[Event]] = {
    event.type: event
    for event in (
        DatasetDefined,
        ArchivePasswordSet,
        CommandDeclined,
        UploadStarted,
        UploadCompleted,
        UploadFailed,
        ValidationStarted,
        ValidationCompleted,
        ValidationFailed,
        LoadCompleted,
        LoadFailed,
        LoadHeld,
        LoadApproved,
        DryRunCompleted,
        DuplicateFound,
        ExecutionTerminated,
        ExecutionRolledBack,
    )
}


class Fact(Struct, frozen=True):
    """An event in its place: the `sequence`th of its dataset, counted from 1 with no gaps."""

    dataset: str
    sequence: int
    time: datetime
    event: Event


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
    data: Raw


def encode_fact(fact: Fact) -> bytes:
    return msgspec.json.encode(
        _CloudEvent(
            id=f"{fact.dataset}/{fact.sequence}",
            type=fact.event.type,
            subject=fact.dataset,
            time=fact.time,
            sequence=f"{fact.sequence:012}",
            data=Raw(msgspec.json.encode(fact.event)),
        )
    )


def decode_fact(encoded: bytes) -> Fact:
    envelope = msgspec.json.decode(encoded, type=_CloudEvent)
    if envelope.type not in EVENT_TYPES:
        raise msgspec.ValidationError(f"unknown event type {envelope.type!r}")
    event = msgspec.json.decode(envelope.data, type=EVENT_TYPES[envelope.type])
    return Fact(envelope.subject, int(envelope.sequence), envelope.time, event)
