"""How a file is read. An option left unset is detected from the file."""

import codecs
import re
from itertools import pairwise
from typing import Annotated, Literal, Self

from msgspec import Meta, Struct, structs

Format = Literal["delimited", "fixed", "json", "jsonl", "xlsx", "parquet"]
RowDelimiter = Literal["lf", "crlf", "cr"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]

_SPANS = re.compile(r"[1-9]\d{0,7}-\d{1,8}(,[1-9]\d{0,7}-\d{1,8})*")
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape")
_CHARACTER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "semicolon": ";", "none": ""}


class ReadOptions(
    Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True
):
    format: Annotated[Format, Meta(description="The file's format.")] | None = None
    encoding: Annotated[str, Meta(description="A text encoding, such as cp1252.")] | None = None
    delimiter: (
        Annotated[str, Meta(description="The field delimiter: a character, tab, or none.")] | None
    ) = None
    quote: Annotated[str, Meta(description="The quote character, or none.")] | None = None
    escape: (
        Annotated[str, Meta(description="The escape character, or none for doubled quotes.")] | None
    ) = None
    row_delimiter: (
        Annotated[RowDelimiter, Meta(description="The line ending that is expected.")] | None
    ) = None
    skip_space: Annotated[bool, Meta(description="Drop spaces after a delimiter.")] | None = None
    skip_lines: Annotated[int, Meta(ge=0, description="Lines above the table.")] | None = None
    header: Annotated[bool, Meta(description="Whether the table has a header row.")] | None = None
    footer: Annotated[bool, Meta(description="false loads closing lines as rows.")] | None = None
    ragged: Annotated[bool, Meta(description="Rows may omit trailing empty fields.")] | None = None
    spans: Annotated[str, Meta(description="Fixed-width columns, such as 1-8,9-20.")] | None = None
    sheet: Annotated[str, Meta(description="The worksheet to read.")] | None = None
    members: Annotated[str, Meta(description="A glob of archive members to read.")] | None = None
    decimal: Annotated[DecimalMark, Meta(description="The decimal mark.")] | None = None
    date_order: Annotated[DateOrder, Meta(description="The order within a date.")] | None = None
    first_year: (
        Annotated[int, Meta(ge=1, le=9900, description="The earliest that a two-digit year means.")]
        | None
    ) = None
    trim: Annotated[bool, Meta(description="Drop spaces around text.")] | None = None

    def __post_init__(self) -> None:
        for name in ("delimiter", "quote", "escape"):
            if given := getattr(self, name):
                structs.force_setattr(self, name, _character(name, given))
        marks = [mark for mark in (self.delimiter, self.quote, self.escape) if mark]
        if len(set(marks)) < len(marks):
            raise ValueError("delimiter, quote and escape must differ")
        if self.encoding is not None:
            structs.force_setattr(self, "encoding", _codec(self.encoding))
        if self.spans is not None:
            parse_spans(self.spans)

    def over(self, base: Self) -> Self:
        """These options, with `base` filling in the ones that are unset."""
        given = {name: value for name, value in structs.asdict(self).items() if value is not None}
        return structs.replace(base, **given)


def parse_spans(spans: str) -> list[tuple[int, int]]:
    """`1-8,9-20` counts from 1 and includes both ends; the result is slice bounds."""
    if not _SPANS.fullmatch(spans):
        raise ValueError("spans must look like 1-8,9-20")
    pairs = (span.split("-") for span in spans.split(","))
    bounds = [(int(first) - 1, int(last)) for first, last in pairs]
    if any(a >= b for a, b in bounds) or any(a[1] > b[0] for a, b in pairwise(bounds)):
        raise ValueError("spans must rise and must not overlap")
    return bounds


def _character(option: str, given: str) -> str:
    character = _CHARACTER_NAMES.get(given.lower(), given)
    if character and not re.fullmatch(r"[^\0\r\nA-Za-z0-9\x80-\U0010ffff]", character):
        raise ValueError(f"{option} must be one ASCII sign, tab, space or none")
    return character


def _codec(encoding: str) -> str:
    try:
        "a".encode(encoding)
        if (name := codecs.lookup(encoding).name) not in _NOT_FOR_FILES:
            return name
    except (LookupError, ValueError):
        pass
    raise ValueError(f"{encoding!r} is not a text encoding")
