"""The records of the validations topic: all that may quote a file's data."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from forebay.schemas.execution import Rows
from forebay.schemas.options import ReadOptions

RejectKind = Literal["bad", "ugly"]


class Problem(Struct, frozen=True):
    """Why a row was rejected. A bad row's problem has no field."""

    field: str | None
    offset: int
    value: str | None
    code: str
    message: str


class Reject(Struct, frozen=True, omit_defaults=True):
    id: str
    kind: RejectKind
    line: int
    offset: int
    record: str
    errors: list[Problem]
    # An ugly row field by field, as sent. Empty fields are left out.
    values: dict[str, str] | None = None
    member: str | None = None
    # `record` holds only the start of a very long record.
    truncated: bool = False


class Heading(Struct, frozen=True):
    """How a file with rejects is written, to hand them back the same way."""

    member: str | None
    # Its header as it stands in the file. Null if it is too long to keep.
    text: str | None
    read: ReadOptions


_Name = Annotated[str, Meta(pattern=r"^[^\x00]*$")]


class RejectFilter(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    kind: Annotated[RejectKind, Meta(description="Only bad rows, or only ugly ones.")] | None = None
    field: Annotated[_Name, Meta(description="Only those with a fault in this field.")] | None = (
        None
    )
    code: Annotated[_Name, Meta(description="Only those with this fault.")] | None = None
    member: Annotated[_Name, Meta(description="Only those of this archive member.")] | None = None


class Cause(Struct, frozen=True):
    """Rejects with the same fault in the same field."""

    kind: RejectKind
    field: str | None
    code: str
    count: int
    first_line: int
    example: str


class Refused(NamedTuple):
    """Rows that PostgreSQL would not take, for one reason."""

    lines: Sequence[int]
    field: str | None
    code: str
    # What is wrong, to follow the value or "the row".
    predicate: str


class BatchResult(Struct, frozen=True, kw_only=True):
    """In a run, `attempt` counts its steps from 1, and `batch` the tries of one."""

    dataset: str
    execution: str
    attempt: int
    batch: int
    # The attempt's totals so far.
    rows: Rows
    bytes_read: int
    rejects: list[Reject] = []
    # A piece of what an adopted table's defaults gave for the file's rows, as CSV.
    defaults: bytes = b""
    # Only an attempt's closing record has the rest.
    headings: tuple[Heading, ...] = ()
    # The fields that the rows were judged by. A first file that did not load left no definition.
    fields: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    error: str | None = None
    # For an operation that was run by itself: the first rows of its result.
    sample: list[dict[str, str | None]] | None = None


decode_result = msgspec.json.Decoder(BatchResult).decode
