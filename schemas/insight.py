"""What can be asked about data without changing anything: previews and field analyses."""

from typing import Literal

from msgspec import Struct

from forebay.schemas.errors import Failure
from forebay.schemas.execution import Rows
from forebay.schemas.options import ReadOptions
from forebay.schemas.table_schema import Field, FieldType
from forebay.schemas.validations import Reject

PREVIEW_CHECKED = 100
PREVIEW_SHOWN = 20

Verdict = Literal["no_major_issues", "type_undetermined", "analysis_error"]


class Preview(Struct, frozen=True, kw_only=True):
    verdict: Verdict
    message: str
    error: Failure | None = None
    warnings: tuple[str, ...] = ()
    read: ReadOptions | None = None
    member: str | None = None
    fields: tuple[Field, ...] = ()
    # The first good rows, as they would be stored.
    sample: list[list[str | None]] = []
    # Of the rows that were checked.
    rows: Rows = Rows()
    rejects: list[Reject] = []
    # How much of the upload the preview needed.
    bytes_read: int = 0


class ValueCount(Struct, frozen=True):
    value: str
    count: int


class Bucket(Struct, frozen=True):
    """The least and the greatest value in one of ten equal ranges."""

    # Which of the ten, from 1. Empty ones are left out.
    bucket: int
    low: str
    high: str
    count: int


class FieldAnalysis(Struct, frozen=True, kw_only=True):
    name: str
    type: FieldType
    nulls: int
    distinct: int
    # Values are given as PostgreSQL writes them, so that no digit is lost.
    min: str | None
    max: str | None
    min_length: int | None
    max_length: int | None
    mean_length: float | None
    commonest: list[ValueCount]
    # Of the values for numbers, dates and times; otherwise of their lengths.
    histogram: list[Bucket]


class Analysis(Struct, frozen=True, kw_only=True):
    dataset: str
    load_number: int | None
    # Those that were looked at.
    rows: int
    sampled: bool
    fields: list[FieldAnalysis]
