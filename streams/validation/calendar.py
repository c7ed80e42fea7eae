"""Dates, times of day, and timestamps with and without a zone."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from forebay.schemas.columns import ZERO, Array, Mask, Selection, Shapes, to_mask, whole_numbers
from forebay.schemas.options import ReadOptions
from forebay.schemas.table_schema import Field
from forebay.streams.validation.calendar_shapes import (
    COMPACT,
    MAX_LENGTH,
    NAMED,
    NUMERIC,
    PATTERN,
    TIME_ONLY,
    YEAR_FIRST,
    Spelling,
    read_pattern,
    study,
)
from forebay.streams.validation.family import (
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

_DAY = 86_400_000_000  # microseconds
# Days since 1970 at the start of each month from year 0 on. Arrow's own parser is not used: it
# fails a whole column for one bad value, and takes 24 for the year 24.
_MONTH_STARTS = (
    np.arange("0000-01", "10000-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int32)
)
_LAYOUTS = (YEAR_FIRST, NUMERIC, NAMED, COMPACT, PATTERN)
_EXAMPLES = {
    YEAR_FIRST: "2024-12-31",
    NAMED: "31 Dec 2024",
    COMPACT: "20241231",
    "dmy": "31/12/2024",
    "mdy": "12/31/2024",
    "short ymd": "24/12/31",
}


class _Group(NamedTuple):
    """The values of one shape."""

    spelling: Spelling
    rows: Selection
    # For each style that the shape can be read in: days since 1970, and which of them are real.
    dates: dict[str, tuple[Array, Mask]]
    # Microseconds since midnight, less the zone's offset; None if the shape has no time.
    clock: Array | None
    clock_is_real: Mask | bool
    too_precise: Mask | bool


class _Calendar(Family):
    def __init__(self, text: pa.Array, cues: Cues) -> None:
        self._length = len(text)
        shapes = Shapes(text)
        nulls = [is_null(shape) for shape in shapes.distinct]
        self._present = ~shapes.spread(nulls) if any(nulls) else np.ones(len(text), bool)
        options = cues.options
        if cues.pattern:
            read_pattern(cues.pattern)  # a wrong one is refused even if there is no value
            # As strptime has it, unless the options say otherwise.
            options = replace(options, first_year=options.first_year or 1969)
        spellings = [
            study(s, cues.pattern) if len(s) <= MAX_LENGTH else None for s in shapes.distinct
        ]
        self._groups = [
            _read(spelling, rows, matrix, options)
            for number, rows, matrix in shapes.groups(spellings)
            if (spelling := spellings[number])
        ]
        self.tally = Counter({VALUES: int(np.count_nonzero(self._present))})


class Times(_Calendar):
    def __init__(self, text: pa.Array, cues: Cues) -> None:
        super().__init__(text, cues)
        self._clock = np.zeros(self._length, np.int64)
        self._read = np.zeros(self._length, bool)
        for group in self._groups:
            if group.spelling.layout == TIME_ONLY and group.clock is not None:
                self._clock[group.rows] = group.clock
                self._read[group.rows] = group.clock_is_real & ~np.asarray(group.too_precise)
                # 3:10 may as well be a verse, a ratio or a lap time.
                hour, parts = group.spelling.parts["hour"], group.spelling.parts
                if hour.stop - hour.start == 2 or "second" in parts or group.spelling.half:
                    self.tally["clock"] += 1
        self.tally[UNREAD] = self.tally[VALUES] - int(np.count_nonzero(self._read))

    @classmethod
    def infer(cls, tally: Tally, style: str, field: Field) -> Field | None:
        return replace(field, type="time") if tally["clock"] else None

    def convert(self, field: Field, style: str, inferred: bool) -> Converted:
        fault = Fault(self._present & ~self._read, "not_a_time", "is not a time of day")
        return Converted(pa.array(self._clock, pa.time64("us"), mask=~self._read), [fault])


class Moments(_Calendar):
    option = "date_order"

    def __init__(self, text: pa.Array, cues: Cues) -> None:
        super().__init__(text, cues)
        read = 0
        for group in self._groups:
            real = {style: ok & group.clock_is_real for style, (_, ok) in group.dates.items()}
            if not real or not (
                count := int(np.count_nonzero(np.logical_or.reduce([*real.values()])))
            ):
                continue
            read += count
            spelling = group.spelling
            traits = [
                f"layout {spelling.layout}",
                "naive" if spelling.zone_sign is None else "zoned",
            ]
            traits += ["clock"] * (group.clock is not None)
            traits += ["short year"] * (
                spelling.short_year and not (cues.options.first_year or cues.pattern)
            )
            self.tally.update(dict.fromkeys(traits, count))
            self.tally["too precise"] += int(np.count_nonzero(group.too_precise))
            if "dmy" in real and "mdy" in real:
                differ = group.dates["dmy"][0] != group.dates["mdy"][0]
                self.tally["dmy"] += int(np.count_nonzero(real["dmy"] & ~real["mdy"]))
                self.tally["mdy"] += int(np.count_nonzero(real["mdy"] & ~real["dmy"]))
                self.tally["contested"] += int(np.count_nonzero(real["dmy"] & real["mdy"] & differ))
        self.tally[UNREAD] = self.tally[VALUES] - read

    @classmethod
    def shown(cls, tally: Tally) -> str | None:
        orders = [order for order in ("dmy", "mdy") if tally[order]]
        return orders[0] if len(orders) == 1 and not tally["short year"] else None

    @classmethod
    def settle(cls, tally: Tally, hints: Hints) -> Settled:
        layout = max(_LAYOUTS, key=lambda layout: tally[f"layout {layout}"])
        mixed = tally[f"layout {layout}"] < tally[VALUES] - tally[UNREAD]
        doubt = None
        if 2 * tally["short year"] > tally[VALUES]:
            doubt = (
                "its years have two digits; set the `first_year` option to the earliest year that "
                "they can mean, such as 1950, and `date_order` too if the year comes first"
            )
        if layout != NUMERIC:
            return Settled(layout, doubt, mixed or tally["short year"] > 0)
        order: str | None = hints.options.date_order
        if order == "ymd":
            return Settled("short ymd", doubt, mixed)
        order = order or clear_winner(tally, "dmy", "mdy", tally["contested"])
        if order is None and not tally["dmy"]:
            order = hints.elsewhere or hints.habit
        if order is None and tally["contested"]:
            doubt = doubt or (
                "it is unclear whether the day or the month comes first; "
                "set the `date_order` option to dmy or mdy"
            )
        order = order or "dmy"
        mixed = mixed or bool(tally["mdy" if order == "dmy" else "dmy"] or tally["short year"])
        return Settled(order, doubt, mixed)

    @classmethod
    def infer(cls, tally: Tally, style: str, field: Field) -> Field | None:
        if style == COMPACT or tally["too precise"] or (tally["zoned"] and tally["naive"]):
            return None
        if not tally["clock"]:
            return replace(field, type="date")
        return replace(field, type="datetime", zoned=bool(tally["zoned"]))

    def convert(self, field: Field, style: str, inferred: bool) -> Converted:
        length, is_date = self._length, field.type == "date"
        days, read = np.zeros(length, np.int32), np.zeros(length, bool)
        clock = np.zeros(length, np.int64)
        zoned, too_precise = np.zeros(length, bool), np.zeros(length, bool)
        for group in self._groups:
            if style in group.dates:
                days[group.rows], real = group.dates[style]
                read[group.rows] = real & group.clock_is_real
                if group.clock is not None:
                    clock[group.rows], too_precise[group.rows] = group.clock, group.too_precise
                    zoned[group.rows] = group.spelling.zone_sign is not None

        noun = "date" if is_date else "datetime"
        if field.pattern:
            example = f"of the form {field.pattern}"
        else:
            example = f"such as {_EXAMPLES[style]}{'' if is_date else ' 23:59:00'}"
        faults = [Fault(self._present & ~read, f"not_a_{noun}", f"is not a {noun} {example}")]
        if is_date:
            timed = read & ((clock != 0) | too_precise)
            faults.append(Fault(timed, "has_time", "has a time of day, which a date would lose"))
            return Converted(_array(days, pa.date32(), read), faults)

        moments = days.astype(np.int64) * _DAY + clock
        faults.append(Fault(read & too_precise, "too_precise", "is finer than a microsecond"))
        if field.zoned is False:
            lost = "has a zone, which this column of local times would lose"
            faults.append(Fault(read & zoned, "has_zone", lost))
        elif field.timezone is None:
            unknown = "has no zone; give the field a `timezone` to read such values in"
            faults.append(Fault(read & ~zoned, "no_zone", unknown))
        elif (local := read & ~zoned).any():
            moments[local], unclear = _from_local(moments[local], field.timezone)
            local[local] = unclear
            twice = f"is skipped or repeated when the clocks change in {field.timezone}"
            faults.append(Fault(local, "ambiguous_time", twice))
        return Converted(_array(moments, pa.timestamp("us"), read), faults)


def _array(values: Array, arrow_type: pa.DataType, present: Mask) -> pa.Array:
    return pa.array(values, mask=None if present.all() else ~present).view(arrow_type)


def _from_local(moments: Array, zone: str) -> tuple[Array, Mask]:
    local = pa.array(moments).view(pa.timestamp("us"))
    early, late = (
        pc.assume_timezone(local, zone, ambiguous=choice, nonexistent=choice)
        for choice in ("earliest", "latest")
    )
    return early.view(pa.int64()).to_numpy(), to_mask(pc.not_equal(early, late))


def _read(spelling: Spelling, rows: Selection, matrix: Array, options: ReadOptions) -> _Group:
    parts = {
        part: whole_numbers(matrix[:, place])
        for part, place in spelling.parts.items()
        if part != "fraction"
    }
    dates = _dates(spelling, parts, options)
    if "hour" not in parts:
        return _Group(spelling, rows, dates, None, True, False)

    hour, minute, second = parts["hour"], parts.get("minute", 0), parts.get("second", 0)
    real = (
        (minute < 60) & (second < 60) & ((hour >= 1) & (hour <= 12) if spelling.half else hour < 24)
    )
    if spelling.half:
        hour = hour % 12 + 12 * (spelling.half == "p")
    zone_hour, zone_minute = parts.get("zone_hour", 0), parts.get("zone_minute", 0)
    real &= (zone_hour < 16) & (zone_minute < 60)
    minutes = hour * 60 + minute - (spelling.zone_sign or 0) * (zone_hour * 60 + zone_minute)
    clock = (minutes * 60 + second).astype(np.int64) * 1_000_000
    too_precise: Mask | bool = False
    if "fraction" in spelling.parts:
        digits = matrix[:, spelling.parts["fraction"]]
        clock += whole_numbers(digits[:, :6]) * 10 ** max(6 - digits.shape[1], 0)
        too_precise = np.asarray((digits[:, 6:] != ZERO).any(axis=1))
    return _Group(spelling, rows, dates, clock, real, too_precise)


def _dates(
    spelling: Spelling, parts: dict[str, Array], options: ReadOptions
) -> dict[str, tuple[Array, Mask]]:
    if spelling.layout == TIME_ONLY:
        return {}
    year = parts["year"]
    day = parts["day"] if "day" in parts else np.ones_like(year)
    month = parts["month"] if "month" in parts else np.full_like(year, spelling.named_month or 1)
    if spelling.layout != NUMERIC:
        readings = {spelling.layout: (year, month, day)}
    elif options.date_order == "ymd":
        readings = {"short ymd": (day, month, year)} if spelling.short_year else {}
    else:
        readings = {"dmy": (year, month, day), "mdy": (year, day, month)}
    if not spelling.short_year:
        return {style: _days(*reading) for style, reading in readings.items()}
    # Without `first_year` no style reads these. They are recognised, to say what is missing.
    first = options.first_year or 2000
    return {
        style if options.first_year else f"{style}?": _days(
            (year - first) % 100 + first, month, day
        )
        for style, (year, month, day) in readings.items()
    }


def _days(year: Array, month: Array, day: Array) -> tuple[Array, Mask]:
    index = year * 12 + month
    days = _MONTH_STARTS.take(index - 1, mode="clip") + day
    in_month = (day > 0) & (days <= _MONTH_STARTS.take(index, mode="clip"))
    return days - 1, in_month & (year > 0) & (month > 0) & (month <= 12)
