"""The ways that a zip member is compressed."""

import lzma
import struct
from collections.abc import Callable, Iterator
from itertools import chain
from zipfile import ZipInfo

from isal import igzip_lib

from forebay.streams.reading.unpacking.compression import Decompressor, decompress, expand
from forebay.streams.reading.unpacking.pieces import slices

# inflate64 takes no limit on its output, which can be 30,000 times its input.
_DEFLATE64_FEED_BYTES = 1024
_LZMA_END_MARKER = 0x2


def _run(decompressor: Decompressor, body: Iterator[bytes]) -> Iterator[bytes]:
    for piece in body:
        if not decompressor.eof:
            yield from expand(decompressor, piece)


def _deflate64(body: Iterator[bytes], _info: ZipInfo) -> Iterator[bytes]:
    from inflate64 import Inflater

    inflater = Inflater()
    # inflate64 never lets go of what it is given, so it is given the same buffer every time.
    feed = bytearray(_DEFLATE64_FEED_BYTES)
    for piece in body:
        for data in slices(piece, len(feed)):
            feed[: len(data)] = data
            yield inflater.inflate(feed if len(data) == len(feed) else data)


def _lzma(body: Iterator[bytes], info: ZipInfo) -> Iterator[bytes]:
    """Zip's header is a version, a length and five bytes of properties; .lzma's adds the size."""
    first = next(body, b"")
    size = -1 if info.flag_bits & _LZMA_END_MARKER else info.file_size
    header = first[4:9] + struct.pack("<q", size)
    return _run(lzma.LZMADecompressor(lzma.FORMAT_ALONE), chain([header + first[9:]], body))


METHODS: dict[int, Callable[[Iterator[bytes], ZipInfo], Iterator[bytes]]] = {
    0: lambda body, _: body,
    8: lambda body, _: _run(igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_DEFLATE), body),
    9: _deflate64,
    12: lambda body, _: decompress("bz2", body),
    14: _lzma,
    93: lambda body, _: decompress("zstd", body),
    95: lambda body, _: decompress("xz", body),
}
