"""A stream put on disk, for formats that must be read out of order."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from forebay.streams.reading.stream import ByteStream


@contextmanager
def spool(stream: ByteStream) -> Iterator[IO[bytes]]:
    """The rest of the stream, in a file that has no name and so cannot outlive the process."""
    with tempfile.TemporaryFile() as file:
        file.writelines(iter(stream.next, b""))
        file.seek(0)
        yield file
