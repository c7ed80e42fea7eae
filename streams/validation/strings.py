"""Text, which is kept as it was sent."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from forebay.schemas.columns import bytes_of, empty_as_null, to_mask
from forebay.schemas.table_schema import Field
from forebay.streams.validation.family import Converted, Cues, Family, Fault, Tally

_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"


class Strings(Family):
    def __init__(self, text: pa.Array, cues: Cues) -> None:
        if cues.options.trim:
            text = empty_as_null(pc.utf8_trim_whitespace(text))
        self._text = text
        self.tally = Counter()

    @classmethod
    def infer(cls, tally: Tally, style: str, field: Field) -> Field:
        return field

    def convert(self, field: Field, style: str, inferred: bool) -> Converted:
        data, _ = bytes_of(self._text)
        is_control = (data < 0x20) | (data == 0x7F)
        if is_control.any():
            is_control &= (data != 0x09) & (data != 0x0A) & (data != 0x0D)
        if not is_control.any():
            return Converted(self._text, [])
        rows = to_mask(pc.match_substring_regex(self._text, _CONTROL))
        return Converted(
            self._text, [Fault(rows, "control_character", "holds a control character")]
        )
