"""Which members are read, in what order and under what names."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import NamedTuple

from forebay.schemas.errors import FileError
from forebay.schemas.names import natural_order
from forebay.streams.reading.context import Context, excerpt
from forebay.streams.reading.unpacking.entry import Entry
from forebay.streams.reading.unpacking.limits import too_many_members

_MAX_NAME = 255
_MAX_LISTED = 10
_LITTER = re.compile(
    r"(^|/)(__MACOSX/|(\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini|_SUCCESS|\.[^/]*\.crc)$)", re.I
)
# Narrow on purpose: licenses.csv and license_plates.txt are data.
_NOT_DATA = re.compile(
    r"""\..* | ~\$.*
    | (read_?me[^.]* | (licen[cs]e|copying|notice|changelog)(-[^.]*|-[\d.a-z]*\.\d)?
       | (md5|sha\d*|check)sums?) (\.(txt|html?|1st))?
    | .*\.(md|rst|pdf|docx?|odt|rtf|pptx?|md5|sha\d*(sum)?|sfv|sig)""",
    re.I | re.X | re.S,
)


class Member(NamedTuple):
    name: str
    entry: Entry
    # Still to be applied to what the member holds, should it be an archive.
    glob: str | None


class Selection:
    """Covers one upload, with any archives inside it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._names: set[str] = set()
        self._unread: list[str] = []
        self._unread_count = 0

    def choose(
        self, entries: Iterable[Entry], within: str | None, glob: str | None
    ) -> list[Member]:
        limit = self._context.settings.max_archive_members
        chosen = []
        for entry in entries:
            path = re.sub(r"^(\./)+", "", entry.path.replace("\\", "/")) or "(no name)"
            if _LITTER.search(path):
                continue
            path = f"{within}/{path}" if within else path
            leads_inside = glob is not None and glob.startswith(f"{path}/")
            if entry.is_file and (leads_inside or _is_wanted(path, glob)):
                chosen.append(Member(path, entry, glob if leads_inside else None))
                if len(self._names) + len(chosen) > limit:
                    raise too_many_members(limit)
            else:
                self._pass_over(path)
        chosen.sort(key=lambda member: natural_order(member.name))
        return [member._replace(name=self._storable(member.name)) for member in chosen]

    def report(self) -> None:
        if self._unread:
            self._context.warn(
                f"Archive members that were not read: {self._listing()}. "
                "The option `members` picks the ones to read."
            )

    def nothing_to_read(self) -> FileError:
        glob = self._context.options.members
        fault = f"No member matches {excerpt(glob)}" if glob else "The archive has no data file"
        held = f" It holds {self._listing()}. Pick with the option `members`."
        return FileError("no_data_members", f"{fault}.{held if self._unread else ''}")

    def _pass_over(self, path: str) -> None:
        self._unread_count += 1
        if len(self._unread) < _MAX_LISTED:
            self._unread.append(excerpt(path))

    def _listing(self) -> str:
        more = self._unread_count - len(self._unread)
        return ", ".join(self._unread) + (f" and {more:,} more" if more else "")

    def _storable(self, path: str) -> str:
        clean = re.sub(r"[\0-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", path)
        name, copy = _shortened(clean), 1
        while name in self._names:
            copy += 1
            name = _shortened(f"{clean} ({copy})")
        self._names.add(name)
        return name


def _is_wanted(path: str, glob: str | None) -> bool:
    base = path.rpartition("/")[2]
    if not glob:
        return not _NOT_DATA.fullmatch(base)
    return any(name == glob or fnmatchcase(name, glob) for name in (path, base))


def _shortened(name: str) -> str:
    return name if len(name) <= _MAX_NAME else "…" + name[1 - _MAX_NAME :]
