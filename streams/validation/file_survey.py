"""The survey of a whole upload. Each file in it settles its own spellings; types hold for all."""

from collections.abc import Sequence

from msgspec.structs import replace

from forebay.schemas.execution import Conventions
from forebay.schemas.options import ReadOptions
from forebay.schemas.table_schema import Field
from forebay.streams.validation.family import Hints, Tally
from forebay.streams.validation.survey import (
    FAMILIES,
    Choice,
    ColumnSurvey,
    Verdict,
    conventions_shown,
    verdicts,
)

# Pairs of inferred types, and the type that holds both.
_COMMON_TYPES = {
    frozenset(pair): common
    for *pair, common in (
        ("integer", "number", "number"),
        ("date", "datetime", "datetime"),
        *((a, b, "json") for a, b in (("object", "array"), ("object", "json"), ("array", "json"))),
    )
}


class FileSurvey:
    def __init__(self, options: ReadOptions, habits: Conventions, *, settle_zone: bool) -> None:
        self._options = options
        self._habits = habits
        self._settle_zone = settle_zone
        self._member: str | None = None
        self._columns: list[ColumnSurvey] = []
        # Of each member so far, and of all but the current one taken together.
        self._verdicts: dict[str | None, list[Verdict]] = {}
        self._before: list[Verdict] = []
        self._shown: dict[str | None, Conventions] = {}
        # Of all the members so far.
        self.overall: list[Verdict] = []

    def columns(
        self, member: str | None, fields: Sequence[Field], declared: int, infer: bool
    ) -> list[ColumnSurvey]:
        """The member's columns. The first `declared` fields have their types already."""
        if member != self._member:
            self._member, self._columns, self._before = member, [], self.overall
            self._habits = Conventions.agreed([self._habits, *self._shown.values()])
        self._columns += [
            ColumnSurvey(field, infer=infer and index >= declared, settle_zone=self._settle_zone)
            for index, field in enumerate(fields)
            if index >= len(self._columns)
        ]
        return self._columns

    def settle(self) -> None:
        """After each batch."""
        shown = self._shown[self._member] = conventions_shown(self._columns)
        own = verdicts(self._columns, self._options, shown, self._habits)
        self._verdicts[self._member] = own
        self.overall = [
            _joined(self._before[index], verdict, column) if index < len(self._before) else verdict
            for index, (verdict, column) in enumerate(zip(own, self._columns, strict=True))
        ]

    def choices(self, member: str | None) -> list[Choice]:
        own = self._verdicts[member]
        return [
            _choice(overall.choice.field, own[index] if index < len(own) else None)
            for index, overall in enumerate(self.overall)
        ]

    @property
    def conventions(self) -> Conventions:
        shown, options = Conventions.agreed(self._shown.values()), self._options
        return Conventions(options.decimal or shown.decimal, options.date_order or shown.date_order)


def _choice(field: Field, own: Verdict | None) -> Choice:
    family = FAMILIES[field.type]
    if own and FAMILIES[own.choice.field.type] is family:
        return Choice(field, own.choice.style)
    return Choice(field, family.settle(Tally(), Hints()).style)


def _joined(before: Verdict, own: Verdict, column: ColumnSurvey) -> Verdict:
    if before.empty or own.empty:
        return own if before.empty else before
    (a, a_style), (b, b_style), doubt = before.choice, own.choice, before.doubt or own.doubt
    # A number's style is its decimal mark, then its currency.
    currencies = (
        {style[1:] for style in (a_style, b_style)} - {""}
        if FAMILIES[a.type].option == FAMILIES[b.type].option == "decimal"
        else set()
    )
    if len(currencies) > 1:
        doubt = f"it mixes currencies ({', '.join(sorted(currencies))})"
    style = max(a_style, b_style, key=len)
    if not column.infer or (a == b and not doubt):
        return Verdict(Choice(a, style), doubt)
    common = _COMMON_TYPES.get(frozenset((a.type, b.type)))
    if common is None or doubt or a.zoned or b.zoned:
        return Verdict(Choice(column.field), doubt)
    return Verdict(
        Choice(replace(a, type=common, zoned=False if common == "datetime" else None), style)
    )
