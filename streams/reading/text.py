"""A moving window of UTF-8 on a file in any encoding, which knows its place in the file's bytes."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from forebay.schemas.columns import Array, Mask, from_bytes, to_mask
from forebay.schemas.options import RowDelimiter
from forebay.streams.reading.batch import rows_per_batch
from forebay.streams.reading.context import Context
from forebay.streams.reading.encoding import EBCDIC, detect_encoding
from forebay.streams.reading.stream import ByteStream

SAMPLE_BYTES = 64 << 10
WINDOW_STEP = 16 << 10
_WINDOW_BYTES = 6 << 20
LF, CR = ord("\n"), ord("\r")

_UNDECODABLE = re.compile("[\udc00-\udcff]")
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_VALID_UTF8 = (
    r"^(?:[\x00-\x7f]|[\xc2-\xdf][\x80-\xbf]"
    r"|(?:\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xed[\x80-\x9f])[\x80-\xbf]"
    r"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2})*$"
)


def _mark_undecodable(error: UnicodeError) -> tuple[str, int]:
    """Turn each such byte into a lone surrogate: invalid in UTF-8, so its row is rejected."""
    assert isinstance(error, UnicodeDecodeError)
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error("forebay.mark", _mark_undecodable)


@dataclass
class Block:
    """UTF-8 text that starts at byte `offset` of the file."""

    data: bytes
    offset: int
    encoding: str
    # The last position asked for and its offset, so that going through a block is linear.
    _known: tuple[int, int] = (0, 0)

    def offset_of(self, position: int) -> int:
        if self.encoding == "utf-8":
            return self.offset + position
        known, distance = self._known
        if position >= known:
            distance += _original_size(self.data[known:position], self.encoding)
        else:
            distance -= _original_size(self.data[position:known], self.encoding)
        self._known = position, distance
        return self.offset + distance

    def text(self, start: int, end: int) -> str:
        """The text without its line ending. Undecodable bytes show as \\xNN."""
        data = self.data[start:end].removesuffix(b"\n").removesuffix(b"\r")
        if self.encoding == "utf-8":
            return data.decode(errors="backslashreplace")
        marked = data.decode(errors="surrogatepass")
        return _UNDECODABLE.sub(lambda mark: f"\\x{ord(mark[0]) & 0xFF:02x}", marked)

    def undecodable_message(self) -> str:
        return f"the row is not valid {self.encoding}; if no row is, set the `encoding` option"


class Text:
    def __init__(self, stream: ByteStream, context: Context) -> None:
        self._stream = stream
        self._context = context
        self._decoder: codecs.IncrementalDecoder | None = None
        self._end_offset = context.offset  # of all that has been read from the stream
        self._ascii_tail = b""
        # Until the file shows its encoding, it is ASCII and passes as UTF-8.
        self._settled = False
        self.encoding = "utf-8"
        self.data = b""
        self.offset = context.offset
        self.line = self._first_line = context.line
        self.at_end = False

        head = stream.peek(SAMPLE_BYTES)
        if encoding := (context.known or context.options).encoding or detect_encoding(head):
            self._settle(_with_byte_order(encoding, head))
        self.fill(len(codecs.BOM_UTF8))
        if self.data.startswith(codecs.BOM_UTF8):
            self.take(len(codecs.BOM_UTF8), lines=0)

    def fill(self, size: int) -> None:
        """Read until the window holds more than `size` bytes, or the file ends."""
        pieces, held = [self.data], len(self.data)
        while held <= size and not self.at_end:
            pieces.append(self._read())
            held += len(pieces[-1])
        self.data = b"".join(pieces)

    def sample(self, size: int) -> tuple[bytes, bool]:
        """The next `size` bytes however they arrived, and whether they are all that is left."""
        self.fill(size)
        return self.data[:size], len(self.data) <= size

    def lines_sample(self, size: int) -> tuple[bytes, bool]:
        """A `sample`, made larger where the lines are too long for it."""
        while True:
            data, final = self.sample(size)
            if final or size > self._context.settings.max_record_bytes:
                return data, final
            if data.count(b"\n") > 20 or data.count(b"\r") > 20:
                return data, final
            size *= 4

    @property
    def lines_read(self) -> int:
        return self.line - self._first_line

    def check_sizes(self, sizes: Array, lines: Array) -> None:
        """Refuse a record past the limit, even one that arrived in one piece."""
        if (too_large := sizes > self._context.settings.max_record_bytes).any():
            raise self._context.record_too_large(self.line + int(lines[np.argmax(too_large)]))

    def block(self) -> Block:
        return Block(self.data, self.offset, self.encoding)

    def take(self, size: int, lines: int) -> None:
        """Move the window on."""
        self.data = self.data[size:]
        self.line += lines
        pending = len(self._decoder.getstate()[0]) if self._decoder else 0
        self.offset = self._end_offset - pending - _original_size(self.data, self.encoding)
        self._context.line, self._context.offset = self.line, self.offset

    def skip_lines(self, count: int) -> None:
        while count and (self.data or not self.at_end):
            bounds = line_bounds(self.data, self.at_end)[: count + 1]
            if len(bounds) == 1:
                self.grow()
            self.take(int(bounds[-1]), len(bounds) - 1)
            count -= len(bounds) - 1

    def grow(self) -> None:
        """Read on, because the window does not hold one whole record."""
        limit = self._context.settings.max_record_bytes
        if len(self.data) > limit:
            raise self._context.record_too_large(self.line)
        self.fill(min(2 * len(self.data), limit))

    def windows(self, columns: Callable[[], int]) -> Iterator[tuple[bytes, bool]]:
        """Text for one batch and whether it is the last, until the caller has taken it all.

        Each column of a batch costs a fixed time, so a batch takes what has arrived, and a wide
        file waits for more. Each row costs memory, so short rows come in less text at a time.
        """
        most = 16 * WINDOW_STEP
        while True:
            least = min(max(columns() - 32, 1) * WINDOW_STEP, _WINDOW_BYTES)
            self.fill(least)
            offset, line, held = self.offset, self.line, len(self.data)
            size = max(least, most)
            yield self.data[:size], self.at_end and held <= size
            if self.at_end and not self.data:
                return
            if self.offset != offset:
                row_bytes = (held - len(self.data)) // max(self.line - line, 1) + 1
                most = min(rows_per_batch(columns()) * row_bytes, _WINDOW_BYTES)
            elif held <= size:
                self.grow()
            else:
                most = 2 * size

    def _read(self) -> bytes:
        raw = self._stream.next()
        self._end_offset += len(raw)
        self.at_end = not raw
        if not self._settled:
            self._watch_for_encoding(raw)
        if self._decoder is None:
            return raw
        decoded = self._decoder.decode(raw, self.at_end)
        if self.encoding in (EBCDIC, "cp037", "cp273", "cp500"):
            decoded = decoded.replace("\x85", "\n")  # a mainframe's own line ending
        return decoded.encode(errors="surrogatepass")

    def _watch_for_encoding(self, raw: bytes) -> None:
        context = 64
        if raw.isascii() or not (first := _NOT_ASCII.search(raw)):
            self._ascii_tail = (self._ascii_tail + raw[-context:])[-context:]
            return
        before = (self._ascii_tail + raw[: first.start()])[-context:]
        after = raw[first.start() :] + self._stream.peek(SAMPLE_BYTES)
        self._settle(detect_encoding(before + after[:SAMPLE_BYTES], after_ascii=True) or "utf-8")

    def _settle(self, encoding: str) -> None:
        self._settled, self.encoding = True, encoding
        if encoding != "utf-8":
            self._decoder = codecs.getincrementaldecoder(encoding)("forebay.mark")
        if not encoding.startswith("utf") and self._context.options.encoding is None:
            self._context.warn(f"Read as {encoding}. If letters look wrong, set `encoding`.")


def _with_byte_order(encoding: str, head: bytes) -> str:
    """A codec that leaves the byte-order mark in the text, so that offsets count it."""
    if encoding in ("utf-16", "utf-32"):
        big_endian = head.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
        return f"{encoding}-{'be' if big_endian else 'le'}"
    return encoding.removesuffix("-sig")


def _original_size(data: bytes, encoding: str) -> int:
    if encoding == "utf-8":
        return len(data)
    decoded, undecodable = _UNDECODABLE.subn("", data.decode(errors="surrogatepass"))
    return len(decoded.encode(encoding, "replace")) + undecodable


def row_delimiter_of(line: bytes) -> RowDelimiter | None:
    if line.endswith(b"\n"):
        return "crlf" if line.endswith(b"\r\n") else "lf"
    return "cr" if line.endswith(b"\r") else None


def line_bounds(data: bytes, final: bool) -> Array:
    """Where each whole line starts, then where the last one ends. LF, CRLF and CR all end one."""
    array = np.frombuffer(data, np.uint8)
    ends = array == LF
    if b"\r" in data:
        # A CR at the very end may yet be followed by LF.
        ends[:-1] |= (array[:-1] == CR) & ~ends[1:]
    if final and data:
        ends[-1] = True
    return np.concatenate(([0], np.flatnonzero(ends) + 1))


def undecodable(data: bytes, bounds: Array) -> Mask:
    """Which of the records between `bounds` are not valid UTF-8."""
    records = from_bytes(data, bounds)
    try:
        if not data.isascii():
            records.cast(pa.string())
    except pa.ArrowInvalid:
        return ~to_mask(pc.match_substring_regex(records, _VALID_UTF8))
    return np.zeros(len(records), bool)
