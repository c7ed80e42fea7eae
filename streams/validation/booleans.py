"""True and false, in their usual spellings."""

from collections import Counter

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from forebay.schemas.table_schema import Field
from forebay.streams.validation.family import (
    UNREAD,
    VALUES,
    Converted,
    Cues,
    Family,
    Fault,
    Tally,
    is_null,
)

# One word of these pairs is enough to infer a boolean.
_PLAIN = [("true", "false"), ("wahr", "falsch"), ("vrai", "faux"), ("verdadero", "falso")]
# These need both: a column of F alone is a sex, one of NO is Norway.
_PAIRED = [("yes", "no"), ("y", "n"), ("t", "f"), ("ja", "nein"), ("oui", "non")]
_DECLARED_ONLY = [("1", "0"), ("on", "off")]
_MEANINGS = {
    word: word == true
    for true, false in _PLAIN + _PAIRED + _DECLARED_ONLY
    for word in (true, false)
}


class Booleans(Family):
    def __init__(self, text: pa.Array, cues: Cues) -> None:
        encoded = text.fill_null("").dictionary_encode()
        self._index = encoded.indices.to_numpy()
        self._words: list[str | None] = [
            None if is_null(word.encode()) else word.strip().lower()
            for word in encoded.dictionary.to_pylist()
        ]
        self.tally = Counter()
        for word, count in zip(self._words, np.bincount(self._index).tolist(), strict=True):
            if word is not None:
                self.tally.update({VALUES: count, word if word in _MEANINGS else UNREAD: count})

    @classmethod
    def infer(cls, tally: Tally, style: str, field: Field) -> Field | None:
        for true, false in _PLAIN + _PAIRED:
            enough = (true, false) in _PLAIN or (tally[true] and tally[false])
            if enough and tally[true] + tally[false] == tally[VALUES]:
                return replace(field, type="boolean")
        return None

    def convert(self, field: Field, style: str, inferred: bool) -> Converted:
        meanings = pa.array([_MEANINGS.get(word or "") for word in self._words], pa.bool_())
        unread = np.array(
            [word is not None and word not in _MEANINGS for word in self._words], bool
        )
        fault = Fault(unread[self._index], "not_a_boolean", "is not true or false")
        return Converted(meanings.take(self._index), [fault])
