"""The grammar of delimited text: what a field looks like, given its delimiter and quoting."""

import re
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from forebay.schemas.columns import Array

# A one-column file still needs a delimiter. Its values cannot hold this one: it is a control code.
NO_DELIMITER = "\x1f"


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    # Empty when quotes are escaped by doubling alone.
    escape: str = ""
    skip_space: bool = False

    @property
    def separator(self) -> str:
        return self.delimiter or NO_DELIMITER

    @property
    def is_standard(self) -> bool:
        """Whether pyarrow reads it as it stands."""
        return not (self.escape or self.skip_space)

    @cached_property
    def whole_line(self) -> str:
        """For RE2: a line that is one complete record."""
        field = self._field("*")
        return rf"(?s)^{field}(?:{_hex(self.separator)}{field})*(?:\r\n|\r|\n)?$"

    @cached_property
    def record(self) -> re.Pattern[bytes]:
        """A complete record, of however many lines."""
        return _compile(rf"{self._leading_fields}{self._field('*+')}(?:\r\n|\r|\n|\Z)")

    @cached_property
    def open_record(self) -> re.Pattern[bytes]:
        """A record that is still unfinished where the text ends."""
        endings = [rf"{self._padding}{_hex(self.quote)}{self._quoted_text('*+')}"] * bool(
            self.quote
        )
        endings += [rf"{self._field('*+')}(?<=[\r\n])"] * bool(self.escape)
        return _compile(rf"{self._leading_fields}(?:{'|'.join(endings)})\Z")

    def field_starts(self, record: bytes) -> list[int]:
        separator = self.separator.encode()
        return [match.start() for match in self._each_field.finditer(separator + record)]

    def cells(self, record: bytes) -> list[str]:
        """The values of one record. For headers and samples; pyarrow reads the rows."""
        text = record.rstrip(b"\r\n").decode(errors="replace")
        if self.is_standard and not (self.quote and self.quote in text):
            return text.split(self.separator)
        return list(map(self._value, self._every_field.findall(self.separator + text)))

    def field_counts(self, records: pa.Array) -> Array:
        if self.quote or self.escape:
            separator = _hex(self.separator)
            # Taking each field with the delimiter before it keeps the matches aligned.
            pattern = rf"(?s)(^|{separator}){self._field('*')}"
            records = pc.replace_substring_regex(records, pattern, r"\1")
        counts: Array = pc.count_substring(records, self.separator).to_numpy()
        return counts + 1

    def standardise(self, records: pa.Array) -> pa.Array:
        """Rewrite what pyarrow would misread."""
        if self.skip_space:
            pattern = rf"(?s)(^|{_hex(self.separator)}){self._field('*', group='(')}"
            records = pc.replace_substring_regex(
                records, pattern, r"\1\2\3" if self.quote else r"\1\2"
            )
        if self.escape:
            # pyarrow drops the escape before any character, which would turn C:\dir into C:dir.
            escape = _hex(self.escape)
            pattern = rf"({escape}[{self._escapable}])|({escape})"
            records = pc.replace_substring_regex(records, pattern, r"\1\2\2")
        return records

    def _value(self, text: str) -> str:
        text = text.lstrip(" ") if self.skip_space else text
        if self.quote and text.startswith(self.quote):
            text = text.rstrip(" ")[1:-1]
            if not self.escape:
                return text.replace(self.quote * 2, self.quote)
        return self._escaped.sub(lambda pair: pair[0][1], text) if self.escape else text

    @cached_property
    def _escaped(self) -> re.Pattern[str]:
        doubled = f"|{_hex(self.quote * 2)}" if self.quote else ""
        return re.compile(f"{_hex(self.escape)}[{self._escapable}]{doubled}")

    @cached_property
    def _every_field(self) -> re.Pattern[str]:
        return re.compile(f"{_hex(self.separator)}({self._field('*+')})", re.DOTALL)

    @property
    def _escapable(self) -> str:
        return _hex(self.separator + self.quote + self.escape + "\r\n")

    @property
    def _padding(self) -> str:
        return " *" if self.skip_space else ""

    @cached_property
    def _each_field(self) -> re.Pattern[bytes]:
        return _compile(self._every_field.pattern)

    @property
    def _leading_fields(self) -> str:
        return rf"(?:(?>{self._field('*+')}){_hex(self.separator)})*+"

    # `star` is possessive for Python, which would otherwise keep a way back for every byte.
    def _quoted_text(self, star: str) -> str:
        plain = rf"[^{_hex(self.quote + self.escape)}]{star}"
        pairs = _hex(self.quote * 2) + (f"|{_hex(self.escape)}." if self.escape else "")
        return rf"{plain}(?:(?:{pairs}){plain}){star}"

    def _field(self, star: str, group: str = "(?:") -> str:
        special = self.separator + self.escape + "\r\n"
        escaped = f"|{_hex(self.escape)}." if self.escape else ""
        not_first = special + self.quote + " " * self.skip_space
        bare = rf"(?:[^{_hex(not_first)}]{escaped})(?:[^{_hex(special)}]{escaped}){star}"
        forms = [f"{group}{bare})", ""]
        if self.quote:
            quote = _hex(self.quote)
            forms.insert(0, f"{group}{quote}{self._quoted_text(star)}{quote}){self._padding}")
        return f"{self._padding}(?:{'|'.join(forms)})"


def _hex(characters: str) -> str:
    return "".join(f"\\x{ord(character):02x}" for character in characters)


def _compile(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode(), re.DOTALL)
