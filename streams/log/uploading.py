"""Writing an upload to the log while it arrives, with the commands that start its execution."""

import asyncio
import hashlib
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress

from forebay.schemas.commands import AbandonUpload, CompleteUpload, Execute
from forebay.schemas.errors import (
    AcquisitionError,
    Failure,
    ForebayError,
    LimitError,
    UnavailableError,
)
from forebay.schemas.execution import Content, Request, Upload
from forebay.schemas.names import new_id
from forebay.schemas.settings import MIB, Settings
from forebay.streams.log.records import ChunkKey
from forebay.streams.log.writer import LogWriter, Receipt

CHUNK_BYTES = MIB
# A slow sender's bytes go out in a short chunk after this long. A silent one's chunk is empty,
# which tells the owner that the request is still open.
LINGER_SECONDS = 0.5
HEARTBEAT_SECONDS = 3
_IN_FLIGHT = 2

BROKEN_OFF = Failure("upload_broken_off", "The upload broke off before its end. Send it again.")


def check_size(size: int, settings: Settings) -> None:
    if size > settings.max_upload_bytes:
        raise LimitError(
            "upload_too_large",
            f"The file is over the limit of {settings.max_upload_bytes:,} bytes "
            "(FOREBAY_MAX_UPLOAD_BYTES). Compress it or split it.",
        )


def timed_out(settings: Settings) -> AcquisitionError:
    silence = f"No byte arrived for {settings.upload_idle_seconds:g} s, so the upload was given up."
    return AcquisitionError("upload_timed_out", silence)


class Uploader:
    def __init__(self, log: LogWriter, settings: Settings, dataset: str, request: Request) -> None:
        self._log = log
        self._settings = settings
        self._dataset = dataset
        self._request = request
        self._id = new_id()
        self._pieces: list[bytes] = []
        self._held = self._size = self._chunks = 0
        self._digest = hashlib.sha256()
        self._receipts: deque[Receipt] = deque()
        self._sending = asyncio.Lock()
        self._started: Execute | None = None

    async def upload(self, body: AsyncIterator[bytes]) -> Execute:
        """Returns once Kafka has it all. If the body breaks off, its execution fails."""
        try:
            await self._receive(body)
            return await self._complete()
        except Exception as error:
            failure = error.failure if isinstance(error, ForebayError) else BROKEN_OFF
            # If Kafka is away, the owner notices the silence instead.
            if not isinstance(error, UnavailableError):
                with suppress(UnavailableError):
                    await self._abandon(failure)
            raise

    async def _receive(self, body: AsyncIterator[bytes]) -> None:
        ended = asyncio.Event()
        lingering = asyncio.create_task(self._send_while_slow(ended))
        seconds, now = self._settings.upload_idle_seconds, asyncio.get_running_loop().time
        try:
            async with asyncio.timeout(seconds) as idle:
                async for piece in body:
                    self._size += len(piece)
                    check_size(self._size, self._settings)
                    self._pieces.append(piece)
                    self._held += len(piece)
                    if self._held >= CHUNK_BYTES:
                        idle.reschedule(None)
                        await self._send_held()
                    if lingering.done():  # it has failed
                        break
                    idle.reschedule(now() + seconds)
        except TimeoutError:
            raise timed_out(self._settings) from None
        finally:
            ended.set()
            await lingering

    async def _send_while_slow(self, ended: asyncio.Event) -> None:
        quiet = 0.0
        while True:
            before = self._chunks
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), LINGER_SECONDS)
            if ended.is_set():
                return
            quiet = quiet + LINGER_SECONDS if self._chunks == before else 0
            if quiet and (self._held or quiet >= HEARTBEAT_SECONDS):
                await self._send_held()
                quiet = 0

    async def _send_held(self, *, last: bool = False) -> None:
        async with self._sending:
            pieces, self._pieces, self._held = self._pieces, [], 0
            data = b"".join(pieces)
            self._digest.update(data)
            # One piece from the socket is small, but a decoder in front may hand over a large one.
            parts = max(round(len(data) / CHUNK_BYTES), 1)
            size = -(-len(data) // parts)
            for part in range(parts):
                key = ChunkKey(self._id, self._chunks)
                self._chunks += 1
                chunk = data[part * size : (part + 1) * size]
                self._receipts.append(await self._log.chunk(self._dataset, key, chunk))
            if self._started is None:
                await self._start(last)
            while len(self._receipts) > (0 if last else _IN_FLIGHT):
                await self._receipts.popleft().offset()

    async def _start(self, is_whole: bool) -> None:
        """A small file is complete by now, and needs just this one command."""
        offsets = [await receipt.offset() for receipt in self._receipts]
        self._receipts.clear()
        upload = Upload(self._id, offsets[0], self._content if is_whole else None)
        self._started = Execute(
            dataset=self._dataset, execution=self._id, request=self._request, upload=upload
        )
        await self._log.command(self._started)

    @property
    def _content(self) -> Content:
        return Content(self._size, self._chunks, self._digest.hexdigest())

    async def _complete(self) -> Execute:
        await self._send_held(last=True)
        assert self._started is not None
        if self._started.upload.content is None:
            await self._log.command(
                CompleteUpload(dataset=self._dataset, execution=self._id, content=self._content)
            )
        return self._started

    async def _abandon(self, error: Failure) -> None:
        if self._started is None:
            self._pieces = []
            await self._send_held()
        await self._log.command(
            AbandonUpload(dataset=self._dataset, execution=self._id, error=error)
        )
