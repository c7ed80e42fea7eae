"""Removes erased uploads and rejects from Kafka's files, and has old ones expire."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import structlog

from forebay.projections import timeline
from forebay.projections.ledger import Ledger
from forebay.schemas.access import RETENTION
from forebay.schemas.commands import FinishErasure, StartJob
from forebay.schemas.errors import ForebayError
from forebay.schemas.execution import Execution, Job, Request
from forebay.schemas.names import new_id
from forebay.streams.log.reader import LogReader, Place
from forebay.streams.log.records import ChunkKey, Record, ResultKey
from forebay.streams.owning.resources import Resources

_POLL_SECONDS = 1
# Replicas clean by themselves, and each needs time to notice.
_LINGER_SECONDS = 30
_HOUR, _DAY = 3600, 86400


class Eraser:
    """For the partitions of one worker. It keeps nothing that a new one cannot find again."""

    def __init__(self, resources: Resources, ledgers: Mapping[int, Ledger]) -> None:
        self._resources = resources
        self._topics = resources.log.topics
        self._ledgers = ledgers
        # For each execution with tombstones written: its last record in each topic.
        self._witnesses: dict[str, dict[Place, int]] = {}
        # An earlier worker may have left Kafka pressed.
        self._pressed_at: float | None = time.monotonic()
        self._refused = False
        self._swept: Job | None = None

    async def run(self) -> None:
        while True:
            await self._sweep()
            async with self._resources.database.connection() as connection:
                pending = self._mine(await timeline.erasing(connection))
                is_quiet = not pending and not await timeline.any_erasing(connection)
            if pending:
                await self._erase(pending)
            elif (
                is_quiet
                and self._pressed_at
                and time.monotonic() > self._pressed_at + _LINGER_SECONDS
            ):
                await self._press(False)
            await asyncio.sleep(_POLL_SECONDS)

    def _mine(self, executions: Sequence[Execution]) -> list[Execution]:
        return [e for e in executions if self._topics.partition_of(e.dataset) in self._ledgers]

    async def _sweep(self) -> None:
        settings = self._resources.settings
        job = Job(
            kind="expire",
            complete_before=_ago(settings.retention_days * _DAY)
            if settings.retention_days
            else None,
            unfinished_before=_ago(settings.unfinished_hours * _HOUR),
        )
        if job == self._swept:
            return
        self._swept = job
        async with self._resources.database.connection() as connection:
            due = self._mine(await timeline.expired(connection, job, None))
        for dataset in {execution.dataset for execution in due}:
            request = Request(sender=RETENTION)
            await self._resources.log.command(
                StartJob(dataset=dataset, execution=new_id(), job=job, request=request)
            )

    async def _erase(self, pending: Sequence[Execution]) -> None:
        async with LogReader(self._topics) as reader:
            for number in self._ledgers:
                fresh = [e for e in pending if self._topics.partition_of(e.dataset) == number]
                await self._bury(reader, number, [e for e in fresh if e.id not in self._witnesses])
            places: set[Place] = set()
            for execution in pending:
                witnesses = self._witnesses[execution.id]
                for place, offset in list(witnesses.items()):
                    if not await reader.first(place, offset, offset + 1):
                        del witnesses[place]
                places |= witnesses.keys()
                if not witnesses:
                    ledger = self._ledgers[self._topics.partition_of(execution.dataset)]
                    await ledger.decide(
                        FinishErasure(dataset=execution.dataset, execution=execution.id)
                    )
                    del self._witnesses[execution.id]
        # Kafka never cleans the segment that it is writing, and starts a new one only for a record.
        for place in places if places and await self._press(True) else ():
            await (await self._resources.log.record(*place, b"nudge", None)).offset()

    async def _bury(self, reader: LogReader, number: int, executions: Sequence[Execution]) -> None:
        """Write a tombstone for each of their records. Only the log knows all of their keys."""
        if not executions:
            return
        chunks, results = (self._topics.chunks, number), (self._topics.validations, number)
        ends, receipts = await reader.end_offsets([chunks, results]), []
        witnesses: dict[str, dict[Place, int]] = {execution.id: {} for execution in executions}

        async def bury(record: Record, of: Sequence[str]) -> None:
            receipts.append(
                await self._resources.log.record(record.topic, number, record.key or b"", None)
            )
            for execution_id in of:
                witnesses[execution_id][record.topic, number] = record.offset

        for upload in sorted({e.upload for e in executions if e.upload}, key=lambda u: u.offset):
            users = [e.id for e in executions if e.upload == upload]
            async for record in reader.records(chunks, upload.offset, ends[chunks]):
                if (key := ChunkKey.of(record)) and key.upload == upload.id:
                    await bury(record, users)
                    # A stale request may have written beyond the end of a resumable one.
                    if (
                        upload.content
                        and not upload.resumable
                        and key.number + 1 == upload.content.chunks
                    ):
                        break
        starts = [e.results_from for e in executions if e.results_from is not None]
        async for record in reader.records(
            results, min(starts, default=ends[results]), ends[results]
        ):
            if record.value and (of := ResultKey.of(record)) and of.execution in witnesses:
                await bury(record, [of.execution])
        for receipt in receipts:
            await receipt.offset()
        self._witnesses |= witnesses

    async def _press(self, pressing: bool) -> bool:
        self._pressed_at = time.monotonic() if pressing else None
        try:
            await self._topics.press_for_cleaning(pressing)
        except ForebayError as error:
            if pressing and not self._refused:
                structlog.get_logger().warning("erasure_left_to_kafka", reason=error.message)
                self._refused = True
            return False
        return True


def _ago(seconds: float) -> datetime:
    """It moves once a day, for all workers together, as each erasure recopies a partition."""
    step = min(seconds, _DAY)
    return datetime.fromtimestamp(time.time() // step * step - seconds, UTC)
