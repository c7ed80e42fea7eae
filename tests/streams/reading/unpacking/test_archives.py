import gzip
import zipfile
from functools import partial

import pytest

from forebay.schemas.errors import AcquisitionError
from forebay.streams.reading.context import Context
from forebay.streams.reading.stream import ByteStream
from forebay.streams.reading.unpacking.members import MAX_LAYERS, members
from tests.streams.reading.unpacking.packing import (
    CSV,
    PARTS,
    PARTS_IN_ORDER,
    failure,
    flipped,
    need,
    packed_by,
    rarred,
    seven_zipped,
    stuffed,
    tarred,
    unpack,
    zipped,
)


def for_unar(command, files):
    need("unar")
    return packed_by(command, files)


COMMANDS = [
    *["zip -fz", "zip -fd", "7z a -tzip -mm=Deflate64", "7z a -tzip -mm=LZMA:eos=off"],
    *["7z a -tzip -mm=xz", "7z a -t7z", "7z a -t7z -ms=off"],
    *[f"7z a -t7z -m0={method}" for method in ("LZMA", "PPMd", "BZip2", "Deflate", "Copy")],
    "bsdtar --format v7 -czf",
]
PACKERS = {
    "zip": zipped,
    "stored zip": partial(zipped, method=zipfile.ZIP_STORED),
    "bzip2 zip": partial(zipped, method=zipfile.ZIP_BZIP2),
    "lzma zip": partial(zipped, method=zipfile.ZIP_LZMA),
    "7z": seven_zipped,
    "tar.gz": lambda files: gzip.compress(tarred(files)),
    "rar": rarred,
    "sit": stuffed,
    "zipx": partial(for_unar, "7z a -tzip -mm=PPMd"),
    "pkg": partial(for_unar, "bsdtar --format xar -cf"),
} | {command: partial(packed_by, command) for command in COMMANDS}
each_packer = pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)


@each_packer
def test_members_come_whole_and_by_name(pack):
    files = {name.removeprefix("in/"): content for name, content in PARTS.items()}
    context = Context()
    assert unpack(pack(files), context) == [(n.removeprefix("in/"), c) for n, c in PARTS_IN_ORDER]
    assert (context.member, context.warnings) == (None, [])


@each_packer
def test_a_cut_or_damaged_archive_fails(pack):
    data = pack({"a.csv": CSV, "b.csv": CSV[::-1]})
    for damaged in (data[:20], data[: len(data) // 4], data[:-200], flipped(data, len(data) // 4)):
        error = failure(damaged)
        assert (type(error).__base__, error.code) == (AcquisitionError, "archive_corrupt")


def test_damage_that_keeps_the_length_of_a_xar_member_is_found():
    data = for_unar("bsdtar --format xar --options xar:compression=none -cf", {"a.csv": CSV})
    assert failure(flipped(data, len(data) - 50)).code == "archive_corrupt"


@pytest.mark.parametrize("cut", [1024, 1100])
def test_a_tar_cut_between_members_fails(cut):
    assert failure(tarred({"a.csv": b"1\n", "b.csv": b"2\n"})[:cut]).code == "archive_corrupt"


def test_a_rar_cut_between_members_fails():
    end_block = 7
    assert failure(rarred({"a.csv": CSV})[:-end_block]).code == "archive_corrupt"


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_two_archives_end_to_end_are_not_taken_for_one(pack):
    assert failure(pack({"a.csv": CSV}) + pack({"b.csv": CSV})).code == "archive_corrupt"


def test_damage_is_found_in_a_member_that_the_reader_gave_up_on():
    data = flipped(zipped({"a.csv": CSV * 80}, zipfile.ZIP_STORED), 50)
    with pytest.raises(AcquisitionError, match="damaged"):
        list(members(ByteStream([data]), Context()))


def test_archives_nest():
    inner = seven_zipped({"b.csv": b"2\n", "c.csv": b"3\n"})
    data = zipped({"a.csv.gz": gzip.compress(CSV), "b.7z": inner, "d.csv": b"4\n"})
    assert unpack(data) == [
        ("a.csv.gz", CSV),
        ("b.7z/b.csv", b"2\n"),
        ("b.7z/c.csv", b"3\n"),
        ("d.csv", b"4\n"),
    ]


def test_nesting_has_an_end():
    data = CSV
    for _ in range(MAX_LAYERS):
        data = gzip.compress(data)
    assert unpack(data) == [(None, CSV)]
    assert failure(gzip.compress(data)).code == "nested_too_deep"


@pytest.mark.parametrize("layout", ["odc", "newc"])
def test_an_installer_gives_the_files_of_its_payload(layout):
    payload = packed_by(f"bsdtar --format {layout} -czf", {"a.csv": CSV})
    data = PACKERS["pkg"]({"Payload": payload, "Bom": b"BOMStore", "PackageInfo": b"<pkg-info/>"})
    assert unpack(data) == [("Payload/a.csv", CSV)]


@pytest.mark.parametrize(
    "parts",
    [
        {"[Content_Types].xml": b"<Types/>", "xl/workbook.xml": b"<workbook/>"},
        {"mimetype": b"application/vnd.oasis.opendocument.spreadsheet", "content.xml": b"<a/>"},
    ],
)
def test_a_workbook_is_one_file(parts):
    book = zipped(parts)
    assert unpack(book) == unpack(gzip.compress(book)) == [(None, book)]
    assert unpack(zipped({"book": book})) == [("book", book)]


@pytest.mark.parametrize("start", [b"Rar!\x1a\x07\x01\0", b"StuffIt!\x01\0", b"xar!\0\x1c"])
def test_a_missing_program_is_named(start, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    error = failure(start + bytes(99))
    assert error.code == "program_missing"
    assert "install unar" in error.message
