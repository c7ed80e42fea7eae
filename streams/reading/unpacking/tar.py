"""Tar archives."""

import tarfile
from collections.abc import Iterator
from functools import partial
from typing import IO

from forebay.streams.reading.unpacking.entry import Entry, Pieces
from forebay.streams.reading.unpacking.faults import CorruptError
from forebay.streams.reading.unpacking.pieces import pieces_of


def tar_entries(file: IO[bytes]) -> Iterator[Entry]:
    archive = tarfile.TarFile(fileobj=file, encoding="utf-8")
    for info in archive:
        if not info.isdir():
            yield Entry(info.name, info.size, info.isfile(), partial(_read, archive, info))
    # tarfile takes a missing or damaged header for the end. The true end is blocks of zeros.
    file.seek(archive.offset)
    if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise CorruptError("tar")
    if any(piece.strip(b"\0") for piece in pieces_of(file)):
        raise CorruptError("tar", "has stray bytes at its end")


def _read(archive: tarfile.TarFile, info: tarfile.TarInfo) -> Pieces:
    if member := archive.extractfile(info):
        yield from pieces_of(member)
