"""Bytes moved a bounded piece at a time."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import IO

from isal.isal_zlib import crc32

from forebay.schemas.settings import MIB

PIECE_BYTES = 2 * MIB


def pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(PIECE_BYTES), b"")


def section(file: IO[bytes], start: int, size: int) -> Iterator[bytes]:
    for offset in range(0, size, PIECE_BYTES):
        file.seek(start + offset)
        wanted = min(PIECE_BYTES, size - offset)
        piece = file.read(wanted)
        if len(piece) < wanted:
            raise EOFError
        yield piece


def slices(data: bytes, size: int) -> Iterator[bytes]:
    return (data[start : start + size] for start in range(0, len(data), size))


def gathered(parts: Iterable[bytes]) -> Iterator[bytes]:
    """Small parts joined, since the readers pay by the piece."""
    held: list[bytes] = []
    size = 0
    for part in filter(None, parts):
        held.append(part)
        size += len(part)
        if size >= PIECE_BYTES // 2:
            yield from slices(b"".join(held), 2 * PIECE_BYTES)
            held, size = [], 0
    if held:
        yield b"".join(held)


def verified(pieces: Iterable[bytes], size: int | None, crc: int | None) -> Iterator[bytes]:
    """The pieces, held to the size and checksum that their archive declares."""
    found_size = found_crc = 0
    for piece in pieces:
        found_size += len(piece)
        if size is not None and found_size > size:
            raise ValueError("longer than declared")
        if crc is not None:
            found_crc = crc32(piece, found_crc)
        yield piece
    if size not in (None, found_size) or crc not in (None, found_crc):
        raise ValueError("not the declared size and checksum")


def drain(pieces: Iterable[bytes]) -> None:
    deque(pieces, maxlen=0)
