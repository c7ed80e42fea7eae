"""The checksums in a xar archive's table of contents. The Unarchiver does not check them."""

import hashlib
import os
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import IO
from xml.etree import ElementTree

from forebay.schemas.settings import MIB
from forebay.streams.reading.unpacking.entry import Pieces
from forebay.streams.reading.unpacking.faults import CorruptError

_MAX_TABLE_BYTES = 32 * MIB


def xar_checksums(file: IO[bytes]) -> dict[str, tuple[str, str]]:
    """For each member's path: the algorithm, and the digest of its content."""
    start, size = struct.unpack(">4xH2xQ", os.pread(file.fileno(), 16, 0))
    packed = os.pread(file.fileno(), min(size, _MAX_TABLE_BYTES), start)
    try:
        table = ElementTree.fromstring(zlib.decompressobj().decompress(packed, _MAX_TABLE_BYTES))
    except (zlib.error, ElementTree.ParseError):
        raise CorruptError("pkg") from None
    return dict(each for toc in table.iter("toc") for each in _checksums(toc, ""))


def _checksums(folder: ElementTree.Element, within: str) -> Iterator[tuple[str, tuple[str, str]]]:
    for member in folder.iterfind("file"):
        path, checksum = (
            within + member.findtext("name", ""),
            member.find("data/extracted-checksum"),
        )
        if (
            checksum is not None
            and (style := checksum.get("style", "").lower()) in hashlib.algorithms_guaranteed
        ):
            yield path, (style, (checksum.text or "").strip().lower())
        yield from _checksums(member, f"{path}/")


def checked(read: Callable[[], Pieces], algorithm: str, expected: str) -> Pieces:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    for piece in read():
        digest.update(piece)
        yield piece
    if digest.hexdigest() != expected:
        raise CorruptError("pkg")
