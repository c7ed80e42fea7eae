"""The keyword arguments of the client's methods. A test holds them to the routes' own."""

from typing import TypedDict

from forebay.schemas.definition import Mode
from forebay.schemas.execution import Kind, Status
from forebay.schemas.options import DateOrder, DecimalMark, Format, RowDelimiter


class RunOptions(TypedDict, total=False):
    mode: Mode
    expected_rows: int
    dry_run: bool
    force: bool
    hold: bool
    process_id: str
    infer: bool

    warn_percent: float
    fail_percent: float
    max_rejects: int

    format: Format
    encoding: str
    delimiter: str
    quote: str
    escape: str
    row_delimiter: RowDelimiter
    skip_space: bool
    skip_lines: int
    header: bool
    footer: bool
    ragged: bool
    spans: str
    sheet: str
    members: str
    decimal: DecimalMark
    date_order: DateOrder
    first_year: int
    trim: bool


class LoadOptions(RunOptions, total=False):
    filename: str
    replaces: str
    label: str


class JobOptions(TypedDict, total=False):
    dry_run: bool
    force: bool
    if_loads: int


class HistoryOptions(TypedDict, total=False):
    status: Status
    kind: Kind
    since: str
    until: str
    filename: str
    sender: str
    process_id: str
    source: str
    hidden: bool
