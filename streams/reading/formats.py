"""Which reader a file gets. Its content decides, never its name."""

import re
from collections.abc import Iterable, Iterator

from msgspec import structs

from forebay.schemas.errors import FileError
from forebay.streams.reading.batch import Batch
from forebay.streams.reading.context import Context
from forebay.streams.reading.delimited import read_delimited
from forebay.streams.reading.sniffing import sniff
from forebay.streams.reading.stream import ByteStream
from forebay.streams.reading.text import SAMPLE_BYTES, Text

_SEP_LINE = re.compile(rb'"?sep=([^\r\nA-Za-z0-9"\x80-\xff\0])"?[,;\t]*(?:\r\n|\r|\n)', re.I)
_HTML = re.compile(rb"\s*(<!--.*?-->\s*)*<(!doctype html|html|head|body)\b", re.I | re.S)
_CONTROL_CODES = bytes([*range(0x09), *range(0x0E, 0x1B)])


def read_upload(pieces: Iterable[bytes], context: Context) -> Iterator[Batch]:
    """At least one batch, if only to tell the header."""
    return _read_text(ByteStream(pieces), context)


def _read_text(stream: ByteStream, context: Context) -> Iterator[Batch]:
    text = Text(stream, context)
    _refuse_other_content(text.sample(SAMPLE_BYTES)[0])
    options = context.options
    if declared := _SEP_LINE.match(text.data):
        options = options.over(structs.replace(options, delimiter=declared[1].decode()))
    text.skip_lines(max(options.skip_lines or 0, bool(declared)))
    dialect, _ = sniff(*text.lines_sample(SAMPLE_BYTES), options, context.usual)
    return read_delimited(text, dialect, context)


def _refuse_other_content(sample: bytes) -> None:
    if _HTML.match(sample):
        raise FileError(
            "html_page",
            "This is an HTML page, not data. A download may have saved an error or sign-in page.",
        )
    controls = len(sample) - len(sample.translate(None, _CONTROL_CODES))
    if sample.startswith(b"%PDF-") or controls > max(3, len(sample) // 25):
        raise FileError("binary_file", "This is a binary file of no format that Forebay reads.")
