import gzip
import tarfile

import pytest

from forebay.schemas.errors import FileError
from forebay.schemas.options import ReadOptions
from forebay.schemas.settings import Settings
from forebay.streams.reading.context import Context
from forebay.streams.reading.stream import ByteStream
from forebay.streams.reading.unpacking.members import members
from tests.streams.reading.unpacking.packing import (
    CSV,
    PARTS,
    failure,
    packed_by,
    seven_zipped,
    tarred,
    unpack,
    zipped,
)

LITTER = ["in/", "__MACOSX/in/._a.csv", "._a.csv", "in/.DS_Store", "Thumbs.db", "_SUCCESS"]
PAPERS = ["README", "Readme_first.txt", "LICENSE-MIT", "a.md", "guide.PDF", "SHA256SUMS", "a.md5"]
DATA = ["in/a.csv", "license_plates.txt", "licenses.csv", "notice.csv"]
MIXED = zipped(dict.fromkeys(LITTER + PAPERS + DATA, b""))


def names(data, context=None):
    return [name for name, _ in unpack(data, context)]


def picking(glob):
    return Context(options=ReadOptions(members=glob))


def limited(**limits):
    return Context(settings=Settings(**limits))


def test_papers_are_reported_and_litter_is_not():
    context = Context()
    assert names(MIXED, context) == DATA
    [warning] = context.warnings
    assert all(f'"{name}"' in warning for name in PAPERS)
    assert not any(name in warning for name in LITTER)


@pytest.mark.parametrize(
    ("glob", "picked"),
    [("*a.csv", "in/a.csv"), ("a.csv", "in/a.csv"), ("in/*", "in/a.csv"), ("*.md", "a.md")],
)
def test_a_glob_picks_by_path_or_base_name(glob, picked):
    assert names(MIXED, picking(glob)) == [picked]


def test_a_glob_picks_an_inner_archive_or_reaches_into_it():
    data = zipped({"in.zip": zipped({"a.csv": b"", "b.tsv": b""}), "c.csv": b""})
    assert names(data, picking("*.zip")) == ["in.zip/a.csv", "in.zip/b.tsv"]
    assert names(data, picking("in.zip/*.tsv")) == ["in.zip/b.tsv"]


def test_links_are_not_followed():
    link = tarfile.TarInfo("b.csv")
    link.type, link.linkname = tarfile.SYMTYPE, "a.csv"
    context = Context()
    assert names(tarred({"./a.csv": CSV, link: b""}), context) == ["a.csv"]
    assert '"b.csv"' in context.warnings[0]


def test_with_nothing_to_read_the_error_lists_what_is_there():
    error = failure(zipped({f"{n}.tsv": b"" for n in range(30)}), picking("*.csv"))
    assert isinstance(error, FileError)
    assert all(part in error.message for part in ('"*.csv"', '"0.tsv"', "and 20 more"))


@pytest.mark.parametrize("pack", [zipped, seven_zipped])
def test_an_empty_archive_has_nothing_to_read(pack):
    assert failure(pack({})).code == "no_data_members"


def test_names_are_fit_to_store():
    odd = ["../up.csv", "a\udcff.csv", "a" + "x" * 300, "b" + "x" * 300, "same", "same", "n\n.csv"]
    found = names(tarred({tarfile.TarInfo(name): b"1\n" for name in odd}))
    assert len(set(found)) == len(odd)
    assert all(name.isprintable() and len(name) <= 255 for name in found)
    assert found[-2:] == ["same", "same (2)"]


def test_unmarked_utf8_names_are_read_as_such():
    assert names(zipped({"caf--.csv": b""}).replace(b"caf--", "café".encode())) == ["café.csv"]


def test_a_7z_member_needs_no_name():
    assert names(packed_by("7z a -t7z -si", {})) == ["contents"]


@pytest.mark.parametrize("pack", [zipped, seven_zipped, tarred])
def test_declared_sizes_are_refused_before_anything_is_read(pack):
    with pytest.raises(FileError, match="FOREBAY_MAX_UNPACKED_BYTES"):
        next(members(ByteStream([pack(PARTS)]), limited(max_unpacked_bytes=len(CSV))))


def test_the_size_limit_covers_the_whole_upload_and_counts_each_byte_once():
    data = zipped({"a.gz": gzip.compress(CSV), "b.csv": CSV})
    assert len(unpack(data, limited(max_unpacked_bytes=2 * len(CSV)))) == 2
    assert failure(data, limited(max_unpacked_bytes=2 * len(CSV) - 1)).code == "unpacked_too_large"


def test_only_members_to_be_read_count_against_their_limit():
    assert names(MIXED, limited(max_archive_members=len(DATA))) == DATA
    error = failure(MIXED, limited(max_archive_members=len(DATA) - 1))
    assert "FOREBAY_MAX_ARCHIVE_MEMBERS" in error.message
