"""Writing a resumable upload to the log, one request's part at a time."""

import hashlib
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from forebay.schemas.commands import AcceptPart, Execute
from forebay.schemas.errors import AcquisitionError, UnavailableError
from forebay.schemas.execution import Execution, Request, Resumable
from forebay.schemas.names import new_id
from forebay.schemas.settings import MIB, Settings
from forebay.streams.log.chunking import ChunkWriter
from forebay.streams.log.records import ChunkKey
from forebay.streams.log.uploading import receive
from forebay.streams.log.writer import LogWriter

# Progress is reported after so many bytes, or this share of the upload if that is more, or so long.
_REPORT_BYTES, _REPORT_SHARE, _REPORT_SECONDS = 4 * MIB, 16, 5
_KEPT_DIGESTS = 1000


class Resumables:
    """One server's. It remembers digests, which spares a second reading if a sender comes back."""

    def __init__(self, log: LogWriter, settings: Settings) -> None:
        self._log = log
        self._settings = settings
        self._digests: dict[str, tuple[Resumable, hashlib._Hash]] = {}

    async def create(
        self, dataset: str, request: Request, length: int | None, metadata: str
    ) -> Execute:
        writer = ChunkWriter(self._log, dataset, ChunkKey(execution_id := new_id(), 0))
        await writer.send(last=True)
        resumable = Resumable(length=length, expires_at=self._expiry(), metadata=metadata)
        upload = replace(writer.upload(complete=length == 0), resumable=resumable)
        command = Execute(dataset=dataset, execution=execution_id, request=request, upload=upload)
        await self._log.command(command)
        return command

    async def append(
        self,
        execution: Execution,
        start: Resumable,
        length: int | None,
        body: AsyncIterator[bytes],
        *,
        whole_or_nothing: bool,
    ) -> AcceptPart:
        """Returns the last command, for the caller to send. A body that breaks off counts too."""
        known, digest = self._digests.pop(execution.id, (None, None))
        is_hashed = start.received == 0 or known == start
        key = ChunkKey(execution.id, start.chunks, new_id())
        writer = ChunkWriter(self._log, execution.dataset, key, digest if known == start else None)
        reported, reported_at = start, time.monotonic()

        def report(command_id: str | None = None) -> AcceptPart:
            nonlocal reported, reported_at
            before, reported_at = reported, time.monotonic()
            reported = replace(
                start,
                length=length,
                received=start.received + writer.safe_bytes,
                chunks=start.chunks + writer.safe_chunks,
                expires_at=self._expiry(),
            )
            is_whole = is_hashed and reported.received == length
            return AcceptPart(
                dataset=execution.dataset,
                execution=execution.id,
                id=command_id,
                part=key.part,
                before=before,
                after=reported,
                sha256=writer.digest.hexdigest() if is_whole else None,
            )

        async def flush() -> None:
            await (writer.send(last=True) if writer.held else writer.settle())

        async def send(in_lull: bool) -> None:
            await (flush() if in_lull else writer.send())
            safe = start.received + writer.safe_bytes
            is_due = time.monotonic() - reported_at > _REPORT_SECONDS or (
                safe - reported.received >= max(_REPORT_BYTES, reported.received // _REPORT_SHARE)
            )
            # The last byte is for the last command, whose answer the sender waits for.
            if (is_due or in_lull) and not whole_or_nothing and reported.received < safe != length:
                await self._log.command(report())

        try:
            await receive(body, writer, self._settings, send)
        except AcquisitionError:
            if not whole_or_nothing:
                with suppress(UnavailableError):
                    await flush()
                    await self._log.command(report())
            raise
        await flush()
        last = report(new_id())
        if is_hashed and last.after.received != length:
            self._digests[execution.id] = last.after, writer.digest
            if len(self._digests) > _KEPT_DIGESTS:
                del self._digests[next(iter(self._digests))]
        return last

    def _expiry(self) -> datetime:
        return datetime.now(UTC) + timedelta(hours=self._settings.unfinished_hours)
