"""What the file has shown of each column so far, and the types and spellings that follow."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from forebay.schemas.execution import Conventions
from forebay.schemas.options import ReadOptions
from forebay.schemas.table_schema import Field, FieldType
from forebay.streams.reading.context import excerpt
from forebay.streams.validation.booleans import Booleans
from forebay.streams.validation.calendar import Moments, Times
from forebay.streams.validation.declared_spelling import options_for
from forebay.streams.validation.documents import Documents
from forebay.streams.validation.durations import Durations
from forebay.streams.validation.family import UNREAD, VALUES, Cues, Family, Hints, Tally
from forebay.streams.validation.numbers import MAX_LENGTH, Numbers
from forebay.streams.validation.strings import Strings

FAMILIES: dict[FieldType, type[Family]] = {
    "string": Strings,
    "any": Strings,
    "integer": Numbers,
    "year": Numbers,
    "duration": Durations,
    "number": Numbers,
    "boolean": Booleans,
    "date": Moments,
    "datetime": Moments,
    "time": Times,
    "object": Documents,
    "array": Documents,
    "json": Documents,
}
_INFERRED: tuple[type[Family], ...] = (Numbers, Moments, Booleans, Times, Documents)
_GLANCE = 8
# Ones make a real date and time in any layout.
_ONES = str.maketrans("023456789", "1" * 9)


class Choice(NamedTuple):
    """How one column is read."""

    field: Field
    style: str = ""


class Verdict(NamedTuple):
    choice: Choice
    # Why the values could mean two things, or why they stay text.
    doubt: str | None = None
    # No value has been seen, so any type would do.
    empty: bool = False


class ColumnSurvey:
    def __init__(self, field: Field, *, infer: bool = False, settle_zone: bool = False) -> None:
        self.field = field
        self.infer = infer
        self._settle_zone = settle_zone and field.type == "datetime" and field.zoned is None
        # The value that keeps an otherwise typed column as text.
        self._odd_value: str | None = None
        # The families that could still read every value, or the declared one.
        self._tallies: dict[type[Family], Tally] = {
            family: Counter() for family in (_INFERRED if infer else (FAMILIES[field.type],))
        }

    def observe(self, text: pa.Array, cues: Cues, nested: bool) -> dict[type[Family], Family]:
        """Tally a batch. Returns its readings, to spare the conversion a second look."""
        readings: dict[type[Family], Family] = {}
        if text.null_count == len(text):
            return readings
        for family, tally in list(self._tallies.items()):
            read = partial(family, cues=cues)
            out_of_place = family is Documents and not nested
            if self.infer and (out_of_place or not (tally or _worth_a_look(family, text, cues))):
                del self._tallies[family]
                continue
            readings[family] = read(text)
            tally.update(readings[family].tally)
            if self.infer and tally[UNREAD]:
                del self._tallies[family]
                if tally[VALUES] >= 5 * tally[UNREAD]:
                    self._odd_value = _first_unread(read, text)
        return readings

    def shown(self, option: str) -> set[str]:
        """What this column proves about a read option. One that declares its marks is apart."""
        if self.field.decimal_char or self.field.group_char:
            return set()
        proofs = (
            family.shown(tally)
            for family, tally in self._tallies.items()
            if family.option == option and (not self.infer or family.infer(tally, ".", self.field))
        )
        return {proof for proof in proofs if proof}

    def verdict(self, hints: dict[str | None, Hints]) -> Verdict:
        for family, tally in self._tallies.items():
            known = hints[family.option]
            own = dataclasses.replace(known, options=options_for(self.field, known.options))
            settled = family.settle(tally, own)
            if not self.infer:
                return Verdict(
                    Choice(self._declared(tally), settled.style), settled.doubt, not tally[VALUES]
                )
            if tally[VALUES] and (field := family.infer(tally, settled.style, self.field)):
                if settled.doubt or settled.mixed:
                    why = settled.doubt or "its values are not all spelled the same way"
                    return Verdict(Choice(self.field), why)
                return Verdict(Choice(field, settled.style))
        odd = self._odd_value and f"{excerpt(self._odd_value)} is unlike most of its values"
        tallies = self._tallies.values()
        return Verdict(
            Choice(self.field), odd, bool(tallies) and not any(t[VALUES] for t in tallies)
        )

    def _declared(self, tally: Tally) -> Field:
        if self._settle_zone and not self.field.timezone and tally["naive"] > tally["zoned"]:
            return replace(self.field, zoned=False)
        return self.field


def _worth_a_look(family: type[Family], text: pa.Array, cues: Cues) -> bool:
    """The shapes of a few values rule most families out."""
    if family is Documents:
        return True
    glance = (text.drop_null() if text.null_count else text)[:_GLANCE].to_pylist()
    shapes = sorted(value[: MAX_LENGTH + 1].translate(_ONES) for value in glance)
    return _mostly_reads(family, tuple(shapes), cues)


@lru_cache(maxsize=1024)
def _mostly_reads(family: type[Family], values: tuple[str, ...], cues: Cues) -> bool:
    tally = family(pa.array(values, pa.string()), cues).tally
    return 2 * tally[UNREAD] <= tally[VALUES]


def _first_unread(read: Callable[[pa.Array], Family], text: pa.Array) -> str:
    while len(text) > 1:
        half = len(text) // 2
        text = text[:half] if read(text[:half]).tally[UNREAD] else text[half:]
    return str(text[0].as_py())


def conventions_shown(columns: Sequence[ColumnSurvey]) -> Conventions:
    """What the file's columns agree on."""
    shown = {
        option: set().union(*(column.shown(option) for column in columns))
        for option in Conventions.__struct_fields__
    }
    agreed = {option: proofs.pop() for option, proofs in shown.items() if len(proofs) == 1}
    return msgspec.convert(agreed, Conventions)


def verdicts(
    columns: Sequence[ColumnSurvey], options: ReadOptions, shown: Conventions, habits: Conventions
) -> list[Verdict]:
    hints: dict[str | None, Hints] = {None: Hints(options)}
    for option in Conventions.__struct_fields__:
        hints[option] = Hints(options, getattr(shown, option), getattr(habits, option))
    return [column.verdict(hints) for column in columns]
