"""JSON arrays and JSON Lines. Keys become columns, and nested values stay JSON."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forebay.schemas.columns import Array, to_mask
from forebay.schemas.errors import FileError
from forebay.schemas.options import Format, ReadOptions
from forebay.streams.reading.batch import BadRow, Batch, Place
from forebay.streams.reading.context import Context, excerpt
from forebay.streams.reading.json_columns import MEMBERS, Keys, Values, to_columns
from forebay.streams.reading.json_records import ObjectSplitter, Spans, brackets, split_lines
from forebay.streams.reading.text import SAMPLE_BYTES, Block, Text, line_bounds, undecodable

_STRING = rb'"(?:[^"\\]|\\.)*+"'
_ARRAY = re.compile(rb"\s*\[(?=\s*(?:\{\s*[\"}]|\]\s*$|\[|[-\d\"][^\]]*,[^\]]*\]\s*$))")
_OBJECT = re.compile(rb"\s*\{\s*(?:\}|%b\s*:)" % _STRING)
# What APIs return: the records under the first key, or under a usual one after a few facts.
_ENVELOPE = re.compile(
    rb"\s*\{\s*(?:(?P<first>%b)|(?P<before>(?:%b\s*:\s*(?:%b|[-+.\w]+|\{[^{}]*\})\s*,\s*)+)"
    rb'(?P<usual>"(?:data|items|records|results|rows|value)"))\s*:\s*\[(?=\s*\{)'
    % (_STRING, _STRING, _STRING)
)
_KEY = re.compile(rb"(%b)\s*:\s*" % _STRING)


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
        if opening := envelope or re.match(rb"\s*\[", sample):
            text.take(opening.end(), len(line_bounds(opening[0], final=False)) - 1)
        split = ObjectSplitter(bool(opening), context)
    reader = _Reader(context)
    for data, final in text.windows(lambda: len(reader.keys.names)):
        spans = split(data, final)
        text.check_sizes(spans.ends - spans.starts, spans.lines)
        batch = reader.batch(text, spans, text.line + spans.lines, ReadOptions(format=kind))
        text.take(spans.taken, spans.lines_taken)
        yield batch
        if spans.closed:
            _check_rest(text, envelope, context)
            return


def _check_rest(text: Text, envelope: re.Match[bytes] | None, context: Context) -> None:
    rest, final = text.sample(context.settings.max_record_bytes)
    if envelope and final and len(depths := brackets(rest)[1]) and depths[-1] == -1 <= depths.min():
        key = (envelope["first"] or envelope["usual"]).decode(errors="replace")
        others = envelope["before"] or rest.strip() != b"}"
        left_out = "; the rest of the outer object was not loaded" if others else ""
        if (depths < 0).sum() == 1:
            context.warn(f"The records were taken from the key {excerpt(key[1:-1])}{left_out}.")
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
        offset, data = self.block.offset_of(start), self.block.data[start:end]
        places: dict[str, int] = {}
        try:
            members, position = MEMBERS.decode(data), 0
            while key := _KEY.search(data, position):
                name = msgspec.json.decode(key[1])
                places[name] = self.block.offset_of(start + key.end())
                position = key.end() + len(members[name])
        except (ValueError, KeyError):
            pass  # a bad row, or a repeated key: the record's own offset must do
        return Place(
            offset, self.block.text(start, end), [places.get(k, offset) for k in self.keys]
        )


class _Reader:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.keys = Keys(context)

    def batch(self, text: Text, spans: Spans, lines: Array, options: ReadOptions) -> Batch:
        block = text.block()
        bounds = np.column_stack((spans.starts, spans.ends)).reshape(-1)
        broken = undecodable(block.data, bounds)[::2] if len(bounds) else np.zeros(0, bool)
        try:
            rows = None if broken.any() else self._quickly(block, spans, options)
            faults = dict.fromkeys(
                np.flatnonzero(broken).tolist(), ("invalid_encoding", block.undecodable_message())
            )
            rows = self._one_by_one(block, spans, faults) if rows is None else rows
        except RecursionError:
            raise self._too_deep() from None
        columns, nested = to_columns(rows, len(self.keys.names))
        self._check_depth(columns)
        records = np.delete(np.arange(len(lines)), list(faults))
        return Batch(
            source=self._context.source(options, text.encoding),
            header=tuple(self.keys.names),
            columns=columns,
            lines=lines[records],
            records=records,
            origin=_Origin(block, spans, tuple(self.keys.names)),
            bad=[BadRow(int(lines[n]), n, *fault, []) for n, fault in sorted(faults.items())],
            nested=nested,
            point="certain",
        )

    def _quickly(self, block: Block, spans: Spans, options: ReadOptions) -> list[Values] | None:
        """All records in one call, if each is plainly one object."""
        if not len(spans.starts):
            return []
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
        objects = []
        view = memoryview(block.data)
        for record, (start, end) in enumerate(
            zip(spans.starts.tolist(), spans.ends.tolist(), strict=True)
        ):
            try:
                if record not in faults:
                    objects.append(MEMBERS.decode(view[start:end]))
            except msgspec.ValidationError:
                faults[record] = ("not_an_object", "the record is not a JSON object")
            except msgspec.DecodeError as error:
                faults[record] = ("invalid_json", str(error))
        self.keys.learn(objects)
        return list(map(self.keys.values_of, objects))

    def _check_depth(self, columns: list[pa.Array]) -> None:
        limit = self._context.settings.max_json_depth
        for column in columns:
            if (
                column.nbytes > 2 * limit
                and (pc.max(pc.binary_length(column)).as_py() or 0) >= 2 * limit
            ):
                nested = column.filter(
                    pa.array(to_mask(pc.match_substring_regex(column, r"^[\[{]")))
                )
                openings = pc.add(pc.count_substring(nested, "{"), pc.count_substring(nested, "["))
                for value in nested.filter(pc.greater_equal(openings, limit)).to_pylist():
                    if brackets(value.encode())[1].max() >= limit:
                        raise self._too_deep()

    def _too_deep(self) -> FileError:
        return FileError(
            "json_too_deep",
            f"The JSON is nested more than {self._context.settings.max_json_depth} deep "
            "(FOREBAY_MAX_JSON_DEPTH).",
        )
