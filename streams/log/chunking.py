"""An upload's bytes into chunks on the log, and back."""

import hashlib
from bisect import bisect_right
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from operator import itemgetter

from forebay.schemas.errors import AcquisitionError
from forebay.schemas.execution import Content, Upload
from forebay.schemas.settings import MIB
from forebay.streams.log.reader import LogReader, Place
from forebay.streams.log.records import ChunkKey
from forebay.streams.log.topics import Topics
from forebay.streams.log.writer import LogWriter, Receipt

CHUNK_BYTES = MIB
# Chunks that are already there are handed on together: a larger batch costs less for each row.
GATHERED = 3
_IN_FLIGHT = 2


class ChunkWriter:
    def __init__(
        self, log: LogWriter, dataset: str, first: ChunkKey, digest: "hashlib._Hash | None" = None
    ) -> None:
        """`digest` has all that came before the `first` chunk."""
        self._log = log
        self._dataset = dataset
        self._first = first
        self._pieces: list[bytes] = []
        self._receipts: deque[tuple[Receipt, int]] = deque()
        self._first_offset = -1
        self.digest = digest or hashlib.sha256()
        # Bytes that are not sent yet, and chunks that are.
        self.held = self.chunks = 0
        # What Kafka has acknowledged.
        self.safe_chunks = self.safe_bytes = 0

    def add(self, piece: bytes) -> bool:
        """Returns whether it is time to `send`."""
        self._pieces.append(piece)
        self.held += len(piece)
        return self.held >= CHUNK_BYTES

    async def send(self, *, last: bool = False) -> None:
        """What is held, even if that is nothing. It waits for the first chunk, and the `last`."""
        pieces, self._pieces, self.held = self._pieces, [], 0
        data = b"".join(pieces)
        self.digest.update(data)
        # One piece from the socket is small, but a decoder in front may hand over a large one.
        parts = max(round(len(data) / CHUNK_BYTES), 1)
        size = -(-len(data) // parts)
        for part in range(parts):
            key = self._first._replace(number=self._first.number + self.chunks)
            self.chunks += 1
            chunk = data[part * size : (part + 1) * size]
            self._receipts.append((await self._log.chunk(self._dataset, key, chunk), len(chunk)))
        is_first = self._first_offset < 0 and not self._first.number
        await self.settle(leaving=0 if last or is_first else _IN_FLIGHT)

    async def settle(self, leaving: int = 0) -> None:
        while len(self._receipts) > leaving:
            receipt, size = self._receipts.popleft()
            offset = await receipt.offset()
            self._first_offset = offset if self._first_offset < 0 else self._first_offset
            self.safe_chunks += 1
            self.safe_bytes += size

    def discard_held(self) -> None:
        self._pieces, self.held = [], 0

    @property
    def content(self) -> Content:
        return Content(self.safe_bytes, self.safe_chunks, self.digest.hexdigest())

    def upload(self, *, complete: bool) -> Upload:
        return Upload(self._first.upload, self._first_offset, self.content if complete else None)


async def upload_whole(log: LogWriter, subject: str, content: bytes, upload_id: str) -> Upload:
    writer = ChunkWriter(log, subject, ChunkKey(upload_id, 0))
    writer.add(content)
    await writer.send(last=True)
    return writer.upload(complete=True)


class Parts:
    """Tells the key of each of an upload's chunks."""

    def __init__(
        self, upload: Upload, look_up: Callable[[str, int], Awaitable[list[tuple[int, str]]]]
    ) -> None:
        self._upload = upload
        self._look_up = look_up
        self._parts = [(0, "")]
        self._known = 0

    async def key(self, number: int, accepted: int) -> ChunkKey:
        """`accepted` chunks have their parts in the ledger by now."""
        if self._upload.resumable and number >= self._known:
            self._parts += await self._look_up(self._upload.id, self._parts[-1][0] + 1)
            self._known = accepted
        _, part = self._parts[bisect_right(self._parts, number, key=itemgetter(0)) - 1]
        return ChunkKey(self._upload.id, number, part)


async def stored_chunks(
    reader: LogReader, place: Place, offsets: range, parts: Parts, count: int
) -> AsyncGenerator[bytes]:
    """An upload's first `count` chunks, all of which lie among the `offsets`."""
    number, gathered = 0, []
    async for record in reader.records(place, offsets.start, offsets.stop):
        if ChunkKey.of(record) != await parts.key(number, count):
            continue
        number += 1
        gathered.append(record.value or b"")
        if len(gathered) == GATHERED or number == count:
            yield b"".join(gathered)
            gathered = []
        if number == count:
            return
    raise lost()


async def read_back(
    topics: Topics, subject: str, upload: Upload, parts: Parts, count: int
) -> AsyncGenerator[bytes]:
    """The same, with a reader of its own."""
    place = (topics.chunks, topics.partition_of(subject))
    async with LogReader(topics) as reader:
        offsets = range(upload.offset, await reader.end_of(place))
        async for piece in stored_chunks(reader, place, offsets, parts, count):
            yield piece


def lost() -> AcquisitionError:
    return AcquisitionError(
        "upload_lost", "Part of the upload is missing from the log. Send it again."
    )
