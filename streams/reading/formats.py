"""Which reader a file gets. Its content decides, never its name."""

import re
from collections.abc import Generator, Iterable, Iterator

from msgspec import structs

from forebay.schemas.errors import NotDataError
from forebay.schemas.options import ReadOptions, parse_spans
from forebay.streams.reading.batch import Batch
from forebay.streams.reading.context import Context, excerpt
from forebay.streams.reading.delimited import read_delimited
from forebay.streams.reading.dialect import Dialect
from forebay.streams.reading.fixed import read_fixed
from forebay.streams.reading.fixed_layout import Layout, find_layout
from forebay.streams.reading.json_text import json_format, read_json
from forebay.streams.reading.parquet import read_parquet
from forebay.streams.reading.sniffing import sniff
from forebay.streams.reading.stream import ByteStream
from forebay.streams.reading.text import SAMPLE_BYTES, Text, line_bounds
from forebay.streams.reading.unpacking.members import members
from forebay.streams.reading.unpacking.spool import spool
from forebay.streams.reading.workbook import read_workbook

# Any zip that unpacking leaves whole is a workbook. The other is the container of the old .xls.
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")
_PARQUET = re.compile(rb"PAR1[\x00-\x08\x0e-\x1f]")
_SEP_LINE = re.compile(rb'"?sep=([^\r\nA-Za-z0-9"\x80-\xff\0])"?[,;\t]*(?:\r\n|\r|\n)', re.I)
_REMARKS = re.compile(rb"\A(?:\s*(?:#|//|```)[^\r\n]*(?:\r\n|\r|\n))+")
_MARKUP = re.compile(rb"\s*(<!--.*?-->\s*)*<(\?xml|!doctype|html|head|body|h1>|table)", re.I | re.S)
_CONTROL_CODES = bytes([0x00, *range(0x02, 0x09), *range(0x0E, 0x1A)])
# Columns that are seldom filled only show in a long sample.
_LAYOUT_SAMPLE_BYTES = 1 << 20


def read_upload(pieces: Iterable[bytes], context: Context) -> Generator[Batch]:
    """At least one batch, if only to tell the header."""
    not_data: NotDataError | None = None
    found = False
    for stream in members(ByteStream(pieces), context):
        context.first_line = context.line
        try:
            yield from _read_file(stream, context)
            found = True
        except NotDataError as error:
            if context.member is None:
                raise
            context.warn(f"Not read. {error.message}")
            not_data = error
    if not found:
        raise not_data or context.no_table()


def _read_file(stream: ByteStream, context: Context) -> Iterator[Batch]:
    head, declared = stream.peek(8), (context.known or context.options).format
    is_parquet = declared == "parquet" or (not declared and _PARQUET.match(head))
    if is_parquet or declared == "xlsx" or (not declared and head.startswith(_WORKBOOK)):
        with spool(stream) as file:
            yield from (read_parquet if is_parquet else read_workbook)(file, context)
        context.offset += 1  # past the last row's number, for the next member
    else:
        yield from _read_text(Text(stream, context), context)


def _read_text(text: Text, context: Context) -> Iterator[Batch]:
    options = context.options
    _refuse_other_content(text.sample(SAMPLE_BYTES)[0])
    if sep := _SEP_LINE.match(text.data):
        options = options.over(structs.replace(options, delimiter=sep[1].decode()))
    text.skip_lines(max(options.skip_lines or 0, bool(sep)))
    sample, final = text.lines_sample(SAMPLE_BYTES)

    remarks = b"".join(_REMARKS.findall(sample, 0, SAMPLE_BYTES)[:1])
    known = context.known
    if known and known.format == "delimited":
        marks = (known.delimiter or "", known.quote or "", known.escape or "")
        return read_delimited(text, Dialect(*marks, bool(known.skip_space)), context)
    options = known or options
    kind = options.format or ("fixed" if options.spans else None)
    if kind is None and options.delimiter is None:
        kind = json_format(sample[len(remarks) :])
    if kind in ("json", "jsonl"):
        if remarks:
            shown = excerpt(remarks.decode(errors="replace"))
            context.warn(f"The lines above the JSON were not loaded: {shown}")
            text.skip_lines(len(remarks.splitlines()))
        return read_json(text, kind, context)
    if kind == "fixed":
        declared = options.spans and Layout(parse_spans(options.spans))
        if layout := declared or _layout(text, _LAYOUT_SAMPLE_BYTES, surely=True):
            return read_fixed(text, layout, context)
        raise context.no_table()
    first_line = re.split(rb"[\r\n]", sample, maxsplit=1)[0].decode(errors="replace")
    only_field = context.field_count == 1 and context.is_field and context.is_field(first_line)
    if only_field and options.delimiter is None and not re.search(r"[,;|\t]", first_line):
        options = structs.replace(options, delimiter="")
    dialect, fit = sniff(sample, final, options, context.usual)
    if kind is None and _may_be_fixed(sample, dialect, fit, options):
        layout = _layout(text, SAMPLE_BYTES) and _layout(text, _LAYOUT_SAMPLE_BYTES)
        if layout:
            return read_fixed(text, layout, context)
    if options.delimiter is None and not dialect.delimiter and re.search(r"[,;|\t:¦~]", first_line):
        context.warn("The file was read as one column. If it has more, set `delimiter`.")
    elif options.delimiter is None and not dialect.delimiter and "\xa0\xa0" in first_line:
        context.warn(
            "The file was read as one column. If no-break spaces align its columns, replace them "
            "with plain ones."
        )
    return read_delimited(text, dialect, context)


def _may_be_fixed(sample: bytes, dialect: Dialect, fit: float, options: ReadOptions) -> bool:
    if options.delimiter is not None or b"  " not in sample:
        return False
    # Decimal commas, or commas in names, can make aligned columns look delimited.
    by_chance = dialect.delimiter == "," and (
        not re.search(rb"\D,|,\D", sample)
        or re.match(rb"\s*[^,\r\n]*\S  +\S[^,\r\n]*[\r\n]", sample)
    )
    return fit < 0.5 or bool(by_chance)


def _layout(text: Text, size: int, *, surely: bool = False) -> Layout | None:
    sample, final = text.lines_sample(size)
    whole_lines = sample[: line_bounds(sample, final)[-1]].splitlines()
    return find_layout([line.decode(errors="replace") for line in whole_lines], surely=surely)


def _refuse_other_content(sample: bytes) -> None:
    if _MARKUP.match(sample):
        raise NotDataError(
            "html_page",
            "This is an HTML or XML page, not a table. A download may have saved an error page.",
        )
    controls = len(sample) - len(sample.translate(None, _CONTROL_CODES))
    if sample.startswith(b"%PDF-") or controls > max(3, len(sample) // 25):
        raise NotDataError("binary_file", "This is a binary file of no format that Forebay reads.")
