"""An upload's chunks in order: live from the agent's stream where possible, else from the log."""

import asyncio
import sys
import time
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import NamedTuple

from forebay.schemas.execution import Content, Upload
from forebay.schemas.settings import MIB
from forebay.streams.log.chunking import GATHERED, Parts, lost
from forebay.streams.log.reader import LogReader, Place
from forebay.streams.log.records import ChunkKey, Record
from forebay.streams.log.topics import Topics

# What does not fit is dropped and read from the log later, so the agent never waits.
_HELD_PER_UPLOAD = 72 * MIB
_HELD_IN_ALL = 96 * MIB
_UNCLAIMED_SECONDS = 30
_OVERDUE_SECONDS = 2


class _Chunk(NamedTuple):
    key: ChunkKey
    offset: int
    data: bytes


class Inbox:
    """The chunks of one upload that have arrived and are not yet read."""

    def __init__(self, live: "LiveChunks", place: Place, horizon: int) -> None:
        self._live = live
        self._place = place
        self._held: deque[_Chunk] = deque()
        self._bytes = 0
        self._next_wanted = 0
        # Any chunk of this upload below this offset has gone by already.
        self._horizon = horizon
        self._changed = asyncio.Event()
        self.last_arrival = time.monotonic()
        self.claimed = False
        self.content: Content | None = None
        # Of a resumable upload, only so many chunks are known to count.
        self._accepted = sys.maxsize

    def follow(self, upload: Upload) -> None:
        self.content = upload.content
        if upload.resumable:
            self._accepted = upload.resumable.chunks
        self._changed.set()

    def offer(self, chunk: _Chunk) -> None:
        self._horizon, self.last_arrival = chunk.offset + 1, time.monotonic()
        follows = chunk.key.number == (
            self._held[-1].key.number + 1 if self._held else self._next_wanted
        )
        if follows and self._bytes < _HELD_PER_UPLOAD and self._live.bytes_held < _HELD_IN_ALL:
            self._held.append(chunk)
            self._count(len(chunk.data))
        self._changed.set()

    def clear(self) -> None:
        self._held.clear()
        self._count(-self._bytes)

    async def read(self, upload: Upload, parts: Parts, topics: Topics) -> AsyncGenerator[bytes]:
        """From the first chunk. It ends only when the upload is known to be complete."""
        number, offset, size = 0, upload.offset, 0
        gathered: list[bytes] = []
        async with LogReader(topics) as log:
            while self.content is None or number < self.content.chunks:
                self._next_wanted = number
                self._changed.clear()
                accepted = number < self._accepted
                key = await parts.key(number, self._accepted) if accepted else None
                if chunk := key and self._take(key):
                    offset = chunk.offset + 1
                elif key and offset < (horizon := self._horizon):
                    record = await log.first(self._place, offset, horizon)
                    offset = record.offset + 1 if record else horizon
                    if record and ChunkKey.of(record) == key:
                        chunk = _Chunk(key, record.offset, record.value or b"")
                elif not gathered:
                    await self._wait(log, offset)
                if chunk:
                    self._next_wanted = number = number + 1
                    size += len(chunk.data)
                    gathered.append(chunk.data)
                if gathered and (
                    len(gathered) == GATHERED or offset >= self._horizon or not accepted
                ):
                    yield b"".join(gathered)
                    gathered = []
        yield b"".join(gathered)
        if size != self.content.size:
            raise lost()

    def _take(self, key: ChunkKey) -> _Chunk | None:
        while self._held and self._held[0].key.number <= key.number:
            chunk = self._held.popleft()
            self._count(-len(chunk.data))
            if chunk.key == key:
                return chunk
        return None

    async def _wait(self, log: LogReader, offset: int) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), _OVERDUE_SECONDS)
            return
        if self.content is not None:  # so every chunk is in the log, or has been removed from it
            end = await log.end_of(self._place)
            if offset >= end:
                raise lost()
            self._horizon = max(self._horizon, end)

    def _count(self, size: int) -> None:
        self._bytes += size
        self._live.bytes_held += size


class LiveChunks:
    """The worker's inboxes. A chunk can overtake the command that names its upload."""

    def __init__(self) -> None:
        self.bytes_held = 0
        # For each owned partition, the offset of the next chunk that the stream will bring.
        self.positions: dict[Place, int] = {}
        self._inboxes: dict[str, Inbox] = {}

    def offer(self, record: Record) -> None:
        place = (record.topic, record.partition)
        if place not in self.positions or record.offset < self.positions[place]:
            return
        if (key := ChunkKey.of(record)) and record.value is not None:
            self._inbox(key.upload, place).offer(_Chunk(key, record.offset, record.value))
        self.positions[place] = record.offset + 1

    def claim(self, upload_id: str, place: Place) -> Inbox:
        inbox = self._inbox(upload_id, place)
        inbox.claimed = True
        return inbox

    def discard(self, upload_id: str) -> None:
        if inbox := self._inboxes.pop(upload_id, None):
            inbox.clear()

    def discard_unclaimed(self) -> None:
        cutoff = time.monotonic() - _UNCLAIMED_SECONDS
        for upload_id, inbox in list(self._inboxes.items()):
            if not inbox.claimed and inbox.last_arrival < cutoff:
                self.discard(upload_id)
            elif not inbox.content and inbox.last_arrival < cutoff:  # it may pause for hours
                inbox.clear()

    def _inbox(self, upload_id: str, place: Place) -> Inbox:
        if upload_id not in self._inboxes:
            self._inboxes[upload_id] = Inbox(self, place, self.positions[place])
        return self._inboxes[upload_id]
