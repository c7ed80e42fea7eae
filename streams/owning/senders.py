"""Watching an unfinished upload for what its sender's server cannot say."""

import asyncio
import hashlib
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from forebay.projections.ledger import parts_of
from forebay.schemas.commands import AbandonUpload, CompleteUpload
from forebay.schemas.errors import AcquisitionError, Failure
from forebay.schemas.execution import Content, Execution, Resumable, Upload
from forebay.schemas.resuming import EXPIRED
from forebay.streams.log.chunking import Parts, read_back
from forebay.streams.log.uploading import BROKEN_OFF
from forebay.streams.owning.chunks import Inbox
from forebay.streams.owning.resources import Resources

# An open request sends heartbeats, so this much silence means that its server has died.
SILENCE_SECONDS = 20


class SenderWatch:
    """It speaks through the commands topic, where a late completion still wins."""

    def __init__(
        self, resources: Resources, inbox: Inbox, execution: Execution, upload: Upload
    ) -> None:
        self._resources = resources
        self._inbox = inbox
        self._execution = execution
        self._upload = upload
        self._changed = asyncio.Event()

    def follow(self, upload: Upload) -> None:
        self._upload = upload
        self._changed.set()

    async def run(self) -> None:
        while (upload := self._upload).content is None:
            self._changed.clear()
            if (resumable := upload.resumable) is None:
                left = self._inbox.last_arrival + SILENCE_SECONDS - time.monotonic()
            elif resumable.received == resumable.length:
                return await self._complete(upload, resumable)
            else:
                left = (resumable.expires_at - datetime.now(UTC)).total_seconds()
            if left <= 0:
                return await self._abandon(EXPIRED if resumable else BROKEN_OFF)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), left)
        return None

    async def _complete(self, upload: Upload, resumable: Resumable) -> None:
        """No one server has seen all of its bytes, so their digest comes from the log."""
        topics, digest = self._resources.log.topics, hashlib.sha256()
        parts = Parts(upload, partial(parts_of, self._resources.database))
        pieces = read_back(topics, self._execution.dataset, upload, parts, resumable.chunks)
        try:
            async for piece in pieces:
                digest.update(piece)
        except AcquisitionError as error:
            return await self._abandon(error.failure)
        content = Content(resumable.received, resumable.chunks, digest.hexdigest())
        return await self._resources.log.command(
            CompleteUpload(
                dataset=self._execution.dataset, execution=self._execution.id, content=content
            )
        )

    async def _abandon(self, error: Failure) -> None:
        await self._resources.log.command(
            AbandonUpload(
                dataset=self._execution.dataset, execution=self._execution.id, error=error
            )
        )
