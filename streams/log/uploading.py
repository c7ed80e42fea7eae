"""Writing an upload to the log while it arrives, with the commands that start its execution."""

import asyncio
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
from forebay.schemas.execution import Request
from forebay.schemas.names import new_id
from forebay.schemas.settings import Settings
from forebay.streams.log.chunking import ChunkWriter
from forebay.streams.log.writer import LogWriter

# A slow sender's bytes go out in a short chunk after this long. A silent one's chunk is empty,
# which tells the owner that the request is still open.
LINGER_SECONDS = 0.5
HEARTBEAT_SECONDS = 3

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
        self.id = new_id()
        self._writer = ChunkWriter(log, dataset, self.id)
        self._size = 0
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
                    if self._writer.add(piece):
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
            before = self._writer.chunks
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), LINGER_SECONDS)
            if ended.is_set():
                return
            quiet = quiet + LINGER_SECONDS if self._writer.chunks == before else 0
            if quiet and (self._writer.held or quiet >= HEARTBEAT_SECONDS):
                await self._send_held()
                quiet = 0

    async def _send_held(self, *, last: bool = False) -> None:
        async with self._sending:
            await self._writer.send(last=last)
            if self._started is None:  # a small file is complete by now, and needs no other command
                upload = self._writer.upload(complete=last)
                self._started = Execute(
                    dataset=self._dataset, execution=self.id, request=self._request, upload=upload
                )
                await self._log.command(self._started)

    async def _complete(self) -> Execute:
        await self._send_held(last=True)
        assert self._started is not None
        if self._started.upload.content is None:
            await self._log.command(
                CompleteUpload(
                    dataset=self._dataset, execution=self.id, content=self._writer.content
                )
            )
        return self._started

    async def _abandon(self, error: Failure) -> None:
        if self._started is None:
            self._writer.discard_held()
            await self._send_held()
        await self._log.command(
            AbandonUpload(dataset=self._dataset, execution=self.id, error=error)
        )
