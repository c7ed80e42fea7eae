"""The records of the validations topic: all that may quote a file's data."""

from typing import Literal

from msgspec import Struct

from forebay.schemas.execution import Rows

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
    member: str | None = None
    # `record` holds only the start of a very long record.
    truncated: bool = False


class BatchResult(Struct, frozen=True, kw_only=True):
    dataset: str
    execution: str
    attempt: int
    batch: int
    # The attempt's totals so far.
    rows: Rows
    bytes_read: int
    rejects: list[Reject] = []
    # Only an attempt's closing record has these two.
    warnings: tuple[str, ...] = ()
    error: str | None = None
