"""An execution: one run of an upload into a dataset."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from forebay.schemas.errors import Failure
from forebay.schemas.options import DateOrder, DecimalMark, ReadOptions

Mode = Literal["append"]
Status = Literal["running", "loaded", "failed"]
Step = Literal["acquisition", "validation", "load"]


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


class Request(Struct, frozen=True, kw_only=True):
    """What the producer asked for."""

    filename: str | None = None
    mode: Mode = "append"
    infer: bool = True
    read: ReadOptions = ReadOptions()
    sender: str
    # Rejects' ids start with it.
    label: str


class Content(Struct, frozen=True):
    """What a complete upload holds."""

    size: int
    chunks: int
    sha256: str


class Upload(Struct, frozen=True):
    id: str
    # Where its first chunk lies in the dataset's partition of the chunks topic.
    offset: int
    content: Content | None = None


class Source(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How one file, or one member of an archive, was read."""

    member: str | None = None
    read: ReadOptions
    # The field that each of the file's columns went to, unless they came in the fields' order.
    fields: tuple[str | None, ...] | None = None


class Conventions(Struct, frozen=True, omit_defaults=True):
    """What a file showed of how its sender writes numbers and dates."""

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None


class Reading(Struct, frozen=True, kw_only=True):
    """All that the good rows depend on beside the bytes and the definition."""

    sources: tuple[Source, ...] = ()
    # The spelling settled for each typed field.
    styles: dict[str, str] = {}
    conventions: Conventions = Conventions()


class Execution(Struct, frozen=True, kw_only=True):
    id: str
    dataset: str
    table: str
    mode: Mode
    filename: str | None
    status: Status = "running"
    load_number: int | None = None
    steps: Steps = Steps()
    rows: Rows = Rows()
    error: Failure | None = None
    warnings: tuple[str, ...] = ()
    started_at: datetime
    uploaded_at: datetime | None = None
    finished_at: datetime | None = None
    created_dataset: bool = False
    definition_version: int | None = None
    request: Request
    upload: Upload
    reading: Reading | None = None
    # The pass over the file whose results count. Widening a type, say, takes another.
    attempt: int = 0
    # How many attempts ended with the death of their worker.
    crashes: int = 0
    # How much of the upload the current attempt has read.
    bytes_read: int = 0
