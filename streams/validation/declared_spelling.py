"""What a field declares about its spelling, applied before its family reads the text."""

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from forebay.schemas.columns import keep_only, present_in, to_mask
from forebay.schemas.options import DecimalMark, ReadOptions
from forebay.schemas.table_schema import Field, Schema, values_of
from forebay.streams.reading.batch import Batch
from forebay.streams.validation.family import Cues

# Table Schema's own, for a field that lists only the one kind.
_TRUE, _FALSE = ("true", "True", "TRUE", "1"), ("false", "False", "FALSE", "0")
# No family reads this.
_UNREADABLE = "?"


class Spelling:
    def __init__(self, schema: Schema | None, options: ReadOptions) -> None:
        self._markers = schema.missing_values if schema else None
        self._options = options

    def missing_values(self, field: Field) -> list[str] | None:
        markers = self._markers if field.missing_values is None else field.missing_values
        return None if markers is None else values_of(markers)

    def text_of(self, field: Field, batch: Batch, position: int | None) -> tuple[pa.Array, Cues]:
        """What the field's family reads. `position` is the file's column, if it has one for it."""
        options = options_for(field, self._options)
        cues = Cues(options, "likely" if batch.point_likely else "unknown", field.pattern)
        if position is None:
            return pa.nulls(len(batch), pa.string()), cues
        text = _respelled(batch.columns[position], field, self.missing_values(field))
        return text, cues._replace(point="certain") if position in batch.native else cues


def options_for(field: Field, options: ReadOptions) -> ReadOptions:
    mark: DecimalMark | None = None
    if field.decimal_char or field.group_char:
        is_comma = field.decimal_char == "," or (field.group_char == "." and not field.decimal_char)
        mark = "," if is_comma else "."
    return replace(options, decimal=mark) if mark else options


def _respelled(text: pa.Array, field: Field, missing: list[str] | None) -> pa.Array:
    """`missing` is the field's `missingValues`, if it or its schema has them."""
    if missing is not None:
        if "" not in missing:
            text = text.fill_null("")
        if markers := list(filter(None, missing)):
            text = keep_only(text, ~to_mask(pc.is_in(text, pa.array(markers))))
    if field.true_values is not None or field.false_values is not None:
        true = _TRUE if field.true_values is None else field.true_values
        false = _FALSE if field.false_values is None else field.false_values
        words = pa.array([*["true"] * len(true), *["false"] * len(false), _UNREADABLE])
        listed = pc.index_in(pc.utf8_trim_whitespace(text), pa.array([*true, *false], pa.string()))
        text = keep_only(words.take(listed.fill_null(len(words) - 1)), present_in(text))
    if field.bare_number is False:
        text = pc.replace_substring_regex(text, r"^[^\d+\-.,]*(.*\d)\D*$", r"\1")
    # Numbers reads the usual marks itself, and checks that they stand in the right places.
    if field.group_char and field.group_char not in ".,' ":
        text = pc.replace_substring(text, field.group_char, "")
    if field.decimal_char and field.decimal_char not in ".,":
        text = pc.replace_substring(text, ".", "" if field.group_char == "." else _UNREADABLE)
        text = pc.replace_substring(text, field.decimal_char, ".")
    return text
