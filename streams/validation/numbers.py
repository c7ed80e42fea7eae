"""Integers and exact decimals. A number stays text, made plain, so that no digit is rounded."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from forebay.schemas.columns import (
    SAFE_DIGITS,
    ZERO,
    Array,
    Mask,
    Selection,
    Shapes,
    from_matrix,
    keep_only,
    merge,
    only_plain_integers,
    to_mask,
)
from forebay.schemas.table_schema import Field
from forebay.streams.validation.family import (
    SPACE,
    UNREAD,
    VALUES,
    Converted,
    Cues,
    Family,
    Fault,
    Hints,
    Settled,
    Tally,
    clear_winner,
    is_null,
)

MAX_LENGTH = 1000
_POINT, _COMMA = ".", ","

_CURRENCY = (
    r"(?:US|CA?|AU?|NZ|HK|R)?\$|€|£|¥|￥|₹|₩|₽|₺|zł|Kč|kr\.?"
    r"|USD|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|INR|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR"
).encode()
_SIGN = "[-+]|−".encode()
_AFFIX = re.compile(rb"(?P<currency>%b)|(?P<sign>%b|[()])|%b" % (_CURRENCY, _SIGN, SPACE))
_CORE = re.compile(rb"(?:[.,](?=9))?[09](?:.*[09])?[.,]?", re.DOTALL)
# For each way of placing signs around a number: whether it is negative.
_SIGNS = {"|": False, "+|": False, "-|": True, "|-": True, "(|)": True}


def _grammar(mark: bytes, other: bytes) -> re.Pattern[bytes]:
    group = b"%b|'|%b|%b" % (other, "’".encode(), SPACE)
    return re.compile(
        rb"(?P<whole>[09]*|9{1,3}(?P<group>%b)[09]99(?:(?P=group)[09]99)*|9{1,2}(?:%b99)+%b999)"
        rb"(?:%b(?P<fraction>9*))?(?P<exponent>[eE][-+]?[09]{1,3})?" % (group, other, other, mark)
    )


_GRAMMARS = {_POINT: _grammar(rb"\.", b","), _COMMA: _grammar(b",", rb"\.")}


class _Spelling(NamedTuple):
    """One shape, as read with one decimal mark. Positions count in the shape's bytes."""

    whole: list[int]
    fraction: list[int]
    exponent: list[int]
    negative: bool
    # It is already in the form that `_plain` writes.
    plain: bool


class _Shape(NamedTuple):
    spellings: dict[str, _Spelling]
    currency: str = ""
    traits: tuple[str, ...] = (UNREAD,)


_NULL, _UNREADABLE = _Shape({}, traits=()), _Shape({})


@lru_cache(maxsize=8192)
def _study(shape: bytes) -> _Shape:
    if is_null(shape):
        return _NULL
    if not (core := _CORE.search(shape)):
        return _UNREADABLE
    sides = shape[: core.start()], shape[core.end() :]
    affixes = [list(_AFFIX.finditer(side)) for side in sides]
    if tuple(b"".join(affix[0] for affix in side) for side in affixes) != sides:
        return _UNREADABLE
    signs = b"|".join(b"".join(affix["sign"] or b"" for affix in side) for side in affixes)
    negative = _SIGNS.get(signs.decode().replace("−", "-"))
    currencies = [affix[0].decode() for side in affixes for affix in side if affix["currency"]]
    if negative is None or len(currencies) > 1:
        return _UNREADABLE

    spellings = {}
    for mark, grammar in _GRAMMARS.items():
        if match := grammar.fullmatch(shape, core.start(), core.end()):
            whole = [at for at in range(*match.span("whole")) if shape[at] in b"09"]
            fraction, exponent = (
                list(range(*match.span(part))) for part in ("fraction", "exponent")
            )
            ungrouped = len(whole) == len(match["whole"])
            plain = sides == (b"-" * negative, b"") and ungrouped and b"," not in shape
            spellings[mark] = _Spelling(whole, fraction, exponent, negative, plain)
    if not spellings:
        return _UNREADABLE
    currency = "".join(currencies)
    return _Shape(spellings, currency, tuple(_traits(shape, core[0], spellings, currency)))


def _traits(shape: bytes, core: bytes, spellings: dict[str, _Spelling], currency: str) -> list[str]:
    traits = [f"currency {currency}"] if currency else []
    if len(spellings) == 1:
        traits += spellings
    elif b"." in core or b"," in core:
        traits += ["contested", "contested point"][: 1 + (b"." in core)]
    traits += [f"fraction {mark}" for mark, s in spellings.items() if s.fraction or s.exponent]
    if re.match(rb"09", core):
        traits.append("leading zero")
    # Telephone numbers, and part numbers such as 12E3, only look like numbers.
    if re.fullmatch(rb"\s*(\+9[09 ]{6,}|[09]+[eE][09]+)\s*", shape):
        traits.append("code")
    # These are numbers only among others: a column of nothing else holds addresses or footnotes.
    if re.fullmatch(rb"\s*(9{1,3}(\.999){3}|999( [09]99){2}|\(99?\))\s*", shape):
        traits.append("doubtful")
    return traits


class Numbers(Family):
    option = "decimal"

    def __init__(self, text: pa.Array, cues: Cues) -> None:
        self._text = text
        self._native = cues.point == "certain"
        self.tally = Counter()
        self._shapes: Shapes | None = None
        if only_plain_integers(text):
            self.tally[VALUES] = len(text) - text.null_count
            return
        self._shapes = shapes = Shapes(text, leading_zeros=True)
        self._studied = [
            _study(shape) if len(shape) <= MAX_LENGTH else _UNREADABLE for shape in shapes.distinct
        ]
        for shape, count in zip(self._studied, shapes.counts, strict=True):
            self.tally.update(dict.fromkeys((VALUES, *shape.traits), count * (shape is not _NULL)))
        if cues.point != "unknown":
            evidence = _POINT if cues.point == "certain" else "likely point"
            self.tally[evidence] += self.tally["contested point"]
            self.tally["native"] = int(self._native)
        for mark in _GRAMMARS:
            self.tally[f"wide {mark}"] = int(self._too_wide(shapes, mark).sum())

    @classmethod
    def shown(cls, tally: Tally) -> str | None:
        marks = [mark for mark in _GRAMMARS if tally[mark]]
        return marks[0] if len(marks) == 1 else None

    @classmethod
    def settle(cls, tally: Tally, hints: Hints) -> Settled:
        mark = hints.options.decimal or clear_winner(tally, _POINT, _COMMA, tally["contested"])
        if tally["native"] and not tally[_COMMA] and tally["contested"] == tally["contested point"]:
            mark = _POINT  # whatever the options say of text
        if mark is None and not tally[_POINT] and tally["contested"]:
            signs = {hints.elsewhere, _POINT if tally["likely point"] else None} - {None}
            mark = hints.habit if not signs else signs.pop() if len(signs) == 1 else None
        currencies = Counter(
            {
                trait.split()[1]: count
                for trait, count in tally.items()
                if trait.startswith("currency")
            }
        ).most_common()
        doubt = None
        if mark is None and tally["contested"]:
            doubt = (
                "it is unclear whether a mark as in 1,234 or 1.234 sets off decimals or thousands; "
                "set the `decimal` option to . or ,"
            )
        elif len(currencies) > 1 and currencies[0][1] < 3 * currencies[1][1]:
            signs_seen = ", ".join(sorted(sign for sign, _ in currencies))
            doubt = f"it mixes currencies ({signs_seen}); give the currency a column of its own"
        mark = mark or _POINT
        mixed = bool(tally[_COMMA if mark == _POINT else _POINT]) or len(currencies) > 1
        return Settled(mark + (currencies[0][0] if currencies else ""), doubt, mixed)

    @classmethod
    def infer(cls, tally: Tally, style: str, field: Field) -> Field | None:
        if tally["leading zero"] or tally["code"] or tally["doubtful"] == tally[VALUES]:
            return None
        whole = not tally[f"fraction {style[0]}"] and not tally[f"wide {style[0]}"]
        return replace(field, type="integer" if whole else "number")

    def convert(self, field: Field, style: str, inferred: bool) -> Converted:
        text, shapes, integer = self._text, self._shapes, field.type != "number"
        if shapes is None:
            return Converted(text.cast(pa.int64()) if integer else text, [])
        mark = style[0]
        reasons = [
            ("not_a_number", "could be a typed number, or text with a thousands mark")
            if self._native and mark == _COMMA and "contested point" in shape.traits
            else _refusal(shape, style, integer, inferred)
            for shape in self._studied
        ]
        faults = [
            Fault(shapes.spread([each == reason for each in reasons]), *reason)
            for reason in dict.fromkeys(reasons)
            if reason
        ]
        spellings = [
            None if reason else shape.spellings.get(mark)
            for shape, reason in zip(self._studied, reasons, strict=True)
        ]
        if not integer:
            return Converted(_plain(shapes, spellings, integer=False), faults)

        unfit = np.zeros(len(text), bool)
        for number, rows, matrix in shapes.groups([s and s.fraction for s in spellings]):
            spelling = spellings[number]
            assert spelling
            unfit[rows] = (matrix[:, spelling.fraction] != ZERO).any(axis=1)
        faults.append(Fault(unfit, *_NOT_AN_INTEGER))
        if self.tally[f"wide {mark}"]:
            wide = self._too_wide(shapes, mark) & ~unfit & shapes.spread(list(map(bool, spellings)))
            faults.append(Fault(wide, "out_of_range", "is too large for a 64-bit integer"))
            unfit = unfit | wide
        plain = keep_only(_plain(shapes, spellings, integer=True), ~unfit)
        return Converted(plain.cast(pa.int64()), faults)

    def _too_wide(self, shapes: Shapes, mark: str) -> Mask:
        spellings = [shape.spellings.get(mark) for shape in self._studied]
        wide = np.zeros(len(shapes.text), bool)
        long = [spelling and len(spelling.whole) > SAFE_DIGITS for spelling in spellings]
        for number, rows, matrix in shapes.groups(long):
            spelling = spellings[number]
            assert spelling
            limit = str(2**63 - 1 + spelling.negative).zfill(len(spelling.whole)).encode()
            wide[rows] = to_mask(pc.greater(from_matrix(matrix[:, spelling.whole]), limit))
        return wide


_NOT_AN_INTEGER = ("not_an_integer", "is not an integer")


def _refusal(shape: _Shape, style: str, integer: bool, inferred: bool) -> tuple[str, str] | None:
    if shape is _NULL:
        return None
    mark, currency = style[0], style[1:]
    spelling = shape.spellings.get(mark)
    if spelling is None or (integer and spelling.exponent):
        if integer:
            return _NOT_AN_INTEGER
        detail = f" with {mark!r} as its decimal mark" if shape.spellings else ""
        return "not_a_number", f"is not a number{detail}"
    if shape.currency not in ("", currency):
        return "other_currency", f"is not in {currency}, as the rest of the column is"
    if inferred and "leading zero" in shape.traits:
        return "leading_zero", "would lose its leading zero in a column of numbers"
    return None


def _plain(shapes: Shapes, spellings: list[_Spelling | None], integer: bool) -> pa.Array:
    """Each number as `-1234.50` or `1.2e-7`; null where its shape has no spelling."""
    as_written = all(
        spelling.plain and not (integer and b"." in shape)
        for spelling, shape in zip(spellings, shapes.distinct, strict=True)
        if spelling
    )
    if as_written:
        return keep_only(shapes.text, shapes.spread(list(map(bool, spellings))))
    pieces: list[tuple[Selection, pa.Array]] = []
    for number, rows, matrix in shapes.groups(spellings):
        spelling = spellings[number]
        assert spelling
        pieces.append((rows, from_matrix(_rewrite(matrix, spelling, integer))))
    return merge(pieces, len(shapes.text)).view(pa.string())


def _rewrite(matrix: Array, spelling: _Spelling, integer: bool) -> Array:
    parts: list[int | str] = ["-"] * spelling.negative
    parts += spelling.whole or "0"
    if not integer:
        parts += ["."] * bool(spelling.fraction) + [*spelling.fraction, *spelling.exponent]
    written = matrix.take([part if isinstance(part, int) else 0 for part in parts], axis=1)
    for position, part in enumerate(parts):
        if isinstance(part, str):
            written[:, position] = ord(part)
    return written
