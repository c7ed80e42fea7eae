"""The format that a dataset's files are expected in, and what happens when one differs."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath

from msgspec.structs import replace

from forebay.schemas.dataset import Dataset
from forebay.schemas.definition import Definition
from forebay.schemas.errors import FileError
from forebay.schemas.options import ReadOptions
from forebay.streams.reading.context import excerpt

_COMPARED = ("format", "delimiter", "row_delimiter")
_KNOWN_EXTENSION = re.compile(
    r"|\.(csv|tsv|tab|psv|txt|dat|fwf|prn|json|jsonl|ndjson|xlsx|xlsm|xls|ods|parquet"
    r"|gz|tgz|bz2|xz|zst|tar|zip|zipx|7z|rar|pkg|sit|sitx)"
)


def pinned_by(definition: Definition | None) -> ReadOptions:
    if definition is None:
        return ReadOptions()
    # What is locked is detected, so that a refusal can say what the file is.
    return replace(definition.read, **dict.fromkeys(_COMPARED if definition.lock_format else ()))


class ExpectedFormat:
    def __init__(self, dataset: Dataset) -> None:
        definition = dataset.definition
        declared = definition.read if definition else ReadOptions()
        self.usual = declared.over(dataset.first_format or ReadOptions())
        self._locked = bool(definition and definition.lock_format)

    def compare(self, found: ReadOptions, warn: Callable[[str], None]) -> None:
        pairs = ((name, getattr(found, name), getattr(self.usual, name)) for name in _COMPARED)
        differences = [
            f"its {name.replace('_', ' ')} is {_shown(actual)}, not {_shown(usual)}"
            for name, actual, usual in pairs
            if None not in (actual, usual) and actual != usual
        ]
        if not differences:
            return
        facts = f"The file is not written as this dataset's are: {', and '.join(differences)}."
        if self._locked:
            raise FileError("format_locked", f"{facts} The definition has `lock_format` set.")
        warn(facts)


def _shown(option: str) -> str:
    return excerpt(option) if len(option) == 1 else option or "none"


def extension_warning(filename: str | None) -> str | None:
    extension = PurePosixPath(filename or "").suffix.lower()
    if _KNOWN_EXTENSION.fullmatch(extension):
        return None
    return f"The extension {excerpt(extension)} is unknown. The file is read by its content."
