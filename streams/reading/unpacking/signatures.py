"""How a file is packed, told from its first bytes."""

import re
import tarfile

from forebay.streams.reading.stream import ByteStream

# Each reaches past its opening letters, to bytes that no text would have there.
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "zip": rb"(PK00|PK\x07\x08)?PK\x03\x04|PK\x05\x06",
    "7z": rb"7z\xbc\xaf\x27\x1c",
    "rar": rb"Rar!\x1a\x07",
    "pkg": rb"xar!\0",
    "cpio": rb"07070(7[0-7]{70}|[12][0-9A-Fa-f]{104})[^\0\n]+\0",  # a pkg's payload
    "sit": rb"S(IT!|T[0-9i][0-9n]).{6}rLau.{0,8}\0|StuffIt \(c\)1997-.{64}\x1a",
    "sitx": rb"StuffIt!.{0,64}[\0-\x08]",
}
_PATTERNS = {kind: re.compile(signature, re.S) for kind, signature in _SIGNATURES.items()}


def packing_of(stream: ByteStream) -> str | None:
    head = stream.peek(tarfile.BLOCKSIZE)
    if _is_tar(head):  # first, since a tar opens with a member's name, which may be anything
        return "tar"
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.match(head)), None)


def _is_tar(head: bytes) -> bool:
    if head[257:265] in (b"ustar\x0000", b"ustar  \0"):
        return True
    try:  # The oldest kind has a checksum and no signature.
        tarfile.TarInfo.frombuf(head, "utf-8", "replace")
    except tarfile.HeaderError:
        return False
    return b"\0" in head
