"""7z archives.

py7zr reads the header and builds the decoders. Its own extraction pushes members at a writer, in
blocks of over 100 MB, and refuses odd names; so the decoders are driven from here.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from io import BufferedReader
from typing import IO, Any, cast

from py7zr import PasswordRequired, SevenZipFile, UnsupportedCompressionMethodError
from py7zr.compressor import SevenZipDecompressor, SupportedMethods

from forebay.streams.reading.stream import ByteStream
from forebay.streams.reading.unpacking.entry import Entry, Pieces
from forebay.streams.reading.unpacking.faults import unlock, unsupported
from forebay.streams.reading.unpacking.limits import ByteLimit
from forebay.streams.reading.unpacking.pieces import PIECE_BYTES, drain, gathered, section, verified
from forebay.streams.reading.unpacking.spool import spool

_FEED_BYTES = 32 * 1024
_AES_BLOCK_BYTES = 16


def seven_zip_entries(
    file: IO[bytes], passwords: Sequence[str], limit: ByteLimit, cleanup: ExitStack
) -> Iterator[Entry]:
    try:
        archive = _open(file, None)
    except PasswordRequired:
        archive = unlock("7z", passwords, partial(_open, file))
    blocks = _Blocks(archive, passwords, limit, cleanup)
    offsets: Counter[Any] = Counter()
    for member in archive.files:
        size = member.uncompressed
        if not member.is_directory:
            read = partial(blocks.read, member, offsets[member.folder])
            yield Entry(member.filename, size, not member.is_symlink, read)
        offsets[member.folder] += size


class _Unnamed(BufferedReader):
    """py7zr calls a nameless member after the archive's file, and trips over a mere number."""

    name = None

    def close(self) -> None:
        """The file belongs to whoever spooled it."""


def _open(file: IO[bytes], password: str | None) -> SevenZipFile:
    file.seek(0)
    with _known_methods():
        archive = SevenZipFile(_Unnamed(cast(Any, file)), password=password)
    if password is not None and not archive.namelist():
        raise ValueError("a header decrypted to noise")
    return archive


@contextmanager
def _known_methods() -> Iterator[None]:
    try:
        yield
    except UnsupportedCompressionMethodError:
        raise unsupported("7z") from None


class _Blocks:
    """Members are compressed in blocks, which 7z calls folders. A solid block holds several."""

    def __init__(
        self, archive: SevenZipFile, passwords: Sequence[str], limit: ByteLimit, cleanup: ExitStack
    ) -> None:
        self._archive = archive
        self._passwords = passwords
        self._limit = limit
        self._cleanup = cleanup
        self._spooled: dict[Any, IO[bytes]] = {}

    def read(self, member: Any, offset: int) -> Pieces:
        if (block := member.folder) is None:
            return
        if len(block.files) == 1:
            yield from self._unpack(block)
            return
        # On disk a solid block is decoded once, in whatever order its members are read.
        if block not in self._spooled:
            self._limit.expect(block.get_unpack_size())
            content = ByteStream(self._limit.meter(self._unpack(block)))
            self._spooled[block] = self._cleanup.enter_context(spool(content))
        yield from section(self._spooled[block], offset, member.uncompressed)

    def _unpack(self, block: Any) -> Iterator[bytes]:
        def prove(password: str) -> str:
            # 7z has no check of a password but the checksum of what it decrypts.
            drain(next(self._members(block, password)))
            return password

        encrypted = SupportedMethods.needs_password(block.coders)
        password = unlock("7z", self._passwords, prove) if encrypted else None
        for content in self._members(block, password):
            yield from content

    def _members(self, block: Any, password: str | None) -> Iterator[Iterator[bytes]]:
        streams = self._archive.header.main_streams
        folders = streams.unpackinfo.folders
        index = sum(len(earlier.packed_indices) for earlier in folders[: folders.index(block)])
        with _known_methods():
            decoder = SevenZipDecompressor(
                block.coders, streams.packinfo.packsizes[index], block.unpacksizes, None, password
            )
        start = self._archive.afterheader + streams.packinfo.packpos
        self._archive.fp.seek(start + sum(streams.packinfo.packsizes[:index]))
        decoder.block_size = _FEED_BYTES
        for member in block.files:
            content = gathered(self._decode(decoder, member.uncompressed))
            yield verified(content, member.uncompressed, member.crc32)

    def _decode(self, decoder: SevenZipDecompressor, size: int) -> Iterator[bytes]:
        while size:
            wanted, consumed = min(size, PIECE_BYTES), decoder.consumed
            piece = decoder.decompress(self._archive.fp, wanted)
            if not piece and decoder.consumed == consumed:
                raise EOFError
            # py7zr reads on at every call, and what the decoder has not used piles up in memory.
            decoder.block_size = _AES_BLOCK_BYTES if len(piece) == wanted else _FEED_BYTES
            size -= len(piece)
            yield bytes(piece)
