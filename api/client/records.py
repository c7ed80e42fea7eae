"""Python's records as JSON Lines, with what pandas and NumPy put in them."""

import math
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from itertools import islice
from typing import Any

import msgspec

from forebay.schemas.errors import UsageError

_RECORDS_AT_ONCE = 10_000
_PLAIN = frozenset({str, int, bool, type(None)})

_ENCODER = msgspec.json.Encoder(decimal_format="number")


def as_json_lines(records: Iterator[Any]) -> Iterator[bytes]:
    while some := list(islice(records, _RECORDS_AT_ONCE)):
        yield _encoded(_ENCODER.encode_lines, some)


def as_json(records: list[Any]) -> bytes:
    return _encoded(_ENCODER.encode, records)


def _encoded(encode: Callable[[Any], bytes], records: list[Any]) -> bytes:
    try:
        return encode(_plain(records))
    except TypeError as error:
        raise UsageError("invalid_source", f"A record cannot be sent: {error}.") from None


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {k: v if type(v) in _PLAIN else _plain(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, float):  # NaN is how pandas spells a missing number; JSON has no infinity
        return str(value) if math.isinf(value) else float(value)
    if isinstance(value, Decimal):
        return value if value.is_finite() else str(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if hasattr(value, "to_pytimedelta"):
        return value.isoformat() if value.nanoseconds else value.to_pytimedelta()
    if type(value).__module__ == "numpy":
        # As numbers, a date would be a bare count, and a short float would gain digits.
        is_float = value.dtype.kind == "f" and not value.ndim
        plain = (
            float(str(value))
            if is_float
            else (value.astype(str) if value.dtype.kind in "mM" else value).tolist()
        )
        return _plain(plain)
    return value
