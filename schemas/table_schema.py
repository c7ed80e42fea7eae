"""Table Schema, versions 1 and 2, with a few additions. What is not here is refused by name."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from msgspec import Meta, Struct, field, structs

from forebay.schemas.names import MAX_NAME_BYTES, RESERVED_COLUMNS

FieldType = Literal[
    "string",
    "integer",
    "number",
    "boolean",
    "date",
    "time",
    "datetime",
    "year",
    "duration",
    "object",
    "array",
    "json",
    "any",
]
Scalar = bool | int | float | str
Length = Annotated[int, Meta(ge=0)]
Character = Annotated[str, Meta(min_length=1, max_length=1)]

STRING_FORMATS = ("email", "uri", "binary", "uuid")
# An ISO 8601 duration, with no more digits than an interval is sure to hold.
DURATION = (
    r"^\s*(?P<sign>-?)P(?:(?P<years>\d{1,7})Y)?(?:(?P<months>\d{1,8})M)?(?:(?P<weeks>\d{1,7})W)?"
    r"(?:(?P<days>\d{1,8})D)?(?:T(?:(?P<hours>\d{1,8})H)?(?:(?P<minutes>\d{1,9})M)?"
    r"(?:(?P<seconds>\d{1,11})(?:[.,](?P<fraction>\d{1,6}))?S)?)?\s*$"
)

_COLUMN_TYPES = {
    "string": "text",
    "any": "text",
    "integer": "bigint",
    "year": "bigint",
    "number": "numeric",
    "boolean": "boolean",
    "date": "date",
    "time": "time",
    "duration": "interval",
    "object": "jsonb",
    "array": "jsonb",
    "json": "jsonb",
}
_ORDERED = ("integer", "number", "year", "date", "time", "datetime")
# The types that each property or constraint has a meaning for.
_APPLIES_TO: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("zoned", "timezone"), ("datetime",)),
    **dict.fromkeys(("true_values", "false_values"), ("boolean",)),
    **dict.fromkeys(("group_char", "bare_number"), ("integer", "number")),
    "decimal_char": ("number",),
    "categories": ("string", "integer"),
    "pattern": ("string", "any"),
    "enum": ("string", "any", "boolean", *_ORDERED),
    **dict.fromkeys(("min_length", "max_length"), ("string", "any", "object", "array")),
    **dict.fromkeys(("minimum", "maximum", "exclusive_minimum", "exclusive_maximum"), _ORDERED),
}


class _Part(
    Struct,
    frozen=True,
    kw_only=True,
    omit_defaults=True,
    forbid_unknown_fields=True,
    rename="camel",
):
    pass


class Labelled(_Part, frozen=True):
    value: int | str
    label: str | None = None


def values_of(listed: Iterable[int | str | Labelled]) -> list[str]:
    return [str(each.value if isinstance(each, Labelled) else each) for each in listed]


class Constraints(_Part, frozen=True):
    required: bool = False
    unique: bool = False
    min_length: Length | None = None
    max_length: Length | None = None
    minimum: Scalar | None = None
    maximum: Scalar | None = None
    exclusive_minimum: Scalar | None = None
    exclusive_maximum: Scalar | None = None
    pattern: str | None = None
    enum: tuple[Scalar, ...] | None = None


class Field(_Part, frozen=True, kw_only=True):
    name: str
    type: FieldType = field(default_factory=lambda: "string")  # a factory, so it is always written
    format: str = "default"
    title: str | None = None
    description: str | None = None
    example: Any = None
    rdf_type: str | None = None
    constraints: Constraints = Constraints()
    missing_values: tuple[str | Labelled, ...] | None = None
    categories: tuple[int | str | Labelled, ...] | None = None
    categories_ordered: bool = False
    true_values: tuple[str, ...] | None = None
    false_values: tuple[str, ...] | None = None
    decimal_char: Character | None = None
    group_char: Annotated[str, Meta(max_length=1)] | None = None
    bare_number: bool | None = None

    # Forebay's own.
    aliases: tuple[str, ...] = ()
    # Whether a datetime is an instant or a wall-clock time. Unset, the first file decides.
    zoned: bool | None = None
    # The zone of datetimes that name none.
    timezone: str | None = None

    def __post_init__(self) -> None:
        check_identifier(self.name, "a field's name", "; give the file's header as its `title`")
        if self.name in RESERVED_COLUMNS:
            raise ValueError(
                f"{self.name!r} is a reserved column; rename it, and give the header as its `title`"
            )
        for part in (self, self.constraints):
            for name, spelled in _unsupported(type(part), self.type):
                if getattr(part, name) is not None:
                    raise ValueError(
                        f"{self.name!r}: `{spelled}` is not supported for a {self.type}"
                    )
        self._check_format()
        for choice in (self.constraints.enum or ()) if self.column_type == "text" else ():
            if isinstance(choice, bool | float):  # 1.10 has become 1.1 by now
                raise ValueError(f"{self.name!r}: put quotes around {choice} in its `enum`")
        if self.decimal_char and self.decimal_char == self.group_char:
            raise ValueError(f"{self.name!r}: `decimalChar` and `groupChar` must differ")
        if self.timezone is not None:
            if self.zoned is False:
                raise ValueError(f"{self.name!r}: a datetime with a `timezone` is zoned")
            check_zone(self.timezone, f"{self.name!r}: ")

    def _check_format(self) -> None:
        allowed = ("default", *(STRING_FORMATS if self.type == "string" else ()))
        if self.type in ("date", "time", "datetime"):
            allowed = ("default", "any", *[self.format] * bool(self.pattern))
        if self.format not in allowed:
            raise ValueError(f"{self.name!r}: the format {self.format!r} is not supported")

    @property
    def pattern(self) -> str | None:
        """The strptime pattern of a date or a time."""
        return self.format.removeprefix("fmt:") if "%" in self.format else None

    @property
    def column_type(self) -> str:
        if self.type == "datetime":
            return "timestamp" if self.zoned is False else "timestamptz"
        return _COLUMN_TYPES[self.type]


@cache  # inference makes fields for every batch
def _unsupported(part: type[_Part], kind: str) -> list[tuple[str, str]]:
    """Each property's name here, and in a document."""
    names = zip(part.__struct_fields__, part.__struct_encode_fields__, strict=True)
    return [pair for pair in names if kind not in _APPLIES_TO.get(pair[0], (kind,))]


def check_zone(name: str, place: str = "") -> None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{place}{name!r} is not an IANA time zone") from None


def check_identifier(name: str, what: str, advice: str = "") -> None:
    if not name or "\0" in name or len(name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"{what} takes 1 to {MAX_NAME_BYTES} bytes{advice}")


Names = tuple[str, ...]


def _as_names(names: str | Names) -> Names:
    """Version 1 lets one name stand alone."""
    return (names,) if isinstance(names, str) else names


class Reference(_Part, frozen=True, kw_only=True):
    # Another dataset's name.
    resource: str = ""
    fields: str | Names


class ForeignKey(_Part, frozen=True):
    fields: str | Names
    reference: Reference


class Key(NamedTuple):
    """A rule between rows, which PostgreSQL keeps."""

    kind: Literal["primary", "unique", "foreign"]
    fields: Names
    dataset: str = ""
    referenced: Names = ()


class Schema(_Part, frozen=True, kw_only=True):
    profile: str | None = field(default=None, name="$schema")
    name: str | None = None
    title: str | None = None
    description: str | None = None
    fields: Annotated[tuple[Field, ...], Meta(min_length=1, max_length=1598)]
    fields_match: Literal["exact", "equal", "subset", "superset", "partial"] | None = None
    missing_values: tuple[str | Labelled, ...] | None = None
    primary_key: str | Names = ()
    unique_keys: tuple[Names, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()

    def __post_init__(self) -> None:
        structs.force_setattr(self, "primary_key", _as_names(self.primary_key))
        counts = Counter(field.name for field in self.fields)
        for name, count in counts.most_common(1):
            if count > 1:
                raise ValueError(f"the field {name!r} is declared {count} times")
        for key in self.keys:
            if not key.fields or len(set(key.fields) & set(counts)) < len(key.fields):
                raise ValueError(f"the {key.kind} key {list(key.fields)} must name declared fields")
            if key.kind == "foreign" and len(key.referenced) != len(key.fields):
                raise ValueError(f"the foreign key {list(key.fields)} must match its reference")

    @property
    def key(self) -> Names:
        return _as_names(self.primary_key)

    @property
    def keys(self) -> list[Key]:
        unique = [*((f.name,) for f in self.fields if f.constraints.unique), *self.unique_keys]
        return [
            *[Key("primary", self.key)] * bool(self.key),
            *(
                Key("unique", names)
                for names in dict.fromkeys(unique)
                if names != self.key or not names
            ),
            *(
                Key(
                    "foreign",
                    _as_names(k.fields),
                    k.reference.resource,
                    _as_names(k.reference.fields),
                )
                for k in self.foreign_keys
            ),
        ]

    @property
    def columns(self) -> list[tuple[str, str]]:
        return columns_of(self.fields)


def columns_of(fields: Iterable[Field]) -> list[tuple[str, str]]:
    """The names and PostgreSQL types of the fields' columns."""
    return [(field.name, field.column_type) for field in fields]
