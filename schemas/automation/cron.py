"""Cron expressions: the usual five fields, or Quartz's six or seven.

No cron library for Python has Quartz's `W`, `L-3`, years and numbering of days together.
"""

import re
from bisect import bisect_left
from calendar import monthrange
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

DayTest = Callable[[date], bool]

_LAST_YEAR = 2199
_DAY = timedelta(days=1)
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_SHORTHANDS = {
    "@HOURLY": "0 * * * *",
    "@DAILY": "0 0 * * *",
    "@WEEKLY": "0 0 * * 0",
    "@MONTHLY": "0 0 1 * *",
    "@YEARLY": "0 0 1 1 *",
}
_TERM = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?|(?=/))(?:/(?P<step>[0-9]{1,4}))?")


class _Field(NamedTuple):
    title: str
    low: int
    high: int
    names: tuple[str, ...] = ()

    def values(self, text: str) -> set[int]:
        return {value for term in text.split(",") for value in self._term(term)}

    def number(self, text: str) -> int:
        if text in self.names:
            return self.low + self.names.index(text)
        if not (re.fullmatch("[0-9]{1,4}", text) and self.low <= int(text) <= self.high):
            raise ValueError(f"{text!r} is not {self.title}, which is {self.low} to {self.high}")
        return int(text)

    def _term(self, term: str) -> list[int]:
        if (match := _TERM.fullmatch(term)) is None:
            raise ValueError(f"{term!r} is not {self.title}, a range or a step")
        first = self.number(match["first"]) if match["first"] else self.low
        is_single = match["first"] and not match["step"]
        last = self.number(match["last"]) if match["last"] else first if is_single else self.high
        if not 0 < (step := int(match["step"] or 1)) <= self.high:
            raise ValueError(f"the step in {term!r} must be 1 to {self.high}")
        size = len(self.names) or self.high - self.low + 1
        # A range such as 22-2 goes round.
        steps = range(first, last + size * (last < first) + 1, step)
        return [self.low + (value - self.low) % size for value in steps]


_SECOND, _MINUTE, _HOUR = (
    _Field("a second", 0, 59),
    _Field("a minute", 0, 59),
    _Field("an hour", 0, 23),
)
_MONTH_DAY, _MONTH = _Field("a day of the month", 1, 31), _Field("a month", 1, 12, _MONTHS)
_YEAR = _Field("a year", 1970, _LAST_YEAR)
_USUAL_WEEKDAY = _Field("a day of the week", 0, 7, _WEEKDAYS)
_QUARTZ_WEEKDAY = _Field("a day of the week for Quartz, with Sunday first", 1, 7, _WEEKDAYS)


class Cron:
    def __init__(self, expression: str) -> None:
        text = expression.strip().upper()
        fields = _SHORTHANDS.get(text, text).split()
        if len(fields) not in (5, 6, 7):
            raise ValueError(f"cron has 5 fields, or 6 or 7 for Quartz, and this has {len(fields)}")
        is_quartz = len(fields) > 5
        second, minute, hour, month_day, month, weekday, *year = ["0"] * (not is_quartz) + fields
        if is_quartz and (month_day == "?") == (weekday == "?"):
            raise ValueError("Quartz needs `?` for either the day of the month or that of the week")
        self._years = sorted(_YEAR.values(year[0] if year else "*"))
        self._months = sorted(_MONTH.values(month))
        by_week = _QUARTZ_WEEKDAY if is_quartz else _USUAL_WEEKDAY
        self._month_days = [_month_day(term) for term in month_day.replace("?", "*").split(",")]
        self._weekdays = [_weekday(term, by_week) for term in weekday.replace("?", "*").split(",")]
        # As in Vixie cron, either kind of day will do when both are given.
        self._join = all if {month_day[0], weekday[0]} & {"*", "?"} else any
        hours = _HOUR.values(hour)
        self._is_hourly = len(hours) == 24
        minutes, seconds = _MINUTE.values(minute), _SECOND.values(second)
        self._seconds = sorted(
            3600 * h + 60 * m + s for h in hours for m in minutes for s in seconds
        )

    def after(self, moment: datetime, zone: tzinfo) -> datetime | None:
        """The first time past the moment, if there is one."""
        for day in self._days(moment.astimezone(zone).date() - _DAY):
            midnight = datetime.combine(day, time(), zone)
            if midnight.utcoffset() == (midnight + _DAY).replace(fold=1).utcoffset():
                seconds = self._seconds
            else:
                seconds = self._across_change(midnight)
            start = midnight.astimezone(UTC)
            at = bisect_left(seconds, (moment - start).total_seconds() // 1 + 1)
            if at < len(seconds):
                return start + timedelta(seconds=seconds[at])
        return None

    def _days(self, start: date) -> Iterator[date]:
        for year in self._years[bisect_left(self._years, start.year) :]:
            for month in self._months:
                for number in range(monthrange(year, month)[1]):
                    if (day := date(year, month, number + 1)) >= start and self._join(
                        any(test(day) for test in tests)
                        for tests in (self._month_days, self._weekdays)
                    ):
                        yield day

    @lru_cache(8)  # noqa: B019  # `cron_of` keeps the objects anyway
    def _across_change(self, midnight: datetime) -> list[int]:
        """Real seconds since midnight, on a day when the clocks change.

        A skipped time comes later by the gap. A repeated one comes once, unless every hour fires.
        """
        walls = (midnight + timedelta(seconds=second) for second in self._seconds)
        folds = (0, 1) if self._is_hourly else (0,)
        moments = {wall.replace(fold=fold).timestamp() for wall in walls for fold in folds}
        return sorted(round(moment - midnight.timestamp()) for moment in moments)


cron_of = lru_cache(256)(Cron)


def _length(day: date) -> int:
    return monthrange(day.year, day.month)[1]


def _month_day(term: str) -> DayTest:
    special = re.fullmatch(r"(?:L(?:-([0-9]{1,2}))?|([0-9]+)(?=W))(W?)", term)
    if special is None:
        numbers = _MONTH_DAY.values(term)
        return lambda day: day.day in numbers
    back, fixed = int(special[1] or 0), special[2] and _MONTH_DAY.number(special[2])
    if back > 30:
        raise ValueError(f"{term!r} goes back more than 30 days")

    def test(day: date) -> bool:
        if not 1 <= (number := fixed or _length(day) - back) <= _length(day):
            return False
        named = day.replace(day=number)
        return day == (_nearest_weekday(named) if special[3] else named)

    return test


def _nearest_weekday(day: date) -> date:
    """Within its month."""
    near = (day + shift * _DAY for shift in (0, -1, 1, -2, 2))
    return next(each for each in near if each.month == day.month and each.weekday() < 5)


def _weekday(term: str, field: _Field) -> DayTest:
    special = re.fullmatch(r"(\w+)(?:L|#([1-5]))", term)
    named = special[1] if special else "SAT" if term == "L" else term
    wanted = {number - field.low for number in field.values(named)}

    def test(day: date) -> bool:
        if day.isoweekday() % 7 not in wanted:
            return False
        if special and special[2]:
            return (day.day + 6) // 7 == int(special[2])
        return not special or day.day + 7 > _length(day)

    return test
