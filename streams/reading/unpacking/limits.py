"""What one upload may unpack to, over all of its layers."""

from collections.abc import Iterable, Iterator

from forebay.schemas.errors import FileError
from forebay.schemas.settings import variable


class ByteLimit:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._used = 0

    def expect(self, size: int) -> None:
        if self._used + size > self._limit:
            raise FileError(
                "unpacked_too_large",
                f"The file unpacks to more than the limit of {self._limit:,} bytes "
                f"({variable('max_unpacked_bytes')}). Send it in parts, or raise the limit.",
            )

    def meter(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            self.expect(len(piece))
            self._used += len(piece)
            yield piece


def too_many_members(limit: int) -> FileError:
    return FileError(
        "too_many_members",
        f"The archive has more than the limit of {limit:,} members to read "
        f"({variable('max_archive_members')}). Pick some with the option `members`, "
        "or raise the limit.",
    )
