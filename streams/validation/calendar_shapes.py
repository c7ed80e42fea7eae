"""The spellings of dates and times: where the parts lie in a value of a given shape."""

import re
from functools import lru_cache
from typing import NamedTuple

from forebay.streams.validation.family import SPACE

MAX_LENGTH = 80

# A column keeps to one of these. NUMERIC has the day and the month in either order, then the year.
YEAR_FIRST, NUMERIC, NAMED, COMPACT, TIME_ONLY = "ymd", "numeric", "named", "compact", "time"
PATTERN = "pattern"  # the field declares its own

_MONTH_NAMES = (
    "january februar march april may june july august september october november december",
    "jan feb mar apr may jun jul aug sep oct nov dec",
    "januar february märz april mai juni juli august sept oktober november dezember",
    "janv févr mrz avr mai juin juil août sept okt nov dez",
    "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
    "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
)
_MONTHS = {
    name: number for names in _MONTH_NAMES for number, name in enumerate(names.split(), start=1)
}

_NAME = rb"(?P<name>[a-z\x80-\xff]{3,12})\.?"
_DAY = rb"(?P<day>99?)(?:st|nd|rd|th|\.)?"
_YEAR = rb"(?P<year>9999|99)"
_DATES = (
    (YEAR_FIRST, rb"(?P<year>9999)(?P<mark>[-/.])(?P<month>99?)(?P=mark)(?P<day>99?)"),
    (YEAR_FIRST, "(?P<year>9999)年(?P<month>99?)月(?P<day>99?)日".encode()),
    (NUMERIC, rb"(?P<day>99?)(?P<mark>[-/.]) ?(?P<month>99?)(?P=mark) ?" + _YEAR),
    (COMPACT, rb"(?P<year>9999)(?P<month>99)(?P<day>99)"),
    (NAMED, _DAY + rb"[-/ ]?" + _NAME + rb"[-/ ,]{0,2}" + _YEAR),
    (NAMED, _NAME + rb"[- ]" + _DAY + rb"(?:, ?|[- ])" + _YEAR),
    (NAMED, rb"(?P<year>9999)[- ]" + _NAME + rb"[- ]" + _DAY),
)
_WEEKDAY = rb"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_FRACTION = rb"(?:[.,](?P<fraction>9+))?"
_CLOCK = rb"(?P<hour>99?):(?P<minute>99)(?::(?P<second>99)%b)?(?:%b?(?P<half>[ap])\.?m\.?)?" % (
    _FRACTION,
    SPACE,
)
# As Oracle and Db2 write it.
_DOTTED_CLOCK = rb"(?P<hour>99)\.(?P<minute>99)\.(?P<second>99)%b(?: (?P<half>[ap])m)?" % _FRACTION
_COMPACT_CLOCK = rb"(?P<hour>99)(?P<minute>99)(?P<second>99)" + _FRACTION
_ZONE = (
    rb"(?: ?(?P<utc>z|utc|gmt))?"
    rb"(?: ?(?P<sign>[-+])(?P<zone_hour>99)(?::?(?P<zone_minute>99))?)?"
)


def _padded(pattern: bytes) -> re.Pattern[bytes]:
    return re.compile(rb"%b*%b%b*" % (SPACE, pattern, SPACE), re.IGNORECASE)


_PATTERNS = [
    (layout, _padded(rb"%b%b(?:%b%b)?" % (_WEEKDAY, date, clock, _ZONE)))
    for layout, date in _DATES
    for clock in (
        [rb"[t ]?" + _COMPACT_CLOCK]
        if layout == COMPACT
        else [rb"(?:t|,? +)" + _CLOCK, rb"[- ]" + _DOTTED_CLOCK]
    )
] + [(TIME_ONLY, _padded(_CLOCK))]


class Spelling(NamedTuple):
    layout: str
    # Where each numeric part lies. In the NUMERIC layout `day` is the first, `month` the second.
    parts: dict[str, slice]
    named_month: int
    # "a" or "p" on a 12-hour clock.
    half: str
    # None without a zone; otherwise the sign of its offset.
    zone_sign: int | None

    @property
    def short_year(self) -> bool:
        year = self.parts.get("year")
        return year is not None and year.stop - year.start == 2


_DIRECTIVES = {
    "Y": rb"(?P<year>9999)",
    "y": rb"(?P<year>99)",
    "m": rb"(?P<month>99?)",
    "d": rb"(?P<day>99?)",
    "b": _NAME,
    "B": _NAME,
    "a": rb"[a-z]{3,9}",
    "A": rb"[a-z]{3,9}",
    "H": rb"(?P<hour>99?)",
    "I": rb"(?P<hour>99?)",
    "p": rb"(?P<half>[ap])m",
    "M": rb"(?P<minute>99?)",
    "S": rb"(?P<second>99?)",
    "f": rb"(?P<fraction>9+)",
    "z": rb"(?:(?P<utc>z)|(?P<sign>[-+])(?P<zone_hour>99):?(?P<zone_minute>99))",
    "Z": rb"(?P<utc>utc|gmt)",
    "%": rb"%",
}


@lru_cache(maxsize=256)
def read_pattern(pattern: str) -> tuple[str, re.Pattern[bytes]]:
    """A strptime pattern's layout, and the shapes that it allows. Raises ValueError."""
    pieces = []
    for piece in re.findall(r"%.?|.", pattern, re.DOTALL):
        if piece.isdigit() or (piece[0] == "%" and piece[1:] not in _DIRECTIVES):
            raise ValueError(f"{piece!r} in the format is not supported")
        pieces.append(_DIRECTIVES[piece[1]] if piece[0] == "%" else re.escape(piece.encode()))
    shapes = _padded(b"".join(pieces))
    parts = set(shapes.groupindex)
    has_date, has_clock = parts & {"day", "month", "name"}, parts & {"minute", "second", "sign"}
    if (
        not parts & {"year", "hour"}
        or (has_date and "year" not in parts)
        or (has_clock and "hour" not in parts)
    ):
        raise ValueError("the format needs a year for a date, and an hour for a time")
    if "year" not in parts and parts & {"sign", "utc"}:
        raise ValueError("a time of day with a zone is not supported")
    return (PATTERN if "year" in parts else TIME_ONLY), shapes


@lru_cache(maxsize=8192)
def study(shape: bytes, declared: str | None = None) -> Spelling | None:
    for layout, pattern in [read_pattern(declared)] if declared else _PATTERNS:
        if not (match := pattern.fullmatch(shape)):
            continue
        found = {part: text for part, text in match.groupdict().items() if text}
        month = _MONTHS.get(found.get("name", b"").decode(errors="replace").lower(), 0)
        if "name" in found and not month:
            continue
        zoned = "utc" in found or "sign" in found
        return Spelling(
            layout,
            {part: slice(*match.span(part)) for part, text in found.items() if text.isdigit()},
            month,
            found.get("half", b"").decode().lower(),
            (-1 if found.get("sign") == b"-" else 1) if zoned else None,
        )
    return None
