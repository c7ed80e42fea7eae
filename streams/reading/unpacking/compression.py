"""gzip, bz2, xz and zstd, decompressed as they arrive."""

import bz2
import lzma
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from isal import igzip_lib

from forebay.streams.reading.unpacking.faults import CorruptError, decoding
from forebay.streams.reading.unpacking.pieces import PIECE_BYTES, gathered, slices

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Each frame's end copies the input left over, which adds up when frames are tiny.
_FEED_BYTES = 256 * 1024


class Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


DECOMPRESSORS: dict[str, Callable[[], Decompressor]] = {
    "gzip": lambda: igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP),
    "bz2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ),
    "zstd": zstd.ZstdDecompressor,
}


def decompress(kind: str, pieces: Iterable[bytes]) -> Iterator[bytes]:
    frames = _Frames(kind)
    for piece in pieces:
        yield from gathered(frames.feed(piece))
    if frames.current is not None:
        raise CorruptError(kind, "is cut off, or has stray bytes at its end")


def expand(decompressor: Decompressor, data: bytes) -> Iterator[bytes]:
    """All that `data` adds to the output, in bounded pieces."""
    yield decompressor.decompress(data, PIECE_BYTES)
    while not decompressor.eof and (piece := decompressor.decompress(b"", PIECE_BYTES)):
        yield piece


class _Frames:
    """Compressed streams laid end to end. The libraries' file classes ignore what trails them."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self.current: Decompressor | None = None

    def feed(self, piece: bytes) -> Iterator[bytes]:
        with decoding(self._kind):
            for data in slices(piece, _FEED_BYTES):
                while data := data if self.current else data.lstrip(b"\0"):
                    frame = self.current or DECOMPRESSORS[self._kind]()
                    yield from expand(frame, data)
                    self.current, data = (None, frame.unused_data) if frame.eof else (frame, b"")
