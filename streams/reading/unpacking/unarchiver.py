"""The rarer archives, read by The Unarchiver's programs: lsar lists and unar extracts."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import IO, Any, cast

from forebay.schemas.errors import AcquisitionError
from forebay.streams.reading.unpacking.entry import Entry, Pieces
from forebay.streams.reading.unpacking.faults import REPACK, CorruptError
from forebay.streams.reading.unpacking.pieces import pieces_of, verified

_NOT_FILES = ("XADIsLink", "XADIsHardLink", "XADIsCharacterDevice", "XADIsBlockDevice", "XADIsFIFO")
_INSTALLER_PARTS = {"Bom", "PackageInfo", "Distribution", "Scripts"}
_PASSWORD_ERROR = 15


def unarchiver_entries(kind: str, file: IO[bytes]) -> Iterator[Entry]:
    listing = json.loads(b"".join(_run(kind, file, "lsar", ["-json-ascii"], [])), strict=False)
    if listing.get("lsarError") == _PASSWORD_ERROR:
        raise _encrypted(kind)
    if listing.get("lsarError"):
        raise CorruptError(kind)
    for item in listing["lsarContents"]:
        if item.get("XADIsDirectory") or item.get("XADIsResourceFork"):
            continue
        path = item["XADFileName"]
        is_file = not any(map(item.get, _NOT_FILES))
        if kind == "pkg" and path.rpartition("/")[2] in _INSTALLER_PARTS:
            is_file = False
        yield Entry(path, item.get("XADFileSize", 0), is_file, partial(_read, kind, file, item))


def _read(kind: str, file: IO[bytes], item: dict[str, Any]) -> Pieces:
    if item.get("XADIsEncrypted"):
        raise _encrypted(kind)
    options = ["-quiet", "-output-directory", "-", "-indexes"]
    with closing(_run(kind, file, "unar", options, [str(item["XADIndex"])])) as output:
        yield from verified(output, item.get("XADFileSize"), None)


def _run(kind: str, file: IO[bytes], program: str, options: list[str], picks: list[str]) -> Pieces:
    if not shutil.which(program):
        raise AcquisitionError(
            "program_missing",
            f"Reading a {kind} archive needs the program {program}. Install The Unarchiver on the "
            "server (`apt install unar` or `brew install unar`), or send a zip or 7z archive.",
        )
    # Where /dev/fd shares the descriptor's position, the program starts reading from there.
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    with subprocess.Popen(
        [program, "-no-recursion", *options, f"/dev/fd/{file.fileno()}", *picks],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=[file.fileno()],
    ) as process:
        try:
            yield from pieces_of(cast(IO[bytes], process.stdout))
            if process.wait() and program == "unar":
                raise CorruptError(kind)
        finally:
            process.kill()


def _encrypted(kind: str) -> AcquisitionError:
    return AcquisitionError(
        "archive_unsupported",
        f"The {kind} archive is encrypted, and unar takes a password only on its command line, "
        f"where the server's other users could see it. {REPACK} Those may have a password.",
    )
