"""A family of types that share their spellings, such as integer and number.

A column's spelling is settled once for the file, from a tally of what its values show. Tallies
only add up, so the outcome cannot depend on where the batches were cut.
"""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

import pyarrow as pa

from forebay.schemas.columns import Mask
from forebay.schemas.options import ReadOptions
from forebay.schemas.table_schema import Field

Tally = Counter[str]
# Every family tallies the values that are not null, and those that no spelling of it can read.
VALUES, UNREAD = "values", "unread"

# Null in a column of any type but text.
NULL_MARKERS = frozenset({b"", b"na", b"n/a", b"#n/a", b"null", b"\\n"})
_SPACES = (b" ", b"\t", b"\xc2\xa0", b"\xe2\x80\xaf")
SPACE = b"(?:" + b"|".join(_SPACES) + b")"


def is_null(text: bytes) -> bool:
    return text.replace(b"\xc2\xa0", b" ").strip().lower() in NULL_MARKERS


class Fault(NamedTuple):
    rows: Mask
    code: str
    # What is wrong, to follow the value: `"ten" is not a number`.
    predicate: str


class Cues(NamedTuple):
    """What a family is told about a column, beside its text."""

    options: ReadOptions
    # How surely the format says that the point in 1.234 is a decimal point.
    point: Literal["certain", "likely", "unknown"] = "unknown"
    # The field's strptime pattern.
    pattern: str | None = None


class Converted(NamedTuple):
    values: pa.Array
    faults: list[Fault]


@dataclass(frozen=True)
class Hints:
    """What is known of a choice between two spellings, beside the column's own values."""

    options: ReadOptions = field(default_factory=ReadOptions)
    # What the file's other columns agree on, and the sender's earlier files.
    elsewhere: str | None = None
    habit: str | None = None


@dataclass(frozen=True)
class Settled:
    style: str
    # Set if the values could mean two things. It names the option that decides.
    doubt: str | None = None
    # Whether some values are spelled another way.
    mixed: bool = False


class Family(ABC):
    """One batch of one column, read as this family."""

    # The read option that chooses between this family's two rival spellings, if it has such.
    option: ClassVar[str | None] = None

    tally: Tally

    @abstractmethod
    def __init__(self, text: pa.Array, cues: Cues) -> None: ...

    @abstractmethod
    def convert(self, field: Field, style: str, inferred: bool) -> Converted: ...

    @classmethod
    @abstractmethod
    def infer(cls, tally: Tally, style: str, field: Field) -> Field | None:
        """The field, typed; or None if that would lose something or rest on too little."""

    @classmethod
    def settle(cls, tally: Tally, hints: Hints) -> Settled:
        return Settled("")

    @classmethod
    def shown(cls, tally: Tally) -> str | None:
        """The one of two rival spellings that the column's own values prove."""
        return None


def clear_winner(tally: Tally, first: str, second: str, contested: int) -> str | None:
    """Of two rival spellings, the one that values readable in one way only point to.

    A few slips do not outweigh the rest, but they must be few if any value could go either way.
    """
    for winner, loser in ((first, second), (second, first)):
        if tally[winner] and tally[winner] >= (3 if contested else 1) * tally[loser]:
            return winner
    return None
