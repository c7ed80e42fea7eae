"""Typed columns and constants in a form that compares and computes exactly."""

import operator
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forebay.schemas.columns import (
    SAFE_DIGITS,
    Array,
    Mask,
    Shapes,
    bytes_of,
    present_in,
    steps,
    to_mask,
    whole_numbers,
)
from forebay.schemas.table_schema import Field, Scalar

_DAY = 86_400_000_000
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw] | dict[str, msgspec.Raw])
_KINDS = {"integer": "number", "year": "number", "any": "string"}
_COMPARISONS: dict[str, tuple[Callable[[Any, Any], Any], str]] = {
    "==": (operator.eq, "equal"),
    "!=": (operator.ne, "not_equal"),
    "<": (operator.lt, "less"),
    "<=": (operator.le, "less_equal"),
    ">": (operator.gt, "greater"),
    ">=": (operator.ge, "greater_equal"),
}


class Operand(NamedTuple):
    """A value for each row. A constant has a single one."""

    kind: str
    # Arrow for text and JSON. Otherwise NumPy: a number is data / 10**scale, a date counts days,
    # and a time counts microseconds. Numbers too long for 64 bits are Python's own integers.
    data: Any
    known: Mask = np.ones(1, bool)
    scale: int = 0
    # The field whose column it is.
    field: Field | None = None


def from_column(field: Field, column: pa.Array) -> Operand:
    kind, known = _KINDS.get(field.type, field.type), present_in(column)
    if field.type == "number":
        data, scale = _scaled(column)
        return Operand(kind, data, known, scale, field)
    if kind == "boolean":
        return Operand(kind, to_mask(column), known, field=field)
    if pa.types.is_string(column.type):
        return Operand(kind, column, known, field=field)
    counts = column.view(pa.int32() if kind == "date" else pa.int64())
    data = (counts.fill_null(0) if counts.null_count else counts).to_numpy()
    return Operand(kind, data.astype(np.int64, copy=False), known, field=field)


def _scaled(text: pa.Array) -> tuple[Array, int]:
    shapes = Shapes(text)
    parts = [shape.lstrip(b"-").partition(b".") for shape in shapes.distinct]
    scale = max((len(fraction) for _, _, fraction in parts), default=0)
    longest = max((len(whole) for whole, _, _ in parts), default=0)
    if longest + scale > SAFE_DIGITS or any(b"e" in shape.lower() for shape in shapes.distinct):
        return _from_decimals([Decimal(value or 0) for value in text.to_pylist()])
    data = np.zeros(len(text), np.int64)
    for number, rows, matrix in shapes.groups(shapes.distinct):
        shape = shapes.distinct[number]
        digits = matrix[:, [at for at, byte in enumerate(shape) if byte == ord("9")]]
        factor = 10 ** (scale - len(parts[number][2])) * (-1 if shape.startswith(b"-") else 1)
        data[rows] = whole_numbers(digits, np.int64) * factor
    return data, scale


def _from_decimals(values: list[Decimal]) -> tuple[Array, int]:
    scale = max(0, *(-int(value.as_tuple().exponent) for value in values))
    ratios = (value.as_integer_ratio() for value in values)
    return np.array([top * 10**scale // bottom for top, bottom in ratios], object), scale


def constant(value: Scalar | Decimal, kind: str, field: Field | None = None) -> Operand:
    """Raises ValueError unless the value is of the kind. A date is ISO 8601, or as its field's."""
    text = str(value)
    if kind == "string" and isinstance(value, str):
        return Operand(kind, pa.scalar(value))
    if kind == "boolean" and text.lower() in ("true", "false"):
        return Operand(kind, np.array([text.lower() == "true"]))
    try:
        if kind == "number" and abs((number := Decimal(text)).adjusted()) <= 1000:
            data, scale = _from_decimals([number])
            return Operand(kind, _narrowed(data), scale=scale)
        if kind in ("date", "time", "datetime") and isinstance(value, str):
            return Operand(kind, np.array([_count(_moment(value, kind, field), kind, field)]))
    except (ArithmeticError, TypeError, ValueError):
        pass
    raise ValueError(f"{text!r} is not a {kind}")


def _moment(text: str, kind: str, field: Field | None) -> datetime:
    if field and field.pattern:
        try:
            return datetime.strptime(text, field.pattern)
        except ValueError:
            pass
    if kind == "datetime":
        return datetime.fromisoformat(text)
    if kind == "date":
        return datetime.combine(date.fromisoformat(text), time())
    return datetime.combine(date.min, time.fromisoformat(text))


def _count(moment: datetime, kind: str, field: Field | None) -> int:
    zone = ZoneInfo(field.timezone) if field and field.timezone else UTC
    since = moment.replace(tzinfo=moment.tzinfo or zone) - datetime(1970, 1, 1, tzinfo=UTC)
    microseconds = since // timedelta(microseconds=1)
    return {"date": microseconds // _DAY, "time": microseconds % _DAY}.get(kind, microseconds)


def _narrowed(data: Array) -> Array:
    return data.astype(np.int64) if _magnitude(data) < 2**62 else data


def _magnitude(data: Array) -> int:
    return max(int(data.max(initial=0)), -int(data.min(initial=0)))


def _times(data: Array, factor: Array | int) -> Array:
    factors = np.array([factor], object) if isinstance(factor, int) else factor
    if max(_magnitude(data), 1) * max(_magnitude(factors), 1) < 2**62:
        return np.asarray(data.astype(np.int64, copy=False) * factors.astype(np.int64, copy=False))
    return np.asarray(data.astype(object) * factors.astype(object))


def _aligned(left: Operand, right: Operand) -> tuple[Array, Array, int]:
    scale = max(left.scale, right.scale)
    a, b = (
        each.data if each.scale == scale else _times(each.data, 10 ** (scale - each.scale))
        for each in (left, right)
    )
    return a, b, scale


def compare(symbol: str, left: Operand, right: Operand) -> Operand:
    if {left.kind, right.kind} == {"date", "datetime"}:
        left, right = (
            each._replace(kind="datetime", data=each.data * _DAY) if each.kind == "date" else each
            for each in (left, right)
        )
    if left.kind != right.kind or left.kind in ("object", "array", "json", "duration"):
        raise ValueError(f"a {left.kind} cannot be compared with a {right.kind}")
    numpy_way, arrow_way = _COMPARISONS[symbol]
    if left.kind == "string":
        outcome = pc.call_function(arrow_way, [left.data, right.data])
        data = np.array([outcome.as_py()]) if isinstance(outcome, pa.Scalar) else to_mask(outcome)
    else:
        data = numpy_way(*_aligned(left, right)[:2]).astype(bool, copy=False)
    return Operand("boolean", data, left.known & right.known)


def is_among(operand: Operand, choices: list[Operand]) -> Operand:
    if operand.kind == "string" and isinstance(operand.data, pa.Array):
        if any(not isinstance(choice.data, pa.Scalar) for choice in choices):
            raise ValueError("a list holds constants of one type")
        allowed = pa.array([choice.data.as_py() for choice in choices], pa.string())
        return Operand("boolean", to_mask(pc.is_in(operand.data, allowed)), operand.known)
    found = np.zeros(len(operand.known), bool)
    for choice in choices:
        found = found | compare("==", operand, choice).data
    return Operand("boolean", found, operand.known)


def calculate(symbol: str, left: Operand, right: Operand) -> Operand:
    known, kinds = left.known & right.known, (left.kind, right.kind)
    if kinds == ("number", "number") and symbol == "*":
        return Operand("number", _times(left.data, right.data), known, left.scale + right.scale)
    whole_days = right.field.type != "number" if right.field else right.scale == 0
    if kinds == ("number", "number") or (kinds, symbol) == (("date", "date"), "-"):
        kind = "number"
    elif kinds == ("date", "number") and symbol != "*" and whole_days:
        kind = "date"
    else:
        raise ValueError(f"a {left.kind} and a {right.kind} cannot be joined by {symbol}")
    a, b, scale = _aligned(left, right)
    # Multiplying leaves room for the carry, in Python's integers if need be.
    a, b = _times(a, 1), _times(b, 1 if symbol == "+" else -1)
    return Operand(kind, a + b, known, scale)


def matches(operand: Operand, pattern: str) -> Operand:
    """Whether the whole text matches. RE2 takes linear time, whatever the pattern."""
    if not isinstance(operand.data, pa.Array) or operand.kind != "string":
        raise ValueError("only a text field can match a pattern")
    try:
        pc.match_substring_regex(
            pa.array([""]), pattern
        )  # alone, so that it cannot close the group
        found = pc.match_substring_regex(operand.data, f"^(?:{pattern})$")
    except pa.ArrowInvalid as error:
        raise ValueError(f"the pattern {pattern!r} is not supported: {error}") from None
    return Operand("boolean", to_mask(found), operand.known)


def length(operand: Operand) -> Operand:
    if operand.kind in ("object", "array"):
        sizes = [len(_ITEMS.decode(value)) if value else 0 for value in operand.data.to_pylist()]
        return Operand("number", np.array(sizes, np.int64), operand.known)
    if operand.kind != "string" or not isinstance(operand.data, pa.Array):
        raise ValueError("only a text field has a length")
    data, offsets = bytes_of(operand.data)
    is_ascii = not len(data) or data.max() < 0x80
    sizes_array = (
        steps(offsets) if is_ascii else pc.utf8_length(operand.data).fill_null(0).to_numpy()
    )
    return Operand("number", sizes_array.astype(np.int64), operand.known)
