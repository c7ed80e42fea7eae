"""Zip archives.

zipfile reads the directory only. On members it knows no AES and no deflate64, decrypts in pure
Python, and expands bzip2 and LZMA without bound.
"""

import stat
import struct
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO

from forebay.streams.reading.unpacking import zip_ciphers
from forebay.streams.reading.unpacking.entry import Entry, Pieces
from forebay.streams.reading.unpacking.faults import CorruptError, unlock
from forebay.streams.reading.unpacking.pieces import drain, gathered, section, verified
from forebay.streams.reading.unpacking.unarchiver import unarchiver_entries
from forebay.streams.reading.unpacking.zip_methods import METHODS

_ENCRYPTED = 0x1
_STRONG_ENCRYPTION = 0x40
_UTF8_NAME = 0x800
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_SPREADSHEET = b"application/vnd.oasis.opendocument.spreadsheet"


def is_workbook(file: IO[bytes]) -> bool:
    for info in _directory(file):
        if info.filename.lower().replace("\\", "/").startswith("xl/workbook."):
            return True
        if info.filename == "mimetype" and not info.flag_bits & _ENCRYPTED:
            return next(_read(file, info, ()), b"").startswith(_SPREADSHEET)
    return False


def zip_entries(file: IO[bytes], passwords: Sequence[str]) -> Iterator[Entry]:
    infos = [info for info in _directory(file) if not info.filename.endswith(("/", "\\"))]
    if any(zip_ciphers.method_of(info) not in METHODS for info in infos):
        yield from unarchiver_entries("zipx", file)
        return
    for info in infos:
        is_link = stat.S_ISLNK(info.external_attr >> 16)
        yield Entry(_path(info), info.file_size, not is_link, partial(_read, file, info, passwords))


def _directory(file: IO[bytes]) -> list[zipfile.ZipInfo]:
    with zipfile.ZipFile(file) as archive:
        infos = archive.infolist()
        # zipfile takes the last directory it finds. In a cut-off file that may be an inner zip's.
        if min((info.header_offset for info in infos), default=archive.start_dir) > len(b"PK00"):
            raise CorruptError("zip")
        return infos


def _path(info: zipfile.ZipInfo) -> str:
    if info.flag_bits & _UTF8_NAME:
        return info.filename
    try:  # macOS and Info-ZIP write UTF-8 without saying so.
        return info.filename.encode("cp437").decode()
    except UnicodeError:
        return info.filename


def _read(file: IO[bytes], info: zipfile.ZipInfo, passwords: Sequence[str]) -> Pieces:
    def prove(password: bytes) -> bytes:
        # ZipCrypto's own check passes one wrong password in 256; only the checksum is proof.
        drain(_content(file, info, password))
        return password

    if info.flag_bits & _STRONG_ENCRYPTION:
        raise NotImplementedError
    key = None
    if info.flag_bits & _ENCRYPTED:
        key = unlock("zip", zip_ciphers.spellings(passwords), prove)
    yield from gathered(_content(file, info, key))


def _content(file: IO[bytes], info: zipfile.ZipInfo, password: bytes | None) -> Iterator[bytes]:
    file.seek(info.header_offset)
    signature, name_size, extra_size = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    if signature != b"PK\x03\x04":
        raise CorruptError("zip")
    body = section(file, file.tell() + name_size + extra_size, info.compress_size)
    if password is not None:
        body = zip_ciphers.decrypt(body, info, password)
    content = METHODS[zip_ciphers.method_of(info)](body, info)
    return verified(content, info.file_size, zip_ciphers.crc_of(info))
