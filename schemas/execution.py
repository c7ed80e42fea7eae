"""An execution: one run of an upload into a dataset, or one job on it."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal, Self

from msgspec import Struct

from forebay.schemas.automation.runs import Basis, Order, Plan, Stopping
from forebay.schemas.definition import Mode, Thresholds
from forebay.schemas.errors import Failure
from forebay.schemas.options import DateOrder, DecimalMark, ReadOptions

Status = Literal[
    "running",
    "waiting",
    "loaded",
    "validated",
    "duplicate",
    "failed",
    "terminated",
    "rolled_back",
    "dropped",
    "completed",
]
Step = Literal["acquisition", "validation", "load"]
# All but a load are jobs.
Kind = Literal["load", "adopt", "drop", "rebuild", "rollback", "delete", "verify", "expire", "run"]
Scope = Literal["log", "rows", "everything"]


class SecretPlace(Struct, frozen=True):
    """Where a secret lies in the dataset's partition of the access topic."""

    id: str
    offset: int


class Steps(Struct, frozen=True):
    acquisition: Literal["file_not_uploaded", "uploading", "upload_failed", "uploaded"] = (
        "file_not_uploaded"
    )
    validation: Literal[
        "not_validated",
        "waiting_to_validate",
        "validating",
        "validation_complete",
        "validation_failed",
    ] = "not_validated"
    load: Literal["not_loaded", "waiting_to_load", "loading", "loaded", "load_failed"] = (
        "not_loaded"
    )


class Rows(Struct, frozen=True, kw_only=True):
    read: int = 0
    good: int = 0
    bad: int = 0
    ugly: int = 0
    filtered: int = 0
    inserted: int = 0
    updated: int = 0
    unchanged: int = 0
    superseded: int = 0
    deleted: int = 0

    def __add__(self, other: "Rows") -> "Rows":
        names = self.__struct_fields__
        return Rows(**{name: getattr(self, name) + getattr(other, name) for name in names})

    @property
    def rejected(self) -> int:
        return self.bad + self.ugly

    @property
    def add_up(self) -> bool:
        written = self.inserted + self.updated + self.unchanged + self.superseded
        return self.read == self.good + self.rejected + self.filtered and self.good == written


class Request(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the producer asked for."""

    filename: str | None = None
    mode: Mode | None = None
    infer: bool = True
    read: ReadOptions = ReadOptions()
    thresholds: Thresholds = Thresholds()
    expected_rows: int | None = None
    dry_run: bool = False
    force: bool = False
    hold: bool = False
    replaces: str | None = None
    idempotency_key: str | None = None
    # The sender's name for the larger run that this is a part of.
    process_id: str | None = None
    sender: str
    # Rejects' ids start with it.
    label: str = ""
    # A rerun keeps its file's sender, whose habits settle how it is read.
    rerun_of: str | None = None
    rerun_by: str | None = None
    # The runs that it is part of, from the outermost in.
    jobs: tuple[str, ...] = ()
    # The source that the file was pulled from, and its size and time there.
    source: str | None = None
    stamp: str | None = None
    # For a stage's result.
    basis: Basis | None = None


class Action(Struct, frozen=True):
    """Who did what to an execution, and when."""

    what: Literal["sent", "reran", "asked", "approved", "terminated", "rolled_back", "deleted"]
    by: str
    at: datetime


class Content(Struct, frozen=True):
    """What a complete upload holds."""

    size: int
    chunks: int
    sha256: str


class Resumable(Struct, frozen=True, kw_only=True):
    """How far an upload has got that may arrive in several requests."""

    # None until its sender knows.
    length: int | None
    received: int = 0
    # The first is empty, and marks where the upload starts in the log.
    chunks: int = 1
    # Raised when a sender asks where to go on. Requests from before then can add no more.
    generation: int = 0
    expires_at: datetime
    # The tus header, as it was sent.
    metadata: str


class Upload(Struct, frozen=True):
    id: str
    # Where its first chunk lies in the dataset's partition of the chunks topic.
    offset: int
    content: Content | None = None
    resumable: Resumable | None = None


class Job(Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: Kind
    # The execution to roll back or delete, or the adoption whose rows to put back.
    target: str | None = None
    # Roll back all that came after the target instead.
    to: bool = False
    scope: Scope | None = None
    # The highest load number that the asker has seen. A higher one refuses the job.
    if_loads: int | None = None
    # The table to adopt.
    table: str | None = None
    # Uploads expire if they ended before these times: whole ones, and those that broke off.
    complete_before: datetime | None = None
    unfinished_before: datetime | None = None
    # For a drop that deletes the dataset too.
    forget: bool = False
    # For a run, with the records of its input tables.
    order: Order | None = None
    upload: Upload | None = None


class Source(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How one file, or one member of an archive, was read."""

    member: str | None = None
    read: ReadOptions
    # The field that each of the file's columns went to, unless they came in the fields' order.
    fields: tuple[str | None, ...] | None = None
    # The spelling settled for each typed field, unless all are as in the source before.
    styles: dict[str, str] | None = None


class Conventions(Struct, frozen=True, omit_defaults=True):
    """What a file showed of how its sender writes numbers and dates."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None

    @classmethod
    def agreed(cls, several: Collection[Self]) -> Self:
        """What none of them contradicts."""
        marks = {each.decimal for each in several if each.decimal}
        orders = {each.date_order for each in several if each.date_order}
        return cls(
            marks.pop() if len(marks) == 1 else None, orders.pop() if len(orders) == 1 else None
        )


class Reading(Struct, frozen=True, kw_only=True):
    """All that the good rows depend on beside the bytes and the definition."""

    sources: tuple[Source, ...] = ()
    conventions: Conventions = Conventions()
    # The number of rows that the trailer lines give.
    trailer_rows: int | None = None
    # How many of the fields the dataset had before this file.
    known_fields: int = 0
    # Of the good rows. Reading the file again must give the same.
    digest: str | None = None


class Approval(Struct, frozen=True):
    by: str
    # What the approver saw: the holds' codes, the file's counts, and the highest load number.
    holds: tuple[str, ...]
    good: int
    rejected: int
    loads: int


class Results(Struct, frozen=True):
    """The rows as validation counts them."""

    # Null until the end of the file is reached.
    total: int | None = None
    processed: int = 0
    passed: int = 0
    failed: int = 0


class Execution(Struct, frozen=True, kw_only=True):
    id: str
    dataset: str
    table: str
    kind: Kind = "load"
    mode: Mode | None = None
    filename: str | None = None
    status: Status = "running"
    load_number: int | None = None
    steps: Steps = Steps()
    rows: Rows = Rows()
    results: Results = Results()
    error: Failure | None = None
    # Why it waits or waited for approval, or why a dry run's file would.
    holds: tuple[Failure, ...] = ()
    # The dataset's highest load number when it began to wait.
    held_at_load: int | None = None
    approval: Approval | None = None
    duplicate_of: str | None = None
    replaced_by: str | None = None
    # The executions that it rolled back or replaced, or that a dry run would.
    undone: tuple[str, ...] = ()
    # The rows that it updated and that another program had inserted. No log has what they were.
    taken_over: int = 0
    # Left out of the history's lists.
    hidden: bool = False
    # Pending from when PostgreSQL has let go of its data until Kafka has too.
    erasure: Literal["pending", "done"] | None = None
    actions: tuple[Action, ...] = ()
    warnings: tuple[str, ...] = ()
    started_at: datetime
    uploaded_at: datetime | None = None
    # When the last attempt began, and when it had judged the last row.
    attempted_at: datetime | None = None
    validated_at: datetime | None = None
    finished_at: datetime | None = None
    created_dataset: bool = False
    definition_version: int | None = None
    request: Request
    job: Job | None = None
    plan: Plan | None = None
    stopping: Stopping | None = None
    upload: Upload | None = None
    reading: Reading | None = None
    archive_password: SecretPlace | None = None
    # The offsets between which its records lie in the validations topic.
    results_from: int | None = None
    results_until: int = 0
    # The pass over the file whose results count. Widening a type, say, takes another.
    attempt: int = 0
    # How many attempts ended with the death of their worker.
    crashes: int = 0
    # How much of the upload the current attempt has read.
    bytes_read: int = 0

    @property
    def content(self) -> Content | None:
        return self.upload.content if self.upload else None

    @property
    def may_hold_data(self) -> bool:
        """A run's messages may quote rows, whether or not it was passed any."""
        return self.upload is not None or self.kind == "run"

    @property
    def is_live(self) -> bool:
        """It has a place in the dataset's order, and has not been rolled back."""
        return self.status in ("loaded", "dropped")

    @property
    def number(self) -> int:
        return self.load_number or 0

    @property
    def resets(self) -> bool:
        """Whether it discards the rows of all earlier loads."""
        return self.kind == "drop" or self.mode == "overwrite"

    @property
    def mode_in_fold(self) -> Mode:
        """Once what it discards is gone, a load only adds rows or merges them."""
        return "upsert" if self.mode == "upsert" else "append"

    @property
    def title(self) -> str:
        """How a message names it."""
        return f"{self.id} ({self.filename})" if self.filename else self.id
