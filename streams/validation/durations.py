"""ISO 8601 durations. They stay text until they are encoded as intervals."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from forebay.schemas.columns import keep_only, present_in, to_mask
from forebay.schemas.table_schema import DURATION, Field
from forebay.streams.validation.family import NULL_MARKERS, Converted, Cues, Family, Fault, Tally


class Durations(Family):
    def __init__(self, text: pa.Array, cues: Cues) -> None:
        self._text = text
        self.tally = Counter()

    @classmethod
    def infer(cls, tally: Tally, style: str, field: Field) -> None:
        return None

    def convert(self, field: Field, style: str, inferred: bool) -> Converted:
        text = pc.ascii_trim_whitespace(self._text)
        has_part = ~(to_mask(pc.ends_with(text, "P")) | to_mask(pc.ends_with(text, "T")))
        read = to_mask(pc.match_substring_regex(text, DURATION)) & has_part
        markers = pa.array([marker.decode() for marker in NULL_MARKERS])
        unread = present_in(text) & ~read & ~to_mask(pc.is_in(pc.ascii_lower(text), markers))
        fault = Fault(unread, "not_a_duration", "is not a duration such as P1DT2H30M")
        return Converted(keep_only(text, read), [fault])
