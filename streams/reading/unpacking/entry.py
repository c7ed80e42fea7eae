"""What every archive format tells of a member."""

from collections.abc import Callable, Generator
from dataclasses import dataclass

Pieces = Generator[bytes, None, None]


@dataclass(frozen=True)
class Entry:
    """Anything in an archive but a folder."""

    path: str
    size: int  # as declared; 0 if it is not
    is_file: bool  # not a link or a device
    read: Callable[[], Pieces]
