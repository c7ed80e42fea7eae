"""A dataset's definition: a Table Schema, how its files are read, and what gets in."""

from typing import Annotated, Literal, Self

from msgspec import Meta, Struct

from forebay.schemas.options import ReadOptions
from forebay.schemas.spans import SPAN
from forebay.schemas.table_schema import Schema, check_identifier

Mode = Literal["append", "create", "overwrite", "upsert"]


class _Part(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """What a definition cannot honour is refused by name, never ignored."""


class Thresholds(_Part, frozen=True):
    warn_percent: (
        Annotated[float, Meta(ge=0, le=100, description="With more rejects, wait for approval.")]
        | None
    ) = None
    fail_percent: (
        Annotated[float, Meta(ge=0, le=100, description="With more rejects, fail.")] | None
    ) = None
    max_rejects: Annotated[int, Meta(ge=0, description="Past so many, stop and fail.")] | None = (
        None
    )

    def over(self, base: Self) -> Self:
        """These, with `base` filling in. A higher `warn_percent` takes `fail_percent` along."""
        fail = self.fail_percent
        if fail is None and base.fail_percent is not None:
            fail = max(base.fail_percent, self.warn_percent or 0)
        return type(self)(
            warn_percent=base.warn_percent if self.warn_percent is None else self.warn_percent,
            fail_percent=fail,
            max_rejects=base.max_rejects if self.max_rejects is None else self.max_rejects,
        )


class Rule(_Part, frozen=True):
    check: str
    message: str | None = None


class Filter(_Part, frozen=True):
    keep: str | None = None
    exclude: str | None = None

    def __post_init__(self) -> None:
        if (self.keep is None) == (self.exclude is None):
            raise ValueError("a filter has either `keep` or `exclude`")


class ColumnPolicy(_Part, frozen=True):
    """What to do with a file's column that the dataset lacks, and the other way round."""

    unknown: Literal["fail", "add", "ignore"] | None = None
    missing: Literal["fail", "null"] | None = None


class Definition(_Part, frozen=True):
    schema: Schema
    read: ReadOptions = ReadOptions()
    # Refuse a file whose format, delimiter or row delimiter is not the recorded one.
    lock_format: bool = False
    # A regular expression for the file's closing line, whose one group is the number of rows.
    trailer: str | None = None
    columns: ColumnPolicy = ColumnPolicy()

    rules: tuple[str | Rule, ...] = ()
    filters: tuple[Filter, ...] = ()
    forbid_tabs_and_line_breaks: bool = False
    thresholds: Thresholds = Thresholds()
    require_approval: bool = False
    # The longest time between two files, such as 90m, 25h or 7d.
    expect_every: Annotated[str, Meta(pattern=SPAN)] | None = None

    default_mode: Mode | None = None
    allowed_modes: Annotated[tuple[Mode, ...], Meta(min_length=1)] | None = None
    table_schema: str | None = None
    table_name: str | None = None

    def __post_init__(self) -> None:
        for name in (self.table_schema, self.table_name):
            if name is not None:
                check_identifier(name, "the name of a table or a schema")
        if self.allowed_modes and self.mode not in self.allowed_modes:
            raise ValueError("`default_mode` must be among `allowed_modes`")
        if self.mode == "upsert" and not self.schema.key:
            raise ValueError("the mode upsert needs a `primaryKey`")

    @property
    def mode(self) -> Mode:
        """The mode of a file that names none."""
        allowed = self.allowed_modes or ("append",)
        return self.default_mode or ("append" if "append" in allowed else allowed[0])

    @property
    def column_policy(self) -> ColumnPolicy:
        """`columns`, or else what the schema's `fieldsMatch` says."""
        match = self.schema.fields_match
        return ColumnPolicy(
            unknown=self.columns.unknown
            or ("ignore" if match in ("subset", "partial") else "fail"),
            missing=self.columns.missing
            or ("null" if match in ("superset", "partial") else "fail"),
        )
