"""The two ways that a zip member is encrypted: ZipCrypto and WinZip's AES."""

import hashlib
import hmac
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BufferedReader
from typing import IO, NamedTuple
from zipfile import ZipInfo

from forebay.streams.reading.stream import ByteStream
from forebay.streams.reading.unpacking.pieces import PIECE_BYTES, pieces_of

_AES_METHOD = 99
_AES_FIELD = 0x9901
_AES_CHECK_BYTES = 2
_AES_MAC_BYTES = 10
_ZIPCRYPTO_HEADER_BYTES = 12


class _Aes(NamedTuple):
    version: int
    strength: int
    method: int


def spellings(passwords: Sequence[str]) -> list[bytes]:
    """Zip does not say how a password is encoded, and Windows programs use a code page."""
    found = []
    for password in passwords:
        for encoding in ("utf-8", "cp437", "cp1252"):
            with suppress(UnicodeError):
                found.append(password.encode(encoding, "surrogateescape"))
    return list(dict.fromkeys(found))


def method_of(info: ZipInfo) -> int:
    return aes.method if (aes := _aes(info)) else info.compress_type


def crc_of(info: ZipInfo) -> int | None:
    """AE-2 leaves the checksum out, and relies on its authentication code."""
    return None if (aes := _aes(info)) and aes.version == 2 else info.CRC


def decrypt(body: Iterator[bytes], info: ZipInfo, password: bytes) -> Iterator[bytes]:
    source = BufferedReader(ByteStream(body))
    if aes := _aes(info):
        return _decrypt_aes(source, info.compress_size, aes.strength, password)
    return _decrypt_zipcrypto(source, password)


def _aes(info: ZipInfo) -> _Aes | None:
    if info.compress_type != _AES_METHOD:
        return None
    offset = 0
    while True:
        field, size = struct.unpack_from("<HH", info.extra, offset)
        if field == _AES_FIELD:
            return _Aes(*struct.unpack_from("<H2xBH", info.extra, offset + 4))
        offset += 4 + size


def _decrypt_zipcrypto(source: IO[bytes], password: bytes) -> Iterator[bytes]:
    from stream_unzip._zipcrypto import zipcrypto_decryptor  # type: ignore[import-not-found]

    decipher = zipcrypto_decryptor(password)
    decipher(source.read(_ZIPCRYPTO_HEADER_BYTES))
    return map(decipher, pieces_of(source))


def _decrypt_aes(source: IO[bytes], size: int, strength: int, password: bytes) -> Iterator[bytes]:
    from Cryptodome.Cipher import AES
    from Cryptodome.Util import Counter

    key_size = {1: 16, 2: 24, 3: 32}[strength]
    salt = source.read(key_size // 2)
    keys = hashlib.pbkdf2_hmac("sha1", password, salt, 1000, 2 * key_size + _AES_CHECK_BYTES)
    if source.read(_AES_CHECK_BYTES) != keys[2 * key_size :]:
        raise ValueError("wrong password")
    cipher = AES.new(keys[:key_size], AES.MODE_CTR, counter=Counter.new(128, little_endian=True))
    mac = hmac.new(keys[key_size : 2 * key_size], digestmod="sha1")
    for left in range(size - len(salt) - _AES_CHECK_BYTES - _AES_MAC_BYTES, 0, -PIECE_BYTES):
        piece = source.read(min(left, PIECE_BYTES))
        mac.update(piece)
        yield cipher.decrypt(piece)
    if not hmac.compare_digest(source.read(), mac.digest()[:_AES_MAC_BYTES]):
        raise ValueError("wrong authentication code")
