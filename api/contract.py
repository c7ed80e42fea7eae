"""What travels over HTTP, beside the types in `schemas`. The server and the client share it."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from forebay.schemas.access import Caller, Grant, SenderName, Token
from forebay.schemas.automation.views import JobView
from forebay.schemas.definition import Definition, Mode
from forebay.schemas.execution import Execution, Scope, Status
from forebay.schemas.filters import as_instant
from forebay.schemas.options import ReadOptions
from forebay.schemas.spans import SPAN

MAX_WAIT_SECONDS = 3600

ProcessId = Annotated[
    str,
    Meta(pattern=r"^[\w.:@+-]{1,128}$", description="Your name for the run that it is part of."),
]


class Asked(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A query or a body. What it has no field for is refused."""


class Waiting(Asked, frozen=True, kw_only=True):
    wait: Annotated[
        float, Meta(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the outcome.")
    ] = 60


class ChangeQuery(Asked, frozen=True, kw_only=True):
    if_version: (
        Annotated[int, Meta(ge=0, description="Refuse unless it is at this version, or 0 and new.")]
        | None
    ) = None


class Watching(Waiting, frozen=True, kw_only=True):
    wait: Annotated[
        float, Meta(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for it to end.")
    ] = 0


class AboutFile(Asked, frozen=True, kw_only=True):
    filename: (
        Annotated[
            str, Meta(max_length=255, pattern=r"^[^\x00-\x1f\x7f]*$", description="Its name.")
        ]
        | None
    ) = None
    infer: Annotated[bool, Meta(description="false keeps a new dataset's columns as text.")] = True


class RunQuery(Asked, frozen=True, kw_only=True):
    """For a posted file and for a rerun."""

    mode: Annotated[Mode, Meta(description="How the rows are written.")] | None = None
    expected_rows: (
        Annotated[int, Meta(ge=0, description="Fail unless the file has so many.")] | None
    ) = None
    dry_run: Annotated[bool, Meta(description="Validate, and load nothing.")] = False
    force: Annotated[bool, Meta(description="Load it even if it repeats an earlier file.")] = False
    hold: Annotated[bool, Meta(description="Validate, and then wait for approval.")] = False
    process_id: ProcessId | None = None


class RerunQuery(RunQuery, frozen=True, kw_only=True):
    infer: (
        Annotated[bool, Meta(description="false keeps a new dataset's columns as text.")] | None
    ) = None


class LoadQuery(AboutFile, frozen=True, kw_only=True):
    replaces: (
        Annotated[str, Meta(pattern=r"^\w{1,40}$", description="The execution that it corrects.")]
        | None
    ) = None
    label: (
        Annotated[
            str, Meta(pattern=r"^[\w-]{1,64}$", description="What its rejects' ids start with.")
        ]
        | None
    ) = None


class PreviewQuery(AboutFile, frozen=True, kw_only=True):
    dataset: Annotated[str, Meta(description="Check the file against this dataset.")] | None = None
    schema: (
        Annotated[str, Meta(description="A Table Schema in JSON to try in place of the dataset's.")]
        | None
    ) = None


class AnalysisQuery(Asked, frozen=True, kw_only=True):
    field: Annotated[str, Meta(description="Only this field.")] | None = None
    sample: (
        Annotated[int, Meta(ge=1000, le=10**9, description="Look at about so many rows.")] | None
    ) = None


class ApprovalQuery(Asked, frozen=True, kw_only=True):
    force: Annotated[bool, Meta(description="Even though newer files have loaded since.")] = False


class JobQuery(Asked, frozen=True, kw_only=True):
    dry_run: Annotated[bool, Meta(description="Only say what it would change.")] = False
    force: Annotated[bool, Meta(description="Discard changes that were made outside Forebay.")] = (
        False
    )
    if_loads: (
        Annotated[int, Meta(ge=0, description="Refuse unless this is the highest load number.")]
        | None
    ) = None


class RollbackQuery(Asked, frozen=True, kw_only=True):
    to: Annotated[
        str, Meta(pattern=r"^\w{1,40}$", description="Roll back every load after this one.")
    ]


class DeleteQuery(Asked, frozen=True, kw_only=True):
    scope: Annotated[
        Scope, Meta(description="Its entry in the history, its rows, or both and its bytes.")
    ]


class DropQuery(Asked, frozen=True, kw_only=True):
    confirm: Annotated[str, Meta(description="The dataset's name, once more.")] | None = None


_Identifier = Annotated[str, Meta(pattern=r"^[^\x00]{1,63}$")]


class AdoptQuery(Asked, frozen=True, kw_only=True):
    table_schema: Annotated[_Identifier, Meta(description="The table's schema.")] = "public"
    table_name: (
        Annotated[_Identifier, Meta(description="By default, the dataset's name.")] | None
    ) = None


class MemberQuery(Asked, frozen=True, kw_only=True):
    member: (
        Annotated[str, Meta(pattern=r"^[^\x00]*$", description="Only this archive member's.")]
        | None
    ) = None


class ExportQuery(Asked, frozen=True, kw_only=True):
    format: Annotated[
        Literal["csv", "jsonl", "parquet"], Meta(description="The file's format.")
    ] = "csv"
    spreadsheet: Annotated[
        bool, Meta(description="In CSV, put ' before text that would run as a formula.")
    ] = False


class Password(Struct, frozen=True, forbid_unknown_fields=True):
    # Null removes it.
    password: Annotated[str, Meta(min_length=1, max_length=1000)] | None


class TokenRequest(Asked, frozen=True, kw_only=True):
    name: SenderName
    grants: Annotated[tuple[Grant, ...], Meta(min_length=1, max_length=100)]
    # Such as 12h or 90d. Null for never.
    expires_in: Annotated[str, Meta(pattern=SPAN)] | None = None


class NewToken(Token, frozen=True, kw_only=True):
    # Shown this once.
    secret: str


class EventsQuery(Asked, frozen=True, kw_only=True):
    dataset: Annotated[str, Meta(max_length=63, description="Only these datasets, with *.")] = "*"
    type: Annotated[str, Meta(max_length=63, description="Only these types, with *.")] = "*"
    after: (
        Annotated[
            str,
            Meta(
                pattern=r"^(start|[0-9]{1,18}(\.[0-9]{1,18})*)$",
                description="An event's id in the stream, or start.",
            ),
        ]
        | None
    ) = None
    follow: Annotated[bool, Meta(description="false ends the stream at the latest event.")] = True


class Done(Struct, frozen=True):
    """False if the request is logged, but no worker has carried it out yet."""

    done: bool


class Paging(Asked, frozen=True, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=1000, description="Items on a page.")] = 50
    cursor: (
        Annotated[
            str, Meta(pattern=r"^[\w.-]{1,127}$", description="The `next` of the page before.")
        ]
        | None
    ) = None


class RowsQuery(Asked, frozen=True, kw_only=True):
    order: Annotated[
        Literal["sent", "stored"], Meta(description="`stored` is quick on a table of any size.")
    ] = "sent"
    as_text: Annotated[bool, Meta(description="Give each value as text.")] = False


class SummaryQuery(Paging, frozen=True, kw_only=True):
    search: Annotated[_Identifier, Meta(description="Only names that contain this.")] | None = None


class LastResult(Struct, frozen=True):
    execution: str
    status: Status
    filename: str | None
    rejected: int


class DatasetSummary(Struct, frozen=True, kw_only=True):
    name: str
    # Null for a token that may only upload.
    rows: int | None
    last_loaded_at: datetime | None
    due_at: datetime | None
    late: bool
    last_result: LastResult | None


class ActivityQuery(Asked, frozen=True, kw_only=True):
    since: Annotated[str, Meta(max_length=64, description="The start of the first step.")]
    step_hours: Annotated[int, Meta(ge=1, le=8784, description="The length of a step.")] = 24
    dataset: Annotated[_Identifier, Meta(description="Only this dataset's.")] | None = None

    def __post_init__(self) -> None:
        as_instant(self.since)

    @property
    def start(self) -> datetime:
        return as_instant(self.since)


class DefinitionVersion(Struct, frozen=True, kw_only=True):
    version: int
    at: datetime
    # The file that led to it, unless it was declared.
    execution: str | None
    definition: Definition


class SessionView(Caller, frozen=True, kw_only=True):
    max_upload_bytes: int
    # Given only at sign-in. Send it as X-CSRF-Token.
    csrf: str | None


class Ticket(Struct, frozen=True):
    path: str


class DatasetView(Definition, frozen=True, kw_only=True, omit_defaults=True):
    """A definition, and what Forebay knows of its dataset. It can be sent back as it is."""

    name: str | None = None
    table: str | None = None
    version: int | None = None
    inferred: bool | None = None
    # The highest load number given out.
    loads: int | None = None
    # By the log, so without rows that other programs have added or removed.
    rows: int | None = None
    # False after a drop, until the next load.
    has_table: bool | None = None
    last_loaded_at: datetime | None = None
    due_at: datetime | None = None
    late: bool | None = None
    # The format, delimiter and row delimiter of its first load.
    first_format: ReadOptions | None = None

    @property
    def definition(self) -> Definition:
        return Definition(**{part: getattr(self, part) for part in Definition.__struct_fields__})


class ProblemDocument(Struct, frozen=True, omit_defaults=True):
    """An error, as RFC 9457 has it."""

    title: str
    status: int
    code: str
    detail: str
    execution: Execution | None = None
    job: JobView | None = None


def parameter_schema(kind: Any) -> dict[str, Any]:
    """A parameter's JSON Schema. A query cannot spell null: the parameter is left out instead."""
    schema = msgspec.json.schema(kind)
    return dict(next(each for each in schema.get("anyOf", [schema]) if each.get("type") != "null"))
