"""The plain data files of an upload, however it is compressed or archived."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from typing import IO

from forebay.schemas.errors import FileError
from forebay.streams.reading.context import Context
from forebay.streams.reading.stream import ByteStream
from forebay.streams.reading.unpacking.compression import DECOMPRESSORS, decompress
from forebay.streams.reading.unpacking.entry import Entry, Pieces
from forebay.streams.reading.unpacking.faults import decoding
from forebay.streams.reading.unpacking.limits import ByteLimit
from forebay.streams.reading.unpacking.pieces import drain, pieces_of
from forebay.streams.reading.unpacking.selection import Selection
from forebay.streams.reading.unpacking.signatures import packing_of
from forebay.streams.reading.unpacking.spool import spool
from forebay.streams.reading.unpacking.tar import tar_entries
from forebay.streams.reading.unpacking.unarchiver import unarchiver_entries
from forebay.streams.reading.unpacking.zip import is_workbook, zip_entries

MAX_LAYERS = 5

Files = Generator[ByteStream, None, None]


def members(stream: ByteStream, context: Context) -> Files:
    """Each data file in turn, with `context.member` naming it while it is read."""
    selection = Selection(context)
    found = False
    with closing(_Unpacker(context, selection).files(stream, 0, context.options.members)) as files:
        for file in files:
            found = True
            yield file
    if not found:
        raise selection.nothing_to_read()
    selection.report()


class _Unpacker:
    def __init__(self, context: Context, selection: Selection) -> None:
        self._context = context
        self._selection = selection
        self._data = ByteLimit(context.settings.max_unpacked_bytes)
        # Inner layers are counted apart, or a tar.gz would pay for each byte twice.
        self._layers = ByteLimit(context.settings.max_unpacked_bytes)

    def files(self, stream: ByteStream, depth: int, glob: str | None) -> Files:
        kind = packing_of(stream)
        if kind is None:
            yield from self._plain(stream, depth)
            return
        if depth == MAX_LAYERS:
            raise FileError(
                "nested_too_deep",
                f"The file is packed in more than {MAX_LAYERS} layers. Send it with fewer.",
            )
        pieces: Iterator[bytes] = iter(stream.next, b"")
        if depth:
            pieces = self._layers.meter(pieces)
        if kind in DECOMPRESSORS:
            yield from self.files(ByteStream(decompress(kind, pieces)), depth + 1, glob)
            return
        with spool(ByteStream(pieces)) as file:
            with decoding(kind):
                whole = kind == "zip" and is_workbook(file)
            if whole:
                file.seek(0)
                yield from self._plain(ByteStream(pieces_of(file)), depth)
            else:
                yield from self._archive(kind, file, depth, glob)

    def _plain(self, stream: ByteStream, depth: int) -> Files:
        if not depth:
            yield stream
            return
        pieces = self._data.meter(iter(stream.next, b""))
        yield ByteStream(pieces)
        # Checksums come last, and damage may be the very reason that the reader stopped.
        drain(pieces)

    def _archive(self, kind: str, file: IO[bytes], depth: int, glob: str | None) -> Files:
        within = self._context.member
        with ExitStack() as cleanup:
            with decoding(kind):
                chosen = self._selection.choose(self._entries(kind, file, cleanup), within, glob)
            self._data.expect(sum(member.entry.size for member in chosen))
            try:
                for member in chosen:
                    self._context.member = member.name
                    with closing(_content(kind, member.entry)) as pieces:
                        yield from self.files(ByteStream(pieces), depth + 1, member.glob)
            finally:
                self._context.member = within

    def _entries(self, kind: str, file: IO[bytes], cleanup: ExitStack) -> Iterator[Entry]:
        match kind:
            case "zip":
                return zip_entries(file, self._context.passwords)
            case "tar":
                return tar_entries(file)
            case "7z":
                # py7zr is slow to import.
                from forebay.streams.reading.unpacking.seven_zip import seven_zip_entries

                return seven_zip_entries(file, self._context.passwords, self._layers, cleanup)
            case _:
                return unarchiver_entries(kind, file)


def _content(kind: str, entry: Entry) -> Pieces:
    with decoding(kind):
        yield from entry.read()
