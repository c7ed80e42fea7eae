"""Names of datasets and columns, and how a file's headers become them."""

import hashlib
import re
import secrets
import unicodedata
from collections.abc import Iterable

from forebay.schemas.errors import UsageError

MAX_NAME_BYTES = 63  # PostgreSQL cuts longer names in silence
LOAD_COLUMN = "_load"
LINE_COLUMN = "_line"
RESERVED_COLUMNS = frozenset(
    {LOAD_COLUMN, LINE_COLUMN, "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}
)

_DATASET = re.compile(r"\w[\w.-]*")
_ID_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"


def new_id() -> str:
    return "".join(secrets.choice(_ID_ALPHABET) for _ in range(14))


def derived_id(*parts: object) -> str:
    """The same for the same parts, so that a repeated request is recognised."""
    digest = hashlib.sha256(repr(parts).encode()).digest()
    return "".join(_ID_ALPHABET[byte % len(_ID_ALPHABET)] for byte in digest[:14])


def check_dataset_name(name: str, of: str = "dataset") -> str:
    if not _DATASET.fullmatch(name) or len(name.encode()) > MAX_NAME_BYTES:
        raise UsageError(
            f"invalid_{of}_name",
            f"A {of}'s name is up to {MAX_NAME_BYTES} bytes of letters, digits, '_', '.' and "
            "'-', and starts with a letter, a digit or '_'.",
        )
    return name


def dataset_name_of(filename: str) -> str:
    """`Orders 2024.csv.gz` gives `orders_2024`."""
    stem = re.sub(r"(\.([A-Za-z][A-Za-z0-9]{0,6}|7z)){1,2}$", "", filename)
    return cut(re.sub(r"\W", "", snake_case(stem))) or "file"


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def quote_all(identifiers: Iterable[str]) -> str:
    return ", ".join(map(quote, identifiers))


def printable(text: str) -> str:
    """Users' text must not drive a terminal, or pass for more lines of a log."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def qualify(schema: str, table: str) -> str:
    return f"{quote(schema)}.{quote(table)}"


def unqualify(qualified: str) -> tuple[str, str]:
    schema, table = (name.replace('""', '"') for name in re.findall(r'"((?:[^"]|"")*)"', qualified))
    return schema, table


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


def snake_case(text: str) -> str:
    """Letters, their accents and digits of any script, with `_` for whatever lies between."""
    kept = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in fold(text))
    return "_".join(kept.split())


def cut(name: str, suffix: str = "") -> str:
    room = MAX_NAME_BYTES - len(suffix)
    return name.encode()[:room].decode(errors="ignore").rstrip("_") + suffix


def column_name(header: str, position: int, taken: Iterable[str]) -> str:
    """A usable column name for the header at `position` (from 0), unlike all in `taken`."""
    stem = snake_case(header[:1000]) or f"column_{position + 1}"
    used = set(taken)
    name, repeat = cut(stem, "_" if stem in RESERVED_COLUMNS else ""), 1
    while name in used:
        repeat += 1
        name = cut(stem, f"_{repeat}")
    return name


def natural_order(path: str) -> tuple[str, str]:
    """part-2 comes before part-10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path), path
