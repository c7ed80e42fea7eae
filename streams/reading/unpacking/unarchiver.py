"""The rarer archives, read by The Unarchiver's programs: lsar lists and unar extracts."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import IO, Any, cast

from forebay.schemas.errors import AcquisitionError
from forebay.streams.reading.unpacking.entry import Entry, Pieces
from forebay.streams.reading.unpacking.faults import REPACK, CorruptError, unsupported
from forebay.streams.reading.unpacking.pieces import pieces_of, verified
from forebay.streams.reading.unpacking.xar import checked, xar_checksums

_NOT_FILES = ("XADIsLink", "XADIsHardLink", "XADIsCharacterDevice", "XADIsBlockDevice", "XADIsFIFO")
_INSTALLER_PARTS = {"Bom", "PackageInfo", "Distribution", "Scripts"}
_PASSWORD_ERROR = 15
# The closing block of RAR 4 or RAR 5.
_RAR_END = re.compile(rb"(\x7b[\0\x02].[\x07\x0b]\0(.{4})?|\x03\x05[\0\x04]\0)\0*\Z", re.S)
_RAR_TAIL_BYTES = 64 * 1024


def unarchiver_entries(kind: str, file: IO[bytes]) -> Iterator[Entry]:
    listing = _lsar(kind, file, [], [])
    if listing.get("lsarError") == _PASSWORD_ERROR:
        raise _encrypted(kind)
    if listing.get("lsarError") or (kind == "rar" and not _has_rar_end(file)):
        raise CorruptError(kind)
    checksums = xar_checksums(file) if kind == "pkg" else {}
    for item in listing["lsarContents"]:
        if item.get("XADIsDirectory") or item.get("XADIsResourceFork"):
            continue
        path = item["XADFileName"]
        is_file = not any(map(item.get, _NOT_FILES))
        if kind == "pkg" and path.rpartition("/")[2] in _INSTALLER_PARTS:
            is_file = False
        read = partial(_read, kind, file, item)
        if path in checksums:
            read = partial(checked, read, *checksums[path])
        yield Entry(path, item.get("XADFileSize", 0), is_file, read)


def _read(kind: str, file: IO[bytes], item: dict[str, Any]) -> Pieces:
    if item.get("XADIsEncrypted"):
        raise _encrypted(kind)
    index = [str(item["XADIndex"])]
    # unar verifies no checksum when it writes to a pipe.
    [tested] = _lsar(kind, file, ["-test", "-indexes"], index)["lsarContents"]
    if tested["lsarTestResult"] not in ("ok", "no_checksum"):
        raise (
            unsupported(kind) if tested["lsarTestResult"] == "not_supported" else CorruptError(kind)
        )
    options = ["-quiet", "-output-directory", "-", "-indexes"]
    with closing(_run(kind, file, "unar", options, index)) as output:
        yield from verified(output, item.get("XADFileSize"), None)


def _has_rar_end(file: IO[bytes]) -> bool:
    """lsar does not notice that a rar was cut off between two members."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - _RAR_TAIL_BYTES))
    return bool(_RAR_END.search(file.read()))


def _lsar(kind: str, file: IO[bytes], options: list[str], picks: list[str]) -> Any:
    output = _run(kind, file, "lsar", ["-json-ascii", *options], picks)
    return json.loads(b"".join(output), strict=False)


def _run(kind: str, file: IO[bytes], program: str, options: list[str], picks: list[str]) -> Pieces:
    if not shutil.which(program):
        raise AcquisitionError(
            "program_missing",
            f"Reading a {kind} archive needs the program {program}. Install The Unarchiver on the "
            "server (`apt install unar` or `brew install unar`), or send a zip or 7z archive.",
        )
    # Where /dev/fd shares the descriptor's position, the program starts reading from there.
    position = os.lseek(file.fileno(), 0, os.SEEK_CUR)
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
            os.lseek(file.fileno(), position, os.SEEK_SET)  # as the file's buffer expects


def _encrypted(kind: str) -> AcquisitionError:
    return AcquisitionError(
        "archive_unsupported",
        f"The {kind} archive is encrypted, and unar takes a password only on its command line, "
        f"where the server's other users could see it. {REPACK} Those may have a password.",
    )
