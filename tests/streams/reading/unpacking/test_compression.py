import bz2
import gzip
import lzma

import pytest

from forebay.streams.reading.context import Context
from forebay.streams.reading.stream import ByteStream
from forebay.streams.reading.unpacking.compression import zstd
from forebay.streams.reading.unpacking.members import members
from tests.streams.reading.unpacking.packing import CSV, failure, flipped, packed_by, unpack


def checked_zstd(data):
    return zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1})


each_compression = pytest.mark.parametrize(
    "compress",
    [gzip.compress, bz2.compress, lzma.compress, checked_zstd],
    ids=["gzip", "bz2", "xz", "zstd"],
)


@each_compression
@pytest.mark.parametrize("piece_bytes", [1, 7, 1000, 1 << 20])
def test_frames_run_on_however_they_are_cut(compress, piece_bytes):
    data = compress(CSV) + compress(b"") + bytes(4) + compress(b"1,2\n") + bytes(600)
    assert unpack(data, piece_bytes=piece_bytes) == [(None, CSV + b"1,2\n")]


@pytest.mark.parametrize("piece_bytes", [1, 3, 11])
def test_a_gzip_header_with_a_name_may_be_cut_anywhere(piece_bytes):
    data = packed_by("7z a -tgzip", {"a long name.csv": CSV})
    assert unpack(data * 2, piece_bytes=piece_bytes) == [(None, CSV * 2)]


def test_skippable_zstd_frames_are_skipped():
    skippable = b"\x53\x2a\x4d\x18\x03\0\0\0abc"
    assert unpack(skippable + zstd.compress(CSV) + skippable) == [(None, CSV)]


@each_compression
def test_damage_is_never_passed_over(compress):
    data = compress(CSV)
    cut = [data[:-size] for size in (*range(1, 12), len(data) // 2)]
    trailed = [data + tail for tail in (b"x", b"\n", b"\0\0x", b"stray text " * 9, data[:12])]
    for damaged in (*cut, *trailed, flipped(data, len(data) // 2)):
        assert failure(damaged).code == "archive_corrupt"


@each_compression
def test_rows_come_out_while_the_upload_arrives(compress):
    pieces = iter([compress(CSV), b"not sent yet"])
    files = members(ByteStream(pieces), Context())
    assert next(files).next() == CSV
    assert list(pieces) == [b"not sent yet"]


@pytest.mark.parametrize(
    "start",
    [b"BZh", b"BZh9", b"PK", b"Rar!", b"SIT!", b"xar!", b"7z", b"StuffIt!", b"070701" + b"0" * 200],
)
def test_text_that_starts_like_an_archive_is_yielded_as_it_is(start):
    pieces = iter([start + b"," + CSV[:512], b"not sent yet"])
    stream = ByteStream(pieces)
    assert list(members(stream, Context())) == [stream]
    assert list(pieces) == [b"not sent yet"]
