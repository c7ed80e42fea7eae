import bz2
import gzip
import random
import tracemalloc
import zipfile
from functools import partial

import psutil
import py7zr
import pytest

from forebay.schemas.settings import MIB
from forebay.streams.reading.context import Context
from forebay.streams.reading.stream import ByteStream
from forebay.streams.reading.unpacking.compression import zstd
from forebay.streams.reading.unpacking.members import members
from forebay.streams.reading.unpacking.spool import spool
from tests.streams.reading.unpacking.packing import (
    CSV,
    packed_by,
    rarred,
    seven_zipped,
    tarred,
    unpack,
    zipped,
)

QUICK_LZMA = [{"id": py7zr.FILTER_LZMA2, "preset": 0}]


def alone(pack):
    return lambda content: pack({"a.csv": content})


@pytest.mark.parametrize(
    "pack",
    [
        gzip.compress,
        bz2.compress,
        zstd.compress,
        alone(zipped),
        alone(partial(zipped, method=zipfile.ZIP_BZIP2)),
        alone(partial(seven_zipped, filters=QUICK_LZMA)),
    ],
    ids=["gzip", "bz2", "zstd", "zip", "bzip2 zip", "7z"],
)
def test_memory_stays_flat_at_great_compression(pack):
    data = pack(b"1" * 64 * MIB)
    tracemalloc.start()
    try:
        files = members(ByteStream([data]), Context())
        sizes = [len(piece) for file in files for piece in iter(file.next, b"")]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sum(sizes) == 64 * MIB
    assert max(sizes) <= 4 * MIB
    assert peak < 32 * MIB


def test_deflate64_keeps_none_of_its_input():
    content = random.Random(1).randbytes(MIB).hex().encode()
    data = packed_by("7z a -tzip -mx1 -mm=Deflate64", {"a.csv": content})
    assert unpack(data) == [("a.csv", content)]
    tracemalloc.start()
    try:
        unpack(data)
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert kept < len(data) / 4


@pytest.mark.parametrize("pack", [zipped, partial(seven_zipped, filters=QUICK_LZMA), rarred])
def test_closing_early_leaves_no_file_and_no_process(pack):
    data = pack({"a.csv": b"1" * 8 * MIB, "b.csv": CSV})
    process, context = psutil.Process(), Context()
    children, descriptors = set(process.children()), process.num_fds()
    files = members(ByteStream([data]), context)
    file = next(files)
    assert file.next()
    files.close()
    assert set(process.children()) <= children
    assert process.num_fds() <= descriptors
    assert context.member is None


@pytest.mark.parametrize("error", [EOFError(), OSError("gone"), ValueError(), KeyboardInterrupt()])
@pytest.mark.parametrize("pack", [gzip.compress, alone(zipped), alone(seven_zipped), alone(tarred)])
def test_the_incoming_streams_errors_pass_through(pack, error):
    def arriving():
        yield gzip.compress(pack(CSV))[:5000]
        raise error

    with pytest.raises(type(error)) as caught:
        list(members(ByteStream(arriving()), Context()))
    assert caught.value is error


def test_a_spool_holds_what_was_peeked_at_too():
    stream = ByteStream([b"ab", b"cd"])
    stream.peek(1)
    with spool(stream) as file:
        assert file.read() == b"abcd"
    assert file.closed
