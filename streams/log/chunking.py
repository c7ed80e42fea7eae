"""An upload's bytes into chunks on the log, and back."""

import hashlib
from collections import deque
from collections.abc import AsyncGenerator

from forebay.schemas.errors import AcquisitionError
from forebay.schemas.execution import Content, Upload
from forebay.schemas.settings import MIB
from forebay.streams.log.reader import LogReader, Place
from forebay.streams.log.records import ChunkKey
from forebay.streams.log.writer import LogWriter, Receipt

CHUNK_BYTES = MIB
# Chunks that are already there are handed on together: a larger batch costs less for each row.
GATHERED = 4
_IN_FLIGHT = 2


class ChunkWriter:
    def __init__(self, log: LogWriter, dataset: str, upload_id: str) -> None:
        self._log = log
        self._dataset = dataset
        self._id = upload_id
        self._pieces: list[bytes] = []
        self._digest = hashlib.sha256()
        self._receipts: deque[Receipt] = deque()
        self._first_offset = -1
        self._sent = 0
        self.held = self.chunks = 0

    def add(self, piece: bytes) -> bool:
        """Returns whether it is time to `send`."""
        self._pieces.append(piece)
        self.held += len(piece)
        return self.held >= CHUNK_BYTES

    async def send(self, *, last: bool = False) -> None:
        """What is held, even if that is nothing. It waits for the first chunk, and the `last`."""
        pieces, self._pieces, self.held = self._pieces, [], 0
        data = b"".join(pieces)
        self._digest.update(data)
        self._sent += len(data)
        # One piece from the socket is small, but a decoder in front may hand over a large one.
        parts = max(round(len(data) / CHUNK_BYTES), 1)
        size = -(-len(data) // parts)
        for part in range(parts):
            key = ChunkKey(self._id, self.chunks)
            self.chunks += 1
            chunk = data[part * size : (part + 1) * size]
            self._receipts.append(await self._log.chunk(self._dataset, key, chunk))
        if self._first_offset < 0:
            self._first_offset = await self._receipts.popleft().offset()
        while len(self._receipts) > (0 if last else _IN_FLIGHT):
            await self._receipts.popleft().offset()

    def discard_held(self) -> None:
        self._pieces, self.held = [], 0

    @property
    def content(self) -> Content:
        return Content(self._sent, self.chunks, self._digest.hexdigest())

    def upload(self, *, complete: bool) -> Upload:
        return Upload(self._id, self._first_offset, self.content if complete else None)


async def stored_chunks(
    reader: LogReader, place: Place, end: int, upload: Upload
) -> AsyncGenerator[bytes]:
    """A complete upload, all of which lies below the offset `end`."""
    assert upload.content is not None
    number, gathered = 0, []
    async for record in reader.records(place, upload.offset, end):
        if ChunkKey.of(record) != (upload.id, number):
            continue
        number += 1
        gathered.append(record.value or b"")
        if len(gathered) == GATHERED or number == upload.content.chunks:
            yield b"".join(gathered)
            gathered = []
        if number == upload.content.chunks:
            return
    raise lost()


def lost() -> AcquisitionError:
    return AcquisitionError(
        "upload_lost", "Part of the upload is missing from the log. Send it again."
    )
