"""What a reader is told, and what it reports beside rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec import structs

from forebay.schemas.errors import FileError, NotDataError
from forebay.schemas.execution import Source
from forebay.schemas.names import printable
from forebay.schemas.options import ReadOptions
from forebay.schemas.settings import Settings

MAX_WARNINGS = 50
_EXCERPT = 120


@dataclass(kw_only=True)
class Context:
    options: ReadOptions = field(default_factory=ReadOptions)
    settings: Settings = field(default_factory=Settings)
    # How the dataset's files are usually written; it settles close calls.
    usual: ReadOptions = field(default_factory=ReadOptions)
    # Whether a header names one of the dataset's fields. None for a first file.
    is_field: Callable[[str], bool] | None = None
    field_count: int = 0
    # The pattern of a closing line that counts the rows.
    trailer: str | None = None

    # To try on an encrypted archive, in order. They must reach no message and no log.
    passwords: tuple[str, ...] = field(default=(), repr=False)

    # How each member was read when the file loaded. Given, it takes the place of detection.
    recorded: Mapping[str | None, ReadOptions] = field(default_factory=dict)

    warnings: list[str] = field(default_factory=list)
    trailer_rows: int | None = None
    # The archive member being read, and where it starts: lines and offsets run on across members.
    member: str | None = None
    line: int = 1
    offset: int = 0
    first_line: int = 1

    @property
    def known(self) -> ReadOptions | None:
        return self.recorded.get(self.member)

    def warn(self, message: str) -> None:
        add_warning(self.warnings, f"{self.member}: {message}" if self.member else message)

    def source(self, resolved: ReadOptions, encoding: str | None = None) -> Source:
        read = structs.replace(resolved, encoding=encoding).over(self.options)
        return Source(member=self.member, read=read)

    def check_columns(self, count: int) -> None:
        if count > self.settings.max_columns:
            raise FileError(
                "too_many_columns",
                f"The file has {count:,} columns; the limit is {self.settings.max_columns:,}.",
            )

    def no_table(self) -> FileError:
        where = " below `skip_lines`" if self.options.skip_lines else ""
        return NotDataError(
            "empty_file", f"The file is empty{where}: it has no header and no rows."
        )

    def record_too_large(self, line: int) -> FileError:
        return FileError(
            "record_too_large",
            f"The record on line {line:,} is over the limit of "
            f"{self.settings.max_record_bytes:,} bytes (FOREBAY_MAX_RECORD_BYTES).",
        )


def add_warning(warnings: list[str], message: str) -> None:
    if len(warnings) <= MAX_WARNINGS:
        warnings.append(message if len(warnings) < MAX_WARNINGS else "More warnings were left out.")


def excerpt(text: str) -> str:
    """Text from the file, fit to stand in a message."""
    short = text if len(text) <= _EXCERPT else text[: _EXCERPT - 1] + "…"
    return f'"{printable(short)}"'
