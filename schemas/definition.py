"""A dataset's definition: a Table Schema, and how its files are read."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct, field

from forebay.schemas.names import MAX_NAME_BYTES, RESERVED_COLUMNS
from forebay.schemas.options import ReadOptions

FieldType = Literal[
    "string", "integer", "number", "boolean", "date", "time", "datetime", "object", "array", "json"
]


class Part(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a definition cannot honour is refused by name, never ignored."""


class Constraints(Part, frozen=True):
    required: bool = False


class Field(Part, frozen=True, kw_only=True):
    name: str
    type: FieldType = field(default_factory=lambda: "string")  # a factory, so it is always written
    title: str | None = None
    description: str | None = None
    aliases: tuple[str, ...] = ()
    constraints: Constraints = Constraints()
    # Whether a datetime is an instant or a wall-clock time. Unset, the first file decides.
    zoned: bool | None = None
    # The zone of datetimes that name none.
    timezone: str | None = None

    def __post_init__(self) -> None:
        name = self.name
        if not name or "\0" in name or len(name.encode()) > MAX_NAME_BYTES:
            raise ValueError(
                f"a field's name takes 1 to {MAX_NAME_BYTES} bytes; "
                "shorten it, and give the file's header as its `title`"
            )
        if name in RESERVED_COLUMNS:
            raise ValueError(
                f"{name!r} is a reserved column; rename it, and give the header as its `title`"
            )
        if self.type != "datetime" and (self.zoned is not None or self.timezone is not None):
            raise ValueError(f"{name!r}: only a datetime takes `zoned` or `timezone`")
        if self.timezone is not None:
            if self.zoned is False:
                raise ValueError(f"{name!r}: a datetime with a `timezone` is zoned")
            try:
                ZoneInfo(self.timezone)
            except (KeyError, ValueError, OSError):
                raise ValueError(f"{name!r}: {self.timezone!r} is not an IANA time zone") from None

    @property
    def column_type(self) -> str:
        if self.type == "datetime":
            return "timestamp" if self.zoned is False else "timestamptz"
        return _COLUMN_TYPES[self.type]


_COLUMN_TYPES = {
    "string": "text",
    "integer": "bigint",
    "number": "numeric",
    "boolean": "boolean",
    "date": "date",
    "time": "time",
    "object": "jsonb",
    "array": "jsonb",
    "json": "jsonb",
}


class Schema(Part, frozen=True):
    fields: Annotated[tuple[Field, ...], Meta(min_length=1, max_length=1598)]

    def __post_init__(self) -> None:
        name, count = Counter(field.name for field in self.fields).most_common(1)[0]
        if count > 1:
            raise ValueError(f"the field {name!r} is declared {count} times")

    @property
    def columns(self) -> list[tuple[str, str]]:
        return columns_of(self.fields)


def columns_of(fields: Iterable[Field]) -> list[tuple[str, str]]:
    """The names and PostgreSQL types of the fields' columns."""
    return [(field.name, field.column_type) for field in fields]


class Definition(Part, frozen=True):
    schema: Schema
    read: ReadOptions = ReadOptions()
    # Refuse a file whose format, delimiter or row delimiter is not the recorded one.
    lock_format: bool = False
