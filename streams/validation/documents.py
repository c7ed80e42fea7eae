"""JSON objects and arrays, which become jsonb."""

from collections import Counter

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from forebay.schemas.columns import keep_only, present_in, to_mask
from forebay.schemas.table_schema import Field
from forebay.streams.validation.family import (
    UNREAD,
    VALUES,
    Converted,
    Cues,
    Family,
    Fault,
    Tally,
)

_SYNTAX = msgspec.json.Decoder(msgspec.Raw)
_STRING = r'"(?:[^"\\]|\\.)*"'
# Valid JSON that PostgreSQL refuses: NUL, and exponents past what numeric holds.
_UNSTORABLE = rf'^(?:[^\\]|\\.)*?\\u0000|^(?:[^"]|{_STRING})*\d[eE][-+]?\d{{5}}'


class Documents(Family):
    def __init__(self, text: pa.Array, cues: Cues) -> None:
        self._text = text
        self._valid = np.array(list(map(_is_json, text.to_pylist())), bool)
        self._unstorable = to_mask(pc.match_substring_regex(text, f"(?s){_UNSTORABLE}"))
        stripped = pc.ascii_ltrim_whitespace(text)
        self._kinds = {
            "object": to_mask(pc.starts_with(stripped, "{")),
            "array": to_mask(pc.starts_with(stripped, "[")),
        }
        values = len(text) - text.null_count
        self.tally = Counter({kind: int(rows.sum()) for kind, rows in self._kinds.items()})
        self.tally.update({VALUES: values, UNREAD: values - int(self._valid.sum())})

    @classmethod
    def infer(cls, tally: Tally, style: str, field: Field) -> Field | None:
        if tally["object"] and tally["array"]:
            return replace(field, type="json")
        return replace(field, type="object" if tally["object"] else "array")

    def convert(self, field: Field, style: str, inferred: bool) -> Converted:
        fits = self._valid & self._kinds.get(field.type, True)
        noun = "JSON" if field.type == "json" else f"a JSON {field.type}"
        faults = [
            Fault(present_in(self._text) & ~fits, "not_json", f"is not {noun}"),
            Fault(fits & self._unstorable, "not_storable", "holds what jsonb cannot, such as NUL"),
        ]
        return Converted(keep_only(self._text, fits), faults)


def _is_json(text: str | None) -> bool:
    try:
        return text is not None and bool(_SYNTAX.decode(text))
    except (msgspec.DecodeError, RecursionError):
        return False
