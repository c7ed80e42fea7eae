"""JSON arrays and JSON Lines. Keys become columns, and nested values stay JSON."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forebay.schemas.columns import Array
from forebay.schemas.errors import FileError
from forebay.schemas.options import Format, ReadOptions
from forebay.streams.reading.batch import BadRow, Batch, Place
from forebay.streams.reading.context import Context, excerpt
from forebay.streams.reading.json_columns import (
    MEMBERS,
    STRING,
    Keys,
    RawColumn,
    Values,
    absent_column,
    raw_columns,
    value_spans,
)
from forebay.streams.reading.json_records import (
    ObjectSplitter,
    Spans,
    brackets,
    member_count,
    split_lines,
)
from forebay.streams.reading.json_uniform import uniform_columns
from forebay.streams.reading.text import SAMPLE_BYTES, Block, Text, line_bounds, undecodable

_ARRAY = re.compile(rb"\s*\[(?=\s*(?:\{\s*[\"}]|\]\s*$|\[|[-\d\"][^\]]*,[^\]]*\]\s*$))")
_OBJECT = re.compile(rb"\s*\{\s*(?:\}|%b\s*:)" % STRING)
# What APIs return: the records under the first key, or under a usual one after a few facts.
_ENVELOPE = re.compile(
    rb"\s*\{\s*(?:(?P<first>%b)|(?P<before>(?:%b\s*:\s*(?:%b|[-+.\w]+|\{[^{}]*\})\s*,\s*)+)"
    rb'(?P<usual>"(?:data|items|records|results|rows|value)"))\s*:\s*\[(?=\s*\{)'
    % (STRING, STRING, STRING)
)


def json_format(sample: bytes) -> Format | None:
    lines = [line for line in map(bytes.strip, sample.splitlines()[:20]) if line]
    whole = sum(bool(_OBJECT.match(line)) and line.endswith(b"}") for line in lines)
    if _ARRAY.match(sample):
        return "json"
    if 2 * whole >= len(lines) > 1 and (lines[0] != b"{" and not _ENVELOPE.fullmatch(lines[0])):
        return "jsonl"
    if not _OBJECT.match(sample):
        return None
    return "jsonl" if whole == len(lines) and not _ENVELOPE.match(sample) else "json"


def read_json(text: Text, kind: Format, context: Context) -> Iterator[Batch]:
    split: Callable[[bytes, bool], Spans] = split_lines
    envelope = None
    if kind == "json":
        sample, _ = text.sample(SAMPLE_BYTES)
        envelope = _ENVELOPE.match(sample)
        if envelope and context.is_field and context.is_field(_key_of(envelope)):
            envelope = None
        if opening := envelope or re.match(rb"\s*\[", sample):
            text.take(opening.end(), len(line_bounds(opening[0], final=False)) - 1)
        split = ObjectSplitter(bool(opening), context)
    reader, next_line = _Reader(context), 0
    for data, final in text.windows(lambda: len(reader.keys.names)):
        spans = split(data, final)
        text.check_sizes(spans.ends - spans.starts, spans.lines)
        # Records that share a line are numbered on from it, so that `_line` keeps their order.
        steps = np.arange(len(spans.lines))
        lines = (
            np.maximum.accumulate(np.maximum(text.line + spans.lines - steps, next_line)) + steps
        )
        next_line = int(lines[-1]) + 1 if len(lines) else next_line
        batch = reader.batch(text, spans, lines, ReadOptions(format=kind))
        text.take(spans.taken, spans.lines_taken)
        yield batch
        if spans.closed:
            _check_rest(text, envelope, context)
            break
    context.line = max(context.line + bool(text.data), next_line)
    context.offset += len(text.data)


def _key_of(envelope: re.Match[bytes]) -> str:
    return (envelope["first"] or envelope["usual"])[1:-1].decode(errors="replace")


def _check_rest(text: Text, envelope: re.Match[bytes] | None, context: Context) -> None:
    rest, final = text.sample(context.settings.max_record_bytes)
    if envelope and final and len(depths := brackets(rest)[1]) and depths[-1] == -1 <= depths.min():
        others = envelope["before"] or rest.strip() != b"}"
        left_out = "; the rest of the outer object was not loaded" if others else ""
        if (depths < 0).sum() == 1:
            context.warn(
                f"The records were taken from the key {excerpt(_key_of(envelope))}{left_out}."
            )
            return
    if rest.strip(b"` \t\r\n") or envelope:
        raise FileError(
            "invalid_json",
            f"The array of records ends on line {text.line:,}, but the JSON does not end there. "
            "If each line is a record, set `format=jsonl`.",
        )


@dataclass
class _Origin:
    block: Block
    spans: Spans
    keys: tuple[str, ...]

    def locate(self, record: int) -> Place:
        start, end = int(self.spans.starts[record]), int(self.spans.ends[record])
        values = cache(lambda: value_spans(self.block.data[start:end]))

        def field_offset(column: int) -> int:
            return self.block.offset_of(start + values().get(self.keys[column], (0, 0))[0])

        return Place(self.block.offset_of(start), self.block.text(start, end), field_offset)


class _Reader:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.keys = Keys(context)

    def batch(self, text: Text, spans: Spans, lines: Array, options: ReadOptions) -> Batch:
        block = text.block()
        bounds = np.column_stack((spans.starts, spans.ends)).reshape(-1)
        broken = undecodable(block.data, bounds)[::2] if len(bounds) else np.zeros(0, bool)
        faults = dict.fromkeys(
            np.flatnonzero(broken).tolist(), ("invalid_encoding", block.undecodable_message())
        )
        try:
            raw = self._columns(block, spans, options, faults)
        except RecursionError:
            raise self._too_deep() from None
        columns = [column.decoded() for column in raw]
        self._check_depth(raw)
        records = np.delete(np.arange(len(lines)), list(faults))
        return Batch(
            source=self._context.source(options, text.encoding),
            header=tuple(self.keys.names),
            columns=columns,
            lines=lines[records],
            records=records,
            origin=_Origin(block, spans, tuple(self.keys.names)),
            bad=[BadRow(int(lines[n]), n, *fault, []) for n, fault in sorted(faults.items())],
            nested=frozenset(n for n, column in enumerate(raw) if column.is_nested),
            native=frozenset(n for n, column in enumerate(raw) if column.has_numbers),
            point_likely=True,
        )

    def _columns(
        self, block: Block, spans: Spans, options: ReadOptions, faults: dict[int, tuple[str, str]]
    ) -> list[RawColumn]:
        """By the fastest way that works. The slowest adds the broken records to `faults`."""
        rows: list[Values] | None = None
        if len(spans.starts) and not faults:
            if found := uniform_columns(block.data, spans):
                self.keys.learn([found])
                absent = absent_column(len(spans.starts))
                return [found.get(name, absent) for name in self.keys.names]
            rows = self._all_at_once(block, spans, options)
        if rows is not None:
            columns = raw_columns(rows, len(self.keys.names))
            if member_count(block.data[: spans.ends[-1]]) == sum(
                column.members for column in columns
            ):
                return columns
        return raw_columns(self._one_by_one(block, spans, faults), len(self.keys.names))

    def _all_at_once(self, block: Block, spans: Spans, options: ReadOptions) -> list[Values] | None:
        """All records in one call, if each is plainly one object."""
        text = memoryview(block.data)[spans.starts[0] : spans.ends[-1]]
        if options.format == "json":
            rows = self.keys.decode_all(b"[" + text + b"]")
        else:
            array = np.frombuffer(block.data, np.uint8)
            last = np.maximum.reduce([array.take(spans.ends - n, mode="clip") for n in (1, 2, 3)])
            if not ((array[spans.starts] == ord("{")) & (last == ord("}"))).all():
                return None
            rows = self.keys.decode_all(text)
        return rows if rows is not None and len(rows) == len(spans.starts) else None

    def _one_by_one(
        self, block: Block, spans: Spans, faults: dict[int, tuple[str, str]]
    ) -> list[Values]:
        objects, texts = {}, {}
        for record, (start, end) in enumerate(
            zip(spans.starts.tolist(), spans.ends.tolist(), strict=True)
        ):
            try:
                if record not in faults:
                    objects[record] = MEMBERS.decode(text := block.data[start:end])
                    texts[record] = text
            except msgspec.ValidationError:
                faults[record] = ("not_an_object", "the record is not a JSON object")
            except msgspec.DecodeError as error:
                faults[record] = ("invalid_json", str(error))
        if member_count(b"".join(texts.values())) != sum(map(len, objects.values())):
            for record, text in texts.items():
                if objects[record] and not value_spans(text):
                    faults[record] = ("repeated_json_key", "the object has the same key twice")
                    del objects[record]
        self.keys.learn(objects.values())
        return list(map(self.keys.values_of, objects.values()))

    def _check_depth(self, columns: list[RawColumn]) -> None:
        limit = self._context.settings.max_json_depth
        for text, first_bytes in columns:
            if (is_nested := first_bytes | 0x20 == ord("{")).any():
                nested = text.filter(pa.array(is_nested))
                openings = pc.add(pc.count_substring(nested, "{"), pc.count_substring(nested, "["))
                for value in nested.filter(pc.greater_equal(openings, limit)).to_pylist():
                    if brackets(value)[1].max() >= limit:
                        raise self._too_deep()

    def _too_deep(self) -> FileError:
        return FileError(
            "json_too_deep",
            f"The JSON is nested more than {self._context.settings.max_json_depth} deep "
            "(FOREBAY_MAX_JSON_DEPTH).",
        )
