"""Bytes that arrive piece by piece, as a file that can also be peeked into."""

import io
from collections import deque
from collections.abc import Iterable
from typing import Any


class ByteStream(io.RawIOBase):
    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._ahead: deque[bytes] = deque()

    def next(self) -> bytes:
        """The next piece as it came; empty at the end."""
        return self._ahead.popleft() if self._ahead else next(self._pieces, b"")

    def peek(self, size: int) -> bytes:
        """The next `size` bytes, however they were cut into pieces."""
        held = sum(map(len, self._ahead))
        while held < size and (piece := next(self._pieces, b"")):
            self._ahead.append(piece)
            held += len(piece)
        return b"".join(self._ahead)[:size]

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self.next()
        size = min(len(buffer), len(piece))
        buffer[:size] = piece[:size]
        if size < len(piece):
            self._ahead.appendleft(piece[size:])
        return size
