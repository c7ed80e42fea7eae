"""Makes archives, and reads them back."""

import io
import random
import shutil
import struct
import subprocess
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path

import py7zr
import pytest

from forebay.schemas.errors import ForebayError
from forebay.streams.reading.context import Context
from forebay.streams.reading.stream import ByteStream
from forebay.streams.reading.unpacking.members import members
from forebay.streams.reading.unpacking.pieces import slices

_random = random.Random(1)
CSV = b"id,amount\n" + b"".join(b"%d,%d\n" % (n, _random.getrandbits(30)) for n in range(5000))
PARTS = {"part-10.csv": b"n\n10\n", "in/a.csv": CSV, "part-2.csv": b"n\n2\n", "zero.csv": b""}
PARTS_IN_ORDER = [(n, PARTS[n]) for n in ("in/a.csv", "part-2.csv", "part-10.csv", "zero.csv")]


def unpack(data, context=None, piece_bytes=1 << 20):
    context = context or Context()
    return [
        (context.member, b"".join(iter(file.next, b"")))
        for file in members(ByteStream(slices(data, piece_bytes)), context)
    ]


def failure(data, context=None):
    with pytest.raises(ForebayError) as caught:
        unpack(data, context)
    return caught.value


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 0x55]) + data[position + 1 :]


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def packed_by(command, files):
    """`command` is followed by the archive's name and the files' names."""
    program, *options = command.split()
    need(program)
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_bytes(content)
        arguments = [program, *options, "archive.out", *files]
        subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
        return Path(folder, "archive.out").read_bytes()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def seven_zipped(files, **options):
    out = io.BytesIO()
    with py7zr.SevenZipFile(out, "w", **options) as archive:
        for name, content in files.items():
            archive.writestr(content, name)
    return out.getvalue()


def tarred(files):
    """Keys are names or TarInfo."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name) if isinstance(name, str) else name
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


def rarred(files, flags=0):
    """RAR 4 with stored members, since no free program writes the format."""
    need("unar")

    def block(kind, flags, fields):
        header = struct.pack("<BHH", kind, flags, 7 + len(fields)) + fields
        return struct.pack("<H", zlib.crc32(header) & 0xFFFF) + header

    out = b"Rar!\x1a\x07\0" + block(0x73, 0, bytes(6))
    for name, content in files.items():
        sizes = struct.pack("<IIBI", len(content), len(content), 3, zlib.crc32(content))
        rest = struct.pack("<IBBHI", 0x50210000, 29, 0x30, len(name), 0o100644)
        out += block(0x74, 0x8000 | flags, sizes + rest + name.encode()) + content
    return out + block(0x7B, 0x4000, b"")


def stuffed(files):
    """Classic StuffIt with stored members, for the same reason."""
    need("unar")

    def crc16(data):
        crc = 0
        for byte in data:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
        return crc

    body = b""
    for name, content in files.items():
        header = struct.pack(">2x64p8s10x", name.encode(), b"TEXTttxt")
        header += struct.pack(">4xI4xI2xH6x", len(content), len(content), crc16(content))
        body += header + struct.pack(">H", crc16(header)) + content
    return struct.pack(">4sHI4sB7x", b"SIT!", len(files), 22 + len(body), b"rLau", 1) + body
