"""Writing an upload to the log while it arrives, with the commands that start its execution."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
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
from forebay.streams.log.records import ChunkKey
from forebay.streams.log.writer import LogWriter

# A slow sender's bytes go out in a short chunk after this long. A silent one's chunk is empty,
# which tells the owner that the request is still open.
LINGER_SECONDS = 0.5
HEARTBEAT_SECONDS = 3

BROKEN_OFF = Failure("upload_broken_off", "The upload broke off before its end. Send it again.")


def check_size(size: int, settings: Settings, what: str = "The file") -> None:
    if size > settings.max_upload_bytes:
        raise LimitError(
            "upload_too_large",
            f"{what} is over the limit of {settings.max_upload_bytes:,} bytes "
            "(FOREBAY_MAX_UPLOAD_BYTES). Compress it or split it.",
        )


def timed_out(settings: Settings) -> AcquisitionError:
    silence = f"No byte arrived for {settings.upload_idle_seconds:g} s, so the upload was given up."
    return AcquisitionError("upload_timed_out", silence)


async def receive(
    body: AsyncIterator[bytes],
    writer: ChunkWriter,
    settings: Settings,
    send: Callable[[bool], Awaitable[object]],
    *,
    patient: bool = False,
) -> None:
    """Have `send` called whenever a chunk is due, and told whether that is because of a lull.

    What the writer holds at the end is left for the caller. A body that has a time limit of its own
    may be waited for with `patient`.
    """
    ended, sending = asyncio.Event(), asyncio.Lock()

    async def send_while_slow() -> None:
        quiet = 0.0
        while True:
            before = writer.chunks
            with suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), LINGER_SECONDS)
            if ended.is_set():
                return
            quiet = quiet + LINGER_SECONDS if writer.chunks == before else 0
            if quiet and (writer.held or quiet >= HEARTBEAT_SECONDS):
                async with sending:
                    await send(True)
                quiet = 0

    lingering = asyncio.create_task(send_while_slow())
    seconds = None if patient else settings.upload_idle_seconds
    now, size = asyncio.get_running_loop().time, 0
    try:
        async with asyncio.timeout(seconds) as idle:
            async for piece in body:
                check_size(size := size + len(piece), settings)
                if writer.add(piece):
                    idle.reschedule(None)
                    async with sending:
                        await send(False)
                if lingering.done():  # it has failed
                    break
                idle.reschedule(seconds and now() + seconds)
    except TimeoutError:
        raise timed_out(settings) from None
    finally:
        ended.set()
        await lingering


class Uploader:
    """For a file that comes in one request."""

    def __init__(self, log: LogWriter, settings: Settings, dataset: str, request: Request) -> None:
        self._log = log
        self._settings = settings
        self._dataset = dataset
        self._request = request
        self.id = new_id()
        self._writer = ChunkWriter(log, dataset, ChunkKey(self.id, 0))
        self._started: Execute | None = None

    async def upload(self, body: AsyncIterator[bytes], *, patient: bool = False) -> Execute:
        """Returns once Kafka has it all. If the body breaks off, its execution fails."""
        try:
            await receive(
                body, self._writer, self._settings, lambda _: self._send_held(), patient=patient
            )
            return await self._complete()
        except Exception as error:
            failure = error.failure if isinstance(error, ForebayError) else BROKEN_OFF
            if self._request.jobs:  # its message may quote rows or credentials, which no event may
                failure = Failure(failure.code, "The upload broke off. Its job says why.")
            # If Kafka is away, the owner notices the silence instead.
            if not isinstance(error, UnavailableError):
                with suppress(UnavailableError):
                    await self._abandon(failure)
            raise

    async def _send_held(self, *, last: bool = False) -> Execute:
        await self._writer.send(last=last)
        if self._started is None:  # a small file is complete by now, and needs no other command
            upload = self._writer.upload(complete=last)
            self._started = Execute(
                dataset=self._dataset, execution=self.id, request=self._request, upload=upload
            )
            await self._log.command(self._started)
        return self._started

    async def _complete(self) -> Execute:
        started = await self._send_held(last=True)
        if started.upload.content is None:
            await self._log.command(
                CompleteUpload(
                    dataset=self._dataset, execution=self.id, content=self._writer.content
                )
            )
        return started

    async def _abandon(self, error: Failure) -> None:
        if self._started is None:
            self._writer.discard_held()
            await self._send_held()
        await self._log.command(
            AbandonUpload(dataset=self._dataset, execution=self.id, error=error)
        )
